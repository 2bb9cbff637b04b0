"""A timeline for Perfetto: per core the steps, programs, name scopes and ops; then the hosts."""

from __future__ import annotations

import gzip
import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from xtrace.analysis.hierarchy import hierarchy
from xtrace.base.arrays import Flags, flags, group_rows
from xtrace.base.intervals import Spans
from xtrace.exports.about import About
from xtrace.exports.chrome_events import EventWriter
from xtrace.exports.perfetto_packets import PacketWriter
from xtrace.exports.scope_spans import scope_spans
from xtrace.exports.slices import PS_PER_NS, SliceLabel, Slices, Writer
from xtrace.hlo.scopes import PHASES
from xtrace.store.backends.model import Timeline
from xtrace.store.merge import rescan
from xtrace.store.merge.each_core import each_core
from xtrace.store.merge.model import Core
from xtrace.store.merge.view import View
from xtrace.trace import Trace, view_of

_GZIP_LEVEL = 1  # compressing is most of the time even so


def write(trace: Trace, about: About, path: Path) -> None:
    view, name = view_of(trace), path.name.lower()
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        put = file.write
        if name.endswith(".gz"):
            put = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)).write
        if name.removesuffix(".gz").endswith(".pftrace"):
            _write_protobuf(put, view, about)
        else:
            _write_json(put, view, about)


def _write_json(put: Callable[[bytes], object], view: View, about: About) -> None:
    if view.merged.sparse_cores:
        about.notes.append(
            "SparseCores are not on this timeline. A .pftrace file and the xplane export keep them."
        )
    opening = {
        "metadata": {"xtrace": about.record()},
        "displayTimeUnit": "ns",
        "traceEvents": [
            {"ph": "M", "pid": 0, "name": "process_sort_index", "args": {"sort_index": 0}}
        ],
    }
    put(json.dumps(opening).removesuffix("]}").encode())
    _write_timeline(EventWriter(put), view, about)
    put(b"\n]}\n")


def _write_protobuf(put: Callable[[bytes], object], view: View, about: About) -> None:
    merged = view.merged
    starts = (
        int(core.summary.launches.start.min(initial=core.summary.first)) + core.offset
        for core in (*view.cores, *merged.sparse_cores)
    )
    if origin_ns := min([0, *starts]) // PS_PER_NS:
        about.notes.append(f"Times are {-origin_ns:,} ns later here, since Perfetto begins at 0.")
    out = PacketWriter(put, origin_ns)
    _write_timeline(out, view, about)
    wanted = view.selection.cores
    sparse = [core for core in merged.sparse_cores if wanted is None or core.id in wanted]
    each_core(view, lambda core, timeline: _write_sparse_core(out, view, core, timeline), sparse)


def _write_timeline(out: Writer, view: View, about: About) -> None:
    _write_findings(out, view, about)
    each_core(view, lambda core, timeline: _write_core(out, view, core, timeline))
    captures = {core.capture for core in view.cores}
    for capture in range(len(view.merged.captures)):
        if view.selection.cores is None or capture in captures:
            _write_host(out, view, capture)


def _write_findings(out: Writer, view: View, about: About) -> None:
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
        out.mark(title, SliceLabel(arguments["message"], category, arguments), start)


def _write_core(out: Writer, view: View, core: Core, timeline: Timeline) -> None:
    device = core.summary.device
    name = f"core {core.id} ({device.model or device.kind.upper()}, {core.host})"
    out.process(name, 1 + view.cores.index(core))
    for title, find in _TRACKS.items():
        out.track(title, _on_common_clock(find(view, core, timeline), core))


