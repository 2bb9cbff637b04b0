"""Writes observations as one more plane at the end of an XSpace, which stays a valid one."""

from __future__ import annotations

import errno
import json
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from xtrace.inputs.readers.messages import message_class
from xtrace.inputs.readers.observed import FORMAT_VERSION, PLANE_NAME, STORED_INTEGER, CompileReason
from xtrace.recording.observing.sampler import Stacks, Thread

_MOST_BYTES = 2**31 - 1  # of one protobuf message
_MURMUR_FACTOR, _MURMUR_SEED, _MURMUR_SHIFT = 0xC6A4A7935BD1E995, 0xC70F6907, 47
_WORD = 1 << 64


def append(
    capture: Path, stacks: Stacks, collections: array[int], compiles: Sequence[CompileReason]
) -> None:
    """On an OSError, the file is as it was."""
    size = capture.stat().st_size
    if not size:  # the profiler failed, which must stay plain to see
        return
    data = _encoded(stacks, collections, compiles)
    if size + len(data) > _MOST_BYTES:
        raise OSError(errno.EFBIG, "it would pass the 2 GiB that XProf can read")
    with capture.open("ab", buffering=0) as file:
        try:
            if file.write(data) != len(data):
                raise OSError(errno.ENOSPC, "the temporary folder is full")
        except BaseException:
            file.truncate(size)
            raise


def _encoded(stacks: Stacks, collections: array[int], compiles: Sequence[CompileReason]) -> bytes:
    tables = {
        "format": FORMAT_VERSION,
        "frames": stacks.frames,
        "stacks": stacks.stacks,
        "threads": [_line_ids(thread) for thread in stacks.threads],
        "compiles": list(compiles),
    }
    rows = {"samples": stacks.samples, "ticks": stacks.ticks, "collections": collections}
    stats = {name: np.asarray(values, STORED_INTEGER).tobytes() for name, values in rows.items()}
    stats["tables"] = json.dumps(tables, separators=(",", ":")).encode()
    space = message_class("XSpace")()
    plane = space.planes.add(name=PLANE_NAME.encode())
    for key, (name, value) in enumerate(stats.items(), 1):
        plane.stat_metadata.add(key=key, value={"id": key, "name": name.encode()})
        plane.stats.add(metadata_id=key, bytes_value=value)
    return bytes(space.SerializeToString())


def _line_ids(thread: Thread) -> list[int]:
    """The ids that the profiler may give a thread's line, depending on how it was built.

    They are C++'s hash of the thread, by libstdc++ or by libc++, and the system's id. Older
    versions keep only 32 bits.
    """
    whole = [_murmur(thread.ident), thread.ident, *filter(None, [thread.native_id])]
    forms = (
        form for n in whole for form in (_signed(n, _WORD), _signed(n, 1 << 32), n % (1 << 32))
    )
    return list(dict.fromkeys(forms))


def _murmur(word: int) -> int:
    """MurmurHash2 of eight bytes, with libstdc++'s seed."""

    def mixed(value: int) -> int:
        value %= _WORD
        return value ^ value >> _MURMUR_SHIFT

    state = _MURMUR_SEED ^ 8 * _MURMUR_FACTOR ^ mixed(word * _MURMUR_FACTOR) * _MURMUR_FACTOR
    return mixed(mixed(state * _MURMUR_FACTOR) * _MURMUR_FACTOR)


def _signed(value: int, modulus: int) -> int:
    return (value + modulus // 2) % modulus - modulus // 2
