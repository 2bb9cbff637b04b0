"""The time that one topic of the host costs, and the phrases that all advice on it shares."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from xtrace.base.wording import clipped, duration, numbered
from xtrace.diagnosis.causes import host_topics as topics
from xtrace.diagnosis.causes.host_topics import Topic
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.checks.framework import JAX, framework
from xtrace.store.reduce.model import Doing

LONGEST_NAME = 60
_MOST_HIDDEN = 2  # times the device's own time, of host work that overlap is a remedy for


class Loss(NamedTuple):
    """The time of one topic on the critical path, per step unless `is_once`."""

    topic: Topic
    doings: dict[Doing, float]
    time_us: float
    pauses: Mapping[int, float] = {}  # by step, if most of it is in a few
    capture: int | None = None  # that has most of it
    reads: float = 0  # per step, if those are the matter
    is_launching: bool = False  # a function of the user's whose work is small launches
    is_once: bool = False
    has_steps: bool = True


class Words(NamedTuple):
    code: str
    message: str
    remedy: str


def is_too_long_to_hide(profile: OpProfile, loss: Loss) -> bool:
    is_steady = not loss.is_once and not loss.pauses
    return is_steady and loss.time_us > _MOST_HIDDEN * busy_us(profile)


def busy_us(profile: OpProfile) -> float:
    return profile.step.compute_us + profile.step.communication_us if profile.step else 0


def most_of(loss: Loss, of: Callable[[Doing], str]) -> str:
    """The value that has at least half of the time."""
    times: dict[str, float] = {}
    for doing, time in loss.doings.items():
        times[of(doing)] = times.get(of(doing), 0) + time
    named = {value: time for value, time in times.items() if value}
    is_enough = 2 * sum(named.values()) >= sum(times.values())
    return max(named, key=named.__getitem__) if named and is_enough else ""


def waiting(loss: Loss) -> str:
    """Such as `The device waits 3 ms per step`."""
    if loss.is_once:
        where = "Outside the steps, the" if loss.has_steps else "The"
        return f"{where} device waits {duration(loss.time_us)}"
    if not loss.pauses:
        return f"The device waits {duration(loss.time_us)} per step"
    if len(loss.pauses) == 1:
        [(step, time_us)] = loss.pauses.items()
        return f"In step {step}, the device waits {duration(time_us)}"
    steps = numbered("step", loss.pauses) if len(loss.pauses) < 5 else "some steps"
    return f"In {steps}, the device waits up to {duration(max(loss.pauses.values()))}"


def place_of(loss: Loss) -> str:
    """The user's span and function, as far as they are known."""
    if loss.is_launching:  # with the launches that no sample names
        loss = loss._replace(doings={d: time for d, time in loss.doings.items() if d.function})
    function = most_of(loss, lambda doing: doing.function)
    name = loss.topic.name if loss.topic.kind == topics.WORK else ""
    is_annotation = bool(name) and not function.startswith(name)
    if is_annotation and function and not function.startswith(f"{name} ("):
        return f"{clipped(name, LONGEST_NAME)}, in {clipped(function, LONGEST_NAME)}"
    return clipped(function or name, LONGEST_NAME)


def share_of(loss: Loss, is_chosen: Callable[[Doing], bool]) -> float:
    whole = sum(loss.doings.values())
    return (
        sum(time for doing, time in loss.doings.items() if is_chosen(doing)) / whole if whole else 0
    )


def by_framework(profile: OpProfile, jax: str, pytorch: str) -> str:
    """Empty for any other framework."""
    return pytorch if profile.is_pytorch else jax if framework(profile.view) in (JAX, "") else ""
