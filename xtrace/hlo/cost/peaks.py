"""What one core can do in a second."""

from __future__ import annotations

import math
from typing import NamedTuple

from xtrace.base.errors import XtraceError
from xtrace.hlo.shapes import dtype_bits


class _PerCycle(NamedTuple):
    """Dense FLOPs of one multiprocessor. A type that it lacks has the rate of its stand-in."""

    f64: int
    f32: int
    tf32: int
    bits16: int
    f8: int
    s8: int
    bits4: int
    tensor_clock: float = 1  # the share of the stated clock at which tensor cores are rated

    def per_second(self, cycles_per_s: float) -> dict[str, float]:
        rates = self._asdict()
        tensor_cycles = cycles_per_s * rates.pop("tensor_clock")
        return {
            kind: rate * (cycles_per_s if kind in ("f64", "f32") else tensor_cycles)
            for kind, rate in rates.items()
        }


# By vendor and compute capability, from the vendors' data sheets. The clocks of tensor cores are
# from XLA's device specs, and the rates of 10.3 from XProf's table.
_GPUS = {
    ("nvidia", 6, 0): _PerCycle(64, 128, 128, 256, 256, 256, 256),
    ("nvidia", 6, 1): _PerCycle(8, 256, 256, 256, 256, 1024, 1024),
    ("nvidia", 7, 0): _PerCycle(64, 128, 128, 1024, 1024, 1024, 1024),
    ("nvidia", 7, 5): _PerCycle(4, 128, 128, 1024, 1024, 2048, 4096),
    ("nvidia", 8, 0): _PerCycle(128, 128, 1024, 2048, 2048, 4096, 8192),
    ("nvidia", 8, 6): _PerCycle(4, 256, 512, 1024, 1024, 2048, 4096),
    ("nvidia", 8, 9): _PerCycle(4, 256, 512, 1024, 2048, 2048, 4096),
    ("nvidia", 9, 0): _PerCycle(256, 256, 2048, 4096, 8192, 8192, 8192, tensor_clock=0.924),
    ("nvidia", 10, 0): _PerCycle(128, 256, 4096, 8192, 16384, 16384, 32768, tensor_clock=0.934),
    ("nvidia", 10, 3): _PerCycle(4, 256, 4096, 8192, 16384, 512, 49152, tensor_clock=0.934),
    ("nvidia", 12, 0): _PerCycle(4, 256, 512, 1024, 2048, 2048, 4096),
    ("amd", 9, 0): _PerCycle(256, 256, 256, 1024, 1024, 1024, 1024),
    ("amd", 9, 4): _PerCycle(256, 256, 1024, 2048, 4096, 4096, 4096),
    ("amd", 9, 5): _PerCycle(128, 256, 256, 4096, 8192, 8192, 16384),
}
# From Turing on, GeForce cards accumulate in float32, as XLA asks them to, at half the rate.
_GEFORCE = {
    ("nvidia", 7, 5): _PerCycle(4, 128, 128, 512, 512, 2048, 4096),
    ("nvidia", 8, 6): _PerCycle(4, 256, 256, 512, 512, 2048, 4096),
    ("nvidia", 8, 9): _PerCycle(4, 256, 256, 512, 1024, 2048, 4096),
    ("nvidia", 12, 0): _PerCycle(4, 256, 256, 512, 1024, 2048, 4096),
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
            kind = "bits4" if bits <= 4 else "f8" if dtype.startswith("f") else "s8"
        return dict(self.flops_by_type).get(kind, self.flops)

    def replaced_by(self, given: Peaks) -> Peaks:
        """A given FLOP/s holds for every type."""
        bandwidth = given.bandwidth or self.bandwidth
        return Peaks(given.flops, bandwidth) if given.flops else self._replace(bandwidth=bandwidth)


def of_gpu(
    vendor: str, name: str, major: int, minor: int, cycles_per_s: float, bandwidth: float | None
) -> Peaks:
    """`cycles_per_s` is summed over its multiprocessors. An unlisted GPU has no peak FLOP/s."""
    if not vendor and major < _FIRST_AMD_MAJOR:  # old captures do not name one
        vendor = "nvidia"
    model = vendor.lower(), major, minor
    if model in _AMD_WITH_HBM3 and bandwidth and bandwidth < _LEAST_HBM3_BANDWIDTH:
        bandwidth *= 2  # the runtime counts two transfers per clock, where this memory makes four
    rates = (_GPUS | _GEFORCE if "GeForce" in name else _GPUS).get(model)
    if rates is None or not cycles_per_s:
        return Peaks(None, bandwidth)
    by_type = rates.per_second(cycles_per_s)
    return Peaks(by_type["bits16"], bandwidth, tuple(by_type.items()))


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
