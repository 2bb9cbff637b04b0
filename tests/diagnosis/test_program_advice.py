"""The patterns that read the program, on a TPU's lines of text and on real captures."""

import pytest

import xtrace
from builders import load
from xspace_builder import Space

MATMUL = ("fusion.9", 500, "jit(step)/mlp/dot_general:", {"category": "convolution fusion"})
IN_LOOP = "jit(step)/layers/while/body/dynamic_update_slice:"
PROGRAM_CODES = {
    *("data-movement", "loop-stacking", "wide-dtype", "padding", "undonated"),
    *("materialized-attention", "resharding"),
}


def advice_on(*ops):
    """Each op is its name, its time, its scope and its facts. The core moves 1e6 bytes in a us."""
    space, busy = Space(), sum(op[1] for op in (*ops, MATMUL))
    for step in range(4):
        at = step * busy
        space.tpu().launch(at, busy, run_id=step)
        for name, time, scope, facts in (*ops, MATMUL):
            space.tpu().op(name, at, time, scope, **facts)
            at += time
    advice = load(space).advice()
    return advice[advice["code"].isin(PROGRAM_CODES)]


def savings(*ops):
    return advice_on(*ops)[["code", "saving_us"]].values.tolist()


def update(time, order="2,1,0", scope=IN_LOOP):
    stack, layer = (f"f32[{n},512,1024]{{{order}:T(8,128)}}" for n in (16, 1))
    layer = layer.replace("T(8,", "T(1,") if order != "2,1,0" else layer
    text = f"{stack} dynamic-update-slice({stack} %a, {layer} %b, s32[] %i, s32[] %z, s32[] %z)"
    return "dynamic-update-slice.1", time, scope, {"text": text, "bytes_accessed": 4_000_000}


def copy(number, time, scope):
    text = "bf16[512,1024]{0,1:T(8,128)(2,1)} copy(bf16[512,1024]{1,0:T(8,128)(2,1)} %a)"
    return f"copy.{number}", time, f"jit(step)/{scope}/transpose:", {"text": text}


def fusion(name, time, result, *operands, scope="attn/mul", **facts):
    listed = ", ".join(f"{shape} %p.{number}" for number, shape in enumerate(operands))
    return name, time, f"jit(step)/{scope}:", {"text": f"{result} fusion({listed})", **facts}


def test_a_slice_across_tiles_saves_the_time_above_its_floor():
    (piece,) = advice_on(update(100, order="2,0,1")).itertuples()
    assert (piece.code, piece.module, piece.saving_kind) == ("loop-stacking", "layers", "estimate")
    assert piece.saving_us == pytest.approx(96)
    assert "4% of the bandwidth" in piece.message and "along axis 0" in piece.message


def test_a_slow_slice_without_a_known_cause_is_an_upper_bound():
    (piece,) = advice_on(update(100)).itertuples()
    assert piece.saving_kind == "upper bound" and "unroll" in piece.remedy


def test_a_slice_that_is_fast_or_in_no_loop_is_no_stacking():
    assert savings(update(15, order="2,0,1")) == []
    assert savings(update(100, scope="jit(step)/cache/dynamic_update_slice:")) == []


def test_the_copies_of_repeated_layers_are_one_piece():
    advice = advice_on(*(copy(n, 10, f"block_{n}/attn") for n in range(8)), copy(8, 20, "head"))
    assert advice[["code", "module", "saving_us", "op_count"]].values.tolist() == [
        ["data-movement", "block_*/attn", 80, 8]
    ]


def test_a_fusion_without_members_moves_data_only_if_its_name_says_so():
    shapes = "bf16[512,1024]{1,0}", "bf16[1024,512]{1,0}"
    assert savings(fusion("copy_bitcast_fusion.1", 90, *shapes)) == [["data-movement", 90]]
    assert savings(fusion("add_bitcast_fusion.1", 90, *shapes)) == []
    assert savings(fusion("fusion.1", 90, *shapes)) == []


@pytest.mark.parametrize(("space", "words"), [(5, "host's memory"), (1, "too short to hide")])
def test_a_wait_for_a_copy_says_where_it_comes_from(space, words):
    here, there = "f32[512,1024]{1,0:T(8,128)}", f"f32[512,1024]{{1,0:T(8,128)S({space})}}"
    text = f"{here} copy-done(({here}, {there}, u32[]) %copy-start.1)"
    (piece,) = advice_on(("copy-done.1", 200, "", {"text": text})).itertuples()
    assert piece.saving_us == 200 and words in piece.message


