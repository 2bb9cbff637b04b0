"""Reads one compiled program, an HloProto, as a capture that holds it and no event."""

from __future__ import annotations

import re
from collections.abc import Sequence

from xtrace.base import limits
from xtrace.base.arrays import Array, Flags
from xtrace.base.errors import UnreadableError
from xtrace.inputs.readers.messages import decode, text
from xtrace.inputs.readers.model import NAME, PROGRAM_FORMAT, Capture, Events, Line, Plane, Value
from xtrace.inputs.sources.content import Content

# XProf names its files by the label that the program has in the capture.
_XPROF_ID = re.compile(r"\((\d{1,20})\)\.hlo_proto\.pb(\.gz)?$")


class _ProgramPlane(Plane):
    def __init__(self, label: str, encoded: bytes) -> None:
        super().__init__("/host:metadata", {}, [])
        self._values: dict[str, Value] = {NAME: label, "Hlo Proto": encoded}

    @property
    def kind_count(self) -> int:
        return 1

    def kind_values(self, fields: Sequence[str], kinds: Array) -> list[list[Value]]:
        return [[self._values.get(field)] * len(kinds) for field in fields]

    def events(
        self,
        line: Line,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
        keep: Flags | None = None,
    ) -> Events:
        return Events.join([])


def read(content: Content) -> Capture:
    if len(content.data) > limits.MAX_PROGRAM_BYTES:
        cause = "it is larger than the 2 GiB that a program can have"
        raise UnreadableError(content.name, cause, "Copy the file again.")
    encoded = bytes(content.data)
    module = decode("LazyProto", encoded).hlo_module
    stated = _XPROF_ID.search(content.name)
    label = f"{text(module.name)}({stated[1] if stated else module.id})"
    return Capture(PROGRAM_FORMAT, [_ProgramPlane(label, encoded)])
