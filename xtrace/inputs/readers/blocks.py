"""Hands the memory of one core's columns on to the next core's.

The system clears every page that it gives out, and that takes as long as scanning into it.
"""

from __future__ import annotations

import math
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np

from xtrace.base.arrays import Array

_LEAST_BYTES = 4 << 20  # the allocator reuses smaller blocks by itself
_SPARE = 1.1  # cores differ a little in size; what is never written takes no memory
_LARGEST_FIT = 1.5


class Blocks:
    """What it holds is freed with it."""

    def __init__(self) -> None:
        self._free: deque[Array] = deque()  # appended to without the lock, from any finalizer
        self._lock = threading.Lock()

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Like `np.empty`. The block comes back when nothing refers to the array or a part of it."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < _LEAST_BYTES:
            return np.empty(shape, dtype)
        block = self._take(size)
        # Through a memoryview, so that every later view has this array as its base.
        whole = np.frombuffer(block.data[:size], dtype)
        weakref.finalize(whole, _give_back, weakref.ref(self), block).atexit = False
        return whole.reshape(shape)

    def clear(self) -> None:
        with self._lock:
            self._free.clear()

    def _take(self, size: int) -> Array:
        with self._lock:
            free = [self._free.popleft() for _ in range(len(self._free))]
            free.sort(key=len)
            for position, block in enumerate(free):
                if size <= len(block) <= _LARGEST_FIT * size:
                    self._free.extend(free[:position] + free[position + 1 :])
                    return block
        # None fits, so the work has changed. Keeping them would only add to the peak.
        return np.empty(int(size * _SPARE), np.uint8)


def _give_back(owner: weakref.ref[Blocks], block: Array) -> None:
    if (blocks := owner()) is not None:
        blocks._free.append(block)
