import pytest

import xtrace

jax = pytest.importorskip("jax")


def lowering(tried):
    def step(w, x):
        return jax.grad(lambda w: jax.numpy.tanh(jax.numpy.tanh(x @ w) @ w.T).sum())(w)

    def lower(batch):
        tried.append(batch)
        arrays = (jax.ShapeDtypeStruct(shape, "float32") for shape in ((64, 256), (batch, 64)))
        return jax.jit(step).lower(*arrays)

    return lower


@pytest.mark.parametrize("multiple", [1, 8])
def test_the_batch_fits_and_the_next_does_not(multiple):
    lower, capacity = lowering(tried := []), 3 * 2**20
    batch = xtrace.largest_batch(lower, capacity, multiple_of=multiple)
    assert len(tried) <= 7 and all(size % multiple == 0 for size in tried)
    fits = [
        xtrace.memory_report(lower(n), capacity=capacity).fits for n in (batch, batch + multiple)
    ]
    assert fits == [True, False]


def test_it_says_if_none_fits_or_the_capacity_is_unknown():
    with pytest.raises(xtrace.XtraceError, match="No batch fits"):
        xtrace.largest_batch(lowering([]), capacity=1000)
    with pytest.raises(xtrace.XtraceError, match="Pass capacity"):
        xtrace.largest_batch(lowering([]))
