"""One op in depth: its time, what it consists of, its neighbours, its HLO and its Python stack."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from xtrace.analysis import lookup, ops
from xtrace.analysis.members import members_of
from xtrace.analysis.neighbours import Brief, Neighbourhood
from xtrace.base.arrays import PS_PER_US, ints
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.tables import OP_PARTS, TABLES
from xtrace.base.wording import clipped, count, duration, percent, some
from xtrace.diagnosis.checks.notes import notes
from xtrace.hlo.frames import Frame, Stack, parse_stack, without_repeats
from xtrace.hlo.instruction import WRAPPER_OPCODES, Instruction
from xtrace.hlo.kinds import main_member
from xtrace.hlo.naming.named import Parts
from xtrace.hlo.scopes.model import OTHER, UNSCOPED
from xtrace.reports.document import (
    Code,
    Document,
    Fact,
    Section,
    TextColumn,
    TextRow,
    TextTable,
    compose,
)
from xtrace.reports.heading import JSON_SCHEMA, Filter, TimeBasis
from xtrace.reports.kernel import KernelInside
from xtrace.reports.report import (
    Report,
    facts_section,
    notes_section,
)
from xtrace.reports.utilization import amount
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View

_SUMMED = ("count", "self_us", "total_us", "per_step_us", "share", "per_step_share")
_LONGEST_SHAPE = 300
_MOST_PARTS = 4
_LONGEST_BRIEF_LINE = 160
# Of the notes on the whole run, those that bear on how to read one op.
_RUN_NOTES = ("newest-run", "no-times", "invented-times", "unoptimized")
_MOST_ROWS, _MOST_HLO_LINES, _MOST_FRAMES = 24, 32, 16
_MEMBER_HEADS = ("name", "opcode", "shape", "module", "line")
_NEIGHBOUR_HEADS = ("name", "kind", "shape", "module", "time")
# An op's name is never cut, since it is typed in again. Paths differ at their ends.
_KEPT_STARTS = (None, 1.0, 1.0, 0.0, 0.0)
_FRAME_COLUMNS = (TextColumn("function", "name"), TextColumn("line", "name", tone="aside"))


@dataclass(frozen=True, repr=False)
class OpReport(Report):
    about: Brief
    program: str
    figures: dict[str, Any]  # its row of the table `ops`; empty if it has none
    basis: TimeBasis
    filter: Filter | None
    inside: Brief | None  # the fusion, loop or call that it is part of
    members: list[dict[str, Any]]  # its rows of the table `members`
    operands: list[Brief]
    users: list[Brief]
    # The ops beyond an operand or a user that only passes the value on, such as a tuple.
    producers: dict[str, list[str]]
    consumers: dict[str, list[str]]
    hlo: str  # its line, and for a fusion the computations that it calls
    stack: Stack  # from the innermost frame outward
    notes: list[Note]
    kernel: KernelInside
    parts: Parts  # the modules among which a combined collective is divided
    show_all: bool = False  # otherwise a terminal cuts long lists and names short

    @classmethod
    def of(cls, view: View, whole: View, name: str, program: str | None) -> OpReport:
        name = name.removeprefix("%")
        key = lookup.program_with(view, name, program)
        view = lookup.series_with(view, key, name)
        around, instruction = Neighbourhood(view, key), lookup.instruction_called(view, key, name)
        about = around.brief(name, instruction)
        rows = [row for row in around.rows.get(name, ()) if view.is_listed[row]]
        stack, remarks = _stack(
            about, instruction, view.merged.ops.stack.take(ints(around.rows.get(name, ()))).values
        )
        frames = without_repeats(stack)
        if repeats := len(stack) - len(frames):
            text = (
                f"The stack repeats {count(repeats, 'frame')}, as under a scan. Each is shown once."
            )
            remarks.append(Note("repeated-frames", text))
        remarks += _gaps(view, around, about, instruction)
        figures = _figures(ops.ops_at(view, ints(rows)).records())
        kernel = KernelInside.of(view, rows, figures.get("peak_flops_share"))
        remarks += kernel.notes
        members = []
        if instruction and instruction.computation:
            members = members_of(instruction, programs_of(view.merged).names(key))
        return cls(
            about=about,
            program=key.label,
            figures=figures,
            kernel=kernel,
            basis=TimeBasis.of(view),
            filter=Filter.of(view, whole),
            inside=around.caller(instruction) if instruction else None,
            members=members,
            operands=around.operands(instruction) if instruction else [],
            users=around.users(instruction) if instruction else [],
            producers=around.producers(instruction) if instruction else {},
            consumers=around.consumers(instruction) if instruction else {},
            hlo="\n".join(_hlo_lines(instruction)) if instruction else "",
            stack=frames,
            notes=[*remarks, *(note for note in notes(whole) if note.code in _RUN_NOTES)],
            parts=view.merged.ops.parts[rows[0]] if rows else (),
        )

    @property
    def facts(self) -> list[Fact]:
        about, category = self.about, self.figures.get("category") or self.about.opcode
        what = ", ".join(dict.fromkeys(filter(None, (about.kind, category))))
        place = [f"{about.module} (inferred)" if about.inferred else about.module]
        place += [about.phase] if about.phase != OTHER else []
        modules = dict.fromkeys(member["module"] for member in self.members)
        others = [module for module in modules if module not in (about.module, UNSCOPED)]
        place += [f"with members from {some(others)}"] if others else []
        shares = [
            f"{percent(share)} {path.removeprefix(f'{about.module}/')}"
            for path, share in self.parts
        ]
        facts = {
            "Op": f"{about.op} in {self.program}",
            "Kind": what,
            "Shape": clipped(about.shape or "", _LONGEST_SHAPE),
            "Inside": self.inside.op if self.inside else "",
            "Time": self._time_text,
            "Rate": self._rate_text,
            "Floor": self._floor_text,
            "Module": ", ".join(place),
            "Serves": some(shares, len(shares) if self.show_all else _MOST_PARTS),
            "Line": " in ".join(filter(None, (about.source, about.function))),
            "Name": about.name,
        }
        shown = [Fact(label, text) for label, text in facts.items() if text]
        return [*shown, self.filter.fact] if self.filter else shown

    @property
    def _time_text(self) -> str:
        if self.about.time_us is None:
            return ""
        row = self.figures
        share = percent(row["per_step_share" if self.basis.is_per_step else "share"], 1)
        text = (
            f"{duration(self.about.time_us)} {self.basis.phrase}, {share} of op time; "
            f"{count(row['count'], 'execution')} of {duration(row['mean_us'])}"
        )
        if row["total_us"] > row["self_us"]:
            text += f", or {duration(row['total_us'] / row['count'])} with the ops inside"
        return text

    @property
    def _floor_text(self) -> str:
        row, ending = self.figures, "_per_step_us" if self.basis.is_per_step else "_us"
        parts, cores = [], 1 if self.basis.is_per_step else self.basis.cores
        if (floor := row.get(f"floor{ending}")) is not None:
            above = row[f"above_floor{ending}"]
            parts.append(f"{duration(floor / cores)}, and {duration(above / cores)} above it")
        if row.get("past_peak"):
            parts.append("it passes a peak, so it is cached, or its cost or the peak is wrong")
        return "; ".join(parts)

    @property
    def _rate_text(self) -> str:
        parts = []
        for rate, share, unit, peak in (
            ("flops_per_s", "peak_flops_share", "FLOP/s", "of the peak"),
            ("bytes_per_s", "peak_bandwidth_share", "B/s", "of HBM's peak"),
        ):
            if value := self.figures.get(rate):
                of_peak = self.figures[share]
                text = amount(value, unit)
                parts.append(text if of_peak is None else f"{text}, {percent(of_peak)} {peak}")
        return "; ".join(parts)

    @property
    def table(self) -> Rows:
        """The op, its members and its neighbours, as `xtrace op --format csv` prints them."""
        own = [("op", self.about)]
        for m in self.members:
            place = {column: m[column] for column in ("module", "phase", "source")}
            own.append(("member", Brief(m["member"], m["opcode"], None, m["shape"], **place)))
        around = [*(("operand", b) for b in self.operands), *(("user", b) for b in self.users)]
        records = (
            {
                "relation": relation,
                "program": self.program,
                **brief._asdict(),
                "time": math.nan if brief.time_us is None else brief.time_us * PS_PER_US,
            }
            for relation, brief in (*own, *around)
        )
        return Rows.of_records(OP_PARTS, records)

    def record(self) -> dict[str, Any]:
        """As `xtrace op --format json` prints it."""
        return {
            "schema": JSON_SCHEMA,
            **(dict.fromkeys(column.name for column in TABLES["ops"].columns) | self.figures),
            **self.about._asdict(),
            "program": self.program,
            "basis": self.basis.record(),
            "filter": self.filter and self.filter.text,
            "inside": self.inside and self.inside.op,
            "parts": [{"module": module, "share": share} for module, share in self.parts],
            **self.kernel.record(),
            "hlo": self.hlo,
            "members": self.members,
            "operands": [brief._asdict() for brief in self.operands],
            "users": [brief._asdict() for brief in self.users],
            "producers": self.producers,
            "consumers": self.consumers,
            "stack": [{"file": f.file, "function": f.function, "line": f.line} for f in self.stack],
            "notes": [note.message for note in self.notes],
            "coded_notes": [note.record() for note in self.notes],
        }

    @property
    def member_cells(self) -> list[tuple[str, ...]]:
        """The name, opcode, shape, module and line of each member."""
        return [
            (m["member"], m["opcode"], m["shape"] or "", _module_text(m["module"]), m["source"])
            for m in self.members
        ]

    def shortened(self, record: dict[str, Any]) -> dict[str, Any]:
        def first(rows: str, *keys: str) -> list[dict[str, Any]]:
            return [{key: row[key] for key in keys} for row in record[rows][:_MOST_ROWS]]

        neighbour = ("op", "kind", "shape", "module", "time_us")
        lines = (clipped(line, _LONGEST_BRIEF_LINE) for line in self.hlo.split("\n"))
        return record | {
            "hlo": "\n".join(islice(lines, _MOST_HLO_LINES)),
            "members": first("members", "member", "opcode", "shape", "module"),
            "operands": first("operands", *neighbour),
            "users": first("users", *neighbour),
            "stack": record["stack"][:_MOST_FRAMES],
        }

    def document(self) -> Document:
        lines, frames = (None, None) if self.show_all else (_MOST_HLO_LINES, _MOST_FRAMES)
        rows = [TextRow([frame.function, frame.place]) for frame in self.stack]
        stack = TextTable(rows, _FRAME_COLUMNS, needs_heads=False, most_rows=frames, noun="frame")
        return compose(
            facts_section(self.facts),
            *self.kernel.sections(self.show_all),
            self._listed("member", _MEMBER_HEADS, self.member_cells, {}),
            self._listed(
                "operand",
                _NEIGHBOUR_HEADS,
                list(map(_neighbour_cells, self.operands)),
                _beyond("from", self.producers),
            ),
            self._listed(
                "user",
                _NEIGHBOUR_HEADS,
                list(map(_neighbour_cells, self.users)),
                _beyond("to", self.consumers),
            ),
            Section("hlo", "HLO", [Code(self.hlo.split("\n") if self.hlo else [], lines)]),
            Section("stack", "Python stack, the innermost frame first", [stack]),
            notes_section(self.notes),
        )

    def _listed(
        self,
        noun: str,
        heads: Sequence[str],
        cells: list[tuple[str, ...]],
        captions: dict[str, str],
    ) -> Section:
        """Without the columns that are empty. `captions` go by an op's name."""
        used = [at for at in range(len(heads)) if any(row[at] for row in cells)]
        columns = [
            TextColumn(heads[at], "name", kept_start=None if self.show_all else _KEPT_STARTS[at])
            for at in used
        ]
        rows = [
            TextRow([row[at] for at in used], caption=captions.get(row[0], "")) for row in cells
        ]
        table = TextTable(rows, columns, most_rows=None if self.show_all else _MOST_ROWS, noun=noun)
        return Section(f"{noun}s", f"{noun.title()}s", [table])


