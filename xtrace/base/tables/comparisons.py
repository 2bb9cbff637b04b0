"""The tables that compare runs."""

from __future__ import annotations

from xtrace.base.tables import columns as common
from xtrace.base.tables.columns import PHASE_NAMES, Column, Table, integer, share, text, us

DIFF = Table(
    "module of either trace, the largest change of self time first. Times are per core",
    (
        common.MODULE,
        us("old", "Old time with submodules, or 0 if the module is new"),
        us("new", "New time with submodules, or 0 if the module is gone"),
        us("delta", "`new_us` minus `old_us`"),
        us("self_delta", "`delta_us` without submodules"),
        *(us(f"{phase}_delta", f"`delta_us` in phase `{phase}`") for phase in PHASE_NAMES),
        us("noise", "How large `delta_us` can be by chance"),
        text(
            "status",
            "`added`, `removed`, `slower`, `faster` or `unchanged` (within noise). It follows "
            "`delta_us`, or `self_delta_us` if only that exceeds its noise",
        ),
        text("basis", "`step`, or `capture` if a trace has no complete step"),
        common.DEPTH,
        us("self_noise", "How large `self_delta_us` can be by chance"),
    ),
)

CHANGES = Table(
    "difference between two traces' programs. Programs and arguments come first, and then the "
    "ops by weight",
    (
        common.MODULE,
        text("change", "`added`, `removed`, `dtype`, `shape`, `repeats`, `setting` or `moved`"),
        text("opcode", "The HLO operation, `parameter` for an argument, or `program`"),
        text("old", "The old result and operands, or whatever else changed; missing if added"),
        text("new", "What they became; missing if removed"),
        us("delta", "The whole module's `delta_us` in `diff`, repeated in each of its rows"),
        us("self_delta", "`delta_us` without submodules"),
        integer("ops", "How many ops changed in this way; an op in a loop counts once"),
        text("kind", "Such as `matmul`, `elementwise`, `collective`, `argument` or `program`"),
        common.PHASE,
        text("program", "The program's name, or its new name if it was renamed"),
        text("argument", "An argument's pytree path or position"),
        text("source", "The `file:line` of the largest of these ops"),
        Column("delta_flops", "FLOP", "The change of FLOPs in one call on one device"),
        Column(
            "delta_bytes",
            "B",
            "The change of what a collective sends, an argument holds, or an op would read and "
            "write if it were not fused",
        ),
    ),
)

MEMORY_DIFF = Table(
    "module at the peak of either trace's largest program, the largest change of own bytes first",
    (
        common.MODULE,
        common.DEPTH,
        integer("old_bytes", "Old bytes with submodules, or 0 if the module held nothing"),
        integer("new_bytes", "New bytes with submodules, or 0 if it holds nothing"),
        integer("delta_bytes", "`new_bytes` minus `old_bytes`"),
        integer("self_delta_bytes", "`delta_bytes` without submodules"),
    ),
)

HISTORY = Table(
    "run or baseline, in the order given. Changes are from the last run before it without an error",
    (
        text("run", "The run's name, or else the path that was given"),
        text("series", "Its main series"),
        integer("steps", "The number of steps", optional=True),
        us("step", "The median step"),
        us("mean", "The mean step"),
        share("change", "The change of the median step, as a share of the earlier one"),
        share("noise", "How large `change` can be by chance"),
        text(
            "status",
            "`slower` or `faster` if the median or the mean moved beyond its noise, or else "
            "`unchanged`; missing where the steps are too few or cannot be compared",
        ),
        text(
            "cause", "Where the step moved: the largest row of the diff, such as `Idle` or a module"
        ),
        us("cause_delta", "That row's change"),
        text("module", "The module that moved most in the step's direction, if any did"),
        share("mfu", "The share of the peak FLOP/s, without recomputation"),
        integer("peak_bytes", "The largest peak of memory on one device", optional=True),
        integer("peak_delta_bytes", "Its change", optional=True),
        text("setup", "The versions, devices and flags that changed, in words"),
        text("errors", "The codes of the errors among its findings"),
    ),
)
