"""Reports as Markdown, in which names from a capture stay text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from xtrace.base.byte_sizes import size_text
from xtrace.base.rows import Rows
from xtrace.base.wording import PHASE_HEADS, duration, percent, printable
from xtrace.reports import (
    AdviceReport,
    Check,
    Comparison,
    Fact,
    Finding,
    Memory,
    Moment,
    Note,
    OpReport,
    Piece,
    Row,
    Summary,
)
from xtrace.reports.advice import NO_ADVICE, TITLE
from xtrace.reports.comparison import CHANGES_HEAD, NO_CHANGE, PROGRAM_TITLE
from xtrace.reports.memory_change import MEMORY_HEAD, MEMORY_TITLE
from xtrace.reports.printers.op_parts import listings
from xtrace.reports.printers.tabular import cell
from xtrace.reports.summary import SERIES_HEAD
from xtrace.reports.utilization import PEAK_HEAD

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!#@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def text(words: str) -> str:
    return _MARKUP.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), printable(words))


def table(rows: Rows) -> str:
    left = {position for position, column in enumerate(rows.columns) if column.unit == "text"}
    cells = ([text(cell(value)) for value in row.values()] for row in rows.records())
    return _table(rows.names, cells, left)


def summary(report: Summary) -> str:
    blocks = [_facts(report.facts)]
    if report.findings:
        blocks += ["### Findings", _findings(report.findings)]
    if report.series_cells:
        cells = (list(map(text, row)) for row in report.series_cells)
        blocks += [_table(SERIES_HEAD, cells), text(report.series_hint)]
    if report.budget:
        items = (
            text(f"{percent(item.share)}, {duration(item.time_us)}: {item.text}")
            for item in report.shown_budget
        )
        blocks += [f"### {report.budget_title}", "\n".join(f"- {item}" for item in items)]
    if report.advice:
        blocks += [f"### {TITLE}", _pieces(report.top_advice), report.advice_hint]
    if report.tree.rows:
        phases = report.tree.phases
        head = ["module", "time", "share", *(PHASE_HEADS[phase] for phase in phases)]
        rows = [_tree_row(row, phases) for row in report.tree.rows]
        if report.has_limits:
            head.append(PEAK_HEAD)
            for row, limit in zip(rows, report.limits, strict=True):
                row.append(text(limit.text))
        blocks += [
            f"### {text(report.basis.title)}",
            _table(head, rows),
            text(report.limits_hint),
            text(report.tree.left_out),
        ]
    return _document(blocks, report.notes)


def advice(report: AdviceReport) -> str:
    listed = _pieces(report.pieces) or NO_ADVICE
    blocks = [_facts(report.facts), _findings(report.findings), f"### {TITLE}", listed]
    return _document(blocks, report.notes)


def _pieces(pieces: Iterable[Piece]) -> str:
    lines = []
    for number, piece in enumerate(pieces, 1):
        place = f", in {text(piece.place)}" if piece.place else ""
        lines.append(
            f"{number}. **{piece.code}** {text(piece.saving)}{place}. {text(piece.message)} "
            f"*Fix:* {text(piece.remedy)}"
        )
    return "\n".join(lines)


def check(report: Check) -> str:
    lines = [_facts(report.facts), _findings(report.findings) or "- No findings."]
    lines += [f"- Note: {text(note.message)}" for note in report.notes]
    return "\n".join(filter(None, lines))


def comparison(report: Comparison) -> str:
    blocks = [_facts(report.facts)]
    if report.has_times:
        rows = ([text(change.module), *change.cells] for change in report.shown)
        changes = _table([text(report.title), *CHANGES_HEAD], rows, {0, len(CHANGES_HEAD)})
        blocks += [changes if report.shown else NO_CHANGE, text(report.left_out)]
    if explained := report.explained:
        items = (
            f"- **{text(title)}** {text(time)}".rstrip()
            + "".join(f"\n  - {text(x)}" for x in lines)
            for title, time, lines in explained
        )
        blocks += [f"### {PROGRAM_TITLE}", "\n".join(items)]
    blocks += [text(report.programs.same_ops_remark), text(report.programs.left_out)]
    if report.memory and report.memory.shown:
        cells = (list(map(text, row)) for row in report.memory.shown)
        blocks += [_table([MEMORY_TITLE, *MEMORY_HEAD], cells), text(report.memory.left_out)]
    if report.advice:
        items = (
            f"- **{line.lead}:** {text(line.title)}."
            + (f" {text(line.message)} *Fix:* {text(line.remedy)}" if line.is_new else "")
            for line in report.advice.lines
        )
        blocks += ["\n".join(items), text(report.advice.left_out)]
    blocks += [_findings(side.findings, f" ({name})") for name, side in report.sides.items()]
    return _document(blocks, report.notes)


def op(report: OpReport) -> str:
    blocks = [_facts(report.facts)]
    for title, head, rows in listings(report):
        cells = (list(map(text, row)) for row in rows)
        blocks += [f"### {title}", _table(("name", *head), cells, range(len(head) + 1))]
    if report.hlo:
        # Nothing in an indented block can end it, unlike in a fenced one.
        lines = (f"    {printable(line)}".rstrip() for line in report.hlo.split("\n"))
        blocks += ["### HLO", "\n".join(lines)]
    if report.stack:
        frames = (f"- {text(f'{f.function} {f.place}'.lstrip())}" for f in report.stack)
        blocks += ["### Python stack, the innermost frame first", "\n".join(frames)]
    return _document(blocks, report.notes)


def memory(report: Memory) -> str:
    blocks = [_facts(report.facts), _findings(report.findings)]
    if report.peak and report.peak.kinds:
        blocks += _moment(report.peak)
    return _document(blocks, report.notes)


def _moment(peak: Moment) -> list[str]:
    def amount(size: int, share: float) -> list[str]:
        return [size_text(size), text(percent(share, 1))]

    kinds = ([kind.label, *amount(kind.bytes, kind.share)] for kind in peak.kinds)
    modules = (
        ["&emsp;" * len(row.is_last) + text(row.label), *amount(row.bytes, row.share), row.mostly]
        for row in peak.tree
    )
    buffers = (list(map(text, alike.cells)) for alike in peak.largest)
    return [
        text(peak.headline),
        _table(["By kind", "size", "share"], kinds),
        _table(["By module", "size", "share", "mostly"], modules, {0, 3}),
        text(peak.left_out),
        _table(["Largest buffers", "size", "kind", "module", "from"], buffers, {0, 2, 3, 4}),
        text(peak.other_buffers),
    ]


def _tree_row(row: Row, phases: list[str]) -> list[str]:
    label = f"{row.label} ({row.spread})" if row.spread else row.label
    split = (percent(share) if share else "" for share in map(row.phase_share, phases))
    numbers = (duration(row.node.time_us), percent(row.node.share, 1), *split)
    return ["&emsp;" * len(row.is_last) + text(label), *map(text, numbers)]


def _document(blocks: list[str], notes: list[Note]) -> str:
    return "\n\n".join(filter(None, [*blocks, *(f"Note: {text(note.message)}" for note in notes)]))


def _facts(facts: Iterable[Fact]) -> str:
    return "\n".join(f"- **{label}:** {text(words)}" for label, words in facts)


def _findings(findings: Iterable[Finding], suffix: str = "") -> str:
    return "\n".join(
        f"- **{finding.severity}: {finding.code}**{suffix} {text(finding.message)} "
        f"*Fix:* {text(finding.remedy)}"
        for finding in findings
    )


def _table(head: Sequence[str], rows: Iterable[Sequence[str]], left: Iterable[int] = (0,)) -> str:
    """Cells are escaped already. `left` gives the columns that are not numbers."""
    rule = ["---" if position in left else "---:" for position in range(len(head))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *rows))
