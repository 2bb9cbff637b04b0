"""Searches a run's log for the known signatures, in constant memory.

The text is squeezed first: spacing, line breaks and their JSON escapes are removed from both the
log and the phrases, so that wrapping and escaping make no difference. So are the time stamps and
ranks that begin a line, which would otherwise run into the end of the line before.
"""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, cast

from xtrace.base.errors import UnreadableError
from xtrace.base.urls import public_url, without_secrets
from xtrace.diagnosis.checks.finding import Finding
from xtrace.diagnosis.checks.log_signatures import SIGNATURES, Signature
from xtrace.inputs.sources.blob import GZIP_MAGIC, packing_errors, unreadable
from xtrace.inputs.sources.listing import list_source
from xtrace.inputs.sources.names import as_text

_CHUNK_BYTES = 4 << 20
# Ranks interleave, so the parts of one report can lie this far apart.
_NEAR_BYTES = 64 << 10
_SQUEEZED_OUT = b" \t\r\n\\"
_ESCAPES = {b"\\n": b"\n", b"\\r": b"", b"\\t": b" "}
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,20}m")
_DATE = rb"\d{2,4}[-/]\d\d(?:[-/]\d{2,4})?[T _]|[A-Z][a-z]{2} [ \d]\d "
_TIME = rb"(?:%b)?\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d| UTC)?" % _DATE
_SECONDS = rb"\d{10,19}(?:\.\d{1,9})? |\[ {0,9}\d{1,10}\.\d{1,9}\]"
_RANK = rb"\d{1,6}: |\[(?:rank|default)?\d{1,6}\]:?"
_STAMP = rb" {0,6}(?:\[?%b\]?(?: std(?:out|err) [FP])?(?::| [|-] )?|%b|%b)" % (
    _TIME,
    _SECONDS,
    _RANK,
)
_STAMPS = re.compile(rb"[\r\n](?:%b){1,3}" % _STAMP)
_QUOTED_LENGTH, _QUOTED_AFTER = 160, 41
_LONGEST_URL = 8192
_LONGEST_PHRASE = 64


def check_logs(paths: Iterable[str]) -> list[Finding]:
    """Each cause once, with the first place where it matched."""
    found: dict[str, Finding] = {}
    for path in paths:
        with _open(path) as stream:
            found |= _search(stream, as_text(public_url(path)), set(found))
    return list(found.values())


def _search(stream: IO[bytes], name: str, known: set[str]) -> dict[str, Finding]:
    found: dict[str, Finding] = {}
    unretracted: dict[str, Finding] = {}
    cut_short: set[str] = set()  # codes whose details may go on in the next window
    for lines_before, window in _windows(stream):
        squeezed, settled = _squeeze(window), known | set(found) - cut_short
        cut_short = set()
        for signature in SIGNATURES:
            code, begin = signature.code, 0
            if signature.retracted_by:
                begin = squeezed.rfind(_squeeze(signature.retracted_by.encode())) + 1
                if begin:
                    unretracted.pop(code, None)
                if code in unretracted:
                    continue
            if code in settled or not (end := _match(signature, squeezed, begin)):
                continue
            at = _unsqueezed(window, end)
            message, remedy = _explained(signature, window, at, squeezed, end)
            place = f"{name}, {_place(window, at, lines_before)}"
            finding = Finding(code, f"{message} Matched in {place}", remedy)
            (unretracted if signature.retracted_by else found)[code] = finding
            settled.add(code)
            if signature.explain and at > len(window) - _NEAR_BYTES:
                cut_short.add(code)
    return unretracted | found


def _explained(
    signature: Signature, window: bytes, at: int, squeezed: bytes, end: int
) -> tuple[str, str]:
    """The match ends at `at` in the window, and at `end` in its squeezed form."""
    if signature.explain is None:
        return signature.message, signature.remedy
    report = squeezed[max(end - _LONGEST_PHRASE, 0) : end + _NEAR_BYTES]
    if signature.keeps_lines:
        report = _squeeze(window[max(at - _LONGEST_PHRASE, 0) : at + _NEAR_BYTES], b"\n")
    return signature.explain(report.decode(errors="replace"))


