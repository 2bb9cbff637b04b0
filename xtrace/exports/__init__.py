"""Writes a trace for other programs to open. A format is a module with `write`, in `FORMATS`."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from xtrace.base.errors import XtraceError
from xtrace.exports.destination import Destination

if TYPE_CHECKING:
    from xtrace.trace import Trace


class Format(NamedTuple):
    module: str  # imported on use, so that `xtrace --help` does not wait for pandas
    is_folder: bool
    takes_filters: bool = True


FORMATS = {
    "perfetto": Format("perfetto", is_folder=False),
    "xplane": Format("xplane", is_folder=True, takes_filters=False),
    "html": Format("html", is_folder=False),
    "baseline": Format("baseline", is_folder=False),
    "parquet": Format("parquet", is_folder=True),
    "csv": Format("csv", is_folder=True),
}


class Exported(NamedTuple):
    path: Path
    notes: list[str]  # what this format changed or left out


def export(trace: Trace, to: str, out: str | os.PathLike[str], force: bool = False) -> Path:
    """Write `trace`, with its findings and notes, whole or not at all. Returns the path.

    Args:
        trace: What `xtrace.load` or `Trace.select` returned. "xplane" takes no selection.
        to: "perfetto", "html" or "baseline", which write a file; "xplane", "parquet" or "csv", a folder.
        out: A local path. A Perfetto file is protobuf if it ends in `.pftrace`, and otherwise
            JSON. It is gzipped if it ends in `.gz`.
        force: Replace the file at `out`, unless it is a capture, or the folder if it is an
            earlier export and no input.

    Raises:
        XtraceError: If `out` is taken or cannot be written, or the format cannot hold the trace.
    """
    return export_to(trace, to, destination_for(to, out, force)).path


def destination_for(to: str, out: str | os.PathLike[str], force: bool) -> Destination:
    """Checked already, so that a command can refuse before it reads a large capture."""
    if to not in FORMATS:
        raise XtraceError(f"There is no export format {to!r}. Use one of {', '.join(FORMATS)}.")
    destination = Destination(out, FORMATS[to].is_folder, force)
    destination.check()
    return destination


def export_to(trace: Trace, to: str, destination: Destination) -> Exported:
    from xtrace.exports.about import About
    from xtrace.trace import Trace, view_of

    if not isinstance(trace, Trace):
        raise XtraceError("export writes a trace. Pass what xtrace.load returns.")
    if to not in ("html", "baseline", "csv", "parquet"):
        view_of(trace).merged.require_times(
            f"events to write as {to}", "export to html, csv or parquet"
        )
    about = About.of(trace, to)
    if about.filter and not FORMATS[to].takes_filters:
        raise XtraceError(
            f"{destination.name}: filters ({about.filter}) cannot apply to {to}, which keeps whole "
            "captures. Drop them, or export to perfetto."
        )
    destination.spare(view_of(trace).merged.inputs)
    known = len(about.notes)
    with destination.staged(about.record) as path:
        import_module(f"{__name__}.{FORMATS[to].module}").write(trace, about, path)
    return Exported(destination.given, about.notes[known:])
