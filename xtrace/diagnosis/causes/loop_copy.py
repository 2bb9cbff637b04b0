"""Whole arrays that are copied, in each turn of a loop or in each launch, to change a small part."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import file_and_line
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.gaps import with_gaps
from xtrace.diagnosis.causes.op_profile import OpGroup, OpProfile
from xtrace.diagnosis.causes.platform import worded
from xtrace.diagnosis.causes.reading import may_hold, work_of
from xtrace.diagnosis.causes.workload import Workload, workloads
from xtrace.hlo.cost import loops
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.scopes.model import BACKWARD
from xtrace.hlo.shapes import Shape
from xtrace.hlo.unfused import SAME_VALUES, Unfused, carried, returned

_LEAST_BYTES = 32 << 10
_LEAST_RATIO = 4  # of an array to the part that is written
_LIBRARY_LOOP = re.compile(r"jit\(_\w*\)[^/]*/while$|threefry|pallas_call")  # no user can change it
_COPY = frozenset({"copy"})
_WRITES = frozenset({"dynamic-update-slice", "scatter"})
_SLICES = frozenset({"slice", "dynamic-slice"})
_JOINS = frozenset({"concatenate", "dynamic-update-slice"})


def loop_copy(profile: OpProfile) -> Iterator[Advice]:
    for load in workloads(profile):
        large = [
            op
            for row, op in load.listing.ops.items()
            if op.shape.bytes >= _LEAST_BYTES and profile.ops.is_compute[row]
        ]
        explained: set[Instruction] = set()
        for piece in _rebuilt(load, large):
            explained.update(load.listing.ops[row] for row in piece.ops)
            yield piece
        yield from _copied(load, [op for op in large if op not in explained and _is_plain_copy(op)])


def _is_plain_copy(op: Instruction) -> bool:
    """It changes neither the layout nor the memory space."""
    if op.opcode not in ("copy", "fusion") or [own.shape for own in op.operands] != [op.shape]:
        return False
    return may_hold(op, _COPY) and work_of(op) == _COPY


def _copied(load: Workload, copies: list[Instruction]) -> Iterator[Advice]:
    if not copies or not load.is_much(with_gaps(load.profile, load.group(copies))):
        return
    graph, donated = load.graph, {alias.input_number for alias in load.program.aliases}
    by_loop: dict[Instruction | None, list[Instruction]] = defaultdict(list)
    for copy in copies:
        old = graph.behind(graph.node(copy), _COPY)[-1]
        loop = graph.loop_around(copy)
        if loop and _LIBRARY_LOOP.search(loop.label.op_name):
            continue
        is_donated = load.program.runs_once(old) and old.parameter_number in donated
        if (loop and _is_carried(copy, loop)) or (is_donated and _write_into(graph, copy)):
            by_loop[loop].append(copy)
    for loop, own in by_loop.items():
        group = load.group(own)
        if load.is_much(saved := with_gaps(load.profile, group)):
            yield _of_copies(load, loop, group, saved)


def _is_carried(copy: Instruction, loop: Instruction) -> bool:
    """It has the shape of something that changes from turn to turn."""
    before, after = carried(loop.called[0]), returned(loop.called[0])
    return any(
        new.shape == copy.shape and new is not before.get(at) for at, new in enumerate(after)
    )


def _update(graph: Unfused, write: Instruction) -> Instruction:
    operands = graph.operands(write)
    return operands[-1 if write.opcode == "scatter" else min(1, len(operands) - 1)]


def _is_small_write(graph: Unfused, node: Instruction) -> bool:
    if node.opcode not in _WRITES or not node.operands:
        return False
    return _update(graph, node).shape.size * _LEAST_RATIO <= node.shape.size


def _write_into(graph: Unfused, copy: Instruction) -> Instruction | None:
    after = graph.downstream(graph.node(copy), lambda node: node.opcode in SAME_VALUES)
    writes = (node for node in after if _is_small_write(graph, node))
    return next((write for write in writes if write.shape.size == copy.shape.size), None)


def _select_after(graph: Unfused, write: Instruction) -> Instruction | None:
    after = graph.downstream(write, lambda node: node.opcode in SAME_VALUES)
    selects = (node for node in after if node.opcode == "select")
    return next((node for node in selects if node.shape.size == write.shape.size), None)


def _changes_places(graph: Unfused, loop: Instruction, shape: Shape) -> bool:
    """A turn returns one of the arrays that it got in the place of another."""
    places = {old: at for at, old in carried(loop.called[0]).items() if old.shape == shape}
    return any(
        places.get(graph.behind(graph.node(new), _COPY | _WRITES)[-1], at) != at
        for at, new in enumerate(returned(loop.called[0]))
    )


def _of_copies(load: Workload, loop: Instruction | None, group: OpGroup, saved: float) -> Advice:
    profile, graph = load.profile, load.graph
    copies = [load.listing.ops[row] for row in group.ops]
    shape, turns = copies[0].shape, loop and load.turns(loop)
    size = sum(copy.shape.bytes for copy in copies)
    when = "launch" if loop is None else f"of {turns:,.0f} turns" if turns else "turn"
    message = (
        f"{'A loop' if loop else load.listing.key.name} copies {size_text(size)} in each {when}, "
        f"such as all of {shape.text()}, which takes {load.amount(saved)}."
    )
    write = next(filter(None, (_write_into(graph, copy) for copy in copies)), None)
    is_swap = loop is not None and _changes_places(graph, loop, shape)
    place = load.named(write if write and not is_swap else loop or copies[0])
    callers = (graph.callers.get(copy.computation) for copy in copies)
    branching = next((own for own in callers if own and own.opcode == "conditional"), None)
    if choice := branching or (write and _select_after(graph, write)):
        place = load.named(choice)
        message += (
            " It passes through a cond, whose branches copy it."
            if branching
            else " A where, or a cond under vmap, chooses between all of the old and the new array."
        )
        remedy = (
            "Keep the array out of the choice: let the cond or a where choose only the part that "
            "changes, and write that after it."
        )
    elif write and not is_swap:
        message += " Its old values are read beside this write, so that cannot be done in place."
        remedy = _read_later(profile, place.phase == BACKWARD, loop is not None)
    else:
        why = "Its arrays change places" if is_swap else "The new one cannot overwrite the old"
        message += f" {why}."
        is_counted = loop is not None and loops.trip_count(loop) is not None
        how = worded(profile, jax=", as with unroll=2 in scan or fori_loop") if is_counted else ""
        remedy = f"Do two turns in one{how}, so that the arrays can take turns as the result."
    return Advice(
        "loop-copy",
        message,
        remedy,
        group.module,
        place.source or (load.named(loop).source if loop else ""),
        load.saving_us(saved),
        is_upper_bound=True,
        evidence={"copied_bytes": size, **({"turns": turns} if turns else {})},
        ops=group.ops,
    )


def _read_later(profile: OpProfile, is_backward: bool, is_in_loop: bool) -> str:
    if is_backward:
        return (
            "This is the derivative of a write into the carry. Carry only what the next turn "
            "reads, and return the rest as the loop's stacked outputs."
        )
    remedy = "Read only from the array that the write returns"
    if is_in_loop:
        remedy += ": take what the next turn needs after the write, and carry it along"
    return f"{remedy}.{worded(profile, jax=' Donating does not help.')}"


def _rebuilt(load: Workload, large: list[Instruction]) -> Iterator[Advice]:
    """Slices of an array are taken out, written into, and joined again."""
    graph, ops = load.graph, load.profile.ops
    by_line: dict[str, list[Instruction]] = defaultdict(list)
    joins = [op for op in large if op.opcode in (*_JOINS, "fusion") and may_hold(op, _JOINS)]
    for op in joins:
        for join in graph.nodes(op):
            if join.opcode in _JOINS and (path := _round_trip(graph, join)):
                by_line[load.named(join).source] += path
    for source, path in by_line.items():
        rows = load.rows(path)
        group = load.profile.group(rows[~(ops.flops[rows] > ops.bytes[rows])], load.weight)
        if not load.is_much(saved := with_gaps(load.profile, group)):
            continue
        join, write = path[0], next(node for node in path if _is_small_write(graph, node))
        written = file_and_line(load.named(write).source)
        yield Advice(
            "loop-copy",
            f"To write {size_text(_update(graph, write).shape.bytes)}{written and f' at {written}'}, "
            f"all of {join.shape.text()}, {size_text(join.shape.bytes)}, is split and joined again. "
            f"That takes {load.amount(saved)}.",
            _in_place(load.profile, join),
            group.module,
            source,
            load.saving_us(saved),
            is_upper_bound=True,
            evidence={"copied_bytes": join.shape.bytes},
            ops=group.ops,
        )


def _round_trip(graph: Unfused, join: Instruction) -> list[Instruction]:
    """The join and all that it took, if its parts are slices of its like with small changes."""
    if join.shape.bytes < _LEAST_BYTES:
        return []
    is_whole = join.opcode == "concatenate"
    parts = list(graph.operands(join) if is_whole else graph.operands(join)[1:2])
    found, is_written = [], False
    for part in parts:
        path = graph.behind(part, SAME_VALUES | _WRITES | _SLICES)
        if path[-1].opcode == "concatenate" and len(parts) < 1000:  # keys and values of a layer
            found += path
            parts += graph.operands(path[-1])
            continue
        wholes = [at for at, node in enumerate(path) if node.shape.size == join.shape.size]
        if not wholes or not wholes[0]:
            return []
        writes = [node for node in path[: wholes[0]] if node.opcode in _WRITES]
        if not all(_is_small_write(graph, write) for write in writes):
            return []
        is_written |= bool(writes)
        found += path[: wholes[0]] + graph.behind(path[wholes[0]], _COPY)[:-1]
    copies = [user for user in graph.users(join) if user.opcode == "copy"]
    return [join, *found, *copies] if is_written else []


def _in_place(profile: OpProfile, join: Instruction) -> str:
    how = worded(profile, jax=", as in cache.at[layer, position].set(row)")
    if "dynamic_update_index_in_dim" in join.label.op_name and "while/body" in join.label.op_name:
        return f"Make the array a part of the scan's carry, and write the row into all of it{how}."
    return f"Write the row into the whole array{how}, or keep a separate array for each part."
