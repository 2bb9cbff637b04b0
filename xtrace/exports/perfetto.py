"""Chrome JSON for Perfetto: per core the steps, programs, name scopes and ops; then the hosts."""

from __future__ import annotations

import gzip
import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from xtrace.analyses.hierarchy import hierarchy
from xtrace.arrays import flags, group_rows
from xtrace.backends.model import Timeline
from xtrace.exports.about import About
from xtrace.exports.chrome_events import EventWriter, Label, Slices
from xtrace.exports.cores import each_core
from xtrace.exports.scope_spans import scope_spans
from xtrace.merge import rescan
from xtrace.merge.model import Core
from xtrace.merge.view import View
from xtrace.scopes import PHASES
from xtrace.trace import Trace, view_of

_GZIP_LEVEL = 1  # compressing is most of the time even so


def write(trace: Trace, about: About, path: Path) -> None:
    view = view_of(trace)
    if view.merged.sparse_cores:
        about.notes.append("SparseCores are not on this timeline. The xplane export keeps them.")
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        put = file.write
        if path.name.lower().endswith(".gz"):
            put = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)).write
        opening = {
            "metadata": {"xtrace": about.record()},
            "displayTimeUnit": "ns",
            "traceEvents": [
                {"ph": "M", "pid": 0, "name": "process_sort_index", "args": {"sort_index": 0}}
            ],
        }
        put(json.dumps(opening).removesuffix("]}").encode())
        out = EventWriter(put)
        _write_findings(out, view, about)
        each_core(view, lambda core, timeline: _write_core(out, view, core, timeline))
        captures = {core.capture for core in view.cores}
        for capture in range(len(view.merged.captures)):
            if view.selection.cores is None or capture in captures:
                _write_host(out, view, capture)
        put(b"\n]}\n")


def _write_findings(out: EventWriter, view: View, about: About) -> None:
    """Viewers hide a trace's metadata, so put it on the timeline too, above the first core."""
    marks = [(f"{f.severity}: {f.code}", f.severity, f.record()) for f in about.findings]
    if about.filter:
        marks.append(("filter", "filter", {"message": about.filter}))
    marks += [("note", "note", {"message": note}) for note in about.notes]
    if not marks:
        return
    codes = ", ".join(dict.fromkeys(finding.code for finding in about.findings))
    out.process(f"xtrace findings: {codes}" if codes else "xtrace notes", 0)
    start = min((core.summary.first + core.offset for core in view.cores), default=0)
    for title, category, arguments in marks:
        event = {"name": arguments["message"], "cat": category, "args": arguments}
        out.event(ph="i", s="t", tid=out.thread(title), ts=start // 1000 / 1000, **event)


def _write_core(out: EventWriter, view: View, core: Core, timeline: Timeline) -> None:
    device = core.summary.device
    name = f"core {core.id} ({device.model or device.kind.upper()}, {core.host})"
    out.process(name, 1 + view.cores.index(core))
    for title, find in _TRACKS.items():
        slices = find(view, core, timeline)
        start, end = slices.start + core.offset, slices.end + core.offset
        out.track(title, slices._replace(start=start, end=end))


def _steps(view: View, core: Core, timeline: Timeline) -> Slices:
    steps, rows = core.summary.steps, np.flatnonzero(view.step_mask(core))
    labels = [
        Label(f"step {number}", "step", {"step": number, "complete": complete, "series": s.name})
        for number, complete, s in zip(
            core.step_numbers.tolist(), steps.complete.tolist(), steps.series.tolist(), strict=True
        )
    ]
    return Slices(labels, rows, steps.start[rows], steps.end[rows], np.zeros(len(rows), bool))


def _programs(view: View, core: Core, timeline: Timeline) -> Slices:
    launches = core.summary.launches
    rows = view.in_steps(core, core.summary.launch_step)
    rows &= flags(map(view.selection.has_program, launches.programs))[launches.program]
    labels = [Label(program.label, "program", {}) for program in launches.programs]
    holds = np.zeros(rows.sum(), bool)
    return Slices(labels, launches.program[rows], launches.start[rows], launches.end[rows], holds)


def _scopes(view: View, core: Core, timeline: Timeline) -> Slices:
    spans, paths = scope_spans(view, core, timeline), hierarchy(view).paths
    used, label = np.unique(spans.module * len(PHASES) + spans.phase, return_inverse=True)
    pairs = (divmod(key, len(PHASES)) for key in used.tolist())
    labels = [
        Label(paths[m].rpartition("/")[2], "scope", {"module": paths[m], "phase": PHASES[p]})
        for m, p in pairs
    ]
    return Slices(labels, label, spans.start, spans.end)


def _ops(view: View, core: Core, timeline: Timeline) -> Slices:
    rows = view.event_mask(core, timeline)
    labels = [
        Label(op.op, op.category, {"module": op.module, "phase": op.phase}) for op in timeline.ops
    ]
    start, duration = timeline.start[rows], timeline.duration[rows]
    exact = {"start_ps": start + core.offset, "duration_ps": duration}
    holds = timeline.self_time[rows] < duration
    return Slices(labels, timeline.op[rows], start, start + timeline.span[rows], holds, exact)


def _lost(view: View, core: Core, timeline: Timeline) -> Slices:
    label = np.zeros(len(timeline.lost.start), np.int32)
    return Slices([Label("events dropped", "lost", {})], label, *timeline.lost)


_TRACKS = {
    "Steps": _steps,
    "Programs": _programs,
    "Name scopes": _scopes,
    "Ops": _ops,
    "Dropped by the profiler": _lost,
}


def _write_host(out: EventWriter, view: View, capture: int) -> None:
    merged = view.merged
    host, offset = rescan.host_of(merged, capture), merged.offsets[capture]
    if not len(host.start):
        return
    name = merged.captures[capture].hostname
    if sum(other.hostname == name for other in merged.captures) > 1:
        name += f", capture {capture}"
    out.process(f"host {name}", 1 + len(view.cores) + capture)
    for rows in group_rows(host.thread):
        used, label = np.unique(host.label[rows], return_inverse=True)
        labels = [Label(host.labels[row], "host", {}) for row in used.tolist()]
        slices = Slices(labels, label, host.start[rows] + offset, host.end[rows] + offset)
        out.track(host.threads[host.thread[rows[0]]] or "thread", slices)
