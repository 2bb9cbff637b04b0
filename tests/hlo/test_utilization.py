"""Floors, shares of peak and bus bandwidth, from built captures to every surface."""

import json
import re

import pytest

import xtrace
import xtrace.plots
from builders import load
from xspace_builder import Space


def training(**kernel):
    """Steps of 100 us on a core of 100 TFLOP/s and 1000 GB/s. The last one is slower."""
    space = Space()
    core = space.tpu()
    for step in range(4):
        at, forward = 100 * step, 20 if step < 3 else 30
        core.launch(at, 80, run_id=step)
        dot = {"flops": 10**9, "bytes_accessed": 10**6}
        core.op("dot.1", at, forward, "jit(f)/jvp(Net)/mlp/dot:", **dot)
        again = "jit(f)/transpose(jvp(Net))/checkpoint/rematted_computation/mlp/dot:"
        core.op("dot.2", at + 30, 20, again, **dot)
        core.op("add", at + 50, 10, "jit(f)/jvp(Net)/norm/add:", flops=0, bytes_accessed=8 * 10**6)
        text = "f32[8] custom-call(f32[8] %x)"
        core.op("kernel", at + 60, 20, "jit(f)/jvp(Net)/attn/call:", text=text, **kernel)
    return space


def test_the_step_and_the_floors_are_on_the_basis():
    trace = load(training())
    summary = trace.summary().record()
    assert summary["flops_per_step"] == 2e9
    assert summary["peak_flops_share"] == pytest.approx(0.2)
    assert summary["model_flops_share"] == pytest.approx(0.1)
    assert "unknown-cost" in [note.code for note in trace.summary().notes]
    net = trace.modules().set_index("module").loc["Net"]
    assert (net.floor_us, net.above_floor_us) == pytest.approx((4 * 28, 4 * 22 + 10))
    assert (net.floor_per_step_us, net.above_floor_per_step_us) == pytest.approx((28, 22))
    assert (net.flops_per_step, net.cost_coverage) == pytest.approx((2e9, 210 / 290))
    ops = trace.ops().set_index("op")
    assert ops.loc["add", ["floor_us", "cost_source"]].tolist() == [pytest.approx(32), "capture"]
    assert ops.loc["kernel", ["floor_us", "cost_source"]].isna().all()
    selected = trace.select(step=[1, 2], phase="forward").summary().record()
    assert selected["flops_per_step"] == 1e9


def test_an_impossible_cost_is_marked_and_gives_no_share():
    trace = load(training(flops=10**9, bytes_accessed=30 * 10**6))
    kernel = trace.ops().set_index("op").loc["kernel"]
    assert kernel.past_peak and kernel.isna().peak_bandwidth_share
    assert (kernel.peak_flops_share, kernel.floor_per_step_us) == pytest.approx((0.5, 10))
    assert "past-peak" in [note.code for note in trace.summary().notes]


def test_given_peaks_replace_the_captures(cli, tmp_path):
    path = tmp_path / "a.xplane.pb"
    training().write(path)
    summary = json.loads(cli("summarize", path, "--peak-flops", "2e14", "--format", "json").stdout)
    assert summary["peak_flops_share"] == pytest.approx(0.1)
    ops = xtrace.load(path, peak_bandwidth=2e12).ops().set_index("op")
    assert ops.peak_bandwidth_share["add"] == pytest.approx(0.4)
    too_low = xtrace.load(path, peak_flops=1e12).summary()
    assert too_low.record()["peak_flops_share"] is None
    assert "above the peak" in too_low.utilization.fact.text
    for wrong in (0, -1.0, float("nan"), "fast"):
        with pytest.raises(xtrace.XtraceError, match="positive number"):
            xtrace.load(path, peak_flops=wrong)


def test_without_peaks_there_are_rates_but_no_shares(samples):
    trace = xtrace.load(samples / "jax-transformer")
    root = trace.modules().iloc[0]
    assert root.flops_per_s > 0 and root[["peak_flops_share", "floor_us"]].isna().all()
    assert "--peak-flops" in trace.summary().utilization.fact.text


def test_half_of_peak(corpus):
    trace = xtrace.load(corpus / "cases/half-of-peak")
    assert trace.summary().record()["peak_flops_share"] == pytest.approx(0.5)
    assert trace.modules().peak_flops_share[0] == pytest.approx(0.625)


