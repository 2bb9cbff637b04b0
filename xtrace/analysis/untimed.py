"""The tables of programs without times: what they hold, with all that is measured unknown."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from xtrace.analysis import traffic
from xtrace.analysis.efficiency import cost_sources
from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.members import forms
from xtrace.analysis.peaks import peak_columns
from xtrace.base.arrays import MISSING, Ints, distinct
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES, Column
from xtrace.store.merge.view import View
from xtrace.store.reduce.op_table import OpTable

_TEXTS = ("op", "category", "name", "module", "phase", "source")


def modules(view: View) -> Rows:
    """Those with the most ops come first."""
    tree = hierarchy(view)
    held = tree.total(view.op_mask.astype(np.int64))
    rows = tree.tree_order(np.flatnonzero(held), held)
    return _table("modules", {"module": tree.paths_of(rows), "depth": tree.depth[rows]})


def ops(view: View) -> Rows:
    return ops_at(view, np.flatnonzero(view.op_mask))


def ops_at(view: View, rows: Ints) -> Rows:
    listed = view.merged.ops.take(rows)
    facts = {name: getattr(listed, name) for name in ("inferred", "shared", "flops", "bytes")}
    facts["cost_source"] = cost_sources(view)[rows]
    return _table("ops", {**_labels(listed), **forms(view.merged, listed), **facts})


def lines(view: View) -> Rows:
    known = view.merged.ops
    rows = np.flatnonzero(view.op_mask & known.source.where(bool))
    line, first = distinct(known.source.codes[rows], known.function.codes[rows])
    held = np.bincount(line, minlength=len(first))
    columns = {
        "source": known.source.take(rows[first]).tolist(),
        "function": [name or None for name in known.function.take(rows[first]).tolist()],
        "ops": held,
    }
    return _table("lines", columns).take(np.argsort(-held, kind="stable"))


def programs(view: View) -> Rows:
    """Likewise, the largest first."""
    keys = view.merged.ops.program.take(np.flatnonzero(view.op_mask))
    order = np.argsort(-np.bincount(keys.codes), kind="stable")
    listed = [keys.values[row] for row in order.tolist()]
    sizes = {
        name: [peak_columns(view, key)[name] for key in listed]
        for name in ("peak_bytes", "allocated_bytes")
    }
    return _table("programs", {"program": [key.label for key in listed], **sizes})


def collectives(view: View) -> Rows:
    known = view.merged.ops
    is_start = known.collective.where(lambda fact: fact and not fact.is_done)
    listed = known.take(np.flatnonzero(view.op_mask & is_start))
    facts = [fact for fact in listed.collective.tolist() if fact]
    columns = {
        **_labels(listed),
        "kind": [fact.kind for fact in facts],
        "bytes": [fact.bytes for fact in facts],
        "group_size": [fact.groups.size if fact.groups else None for fact in facts],
        "groups": [traffic.pattern(fact.groups) for fact in facts],
        "link": list(map(traffic.link, facts)),
    }
    return _table("collectives", columns)


BY_NAME: dict[str, Callable[[View], Rows]] = {
    table.__name__: table for table in (modules, ops, lines, programs, collectives)
}


def _labels(listed: OpTable) -> dict[str, list[str]]:
    columns = {text: getattr(listed, text).tolist() for text in _TEXTS}
    return {"program": listed.program.map(lambda key: key.label).tolist(), **columns}


def _table(name: str, known: Mapping[str, Any]) -> Rows:
    """Counts of executions, which a capture always knows, can be missing here too."""
    table, size = TABLES[name], len(next(iter(known.values())))
    columns = tuple(
        column._replace(optional=True)
        if column.unit == "integer" and column.name not in known
        else column
        for column in table.columns
    )
    unknown = {column.name.removesuffix("_us"): _unknown(column, size) for column in columns}
    return Rows.of_columns(table._replace(columns=columns), {**unknown, **known})


def _unknown(column: Column, size: int) -> Any:
    if column.unit == "text":
        return [None] * size
    if column.unit == "flag":
        return np.zeros(size, bool)
    return np.full(size, MISSING if column.unit == "integer" else np.nan)
