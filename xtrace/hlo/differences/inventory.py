"""Lists the work of a program as if nothing were fused.

The compiler copies a cheap op into each fusion that needs its result. Values are therefore numbered
by how they are computed, through the walls of fusions, and each value counts once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from xtrace.base.limits import MAX_CALL_LEVELS
from xtrace.hlo import collectives
from xtrace.hlo.collectives import Collective
from xtrace.hlo.cost import Costs
from xtrace.hlo.cost.loops import trip_count
from xtrace.hlo.cost.opcodes import BOOKKEEPING, ELEMENTWISE, TRANSCENDENTAL
from xtrace.hlo.differences.change import COLLECTIVE, Array, arrays_of
from xtrace.hlo.differences.forms import (
    Form,
    FormCost,
    setting_of,
    setting_of_collective,
    true_opcode,
)
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, WRAPPER_OPCODES, Instruction, Origin
from xtrace.hlo.naming import Named, ProgramNames
from xtrace.hlo.program import Computation, Program
from xtrace.hlo.scopes.model import RECOMPUTE
from xtrace.hlo.shapes import TOKEN, Shape

_MOST_RUNS = 2**53
# These hand a value on. An async copy or slice is the TPU's prefetch into its fast memory.
_HANDING_ON = {"bitcast", "broadcast", "opt-barrier", "add-dependency", "copy-start", "slice-start"}
_ONLY_ARRANGING = {"copy", "reshape"}
_PLAIN = (ELEMENTWISE | TRANSCENDENTAL) - {"convert"}
_NO_WORK = BOOKKEEPING | {"iota"}
# The compiler never copies these, so two that look alike are two.
_NEVER_COPIED = {"dot", "convolution", "ragged-dot", "custom-call", "sort", "scatter", "rng"}
_COMBINED = ("all-reduce", "all-gather", "reduce-scatter")
_MARKERS = ("AllocateBuffer", "ConcatBitcast", "AssumeGather", "GatherScatterIndices")


class OpWork(NamedTuple):
    module: str
    phase: str
    form: Form
    runs: int  # in one call of the program; a loop of unknown length counts once
    is_placed: bool  # by its own name, and not by the fusion or the ops that it is near


class ValueNumber(NamedTuple):
    number: int
    elements: tuple[ValueNumber, ...] = ()  # of a tuple


class Inventory:
    """The work of one side of a comparison."""

    def __init__(self) -> None:
        self.work: Counter[OpWork] = Counter()
        self.sources: dict[OpWork, str] = {}
        self.efforts: dict[Form, FormCost] = {}

    def add(self, work: OpWork, source: str = "") -> None:
        self.work[work] += 1
        self.sources.setdefault(work, source)

    def add_collective(
        self, fact: Collective, sent: Sequence[Shape], named: Named, runs: int, is_placed: bool
    ) -> None:
        arrays = tuple(a for shape in sent for a in arrays_of(shape) if a.dtype != TOKEN)
        form = Form(fact.kind, (), arrays, setting_of_collective(fact))
        self.efforts.setdefault(form, FormCost(COLLECTIVE, 0, fact.bytes))
        self.add(OpWork(named.module, named.phase, form, runs, is_placed), named.source)

    def add_program(self, program: Program, names: str) -> None:
        if program.entry:
            _Walk(self, ProgramNames.shared(program, names)).run(program.entry, 1)

    @property
    def weight(self) -> float:
        return sum(self.efforts[w.form].weight * w.runs * ops for w, ops in self.work.items())


class _Walk:
    def __init__(self, inventory: Inventory, names: ProgramNames) -> None:
        self._inventory, self._names, self._costs = inventory, names, Costs()
        self._numbers: dict[Hashable, ValueNumber] = {}
        self._places: dict[tuple[Origin, str], tuple[Named, bool]] = {}
        self._carried: set[Hashable] = set()
        self._entered: set[Computation] = set()
        self._level = 0

    def run(self, body: Computation, runs: int) -> None:
        """A computation whose ops run one by one."""
        self._visit(body, (), runs, None)

    def _visit(
        self, body: Computation, given: Sequence[ValueNumber], runs: int, outer: Instruction | None
    ) -> ValueNumber:
        """`outer` is the op that the body is fused into."""
        # Entering a body only once keeps the work linear, whatever a broken program calls.
        if body in self._entered or self._level > MAX_CALL_LEVELS:
            return self._fresh()
        self._entered.add(body)
        self._level += 1
        values: dict[Instruction, ValueNumber] = {}
        arrays: dict[Instruction, tuple[Array, ...]] = {}
        for instruction in body.instructions:
            results = arrays[instruction] = arrays_of(instruction.shape)
            if (number := instruction.parameter_number) is not None:
                values[instruction] = given[number] if 0 <= number < len(given) else self._fresh()
                continue
            operands = [operand for operand in instruction.operands if operand in values]
            read = tuple([array for operand in operands for array in arrays[operand]])
            form = Form(true_opcode(instruction), results, read, setting_of(instruction))
            inputs = [values[operand] for operand in operands]
            value_of = self._computed if form.opcode in _PLAIN else self._value
            values[instruction] = value_of(instruction, form, inputs, runs, outer)
        self._level -= 1
        return (body.root and values.get(body.root)) or self._fresh()

    def _value(
        self,
        instruction: Instruction,
        form: Form,
        inputs: list[ValueNumber],
        runs: int,
        outer: Instruction | None,
    ) -> ValueNumber:
        opcode = form.opcode
        if opcode == "tuple":
            return self._fresh()._replace(elements=tuple(inputs))
        if opcode == "get-tuple-element" and inputs:
            whole, at = inputs[0], instruction.tuple_index
            is_known = 0 <= at < len(whole.elements)
            return whole.elements[at] if is_known else self._numbered((whole.number, at))
        if opcode in _NO_WORK and opcode not in _HANDING_ON:
            return self._numbered((opcode, form.dtypes, instruction.integer))
        if self._communicates(instruction, form, runs, outer):
            return self._fresh()
        if opcode in _HANDING_ON or opcode.endswith(("-done", "-update")) or _is_marker(form):
            return inputs[0] if inputs else self._fresh()
        if opcode == "convert" and inputs and not _is_users_cast(instruction):
            return inputs[0]
        if opcode in WRAPPER_OPCODES and instruction.called:
            is_fused = outer or opcode != "call"
            wrapper = (outer or instruction) if is_fused else None
            return self._visit(instruction.called[0], inputs, runs, wrapper)
        if opcode in CONTROL_FLOW_OPCODES:
            trips = trip_count(instruction) if opcode == "while" else None
            for body in instruction.called:
                self.run(body, min(runs * (1 if trips is None else trips), _MOST_RUNS))
            return self._fresh()
        return self._computed(instruction, form, inputs, runs, outer)

    def _computed(
        self,
        instruction: Instruction,
        form: Form,
        inputs: list[ValueNumber],
        runs: int,
        outer: Instruction | None,
    ) -> ValueNumber:
        outline, is_scalar = _traits(form)
        is_clone, origin = ".remat" in (outer or instruction).name, instruction.origin
        itself = instruction if form.opcode in _NEVER_COPIED else None
        # The name tells a recomputed op from its twin in the forward pass.
        recipe = outline, origin.label.op_name, is_clone, itself, *[v.number for v in inputs]
        if recipe not in self._numbers and not is_scalar:
            if form not in self._inventory.efforts:
                self._inventory.efforts[form] = FormCost.of(instruction, form, self._costs)
            named, is_placed = self._places.get((origin, form.opcode)) or self._place(
                instruction, outer
            )
            phase = RECOMPUTE if is_clone else named.phase
            self._inventory.add(OpWork(named.module, phase, form, runs, is_placed), named.source)
        value = self._numbered(recipe)
        return inputs[0] if inputs and instruction.opcode in _ONLY_ARRANGING else value

    def _place(self, instruction: Instruction, outer: Instruction | None) -> tuple[Named, bool]:
        named = self._named(instruction, outer)
        is_placed = _is_placed(instruction, named)
        if is_placed and instruction.opcode in _PLAIN and ".remat" not in instruction.name:
            self._places[instruction.origin, instruction.opcode] = named, is_placed
        return named, is_placed

    def _communicates(
        self, instruction: Instruction, form: Form, runs: int, outer: Instruction | None
    ) -> bool:
        """Counts a collective at its start. One that the compiler combined counts by array."""
        if form.opcode != "fusion" and not collectives.may_communicate(form.opcode, ""):
            return False
        collective = collectives.recognise(instruction)
        if collective is None:
            return False
        chain = collective.kind, collective.channel
        # Fusions between the ends of a fused collective each hold a copy of it.
        if collective.is_done or (outer and chain in self._carried):
            return True
        if collectives.is_fused_end(instruction.name):
            self._carried.add(chain)
        named = self._named(instruction, outer)
        inner = (member for member in instruction.members() if member.opcode in _COMBINED)
        sent = next(inner, instruction).operands
        if collective.kind in _COMBINED and len(sent) > 1:
            for operand in sent:
                own = self._names.of(operand)
                part = collective._replace(bytes=operand.shape.bytes)
                place = own if "/" in operand.label.op_name else named
                self._inventory.add_collective(part, [operand.shape], place, runs, False)
            return True
        is_recv = form.opcode == "recv"
        shapes = [instruction.shape.at([0])] if is_recv else [operand.shape for operand in sent]
        is_placed = _is_placed(instruction, named)
        self._inventory.add_collective(collective, shapes, named, runs, is_placed)
        return True

    def _named(self, instruction: Instruction, outer: Instruction | None) -> Named:
        is_nameless = not instruction.label.op_name and instruction.opcode not in _NEVER_COPIED
        if outer and is_nameless:
            return self._names.of(outer)
        return self._names.of(instruction)

    def _numbered(self, recipe: Hashable) -> ValueNumber:
        return self._numbers.setdefault(recipe, ValueNumber(len(self._numbers)))

    def _fresh(self) -> ValueNumber:
        return self._numbered(object())


@lru_cache(maxsize=1 << 12)
def _traits(form: Form) -> tuple[str, bool]:
    """What all copies of an op have in common, and whether it works on single numbers.

    Arithmetic on an index or a counter is no work, and comes and goes with the fusions.
    """
    result = form.results if form.opcode == "transpose" else form.sizes[:1]
    touched = form.sizes[:1] if form.opcode.endswith("slice") else form.sizes
    is_scalar = max(touched, default=0) <= 1 and form.opcode != "custom-call"
    return f"{form.opcode} {form.dtypes} {result}", is_scalar


def _is_users_cast(cast: Instruction) -> bool:
    """The compiler widens 16-bit values on their way into each fusion, and narrows them again."""
    name = cast.label.op_name
    return "convert_element_type" in name if "jit(" in name else bool(name)


def _is_marker(form: Form) -> bool:
    """The TPU's compiler leaves these custom calls as hints to itself."""
    return form.opcode == "custom-call" and form.setting.startswith(_MARKERS)


def _is_placed(instruction: Instruction, named: Named) -> bool:
    # A copy takes the name of whichever op it was made for.
    is_own = "/" in instruction.label.op_name and instruction.opcode not in _ONLY_ARRANGING
    return is_own and not named.inferred
