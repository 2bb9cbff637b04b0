"""Which part of the model takes the device's time, is every core here, and why is the step slow?

>>> trace = xtrace.load("logs/")
>>> trace.modules()
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from xtrace.base.errors import XtraceError
from xtrace.base.tables import TABLES

if TYPE_CHECKING:
    from xtrace import plots
    from xtrace.api.baselines import history, load_baseline
    from xtrace.api.batch_size import largest_batch
    from xtrace.api.checking import check
    from xtrace.api.comparing import changes, compare, diff, program_changes
    from xtrace.api.loading import load, memory_report, runs
    from xtrace.exports import export
    from xtrace.inputs.sources.listing import Source
    from xtrace.recording import Recording, annotate, record, start_server
    from xtrace.recording.servers import capture
    from xtrace.reports.comparison_sides import Baseline
    from xtrace.trace import Trace

__version__ = "0.3.0"
__all__ = [
    "TABLES",
    "Baseline",
    "Recording",
    "Source",
    "Trace",
    "XtraceError",
    "annotate",
    "capture",
    "changes",
    "check",
    "compare",
    "diff",
    "export",
    "history",
    "largest_batch",
    "load",
    "load_baseline",
    "memory_report",
    "plots",
    "program_changes",
    "record",
    "runs",
    "start_server",
]

# Imported on first use, so that `xtrace --help` and `xtrace.record` do not wait for numpy.
_HOMES = {
    "Source": "inputs.sources.listing",
    "capture": "recording.servers",
    "check": "api.checking",
    "export": "exports",
    "largest_batch": "api.batch_size",
    **dict.fromkeys(("load", "memory_report", "runs"), "api.loading"),
    **dict.fromkeys(("Recording", "annotate", "record", "start_server"), "recording"),
    "Trace": "trace",
    "Baseline": "reports.comparison_sides",
    **dict.fromkeys(("history", "load_baseline"), "api.baselines"),
    **dict.fromkeys(("changes", "compare", "diff", "program_changes"), "api.comparing"),
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("xtrace.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'xtrace' has no attribute {name!r}")
    return getattr(import_module(f"xtrace.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
