"""The memory that each program needs. It is kept, so that a summary reads no file twice."""

from __future__ import annotations

from collections.abc import Sequence

from xtrace.buffers.replay import Peak, peak_of
from xtrace.programs.identity import ProgramKey
from xtrace.programs.store import Programs
from xtrace.reduce.model import CoreSummary
from xtrace.reduce.op_table import OpTable


def reduce_peaks(
    stored: Programs, ops: OpTable, cores: Sequence[CoreSummary]
) -> dict[ProgramKey, Peak]:
    """Of those whose HLO is there. If none ran, it may be for lack of memory, so all count."""
    launched = (key for core in cores for key in core.launches.programs)
    ran = list(dict.fromkeys([*ops.program.values, *launched]))
    keys = ran or list(map(stored.key, stored.names))
    return {key: peak_of(program) for key in keys if (program := stored.get(key.hlo_id))}
