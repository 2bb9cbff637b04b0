"""Drives JAX's profiler."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Mapping
from typing import Any

from xtrace.recording import pgle
from xtrace.recording.errors import RecordingError
from xtrace.recording.framework import Board, Process
from xtrace.recording.observing import observed
from xtrace.recording.observing.jax_compiles import compile_reasons
from xtrace.recording.options import DEFAULTS, Options, checked, split

_READ_TIMEOUT_MS = 10_000


class Jax:
    name = "jax"

    def __init__(self, options: Any = None) -> None:
        self._jax: Any = importlib.import_module("jax")
        if options is None or isinstance(options, Mapping):
            options = self._profile_options(checked(options or {}))
        self._options = options
        self._while_profiling = contextlib.ExitStack()
        # Whether a program ran that profile-guided optimization had yet to optimize.
        self.held_up_pgle = False
        # One scalar on each device, for `_fence` to run on.
        self._tokens: dict[Any, Any] = {}

    @staticmethod
    def is_running() -> bool:
        bridge = sys.modules.get("jax._src.xla_bridge")
        return bridge is not None and bool(bridge.backends_are_initialized())

    def process(self) -> Process:
        jax = self._jax
        return Process(
            rank=jax.process_index(),
            world_size=jax.process_count(),
            devices=[device.id for device in jax.local_devices()],
            versions={name: sys.modules[name].__version__ for name in ("jax", "jaxlib")},
        )

    def board(self) -> Board | None:
        client = importlib.import_module("jax._src.distributed").global_state.client
        return _CoordinatorBoard(client) if hasattr(client, "key_value_try_get") else None

    def launch_pending(self) -> None:
        """JAX launches each computation as it is called."""

    def wait(self) -> None:
        jax = self._jax
        tokens = {id(token) for token in self._tokens.values()}
        in_use: set[Any] = set()
        for array in jax.live_arrays():
            # Another thread may donate the array meanwhile, and a computation that failed
            # is for the program to discover.
            with contextlib.suppress(RuntimeError):
                if id(array) not in tokens:
                    in_use |= array.sharding.addressable_devices
                    array.block_until_ready()
        jax.effects_barrier()
        fenced = self._tokens
        if not fenced:
            # The first wait precedes the capture, so the fence is compiled outside it.
            zero = importlib.import_module("numpy").float32(0)
            fenced = {device: jax.device_put(zero, device) for device in jax.local_devices()}
            self._tokens, in_use = fenced, set(fenced)
        with importlib.import_module("jax._src.config").enable_pgle(False):  # for the fence alone
            for device in in_use & set(fenced):
                fenced[device] = _fence()(fenced[device]).block_until_ready()

    def start(self, folder: str) -> None:
        with contextlib.ExitStack() as undo:
            undo.enter_context(pgle.postponed(lambda: setattr(self, "held_up_pgle", True)))
            compiles = undo.enter_context(compile_reasons())
            if self._options is None:
                self._jax.profiler.start_trace(folder)
            else:
                self._jax.profiler.start_trace(folder, profiler_options=self._options)
            undo.enter_context(observed(folder, self._jax.profiler.stop_trace, compiles))
            self._while_profiling = undo.pop_all()

    def stop(self) -> None:
        self._tokens = {}
        self._while_profiling.close()

    def _profile_options(self, given: Options) -> Any:
        """None for a JAX that is too old to take any."""
        kind = getattr(self._jax.profiler, "ProfileOptions", None)
        options = kind and kind()
        fields, advanced = split(given)
        for name, value in {**fields, "advanced_configuration": advanced}.items():
            if hasattr(kind, name):
                setattr(options, name, value)
            elif value != DEFAULTS.get(name, {}):
                raise RecordingError(
                    f"JAX {self._jax.__version__} cannot set {name} from Python. Leave it out, or "
                    "capture through jax.profiler.start_server."
                )
        return options


@functools.cache
def _fence() -> Any:
    """A program without ops. It queues behind work whose results nobody kept to wait on."""

    def xtrace_fence(token: Any) -> Any:
        return token

    return importlib.import_module("jax").jit(xtrace_fence, donate_argnums=0)


class _CoordinatorBoard:
    """The key-value store that `jax.distributed.initialize` connects to."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def get(self, key: str) -> str | None:
        try:
            return str(self._client.key_value_try_get(f"xtrace/{key}"))
        except RuntimeError as error:
            if "NOT_FOUND" not in str(error):
                raise
            return None

    def claim(self, key: str, value: str) -> str:
        try:
            self._client.key_value_set(f"xtrace/{key}", value)
        except RuntimeError as error:
            if "ALREADY_EXISTS" not in str(error):
                raise
        return str(self._client.blocking_key_value_get(f"xtrace/{key}", _READ_TIMEOUT_MS))
