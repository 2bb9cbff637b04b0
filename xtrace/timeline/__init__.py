"""Single events on lanes, for drawing: what a window shows, one span's facts, and search."""

from xtrace.timeline.lanes import HOST, LOST, OP, PROGRAM, SCOPE, STEP
from xtrace.timeline.spans import Match, Place, Span
from xtrace.timeline.store import Built, Focus, Group, Name
from xtrace.timeline.timelines import Timelines

__all__ = [
    "HOST",
    "LOST",
    "OP",
    "PROGRAM",
    "SCOPE",
    "STEP",
    "Built",
    "Focus",
    "Group",
    "Match",
    "Name",
    "Place",
    "Span",
    "Timelines",
]
