"""The summary as a fragment of HTML, for Jupyter."""

from __future__ import annotations

from html import escape

from xtrace.reports.summary import Summary
from xtrace.reports.tree import Row
from xtrace.wording import duration, percent

_COLOURS = {"error": "#d64545", "warning": "#c98500"}
_LEFT = 'style="text-align:left"'


def to_html(summary: Summary) -> str:
    parts = [f"<div><b>{label}</b> {escape(text)}</div>" for label, text in summary.facts]
    parts += [
        f'<p><b style="color:{_COLOURS[finding.severity]}">{finding.severity}: {finding.code}</b> '
        f"{escape(finding.message)}<br><i>{escape(finding.remedy)}</i></p>"
        for finding in summary.findings
    ]
    if summary.highlights:
        items = (
            f"<li>{percent(item.share)}, {duration(item.cost_us)}: {escape(item.text)}</li>"
            for item in summary.highlights
        )
        parts.append(f"<p><b>{summary.highlights_title}</b></p><ul>{''.join(items)}</ul>")
    if summary.tree.rows:
        head = (
            f"<tr><th {_LEFT}>Module</th><th>{summary.tree_title}</th><th>Share</th><th></th></tr>"
        )
        parts.append(f"<table>{head}{''.join(map(_row, summary.tree.rows))}</table>")
    parts += [f"<div><small>{escape(note)}</small></div>" for note in summary.notes]
    # The two classes keep MathJax from reading a `$` in a name.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _row(row: Row) -> str:
    name = escape(row.name) + (f" &times;{len(row.members)}" if row.members else "")
    width = 0 if row.share != row.share else round(120 * row.share)
    return (
        f'<tr><td style="text-align:left;padding-left:{0.5 + 1.2 * len(row.is_last):.1f}em">'
        f"{f'<i>{name} ops</i>' if row.is_category else name}</td>"
        f"<td>{duration(row.time_us)}</td><td>{escape(percent(row.share, 1))}</td>"
        f'<td><div style="background:#4c78a8;height:0.8em;width:{width}px"></div></td></tr>'
    )
