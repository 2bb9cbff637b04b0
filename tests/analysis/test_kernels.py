"""Stages, costs and block sizes of Pallas kernels."""

import gzip
import math

import pytest

import xtrace
from builders import column, load
from xspace_builder import Space
from xtrace.hlo.cost import pallas
from xtrace.hlo.from_text import TextInstruction
from xtrace.hlo.scopes.kernel_names import split_sizes


def call(result, *operands, rest=""):
    given = ", ".join(f"{shape} %p{at}" for at, shape in enumerate(operands))
    return f'{result} custom-call({given}), custom_call_target="tpu_custom_call"{rest}'


def job(name="scan", has_stages=True):
    """A kernel of 100 us with a floor of 8 us. Step 2 waits for 30 us, and the others for 60."""
    space = Space()
    core = space.tpu()
    for step in range(4):
        at, wait = 200 * step, 30 if step == 2 else 60
        core.launch(at, 100, run_id=step)
        text = call("f32[1000,1000]", "f32[1000,1000]")
        core.op(name, at, 100, f"jit(step)/Net/{name}/pallas_call:", text=text)
        core.event("XLA TraceMe", "barrier-cores", at, 1)
        core.event("XLA TraceMe", "elsewhere", at + 150, 5)
        for stage, start, length in (
            *(("ep_wait_in", 5, wait - 10), ("ep_wait_in", 55, 10)),
            *(("ep_run_kernel", 70, 20), ("acc", 70, 15)),
        )[: 4 * has_stages]:
            core.event("XLA TraceMe", stage, at + start, length)
        for start, value in ((0, 0.0), (70, 82.5), (90, 0.0))[: 3 * has_stages]:
            core.event("_counters_", "MXU", at + start, 0, **{"% util": value})
    return load(space)


def test_stages_are_means_per_launch_and_follow_the_filters():
    trace = job()
    stages = trace.stages().set_index("stage")
    assert stages.per_launch_us.to_dict() == {"ep_wait_in": 52.5, "ep_run_kernel": 20, "acc": 15}
    assert stages.self_per_launch_us["ep_run_kernel"] == 5
    assert (stages.parent["acc"], stages.runs_per_launch["ep_wait_in"]) == ("ep_run_kernel", 2)
    assert column(trace.select(step=2).stages(), "stage", "per_launch_us")["ep_wait_in"] == 30
    assert trace.select(module="other").stages().empty
    (unit,) = trace.op("scan").record()["units"]
    assert unit == pytest.approx({"unit": "MXU", "mean_share": 0.165, "highest_share": 0.825})


def test_a_wait_is_advised_on_and_is_in_the_budget():
    trace = job()
    assert column(trace.advice(), "code", "saving_us")["kernel-wait"] == pytest.approx(52.5)
    budget = {item.code: item.time_us for item in trace.summary().budget}
    assert budget == pytest.approx(
        {"floor": 8, "above-floor": 39.5, "kernel-wait": 52.5, "idle": 100}
    )


def test_a_kernel_without_stages_has_a_floor_and_the_flags_but_no_rate():
    trace = job(has_stages=False)
    assert trace.stages().empty and not {"kernel-wait", "below-floor"} & set(trace.advice().code)
    assert any("region_trace=true" in note for note in trace.notes)
    assert trace.ops().floor_per_step_us[0] == pytest.approx(8)
    assert trace.ops()[["flops", "bytes_per_s", "peak_bandwidth_share"]].isna().all(axis=None)


Q, KV = "bf16[4,32,8192,128]", "bf16[4,8,8192,128]"
PRODUCT = 2 * 4 * 32 * 8192 * 8192 * 128


