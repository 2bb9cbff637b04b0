"""Plans the buffers of a scheduled program that came without the compiler's own plan.

It follows the compiler's rules for what shares memory: a loop's carry and an update stay in place,
an elementwise op may overwrite an operand that it reads last, and a temporary may borrow an output's
memory while that is free. It knows no gaps between buffers, and no scratch memory inside kernels.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from xtrace.base.arrays import ints
from xtrace.hlo.assignment import ALLOC, FREE, SHARE_WITH, HeapEvent
from xtrace.hlo.attributes import Alias
from xtrace.hlo.buffers import liveness
from xtrace.hlo.buffers.liveness import Held, LiveRanges
from xtrace.hlo.cost.opcodes import ELEMENTWISE, TRANSCENDENTAL
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.program import Computation, Program
from xtrace.hlo.shapes import HOST_MEMORY, MOST_BYTES, TUPLE, Numbers, Shape
from xtrace.inputs.readers.messages import message_class

_UPDATES = frozenset({"dynamic-update-slice", "scatter"})
_ONE_FOR_ONE = ELEMENTWISE | TRANSCENDENTAL | {"copy"}
# Where a start holds its result, if not in element 1. The rest are its operands and flags.
_STARTED = {"all-reduce-start": (), "copy-start": (0,), "recv": (0,), "send": (-1,)}
_MOST_LENDERS_TRIED = 64
_MOST_BITCASTS = 4


@dataclass(eq=False, slots=True)
class _Block:
    """Memory, and the values that take turns in it."""

    values: list[int]
    size: int
    color: int
    start: int = 0
    end: int = 0
    parameter: tuple[int, Numbers] | None = None
    is_output: bool = False
    is_constant: bool = False
    busy: list[tuple[int, int]] = field(default_factory=list)  # of an output, in order


class _Values(LiveRanges):
    """Makes a value for each array that an instruction does not merely pass on."""

    def __init__(self) -> None:
        super().__init__({})
        self.places: list[tuple[Instruction, Numbers, int, int]] = []  # with size and color
        self.in_place: list[tuple[int, int]] = []  # pairs that must share their memory
        self.overwriting: list[
            tuple[int, list[int]]
        ] = []  # values, and those that they may replace

    def defined_by(self, instruction: Instruction, passed: Held, operands: list[Held]) -> Held:
        opcode, own = instruction.opcode, {}
        if opcode in ("tuple", "get-tuple-element") or opcode.endswith("-update"):
            return {}
        within = _STARTED.get(opcode, (1,) if opcode.endswith("-start") else ())
        for index, array in _arrays(instruction.shape.at(within), within):
            if index not in passed and (size := _size(array)):
                own[index] = len(self.places)
                is_apart = (
                    array.tiles or array.memory_space == HOST_MEMORY
                )  # a GPU's others are colors
                self.places.append(
                    (instruction, index, size, array.memory_space if is_apart else 0)
                )
        if opcode == "while" and operands:
            self.in_place += [(v, passed[at]) for at, v in operands[0].items() if at in passed]
        if own and operands:
            self._share(instruction, own, operands)
        return own

    def _share(self, instruction: Instruction, own: Held, operands: list[Held]) -> None:
        aliases = instruction.aliases or _updates(instruction)
        for output, number, index in aliases:
            if output in own and 0 <= number < len(operands) and index in operands[number]:
                self.in_place.append((operands[number][index], own[output]))
        is_loop = instruction.opcode == "fusion" and instruction.fusion_kind == "kLoop"
        if not aliases and (is_loop or instruction.opcode in _ONE_FOR_ONE):
            read = [held[()] for held in operands if () in held]
            self.overwriting += [(value, read) for value in own.values()]


def assignment(program: Program) -> bytes:
    """A BufferAssignment, marked as an estimate. Empty for a program without a schedule."""
    entry = program.entry
    if entry is None or entry.schedule is None:
        return b""
    values = _Values()
    result = values.walk(entry, [], 0)
    blocks = _blocks(program, entry, values, result)
    _borrow_outputs(blocks)
    message = message_class("BufferAssignment")(is_estimate=True)
    for key, (instruction, index, size, color) in enumerate(values.places):
        buffer = message.logical_buffers.add(id=key, size=size, color=color)
        buffer.defined_at.instruction_id = getattr(instruction, "id", -1)
        buffer.defined_at.shape_index.extend(index)
    temporaries: dict[int, list[_Block]] = defaultdict(list)
    for block in blocks:
        if block.parameter or block.is_output or block.is_constant:
            _add_permanent(message, block)
        elif block.values:
            temporaries[block.color].append(block)
    for color, own in temporaries.items():
        _add_heap(message, color, own, values)
    encoded: bytes = message.SerializeToString() if blocks else b""
    return encoded


@lru_cache(maxsize=4096)
def _size(array: Shape) -> int:
    return array.padded_bytes


def _arrays(shape: Shape, at: Numbers) -> Iterator[tuple[Numbers, Shape]]:
    if shape.dtype != TUPLE:
        yield at, shape
    for number, part in enumerate(shape.elements):
        yield from _arrays(part, (*at, number))


def _updates(instruction: Instruction) -> list[Alias]:
    """As aliases: the results that are written into an operand."""
    if instruction.opcode in _UPDATES:
        return [Alias((), 0, ())]
    if instruction.opcode == "all-reduce-start":
        several = [Alias((n,), n, ()) for n in range(len(instruction.shape.elements))]
        return several or [Alias((), 0, ())]
    body = instruction.called[0] if instruction.opcode == "fusion" and instruction.called else None
    if body is None or _UPDATES.isdisjoint(body.opcodes()) or (root := body.root) is None:
        return []
    results = (
        {(n,): r for n, r in enumerate(root.operands)} if root.opcode == "tuple" else {(): root}
    )
    found = []
    for index, result in results.items():
        update = _behind_bitcasts(result)
        if update.opcode in _UPDATES and update.operands:
            number = _behind_bitcasts(update.operands[0]).parameter_number
            found += [] if number is None else [Alias(index, number, ())]
    return found


def _behind_bitcasts(value: Instruction) -> Instruction:
    for _ in range(_MOST_BITCASTS):
        if value.opcode == "bitcast" and value.operands:
            value = value.operands[0]
    return value


def _blocks(program: Program, entry: Computation, values: _Values, result: Held) -> list[_Block]:
    block_of, arguments = [], {}
    for key, (instruction, index, size, color) in enumerate(values.places):
        block = _Block([key], size, color)
        block.start, block.end = values.ranges[key]
        block.is_constant = instruction.opcode == "constant"
        if instruction.opcode == "parameter" and instruction.computation is entry:
            block.parameter, block.start = (instruction.parameter_number or 0, index), 0
            arguments[block.parameter] = key
        block_of.append(block)
    for key in result.values():
        block_of[key].is_output, block_of[key].end = True, values.time + 1
    for first, second in values.in_place:
        _join(block_of, first, second)
    for block in block_of:
        block.busy = [(block.start, block.end)]
    for output, number, index in program.aliases:
        if output in result and (number, index) in arguments:
            _join(block_of, arguments[number, index], result[output])
    for key, read in values.overwriting:
        taker = block_of[key]
        for giver in () if taker.parameter else (block_of[other] for other in read):
            is_free = giver.end == taker.start and not (giver.parameter or giver.is_constant)
            is_alike = (giver.size, giver.color) == (taker.size, taker.color)
            if is_free and is_alike and giver is not taker:
                giver.busy, taker.busy = [(giver.start, taker.end)], []
                _join(block_of, giver.values[0], key)
                break
    return list(dict.fromkeys(block_of))


def _join(block_of: list[_Block], first: int, second: int) -> None:
    kept, gone = block_of[first], block_of[second]
    if kept is gone:
        return
    if len(kept.values) < len(gone.values):
        kept, gone = gone, kept
    for key in gone.values:
        block_of[key] = kept
    kept.values += gone.values
    kept.busy = sorted(kept.busy + gone.busy)
    kept.size, kept.parameter = max(kept.size, gone.size), kept.parameter or gone.parameter
    kept.start, kept.end = min(kept.start, gone.start), max(kept.end, gone.end)
    kept.is_output |= gone.is_output
    kept.is_constant |= gone.is_constant


def _borrow_outputs(blocks: list[_Block]) -> None:
    """The largest temporary first, each into the smallest output that is free for long enough."""
    lenders = sorted((block for block in blocks if block.is_output), key=lambda block: block.size)
    if not lenders:
        return
    sizes = [lender.size for lender in lenders]
    free_from = ints(lender.busy[0][1] if lender.parameter else -1 for lender in lenders)
    free_until = ints(lender.busy[-1][0] for lender in lenders)
    for block in sorted(blocks, key=lambda block: -block.size):
        if block.parameter or block.is_output or block.is_constant or block.size > sizes[-1]:
            continue
        first = bisect_left(sizes, block.size)
        is_open = (free_from[first:] < block.start) & (free_until[first:] > block.end)
        for position in np.flatnonzero(is_open)[:_MOST_LENDERS_TRIED].tolist():
            lender = lenders[first + position]
            at = bisect_left(lender.busy, (block.start, block.start))
            is_after = not at or lender.busy[at - 1][1] < block.start
            if lender.color == block.color and is_after and block.end < lender.busy[at][0]:
                lender.busy.insert(at, (block.start, block.end))
                block.values = []
                break


def _add_permanent(message: Any, block: _Block) -> None:
    number, index = block.parameter or (0, ())
    allocation = message.buffer_allocations.add(
        index=len(message.buffer_allocations),
        size=block.size,
        color=block.color,
        is_entry_computation_parameter=bool(block.parameter),
        parameter_number=number,
        parameter_shape_index=index,
        maybe_live_out=block.is_output,
        is_constant=block.is_constant,
    )
    for key in sorted(block.values):
        allocation.assigned.add(logical_buffer_id=key)


def _add_heap(message: Any, color: int, blocks: list[_Block], values: _Values) -> None:
    """One allocation, which is as large as its buffers ever are together."""
    allocation = message.buffer_allocations.add(index=len(message.buffer_allocations), color=color)
    moments: list[tuple[int, bool, HeapEvent, int]] = []
    for block in blocks:
        first, *later = sorted(block.values)
        message.logical_buffers[first].size = block.size
        moments.append((block.start, False, (ALLOC, first, 0), block.size))
        moments += [(values.ranges[key][0], False, (SHARE_WITH, key, first), 0) for key in later]
        for key in block.values:
            allocation.assigned.add(logical_buffer_id=key)
            moments.append((block.end, True, (FREE, key, 0), -block.size if key == first else 0))
    moments.sort()
    allocation.size = min(max(accumulate(change for *_, change in moments)), MOST_BYTES)
    liveness.add_trace(message, [event for _, _, event, _ in moments])
