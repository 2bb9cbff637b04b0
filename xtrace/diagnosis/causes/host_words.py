"""Turns a loss of the host's into a piece of advice, at the user's line."""

from __future__ import annotations

from operator import attrgetter

import numpy as np

from xtrace.base.arrays import weigh
from xtrace.diagnosis.causes import host_topics as topics
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.host_loss import (
    Loss,
    Words,
    busy_us,
    by_framework,
    most_of,
    waiting,
)
from xtrace.diagnosis.causes.host_runtime import (
    launching,
    nnx,
    reading,
    tracing,
    uploading,
)
from xtrace.diagnosis.causes.host_topics import Loop
from xtrace.diagnosis.causes.host_work import (
    collecting,
    is_likely_collection,
    likely_collection,
    work,
)
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.store.reduce import activity

_SOURCE = attrgetter("source")
_IN_RUNTIME = (activity.DISPATCH, activity.UPLOAD, activity.READ)
_RECORD = "xtrace.record() names the function, with no annotation."


def describe(profile: OpProfile, loop: Loop, loss: Loss) -> Advice:
    code, message, remedy = (reading if loss.reads else _WORDS[loss.topic.kind])(
        profile, loop, loss
    )
    source = _source(loss)
    is_own = loss.topic.kind == topics.WORK or loss.reads
    if loss.topic.kind == topics.LAUNCHING and not loss.is_once:
        source = source if loop.host.is_observed and source else loop.small_source or source
    if loss.topic.kind == topics.UPLOADING:  # the copy may run on another thread, after its call
        source = source or _longest_upload(loop)
    evidence = {"host_us": loss.time_us}
    if profile.step and not loss.is_once:
        evidence["busy_us"] = busy_us(profile)
    return Advice(
        code,
        message,
        remedy,
        source=source if is_own else source or loop.caller.source * (loss.topic.kind != topics.GAP),
        is_upper_bound=True,
        evidence=evidence,
        host_span=most_of(loss, lambda doing: doing.annotation) if is_own else "",
        is_priced=True,
        is_minor=code == "unexplained-idle" and bool(loss.pauses),  # a busy machine has those too
    )


def _source(loss: Loss) -> str:
    """Samples miss short stretches of Python. But a line that was seen to launch does launch."""
    seen = {
        doing: time
        for doing, time in loss.doings.items()
        if doing.source and (doing.cause in _IN_RUNTIME or doing.library or loss.is_launching)
    }
    return most_of(loss, _SOURCE) or most_of(loss._replace(doings=seen), _SOURCE)


def _longest_upload(loop: Loop) -> str:
    own = loop.host.activity
    times = weigh(own.doing[1:-1], np.diff(own.cuts), len(own.doings)).tolist()
    pairs = zip(times, own.doings, strict=True)
    return max(((t, d.source) for t, d in pairs if d.cause == activity.UPLOAD), default=(0, ""))[1]


def _silence(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    if is_likely_collection(loop, loss):
        return likely_collection(profile, loop, loss)
    message = f"{waiting(loss)} for the host, whose events do not say what it does."
    if loop.caller.is_keras and not loss.is_once:
        return Words(
            "unexplained-idle",
            f"{message} Between the steps of Keras's fit, that is its input or a callback.",
            "Load data in parallel: give a PyDataset workers= and max_queue_size=, or end a tf.data "
            f"pipeline with prefetch. {_RECORD}",
        )
    likely = (
        "a checkpoint, logging or evaluation" if loss.pauses else "loading the input, or logging"
    )
    if profile.is_pytorch and not loss.pauses:
        likely = f"tracing the step, {likely}"
    likely = "setting up" if loss.is_once and loss.has_steps else likely
    return Words("unexplained-idle", f"{message} Often that is {likely}.", _record(profile, loop))


def _gap(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    if any(capture.host.last_events for capture in profile.view.merged.captures):
        message = f"{waiting(loss)} between programs that the host has already launched."
        remedy = (
            "Record with host_tracer_level=3, which shows the runtime's own transfers and waits."
        )
    else:
        message = f"{waiting(loss)} between programs, and the capture has no events of the host."
        remedy = f"Record with the host's tracer on. {_record(profile, loop)}"
    return Words("unexplained-idle", message, remedy)


def _record(profile: OpProfile, loop: Loop) -> str:
    if loop.host.is_observed:
        return "No sample of the stack fell there. Record more steps, or annotate the loop's parts."
    return (
        by_framework(profile, _RECORD, _RECORD)
        or "Annotate the loop's parts, or turn the Python tracer on."
    )


_WORDS = {
    topics.WORK: work,
    topics.LAUNCHING: launching,
    topics.NNX: nnx,
    topics.READING: reading,
    topics.UPLOADING: uploading,
    topics.COLLECTING: collecting,
    topics.TRACING: tracing,
    topics.SILENCE: _silence,
    topics.GAP: _gap,
}
