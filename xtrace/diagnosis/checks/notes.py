"""What a reader should know that is no fault: what was inferred, left out or cannot be known."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from xtrace.analysis.census import census, devices_per_core
from xtrace.analysis.host import capture_length
from xtrace.base.arrays import PS_PER_US
from xtrace.base.memo import remembered
from xtrace.base.notes import Note
from xtrace.base.wording import count, duration, numbered, percent, some
from xtrace.diagnosis.checks.integrity import DROP_WARNING
from xtrace.diagnosis.checks.kernels import kernel_notes
from xtrace.diagnosis.checks.scopes import scope_notes
from xtrace.diagnosis.checks.speed import counted_compiles
from xtrace.inputs.readers.model import CARRIED_PREFIX
from xtrace.store.merge.view import View

_LEAST_SILENCE_PS = 2 * 10**12  # stopping the profiler alone can take a second
_LEAST_SILENT_SHARE = 0.25
_NOTEWORTHY_OUTSIDE_SHARE = 0.1
_INVENTED = f"{CARRIED_PREFIX}sample: the times are invented"
_NO_TIMES = Note(
    "no-times",
    "These are compiled programs without times: nothing ran, and nothing is measured. The tables "
    "modules, ops, members, lines, programs, collectives, memory and buffers list what they hold.",
)


@remembered
def notes(view: View) -> list[Note]:
    """`view` has no filters."""
    merged = view.merged
    found = [*merged.notes, *(note for capture in merged.captures for note in capture.notes)]
    if not merged.has_times:
        return list(dict.fromkeys([_NO_TIMES, *found]))
    for source in (_cores, _formats, scope_notes, kernel_notes, _steps, _silence):
        found += source(view)
    return list(dict.fromkeys(found))


def _cores(view: View) -> Iterator[Note]:
    merged, tally = view.merged, census(view)
    if tally.found is None:
        text = "The ops name no device, so they share one core and cores are not checked."
        if (devices := devices_per_core(view)) > 1:
            text += f" Its times are sums over {devices} devices."
        yield Note("no-device", text, "the ops name no device, so cores are not checked")
    elif merged.declared_cores is not None and tally.found > merged.declared_cores:
        yield Note(
            "extra-cores",
            f"The trace has {tally.found} cores, more than the {merged.declared_cores} declared.",
        )
    if copying := [core.id for core in merged.cores if not core.computed]:
        yield Note(
            "only-copies",
            f"Only copies ran on {numbered('core', copying)}. They count in the times, but such a "
            "core does not count as found.",
        )
    if merged.sparse_cores:
        time = sum(core.summary.op_time for core in merged.sparse_cores) / PS_PER_US
        yield Note(
            "sparse-cores",
            f"{count(len(merged.sparse_cores), 'SparseCore')} worked for {duration(time)} beside the "
            "cores. That is in no total; see the table sparse_ops.",
        )


def _formats(view: View) -> Iterator[Note]:
    captures = view.merged.captures
    formats = {capture.format for capture in captures}
    if formats & {"json", "legacy"}:
        what = "JSON" if "json" in formats else "A legacy .trace"
        yield Note(
            "lossy-format",
            f"{what} has no HLO, peaks, global core ids or start time, and on CPU no scopes. "
            "The .xplane.pb has them.",
        )
    warnings = {
        text[:300]: None for c in captures for text in c.warnings if not DROP_WARNING.search(text)
    }
    if any(text.startswith(_INVENTED) for text in warnings):
        yield Note(
            "invented-times", "This capture was built, not recorded: its times are invented."
        )
    if own := [text for text in warnings if not text.startswith(CARRIED_PREFIX)]:
        yield Note("profiler-warning", f"The profiler reports: {some(own, 2)}")
    if carried := [
        t.removeprefix(CARRIED_PREFIX) for t in warnings if t.startswith(f"{CARRIED_PREFIX}error")
    ]:
        yield Note("exported", f"This is an export of a trace that had: {some(carried, 2)}")
    for capture in captures:
        if sum(bool(c.in_steps and c.backend) for c in capture.host.compiles) > len(
            counted_compiles(capture)
        ):
            yield Note(
                "annotated",
                "Annotating renames the ops, so each program compiles once more. That is no recompile.",
            )


def _steps(view: View) -> Iterator[Note]:
    all_steps = [core.summary.steps for core in view.merged.cores]
    inside = sum(int(steps.busy[steps.complete].sum()) for steps in all_steps)
    busy = sum(core.summary.busy for core in view.merged.cores)
    outside = 1 - inside / busy if inside and busy else 0
    if outside >= _NOTEWORTHY_OUTSIDE_SHARE:
        yield Note(
            "outside-steps",
            f"{percent(outside)} of the device time lies outside the complete steps. "
            "It is in totals, but not in times per step.",
            f"{percent(outside)} of the device time is outside the steps",
        )


def _silence(view: View) -> Iterator[Note]:
    for capture in view.merged.captures:
        events = sorted(capture.host.last_events, key=lambda event: -event.end)
        ends = [core.last for core in capture.cores] + [event.end for event in events[:1]]
        length = capture_length(capture)
        silence = length - max(ends, default=np.nan)
        if silence >= max(_LEAST_SILENCE_PS, _LEAST_SILENT_SHARE * length) and events:
            whose = f" of {capture.hostname}" if len(view.merged.captures) > 1 else ""
            yield Note(
                "silence",
                f"The capture{whose} ends in {duration(silence / PS_PER_US)} of silence, after "
                f"{events[0].label} on {events[0].thread}. A call that hangs leaves no event. "
                "The table threads shows every thread.",
            )
            return