def test_float64_is_taken_to_cost_twice_as_much():
    assert savings(fusion("fusion.1", 100, "f64[64,64]", "f32[64,64]")) == [["wide-dtype", 50]]
    assert savings(fusion("fusion.1", 100, "f64[]", "f32[64,64]")) == []


@pytest.mark.parametrize(("width", "expected"), [(160, [["padding", 37.5]]), (250, []), (256, [])])
def test_padding_saves_its_share_of_the_bytes(width, expected):
    shape = f"f32[4096,{width}]{{1,0:T(8,128)}}"
    op = fusion("fusion.1", 100, shape, shape, bytes_accessed=2 * 4 * 4096 * width)
    assert savings(op) == expected


def attention(last_scope):
    heads, scores, rows = "bf16[8,1024,64]", "bf16[8,1024,1024]", "f32[8,1024]"
    dot = {"category": "convolution fusion", "flops": 10e8, "bytes_accessed": 8}
    return (
        fusion("fusion.1", 40, scores, heads, heads, scope="jvp(attn)/dot_general", **dot),
        fusion("fusion.2", 30, rows, scores, scope="jvp(attn)/reduce_sum"),
        fusion(
            "fusion.3", 40, heads, scores, rows, heads, scope=f"{last_scope}/dot_general", **dot
        ),
    )


def test_a_fused_kernel_would_keep_only_the_arithmetic_of_attention():
    (piece,) = advice_on(*attention("jvp(attn)")).itertuples()
    assert (piece.code, piece.module) == ("materialized-attention", "attn")
    assert piece.saving_us == pytest.approx(90) and "splash_attention" in piece.remedy


def test_a_softmax_that_only_the_backward_pass_multiplies_is_a_loss():
    assert savings(*attention("transpose(jvp(attn))")) == []


def test_the_tpu_compilers_own_softmax_still_reads_whole_scores():
    text = "bf16[8,1024,64] custom-call(bf16[8,1024,1024] %a, bf16[8,1024,64] %b)"
    found = advice_on(attention("")[0], ("online-softmax", 50, "", {"text": text}))
    assert list(found["code"]) == ["materialized-attention"]


def test_no_time_is_claimed_twice():
    wide = "f64[4096,160]{1,0:T(8,128)}"
    op = fusion("copy_fusion.1", 100, wide, wide, bytes_accessed=2 * 8 * 4096 * 160)
    assert savings(op) == [["wide-dtype", 50]]


def test_past_the_most_ops_the_longest_are_read_and_a_note_says_so(monkeypatch):
    monkeypatch.setattr("xtrace.diagnosis.causes.reading.MOST_OPS", 3)
    space = Space()
    for number, time in enumerate((10, 40, 20, 30)):
        name, _, scope, facts = copy(number, time, "mlp")
        space.tpu().op(name, 50 * number, time, scope, **facts)
    trace = load(space)
    assert list(trace.advice()["saving_us"]) == [90]
    assert any("10% of the op time" in note.message for note in trace.summary().notes)


def places(path):
    advice = xtrace.load(path).advice()
    own = advice[advice["code"].isin(PROGRAM_CODES)]
    return list(zip(own["code"], own["module"].fillna(""), strict=True))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("jax-cuda", [("materialized-attention", "Transformer/block_*/attn")]),
        ("jax-transformer", [("undonated", "optimizer")]),
        ("torch-annotated", []),
        ("built-tpu-compiled", []),  # whose scores stay on the chip
    ],
)
def test_samples(samples, name, expected):
    assert places(samples / name) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("captures/jax-nnx-gather", [("resharding", "Transformer/Block/MLP")]),
        ("captures/jax-nnx-sharded", []),
        ("captures/jax-mlp-upcast", [("wide-dtype", "head")]),
        ("captures/jax-serving", [("undonated", "layer_*/attn/kv_update")]),
        ("captures/tpu-v6e-half-job", [("data-movement", "")]),
        ("captures/tpu-vllm-json", []),
        ("captures/rocm-jax-attention", []),
        ("programs/v5e-out-of-memory", [("materialized-attention", "attn")]),
        ("programs/v5e-padded", [("resharding", "layers/attn"), ("padding", "")]),
        ("programs/tpu7x-sparsecore", []),
    ],
)
def test_corpus(corpus, name, expected):
    assert places(corpus / name) == expected


def test_the_updates_of_maxtexts_stacked_gradients_are_named(corpus):
    advice = xtrace.load(corpus / "cases/v5p-maxtext").advice()
    (piece,) = advice[advice["code"] == "loop-stacking"].itertuples()
    assert piece.op_count == 3 and piece.op == "dynamic-update-slice.33"
    assert piece.saving_us == pytest.approx(16_800, rel=0.05)
