"""Each op is held against the peak that users know for its device and type."""

import json

import pytest

import xtrace
from builders import load
from xspace_builder import Space
from xtrace.hlo.cost import Costs
from xtrace.hlo.cost.peaks import of_gpu
from xtrace.hlo.from_text import TextInstruction


@pytest.mark.parametrize(
    ("name", "capability", "cores", "ghz", "tera"),
    [
        ("A100-SXM4-80GB", (8, 0), 108, 1.41, {"bf16": 312, "tf32": 156, "s8": 624}),
        ("H100 80GB HBM3", (9, 0), 132, 1.98, {"bf16": 989, "f8e4m3fn": 1979, "f32": 66.9}),
        ("H100 PCIe", (9, 0), 114, 1.755, {"bf16": 756.5}),
        ("B200", (10, 0), 148, 1.965, {"bf16": 2225, "f6e3m2fn": 4450, "f4e2m1fn": 8900}),
        ("GB300", (10, 3), 152, 2.07, {"bf16": 2407, "f4e2m1fn": 14444}),
        ("GeForce RTX 3090", (8, 6), 82, 1.695, {"bf16": 71.2, "tf32": 35.6}),
        ("GeForce RTX 4090", (8, 9), 128, 2.52, {"bf16": 165.2, "f8e5m2": 330.3, "s8": 660.6}),
        ("GeForce RTX 5090", (12, 0), 170, 2.407, {"bf16": 209.5, "s8": 838, "f4e2m1fn": 1676}),
        ("RTX PRO 6000 Blackwell", (12, 0), 188, 2.617, {"bf16": 503.8}),
    ],
)
def test_a_gpus_peaks_are_those_of_its_data_sheet(name, capability, cores, ghz, tera):
    peaks = of_gpu("Nvidia", f"NVIDIA {name}", *capability, cores * ghz * 1e9, None)
    assert {dtype: peaks.flops_in(dtype) / 1e12 for dtype in tera} == pytest.approx(tera, rel=2e-3)


@pytest.mark.parametrize(
    ("case", "of_peak", "mfu"),
    [
        ("tpu-int8", 0.449, 0.449),
        ("gpu-ragged-dot", 0.535, 0.034),
        ("gpu-conv-tf32", 0.583, 0.583),
        ("gpu-dot-algorithm", 0.761, 0.761),
    ],
)
def test_the_cases(corpus, case, of_peak, mfu):
    summary = xtrace.load(corpus / "cases" / case).summary()
    shares = [summary.record()[key] for key in ("peak_flops_share", "model_flops_share")]
    assert shares == pytest.approx([of_peak, mfu], abs=0.001)
    assert ("without masked experts" in summary.utilization.fact.text) == (mfu < of_peak)


@pytest.mark.parametrize(
    ("operands", "stats", "share"),
    [
        ("s8[64,64] %x, s8[64,64] %w", {"flops": 10**9}, 0.2),
        ("s8[64,64] %x, s8[64,64] %w", {"flops": 2 * 10**9}, 0.4),
        ("bf16[64,64] %residual, s8[64,64] %x, f32[64] %scale, s8[64,64] %w", {}, 0.2),
        ("s4[64,64] %x, s4[64,64] %w", {}, 0.1),
        ("bf16[64,64] %x, s8[64,64] %w, pred[64,64] %mask, u8[64] %shift", {}, 0.4),
    ],
)
def test_a_tpus_narrow_matmul_has_a_higher_peak(operands, stats, share):
    """Without the stat `flops`, as in JSON, the op's text tells."""
    space, text = Space(), f"bf16[64,64] fusion({operands}), kind=kOutput"
    facts = {"category": "convolution fusion", "model_flops": 2 * 10**9, **stats}
    space.tpu().op("fusion", 0, 50, text=text, **facts)
    for trace in (load(space), load(space, peak_flops=1e14)):
        op = trace.ops().iloc[0]
        assert (op.flops, op.peak_flops_share) == pytest.approx((2e9, share))


@pytest.mark.parametrize(
    ("algorithm", "dtype", "passes"),
    [
        ("ALG_UNSET", "tf32", 1),
        ("ALG_DOT_F32_F32_F32", "f32", 1),
        ("ALG_DOT_BF16_BF16_F32_X6", "bf16", 6),
        ("ALG_DOT_TF32_TF32_F32_X3", "tf32", 3),
    ],
)
def test_an_algorithm_sets_the_type_and_the_passes(algorithm, dtype, passes):
    axes = {"lhs_contracting_dimensions": ["1"], "rhs_contracting_dimensions": ["0"]}
    config = json.dumps(
        {"dot_dimension_numbers": axes, "precision_config": {"algorithm": algorithm}}
    )
    call = 'f32[4,4] custom-call(f32[4,4] %a, f32[4,4] %b), custom_call_target="__cublas$gemm"'
    cost = Costs().of(TextInstruction(f"%op = {call}, backend_config={config}"))
    assert (cost.flops, cost.dtype, cost.speedup) == (128, dtype, 1 / passes)
