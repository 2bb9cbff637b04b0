"""Reads the stack of every Python thread, from a thread of its own.

A reading needs the GIL. A call into C that holds it makes the reading late, but Python hands the
GIL over as that call returns, with its caller still on the stack. So a reading stands for all the
time by which it is late.
"""

from __future__ import annotations

import dis
import functools
import gc
import operator
import os
import random
import statistics
import sys
import threading
import time
from array import array
from collections import deque
from types import CodeType, FrameType
from typing import NamedTuple, TypeAlias

from xtrace.inputs.readers.observed import Frame
from xtrace.recording.observing.switching import Switching

_PAUSE_NS = 5_000_000  # on average, and at least
_PAUSE_PER_READING = 100  # times the processor time of one, which grows with the stacks
_PAUSE_PER_THREAD = 3  # more, since a long reading holds the GIL for most of its time
_COSTS_KEPT = 5
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_RECORDER = _OUR_FOLDER + "recorder.py"

# The ids of code objects and their running instructions, in turns, innermost first. Frames
# themselves are never kept, since they would keep the program's arrays alive.
_RawStack: TypeAlias = tuple[int, ...]


class Thread(NamedTuple):
    ident: int
    native_id: int | None


class Stacks(NamedTuple):
    frames: list[Frame]
    stacks: list[tuple[int, ...]]
    threads: list[Thread]
    samples: array[int]  # rows of start, end, stack and thread
    ticks: array[int]


class _OpenSample(NamedTuple):
    start: int
    stack: _RawStack
    thread: Thread


class Sampler:
    def __init__(self) -> None:
        self._codes: dict[int, CodeType] = {}  # by id, which stays theirs while they are here
        self._stacks: dict[_RawStack, int] = {}
        self._threads: dict[Thread, int] = {}
        self._open: dict[int, _OpenSample] = {}  # by the thread's ident
        self._samples, self._ticks = array("q"), array("q")
        self._switching = Switching()
        self._going = threading.Lock()  # a timed wait on a lock costs less than on an event
        self._going.acquire()
        self._thread = threading.Thread(
            target=self._run, args=(time.time_ns(),), name="xtrace-sampler", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._going.release()
        self._thread.join()
        self._switching.restore()

    def stacks(self) -> Stacks:
        """After `stop()`."""
        frames: dict[Frame, int] = {}

        @functools.cache
        def row(code_id: int, instruction: int) -> int:
            return frames.setdefault(_frame(self._codes[code_id], instruction), len(frames))

        stacks = [tuple(row(*call) for call in self._calls(raw)) for raw in self._stacks]
        return Stacks(list(frames), stacks, list(self._threads), self._samples, self._ticks)

    def _run(self, started: int) -> None:
        sys.setprofile(None)  # the profiler's Python tracer follows new threads
        jitter = random.Random()  # a fixed pause could keep time with the steps
        last, since, used_ns = started, started, time.thread_time_ns()
        costs_ns = deque([0], _COSTS_KEPT)  # which outvotes the first reading, a slow one
        while True:
            affordable = statistics.median_low(costs_ns) * (
                _PAUSE_PER_READING + _PAUSE_PER_THREAD * len(self._open)
            )
            pause = int(max(_PAUSE_NS, affordable) * (0.5 + jitter.random()))
            if self._ticks:
                since = last + pause // 2
            # No time is left if a long call took the GIL during the last reading, and is ending now.
            left = min(max(last + pause - time.time_ns(), 0), pause)
            if self._going.acquire(timeout=left / 1e9):
                break
            last = time.time_ns()
            self._read_stacks(since)
            self._ticks.append(last)
            self._switching.adapt([stretch.thread.native_id for stretch in self._open.values()])
            costs_ns.append(time.thread_time_ns() - used_ns)
            used_ns += costs_ns[-1]
        for ident in list(self._open):
            self._close(ident, min(since, time.time_ns()))

    def _read_stacks(self, since: int) -> None:
        tops = _current_frames()
        del tops[threading.get_ident()]
        # The oldest thread first, which runs the job. It soon takes the GIL back and moves on.
        stacks = {ident: self._raw_stack(top) for ident, top in reversed(tops.items())}
        del tops
        for ident in self._open.keys() - stacks.keys():
            self._close(ident, since)
        native_ids = _native_ids() if stacks.keys() - self._open.keys() else {}
        for ident, stack in stacks.items():
            before = self._open.get(ident)
            if before is None:
                self._open[ident] = _OpenSample(since, stack, Thread(ident, native_ids.get(ident)))
            elif before.stack != stack:
                self._close(ident, since)
                self._open[ident] = _OpenSample(since, stack, before.thread)

    def _raw_stack(self, frame: FrameType | None) -> _RawStack:
        codes, stack = self._codes, []
        while frame is not None:
            code = frame.f_code
            codes[code_id := id(code)] = code
            stack += [code_id, frame.f_lasti]
            frame = frame.f_back
        return tuple(stack)

    def _close(self, ident: int, end: int) -> None:
        stretch = self._open.pop(ident)
        stack = self._stacks.setdefault(stretch.stack, len(self._stacks))
        thread = self._threads.setdefault(stretch.thread, len(self._threads))
        self._samples.extend((stretch.start, end, stack, thread))

    def _calls(self, raw: _RawStack) -> list[tuple[int, int]]:
        """Outermost first, without xtrace's own. Empty while the recording starts or stops."""
        if any(self._codes[code_id].co_filename == _RECORDER for code_id in raw[::2]):
            return []
        calls = [
            (code_id, instruction)
            for code_id, instruction in zip(raw[-2::-2], raw[::-2], strict=True)
            if not self._codes[code_id].co_filename.startswith(_OUR_FOLDER)
        ]
        # The GIL also changes hands as a function begins. The time before was not spent in it.
        if len(calls) > 1 and _is_beginning(self._codes[calls[-1][0]], calls[-1][1]):
            calls.pop()
        return calls


def _current_frames() -> dict[int, FrameType]:
    if sys.version_info >= (3, 11) and sys.version_info < (3, 12) and gc.isenabled():
        # Python 3.11 can deadlock if a collection starts inside this call. `map` runs no bytecode
        # between the three, so no other thread finds the collector off.
        steps = (gc.disable, sys._current_frames, gc.enable)
        return list(map(operator.call, steps))[1]  # type: ignore[return-value]
    return sys._current_frames()


def _native_ids() -> dict[int | None, int | None]:
    return {thread.ident: thread.native_id for thread in threading.enumerate()}


def _is_beginning(code: CodeType, instruction: int) -> bool:
    return instruction < 0 or dis.opname[code.co_code[instruction]] == "RESUME"


def _frame(code: CodeType, instruction: int) -> Frame:
    name = getattr(code, "co_qualname", code.co_name).rpartition("<locals>.")[2]
    # A jump back to the top of a loop may have no line, and then counts for the one before it.
    lines = [line for start, _, line in code.co_lines() if start <= instruction and line]
    return Frame(name, code.co_filename, lines[-1] if lines else code.co_firstlineno)
