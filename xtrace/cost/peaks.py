"""What one core can do in a second."""

from __future__ import annotations

import math
from typing import NamedTuple

from xtrace.errors import XtraceError
from xtrace.programs.shapes import dtype_bits


class _PerCycle(NamedTuple):
    """Dense FLOPs of one multiprocessor. A type that it lacks has the rate of its stand-in."""

    f64: int
    f32: int
    tf32: int
    bits16: int
    bits8: int
    bits4: int


# By vendor and compute capability, from the vendors' data sheets.
_GPUS = {
    ("nvidia", 6, 0): _PerCycle(64, 128, 128, 256, 256, 256),
    ("nvidia", 6, 1): _PerCycle(8, 256, 256, 256, 1024, 1024),
    ("nvidia", 7, 0): _PerCycle(64, 128, 128, 1024, 1024, 1024),
    ("nvidia", 7, 5): _PerCycle(4, 128, 128, 1024, 2048, 4096),
    ("nvidia", 8, 0): _PerCycle(128, 128, 1024, 2048, 4096, 8192),
    ("nvidia", 8, 6): _PerCycle(4, 256, 512, 1024, 2048, 4096),
    ("nvidia", 8, 9): _PerCycle(4, 256, 512, 1024, 2048, 4096),
    ("nvidia", 9, 0): _PerCycle(256, 256, 2048, 4096, 8192, 8192),
    ("nvidia", 10, 0): _PerCycle(128, 256, 4096, 8192, 16384, 32768),
    ("amd", 9, 0): _PerCycle(256, 256, 256, 1024, 1024, 1024),
    ("amd", 9, 4): _PerCycle(256, 256, 1024, 2048, 4096, 4096),
    ("amd", 9, 5): _PerCycle(128, 256, 256, 4096, 8192, 16384),
}
_FIRST_AMD_MAJOR = 9
_AMD_WITH_HBM3 = {("amd", 9, 4), ("amd", 9, 5)}
_LEAST_HBM3_BANDWIDTH = 5e12  # the slowest AMD GPU with HBM3 has 5.3e12


class Peaks(NamedTuple):
    flops: float | None = None  # per second, for 16-bit floats and for any type not listed
    bandwidth: float | None = None  # of the main memory, in bytes per second
    flops_by_type: tuple[tuple[str, float], ...] = ()

    def flops_in(self, dtype: str) -> float | None:
        """`dtype` is that of a `Cost`."""
        kind = {"c64": "f32", "c128": "f64"}.get(dtype, dtype)
        if dtype != "pred" and 0 < (bits := dtype_bits(dtype)) <= 8:
            kind = "bits4" if bits <= 6 else "bits8"
        return dict(self.flops_by_type).get(kind, self.flops)

    def replaced_by(self, given: Peaks) -> Peaks:
        """A given FLOP/s holds for every type."""
        bandwidth = given.bandwidth or self.bandwidth
        return Peaks(given.flops, bandwidth) if given.flops else self._replace(bandwidth=bandwidth)


def of_gpu(
    vendor: str, major: int, minor: int, cycles_per_s: float, bandwidth: float | None
) -> Peaks:
    """`cycles_per_s` is summed over its multiprocessors. An unlisted GPU has no peak FLOP/s."""
    if not vendor and major < _FIRST_AMD_MAJOR:  # old captures do not name one
        vendor = "nvidia"
    model = vendor.lower(), major, minor
    if model in _AMD_WITH_HBM3 and bandwidth and bandwidth < _LEAST_HBM3_BANDWIDTH:
        bandwidth *= 2  # the runtime counts two transfers per clock, where this memory makes four
    rates = _GPUS.get(model)
    if rates is None or not cycles_per_s:
        return Peaks(None, bandwidth)
    by_type = tuple((kind, rate * cycles_per_s) for kind, rate in rates._asdict().items())
    return Peaks(rates.bits16 * cycles_per_s, bandwidth, by_type)


def given(flops: float | None, bandwidth: float | None) -> Peaks:
    """The user's, checked."""
    for name, value, unit in (("FLOP/s", flops, "197e12"), ("bandwidth", bandwidth, "819e9")):
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if value is not None and not (is_number and 1 <= value < math.inf):
            raise XtraceError(
                f"The peak {name} cannot be {value!r}. Give a positive number for one core "
                f"and one second, such as {unit}."
            )
    return Peaks(flops, bandwidth)
