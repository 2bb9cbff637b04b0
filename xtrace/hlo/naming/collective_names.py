"""A collective that is combined, or has no module, belongs to the values that it carries."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable

from xtrace.hlo import scopes
from xtrace.hlo.collectives import start_of
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.naming.carried import Carriers, is_collective
from xtrace.hlo.naming.named import Named
from xtrace.hlo.naming.stack_paths import common_start
from xtrace.hlo.program import Program
from xtrace.hlo.scopes.jax import combined_names
from xtrace.hlo.scopes.model import BACKWARD, RECOMPUTE, UNSCOPED

# The user wrote these, so the scope around one is meant for all its values.
_EXPLICIT_COLLECTIVE = re.compile(
    r"/(psum\w*|pmax|pmin|ppermute|all_gather\w*|all_to_all|reduce_scatter|xla__\w+)(\[.*)?:?$"
)


class CollectiveNames:
    def __init__(
        self, program: Program, place: Callable[[Instruction], Named], trusts_names: bool
    ) -> None:
        """`trusts_names` lets the members of a name such as `net/(a:b)` place their values."""
        self._place, self._trusts_names = place, trusts_names
        self._carriers = Carriers(program, lambda near: place(near).module != UNSCOPED)
        self._known: dict[tuple[Instruction, str], Counter[Named]] = {}

    def of(self, instruction: Instruction, name: str, own: Named) -> Named | None:
        """None if it is no collective, or if `own`, which its `name` gave, is to stand."""
        collective = _collective_in(instruction)
        if collective is None:
            return None
        name = name or collective.label.op_name
        is_one = len(collective.operands) < 2 or _EXPLICIT_COLLECTIVE.search(name)
        if is_one and own.module != UNSCOPED and not combined_names(name):
            return None
        if (collective, name) not in self._known:
            self._known[collective, name] = self._bytes_by_owner(collective, name)
        return _divided(self._known[collective, name], own)

    def _bytes_by_owner(self, collective: Instruction, name: str) -> Counter[Named]:
        operands, names = collective.operands, combined_names(name)
        if len(names) != len(operands) or not self._trusts_names:
            names = [""] * len(operands)
        sizes: Counter[Named] = Counter()
        for position, (operand, member) in enumerate(zip(operands, names, strict=True)):
            stated = Named(*scopes.parse(member)[:2])
            if stated.module != UNSCOPED:
                sizes[stated] += max(operand.shape.bytes, 1)
                continue
            index = (position,) if len(operands) > 1 else ()
            for size, near in self._carriers.values(collective, operand, index):
                sizes[_owner(list(map(self._place, near)))] += max(size, 1)
        return sizes


def _collective_in(instruction: Instruction) -> Instruction | None:
    """The one that it is, that it starts or that it ends."""
    if instruction.opcode.endswith("-done"):
        instruction = start_of(instruction) or instruction
    if instruction.opcode == "async-start" and instruction.called:
        return next(filter(is_collective, instruction.called[0].instructions), None)
    return instruction if is_collective(instruction) and instruction.computation else None


def _owner(around: list[Named]) -> Named:
    """What the ops around one value have in common, else the nearest."""
    if not around:
        return Named()
    module = "/".join(common_start(named.module.split("/") for named in around))
    # What the backward pass needs would be sent without recomputation too.
    is_backward = any(named.phase == BACKWARD for named in around)
    phase = BACKWARD if is_backward and around[0].phase == RECOMPUTE else around[0].phase
    if module and module != around[0].module:
        return Named(module, phase)
    return around[0]._replace(phase=phase)


def _divided(sizes: Counter[Named], own: Named) -> Named | None:
    """The op itself gets the path that its values have in common, else that of most bytes."""
    by_module: Counter[str] = Counter()
    by_phase: Counter[str] = Counter()
    for named, size in sizes.items():
        by_module[own.module if named.module == UNSCOPED else named.module] += size
        by_phase[own.phase if named.module == UNSCOPED else named.phase] += size
    if all(named.module == UNSCOPED for named in sizes):
        return None
    parts = tuple((module, size / sizes.total()) for module, size in by_module.most_common())
    module = "/".join(common_start(module.split("/") for module in by_module)) or parts[0][0]
    line = own if own.source and not own.shared else sizes.most_common(1)[0][0]
    phase, is_divided = by_phase.most_common(1)[0][0], len(parts) > 1
    return Named(module, phase, line.source, line.function, True, parts=parts if is_divided else ())
