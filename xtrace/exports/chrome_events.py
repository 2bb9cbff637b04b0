"""Writes the events of a Chrome trace from columns, with no Python loop over them."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xtrace.base.arrays import Ints
from xtrace.exports.slices import PS_PER_NS, SliceLabel, SliceLayout, Slices

_CHUNK_BYTES = 8 << 20


class EventWriter:
    """Every event is written with a comma before it, so the caller writes the first."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self._pid = self._tid = 0

    def event(self, **fields: Any) -> None:
        self._write(b",\n" + _json({"pid": self._pid, **fields}).encode())

    def process(self, name: str, position: int) -> None:
        self._pid = self._tid = self._tid + 1  # Perfetto wants each thread id only once
        self.event(ph="M", name="process_name", args={"name": name})
        self.event(ph="M", name="process_sort_index", args={"sort_index": position})

    def thread(self, name: str) -> int:
        self._tid += 1
        self.event(ph="M", tid=self._tid, name="thread_name", args={"name": name})
        self.event(ph="M", tid=self._tid, name="thread_sort_index", args={"sort_index": self._tid})
        return self._tid

    def mark(self, name: str, label: SliceLabel, time_ps: int) -> None:
        event = {"name": label.name, "cat": label.category, "args": label.arguments}
        self.event(ph="i", s="t", tid=self.thread(name), ts=time_ps // PS_PER_NS / 1000, **event)

    def track(self, name: str, slices: Slices) -> None:
        if not len(slices.start):
            return
        layout = SliceLayout.of(slices)
        tids = [self.thread(title) for title in layout.lane_names(name)]
        heads = [_head(label, self._pid, bool(slices.numbers)) for label in slices.labels]
        texts, size = pa.array(heads), _CHUNK_BYTES // (max(map(len, heads)) + 100) + 1
        for at in range(0, len(layout.rows), size):
            rows, start, end, lane = (column[at : at + size] for column in layout)
            parts = [texts.take(slices.label[rows])]
            for position, (key, values) in enumerate((slices.numbers or {}).items()):
                parts += [f',"{key}":' if position else f'"{key}":', _digits(values[rows])]
            parts += ['},"tid":', _digits(tids[0] + lane)]
            parts += [',"ts":', *_microseconds(start)]
            parts += [',"dur":', *_microseconds(end - start), "}"]
            _, offsets, data = pc.binary_join_element_wise(*parts, "").buffers()
            self._write(data[: int(np.frombuffer(offsets, np.int32)[len(rows)])].to_pybytes())


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _head(label: SliceLabel, pid: int, has_more: bool) -> str:
    """An event up to where its arguments end, which is the same for all with this label."""
    event = {"ph": "X", "pid": pid, "name": label.name, "cat": label.category}
    opened = _json({**event, "args": label.arguments})[:-2]
    return f",\n{opened}," if has_more and label.arguments else f",\n{opened}"


def _digits(values: Ints) -> Any:
    return pa.array(values).cast(pa.string())


def _microseconds(ns: Ints) -> list[Any]:
    whole, part = np.divmod(np.abs(ns), 1000)
    sign = [pc.if_else(pa.array(ns < 0), "-", "")] if ns.min() < 0 else []
    return [*sign, _digits(whole), ".", pc.ascii_lpad(_digits(part), 3, "0")]
