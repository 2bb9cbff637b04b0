"""One offline page, to attach to a bug. It has no script and loads nothing."""

from __future__ import annotations

import math
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from xtrace import Trace
from xtrace.exports.about import About
from xtrace.exports.html import markup, memory, roofline, steps, tables
from xtrace.exports.html.folders import Folders
from xtrace.exports.html.markup import share, text, time
from xtrace.exports.html.modules import ModuleTree
from xtrace.plots import colours
from xtrace.reports import Summary
from xtrace.reports.document import Notes
from xtrace.reports.printers import html

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta name="generator" content="{generator}">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · xtrace</title>
<style>
{style}</style>
</head>
<body>
<main class="xtrace">
<div class="masthead"><span class="brand">xtrace report</span><h1>{title}</h1></div>
{body}
<footer>Written by {generator}. Hover over a name or a bar for more.</footer>
</main>
</body>
</html>
"""


def write(trace: Trace, about: About, path: Path) -> None:
    summary = trace.summary()
    folders = Folders(trace, summary.capture.run)
    page = _PAGE.format(
        generator=about.record()["generator"],
        title=folders.hide(text(trace.run or summary.capture.run.rpartition("/")[2])),
        style=files(__name__).joinpath("report.css").read_text("utf-8") + html.STYLE,
        body=folders.hide("\n".join(_sections(trace, summary))),
    )
    path.write_text(page, "utf-8")


def _sections(trace: Trace, summary: Summary) -> Iterator[str]:
    breakdown, has_times = trace.breakdown(), not summary.capture.holdings
    page = {section.key: section for section in summary.page()}
    page.pop("notes", None)
    yield html.blocks(page.pop("facts").blocks)
    if has_times:
        yield f'<div class="tiles">{"".join(_tiles(summary))}</div>'
    for section in page.values():
        yield markup.section(text(section.title), html.blocks(section.blocks), anchor=section.key)
    if has_times and breakdown.has_ops:
        tree = ModuleTree(breakdown.tree(), breakdown.modules)
        key, title = markup.legend(colours.PHASES, breakdown.totals.phases), summary.basis.title
        yield markup.section("Modules", tree.icicle() + tree.rows(), text(title), key)
        yield roofline.section(breakdown.roofline(), tree.anchors)
        yield tables.ops(breakdown)
    elif has_times:
        cause = "No op passes the filter." if summary.filter else "The trace has no device op."
        yield markup.section("Modules", markup.remark(cause))
    yield memory.section(trace, breakdown.series if len(summary.series) > 1 else "")
    if len(breakdown.cores):
        scope = ". Of all ops, whatever the filter" if summary.hides_ops else ""
        yield tables.cores(breakdown, scope)
        yield steps.section(breakdown, scope)
        yield tables.collectives(breakdown, summary.filter is not None)
        yield tables.idle(breakdown, scope)
    if summary.hides_ops:
        words = "Cores, steps and idle time follow only the filters on core, step and series."
        yield markup.remark(words)
    if summary.notes:
        yield markup.section("Notes", html.blocks([Notes(summary.notes)]))


def _tiles(summary: Summary) -> Iterator[str]:
    def tile(label: str, value: str, below: str, state: str = "") -> str:
        content = f"<span>{label}</span><b>{value}</b><small>{below}</small>"
        return f'<div class="tile {state}">{content}</div>'

    step, split, capture = summary.step, summary.split, summary.capture
    if step and step.has_period:
        yield tile("Step", time(step.median_us), f"median; the mean is {time(step.mean_us)}")
    for part in split.parts if split else ():
        label = markup.swatch(colours.ACTIVITIES[part.name]) + part.name.capitalize()
        below = f"{time(part.time_us)} {text(summary.basis.of_one_core)}"
        if math.isnan(part.time_us):
            yield tile(label, "unknown", "the step has no period")
        else:
            yield tile(label, share(part.share), below + (", all ops" if summary.hides_ops else ""))
    if summary.utilization:
        yield tile(*map(text, summary.utilization.tile))
    if capture.cores_found is None:
        yield tile("Cores", "n/a", "ops name no device")
    elif capture.cores_expected is None:
        state = "" if capture.cores_found else "error"
        yield tile("Cores", capture.cores_count, "of an unknown number", state)
    elif capture.cores_missing:
        yield tile("Cores", capture.cores_count, f"{capture.cores_missing} missing", "error")
    else:
        yield tile("Cores", capture.cores_count, "none missing")
    worst = summary.findings[0].severity if summary.findings else "good"
    codes = ", ".join(dict.fromkeys(finding.code for finding in summary.findings))
    yield tile("Findings", str(len(summary.findings)), codes or "nothing found wrong", worst)
