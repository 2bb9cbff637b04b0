"""The known answers of the corpus, which XTRACE_CORPUS points to."""

import json

import pytest

import xtrace
from builders import codes, column, finding
from xtrace.diagnosis.checks.cross_check import cross_check
from xtrace.trace import whole_of

UNSCOPED = ["no-scopes"]
MISSING = ["missing-cores"]
# Cores found and expected, and every finding.
ANSWERS = {
    "tpu-v6e-half-job": (4, 8, MISSING + UNSCOPED),
    "tpu-v4-megacore": (2, 2, UNSCOPED),
    "tpu-vllm-json": (2, 2, []),
    "rocm-jax-gemm": (1, 1, UNSCOPED),
    "rocm-jax-elementwise": (1, 1, UNSCOPED),
    "rocm-jax-attention": (1, 1, []),
    "rocm-jax-conv": (1, 8, MISSING + UNSCOPED),
    "cuda-xla-tiny": (2, 2, UNSCOPED),
    "cpu-xla-tiny": (0, None, ["host-only"]),
    "cuda-tf-8gpu": (2, None, []),
    "host-only-json": (0, None, ["host-only"]),
    "torch-1core-dummy": (None, None, []),
    "torch-dummy-nodebug": (None, None, UNSCOPED),
    "torch-1core-train": (None, None, UNSCOPED),
    "torch-recompile": (None, None, ["recompile"]),
    "torch-item-stall": (None, None, [*UNSCOPED, "host-stall"]),
    "torch-spmd8": (None, None, UNSCOPED),
    "jax-1core-base": (1, 1, []),
    "jax-1core-repeat": (1, 1, []),
    "jax-1core-wide": (1, 1, []),
    "jax-scan": (8, 8, []),
    "jax-dist2": (4, 4, ["input-bound"]),
    "jax-ring": (8, 8, []),
    "jax-straggler": (8, 8, ["straggler"]),
    "v3-8-complete": (8, 8, []),
    "v3-8-two-cores": (2, 8, MISSING),
    "v3-8-four-processes": (8, 8, []),
    "v3-8-no-scopes": (8, 8, UNSCOPED),
    "v3-128-two-cores": (2, 128, MISSING),
    "v3-128-host-only": (0, None, ["host-only"]),
    "v3-8-silent-core": (7, 8, MISSING),
    "v3-8-short-core": (8, 8, ["short-core", "dropped-events"]),
    "v3-8-straggler": (8, 8, ["straggler"]),
    "v3-8-input-bound": (8, 8, ["input-bound"]),
    "v5p-maxtext": (8, 8, []),
    "zero-byte-with-json": (2, None, ["damaged-capture", *UNSCOPED]),
    "cut-off": (2, 8, ["damaged-capture", *MISSING, *UNSCOPED]),
    "gzipped": (2, 2, UNSCOPED),
}


@pytest.fixture
def folder(corpus):
    return lambda name: next(corpus.glob(f"ca*s/{name}"))


@pytest.fixture
def load(folder):
    return lambda name, **options: xtrace.load(folder(name), **options)


@pytest.mark.parametrize("name", ANSWERS)
def test_cores_findings_and_conservation(load, name):
    trace = load(name)
    assert (trace.cores_found, trace.cores_expected, codes(trace)) == ANSWERS[name]
    tables = {table: trace.table(table) for table in xtrace.TABLES}
    total = pytest.approx(tables["ops"].self_us.sum())
    assert tables["modules"].self_us.sum() == total
    assert tables["events"].self_us.sum() == total
    assert tables["idle"].idle_us.sum() == pytest.approx(tables["cores"].idle_us.sum())


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in ANSWERS
        if name.startswith(("tpu-v4", "tpu-v6", "rocm", "cuda-xla", "v5p", "v3-8-c"))
    ],
)
def test_each_op_has_xprofs_self_time(load, name):
    pytest.importorskip("xprof")
    differences, notes = cross_check(whole_of(load(name)).merged)
    assert differences == []
    assert notes[0].message.endswith("equals XProf's.")


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("tpu-v6e-half-job", 315117903.706),
        ("tpu-v4-megacore", 882.924),
        ("gzipped", 882.924),
        ("zero-byte-with-json", 882.924),
        ("rocm-jax-attention", 12133.585),
        ("v3-8-complete", 87591.9312),
        ("v3-8-four-processes", 87591.9312),
        ("v5p-maxtext", 3897584.047),
    ],
)
def test_op_self_time(load, name, time):
    assert load(name).ops().self_us.sum() == pytest.approx(time, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "modules", "milliseconds"),
    [
        ("tpu-vllm-json", ["MergedColumnParallelLinear", "RowParallelLinear"], [44.4, 39.2]),
        ("v3-8-complete", ["run_dummy_model/forward_pass/layer_3"], [11.393613]),
        ("jax-1core-base", [f"Model/block_{n}/mlp" for n in range(3)], [191, 184, 176]),
        ("jax-1core-repeat", [f"Model/block_{n}/mlp" for n in range(3)], [186, 183, 177]),
        ("jax-1core-wide", [f"Model/block_{n}/mlp" for n in range(3)], [219, 397, 192]),
    ],
)
def test_module_times(load, name, modules, milliseconds):
    totals = column(load(name).modules(), "module", "total_us")
    assert [totals[module] / 1000 for module in modules] == pytest.approx(milliseconds, rel=0.01)


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("v3-8-two-cores", "missing-cores", ["one process per chip"]),
        ("v3-8-no-scopes", "no-scopes", ["XLA_HLO_DEBUG", "XLA_IR_DEBUG"]),
        ("v3-8-silent-core", "missing-cores", ["core 5."]),
        ("v3-8-short-core", "short-core", ["core 2 "]),
        ("v3-8-straggler", "straggler", ["core 6 ", "20% longer"]),
        ("v3-8-input-bound", "input-bound", ["3.00 ms of each 4.82 ms", "95%", "next_batch"]),
        ("jax-straggler", "straggler", ["core 5 ", "hop_2/extra_work"]),
        ("jax-dist2", "input-bound", ["load_batch", "2048-2049"]),
        ("torch-recompile", "recompile", ["5 times"]),
        ("torch-item-stall", "host-stall", ["10 transfers", "log_metrics"]),
    ],
)
def test_what_findings_say(load, name, code, words):
    row = finding(load(name), code)
    assert [word for word in words if word not in row.message + row.remedy] == []


