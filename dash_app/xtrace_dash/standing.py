"""The strip over every view: the step, whether the capture is whole, and how its figures read."""

from __future__ import annotations

from typing import Any

from dash import html

from xtrace import XtraceError
from xtrace.base.filters import Filters
from xtrace.base.wording import count, duration, percent, printable
from xtrace.plots import colours
from xtrace.reports import Capture, Note, Summary
from xtrace_dash import widgets
from xtrace_dash.library import Library
from xtrace_dash.query import Query
from xtrace_dash.run import Run

# These change how a figure reads, the first most of all. The others are a click away.
_WEIGHTY_NOTES = (
    "invented-times",
    "unoptimized",
    "async-cpu-ops",
    "unscoped",
    "autotuning",
    "outside-steps",
    "exported",
    "summed-events",
    "no-device",
    "overlap",
    "shared-fusions",
)
_NOTES_IN_SIGHT = 2
_MOST_SERIES = 4


def notes_of(summary: Summary) -> list[Note]:
    """Without the one that the Run list answers."""
    return [note for note in summary.notes if note.code != "newest-run"]


def strip(library: Library, run: Run, query: Query) -> list[Any]:
    try:
        summary, pills = run.summary(query.filters), []
    except XtraceError:
        summary = run.summary(Filters())
        pills = [html.Span("The filters cannot be applied", className="pill error")]
    if summary.filter:
        pills = [html.Span(printable(summary.filter.fact.text), className="pill")]
    parts = [*_step(summary), *_other_series(run, summary), *_cores(summary.capture), *pills]
    line = html.Div(parts, className="standing")
    is_first = library.resolve(query.run) == library.first
    damaged = [
        _remark("Warning", f"The newer run {name} cannot be read. {error.message}", "warning")
        for name, error in library.unreadable.items()
        if is_first
    ]
    # The overview and the list of untimed ops have all notes in a card, as Compare has both runs'.
    is_untimed = summary.capture.holdings and query.view != "memory"
    has_notes = query.view in ("overview", "compare") or is_untimed
    return [line, *damaged[:1], *([] if has_notes else _notes(notes_of(summary)))]


def _step(summary: Summary) -> list[Any]:
    step, split = summary.step, summary.split
    if summary.capture.holdings:
        return [html.Span([html.B("No step time"), ": these programs never ran"])]
    name = printable(f"{summary.basis.series} step") if summary.basis.series else "Step"
    if not (step and split and step.has_period):
        why = "it has no period" if step and step.averaged else summary.steps_detail
        return [html.Span([html.B(f"{name} time unknown"), printable(f": {why}")])]
    median: list[Any] = [
        f"{name} ",
        html.B(duration(step.median_us), className="step-time"),
        " median",
    ]
    mean = f"mean {duration(step.mean_us)}{' of all ops' if summary.hides_ops else ''}:"
    parts = [
        html.Span([widgets.swatch(colours.ACTIVITIES[p.name]), f"{p.name} {percent(p.share)}"])
        for p in split.parts
        if p.time_us > 0
    ]
    return [
        html.Span(median, title=printable(f"Steps: {summary.steps_text}")),
        html.Span([html.Span(mean), *parts], className="split"),
    ]


def _other_series(run: Run, summary: Summary) -> list[html.Span]:
    """Every view keeps to one series, so each says that there are others."""
    if not summary.basis.series:
        return []
    names = [name for name in run.trace.rows("series")["series"] if name != summary.basis.series]
    links = [widgets.link(name, {"series": name, "step": ""}) for name in names[:_MOST_SERIES]]
    rest = [f"and {len(names) - len(links)} more"] if len(names) > len(links) else []
    return [html.Span(["Other steps:", *links, *rest], className="split other-series")]


def _cores(capture: Capture) -> list[html.Span]:
    if capture.holdings:
        return []
    tone = "error" if capture.cores_missing else ""
    text = printable(f"Cores: {capture.cores}")
    return [html.Span(text, className=f"cores {tone}", title=printable(capture.title))]


def _notes(notes: list[Note]) -> list[Any]:
    weighty = [note for code in _WEIGHTY_NOTES for note in notes if note.code == code]
    shown = weighty[:_NOTES_IN_SIGHT]
    lines: list[Any] = [_remark("Note", note.message) for note in shown]
    if rest := [_remark("Note", note.message) for note in notes if note not in shown]:
        label = html.Summary(count(len(rest), "more note" if shown else "note"), className="link")
        lines.append(html.Details([label, *rest]))
    return [html.Div(lines, className="notes")] if lines else []


def _remark(lead: str, text: str, tone: str = "") -> html.Div:
    return html.Div([html.B(f"{lead} "), widgets.for_the_page(text)], className=f"remark {tone}")
