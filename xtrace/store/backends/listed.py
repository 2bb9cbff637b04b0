"""The ops of programs that were given without a capture: all that would run."""

from __future__ import annotations

from xtrace.base.notes import Note
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, PASSIVE_OPCODES
from xtrace.inputs.readers.messages import BrokenBytes
from xtrace.store.backends.model import Op
from xtrace.store.backends.ops import OpCatalog, link_pairs

# These only name or group values. A broadcast outside a fusion does write its result.
_NOT_OPS = PASSIVE_OPCODES - {"broadcast"}
_UNOPTIMIZED = Note(
    "unoptimized",
    "A program has no schedule, so it is from before the compiler's last passes, and its ops are "
    "not those that would run. The dump's after_optimizations file has those.",
)


def listed_ops(catalog: OpCatalog, notes: list[Note]) -> list[Op]:
    """In the order in which they would run, with each loop's body once. Adds to `notes`."""
    ops: list[Op] = []
    for program_id, name in catalog.hlo.names.items():
        program = catalog.hlo.get(program_id)
        if program is None or program.entry is None or not program.entry.instructions:
            raise BrokenBytes("its program is broken")
        for computation in program.reach([program.entry], CONTROL_FLOW_OPCODES):
            instructions = computation.schedule or computation.instructions
            # A program that only returns its argument is still a program.
            working = [i for i in instructions if i.opcode not in _NOT_OPS]
            for instruction in working or ([] if ops else instructions[-1:]):
                ops.append(catalog.from_hlo(program_id, name, instruction.name))
        if not program.orders:
            notes.append(_UNOPTIMIZED)
    return link_pairs(list({op.key: op for op in ops}.values()))
