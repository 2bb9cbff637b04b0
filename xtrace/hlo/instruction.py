"""One instruction of a compiled program, whether it came as protobuf or as text.

Each fact is read when it is asked for. What the source does not tell is empty or None.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from xtrace.hlo.attributes import Alias, Convolution, Dot, Sharding, WindowDimension
from xtrace.hlo.frames import Frames, Stack
from xtrace.hlo.groups import Groups
from xtrace.hlo.shapes import Numbers, Shape

CONTROL_FLOW_OPCODES = frozenset({"while", "call", "conditional"})
# Ops whose called computation is their own work, unlike the body of a loop or a reducer.
WRAPPER_OPCODES = frozenset({"fusion", "call", "async-start"})
# Members that do no work, and that the compiler shares between layers with one layer's name.
PASSIVE_OPCODES = frozenset(
    {"parameter", "constant", "broadcast", "bitcast", "tuple", "get-tuple-element"}
)


class Label(NamedTuple):
    """What the framework called an instruction."""

    op_name: str = ""
    op_type: str = ""


class Origin(NamedTuple):
    """An instruction's label, and the id of its innermost frame in the program's `Frames`."""

    label: Label = Label()
    frame_id: int = 0


class Instruction(ABC):
    __slots__ = ("name", "opcode")
    name: str
    opcode: str  # empty for an operand that text only mentions

    def __repr__(self) -> str:
        return f"<{self.opcode or 'instruction'} {self.name}>"

    @property
    @abstractmethod
    def shape(self) -> Shape: ...

    @property
    @abstractmethod
    def operands(self) -> Sequence[Instruction]: ...

    @property
    @abstractmethod
    def label(self) -> Label: ...

    @property
    @abstractmethod
    def fusion_kind(self) -> str:
        """The kind of a fusion, such as `kLoop`."""

    @property
    @abstractmethod
    def custom_call_target(self) -> str: ...

    @property
    @abstractmethod
    def channel(self) -> int | None: ...

    @property
    @abstractmethod
    def is_host_transfer(self) -> bool:
        """Whether it goes through the host, as transfers between slices do too."""

    @property
    @abstractmethod
    def execution_thread(self) -> str:
        """Where an async start runs its work, such as `sparsecore`."""

    @property
    @abstractmethod
    def groups(self) -> Groups | None: ...

    @property
    @abstractmethod
    def group_axes(self) -> tuple[str, ...]:
        """The names of the axes that its groups run along, where those are given by a mesh."""

    @property
    @abstractmethod
    def frontend_attributes(self) -> Mapping[str, str]: ...

    @property
    @abstractmethod
    def backend_config(self) -> Mapping[str, object]: ...

    @property
    @abstractmethod
    def dimensions(self) -> Numbers:
        """The dimensions that a reduce, a broadcast, a transpose or the like acts on."""

    @property
    @abstractmethod
    def slice_sizes(self) -> Numbers:
        """The sizes that a dynamic slice or a gather takes."""

    @property
    @abstractmethod
    def tuple_index(self) -> int: ...

    @property
    @abstractmethod
    def dot(self) -> Dot | None: ...

    @property
    @abstractmethod
    def convolution(self) -> Convolution | None: ...

    @property
    @abstractmethod
    def window(self) -> tuple[WindowDimension, ...]: ...

    # Only a whole program tells the rest.

    @property
    def computation(self) -> Computation | None:
        """The one that it is part of."""
        return None

    @property
    def called(self) -> Sequence[Computation]:
        """For a loop, the body and then the condition."""
        return ()

    @property
    def users(self) -> Sequence[Instruction]:
        return ()

    @property
    def parameter_number(self) -> int | None:
        return None

    @property
    def integer(self) -> int | None:
        """The value of a constant that is one signed integer."""
        return None

    @property
    def integers(self) -> Numbers:
        """The values of a constant array of 32-bit integers."""
        return ()

    @property
    def stated_sharding(self) -> Any:
        """XLA's message, which also tells the devices."""
        return None

    @property
    def sharding(self) -> Sharding | None:
        return None

    @property
    def aliases(self) -> Sequence[Alias]:
        """The outputs that overwrite an operand."""
        return ()

    @property
    def precisions(self) -> Numbers:
        """For each operand of a dot or a convolution: 0 default, 1 high, 2 highest."""
        return ()

    @property
    def algorithm(self) -> str:
        """That a dot asks for, as JAX names it: `BF16_BF16_F32_X3`."""
        return ""

    @property
    def stack(self) -> Stack:
        return ()

    @property
    def frame_id(self) -> int:
        return 0

    @property
    def origin(self) -> Origin:
        return Origin(self.label, self.frame_id)

    @property
    def source(self) -> str:
        """`file:line`, of the user's code where the stack has such a frame."""
        return ""

    def members(self) -> Iterator[Instruction]:
        """The instructions that a fusion, a call or an async wrapper consists of, at any depth."""
        return iter(())

    def member_origins(self) -> frozenset[Origin]:
        """The distinct labels of the members that do work, with their frames."""
        return frozenset()

    @abstractmethod
    def text(self, with_operand_shapes: bool = True) -> str:
        """One line of HLO. A line that came as text is given as it came."""


class Computation(Protocol):
    """A function of a program: its entry, or the body of a fusion, a loop or a branch."""

    id: int
    encoded: bytes

    def __hash__(self) -> int: ...

    @property
    def program(self) -> Enclosing: ...

    @property
    def name(self) -> str: ...

    @property
    def execution_thread(self) -> str: ...

    @property
    def instructions(self) -> Sequence[Instruction]:
        """Operands come before their users."""

    @property
    def root(self) -> Instruction | None: ...

    @property
    def parameters(self) -> list[Instruction]: ...

    @property
    def schedule(self) -> list[Instruction] | None:
        """The instructions in the order in which they run, if the program says."""

    @property
    def users(self) -> Mapping[Instruction, Sequence[Instruction]]: ...

    @property
    def origins(self) -> frozenset[Origin]:
        """The labels and frames of its own instructions that do work and have a name."""

    def opcodes(self) -> frozenset[str]:
        """The opcodes of its own instructions, without reading those in full."""

    def callees(self, opcodes: frozenset[str]) -> list[Computation]:
        """What its wrappers and control flow call, for those with one of these opcodes."""

    def with_ids(self, ids: Iterable[int]) -> list[Instruction]: ...


class Enclosing(Protocol):
    """What an instruction can ask of the program that it is part of."""

    encoded: bytes
    frames: Frames

    @property
    def computations(self) -> Mapping[int, Computation]: ...

    def payload(self, number: int) -> bytes: ...

    def runs_once(self, instruction: Instruction) -> bool: ...

    def reach(self, first: Sequence[Computation], opcodes: frozenset[str]) -> list[Computation]: ...
