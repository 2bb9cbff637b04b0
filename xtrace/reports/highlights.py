"""Why the step takes as long as it does, in a few sentences, the costliest first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xtrace.analyses import efficiency
from xtrace.analyses.collectives import exposed_by_op
from xtrace.analyses.hierarchy import hierarchy
from xtrace.analyses.idle import idle_in_all, idle_per_step
from xtrace.analyses.ops import time_by
from xtrace.analyses.split import working_cores
from xtrace.analyses.stragglers import straggler
from xtrace.arrays import PS_PER_US
from xtrace.merge.view import View
from xtrace.reports import utilization
from xtrace.reports.steps import Split, cause_words
from xtrace.scopes.model import RECOMPUTE, UNSCOPED
from xtrace.wording import duration, numbered, percent, shorten

_LEAST_SHARE = 0.03
_LEAST_COPY_SHARE = 0.1  # a program without any copies is rare
_NEARLY_ALL = 0.995
_PEAKS = {"FLOPs": "FLOP/s", "HBM": "HBM bandwidth"}
_LONGEST_PATH = 44


class Highlight(NamedTuple):
    code: str
    cost_us: float  # on the basis of the report
    share: float  # of the step
    text: str


class _Cost(NamedTuple):
    code: str
    time_us: float
    text: str


def highlights(view: View, split: Split, op_time_us: float) -> list[Highlight]:
    """`op_time_us` is that of all ops, which passes the busy time where they overlap."""
    busy = split.compute.time_us + split.communication.time_us
    # Ops that run side by side share the time that passes.
    of_ops = split.length_us * max(op_time_us / busy, 1) if busy else split.length_us
    found = [(cost, of_ops) for find in (_module, _recompute, _copies) for cost in find(view)]
    if not view.selection.filters_ops:
        elapsed = (*_idle(view, split), *_communication(view, split), *_straggler(view))
        found += [(cost, split.length_us) for cost in elapsed]
    listed = [Highlight(c.code, c.time_us, c.time_us / whole, c.text) for c, whole in found]
    shown = [
        item
        for item in listed
        if item.share >= (_LEAST_COPY_SHARE if item.code == "copies" else _LEAST_SHARE)
    ]
    return sorted(shown, key=lambda item: -item.share)


def _module(view: View) -> Iterator[_Cost]:
    tree, is_compute = hierarchy(view), view.merged.ops.is_compute
    own = tree.own(view.op_time * is_compute)
    if UNSCOPED in tree.rows:
        own[tree.rows[UNSCOPED]] = 0
    if not own.any():
        return
    row = int(own.argmax())
    done = efficiency.leaf_work(view).summed(lambda per_op: tree.own(per_op * is_compute)[[row]])
    (limit,) = utilization.limits(view, list(done.as_array()))
    text = shorten(tree.paths[row], _LONGEST_PATH)
    if (tree.parent == row).any():
        text += ", without its submodules,"
    text += " computes longest"
    if limit.resource and not limit.is_partial:
        text += f", at {limit.figure} of peak {_PEAKS[limit.resource]}"
    yield _Cost("module", float(own[row]) / PS_PER_US, f"{text}.")


def _recompute(view: View) -> Iterator[_Cost]:
    time = view.op_time[view.merged.ops.phase.equals(RECOMPUTE)].sum()
    yield _Cost("recompute", float(time) / PS_PER_US, "Checkpointing computes activations again.")


def _copies(view: View) -> Iterator[_Cost]:
    ops = view.merged.ops
    copying = float(view.op_time[ops.is_copy].sum())
    waiting = float(view.op_time[ops.is_copy & ops.category.equals("copy-done")].sum())
    if 2 * waiting > copying:
        yield _Cost("copies", waiting / PS_PER_US, "Cores wait for copies to finish (copy-done).")
    else:
        yield _Cost("copies", copying / PS_PER_US, "Cores copy data, which computes nothing.")


def _idle(view: View, split: Split) -> Iterator[_Cost]:
    by_cause = (idle_per_step if split.is_per_step else idle_in_all)(view, working_cores(view))
    if total := sum(by_cause.values()):
        cause = max(by_cause, key=by_cause.__getitem__)
        share = by_cause[cause] / total
        part = "" if share > _NEARLY_ALL else f", {percent(share)} of it"
        yield _Cost("idle", split.idle.time_us, f"Cores idle{part} {cause_words(cause)}.")


def _communication(view: View, split: Split) -> Iterator[_Cost]:
    ops = view.merged.ops
    if not split.communication.time_us:
        return
    kind_of = ops.collective.map(lambda collective: collective.kind if collective else "")
    kinds = time_by(view, kind_of, exposed_by_op(view), ops.is_collective)
    if total := kinds.total():
        kind, time = kinds.most_common(1)[0]
        part = "all" if time > _NEARLY_ALL * total else percent(time / total)
        text = f"Communication is exposed, {part} of it {kind}."
        yield _Cost("communication", split.communication.time_us, text)


def _straggler(view: View) -> Iterator[_Cost]:
    if slow := straggler(view):
        name, cost = numbered("core", (core.id for core in slow.cores)), slow.cost / PS_PER_US
        where = f"{duration(slow.module_cost / PS_PER_US)} of it in "
        where += shorten(slow.module, _LONGEST_PATH)
        yield _Cost("straggler", cost, f"The others wait for {name}, {where}.")
