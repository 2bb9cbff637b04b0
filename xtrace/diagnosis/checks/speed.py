"""What makes the step slower than it need be."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from xtrace.analysis import stragglers
from xtrace.analysis.census import census
from xtrace.analysis.hierarchy import hierarchy
from xtrace.analysis.idle import idle_per_step
from xtrace.base.arrays import PS_PER_US, flags, sum_by
from xtrace.base.wording import count, duration, numbered, percent, some
from xtrace.diagnosis.checks.finding import Finding, Spot, placed
from xtrace.diagnosis.checks.framework import JAX, PYTORCH, framework
from xtrace.diagnosis.checks.spots import in_usual_step, steps_idle_for
from xtrace.diagnosis.compile_remedies import compile_remedy
from xtrace.hlo.differences.arguments import arguments_of, contrast
from xtrace.hlo.differences.variants import by_family, family
from xtrace.store.merge.model import Core
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View
from xtrace.store.reduce.activity import ANNOTATION
from xtrace.store.reduce.idle import HOST_WAIT
from xtrace.store.reduce.model import CaptureSummary, Cause, Compile
from xtrace.store.reduce.origins import without_variant

LEAST_STALL_SHARE = 0.05
LEAST_STALLS = 3
LEAST_INPUT_SHARE = 0.2
LEAST_AFFECTED_STEPS = 0.25
_MOST_VARIANTS = 16
_TRACING = {"forward", "backward", "optimizer", "loss"}


def _cores_by_capture(view: View) -> Iterator[tuple[CaptureSummary, list[Core]]]:
    found: dict[int, list[Core]] = {}
    for core in view.merged.cores:
        if core.computed:
            found.setdefault(core.capture, []).append(core)
    return ((view.merged.captures[index], cores) for index, cores in found.items())


def straggler(view: View) -> Iterator[Finding]:
    for of_series in view.by_series.values():
        if not (slow := stragglers.straggler(of_series)):
            continue
        name = numbered("core", (core.id for core in slow.cores))
        hosts = list(dict.fromkeys(core.host for core in slow.cores))
        whose = "its" if len({core.device_id for core in slow.cores}) == 1 else "their"
        finding = Finding(
            "straggler",
            f"Compute on {name} ({'hosts' if hosts[1:] else 'host'} {some(hosts, 3)}) takes "
            f"{percent(slow.excess)} longer than on {whose} peers, in {slow.steps} of "
            f"{slow.of_steps} steps. That costs {duration(slow.cost / PS_PER_US)} per step, "
            f"{duration(slow.module_cost / PS_PER_US)} of it in {slow.module}.",
            "If one module stands out, its work is spread unevenly: check its sharding and inputs. "
            "If all are slower, suspect the chip: run the job on another one.",
        )
        core = slow.cores[0]
        yield placed(finding, in_usual_step(core, of_series.basis.averaged[core], slow.module))
        return


def host_stall(view: View) -> Iterator[Finding]:
    found = []
    for capture, cores in _cores_by_capture(view):
        window = sum(core.summary.window for core in cores) or 1
        blocked = sum(stall.time for stall in capture.host.stalls) * len(cores) / window
        # A transfer that waits for a device which never runs dry costs nothing.
        cost = sum(core.summary.idle.stall_time for core in cores) / window
        recurs = max(core.summary.idle.stalls for core in cores) >= LEAST_STALLS
        if recurs and min(blocked, cost) >= LEAST_STALL_SHARE:
            found.append((cost, capture.host.stalls, cores[0]))
    if found:
        share, stalls, core = max(found, key=lambda stalled: stalled[:2])
        annotations = some([stall.annotation for stall in stalls if stall.annotation], 3)
        where = f", in {annotations}" if annotations else ""
        calls = "float(), np.asarray" if framework(view) == JAX else ".item(), .cpu()"
        how = " (xm.add_step_closure)" if framework(view) == PYTORCH else ""
        finding = Finding(
            "host-stall",
            f"The host blocks on {count(sum(s.transfers for s in stalls), 'transfer')} from the "
            f"device{where}, for {duration(sum(s.time for s in stalls) / PS_PER_US)} in all. The "
            f"cores idle during and right after them for {percent(share)} of the time.",
            f"{calls} and print wait for the device, which then waits for the host. Read values "
            f"less often, or one step late{how}.",
        )
        text = max(stalls, key=lambda stall: stall.time).annotation
        spot = in_usual_step(core, steps_idle_for(core, "transfer"), text)
        yield placed(finding, spot._replace(core=None))


class _InputWait(NamedTuple):
    """On the cores of one capture, in picoseconds per step."""

    cores: list[Core]
    period: float
    idle: float
    by_cause: dict[Cause, float]


def input_bound(view: View) -> Iterator[Finding]:
    for of_series in view.by_series.values():
        if waits := list(_input_waits(of_series)):
            yield _input_finding(waits)
            return


def tracing_annotations(view: View) -> set[str]:
    """Under a lazy framework, the host is tracing the model while in these."""
    if framework(view) != PYTORCH:
        return set()
    return _TRACING | {path.rpartition("/")[2] for path in hierarchy(view).paths}


def _input_waits(view: View) -> Iterator[_InputWait]:
    # An annotation around the device's own work is no input, and nor is tracing the model.
    not_input = {name for core in view.cores for name in core.summary.launching_annotations}
    not_input |= tracing_annotations(view)
    for _, cores in _cores_by_capture(view):
        cores = [core for core in cores if core in view.basis.averaged]
        idle = idle_per_step(view, cores)
        own = {
            cause: time
            for cause, time in idle.items()
            if cause == HOST_WAIT
            or (
                cause.kind == ANNOTATION
                and cause.name not in not_input
                and without_variant(cause.name) not in view.merged.series
            )
        }
        if any(own.values()):
            periods = [c.summary.steps.periods[view.basis.averaged[c]].mean() for c in cores]
            wait = _InputWait(cores, float(np.mean(periods)), sum(idle.values()), own)
            is_long = sum(own.values()) >= LEAST_INPUT_SHARE * wait.period
            if is_long and any(_recurs(view, core, set(own)) for core in cores):
                yield wait


def _input_finding(waits: list[_InputWait]) -> Finding:
    worst = max(waits, key=lambda wait: sum(wait.by_cause.values()) / wait.period)
    cause = max(worst.by_cause, key=worst.by_cause.__getitem__)
    affected = numbered("core", (core.id for wait in waits for core in wait.cores))
    where, what = f"while the host is in {cause.name}", cause.name
    if cause == HOST_WAIT:
        where, what = "in an infeed or another op that waits for the host", "the host's part"
    finding = Finding(
        "input-bound",
        f"On {affected}, {duration(worst.idle / PS_PER_US)} of each "
        f"{duration(worst.period / PS_PER_US)} step is idle, "
        f"{percent(worst.by_cause[cause] / worst.idle)} of that {where}.",
        f"Take {what} off the critical path: prefetch batches in the background, use more "
        "loader workers, or move preprocessing to the device.",
    )
    core = worst.cores[0]
    spot = in_usual_step(core, steps_idle_for(core, cause.kind, cause.name), cause.name)
    return placed(
        finding, spot._replace(text="") if cause == HOST_WAIT else spot._replace(core=None)
    )


def _recurs(view: View, core: Core, causes: set[Cause]) -> bool:
    """One long checkpoint can fill the mean, but waiting for input comes back."""
    idle, steps, timed = core.summary.idle, core.summary.steps, view.basis.averaged[core]
    counts = flags(cause in causes for cause in idle.causes)[idle.cause] & idle.in_step
    waited = sum_by(idle.step[counts], idle.time[counts], len(steps))
    affected = int((waited[timed] >= LEAST_INPUT_SHARE / 2 * steps.period[timed]).sum())
    return affected >= max(timed.sum() * LEAST_AFFECTED_STEPS, min(timed.sum(), 2), 1)


def counted_compiles(capture: CaptureSummary) -> list[Compile]:
    """Annotating renames ops, which compiles each program once more before its first launch."""
    compiles = [item for item in capture.host.compiles if item.in_steps and item.backend]
    if not (capture.manifest and capture.manifest.annotated):
        return compiles
    later = [item for item in compiles if not item.in_first_step]
    if capture.manifest.framework == "jax":  # where eager ops are programs of their own too
        return [item for item in later if item.is_repeat]
    steps = max((len(core.steps) for core in capture.cores), default=0)
    # A new program in most steps is the job's doing, whatever the programs are called.
    return later if 2 * len(later) > steps else [item for item in later if item.is_repeat]


def recompile(view: View) -> Iterator[Finding]:
    capture, compiles = max(
        enumerate(map(counted_compiles, view.merged.captures)), key=lambda pair: len(pair[1])
    )
    if not compiles:
        return
    programs = Counter(item.program for item in compiles if item.program)
    names = some([name for name, _ in programs.most_common()], 3)
    which = f" ({names})" if names else ""
    from xtrace.analysis.compiles import FIRST_CALL, explained
    from xtrace.diagnosis.causes.eager_compiles import BURST, eager_debuts

    starts, is_pytorch = {item.start for item in compiles}, framework(view) == PYTORCH
    bursts = eager_debuts(view.merged, capture, is_pytorch)[1]
    own = [each for each in explained(view.merged, capture) if each.compile.start in starts]
    kinds = Counter(BURST if each.compile.start in bursts else each.kind for each in own)
    kind = next((kind for kind, _ in kinds.most_common() if kind != FIRST_CALL), FIRST_CALL)
    remedy = compile_remedy(kind, is_pytorch, next((e.detail for e in own if e.kind == kind), ""))
    finding = Finding(
        "recompile",
        f"The host compiles {count(len(compiles), 'time')} during the steps, for "
        f"{duration(sum(item.duration for item in compiles) / PS_PER_US)} in all{which}."
        + _variants_remark(view, (name for name, _ in programs.most_common())),
        remedy,
    )
    longest = max(compiles, key=lambda item: item.duration)
    start = longest.start + view.merged.offsets[capture]
    yield placed(finding, Spot(capture, None, (start, start + longest.duration)))


def _variants_remark(view: View, compiled: Iterable[str]) -> str:
    """How the arguments differ between the variants of the function that was compiled most."""
    families = by_family(view.merged.ops.program.values)
    for name in dict.fromkeys(map(family, compiled)):
        if len(keys := families.get(name, [])) < 2:
            continue
        found = map(programs_of(view.merged).get, keys[:_MOST_VARIANTS])
        variants = [arguments_of(program) for program in found if program]
        if len(variants) > 1 and (text := contrast(variants)):
            return f" Between the variants of {name}, {text}."
    return ""


def unmatched_transfer(view: View) -> Iterator[Finding]:
    tally = census(view)
    if tally.found is None or tally.found < max(tally.expected or 0, 2) or view.merged.problems:
        return  # the partner may be on a core that is not here
    ops = view.merged.ops
    is_transfer = ops.collective.where(lambda c: c and c.kind in ("send", "recv") and not c.is_done)
    executions: dict[int | None, Counter[str]] = {}
    examples: dict[tuple[int | None, str], tuple[str, list[Core]]] = {}
    for core in view.merged.cores:
        rows = np.flatnonzero(is_transfer[core.op_rows])
        counts = core.summary.op_times.executions[rows].tolist() if len(rows) else []
        for row, times_run in zip(rows.tolist(), counts, strict=True):
            op = core.op_rows[row]
            if fact := ops.collective[op]:
                sides = executions.setdefault(fact.channel, Counter())
                sides[fact.kind] += times_run
                examples.setdefault((fact.channel, fact.kind), (ops.op[op], []))[1].append(core)
    alone, spots = [], []
    for channel, sides in executions.items():
        more, fewer = ("send", "recv") if sides["send"] > sides["recv"] else ("recv", "send")
        name, cores = examples[channel, more]
        # Either end of the capture may cut off one partner per core.
        if not sides[fewer] or sides[more] - sides[fewer] > 2 * len(cores):
            where = "" if channel is None else f" on channel {channel}"
            spots.append(Spot(cores[0].capture, cores[0].id, None, name))
            alone.append(
                f"{name} on {numbered('core', [core.id for core in cores])} has "
                f"{count(sides[more], more)}{where}, against {count(sides[fewer], fewer)}"
            )
    if alone:
        finding = Finding(
            "unmatched-transfer",
            f"{some(alone, 3)}.",
            "Every send needs a recv on the same channel, in the same order on both ranks, or the "
            "job hangs. collective_permute shifts tensors between ranks in one op.",
        )
        yield placed(finding, spots[0])
