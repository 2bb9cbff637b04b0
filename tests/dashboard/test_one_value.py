"""With two series, or with recomputation, each figure still has one value."""

import html
import json
import re

import pytest
from dashboard_kit import ALL_REDUCE, page
from test_same_figures import download, grid, of_card

import xtrace
import xtrace_dash
from xspace_builder import Space
from xtrace import plots

FLOPS = {"flops": 10**9, "bytes_accessed": 8}  # 10 us at the built core's peak


def train_and_eval():
    """Training is mostly in `big` and idles 10 us a step. Evaluation takes far longer in all."""
    space, at = Space(), 0
    core, host = space.tpu(), space.host()
    for run_id, series in enumerate(["train"] * 3 + ["eval"] * 3 + ["train"] * 3):
        if series == "train":
            program, scope, ops = 1, "transpose(jvp(Net))", {"big": 40, "small": 20}
        else:
            program, scope, ops = 2, "Net", {"small": 500, "metrics": 100}
        busy, idle = sum(ops.values()), 10 if series == "train" else 300
        host.span(series, at, busy + idle, step_num=run_id, _r=1)
        host.span("tpu::Execute", at, 0.5, run_id=run_id)
        host.span(f"after_{series}", at + busy, idle)
        core.launch(at, busy, f"jit_{series}", program, run_id=run_id)
        for name, time in ops.items():
            core.op(
                f"dot_{name}", at, time, f"jit(f)/{scope}/{name}/dot:", program=program, **FLOPS
            )
            at += time
        at += idle
    return xtrace.load(space.to_bytes())


def sections(trace, folder):
    """The words of each section of the HTML report."""
    xtrace.export(trace, "html", folder / "report.html", force=True)
    found = re.findall(
        r'<section id="(.+?)">(.*?)</section>', (folder / "report.html").read_text("utf-8"), re.S
    )
    return {
        name: " ".join(html.unescape(re.sub("<.*?>", " ", body)).split()) for name, body in found
    }


def test_modules_are_ordered_and_rated_by_the_main_series():
    trace = train_and_eval()
    table = trace.modules().set_index("module")
    assert table.index.tolist() == ["Net", "Net/big", "Net/small", "Net/metrics"]
    assert table.peak_flops_share[:3].tolist() == pytest.approx([20 / 60, 10 / 40, 10 / 20])
    assert table.flops_per_s["Net/small"] == pytest.approx(1e9 / 20e-6)
    assert table.loc["Net/metrics", ["flops_per_s", "peak_flops_share"]].isna().all()
    assert table.total_us["Net/small"] == 6 * 20 + 3 * 500
    shares = {row["module"]: row["peak_share"] for row in trace.summary().record()["tree"]}
    assert shares == pytest.approx(table.peak_flops_share[:3].to_dict())
    assert trace.ops().set_index("op").peak_flops_share["dot_metrics"] == pytest.approx(0.1)


def test_a_real_run_has_the_rates_of_its_training_alone(corpus):
    trace = xtrace.load(corpus / "captures/jax-train-eval")
    both, alone = trace.modules(), trace.select(series="train").modules()
    assert both.module.tolist() == alone.module.tolist()
    assert both.module[0] == "mlp_1"
    for rate in ("flops_per_s", "bytes_per_s", "cost_coverage"):
        assert both[rate].tolist() == pytest.approx(alone[rate].tolist(), nan_ok=True)


def test_the_dashboard_and_the_plots_keep_to_the_main_series():
    trace = train_and_eval()
    with xtrace_dash.show(trace, port=0) as running:
        modules, overview = page(running), page(running, view="overview")
        cores = page(running, view="cores")
        saved = download(running, "idle", of_card(overview, "idle", {}))
        assert download(running, "idle", {})[0]["cause"] == "after_eval"  # as under Tables
    assert [row["module"] for row in grid(modules, "tree")][:3] == ["Net", "Net/big", "Net/small"]
    assert [row["op"] for row in grid(modules, "ops")] == ["dot_big", "dot_small"]
    assert grid(overview, "idle-table") == [{"cause": "after_train", "idle_us": 50, "share": 1}]
    assert [row["cause"] for row in saved] == ["after_train"]
    assert grid(cores, "cores-table")[0]["busy_compute_us"] == 6 * 60
    assert "in total in the train steps" in cores
    for figure in (plots.steps(trace), plots.by_step(trace)):
        assert (figure.data[0].y, figure.layout.xaxis.title.text) == ((60,) * 6, "train step")


def test_the_html_report_keeps_to_the_main_series(tmp_path):
    found = sections(train_and_eval(), tmp_path)
    for name in ("cores", "steps", "collectives", "idle-time"):
        assert "in the train steps" in found[name]
        assert "eval" not in found[name]
    assert "360 us 0 us 50.0 us" in found["cores"]
    assert "after_train annotation 50.0 us 10.0 us 100.0%" in found["idle-time"]


def test_the_html_report_says_whose_memory_it_shows(corpus, tmp_path):
    trace = xtrace.load(corpus / "captures/jax-train-eval")
    words = sections(trace, tmp_path)["memory"]
    assert "The largest peak of all series" in words
    assert re.search(r"Others jit_train_step\S* 24.25 MiB", words)
    words = sections(trace.select(series="train"), tmp_path)["memory"]
    assert "Peak 24.25 MiB" in words and "all series" not in words


def test_the_html_report_says_that_memory_is_filtered(samples, tmp_path):
    trace = xtrace.load(samples / "built-tpu-compiled")
    assert "Filter" not in sections(trace, tmp_path)["memory"]
    words = sections(trace.select(module="mlp"), tmp_path)["memory"]
    assert re.search(r"Filter module mlp: [\d.]+% of the peak", words)


def floors(trace):
    """In the budget, and in the tables of modules and of ops."""
    (item,) = (item for item in trace.summary().budget if item.code == "floor")
    modules = trace.modules().query("depth == 0").floor_per_step_us.sum()
    return item.time_us, modules, trace.ops().floor_per_step_us.sum()


def test_the_floor_is_named_with_and_without_recomputation(samples):
    with xtrace_dash.show(samples / "jax-cuda", port=0) as running:
        overview, modules = page(running, view="overview"), page(running)
    assert re.search(r'"5.02 ms"[^%]*?"The floor without recomputation', overview)
    assert "with it the floor is 6.68 ms" in overview
    assert json.dumps("floor 6.68 ms, without recomputation 5.02 ms") in modules


def test_a_collective_adds_to_no_floor():
    space = Space()
    for at in (0, 100, 200):
        space.tpu().launch(at, 60)
        space.tpu().op("dot.1", at, 20, "jit(f)/Net/dot:", **FLOPS)
        space.tpu().op("all-reduce.1", at + 20, 40, "jit(f)/Net/psum:", text=ALL_REDUCE, **FLOPS)
    assert floors(xtrace.load(space.to_bytes())) == pytest.approx((10, 10, 10))


def test_ops_that_overlap_have_one_floor_within_the_step(samples):
    trace = xtrace.load(samples / "jax-cuda", peak_flops=1e9, peak_bandwidth=1e6)
    first, *others = floors(trace.select(phase=["forward", "backward"]))
    assert others == pytest.approx([first, first])
    assert floors(trace)[1] <= trace.summary().split.compute_us
