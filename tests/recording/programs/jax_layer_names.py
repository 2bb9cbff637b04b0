"""`annotate()` on Flax NNX and Equinox: the names that JAX gives, read by xtrace's parser.

`test_record_models.py` runs these tests in a process of their own, as JAX must not meet a fork.
"""

from __future__ import annotations

import functools
import gc
import weakref

import jax
import jax.extend
import jax_models
import pytest
from flax import nnx
from jax_models import DEPTH, WIDTH, apply, each, scanned, stack

import xtrace
from xtrace.hlo.scopes import jax as jax_names
from xtrace.recording import RecordingWarning

X = jax.numpy.linspace(-1, 1, 2 * WIDTH).reshape(2, WIDTH)
NUMBERED = [f"blocks.{number}" for number in range(DEPTH)]


@functools.cache
def library(name):
    if name == "equinox":
        pytest.importorskip("equinox")
    return getattr(jax_models, f"{name}_library")()


@pytest.fixture(params=["nnx", "equinox"])
def GPT(request):
    return library(request.param)


def layers(blocks, root="GPT"):
    return {f"{root}/head"} | {f"{root}/{b}/mlp/{leaf}" for b in blocks for leaf in ("up", "down")}


def op_names(jaxpr, outer=""):
    """Names as lowering joins them. The compiler drops those of the products that it rewrites."""
    for op in jaxpr.eqns:
        name = "/".join(filter(None, [outer, str(op.source_info.name_stack)]))
        yield f"{name}/{op.primitive.name}"
        for inner in jax.extend.core.jaxprs_in_params(op.params):
            yield from op_names(
                inner, f"{name}/checkpoint" if "remat" in op.primitive.name else name
            )


def matmuls(function, *arguments):
    """The modules of the matrix products in a function, by phase."""
    found = {}
    for name in op_names(jax.jit(function).trace(*arguments).jaxpr.jaxpr):
        if name.endswith("dot_general"):
            scope = jax_names.parse(name, "")
            found.setdefault(scope.phase, set()).add(scope.module)
    return found


def loss(model, x):
    return (model(x) ** 2).sum()


def train(model, x):
    return jax.value_and_grad(loss, (0, 1))(model, x)


def forward(function, *arguments):
    return matmuls(function, *arguments)["other"]


CHECKPOINTED = jax.checkpoint(apply)


def through_leaves(block, x):
    leaves, structure = jax.tree.flatten(block)
    return jax.checkpoint(lambda leaves, x: structure.unflatten(leaves)(x))(leaves, x)


@pytest.mark.parametrize("call", [apply, CHECKPOINTED, through_leaves])
def test_every_layer_has_its_number_in_both_passes(GPT, call):
    model = GPT(each(call))
    with xtrace.annotate(model):
        found = matmuls(train, model, X)
        # Another program meets the inner functions in JAX's caches.
        assert forward(lambda model, x: model(x), model, X) == layers(NUMBERED)
    assert found["forward"] == found["backward"] == layers(NUMBERED)
    assert found.get("recompute", set()) <= layers(NUMBERED)
    assert ("recompute" in found) == (call is not apply)


def test_numbers_follow_the_layer_and_not_the_order_of_calls(GPT):
    model = GPT(lambda blocks, x: CHECKPOINTED(blocks[0], CHECKPOINTED(blocks[2], x)))
    with xtrace.annotate(model):
        assert forward(apply, model, X) == layers(["blocks.0", "blocks.2"])


def test_two_layers_in_one_checkpoint(GPT):
    both = jax.checkpoint(lambda first, second, x: second(x))
    model = GPT(lambda blocks, x: both(x=x, second=blocks[1], first=blocks[2]))
    with xtrace.annotate(model):
        assert forward(apply, model, X) == layers(["blocks.1"])


def test_custom_derivative_keeps_the_scope_of_its_call(GPT):
    custom = jax.custom_vjp(apply)
    custom.defvjp(lambda *args: (apply(*args), args), lambda args, g: jax.vjp(apply, *args)[1](g))
    model = GPT(each(custom))
    with xtrace.annotate(model):
        found = matmuls(train, model, X)
    assert found["forward"] == layers(NUMBERED)
    assert found["backward"] == {"GPT", "GPT/head"}


@pytest.mark.parametrize("stacked", [True, False])
def test_scanned_layers_are_one_module(GPT, stacked):
    model = GPT(scanned if stacked else lambda b, x: scanned(stack(list(b)), x), stacked=stacked)
    with xtrace.annotate(model):
        found = matmuls(train, model, X)
    assert found["forward"] == found["backward"] == layers(["blocks"])


def test_layers_that_share_a_program_get_no_number(GPT):
    model = GPT(each(apply))
    with xtrace.annotate(model):
        assert forward(apply, model.blocks[1], X) == layers(["blocks"]) - {"GPT/head"}


def test_other_ways_into_the_model(GPT):
    model = GPT(each(apply))
    blocks = layers(NUMBERED) - {"GPT/head"}
    ensemble = stack([model, model])
    with xtrace.annotate(model):
        assert forward(lambda m, x: m.encode(x), model, X) == blocks
        assert forward(lambda m, x: each(apply)(m.blocks, x), model, X) == blocks
        assert forward(lambda x: model(x), X) == layers(NUMBERED)
        assert forward(jax.vmap(apply, (0, None)), ensemble, X) == layers(NUMBERED)


