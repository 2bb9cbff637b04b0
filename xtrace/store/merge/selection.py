"""The filters that every surface shares."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from xtrace.base.errors import XtraceError
from xtrace.base.module_filter import ModuleFilter
from xtrace.base.wording import ranges
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.scopes import PHASES


@dataclass(frozen=True)
class Selection:
    modules: tuple[ModuleFilter, ...] = ()  # all of which must pass the path
    programs: tuple[tuple[str, ...], ...] = ()  # of each inner tuple, one must match
    phases: frozenset[str] | None = None
    cores: frozenset[int] | None = None
    steps: frozenset[int] | None = None
    series: frozenset[str] | None = None

    def narrowed(
        self,
        module: ModuleFilter | None,
        core: int | Iterable[int] | None,
        step: int | Iterable[int] | None,
        phase: str | Iterable[str] | None,
        program: str | Iterable[str] | None,
        series: str | None,
    ) -> Selection:
        phases = None if phase is None else frozenset(_texts(phase))
        if phases and (unknown := sorted(phases - set(PHASES))):
            raise XtraceError(f"{unknown[0]!r} is no phase. Use one of {', '.join(PHASES)}.")
        return Selection(
            self.modules if module is None else (*self.modules, module),
            self.programs if program is None else (*self.programs, _texts(program)),
            _both(self.phases, phases),
            _both(self.cores, _numbers("core", core)),
            _both(self.steps, _numbers("step", step)),
            _both(self.series, None if series is None else frozenset([series])),
        )

    @property
    def filters_ops(self) -> bool:
        return bool(self.modules or self.programs or self.phases is not None)

    @property
    def filters_steps(self) -> bool:
        return self.steps is not None or self.series is not None

    def has_phase(self, phase: str) -> bool:
        return self.phases is None or phase in self.phases

    def has_module(self, module: str) -> bool:
        return all(each.passes(module) for each in self.modules)

    def has_program(self, program: ProgramKey) -> bool:
        """A program goes by its label, its name, its id, or a pattern for the whole name."""
        name, label = program.name, program.label
        return all(
            any(
                wanted in (label, name)
                or f"({wanted})" in label[len(name) :]
                or _matches(wanted, name)
                for wanted in choices
            )
            for choices in self.programs
        )

    def describe(self) -> str:
        parts = [f"module {each.text}" for each in self.modules]
        parts += [f"program {' or '.join(choices)}" for choices in self.programs]
        if self.phases is not None:
            parts.append(f"phase {' or '.join(sorted(self.phases))}")
        if self.series is not None:
            parts.append(f"series {' '.join(self.series) or 'none'}")
        for noun, numbers in (("core", self.cores), ("step", self.steps)):
            if numbers is not None:
                parts.append(f"{noun} {ranges(numbers)}")
        return "; ".join(parts)


def _matches(pattern: str, name: str) -> bool:
    try:
        return bool(re.fullmatch(pattern, name))
    except re.error:
        return False


def _texts(value: str | Iterable[str]) -> tuple[str, ...]:
    return (
        tuple(map(str, value))
        if isinstance(value, Iterable) and not isinstance(value, str)
        else (str(value),)
    )


def _numbers(noun: str, value: Any) -> frozenset[int] | None:
    if value is None:
        return None
    try:
        return frozenset(map(operator.index, value if isinstance(value, Iterable) else [value]))
    except TypeError as error:
        raise XtraceError(f"A {noun} is an integer or a list of them, not {value!r}.") from error


def _both(first: frozenset[Any] | None, second: frozenset[Any] | None) -> frozenset[Any] | None:
    return second if first is None else first if second is None else first & second
