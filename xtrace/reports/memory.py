"""The memory report: one program's peak against the capacity, and what holds it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from xtrace.analysis.device_memory import device_memory
from xtrace.analysis.memory import Live, footprint
from xtrace.analysis.peaks import ProgramPeak, largest_peak, peaks
from xtrace.base.byte_sizes import size_text
from xtrace.base.errors import XtraceError
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.base.wording import percent, some
from xtrace.diagnosis.checks.finding import Finding
from xtrace.diagnosis.checks.integrity import damaged_capture
from xtrace.diagnosis.checks.out_of_memory import refused_program
from xtrace.hlo.buffers.footprint import Footprint
from xtrace.hlo.buffers.replay import MAIN_MEMORY, ContradictionError, peak_of
from xtrace.hlo.identity import ProgramKey
from xtrace.reports import memory_notes
from xtrace.reports.document import (
    Document,
    Fact,
    compose,
)
from xtrace.reports.heading import JSON_SCHEMA, Capture, remarks_record
from xtrace.reports.memory_checkpoints import Checkpoint, checkpoints, checkpoints_section
from xtrace.reports.memory_moment import Moment
from xtrace.reports.memory_schedule import Schedule, schedule_of
from xtrace.reports.memory_sections import moment_sections
from xtrace.reports.report import (
    Report,
    errors_section,
    facts_section,
    notes_section,
    warnings_section,
)
from xtrace.store.merge.view import View

_SPACE_NAMES = {5: "host memory"}
_TPU_SPACE_NAMES = {1: "vmem", **_SPACE_NAMES}
_LEAST_SPACE_BYTES = 1 << 20  # smaller ones hold flags and scalars
_MOST_SPACES = 8
_MOST_OTHERS = 3


class Space(NamedTuple):
    """A memory of the program other than the one that the report is of."""

    space: int
    peak_bytes: int | None
    allocated_bytes: int

    @property
    def amount(self) -> str:
        if self.peak_bytes is None:
            return f"{size_text(self.allocated_bytes)} allocated"
        return size_text(self.peak_bytes)


@dataclass(frozen=True, repr=False)
class Memory(Report):
    """All bytes are those of one device. Without `peak`, the notes say why there is none."""

    run: str
    title: str
    filter: str
    space: int
    capacity_bytes: int | None
    devices: Rows  # the table `device_memory`
    programs: list[ProgramPeak]  # in the main memory, the largest first
    findings: list[Finding]
    notes: list[Note]
    peak: Moment | None
    other_spaces: list[Space]
    checkpoints: list[Checkpoint]
    _view: View
    _held: Footprint | None

    @classmethod
    def of(
        cls,
        view: View,
        whole: View,
        depth: int | None = None,
        is_folded: bool = True,
        space: int = MAIN_MEMORY,
        capacity: int | None = None,
    ) -> Memory:
        """The report on the selected program with the largest peak."""
        notes = [*view.merged.notes, *memory_notes.missing_figures(view, whole)]
        held, peak, others, options = None, None, [], []
        if largest := largest_peak(view):
            others = _other_spaces(footprint(view.merged, largest.program), largest.program, space)
            try:
                held = footprint(view.merged, largest.program, space)
            except ContradictionError as error:
                notes.append(memory_notes.bad_assignment(largest.program.label, str(error)))
            else:
                point = held.replay.peak_point
                live = Live(largest.program, held, point, view.selection)
                peak = Moment.of(live, point, held.op_at(point), depth, is_folded)
                notes += memory_notes.caveats(held.replay, peak)
                if space == MAIN_MEMORY and not (view.selection.modules or view.selection.phases):
                    options = checkpoints(view, largest.program, held, peak)
        devices = Rows.of_records(TABLES["device_memory"], [])
        if space == MAIN_MEMORY:
            devices = device_memory(view)
            stated = [view.merged.capacity_bytes, *devices.lists()["capacity_bytes"]]
            capacity = capacity or min(filter(None, stated), default=None)
        # The framework and the cores expected follow from ops, which `memory_report` skips.
        capture = replace(Capture.of(whole), framework="")
        return cls(
            run=capture.run,
            title=capture.title,
            filter=view.selection.describe(),
            space=space,
            capacity_bytes=capacity,
            devices=devices,
            programs=peaks(view),
            findings=[*damaged_capture(whole), *refused_program(whole)],
            notes=notes,
            peak=peak,
            other_spaces=others,
            checkpoints=options,
            _view=view,
            _held=held,
        )

    @property
    def program(self) -> str | None:
        return self.programs[0].program.label if self.programs else None

    @property
    def peak_bytes(self) -> int | None:
        return self.peak.live_bytes if self.peak else None

    @property
    def allocated_bytes(self) -> int | None:
        """The peak, and the gaps that the compiler leaves between buffers."""
        return self._held.replay.allocated_bytes if self._held else None

    @property
    def is_estimate(self) -> bool:
        """The program came without the compiler's buffer assignment."""
        return self._held is not None and self._held.replay.is_estimate

    @property
    def fits(self) -> bool | None:
        if self.capacity_bytes is None or self.allocated_bytes is None:
            return None
        return self.allocated_bytes <= self.capacity_bytes

    @property
    def modules(self) -> Rows:
        return self.peak.modules if self.peak else Rows.of_records(TABLES["memory"], [])

    @property
    def buffers(self) -> Rows:
        return self.peak.buffers if self.peak else Rows.of_records(TABLES["buffers"], [])

    @property
    def points(self) -> int:
        """How many its schedule has: one wherever a temporary comes to life."""
        return self._held.replay.points if self._held else 0

    @property
    def device_peak_bytes(self) -> int | None:
        """What the allocator of the fullest core had handed out."""
        return max(filter(None, self.devices.lists()["peak_bytes"]), default=None)

    @property
    def has_tiles(self) -> bool:
        is_tpu = any(core.summary.device.kind == "tpu" for core in self._view.merged.cores)
        return self.peak is not None and (is_tpu or self.peak.padding_bytes > 0)

    @property
    def own_notes(self) -> list[Note]:
        """Without those on how the run was found, which a summary has too."""
        return [note for note in self.notes if note not in self._view.merged.notes]

    def at(self, point: int | None = None) -> Moment:
        """What is live at a point of the schedule, by default the peak."""
        held = self._footprint()
        point = held.replay.peak_point if point is None else point
        if not 0 <= point < held.replay.points:
            last = held.replay.points - 1
            raise XtraceError(f"{self.program} has no point {point}. Use one from 0 to {last}.")
        live = Live(self.programs[0].program, held, point, self._view.selection)
        return Moment.of(live, point, held.op_at(point), None, is_folded=True)

    def schedule(self, by: str = "module") -> Schedule:
        """Live bytes along the schedule, by `module` or by `kind`."""
        return schedule_of(self._footprint(), self._view.selection, by)

    def _footprint(self) -> Footprint:
        if self._held is None:
            raise XtraceError(f"{self.run}: {self.why_empty}")
        return self._held

    @property
    def why_empty(self) -> str:
        return " ".join(note.message for note in self.notes if note.code.endswith("-assignment"))

    @property
    def capacity_text(self) -> str:
        if self.capacity_bytes is None or self.allocated_bytes is None or self.peak is None:
            return "the capacity is unknown"
        capacity = size_text(self.capacity_bytes)
        if self.fits:
            return f"{percent(self.peak.live_bytes / self.capacity_bytes)} of its {capacity}"
        excess = size_text(self.allocated_bytes - self.capacity_bytes)
        return f"it does not fit, and needs {excess} more than the {capacity} there are"

    @property
    def figures(self) -> list[Fact]:
        facts = list(self._peak_facts(self.peak)) if self.peak else [Fact("Peak", "unknown")]
        if text := memory_notes.device_text(self.devices):
            facts.append(Fact("Device", text))
        if self.other_spaces:
            listed = (f"{s.amount} in {self._name(s.space)}" for s in self.other_spaces)
            facts.append(Fact("Also", f"{', '.join(listed)}. `xtrace memory --space N` shows one."))
        return facts

    @property
    def facts(self) -> list[Fact]:
        facts = [Fact("Trace", self.title), *self.figures]
        others = [f"{p.program.label} {size_text(p.peak_bytes)}" for p in self.programs[1:]]
        if others and self.space == MAIN_MEMORY:
            facts.append(Fact("Others", f"{some(others, _MOST_OTHERS)}. --program NAME shows one."))
        if self.filter and self.peak:
            share = percent(self.peak.selected_bytes / (self.peak.live_bytes or 1), 1)
            facts.append(Fact("Filter", f"{self.filter}: {share} of the peak"))
        return facts

    def _name(self, space: int) -> str:
        names = _TPU_SPACE_NAMES if self.has_tiles else _SPACE_NAMES
        return f"{names[space]} (space {space})" if space in names else f"space {space}"

    def _peak_facts(self, peak: Moment) -> Iterator[Fact]:
        where = "per device" if self.space == MAIN_MEMORY else f"of {self._name(self.space)}"
        if self.is_estimate:
            where += ", estimated from the schedule"
        yield Fact("Peak", f"{size_text(peak.live_bytes)} {where}; {self.capacity_text}")
        text = f"{self.program}, at {peak.op}" if peak.op else str(self.program)
        if size_text(self.allocated_bytes) != size_text(peak.live_bytes):
            text += (
                f". With the gaps between buffers it allocates {size_text(self.allocated_bytes)}."
            )
        yield Fact("In", text)
        if self.has_tiles:
            share = peak.padding_bytes / (peak.selected_bytes or 1)
            yield Fact("Tiles", f"{size_text(peak.padding_bytes)} ({percent(share)}) is padding")

    def document(self) -> Document:
        return compose(
            facts_section(self.facts),
            errors_section(self.findings),
            *(moment_sections(self.peak) if self.peak and self.peak.kinds else ()),
            checkpoints_section(self.checkpoints),
            warnings_section(self.findings),
            notes_section(self.notes),
        )

    def record(self) -> dict[str, Any]:
        """As `xtrace memory --format json` prints it."""
        peak = self.peak
        return {
            "schema": JSON_SCHEMA,
            "run": self.run,
            "filter": self.filter or None,
            "program": self.program,
            "space": self.space,
            "peak_bytes": self.peak_bytes,
            "is_estimate": self.is_estimate,
            "allocated_bytes": self.allocated_bytes,
            "capacity_bytes": self.capacity_bytes,
            "fits": self.fits,
            "padding_bytes": peak and peak.padding_bytes,
            "peak_op": (peak and peak.op) or None,
            "holder": (peak and peak.holder) or None,
            "kinds": [kind._asdict() for kind in (peak.kinds if peak else ())],
            "devices": self.devices.records(),
            "checkpoints": [each._asdict() for each in self.checkpoints],
            "other_spaces": [space._asdict() for space in self.other_spaces],
            "programs": [{**p._asdict(), "program": p.program.label} for p in self.programs],
            **remarks_record(self.findings, self.notes),
            "modules": self.modules.records(),
            "buffers": self.buffers.records(),
        }

    def shortened(self, record: dict[str, Any]) -> dict[str, Any]:
        tree, largest = (self.peak.tree, self.peak.largest) if self.peak else ([], [])
        modules = [
            {"module": row.node.path, "total_bytes": int(row.node.total), "share": row.node.share}
            for row in tree
        ]
        shown = ("kind", "module", "op", "shape", "source")
        buffers = [
            {"bytes": b.bytes, "count": b.number, **{key: getattr(b.first, key) for key in shown}}
            for b in largest
        ]
        fullest = sorted(record["devices"], key=lambda device: -(device["peak_bytes"] or 0))[:1]
        rest = {"devices": fullest, "programs": record["programs"][: _MOST_OTHERS + 1]}
        return record | {"modules": modules, "buffers": buffers, **rest}


def _other_spaces(held: Footprint, key: ProgramKey, shown: int) -> list[Space]:
    allocated = dict(sorted(held.replay.spaces.items()))
    if shown != MAIN_MEMORY and shown not in allocated:
        raise XtraceError(
            f"{key.label} has nothing in space {shown}. Use one of {some(list(map(str, allocated)), 16)}."
        )
    large = [s for s, size in allocated.items() if s != shown and size >= _LEAST_SPACE_BYTES]
    return [
        Space(space, peak_of(held.program, space).peak_bytes, allocated[space])
        for space in large[:_MOST_SPACES]
    ]
