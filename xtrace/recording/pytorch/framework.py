"""Drives PyTorch/XLA's profiler."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from xtrace.recording.errors import RecordingError
from xtrace.recording.framework import Board, Process
from xtrace.recording.observing import observed
from xtrace.recording.pytorch.runtime import drives_several_devices, module, xlac


class TorchXla:
    name = "torch_xla"

    def __init__(self) -> None:
        self._profiler = module("torch_xla.debug.profiler")
        self._while_profiling = contextlib.ExitStack()
        if not hasattr(self._profiler, "start_trace"):
            raise RecordingError(
                f"torch-xla {module('torch_xla').__version__} cannot start its own profiler."
                " Upgrade to 2.7 or newer, or capture through xp.start_server under"
                " xtrace.annotate(model)."
            )

    @staticmethod
    def is_running() -> bool:
        return bool(xlac()._xla_runtime_is_initialized())

    def process(self) -> Process:
        rank, world_size = _rank_and_world_size()
        return Process(
            rank=rank,
            world_size=world_size,
            devices=[int(name.rpartition(":")[2]) for name in xlac()._xla_get_runtime_devices()],
            versions={name: str(module(name).__version__) for name in ("torch", "torch_xla")},
        )

    def board(self) -> Board | None:
        if not _is_distributed():
            return None
        return _StoreBoard(module("torch.distributed.distributed_c10d")._get_default_store())

    def launch_pending(self) -> None:
        # Not `torch_xla.sync()`: that also advances the random seed, which changes the losses.
        device = xlac()._xla_get_default_device()
        xlac()._xla_sync_live_tensors(device, [], wait=False)
        # The token would tie the next collective to the graph that has just run.
        xlac()._set_all_reduce_token(device, None)

    def wait(self) -> None:
        module("torch_xla.core.xla_model").wait_device_ops()

    def start(self, folder: str) -> None:
        self._profiler.start_trace(folder)
        self._while_profiling.enter_context(observed(folder, self._profiler.stop_trace))

    def stop(self) -> None:
        self._while_profiling.close()


def _is_distributed() -> bool:
    distributed = module("torch.distributed")
    return bool(distributed.is_available() and distributed.is_initialized())


def _rank_and_world_size() -> tuple[int, int]:
    """Counts processes. `xr.world_size()` counts devices, of which a process may have several."""
    runtime = module("torch_xla.runtime")
    if runtime.process_count() > 1 or drives_several_devices():
        return runtime.process_index(), runtime.process_count()
    # Each process has a runtime to itself, and only the launcher knows of the others.
    if _is_distributed():
        distributed = module("torch.distributed")
        return distributed.get_rank(), distributed.get_world_size()
    rank, world_size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    if rank.isdecimal() and world_size.isdecimal() and int(rank) < int(world_size):
        return int(rank), int(world_size)
    return 0, 1


class _StoreBoard:
    """The key-value store of torch.distributed's default group."""

    def __init__(self, store: Any) -> None:
        self._store = store

    def get(self, key: str) -> str | None:
        # On its own, `get` waits for the key to appear.
        if not self._store.check([f"xtrace/{key}"]):
            return None
        return str(self._store.get(f"xtrace/{key}").decode())

    def claim(self, key: str, value: str) -> str:
        return str(self._store.compare_set(f"xtrace/{key}", "", value).decode())
