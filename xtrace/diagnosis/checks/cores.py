"""Is every core here, and for the whole time?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from xtrace.analysis.census import Census, census
from xtrace.base.wording import count, numbered, some
from xtrace.diagnosis.checks import servers
from xtrace.diagnosis.checks.finding import Finding, Spot, placed
from xtrace.diagnosis.checks.framework import JAX, PYTORCH, framework
from xtrace.store.merge.model import Merged
from xtrace.store.merge.view import View

SHORT_SHARE = 0.75
SHORT_BY_LAUNCHES = 2  # either end of a capture may cut off one
_LEAST_PROGRAM_SHARE = 0.05
_ONE_PROCESS_PER_CHIP = (
    "PyTorch/XLA runs one process per chip, and a profiler sees only its own process. Capture in "
    "every process: with xtrace.record(), with xtrace.start_server() and `xtrace capture`, or with "
    "xp.start_server(port, only_on_master=False) on a port each and xp.trace() on all of them. "
    "Or use SPMD mode, where one process owns the chips."
)


def host_only(view: View) -> Iterator[Finding]:
    merged = view.merged
    if merged.cores:
        return
    message = "No device op is in the capture, only host events."
    if merged.empty_cores:
        message += f" It lists {count(len(merged.empty_cores), 'device')}, all empty."
    if limits := _limits(merged):
        remedy = f"The profile options ask for this ({limits}). Capture again without them."
    elif any(core.summary.device.kind == "gpu" for core in merged.empty_cores):
        remedy = (
            "If the GPUs were working, their tracer (CUPTI or ROCtracer) did not start: look for it "
            "with `xtrace check --log`. Otherwise capture while steps run."
        )
    else:
        remedy = (
            "Capture in the process that owns the devices, while steps run, and wait for them "
            "before stopping (jax.block_until_ready, xm.wait_device_ops). On a pod, capture on the "
            "workers. Older XLA versions record no ops on CPU."
        )
    yield Finding("host-only", message, remedy)


def missing_cores(view: View) -> Iterator[Finding]:
    merged, tally = view.merged, census(view)
    lacks_cores = tally.expected is not None and (tally.found or 0) < tally.expected
    request = servers.request_of(merged)
    if request and tally.absent_ranks and not merged.cores:
        unanswered = servers.absent_servers(request, tally)
        yield Finding("missing-cores", unanswered.cause, unanswered.remedy)
    if not merged.cores or not (lacks_cores or tally.absent_ranks):
        return
    parts = []
    if lacks_cores:
        evidence = "as declared" if merged.declared_cores else f"going by {tally.evidence}"
        parts.append(
            f"Only {tally.found} of {tally.expected} cores ran ops in the trace, {evidence}."
        )
    if request and tally.absent_ranks:
        parts.append(servers.absent_servers(request, tally).cause)
    elif tally.absent_ranks:
        parts.append(
            f"There is no capture of {numbered('rank', tally.absent_ranks)} of {tally.world_size}."
        )
    silent = _silent(merged, tally)
    if absent := set(tally.missing_ids) - silent:
        parts.append(f"Absent: {numbered('core', absent)}.")
    if silent:
        parts.append(f"In the capture, but with no compute op: {numbered('core', silent)}.")
    working = {core.capture for core in merged.cores}
    if idle := [c.hostname for i, c in enumerate(merged.captures) if i not in working]:
        parts.append(f"No device op from {some(idle)}.")
    if _may_be_on_one_chip(view, tally):
        parts.append(
            "No collective ran, so this is either one process of several or a job on one chip, "
            "which lacks nothing."
        )
    yield Finding(
        "missing-cores", " ".join(parts), _remedy(view, tally, bool(silent and not absent))
    )


def _may_be_on_one_chip(view: View, tally: Census) -> bool:
    """PyTorch/XLA compiles for all the host's chips, however many of them the job uses."""
    merged = view.merged
    is_alone = len(merged.captures) == 1 and not (tally.absent_ranks or merged.declared_cores)
    return is_alone and _has_a_chip_per_process(view) and not merged.ops.is_collective.any()


def _has_a_chip_per_process(view: View) -> bool:
    first = view.merged.cores[0]
    cores_here = sum(core.capture == first.capture for core in view.merged.cores)
    return first.summary.device.kind == "tpu" and cores_here <= 2 and framework(view) != JAX


def _silent(merged: Merged, tally: Census) -> set[int]:
    """The missing cores that do have a plane."""
    listed = {core.id for core in (*merged.empty_cores, *merged.cores) if not core.computed}
    if not merged.has_global_ids and len(merged.captures) > 1:
        return set()  # every process lists the GPUs of its neighbours too
    if tally.missing_ids:
        return listed & set(tally.missing_ids)
    return listed if len(listed) == (tally.expected or 0) - (tally.found or 0) else set()


