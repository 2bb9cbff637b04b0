"""Walks the outer fields of a protobuf message, which may be cut off or larger than 2 GiB."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xtrace.inputs.readers.messages import BrokenBytes

VARINT, FIXED64, NESTED, FIXED32 = 0, 1, 2, 5


class Field(NamedTuple):
    number: int
    wire_type: int
    value: int  # of a varint, signed
    begin: int  # of the content
    end: int  # which lies past the end of the walk if the field is cut off


def fields(data: bytes | memoryview, at: int, end: int) -> Iterator[Field]:
    while at < end:
        tag, at = varint(data, at, end)
        number, wire_type = tag >> 3, tag & 7
        if number == 0 or wire_type not in (VARINT, FIXED64, NESTED, FIXED32):
            raise BrokenBytes("its bytes are not protobuf")
        value = 0
        if wire_type == VARINT:
            value, at = varint(data, at, end)
            length = 0
        elif wire_type == NESTED:
            length, at = varint(data, at, end)
        else:
            length = 8 if wire_type == FIXED64 else 4
        yield Field(number, wire_type, (value + 2**63) % 2**64 - 2**63, at, at + length)
        at += length
    if at > end:
        raise BrokenBytes("it is cut off")


def varint(data: bytes | memoryview, at: int, end: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        if at >= end:
            raise BrokenBytes("it is cut off")
        value |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return value, at
    raise BrokenBytes("its bytes are not protobuf")


def nested(number: int, content: bytes) -> bytes:
    """One field, with a number below 16, around a message that is encoded already."""
    frame, length = [number << 3 | NESTED], len(content)
    while length > 127:
        frame.append(length & 127 | 128)
        length >>= 7
    return bytes([*frame, length]) + content
