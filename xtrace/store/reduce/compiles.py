"""Finds each compile, from the call that traced a function to the end of the backend's work."""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import flags, ints
from xtrace.base.intervals import Spans
from xtrace.base.memo import remembered
from xtrace.store.backends.compile_phases import Phases
from xtrace.store.backends.host import Host
from xtrace.store.backends.host_roles import LOWERING, RUNTIME
from xtrace.store.reduce.model import Compile, CoreSummary

_CALL = "PjitFunction("


class _Found(NamedTuple):
    start: int
    lowering: int  # when that began
    end: int
    function: str
    backend: Phases | None


def compiling_spans(host: Host) -> Spans:
    found = _find(host)
    whole = Spans(ints(each.start for each in found), ints(each.end for each in found))
    return Spans(*map(np.append, whole, host.spans(LOWERING))).union()


def reduce_compiles(
    host: Host, cores: list[CoreSummary], steps: tuple[int, int, int] | None
) -> list[Compile]:
    """`steps` says when the first step starts and ends, and when the last one ends."""
    begin, first_end, end = steps or (0, 0, 0)
    debuts = sorted(
        (int(core.launches.start[row]), core.launches.programs[program].name)
        for core in [core for core in cores if len(core.launches) and _find(host)][:1]
        for program, row in zip(*np.unique(core.launches.program, return_index=True), strict=True)
    )
    first_run = {program: time for time, program in reversed(debuts)}
    reasons = sorted(host.observed.compiles) if host.observed else []
    times = [reason.time for reason in reasons]
    compiles = []
    for start, lowering, stop, function, backend in _find(host):
        debut = bisect_left(debuts, (backend.start if backend else stop, ""))
        program = (backend and backend.program) or function
        program = program or (debuts[debut][1] if debut < len(debuts) else "")
        seen = reasons[bisect_left(times, start) : bisect_left(times, stop + 1)]
        compiles.append(
            Compile(
                start=start,
                duration=stop - start,
                program=program,
                trace=lowering - start,
                lower=(backend.start if backend else stop) - lowering,
                backend=backend,
                reason=seen[-1] if seen else None,
                in_steps=steps is not None and stop > begin and start < end,
                in_first_step=start < first_end,
                is_repeat=first_run.get(program, start) < start,
            )
        )
    return compiles


@remembered
def _find(host: Host) -> list[_Found]:
    """A lowering belongs to the run of the backend that follows it, if one does."""
    rows = np.flatnonzero(host.role == LOWERING)
    if not len(rows) and not host.phases:
        return []
    is_lowering = flags(host.labels[row].startswith("lower") for row in host.label[rows].tolist())
    lowerings = Spans(host.start[rows[is_lowering]], host.end[rows[is_lowering]]).union()
    tracings = Spans(host.start[rows], host.end[rows]).union()
    is_call = flags(label.startswith(_CALL) for label in host.labels)
    calls = np.flatnonzero((host.role == RUNTIME) & is_call[host.label])
    in_calls = Spans(host.start[calls], host.end[calls])
    parts: list[tuple[int, int, Phases | None]] = [(p.start, p.end, p) for p in host.phases]
    parts += [(a, b, None) for a, b in zip(*(t.tolist() for t in lowerings), strict=True)]
    found: list[_Found] = []
    for start, end, backend in sorted(parts, key=lambda part: part[:2]):
        call = int(in_calls.holding(ints([start]))[0])
        last = found[-1] if found else None
        if last and backend and not last.backend and (call < 0 or in_calls.start[call] <= last.end):
            found[-1] = last._replace(end=max(end, last.end), backend=backend)
            continue
        if last and start < last.end:  # another thread lowers meanwhile
            if not backend:
                continue
            found.append(_Found(start, start, end, "", backend))
            continue
        begin, function = start, ""
        if call >= 0:
            begin, function = (
                int(in_calls.start[call]),
                _program(host.labels[host.label[calls[call]]]),
            )
        elif not backend and (traced := int(np.searchsorted(tracings.start, start)) - 1) >= 0:
            # Ahead of time there is no call, but the function is traced just before.
            is_near = start - tracings.end[traced] <= tracings.end[traced] - tracings.start[traced]
            begin = int(tracings.start[traced]) if is_near else start
        found.append(_Found(max(begin, last.end if last else begin), start, end, function, backend))
    return found


def _program(call: str) -> str:
    """`jit_step` for `PjitFunction(step)`, and as XLA spells it, `jit__lambda` for a lambda."""
    name = call.removeprefix(_CALL).removeprefix("jit(").rstrip(")")
    return "jit_" + "".join(c if c.isalnum() or c in "_.-" else "_" for c in name.rstrip(">"))
