"""The points and the roofs of a roofline: FLOP/s against FLOPs for each byte of HBM traffic."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtrace.analysis import efficiency
from xtrace.analysis.hierarchy import hierarchy
from xtrace.base.arrays import PS_PER_US, Floats, ratio
from xtrace.base.wording import duration, percent
from xtrace.reports.utilization import amount
from xtrace.store.merge.view import View

_MOST_POINTS = 300
_LEAST_TYPE_SHARE = 0.05  # of the FLOPs, for a type to have its own roof
_MARGIN, _EDGE = 2.5, 1.3
_LEAST_INTENSITY, _LEAST_RATE_SHARE = 0.01, 1e-5  # below these, an op only moves data or waits
_SHARE_ON_THE_AXES = 0.99  # of the points' time; the shortest ones cannot stretch an axis


class Point(NamedTuple):
    module: str
    op: str  # empty for a module's own ops together, as is the next
    program: str
    intensity: float  # FLOPs for each byte of HBM traffic
    flops_per_s: float
    time_us: float  # on the basis, of its ops whose cost is known
    floor_us: float  # NaN without peaks
    is_past_peak: bool

    @property
    def lines(self) -> list[str]:
        """What to say of it below its name."""
        rate = f"{amount(self.flops_per_s, 'FLOP/s')} at {self.intensity:.3g} FLOP/B"
        if self.is_past_peak:
            return [duration(self.time_us), rate, "Past a peak: cached, or cost or peak is wrong"]
        if np.isnan(self.floor_us):
            return [duration(self.time_us), rate]
        above = duration(max(self.time_us - self.floor_us, 0))
        return [f"{duration(self.time_us)} = {duration(self.floor_us)} floor + {above} above", rate]


class Roof(NamedTuple):
    label: str
    corners: list[tuple[float, float]]  # intensity and FLOP/s, from left to right


class Roofline(NamedTuple):
    points: list[Point]  # the longest first
    roofs: list[Roof]
    intensities: tuple[float, float]  # ranges that hold the roofs and the points that matter
    rates: tuple[float, float]
    coverage: float  # the share of the selected ops' time that the points have

    @classmethod
    def of(cls, view: View, of_ops: bool) -> Roofline:
        ops, costs = view.merged.ops, efficiency.op_costs(view)
        executions = view.op_executions * efficiency.is_leaf(view)
        flops, in_hbm = costs.flops * executions, ops.hbm_bytes / ops.kernels * executions
        points = _points(view, flops, in_hbm, of_ops)
        if not points:
            return cls([], [], (1, 1), (1, 1), 0)
        peaks, roofs = efficiency.peaks(view), _peak_rates(view, flops)
        ridges = [rate / peaks.bandwidth for rate in roofs] if peaks.bandwidth else []
        weighty = _weighty(points)
        left, right = _range([*(point.intensity for point in weighty), *ridges])
        return cls(
            points,
            _roofs(roofs, peaks.bandwidth, left, right),
            (left, right),
            _range([*(point.flops_per_s for point in weighty), *roofs]),
            sum(point.time_us for point in points) * PS_PER_US / float(view.op_time.sum()),
        )

    def place(self, point: Point) -> tuple[float, float]:
        """Its intensity and rate. One that lies beyond the axes is drawn just inside them."""
        return _inside(point.intensity, self.intensities), _inside(point.flops_per_s, self.rates)

    def is_beyond(self, point: Point) -> bool:
        return self.place(point) != (point.intensity, point.flops_per_s)

    @property
    def hint(self) -> str:
        if not self.points:
            return "No op here has known FLOPs and memory traffic."
        text = f"points have {percent(self.coverage)} of the op time"
        if beyond := sum(map(self.is_beyond, self.points)):
            text += f"; {beyond:,} with little time or few FLOPs drawn at the edge"
        return text if self.roofs else f"{text}; roofs need --peak-flops and --peak-bandwidth"


def _points(view: View, op_flops: Floats, op_bytes: Floats, of_ops: bool) -> list[Point]:
    ops, tree, costs = view.merged.ops, hierarchy(view), efficiency.op_costs(view)
    counts = op_flops + op_bytes > 0

    def summed(per_op: Floats) -> Floats:
        known = np.where(counts, per_op, 0.0)
        return known if of_ops else tree.own(known)

    flops, size, time = summed(op_flops), summed(op_bytes), summed(view.op_time)
    floor = summed(efficiency.op_floor(view))
    is_past_peak = np.zeros(len(time), bool)
    at_peak_bandwidth = (
        efficiency.PS_PER_S * op_bytes / (efficiency.peaks(view).bandwidth or np.nan)
    )
    for least in (costs.compute * view.op_executions, at_peak_bandwidth):
        is_past_peak |= ratio(summed(least), time).round(9) > 1
    rows = np.flatnonzero((flops > 0) & (size > 0) & (time > 0))
    return [
        Point(
            module=ops.module[row] if of_ops else tree.paths[row],
            op=ops.op[row] if of_ops else "",
            program=ops.program[row].label if of_ops else "",
            intensity=float(flops[row] / size[row]),
            flops_per_s=float(efficiency.PS_PER_S * flops[row] / time[row]),
            time_us=float(time[row]) / PS_PER_US,
            floor_us=float(floor[row]) / PS_PER_US,
            is_past_peak=bool(is_past_peak[row]),
        )
        for row in rows[np.argsort(-time[rows], kind="stable")][:_MOST_POINTS].tolist()
    ]


def _weighty(points: list[Point]) -> list[Point]:
    """Those that the axes must hold."""
    least_rate = _LEAST_RATE_SHARE * max(point.flops_per_s for point in points)
    working = [p for p in points if p.intensity >= _LEAST_INTENSITY and p.flops_per_s >= least_rate]
    times = np.cumsum([point.time_us for point in working or points])
    return (working or points)[: np.searchsorted(times, _SHARE_ON_THE_AXES * times[-1]) + 1]


def _peak_rates(view: View, flops: Floats) -> dict[float, str]:
    """The peak of each type that matters, with the type where the peak depends on it."""
    flops, peak = np.nan_to_num(flops), efficiency.peak_flops(view)
    has_types, named = efficiency.peaks(view).flops_by_type, {}
    for rate in np.unique(peak[peak > 0]).tolist():
        own = flops * (peak == rate)
        if own.sum() >= _LEAST_TYPE_SHARE * flops.sum():
            named[rate] = view.merged.ops.dtype[int(np.argmax(own))] if has_types else ""
    return named


def _roofs(
    rates: dict[float, str], bandwidth: float | None, left: float, right: float
) -> list[Roof]:
    if bandwidth and not rates:
        return [
            Roof(f"Peak {amount(bandwidth, 'B/s')}", [(x, x * bandwidth) for x in (left, right)])
        ]
    roofs = []
    for rate, dtype in sorted(rates.items(), reverse=True):
        label = f"Peak {amount(rate, 'FLOP/s')} {dtype}".strip()
        corners = [(left, rate), (right, rate)]
        if bandwidth:
            label += f", {amount(bandwidth, 'B/s')}"
            corners = [(left, left * bandwidth), (rate / bandwidth, rate), (right, rate)]
        roofs.append(Roof(label, corners))
    return roofs


def _range(values: list[float]) -> tuple[float, float]:
    return min(values) / _MARGIN, max(values) * _MARGIN


def _inside(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0] * _EDGE), limits[1] / _EDGE)
