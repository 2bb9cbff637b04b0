"""The changes of the programs by module. Layers that changed alike share one block of lines."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from xtrace.analysis.program_changes import Found
from xtrace.base.layers import any_layer, layers_label
from xtrace.base.wording import count, natural_key, root_of, some
from xtrace.hlo.differences.arguments import DONATED
from xtrace.hlo.differences.change import (
    ADDED,
    ARGUMENT,
    MOVED,
    PROGRAM,
    REMOVED,
    REPEATS,
    SETTING,
    Change,
)
from xtrace.reports.comparison_lines import Line, Themes, lines_of

_MOST_LINES = 3
_MOST_LISTED = 64
_LEAST_SHARE = 0.1  # of the weight of a module's first line
_MOST_ARGUMENTS = 2


class Block(NamedTuple):
    label: str  # the module, or a pattern such as `layer_{0-31}/mlp`
    modules: tuple[str, ...]
    program: str  # empty for the programs of the steps that are compared
    lines: tuple[str, ...]  # true of each module
    rows: int  # of the table `changes`, that the lines stand for
    weight: float
    is_notable: bool  # however little work it is

    @property
    def title(self) -> str:
        each = f", each of {len(self.modules)}" if len(self.modules) > 1 else ""
        return f"{self.label}{each}" + (f" (in {self.program})" if self.program else "")

    def record(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "modules": list(self.modules[:_MOST_LISTED]),
            "module_count": len(self.modules),
            "program": self.program or None,
            "lines": list(self.lines[:_MOST_LISTED]),
        }


def blocks_of(found: Sequence[Found], themes: Themes, show_all: bool) -> list[Block]:
    """The weightiest first. `found` holds changes of ops only."""
    by_module: dict[tuple[str, str], list[Change]] = {}
    for program, in_steps, change in found:
        by_module.setdefault(("" if in_steps else program, change.module), []).append(change)
    alike: dict[tuple[str, str, tuple[str, ...]], dict[str, list[Line]]] = {}
    for (program, module), changes in by_module.items():
        lines = lines_of(changes, themes)
        lines = lines if show_all else _main_lines(lines)
        texts = tuple(line.text(light_ops="some") for line in lines)
        alike.setdefault((program, any_layer(module), texts), {})[module] = lines
    blocks = []
    for (program, *_), members in alike.items():
        modules = tuple(sorted(members, key=natural_key))
        lines = [line for own in members.values() for line in own]
        blocks.append(
            Block(
                layers_label(modules),
                modules,
                program,
                tuple(map(_common_text, zip(*members.values(), strict=True))),
                rows=sum(len(line.changes) for line in lines),
                weight=sum(line.weight for line in lines),
                is_notable=any(line.is_notable or line.theme.change == MOVED for line in lines),
            )
        )
    return sorted(blocks, key=lambda block: (bool(block.program), -block.weight))


def _common_text(lines: Sequence[Line]) -> str:
    """The first and the last layer often have a few light ops more or less."""
    texts = {line.text() for line in lines}
    if len(texts) == 1:
        return texts.pop()
    numbers = [line.ops.light for line in lines]
    span = " to ".join(f"{n:,}" for n in dict.fromkeys((min(numbers), max(numbers))))
    return lines[0].text(light_ops=f"{span} other ops")


def _main_lines(lines: list[Line]) -> list[Line]:
    least = _LEAST_SHARE * lines[0].weight
    large = [
        line
        for line in lines
        if line.weight >= least or line.is_notable or line.theme.change == MOVED
    ]
    return large[:_MOST_LINES]


def whole_lines(found: Iterable[Found], show_all: bool) -> Mapping[str, list[str]]:
    """What changed about whole programs and about arguments, by these two kinds."""
    programs: dict[tuple[str, str], list[Change]] = {}
    arguments: dict[tuple[str, str, str, str], list[Change]] = {}
    for program, in_steps, change in found:
        if change.kind == PROGRAM:
            programs.setdefault((program, change.change), []).append(change)
        elif change.kind == ARGUMENT:
            # An argument is donated with all its arrays, so they share a line.
            name = root_of(change.name) if change.change == SETTING else change.name
            key = "" if in_steps else program, any_layer(name), change.old, change.new
            arguments.setdefault(key, []).append(change)
    # Arguments that are there on both sides explain more than those that come or go.
    ranked = sorted(
        arguments.items(),
        key=lambda item: (item[0][0], not all(item[0][2:]), -abs(item[1][0].delta_bytes or 0)),
    )
    lines = {
        PROGRAM: [_program_line(key[0], changes) for key, changes in programs.items()],
        ARGUMENT: [_argument_line(key[0], changes) for key, changes in ranked],
    }
    most = _MOST_LISTED if show_all else _MOST_ARGUMENTS
    return {
        kind: [*texts[:most], f"{len(texts) - most:,} more"] if len(texts) > most + 1 else texts
        for kind, texts in lines.items()
    }


def _program_line(program: str, changes: list[Change]) -> str:
    first = changes[0]
    if first.change == REPEATS:
        return f"{program} has {first.new}, not {first.old_runs:,}"
    lead = f"only the {'new' if first.change == ADDED else 'old'} run has"
    if any(PROGRAM in (change.old, change.new) for change in changes):
        return f"{lead} {program}"
    forms = sorted((change.detail for change in changes if change.detail), key=natural_key)
    which = f", with {some(forms, 3)}" if forms else ""
    return f"{lead} {count(len(changes), 'variant')} of {program}{which}"


def _argument_line(program: str, changes: list[Change]) -> str:
    first, names = changes[0], [change.name for change in changes]
    if first.change == SETTING and len(names) > 1:
        name = f"{layers_label(list(map(root_of, names)))} ({count(len(names), 'array')})"
    else:
        name = layers_label(names)
    texts = {ADDED: f"is new, {first.new}", REMOVED: f"is gone, {first.old}"}
    texts[SETTING] = "is now donated" if first.new == DONATED else "is no longer donated"
    text = texts.get(first.change, f"is {first.new}, was {first.old}")
    return f"{name} {text}" + (f" (in {program})" if program else "")
