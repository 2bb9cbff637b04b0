"""Recognises the formats whose readers are slow to import."""

from __future__ import annotations

import codecs
import re
from itertools import islice

from xtrace.inputs.readers import wire
from xtrace.inputs.readers.messages import BrokenBytes

_OPENING = re.compile(r'\s*(\{\s*"|\[\s*\{)')
_TRACE_KEY = re.compile(r'"(traceEvents|displayTimeUnit|ph)"\s*:')
HLO_HEADER = re.compile(r"HloModule [^\s,]{1,1000}(?:,|[ \t]*[\r\n]|\\n)")
_BINARY = re.compile(r"[\x00-\x06\x0e-\x19]")
_RIEGELI_OPENING = bytes.fromhex("83af70d10d884a3f")


def is_riegeli(head: bytes) -> bool:
    return head.startswith(_RIEGELI_OPENING)


def encoding_of(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head[1:2] == b"\0" or head[:1] == b"\0":
        return "utf-16-le" if head[:1] != b"\0" else "utf-16-be"
    return "utf-8-sig"


def is_chrome_json(head: bytes) -> bool:
    opening = head.decode(encoding_of(head), errors="replace")
    return bool(_OPENING.match(opening) and _TRACE_KEY.search(opening))


def is_hlo(head: bytes) -> bool:
    return is_hlo_proto(head) or is_hlo_module(head) or bool(HLO_HEADER.search(as_text(head)))


def is_hlo_proto(head: bytes) -> bool:
    """It begins with a module."""
    try:
        module = next(wire.fields(head, 0, len(head)), None)
    except BrokenBytes:
        return False
    if module is None or (module.number, module.wire_type) != (1, wire.NESTED):
        return False
    return is_hlo_module(head[module.begin : module.end])


def is_hlo_module(head: bytes) -> bool:
    """Its first field is its name. That of a plane is a number."""
    try:
        first = list(islice(wire.fields(head, 0, len(head)), 2))
    except BrokenBytes:
        return False
    kinds = [(field.number, field.wire_type) for field in first]
    if kinds not in ([(1, wire.NESTED), (second, wire.NESTED)] for second in (2, 3)):
        return False
    name = head[first[0].begin : first[0].end].decode(errors="replace")
    return bool(name) and name.isprintable()


def as_text(head: bytes) -> str:
    """Empty for a binary file."""
    decoded = head.decode(encoding_of(head), errors="replace")
    return "" if _BINARY.search(decoded) else decoded


def is_legacy(head: bytes) -> bool:
    """It begins with a map entry, whose value is a device, whose first field is its name."""
    try:
        entry = next(wire.fields(head, 0, len(head)), None)
        if entry is None or (entry.number, entry.wire_type) != (1, wire.NESTED):
            return False
        for field in islice(wire.fields(head, entry.begin, min(entry.end, len(head))), 2):
            if (field.number, field.wire_type) == (2, wire.NESTED):
                device = head[field.begin : field.end][:200]
                return device[:1] == b"\n" and (b"/device:" in device or b"/host:" in device)
    except BrokenBytes:
        pass
    return False
