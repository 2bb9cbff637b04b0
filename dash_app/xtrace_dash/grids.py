"""Sortable tables. Rows travel as numbers, and `assets/grids.js` formats them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from dash_ag_grid import AgGrid

from xtrace.base.rows import Rows
from xtrace.base.wording import printable
from xtrace.plots.colours import module_colour

_MOST_BYTES = 1_000_000
_BYTES_PER_CELL = 24
_FRAME_PIXELS = 14  # a card's border and a scroll bar
_LETTER_PIXELS = 7
_WIDEST_NAME_PIXELS, _WIDEST_SHAPE_PIXELS = 240, 360
_LONGEST_TEXT, _LONGEST_OP = 300, 4000
# What a renderer reads besides its own field.
_NEEDS = {"op": ("op", "program"), "what": ("category", "shape")}
_FORMATS = ("time", "change", "percent", "integer", "id", "bytes", "size", "flops", "bandwidth")
_RENDERERS = {
    "tree": "TreeName",
    "module": "ModuleName",
    "share": "ShareBar",
    "phase": "PhaseName",
    "status": "Status",
    "source": "Path",
    "line": "Line",
    "op": "OpName",
    "what": "What",
}


class Column(NamedTuple):
    field: str
    title: str
    kind: str = "text"  # or "shape", or one of _FORMATS or _RENDERERS
    width: int = 76  # the least; columns of text grow
    about: str = ""


WHAT = Column("kind", "What", "what", 200, "What the op does, and the shape of its result")


def affordable_rows(table: Rows, columns: int) -> int:
    """How many rows of a table with a `module` column keep the reply small."""
    lengths = sorted(map(len, table["module"])) or [0]
    return int(
        _MOST_BYTES / (_BYTES_PER_CELL * (columns + 6) + 1.2 * lengths[len(lengths) * 9 // 10])
    )


def known(table: Rows, columns: Sequence[Column]) -> list[Column]:
    """Without the columns of numbers in which nothing is known."""
    return [column for column in columns if not np.isnan(table[column.field]).all()]


def room(table: AgGrid) -> dict[str, str]:
    """The style of a card in which no column of this table is cut, if the window allows."""
    needed = _FRAME_PIXELS + sum(column["minWidth"] for column in vars(table)["columnDefs"])
    return {"minWidth": f"min({needed}px, 100vw - 32px)"}


def grid(
    name: str,
    table: Rows,
    columns: Sequence[Column],
    extra: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    **props: Any,
) -> AgGrid:
    """`extra` are fields that have no column, but that a renderer reads."""
    needed = (field for column in columns for field in _NEEDS.get(column.kind, ()))
    wanted = dict.fromkeys([*(column.field for column in columns), *extra, *needed])
    rows: Any = table.only([field for field in wanted if field in table.names]).records()
    for row in rows:
        op = row.get("op", "")
        for field, value in row.items():
            if isinstance(value, float):
                row[field] = float(f"{value:.6g}")
            elif isinstance(value, str) and field != "module":
                row[field] = printable(value[:_LONGEST_TEXT])
        if op != row.get("op", ""):  # its link needs the name as the capture has it
            row["exact_op"] = op[:_LONGEST_OP]
        if "module" in row:
            row["colour"] = module_colour(row["module"])
    return AgGrid(
        id=name,
        rowData=rows,
        columnDefs=[_definition(_widened(column, rows)) for column in columns],
        defaultColDef={"sortable": True, "resizable": True, "suppressMovable": True},
        dashGridOptions={
            "theme": {"function": "xtraceTheme(themeQuartz)"},
            "rowHeight": 24,
            "headerHeight": 26,
            "rowBuffer": 4,
            "animateRows": False,
            "suppressContentVisibilityAuto": True,  # or a table below the fold stays blank
            "enableCellTextSelection": True,
            "enableBrowserTooltips": True,
            "suppressFieldDotNotation": True,
            **(options or {}),
        },
        style={"height": "100%", "width": "100%"},
        **props,
    )


def _widened(column: Column, rows: list[dict[str, Any]]) -> Column:
    """A file's name, a tree's names and a shape are of no use unless they are whole."""
    if column.kind not in ("source", "line", "tree", "shape"):
        return column
    names = [(row[column.field] or "").rpartition("/")[2] for row in rows]
    needed = [_LETTER_PIXELS * (len(name) + 2) for name in names]
    if column.kind == "tree":
        needed = [own + 30 + 11 * row["depth"] for own, row in zip(needed, rows, strict=True)]
    most = _WIDEST_SHAPE_PIXELS if column.kind == "shape" else _WIDEST_NAME_PIXELS
    return column._replace(width=max(column.width, min(max(needed, default=0), most)))


def _definition(column: Column) -> dict[str, Any]:
    found: dict[str, Any] = {
        "field": column.field,
        "headerName": column.title,
        "headerTooltip": column.about or column.title,
        "cellDataType": False,
        "minWidth": column.width,
        "width": column.width,
    }
    if column.kind in _RENDERERS:
        found["cellRenderer"] = _RENDERERS[column.kind]
    if column.kind in _FORMATS:
        found["valueFormatter"] = {"function": f"xtraceFormat('{column.kind}', params.value)"}
        found["type"] = "rightAligned"
        found["cellClass"] = ["ag-right-aligned-cell", "number"]
        found["cellClassRules"] = {} if column.kind == "id" else {"faint": "!params.value"}
        if column.kind == "change":
            found["cellClassRules"] |= {
                "slower": "params.value > 0 && params.data.status != 'unchanged'",
                "faster": "params.value < 0 && params.data.status != 'unchanged'",
            }
    if column.kind in (*_FORMATS, "share"):
        found["sortingOrder"] = ["desc", "asc", None]
    if column.kind == "share":
        found |= {"flex": column.width, "maxWidth": 220}
    if column.kind in ("text", "shape", "tree", "module", "source", "line", "op"):
        found |= {"flex": column.width, "tooltipField": column.field}
    if column.kind == "module":  # whose levels tell the rows apart
        found["flex"] = 2 * column.width
    if column.kind == "what":
        found["flex"] = column.width
    return found
