"""Recognises what a GPU runs for the compiler, which times variants of a kernel to choose one."""

from __future__ import annotations

import re

import numpy as np

from xtrace.base.arrays import MISSING, Codes, Flags, flags
from xtrace.store.backends.model import Kernel

# These guard the trials' buffers, compare their results and delay their start.
_HELPER = re.compile(r"RedzoneAllocator|redzone_checker|xla_fp\w*_comparison|::DelayKernel")


def events_of_trials(kernels: list[Kernel], variant: Codes) -> Flags | None:
    """Which events are trials or serve them; None if there was no autotuning.

    A trial is a program without an id, where the job's programs have one.
    """
    has_id = flags(kernel.program_id != MISSING for kernel in kernels)
    is_trial = ~has_id & flags(bool(kernel.program) for kernel in kernels)
    is_helper = ~has_id & flags(bool(_HELPER.search(kernel.name[:200])) for kernel in kernels)
    if not (has_id.any() and is_trial.any() and is_helper.any()):
        return None
    # Copies and library kernels have no mark, but lie between events that have.
    is_sure = is_trial | is_helper
    is_job = ~is_sure & (has_id | flags(bool(kernel.tf_op) for kernel in kernels))
    marked = np.flatnonzero((is_sure | is_job)[variant])
    in_trials = np.concatenate([[False], is_sure[variant[marked]], [False]])
    following = np.searchsorted(marked, np.arange(len(variant)))
    is_between = in_trials[following] & in_trials[following + 1] & ~is_job[variant]
    found: Flags = is_sure[variant] | is_between
    return found
