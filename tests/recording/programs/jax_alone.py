"""Recordings of one JAX process with two devices, of which it uses one."""

import contextlib
import os
import sys

import jax
import jax.numpy as jnp
from scenarios import refusal, run_all, scenario

import xtrace


@jax.jit
@jax.grad
def step(weights, x):
    for index in range(2):
        with jax.named_scope(f"layer_{index}"):
            x = jnp.tanh(x @ weights)
    return x.sum()


@jax.jit
def earlier(x):
    with jax.named_scope("earlier"):
        return jnp.tanh(x @ x @ x)


X = jnp.full((512, 512), 0.001)
jax.block_until_ready((step(X, X), earlier(X)))


@scenario
def training(logdir):
    # No result is kept, so there is no array to wait on.
    for _ in range(8):
        earlier(X)
    with xtrace.record(logdir) as recording:
        for _ in range(4):
            step(X, X)
        too_early = refusal(lambda: recording.trace)
    return {
        "too_early": too_early,
        "path": recording.path,
        "modules": list(recording.trace.modules()["module"]),
        "imported_torch": "torch" in sys.modules,
    }


@scenario
def twice(logdir):
    first = xtrace.record(logdir).start()
    earlier(X)
    first.stop()
    with xtrace.record(logdir):
        step(X, X)
    return {
        "first": list(first.trace.modules()["module"]),
        "restart": refusal(first.start),
        "stop_again": refusal(first.stop),
    }


@scenario
def raising(logdir):
    try:
        with xtrace.record(logdir):
            step(X, X)
            raise KeyError("from the program")
    except KeyError as error:
        return {"raised": error.args[0]}


@scenario
def remote(_logdir):
    with xtrace.record("memory://bucket/logs") as recording:
        step(X, X)
    return {"path": recording.path, "modules": list(recording.trace.modules()["module"])}


@scenario
def continuous(logdir):
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    options.advanced_configuration = {"enable_continuous_profiling": True}
    with jax.profiler.trace(logdir / "by_hand", profiler_options=options):
        step(X, X).block_until_ready()
    with xtrace.record(logdir / "recorded", profiler_options=options):
        step(X, X)


@scenario
def moving(logdir):
    os.chdir(logdir.parent)
    with xtrace.record(logdir.name):
        os.chdir(os.sep)
        step(X, X)


@scenario
def refusals(logdir):
    logdir.mkdir()
    (logdir / "file").touch()
    facts = {
        "model": refusal(lambda: xtrace.record(logdir, model=object())),
        "framework": refusal(lambda: xtrace.record(logdir, framework="torch_xla")),
        "file": refusal(xtrace.record(logdir / "file").start),
        "url": refusal(lambda: xtrace.record("nowhere://logs")),
    }
    with jax.profiler.trace(logdir / "by_hand"):
        facts["profiler_busy"] = refusal(xtrace.record(logdir).start)
    with xtrace.record(logdir):
        facts["nested"] = refusal(xtrace.record(logdir).start)
    with contextlib.ExitStack() as stack:
        stack.enter_context(xtrace.record(logdir))
        jax.profiler.stop_trace()
        facts["stopped_by_hand"] = refusal(stack.close)
    with xtrace.record(logdir / "afterwards"):
        step(X, X)
    return facts


run_all()
