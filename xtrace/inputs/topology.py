"""How many cores a TPU slice has."""

from __future__ import annotations

import re

from xtrace.base.errors import XtraceError

# The number after the dash is taken to count TensorCores, as it does in every published slice name.
_CORES_PER_CHIP = {
    **dict.fromkeys(("2", "3", "4", "5", "5p", "7", "7x", "8i"), 2),
    **dict.fromkeys(("4i", "4lite", "5e", "5lite", "5litepod", "6e", "6lite", "8t"), 1),
}
_SLICE = re.compile(r"(?:tpu[-_ ]?)?v?(\d[a-z ]*)-(\d{1,6})")


def declared_cores(expect_cores: int | None, topology: str | None) -> int | None:
    if expect_cores is not None and expect_cores < 1:
        raise XtraceError(f"The expected number of cores must be at least 1, not {expect_cores}.")
    if topology is None:
        return expect_cores
    found = _SLICE.fullmatch(topology.strip().lower())
    per_chip = _CORES_PER_CHIP.get(found[1].replace(" ", "")) if found else None
    cores = int(found[2]) if found else 0
    if not per_chip or not cores or cores % per_chip:
        raise XtraceError(
            f"{topology!r} is no TPU slice. Use a name such as v3-8, v4-32, v5e-4, v5p-128, v6e-8, "
            "tpu7x-8 or tpu8t-4, or give the number of cores instead."
        )
    if expect_cores not in (None, cores):
        raise XtraceError(
            f"{topology} has {cores} cores, not {expect_cores}. Give only one of them."
        )
    return cores
