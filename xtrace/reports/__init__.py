"""Reports: figures with their basis, the filter, what was left out, and coded notes.

Each report lays itself out once, as a `document`, which the printers turn into text, Markdown or HTML.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from xtrace.base.module_filter import subtree_pattern
from xtrace.base.notes import Note
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.checks.finding import Finding
from xtrace.hlo.scopes import PHASES, UNSCOPED
from xtrace.reports.advice import AdviceReport
from xtrace.reports.check import Check
from xtrace.reports.document import Fact
from xtrace.reports.folding import Node
from xtrace.reports.heading import Capture, Filter, TimeBasis
from xtrace.reports.report import Report
from xtrace.reports.summary import Summary

if TYPE_CHECKING:
    from xtrace.analysis.balance import Matrix, Slot
    from xtrace.analysis.neighbours import Brief
    from xtrace.reports.breakdown import Breakdown
    from xtrace.reports.comparison import Comparison
    from xtrace.reports.comparison_programs import ProgramChanges
    from xtrace.reports.history import History
    from xtrace.reports.memory import Memory
    from xtrace.reports.memory_moment import Moment
    from xtrace.reports.memory_schedule import Schedule
    from xtrace.reports.op import OpReport
    from xtrace.reports.what_if import WhatIf

__all__ = [
    "PHASES",
    "UNSCOPED",
    "Advice",
    "AdviceReport",
    "Breakdown",
    "Brief",
    "Capture",
    "Check",
    "Comparison",
    "Fact",
    "Filter",
    "Finding",
    "History",
    "Matrix",
    "Memory",
    "Moment",
    "Node",
    "Note",
    "OpReport",
    "ProgramChanges",
    "Report",
    "Schedule",
    "Slot",
    "Summary",
    "TimeBasis",
    "WhatIf",
    "subtree_pattern",
]

# Imported on first use, because most of a small capture's summary is the time to start.
_HOMES = {
    "Matrix": "analysis.balance",
    "Slot": "analysis.balance",
    "Brief": "analysis.neighbours",
    "Breakdown": "reports.breakdown",
    "Comparison": "reports.comparison",
    "History": "reports.history",
    "ProgramChanges": "reports.comparison_programs",
    "Memory": "reports.memory",
    "Moment": "reports.memory_moment",
    "Schedule": "reports.memory_schedule",
    "OpReport": "reports.op",
    "WhatIf": "reports.what_if",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'xtrace.reports' has no attribute {name!r}")
    return getattr(import_module(f"xtrace.{_HOMES[name]}"), name)
