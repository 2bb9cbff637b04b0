"""Reduces the files of one process. `reduce_files` is what runs on a worker."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xtrace.base.errors import UnreadableError
from xtrace.base.intervals import Spans
from xtrace.base.notes import Note
from xtrace.hlo.buffers.replay import peak_of
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.naming.named import AUTO
from xtrace.hlo.program import Program
from xtrace.hlo.store import Programs
from xtrace.inputs import readers
from xtrace.inputs.readers.messages import BrokenBytes, decode, text
from xtrace.inputs.readers.model import PROGRAM_FORMAT, Capture
from xtrace.inputs.sources.blob import Blob, CaptureFiles, stem
from xtrace.inputs.sources.content import Content
from xtrace.store.backends import CaptureScan
from xtrace.store.backends.host import Host
from xtrace.store.backends.host_roles import STEP
from xtrace.store.backends.listed import listed_ops
from xtrace.store.backends.model import Op, Timeline
from xtrace.store.backends.ops import WHOLE_PROGRAMS
from xtrace.store.reduce import op_table
from xtrace.store.reduce.activity import HostActivity
from xtrace.store.reduce.compiles import compiling_spans
from xtrace.store.reduce.core import reduce_core
from xtrace.store.reduce.costs import with_costs
from xtrace.store.reduce.host import reduce_host
from xtrace.store.reduce.model import CaptureSummary, CoreSummary, FoundBy
from xtrace.store.reduce.op_table import OpTable

COPY_AGAIN = "Copy the file again from where it was written."
_GPU_EVENT_CAP = 2 * 1024 * 1024  # the profiler's default, for all GPUs of a process together
_LEAST_SHARE_OF_CAP = 0.97  # its own overhead events count too
_ESTIMATED_MEMORY = Note(
    "estimated-memory",
    "Memory is an estimate from the schedule, since a program came without its buffer assignment. "
    "For the compiler's own figures, give the folder that XLA_FLAGS=--xla_dump_to=dump fills.",
    "memory is an estimate from the schedule",
)


class Outcome(NamedTuple):
    summary: CaptureSummary | None
    problems: list[UnreadableError]
    opened: readers.Opened | None = None  # so that a rescan need not unpack it; not for sending


def reduce_files(files: CaptureFiles, threads: int, names: str = AUTO) -> Outcome:
    """The first of the files that is usable, and what was wrong with those before it."""
    problems: list[UnreadableError] = []
    for blob in files.blobs:
        try:
            opened = readers.read(blob)
            is_renamed = bool(files.manifest and files.manifest.annotated)
            summary = reduce_capture(
                blob, opened.capture, opened.content, threads, names, is_renamed
            )
        except UnreadableError as error:
            problems.append(error)
            continue
        except BrokenBytes as error:
            problems.append(UnreadableError(blob.name, str(error), COPY_AGAIN))
            continue
        except MemoryError:
            remedy = "Use a machine with more memory, or `--jobs 1`."
            problems.append(UnreadableError(blob.name, "it does not fit in memory", remedy))
            continue
        if summary.damage and not len(summary.ops):
            # Calling this capture host-only would blame the profiler for a bad copy.
            problems.append(UnreadableError(blob.name, "; ".join(summary.damage), COPY_AGAIN))
            continue
        summary.manifest = files.manifest
        return Outcome(summary, problems, opened)
    return Outcome(None, problems)


def reduce_capture(
    blob: Blob, capture: Capture, content: Content, threads: int, names: str, is_renamed: bool
) -> CaptureSummary:
    """`is_renamed` if xtrace named the ops, which compiles each program once more."""
    scan = CaptureScan(capture, threads, names)
    activity = HostActivity(scan.host)
    renaming = compiling_spans(scan.host) if is_renamed else Spans.none()

    def use(timeline: Timeline) -> tuple[CoreSummary, list[Op]]:
        core = reduce_core(timeline, activity, renaming)
        scan.notes.extend(timeline.notes)
        return core, timeline.ops

    listed = listed_ops(scan.catalog, scan.notes) if capture.format == PROGRAM_FORMAT else []
    reduced = scan.run(use)
    cores = [core for core, _ in reduced]
    ran = [own_ops for _, own_ops in reduced]
    ops, op_rows = (OpTable.of(listed), []) if listed else op_table.collect(ran)
    for core, rows in zip(cores, op_rows, strict=True):
        core.op_rows = rows
    scan.notes.extend(_unused_markers(scan.host, cores))
    is_jax = any("jax_version" in plane.stats for plane in capture.planes)
    held = _held_programs(scan.catalog.hlo, ops, cores)
    peaks = {key: peak_of(program) for key, program in held.items()}
    if any(peak.is_estimate for peak in peaks.values()):
        scan.notes.append(_ESTIMATED_MEMORY)
    return CaptureSummary(
        blob=blob,
        digest=content.digest(),
        format=capture.format,
        hostname=capture.hostname or stem(blob),
        start_ns=capture.start_ns,
        stop_ns=capture.stop_ns,
        base_ops=ops if names == WHOLE_PROGRAMS else with_costs(ops, scan.catalog.hlo, cores),
        cores=cores,
        host=reduce_host(activity, cores),
        assigned_devices=scan.catalog.assigned_devices,
        job_devices=_job_devices(scan, ops),
        deliberate_limits=_deliberate_limits(capture),
        framework="jax" if is_jax else "",
        versions=_versions(capture),
        warnings=capture.warnings,
        damage=sorted(set(capture.damage)),
        notes=sorted(set(scan.notes)),
        event_cap=capture.event_cap,
        is_continuous=capture.is_continuous,
        gpu_event_cap=_reached_gpu_cap(capture, scan.host, cores),
        programs=list(dict.fromkeys([*scan.catalog.programs, *held])),
        peaks=peaks,
        hlo={key: program.encoded for key, program in held.items()},
        pools=scan.pools,
    )


def _held_programs(
    stored: Programs, ops: OpTable, cores: list[CoreSummary]
) -> dict[ProgramKey, Program]:
    """The programs with HLO that ran. If none did, it may be for lack of memory, so all count."""
    launched = (key for core in cores for key in core.launches.programs)
    keys = dict.fromkeys([*ops.program.values, *launched]) or map(stored.key, stored.names)
    return {key: program for key in keys if (program := stored.get(key.hlo_id))}


def _job_devices(scan: CaptureScan, ops: OpTable) -> int:
    grouped = [fact.groups.device_count for fact in ops.collective.values if fact and fact.groups]
    return max([*map(len, scan.catalog.assigned_devices.values()), *grouped], default=0)


def _unused_markers(host: Host, cores: list[CoreSummary]) -> Iterator[Note]:
    """Either end of a capture may cut off one marker; a larger difference needs saying."""
    markers = len(host.spans(STEP).start)
    steps = [core.steps for core in cores if len(core.launches)]
    sources = {series.found_by for found in steps for series in found.series.values}
    if not markers or not steps or FoundBy.MARKERS in sources:
        return
    if abs(markers - max(map(len, steps))) > 2:
        yield Note(
            "unlinked-markers",
            f"The host's {markers} step markers cannot be linked to the device's work, "
            "so the steps here are not those.",
        )


def _reached_gpu_cap(capture: Capture, host: Host, cores: list[CoreSummary]) -> int | None:
    """The profiler may stop at its cap without a warning, while the host goes on launching."""
    cap = dict(_settings(capture)).get("gpu_max_activity_api_events", _GPU_EVENT_CAP)
    gpus = [core for core in cores if core.device.kind == "gpu"]
    events = sum(core.event_count for core in gpus)
    if not events or not isinstance(cap, int) or not _LEAST_SHARE_OF_CAP * cap <= events <= cap:
        return None
    return cap if host.links.last_kernel_launch() > max(core.last for core in gpus) else None


def _versions(capture: Capture) -> dict[str, str]:
    stats = (stat for plane in capture.planes for stat in plane.stats.items())
    return {
        name.removesuffix("_version"): " ".join(str(value).split())
        for name, value in stats
        if name.endswith("_version") and isinstance(value, str | int)
    }


def _deliberate_limits(capture: Capture) -> list[str]:
    return [
        f"{key}={value}"
        for key, value in _settings(capture)
        if key.endswith("num_chips_to_profile_per_task")
        or value == "TRACE_ONLY_HOST"
        or (key, value) == ("device_tracer_level", 0)
    ]


def _settings(capture: Capture) -> Iterator[tuple[str, str | int]]:
    """The profile options that the capture records."""
    for plane in capture.planes:
        encoded = plane.stats.get("profile_options")
        if not isinstance(encoded, bytes):
            continue
        try:
            options = decode("ProfileOptions", encoded)
        except BrokenBytes:
            continue
        if options.version:
            yield "device_tracer_level", options.device_tracer_level
        for entry in options.advanced_configuration:
            yield text(entry.key), text(entry.value.text) or entry.value.number
