"""How the peak changed between two runs, and in which modules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from xtrace.analysis.hierarchy import Hierarchy
from xtrace.base.arrays import ints
from xtrace.base.byte_sizes import size_text
from xtrace.base.interned import Interned
from xtrace.base.rows import Rows
from xtrace.base.tables import MEMORY_DIFF
from xtrace.base.wording import count
from xtrace.inputs.figures import Peak
from xtrace.reports.comparison_sides import Side
from xtrace.reports.document import (
    FILL,
    Hint,
    Section,
    TextColumn,
    TextRow,
    TextTable,
)

_COLUMNS = (
    TextColumn("module", "name", FILL, kept_start=0),
    *(TextColumn(head, width=12) for head in ("old", "new", "change", "self")),
)
_MOST_ROWS = 4
_LEAST_SHARE = 0.005  # of the old peak


@dataclass(frozen=True)
class MemoryChange:
    old: Peak
    new: Peak
    modules: Rows
    shown: list[tuple[str, ...]]  # the cells of each row that is printed
    left_out: str

    @classmethod
    def of(cls, old: Side, new: Side, show_all: bool) -> MemoryChange | None:
        """Compares the new run's largest program with its namesake, or with the old run's largest."""
        if not old.figures.peaks or not new.figures.peaks:
            return None
        after = new.figures.peaks[0]
        namesakes = [peak for peak in old.figures.peaks if peak.program == after.program]
        before = (namesakes or old.figures.peaks)[0]
        was, now = old.memory(before), new.memory(after)
        table = _table({}, {}) if was is None or now is None else _table(was, now)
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
        names = " and of ".join(dict.fromkeys(side.program for side in (self.old, self.new)))
        old, new = size_text(self.old.peak_bytes), size_text(self.new.peak_bytes)
        if not self.delta_bytes:
            return f"{new} at the peak of {names}, as before"
        return f"{old} to {new}, {size_text(self.delta_bytes, signed=True)} at the peak of {names}"

    def section(self) -> Section:
        table = TextTable([TextRow(cells, subject=cells[0]) for cells in self.shown], _COLUMNS)
        return Section("memory", "Memory at the peak", [table, Hint(self.left_out)])

    def record(self) -> dict[str, Any]:
        return {
            "old_program": self.old.label,
            "new_program": self.new.label,
            "old_peak_bytes": self.old.peak_bytes,
            "new_peak_bytes": self.new.peak_bytes,
            "delta_bytes": self.delta_bytes,
            "modules": self.modules.records(),
        }


def _table(old: dict[str, int], new: dict[str, int]) -> Rows:
    """From each module's own bytes."""
    tree = Hierarchy(Interned.of(sorted(old.keys() | new.keys())))
    own = [ints(side.get(path, 0) for path in tree.paths) for side in (old, new)]
    was, now = map(tree.with_submodules, own)
    columns = {
        "module": tree.paths,
        "depth": tree.depth,
        "old_bytes": was,
        "new_bytes": now,
        "delta_bytes": now - was,
        "self_delta_bytes": own[1] - own[0],
    }
    order = np.lexsort((-abs(now - was), -abs(own[1] - own[0])))
    return Rows.as_declared(MEMORY_DIFF, columns).take(order)


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    changes = (size_text(row[name], signed=True) for name in ("delta_bytes", "self_delta_bytes"))
    return (row["module"], size_text(row["old_bytes"]), size_text(row["new_bytes"]), *changes)
