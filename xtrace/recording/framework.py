"""What a recording needs from JAX or from PyTorch/XLA."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Process:
    """This process's place in its job."""

    rank: int
    world_size: int
    devices: list[int]
    versions: dict[str, str]


class Board(Protocol):
    """Text that the processes of a job leave for each other. No call waits for a peer."""

    def get(self, key: str) -> str | None: ...

    def claim(self, key: str, value: str) -> str:
        """Stores `value` unless the key is taken, and returns what the key now holds."""


class Framework(Protocol):
    name: str

    def process(self) -> Process: ...

    def board(self) -> Board | None:
        """The job's own key-value store, if it has one."""

    def launch_pending(self) -> None:
        """Sends to the device what this thread has only traced so far."""

    def wait(self) -> None:
        """Returns when the device has finished all that was sent to it."""

    def start(self, folder: str) -> None: ...

    def stop(self) -> None:
        """Writes the capture, in a format of its choice, below the folder given to `start`."""
