"""Keeps JAX's profile-guided optimization (PGLE) at work beside a recording.

PGLE profiles a program's first runs, and compiles it again with the result. A process has one
profiler, so a program that is due for this during a recording would raise.
"""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from xtrace.recording.jax_models.modules import replaced
from xtrace.recording.pytorch.runtime import wrapped


@contextlib.contextmanager
def postponed(note_program: Callable[[], None]) -> Iterator[None]:
    """Inside, PGLE profiles no run. `note_program` is called for each that it would have."""

    def trace(profiler: Any, *_: Any, **__: Any) -> contextlib.nullcontext[None]:
        if profiler is not None and profiler.is_enabled() and not profiler.is_fdo_consumed():
            note_program()
        return contextlib.nullcontext()

    profilers = importlib.import_module("jax._src.profiler").PGLEProfiler
    with replaced(profilers, "trace", staticmethod(trace)):
        yield


@contextlib.contextmanager
def inherited_profiles() -> Iterator[None]:
    """Inside, a function that is traced again is compiled with the profile that it had before."""
    by_trace = importlib.import_module("jax._src.pjit")._pgle_profiler_dict

    def inheriting(get: Callable[..., Any]) -> Callable[..., Any]:
        def get_or_inherit(jaxpr: Any, default: Any = None) -> Any:
            if jaxpr not in by_trace:
                wanted = _outline(jaxpr)
                for earlier, profiler in list(by_trace.items()):
                    if profiler.is_fdo_consumed() and _outline(earlier) == wanted:
                        by_trace[jaxpr] = profiler
            return get(jaxpr, default)

        return get_or_inherit

    with wrapped(by_trace, "get", inheriting):
        yield


def _outline(jaxpr: Any) -> Hashable:
    """Equal for two traces of one function that differ only in their scopes."""
    ops = tuple((op.primitive, *(result.aval for result in op.outvars)) for op in jaxpr.eqns)
    return jaxpr.debug_info.func_src_info, tuple(jaxpr.in_avals), ops
