"""Riegeli's container: chunks of records, interrupted by a header every 64 KiB.

Its hashes are not checked, since no HighwayHash library installs without a C++ compiler.
Damage shows where the sizes or the compressed data stop making sense.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

import pyarrow

from xtrace.base import limits
from xtrace.base.errors import UnreadableError
from xtrace.inputs.readers import wire
from xtrace.inputs.readers.messages import BrokenBytes
from xtrace.inputs.sources.blob import most_unpacked_bytes
from xtrace.inputs.sources.content import Content

_BLOCK_BYTES = 1 << 16
_BLOCK_HEADER = struct.Struct("<8xQQ")  # how far back its chunk begins, and how far on it ends
_CHUNK_HEADER = struct.Struct("<8xQ8xc7sQ")  # data size, type, record count, unpacked size
_USABLE_BYTES = _BLOCK_BYTES - _BLOCK_HEADER.size
_SIMPLE, _TRANSPOSED = b"r", b"t"
_WITHOUT_RECORDS = (b"s", b"p", b"m")  # the signature, padding and metadata
_PLAIN, _BROTLI = b"\0", b"b"
_CODECS = {_BROTLI: "brotli", b"z": "zstd"}
_COPY_BYTES = 1 << 20
_LONGEST_VARINT = 10


class _Chunk(NamedTuple):
    begin: int
    end: int  # past the file's end if it is cut off
    type: bytes
    data_bytes: int
    records: int
    unpacked_bytes: int


def unpack(content: Content, spool: IO[bytes], damage: list[str]) -> list[range]:
    """Write every whole record to `spool`, and return where each lies there."""
    size = len(content.data)
    chunks = _list_chunks(content, damage)
    _check_limits(content, chunks)
    records: list[range] = []
    is_from_xla = False
    for chunk in chunks:
        if chunk.type == _TRANSPOSED:
            damage.append(
                f"the chunk at byte {chunk.begin:,} is transposed, which only XProf reads"
            )
        elif chunk.type == _SIMPLE:
            data = _read(content, chunk.begin, _CHUNK_HEADER.size + chunk.data_bytes)
            content.release(chunk.begin, min(chunk.end, size))
            packed = memoryview(data)[_CHUNK_HEADER.size :]
            is_from_xla = packed[:1] == _BROTLI
            known = len(records)
            try:
                for record in _unpack_chunk(chunk, packed, spool):
                    records.append(record)
            except BrokenBytes as error:
                if chunk.end <= size:  # what came out before the error may be wrong already
                    del records[known:]
                    damage.append(f"the chunk at byte {chunk.begin:,} is left out: {error}")
    # XLA pads a finished file to a whole block, so a cut between two chunks shows too.
    if (chunks and chunks[-1].end > size) or (is_from_xla and size % _BLOCK_BYTES):
        damage.append(f"it is cut off after {size:,} bytes, or still being written")
    spool.flush()
    return records


def _list_chunks(content: Content, damage: list[str]) -> list[_Chunk]:
    size = len(content.data)
    chunks: list[_Chunk] = []
    at = 0
    while at < size and len(chunks) <= limits.MAX_RIEGELI_RECORDS:
        if chunk := _chunk_at(content, at):
            chunks.append(chunk)
            at = chunk.end
        else:
            resumed = _next_chunk(content, at)
            damage.append(f"bytes {at:,} to {resumed:,} are no Riegeli chunks")
            at = resumed
    return chunks


def _chunk_at(content: Content, begin: int) -> _Chunk | None:
    header = _read(content, begin, _CHUNK_HEADER.size)
    if len(header) < _CHUNK_HEADER.size:
        return _Chunk(begin, _after(begin, _CHUNK_HEADER.size), b"", 0, 0, 0)
    data_bytes, kind, count, unpacked_bytes = _CHUNK_HEADER.unpack(header)
    records = int.from_bytes(count, "little")
    if kind not in (_SIMPLE, _TRANSPOSED) and (records or kind not in _WITHOUT_RECORDS):
        return None
    # A chunk is padded to a byte for each record, and so that it ends clear of a block header.
    least_end = begin + records
    if 0 < least_end % _BLOCK_BYTES <= _BLOCK_HEADER.size:
        least_end += _BLOCK_HEADER.size + 1 - least_end % _BLOCK_BYTES
    end = max(_after(begin, _CHUNK_HEADER.size + data_bytes), least_end)
    if end > len(content.data) and _next_chunk(content, begin) < len(content.data):
        return None  # other chunks follow, so its size is wrong
    return _Chunk(begin, end, kind, data_bytes, records, unpacked_bytes)


def _next_chunk(content: Content, after: int) -> int:
    """The first beginning past `after` that a block header points to, else the file's end."""
    size = len(content.data)
    first = after - after % _BLOCK_BYTES + _BLOCK_BYTES
    for block in range(first, size - _BLOCK_HEADER.size, _BLOCK_BYTES):
        back, on = _BLOCK_HEADER.unpack_from(content.data, block)
        if block - back > after:
            return int(block - back)
        if 0 < on <= _BLOCK_BYTES and block + on < size:
            return int(block + on)
    return size


