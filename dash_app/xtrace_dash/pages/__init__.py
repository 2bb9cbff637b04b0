"""The views. Each is a function from the runs and a tab's query to components."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xtrace_dash.library import Library
from xtrace_dash.pages import compare, cores, memory, modules, overview, timeline
from xtrace_dash.query import Query

PAGES: dict[str, Callable[[Library, Query], Any]] = {
    "overview": overview.page,
    "modules": modules.page,
    "timeline": timeline.page,
    "cores": cores.page,
    "compare": compare.page,
    "memory": memory.page,
}
