"""Keeps apart what every process numbers from zero, when the processes of a host share a file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from xtrace.exports.protobuf_fields import Part, nested, utf8
from xtrace.exports.xplane.draft import PlaneDraft
from xtrace.hlo.identity import ProgramKey
from xtrace.inputs.readers import wire
from xtrace.inputs.readers.messages import decode, text
from xtrace.inputs.readers.model import as_int
from xtrace.store.reduce.model import CaptureSummary

DEVICE = re.compile(r"(/device:(?!CUSTOM:)\w+:)(\d{1,9})(.*)", re.DOTALL)
_CHUNK_EVENTS = 50_000
_PROGRAM_STRIDE = 1_000_000  # so that program 5 of the second process reads 1000005


class Renumbering:
    """How one capture's numbers change. Those of the first capture stay."""

    def __init__(self, capture: CaptureSummary, index: int, taken: set[int]) -> None:
        """`taken` holds the device ordinals of the earlier processes, and gains this one's."""
        self.capture, self.index = capture, index
        # A process lists all of the host's GPUs, but only its own TPU cores.
        devices = [c.device for c in capture.cores if c.has_ops or c.device.kind == "tpu"]
        self.ordinals = {d.ordinal or 0 for d in devices if d.kind != "cpu"}
        self.shift = max(taken) + 1 - min(self.ordinals) if self.ordinals & taken else 0
        taken.update(ordinal + self.shift for ordinal in self.ordinals)
        self.programs: dict[int, int] = {}
        self._is_tpu = any(device.kind == "tpu" for device in devices)

    def claim_programs(self, earlier: dict[int, ProgramKey]) -> None:
        """CPU and GPU ids are counters: renumber those that mean another program in `earlier`."""
        for key in self.capture.programs:
            for number in {key.id, key.hlo_id}:
                if (
                    number is not None
                    and earlier.setdefault(number, key) != key
                    and not self._is_tpu
                ):
                    self.programs[number] = number + self.index * _PROGRAM_STRIDE

    def ran(self) -> set[int | None]:
        """The ids under which the programs that ran are listed, before renumbering."""
        return {key.id if key.hlo_id is None else key.hlo_id for key in self.capture.programs}

    def renumber(self, plane: PlaneDraft) -> None:
        if not self.index:
            return
        changes: dict[str, Callable[[int], int]] = {
            "_p": lambda flow: flow ^ self.index << 44,
            "_c": lambda flow: flow ^ self.index << 44,
            "correlation_id": lambda launch: launch ^ self.index << 26,
        }
        if self.shift:
            changes["device_ordinal"] = changes["device_id"] = lambda n: n + self.shift
        if self.programs:
            changes["program_id"] = lambda program: self.programs.get(program, program)
        by_id = {key: changes[name] for key, name in plane.stat_names.items() if name in changes}
        if not by_id:
            return
        for entry in plane.head.event_metadata:
            _change(entry.value, by_id)
        for row, line in enumerate(plane.lines):
            # A TPU's ops have none of these stats, and are nearly all of its events.
            if not (self._is_tpu and decode("XLine", bytes(line[1])).name == b"XLA Ops"):
                events = [part for old in line[2:] for part in _changed_events(old, by_id)]
                plane.lines[row] = nested(3, [line[1], *events])


def _changed_events(data: Part, changes: dict[int, Callable[[int], int]]) -> Iterator[bytes]:
    ends = (field.end for field in wire.fields(data, 0, len(data)))
    at = 0
    while chunk := list(islice(ends, _CHUNK_EVENTS)):
        line = decode("XLine", bytes(data[at : chunk[-1]]))
        for event in line.events:
            _change(event, changes)
        yield line.SerializeToString()
        at = chunk[-1]


def _change(owner: Any, changes: dict[int, Callable[[int], int]]) -> None:
    for stat in owner.stats:
        if change := changes.get(stat.metadata_id):
            if stat.HasField("int64_value"):
                stat.int64_value = as_int(change(stat.int64_value))
            elif stat.HasField("uint64_value"):
                stat.uint64_value = change(stat.uint64_value) % 2**64


class MetadataPlane:
    """One `/host:metadata` plane for all processes, since XProf reads only one."""

    def __init__(self) -> None:
        self._entries: dict[object, tuple[bool, PlaneDraft, Any, int | None]] = {}
        self._planes: list[PlaneDraft] = []

    def add(self, plane: PlaneDraft, process: Renumbering) -> None:
        self._planes.append(plane)
        ran = process.ran()
        for entry in plane.head.event_metadata:
            labelled = ProgramKey.parse(text(entry.value.name))
            stated = as_int(plane.stats(entry.value).get("program_id"))
            old = next(key for key in (stated, labelled.id, entry.key) if key is not None)
            new = process.programs.get(old)
            if new is not None:
                entry.value.name = utf8(ProgramKey(labelled.name, new).label)
            key = old if new is None else new
            # Captures also list programs that never ran, which must not displace one that did.
            if key not in self._entries or (old in ran and not self._entries[key][0]):
                self._entries[key] = (old in ran, plane, entry, new)

    def planes(self) -> list[PlaneDraft]:
        if len(self._planes) < 2 and not any(entry[3] for entry in self._entries.values()):
            return self._planes
        merged = PlaneDraft.named(self._planes[0].name)
        for plane in reversed(self._planes):
            merged.set_stats(merged.head, plane.stats(plane.head))
        for _, plane, entry, new in self._entries.values():
            kind = merged.add_kind(text(entry.value.name), key=new or entry.key)
            merged.set_stats(kind, plane.stats(entry.value))
            merged.set_stats(kind, {"program_id": new})
        return [merged]
