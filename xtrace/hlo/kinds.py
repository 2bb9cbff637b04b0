"""What an instruction does, in a word or two. A fusion goes by its weightiest member."""

from __future__ import annotations

import re

from xtrace.hlo.cost import kernels, opcodes
from xtrace.hlo.instruction import PASSIVE_OPCODES, WRAPPER_OPCODES, Instruction

MATMUL, CONVOLUTION, ELEMENTWISE = "matmul", "convolution", "elementwise"
# The weightiest first. What is not listed here goes by its opcode, and ranks as a kernel.
_OPCODES = {
    CONVOLUTION: "convolution",
    MATMUL: "dot dot-general ragged-dot scaled-dot",
    "kernel": "custom-call",
    "sort": "sort topk",
    "scatter": "scatter select-and-scatter",
    "gather": "gather",
    "reduction": "reduce reduce-window scan",
    "random": "rng rng-bit-generator",
    "slice update": "dynamic-update-slice",
    ELEMENTWISE: " ".join(opcodes.ELEMENTWISE | opcodes.TRANSCENDENTAL | {"map"}),
    "cast": "convert bitcast-convert stochastic-convert",  # which this takes from the row above
    "transpose": "transpose",
    "concatenate": "concatenate",
    "pad": "pad",
    "slice": "slice dynamic-slice slice-start slice-done",
    "copy": "copy copy-start copy-done reshape reverse",
    "fill": "broadcast iota",
}
_KINDS = {opcode: kind for kind, words in _OPCODES.items() for opcode in words.split()}
_RANKS = {kind: rank for rank, kind in enumerate(_OPCODES)}
_SHRINKING = (CONVOLUTION, MATMUL, "reduction")  # their results may be single numbers
_MATMUL_NAME = re.compile(r"dot_general|einsum|matmul|(\b|_)(add|b)?mm\b", re.IGNORECASE)
_CONVOLUTION_NAME = re.compile(r"conv(?!ert)", re.IGNORECASE)
_MATMUL_TARGET = re.compile(r"gemm|matmul|ScaledDot", re.IGNORECASE)
# Calls with which the TPU compiler only marks or joins buffers.
_MARKER_TARGETS = {
    *("AllocateBuffer", "ConcatBitcast", "Noop"),
    *("AssumeGatherIndicesInBound", "GatherScatterIndicesBitpacked"),
}


def kind_of(instruction: Instruction, category: str = "", name: str = "") -> str:
    """Empty if unknown. A capture's `category` and `name` of the op serve where members are missing."""
    if instruction.opcode == "while":
        return "loop"
    if instruction.opcode == "async-done":
        starts = (start for start in instruction.operands if start.opcode == "async-start")
        return next(map(kind_of, starts), "")
    if instruction.opcode not in WRAPPER_OPCODES:
        return _own_kind(instruction, name)
    if main := main_member(instruction):
        return _own_kind(main, name or instruction.label.op_name)
    return _by_name(name) if category == "convolution fusion" else ""


def main_member(wrapper: Instruction) -> Instruction | None:
    """The first of the weightiest kind."""
    members = sorted(filter(_does_work, wrapper.members()), key=_rank)
    # Arithmetic on an index says nothing about a fusion that slices an array with it.
    return next(filter(_is_on_arrays, members), members[0] if members else None)


def _does_work(member: Instruction) -> bool:
    if member.opcode == "custom-call":
        return member.custom_call_target not in _MARKER_TARGETS
    is_idle = member.opcode in PASSIVE_OPCODES or member.opcode in WRAPPER_OPCODES
    return member.opcode == "broadcast" or not is_idle


def _is_on_arrays(member: Instruction) -> bool:
    values = (member, *member.operands) if _KINDS.get(member.opcode) in _SHRINKING else (member,)
    return any(array.size > 1 for value in values for array in value.shape.arrays())


def _rank(member: Instruction) -> int:
    return _RANKS[_KINDS.get(member.opcode, "kernel")]


def _own_kind(instruction: Instruction, name: str) -> str:
    if instruction.opcode == "convolution":  # which is also how a TPU multiplies matrices
        slides = any(dimension.size > 1 for dimension in instruction.window)
        return _by_name(instruction.label.op_name or name) or (CONVOLUTION if slides else MATMUL)
    if instruction.opcode == "custom-call":
        target = instruction.custom_call_target
        if target in _MARKER_TARGETS:
            return "bookkeeping"
        if kernels.is_sort(target):
            return "sort"
        if _MATMUL_TARGET.search(target):
            return MATMUL
        return CONVOLUTION if "$conv" in target else "kernel"
    return _KINDS.get(instruction.opcode, instruction.opcode)


def _by_name(name: str) -> str:
    primitive = name.rpartition("/")[2]
    if _MATMUL_NAME.search(primitive):
        return MATMUL
    return CONVOLUTION if _CONVOLUTION_NAME.search(primitive) else ""
