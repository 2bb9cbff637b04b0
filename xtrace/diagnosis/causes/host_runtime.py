"""Advice on the host's calls into the runtime: launches, reads and uploads."""

from __future__ import annotations

from collections import Counter

from xtrace.base.wording import count, some
from xtrace.diagnosis.causes import host_topics as topics
from xtrace.diagnosis.causes.host_loss import (
    Loss,
    Words,
    by_framework,
    is_too_long_to_hide,
    most_of,
    place_of,
    waiting,
)
from xtrace.diagnosis.causes.host_topics import Loop
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.hlo.scopes.model import BACKWARD

_MANY_ARGUMENTS = 200
_CONVERSIONS = {"jit_convert_element_type", "jit_stage"}


def small_launches(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    place, programs = place_of(loss), some(loop.small_programs, 2)
    if place and loss.topic.kind == topics.WORK:
        own = loop.launches_in({d for d in loss.doings if loop.topic(d) == loss.topic})
        # Samples tell whose launches they are only roughly.
        part = "many" if loop.host.is_observed else f"{min(own, loop.launches):,.0f}"
        reads = f" and {count(round(loss.reads), 'read')}" if loss.reads else ""
        seen = f"{place} makes {part} of a step's {loop.launches:,.0f} launches{reads}"
    else:
        main, others = loop.main and loop.main.name, loop.launches - 1
        seen = f"Beside {main}, a step launches {others:,.0f} small programs ({programs})"
    remedy = by_framework(
        profile,
        "Outside jax.jit each jax.numpy call is a launch. Do that work inside the jitted step, in one "
        "jitted function of its own, or with NumPy on the host.",
        "Each read or sync ends a graph. Keep that work in the step's graph, or do it on CPU tensors.",
    )
    remedy = remedy or "Do that work inside the compiled step, or on the host."
    return Words("launch-bound", f"{seen}. {waiting(loss)} for them.", remedy)


def launching(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    if loop.is_eager:
        makers: Counter[str] = Counter()
        for doing, launches in loop.launches_by_doing.items():
            makers[doing.function] += round(launches)
        most = next((f", most in {name}" for name, _ in makers.most_common(1) if name), "")
        is_repeated = len(loop.small_programs) < 2 and loop.caller.source
        remedy = by_framework(
            profile,
            "Put the loop around these calls under one jax.jit, with lax.scan or jax.vmap."
            if is_repeated
            else "Put the whole step under one jax.jit, the optimizer's update included."
            if BACKWARD in profile.ops.phase.values
            else "Put the whole step under one jax.jit, with jax.vmap or lax.scan for its Python loops.",
            "Make the step one graph: call torch_xla.sync() once, and read no value before it.",
        )
        if remedy and 2 * loop.launches_of(_CONVERSIONS) > loop.launches:
            remedy = (
                f"Pass NumPy arrays straight to the jitted function, without jnp.asarray. {remedy}"
            )
        if remedy and sum(loop.reads_by_doing.values()) > 2 * loop.launches:
            remedy = (
                "The host takes an array's values one by one. Keep it in NumPy, or fetch it whole."
            )
        message = f"{waiting(loss)} while the host launches {loop.launches:,.0f} programs{most}."
        return Words("launch-bound", message, remedy or "Compile the whole step as one program.")
    if loss.is_once and loss.has_steps:
        return Words(
            "launch-bound",
            f"{waiting(loss)} in calls that launch programs. A first call takes that long where it "
            "loads or tunes kernels.",
            "A long job pays this once. To leave it out of a capture, run a step first.",
        )
    is_many = loop.launches_in(loss.doings) >= topics.MANY_LAUNCHES
    if is_many or loop.eager_launches >= topics.SOME_EAGER:
        return small_launches(profile, loop, loss)
    message = f"{waiting(loss)} while the host launches the next program"
    remedy = "Give each launch more work: a larger batch" + by_framework(
        profile, ", or several steps in one scan", ""
    )
    if loop.argument_count >= _MANY_ARGUMENTS:
        message += f", which has {loop.argument_count:,} arguments"
        remedy += by_framework(profile, ". Or pass fewer arrays, by stacking the layers", "")
    if loop.waits_per_step >= 0.5 and not is_too_long_to_hide(profile, loss):
        calls = by_framework(
            profile, " (no block_until_ready in the loop)", " (no wait=True in the loop)"
        )
        remedy = f"Launch the next step before waiting for this one{calls}. Or g{remedy[1:]}"
    if loop.uploads_per_step >= topics.MANY_UPLOADS and by_framework(profile, "jax", ""):
        message += f", and copies {loop.uploads_per_step:,.0f} arguments to the devices for it"
        remedy = f"jax.device_put those that do not change once, with their sharding. {remedy}"
    return Words("launch-bound", f"{message}.", f"{remedy}.")


def nnx(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    likely = "" if loop.has_names or any(d.library for d in loss.doings) else "most likely "
    return Words(
        "launch-bound",
        f"{waiting(loss)} for the host, {likely}in nnx.jit, which walks the whole model at every call.",
        "Call nnx.split once, and pass the state to a function under jax.jit that calls nnx.merge. "
        "Or use nnx.cached_partial.",
    )


def reading(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    if loop.is_eager and loss.topic.kind == topics.LAUNCHING:
        return launching(profile, loop, loss)
    if loop.launches_in(loss.doings) >= topics.MANY_LAUNCHES / 2 and loss.topic.kind == topics.WORK:
        return small_launches(profile, loop, loss)
    annotation = most_of(loss, lambda doing: doing.annotation)
    place = place_of(loss) or ("" if annotation in loop.view.merged.series else annotation)
    where = f" in {place}" if place else ""
    how = by_framework(profile, "x.copy_to_host_async()", "xm.add_step_closure")
    remedy = f"Read values less often, or one step late{how and f' ({how})'}."
    if not loss.reads:
        return Words(
            "host-transfer", f"{waiting(loss)} while the host reads from it{where}.", remedy
        )
    if loss.reads >= topics.MANY_LAUNCHES / 2:
        remedy += by_framework(profile, " Fetch them together, with one jax.device_get.", "")
    return Words(
        "host-transfer",
        f"Each step reads {count(max(round(loss.reads), 1), 'value')} from the device{where}. The host "
        "waits for that, and the device then waits for the host.",
        remedy,
    )


def uploading(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    place = place_of(loss)
    remedy = by_framework(
        profile,
        "A NumPy argument is copied in every call: jax.device_put weights and tables once. Put a "
        "batch there a step ahead, and in its narrowest type.",
        "Move weights and tables to the device once, and feed batches through MpDeviceLoader.",
    )
    return Words(
        "host-transfer",
        f"{waiting(loss)} while arrays are copied to it from the host{place and f', in {place}'}.",
        remedy or "Keep arrays on the device between steps, and copy each batch a step ahead.",
    )


def tracing(profile: OpProfile, loop: Loop, loss: Loss) -> Words:
    remedy = (
        'For inference, torch.compile(backend="openxla") traces only once. Else use a larger batch.'
    )
    if loop.waits_per_step >= 0.5:
        remedy = f"If the loop passes wait=True to torch_xla.sync(), leave that out. {remedy}"
    return Words("host-work", f"{waiting(loss)} while Python traces the step.", remedy)
