"""Recordings of Flax and Equinox models whose steps were compiled before, with a cache on disk."""

import importlib.util
import os

import jax
import jax.numpy as jnp
import jax_models
import optax
from flax import linen, nnx
from jax_models import apply, each
from scenarios import FOLDER, run_all, scenario

import xtrace

WIDTH, STEPS = 64, 4
X = jnp.linspace(-1, 1, 32 * WIDTH).reshape(32, WIDTH)
RUN = each(jax.checkpoint(apply))
OPTIMIZER = optax.sgd(1e-4, momentum=0.9)

jax.config.update("jax_compilation_cache_dir", os.fspath(FOLDER / "cache"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
compiles = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _seconds, **_: event.endswith("backend_compile_duration") and compiles.append(1)
)


def loss(model):
    return jnp.mean(model(X) ** 2)


def run(step, state):
    losses = []
    for number in range(STEPS):
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            value, state = step(*state)
            losses.append(float(value).hex())
    return losses, state


def observe(logdir, step, fresh_state):
    plain, plain_state = run(step, fresh_state())
    state = fresh_state()
    with xtrace.record(logdir / "cold", model=state[0]):
        named, state = run(step, state)
    same_structure = jax.tree.structure(state) == jax.tree.structure(plain_state)
    compiled = len(compiles)
    run(step, state)
    compiled_afterwards = len(compiles) - compiled
    with xtrace.annotate(state[0]):
        _, state = run(step, state)
        with xtrace.record(logdir / "warm", model=state[0]):
            compiled = len(compiles)
            run(step, state)
            compiled_when_warm = len(compiles) - compiled
    # Now the program has to come from the cache on disk.
    jax.clear_caches()
    with xtrace.record(logdir / "afterwards"):
        run(step, state)
    return {
        "losses": [plain, named],
        "same_structure": same_structure,
        "compiles": [compiled_afterwards, compiled_when_warm],
    }


@scenario
def flax_nnx(logdir):
    GPT = jax_models.nnx_library()

    @nnx.jit
    def update(model, optimizer):
        value, gradients = nnx.value_and_grad(loss)(model)
        optimizer.update(model, gradients)
        return value

    def fresh_state():
        model = GPT(RUN, width=WIDTH)
        return model, nnx.Optimizer(model, OPTIMIZER, wrt=nnx.Param)

    return observe(logdir, lambda *state: (update(*state), state), fresh_state)


@scenario
def equinox(logdir):
    if not importlib.util.find_spec("equinox"):
        return None
    import equinox as eqx

    GPT = jax_models.equinox_library()

    @eqx.filter_jit
    def step(model, momentum):
        value, gradients = eqx.filter_value_and_grad(loss)(model)
        updates, momentum = OPTIMIZER.update(gradients, momentum)
        return value, (eqx.apply_updates(model, updates), momentum)

    def fresh_state():
        model = GPT(RUN, width=WIDTH)
        return model, OPTIMIZER.init(model)

    return observe(logdir, step, fresh_state)


@scenario
def flax_linen(logdir):
    model = linen.Dense(WIDTH)
    weights = model.init(jax.random.key(0), X)
    with xtrace.record(logdir, model=model):
        jax.jit(model.apply)(weights, X)


@scenario
def without_jit(logdir):
    model = nnx.Linear(WIDTH, WIDTH, rngs=nnx.Rngs(0))
    with xtrace.record(logdir, model=model):
        model(X)


run_all()
