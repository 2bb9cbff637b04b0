"""What one Python stack says about the model: the user's calls, and the library layer below them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from xtrace.hlo.frames import Frame, Stack
from xtrace.hlo.libraries import is_library

OPTIMIZER, LOSS = "optimizer", "loss"
_CALL_METHODS = {"__call__", "forward", "call"}
_PLUMBING = re.compile(
    r"<.*|_*(f|g|fn|fun|func|inner|main|(\w+_)?(wrapper|wrapped(_\w+)?|decorat(or|ed))"
    r"|(\w+_)?body(_fn|_fun)?|(scan|cond|loop|remat)_(fn|fun|step))$"
)
_LOSS_FILE = re.compile(r"optax/(losses/|_src/loss\.py)|torch/nn/modules/loss\.py")
_OPTIMIZER_FILE = re.compile(
    r"optax/(?!tree|_src/(linear_algebra|utils|numerics))|torch/optim/|equinox/_update\.py"
    r"|flax/(nnx/training/optimizer|training/train_state)\.py"
)
_LAYER_FILE = re.compile(
    r"(flax/(nnx/nn|linen)|equinox/nn|torch/nn/modules|haiku/_src|keras/src/layers/\w+)/"
    r"(?!_?(module|transforms?|container|combinators|sequential|stateful|base|spmd)\.py)\w+\.py$"
)


class Call(NamedTuple):
    frame: Frame
    owner: str  # the class, if the function is a method
    name: str
    is_closure: bool

    @property
    def is_layer(self) -> bool:
        return self.name == "__call__" or bool(self.owner and self.name in _CALL_METHODS)

    @property
    def function(self) -> tuple[str, str]:
        return self.frame.file, self.frame.function


class Calls(NamedTuple):
    own: tuple[Call, ...]  # from the outermost inward
    below: str  # the library's layer, its optimizer or its loss


def calls_of(stack: Stack, root: str) -> Calls:
    """`root` is the name of the jitted function."""
    own: list[Call] = []
    below = ""
    for frame in reversed(stack):
        if is_library(frame.file):
            below = below or _library_level(frame.file, frame.function)
            continue
        call = Call(frame, *_parts(frame.function))
        if call.name and (call.name == root or not _PLUMBING.match(call.name)):
            own.append(call)
            below = ""
    return _stated_once(own, below, root)


def levels_of(calls: Sequence[Call], below: str) -> list[str]:
    """The module's levels for the calls inside the jitted function."""
    first_layer = next((depth for depth, call in enumerate(calls) if call.is_layer), None)
    if first_layer is not None:
        # Training and inference reach one model through different functions.
        calls = [c for depth, c in enumerate(calls) if depth >= first_layer or c.owner]
    while calls and _is_objective(calls[0]) and (calls[1:] or below == LOSS):
        calls = calls[1:]
    levels: list[str] = []
    for before, call, after in zip([None, *calls], calls, [*calls[1:], None], strict=False):
        only_calls_a_layer = call.is_closure and not call.owner and after and after.is_layer
        level = _level(call, before)
        if not only_calls_a_layer and levels[-1:] != [level]:
            levels.append(level)
    return levels


def _is_objective(call: Call) -> bool:
    """The function that is differentiated, which holds the whole model."""
    return not call.is_layer and bool(re.search("loss|objective", call.name))


def _level(call: Call, caller: Call | None) -> str:
    if call.is_layer:
        return call.owner or _stem(call.frame.file)
    is_own_method = caller is not None and caller.owner == call.owner
    return f"{call.owner}.{call.name}" if call.owner and not is_own_method else call.name


def _stated_once(calls: list[Call], below: str, root: str) -> Calls:
    """A scan or a checkpoint states the stack that led to it again."""
    kept: list[Call] = []
    for position, call in enumerate(calls):
        if call in kept:
            first = kept.index(call)
            if calls[position : position + len(kept) - first] == kept[first:]:
                del kept[first:]
            elif call.name == root and not call.is_layer and call.name != "<lambda>":
                return Calls(tuple(kept), "")  # the rest was traced for another caller
        kept.append(call)
    return Calls(tuple(kept), below)


@lru_cache(maxsize=1 << 12)
def _parts(function: str) -> tuple[str, str, bool]:
    enclosing, _, local = function.rpartition("<locals>.")
    owner, _, name = local.rpartition(".")
    return owner.rpartition(".")[2], name, bool(enclosing)


@lru_cache(maxsize=1 << 12)
def _library_level(file: str, function: str) -> str:
    file = file.replace("\\", "/")
    if _LOSS_FILE.search(file):
        return LOSS
    if _OPTIMIZER_FILE.search(file):
        return OPTIMIZER
    if not _LAYER_FILE.search(file):
        return ""
    owner, name, _ = _parts(function)
    if owner:
        return "" if owner.startswith("_") else owner
    if name in _CALL_METHODS:
        return _stem(file)
    return name if name.endswith("attention") else ""


def _stem(file: str) -> str:
    """Stands for the class, which Python before 3.11 and PyTorch/XLA do not record."""
    return re.split(r"[/\\]", file)[-1].removesuffix(".py").strip("_")
