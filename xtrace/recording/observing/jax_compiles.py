"""Notes each of JAX's compiles with its reason.

`jax_explain_cache_misses` would fill the program's log, and says nothing of shardings. So two of
JAX's caches are watched, and their keys tell of the programs from before the recording. Neither is
on the path of a call that JAX dispatches from C++, nor on the stack while a function is traced.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import itertools
import re
import sys
import threading
import time
import traceback
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from xtrace.hlo.libraries import is_library
from xtrace.inputs.readers.observed import CompileReason
from xtrace.recording.observing.jax_programs import JitCall, TracedProgram, program_of
from xtrace.recording.observing.jax_reasons import Reason, reason_for
from xtrace.recording.pytorch.runtime import wrapped

_COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
_PROGRAMS_KEPT = 64  # of each function
_UNKNOWN = Reason("unknown")

_watchers: list[_Watcher] = []


@contextlib.contextmanager
def compile_reasons() -> Iterator[list[CompileReason]]:
    """The list grows as JAX compiles. Its times are Unix nanoseconds."""
    watcher = _Watcher()
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(Exception):  # in a JAX with other caches, reasons stay unknown
            watcher.watch_caches(undo)
        _listen()
        _watchers.append(watcher)
        undo.callback(_watchers.remove, watcher)
        yield watcher.compiles


@functools.cache
def _listen() -> None:
    """Once and for good, because only recent versions of JAX can remove a listener."""

    def hear(event: str, seconds: float, **details: Any) -> None:
        for watcher in list(_watchers) if event == _COMPILE_EVENT else ():
            watcher.note_compile(str(details.get("fun_name", "")), seconds)

    importlib.import_module("jax.monitoring").register_event_duration_secs_listener(hear)


class _Watched:
    """Stands in for a cache, and shows `note` each answer with its question."""

    def __init__(self, note: Callable[..., None], cache: Any) -> None:
        self._note, self._cache = note, cache

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        answer = self._cache(*arguments, **named)
        with contextlib.suppress(Exception):  # comparing runs the program's own `__eq__`
            self._note(answer, *arguments, **named)
        return answer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)


class _Watcher:
    def __init__(self) -> None:
        self.compiles: list[CompileReason] = []
        self._config = importlib.import_module("jax._src.config")
        self._core = importlib.import_module("jax._src.core")
        self._settings: tuple[str, ...] = ()
        self._calls: dict[int, JitCall] = {}  # each thread's last, outside any transformation
        self._programs: dict[tuple[str, str], deque[TracedProgram]] = defaultdict(
            lambda: deque(maxlen=_PROGRAMS_KEPT)
        )
        self._reasons: weakref.WeakKeyDictionary[Any, Reason] = weakref.WeakKeyDictionary()

    def watch_caches(self, undo: contextlib.ExitStack) -> None:
        pjit = importlib.import_module("jax._src.pjit")
        with contextlib.suppress(AttributeError, NotImplementedError):
            self._settings = tuple(self._config.trace_context_names())
        self._recall(pjit._infer_params_cached.cache_keys(), pjit._pjit_lower.cache_keys())
        for name, note in (
            ("_infer_params_cached", self._note_call),
            ("_pjit_lower", self._note_program),
        ):
            undo.enter_context(wrapped(pjit, name, functools.partial(_Watched, note)))

    def note_compile(self, program: str, seconds: float) -> None:
        middle = time.time_ns() - round(seconds * 1e9 / 2)
        # Ahead of time, a program may be compiled long after it was lowered, and on any thread.
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        compiling = next((f for f in frames if f.f_code.co_name == "compile"), None)
        lowered = compiling and compiling.f_locals.get("self")
        reason = self._reasons[lowered] if lowered in self._reasons else _UNKNOWN  # noqa: SIM401
        function = re.sub(r"^\w+\((.*)\)$", r"\1", program)
        self.compiles.append(CompileReason(middle, function, *reason, _users_line()))

    def _recall(self, call_keys: list[Any], program_keys: list[Any]) -> None:
        """The keys do not say which call led to which program, so those that could are paired."""
        calls, programs = defaultdict(list), defaultdict(list)
        for function, _, (jit, signature, avals, *_), _ in call_keys:
            call = JitCall(function, jit, signature, tuple(avals))
            calls[call.origin, call.avals].append(call)
        for reference, *key in program_keys:
            if (jaxpr := reference()) is not None:
                program = program_of(jaxpr, *key)
                programs[program.origin, program.avals].append(program)
        for alike, made in programs.items():
            asked: list[JitCall | None] = [*calls[alike]] or [None]
            pairs = zip(itertools.cycle(made), itertools.cycle(asked))
            for program, maker in itertools.islice(pairs, max(len(made), len(asked))):
                self._earlier(program).append(dataclasses.replace(program, call=maker))

    def _note_call(
        self, _: Any, function: Any, jit: Any, signature: Any, avals: Any, *__: Any
    ) -> None:
        if self._core.trace_state_clean():
            call = JitCall(weakref.ref(function), jit, signature, tuple(avals))
            self._calls[threading.get_ident()] = call

    def _note_program(self, lowered: Any, jaxpr: Any, *others: Any, **named: Any) -> None:
        call = self._calls.pop(threading.get_ident(), None)
        if lowered in self._reasons:
            return
        self._reasons[lowered] = _UNKNOWN
        program = program_of(jaxpr, self._config.trace_context(), others, named)
        if call and (call.origin, call.avals) != (program.origin, program.avals):
            call = None
        program = dataclasses.replace(program, call=call, source=_users_line())
        earlier = list(self._earlier(program))
        self._earlier(program).append(program)
        self._reasons[lowered] = reason_for(program, earlier, self._settings)

    def _earlier(self, program: TracedProgram) -> deque[TracedProgram]:
        return self._programs[program.name, program.origin]


def _users_line() -> str:
    """A line of an installed package only if there is no other, since users cannot change it."""
    frames = traceback.walk_stack(sys._getframe())
    lines = [
        f"{f.f_code.co_filename}:{line}"
        for f, line in frames
        if not is_library(f.f_code.co_filename)
    ]
    return min(lines, key=lambda line: "-packages" in line, default="")
