"""How many cores a TPU slice has."""

from __future__ import annotations

import re

from xtrace.errors import XtraceError

# In every generation the suffix equals the number of TensorCores. Some have two to a chip.
_SLICE = re.compile(r"(?:tpu[- ]?)?v?(2|3|4|5p|5e|5lite(?:pod)?|6e|7x)-(\d{1,6})", re.IGNORECASE)
_ONE_CORE_CHIPS = ("5e", "5lite", "5litepod", "6e")


def declared_cores(expect_cores: int | None, topology: str | None) -> int | None:
    if expect_cores is not None and expect_cores < 1:
        raise XtraceError(f"The expected number of cores must be at least 1, not {expect_cores}.")
    if topology is None:
        return expect_cores
    found = _SLICE.fullmatch(topology.strip())
    cores = int(found[2]) if found else 0
    if not found or not cores or (cores % 2 and found[1].lower() not in _ONE_CORE_CHIPS):
        raise XtraceError(
            f"{topology!r} is no TPU slice. Use a name such as v3-8, v4-32, v5e-4, v5p-128, v6e-8 "
            "or tpu7x-8, or give the number of cores instead."
        )
    if expect_cores not in (None, cores):
        raise XtraceError(
            f"{topology} has {cores} cores, not {expect_cores}. Give only one of them."
        )
    return cores
