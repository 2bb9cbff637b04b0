"""Keeps JAX from reusing what it traced or compiled under other names.

JAX looks traces and programs up by a key that leaves names out but covers some settings. One of
them, the number of runs for profile-guided optimization, has no effect while that is off. A salt
in it gets a new trace, and taking the salt out brings back the programs that were there before.
`jax.make_user_context` is meant for this, but making one voids every program for good.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
from collections.abc import Hashable, Iterator
from typing import Any

_HASHED_SETTING = "jax_pgle_profiling_runs"

_fresh = itertools.count(1 << 20)
_salts: dict[Hashable, int] = {}


@contextlib.contextmanager
def programs_for(names: Hashable) -> Iterator[None]:
    """Inside, all threads use only the programs that were compiled for these names."""
    config = importlib.import_module("jax").config
    settings = {
        _HASHED_SETTING: _salts.setdefault(names, next(_fresh)),
        "jax_enable_pgle": False,
        # The cache on disk would hand back the unnamed program, or keep the named one for later.
        "jax_compilation_cache_include_metadata_in_key": True,
    }
    with contextlib.ExitStack() as undo:
        for name, value in settings.items():
            undo.callback(config.update, name, getattr(config, name))
            config.update(name, value)
        yield


def no_earlier_traces() -> Any:
    """A context in which this thread traces every function anew. For use under a jit only."""
    return importlib.import_module("jax._src.config").pgle_profiling_runs(next(_fresh))