def _beyond(word: str, ops: dict[str, list[str]]) -> dict[str, str]:
    return {name: f"{word} {some(far, 3)}" for name, far in ops.items()}


def _neighbour_cells(op: Brief) -> tuple[str, ...]:
    time = "" if op.time_us is None else duration(op.time_us)
    return op.op, op.kind or op.opcode or "", op.shape or "", _module_text(op.module), time


def _module_text(path: str) -> str:
    return "" if path == UNSCOPED else path


def _figures(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Rates are those of one row, so several rows give only their sums."""
    if len(rows) < 2 or rows[0]["count"] is None:
        return rows[0] if rows else {}
    sums = {name: sum(row[name] for row in rows) for name in _SUMMED if rows[0][name] is not None}
    texts = {name: value for name, value in rows[0].items() if isinstance(value, str)}
    mean = {"mean_us": sums["self_us"] / sums["count"], "bound": None}
    return dict.fromkeys(rows[0]) | texts | sums | mean


def _hlo_lines(instruction: Instruction) -> Iterator[str]:
    if line := instruction.text():
        yield line
    bodies = dict.fromkeys(member.computation for member in instruction.members())
    for body in filter(None, bodies):
        root = body.root
        yield from ("", f"%{body.name} {{")
        for member in body.instructions:
            text = member.text(with_operand_shapes=False)
            yield f"  ROOT {text}" if member is root else f"  {text}"
        yield "}"


def _stack(
    about: Brief, instruction: Instruction | None, stated: Sequence[str]
) -> tuple[Stack, list[Note]]:
    if instruction and instruction.stack:
        return instruction.stack, []
    members = [main_member(instruction), *instruction.members()] if instruction else []
    if member := next((member for member in members if member and member.stack), None):
        text = f"The op has no Python stack of its own. This is that of its member {member.name}."
        return member.stack, [Note("member-stack", text)]
    if stack := next(filter(None, map(parse_stack, stated)), None):
        return stack, []
    file, _, line = about.source.rpartition(":")
    if file and line.isascii() and line.isdigit() and len(line) < 10:
        return (Frame(file, about.function, int(line)),), []
    return (), []


def _gaps(
    view: View, around: Neighbourhood, about: Brief, instruction: Instruction | None
) -> Iterator[Note]:
    if instruction is None:
        yield Note(
            "no-hlo", "The capture has no HLO of this op, so what it consists of is unknown."
        )
    elif instruction.computation is None:
        lacks = "members or functions" if about.opcode in WRAPPER_OPCODES else "functions"
        yield Note(
            "only-hlo-text",
            f"The capture has only each op's line of HLO, which names no {lacks}. "
            "Users are known only among the ops that ran.",
        )
    if about.time_us is not None or not view.merged.cores:
        return
    rows = around.rows.get(about.op, ())
    if not rows:
        reason = "No event has this name: it takes no time of its own, or did not run."
    elif any(row in core.op_rows for core in view.merged.sparse_cores for row in rows):
        reason = "It ran on a SparseCore, so its time is in the table sparse_ops."
    else:
        reason = "None of its executions passes the filter."
    yield Note("no-op-time", reason)
