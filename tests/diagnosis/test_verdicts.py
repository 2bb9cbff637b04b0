"""A broken run never passes in silence."""

import warnings

import pytest

import xtrace
from builders import codes, finding, job, load
from memory_kit import EVENTS, program


def ranks(folder, names, groups=""):
    """Each name is the folder of one core, which has the next global id."""
    for core, name in enumerate(names):
        job((core,), f"host-{core}", groups=groups).write(folder / name / "w.xplane.pb")
    return folder


@pytest.mark.parametrize(
    ("names", "absent"),
    [
        (["dp_rank_0", "dp_rank_3"], "ranks 1-2 of 4"),
        (["rank2", "rank3"], "ranks 0-1 of 4"),
        (["lora_rank_8/dp0", "lora_rank_8/dp2"], "rank 1 of 3"),
        (["rank_0", "rank_1"], None),
        (["rank_1", "rank_2"], None),
        (["node_17", "node_42"], None),
        (["rank_3"], None),
    ],
)
def test_a_gap_among_the_ranks_in_the_paths(tmp_path, names, absent):
    report = xtrace.check(ranks(tmp_path, names))
    assert report.fails() == bool(absent)
    assert not absent or absent in report.findings[0].message
    assert not xtrace.check(tmp_path, expect_cores=len(names)).fails()


def test_no_rank_is_absent_where_a_program_spans_just_the_cores_found(tmp_path):
    assert not xtrace.check(ranks(tmp_path, ["rank_0", "rank_8"], groups="{{0,1}}")).fails()


def test_the_corpus_has_such_a_gap(cli, corpus):
    result = cli("check", corpus / "slowdowns/rank-gap")
    assert result.exit_code == 1 and "2 of 4" in result.stdout


@pytest.mark.parametrize("damaged", [program()[:-40] + bytes(40), program(EVENTS[2:])], ids="zy")
def test_a_damaged_buffer_assignment_fails_the_check(cli, tmp_path, damaged):
    (tmp_path / "step.after_optimizations.hlo.pb").write_bytes(damaged)
    result = cli("check", tmp_path)
    assert result.exit_code == 1 and "damaged-capture" in result.stdout


def test_a_lone_chip_without_collectives_may_be_the_whole_job(corpus):
    alone = finding(xtrace.load(corpus / "captures/tpu-torch-cnn"), "missing-cores")
    assert "a job on one chip" in alone.message and "expect_cores=1" in alone.remedy
    waiting = finding(xtrace.load(corpus / "cases/v3-8-two-cores"), "missing-cores")
    assert "a job on one chip" not in waiting.message + waiting.remedy


def test_load_warns_once_of_an_error_and_nothing_else_does(cli, tmp_path):
    half = job((0,), groups="{{0,1}}")
    path = half.write(tmp_path / "w.xplane.pb")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", xtrace.base.errors.IncompleteTraceWarning)
        trace = xtrace.load(path)
        assert codes(trace.select(module="mlp")) == ["missing-cores"] and len(trace.ops())
        assert xtrace.check(path).fails() and cli("table", "ops", path).exit_code == 0
        assert not codes(load(half, expect_cores=1))
    (warning,) = [
        each for each in caught if each.category is xtrace.base.errors.IncompleteTraceWarning
    ]
    assert "missing-cores: Only 1 of 2" in str(warning.message) and warning.filename == __file__


@pytest.mark.parametrize("form", ["text", "json", "markdown", "csv"])
def test_advice_comes_with_the_runs_notes(cli, samples, form):
    result = cli("advise", samples / "built-tpu-compiled", "--format", form)
    assert "its times are invented" in result.stdout + result.stderr
