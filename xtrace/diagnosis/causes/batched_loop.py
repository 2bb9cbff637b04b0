"""A `while` or a `cond` under `vmap`, which does for every example what any example needs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from xtrace.base.arrays import Ints
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.tiny_ops import TINY_US
from xtrace.diagnosis.causes.workload import Workload, workloads
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, Instruction
from xtrace.hlo.kinds import main_member
from xtrace.hlo.program import Computation
from xtrace.hlo.unfused import SAME_VALUES, Unfused

# JAX's own samplers, whose loops the user cannot change.
_SAMPLER = re.compile(r"jit\(_(gamma|poisson|binomial|btrs)")
_TO_PREDICATE = SAME_VALUES | {"broadcast", "compare", "select", "slice"}
_LEAST_TURNS = 4
_Branch = tuple[int, ...]  # the operands that lead to it, through a cond's selects


def batched_loop(profile: OpProfile) -> Iterator[Advice]:
    if not profile.ops.name.where(_is_mapped).any():
        return
    for load in workloads(profile):
        for loop in dict.fromkeys(load.graph.callers.values()):
            if (examples := _examples(load.graph, loop)) and (
                piece := _while(load, loop, examples)
            ):
                yield piece
        for selects in _conds(load):
            if piece := _cond(load, selects):
                yield piece


def _is_mapped(name: str) -> bool:
    return "vmap(" in name and not _SAMPLER.search(name)


def _examples(graph: Unfused, loop: Instruction) -> int:
    """Such a loop goes on while any example wants to. Zero for any other."""
    name = loop.label.op_name
    test = loop.called[-1].root if loop.opcode == "while" and _is_mapped(name) else None
    if test is None:
        return 0
    path = graph.behind(graph.node(test), SAME_VALUES | {"reduce", "reduce-window", "pad"})
    return path[-1].shape.size if any(n.opcode == "reduce" for n in path) else 0


def _inside(load: Workload, ops: list[Instruction]) -> Ints:
    """The rows of these ops, and of all that they run."""
    called = [each for op in ops if op.opcode in CONTROL_FLOW_OPCODES for each in op.called]
    bodies = load.program.reach(called, CONTROL_FLOW_OPCODES)
    return load.rows([*ops, *(op for body in bodies for op in body.instructions)])


def _shrinkable(load: Workload, rows: Ints) -> float:
    """An op that is tiny already gets no quicker with fewer examples."""
    weight = load.weight[rows]
    if load.profile.has_times:
        weight = np.maximum(weight - TINY_US * load.profile.view.op_executions[rows], 0)
    return float(weight.sum())


def _one_by_one(profile: OpProfile, grouped: str) -> str:
    if profile.device == "cpu":
        return "use lax.map instead of vmap"
    return f"{grouped}, or use lax.map if one example fills the device"


def _while(load: Workload, loop: Instruction, examples: int) -> Advice | None:
    rows, turns = _inside(load, [loop]), load.turns(loop)
    group, saved = (
        load.profile.group(rows, load.weight),
        _shrinkable(load, rows) * (1 - 1 / examples),
    )
    if not load.is_much(saved) or 2 * saved < group.weight or (turns and turns < _LEAST_TURNS):
        return None
    length = f"{turns:,.0f} turns" if turns else "on"
    grouped = "sort them by length and take them in groups with lax.map(..., batch_size=)"
    return Advice(
        "batched-loop",
        f"A while loop under vmap runs {length} for all {examples:,} examples, until the slowest "
        f"ends, which takes {load.amount(group.weight)}. How soon the others end is not recorded.",
        f"If most need far fewer turns, {_one_by_one(load.profile, grouped)}, or cap the turns.",
        group.module,
        load.named(loop).source or group.source,
        load.saving_us(saved),
        is_upper_bound=True,
        evidence={"examples": examples, **({"turns": turns} if turns else {})},
        ops=group.ops,
    )


def _conds(load: Workload) -> list[list[Instruction]]:
    """The selects that each has become."""
    graph = load.graph
    found: dict[tuple[Computation | None, object], list[Instruction]] = defaultdict(list)
    for op in load.listing.ops.values():
        names = (origin.label.op_name for origin in (op.origin, *op.member_origins()))
        if any(map(_is_bare_select, names)):
            for node in graph.nodes(op):
                if node.opcode == "select" and _is_of_cond(graph, node):
                    found[op.computation, (node.origin, node.source)].append(node)
    return list(found.values())


def _is_bare_select(name: str) -> bool:
    return name.endswith("/select_n") and _is_mapped(name) and "jit(_where)" not in name[-26:]


def _is_of_cond(graph: Unfused, select: Instruction) -> bool:
    """A cond turns its predicate into an index, and a switch clamps its index, on the same line."""
    if select.shape.dtype == "pred" or len(select.operands) != 3:
        return False
    if not _is_bare_select(select.label.op_name):
        return False
    predicate = graph.operands(select)[0]
    steps = (predicate, *graph.upstream(predicate, lambda node: node.opcode in _TO_PREDICATE))
    return any(_makes_index(step) and step.source == select.source for step in steps)


def _makes_index(node: Instruction) -> bool:
    is_cast = node.opcode == "convert" and [o.shape.dtype for o in node.operands] == ["pred"]
    return node.shape.dtype == "s32" and (is_cast or node.opcode == "clamp")


def _branches(graph: Unfused, selects: list[Instruction]) -> dict[_Branch, list[Instruction]]:
    """The ops whose results only one branch needs."""
    computation, own = graph.op(selects[0]).computation, set(selects)
    ops = computation.instructions if computation else ()
    wanted: dict[Instruction, set[_Branch]] = defaultdict(set)  # by which; () is outside them all
    found: dict[_Branch, list[Instruction]] = defaultdict(list)
    for op in reversed(ops):
        for node in reversed(graph.nodes(op)):
            if graph.node(node) is not node:  # it only passes a value on
                continue
            branches = wanted[node] or {()}
            for position, operand in enumerate(graph.operands(node)):
                if node not in own:
                    wanted[operand] |= branches if len(branches) == 1 else {()}
                elif position:
                    wanted[operand] |= {(*branch, position) for branch in branches}
                else:
                    wanted[operand].add(())
        main = (op.opcode == "fusion" and main_member(op)) or op
        if len(wanted[main]) == 1 and () not in wanted[main] and main not in own:
            found[next(iter(wanted[main]))].append(op)
    return found


def _cond(load: Workload, selects: list[Instruction]) -> Advice | None:
    branches = [_inside(load, ops) for ops in _branches(load.graph, selects).values()]
    costs = sorted(_shrinkable(load, rows) for rows in branches)
    saved = sum(costs[1:] or costs)  # at best, every example takes the cheapest
    if not load.is_much(saved):
        return None
    group = load.profile.group(np.concatenate(branches), load.weight)
    grouped = "sort them by branch and run each branch on its own part"
    return Advice(
        "batched-loop",
        "Under vmap, a cond or switch runs every branch for every example, and then selects. Its "
        f"branches take {load.amount(group.weight)}. Which ones the examples need is not recorded.",
        f"If many skip the costly work, {_one_by_one(load.profile, grouped)}. If they all go the "
        "same way, keep the predicate out of the vmap.",
        group.module,
        load.named(selects[0]).source or group.source,
        load.saving_us(saved),
        is_upper_bound=True,
        ops=group.ops,
    )
