"""State that a program returns in new memory, although it could overwrite the old."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import count, root_of, some
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.gaps import with_gaps
from xtrace.diagnosis.causes.op_profile import OpProfile, common_module
from xtrace.diagnosis.causes.peak import least_bytes
from xtrace.diagnosis.causes.platform import worded
from xtrace.diagnosis.causes.reading import (
    ProgramOps,
    chosen,
    listings,
    rows_of,
    time_saved,
    work_of,
)
from xtrace.hlo.buffers.arguments import arguments_of
from xtrace.hlo.buffers.flow import Value, flow_of
from xtrace.hlo.buffers.kinds import INPUT, OPTIMIZER_STATE, PARAMETER
from xtrace.hlo.cost.opcodes import ELEMENTWISE, TRANSCENDENTAL
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.naming import ProgramNames
from xtrace.hlo.program import Program
from xtrace.hlo.scopes.model import BACKWARD
from xtrace.hlo.shapes import TUPLE, Shape

_IN_PLACE = frozenset({"dynamic-update-slice", "scatter"})
_UPDATING = ELEMENTWISE | TRANSCENDENTAL | _IN_PLACE
_LEAST_OUTPUTS_OF_A_STATE = 3
_LEAST_ARGUMENT_SHARE = 0.01


class _Update(NamedTuple):
    """An output, and the argument that it is the next version of."""

    output: Value
    argument: Value
    shape: Shape
    steps: list[Instruction]  # that the output is made by

    @property
    def writer(self) -> Instruction:
        """The write into a cache, or else the last arithmetic."""
        working = [step for step in self.steps if step.opcode in _UPDATING and step.label.op_name]
        in_place = [step for step in working if step.opcode in _IN_PLACE]
        return next(iter(in_place or working), self.output.instruction)


def undonated(profile: OpProfile) -> Iterator[Advice]:
    least = least_bytes(profile.view)
    for listing in listings(profile.view):
        program = listing.program
        if program is None or sum(s.padded_bytes for s in _new_outputs(program).values()) < least:
            continue
        updates = _of_state(profile, listing, program, list(_updates(program)))
        size = sum(update.shape.padded_bytes for update in updates)
        if size >= least and (piece := _advice(profile, listing, program, updates, size)):
            yield piece


def _new_outputs(program: Program) -> dict[Value, Shape]:
    root = program.entry.root if program.entry else None
    if root is None:
        return {}
    shape, aliased = root.shape, {alias.output_index for alias in program.aliases}
    parts = [(n,) for n in range(len(shape.elements))] if shape.dtype == TUPLE else [()]
    return {Value(root, part): shape.at(part) for part in parts if part not in aliased}


def _updates(program: Program) -> Iterator[_Update]:
    """Such an output comes from its argument without a matmul, a reduction or a derivative."""
    flow, names = flow_of(program), ProgramNames.shared(program)
    taken = {alias.input_number for alias in program.aliases} | {n for n, _ in program.donors}
    for output, shape in _new_outputs(program).items():
        steps: list[Instruction] = []
        for value in flow.ancestors(output, lambda op: op.opcode in _UPDATING):
            instruction = value.instruction
            if not flow.is_argument(instruction):
                steps.append(instruction)
            elif instruction.parameter_number not in taken and _fits(flow.shape(value), shape):
                update = _Update(output, value, shape, steps)
                if names.of(update.writer).phase != BACKWARD:
                    taken.add(instruction.parameter_number or 0)
                    yield update
                break


def _fits(argument: Shape, output: Shape) -> bool:
    is_alike = (argument.dtype, argument.dimensions) == (output.dtype, output.dimensions)
    return is_alike and not argument.memory_space and not output.memory_space


def _of_state(
    profile: OpProfile, listing: ProgramOps, program: Program, updates: list[_Update]
) -> list[_Update]:
    """`x + f(x)` and an eager `x + y` have the same form, but their callers may keep `x`."""
    trains = any(profile.ops.phase[row] == BACKWARD for row in listing.ops)
    is_tree = len(updates) >= _LEAST_OUTPUTS_OF_A_STATE

    def is_state(update: _Update) -> bool:
        kind = arguments_of(program).of(update.argument).kind
        if kind in (PARAMETER, OPTIMIZER_STATE) or update.writer.opcode in _IN_PLACE:
            return True
        return kind != INPUT and (trains or is_tree)

    by_argument: dict[str, list[_Update]] = {}
    for update in filter(is_state, updates):
        path = arguments_of(program).of(update.argument).path
        by_argument.setdefault(root_of(path), []).append(update)
    # An argument is donated whole, which a small activation in it is no reason for.
    sizes = {root: sum(each.shape.bytes for each in own) for root, own in by_argument.items()}
    least = _LEAST_ARGUMENT_SHARE * sum(sizes.values())
    return [each for root, own in by_argument.items() if sizes[root] >= least for each in own]


def _advice(
    profile: OpProfile, listing: ProgramOps, program: Program, updates: list[_Update], size: int
) -> Advice | None:
    steps = {step for update in updates for step in update.steps}
    rows = {row: op for row, op in listing.ops.items() if op in steps}
    if not rows and not profile.view.op_mask.all():  # a filter leaves them out
        return None
    whole = {update.shape.size for update in updates}
    copies = [row for row, op in rows.items() if op.shape.size in whole and work_of(op) == {"copy"}]
    saving_us = time_saved(profile, profile.op_us * chosen(profile, copies))
    if saving_us > 0:
        saving_us = with_gaps(profile, profile.group(rows_of(copies), profile.op_us))
    updates = sorted(updates, key=lambda update: -update.shape.bytes)
    places = [ProgramNames.shared(program).of(update.writer) for update in updates]
    paths = (arguments_of(program).of(update.argument).path for update in updates)
    roots = list(dict.fromkeys(root_of(path) for path in paths if path))
    what = some(roots, 3) or some([update.shape.text() for update in updates], 2)
    message = (
        f"{listing.key.name} returns new versions of {count(len(updates), 'argument array')} "
        f"({what}) and keeps the old ones too, {size_text(size)}."
    )
    if saving_us > 0:
        message += " It first copies them whole."
    remedy = worded(
        profile,
        "Update them in place, or donate them, unless the old values are used again.",
        jax="Donate them, with donate_argnums in jax.jit, unless the old values are used again.",
        pytorch="Update them in place, as with add_, copy_ or index_copy_, and end the step with "
        "torch_xla.sync().",
    )
    return Advice(
        "undonated",
        message,
        remedy,
        common_module([place.module for place in places]),
        places[0].source,
        saving_us,
        size,
        is_upper_bound=not saving_us > 0,
        evidence={"arrays": len(updates), "undonated_bytes": size},
        ops=profile.group(rows_of(copies if saving_us > 0 else rows), profile.op_us).ops,
    )
