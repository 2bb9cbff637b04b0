"""A small file that stands in for the run in a diff."""

from __future__ import annotations

from pathlib import Path

from xtrace.base.errors import XtraceError
from xtrace.exports.about import About
from xtrace.inputs.baseline_file import text_of
from xtrace.reports.comparison_sides import TraceSide
from xtrace.trace import Trace, view_of, whole_of


def write(trace: Trace, about: About, path: Path) -> None:
    side = TraceSide(view_of(trace), whole_of(trace))
    if not view_of(trace).is_listed.any():
        raise XtraceError(
            f"{side.name}: it has no device op{' that passes the filter' if about.filter else ''}, "
            "so a baseline would have nothing to compare. `xtrace check` says why."
        )
    path.write_bytes(text_of(side.stored()).encode())
