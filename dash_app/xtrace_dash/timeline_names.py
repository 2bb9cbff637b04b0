"""The names that a window of the timeline comes with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from xtrace.api.timelines import OP, Boxes, Built, Name, NameTable, Timelines
from xtrace.base.arrays import Ints, ints, join
from xtrace.base.interned import Interned
from xtrace.base.wording import printable, shorten
from xtrace.plots.colours import module_colour
from xtrace.plots.timeline_figure import span_colour
from xtrace.reports import PHASES

MOST_NAMES = 2500  # of ops and modules; far more than have room for a label
_colours: WeakKeyDictionary[NameTable, Interned[str]] = WeakKeyDictionary()


class WindowNames:
    """An entry is a label, a module, a colour, whether it is a collective, and a phase.

    Past `MOST_NAMES`, the ops and modules that take least room share entries without label and
    module. The page asks for those when the pointer rests on one.
    """

    def __init__(
        self, timelines: Timelines, built: Sequence[Built], windows: Sequence[Mapping[int, Boxes]]
    ) -> None:
        self._timelines, self._table = timelines, timelines.name_table
        self._others: dict[tuple[str, Name], int] = {}
        rows, lengths = [], []
        for one, lanes in zip(built, windows, strict=True):
            for position, boxes in lanes.items():
                if (own := self._rows(one, position, boxes)) is not None:
                    rows.append(own)
                    lengths.append(boxes.length)
        used, of_box = np.unique(join(rows), return_inverse=True)
        widest_first = used[np.argsort(-np.bincount(of_box, join(lengths)), kind="stable")]
        named, nameless = widest_first[:MOST_NAMES], widest_first[MOST_NAMES:]
        self.entries = [_entry(OP, name) for name in self._table.take(named)]
        self._entry_of_row = np.zeros(len(self._table.module), np.int64)
        self._entry_of_row[named] = np.arange(len(named))
        if len(nameless):
            self._entry_of_row[nameless] = self._add_looks(nameless)

    def of_boxes(self, built: Built, position: int, boxes: Boxes) -> Ints:
        """The position of each one's entry."""
        if (rows := self._rows(built, position, boxes)) is not None:
            return self._entry_of_row[rows]
        kind = built.by_position[position].kind
        names, of_box = self._timelines.names(built, position, boxes.row)
        for name in names:
            if (kind, name) not in self._others:
                self._others[kind, name] = len(self.entries)
                self.entries.append(_entry(kind, name))
        return ints(self._others[kind, name] for name in names)[of_box]

    def _rows(self, built: Built, position: int, boxes: Boxes) -> Ints | None:
        lane = built.by_position[position]
        return self._table.rows(built, lane, lane.key[boxes.row])

    def _add_looks(self, rows: Ints) -> Ints:
        table, before = self._table, len(self.entries)
        if table not in _colours:
            last_names = Interned.of(path.rpartition("/")[2] for path in table.paths)
            _colours[table] = last_names.map(module_colour)
        colours = _colours[table]
        sizes = (len(colours.values), 2, len(PHASES))
        parts = (colours.codes[table.module[rows]], table.is_collective[rows], table.phase[rows])
        looks, of_row = np.unique(np.ravel_multi_index(parts, sizes), return_inverse=True)
        self.entries += [
            (None, None, colours.values[colour], bool(is_collective), PHASES[phase])
            for colour, is_collective, phase in np.transpose(
                np.unravel_index(looks, sizes)
            ).tolist()
        ]
        return before + of_row


def _entry(kind: str, name: Name) -> tuple[Any, ...]:
    """A plain tuple, since thousands of lists would set off full garbage collections."""
    label, module = (shorten(printable(text), 100) for text in (name.label, name.module))
    return label, module, span_colour(kind, name), name.is_collective, name.phase
