"""Finds the work that a ragged dot wastes where the compiler makes a dense dot of it.

The rows are then copied once for each group, and all but the group's own are masked to zero.
"""

from __future__ import annotations

from xtrace.hlo.buffers.flow import Flow, Value, flow_of
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.program import Program

_RAGGED_DOTS = ("ragged_dot", "ragged_dot_general")


def masked_share(program: Program, op: Instruction) -> float:
    """The share of an op's matmul FLOPs that multiply masked rows."""
    labels = (op.label, *(origin.label for origin in op.member_origins()))
    if not any(label.op_name.endswith(_RAGGED_DOTS) for label in labels):
        return 0
    flow = flow_of(program)
    own = {step for step in (op, *op.members()) if step.opcode != "parameter"}
    start = Value(op, (0,) if op.shape.elements else ())
    for source, _ in flow.ancestors(start, own.__contains__):
        if source.opcode == "select" and (groups := _copies(flow, source)) > 1:
            return 1 - 1 / groups
    return 0


def _copies(flow: Flow, select: Instruction) -> int:
    """How often the select's rows were repeated."""
    for rows in select.operands[1:2]:
        for value in flow.ancestors(Value(rows), lambda _: False):
            if value.instruction.opcode == "broadcast" and value.instruction.operands:
                matrix = value.instruction.operands[0].shape
                if len(matrix.dimensions) > 1 and 0 < matrix.size < select.shape.size:
                    return select.shape.size // matrix.size
    return 1
