"""One piece of advice."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Advice:
    code: str
    message: str  # the evidence, in one or two short sentences
    remedy: str  # in the words of the user's framework and device
    module: str = ""  # with `*` for the number of a repeated layer
    source: str = ""  # the user's `file:line`
    saving_us: float = math.nan  # on the basis of the report
    saving_bytes: int | None = None  # per device
    is_upper_bound: bool = False  # otherwise the saving is an estimate
    evidence: Mapping[str, float] = field(default_factory=dict)  # the message's numbers, by name
    # Rows of the run's ops, the costliest first. A saving of time claims them.
    ops: tuple[int, ...] = ()
    host_span: str = ""  # the annotation that it is about, if any

    @property
    def saves_time(self) -> bool:
        return self.saving_us > 0
