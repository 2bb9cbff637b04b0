"""What ops are and what they consist of, by their instructions."""

from __future__ import annotations

from typing import Any

import numpy as np

from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.hlo import shapes
from xtrace.hlo.instruction import PASSIVE_OPCODES, Instruction
from xtrace.hlo.kinds import kind_of
from xtrace.hlo.naming import ProgramNames
from xtrace.hlo.scopes.model import OTHER, UNSCOPED
from xtrace.store.merge.model import Merged
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View
from xtrace.store.reduce.op_table import OpTable


def shape_text(instruction: Instruction | None) -> str | None:
    shape = instruction and instruction.shape
    return shape.text() if shape and shape.dtype != shapes.UNKNOWN else None


def forms(merged: Merged, listed: OpTable) -> dict[str, list[str | None]]:
    """The columns `shape` and `kind`."""
    found = list(map(programs_of(merged).instruction, listed.program.tolist(), listed.op.tolist()))
    facts = listed.collective.tolist(), listed.category.tolist(), listed.name.tolist()
    kinds = [
        collective.kind if collective else (instruction and kind_of(instruction, category, name))
        for instruction, collective, category, name in zip(found, *facts, strict=True)
    ]
    return {"shape": list(map(shape_text, found)), "kind": [kind or None for kind in kinds]}


def members_of(wrapper: Instruction, names: ProgramNames) -> list[dict[str, Any]]:
    """As records of the table `members`. Parameters only stand for operands, and are left out."""
    named = {m: names.of(m) for m in wrapper.members() if m.opcode != "parameter"}
    working = {place.module for m, place in named.items() if m.opcode not in PASSIVE_OPCODES}
    records = []
    for member, place in named.items():
        # The compiler shares constants between layers, under the name of one of them.
        is_borrowed = bool(working) and place.module not in working
        records.append(
            {
                "member": member.name,
                "opcode": member.opcode,
                "shape": shape_text(member),
                "module": UNSCOPED if is_borrowed else place.module,
                "phase": OTHER if is_borrowed else place.phase,
                "source": "" if is_borrowed else place.source,
            }
        )
    return records


def members(view: View) -> Rows:
    known, programs = view.merged.ops, programs_of(view.merged)
    rows = np.flatnonzero(view.is_listed)
    listed = known.take(rows[np.argsort(-view.times.self_time[rows], kind="stable")])
    records: list[dict[str, Any]] = []
    for key, op in dict.fromkeys(zip(listed.program.tolist(), listed.op.tolist(), strict=True)):
        program = programs.get(key)
        if wrapper := program and program.instruction(op):
            own = members_of(wrapper, programs.names(key))
            records += [{"program": key.label, "op": op, **record} for record in own]
    return Rows.of_records(TABLES["members"], records)
