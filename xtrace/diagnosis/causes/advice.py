"""One piece of advice."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import duration, file_and_line, percent


class AdvisedOp(NamedTuple):
    program: str
    op: str
    time_us: float | None  # its self time, on the basis


@dataclass(frozen=True)
class Advice:
    code: str
    message: str  # the evidence, in one or two short sentences
    remedy: str  # in the words of the user's framework and device
    module: str = ""  # with `*` for the number of a repeated layer
    source: str = ""  # the user's `file:line`
    # From a pattern, the time that its ops would lose. `advise` replays the steps with that.
    saving_us: float = math.nan
    saving_bytes: int | None = None  # per device
    is_upper_bound: bool = False  # otherwise the saving is an estimate
    evidence: Mapping[str, float] = field(default_factory=dict)  # the message's numbers, by name
    # Rows of the run's ops, the costliest first. A saving of time claims them.
    ops: tuple[int, ...] = ()
    host_span: str = ""  # the annotation that it is about, if any
    is_priced: bool = False  # the saving is already what the step would gain
    is_once: bool = False  # the saving is of the whole recording, and not of each step
    is_minor: bool = False  # a long job pays it once, or little can be done: it ranks lower
    # `advise` fills these in, so a pattern leaves them out.
    series: str = ""  # whose steps the saving is of
    names_series: bool = False  # since the run has others
    total_us: float = 0  # in the whole recording
    saving_share: float | None = None  # of the step, or else of the recording
    costliest: tuple[AdvisedOp, ...] = ()  # the first of `ops`
    commands: tuple[str, ...] = ()  # that look deeper

    @property
    def saves_time(self) -> bool:
        return self.saving_us > 0

    @property
    def saving(self) -> str:
        """The saving in words, such as `saves up to 17.3 ms (14%) and 1.5 GiB`."""
        amounts = [size_text(self.saving_bytes)] if self.saving_bytes else []
        if self.saves_time:
            whole = " of the run" if self.is_once else f" of {self.series}" * self.names_series
            amounts.insert(0, f"{duration(self.saving_us)} ({percent(self.saving_share)}{whole})")
        if not amounts:
            return "saves time; a capture would tell how much"
        return f"saves {'up to' if self.is_upper_bound else 'about'} {' and '.join(amounts)}"

    @property
    def place(self) -> str:
        return ", ".join(filter(None, (self.module, self.source)))

    @property
    def remedy_at_line(self) -> str:
        """The remedy with its source line, for where the place is not shown on its own."""
        line = file_and_line(self.source)
        return f"{self.remedy} ({line})" if line else self.remedy

    def record(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "module": self.module or None,
            "source": self.source or None,
            "saving_us": float(self.saving_us) if self.saves_time else None,
            "saving_share": self.saving_share,
            "series": self.series or None,
            "total_saving_us": float(self.total_us) or None,
            "saving_bytes": int(self.saving_bytes) if self.saving_bytes else None,
            "saving_kind": "upper bound" if self.is_upper_bound else "estimate",
            "message": self.message,
            "remedy": self.remedy,
            "evidence": {k: float(v) for k, v in self.evidence.items() if math.isfinite(v)},
            "op_count": len(self.ops),
            "ops": [op._asdict() for op in self.costliest],
            "commands": list(self.commands),
            "host_span": self.host_span or None,
        }
