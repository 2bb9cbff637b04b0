import pytest
from hypothesis import given
from hypothesis import strategies as st

from xtrace.hlo import scopes

U = "(unscoped)"
NAMES = {
    # PyTorch/XLA, in each of its eras
    "run.1/enc.2/layer_7.8/aten__mm:aten__mm": ("run/enc/layer_7", "other"),
    "run.1/forward_pass.1/layers.0.3/aten__add.45/aten__add": (
        "run/forward_pass/layers.0",
        "forward",
    ),
    "run.1/backward.3/aten__mm": ("run/backward", "backward"),
    "run.1/enc.2:aten::mm": ("run/enc", "other"),
    "L.1/aten::add:aten::add": ("L", "other"),
    ":aten::mm": (U, "other"),
    "aten__gelu_backward": (U, "backward"),
    "aten__mul.35/aten__mul": (U, "other"),
    "L.4/prim__Constant:prim__Constant": ("L", "other"),
    "L.4/mylib__rope:mylib__rope": ("L", "other"),
    "Net[net]/Linear[layers.1]/aten__addmm:aten__addmm": ("Net[net]/Linear[layers.1]", "other"),
    "t.1/xtrace_backward.7/Net.1/layers.0.1/aten__mm": ("Net/layers.0", "backward"),
    "xtrace_backward.7/Net.1/xtrace_recompute.1/Net.1/a.1/aten__mm": ("Net/a", "recompute"),
    # JAX
    "jit(f)/jit(main)/add:": (U, "other"),
    "jit(f)/jit(main)/jvp(Net)/mlp/transpose:": ("Net/mlp", "forward"),
    "jit(f)/transpose(jvp(Net))/mlp/dot_general": ("Net/mlp", "backward"),
    "jit(f)/transpose(jvp(Net))/jvp(Net)/checkpoint/b0/mlp/dot_general": ("Net/b0/mlp", "backward"),
    "jit(f)/t/transpose(jvp(M))/t/jvp(M)/checkpoint/rematted_computation/b/add": (
        "t/M/b",
        "recompute",
    ),
    "jit(f)/transpose(jvp(M))/while/body/closed_call/l/l/checkpoint/fc/add": ("M/l/fc", "backward"),
    "jit(f)/t/transpose(t)/jvp(cv)/cos": ("t/cv", "backward"),
    "jit(f)/transpose(jvp(M))/mlp/mlp/add": ("M/mlp/mlp", "backward"),
    "jit(f)/M/jvp(rematted_computation)/a/add": ("M/a", "recompute"),
    "jit(f)/jvp(M)/while/body/eval_jaxpr/layers/add": ("M/layers", "forward"),
    "jit(f)/jvp(M)/while/body/closed_call/a/slice[x=a:b y=c/d]:": ("M/a", "forward"),
    "jit(f)/jvp(sel)/cond/branch_1_fun/exp": ("sel", "forward"),
    "jit(f)/robot/body/cond/exp": ("robot/body/cond", "other"),
    "jit(f)/jvp(c:d e)/vmap(in)/tanh:": ("c:d e/in", "forward"),
    "jit(f)/jvp(a/b)/ij,jk->ik/dot_general": ("a/b", "forward"),
    "jit(f)/transpose(jvp(bsd,de->bse))/dot_general": (U, "backward"),
    "jit(f)/transpose(jvp())/ffi": (U, "backward"),
    "jit(f)/jit(attention)/shard_map/pallas_call:": ("attention", "other"),
    "jit(f)/a/jit(shmap_body)/jit(kernel):": ("a/kernel", "other"),
    "jit(f)/transpose(jvp(N))/d/d/while/body/checkpoint/l/add": ("N/d/d/l", "backward"),
    "jit(f)/N/scan/Dense_0/add": ("N/scan/Dense_0", "other"),
    "jit(f)/N/scan/while/body/add": ("N", "other"),
    "pmap(f)/a/add": ("a", "other"),
    "p['params']['a/b']": (U, "other"),
    "jit(f)/(transpose(jvp(M))/a/add:transpose(jvp(M))/b/add)": ("M", "backward"),
    "jit(f)/(transpose(jvp(M))/a/add:jvp(loss)/add)": (U, "other"),
    "jit(f)/unclosed(/a/add": ("unclosed(/a", "other"),
    "jit(f)/jvp(N)/mlp/jit(silu)/mul": ("N/mlp", "forward"),
    "jit(f)/jvp(jit(take_along_axis))/jit(_where)/select_n": (U, "forward"),
    "jit(f)/N/silu/mul": ("N/silu", "other"),
    "jit(f)/N/...ij,jk/dot_general": ("N", "other"),
    "jit(f)/N/ij,jk/dot_general": ("N", "other"),
    "jit(g)/jvp(loss)/N/jit(solve)/while/jit(g)/jvp(loss)/N/jit(solve)": ("loss/N", "forward"),
    # TorchTPU
    "blocks.0[Block]/proj[Linear]/mm/mm:": ("blocks.0[Block]/proj[Linear]", "other"),
    "mix[Mixer]/softmax_backward_data/softmax_backward_data:": ("mix[Mixer]", "backward"),
    "mm/mm:": (U, "other"),
    # torchax
    "jit(f)/aten::view/reshape;jit(f)/QKV/reshape:": ("QKV", "other"),
    "jit(f)/Row/aten::split.Tensor/slice:": ("Row", "other"),
    # TensorFlow
    "model/dense/MatMul:MatMul": ("model/dense", "other"),
    "gradient_tape/replica_4/model/dense/MatMul:MatMul": ("model/dense", "backward"),
    "gradient_tape/m/conv/Conv2D/Conv2DBackpropInput:Conv2DBackpropInput": ("m/conv", "backward"),
    "Adam/gradients_1/m/dense/MatMul_grad/MatMul:MatMul": ("m/dense", "backward"),
    "AssignAddVariableOp_4:AssignAddVariableOp": (U, "other"),
}


@pytest.mark.parametrize(("name", "expected"), NAMES.items())
def test_module_and_phase(name, expected):
    assert scopes.parse(name)[:2] == expected


def test_merged_names_from_two_modules_are_shared():
    assert scopes.parse("jit(f)/p/mul;jit(f)/q/add:") == ("p", "other", True)
    assert not scopes.parse("jit(f)/p/mul;jit(f)/p/add:").shared


PIECES = [
    "jit(",
    "jvp(",
    "transpose(",
    ")",
    "[",
    "]",
    "/",
    ":",
    ";",
    "a",
    ".1",
    "aten__mm",
    "while",
]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_name_gives_a_path_without_empty_levels(name):
    scope = scopes.parse(name)
    assert all(scope.module.split("/"))
    assert scope.phase in scopes.PHASES
