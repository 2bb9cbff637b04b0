"""A sum over devices in each turn of a loop that only adds it up, and many tiny collectives."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xtrace.analysis.collectives import waiting_share
from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import duration
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.peak import LEAST_BYTES
from xtrace.diagnosis.causes.platform import worded
from xtrace.diagnosis.causes.workload import Workload, workloads
from xtrace.hlo.collectives import Collective, start_of
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.unfused import MOST_STEPS, SAME_VALUES, Unfused, carried, returned

_SUMS = ("all-reduce", "reduce-scatter")
_ADDING = frozenset({"add", "subtract"})
_LINEAR = SAME_VALUES | _ADDING | {"get-tuple-element", "slice", "dynamic-slice", "negate"}
_MOST_OTHER_USE = 0.1  # of a sum's values; the compiler packs the loss in with the gradients
_TINY_BYTES, _LEAST_TINY, _LEAST_TINY_SHARE = 16 << 10, 4, 0.05
_OWN_COLLECTIVE = re.compile(r"/(psum|pmax|pmin|all_gather|ppermute)\w*:?$")
_VMAPPED_CONDITION = re.compile(r"vmap\(.*/while(/cond/\w+)?:?$")
_BATCH_NORM = re.compile(r"batch_?norm|(\b|_)bn(\b|_|\d)", re.IGNORECASE)


class _Uses(NamedTuple):
    """Of a value, within one turn."""

    places: set[int]  # in the loop's tuple, that it reaches by sums, scalings and moves alone
    other_values: int  # how many of its values something else reads
    is_added: bool


def repeated_collective(profile: OpProfile) -> Iterator[Advice]:
    if not profile.ops.is_collective.any():
        return
    hoistable: list[int] = []
    for load in workloads(profile):
        for piece in _accumulated(load):
            hoistable += piece.ops
            yield piece
    yield from _tiny(profile, hoistable)


def _accumulated(load: Workload) -> Iterator[Advice]:
    by_loop: dict[Instruction, list[Instruction]] = defaultdict(list)
    for row, op in load.listing.ops.items():
        collective = load.profile.ops.collective[row]
        if not collective or collective.kind not in _SUMS or load.program.runs_once(op):
            continue
        start = start_of(op) or op
        if not op.opcode.endswith("-start") and _adds(start) and (loop := _adding_loop(load, op)):
            by_loop[loop] += [start, op]
    for loop, sums in by_loop.items():
        group, turns = load.group(sums), load.turns(loop)
        saved = group.weight * (1 - 1 / turns) if turns else group.weight
        size = sum(op.shape.bytes for op in sums[1::2])
        is_much = load.is_much(saved) if load.profile.has_times else size >= LEAST_BYTES
        if turns == 1 or not is_much:
            continue
        when = f"each of {turns:,.0f} turns" if turns else "each turn"
        message = f"A loop sums {size_text(size)} over the devices in {when}, only to add that up."
        if load.profile.has_times:
            message += f" The sums take {duration(group.weight)}, and one would do."
        place = load.named(loop)
        name = load.profile.ops.name[group.ops[0]]
        yield Advice(
            "repeated-collective",
            message,
            _once(load.profile, name, load.profile.ops.collective[group.ops[0]]),
            group.module,
            group.source if _is_written(name) else place.source or group.source,
            load.saving_us(saved),
            is_upper_bound=True,
            evidence={"summed_bytes": size, **({"turns": turns} if turns else {})},
            ops=group.ops,
        )


def _adds(op: Instruction) -> bool:
    """It is no maximum or minimum."""
    reducers = (c for each in (op, *op.members()) if "reduce" in each.opcode for c in each.called)
    return all("add" in reducer.opcodes() for reducer in reducers)


def _adding_loop(load: Workload, op: Instruction) -> Instruction | None:
    """The loop that adds up the op's results. One that stacks them hands them to the next loop."""
    graph, values = load.graph, [op]
    for _ in range(MOST_STEPS):
        loop = graph.callers.get(values[0].computation) if values else None
        if loop is None or loop.opcode != "while":
            break
        uses = [_uses(graph, value) for value in values]
        places = set().union(*(own.places for own in uses))
        totals = {at: own for at, own in carried(loop.called[0]).items() if at in places}
        own_uses = {at: _uses(graph, total) for at, total in totals.items()}
        kept = [at for at, own in own_uses.items() if own.places == {at} and not own.other_values]
        size = sum(totals[at].shape.size for at in kept)
        other = sum(own.other_values for own in uses)
        other += sum(total.shape.size for total in totals.values()) - size
        if not size or other > _MOST_OTHER_USE * size:
            break
        if 2 * sum(totals[at].shape.size for at in kept if own_uses[at].is_added) > size:
            return loop
        values = [
            u for u in loop.users if u.opcode == "get-tuple-element" and u.tuple_index in kept
        ]
    return None


