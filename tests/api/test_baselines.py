"""A baseline gives what its capture gives, and the gate on memory."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import xtrace
from builders import add_steps, job, load, stepless
from xspace_builder import Space

STORED = Path(__file__).with_name("baseline-format-1.json")
SAME_KEYS = (
    "step",
    "other_series",
    "parts",
    "rows",
    "modules",
    "memory",
    "flops",
    "setup",
    "basis",
)


def baseline(trace, folder, name="base.json"):
    return xtrace.load_baseline(xtrace.export(trace, "baseline", folder / name, force=True))


def figures(old, new):
    record = xtrace.compare(old, new).record()
    return {key: record[key] for key in SAME_KEYS}, record["old"]["step"]


def stands_in(old, new, folder):
    was, now, expected = baseline(old, folder), baseline(new, folder), figures(old, new)
    return all(figures(*pair) == expected for pair in ((was, new), (old, now), (was, now)))


@pytest.fixture(scope="module")
def narrow_and_wide(samples):
    return [xtrace.load(samples / name) for name in ("jax-transformer", "jax-transformer-wide")]


@pytest.mark.parametrize("chosen", [{}, {"module": "mlp", "step": [1, 2, 3]}])
def test_it_gives_the_figures_of_its_capture(narrow_and_wide, tmp_path, chosen):
    old, new = (trace.select(**chosen) for trace in narrow_and_wide)
    assert stands_in(old, new, tmp_path)
    assert xtrace.compare(baseline(old, tmp_path), new).gate(0.05) == xtrace.compare(old, new).gate(
        0.05
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("captures/jax-ring", "captures/jax-straggler"),
        ("slowdowns/serving-undonated/capture", "slowdowns/serving-undonated/fixed"),
        ("cases/gate-old", "cases/gate-stalls"),
        ("dumps/h100-fsdp", "dumps/h100-data-parallel"),
    ],
)
def test_so_it_does_in_the_corpus(corpus, tmp_path, old, new):
    assert stands_in(xtrace.load(corpus / old), xtrace.load(corpus / new), tmp_path)


def test_so_it_does_without_steps_and_says_when_it_cannot(tmp_path):
    assert stands_in(load(stepless()), load(stepless(mlp=50)), tmp_path)
    with pytest.raises(xtrace.XtraceError, match="other run has no complete step"):
        xtrace.diff(baseline(load(job()), tmp_path), load(stepless()))


def test_a_file_of_the_first_format_keeps_its_meaning(narrow_and_wide):
    comparison = xtrace.compare(xtrace.load_baseline(STORED), narrow_and_wide[1])
    median = comparison.step.median
    assert (median.old_us, round(median.noise_us / median.old_us, 3)) == (53642.048, 0.069)
    assert comparison.rows.shown[0].label == "Transformer/block_1/mlp/up"
    assert "The peak of memory grew by 14.3%" in comparison.gate(0.05, memory=0.1).message


def test_it_is_small_and_holds_no_path(tmp_path):
    space = Space()
    for step in range(20):
        space.tpu().launch(step * 5000, 4900)
        for n in range(32 * 12):
            name = f"jit(f)/jvp(Transformer)/decoder/layer_{n // 12}/part_{n % 12}/dot_general:"
            space.tpu().op(f"f.{n}", step * 5000 + 12 * n, 5 + (n * step % 13) / 7, name)
    path = space.write(tmp_path / "Jane Doe/host.xplane.pb")
    (tmp_path / "Jane Doe/cut.xplane.pb").write_bytes(path.read_bytes()[:99])
    trace = xtrace.load([path, tmp_path / "Jane Doe/cut.xplane.pb"])
    text = xtrace.export(trace, "baseline", tmp_path / "base.json").read_text()
    assert len(text) < 100_000 and "damaged-capture" in text and "Jane" not in text


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text) | {"later": 1}, sort_keys=True, indent=4).encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_it_opens_however_it_was_saved(cli, tmp_path, saved):
    (tmp_path / "base").write_bytes(saved(STORED.read_text()))
    result = cli("diff", tmp_path / "base", STORED, "--format", "json")
    assert {row["delta_us"] for row in json.loads(result.stdout)} == {0}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda text: text[:2000], "the baseline is damaged"),
        (lambda text: text.replace("\n ]", "\n<<<<<<< HEAD\n ]"), "merge conflict"),
        (lambda text: text.replace('"count": 6', '"count": -6'), "step.count"),
        (lambda text: '{"baseline_format": 2}', "a newer xtrace"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(cli, tmp_path, change, said):
    (tmp_path / "base.json").write_text(change(STORED.read_text()))
    result = cli("diff", tmp_path / "base.json", STORED)
    assert result.exit_code == 2 and "base.json: " in result.stderr and said in result.stderr


def test_what_needs_a_capture_says_so(cli, samples, tmp_path):
    run = samples / "jax-transformer"
    for arguments, said in (
        (["summarize", STORED], "it is a baseline"),
        (["diff", STORED, run, "--changes"], "holds no programs"),
        (["diff", STORED, run, "--core", 0], "exported with no filter"),
        (["diff", STORED, run, "--series", "eval"], "no series 'eval'"),
        (["diff", STORED, run, "--fail-over", "5%"], "the same recording"),
    ):
        result = cli(*arguments)
        assert result.exit_code == 2 and said in result.stderr
    shutil.copy(STORED, shutil.copytree(run, tmp_path / "logs"))
    assert cli("check", tmp_path / "logs", "--strict").exit_code == 0


def test_the_gate_refuses_a_baseline_as_it_does_the_capture(cli, tmp_path):
    halves = [job((0, 1), start_ns=at, groups="{{0,1,2,3}}") for at in (10**18, 2 * 10**18)]
    baseline(load(halves[0]), tmp_path)
    arguments = (
        "diff",
        tmp_path / "base.json",
        halves[1].write(tmp_path / "new"),
        "--fail-over",
        "5%",
    )
    assert "The old run has missing-cores" in cli(*arguments).stderr
    assert cli(*arguments, "--expect-cores", 2).exit_code == 0


def test_a_series_can_be_chosen_later(tmp_path):
    def run(mlp):
        space = Space()
        add_steps(space.tpu(), 8, name="jit_train")
        add_steps(space.tpu(), 4, first=800, mlp=mlp, period=mlp + 30, name="jit_eval")
        return load(space)

    old, new = run(10), run(30).select(series="jit_eval")
    chosen = baseline(old, tmp_path).select(series="jit_eval")
    assert figures(chosen, new) == figures(old.select(series="jit_eval"), new)


@pytest.mark.parametrize(
    ("old", "new", "gate", "status"),
    [
        ("h100-fsdp", "h100-data-parallel", "--fail-memory-over=68%", 1),
        ("h100-fsdp", "h100-data-parallel", "--fail-memory-over=69%", 0),
        ("h100-data-parallel", "h100-data-parallel", "--fail-memory-over=0", 0),
        ("h100-fsdp", "h100-data-parallel", "--fail-over=5%", 2),
    ],
)
def test_the_gate_on_memory_needs_only_dumps(cli, corpus, old, new, gate, status):
    assert cli("diff", corpus / "dumps" / old, corpus / "dumps" / new, gate).exit_code == status


def test_the_gate_on_memory_refuses_a_run_without_a_peak():
    comparison = xtrace.compare(load(job()), load(job(mlp=41)))
    with pytest.raises(xtrace.XtraceError, match="has no peak"):
        comparison.gate(memory=0.05)
    with pytest.raises(xtrace.XtraceError, match="Give the gate a share"):
        comparison.gate()
