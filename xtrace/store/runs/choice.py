"""The runs of a survey: all their names, or the captures of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from xtrace.base.errors import ForeignFormatError, UnreadableError, XtraceError
from xtrace.base.notes import Note
from xtrace.base.wording import count, some
from xtrace.inputs.discovery import places
from xtrace.inputs.discovery.layout import Group
from xtrace.inputs.discovery.survey import Survey, notes_on
from xtrace.inputs.readers import Opened
from xtrace.inputs.readers.model import PROGRAM_FORMAT
from xtrace.inputs.sources.blob import CaptureFiles
from xtrace.store.reduce.capture import Outcome, reduce_files
from xtrace.store.reduce.model import CaptureSummary
from xtrace.store.runs.copies import distinct_programs, without_copies
from xtrace.store.runs.same_run import is_plainly_one_run, notes_on_ranks, split_runs

Reducer = Callable[[Sequence[CaptureFiles]], list[Outcome]]

# A note counts the other runs. It is exact only if that takes reading no more than this.
_MOST_BYTES_TO_COUNT = 4 << 20


@dataclass
class ChosenRun:
    name: str
    captures: list[CaptureSummary]
    problems: list[UnreadableError] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    opened: dict[str, Opened] = field(default_factory=dict)  # by the file's name


def list_runs(survey: Survey, reduce: Reducer) -> list[str]:
    """Their names, newest first. Events are read only where folders and headers leave doubt."""
    return [name for group in reversed(survey.groups) for name in _names_in(group, reduce)]


def read_run(survey: Survey, wanted: str | None, reduce: Reducer) -> ChosenRun:
    """The wanted run, or the newest. Only the captures of its group are read."""
    if wanted is None:
        group = survey.groups[-1]
    else:
        group, wanted = _group_called(survey, wanted)
    outcomes = reduce(group.captures)
    problems = [problem for outcome in outcomes for problem in outcome.problems]
    runs, copies = _divide(group, outcomes)
    if not runs:
        raise _nothing_usable(problems, [g.name for g in reversed(survey.groups) if g is not group])
    run = runs[-1] if wanted is None else _run_called(runs, wanted)
    if wanted is None:
        run.notes += _newest_note(survey, runs)
    run.opened = {o.summary.blob.name: o.opened for o in outcomes if o.summary and o.opened}
    foreign = [problem for problem in problems if isinstance(problem, ForeignFormatError)]
    is_used = any(note.code == "programs-from-dump" for c in run.captures for note in c.notes)
    unused = [] if is_used else survey.unused_programs
    run.notes += notes_on([*survey.passed_over, *unused, *foreign]) + notes_on_ranks(run.captures)
    if copies:
        message = f"Left out as {count(len(copies), 'copy', 'copies')}: {some(copies, 10)}."
        run.notes.append(Note("copies", message))
    # Damage in a folder that holds only other runs is not reported for this one.
    elsewhere = {c.blob.folder for other in runs for c in other.captures}
    elsewhere -= {capture.blob.folder for capture in run.captures}
    run.problems = [
        problem
        for problem in (*group.problems, *problems)
        if not isinstance(problem, ForeignFormatError) and problem.folder not in elsewhere
    ]
    return run


def _names_in(group: Group, reduce: Reducer) -> list[str]:
    """Newest first."""
    if not group.is_dump and not is_plainly_one_run(group.captures):
        runs, _ = _divide(group, reduce(group.captures))
        if len(runs) > 1:
            return [run.name for run in reversed(runs)]
    return [group.name or group.folders[0].first.name]


def _divide(group: Group, outcomes: list[Outcome]) -> tuple[list[ChosenRun], list[str]]:
    """Its runs, oldest first, and the names of the copies among its captures."""
    summaries = [outcome.summary for outcome in outcomes if outcome.summary]
    if summaries and all(summary.format == PROGRAM_FORMAT for summary in summaries):
        programs, copies = distinct_programs(summaries)
        return [ChosenRun(group.name, programs)], copies
    captures, copies = without_copies(summaries)
    parts = split_runs(captures)
    if len(parts) == 1:
        return [ChosenRun(group.name, parts[0])], copies
    folder_of = {
        blob.name: folder
        for folder in group.folders
        for capture in folder.captures
        for blob in capture.blobs
    }
    runs = []
    for part in parts:
        folder = folder_of[part[0].blob.name]
        is_folder = len(part) == len(folder.captures) and all(
            folder_of[capture.blob.name] is folder for capture in part
        )
        runs.append(ChosenRun(folder.name if is_folder else part[0].blob.name, part))
    return runs, copies


def _group_called(survey: Survey, wanted: str) -> tuple[Group, str]:
    """The group of that name, and what `wanted` stands for if it is a link."""
    newest_first = survey.groups[::-1]
    if group := next((group for group in newest_first if group.name == wanted), None):
        return group, wanted
    targets = [to for link, to in survey.links.items() if f"/{wanted.strip('/')}/" in f"/{link}/"]
    for name in (wanted, *targets):
        for matching in (_by_folder, _by_file):
            if group := next(filter(None, (matching(g, name) for g in newest_first)), None):
                return group, name
    known = [group.name for group in newest_first if group.name] or [
        capture.blobs[0].name for capture in newest_first[0].captures
    ]
    raise XtraceError(f"There is no run {wanted!r} in {survey.name}. It has: {some(known, 10)}.")


def _by_folder(group: Group, wanted: str) -> Group | None:
    """Naming one of the logdirs that were taken for a run's ranks means that one alone."""
    named = [
        folder
        for folder in group.folders
        if (folder.name == wanted and wanted != folder.first.name)
        or places.ends_with(folder.logdir, wanted)
    ]
    if named and group.spans_logdirs and len(named) < len(group.folders):
        return replace(group, folders=named, name=named[0].name)
    is_called = places.ends_with(group.name, wanted) or any(
        places.ends_with(folder.path, wanted) for folder in group.folders
    )
    return group if named or is_called else None


