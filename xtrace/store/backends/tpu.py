"""TPU planes: one per TensorCore or SparseCore. Only the ops line is time; the rest overlaps it."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import compress, count
from operator import attrgetter

import numpy as np

from xtrace.base import intervals, limits
from xtrace.base.arrays import Codes, Flags, Ints, compact, distinct, flags, ints, join
from xtrace.base.intervals import Spans
from xtrace.hlo.cost import Peaks
from xtrace.hlo.from_text import name_in
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.matching import having_lines
from xtrace.inputs.manifest import FENCE_PROGRAM
from xtrace.inputs.readers.messages import BrokenBytes, decode
from xtrace.inputs.readers.model import NAME, Events, Plane, as_int, as_text
from xtrace.store.backends import lines, stages, tpu_ops, whole_programs
from xtrace.store.backends.model import SPARSE_CORE, Device, Launches, Op, Stages, Timeline
from xtrace.store.backends.ops import WHOLE_PROGRAMS, OpCatalog, is_done, link_pairs

_PLANE = re.compile(r"/device:TPU:\d+(?P<sparse> SparseCore.*)?( \[\d+\])?$")
_DEVICE_TIMES = ("device_offset_ps", "device_duration_ps")
_DROP_MARKER = "Trace Buffers Dropped"
_NO_LAUNCH = -1


def claims(plane: Plane) -> bool:
    return bool(_PLANE.match(plane.name))


def read(plane: Plane, catalog: OpCatalog) -> list[Timeline]:
    timeline = Timeline(_device(plane))
    marks = lines.in_time_order(plane, lines.named(plane, "XLA TraceMe"))
    timeline.lost = _lost(plane, marks)
    timeline.has_dropped = len(timeline.lost.start) > 0 or lines.is_set(plane, "dropped_traces")
    if catalog.names == WHOLE_PROGRAMS and len(launches := _launches(plane, catalog)):
        whole_programs.fill(timeline, launches, catalog)
        return [timeline]
    op_lines = lines.named(plane, "XLA Ops", "Sparse Core Ops")
    events = lines.in_time_order(plane, op_lines, (*_DEVICE_TIMES, "self_duration_ps"))
    if not len(events) and not events.aggregates:
        return [timeline]
    timeline.launches = _launches(plane, catalog)
    timeline.step_marks = lines.step_marks(plane, lines.named(plane, "Steps"))
    timeline.start, timeline.span = events.start, events.duration
    device_start, timeline.duration = _device_times(events)
    timeline.serial_window = 0
    if len(events):
        # Nothing else needs the device's own starts, so their memory takes the self times.
        timeline.self_time = (
            np.empty_like(device_start) if device_start is events.start else device_start
        )
        first, last = intervals.write_self_times(
            device_start, timeline.duration, timeline.self_time
        )
        timeline.serial_window = _window(first, last, timeline)

    summed = events.aggregates
    kind = join([events.kind, summed.kind]) if summed else events.kind
    ops, op = _ops(plane, catalog, kind, timeline)
    timeline.ops, timeline.op = link_pairs(_with_starts(plane, ops)), op[: len(events)]
    timeline.stages = _stages(plane, marks, timeline)
    if summed:
        timeline.untimed = summed.sums(op[len(events) :], len(ops))
    return [timeline]


def _device(plane: Plane) -> Device:
    details, global_id = plane.stats.get("core_details"), None
    is_sparse = "SparseCore" in plane.name
    if isinstance(details, bytes) and not is_sparse:
        try:
            global_id = decode("CoreDetails", details).global_core_id
        except BrokenBytes:
            global_id = None
    return Device(
        SPARSE_CORE if is_sparse else "tpu",
        plane.name,
        lines.ordinal_in(plane.name),
        global_id,
        lines.first_text(plane, "device_type_string"),
        lines.is_set(plane, "has_megacore"),
        Peaks(
            lines.positive(plane.stats.get("peak_teraflops_per_second"), 1e12),
            lines.positive(plane.stats.get("peak_hbm_bw_gigabytes_per_second"), 1e9),
        ),
    )


def _is_labelled(plane: Plane, events: Events, beginning: str) -> Flags:
    kinds = np.unique(events.kind)
    matching = flags(label.startswith(beginning) for label in plane.labels(kinds))
    return np.isin(events.kind, kinds[matching])


def _stages(plane: Plane, marks: Events, timeline: Timeline) -> Stages | None:
    if not len(marks) and not lines.named(plane, "Tensor Core"):
        return None
    is_kernel = flags(map("custom-call".__eq__, map(attrgetter("category"), timeline.ops)))
    rows = np.flatnonzero(is_kernel[timeline.op]) if is_kernel.any() else ints()
    if not len(rows):
        return None
    start = timeline.start[rows]
    found = stages.read(plane, marks, rows, Spans(start, start + timeline.span[rows]))
    return found if len(found.time) or found.units else None


def _lost(plane: Plane, marks: Events) -> Spans:
    events = marks.take(_is_labelled(plane, marks, _DROP_MARKER))
    return Spans(events.start, events.start + events.duration).union()


def _device_times(events: Events) -> tuple[Ints, Ints]:
    """Start and duration by the device's clock, for the events that have both."""
    if not all(stat in events.stats for stat in _DEVICE_TIMES) or not len(events):
        return events.start, events.duration
    start, duration = (events.stats.pop(stat) for stat in _DEVICE_TIMES)
    # Read as unsigned, MISSING and negative values are too large as well.
    unsigned_start, unsigned_duration = start.view(np.uint64), duration.view(np.uint64)
    if (
        unsigned_start.max() < limits.MAX_TIME_PS
        and unsigned_duration.max() < limits.MAX_DURATION_PS
    ):
        return start, duration
    has_both = (unsigned_start < limits.MAX_TIME_PS) & (unsigned_duration < limits.MAX_DURATION_PS)
    return np.where(has_both, start, events.start), np.where(has_both, duration, events.duration)


