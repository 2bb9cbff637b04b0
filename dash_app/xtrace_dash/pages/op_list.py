"""Which ops the card Ops lists: the chosen module's, or those of a line or a piece of advice."""

from __future__ import annotations

from typing import Any, NamedTuple

from xtrace.base.rows import Rows
from xtrace.base.wording import file_and_line, printable
from xtrace_dash import widgets
from xtrace_dash.query import Query, position
from xtrace_dash.run import Run

ALL = {"line": "", "advice": ""}


class OpList(NamedTuple):
    title: str
    rows: Rows  # the heaviest first, or without times in the order of their programs
    size: int  # of which `rows` may be only the first
    tools: list[Any]


def chosen(run: Run, query: Query, most: int | None = None) -> OpList:
    trace = run.within(query.filters, query.node)
    breakdown, tools = trace.breakdown(), [widgets.csv("module_ops")]
    if (piece := position(query.advice)) is not None:
        whole = run.select(query.filters)
        codes = whole.rows("advice")["code"][piece : piece + 1]
        title = f"Ops of {codes[0] if len(codes) else 'advice that this run lacks'}"
        rows = whole.breakdown().ops_of_advice(piece)
    elif query.line:
        title, rows = f"Ops of {file_and_line(query.line)}", breakdown.ops_of_line(query.line)
    elif most and run.has_times:
        return OpList("Ops", breakdown.heaviest_ops(most), breakdown.op_count, tools)
    else:
        rows = breakdown.ops if run.has_times else trace.rows("ops")
        return OpList("Ops", rows, len(rows), tools)
    tools.insert(0, widgets.action("All ops", ALL, className="button small"))
    return OpList(printable(title), rows.head(most or len(rows)), len(rows), tools)