@contextmanager
def _open(path: str) -> Iterator[IO[bytes]]:
    """A pipe, such as the shell's `<(command)`, can be read only once and cannot seek."""
    local = os.path.expanduser(path)
    is_pipe = os.path.exists(local) and not os.path.isfile(local) and not os.path.isdir(local)
    if path != "-" and not is_pipe:
        listing = list_source(path)
        if not listing.is_single_file:
            cause = "it is a folder or an archive, not a log"
            raise UnreadableError(listing.name, cause, "Give the log file.")
        with listing.blobs[0].unpacked() as stream:
            yield stream
        return
    try:
        with open(local, "rb") if is_pipe else nullcontext(sys.stdin.buffer) as pipe:
            buffered = io.BufferedReader(cast("io.RawIOBase", pipe))
            is_packed = buffered.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC)
            yield cast("IO[bytes]", gzip.GzipFile(fileobj=buffered) if is_packed else buffered)
            buffered.detach()  # or it would close standard input
    except packing_errors() as error:
        cause = f"it cannot be unpacked ({error})"
        raise UnreadableError(as_text(path), cause, "Unpack it on its way here.") from error
    except OSError as error:
        raise unreadable(as_text(path), error) from error


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """As UTF-8. PowerShell redirects to UTF-16."""
    chunk = stream.read(_CHUNK_BYTES)
    is_wide = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16")("replace")
    while chunk:
        yield decoder.decode(chunk).encode() if is_wide else chunk
        chunk = stream.read(_CHUNK_BYTES)


def _windows(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Overlapping pieces of the log, each with the number of lines before it."""
    lines_before, tail = 0, b""
    for chunk in _chunks(stream):
        window = tail + chunk
        yield lines_before, window
        tail = window[-2 * _NEAR_BYTES :]
        lines_before += window.count(b"\n", 0, len(window) - len(tail))


def _squeeze(text: bytes, line_break: bytes = b"") -> bytes:
    if b"\\" in text:
        for escape, meaning in _ESCAPES.items():
            text = text.replace(escape, meaning)
        text = text.replace(b"\\u0027", b"'")
    if not text.isascii():
        text = text.replace("\N{NO-BREAK SPACE}".encode(), b"")
    if b"\x1b" in text:
        text = _COLOUR.sub(b"", text)
    return _STAMPS.sub(line_break, text).translate(None, _SQUEEZED_OUT.replace(line_break, b""))


def _match(signature: Signature, squeezed: bytes, start: int) -> int:
    """Where in the squeezed text the first match after `start` ends, or 0."""
    near = [_squeeze(phrase.encode()) for phrase in signature.near]
    ends = []
    for phrase in (_squeeze(phrase.encode()) for phrase in signature.phrases):
        at = squeezed.find(phrase, start)
        if at < 0 or (near and not any(other in squeezed for other in near)):
            continue
        searched = 0
        while at >= 0:
            begin, end = max(at - _NEAR_BYTES, searched), at + _NEAR_BYTES
            if not near or any(squeezed.find(other, begin, end) >= 0 for other in near):
                ends.append(at + len(phrase))
                break
            searched = end - max(map(len, near))
            at = squeezed.find(phrase, at + 1)
    return min(ends, default=0)


def _unsqueezed(window: bytes, squeezed_end: int) -> int:
    # Half a stamp is not squeezed out, and would make a shorter beginning count for more.
    unstamped = _STAMPS.sub(lambda stamp: b" " * len(stamp[0]), window)
    low, high = 0, len(window)
    while low < high:  # the shortest beginning of the window that holds the match
        middle = (low + high) // 2
        low, high = (
            (middle + 1, high)
            if len(_squeeze(unstamped[:middle])) < squeezed_end
            else (low, middle)
        )
    return low


def _place(window: bytes, at: int, lines_before: int) -> str:
    line = lines_before + window.count(b"\n", 0, at) + 1
    # URLs lose their secrets before the line is cut, while they can still be told by their start.
    begin = max(window.rfind(b"\n", 0, at) + 1, at - _LONGEST_URL)
    before, after = (
        without_secrets(_COLOUR.sub(b"", part).decode(errors="replace"))
        for part in (window[begin:at], window[at : at + _LONGEST_URL].partition(b"\n")[0])
    )
    quoted = (before[-_QUOTED_LENGTH:] + after[:_QUOTED_AFTER]).strip().lstrip(chr(0xFEFF))
    return f"line {line}: {quoted}{'…' if len(after) > _QUOTED_AFTER else ''}"