def test_maxtext_has_no_share_above_one_and_fits_the_screen(cli, corpus):
    trace = xtrace.load(corpus / "cases/v5p-maxtext")
    assert trace.summary().record()["peak_flops_share"] == pytest.approx(0.31, abs=0.005)
    for table in (trace.ops(), trace.modules()):
        assert table[["peak_flops_share", "peak_bandwidth_share"]].max(axis=None) <= 1
    # The fusions that seemed to pass the peak read operands that are on the chip.
    assert set(trace.ops().query("past_peak").category) == {"custom-call"}
    lines = cli("summarize", corpus / "cases/v5p-maxtext").stdout.splitlines()
    assert max(map(len, lines)) <= 80 and len(lines) <= 50


def test_a_kernel_that_a_library_repeats_is_one_execution():
    space = Space()
    gpu = space.gpu()
    array = {"element_type": 11, "dimensions": [4, 4]}
    config = {"dot_dimension_numbers": {"rhs_contracting_dimensions": [0]}}
    gemm = {"custom_call_target": b"__cublas$gemm", "backend_config": json.dumps(config).encode()}
    space.program(
        [
            {"name": b"x", "opcode": b"parameter", "shape": array},
            {"name": b"neg", "opcode": b"negate", "shape": array, "operands": ["x"]},
            {
                "name": b"mm",
                "opcode": b"custom-call",
                "shape": array,
                "operands": ["neg", "x"],
                **gemm,
            },
        ]
    )
    for at in range(0, 400, 100):
        gpu.kernel("neg", at, 1)
        for start, kernel in ((2, "clear"), (4, "tile"), (6, "tile")):
            gpu.kernel("mm", at + start, 1, kernel=kernel)
    assert load(space).ops().set_index("op").flops_per_step.to_dict() == {"mm": 128, "neg": 16}


@pytest.mark.parametrize(
    ("kind", "groups", "factor", "pattern"),
    [
        ("all-reduce", "{{0,1,2,3},{4,5,6,7}}", 1.5, "2 of 4, stride 1"),
        ("all-gather", "[2,4]<=[4,2]T(1,0)", 3, "2 of 4, stride 2"),
        ("reduce-scatter", "{{0,1,4,5},{2,3,6,7}}", 0.75, "2 of 4, like {0,1,4,5}"),
    ],
)
def test_bus_bandwidth_and_groups(kind, groups, factor, pattern):
    space = Space()
    text = f"f32[250] {kind}(f32[250] %x), channel_id=1, replica_groups={groups}"
    for core, wait in ((0, 30), (2, 0), (4, 0)):
        space.tpu(core).op("c", 30 - wait, 10 + wait, text=text)
    space.tpu(1).op("c", 30, 10, text=text)
    (row,) = load(space).collectives().itertuples()
    assert (row.groups, row.link) == (pattern, "slice")
    assert row.bytes_per_s == pytest.approx(factor * 1000 / 10e-6)
    assert row.traffic_bytes == 4 * factor * 1000


def test_traffic_between_slices_counts_once():
    space = Space()
    attributes = (
        "channel_id=1, is_host_transfer=true, frontend_attributes="
        '{_xla_megascale_transfer_type="ALL_REDUCE",_xla_megascale_target="{0,1}x{0:3}"}'
    )
    state = "(f32[250], u32[], token[])"
    space.tpu().op("send", 0, 1, text=f"{state} send(f32[250] %x, token[] %t), {attributes}")
    space.tpu().op("recv", 1, 1, text=f"{state} recv(token[] %t), {attributes}")
    table = load(space).collectives()
    assert table.bytes.tolist() == [1000, 1000]
    assert table.groupby("link").traffic_bytes.sum().to_dict() == {"cross-slice": 1000}


def test_the_roofline_in_plots_and_in_the_report(tmp_path):
    trace = load(training())
    roof, points = xtrace.plots.roofline(trace).data
    assert (roof.x[1], roof.y[1]) == pytest.approx((100, 1e14))
    assert (points.customdata, points.x, points.y) == (("Net/mlp",), (1000,), (5e13,))
    assert len(xtrace.plots.roofline(trace, "Net/mlp", ops=True).data[-1].x) == 2
    xtrace.export(trace, "html", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    (anchor,) = re.findall(r'<a href="#([\w-]+)"><circle', page)
    assert re.search(f'id="{anchor}"><span[^\n]*title="Net/mlp"', page)


def test_devices_that_share_a_core_have_the_peak_of_them_all(corpus):
    summary = xtrace.load(corpus / "captures/torch-spmd8", peak_flops=1e10).summary()
    record = summary.record()
    rate = record["flops_per_step"] / record["step"]["mean_us"] * 1e6
    assert record["peak_flops_share"] == pytest.approx(rate / 8e10)
    assert "per step on 8 devices" in summary.utilization.fact.text