def _write_sparse_core(out: Writer, view: View, core: Core, timeline: Timeline) -> None:
    """It has no steps, and takes those of the core that it works for."""
    owner = next((other for other in view.cores if other.id == core.id), None)
    rows = view.op_mask[core.op_rows][timeline.op]
    if view.selection.filters_steps:
        if owner is None:
            return
        steps, chosen = owner.summary.steps, view.step_mask(owner)
        rows &= Spans(steps.start[chosen], steps.stop[chosen] - 1).holding(timeline.start) >= 0
    label = core.summary.device.label
    name = f"core {core.id} {label.partition(' ')[2]}" if owner else label
    out.process(f"{name} ({core.host})", 0)
    out.track("Ops", _on_common_clock(_op_slices(core, timeline, rows), core))


def _on_common_clock(slices: Slices, core: Core) -> Slices:
    return slices._replace(start=slices.start + core.offset, end=slices.end + core.offset)


def _steps(view: View, core: Core, timeline: Timeline) -> Slices:
    steps, rows = core.summary.steps, np.flatnonzero(view.step_mask(core))
    labels = [
        SliceLabel(
            f"step {number}", "step", {"step": number, "complete": complete, "series": s.name}
        )
        for number, complete, s in zip(
            core.step_numbers.tolist(), steps.complete.tolist(), steps.series.tolist(), strict=True
        )
    ]
    return Slices(labels, rows, steps.start[rows], steps.end[rows], np.zeros(len(rows), bool))


def _programs(view: View, core: Core, timeline: Timeline) -> Slices:
    launches = core.summary.launches
    rows = view.in_steps(core, core.summary.launch_step)
    rows &= flags(map(view.selection.has_program, launches.programs))[launches.program]
    labels = [SliceLabel(program.label, "program", {}) for program in launches.programs]
    holds = np.zeros(rows.sum(), bool)
    return Slices(labels, launches.program[rows], launches.start[rows], launches.end[rows], holds)


def _scopes(view: View, core: Core, timeline: Timeline) -> Slices:
    spans, paths = scope_spans(view, core, timeline), hierarchy(view).paths
    used, label = np.unique(spans.module * len(PHASES) + spans.phase, return_inverse=True)
    pairs = (divmod(key, len(PHASES)) for key in used.tolist())
    labels = [
        SliceLabel(paths[m].rpartition("/")[2], "scope", {"module": paths[m], "phase": PHASES[p]})
        for m, p in pairs
    ]
    passes = {
        "pass_id": spans.pass_id,
        "pass_ps": spans.pass_length,
        "pass_op_ps": spans.pass_op_time,
    }
    numbers = passes if spans.has_split_passes else None
    return Slices(labels, label, spans.start, spans.end, numbers=numbers)


def _ops(view: View, core: Core, timeline: Timeline) -> Slices:
    return _op_slices(core, timeline, view.event_mask(core, timeline))


def _op_slices(core: Core, timeline: Timeline, rows: Flags) -> Slices:
    labels = [
        SliceLabel(op.op, op.category, {"module": op.module, "phase": op.phase})
        for op in timeline.ops
    ]
    start, duration = timeline.start[rows], timeline.duration[rows]
    exact = {"start_ps": start + core.offset, "duration_ps": duration}
    holds = timeline.self_time[rows] < duration
    return Slices(labels, timeline.op[rows], start, start + timeline.span[rows], holds, exact)


def _lost(view: View, core: Core, timeline: Timeline) -> Slices:
    label = np.zeros(len(timeline.lost.start), np.int32)
    return Slices([SliceLabel("events dropped", "lost", {})], label, *timeline.lost)


_TRACKS = {
    "Steps": _steps,
    "Programs": _programs,
    "Name scopes": _scopes,
    "Ops": _ops,
    "Dropped by the profiler": _lost,
}


def _write_host(out: Writer, view: View, capture: int) -> None:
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
        labels = [SliceLabel(host.labels[row], "host", {}) for row in used.tolist()]
        slices = Slices(labels, label, host.start[rows] + offset, host.end[rows] + offset)
        out.track(host.threads[host.thread[rows[0]]] or "thread", slices)
