"""The summary as text for a terminal."""

from __future__ import annotations

from rich.cells import cell_len

from xtrace.base.wording import PHASE_HEADS, duration, percent, printable
from xtrace.reports import Summary, advice
from xtrace.reports.summary import SERIES_HEAD
from xtrace.reports.utilization import PEAK_HEAD
from xtrace_cli.advice_output import print_briefly
from xtrace_cli.terminal import Screen, bar, fit

_BAR_CELLS = 10
_NUMBERS_WIDTH = 9 + 7 + 1
_LEAST_NAME_WIDTH = 34
_LIMIT_WIDTH = 11
_PHASE_WIDTH = 6
_SERIES_WIDTHS = (7, 10, 10, 13, 7)


def print_text(summary: Summary, show_all: bool) -> None:
    screen = Screen()
    screen.facts(summary.facts)
    # Errors come first, because they say how far the numbers below can be trusted.
    screen.findings([finding for finding in summary.findings if finding.severity == "error"])
    if summary.series_cells:
        screen.line()
        _print_series(screen, summary)
    if summary.budget:
        screen.line()
        screen.line((summary.budget_title, "bold"))
        for item in summary.shown_budget:
            screen.paragraph(f"{percent(item.share):>5}{duration(item.time_us):>9}  ", item.text)
    if summary.advice:
        screen.line()
        screen.line((advice.TITLE, "bold"))
        print_briefly(screen, summary.top_advice)
        screen.paragraph("", summary.advice_hint, style="dim")
    screen.findings([finding for finding in summary.findings if finding.severity != "error"])
    if summary.tree.rows:
        screen.line()
        _print_tree(screen, summary)
    screen.notes(summary.notes, show_all)


def _print_series(screen: Screen, summary: Summary) -> None:
    rows = [SERIES_HEAD, *summary.series_cells]
    longest = max(cell_len(printable(name)) for name, *_ in rows)
    width = min(longest, screen.width - sum(_SERIES_WIDTHS))
    for position, (name, *cells) in enumerate(rows):
        numbers = "".join(map(str.rjust, cells, _SERIES_WIDTHS))
        screen.line((fit(name, width) + numbers, "" if position else "bold"))
    screen.paragraph("", summary.series_hint, style="dim")


def _print_tree(screen: Screen, summary: Summary) -> None:
    phases, rows, title = summary.tree.phases, summary.tree.rows, summary.basis.title
    longest = max(2 * len(row.is_last) + cell_len(printable(row.label)) for row in rows)
    wanted = max(longest + 1, len(title) + 1, _LEAST_NAME_WIDTH)
    limit_width = _LIMIT_WIDTH if summary.has_limits else 0
    room = screen.width - _NUMBERS_WIDTH - _PHASE_WIDTH * len(phases) - limit_width
    # The bars only repeat the shares, so they make room for the share of peak.
    cells = _BAR_CELLS if room - _BAR_CELLS >= wanted or not limit_width else _BAR_CELLS // 2
    if limit_width and room - cells < min(longest + 1, _LEAST_NAME_WIDTH):
        cells = 0
    width = max(min(room - cells, wanted), 12)
    heads = "".join(f"{PHASE_HEADS[phase]:>{_PHASE_WIDTH}}" for phase in phases)
    if limit_width:
        heads += PEAK_HEAD.rjust(limit_width - 1)
    screen.line((f"{fit(title, width)}{'time':>9}{'share':>7} {' ' * cells}{heads}", "bold"))
    for row, limit in zip(rows, summary.limits, strict=True):
        node = row.node
        trunk = "".join("  " if last else "│ " for last in row.is_last)
        branch = trunk and trunk[:-2] + ("└ " if row.is_last[-1] else "├ ")
        branch = branch[-(width - 10) :]
        style = "" if node.is_module else "dim"
        split = (percent(share) if share else "" for share in map(row.phase_share, phases))
        screen.line(
            (branch, "dim"),
            (fit(row.label, width - len(branch), kept_start=0.45), style),
            (f"{duration(node.time_us):>9}{percent(node.share, 1):>7} ", style),
            (bar(node.share, cells), style or "cyan"),
            ("".join(f"{text:>{_PHASE_WIDTH}}" for text in split), "dim"),
            (f"{limit.figure:>5}{limit.mark}{limit.resource}", style),
        )
        if row.spread:
            screen.line((f"{trunk}  {row.spread}", "dim"))
    screen.paragraph("", summary.limits_hint, style="dim")
    screen.paragraph("", summary.tree.left_out, style="dim")
