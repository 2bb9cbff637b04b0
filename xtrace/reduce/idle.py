"""Charges a core's gaps to what the host was doing under them."""

from __future__ import annotations

import numpy as np

from xtrace import limits
from xtrace.arrays import Ints, ints, sum_by
from xtrace.backends import host as roles
from xtrace.backends.host import Host
from xtrace.intervals import Spans
from xtrace.reduce.model import Cause, Idle, Steps

ANNOTATION = "annotation"
BETWEEN_OPS = Cause("between ops", "device")
UNEXPLAINED = Cause("unexplained", "unexplained")
_COMPILE = Cause("compile", "compile")
# Later ones cover earlier ones.
_RUNTIME_CAUSES = {
    roles.RUNTIME: Cause("dispatch", "dispatch"),
    roles.TRANSFER: Cause("transfer from device", "transfer"),
    roles.LOWERING: _COMPILE,
    roles.COMPILE: _COMPILE,
}


class HostCauses:
    """The host's time, cut into pieces that each have one cause."""

    def __init__(self, host: Host) -> None:
        self.causes = [BETWEEN_OPS, UNEXPLAINED]
        self._rows: dict[Cause, int] = {}
        self._step_starts = host.spans(roles.STEP).start
        self._transfers = host.spans(roles.TRANSFER).union()
        self._cuts = np.unique(np.concatenate([host.start, host.end]))
        # Piece i lies before cut i, so the first and the last piece have no end.
        self._cause = np.ones(len(self._cuts) + 1, np.int64)
        annotated = np.flatnonzero(host.role == roles.ANNOTATION)
        self._paint_annotations(host, annotated)
        self._annotation = self._cause.copy()
        for role, cause in _RUNTIME_CAUSES.items():
            covered = host.spans(role).union().overlap(self._cuts[:-1], self._cuts[1:]) > 0
            self._cause[1:-1][covered] = self._row(cause)

    def _row(self, cause: Cause) -> int:
        if cause not in self._rows:
            self._rows[cause] = len(self.causes)
            self.causes.append(cause)
        return self._rows[cause]

    def _paint_annotations(self, host: Host, rows: Ints) -> None:
        """Give each piece the annotation that started last among those that cover it."""
        labels, label = np.unique(host.label[rows], return_inverse=True)
        cause = ints(self._row(Cause(host.labels[row], ANNOTATION)) for row in labels.tolist())[
            label
        ]
        end = np.searchsorted(self._cuts, host.end[rows], "right")
        begin = np.searchsorted(self._cuts, host.start[rows], "right")
        # Peel off the outermost spans, a level at a time, and let inner levels paint over them.
        for _ in range(limits.MAX_NAME_DEPTH):
            if not len(cause):
                break
            is_outer = end > np.append(-1, np.maximum.accumulate(end)[:-1])
            holder = Spans(begin[is_outer], end[is_outer] - 1).holding(np.arange(len(self._cause)))
            self._cause[holder >= 0] = cause[is_outer][holder[holder >= 0]]
            cause, begin, end = cause[~is_outer], begin[~is_outer], end[~is_outer]

    def contradicts(self, steps: Steps) -> bool:
        """Whether the device seems to run every step before the host's marker of it opens."""
        marks = self._step_starts
        return len(marks) == len(steps) > 1 and bool((steps.start < marks).all())

    def annotation_at(self, times: Ints) -> list[str]:
        rows = self._annotation[np.searchsorted(self._cuts, times, "right")]
        return [self.causes[row].name if row > 1 else "" for row in rows.tolist()]

    def charge(self, gaps: Spans, in_programs: Spans, lost: Spans, steps: Steps, skew: int) -> Idle:
        """`skew` is added to device times to get host times."""
        cuts = self._cuts - skew
        points = np.unique(np.concatenate([*gaps, *lost, cuts[gaps.holding(cuts) >= 0]]))
        begin, end = points[:-1], points[1:]
        is_idle = (gaps.overlap(begin, end) > 0) & (lost.overlap(begin, end) == 0)
        begin, end = begin[is_idle], end[is_idle]
        cause = self._cause[np.searchsorted(cuts, begin, "right")]
        # Within a launch the work is already with the device, whatever the host does meanwhile.
        is_within = in_programs.overlap(*gaps) == gaps.end - gaps.start
        cause[is_within[gaps.holding(begin)]] = 0
        width = len(self.causes)
        keys, key = np.unique((steps.of_times(begin) + 1) * width + cause, return_inverse=True)
        # A blocking transfer lets the device run dry, so the whole gap that it touches is its cost.
        touched = self._transfers.overlap(gaps.start + skew - 1, gaps.end + skew) > 0
        stalls = (gaps.end - gaps.start)[touched & ~is_within]
        time = sum_by(key, end - begin, len(keys))
        return Idle(
            self.causes, keys // width - 1, keys % width, time, len(stalls), int(stalls.sum())
        )
