"""Modules from the stack, checked against the scopes of the same model in the real compiler."""

import contextlib

import numpy as np
import pytest

from xtrace.hlo.libraries import is_library
from xtrace.hlo.naming import ProgramNames
from xtrace.hlo.program import Program
from xtrace.inputs.readers.messages import message_class

jax = pytest.importorskip("jax")
nnx = pytest.importorskip("flax.nnx")
optax = pytest.importorskip("optax")
jnp = jax.numpy

U = "(unscoped)"
# Loaded under the path of an installed package, as the models of `transformers` are.
MODEL = """
def logged(function):
    def wrapper(*arguments):
        return function(*arguments)
    return wrapper

class Attention(nnx.Module):
    def __init__(self, rngs):
        self.qkv = nnx.Linear(8, 24, rngs=rngs)

    @logged
    def __call__(self, x):
        with scope("Attention"):
            with scope("Linear"):
                qkv = self.qkv(x)
            q, k, v = jnp.split(qkv, 3, -1)
            with jax.named_scope("scores") if marks_scores else scope("scores"):
                weights = jax.nn.softmax(jnp.einsum("...td,...sd", q, k) / jnp.linalg.norm(k))
            return jax.nn.silu(weights @ v)

class MLP(nnx.Module):
    def __init__(self, rngs):
        self.up = nnx.Linear(8, 8, rngs=rngs)

    @logged
    def __call__(self, x):
        with scope("MLP"):
            with scope("Linear"):
                x = self.up(x)
            return jax.nn.silu(x)

class Block(nnx.Module):
    def __init__(self, rngs):
        self.attention, self.mlp = Attention(rngs), MLP(rngs)

    @logged
    def __call__(self, x):
        with scope("Block"):
            x = x + self.attention(x)
            return x + self.mlp(x)

class Net(nnx.Module):
    def __init__(self, rngs):
        self.first, self.rest, self.head = Block(rngs), Block(rngs), nnx.Linear(8, 5, rngs=rngs)

    def __call__(self, x):
        with scope("Net"):
            x = jax.checkpoint(lambda x: self.first(x))(x)
            def layer(x, _):
                return self.rest(x), None
            x, _ = jax.lax.scan(jax.checkpoint(layer), x, length=2)
            with scope("Linear"):
                return self.head(x)
"""
INSTALLED = "/env/lib/python3.12/site-packages/zoo/models.py"


def no_scope(name):
    return contextlib.nullcontext()


def ones(*shape):
    return np.ones(shape, np.float32)


def compiled(function, *arguments):
    lowered = jax.jit(function).lower(*arguments)
    executable = lowered.compile({"xla_backend_optimization_level": 0}).runtime_executable()
    module = executable.hlo_modules()[0].as_serialized_hlo_module_proto()
    proto = message_class("HloProto")()
    proto.hlo_module.ParseFromString(module)
    return Program(proto.SerializeToString())


def training_step(scope, marks_scores=False):
    model = {"jax": jax, "jnp": jnp, "nnx": nnx, "scope": scope, "marks_scores": marks_scores}
    exec(compile(MODEL, INSTALLED, "exec"), model)
    graph, weights = nnx.split(nnx.eval_shape(lambda: model["Net"](nnx.Rngs(0))))
    sgd = optax.sgd(0.1, momentum=0.9)

    def loss_fn(weights, x):
        logits = nnx.merge(graph, weights)(x)
        with scope("loss"):
            losses = optax.softmax_cross_entropy(logits, x[..., :5])
        with scope("loss_fn"):
            return losses.mean()

    def step(weights, state, x):
        loss, gradients = jax.value_and_grad(loss_fn)(weights, x)
        with scope("optimizer"):
            updates, state = sgd.update(gradients, state)
            return loss, optax.apply_updates(weights, updates), state

    return compiled(step, weights, jax.eval_shape(sgd.init, weights), ones(2, 4, 8))


@pytest.fixture(scope="module")
def scoped():
    return training_step(jax.named_scope)


@pytest.fixture(scope="module")
def bare():
    return training_step(no_scope, marks_scores=True)


def ops(program):
    passive = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "while"}
    return [i for part in program.running() for i in part.instructions if i.opcode not in passive]


def modules(program, names="auto"):
    return {named.module for named in map(ProgramNames(program, names).of, ops(program))}


