"""Every public table and column, declared once. `docs/tables.md` is generated from this."""

from __future__ import annotations

from typing import NamedTuple


class Column(NamedTuple):
    name: str
    unit: str  # "us", "share", "FLOP/s", ..., or "text", "integer" or "flag"
    meaning: str
    optional: bool = False  # an integer that can be unknown


class Table(NamedTuple):
    row: str
    columns: tuple[Column, ...]
    rescans: bool = False


def _us(name: str, meaning: str) -> Column:
    return Column(f"{name}_us", "us", meaning)


def _text(name: str, meaning: str) -> Column:
    return Column(name, "text", meaning)


def _integer(name: str, meaning: str, optional: bool = False) -> Column:
    return Column(name, "integer", meaning, optional)


_CORE = _integer("core", "Global id where every capture has one, else numbered by host and ordinal")
_HOST = _text("host", "Host name, else the name of the capture's file")
_MODULE = _text("module", "Path in the model, or `(unscoped)`")
_DEPTH = _integer("depth", "0 for the outermost level")
_PROGRAM = _text("program", "`name(id)`; `(none)` for GPU work outside XLA")
_OP = _text("op", "Instruction name")
_CATEGORY = _text("category", "Kind of op, such as `convolution fusion`")
_PHASE = _text("phase", "`forward`, `backward`, `recompute` or `other`")
_OPCODE = _text("opcode", "The HLO operation, such as `dot`")
_SHAPE = _text("shape", "Of its result, such as `bf16[8,512,4096]`")
_SOURCE = _text("source", "`file:line`, where the program has it")
_STEP = _integer("step", "The capture's own step number where it has one, else counted from 0")
_IN_STEP = _integer("step", "Missing outside the steps", optional=True)
_COUNT = _integer("count", "Executions; on GPU, kernels")
_BUSY = _us("busy", "While at least one op ran, other than one that waits for the host")
_SERIES = _text("series", "The kind of step, such as `train` or `decode`")
_START = _us("start", "From the start of the earliest capture")
_SHARE = Column("share", "share", "Of all op self time on the selected cores and steps")
_PER_STEP = _us(
    "per_step", "Mean per core and step of the main series; NaN without a complete step"
)
_PER_STEP_SHARE = Column("per_step_share", "share", "`per_step_us`, of that of all ops")
_EFFICIENCY = (
    Column("flops_per_s", "FLOP/s", "Per core, over the ops whose cost is known"),
    Column("bytes_per_s", "B/s", "Bytes accessed in any memory, likewise"),
    Column("peak_flops_share", "share", "Of the core's peak FLOP/s for the ops' types, likewise"),
    Column("peak_bandwidth_share", "share", "HBM traffic, of the core's peak HBM bandwidth"),
    _text("bound", "`compute` or `memory`, whichever is nearer its peak; missing if unknown"),
)


def _floors(time: str) -> tuple[Column, ...]:
    return (
        _us("floor", f"The part of `{time}` that FLOPs and bytes need at peak; NaN if unknown"),
        _us("above_floor", f"The rest of `{time}`, in the ops that have a floor"),
        _us("floor_per_step", "The same part of `per_step_us`"),
        _us("above_floor_per_step", "The same rest of `per_step_us`"),
        Column("flops_per_step", "FLOP", "Of the same core and step as `per_step_us`"),
        Column("past_peak", "flag", "An op ran faster than a peak allows, so that share omits it"),
    )


_PEAK_SHARE = Column("peak_share", "share", "Of the program's peak")
_KIND_NAMES = (
    *("parameter", "optimizer-state", "input", "argument", "output", "constant"),
    *("activation", "gradient", "temporary"),
)
_PHASE_NAMES = ("forward", "backward", "recompute", "other")

