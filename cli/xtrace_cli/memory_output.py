"""The memory report as text for a terminal."""

from __future__ import annotations

from rich.cells import cell_len

from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import percent, printable
from xtrace.reports import Memory, Moment
from xtrace_cli.terminal import Screen, bar, fit

_BAR_CELLS = 10
_SIZE_WIDTH = 11
_NUMBERS_WIDTH = _SIZE_WIDTH + 7 + 1 + _BAR_CELLS


def print_text(report: Memory) -> None:
    screen = Screen()
    screen.facts(report.facts)
    screen.findings([finding for finding in report.findings if finding.severity == "error"])
    if report.peak and report.peak.kinds:
        _print_peak(screen, report.peak)
    screen.findings([finding for finding in report.findings if finding.severity != "error"])
    screen.notes(report.notes)


def _print_peak(screen: Screen, peak: Moment) -> None:
    if peak.headline:
        screen.line()
        screen.paragraph("", peak.headline, style="bold")
    longest = max(2 * len(row.is_last) + cell_len(printable(row.label)) for row in peak.tree)
    room = screen.width - _NUMBERS_WIDTH - 2 - max(len(row.mostly) for row in peak.tree)
    width = max(min(room, max(longest + 1, 24)), 12)
    head = f"{'size':>{_SIZE_WIDTH}}{'share':>7} {'':{_BAR_CELLS}}"
    screen.line()
    screen.line((fit("By kind", width) + head, "bold"))
    for kind in peak.main_kinds:
        screen.line(fit(kind.label, width), *_amount(kind.bytes, kind.share))
    screen.line()
    screen.line((f"{fit('By module', width)}{head}  mostly", "bold"))
    for row in peak.tree:
        trunk = "".join("  " if last else "│ " for last in row.is_last)
        branch = (trunk and trunk[:-2] + ("└ " if row.is_last[-1] else "├ "))[-(width - 10) :]
        name = fit(row.label, width - len(branch), kept_start=0.45)
        screen.line(
            (branch, "dim"), name, *_amount(row.bytes, row.share), (f"  {row.mostly}", "dim")
        )
    screen.paragraph("", peak.left_out, style="dim")
    screen.line()
    _print_buffers(screen, peak)


def _amount(size: int, share: float) -> tuple[str, tuple[str, str]]:
    figures = f"{size_text(size):>{_SIZE_WIDTH}}{percent(share, 1):>7} "
    return figures, (bar(share, _BAR_CELLS), "cyan")


def _print_buffers(screen: Screen, peak: Moment) -> None:
    screen.line(("Largest buffers", "bold"))
    shape_width = min(max(cell_len(printable(alike.shape)) for alike in peak.largest), 32)
    kind_width = max(len(alike.first.kind) for alike in peak.largest)
    room = max(screen.width - _SIZE_WIDTH - shape_width - kind_width - 6, 12)
    for alike in peak.largest:
        screen.line(
            f"{size_text(alike.bytes):>{_SIZE_WIDTH}}  {fit(alike.shape, shape_width)}  ",
            f"{alike.first.kind:{kind_width}}  {fit(alike.first.module, room, kept_start=0)}",
        )
        indent = " " * (_SIZE_WIDTH + 2)
        screen.line(indent, (fit(alike.detail, screen.width - len(indent), kept_start=0.4), "dim"))
    screen.paragraph("", peak.other_buffers, style="dim")
