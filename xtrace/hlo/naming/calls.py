"""What one Python stack says about the model: the user's calls, and the library layer below them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from xtrace.base.patterns import lazy_pattern
from xtrace.hlo.frames import Frame, Stack, below_driver
from xtrace.hlo.libraries import is_layer, is_library

OPTIMIZER, LOSS = "optimizer", "loss"
_CALL_METHODS = {"__call__", "forward", "call"}
_PLUMBING = lazy_pattern(
    r"<.*|_*(f|g|fn|fun|func|inner|main|(\w+_)?(wrapper|wrapped(_\w+)?|decorat(or|ed))"
    r"|(\w+_)?body(_fn|_fun)?|(scan|cond|loop|remat)_(fn|fun|step))$"
)
_LOSS_FILE = lazy_pattern(
    r"optax/(losses/|_src/loss\.py)|torch/nn/modules/loss\.py|keras/src/losses/"
)
_OPTIMIZER_FILE = lazy_pattern(
    r"optax/(?!tree|_src/(linear_algebra|utils|numerics))|torch/optim/|equinox/_update\.py"
    r"|flax/(nnx/training/optimizer|training/train_state)\.py|keras/src/optimizers/|numpyro/optim"
)
# An algorithm's many functions are one level, for the work that has no better name.
_MACHINERY = {
    "sampler": re.compile(r"numpyro/infer/(mcmc|hmc)|blackjax/|tensorflow_probability/.*/mcmc/"),
    "solver": re.compile(r"(^|/)(diffrax|optimistix|lineax|jaxopt)/"),
    "metrics": re.compile(r"keras/src/metrics/|flax/nnx/training/metrics"),
}
# Files and folders whose names say nothing about a part of the model.
_ANY_FILE = lazy_pattern(
    r"|(\w+_)?(utils?|helpers?)|common|base|core|init|lib|src|custom_op|ops|layers|modules?|nn"
    r"|models?|(\w+_)?(main|run|train|trainer)(_\w+)?|[^a-zA-Z].*"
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
    below = machinery = ""
    for frame in reversed(below_driver(stack)):
        if is_library(frame.file):
            below = below or _library_level(frame.file, frame.function)
            machinery = machinery or _machinery_level(frame.file)
            continue
        call = Call(frame, *_parts(frame.function))
        if call.name and (call.name == root or not _PLUMBING.match(call.name)):
            own.append(call)
            below = machinery = ""
    return _stated_once(own, below or machinery, root)


def level_by_file(stack: Stack) -> str:
    """For a stack without functions: the library's part, else the innermost telling file."""
    below = ""
    for frame in below_driver(stack):
        if is_library(frame.file):
            below = _library_level(frame.file, "") or below
            continue
        *_, folder, _ = "", *re.split(r"[/\\]", frame.file)
        stem = _stem(frame.file)
        # `rotary_embedding/base.py` is one part in several files.
        name = folder if stem in ("base", "common", "init") else stem
        if below or not _ANY_FILE.fullmatch(name):
            return below or name
    return below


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
    owner, name, _ = _parts(function)
    if not is_layer(file):
        return name if name == "log_prob" else ""
    if owner:
        return "" if owner.startswith("_") else owner
    if name in _CALL_METHODS:
        return _stem(file)
    return name if name.endswith("attention") else ""


@lru_cache(maxsize=1 << 12)
def _machinery_level(file: str) -> str:
    file = file.replace("\\", "/")
    return next((level for level, files in _MACHINERY.items() if files.search(file)), "")


def _stem(file: str) -> str:
    """Stands for the class, which Python before 3.11 and PyTorch/XLA do not record."""
    return re.split(r"[/\\]", file)[-1].removesuffix(".py").strip("_")
