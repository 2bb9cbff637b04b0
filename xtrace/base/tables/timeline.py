"""The tables of cores, steps and single events."""

from __future__ import annotations

from xtrace.base.tables import columns as common
from xtrace.base.tables.columns import Column, Table, flag, integer, share, text, us

_IN_STEP = integer("step", "The step that it lies in, if any", optional=True)
_THREAD = text("thread", "The thread's name")

CORES = Table(
    "core that ran an op",
    (
        common.CORE,
        common.HOST,
        text("kind", "`tpu`, `gpu`, `cpu` or `unknown`"),
        common.BUSY,
        us("idle", "The rest of the window"),
        us("window", "Time from the first op to the last, without dropped stretches"),
        us("lost", "Time in which the profiler dropped events, if it says how long"),
        us("compute", "Self time of compute ops, summed even where they overlap"),
        us("communication", "Self time of collectives, summed in the same way"),
        us("exposed", "Time in collectives with no compute beside them"),
        integer("launches", "The number of program launches"),
        integer("steps", "The number of complete steps"),
        flag("computed", "False if the core only copied, and so does not count as found"),
        text("device", "The device's model"),
        text("plane", "The core's plane in its capture"),
        text("capture", "The capture's file"),
        us("busy_compute", "`busy_us` without `exposed_us`"),
        share("busy_share", "`busy_us` as a share of `window_us`"),
    ),
)

KINDS_OF_STEP = Table(
    "kind of step, the main one first. Times are per core and step",
    (
        common.SERIES,
        integer("count", "The number of steps"),
        us("mean", "The mean period"),
        us("p50", "The median period"),
        us("p99", "Its 99th percentile"),
        us("busy", "Device time in the mean step"),
        share("share", "The share of the device time in all series' steps"),
        integer("complete", "The number of complete steps"),
        text(
            "found_by",
            "`markers`, `device`, `annotation`, `repetition`, or `launch` for a single one",
        ),
        us("p90", "The 90th percentile of the period"),
        us("gap", "The median time from a step's last op to the first of the next such step"),
        Column("tokens_per_s", "tokens/s", "With `--tokens`, the whole job's, by the mean period"),
    ),
)

STEPS = Table(
    "step. Times are means over the cores that have it",
    (
        common.STEP,
        us("period", "Time from its start until the next work starts; unknown for the last step"),
        common.BUSY,
        us("idle", "The rest of the period"),
        flag("complete", "No core has the step cut off or with dropped events"),
        common.START,
        us("compute", "`busy_us` without `communication_us`"),
        us("communication", "Time in collectives with no compute beside them"),
        integer("cores", "The number of cores that have it"),
        common.SERIES,
        integer("marker", "The number on its step marker, which can repeat", optional=True),
    ),
)

IDLE = Table(
    "cause of idle time",
    (
        text("cause", "What the host was doing, or the user's annotation or function"),
        us("idle", "Idle time with this cause"),
        text(
            "kind",
            "`annotation`, `python`, `compile`, `transfer` (from the device), `upload`, `dispatch`, "
            "`collection`, `infeed`, `device` or `unexplained`",
        ),
        common.PER_STEP,
        share("share", "The share of all idle time"),
    ),
)

THREADS = Table(
    "host thread",
    (
        common.HOST,
        _THREAD,
        text("last_event", "The last event that ended on it, other than a Python frame"),
        us("last", "When that ended, since the earliest capture began"),
        us("silence", "Time from then to the end of the capture"),
    ),
)

EVENTS = Table(
    "execution of an op, ordered by core and start",
    (
        *(common.CORE, common.PROGRAM, common.OP, common.MODULE, common.PHASE),
        *(_IN_STEP, common.START),
        us("duration", "Its length, which a TPU measures by its own clock"),
        us("self", "Its length without the ops nested inside"),
        us("end", "Its end, which on a TPU can differ from start plus duration"),
        integer("launch", "Which of its core's launches it is part of, from 0", optional=True),
        integer("turn", "The turn of its innermost loop, from 0", optional=True),
    ),
    rescans=True,
)

TRACKS = Table(
    "span on a name-scope track",
    (
        *(common.CORE, common.DEPTH, common.MODULE, common.START),
        us("duration", "Time from its first op's start to its last op's end"),
        common.PHASE,
        _IN_STEP,
        integer("ops", "The number of executions of the module's innermost ops under it"),
        integer("pass_id", "A number that only the spans of its pass have on the core"),
        us("pass", "The length of its whole pass, which each span of the pass repeats"),
        us("pass_op", "Self time of the module's ops in its whole pass, likewise repeated"),
    ),
    rescans=True,
)

ANNOTATIONS = Table(
    "span on the host",
    (
        common.HOST,
        _THREAD,
        text("name", "The event's name"),
        text("kind", "`step`, `annotation`, `compile`, `transfer` or `dispatch`"),
        common.DEPTH,
        common.START,
        us("duration", "Its length"),
    ),
    rescans=True,
)
