"""Advice on the user's own work on the host, and on the collector's."""

from __future__ import annotations

import re

import numpy as np

from xtrace.base.arrays import PS_PER_US, flags
from xtrace.base.wording import clipped, duration
from xtrace.diagnosis.causes import host_topics as topics
from xtrace.diagnosis.causes.host_loss import (
    LONGEST_NAME,
    Loss,
    Words,
    busy_us,
    by_framework,
    is_too_long_to_hide,
    most_of,
    place_of,
    share_of,
    waiting,
)
from xtrace.diagnosis.causes.host_runtime import (
    small_launches,
    uploading,
)
from xtrace.diagnosis.causes.host_topics import Loop
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.store.reduce import activity

_MOST_TRACED_US = 2.5  # per call, below which the tracer's own time is much of it
_SHORTEST_COLLECTION_US = 50_000  # that is told from a busy machine's other delays
_SAVING = re.compile(r"checkpoint|ckpt|save|dump|orbax|pickle|serializ", re.IGNORECASE)
_LOADING = re.compile(
    r"load|batch|data|fetch|input|next|iter|(?<!th)read|collate|token|augment|preproc|sample|getitem|queue",
    re.IGNORECASE,
)
_LOGGING = re.compile(r"log|metric|wandb|print|progress|summary|tqdm", re.IGNORECASE)
_CONVERTING = re.compile(r"\b(as)?array \((\S*/)?(array_constructors|lax_numpy)\.py")


def work(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    if loss.is_launching or loop.launches_in(loss.doings) >= topics.MANY_LAUNCHES / 2:
        return small_launches(profile, loop, loss)
    if share_of(loss, lambda doing: doing.cause == activity.UPLOAD) > 0.5:
        return uploading(profile, loop, loss)
    if is_likely_collection(loop, loss):
        return likely_collection(profile, loop, loss)
    place, library = place_of(loss), most_of(loss, lambda doing: doing.library)
    message = f"{waiting(loss)} while the host is in {place}"
    if (
        library
        and library not in place
        and not library.startswith("builtins.")
        and share_of(loss, lambda doing: doing.library == library) > 0.5
    ):
        message += f", which calls {clipped(library.partition(' (')[0], LONGEST_NAME)}"
    if calls := _traced_calls(loop, loss):
        return Words(
            "host-work",
            f"{message}. The Python tracer records {calls:,.0f} calls there per step, which inflates it.",
            "Record again without the tracer before you change anything: xtrace.record(), or "
            "python_tracer_level=0. Most of this time may then be gone.",
        )
    return Words("host-work", f"{message}.", _work_remedy(profile, loop, loss, place, library))


def _work_remedy(profile: OpProfile, loop: Loop, loss: Loss, place: str, library: str) -> str:
    own = re.sub(r"\([^)]*\.py:\d+\)", "", place)  # a user's file may be called anything
    words = f"{own} {library.partition(' (')[0]} {'queue' * ('queue.py' in library)}"
    is_too_long = is_too_long_to_hide(profile, loss)
    hidden = f"The device's {duration(busy_us(profile))} per step can hide little of that."
    if _SAVING.search(words):
        how = by_framework(profile, "Orbax's AsyncCheckpointer", "CheckpointManager.save_async")
        return f"Save in the background{how and f' ({how})'}, or less often."
    if loss.is_once and loss.has_steps:
        return "A long job pays this once. Do it while the device works, or keep its result."
    if _CONVERTING.search(library):
        return (
            "jax.numpy converts a list element by element. Build the array with NumPy, and pass "
            "that on whole."
        )
    if _LOADING.search(words) or (loop.caller.is_keras and not _LOGGING.search(words)):
        how = by_framework(profile, "a thread that calls jax.device_put", "MpDeviceLoader")
        how = "workers= of a PyDataset, or tf.data's prefetch" if loop.caller.is_keras else how
        if is_too_long:
            return (
                f"{hidden} Prepare the data once, ahead of the loop, or load it in several "
                f"workers, and prefetch{how and f' ({how})'}."
            )
        return (
            f"Load batches ahead, beside the step{how and f' ({how})'}. If the loader does so already, "
            "give it more workers or less to do."
        )
    if "sleep" in words:
        return "If the job is waiting for requests, nothing is lost. If not, remove the sleep."
    if _LOGGING.search(words) or loss.pauses:
        return "Do that less often, or on a background thread."
    if is_too_long:
        return (
            f"{hidden} Make that work quicker, do it once ahead of the loop, or spread it over "
            "several processes."
        )
    if read := _steady_read(loop):
        return f"The device could hide that, but each step first waits for {read}. Read it a step late."
    if loop.waits_per_step >= 0.5:
        return (
            "Do that work while the device runs: launch the next step before waiting for a result, "
            "or move the work to a thread."
        )
    return "The host is the bottleneck: make that work quicker, or move it to other processes."


def _steady_read(loop: Loop) -> str:
    reads = loop.reads_by_doing
    if sum(reads.values()) < 0.5:
        return ""
    function = max(reads, key=lambda doing: (bool(doing.function), reads[doing])).function
    return f"a value that {function} reads" if function else "a value that it reads"


def _traced_calls(loop: Loop, loss: Loss) -> float:
    """Per step, if they are so short that the tracer takes much of their time."""
    host, functions = loop.host, {doing.function for doing in loss.doings}
    calls = sum(host.traced_calls.get(function, 0) for function in functions)
    spans = host.activity.spans(flags(doing in loss.doings for doing in host.activity.doings))
    is_inflated = (spans.end - spans.start).sum() / PS_PER_US < _MOST_TRACED_US * calls
    return calls / max(len(loop.core.summary.steps), 1) if is_inflated else 0


def is_likely_collection(loop: Loop, loss: Loss) -> bool:
    """A pause in plain Python that every step runs, in a capture that would not show a collection."""
    if loop.host.is_observed or max(loss.pauses.values(), default=0) < _SHORTEST_COLLECTION_US:
        return False
    if (
        share_of(
            loss, lambda d: bool(d.library) or d.cause.kind not in (activity.PYTHON, "unexplained")
        )
        > 0.5
    ):
        return False
    is_regular = len(loss.pauses) > 2 and len(set(np.diff(sorted(loss.pauses)).tolist())) == 1
    runs = loop.host.activity.spans(flags(d in loss.doings for d in loop.host.activity.doings))
    return not is_regular and 2 * len(runs.start) >= len(loop.core.summary.steps)


def likely_collection(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    place = place_of(loss)
    seen = f" in {place}, which usually takes far less" if place else ", with no event on the host"
    return Words(
        "garbage-collection",
        f"{waiting(loss)}{seen}. That is likely Python's garbage collector, which leaves no trace; "
        "a stall in reading or writing a file would look the same.",
        "xtrace.record() tells the two apart. For the collector, call gc.collect() and gc.freeze() "
        "once the job is set up.",
    )


def collecting(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    return Words(
        "garbage-collection",
        f"{waiting(loss)} while Python's garbage collector walks the heap.",
        "Call gc.collect() and gc.freeze() once the job is set up. Or gc.disable(), and collect on "
        "all hosts in the same step.",
    )
