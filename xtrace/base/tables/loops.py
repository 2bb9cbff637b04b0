"""The tables on loops."""

from __future__ import annotations

from xtrace.base.tables import columns as common
from xtrace.base.tables.columns import Column, Table, flag, integer, text, us

_LOOP = text("op", "The loop's `while` instruction")
_TOTAL = us("total", "The time of its ops on all selected cores and steps, with inner loops")

LOOPS = Table(
    "loop that ran, the longest first",
    (
        *(common.PROGRAM, _LOOP, common.MODULE, common.PHASE),
        Column("turns", "turns", "The mean number of turns in one run of it"),
        us("turn", "The mean time of its ops in one turn"),
        *(common.PER_STEP, _TOTAL),
        us("before", "The mean time from its launch's start to its own. Unknown in another loop"),
        integer("count", "How often it ran"),
        integer("fewest_turns", "In any run"),
        integer("most_turns", "In any run"),
        text("inside", "The loop around it, if any"),
        flag("over_layers", "It is a scan over the layers of a model"),
        common.SOURCE,
    ),
)

TURNS = Table(
    "loop, turn, module and phase",
    (
        *(common.PROGRAM, _LOOP),
        integer("turn", "From 0. Unknown in a loop of over 1,000 turns, whose rows are sums", True),
        integer("layer", "In a scan, the index into the scanned axis, in either pass", True),
        text("module", "The module itself, without its submodules"),
        *(common.PHASE, common.PER_STEP, _TOTAL),
    ),
)