TABLES = {
    "modules": Table(
        "module, ancestors and `(unscoped)` included, in tree order with the heaviest first",
        (
            _MODULE,
            _DEPTH,
            _us("self", "Self time of the module's own ops"),
            _us("total", "The same with submodules, as in all columns without `self`"),
            *(_us(phase, f"Time in phase `{phase}`") for phase in _PHASE_NAMES),
            _PER_STEP,
            _SHARE,
            _us("compute", "Time outside collectives and waits for the host"),
            _us("communication", "Time in collectives"),
            *_EFFICIENCY,
            _us("self_per_step", "`per_step_us` without submodules"),
            _PER_STEP_SHARE,
            *(_us(f"{p}_per_step", f"The part of `per_step_us` in `{p}`") for p in _PHASE_NAMES),
            _us("communication_per_step", "The part of `per_step_us` in collectives"),
            _us("host_wait", "Time in ops that only wait for the host, such as `infeed`"),
            *_floors("total_us"),
            Column("cost_coverage", "share", "Of `total_us`, in ops whose cost is known"),
        ),
    ),
    "ops": Table(
        "op of a program, by self time",
        (
            _PROGRAM,
            _OP,
            _CATEGORY,
            _text("name", "The op's name as the capture has it"),
            _MODULE,
            _PHASE,
            _COUNT,
            _us("self", "Without the ops nested inside"),
            _us("total", "With them"),
            _PER_STEP,
            _SHARE,
            _text("source", "`file:line`, where the capture has it"),
            Column(
                "inferred",
                "flag",
                "The module is from its members, its partner or a command buffer",
            ),
            Column("shared", "flag", "Its members come from several modules"),
            Column("flops", "FLOP", "Per execution on one core; NaN if unknown"),
            Column("bytes", "B", "Accessed per execution on one core; NaN if unknown"),
            *_EFFICIENCY,
            _PER_STEP_SHARE,
            _us("mean", "Self time of one execution"),
            _text(
                "shape", "Of its result; missing without HLO, or once the capture's file is gone"
            ),
            _text("kind", "What it does, such as `matmul` or `all-reduce`; missing likewise"),
            *_floors("self_us"),
            _text("cost_source", "`capture` or `computed` from the program; missing if unknown"),
        ),
    ),
    "members": Table(
        "instruction inside a fusion, a call or an async op that ran, other than a parameter",
        (
            _PROGRAM,
            _text("op", "The op that it is part of"),
            _text("member", "Its own instruction name"),
            _OPCODE,
            _SHAPE,
            _MODULE,
            _PHASE,
            _SOURCE,
        ),
        rescans=True,
    ),
    "lines": Table(
        "line of the user's code, by self time; ops without one are left out",
        (
            _text("source", "`file:line`"),
            _text("function", "The function that holds the line, where the capture names it"),
            _us("self", "Of its ops"),
            _PER_STEP,
            _SHARE,
            _PER_STEP_SHARE,
            _integer("ops", "How many distinct ops it has"),
        ),
    ),
    "programs": Table(
        "program",
        (
            _PROGRAM,
            _integer("count", "Launches"),
            _us("total", "From start to end of each launch; op time where launches are unknown"),
            _us("p50", "Median launch"),
            _us("p99", "99th percentile launch"),
            _us("op", "Self time of its selected ops"),
            _integer("peak_bytes", "The most that is live at once on one device", optional=True),
            _integer("allocated_bytes", "The same with the gaps between buffers", optional=True),
        ),
    ),
    "cores": Table(
        "core that ran an op",
        (
            _CORE,
            _HOST,
            _text("kind", "`tpu`, `gpu`, `cpu` or `unknown`"),
            _BUSY,
            _us("idle", "The rest of the window"),
            _us("window", "From its first op to its last, without what was dropped in between"),
            _us("lost", "Where the profiler dropped events; NaN if it does not say for how long"),
            _us("compute", "Self time of compute ops, summed even where they overlap"),
            _us("communication", "Self time of collectives, likewise"),
            _us("exposed", "The part of `busy_us` in collectives, with no compute beside them"),
            _integer("launches", "Program launches"),
            _integer("steps", "Complete steps"),
            Column("computed", "flag", "False if it only copied, and so does not count as found"),
            _text("device", "The model, where the capture names it"),
            _text("plane", "Where it is in its capture"),
            _text("capture", "The capture's file"),
            _us(
                "busy_compute", "`busy_us` without `exposed_us`: compute as it passes on the clock"
            ),
            Column("busy_share", "share", "`busy_us`, of `window_us`"),
        ),
    ),
    "series": Table(
        "kind of step, the main one first; times are per core and step",
        (
            _SERIES,
            _integer("count", "Its steps"),
            _us("mean", "Mean period; NaN without one, as are the next two"),
            _us("p50", "Median period"),
            _us("p99", "99th percentile period"),
            _us("busy", "Device time in the mean step"),
            Column("share", "share", "Of the device time in the steps of all series"),
            _integer("complete", "Its complete steps"),
            _text("found_by", "`markers`, `device`, `annotation` or `repetition`"),
        ),
    ),
    "steps": Table(
        "step; times are means over the cores that have it",
        (
            _STEP,
            _us(
                "period", "From its start to that of the next work, of any series; NaN for the last"
            ),
            _BUSY,
            _us("idle", "The rest of the period"),
            Column("complete", "flag", "No core has it cut off or with dropped events"),
            _START,
            _us("compute", "Busy time that is not `communication_us`"),
            _us("communication", "In collectives, with no compute beside them"),
            _integer("cores", "How many cores have it"),
            _SERIES,
            _integer("marker", "The number on its step marker, which can repeat", optional=True),
        ),
    ),
    "collectives": Table(
        "collective op; an async pair is one row, named by its start",
        (
            _OP,
            _text("kind", "`all-reduce`, `all-gather`, `send`, ..."),
            _MODULE,
            _us(
                "exposed", "With no compute beside it; of overlapping collectives, the first counts"
            ),
            _us("wait", "Beyond the time of the group's last core; NaN without two of a group"),
            _us("transfer", "Its time on the core without `wait_us`"),
            _us("overlapped", "In flight while the core did other work"),
            _PROGRAM,
            _PHASE,
            _COUNT,
            _integer("bytes", "That one device puts in per execution", optional=True),
            _integer("group_size", "Devices per replica group", optional=True),
            Column("bytes_per_s", "B/s", "Bus bandwidth of one device; at least this if async"),
            _text("groups", "Their pattern, such as `2 of 4, stride 2`; missing if unknown"),
            _text("link", "`slice`, or `cross-slice` for traffic between slices"),
            Column(
                "traffic_bytes", "B", "That all selected devices sent in all; 0 for a send's recv"
            ),
        ),
    ),
    "idle": Table(
        "cause",
        (
            _text("cause", "What the host was doing, or the user's annotation or function"),
            _us("idle", "Summed over cores"),
            _text(
                "kind",
                "`annotation`, `python`, `compile`, `transfer`, `dispatch`, `infeed`, `device` or "
                "`unexplained`",
            ),
            _PER_STEP,
            Column("share", "share", "Of all idle time"),
        ),
    ),
    "memory": Table(
        "program and module, ancestors and `(unscoped)` included; bytes are those of one device "
        "at the program's peak",
        (
            *(_PROGRAM, _MODULE, _DEPTH),
            _integer("self_bytes", "In the module's own buffers"),
            _integer("total_bytes", "The same with submodules, as in all further columns"),
            _PEAK_SHARE,
            _integer("padding_bytes", "The part that only fills a TPU's tiles"),
            *(
                _integer(f"{kind.replace('-', '_')}_bytes", f"The part of kind `{kind}`")
                for kind in _KIND_NAMES
            ),
        ),
        rescans=True,
    ),
    "buffers": Table(
        "buffer that is live at its program's peak, the largest first",
        (
            _PROGRAM,
            _text("op", "The instruction that computes it"),
            _MODULE,
            _PHASE,
            _text("kind", "One of " + ", ".join(f"`{kind}`" for kind in _KIND_NAMES)),
            _text("shape", "On one device"),
            _integer("bytes", "On one device"),
            _integer("padding_bytes", "The part that only fills a TPU's tiles"),
            _text("source", "`file:line` that computes it, or that reads an argument"),
            _PEAK_SHARE,
            _text("path", "In the pytree, of the argument that it is, copies or replaces"),
            Column("inferred", "flag", "The module is not from its instruction's own name"),
        ),
        rescans=True,
    ),
    "device_memory": Table(
        "core whose memory the capture describes",
        (
            _CORE,
            _HOST,
            _integer("peak_bytes", "The most in use at an allocation event", optional=True),
            _integer("capacity_bytes", "Of its allocator, else of the GPU", optional=True),
            _text("program", "The one with the largest peak that ran there"),
            _integer("program_bytes", "That program's peak", optional=True),
            _integer("other_bytes", "`peak_bytes` less `program_bytes`", optional=True),
        ),
        rescans=True,
    ),
    "findings": Table(
        "finding, errors first",
        (
            _text("code", "See the page on findings"),
            _text("severity", "`error` or `warning`"),
            _text("message", "What is wrong, with numbers"),
            _text("remedy", "What to do"),
        ),
    ),
    "advice": Table(
        "piece of advice, the largest saving first",
        (
            _text("code", "See the page on advice"),
            _text("module", "With `*` for the number of a repeated layer; missing if it has none"),
            _SOURCE,
            _us("saving", "Per core and step, else in total; NaN if it saves only memory"),
            _integer("saving_bytes", "Per device", optional=True),
            _text("message", "The evidence, with numbers"),
            _text("remedy", "What to do"),
            Column("saving_share", "share", "`saving_us` as a share of the mean step"),
            _text("saving_kind", "`estimate` or `upper bound`"),
            _integer("op_count", "The ops that it is about"),
            _text("program", "Of the costliest of those"),
            _text("op", "The costliest of those"),
        ),
        rescans=True,
    ),
    "core_modules": Table(
        "core and module",
        (
            _CORE,
            _MODULE,
            _DEPTH,
            _us("total", "With submodules"),
            _PER_STEP,
            _us("communication", "The part of `total_us` in collectives"),
            _us("compute", "The part of `total_us` in compute ops"),
            _us("compute_per_step", "The same of `per_step_us`"),
            _us("self_compute", "`compute_us` without submodules"),
            _us("self_compute_per_step", "`compute_per_step_us` without submodules"),
        ),
    ),
    "step_modules": Table(
        "step and module that ran in it; times are means over the cores that have the step",
        (_STEP, _MODULE, _DEPTH, _us("self", "Without submodules"), _us("total", "With them")),
        rescans=True,
    ),
    "sparse_ops": Table(
        "op on the SparseCores, which run beside the cores and count in no other table",
        (_PROGRAM, _OP, _CATEGORY, _MODULE, _PHASE, _COUNT, _us("self", "Summed over SparseCores")),
    ),
    "threads": Table(
        "host thread",
        (
            _HOST,
            _text("thread", "Its name"),
            _text("last_event", "The last event that ended on it, Python frames aside"),
            _us("last", "When that was, from the start of the earliest capture"),
            _us("silence", "From then to the end of the capture; NaN if that is not recorded"),
        ),
    ),
    "events": Table(
        "execution of an op, by core and start",
        (
            *(_CORE, _PROGRAM, _OP, _MODULE, _PHASE, _IN_STEP, _START),
            _us("duration", "On TPU by the device's own clock, as in all other tables"),
            _us("self", "Without the ops nested inside"),
            _us("end", "On the timeline; on TPU it can differ from start plus duration"),
        ),
        rescans=True,
    ),
    "tracks": Table(
        "span on a name-scope track",
        (
            *(_CORE, _DEPTH, _MODULE, _START),
            _us("duration", "From its first op's start to its last op's end"),
            _PHASE,
            _IN_STEP,
            _integer("ops", "Op executions under it"),
        ),
        rescans=True,
    ),
    "annotations": Table(
        "span on the host: steps, annotations, compiles, transfers and dispatch",
        (
            _HOST,
            _text("thread", "Its name"),
            _text("name", "The event's name"),
            _text("kind", "`step`, `annotation`, `compile`, `transfer` or `dispatch`"),
            _DEPTH,
            _START,
            _us("duration", "Its length"),
        ),
        rescans=True,
    ),
}

