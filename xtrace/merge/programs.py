"""Goes back to the files for the compiled programs, which the reduction does not keep."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from weakref import WeakKeyDictionary

from xtrace import readers
from xtrace.errors import UnreadableError, XtraceError
from xtrace.merge.model import Merged
from xtrace.programs.identity import ProgramKey
from xtrace.programs.program import Program
from xtrace.programs.store import Programs, shared_program
from xtrace.readers.messages import BrokenBytes
from xtrace.readers.model import Capture
from xtrace.reduce.model import CaptureSummary


class _RunPrograms(Mapping[ProgramKey, Program]):
    """Looking one up decodes only that one. Counting or listing them decodes all."""

    def __init__(self, captures: Sequence[CaptureSummary]) -> None:
        self._holders: dict[ProgramKey, list[CaptureSummary]] = {}
        for capture in captures:
            for key in capture.peaks:  # as each has whose HLO is there
                self._holders.setdefault(key, []).append(capture)
        self._encoded: dict[ProgramKey, bytes] = {}
        self._decoded: dict[ProgramKey, Program | None] = {}
        self._read: set[int] = set()
        self._lock = threading.Lock()

    def __getitem__(self, key: ProgramKey) -> Program:
        with self._lock:
            if key not in self._decoded:
                self._decoded[key] = self._decode(key)
            program = self._decoded[key]
        if program is None:
            raise KeyError(key)
        return program

    def __iter__(self) -> Iterator[ProgramKey]:
        return (key for key in self._holders if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _decode(self, key: ProgramKey) -> Program | None:
        for capture in self._holders.get(key, ()):
            if key not in self._encoded and id(capture) not in self._read:
                self._read_all_of(capture)
        try:
            return shared_program(self._encoded.pop(key)) if key in self._encoded else None
        except BrokenBytes:  # loading has reported it
            return None

    def _read_all_of(self, capture: CaptureSummary) -> None:
        """A file may be compressed or remote, so it is opened once for all its programs."""
        stored = Programs(read_again(capture))
        for key in capture.programs:
            if key.hlo_id is None or key in self._encoded or key in self._decoded:
                continue
            try:
                encoded = stored.encoded(key.hlo_id)
            except BrokenBytes:
                continue
            if encoded is not None:
                self._encoded[key] = encoded
        self._read.add(id(capture))


_BY_RUN: WeakKeyDictionary[Merged, _RunPrograms] = WeakKeyDictionary()


def programs_of(merged: Merged) -> Mapping[ProgramKey, Program]:
    """The programs that ran, or else all, without those whose HLO is missing or broken."""
    if merged not in _BY_RUN:
        _BY_RUN[merged] = _RunPrograms(merged.captures)
    return _BY_RUN[merged]


def read_again(summary: CaptureSummary) -> Capture:
    """The capture's planes, with none of their events read yet."""
    changed = XtraceError(
        f"{summary.blob.name}: the file has changed or gone since it was loaded. Load it again."
    )
    if summary.blob.has_changed():
        raise changed
    try:
        capture, content = readers.read(summary.blob)
    except (UnreadableError, BrokenBytes) as error:
        raise changed from error
    if content.digest() != summary.digest:
        raise changed
    return capture
