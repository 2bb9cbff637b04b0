"""A comparison of two runs as text for a terminal."""

from __future__ import annotations

from xtrace.reports import Comparison
from xtrace.reports.comparison import CHANGES_HEAD, NO_CHANGE
from xtrace.reports.memory_change import MEMORY_HEAD, MEMORY_TITLE, MemoryChange
from xtrace_cli.terminal import Screen, fit

_CELL = 10
_SIZE_CELL = 12
_STYLES = {"slower": "red", "added": "red", "faster": "green", "removed": "green"}


def print_text(comparison: Comparison) -> None:
    screen = Screen()
    screen.facts(comparison.facts)
    screen.line()
    width = screen.width - _CELL * len(CHANGES_HEAD)
    head = fit(comparison.title, width) + "".join(text.rjust(_CELL) for text in CHANGES_HEAD)
    screen.line((head, "bold") if comparison.shown else NO_CHANGE)
    for module, status, cells in comparison.shown:
        old, new, change, own_change, where = (text.rjust(_CELL) for text in cells)
        changes = (change + own_change, _STYLES.get(status, "dim"))
        screen.line(fit(module, width, kept_start=0), old, new, changes, (where, "dim"))
    screen.paragraph("", comparison.left_out, style="dim")
    if comparison.memory and comparison.memory.shown:
        _print_memory(screen, comparison.memory)
    for name, side in comparison.sides.items():
        screen.findings(side.findings, f" ({name})")
    screen.notes(comparison.notes)


def _print_memory(screen: Screen, memory: MemoryChange) -> None:
    width = screen.width - _SIZE_CELL * len(MEMORY_HEAD)
    screen.line()
    head = "".join(text.rjust(_SIZE_CELL) for text in MEMORY_HEAD)
    screen.line((fit(MEMORY_TITLE, width) + head, "bold"))
    for module, *cells in memory.shown:
        screen.line(fit(module, width, kept_start=0), *(text.rjust(_SIZE_CELL) for text in cells))
    screen.paragraph("", memory.left_out, style="dim")