def _limits(merged: Merged) -> str:
    return ", ".join(sorted({limit for c in merged.captures for limit in c.deliberate_limits}))


def _remedy(view: View, tally: Census, all_are_silent: bool) -> str:
    merged = view.merged
    on_purpose = f"If you traced a subset on purpose, pass --expect-cores {tally.found}."
    if limits := _limits(merged):
        return f"The profile options ask for a subset ({limits}). {on_purpose}"
    if request := servers.request_of(merged):
        left_out = "" if all_are_silent else servers.left_out(merged, request, tally)
        if remedy := f"{servers.absent_servers(request, tally).remedy} {left_out}".strip():
            return remedy
    if tally.absent_ranks:
        return (
            "Copy every rank's files into the folder, or see why that rank did not finish "
            f"recording. {on_purpose if tally.found else ''}"
        ).strip()
    if merged.problems or any(capture.damage for capture in merged.captures):
        return (
            "They may be in what is damaged. Mend that first, and give the captures of all hosts."
        )
    if all_are_silent:
        return (
            "The profiler saw these cores but recorded no work on them. Check that no other "
            f"profiler holds them, and capture again for several whole steps. {on_purpose}"
        )
    if _may_be_on_one_chip(view, tally):
        on_one = f"For a job on one chip, pass --expect-cores {tally.found}."
        return f"{on_one} Otherwise: {_ONE_PROCESS_PER_CHIP}"
    if _has_a_chip_per_process(view):
        pod = " On a pod, do so on every host." if (tally.expected or 0) > 8 else ""
        return f"{_ONE_PROCESS_PER_CHIP}{pod} {on_purpose}"
    start = "xp.start_trace" if framework(view) == PYTORCH else "jax.profiler.start_trace"
    return (
        f"Each process, so each host, writes its own capture. Call xtrace.record() or {start} in "
        f"all of them, and give xtrace the folder that holds all their files. {on_purpose}"
    )


def short_core(view: View) -> Iterator[Finding]:
    launches: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    time: dict[str, int] = defaultdict(int)
    for core in view.merged.cores:
        own = core.summary.launches
        assigned = view.merged.captures[core.capture].assigned_devices
        counts = np.bincount(own.program, minlength=len(own.programs))
        times = np.bincount(own.program, own.end - own.start, len(own.programs))
        for program, number, spent in zip(
            own.programs, counts.tolist(), times.tolist(), strict=True
        ):
            # A program for one device is shared with nobody, whatever it is called.
            if number and len(assigned.get(program, ())) != 1:
                launches[program.name][core.id] += number
                time[program.name] += spent
    computing = [core for core in view.merged.cores if core.computed]
    for name in _run_by_all(view.merged, len({core.device_id for core in computing})) & set(time):
        launches[name].update({core.id: 0 for core in computing if core.id not in launches[name]})
    for name in sorted(time, key=time.__getitem__, reverse=True):
        most = max(launches[name].values())
        short = {
            core: number
            for core, number in launches[name].items()
            if number <= SHORT_SHARE * most and most - number >= SHORT_BY_LAUNCHES
        }
        if short and time[name] >= _LEAST_PROGRAM_SHARE * sum(time.values()):
            fewest = min(short.values())
            lead = "as few as " if len(set(short.values())) > 1 else ""
            finding = Finding(
                "short-core",
                f"The record of {numbered('core', short)} is short: {lead}"
                f"{count(fewest, 'launch', 'launches')} of {name}, against {most} on other cores. "
                "Sums over cores are too low; times per step are not affected.",
                "Its trace buffer filled up, or its capture began late or ended early. Capture "
                "fewer steps, and start and stop all hosts at the same step.",
            )
            shortest = next(core for core in view.merged.cores if short.get(core.id) == fewest)
            yield placed(finding, Spot(shortest.capture, shortest.id))
            return


def _run_by_all(merged: Merged, devices: int) -> set[str]:
    """The names of the programs that were compiled for at least this many devices."""
    sizes = [(p, len(ids)) for c in merged.captures for p, ids in c.assigned_devices.items()]
    listed = merged.ops.take(merged.ops.is_collective)
    collectives = zip(listed.program.tolist(), listed.collective.tolist(), strict=True)
    sizes += [(key, fact.groups.device_count) for key, fact in collectives if fact and fact.groups]
    return {program.name for program, size in sizes if size >= devices}
