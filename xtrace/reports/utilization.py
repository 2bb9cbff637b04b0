"""How much of the hardware's peak the step uses, and each row of the tree."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xtrace.analysis import efficiency
from xtrace.analysis.census import devices_per_core
from xtrace.analysis.split import Split
from xtrace.base.arrays import PS_PER_US, Floats, ratio
from xtrace.base.notes import Note
from xtrace.base.wording import count, percent
from xtrace.hlo.scopes.model import RECOMPUTE
from xtrace.reports.document import Fact
from xtrace.reports.heading import known
from xtrace.store.merge.view import View

_NEARLY_ALL = 0.95
_LEAST_COVERAGE = 0.25  # a share of less of a row's time says nothing about the row
_NOTEWORTHY_SHARE = 0.01
_US_PER_S = 1e6
_PREFIXES = ("", "k", "M", "G", "T", "P", "E")
_RESOURCES = {"compute": "FLOPs", "memory": "HBM"}


def amount(value: float, unit: str) -> str:
    """A number with its SI prefix, such as `402 GFLOP`."""
    rounded = float(f"{value:.3g}")
    power = min(int(math.log10(max(rounded, 1)) // 3), len(_PREFIXES) - 1)
    return f"{rounded / 1000**power:.3g} {_PREFIXES[power]}{unit}"


@dataclass(frozen=True)
class Utilization:
    """The FLOPs of the selected ops on one core, over the whole of the mean step."""

    flops_per_step: float
    flops_per_s: float  # NaN for a step without a period, as are the shares
    peak_flops: float  # for the mix of types that the step computes in; NaN if unknown
    peak_share: float  # NaN too if it would pass 1
    model_share: float  # the same without what `left_out` names
    left_out: str  # the work that the model does not need
    coverage: float  # the share of the ops' compute time whose FLOPs are known
    hides_ops: bool  # a filter on ops applies
    devices: int  # that share the core, where ops name none; FLOPs and the peak are of them all

    @classmethod
    def of(cls, view: View, split: Split | None) -> Utilization | None:
        if split is None or not view.basis.is_per_step:
            return None
        ops, costs, leaves = view.merged.ops, efficiency.op_costs(view), efficiency.is_leaf(view)
        executions = view.op_executions * leaves
        devices = devices_per_core(view)
        flops, at_peak = costs.flops * executions, costs.compute * executions / PS_PER_US / devices
        if not (total := float(np.nansum(flops))):
            return None
        time = view.op_time * (leaves & ops.is_compute & ~ops.is_copy)
        # The work of a few helpers would pass for the step's.
        has_cost = np.isin(ops.program.codes, ops.program.codes[flops > 0])
        if 2 * time[has_cost].sum() < time.sum():
            return None
        step_us = split.length_us if view.basis.has_period else math.nan
        least_us = float(np.nansum(at_peak)) or math.nan
        is_remat = ops.phase.equals(RECOMPUTE)
        needless_us = {
            "remat": float(np.nansum(at_peak[is_remat])),
            "masked experts": float(
                np.nansum((at_peak * ratio(ops.masked_flops, ops.flops))[~is_remat])
            ),
        }
        model_us = least_us - sum(needless_us.values())
        if least_us > step_us:
            model_us = math.nan
        return cls(
            flops_per_step=total,
            flops_per_s=_US_PER_S * total / step_us,
            peak_flops=_US_PER_S * total / least_us,
            peak_share=least_us / step_us if least_us <= step_us else math.nan,
            model_share=model_us / step_us,
            left_out=" and ".join(name for name, time_us in needless_us.items() if time_us),
            coverage=1 - float(time[np.isnan(flops)].sum()) / (float(time.sum()) or 1),
            hides_ops=view.selection.filters_ops,
            devices=devices,
        )

    @property
    def work(self) -> str:
        size = amount(self.flops_per_step, "FLOP")
        size += " per step in the selected ops" if self.hides_ops else " per step"
        if self.devices > 1:
            size += f" on {self.devices} devices"
        return size if self.coverage >= _NEARLY_ALL else f"at least {size}"

    @property
    def fact(self) -> Fact:
        text = self.work
        if not math.isnan(self.peak_share):
            text += f", {percent(self.peak_share, 1)} of peak"
            if self.model_share < self.peak_share:
                text += f"; {percent(self.model_share, 1)} without {self.left_out}"
            return Fact("Work", f"{text} (MFU)")
        if math.isnan(self.flops_per_s):
            return Fact("Work", text)
        text += f", {amount(self.flops_per_s, 'FLOP/s')}"
        if math.isnan(self.peak_flops):
            return Fact("Work", f"{text}; MFU needs --peak-flops")
        return Fact("Work", f"{text}, which is above the peak: the peak or a cost is wrong")

    @property
    def tile(self) -> tuple[str, str, str]:
        """A label, a figure and a detail."""
        if math.isnan(self.peak_share):
            return "Work per step", amount(self.flops_per_step, "FLOP"), self.fact.text
        detail = self.work
        if self.model_share < self.peak_share:
            detail += f"; {percent(self.peak_share, 1)} of peak with {self.left_out}"
        return "MFU", percent(self.model_share, 1), detail


def record(use: Utilization | None) -> dict[str, Any]:
    return {
        "flops_per_step": use and use.flops_per_step,
        "peak_flops": use and known(use.peak_flops),
        "peak_flops_share": use and known(use.peak_share),
        "model_flops_share": use and known(use.model_share),
        "flops_coverage": use and use.coverage,
    }


def cost_notes(view: View, use: Utilization | None) -> Iterator[Note]:
    if use and use.coverage < _NEARLY_ALL:
        yield Note(
            "unknown-cost",
            f"The FLOPs of ops with {percent(1 - use.coverage)} of the compute time are not "
            "known, so the work per step leaves them out.",
            f"the FLOPs of {percent(1 - use.coverage)} of the compute time are unknown",
        )
    passing = efficiency.leaf_work(view).past_peak.amount
    everything = view.all_op_time if view.is_one_of_several_series else view.times.all_self_time
    share = float(passing.sum()) / (everything or 1)
    if share >= _NOTEWORTHY_SHARE:
        yield Note(
            "past-peak",
            f"{count(int(np.count_nonzero(passing)), 'op')} with {percent(share)} of op time ran faster "
            "than cost and peak allow, from a cache or because one of the two is wrong. Shares of "
            "that peak leave them out.",
            f"{percent(share)} of op time seems faster than the peak",
        )


class Limit(NamedTuple):
    """The peak that a row of the tree comes nearest to."""

    share: float = math.nan
    resource: str = ""  # "FLOPs" or "HBM"; empty if nothing is known
    is_partial: bool = False  # the share is of only some of the row's time

    @property
    def text(self) -> str:
        """Padded, so that the figures of a column line up. A star marks a partial share."""
        mark = "*" if self.is_partial else " "
        return f"{percent(self.share)}{mark}{self.resource:<5}" if self.resource else ""

    def record(self) -> dict[str, Any]:
        return {"peak_share": known(self.share), "peak_of": self.resource or None}


def limits(view: View, work: Sequence[Floats | None]) -> list[Limit]:
    """For rows of `Work.as_array`."""
    given = [row for row in work if row is not None]
    found = _limits(view, efficiency.Work.of_array(np.stack(given))) if given else iter(())
    return [Limit() if row is None else next(found) for row in work]


def _limits(view: View, done: efficiency.Work) -> Iterator[Limit]:
    rates = efficiency.rates(view, done)
    shares = {"compute": rates["peak_flops_share"], "memory": rates["peak_bandwidth_share"]}
    coverages = {name: ratio(getattr(done, name).time, done.known.time) for name in shares}
    for row, bound in enumerate(rates["bound"]):
        # With one peak alone there is no telling what bounds it, but there is a share.
        peak = bound or next((name for name, share in shares.items() if share[row] > 0), None)
        if peak and (coverage := float(coverages[peak][row])) >= _LEAST_COVERAGE:
            yield Limit(float(shares[peak][row]), _RESOURCES[peak], coverage < _NEARLY_ALL)
        else:
            yield Limit()
