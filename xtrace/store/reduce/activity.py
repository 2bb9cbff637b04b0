"""Works out what the host was doing at each moment, from its spans, frames and sampled stacks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Ints, distinct, ints, sorted_distinct
from xtrace.base.intervals import Nesting, Spans
from xtrace.store.backends import host_roles as roles
from xtrace.store.backends.host import Host
from xtrace.store.reduce.compiles import compiling_spans
from xtrace.store.reduce.model import Activity, Cause, Doing

ANNOTATION, PYTHON = "annotation", "python"
UNEXPLAINED = Cause("unexplained", "unexplained")
DISPATCH = Cause("dispatch", "dispatch")
UPLOAD = Cause("transfer to device", "upload")
READ = Cause("transfer from device", "transfer")
COMPILE = Cause("compile", "compile")
COLLECTION = Cause("garbage collection", "collection")
_RUNTIME_CAUSES = (None, DISPATCH, UPLOAD, READ, COMPILE, COLLECTION)  # later ones cover earlier
_SLEEP = "time.sleep"


class Python(NamedTuple):
    function: str = ""
    source: str = ""
    library: str = ""


class HostActivity:
    def __init__(self, host: Host) -> None:
        self.host = host
        observed = host.observed
        self._runtime = [
            host.spans(roles.RUNTIME).union(),
            host.spans(roles.UPLOAD).union(),
            host.spans(roles.TRANSFER).union(),
            compiling_spans(host),
            Spans(observed.collections.start, observed.collections.end).union()
            if observed
            else Spans.none(),
        ]
        edges = (times for spans in self._runtime for times in spans)
        self._cuts = sorted_distinct(np.concatenate([host.start, host.end, *edges]))
        self._is_sampled = bool(observed and len(observed.ticks) and not len(host.frames))
        self._plain = None if self._is_sampled else self._from_frames()

    @property
    def dispatching(self) -> Spans:
        return self._runtime[0]

    @property
    def reading(self) -> Spans:
        return self._runtime[2]

    def around(self, launch_ends: Ints) -> Activity:
        """Samples are few, so they are spread apart over the device's busy and its idle times."""
        if self._plain is not None:
            return self._plain
        from xtrace.store.reduce.samples import spread_samples

        cuts = sorted_distinct(np.concatenate([self._cuts, launch_ends]))
        layers, edges = self._layers(cuts), self._edge_kinds(cuts)
        place = distinct(*layers, edges, self._edge_kinds(cuts, 1))[0]
        # All through one call into the runtime, the user's stack stays the same.
        calls = Spans(*map(np.concatenate, zip(*self._runtime[:3], strict=True))).union()
        call = calls.holding(cuts)
        kind = np.append(edges[np.searchsorted(cuts, calls.start)], [-1])[call]
        same_call = np.where(call >= 0, distinct(layers[0], kind)[0].astype(np.int64), -1)
        cuts, python, names = spread_samples(self.host, cuts, [place, same_call], self.dispatching)
        found = self._activity(cuts, python, names.__getitem__)
        is_kept = (found.doing[1:] != found.doing[:-1]) | np.isin(cuts, self._cuts)
        return Activity(found.doings, cuts[is_kept], found.doing[np.append(True, is_kept)])

    @cached_property
    def traced_calls(self) -> dict[str, int]:
        calls: Counter[str] = Counter()
        if self._plain is not None and len(self.host.frames):
            counts = np.bincount(self._plain.at(self.host.frames.start)).tolist()
            for doing, count in zip(self._plain.doings, counts, strict=False):
                if doing.cause.kind in (PYTHON, ANNOTATION):
                    calls[doing.function] += count
        return dict(calls)

    def _from_frames(self) -> Activity:
        if not len(self.host.frames):
            return self._activity(self._cuts, np.full(len(self._cuts), -1), lambda _: Python())
        from xtrace.store.backends.python_frames import frame_name, frame_source, users_calls

        labels = [*self.host.labels, ""]
        calls = users_calls(self.host.frames, labels, self.host.users_files)
        cuts = sorted_distinct(np.concatenate([self._cuts, *calls.spans]))
        code, first = distinct(calls.function, calls.library)

        def python(row: int) -> Python:
            function, library = (
                labels[calls.function[first[row]]],
                labels[calls.library[first[row]]],
            )
            return Python(frame_name(function), frame_source(function), frame_name(library))

        return self._activity(
            cuts, np.append(code.astype(np.int64), -1)[Nesting(*calls.spans).at(cuts)], python
        )

    def _layers(self, cuts: Ints) -> tuple[Ints, Ints]:
        """For the piece after each cut, its annotation's label or -1, and its runtime cause."""
        labels = np.append(self.host.label[self.host.role == roles.ANNOTATION], [-1])
        annotation = labels[Nesting(*self.host.spans(roles.ANNOTATION)).at(cuts)]
        runtime = np.zeros(len(cuts), np.int64)
        for row, spans in enumerate(self._runtime, 1):
            runtime[spans.overlap(cuts, cuts + 1) > 0] = row
        return annotation, runtime

    def _edge_kinds(self, cuts: Ints, later: int = 0) -> Ints:
        """For the piece after each cut, which kind of span opens or closes at one of its ends."""
        kinds = np.full(len(cuts) + 1, -1)
        kinds[np.searchsorted(cuts, self.host.end)] = 2 * self.host.label
        kinds[np.searchsorted(cuts, self.host.start)] = 2 * self.host.label + 1
        return kinds[later : len(cuts) + later]

    def _activity(self, cuts: Ints, python: Ints, named: Callable[[int], Python]) -> Activity:
        annotation, runtime = self._layers(cuts)
        code, first = distinct(annotation, runtime, python)
        rows = {Doing(UNEXPLAINED): 0}
        found = (
            _doing(
                self.host.labels[label] if label >= 0 else "",
                _RUNTIME_CAUSES[cause],
                named(frame) if frame >= 0 else Python(),
            )
            for label, cause, frame in zip(
                *(column[first].tolist() for column in (annotation, runtime, python)), strict=True
            )
        )
        row_of_code = ints(rows.setdefault(doing, len(rows)) for doing in found)
        return Activity(list(rows), cuts, np.append([0], row_of_code[code]))


def _doing(annotation: str, runtime: Cause | None, python: Python) -> Doing:
    if runtime:
        return Doing(runtime, annotation, python.function, python.source)
    # A sleep is no work of a library's, but says what the user's function does.
    name = python.library if python.library == _SLEEP else python.function or python.library
    cause = Cause(name, PYTHON) if name else UNEXPLAINED
    return Doing(Cause(annotation, ANNOTATION) if annotation else cause, annotation, *python)
