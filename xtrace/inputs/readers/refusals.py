"""Files that are recognised only to say what they are and what to do instead."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from xtrace.base.errors import (
    BaselineError,
    ForeignFormatError,
    NoCaptureError,
    OwnExportError,
    UnreadableError,
)
from xtrace.inputs.readers.sniffing import as_text, encoding_of

PFTRACE_MARK = "exported by xtrace"  # the first text in its Perfetto protobuf
_MARKED_BYTES = 32
_REPLACEMENT_CHARACTER = b"\xef\xbf\xbd"
_OWN_EXPORT = re.compile(rb'"xtrace"\s*:\s*\{\s*"generator"\s*:\s*"xtrace ')
_KINETO_KEY = re.compile(rb'"(schemaVersion|deviceProperties)"\s*:|"cat"\s*:\s*"(cpu_op|kernel)"')
_STABLEHLO = re.compile(r"\b(stablehlo|mhlo)\.\w|func\.func (public |private )?@")
_HLO_LINE = re.compile(
    r"^[ \t]*(ENTRY %?[\w.-]+ |(ROOT )?%?[\w.-]+ = \(*[a-z]\w{0,15}\[)", re.MULTILINE
)
_BESIDE_HLO = re.compile(r"\s*(BufferAssignment:|HloLiveRange|Total bytes used:|Memory Space:)")


class Refusal(NamedTuple):
    matches: Callable[[bytes], bool]
    error: type[UnreadableError]
    cause: str
    remedy: str


def _is_json(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \r\n\t").startswith((b"{", b"["))


def _is_own_export(head: bytes) -> bool:
    if _is_json(head):
        return bool(_OWN_EXPORT.search(head))
    return head.startswith(b"\n") and PFTRACE_MARK.encode() in head[:_MARKED_BYTES]


def _is_baseline(head: bytes) -> bool:
    text = head.decode(encoding_of(head), errors="replace")
    return text.lstrip().startswith("{") and '"baseline_format"' in text


def _is_mangled(head: bytes) -> bool:
    """A text decoder leaves valid UTF-8, with a replacement for every byte it could not read."""
    if not head.startswith((b"\n", b"\r\n", b"\x1f")) or not re.search(rb"[\x00-\x08]", head):
        return False
    replaced = head.count(_REPLACEMENT_CHARACTER)
    is_text = head.decode(errors="replace").count("\ufffd") <= replaced + 1  # the head may cut one
    return replaced > 2 and is_text


REFUSALS = (
    Refusal(
        lambda head: head.startswith(b"version https://git-lfs"),
        UnreadableError,
        "it is a Git LFS pointer, not the capture itself",
        "Run `git lfs pull` in its repository.",
    ),
    Refusal(
        _is_mangled,
        UnreadableError,
        "it went through a text decoder, which replaced bytes beyond repair",
        "Copy the original again, as binary.",
    ),
    Refusal(
        lambda head: head.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")),
        NoCaptureError,
        "it is a web page, not an XLA profiler capture",
        "Give the address of the file itself, or of a folder that the server lists.",
    ),
    Refusal(
        _is_baseline,
        BaselineError,
        "it is a baseline, which holds only what a comparison of times and memory needs",
        "Give it to `xtrace diff`, `xtrace history` or xtrace.load_baseline, or give its capture.",
    ),
    Refusal(
        _is_own_export,
        OwnExportError,
        "it is a Perfetto export of xtrace, not a capture",
        "Open it at ui.perfetto.dev, or give the capture that it was made from.",
    ),
    Refusal(
        lambda head: _is_json(head) and bool(_KINETO_KEY.search(head)),
        ForeignFormatError,
        "it is a Kineto trace from PyTorch's own profiler, not an XLA capture",
        "Open it with Holistic Trace Analysis (HTA) or Perfetto.",
    ),
)
# For what no reader takes.
NEAR_MISSES = (
    Refusal(
        lambda head: head.startswith(b"ML\xefR") or bool(_STABLEHLO.search(as_text(head))),
        NoCaptureError,
        "it is StableHLO, which is a program before it is compiled, without its ops and buffers",
        "Save `lowered.compile().as_text()` instead of `lowered.as_text()`, or give the folder "
        "that XLA_FLAGS=--xla_dump_to=dump fills.",
    ),
    Refusal(
        lambda head: bool(_BESIDE_HLO.match(as_text(head))),
        NoCaptureError,
        "it tells of a program's buffers, but does not hold the program",
        "Give the dump's folder, or the after_optimizations.txt file beside this one.",
    ),
    Refusal(
        lambda head: bool(_HLO_LINE.search(as_text(head))),
        NoCaptureError,
        "it has lines of HLO, but lacks the beginning of their module",
        "Give the whole text, from the line that begins with HloModule.",
    ),
)
