"""Recognises communication by opcode and category. Instruction names mislead: `fusion.635`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from xtrace.base.patterns import lazy_pattern
from xtrace.hlo import groups
from xtrace.hlo.groups import Groups
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.shapes import MOST_BYTES, Shape

_KINDS = (
    "all-reduce|all-gather|reduce-scatter|all-to-all|ragged-all-to-all|collective-permute"
    "|collective-broadcast|collective-reduce"
)
_OPCODE = lazy_pattern(rf"(?:host )?({_KINDS}|send|recv)(-start|-update|-done)?$")
_HOST_FEED = lazy_pattern(r"(infeed|outfeed)(-start|-done)?$")
ASYNC_ENDINGS = ("-start", "-update", "-done")
_CATEGORIES = {
    "all-reduce fusion": "all-reduce",
    "all-gather fusion": "all-gather",
    "all-reduce-scatter fusion": "reduce-scatter",
}
# Two kinds of name are trusted, since the TPU compiler gives them where the opcode says nothing:
# to the ends of a fused collective, and to the call that hands a collective to a SparseCore.
_FUSED_END = lazy_pattern(r"async-collective-(start|done)\b")
_OFFLOADED = lazy_pattern(rf"({_KINDS}|psum-scatter|psum|pmax|pmin|ppermute)\b")
_JAX_KINDS = {
    **dict.fromkeys(("psum", "pmax", "pmin"), "all-reduce"),
    "psum-scatter": "reduce-scatter",
    "ppermute": "collective-permute",
}
_BETWEEN_SLICES = {
    "ALL_REDUCE": "all-reduce",
    "ALL_GATHER": "all-gather",
    "REDUCE_SCATTER": "reduce-scatter",
    "ALL_TO_ALL": "all-to-all",
    "RAGGED_ALL_TO_ALL": "ragged-all-to-all",
    "BROADCAST": "collective-broadcast",
    "ONE_TO_ONE": "collective-permute",
}
_LIBRARY_KERNEL = lazy_pattern(r"\b[nr]ccl\w*?Kernel_?(AllReduce|AllGather|ReduceScatter)?")
_LIBRARY_KINDS = {
    "AllReduce": "all-reduce",
    "AllGather": "all-gather",
    "ReduceScatter": "reduce-scatter",
}
_SEEN_THROUGH = ("get-tuple-element", "async-update", "bitcast")
_COMPUTE = ("dot", "convolution", "fusion")
_MOST_LINKS = 256


class Collective(NamedTuple):
    kind: str  # the opcode without `-start` or `-done`
    is_done: bool = False
    groups: Groups | None = None
    channel: int | None = None
    bytes: int | None = None  # that one device puts in
    crosses_slices: bool = False  # then the send and the recv are one each, of the same kind


@lru_cache(maxsize=256)
def may_communicate(opcode: str, category: str) -> bool:
    """Whether an op's text is worth parsing. For most ops it is not."""
    return (
        opcode.endswith(ASYNC_ENDINGS)
        or category in _CATEGORIES
        or category == "custom fusion"
        or any(_OPCODE.match(word) or _HOST_FEED.match(word) for word in (opcode, category))
    )


def recognise(instruction: Instruction, category: str = "") -> Collective | None:
    """`category` is what a TPU capture says of the op, which can be more than its text does."""
    start = start_of(instruction)
    if start and start.opcode and (started := _recognise(start, "")):
        return started._replace(is_done=True)
    return _recognise(instruction, category)


def waits_for_host(instruction: Instruction, category: str = "") -> bool:
    """True of infeeds, outfeeds, transfers to and from the host, and the tokens made for them."""
    users = instruction.users if instruction.opcode == "after-all" else ()
    return _is_host_wait(instruction, category) or any(_is_host_wait(user, "") for user in users)


def is_fused_end(name: str) -> bool:
    return bool(_FUSED_END.match(name))


def start_of(done: Instruction) -> Instruction | None:
    """The start of the async pair that this instruction ends, if it ends one."""
    if done.opcode.endswith("-done"):
        return _producer(next(iter(done.operands), None))
    if done.opcode != "fusion" or not done.name.startswith("async-collective-done"):
        return None
    # Fusions between the two ends carry the collective forward, each with a copy of it.
    chain = _chain(done)
    link: Instruction | None = done
    for _ in range(_MOST_LINKS):
        if chain is None or link is None or link.name.startswith("async-collective-start"):
            break
        producers = dict.fromkeys(map(_producer, link.operands))
        link = next((p for p in producers if p and _chain(p) == chain), None)
    return link if link and link.name.startswith("async-collective-start") else None


def from_kernel(kernel: str) -> Collective | None:
    """For GPU work without HLO, the communication library's kernel tells."""
    found = _LIBRARY_KERNEL.search(kernel[:200])
    return Collective(_LIBRARY_KINDS.get(found[1], "collective")) if found else None


