"""Two programs in, their changes out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from xtrace.base.wording import count
from xtrace.hlo.cost.opcodes import BOOKKEEPING
from xtrace.hlo.differences.arguments import argument_changes, arguments_of
from xtrace.hlo.differences.change import (
    ADDED,
    ARGUMENT,
    DTYPE,
    MOVED,
    REMOVED,
    REPEATS,
    SETTING,
    SHAPE,
    Array,
    Change,
)
from xtrace.hlo.differences.forms import Form, FormCost
from xtrace.hlo.differences.inventory import Inventory, OpWork
from xtrace.hlo.differences.matching import Pair, unequal_pairs
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.naming.named import AUTO
from xtrace.hlo.program import Program

_NOTHING = FormCost("", 0, 0)


class Difference(NamedTuple):
    changes: list[Change]
    is_rearranged: bool = False  # the same ops have other fusions, layouts or kernel settings
    weight: float = 0  # of all the work of the larger side, if ops changed


def between(
    old: Sequence[Program], new: Sequence[Program], names: tuple[str, str] = (AUTO, AUTO)
) -> Difference:
    """Several programs on a side count as one. `names` says where each side's modules come from."""
    changes = []
    if len(old) == len(new) == 1:
        if are_identical(old[0], new[0]):
            return Difference([])
        changes = argument_changes(arguments_of(old[0]), arguments_of(new[0]))
    before, after = Inventory(), Inventory()
    for inventory, programs, source in zip((before, after), (old, new), names, strict=True):
        for program in programs:
            inventory.add_program(program, source)
    changes += changes_between(before, after)
    if any(change.kind != ARGUMENT for change in changes):
        return Difference(changes, weight=max(before.weight, after.weight))
    return Difference(changes, _arrangement(old) != _arrangement(new))


def _arrangement(programs: Sequence[Program]) -> Counter[Hashable]:
    """What the compiler made of the work: fusions, layouts and the settings of kernels."""
    return Counter(
        (op.opcode, op.shape, op.fusion_kind, repr(op.backend_config), *_member_opcodes(op))
        for program in programs
        for computation in program.running()
        for op in computation.instructions
        if op.opcode not in BOOKKEEPING
    )


def _member_opcodes(op: Instruction) -> list[str]:
    return sorted(member.opcode for member in op.members())


def are_identical(old: Program, new: Program) -> bool:
    """A program's id and its table of source lines do not count."""
    content = _as_encoded if old.is_from_text == new.is_from_text else _as_printed
    return old is new or (
        (old.aliases, old.donors) == (new.aliases, new.donors) and content(old) == content(new)
    )


def _as_encoded(program: Program) -> object:
    """Reads no instruction."""
    return [part.encoded for part in program.computations.values()]


def _as_printed(program: Program) -> object:
    """What text and protobuf both tell. A printer may leave out the names of the rest."""
    starts = (op for op in program.instructions() if op.opcode == "async-start")
    unnamed = {called for start in starts for called in start.called}
    return {
        op.name: (
            *(op.opcode, op.shape, op.label, op.dimensions, op.dot, op.window, op.groups),
            *(op.integer, op.backend_config, [operand.shape for operand in op.operands]),
        )
        for op in program.instructions()
        if op.opcode != "get-tuple-element" and op.computation not in unnamed
    }


def changes_between(old: Inventory, new: Inventory) -> list[Change]:
    return _summed(_change(pair, old, new) for pair in unequal_pairs(old, new))


def _change(pair: Pair, old: Inventory, new: Inventory) -> Change:
    was, now = pair.old, pair.new
    work = now or was
    assert work
    before = old.efforts[was.form] if was else _NOTHING
    after = new.efforts[now.form] if now else _NOTHING
    old_runs, new_runs = (pair.ops * side.runs if side else 0 for side in (was, now))

    def delta(old_amount: float | None, new_amount: float | None) -> float | None:
        if old_amount is None or new_amount is None:
            return None
        return new_amount * new_runs - old_amount * old_runs

    change, old_text, new_text = _told(was, now)
    old_array, new_array = _telling_arrays(was.form if was else None, now.form if now else None)
    weight = abs(after.weight * new_runs - before.weight * old_runs)
    if change in (DTYPE, SETTING):  # the same op can be far slower in another type or precision
        weight = max(after.weight * new_runs, before.weight * old_runs)
    return Change(
        change,
        work.form.opcode,
        after.kind or before.kind,
        old_text,
        new_text,
        work.module,
        work.phase,
        pair.ops,
        source=(new if now else old).sources[work],
        old_array=old_array,
        new_array=new_array,
        delta_flops=delta(before.flops, after.flops),
        delta_bytes=delta(before.bytes, after.bytes),
        weight=weight,
        old_runs=was.runs if was else 0,
        new_dtypes=now.form.dtypes if now else (),
        detail=work.form.setting,
    )


def _told(was: OpWork | None, now: OpWork | None) -> tuple[str, str, str]:
    """The kind of change, and the old and the new state in words."""
    if not (was and now):
        return ADDED if now else REMOVED, str(was.form) if was else "", str(now.form) if now else ""
    old, new = was.form, now.form
    if was.module != now.module and (old.sizes, was.runs) == (new.sizes, now.runs):
        return MOVED, was.module, now.module
    if set(old.dtypes) != set(new.dtypes) or (
        old.dimensions == new.dimensions and old.dtypes != new.dtypes
    ):
        return DTYPE, str(old), str(new)
    if old.setting != new.setting and old.arrays == new.arrays:
        return SETTING, old.setting or "default", new.setting or "default"
    if old.sizes == new.sizes and was.runs != now.runs:
        return REPEATS, count(was.runs, "time"), count(now.runs, "time")
    return SHAPE, str(old), str(new)


def _telling_arrays(old: Form | None, new: Form | None) -> tuple[Array | None, Array | None]:
    """The largest that differ in type, else the first that differ, else the largest."""
    if old and new:
        pairs = [(a, b) for a, b in zip(old.arrays, new.arrays, strict=False) if a != b]
        retyped = [(a, b) for a, b in pairs if a.dtype != b.dtype]
        if pairs:
            return max(retyped, key=lambda pair: _size(pair[1])) if retyped else pairs[0]
    return _largest(old), _largest(new)


def _largest(form: Form | None) -> Array | None:
    """A reduction's work is in its operand."""
    if form is None:
        return None
    shown = form.arrays if form.opcode.startswith("reduce") else form.results or form.operands
    return max(shown, key=_size, default=None)


def _size(array: Array) -> int:
    return math.prod(array.dimensions)


def _summed(changes: Iterable[Change]) -> list[Change]:
    """One for all that read alike."""
    found: dict[tuple[str, ...], Change] = {}
    for change in changes:
        key = change.module, change.phase, change.change, change.opcode, change.old, change.new
        if like := found.get(key):
            change = max(like, change, key=lambda each: each.weight)._replace(
                ops=like.ops + change.ops,
                delta_flops=total([like.delta_flops, change.delta_flops]),
                delta_bytes=total([like.delta_bytes, change.delta_bytes]),
                weight=like.weight + change.weight,
            )
        found[key] = change
    return list(found.values())


def total(amounts: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    listed = list(amounts)
    return None if None in listed else sum(filter(None, listed))
