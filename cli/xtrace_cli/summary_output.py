"""The summary as text for a terminal, and as Markdown."""

from __future__ import annotations

import math

from rich.cells import cell_len

from xtrace.reports.summary import Summary
from xtrace.reports.tabular import markdown_table, markdown_text
from xtrace.reports.tree import Row
from xtrace.wording import count, duration, percent, printable
from xtrace_cli.terminal import Screen, findings_markdown, fit

_PHASE_HEADS = ("fwd", "bwd", "remat")
_BAR_CELLS = 10
_NUMBERS_WIDTH = 9 + 7 + 1 + _BAR_CELLS
_PHASE_WIDTH = 6


def print_text(summary: Summary) -> None:
    screen = Screen()
    screen.facts(summary.facts)
    # Errors come first, because they say how far the numbers below can be trusted.
    screen.findings([finding for finding in summary.findings if finding.severity == "error"])
    if summary.highlights:
        screen.line()
        screen.line((summary.highlights_title, "bold"))
        for item in summary.highlights:
            screen.paragraph(f"{percent(item.share):>5}{duration(item.cost_us):>9}  ", item.text)
    if summary.tree.rows:
        screen.line()
        _print_tree(screen, summary)
    screen.findings([finding for finding in summary.findings if finding.severity != "error"])
    screen.notes(summary.notes)


def _phases(summary: Summary) -> list[int]:
    """The phases that occur, and so get a column."""
    rows = [row for row in summary.tree.rows if row.phases]
    return [phase for phase in range(len(_PHASE_HEADS)) if any(row.phases[phase] for row in rows)]


def _split(row: Row, phases: list[int]) -> list[str]:
    return [percent(row.phases[p]) if row.phases and row.phases[p] else "" for p in phases]


def _label(row: Row) -> str:
    if row.members:
        return f"{row.name} \N{MULTIPLICATION SIGN}{len(row.members)}"
    return f"{row.name} ops" if row.is_category else row.name


def _spread(row: Row) -> str:
    least, most = duration(min(row.members)), duration(max(row.members))
    return f"{least} each" if least == most else f"{least} to {most} each"


def _folded(summary: Summary) -> str:
    tree = summary.tree
    return (
        f"Folded into their parents: {count(tree.hidden_modules, 'module')} with "
        f"{percent(tree.hidden_share, 1)} of the time. --all shows them."
    )


def _print_tree(screen: Screen, summary: Summary) -> None:
    phases, rows = _phases(summary), summary.tree.rows
    longest = max(2 * len(row.is_last) + cell_len(printable(_label(row))) for row in rows)
    room = screen.width - _NUMBERS_WIDTH - _PHASE_WIDTH * len(phases)
    width = max(min(room, max(longest + 1, 34)), 12)
    heads = "".join(f"{_PHASE_HEADS[phase]:>{_PHASE_WIDTH}}" for phase in phases)
    head = f"{fit(summary.tree_title, width)}{'time':>9}{'share':>7} {'':{_BAR_CELLS}}{heads}"
    screen.line((head, "bold"))
    for row in rows:
        trunk = "".join("  " if last else "│ " for last in row.is_last)
        branch = (trunk[:-2] + ("└ " if row.is_last[-1] else "├ ") if trunk else "")[
            -(width - 10) :
        ]
        style = "dim" if row.is_category else ""
        halves = 0 if math.isnan(row.share) else round(2 * _BAR_CELLS * row.share)
        bar = "█" * (halves // 2) + "▌" * (halves % 2)
        screen.line(
            (branch, "dim"),
            (fit(_label(row), width - len(branch), kept_start=0.45), style),
            (f"{duration(row.time_us):>9}{percent(row.share, 1):>7} ", style),
            (f"{bar:{_BAR_CELLS}}", style or "cyan"),
            ("".join(f"{text:>{_PHASE_WIDTH}}" for text in _split(row, phases)), "dim"),
        )
        if row.members:
            screen.line((f"{trunk}  {_spread(row)}", "dim"))
    if summary.tree.hidden_modules:
        screen.paragraph("", _folded(summary), style="dim")


def markdown(summary: Summary) -> str:
    blocks = ["\n".join(f"- **{label}:** {markdown_text(text)}" for label, text in summary.facts)]
    if summary.findings:
        blocks += ["### Findings", "\n".join(findings_markdown(summary.findings))]
    if summary.highlights:
        items = (
            f"- {markdown_text(f'{percent(item.share)}, {duration(item.cost_us)}: {item.text}')}"
            for item in summary.highlights
        )
        blocks += [f"### {summary.highlights_title}", "\n".join(items)]
    if summary.tree.rows:
        phases = _phases(summary)
        head = ["module", "time", "share", *(_PHASE_HEADS[phase] for phase in phases)]
        rows = (
            [
                "&emsp;" * len(row.is_last)
                + markdown_text(_label(row) + (f" ({_spread(row)})" if row.members else "")),
                *map(
                    markdown_text,
                    (duration(row.time_us), percent(row.share, 1), *_split(row, phases)),
                ),
            ]
            for row in summary.tree.rows
        )
        right = [False] + [True] * (len(head) - 1)
        blocks += [f"### {summary.tree_title}", markdown_table(head, rows, right)]
        blocks += [markdown_text(_folded(summary))] * bool(summary.tree.hidden_modules)
    return "\n\n".join([*blocks, *(f"Note: {markdown_text(note)}" for note in summary.notes)])
