"""Many runs in a row, each compared with the one before it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from xtrace.base.byte_sizes import size_text
from xtrace.base.errors import XtraceError
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.tables import HISTORY
from xtrace.base.wording import duration, percent
from xtrace.reports.comparison_gate import unlike_jobs
from xtrace.reports.comparison_pair import Pair
from xtrace.reports.comparison_rows import MODULE, UNCHANGED, ChangeRows
from xtrace.reports.comparison_setup import setup_changes, setup_text
from xtrace.reports.comparison_sides import Side
from xtrace.reports.document import (
    Cell,
    Document,
    Hint,
    Section,
    TextColumn,
    TextRow,
    TextTable,
    Tone,
    compose,
)
from xtrace.reports.heading import JSON_SCHEMA
from xtrace.reports.memory_change import MemoryChange
from xtrace.reports.report import Report, notes_section
from xtrace.reports.step_change import Change, StepChange

_COLUMNS = (
    TextColumn("run", "name", kept_start=0.3),
    *(TextColumn(head, width=10) for head in ("step", "change")),
    TextColumn("MFU", width=8),
    TextColumn("peak", width=12),
)
_TONES: dict[str, Tone] = {"slower": "bad", "faster": "good"}


class Entry(NamedTuple):
    name: str
    side: Side | XtraceError  # the error, if it could not be read


class History(Report):
    """`table` has a row for each run."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.notes: list[Note] = []
        self._rows: list[TextRow] = []
        records, last, is_last_sound = [], None, False
        for name, side in entries:
            record: dict[str, Any] = {column.name: None for column in HISTORY.columns} | {
                "run": name
            }
            lines: list[str] = []
            headline = ""
            if isinstance(side, XtraceError):
                self.notes.append(Note("unreadable-run", f"{name} cannot be read. {side.message}"))
            else:
                record |= _own_figures(side)
                lines, headline = self._compare(last, side, record) if last else ([], "")
                # A run with an error, such as missing cores, is a poor yardstick for the next.
                if not (is_last_sound and record["errors"]):
                    last, is_last_sound = side, not record["errors"]
            records.append(record)
            self._rows.append(_text_row(record, headline, lines))
        self.table = Rows.as_declared(
            HISTORY, {c.name: [r[c.name] for r in records] for c in HISTORY.columns}
        )

    def _compare(self, old: Side, new: Side, record: dict[str, Any]) -> tuple[list[str], str]:
        """Fills in the record. Returns what to say under its row, and the change of the step."""
        lines: list[str] = []
        headline = ""
        try:
            pair = Pair(old, new)
            if reason := next(unlike_jobs(pair), None):
                raise XtraceError(reason)
            headline = _compare_steps(pair, record, lines)
        except XtraceError as error:
            text = f"The step of {record['run']} is not compared. {error.message}"
            self.notes.append(Note("not-compared", text))
        was, now = _peak(old), _peak(new)
        if was is not None and now is not None:
            record["peak_delta_bytes"] = now - was
            if now != was and (memory := MemoryChange.of(old, new, show_all=False)):
                where = f", most in {memory.shown[0][0]}" if memory.shown else ""
                lines.append(f"peak {size_text(now - was, signed=True)}{where}")
        if setup := setup_text(list(setup_changes(old.about.setup, new.about.setup))):
            record["setup"] = setup
            lines.append(setup)
        return lines, headline

    def document(self) -> Document:
        hint = "Steps are medians. A change is from the run before, and marked * beyond its noise."
        return compose(
            Section("runs", "", [TextTable(self._rows, _COLUMNS), Hint(hint)]),
            notes_section(self.notes),
        )

    def record(self) -> dict[str, Any]:
        """`xtrace history --format json` prints its `runs`."""
        return {
            "schema": JSON_SCHEMA,
            "runs": self.table.records(),
            "notes": [note.message for note in self.notes],
            "coded_notes": [note.record() for note in self.notes],
        }


def _peak(side: Side) -> int | None:
    peaks = side.figures.peaks
    return peaks[0].peak_bytes if peaks and not side.about.lacks_main_peak else None


def _own_figures(side: Side) -> dict[str, Any]:
    errors = dict.fromkeys(found.code for found in side.findings if found.severity == "error")
    figures: dict[str, Any] = {"peak_bytes": _peak(side), "errors": ", ".join(errors) or None}
    if main := side.main:
        step = main.step
        figures |= {"series": step.series, "steps": step.count, "mfu": main.mfu}
        figures |= {"step_us": step.median_us, "mean_us": step.mean_us}
    return figures


def _compare_steps(pair: Pair, record: dict[str, Any], lines: list[str]) -> str:
    """The row is of the run's main series. The lines name whichever changed most."""
    own = record["series"]
    step = pair.changes.get(own) or StepChange.of(*pair.main)
    if not step.median.is_known:
        return ""
    moved = _moved(step)
    is_sure = not step.median.needs_more_steps
    record |= {
        "change": step.median.relative,
        "noise": step.median.noise_us / step.median.old_us,
        "status": _direction(moved) if moved else UNCHANGED if is_sure else None,
    }
    leading = StepChange.of(*pair.series)
    if change := _moved(leading):
        is_other = leading.series != step.series
        if is_other or change is leading.mean:
            average = "mean" if change is leading.mean else "median"
            whose = f"{average} {leading.series}" if is_other else average
            lines.append(f"the {whose} step: {change.span}, {change.headline}")
        rows = [
            row for row in ChangeRows.of(pair, False).shown if row.delta_us * change.delta_us > 0
        ]
        modules = [row for row in rows if row.kind == MODULE and row.status != UNCHANGED]
        if rows and not is_other:
            record |= {"cause": rows[0].label, "cause_delta_us": rows[0].delta_us}
            record["module"] = modules[0].modules[0] if modules else None
        for row in dict.fromkeys([*rows[:1], *modules[:1]]):
            lines.append(f"{row.label} {duration(row.delta_us, signed=True)}")
    elif not is_sure:
        lines.append(step.median.verdict)
    return step.median.headline


def _moved(step: StepChange) -> Change | None:
    return next((change for change in (step.median, step.mean) if change.has_moved), None)


def _direction(change: Change) -> str:
    return "slower" if change.delta_us > 0 else "faster"


def _text_row(record: dict[str, Any], headline: str, lines: list[str]) -> TextRow:
    tone, peak = _TONES.get(record["status"]), record["peak_bytes"]
    cells: list[str | Cell] = [
        record["run"],
        duration(record["step_us"]),
        Cell(f"{headline}*", tone) if tone else Cell(f"{headline} ", "aside"),
        percent(record["mfu"], 1),
        "n/a" if peak is None else size_text(peak),
    ]
    errors = [f"error: {record['errors']}"] if record["errors"] else []
    return TextRow(cells, lines=[*errors, *lines])
