"""What `memory` says a checkpoint frees, against the compiler."""

import pytest

import xtrace

jax = pytest.importorskip("jax")


def lowered(is_checkpointed):
    def mlp(w, x):
        with jax.named_scope("mlp"):
            return jax.nn.gelu(x @ w["up"]) @ w["down"]

    def layer(x, w):
        with jax.named_scope("layer"):
            return x + (jax.checkpoint(mlp) if is_checkpointed else mlp)(w, x), None

    def loss(params, x):
        return jax.numpy.square(jax.lax.scan(layer, x, params)[0]).mean()

    def array(*shape):
        return jax.ShapeDtypeStruct(shape, "float32")

    params = {"up": array(12, 64, 256), "down": array(12, 256, 64)}
    return jax.jit(jax.grad(loss)).lower(params, array(4096, 64))


def test_the_freed_bytes_are_near_the_compilers():
    before, after = (xtrace.memory_report(lowered(each), names="scopes") for each in (False, True))
    (mlp,) = (own for own in before.record()["checkpoints"] if own["module"] == "layer/mlp")
    assert mlp["cost_us"] is None
    assert mlp["freed_bytes"] == pytest.approx(before.peak_bytes - after.peak_bytes, rel=0.15)
    assert "If checkpointed" in str(before)
    assert "layer/mlp" not in [own.module for own in after.checkpoints]


def test_with_a_capture_the_cost_is_the_forward_pass(corpus):
    trace = xtrace.load(corpus / "captures/maxtext-no-remat")
    first = trace.memory_report().checkpoints[0]
    forward = trace.modules().set_index("module").forward_per_step_us[first.module]
    assert first.cost_us == pytest.approx(forward, rel=0.25)
