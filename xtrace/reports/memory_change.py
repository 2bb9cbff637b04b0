"""How the peak changed between two runs, and in which modules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xtrace.analysis.memory import Live, footprint
from xtrace.analysis.peaks import ProgramPeak, peaks
from xtrace.base.byte_sizes import size_text
from xtrace.base.rows import Rows
from xtrace.base.tables import MEMORY_DIFF, TABLES
from xtrace.base.wording import count
from xtrace.reports.document import (
    FILL,
    Hint,
    Section,
    TextColumn,
    TextRow,
    TextTable,
)
from xtrace.store.merge.view import View

_COLUMNS = (
    TextColumn("module", "name", FILL, kept_start=0),
    *(TextColumn(head, width=12) for head in ("old", "new", "change", "self")),
)
_MOST_ROWS = 8
_LEAST_SHARE = 0.005  # of the old peak


@dataclass(frozen=True)
class MemoryChange:
    old: ProgramPeak
    new: ProgramPeak
    modules: Rows
    shown: list[tuple[str, ...]]  # the cells of each row that is printed
    left_out: str

    @classmethod
    def of(cls, old: View, new: View, show_all: bool) -> MemoryChange | None:
        """Of the largest program of the new run, and its namesake or else the largest of the old."""
        if not peaks(old) or not peaks(new):
            return None
        after = peaks(new)[0]
        namesakes = [peak for peak in peaks(old) if peak.program.name == after.program.name]
        before = (namesakes or peaks(old))[0]
        table = _table(_by_module(old, before), _by_module(new, after))
        changed = [row for row in table.records() if row["delta_bytes"] or row["self_delta_bytes"]]
        least = _LEAST_SHARE * before.peak_bytes
        large = [row for row in changed if abs(row["self_delta_bytes"]) >= least][:_MOST_ROWS]
        shown = changed if show_all else large
        hidden = sum(bool(row["self_delta_bytes"]) for row in changed) - len(large)
        text = f"Not shown: {count(hidden, 'module')} with smaller changes. --all shows them."
        left_out = text if shown and hidden and not show_all else ""
        return cls(before, after, table, list(map(_cells, shown)), left_out)

    @property
    def delta_bytes(self) -> int:
        return self.new.peak_bytes - self.old.peak_bytes

    @property
    def text(self) -> str:
        names = " and of ".join(dict.fromkeys(side.program.name for side in (self.old, self.new)))
        old, new = size_text(self.old.peak_bytes), size_text(self.new.peak_bytes)
        if not self.delta_bytes:
            return f"{new} at the peak of {names}, as before"
        return f"{old} to {new}, {size_text(self.delta_bytes, signed=True)} at the peak of {names}"

    def section(self) -> Section:
        table = TextTable([TextRow(cells, subject=cells[0]) for cells in self.shown], _COLUMNS)
        return Section("memory", "Memory at the peak", [table, Hint(self.left_out)])

    def record(self) -> dict[str, Any]:
        return {
            "old_program": self.old.program.label,
            "new_program": self.new.program.label,
            "old_peak_bytes": self.old.peak_bytes,
            "new_peak_bytes": self.new.peak_bytes,
            "delta_bytes": self.delta_bytes,
            "modules": self.modules.records(),
        }


def _by_module(view: View, peak: ProgramPeak) -> dict[str, dict[str, Any]]:
    held = footprint(view.merged, peak.program)
    live = Live(peak.program, held, held.replay.peak_point, view.selection)
    rows = Rows.of_columns(TABLES["memory"], live.module_columns())
    return {row["module"]: row for row in rows.records()}


def _table(old: dict[str, dict[str, Any]], new: dict[str, dict[str, Any]]) -> Rows:
    records = []
    absent = {"self_bytes": 0, "total_bytes": 0}
    for module, row in {**old, **new}.items():
        was, now = old.get(module, absent), new.get(module, absent)
        records.append(
            {
                "module": module,
                "depth": row["depth"],
                "old_bytes": was["total_bytes"],
                "new_bytes": now["total_bytes"],
                "delta_bytes": now["total_bytes"] - was["total_bytes"],
                "self_delta_bytes": now["self_bytes"] - was["self_bytes"],
            }
        )
    records.sort(key=lambda row: (-abs(row["self_delta_bytes"]), -abs(row["delta_bytes"])))
    return Rows.of_records(MEMORY_DIFF, records)


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    changes = (size_text(row[name], signed=True) for name in ("delta_bytes", "self_delta_bytes"))
    return (row["module"], size_text(row["old_bytes"]), size_text(row["new_bytes"]), *changes)
