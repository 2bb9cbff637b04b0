"""Names from TensorFlow graphs: `gradient_tape/sequential/dense/MatMul:MatMul`."""

from __future__ import annotations

from xtrace.base.patterns import lazy_pattern
from xtrace.hlo.scopes.model import BACKWARD, OTHER, Scope, split

_OP_TYPE = lazy_pattern(r"_*[A-Z]\w*$")
_GRADIENT = lazy_pattern(r"(gradient_tape|gradients)(_\d+)?$")
_PLUMBING = lazy_pattern(
    r"((replica|while|cond)(_\d+)?|(Stateful)?PartitionedCall(_\d+)?|_\d+|ConstantFolding)$"
)
# The gradient of these nodes is named below the node, which is no module.
_FORWARD_NODE = lazy_pattern(
    r"(Conv[23]D|depthwise|BiasAdd|(Batch)?MatMul(V\d)?|(Max|Avg)Pool(3D)?|FusedBatchNorm(V\d)?"
    r"|Einsum|Cast|Relu|Softmax|add|mul|sub|truediv|pow|strided_slice|transpose)(_\d+)?$"
)


def matches(name: str, op_type: str) -> bool:
    return bool(_OP_TYPE.match(op_type))


def parse(name: str, op_type: str) -> Scope:
    levels = split(name, "/")[:-1]
    phase = OTHER
    marks = [position for position, level in enumerate(levels) if _GRADIENT.match(level)]
    if marks:
        phase, levels = BACKWARD, levels[marks[-1] + 1 :]
        nodes = [position for position, level in enumerate(levels) if level.endswith("_grad")]
        if nodes:
            del levels[nodes[0] :]
        elif levels and _FORWARD_NODE.match(levels[-1]):
            levels.pop()
    kept = [
        level
        for before, level in zip(["", *levels], levels, strict=False)
        if not _PLUMBING.match(level) and not (level == "body" and before.startswith("while"))
    ]
    return Scope.of(kept, phase)
