"""Tables about the host's threads."""

from __future__ import annotations

import numpy as np

from xtrace.base import intervals
from xtrace.base.arrays import group_rows, join
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.backends import host_roles as roles
from xtrace.store.merge import rescan
from xtrace.store.merge.view import View
from xtrace.store.reduce.model import CaptureSummary

_KINDS = {
    roles.COMPILE: "compile",
    roles.LOWERING: "compile",
    roles.TRANSFER: "transfer",
    roles.RUNTIME: "dispatch",
    roles.ANNOTATION: "annotation",
    roles.STEP: "step",
    roles.UPLOAD: "upload",
}


def capture_length(capture: CaptureSummary) -> float:
    if capture.start_ns is None or capture.stop_ns is None:
        return np.nan
    return (capture.stop_ns - capture.start_ns) * 1000.0


def _captures(view: View) -> list[int]:
    if view.selection.cores is None:
        return list(range(len(view.merged.captures)))
    return sorted({core.capture for core in view.cores})


def threads(view: View) -> Rows:
    rows = []
    for index in _captures(view):
        capture, offset = view.merged.captures[index], view.merged.offsets[index]
        rows += [
            {
                "host": capture.hostname,
                "thread": event.thread,
                "last_event": event.label,
                "last": event.end + offset,
                "silence": np.maximum(capture_length(capture) - event.end, 0),
            }
            for event in sorted(capture.host.last_events, key=lambda event: -event.end)
        ]
    return Rows.of_records(TABLES["threads"], rows)


def spans(view: View) -> Rows:
    parts = []
    for index in _captures(view):
        host = rescan.host_of(view.merged, index)
        depth = np.zeros(len(host.start), np.int64)
        for rows in group_rows(host.thread):
            depth[rows] = intervals.depths(host.start[rows], host.end[rows])
        parts.append(
            {
                "host": np.full(len(depth), view.merged.captures[index].hostname, object),
                "thread": np.array(host.threads, object)[host.thread],
                "name": np.array(host.labels, object)[host.label],
                "kind": np.array([_KINDS[role] for role in sorted(_KINDS)], object)[host.role],
                "depth": depth,
                "start": host.start + view.merged.offsets[index],
                "duration": host.end - host.start,
            }
        )
    columns = {key: join([part[key] for part in parts]) for key in (parts[0] if parts else ())}
    return Rows.of_columns(TABLES["annotations"], columns)