def test_steps(load):
    half_job = load("tpu-v6e-half-job")
    assert (len(half_job.steps()), half_job.step_us) == (100, pytest.approx(784_000, rel=0.002))
    assert load("v3-8-complete").step_us == pytest.approx(2024.8319)
    assert load("cuda-tf-8gpu").step_us is None


def test_pytorch_layers_and_its_unscoped_backward_pass(load):
    layers = {f"run_dummy_model/forward_pass/layer_{n}" for n in range(8)}
    assert layers <= set(load("torch-1core-dummy").modules().module)
    assert any("backward pass" in note for note in load("torch-1core-train").notes)


def test_one_file_of_a_run_and_both_formats_of_a_capture(folder, load):
    half = xtrace.load(next(folder("jax-dist2").rglob("proc1*")))
    assert (half.cores_found, half.cores_expected) == (2, 4)
    from_json = xtrace.load(folder("tpu-v4-megacore") / "host.trace.json.gz")
    assert column(from_json.ops(), "op", "self_us") == column(
        load("tpu-v4-megacore").ops(), "op", "self_us"
    )
    assert codes(load("v3-8-two-cores", expect_cores=2)) == []


def test_diff_finds_the_wider_mlp_and_passes_a_repeat(folder, load, cli):
    table = xtrace.diff(load("jax-1core-base"), load("jax-1core-wide"))
    assert all(module.startswith("Model/block_1/mlp") for module in table.module[:3])
    for name, status in (("jax-1core-repeat", 0), ("jax-1core-wide", 1)):
        assert (
            cli("diff", folder("jax-1core-base"), folder(name), "--fail-over", "10%").exit_code
            == status
        )


@pytest.mark.parametrize(
    ("name", "cause"),
    [("text-mangled", "text decoder"), ("lfs-pointer", "git lfs pull"), ("kineto", "Kineto")],
)
def test_unusable_files(folder, cli, name, cause):
    result = cli("summarize", folder(name))
    assert (result.exit_code, cause in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tpu-busy", ["device-busy"]),
        ("send-recv", ["p2p-unsupported"]),
        ("neuron-segv", ["runtime-crash"]),
        ("transfer-hang", ["transfer-hang"]),
        ("no-events", ["no-events-collected"]),
        ("healthy", []),
    ],
)
def test_logs(corpus, cli, name, expected):
    report = json.loads(
        cli("check", "--log", corpus / f"logs/{name}.log", "--format", "json").stdout
    )
    assert [found["code"] for found in report["findings"]] == expected


def test_the_users_line_comes_from_the_stated_stack(corpus):
    trace = xtrace.load(corpus / "captures/tpu-vllm-json")
    assert not trace.lines().source.str.contains("torch/nn/modules").any()
    op = trace.ops().query("source.str.endswith('qwen2.py:228', na=False)").op.iloc[0]
    assert len(trace.op(op).record()["stack"]) > 1


def test_an_execution_of_several_kernels_counts_once(corpus):
    op = xtrace.load(corpus / "captures/rocm-jax-attention").op("te_fused_attn_backward_ffi.18")
    assert (op.record()["count"], round(op.record()["mean_us"])) == (5, 466)


def test_percentiles_leave_out_launches_that_the_capture_cuts(corpus):
    (program,) = xtrace.load(corpus / "captures/tpu-torch-cnn").programs().itertuples()
    assert 20_600 < program.p50_us < program.p99_us < 20_750
    assert program.total_us == pytest.approx(program.op_us, rel=0.01)


def test_stacks_that_jax_cut_off_still_form_one_tree(corpus):
    roots = xtrace.load(corpus / "slowdowns/deep-stack").modules().query("depth == 0")
    assert sorted(roots.module) == ["(unscoped)", "f299"]
    assert roots.share.max() > 0.97