OP_PARTS = Table(
    "instruction in the report on one op",
    (
        _text("relation", "`op` for the op itself, `member`, `operand` or `user`"),
        *(_PROGRAM, _OP, _OPCODE),
        _text("kind", "What it does, as in the table `ops`"),
        *(_SHAPE, _MODULE, _PHASE, _SOURCE),
        _us("time", "Self time per core and step, or in total without steps; NaN if it has none"),
    ),
)

CHANGES = Table(
    "difference between the programs of two traces: programs and arguments, then the weightiest ops",
    (
        _MODULE,
        _text("change", "`added`, `removed`, `dtype`, `shape`, `repeats`, `setting` or `moved`"),
        _text(
            "opcode", "As in HLO; `parameter` for an argument, and `program` for a whole program"
        ),
        _text("old", "The result and operands, or whatever else changed; missing if added"),
        _text("new", "The same afterwards; missing if removed"),
        _us("delta", "The module's `delta_us` in `diff`, alike in all its rows; NaN without times"),
        _us("self_delta", "The same without submodules"),
        _integer("ops", "How many ops changed in this way; one in a loop counts once"),
        _text("kind", "Such as `matmul`, `elementwise`, `collective`, `argument` or `program`"),
        _PHASE,
        _text("program", "Its name, which is the new one if it was renamed"),
        _text("argument", "Its path in the pytree, or its position; missing for an op"),
        _text("source", "The user's `file:line` of the largest of these ops"),
        Column("delta_flops", "FLOP", "New less old, in one call of the program on one device"),
        Column(
            "delta_bytes",
            "B",
            "Likewise: what a collective sends, an argument holds, or an op would read and write "
            "if it were not fused",
        ),
    ),
)
DIFF = Table(
    "module of either trace, by the change of its self time; times are per core",
    (
        _MODULE,
        _us("old", "With submodules; 0 if the module is new"),
        _us("new", "With submodules; 0 if the module is gone"),
        _us("delta", "New less old"),
        _us("self_delta", "The same without submodules"),
        *(_us(f"{phase}_delta", f"The part of `delta_us` in `{phase}`") for phase in _PHASE_NAMES),
        _us("noise", "How large `delta_us` can be by step-to-step spread alone; NaN if unknown"),
        _text(
            "status",
            "`added`, `removed`, `slower`, `faster` or `unchanged` (within noise): by `delta_us`, "
            "or by `self_delta_us` if only that passes its noise",
        ),
        _text("basis", "`step`, or `capture` if a trace has no complete step"),
        _DEPTH,
        _us("self_noise", "`noise_us` for `self_delta_us`"),
    ),
)

MEMORY_DIFF = Table(
    "module at the peak of either trace's largest program, by the change of its own bytes",
    (
        _MODULE,
        _DEPTH,
        _integer("old_bytes", "With submodules; 0 if the module held nothing"),
        _integer("new_bytes", "Likewise"),
        _integer("delta_bytes", "New less old"),
        _integer("self_delta_bytes", "The same without submodules"),
    ),
)
