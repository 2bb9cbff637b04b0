"""Single events on lanes, for drawing: what a window shows, one span's facts, and search."""

from xtrace.timeline.focus import Focus
from xtrace.timeline.lanes import HOST, IDLE, IDLE_LANE, LOST, OP, PROGRAM, SCOPE, STEP
from xtrace.timeline.matches import Match, Sight
from xtrace.timeline.names import Name, NameTable
from xtrace.timeline.pixels import Boxes
from xtrace.timeline.spans import SAME_LENGTH, Place, Span
from xtrace.timeline.store import Built, Group
from xtrace.timeline.timelines import Timelines

__all__ = [
    "HOST",
    "IDLE",
    "IDLE_LANE",
    "LOST",
    "OP",
    "PROGRAM",
    "SAME_LENGTH",
    "SCOPE",
    "STEP",
    "Boxes",
    "Built",
    "Focus",
    "Group",
    "Match",
    "Name",
    "NameTable",
    "Place",
    "Sight",
    "Span",
    "Timelines",
]
