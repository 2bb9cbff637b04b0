"""Which kernels a GPU program launches, and in what order, as far as its HLO tells.

XLA names a fusion's kernel after the fusion, but compiles equal fusions once. The name of a
kernel thus gives a family of fusions, often one per layer, and only the order tells them apart.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from xtrace.hlo import collectives
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, PASSIVE_OPCODES, Instruction
from xtrace.hlo.program import Program

_NO_KERNEL = (PASSIVE_OPCODES - {"broadcast"}) | {"after-all", "add-dependency", "copy-done"}
_NO_KERNEL_CALLS = ("AllocateBuffer", "NopReturnToken")
_SLICING = {"dynamic-slice", "dynamic-update-slice", "slice", "copy"}
_MOST_FAMILIES = 0x10FFFF


class Launch(Enum):
    """What an instruction launches."""

    FUSION = auto()  # one kernel that is named after its family
    COPY = auto()  # one copy
    CUBLAS = auto()  # one kernel, apart from helpers
    CUDNN = auto()  # one or more kernels
    OTHER = auto()  # any number of kernels
    BESIDE = auto()  # the same, at any later time: a collective, or an async call
    CONTROL = auto()  # whatever another computation launches


class Step(NamedTuple):
    op: str
    launch: Launch


class Position(NamedTuple):
    """A point in a computation, counted in fusions from its start."""

    sequence: int
    fusions: int


class _Sequence(NamedTuple):
    families: str  # a character for each fusion, so that `find` searches for a run of them
    fusions: list[str]
    between: list[list[Step]]  # before each fusion, and after the last


class KernelSchedule:
    def __init__(self, hlo: Program, kernels: Iterable[str]) -> None:
        """`kernels` names all that the program ran. Other fusions became copies or calls."""
        self._hlo = hlo
        numbers: dict[object, int] = {}
        self._family: dict[str, str] = {}
        self._members: dict[str, list[str]] = defaultdict(list)
        for fusion in (i for i in hlo.instructions() if i.opcode == "fusion"):
            number = numbers.setdefault(self._likeness(fusion), len(numbers))
            self._family[fusion.name] = family = chr(min(number, _MOST_FAMILIES))
            self._members[family].append(fusion.name)
        self._seen = {self.family(kernel) for kernel in set(kernels)} - {""}
        self._extent: dict[str, tuple[Position, Position]] = {}
        self._sequences = [self._read(*numbered) for numbered in enumerate(hlo.sequences())]

    def family(self, kernel: str) -> str:
        """A key that equal fusions share, or "" if the kernel is not a fusion's."""
        instruction = self._hlo.instruction_of_kernel(kernel)
        return self._family.get(instruction.name, "") if instruction else ""

    def namesake(self, kernel: str) -> str:
        instruction = self._hlo.instruction_of_kernel(kernel)
        return instruction.name if instruction else ""

    def fusions_of(self, kernel: str) -> list[str]:
        """All that may have launched this kernel."""
        return self._members.get(self.family(kernel), [])

    def extent(self, op: str) -> tuple[Position, Position] | None:
        """The places before and after an instruction."""
        return self._extent.get(op)

    def find(self, families: str) -> Iterator[Position]:
        """Wherever fusions of these families follow each other."""
        for number, sequence in enumerate(self._sequences):
            start = -1
            while (start := sequence.families.find(families, start + 1)) >= 0:
                yield Position(number, start)

    def stretch(self, start: Position, length: int) -> tuple[list[str], list[list[Step]]]:
        """So many fusions from `start`, and the steps before, between and after them."""
        sequence, end = self._sequences[start.sequence], start.fusions + length
        return sequence.fusions[start.fusions : end], sequence.between[start.fusions : end + 1]

    def _likeness(self, fusion: Instruction) -> object:
        """Equal wherever XLA may share a kernel, and for a few fusions more."""
        members = sorted((m.opcode, m.shape.dimensions) for m in fusion.members())
        return fusion.fusion_kind, *members

    def _read(self, number: int, instructions: list[Instruction]) -> _Sequence:
        families: list[str] = []
        fusions: list[str] = []
        between: list[list[Step]] = [[]]
        for instruction in instructions:
            work = self._work(instruction)
            op = work.name
            if not (launch := self._launch(instruction, work)):
                continue
            before = Position(number, len(fusions))
            if launch is Launch.FUSION:
                families.append(self._family[work.name])
                fusions.append(op)
                between.append([])
            else:
                between[-1].append(Step(op, launch))
            if launch is not Launch.CONTROL:
                extent = before, Position(number, len(fusions))
                self._extent[op] = self._extent[instruction.name] = extent
        return _Sequence("".join(families), fusions, between)

    def _work(self, instruction: Instruction) -> Instruction:
        """The instruction itself, or the one that it starts."""
        wrapped = instruction.members() if instruction.opcode == "async-start" else ()
        return next((i for i in wrapped if i.opcode not in _NO_KERNEL), instruction)

    def _launch(self, instruction: Instruction, work: Instruction) -> Launch | None:
        if collectives.recognise(instruction):
            return Launch.BESIDE
        if (
            work.opcode in (*_NO_KERNEL, "async-done")
            or work.custom_call_target in _NO_KERNEL_CALLS
        ):
            return None
        if work.opcode in CONTROL_FLOW_OPCODES:
            return Launch.CONTROL
        if self._family.get(work.name) in self._seen:
            return Launch.FUSION
        opcodes = {member.opcode for member in work.members()}
        is_slicing = opcodes & _SLICING and not opcodes & {"custom-call", "dot", "convolution"}
        if is_slicing or work.opcode in ("copy", "copy-start"):
            return Launch.COPY
        if work is not instruction:
            return Launch.BESIDE
        if work.custom_call_target.startswith("__cudnn"):
            return Launch.CUDNN
        return Launch.CUBLAS if work.custom_call_target.startswith("__cublas") else Launch.OTHER