def test_the_stack_puts_each_op_where_scopes_would(scoped, bare):
    truth, names = ProgramNames(scoped), ProgramNames(bare)
    assert (truth.uses_stack, names.uses_stack) == (False, True)
    pairs = list(zip(ops(scoped), ops(bare), strict=True))
    assert all(a.opcode == b.opcode and a.shape == b.shape for a, b in pairs)
    found = [(truth.of(a), names.of(b)) for a, b in pairs if "/" in a.label.op_name]
    expected = [(a.module, b.module) for a, b in found]
    assert len(expected) > 100
    assert [(a, b) for a, b in expected if a not in (b, U)] == []
    assert [a.phase for a, _ in found] == [b.phase for _, b in found]


def test_the_choice_of_names(bare):
    assert modules(bare, "scopes") == {"scores", U}
    assert modules(bare) - modules(bare, "stack") == {"Net/Block/Attention/scores"}
    assert {"Net/Linear", "Net/Block/MLP/Linear", "optimizer", "loss"} < modules(bare, "stack")


def test_the_line_is_the_models_even_if_it_is_installed(bare):
    found = map(ProgramNames(bare).of, ops(bare))
    lines = {(n.source, n.function) for n in found if n.module.endswith("MLP/Linear") and n.source}
    ((source, function),) = lines
    file, _, line = source.rpartition(":")
    assert (file, MODEL.split("\n")[int(line) - 1].strip()) == (INSTALLED, "x = self.up(x)")
    assert function.endswith("__call__")


def test_plain_functions_and_dots_without_a_name():
    def project(w, x):
        return jnp.tanh(x @ w)

    def attend(w, x):
        return jnp.einsum("htd,hsd->hts", project(w, x), x)

    def head(w, x):
        return jnp.sin(x[:1] @ w)

    def infer(w, v, x):
        return head(v, attend(w, x))

    program = compiled(infer, ones(8, 8), ones(1, 3), ones(2, 1, 8))
    assert modules(program) == {"attend", "attend/project", "head"}


@pytest.mark.parametrize("wrap", [jax.checkpoint, lambda part: part])
def test_a_helper_that_two_parts_call_stays_with_each(wrap):
    def attention(x):
        with jax.named_scope("attention"):
            y = x @ x
            return y / jnp.var(y)

    def mlp(x):
        with jax.named_scope("mlp"):
            y = x @ x
            return y - jnp.var(y)

    def step(x):
        return jax.value_and_grad(lambda x: wrap(mlp)(wrap(attention)(x)).sum())(x)

    program = compiled(step, ones(8, 8))
    truth, names = ProgramNames(program, "scopes"), ProgramNames(program, "stack")
    named = [i for i in program.instructions() if i.stack and truth.of(i).module != U]
    pairs = {(truth.of(i).module, names.of(i).module) for i in named}
    assert pairs == {("attention", "attention"), ("mlp", "mlp")}


def test_a_custom_derivative_under_a_checkpoint_is_backward():
    @jax.custom_vjp
    def kernel(x):
        return jnp.sin(x)

    kernel.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * jax.lax.erf(x),))
    program = compiled(jax.grad(lambda x: jax.checkpoint(kernel)(x).sum()), ones(4))
    derivative = [i for i in program.instructions() if i.label.op_name.endswith("/erf")]
    assert {ProgramNames(program).of(i).phase for i in derivative} == {"backward"}


@pytest.mark.parametrize(
    ("file", "expected"),
    {
        "/env/lib/python3.11/site-packages/torch/nn/modules/linear.py": True,
        "C:\\env\\Lib\\site-packages\\optax\\_src\\alias.py": True,
        "flax/linen/linear.py": True,
        "/src/flax/flax/nnx/nn/linear.py": True,
        "/usr/lib/python3.11/contextlib.py": True,
        "/env/lib/python3.11/site-packages/transformers/models/gpt2/modeling_gpt2.py": False,
        "/env/lib/python3.11/site-packages/MaxText/layers/attentions.py": False,
        "/home/me/jax/train.py": False,
        "/src/flax/examples/lm1b/models.py": False,
    }.items(),
)
def test_frameworks_are_libraries_and_models_are_not(file, expected):
    assert is_library(file) == expected
