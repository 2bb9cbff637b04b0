"""Whether a loop is a scan, and whether what it steps through are the layers of a model."""

from __future__ import annotations

from typing import NamedTuple

from xtrace.hlo.buffers.arguments import weight_behind
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.program import Program
from xtrace.hlo.unfused import SAME_VALUES, carried, unfused

_SLICING = ("dynamic-slice", "dynamic-update-slice")


class Scan(NamedTuple):
    is_scan: bool  # each turn reads or writes its own slice of an array
    has_layers: bool  # most of the weights that a turn reads are its own


def scan_of(program: Program, loop: Instruction, turns: int) -> Scan:
    graph, is_scan, stacked, shared = unfused(program), False, 0, 0
    for value in carried(loop.called[0]).values() if loop.called else ():
        users = graph.downstream(value, lambda node: node.opcode in SAME_VALUES)
        is_sliced = turns in value.shape.dimensions and any(u.opcode in _SLICING for u in users)
        is_scan |= is_sliced
        if len(value.shape.dimensions) > 1 and weight_behind(program, value):
            stacked += value.shape.bytes * is_sliced
            shared += value.shape.bytes * (not is_sliced)
    return Scan(is_scan, stacked > shared * turns)
