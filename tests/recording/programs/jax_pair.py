"""One of two JAX processes on loopback, with two devices each."""

import functools
import os

import jax
import jax.numpy as jnp
from jax._src.lib import _jax
from jax.sharding import NamedSharding, PartitionSpec
from scenarios import RANK, run_all, scenario

import xtrace

# Gloo would listen on whatever address the host's name has.
_jax.make_gloo_tcp_collectives = functools.partial(
    _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
)
jax.config.update("jax_cpu_collectives_implementation", "gloo")
ADDRESS = f"127.0.0.1:{os.environ['PORT']}"
jax.distributed.initialize(
    ADDRESS, 2, RANK, cluster_detection_method="deactivate", coordinator_bind_address=ADDRESS
)
ROWS = NamedSharding(jax.sharding.Mesh(jax.devices(), ("data",)), PartitionSpec("data"))
X = jax.jit(lambda: jnp.ones((256, 128)), out_shardings=ROWS)()


@jax.jit
def step(x):
    with jax.named_scope("gram"):
        return jnp.tanh(x.T @ x).sum()


step(X).block_until_ready()


def record_steps(logdir):
    with xtrace.record(logdir) as recording:
        for index in range(3):
            with jax.profiler.StepTraceAnnotation("train", step_num=index):
                step(X).block_until_ready()
    return recording


@scenario
def together(logdir):
    return {"cores": len(record_steps(logdir).trace.cores())}


@scenario
def twice(logdir):
    return {"paths": [record_steps(logdir).path for _ in range(2)]}


@scenario
def only_rank_one(logdir):
    if RANK == 1:
        record_steps(logdir)
    else:
        for _ in range(3):
            step(X).block_until_ready()


run_all()
