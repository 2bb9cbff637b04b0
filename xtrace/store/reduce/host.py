"""Reduces the host's activity to what the checks ask about."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter

import numpy as np

from xtrace.base.intervals import Spans
from xtrace.store.backends.host import Host
from xtrace.store.backends.host_roles import COMPILE, STEP, TRANSFER
from xtrace.store.reduce.idle import HostCauses
from xtrace.store.reduce.model import Compile, CoreSummary, HostSummary, Stall


def reduce_host(host: Host, causes: HostCauses, cores: list[CoreSummary]) -> HostSummary:
    first = int(host.start[0]) if len(host.start) else None
    stalls = _stalls(host, causes, cores)
    return HostSummary(
        _compiles(host, cores), stalls, host.last_events, host.launched_devices, first
    )


def _step_extent(host: Host, cores: list[CoreSummary]) -> tuple[int, int, int] | None:
    """When the first step starts and ends, and when the last one ends, on host or device."""
    steps = [Spans(core.steps.start, core.steps.end) for core in cores] + [host.spans(STEP)]
    steps = [spans for spans in steps if len(spans.start)]
    if not steps:
        return None
    begin, first_end = min((int(spans.start[0]), int(spans.end[0])) for spans in steps)
    return begin, first_end, max(int(spans.end.max()) for spans in steps)


def _stalls(host: Host, causes: HostCauses, cores: list[CoreSummary]) -> list[Stall]:
    """Transfers before the first step, while the job sets up, are no stall."""
    transfers = host.spans(TRANSFER).union()
    if extent := _step_extent(host, cores):
        transfers = Spans(*(times[transfers.end > extent[0]] for times in transfers))
    counts: Counter[str] = Counter()
    times: Counter[str] = Counter()
    durations = (transfers.end - transfers.start).tolist()
    for annotation, time in zip(causes.annotation_at(transfers.start), durations, strict=True):
        counts[annotation] += 1
        times[annotation] += time
    return [Stall(annotation, counts[annotation], time) for annotation, time in times.most_common()]


def _compiles(host: Host, cores: list[CoreSummary]) -> list[Compile]:
    """One compile shows as nested events on several threads, so take their union."""
    spans = host.spans(COMPILE).union()
    if not len(spans.start):
        return []
    extent = _step_extent(host, cores)
    begin, first_end, end = extent or (0, 0, 0)
    debuts = sorted(
        (int(core.launches.start[row]), core.launches.programs[program].name)
        for core in [core for core in cores if len(core.launches)][:1]
        for program, row in zip(*np.unique(core.launches.program, return_index=True), strict=True)
    )
    first_run = {program: time for time, program in reversed(debuts)}
    compiles = []
    for start, stop in zip(spans.start.tolist(), spans.end.tolist(), strict=True):
        debut = bisect_left(debuts, (start, ""))
        program = debuts[debut][1] if debut < len(debuts) else ""
        in_steps = extent is not None and stop > begin and start < end
        is_repeat = first_run.get(program, start) < start
        compiles.append(
            Compile(start, stop - start, program, in_steps, start < first_end, is_repeat)
        )
    return compiles
