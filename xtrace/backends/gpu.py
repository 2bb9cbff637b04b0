"""CUDA and ROCm planes: one line per stream. Kernels overlap but never nest."""

from __future__ import annotations

import re

from xtrace.backends import kernels, lines
from xtrace.backends.model import Device, Timeline
from xtrace.backends.ops import OpCatalog
from xtrace.readers.model import Plane

_PLANE = re.compile(r"/device:GPU:\d+")


def claims(plane: Plane) -> bool:
    return bool(_PLANE.match(plane.name))


def read(plane: Plane, catalog: OpCatalog) -> list[Timeline]:
    model = lines.first_text(plane, "gpu_device_name")
    if not model and (vendor := lines.first_text(plane, "device_vendor")):
        model = f"{vendor} GPU"
    timeline = Timeline(Device("gpu", plane.name, lines.ordinal_in(plane.name), model=model))
    events = lines.in_time_order(plane, kernels.work_lines(plane), kernels.NUMBERS, kernels.TEXTS)
    kernels.fill(timeline, plane, events, catalog)
    timeline.step_marks = lines.step_marks(plane, lines.named(plane, "Steps"))
    return [timeline]
