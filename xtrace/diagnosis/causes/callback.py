"""A callback into Python, such as a debug print, with the gathering of its operands."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from xtrace.base.arrays import PS_PER_US, Floats, Ints, group_rows
from xtrace.base.byte_sizes import size_text
from xtrace.base.wording import duration
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpGroup, OpProfile
from xtrace.diagnosis.causes.peak import LEAST_BYTES
from xtrace.diagnosis.causes.reading import rows_of
from xtrace.hlo.buffers.flow import Value, flow_of
from xtrace.hlo.collectives import start_of
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.program import Program

# On a TPU the sends and recvs have these names too.
_PRIMITIVE = re.compile(r"/(debug_print|debug_callback|pure_callback|io_callback)\b[^/]*$")
_CALLS = {
    "debug_print": "jax.debug.print",
    "debug_callback": "jax.debug.callback or print",
    "pure_callback": "jax.pure_callback",
    "io_callback": "io_callback",
}
_LEAST_SHARE = 0.05


def callback(profile: OpProfile) -> Iterator[Advice]:
    ops, view = profile.ops, profile.view
    is_named = ops.name.where(lambda name: "callback" in name or "debug_print" in name)
    if not is_named.any():
        return
    rows = np.flatnonzero(is_named & ops.name.where(_PRIMITIVE.search) & view.is_listed)
    # A TPU's wait for the host is idle time, and so no part of `op_us`.
    time_us = np.where(ops.waits_for_host, np.nan_to_num(view.op_time) / PS_PER_US, profile.op_us)
    gathers = _gathers(profile)
    for own in group_rows(ops.source.take(rows).codes):
        source = ops.source[rows[own[0]]]
        feeding = [row for row, fed in gathers.items() if fed == source]
        group = profile.group(np.union1d(rows[own], rows_of(feeding)), time_us)
        if piece := _advice(profile, group._replace(source=source), rows[own], time_us):
            yield piece


def feeds_only_callbacks(program: Program, op: Instruction) -> Instruction | None:
    """One of those callbacks, if nothing else reads the op's result."""
    found = None
    for reader in flow_of(program).readers(Value(op), in_fusions=False):
        if not _PRIMITIVE.search(reader.label.op_name):
            return None
        found = reader
    return found


def _gathers(profile: OpProfile) -> dict[int, str]:
    """The line of the callback that each one feeds. It may have the name of its operand."""
    is_gather = profile.ops.collective.where(lambda own: own and own.kind == "all-gather")
    rows = np.flatnonzero(is_gather & profile.view.is_listed).tolist()
    by_op = {op: row for row in rows if (op := profile.instruction(row))}
    found = {}
    for op, row in by_op.items():
        if (program := profile.program(row)) and (fed := feeds_only_callbacks(program, op)):
            found[row] = found[by_op.get(start_of(op) or op, row)] = fed.source
    return found


def _advice(profile: OpProfile, group: OpGroup, own: Ints, time_us: Floats) -> Advice | None:
    ops, step = profile.ops, profile.step
    gathers = [r for r in group.ops if (c := ops.collective[r]) and c.kind == "all-gather"]
    arrays = (a for r in gathers if (op := profile.instruction(r)) for a in op.shape.arrays())
    gathered = max(arrays, key=lambda array: array.bytes, default=None)
    places = [ops.name[row] for row in own.tolist()]
    is_in_loop = any("while/body" in place for place in places)
    if profile.has_times:
        matters = step is not None and group.weight >= _LEAST_SHARE * step.length_us
    else:
        is_rare = all("/cond/" in place for place in places)  # such as a check that never fails
        matters = not is_rare and (is_in_loop or bool(gathered and gathered.bytes >= LEAST_BYTES))
    if not matters:
        return None
    primitive = next(found[1] for found in map(_PRIMITIVE.search, places) if found)
    message = f"{_CALLS[primitive]} stops the program to call Python"
    message += " in each turn of a loop" if is_in_loop else ""
    gather_us = float(time_us[rows_of(gathers)].sum())
    if profile.has_times:
        message += f", which takes {duration(group.weight - gather_us)}"
    if gathered:
        message += f". All of {gathered.text()}, {size_text(gathered.bytes)}, is gathered for it"
        message += f" first, in {duration(gather_us)}" if profile.has_times else " first"
    return Advice(
        "callback",
        f"{message}.",
        _remedy(primitive, is_in_loop, bool(gathered)),
        group.module,
        group.source,
        group.weight if profile.has_times else np.nan,
        is_upper_bound=not primitive.startswith("debug"),
        evidence={"gathered_bytes": gathered.bytes if gathered else 0},
        ops=group.ops,
    )


def _remedy(primitive: str, is_in_loop: bool, is_gathered: bool) -> str:
    if primitive == "pure_callback":
        remedy = "Compute this with JAX's own ops"
        if is_gathered:
            return f"{remedy}, or call it for each shard under jax.shard_map."
        return f"{remedy}, or call it once for all turns." if is_in_loop else f"{remedy}."
    if is_in_loop:
        return "Remove it, call it only in some turns under lax.cond, or return the values instead."
    if is_gathered:
        return "Remove it, or give it a small summary of the array, such as its mean."
    return "Remove it, or return the values and handle them outside jit, in some steps only."
