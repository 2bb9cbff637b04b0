"""What every reader returns: planes of lines, whose events are read on demand as columns."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from xtrace.base import limits
from xtrace.base.arrays import MISSING, Array, Codes, Flags, Ints, ints, join, sum_by
from xtrace.base.intervals import Tally
from xtrace.inputs.readers.observed import Observed
from xtrace.inputs.sources.blob import Blob
from xtrace.inputs.sources.content import Content

Value: TypeAlias = int | float | str | bytes | None

# Besides stats, `Plane.kind_values` gives these two.
NAME = "<name>"
LABEL = "<label>"  # the display name, else the name

PROGRAM_FORMAT = "hlo"  # a compiled program, as protobuf or text, and no event

# What `export --to xplane` adds: a stat on the planes it derives, and a prefix on its warnings.
DERIVED_MARK = "derived_by_xtrace"
CARRIED_PREFIX = "xtrace "


def as_int(value: Value) -> int | None:
    """A stat as a signed 64-bit integer, however its producer spelled it."""
    if value is None:
        return None
    try:
        return (int(value) + 2**63) % 2**64 - 2**63
    except (ValueError, OverflowError):
        return None


def as_text(value: Value) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Line:
    index: int
    id: int
    name: str
    has_events: bool


@dataclass
class Events:
    """Columns of events. A kind is a row of the plane's event metadata.

    `stats` holds the stats that were asked for and that some event has: integers, or for text
    an index into the plane's `strings`. MISSING marks the events without.
    """

    kind: Codes
    start: Ints
    duration: Ints
    stats: dict[str, Ints] = field(default_factory=dict)
    # Events that sum several executions. They have no start; that column holds their count.
    aggregates: Events | None = None

    def __len__(self) -> int:
        return len(self.kind)

    def stat(self, name: str) -> Ints:
        if name in self.stats:
            return self.stats[name]
        return np.broadcast_to(np.int64(MISSING), len(self))

    def take(self, rows: Array | None) -> Events:
        if rows is None:
            return self
        stats = {name: column[rows] for name, column in self.stats.items()}
        return Events(
            self.kind[rows], self.start[rows], self.duration[rows], stats, self.aggregates
        )

    def sums(self, group: Codes, size: int) -> Tally:
        """The sums of aggregated events, by group."""
        stated = self.stat("self_duration_ps")
        self_time = np.where(stated >= 0, np.minimum(stated, self.duration), self.duration)
        return Tally(
            *(sum_by(group, part, size) for part in (self.start, self_time, self.duration))
        )

    @classmethod
    def join(cls, parts: Sequence[Events]) -> Events:
        names = {name for part in parts for name in part.stats}
        aggregates = [part.aggregates for part in parts if part.aggregates]
        return cls(
            join([part.kind for part in parts], np.int32),
            join([part.start for part in parts]),
            join([part.duration for part in parts]),
            {name: join([part.stat(name) for part in parts]) for name in names},
            cls.join(aggregates) if aggregates else None,
        )


class Plane(ABC):
    """One device, or the host. Its methods may be called from several threads."""

    def __init__(self, name: str, stats: dict[str, Value], lines: list[Line]) -> None:
        self.name = name
        self.stats = stats
        self.lines = lines
        self.strings: list[str] = []
        self.impossible_events = 0
        self._string_rows: dict[str, int] = {}
        self._lock = threading.Lock()

    @property
    @abstractmethod
    def kind_count(self) -> int: ...

    @abstractmethod
    def kind_values(self, fields: Sequence[str], kinds: Array) -> list[list[Value]]:
        """For each of `fields`, its value in the metadata of each of `kinds`."""

    @abstractmethod
    def events(
        self,
        line: Line,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
        keep: Flags | None = None,
    ) -> Events:
        """A line's events in file order, with start in ps from the capture's start.

        An event's own stats override those of its kind. `keep` says which kinds are wanted.
        """

    def release(self) -> None:  # noqa: B027 (most planes hold nothing to give back)
        """Give back the memory that reading took."""

    def rest(self) -> None:
        """Give back also the memory that is kept for reading the next plane."""
        self.release()

    def kind_key(self, kind: int) -> int | None:
        """The id under which the file lists a kind, in formats that have one."""
        return None

    def kind_numbers(self, stat: str, kinds: Array) -> list[int | None]:
        return list(map(as_int, self.kind_values([stat], kinds)[0]))

    def kind_identities(self, stats: Sequence[str], kinds: Array) -> Sequence[Hashable]:
        """Equal, in any plane of the capture, for kinds that agree in their names and in `stats`."""
        return list(zip(*self.kind_values([NAME, LABEL, *stats], kinds), strict=True))

    def labels(self, kinds: Array) -> list[str]:
        return list(map(as_text, self.kind_values([LABEL], kinds)[0]))

    def share_strings(self, other: Plane) -> None:
        """Before any events are read: give their text the same rows as in `other`."""
        self.strings, self._string_rows, self._lock = other.strings, other._string_rows, other._lock

    def string(self, row: int) -> str:
        return "" if row == MISSING else self.strings[row]

    def _encode(self, values: Sequence[Value], is_text: bool) -> Ints:
        """Values as the entries of a column of `Events.stats`."""
        if not is_text:
            return ints(MISSING if (number := as_int(v)) is None else number for v in values)
        with self._lock:
            return ints(MISSING if v is None else self._string_row(as_text(v)) for v in values)

    def _string_row(self, string: str) -> int:
        row = self._string_rows.setdefault(string, len(self.strings))
        if row == len(self.strings):
            self.strings.append(string)
        return row

    def _possible(self, events: Events) -> Events:
        """Leave out, and count, events with times that no clock gives."""
        start, duration = events.start, events.duration
        if not len(events) or (
            -limits.MAX_TIME_PS < start.min() <= start.max() < limits.MAX_TIME_PS
            and 0 <= duration.min() <= duration.max() < limits.MAX_DURATION_PS
        ):
            return events
        possible = (start > -limits.MAX_TIME_PS) & (start < limits.MAX_TIME_PS)
        possible &= (duration >= 0) & (duration < limits.MAX_DURATION_PS)
        with self._lock:
            self.impossible_events += int((~possible).sum())
        return events.take(possible)


@dataclass
class Capture:
    """What one process wrote."""

    format: str  # "xplane", "json", "legacy" or PROGRAM_FORMAT
    planes: list[Plane]
    hostname: str = ""
    start_ns: int | None = None  # Unix time
    stop_ns: int | None = None
    warnings: list[str] = field(default_factory=list)  # the profiler's own
    damage: list[str] = field(default_factory=list)
    event_cap: int | None = None  # set when the file holds exactly as many events as JSON may
    is_continuous: bool = False  # an XSpace that came as Riegeli records
    observed: Observed | None = None  # only in a capture of `record()` or `start_server()`
    # Compiled programs are decoded by `xtrace.hlo`, so these two are files.
    program: tuple[Blob, Content] | None = None  # in PROGRAM_FORMAT, the file itself
    dump: tuple[Blob, ...] = ()  # programs beside a capture, which may lack its own
