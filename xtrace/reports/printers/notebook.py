"""The summary and the diff as fragments of HTML, for Jupyter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from xtrace.base.wording import duration, percent
from xtrace.reports import Comparison, Finding, Piece, Row, Summary
from xtrace.reports.advice import TITLE
from xtrace.reports.comparison import CHANGES_HEAD, NO_CHANGE
from xtrace.reports.memory_change import MEMORY_HEAD, MEMORY_TITLE
from xtrace.reports.summary import SERIES_HEAD
from xtrace.reports.utilization import PEAK_HEAD, Limit

_COLOURS = {"error": "#d64545", "warning": "#c98500"}
_LEFT = 'style="text-align:left"'


def to_html(summary: Summary) -> str:
    parts = [f"<div><b>{label}</b> {escape(text)}</div>" for label, text in summary.facts]
    parts += map(_finding, summary.findings)
    if summary.series_cells:
        rows = "".join(_cells("td", row) for row in summary.series_cells)
        parts.append(f"<table>{_cells('th', SERIES_HEAD)}{rows}</table>")
        parts.append("<div><small><code>select(series=)</code> shows another.</small></div>")
    if summary.budget:
        items = (
            f"<li>{escape(percent(item.share))}, {duration(item.time_us)}: {escape(item.text)}</li>"
            for item in summary.shown_budget
        )
        parts.append(f"<p><b>{summary.budget_title}</b></p><ul>{''.join(items)}</ul>")
    if summary.advice:
        parts.append(f"<p><b>{TITLE}</b></p><ol>{''.join(map(_piece, summary.top_advice))}</ol>")
    if summary.advice_hint:
        parts.append("<div><small><code>advice()</code> has more.</small></div>")
    if summary.tree.rows:
        title = escape(summary.basis.title)
        peak = PEAK_HEAD.capitalize() if summary.has_limits else ""
        head = f"<th {_LEFT}>Module</th><th>{title}</th><th>Share</th><th></th><th>{peak}</th>"
        rows = "".join(map(_row, summary.tree.rows, summary.limits))
        parts.append(f"<table><tr>{head}</tr>{rows}</table>")
        parts.append(f"<div><small>{escape(summary.limits_hint)}</small></div>")
    parts += [f"<div><small>{escape(note.message)}</small></div>" for note in summary.notes]
    return _fragment(parts)


def _piece(piece: Piece) -> str:
    place = f", in {piece.place}" if piece.place else ""
    return (
        f"<li><b>{piece.code}</b> {escape(piece.saving + place)}. {escape(piece.message)}<br>"
        f"<i>{escape(piece.remedy)}</i></li>"
    )


def comparison(report: Comparison) -> str:
    parts = [f"<div><b>{label}</b> {escape(text)}</div>" for label, text in report.facts]
    if report.shown:
        rows = (
            _cells("td", (module, *cells)) + _explained(report.programs.under.get(module, ()))
            for module, _, cells in report.shown
        )
        parts.append(f"<table>{_cells('th', (report.title, *CHANGES_HEAD))}{''.join(rows)}</table>")
    elif report.has_times:
        parts.append(f"<p>{NO_CHANGE}</p>")
    if report.other_changes:
        parts.append(f"<p><b>{report.other_changes_title}</b></p>")
    for title, time, lines in report.other_changes:
        parts.append(f"<div>{escape(title)} <small>{escape(time)}</small>{_list(lines)}</div>")
    if report.memory and report.memory.shown:
        held = "".join(_cells("td", row) for row in report.memory.shown)
        parts.append(f"<table>{_cells('th', (MEMORY_TITLE, *MEMORY_HEAD))}{held}</table>")
    for line in report.advice.lines if report.advice else ():
        details = f"<br>{escape(line.message)} <i>{escape(line.remedy)}</i>" if line.is_new else ""
        parts.append(f"<p><b>{line.lead}:</b> {escape(line.title)}{details}</p>")
    for name, side in report.sides.items():
        parts += [_finding(finding, f" ({name})") for finding in side.findings]
    remarks = [report.programs.same_ops_remark, report.left_out, report.programs.left_out]
    remarks += [note.message for note in report.notes]
    parts += [f"<div><small>{escape(remark)}</small></div>" for remark in remarks if remark]
    return _fragment(parts)


def _fragment(parts: Iterable[str]) -> str:
    # The two classes keep MathJax from reading a `$` in a name.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _finding(finding: Finding, suffix: str = "") -> str:
    return (
        f'<p><b style="color:{_COLOURS[finding.severity]}">{finding.severity}: {finding.code}</b>'
        f"{suffix} {escape(finding.message)}<br><i>{escape(finding.remedy)}</i></p>"
    )


def _list(lines: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"


def _explained(lines: Sequence[str]) -> str:
    span = len(CHANGES_HEAD) + 1
    return f'<tr><td colspan="{span}" {_LEFT}>{_list(lines)}</td></tr>' if lines else ""


def _cells(tag: str, texts: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"


def _row(row: Row, limit: Limit) -> str:
    node, name = row.node, escape(row.label)
    return (
        f'<tr><td style="text-align:left;padding-left:{0.5 + 1.2 * len(row.is_last):.1f}em">'
        f"{name if node.is_module else f'<i>{name}</i>'}</td>"
        f"<td>{duration(node.time_us)}</td><td>{escape(percent(node.share, 1))}</td>"
        f'<td><div style="background:#4c78a8;height:0.8em;width:{120 * node.share:.0f}px"></div>'
        f"</td><td>{escape(limit.text)}</td></tr>"
    )
