"""The cost of single instructions, worked out by hand from their text."""

import itertools
import json
import math

import pytest
from fuzz_programs import MODULE
from hypothesis import given
from hypothesis import strategies as st

import xtrace
from xtrace.hlo.cost import Costs
from xtrace.hlo.from_text import TextInstruction


def cost(text, config=None):
    ending = f", backend_config={json.dumps(config)}" if config else ""
    return Costs().of(TextInstruction(f"%op = {text}{ending}"))


def call(target, result, *operands):
    listed = ", ".join(f"{shape} %p" for shape in operands)
    return f'{result} custom-call({listed}), custom_call_target="{target}"'


@pytest.mark.parametrize(
    ("text", "flops", "size"),
    [
        (
            "f32[4,6] dot(f32[4,5] %a, f32[5,6] %b), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
            240,
            296,
        ),
        (
            "f32[4,6] ragged-dot(f32[4,5] %a, f32[3,5,6] %b, s32[3] %g), "
            "lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}",
            240,
            548,
        ),
        (
            "f32[3,4,6] ragged-dot(f32[4,5] %a, f32[5,6] %b, s32[3] %g), "
            "lhs_contracting_dims={1}, rhs_contracting_dims={0}, lhs_ragged_dims={1}",
            240,
            500,
        ),
        ("f32[4] reduce(f32[4,100] %a, f32[] %z), dimensions={1}, to_apply=%add", 396, 1620),
        ("bf16[10] dynamic-slice(bf16[9000] %a, s32[] %i)", 0, 44),
        ("bf16[9000] dynamic-update-slice(bf16[9000] %a, bf16[10] %u, s32[] %i)", 0, 44),
        ("f32[2,8] gather(f32[9000,8] %a, s32[2,1] %i)", 0, 136),
        ("f32[9000,8] scatter(f32[9000,8] %a, s32[2,1] %i, f32[2,8] %u), to_apply=%add", 16, 200),
        ("f32[8] tanh(f32[8] %a)", 0, 64),
        ("f32[8] exp2(f32[8] %a)", 0, 64),
        ("f32[8] fma(f32[8] %a, f32[8] %b, f32[8] %c)", 16, 128),
        ("(f32[4,8], f32[4]) scan(f32[4,8] %a, f32[4] %z), dimensions={1}", 32, 288),
        (call("__gpu$TopK", "(f32[4,2], s32[4,2])", "f32[4,100]"), 0, 1664),
        (call("__cub$DeviceRadixSort", "(f32[100], u8[999])", "f32[100]"), 0, 800),
        (call("xla.gpu.ext.cub_sort_pairs", "(f32[9], u8[9], u8[99])", "f32[9]", "u8[9]"), 0, 90),
        (
            call(
                "__cudnn$blockScaledDot",
                "(bf16[2,4,6], u8[0])",
                *("f8e4m3fn[2,4,32]", "f8e4m3fn[2,6,32]", "f8e8m0fnu[2,4,1]", "f8e8m0fnu[2,6,1]"),
            ),
            2 * 2 * 4 * 6 * 32,
            256 + 384 + 8 + 12 + 96,
        ),
    ],
)
def test_flops_and_touched_bytes(text, flops, size):
    assert cost(text)[:2] == (flops, size)


def test_memory_on_the_chip_is_no_hbm_traffic():
    found = cost("f32[128]{0:T(128)} add(f32[128]{0:T(128)S(1)} %a, f32[128]{0:T(128)} %b)")
    assert (found.bytes, found.hbm_bytes) == (1536, 1024)


@given(st.tuples(*[st.integers(1, 7)] * 6), st.integers(-3, 6))
def test_a_convolution_counts_the_taps_that_meet_the_image(sizes, padding):
    inputs, taps, outputs, stride, spread, spacing = sizes
    image = range(0, inputs * spacing, spacing)
    pairs = itertools.product(range(outputs), range(taps))
    met = sum(at * stride + tap * spread - padding in image for at, tap in pairs)
    window = f"size={taps} stride={stride} pad={padding}_0 lhs_dilate={spacing} rhs_dilate={spread}"
    text = (
        f"f32[2,{outputs},5] convolution(f32[2,{inputs},3] %x, f32[{taps},3,5] %w), "
        f"window={{{window}}}, dim_labels=b0f_0io->b0f"
    )
    assert cost(text).flops == 2 * 2 * 3 * 5 * met


def test_cudnn_gradients_cost_what_the_forward_convolution_does():
    image, kernel, output = "f16[2,9,3]", "f16[3,3,5]", "f16[2,4,5]"
    forms = {
        "Forward": (output, image, kernel),
        "BiasActivationForward": (output, image, kernel, "f16[5]"),
        "BackwardInput": (image, output, kernel),
        "BackwardFilter": (kernel, image, output),
    }
    for form, (result, *operands) in forms.items():
        text = call(f"__cudnn$conv{form}", f"({result}, u8[999])", *operands)
        assert cost(f"{text}, window={{size=3 stride=2}}, dim_labels=b0f_0io->b0f").flops == 720


