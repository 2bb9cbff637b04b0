"""Writes the captures of one host as one XSpace, a plane at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

from xtrace.base import limits
from xtrace.base.errors import XtraceError
from xtrace.base.wording import count, some
from xtrace.exports.protobuf_fields import Part, nested, utf8
from xtrace.exports.xplane import derived, names
from xtrace.exports.xplane.draft import HOSTNAME, WARNING, PlaneDraft
from xtrace.exports.xplane.processes import DEVICE, MetadataPlane, Renumbering
from xtrace.exports.xplane.source import Source
from xtrace.hlo.identity import ProgramKey
from xtrace.inputs.readers.messages import BrokenBytes
from xtrace.inputs.readers.model import CARRIED_PREFIX, DERIVED_MARK
from xtrace.inputs.readers.xplane import ENVIRONMENT
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.each_core import each_core
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View

MOST_BYTES = 2**31 - 1  # of one protobuf message
_COPY_BYTES = 8 << 20


class HostFile:
    def __init__(self, view: View, captures: list[int], file: IO[bytes]) -> None:
        self._view, self._captures, self._file = view, captures, file
        self._summaries = [view.merged.captures[index] for index in captures]
        self.hostname = self._summaries[0].hostname
        self._respelled: set[str] = set()
        self._broken_planes = 0
        self._start_ns = min(filter(None, (c.start_ns for c in self._summaries)), default=None)
        self._names: set[str] = set()
        self._devices = 0
        self._programs = MetadataPlane()
        self._environment: PlaneDraft | None = None
        self._messages: list[tuple[int, str]] = []
        self._source: Source | None = None

    def write_planes(self) -> None:
        self._check_size(sum(c.digest[0] for c in self._summaries if c.format == "xplane"))
        taken: set[int] = set()
        programs: dict[int, ProgramKey] = {}
        processes = [Renumbering(summary, n, taken) for n, summary in enumerate(self._summaries)]
        for capture, process in zip(self._captures, processes, strict=True):
            process.claim_programs(programs)
            try:
                self._write_process(capture, process, taken)
            except BrokenBytes as error:
                raise XtraceError(
                    f"{process.capture.blob.name}: {error}. Copy the file again."
                ) from error
        for plane in self._programs.planes():
            self._put(plane.parts())
        if self._environment is not None:
            stop_ns = max(filter(None, (c.stop_ns for c in self._summaries)), default=None)
            times = {"profile_start_time": self._start_ns, "profile_stop_time": stop_ns}
            self._environment.set_stats(self._environment.head, times)
            self._put(self._environment.parts())

    def changes(self) -> Iterator[str]:
        """Notes on what writing the planes could not keep."""
        if self._respelled:
            modules = some(sorted(self._respelled))
            yield f"XProf cannot take these modules' names, so they are respelled: {modules}."
        if self._broken_planes:
            yield (
                f"The export leaves out {count(self._broken_planes, 'broken plane')} of "
                f"{self.hostname}, since XProf would refuse the whole file."
            )

    def write_messages(self, warnings: Iterable[str]) -> None:
        """The profiler's own, then ours, which XProf shows above its overview."""
        messages = [m for m in self._messages if not m[1].startswith(CARRIED_PREFIX)]
        messages += [(WARNING, CARRIED_PREFIX + warning) for warning in warnings]
        for field, message in dict.fromkeys([*messages, (HOSTNAME, self.hostname)]):
            self._put(nested(field, [utf8(message)]))

    def _write_process(self, capture: int, process: Renumbering, taken: set[int]) -> None:
        start_ns = process.capture.start_ns
        shift_ns = start_ns - self._start_ns if start_ns and self._start_ns else 0
        shift_ns = min(shift_ns, limits.MAX_TIME_PS // 2000)
        cores = {c.summary.device.label: c for c in self._view.cores if c.capture == capture}
        source = self._source = Source(process.capture)
        for plane in source.planes(shift_ns):
            if plane.name == ENVIRONMENT:
                self._environment = self._environment or plane
            elif plane.name == "/host:metadata":
                self._programs.add(plane, process)
            elif DERIVED_MARK not in plane.stats(plane.head):
                core = cores.get(plane.name)
                if self._place(plane, process, taken):
                    process.renumber(plane)
                    self._name_scopes(plane, core, shift_ns * 1000)
                    self._put(plane.parts())
        self._messages += source.messages
        self._broken_planes += source.broken_planes

        def put_cpu(core: Core, timeline: Timeline) -> None:
            plane = derived.cpu_plane(self._view, core, timeline, self._devices, shift_ns * 1000)
            self._devices += 1
            self._put(plane.parts())

        on_cpu = [core for core in cores.values() if core.summary.device.kind == "cpu"]
        each_core(self._view, put_cpu, on_cpu)

    def _place(self, plane: PlaneDraft, process: Renumbering, taken: set[int]) -> bool:
        """Give the plane a name of its own. False for an unused device that is there already."""
        name = plane.name
        if (found := DEVICE.fullmatch(name)) and len(self._captures) > 1:
            ordinal = int(found[2])
            if ordinal in process.ordinals:
                name = f"{found[1]}{ordinal + process.shift}{found[3]}"
            elif plane.is_empty and (ordinal in taken or name in self._names):
                return False
            plane.head.id = self._devices  # viewers tell devices apart by it
            self._devices += 1
        if name in self._names and process.index:
            name += f" [{process.index}]"  # as the profiler names the planes of a subprocess
        self._names.add(name)
        plane.head.name = utf8(name)
        return True

    def _name_scopes(self, plane: PlaneDraft, core: Core | None, shift_ps: int) -> None:
        if plane.name.startswith("/device:TPU:"):
            self._respelled |= names.repair(
                plane, self._view.merged.ops.records(core.op_rows) if core else []
            )
        elif core and core.summary.device.kind != "cpu" and not derived.has_scope_line(plane):
            add = partial(derived.add_scope_line, plane, self._view, shift_ps=shift_ps)
            each_core(self._view, add, [core])

    def _put(self, parts: list[Part]) -> None:
        self._check_size(self._file.tell() + sum(map(len, parts)))
        for part in parts:
            for at in range(0, len(part), _COPY_BYTES):
                self._file.write(part[at : at + _COPY_BYTES])
                if self._source and len(part) >= _COPY_BYTES:
                    self._source.release()
        if self._source:
            self._source.release()

    def _check_size(self, size: int) -> None:
        if size > MOST_BYTES:
            apart = "Export each process's capture by itself, c" if self._captures[1:] else "C"
            raise XtraceError(
                f"The file for host {self.hostname} would take at least {size:,} bytes, past the "
                f"2 GiB that protobuf, and so XProf, can read. {apart}apture fewer steps, or "
                "export to perfetto."
            )
