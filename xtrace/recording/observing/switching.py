"""Lets the sampler have the GIL promptly, unless that would change how the program runs.

A thread waits 5 ms before it asks for the GIL. By then a short Python function has ended, and the
reading would always show the launch after it, which lets go of the GIL. A shorter wait mends that.
But it applies to all threads, and would hide the harm of one that hogs the GIL.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterable, Sequence

_PROMPT_S = 0.00002  # for each thread, so that a reading of them all is seldom interrupted
_CHECK_EVERY_NS = 50_000_000
_BUSY_SHARE = 0.1  # of a processor, for all other threads together
_CALM_NS = 1_000_000_000


class Switching:
    """Others are the threads beside the main one and the one that makes this."""

    def __init__(self) -> None:
        self._leading = {threading.get_native_id(), threading.main_thread().native_id}
        self._programs_s = self._set_s = sys.getswitchinterval()
        self._checked_ns = self._busy_until_ns = time.monotonic_ns()
        self._used_ns = self._used_by_others(thread.native_id for thread in threading.enumerate())
        self._set(_PROMPT_S * threading.active_count())

    def adapt(self, native_ids: Sequence[int | None]) -> None:
        now = time.monotonic_ns()
        if now - self._checked_ns < _CHECK_EVERY_NS:
            return
        used = self._used_by_others(native_ids)
        meanwhile = sum(ns - self._used_ns.get(thread, 0) for thread, ns in used.items())
        if meanwhile > _BUSY_SHARE * (now - self._checked_ns):
            self._busy_until_ns = now + _CALM_NS
        self._used_ns, self._checked_ns = used, now
        self._set(
            self._programs_s if now < self._busy_until_ns else _PROMPT_S * max(len(native_ids), 1)
        )

    def restore(self) -> None:
        self._set(self._programs_s)

    def _set(self, seconds: float) -> None:
        if (current := sys.getswitchinterval()) != self._set_s:  # the program has chosen another
            self._programs_s = self._set_s = current
        elif (wanted := min(seconds, self._programs_s)) != current:
            sys.setswitchinterval(wanted + 1e-9)  # it rounds down to a microsecond
            self._set_s = sys.getswitchinterval()

    def _used_by_others(self, native_ids: Iterable[int | None]) -> dict[int, int]:
        """Processor time by thread. Only Linux tells it for a thread that may have ended."""
        used = {}
        if sys.platform == "linux":
            for thread in filter(None, set(native_ids) - self._leading):
                with contextlib.suppress(OSError):
                    used[thread] = time.clock_gettime_ns(~thread << 3 | 6)  # that thread's clock
        return used
