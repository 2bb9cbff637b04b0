"""Lets the processes of a job agree on a run without waiting for each other.

A barrier would hang a job in which only some ranks record. Instead runs take numbered slots
on a board: the first rank to start announces a run, and the others join it.
"""

from __future__ import annotations

import time
import uuid
from dataclasses import dataclass
from datetime import datetime

from xtrace.recording.framework import Board

# A rank that is later than this is taken to begin another recording.
JOIN_AFTER_START_S = 300.0
JOIN_AFTER_END_S = 10.0


@dataclass(frozen=True)
class RunFolder:
    # The folder in `plugins/profile`.
    name: str
    id: str
    started: float
    slot: int = 0

    @classmethod
    def new(cls, slot: int = 0) -> RunFolder:
        now = time.time()
        # The profiler's own naming, with microseconds so that quick recordings stay apart.
        name = datetime.fromtimestamp(now).strftime("%Y_%m_%d_%H_%M_%S_%f")
        return cls(name, uuid.uuid4().hex, now, slot)


def join(board: Board, rank: int) -> RunFolder:
    """Returns the oldest current run that `rank` has no part in yet, or announces a new one."""
    slot = -1
    while True:
        slot += 1
        mine = RunFolder.new(slot)
        announced = board.claim(str(slot), f"{mine.name} {mine.id} {mine.started}")
        try:
            name, run_id, started = announced.split()
            run = RunFolder(name, run_id, float(started), slot)
            if run.id != mine.id and not _is_current(board, run):
                continue
        except ValueError:
            # Left half-written by a process that died.
            continue
        if board.claim(f"{slot}-rank{rank}", mine.id) == mine.id:
            return run


def end(board: Board, run: RunFolder) -> None:
    board.claim(f"{run.slot}-ended", str(time.time()))


def _is_current(board: Board, run: RunFolder) -> bool:
    ended = board.get(f"{run.slot}-ended")
    if ended:
        return time.time() - float(ended) < JOIN_AFTER_END_S
    return time.time() - run.started < JOIN_AFTER_START_S