def _after(begin: int, length: int) -> int:
    """Where `length` bytes from `begin` end, with the block headers among them."""
    room = -begin % _BLOCK_BYTES
    headers = max(length - room + _USABLE_BYTES - 1, 0) // _USABLE_BYTES
    return begin + length + headers * _BLOCK_HEADER.size


def _read(content: Content, begin: int, length: int) -> bytes:
    """Without block headers, and shorter where the file ends."""
    end = min(_after(begin, length), len(content.data))
    return b"".join(
        content.data[max(begin, block + _BLOCK_HEADER.size) : min(end, block + _BLOCK_BYTES)]
        for block in range(begin - begin % _BLOCK_BYTES, end, _BLOCK_BYTES)
    )


def _check_limits(content: Content, chunks: list[_Chunk]) -> None:
    """By the sizes that the headers state, which unpacking never exceeds."""
    simple = [chunk for chunk in chunks if chunk.type == _SIMPLE]
    if max(len(chunks), sum(chunk.records for chunk in simple)) > limits.MAX_RIEGELI_RECORDS:
        cause = f"it holds more than {limits.MAX_RIEGELI_RECORDS:,} Riegeli records or chunks"
    elif sum(chunk.unpacked_bytes for chunk in simple) > most_unpacked_bytes(content.stored_bytes):
        cause = (
            f"its Riegeli records unpack past the limit of {limits.MAX_COMPRESSION_RATIO} times "
            f"its size or {limits.MAX_UNPACKED_BYTES >> 30} GiB"
        )
    else:
        return
    raise UnreadableError(content.name, cause, "Capture a shorter time, or copy the file again.")


def _unpack_chunk(chunk: _Chunk, data: memoryview, spool: IO[bytes]) -> Iterator[range]:
    length, at = wire.varint(data, 1, len(data))
    codec = bytes(data[:1])
    listed = _unpacked(_opened(codec, data[at : at + length]), chunk.records * _LONGEST_VARINT)
    sizes, position = [], 0
    while position < len(listed):
        size, position = wire.varint(listed, position, len(listed))
        sizes.append(size)
    if (len(sizes), sum(sizes)) != (chunk.records, chunk.unpacked_bytes):
        raise BrokenBytes("the sizes of its records disagree with its header")
    values = _opened(codec, data[at + length :])
    for size in sizes:
        record = range(spool.tell(), spool.tell() + size)
        while left := record.stop - spool.tell():
            if not spool.write(_unpacked(values, min(left, _COPY_BYTES))):
                raise BrokenBytes("its records end early")
        yield record
    if _unpacked(values, 1):
        raise BrokenBytes("it holds more than its records")


def _opened(codec: bytes, data: memoryview) -> pyarrow.NativeFile:
    if codec == _PLAIN:
        return pyarrow.BufferReader(data)
    if codec not in _CODECS:
        raise BrokenBytes("it is compressed with neither Brotli nor Zstd")
    _, at = wire.varint(data, 0, len(data))  # the unpacked size, which the header gives too
    return pyarrow.CompressedInputStream(pyarrow.BufferReader(data[at:]), _CODECS[codec])


def _unpacked(stream: pyarrow.NativeFile, most: int) -> bytes:
    try:
        return bytes(stream.read_buffer(most))  # `read` leaks its buffer when it fails
    except OSError as error:
        raise BrokenBytes("its compressed data is broken") from error
