"""Recognises communication by opcode and category. Instruction names mislead: `fusion.635`."""

from __future__ import annotations

import re
from typing import Any

from xtrace.backends.model import Collective
from xtrace.readers import hlo_groups, hlo_shapes
from xtrace.readers.hlo import HloProgram
from xtrace.readers.messages import text

_OPCODE = re.compile(
    r"(all-reduce|all-gather|reduce-scatter|all-to-all|ragged-all-to-all|collective-permute"
    r"|collective-broadcast|send|recv)(-start|-update|-done)?$"
)
_CATEGORIES = {
    "all-reduce fusion": "all-reduce",
    "all-gather fusion": "all-gather",
    "all-reduce-scatter fusion": "reduce-scatter",
}
# The one name that is trusted: the TPU compiler gives it to the two ends of a fused collective,
# whose opcode and category say only "fusion".
_FUSED_END = re.compile(r"async-collective-(start|done)\b")
_LIBRARY_KERNEL = re.compile(r"\b[nr]ccl\w*?Kernel_?(AllReduce|AllGather|ReduceScatter)?")
_LIBRARY_KINDS = {
    "AllReduce": "all-reduce",
    "AllGather": "all-gather",
    "ReduceScatter": "reduce-scatter",
}
_CHANNEL = re.compile(r"channel_id=(\d{1,18})")
_OPERANDS_END = re.compile(r"\)(, [a-z_]+=|$)")


def from_text(op: str, opcode: str, category: str, result: str, rest: str) -> Collective | None:
    """`result` and `rest` are the HLO text before and after the opcode."""
    if found := _OPCODE.match(opcode) or _OPCODE.match(category):
        kind, is_done = found[1], found[2] == "-done"
    elif category in _CATEGORIES:
        kind, is_done = _CATEGORIES[category], False
    elif category == "custom fusion" and (found := _FUSED_END.match(op)):
        return Collective("async-collective", is_done=found[1] == "done")
    else:
        return None
    if "is_host_transfer=true" in rest or category.startswith("host "):
        return None
    channel = _CHANNEL.search(rest)
    size = hlo_shapes.text_bytes(_OPERANDS_END.split(rest, 1)[0])
    if size is None and opcode in ("all-reduce", "all-to-all", "collective-permute"):
        size = hlo_shapes.text_bytes(result)
    groups = hlo_groups.from_text(rest)
    return Collective(kind, is_done, groups, int(channel[1]) if channel else None, size)


def from_hlo(program: HloProgram, instruction: Any) -> Collective | None:
    opcode = text(instruction.opcode)
    is_done = opcode.endswith("-done")
    if opcode == "async-done":
        instruction = program.producer(instruction) or instruction
    candidates = [instruction]
    if instruction.opcode == b"async-start":
        candidates += program.members(instruction)
    for candidate in candidates:
        if (found := _OPCODE.match(text(candidate.opcode))) and not candidate.is_host_transfer:
            size = sum(hlo_shapes.shape_bytes(o.shape) for o in program.operands(instruction))
            groups = hlo_groups.from_proto(candidate)
            return Collective(found[1], is_done, groups, candidate.channel_id or None, size or None)
    return None


def from_kernel(kernel: str) -> Collective | None:
    """For GPU work without HLO, the communication library's kernel tells."""
    found = _LIBRARY_KERNEL.search(kernel[:200])
    return Collective(_LIBRARY_KINDS.get(found[1], "collective")) if found else None
