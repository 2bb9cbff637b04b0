"""The compiled programs of a capture. Each is decoded when an op that ran asks for it."""

from __future__ import annotations

import re
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from xtrace.base.errors import UnreadableError
from xtrace.hlo.identity import ProgramKey, is_content_hash
from xtrace.hlo.libraries import is_library
from xtrace.hlo.program import Program
from xtrace.inputs.readers.messages import BrokenBytes, decode, text
from xtrace.inputs.readers.model import NAME, PROGRAM_FORMAT, Capture, Plane, as_int, as_text
from xtrace.inputs.sources import names
from xtrace.inputs.sources.blob import Blob
from xtrace.inputs.sources.content import Content

PROTO_STATS = ("Hlo Proto", "HLO Proto")
_MOST_KEPT = 256
_MOST_KEPT_BYTES = 64 << 20  # as encoded; the latest program is kept whatever its size
_MOST_ASKED_FOR_FILES = 256


class _Recent:
    """The programs that were decoded last. The hosts of a pod hold the same ones."""

    def __init__(self) -> None:
        self.programs: dict[bytes, Program] = {}  # by their bytes, the latest last
        self._size = 0
        self._lock = threading.Lock()

    def decoded(self, encoded: bytes, fresh: Program | None = None) -> Program:
        """`fresh` is these bytes, decoded already."""
        with self._lock:
            known = self.programs.pop(encoded, None)
            program = known or fresh or Program(encoded)
            self.programs[program.encoded] = program
            self._size += 0 if known else len(encoded)
            while len(self.programs) > 1 and (
                len(self.programs) > _MOST_KEPT or self._size > _MOST_KEPT_BYTES
            ):
                oldest = next(iter(self.programs))
                self._size -= len(oldest)
                del self.programs[oldest]
        return program


_recent = _Recent()


def shared_program(encoded: bytes) -> Program:
    """Equal bytes are decoded once."""
    return _recent.decoded(encoded)


class Dumped(NamedTuple):
    file: Blob
    id: int  # in the process that compiled it
    program: Program


def _in_file(file: Blob, content: Content, damage: list[str]) -> dict[int, Program]:
    from xtrace.hlo import files  # which a capture seldom needs

    found = files.read(file, content, damage)
    return {key: _recent.decoded(program.encoded, program) for key, program in found.items()}


@lru_cache(maxsize=16)
def _in_dumped_file(file: Blob) -> dict[int, Program]:
    """Every host's capture asks for the same files. One that cannot be read supplies nothing."""
    try:
        return _in_file(file, file.open(), [])
    except UnreadableError:
        return {}


def _may_be_called(in_file_name: str, name: str) -> bool:
    """A file's name has the program's up to its first dot, with some signs replaced."""
    ours, theirs = (re.sub(r"[\W_]", "", each.partition(".")[0]) for each in (in_file_name, name))
    return ours == theirs


