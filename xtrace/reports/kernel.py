"""The inside of one kernel, as a part of the report on an op."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from xtrace.analysis.efficiency import has_only_a_floor
from xtrace.analysis.stages import UnitUse, lacks_stages, stages_of, units_of
from xtrace.base.notes import Note
from xtrace.base.wording import duration, percent
from xtrace.diagnosis.checks.kernels import HOW_TO_RECORD_STAGES
from xtrace.reports.document import Section, TextColumn, TextRow, TextTable
from xtrace.store.merge.view import View

_MATRIX_UNIT = "MXU"
_MOST_ROWS = 24
_STAGE_COLUMNS = (
    TextColumn("stage", "name", kept_start=1.0),
    *map(TextColumn, ("per launch", "share")),
    TextColumn("", "bar"),
    TextColumn("runs"),
)
_ONLY_A_FLOOR = Note(
    "least-bytes",
    "The kernel states no cost, and its shapes do not tell its FLOPs. Its bytes and its floor are "
    "only what it must move. A cost_estimate in its pallas_call gives it rates.",
)
_UNIT_COLUMNS = (TextColumn("unit", "name"), TextColumn("mean"), TextColumn("highest"))


class KernelInside(NamedTuple):
    stages: list[dict[str, Any]]  # its rows of the table `stages`
    units: list[UnitUse]
    notes: list[Note]

    @classmethod
    def of(cls, view: View, rows: list[int], peak_flops_share: float | None) -> KernelInside:
        """`rows` are those of the run's ops that have the op's name."""
        units = units_of(view, rows[0]) if rows else []
        notes = list(_doubts(units, peak_flops_share))
        if rows and has_only_a_floor(view)[rows].all():
            notes.append(_ONLY_A_FLOOR)
        if rows and view.merged.has_times and lacks_stages(view)[rows].all():
            notes.append(Note("no-stages", f"The kernel has no stages. {HOW_TO_RECORD_STAGES}"))
        return cls(stages_of(view, rows).records(), units, notes)

    def record(self) -> dict[str, Any]:
        return {"stages": self.stages, "units": [use._asdict() for use in self.units]}

    def sections(self, show_all: bool) -> list[Section]:
        most = None if show_all else _MOST_ROWS
        stages = TextTable(self._stage_rows(), _STAGE_COLUMNS, most_rows=most, noun="stage")
        units = [
            TextRow([use.unit, percent(use.mean_share, 1), percent(use.highest_share)])
            for use in self.units
        ]
        return [
            Section("stages", "Stages", [stages]),
            Section("units", "Utilization of units", [TextTable(units, _UNIT_COLUMNS)]),
        ]

    def _stage_rows(self) -> list[TextRow]:
        # From the end, so that it is known whether a sibling follows.
        is_last, followed = [], set[int]()
        for stage in reversed(self.stages):
            is_last.append(stage["depth"] not in followed)
            followed = {depth for depth in followed if depth < stage["depth"]} | {stage["depth"]}
        rows, trail = [], list[bool]()
        for stage, last in zip(self.stages, reversed(is_last), strict=True):
            trail[stage["depth"] :] = [last]
            share, runs = stage["kernel_share"], f"{round(stage['runs_per_launch'], 1):,g}"
            cells = [stage["stage"], duration(stage["per_launch_us"]), percent(share), share, runs]
            rows.append(TextRow(cells, tuple(trail[1:])))
        return rows


def _doubts(units: list[UnitUse], peak_flops_share: float | None) -> Iterator[Note]:
    sampled = next((use.mean_share for use in units if use.unit == _MATRIX_UNIT), None)
    if sampled is not None and peak_flops_share and 2 * sampled < peak_flops_share:
        yield Note(
            "doubtful-utilization",
            f"The kernel's FLOPs need {percent(peak_flops_share)} of the {_MATRIX_UNIT}, but its "
            f"samples average {percent(sampled, 1)}. They miss work, so the means are too low.",
        )
