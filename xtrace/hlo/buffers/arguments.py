"""Tells a program's arguments apart, and gives each weight to the layer that uses it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from xtrace.base import limits
from xtrace.base.memo import remembered
from xtrace.base.patterns import lazy_pattern
from xtrace.hlo.buffers.flow import Flow, Value, flow_of
from xtrace.hlo.buffers.kinds import ARGUMENT, INPUT, OPTIMIZER_STATE, PARAMETER
from xtrace.hlo.cost.opcodes import ELEMENTWISE, TRANSCENDENTAL
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.naming import Named, ProgramNames
from xtrace.hlo.naming.stack_paths import common_start
from xtrace.hlo.program import Program
from xtrace.hlo.scopes.model import BACKWARD, FORWARD, OTHER, RECOMPUTE, UNSCOPED
from xtrace.hlo.shapes import Numbers

_KEY = lazy_pattern(r"\w+")
_OPTIMIZER = lazy_pattern(r"(inner_)?opt(im|imi[sz]er)?(_?states?)?")
# A model can have parts with these names too.
_MOMENT = lazy_pattern(
    r"mu|nu|m|v|trace|momentum|velocity|ema|acc_grads|v_row|v_col|sum_of_squares"
)
_WEIGHT = lazy_pattern(
    r"(\w+_)?(params?|parameters|weights?|kernel|bias|embedding)|model|theta|p|ws?"
)
_CACHE = lazy_pattern(r"(\w+_)?(kv|caches?)")
_DATA = lazy_pattern(
    r"batch|data|[xy]s?|(inputs?|images?|labels?|targets?|tok(en)?s?)(_\w+)?|(\w+_)?(ids|mask)|rngs?"
)
_FLOATS = ("f", "bf", "c")
_ARITHMETIC = ELEMENTWISE | TRANSCENDENTAL
_Keys = tuple[str, ...]


class ArgumentRole(NamedTuple):
    kind: str
    path: str  # in the pytree, where JAX states it
    user: Named  # the layer that it belongs to, and the line that reads it


class Arguments:
    def __init__(self, program: Program, flow: Flow, named: Callable[[Instruction], Named]) -> None:
        self._flow, self._named = flow, named
        self._paths = dict(_leaves(program.entry.parameters if program.entry else []))
        self._donated = {(alias.input_number, alias.input_index) for alias in program.aliases}
        self._readers: dict[Value, list[Named]] = {}
        self._described: dict[Value, ArgumentRole] = {}

    def of(self, value: Value) -> ArgumentRole:
        if value not in self._described:
            self._described[value] = self._describe(value)
        return self._described[value]

    def _describe(self, value: Value) -> ArgumentRole:
        kind, path = self._kind(value), self._paths.get(value, "")
        if kind == INPUT and not any(map(_CACHE.fullmatch, _keys(path))):
            return ArgumentRole(kind, path, Named())  # a batch belongs to no layer
        is_stand_in = kind == OPTIMIZER_STATE or (self._trains and not self._feeds_model(value))
        weight = self._mirrored(value) if is_stand_in else None
        return ArgumentRole(kind, path, _common_user(self._read_by(weight or value)))

    def _kind(self, value: Value) -> str:
        """By the outermost key of its path that tells, and else by what is done with it."""
        is_idle = self._trains and not self._feeds_model(value)
        for key in _keys(self._paths.get(value, "")):
            if _OPTIMIZER.fullmatch(key) or (is_idle and _MOMENT.fullmatch(key)):
                return OPTIMIZER_STATE
            if _WEIGHT.fullmatch(key):
                return PARAMETER
            if _CACHE.fullmatch(key) or _DATA.fullmatch(key):
                return INPUT
        if not self._read_by(value):
            return ARGUMENT
        shape = self._flow.shape(value)
        is_float = shape.dtype.startswith(_FLOATS)
        is_donated = (value.instruction.parameter_number, value.part) in self._donated
        if self._trains and is_float and (is_donated or value in self._updates):
            return OPTIMIZER_STATE if is_idle else PARAMETER
        is_counter = is_idle and not shape.dimensions and value in self._updates
        if is_counter or (is_idle and self._mirrored(value)):
            return OPTIMIZER_STATE
        return INPUT if self._trains and not is_float and not is_idle else ARGUMENT

    @cached_property
    def _trains(self) -> bool:
        return any(map(self._feeds_model, self._paths))

    def _feeds_model(self, value: Value) -> bool:
        """A last layer's weight may be read only by the backward pass, if the loss is not needed."""
        return any(reader.phase != OTHER for reader in self._read_by(value))

    def _read_by(self, value: Value) -> list[Named]:
        if value not in self._readers:
            readers = self._flow.readers(value, in_fusions=True)
            self._readers[value] = list(map(self._named, readers))
        return self._readers[value]

    def _mirrored(self, value: Value) -> Value | None:
        """The weight of the same shape whose path ends most like this one's, or that it updates."""
        for ending in self._endings(value):
            if weight := self._weights.get(ending):
                return weight
        weights = self._updated_with.get(value, [])
        return weights[0] if len(weights) == 1 else None

    @cached_property
    def _updates(self) -> dict[Value, set[Value]]:
        """The arguments of which the optimizer returns a new value, each with those that it reads.

        A new value has the old one's shape, and is computed from it element by element.
        """
        flow = self._flow
        updates: dict[Value, set[Value]] = defaultdict(set)
        for output in flow.outputs():
            read = {each for each in self._sources(output) if each in self._paths}
            for value in read:
                if flow.shape(value).dimensions == flow.shape(output).dimensions:
                    updates[value] |= read
        return dict(updates)

    def _sources(self, output: Value) -> Iterator[Value]:
        """The compiler may also let the op that computes a gradient add it to the old value."""
        for source in self._flow.ancestors(output, self._is_update):
            yield source
            for old in _accumulators(source.instruction):
                yield from self._flow.ancestors(Value(old), self._is_update)

    def _is_update(self, instruction: Instruction) -> bool:
        return instruction.opcode in _ARITHMETIC and self._named(instruction).phase == OTHER

    @cached_property
    def _updated_with(self) -> dict[Value, list[Value]]:
        """For each piece of the optimizer's state, the weights whose updates read it."""
        weights = defaultdict(list)
        for weight in filter(self._feeds_model, self._updates):
            for state in self._updates[weight]:
                if self._flow.shape(state).dimensions:  # a counter serves every weight
                    weights[state].append(weight)
        return dict(weights)

    def _endings(self, value: Value) -> Iterable[tuple[_Keys, Numbers]]:
        """Of its path, the longest first, each with its dimensions. Indices alone name nothing."""
        keys, dimensions = _keys(self._paths.get(value, "")), self._flow.shape(value).dimensions
        endings = (keys[start:] for start in range(len(keys)))
        return ((ending, dimensions) for ending in endings if not "".join(ending).isdigit())

    @cached_property
    def _weights(self) -> dict[tuple[_Keys, Numbers], Value | None]:
        """By each ending of their paths; None where several have it."""
        weights: dict[tuple[_Keys, Numbers], Value | None] = {}
        for value in filter(self._feeds_model, self._paths):
            for ending in self._endings(value):
                weights[ending] = None if ending in weights else value
        return weights


