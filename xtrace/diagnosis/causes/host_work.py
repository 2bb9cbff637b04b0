"""The device waits for named work on the host."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from xtrace.analysis.idle import pauses
from xtrace.base.wording import clipped, count, duration
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.causes.waits import waits
from xtrace.store.reduce.idle import ANNOTATION, HOST_WAIT, PYTHON
from xtrace.store.reduce.model import Cause

_LEAST_SHARE = 0.05
_LEAST_PYTHON_SHARE = 0.1  # tracing Python slows it, so its part looks larger than it is
_LONGEST_NAME = 60
_SAVING_WORDS = ("checkpoint", "ckpt", "save")
_TRACING_REMEDY = (
    "Let the host run ahead: read no tensor's value in the step, and call torch_xla.sync() "
    'without wait=True. For inference, torch.compile(backend="openxla") traces only once.'
)


def host_work(profile: OpProfile) -> Iterator[Advice]:
    if (step := profile.step) is None:
        return
    waited, busy_us = waits(profile.view), step.compute_us + step.communication_us
    paused = {pause.cause: len(pause.after_steps) for pause in pauses(profile.view)}
    for cause, idle_us in waited.named.items():
        least = _LEAST_PYTHON_SHARE if cause.kind == PYTHON else _LEAST_SHARE
        if idle_us >= least * step.length_us:
            message = f"The device idles {duration(idle_us)} per step {_where(cause)}"
            if cause in paused:
                message += f", all in {count(paused[cause], 'long pause')}"
            elif idle_us > busy_us:
                message += f", longer than the {duration(busy_us)} that it works"
            found = _advice(f"{message}.", _remedy(profile, cause), idle_us, busy_us)
            is_named = cause.kind in (ANNOTATION, PYTHON)
            yield replace(found, host_span=cause.name) if is_named else found
    if waited.tracing >= _LEAST_PYTHON_SHARE * step.length_us:
        message = f"The device idles {duration(waited.tracing)} per step while Python traces it."
        yield _advice(message, _TRACING_REMEDY, waited.tracing, busy_us)


def _advice(message: str, remedy: str, idle_us: float, busy_us: float) -> Advice:
    evidence = {"idle_us": idle_us, "busy_us": busy_us}
    return Advice(
        "host-work", message, remedy, saving_us=idle_us, is_upper_bound=True, evidence=evidence
    )


def _where(cause: Cause) -> str:
    if cause == HOST_WAIT:
        return "in an infeed or another op that waits for the host"
    if cause.kind == "transfer":
        return "while the host reads values from it"
    return f"while the host is in {clipped(cause.name, _LONGEST_NAME)}"


def _remedy(profile: OpProfile, cause: Cause) -> str:
    if cause.kind == "transfer":
        how = "xm.add_step_closure" if profile.is_pytorch else "x.copy_to_host_async()"
        return f"Read values less often, or one step late ({how})."
    if any(word in cause.name.lower() for word in _SAVING_WORDS):
        how = "CheckpointManager.save_async" if profile.is_pytorch else "Orbax's AsyncCheckpointer"
        return f"Save in the background ({how}), or less often."
    if cause.kind == PYTHON and "sleep" in cause.name:
        return "If the job is waiting for requests, nothing is lost. If not, remove the sleep."
    how = "MpDeviceLoader" if profile.is_pytorch else "a thread that calls jax.device_put"
    return (
        f"Do that work while the device runs: prefetch with {how}, and wait for no result "
        "before the next step is launched."
    )
