"""Fits a table or a tree to the width of a terminal."""

from __future__ import annotations

from rich.cells import cell_len, set_cell_size

from xtrace.base.wording import printable
from xtrace.reports.document import TextColumn, TextRow, TextTable
from xtrace.reports.printers.screen import Screen

_BAR_CELLS = 10
_ROOMY_NAME, _NARROWEST_NAME = 34, 12
_KEPT_OF_A_NAME = 10  # however deep it lies in a tree
_KEPT_START_OF_CAPTION = 0.4


def print_table(screen: Screen, whole: TextTable) -> None:
    table = whole._replace(rows=whole.rows[: whole.most_rows])
    gaps = [_gap(at, column) for at, column in enumerate(table.columns)]
    widths = _widths(table, screen.width - len("".join(gaps)))
    if table.needs_heads:
        heads = (
            g + _set(c.head, c, w) for g, c, w in zip(gaps, table.columns, widths, strict=True)
        )
        screen.line(("".join(heads), "strong"))
    for row in table.rows:
        _print_row(screen, table, row, gaps, widths)
    screen.rest(len(whole.rows) - len(table.rows), table.noun)


def _gap(position: int, column: TextColumn) -> str:
    """Before a column. That of numbers is a part of their width."""
    return "" if position == 0 else {"number": "", "bar": " "}.get(column.kind, "  ")


def _widths(table: TextTable, room: int) -> list[int]:
    """Bars only repeat a share, so they give way first. Then the widest names are cut."""
    columns, name = table.columns, table.name_position
    needed = [_needed(table, at) for at in range(len(columns))]
    widths = [max(need, column.width) for need, column in zip(needed, columns, strict=True)]
    for bar in (at for at, column in enumerate(columns) if column.kind == "bar"):
        for wanted, cells in ((widths[name], _BAR_CELLS // 2), (needed[name], 0)):
            if room - sum(widths) + widths[name] < min(wanted, _ROOMY_NAME):
                widths[bar] = max(cells, columns[bar].width)
    cut = [at for at, column in enumerate(columns) if column.kept_start is not None]
    for at in cut:
        widths[at] = min(widths[at], room)
    while cut and sum(widths) > room:
        widest = max(cut, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_NAME:
            break
        widths[widest] -= 1
    return widths


def _needed(table: TextTable, position: int) -> int:
    column, following = table.columns[position], table.columns[position + 1 : position + 2]
    if column.kind in ("bar", "prose"):
        return _BAR_CELLS if column.kind == "bar" else 0
    indent = 2 * (position == table.name_position)
    lengths = [indent * len(r.is_last) + cell_len(printable(r.text(position))) for r in table.rows]
    longest = max([*lengths, cell_len(printable(column.head)) if table.needs_heads else 0])
    return longest + any(each.kind == "number" for each in (column, *following))


def _print_row(
    screen: Screen, table: TextTable, row: TextRow, gaps: list[str], widths: list[int]
) -> None:
    trunk = "".join("  " if is_last else "│ " for is_last in row.is_last)
    parts: list[tuple[str, str]] = []
    before_caption = ""
    for at, (column, gap, width) in enumerate(zip(table.columns, gaps, widths, strict=True)):
        tone = table.tone(row, at)
        parts.append((gap, ""))
        if at == table.name_position:
            before_caption = " " * len("".join(text for text, _ in parts)) or f"{trunk}  "
            branch = trunk and trunk[:-2] + ("└ " if row.is_last[-1] else "├ ")
            if column.kept_start is not None:
                branch = branch[-max(width - _KEPT_OF_A_NAME, 2) :]
            parts.append((branch, "aside"))
            width -= len(branch)
        if column.kind == "prose":
            screen.paragraph("".join(text for text, _ in parts), row.text(at), tone=tone)
            break
        if column.kind == "bar":
            parts.append((_bar(row.share(at), width), tone or "tint"))
        else:
            parts.append((_set(row.text(at), column, width), tone))
    else:
        screen.line(*parts)
    if row.caption:
        room = max(screen.width - len(before_caption), _NARROWEST_NAME)
        screen.line((before_caption + _fit(row.caption, room, _KEPT_START_OF_CAPTION), "aside"))
    for line in row.lines:
        screen.paragraph("  - ", line, "aside", "tint")


def _set(text: str, column: TextColumn, width: int) -> str:
    if column.kind == "number":
        return text.rjust(width)
    return _fit(text, width, column.kept_start or 0) if column.kind != "prose" else text


def _bar(share: float, cells: int) -> str:
    full, half = divmod(round(2 * cells * share), 2)
    return ("█" * full + "▌" * half).ljust(cells)


def _fit(text: str, width: int, kept_start: float) -> str:
    """Pads or cuts to `width` cells. `kept_start` is the share of them that comes before the cut."""
    text = printable(text)
    if cell_len(text) > width:
        start = set_cell_size(text, round((width - 1) * kept_start))
        text = f"{start}…{set_cell_size(text[::-1], width - 1 - cell_len(start))[::-1]}"
    return text + " " * (width - cell_len(text))
