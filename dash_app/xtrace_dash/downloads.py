"""The tables that a tab can download, and what their files are called."""

from __future__ import annotations

import re

import xtrace
from xtrace import XtraceError
from xtrace.base.rows import Rows
from xtrace_dash.library import Library
from xtrace_dash.pages import op_list
from xtrace_dash.pages.memory import moment_of
from xtrace_dash.query import Query

_OF_TWO_RUNS = ("diff", "changes", "memory_diff")
_OF_A_POINT = ("live_modules", "live_buffers")
# Besides the run and the filters, the parts of the address that a table depends on.
_DEPENDS_ON = {
    **dict.fromkeys(_OF_A_POINT, ("at",)),
    "op": ("op",),
    "module_ops": ("node", "line", "advice"),
    "source_lines": ("node",),
}
_LONGEST_PART = 48
_LONGEST_NAME = 200


def table(library: Library, query: Query, name: str) -> Rows:
    """The very table that the card of this name is drawn from."""
    run = library.run(query.run)
    trace = run.select(query.filters)
    if name in _OF_TWO_RUNS:
        return _of_two_runs(library, query, name)
    if name in _OF_A_POINT:
        moment = moment_of(trace.memory_report(), query)
        return moment.modules if name == "live_modules" else moment.buffers
    if name == "op":
        return trace.op(query.op, query.op_program or None).table
    if name == "module_ops":
        return op_list.chosen(run, query).rows
    if name == "source_lines":
        return run.within(query.filters, query.node).breakdown().lines
    if name == "modules" and run.has_times:
        return trace.breakdown().modules
    if name == "core_modules" and run.has_times:
        return trace.breakdown().core_modules
    return trace.rows(name)


def file_name(library: Library, query: Query, name: str) -> str:
    """Such as `ops-2026_01_02_10_00_00-phase_forward.csv`."""
    parts = [name, library.label(library.resolve(query.run))]
    if name in _OF_TWO_RUNS:
        parts += ["from", library.label(library.resolve(library.base_of(query.run, query.base)))]
    settings = query.filters._asdict() | {
        key: getattr(query, key) for key in _DEPENDS_ON.get(name, ())
    }
    parts += [f"{key} {value[-_LONGEST_PART:]}" for key, value in settings.items() if value]
    plain = (re.sub(r"[^\w.,-]+", "_", part, flags=re.ASCII).strip("_.") for part in parts)
    return f"{'-'.join(plain)[:_LONGEST_NAME]}.csv"


def _of_two_runs(library: Library, query: Query, name: str) -> Rows:
    base = library.base_of(query.run, query.base)
    if not base:
        raise XtraceError("There is no run to compare with. Start with --compare PATH.")
    old, new = (library.run(each).select(query.filters) for each in (base, query.run))
    if name == "changes":
        return xtrace.program_changes(old, new).table
    comparison = xtrace.compare(old, new)
    if name == "diff":
        return comparison.modules
    if comparison.memory is None:
        raise XtraceError("One of the runs has no peak. Its Memory view says why.")
    return comparison.memory.modules
