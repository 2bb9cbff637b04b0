"""One offline page, to attach to a bug. It has no script and loads nothing."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from xtrace.analyses.census import whose_time
from xtrace.analyses.diff import has_steps
from xtrace.analyses.steps import step_time
from xtrace.checks.finding import Finding
from xtrace.exports.about import About
from xtrace.exports.html import markup, steps, tables
from xtrace.exports.html.markup import share, text, time
from xtrace.exports.html.modules import ModuleTree
from xtrace.plots import colours
from xtrace.reports.summary import Summary
from xtrace.trace import Trace, summary_of, view_of
from xtrace.wording import percent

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
<main>
<div class="masthead"><span class="brand">xtrace report</span><h1>{title}</h1></div>
{body}
<footer>Written by {generator}. Hover over a name or a bar for more.</footer>
</main>
</body>
</html>
"""


def write(trace: Trace, about: About, path: Path) -> None:
    summary = summary_of(trace)
    page = _PAGE.format(
        generator=about.record()["generator"],
        title=text(trace.run or view_of(trace).merged.captures[0].blob.file_name),
        style=files(__name__).joinpath("report.css").read_text("utf-8"),
        body="\n".join(_sections(trace, summary)),
    )
    path.write_text(page, "utf-8")


def _sections(trace: Trace, summary: Summary) -> Iterator[str]:
    view = view_of(trace)
    facts = "".join(f"<dt>{label}</dt><dd>{text(words)}</dd>" for label, words in summary.facts)
    yield f'<dl class="facts">{facts}</dl>'
    yield f'<div class="tiles">{"".join(_tiles(trace, summary))}</div>'
    if summary.findings:
        yield markup.section("Findings", "".join(map(_finding, summary.findings)))
    if summary.highlights:
        items = "".join(
            f"<li><b>{text(percent(item.share))}</b><span>{time(item.cost_us)}</span>"
            f"<span>{text(item.text)}</span></li>"
            for item in summary.highlights
        )
        title = summary.highlights_title
        yield markup.section(title, f'<ul class="highlights">{items}</ul>')
    if summary.modules.empty:
        cause = "No op passes the filter." if view.merged.cores else "The trace has no device op."
        yield markup.section("Modules", markup.remark(cause))
    else:
        tree = ModuleTree(summary.modules, has_steps(view))
        key = markup.legend(colours.PHASES, tree.phases)
        yield markup.section("Modules", tree.icicle() + tree.rows(), text(summary.tree_title), key)
        yield tables.ops(trace.ops(), has_steps(view), whose_time(view))
    if view.cores:
        yield tables.cores(trace.cores())
        yield steps.section(trace.steps())
        yield tables.collectives(trace.collectives())
        yield tables.idle(trace.idle())
    notes = list(summary.notes)
    if view.selection.filters_ops:
        notes.append("Cores, steps and idle time follow only the filters on core and step.")
    if notes:
        listed = "".join(f"<li>{text(note)}</li>" for note in notes)
        yield markup.section("Notes", f'<ul class="notes">{listed}</ul>')


def _tiles(trace: Trace, summary: Summary) -> Iterator[str]:
    def tile(label: str, value: str, below: str, state: str = "") -> str:
        content = f"<span>{label}</span><b>{value}</b><small>{below}</small>"
        return f'<div class="tile {state}">{content}</div>'

    step = step_time(view_of(trace))
    if step is not None and step.mean > 0:
        yield tile("Step", time(step.median), "median period")
        for activity in colours.ACTIVITIES:
            value = getattr(step, activity)
            label = markup.swatch(colours.ACTIVITIES[activity]) + activity.capitalize()
            yield tile(label, share(value / step.mean), f"{time(value)} per step")
    elif (cores := trace.cores().query("computed")).window_us.sum() > 0:
        for label in ("busy", "idle"):
            times = cores[f"{label}_us"]
            part = share(times.sum() / cores.window_us.sum())
            yield tile(label.capitalize(), part, f"{time(times.mean())} per core")
    found, expected = trace.cores_found, trace.cores_expected
    if found is None:
        yield tile("Cores", "n/a", "ops name no device")
    elif expected is None:
        yield tile("Cores", str(found), "of an unknown number", "error" * (not found))
    elif found < expected:
        yield tile("Cores", f"{found} of {expected}", f"{expected - found} missing", "error")
    else:
        yield tile("Cores", f"{found} of {expected}", "none missing")
    worst = summary.findings[0].severity if summary.findings else "good"
    codes = ", ".join(dict.fromkeys(finding.code for finding in summary.findings))
    yield tile("Findings", str(len(summary.findings)), codes or "nothing found wrong", worst)


def _finding(finding: Finding) -> str:
    return (
        f'<div class="finding {finding.severity}"><h3>{finding.severity}: {finding.code}</h3>'
        f'<p>{text(finding.message)}</p><p class="remedy">{text(finding.remedy)}</p></div>'
    )
