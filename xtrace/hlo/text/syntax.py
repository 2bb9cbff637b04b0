"""The lines of HLO text, and the pieces of a line. All of it is bytes, as the protobuf's text is."""

from __future__ import annotations

import codecs
import re

from xtrace.inputs.readers.sniffing import encoding_of

_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"?'
_BEFORE_ATTRIBUTE = re.compile(rb", (?=[a-z][\w-]{0,80}=)")
_MARKS = re.compile(_STRING + rb"|[{}]|, ?(?=[\w.:/-]{1,200}=)")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}

Attributes = tuple[bytes, ...]  # each a `key=value`


class BadText(Exception):
    """Its texts are the cause, as a phrase about the file, and the next step."""


def plain(data: bytes) -> bytes:
    """As UTF-8 with Unix line ends, however an editor or a web page left it."""
    if (encoding := encoding_of(data)) != "utf-8-sig":
        data = data.decode(encoding, errors="replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = re.sub(rb"\r+\n|\r", b"\n", data) if b"\r\r\n" in data else data
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.isascii() else data.replace("\N{NO-BREAK SPACE}".encode(), b" ")


def pieces(text: bytes) -> Attributes | None:
    """Split before each `key=` outside braces and quotes. None if one of those is left open."""
    found = _BEFORE_ATTRIBUTE.split(text)
    return tuple(found) if all(map(_seems_closed, found)) else exact_pieces(text)


def _seems_closed(piece: bytes) -> bool:
    """Counting is far quicker than reading a kernel's configuration mark by mark."""
    quotes = piece.count(b'"')
    if quotes and b"\\" in piece:
        quotes -= piece.replace(b"\\\\", b"").count(b'\\"')
    return quotes % 2 == 0 and piece.count(b"{") == piece.count(b"}")


def exact_pieces(text: bytes) -> Attributes | None:
    found, begin, depth = [], 0, 0
    for mark in _MARKS.finditer(text + b" "):
        if mark.end() > len(text):  # only a string without an end takes in that space
            return None
        sign = mark[0][:1]
        depth += (sign == b"{") - (sign == b"}")
        if sign == b"," and not depth:
            found.append(text[begin : mark.start()])
            begin = mark.end()
    return None if depth else (*found, text[begin:])


def opened(line: bytes) -> int:
    """How many braces it opens and does not close."""
    bare = re.sub(_STRING, b"", line)
    return bare.count(b"{") - bare.count(b"}")


def unquoted(value: bytes) -> bytes:
    return unescaped(value[1:].removesuffix(b'"')) if value.startswith(b'"') else value


def unescaped(value: bytes) -> bytes:
    """XLA escapes as C does, with octal numbers for all that is not ASCII."""
    return _ESCAPE.sub(_meaning, value) if b"\\" in value else value


def _meaning(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 8)]) if len(code) == 3 else _ESCAPED.get(code, code)