def _uses(graph: Unfused, first: Instruction) -> _Uses:
    body = first.computation
    results = list(returned(body)) if body else []
    pending, places, other_values, is_added = [first], set(), 0, False
    for value in pending:
        for user in graph.users(value):
            if body and user is body.root:
                places |= {at for at, own in enumerate(results) if own is value}
                places |= {at for at, own in enumerate(graph.operands(user)) if own is value}
            elif not _is_linear(graph, user, value) or len(pending) > 10 * MOST_STEPS:
                other_values += value.shape.size
            elif user not in pending:
                pending.append(user)
                is_added |= user.opcode in _ADDING
    return _Uses(places, other_values, is_added)


def _is_linear(graph: Unfused, user: Instruction, value: Instruction) -> bool:
    operands = graph.operands(user)
    if user.opcode == "dynamic-update-slice":
        return value in operands[:2]
    if user.opcode == "multiply" or (user.opcode == "divide" and operands[0] is value):
        factors = (
            graph.behind(o, SAME_VALUES | {"broadcast"})[-1] for o in operands if o is not value
        )
        return [factor.shape.size for factor in factors] == [1]
    return user.opcode in _LINEAR


def _is_written(name: str) -> bool:
    """By the user, and not added by the partitioner or as the derivative of a broadcast."""
    return bool(_OWN_COLLECTIVE.search(name)) and "transpose(" not in name


def _once(profile: OpProfile, name: str, collective: Collective | None) -> str:
    if _is_written(name):
        return "Add up each device's own part in the loop, and move the psum or pmean after it."
    if "shard_map" in name:
        return (
            'Mark the weights as varying before the loop, with jax.lax.pcast(..., to="varying"), '
            "so that their gradients stay on each device. Then psum once after it."
        )
    remedy = worded(
        profile,
        "Add up each device's own part in the loop, and sum over the devices once after it.",
        jax="Run the loop under jax.shard_map with check_vma=False, so that each device adds up "
        "its own part, and call jax.lax.psum once after it.",
    )
    if collective and collective.kind == "reduce-scatter":
        remedy += " Each device then needs room for the whole sum."
    return remedy


def _tiny(profile: OpProfile, explained: list[int]) -> Iterator[Advice]:
    ops, view, step = profile.ops, profile.view, profile.step
    if step is None or not view.basis.is_per_step:
        return
    is_tiny = ops.collective.where(lambda own: own and 0 < (own.bytes or 0) <= _TINY_BYTES)
    is_tiny &= view.op_mask & (view.op_executions > 0)
    is_tiny[explained] = False
    is_first_end = ops.collective.where(lambda own: own and not own.is_done)
    executions = float((view.op_executions / ops.kernels)[is_tiny & is_first_end].sum())
    if executions < _LEAST_TINY:
        return
    # Without these, a wait for a late core would move to the next collective.
    moving_us = profile.op_us * (1 - waiting_share(view))
    group = profile.group(np.flatnonzero(is_tiny), moving_us)
    if group.weight < _LEAST_TINY_SHARE * step.length_us:
        return
    facts = [own for own in ops.collective.take(group.rows).values if own]
    kinds, largest = {own.kind for own in facts}, max(own.bytes or 0 for own in facts)
    time_us = float(profile.op_us[group.rows].sum())
    yield Advice(
        "repeated-collective",
        f"A step has {executions:,.0f} {kinds.pop() if len(kinds) == 1 else 'collective'}s of at "
        f"most {size_text(largest)}. The devices must meet for each, which takes "
        f"{duration(time_us)} in all.",
        _fewer(profile, group.ops[0]),
        group.module,
        group.source,
        group.weight,
        is_upper_bound=True,
        evidence={"executions": executions, "largest_bytes": largest, "exposed_us": time_us},
        ops=group.ops,
    )


def _fewer(profile: OpProfile, row: int) -> str:
    ops = profile.ops
    name = ops.name[row]
    how = worded(profile, jax=", under jax.shard_map and with no axis_name")
    if _BATCH_NORM.search(f"{name} {ops.module[row]} {ops.function[row]}"):
        return (
            f"Batch normalization sums its statistics over all devices. Take them on each device{how}, "
            "or use group or layer normalization. Both change the model's results."
        )
    if _VMAPPED_CONDITION.search(name):
        return (
            "Under vmap, a while loop asks all devices in each turn whether any example goes on. Put "
            "the vmap under jax.shard_map, so that each device loops over its own examples."
        )
    if _is_written(name):
        return "Pass the values that are ready together to one collective, or call it less often."
    if "reduce_sum" in name:
        how = worded(profile, jax=", under jax.shard_map")
        return (
            f"These are sums over a sharded axis. Keep that axis whole, sum on each device where "
            f"that will do{how}, or use fewer devices."
        )
    return "Shard these small arrays over fewer devices, or give each step more work."
