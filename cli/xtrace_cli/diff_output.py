"""A comparison of two runs as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterable

from xtrace.reports import Comparison
from xtrace.reports.comparison import CHANGES_HEAD, NO_CHANGE
from xtrace.reports.comparison_advice import AdviceChange
from xtrace.reports.memory_change import MEMORY_HEAD, MEMORY_TITLE, MemoryChange
from xtrace_cli.terminal import Screen, fit

_CELL = 10
_SIZE_CELL = 12
_STYLES = {"slower": "red", "added": "red", "faster": "green", "removed": "green"}


def print_text(comparison: Comparison, show_all: bool) -> None:
    screen = Screen()
    screen.facts(comparison.facts)
    if comparison.has_times:
        _print_times(screen, comparison)
    _print_other_changes(screen, comparison)
    if comparison.memory and comparison.memory.shown:
        _print_memory(screen, comparison.memory)
    if comparison.advice:
        _print_advice(screen, comparison.advice)
    for name, side in comparison.sides.items():
        screen.findings(side.findings, f" ({name})")
    screen.notes(comparison.notes, show_all)


def _print_times(screen: Screen, comparison: Comparison) -> None:
    screen.line()
    width = screen.width - _CELL * len(CHANGES_HEAD)
    head = fit(comparison.title, width) + "".join(text.rjust(_CELL) for text in CHANGES_HEAD)
    screen.line((head, "bold") if comparison.shown else NO_CHANGE)
    for module, status, cells in comparison.shown:
        old, new, change, own_change, where = (text.rjust(_CELL) for text in cells)
        changes = (change + own_change, _STYLES.get(status, "dim"))
        screen.line(fit(module, width, kept_start=0), old, new, changes, (where, "dim"))
        _print_lines(screen, comparison.programs.under.get(module, ()))
    screen.paragraph("", comparison.programs.same_ops_remark)
    screen.paragraph("", comparison.left_out, style="dim")


def _print_other_changes(screen: Screen, comparison: Comparison) -> None:
    if others := comparison.other_changes:
        screen.line()
        screen.line((comparison.other_changes_title, "bold"))
    for title, time, lines in others:
        width = screen.width - len(time) - 1
        screen.line(fit(title, width, kept_start=0), " ", (time, "dim"))
        _print_lines(screen, lines)
    screen.paragraph("", comparison.programs.left_out, style="dim")


def _print_lines(screen: Screen, lines: Iterable[str]) -> None:
    for line in lines:
        screen.paragraph("  - ", line, "dim", "cyan")


def _print_advice(screen: Screen, advice: AdviceChange) -> None:
    if advice.lines:
        screen.line()
    for line in advice.lines:
        screen.paragraph(f"{line.lead}: ", line.title, "bold yellow" if line.is_new else "green")
        screen.paragraph("  ", line.message)
        screen.paragraph("  Fix: ", line.remedy, "dim", "dim")
    screen.paragraph("", advice.left_out, style="dim")


def _print_memory(screen: Screen, memory: MemoryChange) -> None:
    width = screen.width - _SIZE_CELL * len(MEMORY_HEAD)
    screen.line()
    head = "".join(text.rjust(_SIZE_CELL) for text in MEMORY_HEAD)
    screen.line((fit(MEMORY_TITLE, width) + head, "bold"))
    for module, *cells in memory.shown:
        screen.line(fit(module, width, kept_start=0), *(text.rjust(_SIZE_CELL) for text in cells))
    screen.paragraph("", memory.left_out, style="dim")