def _recognise(instruction: Instruction, category: str) -> Collective | None:
    opcode = instruction.opcode
    if found := _OPCODE.match(opcode) or _OPCODE.match(category):
        own = _described(instruction, found[1], found[2] == "-done")
        if instruction.is_host_transfer or category.startswith("host "):
            return _between_slices(instruction, own)
        return own
    if opcode in ("async-start", "call-start", "fusion-start", "custom-call-start"):
        return _wrapped(instruction, instruction.members()) or _offloaded(instruction)
    if category in _CATEGORIES:
        return _described(instruction, _CATEGORIES[category], False)
    if category == "custom fusion" or (opcode == "fusion" and instruction.fusion_kind == "kCustom"):
        return _fused(instruction)
    return None


def _described(instruction: Instruction, kind: str, is_done: bool) -> Collective:
    if is_done:
        size = None  # its operand is the start's state, not the data
    elif kind == "recv":
        size = instruction.shape.at([0]).bytes or None
    elif kind == "ragged-all-to-all":
        size = _bytes(instruction.operands[:1])  # the others are its output and its offsets
    else:
        size = _bytes(instruction.operands)
    if size is None and instruction.opcode in ("all-reduce", "all-to-all", "collective-permute"):
        size = instruction.shape.bytes or None
    return Collective(kind, is_done, instruction.groups, instruction.channel, size)


def _bytes(operands: Iterable[Instruction]) -> int | None:
    return min(sum(operand.shape.bytes for operand in operands), MOST_BYTES) or None


def _is_host_wait(instruction: Instruction, category: str) -> bool:
    if _HOST_FEED.match(instruction.opcode or category):
        return True
    if not _OPCODE.match(instruction.opcode or category):
        return False
    is_transfer = instruction.is_host_transfer or category.startswith("host ")
    return is_transfer and recognise(instruction, category) is None


def _between_slices(instruction: Instruction, transfer: Collective) -> Collective | None:
    """Slices talk through host transfers that the Megascale runtime handles."""
    stated = instruction.frontend_attributes
    kind = stated.get("_xla_megascale_transfer_type", "")
    if not kind and "megascale" not in stated.get("_xla_host_transfer_handler_name", ""):
        return None
    return transfer._replace(
        kind=_BETWEEN_SLICES.get(kind, "collective"),
        groups=groups.across_slices(stated.get("_xla_megascale_target", "")),
        crosses_slices=True,
    )


def _wrapped(wrapper: Instruction, members: Iterable[Instruction]) -> Collective | None:
    for member in members:
        if _OPCODE.match(member.opcode) and (inner := _recognise(member, "")):
            return inner._replace(bytes=inner.bytes or _bytes(wrapper.operands))
    return None


def _offloaded(start: Instruction) -> Collective | None:
    """A call on a SparseCore, whose body is missing or opaque. It may also be a gather or a sort."""
    if start.execution_thread != "sparsecore":
        return None
    if found := _OFFLOADED.match(start.name.replace("_", "-")):
        kind = _JAX_KINDS.get(found[1], found[1])
    elif "OFFLOAD_COLLECTIVE" in str(start.backend_config):
        kind = "collective"
    else:
        return None
    data = (operand for operand in start.operands if not operand.name.startswith("prepare_"))
    return Collective(kind, bytes=_bytes(data))


def _fused(fusion: Instruction) -> Collective | None:
    """A fusion that only communicates. One that also computes counts as compute."""
    members = [member for called in fusion.called for member in called.instructions]
    if end := _FUSED_END.match(fusion.name):
        is_done = end[1] == "done"
        collective = _wrapped(fusion, members) or _from_shapes(fusion, is_done)
        return collective._replace(is_done=is_done)
    opcodes = {member.opcode for member in members}
    if opcodes.intersection(_COMPUTE) or not (inner := _wrapped(fusion, members)):
        return None
    if inner.kind == "all-reduce" and "dynamic-slice" in opcodes:
        return inner._replace(kind="reduce-scatter", bytes=_bytes(fusion.operands))
    return inner


def _from_shapes(end: Instruction, is_done: bool) -> Collective:
    """Only an all-gather multiplies one dimension, and only a reduce-scatter divides one."""
    given = next((operand.shape for operand in end.operands), Shape())
    result = end.shape if is_done else end.shape.at([1])
    kind = "async-collective"
    if given.dtype == result.dtype and len(given.dimensions) == len(result.dimensions):
        sizes = zip(given.dimensions, result.dimensions, strict=True)
        changed = [(before, after) for before, after in sizes if before != after]
        if len(changed) == 1 and min(changed[0]) > 0 and max(changed[0]) % min(changed[0]) == 0:
            kind = "all-gather" if result.size > given.size else "reduce-scatter"
    return Collective(kind, bytes=given.bytes or None)


def _producer(value: Instruction | None) -> Instruction | None:
    """The instruction behind a value, seen through tuples and updates."""
    for _ in range(_MOST_LINKS):
        if value is None or value.opcode not in _SEEN_THROUGH:
            return value
        value = next(iter(value.operands), None)
    return None


def _chain(fusion: Instruction) -> tuple[int | None, str] | None:
    """What the fusions that carry one collective have in common."""
    for member in fusion.members() if fusion.opcode == "fusion" else ():
        if _OPCODE.match(member.opcode):
            return member.channel, member.frontend_attributes.get("chain_id", "")
    return None
