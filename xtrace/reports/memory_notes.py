"""Why a memory report has no figures, what they leave out, and why the device's differ."""

from __future__ import annotations

from collections.abc import Iterator

from xtrace.analysis.peaks import main_without_peak, peaks, stated_peaks
from xtrace.base.byte_sizes import size_text
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.wording import count, numbered, percent, some
from xtrace.diagnosis.checks.out_of_memory import DUMP_REMEDY
from xtrace.hlo.buffers.replay import Replay
from xtrace.hlo.scopes import UNSCOPED
from xtrace.reports.memory_moment import Moment
from xtrace.store.merge.view import View

_MOST_FAULTS = 3
_NOTEWORTHY_SHARE = 0.05


def missing_figures(view: View, whole: View) -> Iterator[Note]:
    """Notes on the programs that have no peak."""
    stated = stated_peaks(view)
    faults = [(key, peak.fault) for key, peak in stated.items() if peak.fault]
    for key, fault in faults[:_MOST_FAULTS]:
        yield bad_assignment(key.label, fault)
    if more := [key.label for key, _ in faults[_MOST_FAULTS:]]:
        yield Note("bad-buffer-assignment", f"Nor can those of {some(more)} be used.")
    without = [
        key.label for key, peak in stated.items() if peak.peak_bytes is None and not peak.fault
    ]
    if without:
        text = f"The HLO of {some(without)} has no buffer assignment, so its memory is unknown."
        why = " Only a program as it is after optimization has one."
        yield Note("no-buffer-assignment", text if peaks(view) else f"{text}{why} {DUMP_REMEDY}")
    if peaks(view) and (main := [key.label for key in main_without_peak(view)]):
        others = some([peak.program.label for peak in peaks(view)])
        text = (
            f"Most of the time is in {some(main)}, whose memory is unknown, so the job's peak is "
            f"too. --program shows that of a minor one: {others}. {DUMP_REMEDY}"
        )
        yield Note("no-buffer-assignment", text)
    if not stated:
        yield Note("no-buffer-assignment", _why_no_program(view, whole))


def bad_assignment(program: str, fault: str) -> Note:
    text = f"The buffer assignment of {program} {fault}, so no figure is given for it."
    return Note("bad-buffer-assignment", text)


def _why_no_program(view: View, whole: View) -> str:
    if known := [key.label for key in stated_peaks(whole)]:
        filters = view.selection.describe()
        return f"No program with HLO passes the filter ({filters}). The run has {some(known)}."
    lead = "There is no buffer assignment, because"
    if all(capture.format in ("json", "legacy") for capture in view.merged.captures):
        return f"{lead} this format holds no compiled programs. The .xplane.pb of the run does."
    if any(capture.damage for capture in view.merged.captures):
        return f"{lead} the capture is damaged, and no program is in the part that could be read."
    return (
        f"{lead} the capture holds no HLO of the programs that ran. The profiler leaves that out "
        f"when `enable_hlo_proto` is off, and for work outside XLA. {DUMP_REMEDY}"
    )


def caveats(replay: Replay, moment: Moment) -> Iterator[Note]:
    noteworthy = _NOTEWORTHY_SHARE * moment.live_bytes
    if replay.untraced_bytes > noteworthy:
        yield Note(
            "untraced-buffers",
            f"The compiler does not say when {size_text(replay.untraced_bytes)} of temporaries are "
            "live. They are among the bytes allocated but not in the peak, which may be higher.",
        )
    buffers = moment.buffers
    unscoped = int(buffers["bytes"][buffers["module"] == UNSCOPED].sum())
    if 2 * unscoped > moment.live_bytes:
        yield Note(
            "unscoped-buffers",
            f"{percent(unscoped / moment.live_bytes)} of the peak belongs to no module. Inputs "
            "never do; for the rest, xtrace.record(model=model) or named scopes give them one.",
        )
    inferred = int(buffers["bytes"][buffers["inferred"]].sum())
    if inferred > noteworthy:
        yield Note(
            "inferred-buffers",
            f"{percent(inferred / moment.live_bytes)} of the peak has its module by inference, as "
            "a weight has that of the layer that uses it.",
        )


def device_text(devices: Rows) -> str:
    """The table `device_memory` in a sentence."""
    measured = [row for row in devices.records() if row["peak_bytes"] is not None]
    if not measured:
        return ""
    fullest = max(measured, key=lambda row: row["peak_bytes"])
    used, other = size_text(fullest["peak_bytes"]), fullest["other_bytes"]
    alike = [row["core"] for row in measured if size_text(row["peak_bytes"]) == used]
    of = f" of {size_text(fullest['capacity_bytes'])}" if fullest["capacity_bytes"] else ""
    text = f"{used}{of} was in use on {numbered('core', alike)}"
    if rest := len(measured) - len(alike):
        least = size_text(min(row["peak_bytes"] for row in measured))
        text += f", and less on {count(rest, 'other')}, down to {least}"
    sentences = [f"{text}."]
    if other is not None and other >= 0:
        sentences.append(
            f"That is {size_text(other)} more than the program's peak: arrays that it does not "
            "take, other programs, and gaps between buffers."
        )
    elif other is not None:
        sentences.append(
            f"That is {size_text(-other)} less than the program's peak, so the allocator's events "
            "do not cover all that the program holds."
        )
    if reserved := fullest["reserved_bytes"]:
        sentences.append(
            f"{size_text(reserved)} of the {used} was reserved for the temporaries of programs."
        )
    if (fullest["fragmentation"] or 0) >= _NOTEWORTHY_SHARE:
        sentences.append(
            f"Fragmentation was {percent(fullest['fragmentation'])}: that much of the free memory "
            "lay outside its largest block."
        )
    return " ".join(sentences)
