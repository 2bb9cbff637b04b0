"""Fills in the costs of a capture's ops, once for all its cores."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from xtrace.base.arrays import flags
from xtrace.base.interned import Interned
from xtrace.hlo.store import Programs
from xtrace.store.backends.costs import from_programs
from xtrace.store.reduce.model import CoreSummary
from xtrace.store.reduce.op_table import OpTable


def with_costs(ops: OpTable, programs: Programs, cores: list[CoreSummary]) -> OpTable:
    is_unstated = (np.isnan(ops.flops) & np.isnan(ops.bytes)) | ops.has_computed_cost
    rows = np.flatnonzero(is_unstated & ops.is_compute)
    if not len(rows) or not programs.names:
        return ops
    names = zip(ops.program.take(rows).tolist(), ops.op.take(rows).tolist(), strict=True)
    found = list(from_programs(programs, names, any(core.device.megacore for core in cores)))
    rows, costs = rows[flags(found)], Interned.of(filter(None, found))
    changed = {}
    for name in ("flops", "bytes", "hbm_bytes", "speedup", "masked_flops"):
        changed[name] = getattr(ops, name).copy()
        values = np.array([getattr(cost, name) for cost in costs.values], np.float64)
        changed[name][rows] = values[costs.codes]
    is_computed = ops.has_computed_cost.copy()
    is_computed[rows] = True
    dtypes = np.array(ops.dtype.tolist(), object)
    dtypes[rows] = costs.map(lambda cost: cost.dtype).tolist()
    return replace(ops, **changed, has_computed_cost=is_computed, dtype=Interned.of(dtypes))
