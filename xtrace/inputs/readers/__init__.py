"""One reader per format, chosen by content. A reader is a module with `read`."""

from __future__ import annotations

import codecs
from importlib import import_module
from typing import NamedTuple

from xtrace.base import limits
from xtrace.base.errors import NoCaptureError, UnreadableError
from xtrace.inputs.readers import sniffing, xplane
from xtrace.inputs.readers.model import PROGRAM_FORMAT, Capture
from xtrace.inputs.readers.refusals import NEAR_MISSES, REFUSALS, Refusal
from xtrace.inputs.sources import names
from xtrace.inputs.sources.blob import Blob, chunks, head_of
from xtrace.inputs.sources.content import Content

# For each format, the test of a file's first bytes, and the reader, which is imported on use.
_SNIFFERS = {
    "riegeli": sniffing.is_riegeli,
    "legacy": sniffing.is_legacy,
    "json": sniffing.is_chrome_json,
    PROGRAM_FORMAT: sniffing.is_hlo,
    "xplane": xplane.sniff,
}
_LONGEST_HEADER = 2000
_READERS = {
    "riegeli": "riegeli",
    "legacy": "legacy",
    "json": "chrome_json",
    "xplane": "xplane",
}


class Opened(NamedTuple):
    capture: Capture
    content: Content


def format_of(blob: Blob, is_named: bool = False) -> str:
    """The name of the format, from the first bytes alone. Raises if there is no reader.

    A text that `is_named` by the user is searched to its end for HLO, since a log may come first.
    """
    return _format_of(blob, blob.head(), is_named)


def _format_of(blob: Blob, head: bytes, is_named: bool) -> str:
    is_program = names.is_program(blob.name) or names.is_program_text(blob.name)
    if not head:
        cause = "the file is empty (a capture past 2 GiB is saved as 0 bytes)"
        remedy = "Capture fewer steps, or copy the file again."
        if is_program:
            cause = "the program's file is empty"
            remedy = "The compiler was stopped, or the disk was full. Compile or copy it again."
        elif blob.name == names.STANDARD_INPUT:
            cause, remedy = "nothing came in", "Pipe a capture or a program into the command."
        raise UnreadableError(blob.name, cause, remedy)
    _refuse(blob, head, REFUSALS)
    for name, sniff in _SNIFFERS.items():
        if sniff(head):
            return name
    if is_named and sniffing.as_text(head) and _has_hlo_text(blob, sniffing.encoding_of(head)):
        return PROGRAM_FORMAT
    _refuse(blob, head, NEAR_MISSES)
    if is_program:
        remedy = "Give a whole file that XLA wrote under --xla_dump_to, or that XProf wrote."
        raise NoCaptureError(blob.name, "it is not a compiled program (HLO)", remedy)
    raise NoCaptureError(
        blob.name,
        "it is not an XLA profiler capture",
        "Give a .xplane.pb or .trace.json.gz file, a program's HLO, or the folder that holds one.",
    )


def _refuse(blob: Blob, head: bytes, refusals: tuple[Refusal, ...]) -> None:
    for refusal in refusals:
        if refusal.matches(head):
            raise refusal.error(blob.name, refusal.cause, refusal.remedy)


def _has_hlo_text(blob: Blob, encoding: str) -> bool:
    most, tail = min(limits.MAX_HLO_TEXT_BYTES, blob.most_unpacked_bytes()), ""
    with blob.unpacked() as stream:
        for chunk in codecs.iterdecode(chunks(stream, [], most), encoding, errors="replace"):
            if sniffing.HLO_HEADER.search(tail + chunk):
                return True
            tail = chunk[-_LONGEST_HEADER:]
    return False


def _tell_planes_apart(capture: Capture) -> None:
    """A rescan finds a core by its plane's name, so number repeats as the profiler would."""
    names: set[str] = set()
    repeats = 0
    for plane in capture.planes:
        name = plane.name
        while plane.name in names:
            repeats += 1
            plane.name = f"{name} [{repeats}]"
        names.add(plane.name)


def read(blob: Blob) -> Opened:
    blob.download()
    with blob.unpacked() as stream:
        name = _format_of(blob, head_of(stream), is_named=True)
        content = blob.content_of(stream)
    if name == PROGRAM_FORMAT:
        capture = Capture(name, [], program=(blob, content))
    else:
        capture = import_module(f"{__name__}.{_READERS[name]}").read(content)
        capture.dump = blob.beside
    capture.damage[:0] = content.damage
    _tell_planes_apart(capture)
    return Opened(capture, content)