def _accumulators(op: Instruction) -> Sequence[Instruction]:
    if op.opcode == "custom-call" and op.custom_call_target.startswith("__cublas$"):
        return op.operands[2:3]
    return op.operands[:1] if op.opcode == "scatter" else ()


def _leaves(parameters: Iterable[Instruction]) -> Iterator[tuple[Value, str]]:
    """Each argument with its path. Thousands of them come to a TPU as one tuple."""
    for parameter in parameters:
        takers = [user for user in parameter.users if user.opcode == "get-tuple-element"]
        yield from ((Value(parameter, (user.tuple_index,)), _path(user)) for user in takers)
        if not takers:
            yield Value(parameter), _path(parameter)


def _path(parameter: Instruction) -> str:
    """PyTorch/XLA names an argument as it does an op, which says nothing of what it is."""
    name = parameter.label.op_name[: limits.MAX_NAME_LENGTH].replace("\\", "")
    return "" if name.endswith("xla__device_data") else name


def _keys(path: str) -> _Keys:
    return tuple(_KEY.findall(path.lower())[: limits.MAX_NAME_DEPTH])


def _common_user(readers: Sequence[Named]) -> Named:
    """The optimizer reads every weight, so the model's own passes count first."""
    for phases in ((FORWARD, RECOMPUTE), (BACKWARD,), (OTHER,)):
        own = [each for each in readers if each.phase in phases and each.module != UNSCOPED]
        if own:
            common = "/".join(common_start(each.module.split("/") for each in own))
            commonest = Counter(each.module for each in own).most_common(1)[0][0]
            return Named(common or commonest, OTHER, own[0].source, own[0].function, inferred=True)
    first = readers[0] if readers else Named()
    return Named(source=first.source, function=first.function)


@remembered
def arguments_of(program: Program) -> Arguments:
    return Arguments(program, flow_of(program), cache(ProgramNames.shared(program).of))


def weight_behind(program: Program, value: Instruction) -> Instruction | None:
    """The argument that the value is a copy of, unless that is the batch."""
    flow = flow_of(program)
    origin = flow.origin(Value(value))
    if flow.is_argument(origin.instruction) and arguments_of(program).of(origin).kind != INPUT:
        return origin.instruction
    return None
