"""Signs that a JSON trace has reached the profiler's cap, which the user may have set to anything.

The profiler keeps the events that start first. So it keeps whatever was running at the cut, and
drops the parts of that which start later.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from xtrace.base.arrays import Ints
from xtrace.inputs.readers.event_list import ListedPlane
from xtrace.inputs.readers.model import Events

_LEAST_ROUND = 1000  # from here on, no more than one count in 900 is round by chance
_PROFILER_CALL = re.compile(r"\$profiler\.py:\d+ (start|stop)_")
_END_MARKER = "end: "
_MOST_RUNNING = 256  # events at the cut that are looked into
_LEAST_TAIL_PS = 2_000_000  # a launch outlasts its last op by about a microsecond


def is_round(events: int) -> bool:
    """Whether a person would choose this number: 20,000 or 250,000, or a power of two."""
    digits = str(events).rstrip("0")
    is_decimal = events % _LEAST_ROUND == 0 and len(digits) <= 2
    return events >= _LEAST_ROUND and (is_decimal or events.bit_count() == 1)


def ends_early(planes: Sequence[ListedPlane]) -> bool:
    latest = [int(events.start.max()) for plane in planes for events in plane.stored]
    if not latest:
        return False
    hosts = [plane for plane in planes if plane.name.startswith("/host:") and plane.lines]
    devices = [plane for plane in planes if plane.name.startswith("/device:TPU:")]
    return any(_host_breaks_off(plane, max(latest)) for plane in hosts) or any(
        _launch_lacks_ops(plane, max(latest), bool(hosts)) for plane in devices
    )


def _host_breaks_off(plane: ListedPlane, cut: int) -> bool:
    labels = plane.labels(np.arange(plane.kind_count))
    # JAX's Python tracer records the calls that start and stop it.
    if {found[1] for found in map(_PROFILER_CALL.match, labels) if found} == {"start"}:
        return True
    # On CPU a marker follows each op.
    marked = {label.removeprefix(_END_MARKER) for label in labels if label.startswith(_END_MARKER)}
    if not marked:
        return False
    names = np.array(labels, object)
    events = Events.join([Events(e.kind, e.start, e.duration) for e in plane.stored])
    for row in np.flatnonzero(events.start + events.duration > cut)[:_MOST_RUNNING].tolist():
        label = labels[events.kind[row]]
        if label in marked:
            is_marker = (names == _END_MARKER + label)[events.kind]
            if not (events.start[is_marker] >= events.start[row]).any():
                return True
    return False


def _launch_lacks_ops(plane: ListedPlane, cut: int, has_host: bool) -> bool:
    """Whether the last launch goes on without ops for much longer than its earlier runs did."""
    lines = {line.name: line.index for line in plane.lines}
    if "XLA Modules" not in lines or "XLA Ops" not in lines:
        return False
    launches, ops = plane.stored[lines["XLA Modules"]], plane.stored[lines["XLA Ops"]]
    ends = launches.start + launches.duration
    last = int(launches.start.argmax())
    if ends[last] <= cut:
        return False
    tails = _tails(launches.start, ends, ops)
    earlier = np.delete(tails, last)[np.delete(launches.kind, last) == launches.kind[last]]
    if len(earlier):
        return bool(tails[last] > 2 * earlier.max() + _LEAST_TAIL_PS)
    # A whole trace would show the host taking the result.
    return has_host and bool(tails[last] > launches.duration[last] // 10 + _LEAST_TAIL_PS)


def _tails(starts: Ints, ends: Ints, ops: Events) -> Ints:
    """For each launch, the time after the op that starts last in it."""
    order = np.argsort(ops.start, kind="stable")
    last_op = order[np.maximum(np.searchsorted(ops.start[order], ends) - 1, 0)]
    tails: Ints = ends - np.clip(ops.start[last_op] + ops.duration[last_op], starts, ends)
    return tails
