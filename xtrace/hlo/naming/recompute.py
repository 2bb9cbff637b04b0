"""Corrects the phase where an op's name misleads about what is computed again."""

from __future__ import annotations

import re
from collections.abc import Iterable

from xtrace.hlo import scopes
from xtrace.hlo.scopes.model import FORWARD, OTHER, RECOMPUTE, split

_CLONE = re.compile(r"\.remat\d*(\.|$)")
_FORWARD_KERNEL = re.compile(r"(?<![a-z])(fwd|forward)(?![a-z])")
# The compiler merges and renames these, so a twin may run under another name.
_LIBRARY_CALLS = {"dot_general", "conv_general_dilated"}


def phase_of_clone(instruction: str, phase: str) -> str:
    """To save memory the compiler runs clones, such as `fusion.3.remat2`, under the first name."""
    is_clone = ".remat" in instruction and _CLONE.search(instruction)
    return RECOMPUTE if is_clone and phase != OTHER else phase


def is_kernel(opcode: str, name: str) -> bool:
    """The ops that prepare a Pallas kernel's operands have the kernel's name."""
    return opcode == "custom-call" or "/pallas_call" in name


class ForwardWork:
    """Some JAX versions name a custom derivative's backward kernels as if they were recomputed."""

    def __init__(self, names: Iterable[str]) -> None:
        self._work = {_work(name) for name in set(names) if scopes.parse(name).phase == FORWARD}

    def lacks(self, kernel: str) -> bool:
        """Whether a kernel with this op name is called recomputed, but has no forward twin."""
        if not self._work or scopes.parse(kernel).phase != RECOMPUTE:
            return False
        module, primitive = work = _work(kernel)
        # A forward rule may use another kernel when it has to keep its residuals.
        own_levels = [*module.split("/")[-2:], primitive]
        is_forward = any(map(_FORWARD_KERNEL.search, own_levels))
        return work not in self._work and primitive not in _LIBRARY_CALLS and not is_forward


def _work(name: str) -> tuple[str, str]:
    primitive = split(scopes.split_type(name)[0], "/")[-1].partition("[")[0]
    return scopes.parse(name).module, primitive
