"""Is everything that the profiler saw in the files?"""

from __future__ import annotations

import re
from collections.abc import Iterator

from xtrace.base.arrays import PS_PER_US
from xtrace.base.wording import duration, numbered, some
from xtrace.diagnosis.checks.finding import Finding, Spot, placed
from xtrace.inputs.readers.model import CARRIED_PREFIX
from xtrace.inputs.sources.blob import stem
from xtrace.store.merge.view import View
from xtrace.store.reduce.capture import COPY_AGAIN

DROP_WARNING = re.compile(r"dropped|buffers? (is |are )?(full|overflow)", re.IGNORECASE)
_WHERE_OPTIONS_GO = "in the profile options: `xtrace capture --profiler-option NAME=N`, or record(profiler_options=)"


def damaged_capture(view: View) -> Iterator[Finding]:
    merged = view.merged
    for problem in merged.problems:
        folder, _, name = problem.name.rpartition("/")
        stand_ins = (
            capture.blob.file_name
            for capture in merged.captures
            if capture.blob.folder == folder and name.startswith(f"{stem(capture.blob)}.")
        )
        rest = next(stand_ins, "the other files")
        message = f"{problem.name}: {problem.cause}. The report rests on {rest}."
        yield Finding("damaged-capture", message, problem.remedy)
    for capture in merged.captures:
        if capture.damage:
            message = (
                f"{capture.blob.name}: {some(capture.damage)}. The report rests on the remainder."
            )
            yield Finding("damaged-capture", message, COPY_AGAIN)
        elif faults := [f"{key.label} {p.fault}" for key, p in capture.peaks.items() if p.fault]:
            message = (
                f"{capture.blob.name}: the buffer assignment of {some(faults)}, so that memory "
                "is unknown."
            )
            yield Finding("damaged-capture", message, COPY_AGAIN)


def dropped_events(view: View) -> Iterator[Finding]:
    merged = view.merged
    if cores := [core for core in (*merged.cores, *merged.empty_cores) if core.summary.has_dropped]:
        marked = sum(core.summary.lost for core in cores) / PS_PER_US
        length = f" for at least {duration(marked)}" if marked else ""
        finding = Finding(
            "dropped-events",
            f"The profiler dropped events on {numbered('core', (core.id for core in cores))}{length}. "
            "That stretch counts as neither busy nor idle.",
            "The trace buffer was full. Capture fewer steps; if SparseCores ran, trace fewer of "
            f"them with tpu_num_sparse_cores_to_trace {_WHERE_OPTIONS_GO}.",
        )
        core = next((core for core in merged.cores if core.summary.lost), None)
        yield placed(finding, Spot(core.capture, core.id, None, "dropped")) if core else finding
    warnings = {
        text: None for c in merged.captures for text in c.warnings if DROP_WARNING.search(text)
    }
    if warnings and not (cores and all(text.startswith(CARRIED_PREFIX) for text in warnings)):
        yield Finding(
            "dropped-events",
            f"The profiler warns: {some([text[:300] for text in warnings], 2)}",
            "Capture fewer steps. On GPU, raise gpu_max_activity_api_events and "
            f"gpu_max_callback_api_events {_WHERE_OPTIONS_GO}.",
        )
    elif full := [capture for capture in merged.captures if capture.gpu_event_cap]:
        yield Finding(
            "dropped-events",
            f"{some([capture.blob.name for capture in full])}: the GPU's events end at the "
            f"profiler's cap of {full[0].gpu_event_cap:,}, while the host launches on. "
            "Later kernels are missing.",
            f"Capture fewer steps, or raise gpu_max_activity_api_events {_WHERE_OPTIONS_GO}.",
        )
    if capped := [capture for capture in merged.captures if capture.event_cap]:
        yield Finding(
            "dropped-events",
            f"{some([capture.blob.name for capture in capped])}: exactly {capped[0].event_cap:,} "
            "events, and the signs of the cap at which the profiler stops writing JSON: a round "
            "count, or an end in the middle of recorded work. Later events are taken to be missing.",
            "Use the .xplane.pb of this capture, which has no cap, or raise "
            "TF_PROFILER_TRACE_VIEWER_MAX_EVENTS.",
        )
