"""The tables that divide time among the parts of the model and of the program."""

from __future__ import annotations

from xtrace.base.tables import columns as common
from xtrace.base.tables.columns import PHASE_NAMES, Column, Table, flag, integer, share, text, us

MODULES = Table(
    "module, including its ancestors and `(unscoped)`, in tree order with the heaviest first, "
    "by `per_step_us` where that is known. Figures include submodules unless their name has `self`",
    (
        common.MODULE,
        common.DEPTH,
        us("self", "Self time of the module's own ops"),
        us("total", "Self time of its ops and those of its submodules"),
        *(us(phase, f"Time in phase `{phase}`") for phase in PHASE_NAMES),
        common.PER_STEP,
        common.SHARE,
        us("compute", "Time outside collectives and waits for the host"),
        us("communication", "Time in collectives"),
        *common.EFFICIENCY,
        us("self_per_step", "`self_us` per core and step"),
        common.PER_STEP_SHARE,
        *(us(f"{phase}_per_step", f"`{phase}_us` per core and step") for phase in PHASE_NAMES),
        us("communication_per_step", "`communication_us` per core and step"),
        us("host_wait", "Time in ops that only wait for the host, such as `infeed`"),
        *common.FLOORS,
        share("cost_coverage", "The share of its time that its rates cover"),
    ),
)

OPS = Table(
    "op of a program, the largest self time first",
    (
        common.PROGRAM,
        common.OP,
        common.CATEGORY,
        text("name", "The op's name with its scopes, as the capture has it"),
        common.MODULE,
        common.PHASE,
        common.COUNT,
        us("self", "Time without the ops nested inside"),
        us("total", "Time with the ops nested inside"),
        common.PER_STEP,
        common.SHARE,
        common.SOURCE,
        flag("inferred", "The module was not taken from the op's own name"),
        flag("shared", "The op's members come from several modules"),
        Column("flops", "FLOP", "FLOPs of one execution on one core"),
        Column("bytes", "B", "Bytes accessed by one execution on one core"),
        *common.EFFICIENCY,
        common.PER_STEP_SHARE,
        us("mean", "Self time of one execution"),
        common.SHAPE,
        text("kind", "What the op does, such as `matmul` or `all-reduce`"),
        *common.FLOORS,
        text("cost_source", "`capture` if the capture states the cost, or `computed`"),
    ),
)

MEMBERS = Table(
    "instruction inside a fusion, a call or an async op that ran, other than a parameter",
    (
        common.PROGRAM,
        text("op", "The op that it is part of"),
        text("member", "Its own instruction name"),
        *(common.OPCODE, common.SHAPE, common.MODULE, common.PHASE, common.SOURCE),
    ),
)

STAGES = Table(
    "stage or named scope inside a Pallas kernel on a TPU, in tree order with the heaviest first. "
    "Here a launch is one execution of the kernel on one core",
    (
        *(common.PROGRAM, common.OP),
        text("stage", "Such as `ep_wait_in`, or the name of a scope"),
        us("per_launch", "Mean time in one launch, with the stages inside it"),
        us("self_per_launch", "The same without those"),
        share("kernel_share", "`per_launch_us` as a share of the launch"),
        common.PER_STEP,
        Column("runs_per_launch", "number", "How often it runs in one launch"),
        text("parent", "The path of the stages around it"),
        common.DEPTH,
        flag("waits", "Its name says that it waits, and it lies in no other such stage"),
        common.MODULE,
    ),
)

OP_PARTS = Table(
    "instruction in the report on one op",
    (
        text("relation", "`op` for the op itself, `member`, `operand` or `user`"),
        *(common.PROGRAM, common.OP, common.OPCODE),
        text("kind", "What it does, as in the table `ops`"),
        *(common.SHAPE, common.MODULE, common.PHASE, common.SOURCE),
        us("time", "Self time per core and step, or in total if there is no complete step"),
    ),
)

LINES = Table(
    "line of the user's code, the largest self time first. Ops without a line are left out",
    (
        common.SOURCE,
        text("function", "The function that holds the line"),
        us("self", "Self time of the line's ops"),
        *(common.PER_STEP, common.SHARE, common.PER_STEP_SHARE),
        integer("ops", "The number of distinct ops"),
    ),
)

PROGRAMS = Table(
    "program",
    (
        common.PROGRAM,
        integer("count", "The number of launches"),
        us("total", "The length of all launches, or op time where launches are unknown"),
        us("p50", "The median length of the launches that the capture holds whole"),
        us("p99", "Its 99th percentile"),
        us("op", "Self time of the selected ops"),
        integer("peak_bytes", "The most bytes live at once on one device", optional=True),
        integer("allocated_bytes", "The peak with the gaps between buffers", optional=True),
    ),
)

COLLECTIVES = Table(
    "collective op. An async pair is one row, named after its start",
    (
        common.OP,
        text("kind", "Such as `all-reduce`, `all-gather` or `send`"),
        common.MODULE,
        us("exposed", "Time with no compute beside it"),
        us("wait", "Time spent waiting for the group's last core"),
        us("transfer", "Time on the core without `wait_us`"),
        us("overlapped", "Time in flight while the core did other work"),
        *(common.PROGRAM, common.PHASE, common.COUNT),
        integer("bytes", "Bytes that one device puts in per execution", optional=True),
        integer("group_size", "Devices per replica group", optional=True),
        Column("bytes_per_s", "B/s", "Bus bandwidth of one device; a lower bound if async"),
        text("groups", "The pattern of the groups, such as `2 of 4, stride 2`"),
        text("link", "`slice`, or `cross-slice` for traffic between slices"),
        Column("traffic_bytes", "B", "Bytes sent by all selected devices in all executions"),
        text("axis", "The mesh axes that it runs along, where the program has their names"),
    ),
)

CORE_MODULES = Table(
    "core and module",
    (
        *(common.CORE, common.MODULE, common.DEPTH),
        us("total", "Time with submodules"),
        common.PER_STEP,
        us("communication", "The part of `total_us` in collectives"),
        us("compute", "The part of `total_us` in compute ops"),
        us("compute_per_step", "`compute_us` per step"),
        us("self_compute", "`compute_us` without submodules"),
        us("self_compute_per_step", "`self_compute_us` per step"),
    ),
)

STEP_MODULES = Table(
    "step and module that ran in it. Times are means over the cores that have the step",
    (
        *(common.STEP, common.MODULE, common.DEPTH),
        us("self", "Time without submodules"),
        us("total", "Time with submodules"),
    ),
    rescans=True,
)

SPARSE_OPS = Table(
    "op on the SparseCores, which run beside the cores and count in no other table",
    (
        *(common.PROGRAM, common.OP, common.CATEGORY, common.MODULE, common.PHASE, common.COUNT),
        us("self", "Self time, summed over SparseCores"),
    ),
)
