"""One plane made of its parts in several records. Their events stay where they are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import Array, Codes, Flags, group_rows, ints
from xtrace.inputs.readers.model import NAME, Events, Line, Plane, Value
from xtrace.inputs.readers.xplane_base import check_line_count


class ShiftedPlane(NamedTuple):
    plane: Plane
    shift_ps: int


class JoinedPlane(Plane):
    """Lines join by id and name, and kinds by name. Of a plane's stat, the first value stays."""

    def __init__(self, parts: list[ShiftedPlane]) -> None:
        stats = {name: value for part in parts[::-1] for name, value in part.plane.stats.items()}
        super().__init__(parts[0].plane.name, stats, [])
        self._parts = parts
        for part in parts:
            part.plane.share_strings(self)
        self._line_parts: list[list[tuple[int, Line]]] = []
        self._join_lines()
        self._joined_kinds: list[Codes] = []  # for each part, by its own kinds
        self._join_kinds()

    def _join_lines(self) -> None:
        indexes: dict[tuple[int, str, int], int] = {}
        names: dict[int, str] = {}
        for number, part in enumerate(self._parts):
            seen: Counter[tuple[int, str]] = Counter()  # lines of one record never join
            for line in part.plane.lines:
                name = names[line.id] = line.name or names.get(line.id, "")
                index = indexes.setdefault((line.id, name, seen[line.id, name]), len(indexes))
                seen[line.id, name] += 1
                if index == len(self.lines):
                    self.lines.append(Line(index, line.id, name, has_events=False))
                    self._line_parts.append([])
                if line.has_events:
                    self.lines[index] = replace(self.lines[index], has_events=True)
                self._line_parts[index].append((number, line))
            check_line_count(len(self.lines))

    def _join_kinds(self) -> None:
        """Unlike XProf, keep apart the ops of two programs that have the same text."""
        known: dict[tuple[Value, int | None], int] = {}
        homes: list[int] = []
        home_kinds: list[int] = []
        for number, part in enumerate(self._parts):
            kinds = np.arange(part.plane.kind_count)
            (names,) = part.plane.kind_values([NAME], kinds)
            keys = list(zip(names, part.plane.kind_numbers("program_id", kinds), strict=True))
            joined = np.array([known.get(key, -1) for key in keys], np.int32)
            for kind in np.flatnonzero(joined < 0).tolist():
                joined[kind] = len(homes)
                name, program_id = keys[kind]
                if name:
                    known.setdefault((name, program_id), len(homes))
                    known.setdefault((name, None), len(homes))  # a repeat may omit the stats
                homes.append(number)
                home_kinds.append(kind)
            self._joined_kinds.append(joined)
            part.plane.release()
        # Where each kind was first described.
        self._homes, self._home_kinds = ints(homes), ints(home_kinds)

    @property
    def kind_count(self) -> int:
        return len(self._homes)

    def kind_key(self, kind: int) -> int | None:
        return self._parts[int(self._homes[kind])].plane.kind_key(int(self._home_kinds[kind]))

    def kind_values(self, fields: Sequence[str], kinds: Array) -> list[list[Value]]:
        columns: list[list[Value]] = [[None] * len(kinds) for _ in fields]
        homes = self._homes[kinds]
        for rows in group_rows(homes):
            plane = self._parts[homes[rows[0]]].plane
            found = plane.kind_values(fields, self._home_kinds[kinds[rows]])
            for column, values in zip(columns, found, strict=True):
                for row, value in zip(rows.tolist(), values, strict=True):
                    column[row] = value
        return columns

    def events(
        self,
        line: Line,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
        keep: Flags | None = None,
    ) -> Events:
        pieces = []
        for number, own_line in self._line_parts[line.index]:
            (plane, shift_ps), joined = self._parts[number], self._joined_kinds[number]
            events = plane.events(own_line, numbers, texts, None if keep is None else keep[joined])
            events.kind = joined[events.kind]
            events.start += shift_ps
            if events.aggregates is not None:
                events.aggregates.kind = joined[events.aggregates.kind]
            pieces.append(events)
            with self._lock:
                self.impossible_events += plane.impossible_events
                plane.impossible_events = 0
        return Events.join(pieces)

    def release(self) -> None:
        for part in self._parts:
            part.plane.release()
