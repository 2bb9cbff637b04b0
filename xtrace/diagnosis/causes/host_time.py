"""The host's part of the critical path, as advice."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np

from xtrace.analysis.places import process_name
from xtrace.analysis.recording import idle_time_by_doing, outside_the_means, recording
from xtrace.analysis.split import step_split
from xtrace.analysis.waiting import edits, stretches
from xtrace.analysis.waiting.replay import Edit
from xtrace.analysis.waiting.windows import windows
from xtrace.base.arrays import PS_PER_US, group_rows, ints, weigh
from xtrace.diagnosis.causes import host_topics as topics
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.host_loss import Loss
from xtrace.diagnosis.causes.host_topics import Loop, Topic
from xtrace.diagnosis.causes.host_words import describe
from xtrace.diagnosis.causes.op_profile import LEAST_SHARE, OpProfile
from xtrace.store.reduce.activity import READ
from xtrace.store.reduce.model import Doing

_LEAST_STEADY_SHARE = 0.05  # of the step; a rare pause is worth telling sooner
_LEAST_LAUNCHING_SHARE = 0.1  # every loop launches, and the profiler slows that
_LEAST_ONCE_SHARE = 0.15  # of the recording
_LEAST_PAUSE_SHARE = 0.25  # of the median step, beyond the topic's own median
_MOST_PAUSED_SHARE = 1 / 3  # of the steps
_LEAST_WORK_SHARE = 0.2  # of the step, for a span that reads to be more than its reads
_MOST_PIECES = 6
_NNX_US_PER_ARGUMENT = 250  # the most that its walk was seen to take
_time = attrgetter("time_us")
_PLAIN = (topics.LAUNCHING, topics.SILENCE, topics.TRACING)
_OF_LAUNCHES = (topics.LAUNCHING, topics.SILENCE, topics.UPLOADING, topics.GAP)


def host_time(profile: OpProfile) -> Iterator[Advice]:
    view, step = profile.view, profile.step
    if not step or not profile.sample or view.selection.filters_ops:
        return
    if step.idle_us + step.communication_us < LEAST_SHARE * step.length_us:
        return
    loop = Loop(view)
    losses = _joined(loop, _losses(profile, loop))
    plain_us = sum(loss.time_us for loss in losses if loss.topic.kind in _PLAIN)
    for loss in [loss for loss in losses if _reads(loop, loss)]:
        # A read holds the host back, so that all it does afterwards keeps the device waiting.
        freed = profile.saved_us(
            *_edits(profile, loss), edits.without_syncs(loss.doings.__contains__)
        )
        saving_us = min(freed, loss.time_us + plain_us)
        if saving_us >= _LEAST_STEADY_SHARE * step.length_us:
            yield _piece(profile, loop, loss._replace(reads=_reads(loop, loss)), saving_us)
            losses.remove(loss)
            if saving_us - loss.time_us > plain_us / 2:
                losses, plain_us = [each for each in losses if each.topic.kind not in _PLAIN], 0
    for loss in losses[:_MOST_PIECES]:
        least = _LEAST_LAUNCHING_SHARE if loss.topic.kind in _PLAIN else _LEAST_STEADY_SHARE
        is_long = max(loss.pauses.values(), default=0) >= step.length_us
        least = (LEAST_SHARE if is_long else least) * step.length_us
        if loss.time_us >= least:
            saving_us = min(profile.saved_us(*_edits(profile, loss)), loss.time_us)
            if saving_us >= least:
                yield _piece(profile, loop, loss, saving_us)


def host_time_once(profile: OpProfile) -> Iterator[Advice]:
    """What keeps the device idle before the steps, after them, or in a run without any."""
    view, whole = profile.view, recording(profile.view.merged)
    if whole is None or view.selection.filters_ops or view.selection.filters_steps:
        return
    outside = outside_the_means(view.merged)
    if (outside.end - outside.start).sum() < _LEAST_ONCE_SHARE * whole.length:
        return
    loop = Loop(view)
    times = idle_time_by_doing(view.merged, loop.core.capture, outside) / PS_PER_US
    by_topic: dict[Topic, Counter[Doing]] = defaultdict(Counter)
    for doing, time in zip(loop.host.activity.doings, times.tolist(), strict=True):
        by_topic[loop.topic(doing)][doing] += round(time)
    has_steps = bool(windows(view.merged).is_averaged.any())
    losses = [
        Loss(topic, dict(doings), doings.total(), is_once=True, has_steps=has_steps)
        for topic, doings in by_topic.items()
        if topic.kind != topics.OTHER
    ]
    for loss in _joined(loop, losses):
        if loss.time_us >= _LEAST_ONCE_SHARE * whole.length / PS_PER_US:
            piece = describe(profile, loop, loss)
            yield replace(piece, saving_us=loss.time_us, is_once=True, is_minor=has_steps)


def _losses(profile: OpProfile, loop: Loop) -> list[Loss]:
    merged, found = profile.view.merged, windows(profile.view.merged)
    path, weight = stretches.of_sample(merged, profile.sample)
    topic, steps = path.doing.map(loop.topic), np.flatnonzero(weight)
    capture = ints(core.capture for core in merged.cores)[path.core]
    weighted, losses = path.length * weight[path.step] / PS_PER_US, []
    for rows in group_rows(topic.codes):
        if topic[rows[0]].kind == topics.OTHER:
            continue
        doings = path.doing.take(rows)
        times = weigh(doings.codes, weighted[rows], len(doings.values)).tolist()
        loss = Loss(topic[rows[0]], dict(zip(doings.values, times, strict=True)), sum(times))
        by_step = weigh(path.step[rows], path.length[rows], len(weight))[steps]
        extra = (
            by_step - np.percentile(by_step[~found.is_slow[steps]], 50)
            if (~found.is_slow[steps]).any()
            else by_step * 0
        )
        is_pause = (extra > _LEAST_PAUSE_SHARE * found.usual[steps]) & (
            loss.topic.kind != topics.LAUNCHING
        )
        paused_us = float(extra[is_pause] @ weight[steps][is_pause]) / PS_PER_US
        if 2 * paused_us > loss.time_us and weight[steps][is_pause].sum() <= _MOST_PAUSED_SHARE:
            pauses = zip(
                found.number[steps][is_pause].tolist(),
                (by_step[is_pause] / PS_PER_US).tolist(),
                strict=True,
            )
            loss = loss._replace(time_us=paused_us, pauses=dict(pauses))
        by_capture = np.bincount(capture[rows], weighted[rows])
        is_one = by_capture.max() > 0.6 * by_capture.sum()
        losses.append(loss._replace(capture=int(by_capture.argmax()) if is_one else None))
    # A read that only waits is not on the path, although it holds the host back.
    known = {doing for loss in losses for doing in loss.doings}
    for doing in loop.reads_by_doing.keys() - known:
        own = next((loss for loss in losses if loss.topic == loop.topic(doing)), None)
        if own:
            own.doings[doing] = 0
        else:
            losses.append(Loss(loop.topic(doing), {doing: 0}, 0))
    return losses


def _joined(loop: Loop, losses: list[Loss]) -> list[Loss]:
    """The largest first. Between many launches, what has no name is the Python that makes them."""
    by_kind = {loss.topic.kind: loss for loss in losses if not loss.pauses}
    if maker := _maker_of_most_launches(loop, losses):
        plain = [by_kind[kind] for kind in _OF_LAUNCHES if kind in by_kind]
        return _with_merged(losses, [maker._replace(is_launching=True), *plain], maker.topic)
    silence, together = by_kind.get(topics.SILENCE), [topics.LAUNCHING]
    kind = topics.NNX if topics.NNX in by_kind else topics.LAUNCHING
    launches = loop.launches_by_doing.items()
    if (
        sum(n for doing, n in launches if loop.topic(doing).kind != topics.WORK)
        >= topics.MANY_LAUNCHES
    ):
        together = [*_OF_LAUNCHES, topics.READING] if loop.is_eager else list(_OF_LAUNCHES)
    elif (upload := by_kind.get(topics.UPLOADING)) and upload == max(losses, key=_time):
        kind, together = topics.UPLOADING, []
        if loop.uploads_per_step >= topics.MANY_UPLOADS:
            together = [topics.LAUNCHING]
    elif silence and not silence.is_once and _may_be_nnx(loop, silence, topics.NNX in by_kind):
        kind, together = topics.NNX, [*together, topics.SILENCE]
    elif (
        silence
        and topics.LAUNCHING in by_kind
        and (
            silence.time_us < by_kind[topics.LAUNCHING].time_us
            or silence.time_us < topics.EAGER_US * loop.eager_launches
        )
    ):
        together.append(topics.SILENCE)
    parts = [by_kind[each] for each in dict.fromkeys([kind, *together]) if each in by_kind]
    return _with_merged(losses, parts, Topic(kind))


def _maker_of_most_launches(loop: Loop, losses: list[Loss]) -> Loss | None:
    least = max(topics.MANY_LAUNCHES, loop.launches / 2)
    own = [loss for loss in losses if loss.topic.kind == topics.WORK and not loss.pauses]
    makers = [loss for loss in own if loop.launches_in(loss.doings) >= least]
    if not makers and loop.host.is_observed:
        makers = [loss for loss in own if not loss.is_once and loop.makes_eager_ops(loss.doings)]
    return max(makers, key=_time, default=None)


def _with_merged(losses: list[Loss], parts: list[Loss], topic: Topic) -> list[Loss]:
    if parts:
        doings = {doing: time for part in parts for doing, time in part.doings.items()}
        whole = parts[0]._replace(topic=topic, doings=doings, time_us=sum(p.time_us for p in parts))
        losses = [whole, *(loss for loss in losses if loss not in parts)]
    return sorted(losses, key=_time, reverse=True)


def _may_be_nnx(loop: Loop, silence: Loss, is_seen: bool) -> bool:
    is_likely = is_seen or (loop.caller.is_nnx and not loop.has_names)
    return is_likely and silence.time_us <= _NNX_US_PER_ARGUMENT * loop.argument_count


def _reads(loop: Loop, loss: Loss) -> float:
    """Per step, if the loss is that of reads which most steps make."""
    reads = sum(n for doing, n in loop.reads_by_doing.items() if doing in loss.doings)
    reading_us = sum(time for doing, time in loss.doings.items() if doing.cause == READ)
    launches = loop.launches_in(loss.doings)
    is_work = loss.time_us - reading_us > _LEAST_WORK_SHARE * _step_us(loop) and not launches
    return 0 if reads < 0.5 or is_work or loss.pauses else reads


def _step_us(loop: Loop) -> float:
    split = step_split(loop.view)
    return split.length_us if split else 0


def _edits(profile: OpProfile, loss: Loss) -> list[Edit]:
    return [edits.without_doings(profile.view.merged, loss.doings.__contains__)]


def _piece(profile: OpProfile, loop: Loop, loss: Loss, saving_us: float) -> Advice:
    piece, merged = (
        replace(describe(profile, loop, loss._replace(time_us=saving_us)), saving_us=saving_us),
        profile.view.merged,
    )
    if len(merged.captures) < 2:
        return piece
    evening = edits.without_late_hosts(merged)
    both_us = profile.saved_us(*_edits(profile, loss), evening)
    if profile.saved_us(evening) + saving_us - both_us < saving_us / 2:
        return piece
    whom = "another host each time" if loss.capture is None else process_name(merged, loss.capture)
    return replace(piece, code="late-core", message=f"The others wait for {whom}. {piece.message}")
