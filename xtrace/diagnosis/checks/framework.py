"""Which framework wrote a trace, so that remedies can speak its language."""

from __future__ import annotations

from collections import Counter
from itertools import islice

from xtrace.base.memo import remembered
from xtrace.hlo import scopes
from xtrace.hlo.program import Program
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View

PYTORCH, JAX, TENSORFLOW, TORCHTPU, UNKNOWN = "pytorch", "jax", "tensorflow", "torchtpu", ""
NAMES = {
    PYTORCH: "PyTorch/XLA",
    JAX: "JAX",
    TENSORFLOW: "TensorFlow",
    TORCHTPU: "TorchTPU",
    UNKNOWN: "",
}
_ENOUGH_NAMES = 200


@remembered
def framework(view: View) -> str:
    merged = view.merged
    for capture in merged.captures:
        if capture.manifest and capture.manifest.framework:
            return JAX if "jax" in capture.manifest.framework.lower() else PYTORCH
        if capture.framework:
            return capture.framework
    if any(key.name.startswith("SyncTensorsGraph") for key in merged.ops.program.values):
        return PYTORCH
    votes: Counter[str] = Counter()
    for name in islice(filter(None, merged.ops.name.values), _ENOUGH_NAMES):
        dialect = scopes.dialect_of(*scopes.split_type(name))
        if dialect != JAX or "jit(" in name or "pmap(" in name:
            votes[dialect] += 1
    if votes:
        return votes.most_common(1)[0][0]
    return PYTORCH if any(map(_has_lazy_tensors, programs_of(merged).values())) else UNKNOWN


def _has_lazy_tensors(program: Program) -> bool:
    """PyTorch/XLA calls its arguments `p0`, `p1` and so on, whatever the user calls the graph."""
    parameters = program.entry.parameters if program.entry else []
    names = (parameter.name.partition(".")[0] for parameter in parameters)
    is_numbered = all(name == f"p{number}" for number, name in enumerate(names))
    return bool(parameters) and is_numbered and program.name.rpartition(".")[2].isdigit()


def is_torchax(view: View) -> bool:
    """It runs PyTorch models as JAX programs, with a scope for each ATen op."""
    names = islice(filter(None, view.merged.ops.name.values), _ENOUGH_NAMES)
    return any("jit(" in name and "/aten::" in name for name in names)
