"""Charges a core's gaps to what the host was doing under them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Array, Ints, distinct, ints, sorted_distinct, sum_by
from xtrace.base.intervals import Nesting, Spans
from xtrace.store.backends import host_roles as roles
from xtrace.store.backends.host import Host
from xtrace.store.reduce.model import Cause, Idle, Steps

ANNOTATION, PYTHON = "annotation", "python"
BETWEEN_OPS = Cause("between ops", "device")
UNEXPLAINED = Cause("unexplained", "unexplained")
HOST_WAIT = Cause("infeed or host transfer", "infeed")
_COMPILE = Cause("compile", "compile")
# Every list of causes begins with these.
FIRST_CAUSES = (BETWEEN_OPS, UNEXPLAINED, HOST_WAIT)
# Later ones cover earlier ones.
_RUNTIME_CAUSES = {
    roles.RUNTIME: Cause("dispatch", "dispatch"),
    roles.TRANSFER: Cause("transfer from device", "transfer"),
    roles.LOWERING: _COMPILE,
    roles.COMPILE: _COMPILE,
}


class HostWaits(NamedTuple):
    """The executions of ops that only wait for the host."""

    event: Ints
    start: Ints
    time: Ints  # with nothing beside them


class HostCauses:
    """The host's time, cut into pieces that each have one cause."""

    def __init__(self, host: Host) -> None:
        self._rows = {cause: row for row, cause in enumerate(FIRST_CAUSES)}
        self._step_starts = host.spans(roles.STEP).start
        self._transfers = host.spans(roles.TRANSFER).union()
        frames = Spans(host.frames.start, host.frames.start + host.frames.duration)
        self._cuts = sorted_distinct(np.concatenate([host.start, host.end, *frames]))
        # Piece i lies before cut i, so the first and the last piece have no end.
        self._cause = np.full(len(self._cuts) + 1, self._rows[UNEXPLAINED])
        self._paint(
            frames,
            host.frames.kind,
            lambda label: Cause(roles.frame_name(host.labels[label]), PYTHON),
        )
        self._paint(
            host.spans(roles.ANNOTATION),
            host.label[host.role == roles.ANNOTATION],
            lambda label: Cause(host.labels[label], ANNOTATION),
        )
        self._users_cause = self._cause.copy()
        for role, cause in _RUNTIME_CAUSES.items():
            covered = host.spans(role).union().overlap(self._cuts[:-1], self._cuts[1:]) > 0
            self._cause[1:-1][covered] = self._row(cause)
        self.causes = list(self._rows)

    def _row(self, cause: Cause) -> int:
        return self._rows.setdefault(cause, len(self._rows))

    def _paint(self, spans: Spans, label: Array, cause_of: Callable[[int], Cause]) -> None:
        """Give each piece the cause of the innermost span that covers it."""
        code, first = distinct(label)
        cause = ints(self._row(cause_of(row)) for row in label[first].tolist())[code]
        holder = Nesting(*spans).at(self._cuts)
        self._cause[1:][holder >= 0] = cause[holder[holder >= 0]]

    def contradicts(self, steps: Steps) -> bool:
        """Whether the device seems to run every step before the host's marker of it opens."""
        marks = self._step_starts
        return len(marks) == len(steps) > 1 and bool((steps.start < marks).all())

    def annotation_at(self, times: Ints) -> list[str]:
        rows = self._users_cause[np.searchsorted(self._cuts, times, "right")]
        causes = (self.causes[row] for row in rows.tolist())
        return [cause.name if cause.kind == ANNOTATION else "" for cause in causes]

    def charge(
        self,
        gaps: Spans,
        in_programs: Spans,
        lost: Spans,
        waits: HostWaits,
        steps: Steps,
        skew: int,
    ) -> Idle:
        """`skew` is added to device times to get host times."""
        cuts = self._cuts - skew
        points = sorted_distinct(np.concatenate([*gaps, *lost, cuts[gaps.holding(cuts) >= 0]]))
        begin, end = points[:-1], points[1:]
        is_idle = (gaps.overlap(begin, end) > 0) & (lost.overlap(begin, end) == 0)
        begin, end = begin[is_idle], end[is_idle]
        cause = self._cause[np.searchsorted(cuts, begin, "right")]
        # Within a launch the work is already with the device, whatever the host does meanwhile.
        is_within = in_programs.overlap(*gaps) == gaps.end - gaps.start
        cause[is_within[gaps.holding(begin)]] = self._rows[BETWEEN_OPS]
        # A blocking transfer lets the device run dry, so the whole gap that it touches is its cost.
        touched = self._transfers.overlap(gaps.start + skew - 1, gaps.end + skew) > 0
        stalls = (gaps.end - gaps.start)[touched & ~is_within]

        time, begin = np.append(end - begin, waits.time), np.append(begin, waits.start)
        cause = np.append(cause, np.full(len(waits.time), self._rows[HOST_WAIT]))
        last_step = np.searchsorted(steps.start, begin, "right") - 1
        in_step = Spans(steps.start, steps.stop - 1).holding(begin) >= 0
        row, first = distinct(last_step, in_step, cause)
        return Idle(
            self.causes,
            last_step[first],
            in_step[first],
            cause[first],
            sum_by(row, time, len(first)),
            len(stalls),
            int(stalls.sum()),
        )