@pytest.mark.parametrize(
    ("target", "dtype", "precision", "computes_in"),
    [
        ("__cublas$gemm", "f32", "DEFAULT", "tf32"),
        ("__cublas$lt$matmul", "f32", "HIGHEST", "f32"),
        ("__cublas$lt$matmul$f8", "f8e4m3fn", "DEFAULT", "f8e4m3fn"),
    ],
)
def test_cublas_calls(target, dtype, precision, computes_in):
    axes = {"rhs_contracting_dimensions": ["2"], "rhs_batch_dimensions": ["0"]}
    gemm = {"dot_dimension_numbers": axes, "precision_config": {"operand_precision": [precision]}}
    text = call(target, "(f32[2,4,6], s8[4096])", f"{dtype}[2,4,5]", f"{dtype}[2,6,5]")
    for config in (gemm, {"gemm_backend_config": gemm}):
        found = cost(text, config)
        assert (found.flops, found.dtype) == (480, computes_in)
        assert found.bytes < 4096


def test_cudnn_attention():
    def flops(target, mask):
        scores = {"dimensions": ["2", "4", "128", "128"]}
        config = {"intermediate_tensor_shape": scores, "mask_type": mask}
        query, shared = "bf16[2,128,4,64]", "bf16[2,128,2,64]"
        text = call(f"__cudnn$fmha{target}", f"({query}, u8[0])", query, shared, shared)
        return cost(text, {"cudnn_fmha_backend_config": config}).flops

    forward = 4 * 2 * 4 * 128 * 128 * 64
    assert flops("Softmax", "NO_MASK") == forward
    assert flops("Softmax", "CAUSAL") == forward / 2
    assert flops("SoftmaxBackward", "NO_MASK") == 2.5 * forward


@pytest.mark.parametrize(("queries", "keys"), [(512, 4096), (4096, 512), (1024, 1024)])
@pytest.mark.parametrize("window", [0, 256, 2048])
def test_causal_attention_counts_the_pairs_that_its_mask_leaves(queries, keys, window):
    scores = {"dimensions": [1, 1, queries, keys]}
    config = {"intermediate_tensor_shape": scores, "mask_type": "CAUSAL"}
    query, key = f"bf16[1,{queries},1,64]", f"bf16[1,{keys},1,64]"
    text = call("__cudnn$fmhaSoftmax", f"({query}, u8[0])", query, key, key)
    found = cost(text, {"cudnn_fmha_backend_config": config | {"sliding_window_length": window}})
    pairs = sum(
        len(range(max(i + 1 - (window or i + 1), 0), min(i + 1, keys))) for i in range(queries)
    )
    assert found.flops == pytest.approx(4 * 64 * pairs, rel=0.003)


def test_the_tpus_softmax_kernel_includes_its_matmul():
    text = call("tpu_custom_call", "bf16[2,8,4]", "bf16[2,8,16]", "bf16[2,16,4]")
    found = Costs().of(TextInstruction(f"%online-softmax.1 = {text}"))
    assert (found.matmul_flops, found.bytes) == (2 * 2 * 8 * 16 * 4, 2 * (64 + 256 + 128))


def test_an_unknown_opcode_leaves_a_fusion_its_bytes():
    known = xtrace.load(MODULE).ops().set_index("op").loc["product"]
    unknown = xtrace.load(MODULE.replace(" dot(", " novelty(")).ops().set_index("op").loc["product"]
    assert unknown.bytes == known.bytes == 4096 + 8192 + 2048
    assert math.isnan(unknown.flops)


def test_a_pallas_kernel_costs_its_estimate():
    estimate = {"cost_estimate": {"flops": "1000", "bytes_accessed": 64, "transcendentals": 3}}
    text = call("tpu_custom_call", "f32[8]", "f32[8]")
    assert cost(text, {"custom_call_config": estimate})[:3] == (1000, 64, 64)


@pytest.mark.parametrize(
    "text",
    [
        call("tpu_custom_call", "f32[8]", "f32[8]"),
        call("__cublas$gemm", "f32[8]", "f32[8]", "f32[8]"),
        "f32[8] fusion(f32[8] %p), kind=kLoop, calls=%body",
        "f32[8] while(f32[8] %p), body=%body",
        "f32[4,6] dot(f32[4,5] %a, f32[5,6] %b), rhs_contracting_dims={7}",
        "f32[4,6] dot(f32[4,5] %a, f32[5",
        "f32[8] add(%a, %b)",
    ],
)
def test_what_text_does_not_tell_is_unknown(text):
    assert cost(text) is None
