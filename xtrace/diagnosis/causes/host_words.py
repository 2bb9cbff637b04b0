"""What to say of each topic of the host's time: what was seen, and what to change."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from xtrace.base.arrays import PS_PER_US, flags
from xtrace.base.wording import clipped, count, duration, numbered, some
from xtrace.diagnosis.causes import host_topics as topics
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.host_topics import Loop, Topic
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.checks.framework import JAX, framework
from xtrace.hlo.scopes.model import BACKWARD
from xtrace.store.reduce import activity
from xtrace.store.reduce.model import Doing

_LONGEST_NAME = 60
_MANY_ARGUMENTS = 200
_MOST_TRACED_US = 2.5  # per call, below which the tracer's own time is much of it
_SHORTEST_COLLECTION_US = 50_000  # that is told from a busy machine's other delays
_SAVING = re.compile(r"checkpoint|ckpt|save|dump|orbax|pickle|serializ", re.IGNORECASE)
_LOADING = re.compile(
    r"load|batch|data|fetch|input|next|iter|(?<!th)read|collate|token|augment|preproc|sample|getitem|queue",
    re.IGNORECASE,
)
_LOGGING = re.compile(r"log|metric|wandb|print|progress|summary|tqdm", re.IGNORECASE)
_CONVERTING = re.compile(r"\b(as)?array \((\S*/)?(array_constructors|lax_numpy)\.py")
_SOURCE = attrgetter("source")
_IN_RUNTIME = (activity.DISPATCH, activity.UPLOAD, activity.READ)
_MOST_HIDDEN = 2  # times the device's own time, of host work that overlap is a remedy for
_RECORD = "xtrace.record() names the function, with no annotation."


class Loss(NamedTuple):
    """The time of one topic on the critical path, per step unless `is_once`."""

    topic: Topic
    doings: dict[Doing, float]
    time_us: float
    pauses: Mapping[int, float] = {}  # by step, if most of it is in a few
    capture: int | None = None  # that has most of it
    reads: float = 0  # per step, if those are the matter
    is_once: bool = False
    has_steps: bool = True


class _Words(NamedTuple):
    code: str
    message: str
    remedy: str


def describe(profile: OpProfile, loop: Loop, loss: Loss) -> Advice:
    code, message, remedy = (_reading if loss.reads else _WORDS[loss.topic.kind])(
        profile, loop, loss
    )
    source = _source(loss)
    is_own = loss.topic.kind == topics.WORK or loss.reads
    if loss.topic.kind == topics.LAUNCHING and not loss.is_once:
        source = source if loop.host.is_observed and source else loop.small_source or source
    evidence = {"host_us": loss.time_us}
    if profile.step and not loss.is_once:
        evidence["busy_us"] = profile.step.compute_us + profile.step.communication_us
    return Advice(
        code,
        message,
        remedy,
        source=source if is_own else source or loop.caller.source * (loss.topic.kind != topics.GAP),
        is_upper_bound=True,
        evidence=evidence,
        host_span=_most(loss, lambda doing: doing.annotation) if is_own else "",
        is_priced=True,
        is_minor=code == "unexplained-idle" and bool(loss.pauses),  # a busy machine has those too
    )


def _source(loss: Loss) -> str:
    """Samples miss short stretches of Python. But a line that was seen to launch does launch."""
    seen = {d: time for d, time in loss.doings.items() if d.source and d.cause in _IN_RUNTIME}
    return _most(loss, _SOURCE) or _most(loss._replace(doings=seen), _SOURCE)


def _most(loss: Loss, of: Callable[[Doing], str]) -> str:
    """The value that has at least half of the time."""
    times: dict[str, float] = {}
    for doing, time in loss.doings.items():
        times[of(doing)] = times.get(of(doing), 0) + time
    named = {value: time for value, time in times.items() if value}
    is_enough = 2 * sum(named.values()) >= sum(times.values())
    return max(named, key=named.__getitem__) if named and is_enough else ""


def _waits(loss: Loss) -> str:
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


def _place(loss: Loss) -> str:
    """The user's span and function, as far as they are known."""
    function = _most(loss, lambda doing: doing.function)
    name = loss.topic.name if loss.topic.kind == topics.WORK else ""
    is_annotation = bool(name) and not function.startswith(name)
    if is_annotation and function and not function.startswith(f"{name} ("):
        return f"{clipped(name, _LONGEST_NAME)}, in {clipped(function, _LONGEST_NAME)}"
    return clipped(function or name, _LONGEST_NAME)