class Programs:
    """Program ids are private to a capture, so each capture has its own of these."""

    def __init__(self, capture: Capture) -> None:
        self._damage = capture.damage
        self._places: dict[int, tuple[Plane, int]] = {}
        self._decoded: dict[int, Program | None] = {}
        self._reported: set[tuple[int, str]] = set()
        self._fingerprints: dict[int, str] = {}
        self._is_dump = capture.format == PROGRAM_FORMAT
        self.names: dict[int, str] = {}
        for plane in capture.planes:
            if plane.name.startswith("/host:metadata"):
                self._index(plane)
        self._from_files: dict[int, Program] = {}
        self._dump = capture.dump
        self._supplied: dict[tuple[Blob, int], int] = {}  # the ids that a dump's programs have here
        if capture.program:
            for program_id, program in _in_file(*capture.program, capture.damage).items():
                self._add(program_id, program)
        self._ids: dict[str, list[int]] = {}
        for program_id, name in self.names.items():
            self._ids.setdefault(name, []).append(program_id)

    def _add(self, program_id: int, program: Program) -> None:
        self.names[program_id], self._from_files[program_id] = program.name, program

    @property
    def is_empty(self) -> bool:
        """Whether there is no program, in the capture or beside it."""
        return not self.names and not self._dump

    @property
    def supplying_files(self) -> list[str]:
        return sorted({file.name for file, _ in self._supplied})

    def in_dump(self, name: str) -> list[Dumped]:
        """The optimized programs of this name that lie beside the capture."""
        found = []
        for file in self._dump:
            module = names.module_in(file.name)
            if module is None or _may_be_called(module["name"], name):
                programs = _in_dumped_file(file).items()
                found += [Dumped(file, n, p) for n, p in programs if p.name == name and p.orders]
        return found

    def adopt(self, dumped: Dumped) -> int:
        """Returns the id that the program has from now on."""
        place = dumped.file, dumped.id
        if place not in self._supplied:
            # Its own id may be another program's in the capture.
            program_id = self._supplied[place] = -2 - len(self._supplied)
            self._add(program_id, dumped.program)
            self._fingerprints[program_id] = f"{dumped.program.fingerprint}/1"
        return self._supplied[place]

    def is_adopted(self, program_id: int) -> bool:
        return program_id in self._supplied.values()

    def _index(self, plane: Plane) -> None:
        labels, stated = plane.kind_values([NAME, "program_id"], np.arange(plane.kind_count))
        for kind, (label, stated_id) in enumerate(zip(labels, stated, strict=True)):
            labelled = ProgramKey.parse(as_text(label))
            name, program_id = labelled.name, labelled.id
            for candidate in (as_int(stated_id), program_id, plane.kind_key(kind)):
                if candidate is not None:
                    # The bare key is a last resort, which must not displace a stated id.
                    if (
                        stated_id is not None
                        or program_id is not None
                        or candidate not in self.names
                    ):
                        self.names[candidate] = name
                        self._places[candidate] = (plane, kind)
                    break

    def called(self, name: str) -> dict[int, Program]:
        """The readable programs of this name, by id."""
        return {i: program for i in self._ids.get(name, ()) if (program := self.get(i))}

    def key(self, hlo_id: int, ran_as: ProgramKey | None = None) -> ProgramKey:
        """`ran_as` has the name and id that the program's events state."""
        stated = ran_as or ProgramKey(self.names[hlo_id], hlo_id)
        if stated.id is not None and is_content_hash(stated.id):
            return replace(stated, hlo_id=hlo_id)
        return replace(stated, fingerprint=self._fingerprint(hlo_id), hlo_id=hlo_id)

    def _fingerprint(self, hlo_id: int) -> str:
        """A process that compiles one program again has two, so the copies are numbered."""
        if hlo_id not in self._fingerprints:
            copies: Counter[str] = Counter()
            for number, program in sorted(self.called(self.names[hlo_id]).items()):
                copies[program.fingerprint] += 1
                # A dump has a file for each compile, so only the id tells its copies apart.
                copy = number if self._is_dump else copies[program.fingerprint]
                self._fingerprints[number] = f"{program.fingerprint}/{copy}"
        return self._fingerprints.get(hlo_id, "")

    def get(self, program_id: int | None) -> Program | None:
        if program_id is None:
            return None
        if program_id in self._from_files:
            return self._decoded.setdefault(program_id, self._from_files[program_id])
        if program_id not in self._places:
            return None
        if program_id not in self._decoded:
            self._decoded[program_id] = self._decode(program_id)
        return self._decoded[program_id]

    def encoded(self, program_id: int) -> bytes | None:
        """A program's HloProto, which unlike a `Program` can be sent to another process."""
        if program_id not in self._places:
            program = self._from_files.get(program_id)
            return program.encoded if program else None
        plane, kind = self._places[program_id]
        try:
            values = plane.kind_values(PROTO_STATS, np.array([kind]))
            return next((value for (value,) in values if isinstance(value, bytes)), None)
        finally:
            plane.release()

    def users_file_names(self) -> frozenset[str]:
        """Without their folders, of the files outside libraries that programs were traced from."""
        files: set[str] = set()
        for program_id in list(self._places)[:_MOST_ASKED_FOR_FILES]:
            with suppress(BrokenBytes):
                module = decode("LazyProto", self.encoded(program_id) or b"").hlo_module
                files.update(map(text, module.stack_frame_index.file_names))
        return frozenset(file.rpartition("/")[2] for file in files if not is_library(file))

    def report_faults(self, program_id: int | None) -> None:
        """Add to the capture's damage what reading this program has shown to be wrong."""
        if program_id is not None and (program := self._decoded.get(program_id)):
            for fault in tuple(program.faults):
                self._report(program_id, fault)

    def _decode(self, program_id: int) -> Program | None:
        try:
            encoded = self.encoded(program_id)
            return None if encoded is None else shared_program(encoded)
        except BrokenBytes:
            self._report(program_id, "is broken")
            return None

    def _report(self, program_id: int, fault: str) -> None:
        if (program_id, fault) not in self._reported:
            self._reported.add((program_id, fault))
            label = ProgramKey(self.names[program_id], program_id).label
            self._damage.append(f"the HLO of {label} {fault}, so its ops may lack names")