def test_models_of_one_class_keep_their_names(GPT):
    run = each(apply)
    teacher, student = GPT(run), GPT(run, seed=1)

    def step(student, teacher, x):
        return jax.grad(lambda student: loss(student, teacher(x)))(student)

    for first, second in [("teacher", "student"), ("student", "teacher")]:
        with xtrace.annotate({first: teacher, second: student}):
            found = matmuls(step, student, teacher, X)
        assert found["backward"] == layers(NUMBERED, second)
        assert found["forward"] >= layers(NUMBERED, second)
        assert set.union(*found.values()) == layers(NUMBERED, first) | layers(NUMBERED, second)


def test_models_that_share_a_program_say_so(GPT):
    run = each(apply)
    a, b, wide = GPT(run), GPT(run, seed=1), GPT(run, width=2 * WIDTH)
    with xtrace.annotate({"a": a, "b": b, "wide": wide}):
        with pytest.warns(RecordingWarning, match="a_or_b"):
            assert forward(apply, a, X) == layers(NUMBERED, "a_or_b")
        assert forward(apply, wide, jax.numpy.tile(X, 2)) == layers(NUMBERED, "wide")


def test_nothing_changes_and_nothing_is_left(GPT):
    model = GPT(each(CHECKPOINTED))
    classes = [GPT, type(model.head), type(model.blocks[0])]
    attributes, settings = [dict(vars(kind)) for kind in classes], dict(jax.config.values)
    traces = []

    @jax.jit
    def step(model, x):
        traces.append(1)
        return train(model, x)

    before = step(model, X)
    first, second = xtrace.annotate(model), xtrace.annotate(model)
    during = step(model, X)
    first.remove()
    step(model, X)
    second.remove()
    step(model, X)
    assert len(traces) == 2
    assert jax.tree.structure(during) == jax.tree.structure(before)
    for new, old in zip(jax.tree.leaves(during), jax.tree.leaves(before), strict=True):
        assert jax.device_get(new).tobytes() == jax.device_get(old).tobytes()
    assert [dict(vars(kind)) for kind in classes] == attributes
    assert dict(jax.config.values) == settings
    assert not any("GPT" in module for module in forward(lambda m, x: m(x), model, X))


def test_error_in_a_layer_leaves_no_scope_open(GPT):
    model = GPT(each(CHECKPOINTED))
    with xtrace.annotate(model):
        with pytest.raises(TypeError):
            jax.jit(apply)(model, X[:, :1])
        assert forward(apply, model, X) == layers(NUMBERED)


def test_old_weights_are_not_kept_alive(GPT):
    model = GPT(each(apply))
    with xtrace.annotate(model):
        reference = weakref.ref(model)
        del model
        gc.collect()
        assert reference() is None


def test_nnx_transforms():
    GPT = library("nnx")
    scan = nnx.scan(nnx.remat(apply), in_axes=(0, nnx.Carry), out_axes=nnx.Carry)
    for model, blocks in [
        (GPT(each(nnx.remat(apply))), NUMBERED),
        (GPT(scan, stacked=True), ["blocks"]),
    ]:
        graph, state = nnx.split(model)
        with xtrace.annotate(model):
            found = matmuls(lambda s, x, g=graph: nnx.grad(loss)(nnx.merge(g, s), x), state, X)
        assert found["backward"] == layers(blocks)


def test_shared_layer_takes_the_place_nearest_to_its_caller():
    class Tower(nnx.Module):
        def __init__(self, layer):
            self.layer = layer

        def __call__(self, x, other):
            return other(self.layer(x))

    class Net(nnx.Module):
        def __init__(self):
            shared = nnx.Linear(WIDTH, WIDTH, rngs=nnx.Rngs(0))
            self.towers = nnx.Dict(a=Tower(shared), b=Tower(shared))
            self.out = nnx.Linear(WIDTH, WIDTH, rngs=nnx.Rngs(1))
            self.out.owner = self

        def __call__(self, x):
            return self.towers["b"](x, self.out)

    model = Net()
    graph, state = nnx.split(model)
    with xtrace.annotate(model):
        found = forward(lambda state, x: nnx.merge(graph, state)(x), state, X)
    assert found == {"Net/towers.b/layer", "Net/out"}


def test_equinox_transforms():
    GPT = library("equinox")
    import equinox as eqx

    for call in [eqx.filter_checkpoint(apply), lambda block, x: eqx.filter_checkpoint(block)(x)]:
        model = GPT(each(call))
        with xtrace.annotate(model):
            found = matmuls(lambda model, x: eqx.filter_grad(loss)(model, x), model, X)
        assert found["backward"] == layers(NUMBERED)


@pytest.mark.parametrize("model", [object(), {}, {"weights": X}, [1]])
def test_what_is_no_module_is_refused(model):
    with pytest.raises(xtrace.XtraceError, match="Pass the module itself"):
        xtrace.annotate(model)
