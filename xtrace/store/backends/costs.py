"""Gives ops the cost that the capture does not state."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter, itemgetter

import numpy as np

from xtrace.base import intervals
from xtrace.base.arrays import Codes, distinct, flags, ints, sum_by
from xtrace.base.intervals import Spans
from xtrace.base.memo import remembered
from xtrace.hlo.collectives import ASYNC_ENDINGS
from xtrace.hlo.cost import Cost, Costs, pallas
from xtrace.hlo.cost.model import is_in_hbm
from xtrace.hlo.from_text import TextInstruction, opcode_in
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, Instruction
from xtrace.hlo.program import Program
from xtrace.hlo.shapes import dtype_bits
from xtrace.hlo.store import Programs
from xtrace.store.backends.model import Op, Timeline
from xtrace.store.backends.ragged import masked_share

_ON_ONE_CORE = ".in_megacore_fusion"
_NARROW_TYPE = re.compile(r"\b([su][48]|f[48]e\w{1,12})\[")


def from_programs(
    programs: Programs, ops: Iterable[tuple[ProgramKey, str]], is_megacore: bool
) -> Iterator[Cost | None]:
    """For each op, by its program and name, the cost of one execution on one core."""
    costs = Costs()
    for key, own in groupby(ops, itemgetter(0)):
        program = programs.get(key.hlo_id)
        known = _known_costs(program) if program else {}
        for _, name in own:
            if name not in known:
                instruction = program.instruction(name) if program else None
                cost = _of_event(costs, instruction) if instruction else None
                if program and instruction and cost and cost.matmul_flops:
                    masked = cost.matmul_flops * masked_share(program, instruction)
                    cost = cost._replace(masked_flops=masked)
                known[name] = cost
            cost = known[name]
            yield cost.times(_share(name, is_megacore)) if cost and is_megacore else cost


@remembered
def _known_costs(program: Program) -> dict[str, Cost | None]:
    """By op name. The hosts of a job share their programs, and so these."""
    return {}


def with_text(op: Op, text: str, knows_memories: bool, is_megacore: bool) -> Op:
    """Add what a TPU op's line of HLO tells: a cost if it has none, else what is not in HBM."""
    if op.bytes and not knows_memories and "S(" in text:
        instruction = TextInstruction(text)
        shapes = [instruction.shape, *(operand.shape for operand in instruction.operands)]
        on_chip = sum(a.bytes for shape in shapes for a in shape.arrays() if not is_in_hbm(a))
        return op._replace(hbm_bytes=max(op.bytes - on_chip * _share(op.op, is_megacore), 0))
    if op.flops is not None or op.bytes is not None or op.collective or op.waits_for_host:
        return op
    if opcode_in(text) in ("", "fusion"):  # whose members are not in the line
        return op
    cost = _of_event(Costs(), TextInstruction(text))
    if cost is None:
        return op
    cost = cost.times(_share(op.op, is_megacore))
    return op._replace(
        flops=None if math.isnan(cost.flops) else cost.flops,  # NaN would equal no other core's
        bytes=cost.bytes,
        hbm_bytes=cost.hbm_bytes,
        speedup=cost.speedup if opcode_in(text) == "custom-call" else op.speedup,
        has_computed_cost=True,
    )


def tpu_speedup(model_flops: int | None, flops: int | None, category: str, text: str) -> float:
    """How many times the bfloat16 peak an op can reach, which doubles as its operands halve.

    The stat `flops` is scaled to bfloat16 and `model_flops` is not. JSON has only the latter.
    """
    if model_flops and flops:
        return model_flops / flops if min(model_flops, flops) > 0 else 1
    if not category.startswith("convolution") or not _NARROW_TYPE.search(text):
        return 1
    # A fusion has other operands too, such as scales and a residual. One narrow matrix is a
    # quantized weight, which is widened to meet the activations.
    arrays = [
        array for operand in TextInstruction(text).operands for array in operand.shape.arrays()
    ]
    narrow = [a for a in arrays if len(a.dimensions) > 1 and _NARROW_TYPE.match(a.text())]
    factors = sorted(narrow, key=attrgetter("size"))[-2:]
    return 16 / max(dtype_bits(array.dtype) for array in factors) if len(factors) == 2 else 1


def _of_event(costs: Costs, instruction: Instruction) -> Cost | None:
    opcode = instruction.opcode
    if opcode.endswith(ASYNC_ENDINGS):
        return None  # the work runs between the two ends, so neither's time is its time
    # A body's ops have events of their own, unless the CPU compiler made one kernel of them.
    if (
        opcode in CONTROL_FLOW_OPCODES
        and "xla_cpu_small_call" not in instruction.frontend_attributes
    ):
        return None
    return costs.of(instruction) or pallas.from_shapes(instruction)


def _share(op: str, is_megacore: bool) -> float:
    """The two cores of a megacore chip each do half of an op."""
    return 0.5 if is_megacore and _ON_ONE_CORE not in op else 1


def count_kernels(timeline: Timeline, kernel: Codes) -> None:
    """Tell each op that runs as several kernels how many. `kernel` is each event's kind.

    An op ran as often as its longest kernel did. A library may also launch that one several
    times in a row, and an unbroken row is then one execution.
    """
    op, size = timeline.op, len(timeline.ops)
    if not len(op):
        return
    pair, first = distinct(op, kernel)
    every = Spans(ints([0]), ints([len(op)]))
    counts, _, time = intervals.tally(pair, timeline.duration, timeline.duration, len(first), every)
    by_time = np.argsort(time, kind="stable")
    main = np.zeros(size, np.int64)
    np.maximum.at(main, op[first[by_time]], np.arange(len(by_time)))
    executions, events = counts[by_time[main]], sum_by(op[first], counts, size)

    may_repeat = flags(own.category in ("custom-call", "sort") for own in timeline.ops)
    if may_repeat.any():
        begins_row = np.append(True, op[1:] != op[:-1])
        begins_row[np.searchsorted(timeline.start, timeline.launches.start)] = True
        rows = np.bincount(op[begins_row], minlength=size)
        executions = np.where(may_repeat, np.minimum(executions, rows), executions)
    for row in np.flatnonzero(events > executions).tolist():
        kernels = float(events[row] / executions[row])
        timeline.ops[row] = timeline.ops[row]._replace(kernels=kernels)
