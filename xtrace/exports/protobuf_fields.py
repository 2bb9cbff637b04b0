"""Writes the protobuf fields that the library is too slow or too hungry for. It writes all others.

- Events, a column at a time. The library needs a Python call for each event, which takes several
  times as long; `benchmarks/encoding.py` measures that.
- The frame around bytes that are encoded already, so that the lines of a capture are copied
  without being decoded into memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from xtrace.base.arrays import Array
from xtrace.inputs.readers.wire import NESTED, VARINT

Part: TypeAlias = bytes | memoryview  # a view is of the input, which is copied only when written
# A row for each message and a cell for each of its bytes. Shorter rows leave cells UNUSED.
Cells: TypeAlias = npt.NDArray[np.int16]
UNUSED = -1
_MORE = 128  # set in every byte of a varint but its last; the other 7 bits hold the value


def utf8(string: str) -> bytes:
    return string.encode(errors="replace")


def nested(field: int, parts: Sequence[Part]) -> list[Part]:
    """One field that holds `parts`."""
    return [varint(field << 3 | NESTED) + varint(sum(map(len, parts))), *parts]


def number_column(field: int, values: Array) -> Cells:
    return _tagged(field << 3 | VARINT, values)


def nested_column(field: int, parts: Sequence[Cells]) -> Cells:
    content = np.hstack(parts)
    lengths = np.count_nonzero(content != UNUSED, axis=1)
    return np.hstack([_tagged(field << 3 | NESTED, lengths), content])


def cells_of(messages: Sequence[bytes]) -> Cells:
    lengths = np.array([len(message) for message in messages])
    is_used = np.arange(lengths.max()) < lengths[:, np.newaxis]
    cells = np.full(is_used.shape, UNUSED, np.int16)
    cells[is_used] = np.frombuffer(b"".join(messages), np.uint8)
    return cells


def bytes_of(cells: Cells) -> bytes:
    used: Cells = cells[cells != UNUSED]
    return used.astype(np.uint8).tobytes()


def varint(value: int) -> bytes:
    if value < _MORE:
        return bytes([value])
    return bytes([value % _MORE | _MORE]) + varint(value >> 7)


def _tagged(tag: int, values: Array) -> Cells:
    """A varint after a tag of one byte, which is enough for the fields up to 15."""
    rest = values.astype(np.uint64)
    cells = np.full((len(rest), 1 + len(varint(int(rest.max())))), tag, np.int16)
    for column in range(1, cells.shape[1]):
        byte = rest.astype(np.uint8).astype(np.int16)
        byte[rest >= _MORE] |= _MORE
        if column > 1:
            byte[rest == 0] = UNUSED
        cells[:, column] = byte
        rest >>= np.uint64(7)
    return cells