def _window(first: int, last: int, timeline: Timeline) -> int:
    if marks := timeline.step_marks:
        # The marks are in the events' own clock, so add only how far they stick out there.
        own_first, own_last = intervals.extent(timeline.start, timeline.span)
        first -= max(own_first - int(marks.spans.start[0]), 0)
        last += max(int(marks.spans.end.max()) - own_last, 0)
    return last - first


def _launches(plane: Plane, catalog: OpCatalog) -> Launches:
    modules = lines.named(plane, "XLA Modules", "Sparse Core Modules")
    events = lines.in_time_order(plane, modules, ["run_id"])
    events = events.take(~_is_labelled(plane, events, f"{FENCE_PROGRAM}("))
    kinds, kind = np.unique(events.kind, return_inverse=True)
    (names,) = plane.kind_values([NAME], kinds)
    stated = [ProgramKey.parse(as_text(name)) for name in names]
    _match_unlisted(
        plane, stated, Spans(events.start, events.start + events.duration), kind, catalog
    )
    keys = [catalog.program(key.id, key.name) for key in stated]
    rows = {key: row for row, key in enumerate(dict.fromkeys(keys))}
    program = ints(map(rows.__getitem__, keys))[kind].astype(np.int32)
    end = events.start + events.duration
    return Launches(list(rows), program, events.start, end, events.stat("run_id").copy())


