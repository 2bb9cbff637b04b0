"""What checkpointing each heavy module would free, and what it would cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xtrace.analysis.split import step_split
from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import duration, path_label, percent
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.reading import compiled_for
from xtrace.hlo.buffers.checkpointing import Checkpointing, is_within
from xtrace.hlo.buffers.footprint import Footprint
from xtrace.hlo.buffers.kinds import ACTIVATION
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.scopes.model import FORWARD
from xtrace.reports.document import Hint, Section, TextColumn, TextRow, TextTable
from xtrace.reports.memory_moment import Moment
from xtrace.store.backends.ops import WHOLE_PROGRAMS
from xtrace.store.merge.view import View

_LEAST_SHARE = 0.1  # of the peak
_MOST_TRIED, _MOST_SHOWN = 12, 4
_COLUMNS = (
    TextColumn("module", "name", 24, kept_start=0.3),
    TextColumn("frees", width=11),
    TextColumn("of peak", width=9),
    TextColumn("costs up to", width=20),
)


class Checkpoint(NamedTuple):
    module: str  # with `*` for the number of a repeated layer, each of which gets its own
    freed_bytes: int
    freed_share: float  # of the peak
    cost_us: float | None  # its forward pass, on the basis
    cost_share: float | None  # of the step


def checkpoints(view: View, key: ProgramKey, held: Footprint, peak: Moment) -> list[Checkpoint]:
    least = _LEAST_SHARE * peak.live_bytes
    if not any(kind.kind == ACTIVATION and kind.bytes >= least for kind in peak.kinds):
        return []
    plan, profile = Checkpointing(held), OpProfile(view)
    # The CPU's compiler undoes a checkpoint outside a scan.
    device = profile.device or compiled_for(held.program.instructions())
    heavy = plan.saved_bytes(only_scanned=device == "cpu").most_common(_MOST_TRIED)
    freed = {module: plan.freed_bytes(module) for module, size in heavy if size >= least}
    # Of a module and a child that frees as much, the child costs less.
    by_gain = sorted(freed, key=lambda module: (-freed[module], -len(module)))
    kept = {freed[module]: module for module in reversed(by_gain) if freed[module] >= least}
    return [
        Checkpoint(module, size, size / peak.live_bytes, *_cost(profile, key, module))
        for size, module in sorted(kept.items(), reverse=True)[:_MOST_SHOWN]
    ]


def _cost(profile: OpProfile, key: ProgramKey, module: str) -> tuple[float | None, float | None]:
    ops, split = profile.ops, step_split(profile.view)
    if split is None or profile.view.merged.scanned_by == WHOLE_PROGRAMS:
        return None, None
    is_own = ops.module.where(lambda path: is_within(path, module)) & ops.program.equals(key)
    time_us = float(profile.op_us[is_own & ops.phase.equals(FORWARD)].sum())
    return (time_us, time_us / split.length_us) if time_us else (None, None)


def checkpoints_section(found: Sequence[Checkpoint]) -> Section:
    def cost(each: Checkpoint) -> str:
        if each.cost_us is None:
            return "its forward pass"
        return f"{duration(each.cost_us)} ({percent(each.cost_share)})"

    rows = [
        TextRow(
            [path_label(c.module), size_text(c.freed_bytes), percent(c.freed_share), cost(c)],
            subject=c.module,
        )
        for c in found
    ]
    hint = Hint("Each row is an estimate for that change alone." * bool(rows))
    return Section("checkpoints", "If checkpointed", [TextTable(rows, _COLUMNS), hint])
