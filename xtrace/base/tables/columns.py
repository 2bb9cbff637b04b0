"""What a table and a column are, and the columns that several tables have in common."""

from __future__ import annotations

from typing import NamedTuple


class Column(NamedTuple):
    name: str
    unit: str  # "us", "share", "FLOP/s", ..., or "text", "integer" or "flag"
    meaning: str
    optional: bool = False  # an integer that can be unknown


class Table(NamedTuple):
    row: str  # completes "One row per ..."
    columns: tuple[Column, ...]
    rescans: bool = False


def us(name: str, meaning: str) -> Column:
    return Column(f"{name}_us", "us", meaning)


def text(name: str, meaning: str) -> Column:
    return Column(name, "text", meaning)


def integer(name: str, meaning: str, optional: bool = False) -> Column:
    return Column(name, "integer", meaning, optional)


def share(name: str, meaning: str) -> Column:
    return Column(name, "share", meaning)


def flag(name: str, meaning: str) -> Column:
    return Column(name, "flag", meaning)


PHASE_NAMES = ("forward", "backward", "recompute", "other")

CORE = integer("core", "The core's global id; without those, cores are numbered host by host")
HOST = text("host", "The host's name, or else that of the capture's file")
MODULE = text("module", "The path in the model, or `(unscoped)`")
DEPTH = integer("depth", "The level of nesting, where 0 is the outermost")
PROGRAM = text("program", "`name(id)`, or `(none)` for GPU work outside XLA")
OP = text("op", "The instruction's name")
CATEGORY = text("category", "The op's category, such as `convolution fusion`")
PHASE = text("phase", "`forward`, `backward`, `recompute` or `other`")
OPCODE = text("opcode", "The HLO operation, such as `dot`")
SHAPE = text("shape", "The result's shape, such as `bf16[8,512,4096]`")
SOURCE = text("source", "The `file:line` in the user's code, where it is known")
SERIES = text("series", "The kind of step, such as `train` or `decode`")
STEP = integer("step", "The capture's own step number, or else a count from 0")
COUNT = integer("count", "The number of executions, each of which may be several kernels on a GPU")
START = us("start", "The time since the earliest capture began")
BUSY = us("busy", "Time in which an op ran, other than one that waits for the host")
SHARE = share("share", "The share of all ops' time on the selected cores and steps")
PER_STEP = us(
    "per_step", "Mean time per core and step of the main series; unknown without a complete step"
)
PER_STEP_SHARE = share("per_step_share", "The share of all ops' `per_step_us`")
EFFICIENCY = (
    Column("flops_per_s", "FLOP/s", "One core's rate in the ops whose cost is known"),
    Column("bytes_per_s", "B/s", "The rate at which those ops access any memory"),
    share("peak_flops_share", "`flops_per_s` as a share of the core's peak for the ops' types"),
    share("peak_bandwidth_share", "HBM traffic as a share of the core's peak HBM bandwidth"),
    text("bound", "`compute` or `memory`, whichever is nearer its peak"),
)
FLOORS = (
    us("floor", "The part of an op's self time, or a module's total, that is needed at peak"),
    us("above_floor", "The rest of that time, in the ops that have a floor"),
    us("floor_per_step", "`floor_us` per core and step"),
    us("above_floor_per_step", "`above_floor_us` per core and step"),
    Column("flops_per_step", "FLOP", "FLOPs per core and step"),
    flag("past_peak", "An op ran faster than a peak allows, and is left out of that share"),
)

# The docs describe these once.
COMMON = (
    *(CORE, HOST, MODULE, DEPTH, PROGRAM, OP, CATEGORY, PHASE, OPCODE, SHAPE, SOURCE, SERIES),
    *(STEP, COUNT, START, BUSY, SHARE, PER_STEP, PER_STEP_SHARE, *EFFICIENCY, *FLOORS),
)
