"""Look-ups in what a recording observed."""

import numpy as np

from xtrace.inputs import readers
from xtrace.inputs.sources.listing import local_blob


def capture_in(logdir):
    (path,) = logdir.rglob("*.xplane.pb")
    return readers.read(local_blob(str(path)))[0]


def annotation(capture, name):
    """Its line's id, its start and its end, by the profiler."""
    (host,) = (plane for plane in capture.planes if plane.name == "/host:CPU")
    wanted = np.array(host.labels(np.arange(host.kind_count))) == name
    for line in host.lines:
        if len(events := host.events(line, keep=wanted)):
            return line.id, events.start[0], events.start[0] + events.duration[0]
    raise LookupError(name)


def time_in(observed, function, thread, start, end):
    samples = observed.samples
    calls = np.array(
        [any(observed.frames[row].function == function for row in s) for s in observed.stacks]
    )
    lengths = samples.end.clip(start, end) - samples.start.clip(start, end)
    return lengths[calls[samples.stack] & (samples.thread == thread)].sum()


def assert_is_collected(capture, name):
    _, start, end = annotation(capture, name)
    found = capture.observed.collections
    (row,) = np.flatnonzero((found.generation == 2) & (found.start >= start) & (found.end <= end))
    assert found.end[row] - found.start[row] > (end - start) / 2
