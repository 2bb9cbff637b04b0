"""Writes Riegeli files for tests. Their hashes are zero, except for the one that opens a file."""

import struct

import pyarrow

from xtrace.exports.protobuf_fields import varint

PLAIN, BROTLI, ZSTD = b"\0", b"b", b"z"
BLOCK = 1 << 16
OPENING = bytes.fromhex("83af70d10d884a3f")


def header(kind, data_bytes, records=0, unpacked_bytes=0):
    count = records.to_bytes(7, "little")
    return struct.pack("<8xQ8xc7sQ", data_bytes, kind, count, unpacked_bytes)


def chunk(records, codec=BROTLI):
    def packed(data):
        if codec == PLAIN:
            return data
        name = "brotli" if codec == BROTLI else "zstd"
        return varint(len(data)) + pyarrow.Codec(name, 1).compress(data, asbytes=True)

    sizes = packed(b"".join(varint(len(record)) for record in records))
    data = codec + varint(len(sizes)) + sizes + packed(b"".join(records))
    return header(b"r", len(data), len(records), sum(map(len, records))) + data


def in_blocks(chunks, is_padded=True):
    file = bytearray()

    def append(data):
        begin, blocks = len(file), []
        while data:
            if len(file) % BLOCK == 0:
                blocks.append(len(file))
                file.extend(bytes(24))
            room = BLOCK - len(file) % BLOCK
            file.extend(data[:room])
            data = data[room:]
        for block in blocks:
            struct.pack_into("<8xQQ", file, block, block - begin, len(file) - block)

    for data in (header(b"s", 0), *chunks):
        append(data)
    if is_padded:
        room = -len(file) % BLOCK - 40
        append(header(b"p", room) + bytes(room))
    return OPENING + bytes(file[8:])


def riegeli(*chunks, codec=BROTLI, is_padded=True):
    """Each of `chunks` is a list of records."""
    return in_blocks([chunk(records, codec) for records in chunks], is_padded)
