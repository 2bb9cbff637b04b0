"""Modules, phases and lines of whole captures."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import xtrace
from builders import codes, finding, load
from xspace_builder import Space
from xtrace.base.wording import module_labels

U = "(unscoped)"


def shares(trace, by="module"):
    ops = trace.ops()
    return ops.groupby(by).self_us.sum() / ops.self_us.sum()


def under(share, module):
    return share[(share.index + "/").str.startswith(module + "/")].sum()


@pytest.mark.parametrize(
    ("capture", "modules", "least"),
    [
        ("jax-nnx", ["Transformer", "optimizer", "loss"], 0.9),
        ("jax-nnx-sharded", ["Transformer", "optimizer", "loss"], 0.9),
        ("jax-plain-functions", ["attention", "mlp", "head", "optimizer", "loss"], 0.85),
        ("torchax-gpt2", ["Net/GPT2LMHeadModel"], 0.9),
    ],
)
def test_models_without_scopes_get_modules(corpus, capture, modules, least):
    trace = xtrace.load(corpus / "captures" / capture)
    parts = [under(shares(trace), module) for module in modules]
    assert min(parts) > 0
    assert sum(parts) > least
    assert any("from the Python stack" in note for note in trace.notes)


def test_rewritten_dots_keep_their_module(corpus):
    ops = xtrace.load(corpus / "captures/jax-python-frames").ops()
    dots = ops[(ops.category == "dot") & (ops.name == "")]
    assert dots.inferred.all()
    assert set(dots.module) == {
        "head",
        "layer_0/attn",
        "layer_0/mlp",
        "layer_1/attn",
        "layer_1/mlp",
    }


def test_the_choice_reaches_workers_and_rescans(samples, cli):
    path = samples / "jax-transformer"
    with ThreadPoolExecutor(1) as executor:
        trace = xtrace.load(path, names="stack", executor=executor)
    assert "Transformer/Block/Mlp/Dense" in shares(trace)
    assert set(trace.events().module) == set(trace.ops().module)
    assert "Mlp" in cli("summarize", path, "--names", "stack").output
    assert "Mlp" not in cli("summarize", path).output
    with pytest.raises(xtrace.XtraceError, match="auto, scopes, stack"):
        xtrace.load(path, names="frames")


def test_scopes_alone_say_how_to_get_more(corpus):
    trace = xtrace.load(corpus / "captures/torchax-gpt2", names="scopes")
    remedy = finding(trace, "no-scopes").remedy
    assert "Leave out names='scopes'" in remedy
    assert "In torchax" in remedy


def test_lines_are_the_users(samples):
    assert set(xtrace.load(samples / "jax-cuda").lines().source.str.split(":").str[0]) == {
        "make_jax.py"
    }
    ops = xtrace.load(samples / "torch-annotated").ops()
    dots = ops[(ops.category == "dot") & ops.module.str.endswith("fc1")]
    assert {"forward", "backward"} <= set(dots.phase)
    (line,) = set(dots.source)
    assert line.startswith("make_torch.py:")


def test_only_work_with_a_forward_twin_is_recomputed():
    forward, again = "jit(f)/jvp(N)", "jit(f)/transpose(jvp(N))/checkpoint/rematted_computation"
    expected = {
        ("scan_kernel", f"{forward}/scan_kernel/pallas_call"): "forward",
        ("scan_kernel.1", f"{again}/scan_kernel/pallas_call"): "recompute",
        ("scan_grad", f"{again}/scan_grad/pallas_call"): "backward",
        ("mha_fwd_residuals", f"{again}/mha_fwd_residuals/pallas_call"): "recompute",
        ("fusion.1", f"{again}/mlp/tanh"): "recompute",
        ("fusion.2.remat2", f"{forward}/mlp/add"): "recompute",
    }
    space = Space()
    for at, (op, name) in enumerate(expected):
        space.tpu().op(op, 10 * at, 10, name)
    assert {(op.op, op.name): op.phase for op in load(space).ops().itertuples()} == expected


def test_no_scopes_needs_most_of_the_time():
    def findings(unscoped):
        space = Space()
        space.tpu().op("fusion.1", 0, unscoped, "jit(f)/add")
        space.tpu().op("fusion.2", unscoped, 100 - unscoped, "jit(f)/mlp/add")
        return codes(load(space))

    assert "no-scopes" in findings(60)
    assert "no-scopes" not in findings(40)


@pytest.mark.parametrize(
    ("paths", "labels"),
    [
        (["a/attn/attn.query", "a/attn/other.key"], ["query", "other.key"]),
        (["Op_0/Op_0.apply/Op_0.flash"], ["flash"]),
        (["layers/layers.0"], ["layers.0"]),
        (["a/mha_dq_block_q=512_k_layout=1", "a/wrapped"], ["mha_dq", "kernel"]),
        (["a/mm_m=1_n=2", "a/mm_m=4_n=2"], ["mm_m=1_n=2", "mm_m=4_n=2"]),
        (["a/a.key", "a/key"], ["a.key", "key"]),
    ],
)
def test_labels_are_short_but_tell_siblings_apart(paths, labels):
    assert module_labels(paths) == labels
