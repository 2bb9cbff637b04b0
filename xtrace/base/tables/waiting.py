"""The tables on what the steps waited for."""

from __future__ import annotations

from xtrace.base.tables import columns as common
from xtrace.base.tables.columns import Table, integer, share, text, us

_RANK = integer(
    "rank", "The process's rank, where `record()` or `capture` stated it", optional=True
)
_CORE = integer("core", "The core's id; unknown for the host's own work", optional=True)
_ACTIVITY = text("activity", "`compute`, `communication`, `host`, `compile` or `unknown`")

CRITICAL_PATH = Table(
    "stretch of the chain that decided a step's length",
    (
        common.STEP,
        common.START,
        us("duration", "Its length. Those of a step add up to its period"),
        common.HOST,
        _RANK,
        _CORE,
        _ACTIVITY,
        text("name", "The op, or what the host was doing"),
        text("module", "The op's module; empty for what is no op"),
    ),
    rescans=True,
)

SLOW_STEPS = Table(
    "step far above the median of its series, the slowest first",
    (
        common.STEP,
        us("period", "Its period, or for the last step the time until its last op ends"),
        us("excess", "By how much that passes the median"),
        common.HOST,
        _RANK,
        text("cause", "What grew most on its critical path"),
        _ACTIVITY,
        us("cause_excess", "By how much that grew"),
        _CORE,
        common.SERIES,
    ),
)

COMPILES = Table(
    "compile, in the order of hosts and time. A phase without events is unknown",
    (
        text("program", "The program's name"),
        common.START,
        us("duration", "From the call that traced the function until the executable was there"),
        us("trace", "Tracing the Python function"),
        us("lower", "Lowering it for XLA"),
        us("optimize", "XLA's passes"),
        us("codegen", "Generating machine code"),
        text("slowest_pass", "The pass that took longest"),
        text("reason", "Why it was compiled, with the argument that changed"),
        us("slowest_pass_time", "The time of that pass"),
        common.HOST,
        _RANK,
    ),
)

LIMITS = Table(
    "part of the critical path of replayed steps",
    (
        _ACTIVITY,
        text("name", "What the host does, or the kind of collective"),
        us("time", "Its time per step"),
        share("share", "Its share of the step"),
    ),
)
