"""The card of all runs in the Compare view. It reads every run, so it waits to be asked."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dash import html

import xtrace
from xtrace import Trace, XtraceError
from xtrace.plots import history_figure
from xtrace_dash import cards, widgets
from xtrace_dash.library import Library
from xtrace_dash.query import Query

_LEAST_RUNS, _MOST_RUNS = 3, 40


def history(library: Library, query: Query) -> list[Any]:
    names = library.names[:_MOST_RUNS][::-1]
    if len(names) < _LEAST_RUNS:
        return []
    which = f"{'all' if len(names) == len(library.names) else 'the newest'} {len(names)} runs"
    if not query.history:
        return [widgets.action(f"History of {which}", {"history": "1"}, className="button small")]

    def traces() -> Iterator[Trace]:
        for name in names:
            with suppress(XtraceError):  # the list of runs marks it, or the filters do not fit it
                yield library.run(name).select(query.filters)

    report = xtrace.history(traces())
    blocks = [block for section in report.document() for block in section.blocks]
    body = [widgets.graph(history_figure.runs(report.table)), html.Div(cards.body(blocks))]
    close = widgets.action("Close", {"history": ""}, className="button small")
    return [widgets.card("History", body, f"{which}, the oldest first", close, area="text history")]
