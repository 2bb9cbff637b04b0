"""The panel under the timeline, as JSON: what it says about the chosen span."""

from __future__ import annotations

import math
from typing import Any

from xtrace.api.timelines import (
    HOST,
    IDLE,
    LOST,
    OP,
    PATH,
    PROGRAM,
    SAME_LENGTH,
    SCOPE,
    STEP,
    TURN,
    Place,
    Span,
)
from xtrace.base.arrays import PS_PER_US
from xtrace.base.filters import Filters
from xtrace.base.wording import duration, percent, printable
from xtrace.plots.timeline_figure import span_colour
from xtrace.reports import subtree_pattern
from xtrace_dash.run import Run

_MOST_PIECES = 2000  # that are outlined one by one
_MOST_CAUSES = 4
_KINDS = {
    STEP: "Step",
    PROGRAM: "Program launch",
    SCOPE: "Module",
    OP: "Op",
    LOST: "Dropped events",
    HOST: "Host",
    IDLE: "No op runs",
    TURN: "Turn of a loop",
    PATH: "Critical path",
}

Sections = dict[str, dict[str, str]]


def details(run: Run, filters: Filters, place: Place) -> dict[str, Any]:
    span = run.timelines.span(place)
    op, is_pass = span.op, span.kind == SCOPE
    where = "this host" if span.core is None else f"core {span.core}"
    sections = {SCOPE: _of_pass, IDLE: _of_gap, STEP: _of_step}
    pieces = []
    if span.pieces is not None and len(span.pieces.start) <= _MOST_PIECES:
        pieces = list(zip(*((times / PS_PER_US).tolist() for times in span.pieces), strict=True))
    return {
        **place._replace(row=span.row)._asdict(),
        "kind": f"{f'{span.name.phase} pass'.capitalize() if is_pass else _KINDS[span.kind]} on {where}",
        "level": span.level if is_pass else None,
        "title": printable((op.op if op else span.name.label)[:500]),
        "op": {"op": op.op, "op_program": op.program.label} if op else None,
        "colour": span_colour(span.kind, span.name),
        "module": span.name.module,
        "filter": span.name.module and run.narrowed(filters, subtree_pattern(span.name.module)),
        "start": span.start / PS_PER_US,
        "length": span.length / PS_PER_US,
        "pieces": pieces,
        "sections": [
            [title, [[_text(label), _text(text)] for label, text in facts.items() if text]]
            for title, facts in sections.get(span.kind, _of_one)(span).items()
            if any(facts.values())
        ],
    }


def _text(text: str) -> str:
    return printable(text[:1000])


def _time(picoseconds: int | None) -> str:
    return "" if picoseconds is None else duration(picoseconds / PS_PER_US)


def _share(value: float | None) -> str:
    return "" if value is None or math.isnan(value) else percent(value, 1)


def _when(span: Span) -> dict[str, str]:
    return {"Start": f"{span.start / PS_PER_US:,.3f} us", "Duration": _time(span.duration)}


def _step(span: Span) -> dict[str, str]:
    return {"Step": "" if span.step is None else str(span.step)}


def _of_one(span: Span) -> Sections:
    this = _when(span)
    if not math.isclose(span.length, span.duration, rel_tol=SAME_LENGTH):
        this["Duration"] += " by the device's clock"
        this["Drawn as"] = f"{_time(span.length)} by the trace's clock"
    this |= {"Self": _time(span.self_time), **_step(span), "Phase": span.name.phase}
    every = {
        "Count": f"{span.all_count:,}",
        "Total": _time(span.all_total),
        "Self": _time(span.all_self),
        "Mean": _time(span.all_total // max(span.all_count, 1)),
        "Of the core's op time": _share(span.all_share),
    }
    sections = {"This one": this, "All here, unfiltered": every}
    if op := span.op:
        sections["Efficiency"] = {
            "Peak FLOP/s": _share(span.peak_flops_share),
            "Peak HBM": _share(span.peak_bandwidth_share),
            "Past a peak": "cached, or cost or peak is wrong" if span.is_past_peak else "",
        }
        sections["Where"] = {
            "Module": f"{span.name.module} (inferred)" if op.inferred else span.name.module,
            "Category": op.category,
            "Program": op.program.label,
            "Source": op.source,
            "Full name": op.name,
        }
    return sections


def _of_pass(span: Span) -> Sections:
    whole = span.whole_pass
    assert whole is not None
    this = {
        **_when(span._replace(start=whole.start)),
        "Op time": _time(span.op_time),
        "Pieces": f"{whole.pieces:,}" if whole.pieces > 1 else "",
        **_step(span),
    }
    every = {
        "Count": f"{span.all_count:,}",
        "Mean duration": _time(span.all_total // span.all_count),
        "Total op time": _time(span.all_op_time),
        "Self": _time(span.all_self),
        "Of the core's op time": _share(span.all_share),
    }
    where = {"Module": span.name.module, "Phase": span.name.phase}
    rest = {"All such passes here, unfiltered": every, "Where": where}
    if whole.stretches == 1:
        return {"This pass": this, **rest}
    stretch = _when(span._replace(duration=span.length))
    return {f"Stretch {whole.chosen:,} of {whole.stretches:,}": stretch, "Its pass": this, **rest}


def _of_step(span: Span) -> Sections:
    this = {
        "Start": _when(span)["Start"],
        "Until its last op ends": _time(span.duration),
        "Step time": _time(span.period) or "unknown, as no step follows",
    }
    return {"This step": this}


def _of_gap(span: Span) -> Sections:
    assert span.gap is not None
    causes: dict[str, int] = {}
    for rank, (cause, time) in enumerate(span.gap.causes):
        label = cause if rank < _MOST_CAUSES else "other causes"
        causes[label] = causes.get(label, 0) + time
    return {
        "This gap": _when(span) | _step(span),
        "Causes": {cause: _time(time) for cause, time in causes.items()},
        "Where": {"After": span.gap.after_op, "Before": span.gap.before_op},
    }
