"""Every public table and column, declared once. `docs/tables.md` is generated from this."""

from __future__ import annotations

from xtrace.base.tables import loops, memory, ops, remarks, timeline, waiting
from xtrace.base.tables.columns import Column, Table
from xtrace.base.tables.comparisons import CHANGES, DIFF, HISTORY, MEMORY_DIFF
from xtrace.base.tables.ops import OP_PARTS

__all__ = ["CHANGES", "DIFF", "HISTORY", "MEMORY_DIFF", "OP_PARTS", "TABLES", "Column", "Table"]

TABLES = {
    "modules": ops.MODULES,
    "ops": ops.OPS,
    "members": ops.MEMBERS,
    "stages": ops.STAGES,
    "loops": loops.LOOPS,
    "turns": loops.TURNS,
    "lines": ops.LINES,
    "programs": ops.PROGRAMS,
    "cores": timeline.CORES,
    "series": timeline.KINDS_OF_STEP,
    "steps": timeline.STEPS,
    "collectives": ops.COLLECTIVES,
    "idle": timeline.IDLE,
    "critical_path": waiting.CRITICAL_PATH,
    "slow_steps": waiting.SLOW_STEPS,
    "compiles": waiting.COMPILES,
    "memory": memory.MEMORY,
    "buffers": memory.BUFFERS,
    "device_memory": memory.DEVICE_MEMORY,
    "findings": remarks.FINDINGS,
    "advice": remarks.ADVICE,
    "core_modules": ops.CORE_MODULES,
    "step_modules": ops.STEP_MODULES,
    "sparse_ops": ops.SPARSE_OPS,
    "threads": timeline.THREADS,
    "events": timeline.EVENTS,
    "tracks": timeline.TRACKS,
    "annotations": timeline.ANNOTATIONS,
}
