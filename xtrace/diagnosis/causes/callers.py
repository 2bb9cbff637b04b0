"""What a program's Python stacks tell of the code that called it."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from xtrace.base.memo import remembered
from xtrace.hlo.frames import Frame
from xtrace.hlo.libraries import is_library
from xtrace.hlo.program import Program

_MOST_OPS, _MOST_STACKS = 4096, 64
_MOST_BARE_OPS = 12  # instructions of an eager op that has no stack


class Caller(NamedTuple):
    source: str = ""  # the user's `file:line` that called the jitted function
    is_nnx: bool = False  # by way of `nnx.jit`
    is_keras: bool = False  # by way of `fit`, `evaluate` or `predict`


@remembered
def caller_of(program: Program) -> Caller:
    function = program.name.removeprefix("jit_").strip("_")
    frame_ids = (op.frame_id for op in islice(program.instructions(), _MOST_OPS) if op.frame_id)
    stacks = [program.frames.stack(n)[::-1] for n in islice(frame_ids, _MOST_STACKS)]
    for stack in stacks:
        own = (row for row, frame in enumerate(stack) if _short_name(frame) == function)
        if (row := next(own, None)) is not None:
            return _called_by(stack[:row])
    return _called_by(stacks[0])._replace(source="") if stacks else Caller()


@remembered
def is_eager_op(program: Program) -> bool:
    """One call of a library's made all of it. JAX leaves its own frames out of the stacks."""
    frames = {op.frame_id for op in islice(program.instructions(), _MOST_OPS) if op.frame_id}
    is_one_call = len(frames) == 1 if frames else _size(program) <= _MOST_BARE_OPS
    return is_one_call and not caller_of(program).source


def _size(program: Program) -> int:
    return sum(len(computation.instructions) for computation in program.running())


def first_line(program: Program) -> str:
    """The user's line of its first op that has one."""
    frames = (
        program.frames.users_frame(op.frame_id) for op in program.instructions() if op.frame_id
    )
    return next((frame.place for frame in frames if frame), "")


def _short_name(frame: Frame) -> str:
    return frame.function.rpartition(".")[2].strip("<>_")


def _called_by(frames: tuple[Frame, ...]) -> Caller:
    users = [frame for frame in frames if not is_library(frame.file)]
    files = [frame.file.replace("\\", "/") for frame in frames]
    return Caller(
        users[-1].place if users else "",
        any(file.endswith("nnx/transforms/compilation.py") for file in files),
        any(file.endswith("keras/src/backend/jax/trainer.py") for file in files),
    )
