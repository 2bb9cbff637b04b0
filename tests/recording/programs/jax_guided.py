"""Recordings of a job that runs with profile-guided optimization (PGLE).

A CPU's profile is empty, so each is given a text of its own, by which to follow it to the compiler.
"""

import itertools
from unittest import mock

import jax
import jax.numpy as jnp
from flax import nnx
from jax._src import compiler, profiler
from scenarios import run_all, scenario

import xtrace

numbers, compiled_with = itertools.count(), []
real_compile = compiler.compile_or_get_cached
start_trace = jax.profiler.start_trace = mock.Mock(wraps=jax.profiler.start_trace)
stop_trace = jax.profiler.stop_trace = mock.Mock(wraps=jax.profiler.stop_trace)


class Net(nnx.Module):
    def __init__(self):
        self.up = nnx.Linear(8, 8, rngs=nnx.Rngs(0))

    def __call__(self, batch):
        return self.up(batch)


def watched_compile(backend, module, devices, options, *others, **named):
    if "jit_forward" in str(module.operation.attributes["sym_name"]):
        compiled_with.append((options.executable_build_options.fdo_profile or b"").decode())
    return real_compile(backend, module, devices, options, *others, **named)


class Session:
    """Counts as the process's one profiler, and unlike a CPU's lets go of it when it stops."""

    def __init__(self, _):
        assert start_trace.call_count == stop_trace.call_count, "another session is active"

    def stop(self):
        return b""


class Profilers:
    ProfilerSession = staticmethod(
        lambda options: (Session if options.raise_error_on_start_failure else REAL.ProfilerSession)(
            options
        )
    )
    get_fdo_profile = staticmethod(lambda *_, **__: b"run")
    aggregate_profiled_instructions = staticmethod(lambda *_: f"profile {next(numbers)}".encode())

    def __getattr__(self, name):
        return getattr(REAL, name)


MODEL, REAL = Net(), profiler._profiler
compiler.compile_or_get_cached, profiler._profiler = watched_compile, Profilers()
jax.config.update("jax_enable_pgle", True)


def new_job():
    compiled_with.clear()
    batch = jnp.ones((next(numbers) + 1, 8))  # unlike that of any job before

    @nnx.jit
    def forward(model):
        return model(batch)

    return lambda steps: [forward(MODEL).block_until_ready() for _ in range(steps)]


@scenario
def optimized_before(logdir):
    run = new_job()
    run(5)
    with xtrace.record(logdir, model=MODEL):
        run(5)
        settings = [jax.config.jax_enable_pgle, jax.config.jax_pgle_profiling_runs]
    run(5)
    return {"compiled_with": compiled_with, "settings": settings}


@scenario
def optimized_under_the_annotator(logdir):
    run = new_job()
    with xtrace.annotate(MODEL):
        run(5)
        with xtrace.record(logdir, model=MODEL):
            run(5)
    return {"compiled_with": compiled_with}


@scenario
def not_optimized_yet(logdir):
    run = new_job()
    with xtrace.record(logdir):
        run(5)
    meanwhile = len(compiled_with)
    run(5)
    return {"compiled_with": compiled_with, "meanwhile": meanwhile}


run_all()
