"""Cores wait in collectives for one that computes for longer."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from xtrace.analysis.places import cores_name
from xtrace.analysis.stragglers import median_core, straggler
from xtrace.analysis.waiting import edits
from xtrace.analysis.waiting.slow_steps import op_excesses
from xtrace.analysis.waiting.windows import basis_rows, even_cores, windows
from xtrace.analysis.waits import awaited_cores, waits
from xtrace.base.arrays import PS_PER_US, Floats, Ints, weigh
from xtrace.base.wording import clipped, duration, percent
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

_LEAST_SHARE = 0.03
_MOST_RESCANNED = 4  # steps
_LEAST_OP_SHARE = 0.25  # of the largest excess, for an op to be named with it
_EVEN_RATIO = 2.5  # below it, a core is about as much slower in the other ops as in those
# Devices that share a CPU differ by this much through its scheduling alone.
_CPU_NOISE = 1.0


def late_core(profile: OpProfile) -> Iterator[Advice]:
    view, step = profile.view, profile.step
    if step is None or not view.basis.is_per_step or not profile.ops.is_collective.any():
        return
    wait_us = float(waits(view).exposed.sum()) / PS_PER_US
    if wait_us < _LEAST_SHARE * step.length_us:
        return
    saving_us = (
        profile.saved_us(edits.without_late_cores(view.merged)) if profile.sample else wait_us
    )
    if saving_us < _LEAST_SHARE * step.length_us:
        return
    slow, (cores, _) = straggler(view), awaited_cores(view)
    cores = slow.cores if slow else cores
    excess_us = (_usual_excess(view, cores[0]) if cores else _excess_in_turn(view)) / PS_PER_US
    more_us = float(excess_us.sum())
    is_noise = profile.device == "cpu" and not slow and more_us < _CPU_NOISE * step.compute_us
    rows = np.flatnonzero(excess_us >= _LEAST_OP_SHARE * excess_us.max())
    group = profile.group(rows, excess_us)
    if is_noise or not excess_us.max() > 0 or not profile.unclaimed[group.ops[0]]:
        return
    whom = cores_name(view.merged, cores) if cores else "another core each time"
    message = f"In collectives, the cores wait {duration(wait_us)} per step for {whom}."
    usual_us = np.maximum(profile.op_us * profile.ops.is_compute - excess_us / len(view.cores), 0)
    if _stands_out(rows, excess_us, usual_us):
        name = clipped(profile.ops.op[group.ops[0]], 48) + (
            " and its like" if len(rows) > 1 else ""
        )
        message += f" It spends {duration(group.weight)} more than its peers in {name}."
        remedy = (
            "That work is spread unevenly. Give each device an equal part: check how it is sharded, "
            "and whether its time depends on the data, as with scatters, experts or lengths."
        )
        module, source = group.module, group.source
    else:
        message += f" Its ops all take about {percent(more_us / usual_us.sum())} longer."
        remedy = (
            "Check its clock and temperature, or run the job on another chip."
            if cores
            else "Give each device an equal part of every batch, as by packing sequences to one length."
        )
        module = source = ""
    yield Advice(
        "late-core",
        message,
        remedy,
        module,
        source,
        saving_us,
        evidence={"wait_us": wait_us, "excess_us": more_us},
        ops=group.ops if module or source else (),
        is_priced=True,
    )


def _stands_out(rows: Ints, excess: Floats, usual: Floats) -> bool:
    """Whether these ops are slower by a far larger factor than the others."""
    own, own_usual = excess[rows].sum(), usual[rows].sum()
    rest, rest_usual = excess.sum() - own, usual.sum() - own_usual
    return bool(
        own * rest_usual >= _EVEN_RATIO * rest * own_usual and (rest_usual > 0 or len(rows) == 1)
    )


def _usual_excess(view: View, late: Core) -> Floats:
    """How much longer each compute op takes on this core than on the median one."""
    ops = view.merged.ops

    def by_op(core: Core) -> Floats:
        return weigh(core.op_rows, np.nan_to_num(view.times_of(core).per_step), len(ops))

    others = [core for core in even_cores(view.merged) if core in view.basis.averaged]
    if late not in view.basis.averaged or not others:
        return np.zeros(len(ops))
    return (by_op(late) - median_core(np.array(list(map(by_op, others))))) * ops.is_compute


def _excess_in_turn(view: View) -> Floats:
    """The same over the mean core, for whichever came last in a few typical steps."""
    found, latest, rows = windows(view.merged), waits(view).latest, basis_rows(view)
    numbers = found.number[rows[np.argsort(np.abs(found.excess[rows]), kind="stable")]].tolist()
    asked = [(latest[number], number) for number in numbers if number in latest][:_MOST_RESCANNED]
    excesses = op_excesses(view.merged, asked) or [np.zeros(len(view.merged.ops))]
    mean: Floats = np.mean(excesses, axis=0)
    return mean
