"""Which events are ops, on which core, with which name.

A device backend is a module with `claims(plane)` and `read(plane, catalog)`.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from xtrace.base.arrays import Flags
from xtrace.base.notes import Note
from xtrace.base.wording import count, some
from xtrace.hlo.identity import RunLabels
from xtrace.hlo.naming.named import AUTO, SCOPES, STACK
from xtrace.inputs.readers.messages import BrokenBytes
from xtrace.inputs.readers.model import DERIVED_MARK, PROGRAM_FORMAT, Capture, Line, Plane
from xtrace.store.backends import cpu, generic, gpu, host, tpu
from xtrace.store.backends.allocators import Pool, read_pools
from xtrace.store.backends.host import Host
from xtrace.store.backends.model import Timeline
from xtrace.store.backends.ops import OpCatalog

_BACKENDS = (tpu, gpu, generic)

Result = TypeVar("Result")


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """A pool that drops its waiting work on an error or Ctrl-C."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


class CaptureScan:
    """One pass over a capture. The host is read at once; a device plane only while it is used."""

    def __init__(
        self,
        capture: Capture,
        threads: int,
        names: str = AUTO,
        labels: RunLabels | None = None,
        with_host: bool = True,
    ) -> None:
        """Without `with_host`, the host is read only if the ops are among its events."""
        self.capture = capture
        self.catalog = OpCatalog(capture, names, labels or RunLabels())
        self.notes: list[Note] = []
        self.host = Host()
        self._threads = threads
        self._allocating: list[tuple[Plane, Line]] = []
        self._devices = [
            (plane, backend)
            for plane in capture.planes
            if (backend := next((b for b in _BACKENDS if b.claims(plane)), None))
        ]
        self._on_cpu: list[Timeline] = []
        if capture.format != PROGRAM_FORMAT and (with_host or not self._devices_ran):
            with thread_pool(threads) as pool:
                self._on_cpu = self._read_host(pool)

    @property
    def _devices_ran(self) -> bool:
        return any(line.has_events for plane, _ in self._devices for line in plane.lines)

    def run(
        self, use: Callable[[Timeline], Result], only: Container[str] | None = None
    ) -> list[Result]:
        """Call `use` on the timeline of each core, or of those with the labels in `only`."""
        on_cpu = [t for t in self._on_cpu if only is None or t.device.label in only]
        wanted = [
            i for i, (plane, _) in enumerate(self._devices) if only is None or plane.name in only
        ]

        def read_device(index: int) -> list[Result]:
            plane, backend = self._devices[index]
            try:
                return [use(timeline) for timeline in backend.read(plane, self.catalog)]
            except BrokenBytes as error:
                self.capture.damage.append(f"plane {plane.name} is left out: {error}")
                return []
            finally:
                plane.release()

        with thread_pool(self._threads) as pool:
            results = list(pool.map(use, on_cpu))
            for found in pool.map(read_device, wanted):
                results += found
        for plane in self.capture.planes:
            plane.rest()
        self._note_the_unread()
        self._note_the_names()
        self._note_the_programs()
        return results

    @property
    def pools(self) -> dict[int, Pool]:
        try:
            return read_pools(self.capture, self._allocating) if self._devices else {}
        except BrokenBytes:
            return {}

    def _read_host(self, pool: ThreadPoolExecutor) -> list[Timeline]:
        planes = list(filter(host.is_host, self.capture.planes))
        timelines: list[Timeline] = []
        op_kinds: dict[str, Flags] = {}
        try:
            for plane in planes:
                if not cpu.holds_ops(plane, bool(self._devices)):
                    continue
                if self._devices_ran:
                    self.notes.append(
                        Note(
                            "left-out",
                            "Programs that ran on the CPU beside the devices are left out.",
                        )
                    )
                else:
                    found, op_kinds[plane.name] = cpu.read(plane, self.catalog, pool.map)
                    timelines += found
            self.host, self._allocating = host.read_host(planes, op_kinds)
            self.host.observed = self.capture.observed
            if len(self.host.frames):
                self.host.users_files = self.catalog.hlo.users_file_names()
        except BrokenBytes as error:
            self.capture.damage.append(f"the host's events are left out: {error}")
        return timelines

    def _note_the_names(self) -> None:
        if self.catalog.used_stack:
            why = "as asked" if self.catalog.names == STACK else "where scopes say little"
            message = (
                f"Modules are classes and functions from the Python stack, {why}. Layers of one "
                "class share a row; xtrace.record(model=model) numbers them. "
                f"--names {SCOPES} shows the scopes alone."
            )
            brief = "modules are from the Python stack, so layers of one class share a row"
            self.notes.append(Note("names-from-stack", message, brief))
        elif self.catalog.names == STACK:
            message = "No Python stack in this capture names a module, so --names stack adds none."
            self.notes.append(Note("no-stack", message))

    def _note_the_programs(self) -> None:
        if files := self.catalog.hlo.supplying_files:
            message = (
                f"The capture lacks programs that {some(files, 3)} supplied, by the names of their "
                "ops. If that dump is of other shapes than this run's, so are the FLOPs and bytes."
            )
            self.notes.append(Note("programs-from-dump", message, "programs are from a dump"))
        if self.catalog.ambiguous:
            message = (
                f"The capture does not say which variant of {some(sorted(self.catalog.ambiguous))} "
                "ran, so its shapes, FLOPs and memory are unknown. That happens with programs from "
                "a compile cache: record a run with JAX_ENABLE_COMPILATION_CACHE=false."
            )
            self.notes.append(Note("ambiguous-program", message))

    def _note_the_unread(self) -> None:
        read = {plane for plane, _ in self._devices}
        for plane in self.capture.planes:
            if plane.impossible_events:
                self.capture.damage.append(
                    f"{plane.name} has {count(plane.impossible_events, 'event')} with impossible times"
                )
            is_unread = plane.name.startswith(("/device:", "/custom:")) and plane not in read
            if (
                is_unread
                and DERIVED_MARK not in plane.stats
                and any(line.has_events for line in plane.lines)
            ):
                self.notes.append(
                    Note("left-out", f"{plane.name} is not a core, so its events are left out.")
                )
