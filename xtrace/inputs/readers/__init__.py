"""One reader per format, chosen by content. A reader is a module with `read`."""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple

from xtrace.base.errors import NoCaptureError, UnreadableError
from xtrace.inputs.readers import sniffing, xplane
from xtrace.inputs.readers.model import PROGRAM_FORMAT, Capture
from xtrace.inputs.readers.refusals import REFUSALS
from xtrace.inputs.sources import names
from xtrace.inputs.sources.blob import Blob, head_of
from xtrace.inputs.sources.content import Content

# For each format, the test of a file's first bytes, and the reader, which is imported on use.
_SNIFFERS = {
    "riegeli": sniffing.is_riegeli,
    "legacy": sniffing.is_legacy,
    "json": sniffing.is_chrome_json,
    PROGRAM_FORMAT: sniffing.is_hlo,
    "xplane": xplane.sniff,
}
_READERS = {
    "riegeli": "riegeli",
    "legacy": "legacy",
    "json": "chrome_json",
    PROGRAM_FORMAT: "hlo",
    "xplane": "xplane",
}


class Opened(NamedTuple):
    capture: Capture
    content: Content


def format_of(blob: Blob) -> str:
    """The name of the format, from the first bytes alone. Raises if there is no reader."""
    return _format_of(blob, blob.head())


def _format_of(blob: Blob, head: bytes) -> str:
    if not head:
        raise UnreadableError(
            blob.name,
            "the file is empty (a capture past 2 GiB is saved as 0 bytes)",
            "Capture fewer steps, or copy the file again.",
        )
    for refusal in REFUSALS:
        if refusal.matches(head):
            raise refusal.error(blob.name, refusal.cause, refusal.remedy)
    for name, sniff in _SNIFFERS.items():
        if sniff(head):
            return name
    if names.is_program(blob.name):
        remedy = "Give a file that XLA wrote under --xla_dump_hlo_as_proto, or that XProf wrote."
        raise NoCaptureError(blob.name, "it is not a compiled program (an HloProto)", remedy)
    raise NoCaptureError(
        blob.name,
        "it is not an XLA profiler capture",
        "Give a .xplane.pb or .trace.json.gz file, or the folder that holds one.",
    )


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
        name = _format_of(blob, head_of(stream))
        content = blob.content_of(stream)
    reader = import_module(f"{__name__}.{_READERS[name]}")
    capture: Capture = reader.read(content)
    capture.damage[:0] = content.damage
    _tell_planes_apart(capture)
    return Opened(capture, content)