@pytest.mark.parametrize(
    ("name", "text", "flops", "speedup"),
    [
        ("splash_mha_fwd_residuals.2", call(Q, "s8[1,4,4]", Q, KV, KV), 2 * PRODUCT, 1),
        ("splash_mha_dq_no_residuals", call(Q, Q, KV, KV, Q), 3 * PRODUCT, 1),
        ("splash_mha_dkv", call(f"(f32[512,128], {KV}, {KV})", Q, KV, KV, Q), 4 * PRODUCT, 1),
        ("splash_mha_dkv", call(f"({Q}, {KV}, {KV})", Q, KV, KV, Q), 5 * PRODUCT, 1),
        ("quantized_matmul_kernel", call("bf16[8,32]", "s8[8,16]", "s8[32,16]"), 8192, 2),
        ("quantized_matmul_kernel", call("bf16[8,32]", "bf16[8,16]", "s8[32,16]"), 8192, 1),
    ],
)
def test_known_families_have_flops(name, text, flops, speedup):
    cost = pallas.from_shapes(TextInstruction(f"%{name} = {text}"))
    assert (cost.flops, cost.speedup) == (flops, speedup)


def test_what_a_kernel_may_hardly_touch_is_no_part_of_its_floor():
    cache, alias = "f32[1000,100]", ", output_to_operand_aliasing={{}: (1, {})}"
    update = pallas.from_shapes(
        TextInstruction(f"%k = {call(cache, 'f32[25]', cache, rest=alias)}")
    )
    lookup = pallas.from_shapes(TextInstruction(f"%matmul = {call('f32[8,100]', 's32[8]', cache)}"))
    assert (update.bytes, lookup.bytes, math.isnan(lookup.flops)) == (100, 3200, True)


@pytest.mark.parametrize(
    ("level", "kernel"),
    {
        "RPA-bq_32-bkvp_64-p_64-": "RPA",
        "RPAd-p128-b8-q1-k512": "RPAd",
        "splash_mha_dkv_block_kv_dkv=512_block_q_dkv=512_k_layout=1": "splash_mha_dkv",
        "flash_mha_bwd_dq_block_q_major=128_block_k=128": "flash_mha_bwd_dq",
        "splash_mha_fwd_e9701070": "splash_mha_fwd",
        "quantized_matmul_kernel_1024_256_4096": "quantized_matmul_kernel",
        "gmm-g_8-m_512-tm_128-tk_256-tn_256": "gmm-g_8-m_512",
        **{n: n for n in ("res_block_3", "stage-1-block-2", "conv_bn1", "mm_m=1_n=2", "kernel_3")},
    }.items(),
)
def test_only_block_sizes_leave_a_name(level, kernel):
    assert split_sizes(level)[0] == kernel


@pytest.mark.filterwarnings("ignore:The runs do not hold the program")
def test_a_retuned_kernel_is_a_changed_setting():
    old, new = job("mm_bm128_bn256"), job("mm_bm512_bn256")
    assert column(xtrace.diff(old, new), "module", "status")["Net/mm"] == "unchanged"
    changes = xtrace.changes(old, new)[["module", "change", "old", "new"]]
    assert changes.values.tolist() == [["Net/mm", "setting", "bm=128", "bm=512"]]


def test_a_real_matmul_waits_for_its_input(corpus, cli):
    path = corpus / "captures/tpu-pallas-matmul"
    stages = column(xtrace.load(path).stages(), "stage", "per_launch_us")
    assert (stages["ep_wait_in"], stages["ep_run_kernel"]) == pytest.approx((57.8, 14.5), abs=0.05)
    shown = cli("op", "matmul_optimized.1", path).stdout
    assert "57.8 us   76%" in shown and "MXU" in shown


@pytest.mark.filterwarnings("ignore:The runs do not hold the program")
def test_vllms_attention_has_a_floor_and_keeps_its_row_when_retuned(corpus):
    (path,) = (corpus / "captures/tpu-vllm-json").glob("**/*.json.gz")
    old = xtrace.load(path, peak_flops=1e15, peak_bandwidth=3e12)
    kernels = old.ops().query("op.str.startswith('RPA')")
    assert (kernels.floor_us > 0).all() and (kernels.bytes == 2 * 2 * 4 * 1024 * 3 * 2 * 128).all()
    new = xtrace.load(gzip.decompress(path.read_bytes()).replace(b"bq_32", b"bq_64"))
    assert set(xtrace.diff(old, new).status) == {"unchanged"}
    assert xtrace.changes(old, new)[["old", "new"]].values.tolist() == [["bq=32", "bq=64"]]
