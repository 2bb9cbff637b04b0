"""What makes the step slower than it need be."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from xtrace.analyses import stragglers
from xtrace.analyses.census import census
from xtrace.analyses.cores import idle_per_step
from xtrace.analyses.hierarchy import hierarchy
from xtrace.analyses.steps import periods
from xtrace.arrays import PS_PER_US, flags, join, sum_by
from xtrace.checks.finding import Finding
from xtrace.checks.framework import JAX, PYTORCH, framework
from xtrace.merge.model import Core
from xtrace.merge.view import View
from xtrace.reduce.idle import ANNOTATION
from xtrace.reduce.model import COUNT, CaptureSummary, Compile
from xtrace.wording import count, duration, numbered, percent, some

LEAST_STALL_SHARE = 0.05
LEAST_STALLS = 3
LEAST_INPUT_SHARE = 0.2
LEAST_AFFECTED_STEPS = 0.25
# Under a lazy framework, the host is tracing the model while in these, not loading input.
_TRACING = {"forward", "backward", "optimizer", "loss"}


def _cores_by_capture(view: View) -> Iterator[tuple[CaptureSummary, list[Core]]]:
    found: dict[int, list[Core]] = {}
    for core in view.merged.cores:
        if core.computed:
            found.setdefault(core.capture, []).append(core)
    return ((view.merged.captures[index], cores) for index, cores in found.items())


def straggler(view: View) -> Iterator[Finding]:
    if slow := stragglers.straggler(view):
        name = numbered("core", (core.id for core in slow.cores))
        yield Finding(
            "straggler",
            f"Compute on {name} (host {slow.cores[0].host}) takes {percent(slow.excess)} longer than "
            f"on its peers, in {slow.steps} of {slow.of_steps} steps. That costs "
            f"{duration(slow.cost_us)} per step, {duration(slow.module_us)} of it in {slow.module}.",
            "If one module stands out, its work is spread unevenly: check its sharding and inputs. "
            "If all are slower, suspect the chip: run the job on another one.",
        )


def host_stall(view: View) -> Iterator[Finding]:
    found = []
    for capture, cores in _cores_by_capture(view):
        window = sum(core.summary.window for core in cores) or 1
        blocked = sum(stall.time for stall in capture.host.stalls) * len(cores) / window
        # A transfer that waits for a device which never runs dry costs nothing.
        cost = sum(core.summary.idle.stall_time for core in cores) / window
        recurs = max(core.summary.idle.stalls for core in cores) >= LEAST_STALLS
        if recurs and min(blocked, cost) >= LEAST_STALL_SHARE:
            found.append((cost, capture.host.stalls))
    if found:
        share, stalls = max(found)
        where = some([stall.annotation for stall in stalls if stall.annotation], 3)
        calls = (
            ".item(), .cpu() and print"
            if framework(view) != JAX
            else "float(), np.asarray and print"
        )
        yield Finding(
            "host-stall",
            f"The host blocks on {count(sum(s.transfers for s in stalls), 'transfer')} from the device"
            f"{f', in {where}' * bool(where)}, for "
            f"{duration(sum(s.time for s in stalls) / PS_PER_US)} in all. The cores idle "
            f"during and right after them for {percent(share)} of the time.",
            f"{calls} wait for the device, which then waits for the host. Read values less often, "
            f"or one step late{' (xm.add_step_closure)' * (framework(view) == PYTORCH)}.",
        )


def input_bound(view: View) -> Iterator[Finding]:
    traced = set(_TRACING) if framework(view) == PYTORCH else set()
    if traced:
        traced |= {path.rpartition("/")[2] for path in hierarchy(view).paths}
    found = []
    for capture, cores in _cores_by_capture(view):
        idle = idle_per_step(view, cores)
        own = {c.name: t for c, t in idle.items() if c.kind == ANNOTATION and c.name not in traced}
        if any(own.values()):
            period = np.nanmean(join([periods(c)[c.summary.steps.complete] for c in cores]))
            if sum(own.values()) >= LEAST_INPUT_SHARE * period and any(
                _recurs(core, set(own)) for core in cores
            ):
                found.append(
                    (sum(own.values()) / period, capture.hostname, period, idle, own, cores)
                )
    if found:
        _, _, period, idle, own, _ = max(found, key=lambda item: item[0])
        name, total = max(own, key=own.__getitem__), sum(idle.values())
        affected = numbered("core", (core.id for item in found for core in item[5]))
        yield Finding(
            "input-bound",
            f"On {affected}, {duration(total / PS_PER_US)} of each {duration(period / PS_PER_US)} step "
            f"is idle, {percent(own[name] / total)} of that while the host is in {name}.",
            f"Take {name} off the critical path: prefetch batches in the background, use more "
            "loader workers, or move preprocessing to the device.",
        )


def _recurs(core: Core, annotations: set[str]) -> bool:
    """One long checkpoint can fill the mean, but waiting for input comes back."""
    idle, period = core.summary.idle, periods(core)
    counts = flags(c.kind == ANNOTATION and c.name in annotations for c in idle.causes)[idle.cause]
    waited = sum_by(idle.step[counts], idle.time[counts], len(period) + 1)[:-1]
    timed = core.summary.steps.complete & ~np.isnan(period)
    affected = int((waited[timed] >= LEAST_INPUT_SHARE / 2 * period[timed]).sum())
    return affected >= max(timed.sum() * LEAST_AFFECTED_STEPS, min(timed.sum(), 2), 1)


def counted_compiles(capture: CaptureSummary) -> list[Compile]:
    """Annotating renames ops, which compiles each program once more before its first launch."""
    compiles = [item for item in capture.host.compiles if item.in_steps]
    if not (capture.manifest and capture.manifest.annotated):
        return compiles
    later = [item for item in compiles if not item.in_first_step]
    steps = max((len(core.steps) for core in capture.cores), default=0)
    # A new program in most steps is the job's doing, whatever the programs are called.
    return later if 2 * len(later) > steps else [item for item in later if item.is_repeat]


def recompile(view: View) -> Iterator[Finding]:
    compiles = max(map(counted_compiles, view.merged.captures), key=len)
    if not compiles:
        return
    programs = Counter(item.program for item in compiles if item.program)
    which = some([name for name, _ in programs.most_common()], 3)
    explain = "PT_XLA_DEBUG_LEVEL=2" if framework(view) == PYTORCH else "JAX_EXPLAIN_CACHE_MISSES=1"
    remedy = (
        f"Shapes or constants change between steps: pad inputs to fixed sizes. {explain} says why."
    )
    if all(item.in_first_step for item in compiles):
        remedy = "This is the first step's compile. Run a few steps before the capture starts."
    yield Finding(
        "recompile",
        f"The host compiles {count(len(compiles), 'time')} during the steps, for "
        f"{duration(sum(item.duration for item in compiles) / PS_PER_US)} in all"
        f"{f' ({which})' * bool(which)}.",
        remedy,
    )


def unmatched_transfer(view: View) -> Iterator[Finding]:
    tally = census(view)
    if tally.found is None or tally.found < max(tally.expected or 0, 2) or view.merged.problems:
        return  # the partner may be on a core that is not here
    executions: dict[int | None, Counter[str]] = {}
    examples: dict[tuple[int | None, str], tuple[str, list[int]]] = {}
    for core in view.merged.cores:
        for row in np.flatnonzero(view.merged.is_collective[core.op_rows]).tolist():
            op = core.summary.ops[row]
            if (fact := op.collective) and fact.kind in ("send", "recv") and not fact.is_done:
                sides = executions.setdefault(fact.channel, Counter())
                sides[fact.kind] += int(core.summary.op_times[row, COUNT])
                examples.setdefault((fact.channel, fact.kind), (op.op, []))[1].append(core.id)
    alone = []
    for channel, sides in executions.items():
        more, fewer = ("send", "recv") if sides["send"] > sides["recv"] else ("recv", "send")
        name, cores = examples[channel, more]
        # Either end of the capture may cut off one partner per core.
        if not sides[fewer] or sides[more] - sides[fewer] > 2 * len(cores):
            where = f" on channel {channel}" * (channel is not None)
            alone.append(
                f"{name} on {numbered('core', cores)} has {count(sides[more], more)}{where}, "
                f"against {count(sides[fewer], fewer)}"
            )
    if alone:
        yield Finding(
            "unmatched-transfer",
            f"{some(alone, 3)}.",
            "Every send needs a recv on the same channel, in the same order on both ranks, or the "
            "job hangs. collective_permute shifts tensors between ranks in one op.",
        )
