"""Keeps JAX from reusing what it traced or compiled under other names.

JAX looks traces and programs up by a key that leaves names out but covers some settings. One of
them is given a salt: a number of the same value, which is equal only to itself. That gets a new
trace and changes nothing else, and taking the salt out brings back the programs of before.
`jax.make_user_context` is meant for this, but making one voids every program for good.
"""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Hashable, Iterator
from typing import Any

from xtrace.recording import pgle

_HASHED_SETTING = "jax_xla_profile_version"  # JAX only asks whether it is above 0


class _Salt(int):
    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __hash__(self) -> int:
        return id(self)


_salts: dict[Hashable, _Salt] = {}


def is_salt(setting: object) -> bool:
    return isinstance(setting, _Salt)


@contextlib.contextmanager
def programs_for(names: Hashable) -> Iterator[None]:
    """Inside, all threads use only the programs that were compiled for these names."""
    config = importlib.import_module("jax").config
    value = int(getattr(config, _HASHED_SETTING))
    settings = {
        _HASHED_SETTING: _salts.setdefault((names, value), _Salt(value)),
        # The cache on disk would hand back the unnamed program, or keep the named one for later.
        "jax_compilation_cache_include_metadata_in_key": True,
    }
    with contextlib.ExitStack() as undo:
        for name, setting in settings.items():
            undo.callback(config.update, name, getattr(config, name))
            config.update(name, setting)
        undo.enter_context(pgle.inherited_profiles())
        yield


def no_earlier_traces() -> Any:
    """A context in which this thread traces every function anew. For use under a jit only."""
    setting = getattr(importlib.import_module("jax._src.config"), _HASHED_SETTING)
    return setting(_Salt(setting.value))
