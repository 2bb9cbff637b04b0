"""How full each core's memory really got, beside what its largest program needs."""

from __future__ import annotations

from xtrace.analysis.peaks import peaks, programs_by_core
from xtrace.base.memo import remembered
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.backends.allocators import Pool
from xtrace.store.merge.model import Core, Merged
from xtrace.store.merge.view import View


@remembered
def device_memory(view: View) -> Rows:
    records = []
    for core, ran in programs_by_core(view).items():
        if pool := _pool_of(view.merged, core):
            largest = next((peak for peak in peaks(view) if peak.program in ran), None)
            needed, used = largest and largest.peak_bytes, pool.peak_bytes
            records.append(
                {
                    "core": core.id,
                    "host": core.host,
                    "peak_bytes": used,
                    "capacity_bytes": pool.capacity_bytes,
                    "reserved_bytes": pool.reserved_bytes,
                    "fragmentation": pool.fragmentation,
                    "program": largest and largest.program.label,
                    "program_bytes": needed,
                    "other_bytes": None if used is None or needed is None else used - needed,
                }
            )
    return Rows.of_records(TABLES["device_memory"], records)


def _pool_of(merged: Merged, core: Core) -> Pool | None:
    capture, device = merged.captures[core.capture], core.summary.device
    if capture.format != "xplane" or device.kind not in ("tpu", "gpu") or device.ordinal is None:
        return None
    return capture.pools.get(device.ordinal // 2 if device.megacore else device.ordinal)
