"""Why the step takes as long as it does, in a few sentences, the costliest first."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xtrace.analyses import efficiency
from xtrace.analyses.cores import idle_in_all, idle_per_step
from xtrace.analyses.hierarchy import hierarchy
from xtrace.analyses.steps import step_time
from xtrace.analyses.stragglers import straggler
from xtrace.arrays import PS_PER_US, Floats
from xtrace.merge.view import View
from xtrace.reduce.model import SELF, Cause
from xtrace.scopes import PHASES, UNSCOPED
from xtrace.wording import duration, numbered, percent

_LEAST_SHARE = 0.03
_CAUSE_WORDS = {
    "compile": "while the host compiles",
    "transfer": "while the host reads from the device",
    "dispatch": "while the host dispatches",
    "device": "between the ops of a program",
    "unexplained": "with no annotation on the host to explain it",
}


class Highlight(NamedTuple):
    cost_us: float  # per core: in one step, or without steps in the whole capture
    share: float
    text: str


class _Basis(NamedTuple):
    """Per core, in microseconds."""

    length: float
    per_op: Floats
    communication: float
    idle: dict[Cause, float]


def highlights(view: View) -> list[Highlight]:
    basis = _basis(view)
    if basis is None:
        return []
    parts = [_heaviest_module, _recompute]
    if not view.selection.filters_ops:
        parts += [_idle, _communication, _straggler]
    found = [
        Highlight(cost, cost / basis.length, text)
        for part in parts
        for cost, text in part(view, basis)
    ]
    return sorted((item for item in found if item.share >= _LEAST_SHARE), reverse=True)


def highlights_title(view: View) -> str:
    time = step_time(view)
    is_timed = time is not None and not math.isnan(time.mean)
    return "Where the mean step goes" if is_timed else "Where a core's time goes"


def _basis(view: View) -> _Basis | None:
    time = step_time(view)
    if time and not math.isnan(time.mean):
        idle = {cause: ps / PS_PER_US for cause, ps in idle_per_step(view, view.cores).items()}
        basis = _Basis(time.mean, view.times.per_step / PS_PER_US, time.communication, idle)
    elif view.selection.steps is None and (cores := [c for c in view.cores if c.computed]):
        scale = PS_PER_US * len(cores)
        idle = {cause: ps / scale for cause, ps in idle_in_all(view, cores).items()}
        exposed = sum(core.summary.exposed for core in cores) / scale
        length = sum(core.summary.window for core in cores) / scale
        basis = _Basis(length, view.times.op_times[:, SELF] / scale, exposed, idle)
    else:
        return None
    # Where ops overlap, their summed time can pass the elapsed time. Give shares of what ran then.
    busy = basis.length - sum(basis.idle.values())
    summed = float(basis.per_op.sum())
    if summed > 1.05 * busy > 0:
        basis = basis._replace(per_op=basis.per_op * busy / summed)
    return basis if basis.length > 0 else None


def _heaviest_module(view: View, basis: _Basis) -> Iterator[tuple[float, str]]:
    tree = hierarchy(view)
    is_compute = ~view.merged.is_collective
    own = tree.own(basis.per_op * is_compute)
    if UNSCOPED in tree.rows:
        own[tree.rows[UNSCOPED]] = 0
    if not own.any():
        return
    row = int(own.argmax())
    rates = efficiency.rates(
        view, tree.own(efficiency.leaf_work(view) * is_compute[:, None])[[row]]
    )
    aside = ", without its submodules," * bool((tree.parent == row).any())
    limit = ""
    if rates["bound"][0] == "compute":
        limit = f", at {percent(rates['peak_flops_share'][0])} of peak FLOP/s"
    elif rates["bound"][0] == "memory":
        limit = f", at {percent(rates['peak_bandwidth_share'][0])} of peak HBM bandwidth"
    yield float(own[row]), f"{_short(tree.paths[row])}{aside} computes longest{limit}."


def _recompute(view: View, basis: _Basis) -> Iterator[tuple[float, str]]:
    time = basis.per_op[view.merged.op_phase == PHASES.index("recompute")].sum()
    yield float(time), "Checkpointing computes activations again."


def _idle(view: View, basis: _Basis) -> Iterator[tuple[float, str]]:
    if total := sum(basis.idle.values()):
        cause = max(basis.idle, key=basis.idle.__getitem__)
        where = _CAUSE_WORDS.get(cause.kind, f"while the host is in {cause.name}")
        share = basis.idle[cause] / total
        yield total, f"Cores idle{'' if share > 0.995 else f', {percent(share)} of it'} {where}."


def _communication(view: View, basis: _Basis) -> Iterator[tuple[float, str]]:
    kinds: Counter[str] = Counter()
    for row in np.flatnonzero(view.merged.is_collective).tolist():
        if collective := view.merged.ops[row].collective:
            kinds[collective.kind] += basis.per_op[row]
    if total := kinds.total():
        kind, time = kinds.most_common(1)[0]
        part = "all" if time > 0.995 * total else percent(time / total)
        yield basis.communication, f"Communication is exposed, {part} of it {kind}."


def _straggler(view: View, basis: _Basis) -> Iterator[tuple[float, str]]:
    if slow := straggler(view):
        name = numbered("core", (core.id for core in slow.cores))
        where = f"{duration(slow.module_us)} of it in {_short(slow.module)}"
        yield slow.cost_us, f"The others wait for {name}, {where}."


def _short(module: str, most: int = 40) -> str:
    levels = module.split("/")
    while len(levels) > 2 and len("/".join(levels)) > most:
        del levels[0]
    return module if "/".join(levels) == module else ".../" + "/".join(levels)
