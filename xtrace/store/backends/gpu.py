"""CUDA and ROCm planes: one line per stream. Kernels overlap but never nest."""

from __future__ import annotations

import re

from xtrace.hlo.cost.peaks import Peaks, of_gpu
from xtrace.inputs.readers.model import Plane, as_int
from xtrace.store.backends import costs, kernels, lines, whole_programs
from xtrace.store.backends.model import Device, Timeline
from xtrace.store.backends.ops import WHOLE_PROGRAMS, OpCatalog

_PLANE = re.compile(r"/device:GPU:\d+")
_HZ_PER_KHZ = 1e3


def claims(plane: Plane) -> bool:
    return bool(_PLANE.match(plane.name))


def read(plane: Plane, catalog: OpCatalog) -> list[Timeline]:
    model = lines.first_text(plane, "gpu_device_name")
    if not model and (vendor := lines.first_text(plane, "device_vendor")):
        model = f"{vendor} GPU"
    ordinal = lines.ordinal_in(plane.name)
    timeline = Timeline(Device("gpu", plane.name, ordinal, model=model, peaks=_peaks(plane)))
    if catalog.names == WHOLE_PROGRAMS and len(spans := whole_programs.on_gpu(plane, catalog)):
        whole_programs.fill(timeline, spans, catalog)
        return [timeline]
    events = lines.in_time_order(plane, kernels.work_lines(plane), kernels.NUMBERS, kernels.TEXTS)
    kernels.fill(timeline, plane, events, catalog)
    costs.count_kernels(timeline, events.kind)
    timeline.step_marks = lines.step_marks(plane, lines.named(plane, "Steps"))
    return [timeline]


def _peaks(plane: Plane) -> Peaks:
    def stated(stat: str, scale: float = 1) -> float | None:
        return lines.positive(plane.stats.get(stat), scale)

    major, minor = (as_int(plane.stats.get(f"compute_cap_{part}")) for part in ("major", "minor"))
    cycles_per_s = (stated("core_count") or 0) * (stated("clock_rate", _HZ_PER_KHZ) or 0)
    vendor, bandwidth = lines.first_text(plane, "device_vendor"), stated("memory_bandwidth")
    name = lines.first_text(plane, "gpu_device_name")
    derived = of_gpu(vendor, name, major or 0, minor or 0, cycles_per_s, bandwidth)
    return derived.replaced_by(Peaks(stated("peak_teraflops_per_second", 1e12)))