def _by_file(group: Group, wanted: str) -> Group | None:
    """A file's whole name stands for its run. Any other part of a path picks captures."""
    if any(blob.name == wanted for capture in group.captures for blob in capture.blobs):
        return group
    folders = [
        replace(folder, captures=within)
        for folder in group.folders
        if (within := [c for c in folder.captures if places.is_within(c.blobs[0], wanted)])
    ]
    return replace(group, folders=folders) if folders else None


def _run_called(runs: list[ChosenRun], wanted: str) -> ChosenRun:
    named = [run for run in runs if run.name == wanted]
    within = [run for run in runs if any(places.is_within(c.blob, wanted) for c in run.captures)]
    return (named or within or runs)[-1]


def _newest_note(survey: Survey, runs: list[ChosenRun]) -> list[Note]:
    others = [run.name for run in reversed(runs[:-1])]
    groups = survey.groups[-2::-1]
    shared = [group for group in groups if len(group.captures) > 1 and not group.is_dump]
    size = sum(capture.blobs[0].size for group in shared for capture in group.captures)
    is_cheap = size <= _MOST_BYTES_TO_COUNT
    for group in groups:
        others += _names_in(group, _reduce_here) if is_cheap else [group.name]
    if not others:
        return []
    is_exact = is_cheap or all(map(_is_laid_out_as_one_run, shared))
    total = f"{len(others) + 1}" if is_exact else f"at least {len(others) + 1}"
    message = (
        f"Using the newest of {total} runs, {runs[-1].name}. "
        f"--run chooses another: {some(others, 3)}."
    )
    return [Note("newest-run", message)]


def _is_laid_out_as_one_run(group: Group) -> bool:
    first, *others = group.folders
    if group.spans_logdirs and not first.run_id:
        return all(places.are_named_as_ranks(first.first, other.first) for other in others)
    return places.is_profile_folder(first.path)


def _reduce_here(captures: Sequence[CaptureFiles]) -> list[Outcome]:
    return [reduce_files(files, 1) for files in captures]


def _nothing_usable(problems: list[UnreadableError], other_runs: list[str]) -> XtraceError:
    first = problems[0]
    remedy = first.remedy
    if len(problems) > 1:
        remedy += f" {count(len(problems) - 1, 'other file')} cannot be used either."
    if other_runs:
        remedy += f" --run chooses another run: {some(other_runs, 3)}."
    return type(first)(first.name, first.cause, remedy)
