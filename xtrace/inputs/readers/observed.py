"""What a recording saw of Python, beside the profiler: stacks, collections and why JAX compiled.

It is one more plane of the XSpace, without lines, so that it travels with the file and other
viewers pass over it. `docs/development.md` describes its stats.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from xtrace.base import limits
from xtrace.base.arrays import Ints, flags, ints
from xtrace.base.wording import clipped
from xtrace.inputs.readers.messages import BrokenBytes

PLANE_NAME = "xtrace observations"
FORMAT_VERSION = 1
STORED_INTEGER = "<i8"
COMPILE_KINDS = (
    "first-call",
    "shapes",
    "types",
    "weak-type",
    "sharding",
    "static-argument",
    "structure",
    "jitted-anew",
    "context",
    "unknown",
)


class Frame(NamedTuple):
    function: str  # with its class, such as "Loader.fetch_rows"
    file: str
    line: int  # that is running, or 0


class CompileReason(NamedTuple):
    time: int  # the middle of the backend's compile, or of the load from a persistent cache
    function: str  # such as "step", whose program is "jit_step"
    kind: str  # one of COMPILE_KINDS
    detail: str  # such as "batch['x'] was f32[8,128], now f32[8,96]"; it may be empty
    source: str  # the user's calling "file:line", or empty


@dataclass(frozen=True)
class Samples:
    """Stretches in which a thread had one stack, in time order. Those of a thread do not overlap."""

    start: Ints = field(default_factory=ints)
    end: Ints = field(default_factory=ints)
    stack: Ints = field(default_factory=ints)  # a row of `Observed.stacks`
    thread: Ints = field(default_factory=ints)  # the id of its line in the host's plane


@dataclass(frozen=True)
class Collections:
    """Runs of Python's garbage collector. Each holds up every thread, whichever it runs on."""

    start: Ints = field(default_factory=ints)
    end: Ints = field(default_factory=ints)
    generation: Ints = field(default_factory=ints)


@dataclass(frozen=True)
class Observed:
    """Times are in picoseconds, on the clock of the capture's events.

    There are samples of every Python thread that has a line in the host's plane, a loader's too.
    """

    frames: list[Frame] = field(default_factory=list)
    stacks: list[tuple[int, ...]] = field(default_factory=list)  # of frames, outermost first
    samples: Samples = field(default_factory=Samples)
    collections: Collections = field(default_factory=Collections)
    compiles: list[CompileReason] = field(default_factory=list)
    # When the stacks were read. Only these moments are exact: a sample reaches half way to the
    # next, so weigh what is shorter than their distance by the ticks that fall into it.
    ticks: Ints = field(default_factory=ints)


def read(stats: Mapping[str, Any], start_ns: int, line_ids: Set[int]) -> Observed | None:
    """From the plane's stats. None if a newer xtrace wrote them."""
    try:
        tables = json.loads(stats["tables"])
        if tables["format"] > FORMAT_VERSION:
            return None
        frames = [
            Frame(_text(name), _text(file), int(line)) for name, file, line in tables["frames"]
        ]
        stacks = [tuple(map(int, stack)) for stack in tables["stacks"]]
        _check_rows(ints(frame for stack in stacks for frame in stack), len(frames))
        lines = [next((n for n in ids if n in line_ids), None) for ids in tables["threads"]]
        start, end, generation = _columns(stats["collections"], 3)
        return Observed(
            frames,
            stacks,
            _samples(stats["samples"], len(stacks), lines, start_ns),
            Collections(*_spans(start, end, start_ns), generation),
            [_compile_reason(row, start_ns) for row in tables["compiles"]],
            _on_clock(_columns(stats["ticks"], 1)[0], start_ns),
        )
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise BrokenBytes("its tables are damaged") from error


def _samples(data: bytes, stack_count: int, lines: list[int | None], start_ns: int) -> Samples:
    columns = _columns(data, 4)
    _check_rows(columns[2], stack_count)
    _check_rows(columns[3], len(lines))
    columns = columns[:, flags(line is not None for line in lines)[columns[3]]]
    start, end, stack, thread = columns[:, np.argsort(columns[0], kind="stable")]
    return Samples(*_spans(start, end, start_ns), stack, ints(n or 0 for n in lines)[thread])


def _compile_reason(row: list[Any], start_ns: int) -> CompileReason:
    time_ns, function, kind, detail, source = row
    time = int(_on_clock(ints([time_ns]), start_ns)[0])
    kind = kind if kind in COMPILE_KINDS else "unknown"
    return CompileReason(time, _text(function), kind, _text(detail), _text(source))


def _columns(data: bytes, count: int) -> Ints:
    return np.frombuffer(data, STORED_INTEGER).astype(np.int64).reshape(-1, count).T.copy()


def _check_rows(rows: Ints, size: int) -> None:
    if len(rows) and not 0 <= rows.min() <= rows.max() < size:
        raise IndexError("no such row")


def _spans(start: Ints, end: Ints, start_ns: int) -> tuple[Ints, Ints]:
    # The system's clock may have been set back meanwhile.
    return _on_clock(start, start_ns), _on_clock(np.maximum(start, end), start_ns)


def _on_clock(unix_ns: Ints, start_ns: int) -> Ints:
    reach_ns = limits.MAX_TIME_PS // 1000
    if (
        len(unix_ns)
        and max(int(unix_ns.max()) - start_ns, start_ns - int(unix_ns.min())) > reach_ns
    ):
        raise ValueError("weeks away from the capture")
    return (unix_ns - start_ns) * 1000


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("not text")
    return clipped(value.encode(errors="replace").decode(), limits.MAX_NAME_LENGTH)
