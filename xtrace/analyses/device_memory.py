"""How full each core's memory really got, beside what its largest program needs."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from xtrace.analyses.peaks import peaks, programs_by_core
from xtrace.backends.allocators import Pool, read_pools
from xtrace.merge.model import Core, Merged
from xtrace.merge.programs import read_again
from xtrace.merge.view import View, remembered
from xtrace.readers.messages import BrokenBytes
from xtrace.rows import Rows
from xtrace.tables import TABLES

_POOLS: WeakKeyDictionary[Merged, dict[int, dict[int, Pool]]] = WeakKeyDictionary()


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
    known = _POOLS.setdefault(merged, {})
    if core.capture not in known:
        try:
            known[core.capture] = read_pools(read_again(capture))
        except BrokenBytes:  # loading has reported it
            known[core.capture] = {}
    return known[core.capture].get(device.ordinal // 2 if device.megacore else device.ordinal)
