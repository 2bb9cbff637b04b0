"""The bytes of one capture, mapped rather than loaded."""

from __future__ import annotations

import mmap
import os
import zlib
from typing import IO

_SAMPLE_BYTES = 1 << 16


class Content:
    """The mapping lasts as long as something refers to it."""

    def __init__(
        self, name: str, source: bytes | IO[bytes], damage: list[str] | None = None
    ) -> None:
        self.name = name
        self.damage = damage or []
        self._map: mmap.mmap | None = None
        if isinstance(source, bytes):
            self.data = memoryview(source)
        elif os.fstat(source.fileno()).st_size:
            self._map = mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ)
            self.data = memoryview(self._map)
        else:
            self.data = memoryview(b"")
        self.stored_bytes = len(self.data)  # fewer, if the file was packed

    def release(self, begin: int, end: int) -> None:
        """Drop pages from this process. Mapped pages count as resident until then."""
        if self._map is not None and end > begin and hasattr(mmap, "MADV_DONTNEED"):
            begin -= begin % mmap.PAGESIZE
            self._map.madvise(mmap.MADV_DONTNEED, begin, end - begin)

    def digest(self) -> tuple[int, int, int]:
        """Equal for copies of a file. It reads only both ends."""
        first, last = self.data[:_SAMPLE_BYTES], self.data[-_SAMPLE_BYTES:]
        return len(self.data), zlib.crc32(first), zlib.crc32(last)
