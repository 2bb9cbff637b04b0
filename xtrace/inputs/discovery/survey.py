"""Everything that the given sources hold, as groups with names that tell them apart."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from xtrace.base.errors import ForeignFormatError, UnreadableError, XtraceError
from xtrace.base.notes import Note
from xtrace.base.wording import some
from xtrace.inputs.discovery import candidates, dumps, layout
from xtrace.inputs.discovery.layout import Group
from xtrace.inputs.sources import remote
from xtrace.inputs.sources.listing import Listing, Source, list_sources

_MOST_NAMED = 10


@dataclass
class Survey:
    name: str  # of the first source
    groups: list[Group] = field(default_factory=list)  # oldest first
    passed_over: list[UnreadableError] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    # What to say of the programs that were given, if no capture takes one of them.
    unused_programs: list[UnreadableError] = field(default_factory=list)

    @property
    def has_dump(self) -> bool:
        """Whether programs lie beside the captures."""
        return any(c.blobs[0].beside for g in self.groups if not g.is_dump for c in g.captures)

    @property
    def stored_bytes(self) -> int:
        return sum(capture.blobs[0].size for group in self.groups for capture in group.captures)

    @property
    def local_inputs(self) -> list[str]:
        """The paths of the captures of all runs."""
        blobs = (blob for g in self.groups for capture in g.captures for blob in capture.blobs)
        return sorted({blob.outermost.path for blob in blobs if blob.outermost.is_local_file})


def survey(sources: Sequence[Source]) -> Survey:
    listings = list_sources(sources)
    result = Survey(listings[0].name)
    if programs := dumps.groups_in(listings):
        result.groups = programs
        _make_names_unique(programs)
        return result
    files, apart = [], []
    for listing in (listing for listing in listings if listing.is_single_file):
        blob = listing.blobs[0]
        if not dumps.is_program(blob, listing):
            files.append(blob)
        elif "hlo_proto" not in blob.file_name:  # XProf leaves those beside each capture
            result.unused_programs.append(candidates.passed_over_program(blob.name))
    trees, found = [], []
    for listing in (listing for listing in listings if not listing.is_single_file):
        if dumps.groups_in([listing]):
            result.unused_programs.append(candidates.passed_over_program(listing.name))
            apart.append(listing)
            continue
        try:
            found.append(candidates.in_folder(listing))
            trees.append(listing)
        except ForeignFormatError as error:
            result.passed_over.append(error)
    if not trees and not files:
        raise [*result.passed_over, *result.unused_programs][0]
    folders = [layout.folders_of(each.captures) for each in found]
    layout.set_times([folder for each in folders for folder in each])
    by_source = []
    for listing, each, own_folders in zip(trees, found, folders, strict=True):
        groups = layout.group(_root(listing), own_folders)
        has_logdirs = len({folder.logdir for folder in own_folders}) > 1
        layout.name_all(_root(listing), groups, has_logdirs)
        _attach(groups, listing.damage, each.broken_manifests)
        by_source.append(groups)
        result.passed_over += each.passed_over
        result.links |= listing.links
    result.groups = by_source[0] if len(by_source) == 1 else _across_sources(by_source)
    if files:
        _add_files(result, candidates.in_files(files))
    _make_names_unique(result.groups)
    if dump := dumps.beside_captures(listings, apart):
        for capture in (capture for group in result.groups for capture in group.captures):
            capture.blobs = [replace(blob, beside=dump) for blob in capture.blobs]
    return result


def notes_on(passed_over: Sequence[UnreadableError]) -> list[Note]:
    """One note for each reason."""
    reasons: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for error in passed_over:
        code = "foreign-file" if isinstance(error, ForeignFormatError) else "passed-over"
        reasons[code, error.cause, error.remedy].append(error.name)
    return [
        Note(code, f"Passed over {some(found, _MOST_NAMED)}: {cause}. {remedy}")
        for (code, cause, remedy), found in reasons.items()
    ]


def _root(listing: Listing) -> str:
    """As it begins the names of its files."""
    if remote.is_url(listing.name):
        return listing.name.rstrip("/")
    return listing.folders[0] if listing.folders else PurePosixPath(listing.name).as_posix()


def _attach(
    groups: list[Group], damage: list[UnreadableError], broken_manifests: list[UnreadableError]
) -> None:
    """What a broken archive has lost may belong to any run."""
    beside = defaultdict(list)
    for problem in broken_manifests:
        beside[problem.folder].append(problem)
    for group in groups:
        group.problems = [*damage, *(p for folder in group.folders for p in beside[folder.path])]


def _across_sources(by_source: list[list[Group]]) -> list[Group]:
    """Sources may be the logdirs of one job's hosts: join their runs by id, name or time."""
    joined: list[dict[int, Group]] = []  # each by the position of its source
    known: dict[str, dict[int, Group]] = {}
    everything = [(group, source) for source, groups in enumerate(by_source) for group in groups]
    for group, source in sorted(everything, key=lambda pair: pair[0].folders[0].age):
        key = group.folders[0].run_id or group.name
        parts = known.get(key)
        if parts is None and joined and _are_close(next(iter(joined[-1].values())), group):
            parts = joined[-1]
        if parts is None or source in parts:
            joined.append(parts := {})
        parts[source], known[key] = group, parts
    # The newest of a source that has found no partner is read with the newest of all.
    newest = {groups[-1] for groups in by_source}
    runs: list[list[tuple[int, Group]]] = []
    lone: list[tuple[int, Group]] = []
    for parts in joined:
        if len(parts) == 1 and not newest.isdisjoint(parts.values()) and parts is not joined[-1]:
            lone += parts.items()
        else:
            runs.append(list(parts.items()))
    if lone:
        runs[-1] += lone
    return [_join(parts, len(by_source)) for parts in runs]


def _are_close(earlier: Group, later: Group) -> bool:
    first, second = earlier.folders[0], later.folders[0]
    if first.run_id or second.run_id or first.stamp is None or second.stamp is None:
        return False
    return second.stamp - first.stamp <= layout.SAME_RUN_SECONDS


def _join(parts: list[tuple[int, Group]], sources: int) -> Group:
    groups = [group for _, group in sorted(parts, key=lambda part: part[0])]
    joined = Group([folder for group in groups for folder in group.folders])
    joined.problems = [problem for group in groups for problem in group.problems]
    layout.name_all("", [joined], with_logdirs=True)
    if len({source for source, _ in parts}) == sources:
        joined.name = groups[0].name
    return joined


def _add_files(result: Survey, found: candidates.Candidates) -> None:
    """Files that the user named are read with the newest run."""
    if not result.groups:
        if not found.captures:
            raise XtraceError(
                "None of the given files is a capture. Give the folder that holds them."
            )
        result.groups.append(Group([]))
    newest = result.groups[-1]
    newest.folders += layout.folders_of(found.captures)
    newest.problems += found.broken_manifests


def _make_names_unique(groups: list[Group]) -> None:
    folders = [folder for group in groups for folder in group.folders]
    repeats = Counter(folder.name for folder in folders)
    for folder in folders:
        if repeats[folder.name] > 1 or not folder.name:
            folder.name = folder.first.name
    repeats = Counter(group.name for group in groups)
    for group in groups:
        if repeats[group.name] > 1:
            group.name = group.folders[0].first.name
