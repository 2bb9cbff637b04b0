"""A column that stores each distinct value once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Generic, TypeVar

import numpy as np

from xtrace.base.arrays import Array, Codes, Flags, compact, flags

Value = TypeVar("Value", bound=Hashable)
Other = TypeVar("Other", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Interned(Generic[Value]):
    codes: Codes  # for each row, the position of its value
    values: Sequence[Value]

    @classmethod
    def of(cls, items: Iterable[Value]) -> Interned[Value]:
        listed = list(items)
        positions = {item: position for position, item in enumerate(dict.fromkeys(listed))}
        codes = np.fromiter(map(positions.__getitem__, listed), np.int32, len(listed))
        return cls(codes, list(positions))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> Value:
        return self.values[int(self.codes[row])]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Interned)
            and np.array_equal(self.codes, other.codes)
            and self.values == other.values
        )

    def tolist(self) -> list[Value]:
        return list(map(self.values.__getitem__, self.codes.tolist()))

    def take(self, rows: Array) -> Interned[Value]:
        """These rows, with only the values that they use."""
        codes = self.codes[rows]
        used = compact(codes, len(self.values))
        return Interned(codes, list(map(self.values.__getitem__, used.tolist())))

    def where(self, test: Callable[[Value], object]) -> Flags:
        """For each row, whether its value passes. Each value is tested once."""
        return flags(map(test, self.values))[self.codes]

    def equals(self, value: Value) -> Flags:
        return self.where(lambda own: own == value)

    def map(self, change: Callable[[Value], Other]) -> Interned[Other]:
        changed = Interned.of(map(change, self.values))
        return Interned(changed.codes[self.codes], changed.values)

    def followed_by(self, *others: Interned[Value]) -> Interned[Value]:
        parts = self, *others
        every = Interned.of(chain.from_iterable(part.values for part in parts))
        offsets = accumulate((len(part.values) for part in parts), initial=0)
        codes = [part.codes + np.int32(at) for part, at in zip(parts, offsets, strict=False)]
        return Interned(every.codes[np.concatenate(codes)], every.values)

    def with_objects_of(self, other: Interned[Value]) -> Interned[Value]:
        """The same column, in which no value that `other` has takes memory a second time."""
        known = {value: value for value in other.values}
        return Interned(self.codes, [known.get(value, value) for value in self.values])
