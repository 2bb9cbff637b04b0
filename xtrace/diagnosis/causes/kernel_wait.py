"""A kernel that waits for its own transfers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from xtrace.analysis.stages import is_wait, kernel_sums, wait_share
from xtrace.base.wording import clipped, count, duration, percent
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile

_LEAST_WAIT = 0.2
_LONGEST_NAME = 48
_FOR_INPUT = (
    "Use larger blocks, so that each input is fetched fewer times and more compute hides a fetch, "
    "or fetch further ahead with pipeline_mode=pl.Buffered(3) in its BlockSpec."
)
_FOR_OUTPUT = "Use larger blocks, and put the axis that is summed over last in the grid."
_FOR_OWN_COPIES = "Start each copy a block ahead of its use, in a second buffer."
_PIPELINE = {"ep_wait_in": ("input", _FOR_INPUT), "ep_wait_out": ("output", _FOR_OUTPUT)}


def kernel_wait(profile: OpProfile) -> Iterator[Advice]:
    view = profile.view
    if profile.step is None or not kernel_sums(view):
        return
    waited_us = profile.op_us * wait_share(view)
    # However well it overlaps, its bytes still have to arrive.
    saving_us = np.fmin(waited_us, profile.op_us - profile.floor_us)
    for group in profile.groups((wait_share(view) >= _LEAST_WAIT) & profile.unclaimed, saving_us):
        time_us, wait_us = (float(us[group.rows].sum()) for us in (profile.op_us, waited_us))
        if not group.weight > 0:
            continue
        waits: Counter[str] = Counter()
        for row in group.ops:
            for path, (_, time, _) in kernel_sums(view)[row].stages.items():
                waits[path[-1]] += time * is_wait(path)
        stage = waits.most_common(1)[0][0]
        what, remedy = _PIPELINE.get(stage, ("transfers", _FOR_OWN_COPIES))
        which = name = clipped(profile.ops.op[group.ops[0]], _LONGEST_NAME)
        verb = "waits"
        if others := len(group.ops) - 1:
            which, verb = f"{name} and {count(others, 'other kernel')}", "wait"
        yield Advice(
            "kernel-wait",
            f"{which} {verb} for {duration(wait_us)} of {duration(time_us)} "
            f"({percent(wait_us / time_us)}), mostly for {what} in {clipped(stage, _LONGEST_NAME)}.",
            f"{remedy} `xtrace op {name}` shows its stages.",
            group.module,
            group.source,
            group.weight,
            is_upper_bound=True,
            evidence={"op_us": time_us, "wait_us": wait_us},
            ops=group.ops,
        )
