"""Late access to torch and torch-xla, on which xtrace does not depend."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from xtrace.recording.errors import RecordingError


def module(name: str) -> Any:
    if "torch_xla" not in sys.modules:
        raise RecordingError("This program has not imported torch_xla. Import it first.")
    return sys.modules.get(name) or importlib.import_module(name)


def xlac() -> Any:
    """The compiled part of torch-xla."""
    return module("torch_xla")._XLAC


def drives_several_devices() -> bool:
    """Whether the process may have a training thread for each device. SPMD counts as one."""
    return bool(module("torch_xla.runtime").addressable_device_count() > 1)


@contextlib.contextmanager
def wrapped(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Replaces `owner.name` with `wrap(owner.name)` for a while."""
    original = getattr(owner, name)
    setattr(owner, name, wrap(original))
    try:
        yield
    finally:
        setattr(owner, name, original)
