"""Visits the events of one core after another, so that only one core's are held at a time."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from itertools import groupby

from xtrace.store.backends.model import Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View


def each_core(
    view: View, use: Callable[[Core, Timeline], object], cores: Sequence[Core] | None = None
) -> None:
    """On one thread, so that `use` can write to a file and the file is the same every time."""
    serial = copy.copy(view.merged)
    serial.threads, serial.keeps_events = 1, False
    for _, group in groupby(view.cores if cores is None else cores, lambda core: core.capture):
        rescan.map_timelines(serial, list(group), use)
