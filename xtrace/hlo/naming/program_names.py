"""Names the instructions of one program. Each distinct name and stack is worked out once."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property, lru_cache

from xtrace.base.memo import remembered
from xtrace.hlo import scopes
from xtrace.hlo.frames import Frame, users_frame
from xtrace.hlo.instruction import Instruction, Label, Origin
from xtrace.hlo.naming import neighbours
from xtrace.hlo.naming.collective_names import CollectiveNames
from xtrace.hlo.naming.lines import Lines
from xtrace.hlo.naming.named import AUTO, SCOPES, STACK, Named
from xtrace.hlo.naming.recompute import ForwardWork, is_kernel, phase_of_clone
from xtrace.hlo.naming.stack_paths import StackPaths, common_start
from xtrace.hlo.program import Program
from xtrace.hlo.scopes.jax_helpers import NAMESAKES
from xtrace.hlo.scopes.model import BACKWARD, OTHER, RECOMPUTE, UNSCOPED, Scope

_LEAST_SCOPED_SHARE = 0.5
# A few scopes, such as `forward` and `loss`, say little if the stack tells far more parts apart.
_FEW_SCOPES, _FAR_MORE = 4, 3
_NAMESAKE = re.compile(rf"jit\(({'|'.join(sorted(NAMESAKES))})\)")
_NO_WORK = {"while", "conditional", "tuple", "constant", "after-all", "infeed", "outfeed"}


class ProgramNames:
    def __init__(self, program: Program, names: str = AUTO) -> None:
        self._program, self._names = program, names
        self._lines = Lines(program.frames, lambda: self._origins)
        self._has_frames = len(program.frames) > 0
        self._known: dict[Origin, Named] = {}

    @staticmethod
    def shared(program: Program, names: str = AUTO) -> ProgramNames:
        """The one that all users of this program have in common."""
        return _shared(program, names)

    def of(self, instruction: Instruction, name: str = "") -> Named:
        """`name` is the op name that the instruction's events state, which then counts."""
        origin = _stated(name, instruction.frame_id) if name else instruction.origin
        named = self._own(origin)
        members = set(map(self._own, instruction.member_origins()))
        if len(members) > 1 and len({member.module for member in members} - {UNSCOPED}) > 1:
            named = named._replace(shared=True)
        if carried := self._collectives.of(instruction, origin.label.op_name, named):
            named = carried
        elif not origin.label.op_name:
            named = self._inferred(instruction, named, members)
        elif self.uses_stack and not origin.frame_id and (agreed := _agreed(members)):
            named = agreed._replace(phase=named.phase, shared=named.shared)
        if not named.source and (source := instruction.source):
            named = named._replace(source=source)
        phase = phase_of_clone(instruction.name, named.phase)
        is_recomputed_kernel = phase == RECOMPUTE and is_kernel(
            instruction.opcode, origin.label.op_name
        )
        if is_recomputed_kernel and self._forward_work.lacks(origin.label.op_name):
            phase = BACKWARD
        return named if phase == named.phase else named._replace(phase=phase)

    @cached_property
    def uses_stack(self) -> bool:
        """Decided from the program alone, so alike on every host and in every run."""
        if not self._has_frames or self._names != AUTO:
            return self._has_frames and self._names != SCOPES
        ops = self._traced
        # An optimizer has many ops and seldom a scope, which says nothing about the model.
        ops = [op for op in ops if self._scope(op).phase != OTHER] or ops
        scoped = [m for op in ops if not _says_nothing(m := self._scope(op).module)]
        is_mostly_scoped = len(scoped) >= _LEAST_SCOPED_SHARE * len(ops)
        if is_mostly_scoped and not 0 < len(set(scoped)) <= _FEW_SCOPES:
            return False
        paths = {path for op in ops if (path := self._stacks.path(op.frame_id)).levels}
        if is_mostly_scoped:
            return len(paths) > _FAR_MORE * len(set(scoped))
        # One plain function around all the work is only another name for the program.
        return len(paths) > 1 or any(p.below or p.own[0][:1].isupper() for p in paths)

    @cached_property
    def _traced(self) -> list[Origin]:
        running = {o for part in self._program.running() for o in part.origins if o.frame_id}
        # PyTorch/XLA records neither classes nor the stacks of its backward pass.
        return [origin for origin in running if scopes.dialect_of(*origin.label) == "jax"]

    @cached_property
    def _stack_fills_gaps(self) -> bool:
        """Whether the ops outside a program's scopes take their modules from their stacks."""
        return self._names == AUTO and any(
            self._scope(op).module != UNSCOPED for op in self._traced
        )

    def _own(self, origin: Origin) -> Named:
        """What an instruction's own name and stack say."""
        named = self._known.get(origin)
        if named is None:
            module, phase, shared = self._scope(origin)
            is_traced, inferred = origin.frame_id and origin.label.op_name, False
            if self.uses_stack and self._names == STACK:
                module = Scope.of(self._stacks.path(origin.frame_id).levels, phase).module
            elif self.uses_stack:
                module = Scope.of(self._stacks.with_scopes(origin), phase).module
            elif module == UNSCOPED and is_traced and self._stack_fills_gaps:
                module = Scope.of(self._stacks.path(origin.frame_id).levels, phase).module
                inferred = module != UNSCOPED
            frame = self._line(origin) if origin.frame_id else None
            source, function = (frame.place, frame.function) if frame else ("", "")
            named = self._known[origin] = Named(module, phase, source, function, inferred, shared)
        return named

    def _line(self, origin: Origin) -> Frame | None:
        if self.uses_stack and "jit(" in origin.label.op_name:
            return users_frame(self._stacks.stack(origin.frame_id))
        return self._lines.of(origin)

    def _scope(self, origin: Origin) -> Scope:
        name, op_type = origin.label
        if origin.frame_id and (found := _NAMESAKE.search(name, 1)):
            stack = self._program.frames.stack(origin.frame_id)
            if stack and all(frame.function.rpartition(".")[2] != found[1] for frame in stack):
                name = f"{name[: found.start()]}jit(){name[found.end() :]}"
        return scopes.parse(name, op_type)

    def _scope_levels(self, origin: Origin) -> list[str]:
        module = self._scope(origin).module
        return [] if module == UNSCOPED else module.split("/")

    @cached_property
    def _collectives(self) -> CollectiveNames:
        # A combined name has the frame of its first value alone, so it serves only with scopes.
        return CollectiveNames(self._program, self.of, trusts_names=not self.uses_stack)

    def _inferred(self, instruction: Instruction, own: Named, members: set[Named]) -> Named:
        if own.module != UNSCOPED or instruction.opcode in _NO_WORK:
            return own
        if members:
            agreed = _agreed(members)
            return agreed._replace(shared=own.shared) if agreed else own
        users = neighbours.named_users(instruction)
        heirs = {
            self._own(user.origin) for user in users or () if neighbours.is_heir(user, instruction)
        }
        if agreed := _agreed(heirs):
            return agreed
        operands = neighbours.named_operands(instruction)
        if users is None or operands is None:
            return own
        around = {self._own(near.origin) for near in (*users, *operands)}
        module = Scope.of(common_start(near.module.split("/") for near in around), OTHER).module
        if module == UNSCOPED:
            return own
        return own._replace(module=module, phase=_phase(around), inferred=True)

    @cached_property
    def _origins(self) -> frozenset[Origin]:
        return frozenset().union(*(part.origins for part in self._program.computations.values()))

    @cached_property
    def _stacks(self) -> StackPaths:
        return StackPaths(self._program.frames, self._origins, self._scope_levels)

    @cached_property
    def _forward_work(self) -> ForwardWork:
        return ForwardWork(origin.label.op_name for origin in self._origins)


@remembered
def _shared(program: Program, names: str) -> ProgramNames:
    return ProgramNames(program, names)


@lru_cache(maxsize=1 << 12)
def _stated(name: str, frame_id: int) -> Origin:
    return Origin(Label(name), frame_id)


def _says_nothing(module: str) -> bool:
    """Equinox gives all layers of a class one scope."""
    return module == UNSCOPED or module.startswith("eqx.")


def _agreed(members: Collection[Named]) -> Named | None:
    """The members' module, if it is one, or if one of their modules holds the others."""
    modules = {member.module for member in members}
    module = "/".join(common_start(module.split("/") for module in modules))
    if module not in modules or module == UNSCOPED:
        return None
    lines = {(member.source, member.function) for member in members}
    source, function = lines.pop() if len(lines) == 1 else ("", "")
    return Named(module, _phase(members), source, function, inferred=True)


def _phase(group: Collection[Named]) -> str:
    phases = {named.phase for named in group}
    return phases.pop() if len(phases) == 1 else OTHER
