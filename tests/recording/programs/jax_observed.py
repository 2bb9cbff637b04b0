"""Recordings of a JAX process with two devices, whose host is slow or compiles for known reasons."""

import dataclasses
import functools
import gc
import re
import sys
import threading
import time
import weakref

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import pjit
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from scenarios import run_all, scenario

import xtrace
from xtrace.recording.jax_models import caches

X = jnp.ones((8, 4))
step = jax.jit(lambda x: x + 1)
step(X)


def fetch_rows():
    until = time.thread_time() + 0.002  # less than Python's own switch interval
    while time.thread_time() < until:
        pass


def match_badly():
    return re.match("(a*)*b", "a" * 22)  # one call into C, which holds the GIL


def serve():
    with jax.profiler.TraceAnnotation("served"):
        step(X)
        time.sleep(0.2)


@scenario
def slow_host(logdir):
    before = (sys.getswitchinterval(), list(gc.callbacks), pjit._pjit_lower)
    with xtrace.record(logdir):
        with jax.profiler.TraceAnnotation("loop"):
            for _ in range(200):
                fetch_rows()
                step(X).block_until_ready()
        with jax.profiler.TraceAnnotation("held"):
            match_badly()
        with jax.profiler.TraceAnnotation("collect"):
            gc.collect()
        server = threading.Thread(target=serve)
        server.start()
        server.join()
    return {"undone": before == (sys.getswitchinterval(), gc.callbacks, pjit._pjit_lower)}


@dataclasses.dataclass(frozen=True)
class Config:
    width: int = 4
    rate: float = 0.1


@functools.partial(jax.tree_util.register_dataclass, data_fields=["x"], meta_fields=["update"])
@dataclasses.dataclass
class State:
    x: object
    update: object


def named(name, **options):
    """A function of its own to JAX, as if it had its own `def`."""

    def function(batch, mode=None):
        return jax.tree.map(lambda x: x * x, batch)

    function.__name__ = name
    return jax.jit(function, **options)


def make_step(is_training=True):
    def made(x):
        return x * 2 + 1 if is_training else x

    return jax.jit(made)


@scenario
def compiles(logdir):
    devices = jax.devices()
    split = jax.device_put(X, NamedSharding(Mesh(devices, ["data"]), P("data")))
    whole = jax.device_put(X, NamedSharding(Mesh(devices, ["data"]), P()))
    rows, zero = np.ones((8, 4), np.float32), np.float32(0)
    static = {"static_argnames": "mode"}
    calls = {  # before the recording, and in it
        named("shaped"): (({"x": rows},), ({"x": rows[:6]},)),
        named("typed"): ((rows,), (rows.astype(np.int32),)),
        named("weak"): (({"clock": 0.0},), ({"clock": zero},)),
        named("sharded"): ((whole,), (split,)),
        named("moved"): tuple((jax.device_put(X, device),) for device in devices),
        named("grown"): (({"x": rows},), ({"x": rows, "mask": rows},)),
        named("contained"): (([rows],), ((rows,),)),
        named("flagged", **static): ((rows, "train"), (rows, "eval")),
        named("configured", **static): ((rows, Config()), (rows, Config(rate=0.2))),
        named("unhashed", **static): ((rows, object()), (rows, object())),
        named("stateful"): ((State(rows, lambda: 0),), (State(rows, lambda: 0),)),
    }
    precise, ahead, kept = named("precise"), named("ahead"), make_step()
    for function, (first, _) in calls.items():
        function(*first)
    precise(rows), kept(rows), X + X
    early = named("early").lower(rows)
    with xtrace.record(logdir):
        for function, (_, second) in calls.items():
            function(*second)
        with jax.default_matmul_precision("highest"):
            precise(rows)
        for lowered in [ahead.lower(rows[:size]) for size in (1, 2)]:
            lowered.compile()
        early.compile()
        make_step()(rows)
        make_step(is_training=False)(rows)
        for _ in range(2):
            jax.lax.scan(lambda carry, _: (carry + 1, None), X, length=3)
        for size in (1, 2):
            jnp.add(rows[:size], rows[:size])
        jax.vjp(named("derived"), X)[1](X)
        dropped = named("dropped")
        dropped(rows)
        reference = weakref.ref(dropped.__wrapped__)
        del dropped
        gc.collect()
        return {"is_freed": reference() is None}


@scenario
def annotated(logdir):
    function = named("annotated")
    function(X)
    with caches.programs_for("names"), xtrace.record(logdir):
        function(X)


def save_state():
    def copy_out():
        for _ in range(40):
            step(X).block_until_ready()
        time.sleep(0.1)

    saver = threading.Thread(target=copy_out)
    saver.start()
    saver.join()


@scenario
def saving_thread(logdir):
    with xtrace.record(logdir):
        save_state()
        for number in range(4):
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                step(X).block_until_ready()
                save_state()


run_all()