def _match_unlisted(
    plane: Plane, launched: list[ProgramKey], spans: Spans, program: Ints, catalog: OpCatalog
) -> None:
    """A namesake's HLO may be of other shapes, so it must agree with every op's line.

    `program` is the row of `launched` for each launch in `spans`.
    """
    unlisted = [key for key in launched if key.id is not None and key.id not in catalog.hlo.names]
    if not unlisted or catalog.hlo.is_empty:
        return
    texts: dict[int | None, list[str]] = defaultdict(list)
    columns = plane.kind_values([NAME, "program_id"], np.arange(plane.kind_count))
    for text, program_id in zip(map(as_text, columns[0]), columns[1], strict=True):
        if " = " in text:
            texts[as_int(program_id)].append(text)
    if None in texts:  # JSON drops the program id, so take that of the launch around each event
        ops = lines.in_time_order(plane, lines.named(plane, "XLA Ops"))
        launch = spans.holding(ops.start)
        kind, around = ops.kind[launch >= 0], program[launch[launch >= 0]]
        for row in distinct(kind, around)[1].tolist():
            if columns[1][kind[row]] is None and " = " in (text := as_text(columns[0][kind[row]])):
                texts[launched[around[row]].id].append(text)
    catalog.match({(key.id, key.name): having_lines(texts[key.id]) for key in unlisted})


def _ops(
    plane: Plane, catalog: OpCatalog, kind: Codes, timeline: Timeline
) -> tuple[list[Op], Codes]:
    launches = timeline.launches
    names = {key.id: key.name for key in launches.programs}
    kinds, op = compact(kind, plane.kind_count), kind
    program_ids = plane.kind_numbers("program_id", kinds)
    if None in program_ids and len(launches):
        # JSON drops the program id, so take that of the launch around each event.
        launch = np.full(len(kind), -1)
        launch[: len(timeline.start)] = Spans(launches.start, launches.end).holding(timeline.start)
        lacks_id = flags(program_id is None for program_id in program_ids)[op]
        around = np.where((launch >= 0) & lacks_id, launches.program[launch], _NO_LAUNCH)
        stated, (op, first) = op, distinct(op, around)
        kinds = kinds[stated[first]]
        program_ids = [
            program_ids[row] if program == _NO_LAUNCH else launches.programs[program].id
            for row, program in zip(stated[first].tolist(), around[first].tolist(), strict=True)
        ]
    return tpu_ops.describe(plane, kinds, program_ids, names, catalog), op


def _with_starts(plane: Plane, ops: list[Op]) -> list[Op]:
    """Pair the dones whose operand is not their start, as in a loop or a fused collective."""
    categories = list(map(attrgetter("category"), ops))
    endings = {c for c in set(categories) if c.endswith("-done") or c == "custom fusion"}
    candidates = compress(count(), map(endings.__contains__, categories)) if endings else ()
    dones = [row for row in candidates if is_done(ops[row]) or categories[row].endswith("-done")]
    ran = {(op.program, op.op): op for op in ops} if dones else {}
    unpaired = [row for row in dones if (ops[row].program, ops[row].start_op) not in ran]
    stated = _async_starts(plane) if unpaired else {}
    for row in unpaired:
        done = ops[row]
        start = stated.get((done.program.id, done.op)) or done.start_op or _namesake(done, ran)
        ops[row] = done._replace(start_op=start)
    return ops


def _async_starts(plane: Plane) -> dict[tuple[int | None, str], str]:
    """The start of each done, by program id and name. The async line names both."""
    events = lines.in_time_order(plane, lines.named(plane, "Async XLA Ops"), texts=["hlo_op"])
    first = distinct(events.kind, events.stat("hlo_op"))[1]
    texts, program_ids = plane.kind_values([NAME, "program_id"], events.kind[first])
    return {
        (as_int(program_id), plane.string(done)): name_in(as_text(text))
        for text, program_id, done in zip(
            texts, program_ids, events.stat("hlo_op")[first].tolist(), strict=True
        )
    }


def _namesake(done: Op, ran: dict[tuple[ProgramKey, str], Op]) -> str:
    """The start with the done's number, if the two agree on what is sent."""
    start = ran.get((done.program, done.op.replace("-done", "-start")))
    if start and start.collective and start.collective._replace(is_done=True) == done.collective:
        return start.op if start is not done else ""
    return ""