def _share(loss: Loss, is_chosen: Callable[[Doing], bool]) -> float:
    whole = sum(loss.doings.values())
    return (
        sum(time for doing, time in loss.doings.items() if is_chosen(doing)) / whole if whole else 0
    )


def _work(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    if loop.launches_in(loss.doings) >= topics.MANY_LAUNCHES / 2:
        return _small_launches(profile, loop, loss)
    if _share(loss, lambda doing: doing.cause == activity.UPLOAD) > 0.5:
        return _uploading(profile, loop, loss)
    if _is_likely_collection(loop, loss):
        return _likely_collection(profile, loop, loss)
    place, library = _place(loss), _most(loss, lambda doing: doing.library)
    message = f"{_waits(loss)} while the host is in {place}"
    if (
        library
        and library not in place
        and not library.startswith("builtins.")
        and _share(loss, lambda doing: doing.library == library) > 0.5
    ):
        message += f", which calls {clipped(library.partition(' (')[0], _LONGEST_NAME)}"
    if calls := _traced_calls(loop, loss):
        return _Words(
            "host-work",
            f"{message}. The Python tracer records {calls:,.0f} calls there per step, which inflates it.",
            "Record again without the tracer before you change anything: xtrace.record(), or "
            "python_tracer_level=0. Most of this time may then be gone.",
        )
    return _Words("host-work", f"{message}.", _work_remedy(profile, loop, loss, place, library))


def _work_remedy(profile: OpProfile, loop: Loop, loss: Loss, place: str, library: str) -> str:
    own = re.sub(r"\([^)]*\.py:\d+\)", "", place)  # a user's file may be called anything
    words = f"{own} {library.partition(' (')[0]} {'queue' * ('queue.py' in library)}"
    busy_us = profile.step.compute_us + profile.step.communication_us if profile.step else 0
    is_too_long = not loss.is_once and not loss.pauses and loss.time_us > _MOST_HIDDEN * busy_us
    hidden = f"The device's {duration(busy_us)} per step can hide little of that."
    if _SAVING.search(words):
        how = _for(profile, "Orbax's AsyncCheckpointer", "CheckpointManager.save_async")
        return f"Save in the background{how and f' ({how})'}, or less often."
    if loss.is_once and loss.has_steps:
        return "A long job pays this once. Do it while the device works, or keep its result."
    if _CONVERTING.search(library):
        return (
            "jax.numpy converts a list element by element. Build the array with NumPy, and pass "
            "that on whole."
        )
    if _LOADING.search(words) or (loop.caller.is_keras and not _LOGGING.search(words)):
        how = _for(profile, "a thread that calls jax.device_put", "MpDeviceLoader")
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
    if loop.waits_per_step >= 0.5:
        return (
            "Do that work while the device runs: launch the next step before waiting for a result, "
            "or move the work to a thread."
        )
    return "The host is the bottleneck: make that work quicker, or move it to other processes."


def _traced_calls(loop: Loop, loss: Loss) -> float:
    """Per step, if they are so short that the tracer takes much of their time."""
    host, functions = loop.host, {doing.function for doing in loss.doings}
    calls = sum(host.traced_calls.get(function, 0) for function in functions)
    spans = host.activity.spans(flags(doing in loss.doings for doing in host.activity.doings))
    is_inflated = (spans.end - spans.start).sum() / PS_PER_US < _MOST_TRACED_US * calls
    return calls / max(len(loop.core.summary.steps), 1) if is_inflated else 0


def _is_likely_collection(loop: Loop, loss: Loss) -> bool:
    """A pause in plain Python that every step runs, in a capture that would not show a collection."""
    if loop.host.is_observed or max(loss.pauses.values(), default=0) < _SHORTEST_COLLECTION_US:
        return False
    if (
        _share(
            loss, lambda d: bool(d.library) or d.cause.kind not in (activity.PYTHON, "unexplained")
        )
        > 0.5
    ):
        return False
    is_regular = len(loss.pauses) > 2 and len(set(np.diff(sorted(loss.pauses)).tolist())) == 1
    runs = loop.host.activity.spans(flags(d in loss.doings for d in loop.host.activity.doings))
    return not is_regular and 2 * len(runs.start) >= len(loop.core.summary.steps)


def _likely_collection(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    place = _place(loss)
    seen = f" in {place}, which usually takes far less" if place else ", with no event on the host"
    return _Words(
        "garbage-collection",
        f"{_waits(loss)}{seen}. That is likely Python's garbage collector, which leaves no trace; "
        "a stall in reading or writing a file would look the same.",
        "xtrace.record() tells the two apart. For the collector, call gc.collect() and gc.freeze() "
        "once the job is set up.",
    )


def _collecting(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    return _Words(
        "garbage-collection",
        f"{_waits(loss)} while Python's garbage collector walks the heap.",
        "Call gc.collect() and gc.freeze() once the job is set up. Or gc.disable(), and collect on "
        "all hosts in the same step.",
    )


def _small_launches(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    place, programs = _place(loss), some(loop.small_programs, 2)
    if place and loss.topic.kind == topics.WORK:
        own = loop.launches_in({d for d in loss.doings if loop.topic(d) == loss.topic})
        # Samples tell whose launches they are only roughly.
        part = "many" if loop.host.is_observed else f"{min(own, loop.launches):,.0f}"
        reads = f" and {count(round(loss.reads), 'read')}" if loss.reads else ""
        seen = f"{place} makes {part} of a step's {loop.launches:,.0f} launches{reads}"
    else:
        main, others = loop.main and loop.main.name, loop.launches - 1
        seen = f"Beside {main}, a step launches {others:,.0f} small programs ({programs})"
    remedy = _for(
        profile,
        "Outside jax.jit each jax.numpy call is a launch. Do that work inside the jitted step, in one "
        "jitted function of its own, or with NumPy on the host.",
        "Each read or sync ends a graph. Keep that work in the step's graph, or do it on CPU tensors.",
    )
    remedy = remedy or "Do that work inside the compiled step, or on the host."
    return _Words("launch-bound", f"{seen}. {_waits(loss)} for them.", remedy)


def _launching(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    if loop.is_eager:
        makers: Counter[str] = Counter()
        for doing, launches in loop.launches_by_doing.items():
            makers[doing.function] += round(launches)
        most = next((f", most in {name}" for name, _ in makers.most_common(1) if name), "")
        is_repeated = len(loop.small_programs) < 2 and loop.caller.source
        remedy = _for(
            profile,
            "Put the loop around these calls under one jax.jit, with lax.scan or jax.vmap."
            if is_repeated
            else "Put the whole step under one jax.jit, the optimizer's update included."
            if BACKWARD in profile.ops.phase.values
            else "Put the whole step under one jax.jit, with jax.vmap or lax.scan for its Python loops.",
            "Make the step one graph: call torch_xla.sync() once, and read no value before it.",
        )
        message = f"{_waits(loss)} while the host launches {loop.launches:,.0f} programs{most}."
        return _Words("launch-bound", message, remedy or "Compile the whole step as one program.")
    if loss.is_once and loss.has_steps:
        return _Words(
            "launch-bound",
            f"{_waits(loss)} in calls that launch programs. A first call takes that long where it "
            "loads or tunes kernels.",
            "A long job pays this once. To leave it out of a capture, run a step first.",
        )
    is_many = loop.launches_in(loss.doings) >= topics.MANY_LAUNCHES
    if is_many or loop.eager_launches >= topics.SOME_EAGER:
        return _small_launches(profile, loop, loss)
    message = f"{_waits(loss)} while the host launches the next program"
    remedy = "Give each launch more work: a larger batch" + _for(
        profile, ", or several steps in one scan", ""
    )
    if loop.argument_count >= _MANY_ARGUMENTS:
        message += f", which has {loop.argument_count:,} arguments"
        remedy += _for(profile, ". Or pass fewer arrays, by stacking the layers", "")
    if loop.waits_per_step >= 0.5:
        calls = _for(profile, " (no block_until_ready in the loop)", " (no wait=True in the loop)")
        remedy = f"Launch the next step before waiting for this one{calls}. Or g{remedy[1:]}"
    if loop.uploads_per_step >= topics.MANY_UPLOADS and _for(profile, "jax", ""):
        message += f", and copies {loop.uploads_per_step:,.0f} arguments to the devices for it"
        remedy = f"jax.device_put those that do not change once, with their sharding. {remedy}"
    return _Words("launch-bound", f"{message}.", f"{remedy}.")


def _nnx(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    likely = "" if loop.has_names or any(d.library for d in loss.doings) else "most likely "
    return _Words(
        "launch-bound",
        f"{_waits(loss)} for the host, {likely}in nnx.jit, which walks the whole model at every call.",
        "Call nnx.split once, and pass the state to a function under jax.jit that calls nnx.merge. "
        "Or use nnx.cached_partial.",
    )


def _reading(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    if loop.launches_in(loss.doings) >= topics.MANY_LAUNCHES / 2 and loss.topic.kind == topics.WORK:
        return _small_launches(profile, loop, loss)
    annotation = _most(loss, lambda doing: doing.annotation)
    place = _place(loss) or ("" if annotation in loop.view.merged.series else annotation)
    where = f" in {place}" if place else ""
    how = _for(profile, "x.copy_to_host_async()", "xm.add_step_closure")
    remedy = f"Read values less often, or one step late{how and f' ({how})'}."
    if not loss.reads:
        return _Words(
            "host-transfer", f"{_waits(loss)} while the host reads from it{where}.", remedy
        )
    if loss.reads >= topics.MANY_LAUNCHES / 2:
        remedy += _for(profile, " Fetch them together, with one jax.device_get.", "")
    return _Words(
        "host-transfer",
        f"Each step reads {count(max(round(loss.reads), 1), 'value')} from the device{where}. The host "
        "waits for that, and the device then waits for the host.",
        remedy,
    )


def _uploading(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    place = _place(loss)
    remedy = _for(
        profile,
        "A NumPy argument is copied in every call: jax.device_put weights and tables once. Put a "
        "batch there a step ahead, and in its narrowest type.",
        "Move weights and tables to the device once, and feed batches through MpDeviceLoader.",
    )
    return _Words(
        "host-transfer",
        f"{_waits(loss)} while arrays are copied to it from the host{place and f', in {place}'}.",
        remedy or "Keep arrays on the device between steps, and copy each batch a step ahead.",
    )


def _tracing(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    remedy = (
        'For inference, torch.compile(backend="openxla") traces only once. Else use a larger batch.'
    )
    if loop.waits_per_step >= 0.5:
        remedy = f"If the loop passes wait=True to torch_xla.sync(), leave that out. {remedy}"
    return _Words("host-work", f"{_waits(loss)} while Python traces the step.", remedy)


def _silence(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    if _is_likely_collection(loop, loss):
        return _likely_collection(profile, loop, loss)
    message = f"{_waits(loss)} for the host, whose events do not say what it does."
    if loop.caller.is_keras and not loss.is_once:
        return _Words(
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
    return _Words("unexplained-idle", f"{message} Often that is {likely}.", _record(profile, loop))


def _gap(profile: OpProfile, loop: Loop, loss: Loss) -> _Words:
    if any(capture.host.last_events for capture in profile.view.merged.captures):
        message = f"{_waits(loss)} between programs that the host has already launched."
        remedy = (
            "Record with host_tracer_level=3, which shows the runtime's own transfers and waits."
        )
    else:
        message = f"{_waits(loss)} between programs, and the capture has no events of the host."
        remedy = f"Record with the host's tracer on. {_record(profile, loop)}"
    return _Words("unexplained-idle", message, remedy)


def _record(profile: OpProfile, loop: Loop) -> str:
    if loop.host.is_observed:
        return "No sample of the stack fell there. Record more steps, or annotate the loop's parts."
    return (
        _for(profile, _RECORD, _RECORD)
        or "Annotate the loop's parts, or turn the Python tracer on."
    )


def _for(profile: OpProfile, jax: str, pytorch: str) -> str:
    """Empty for any other framework."""
    return pytorch if profile.is_pytorch else jax if framework(profile.view) in (JAX, "") else ""


_WORDS = {
    topics.WORK: _work,
    topics.LAUNCHING: _launching,
    topics.NNX: _nnx,
    topics.READING: _reading,
    topics.UPLOADING: _uploading,
    topics.COLLECTING: _collecting,
    topics.TRACING: _tracing,
    topics.SILENCE: _silence,
    topics.GAP: _gap,
}
