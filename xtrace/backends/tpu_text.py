"""The lines of HLO text by which a TPU capture names its ops."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from xtrace.arrays import Ints, distinct
from xtrace.backends import lines, tpu
from xtrace.intervals import Spans
from xtrace.programs.from_text import name_in
from xtrace.programs.identity import ProgramKey
from xtrace.readers.messages import BrokenBytes
from xtrace.readers.model import NAME, Capture, Plane, as_int, as_text

OpKey = tuple[int | None, str]  # the program's id, and the op's name


def op_lines(capture: Capture, wanted: set[OpKey]) -> dict[OpKey, str]:
    """Cores mostly run the same ops, so the first plane usually has them all."""
    found: dict[OpKey, str] = {}
    for plane in filter(tpu.claims, capture.planes):
        if len(found) == len(wanted):
            break
        try:
            for program_id, text in _texts(plane):
                if (key := (program_id, name_in(text))) in wanted:
                    found.setdefault(key, text)
        except BrokenBytes:  # loading has reported it
            continue
        finally:
            plane.release()
    return found


def _texts(plane: Plane) -> Iterator[tuple[int | None, str]]:
    names, stated_ids = plane.kind_values([NAME, "program_id"], np.arange(plane.kind_count))
    texts = {kind: text for kind, text in enumerate(map(as_text, names)) if " = " in text}
    yield from ((as_int(stated_ids[kind]), text) for kind, text in texts.items())
    if any(stated_ids[kind] is None for kind in texts):
        for kind, launch_kind in zip(*(part.tolist() for part in _launched(plane)), strict=True):
            if kind in texts and stated_ids[kind] is None:
                yield ProgramKey.parse(as_text(names[launch_kind])).id, texts[kind]


def _launched(plane: Plane) -> tuple[Ints, Ints]:
    """JSON drops the program id. These are the kinds of ops, and of the launches around them."""
    ops = lines.in_time_order(plane, lines.named(plane, "XLA Ops", "Sparse Core Ops"))
    launches = lines.in_time_order(plane, lines.named(plane, "XLA Modules", "Sparse Core Modules"))
    launch = Spans(launches.start, launches.start + launches.duration).holding(ops.start)
    pairs = ops.kind[launch >= 0], launches.kind[launch[launch >= 0]]
    first = distinct(*pairs)[1]
    return pairs[0][first].astype(np.int64), pairs[1][first].astype(np.int64)
