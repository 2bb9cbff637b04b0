"""The gate on seeded simulations, and on runs whose slowness it once missed."""

import runpy
from pathlib import Path

import pytest

import xtrace
from builders import add_steps, column, job, load
from xspace_builder import Space

simulation = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gate.py"))


@pytest.mark.parametrize(
    ("scenario", "least", "most"),
    [
        ("equal, 2% noise", 0, 0.005),
        ("equal, 20% noise", 0, 0.03),
        ("equal, skewed 50% noise", 0, 0.04),
        ("equal, a stall in 1 step of 100", 0, 0.04),
        ("equal, a checkpoint every 15 steps", 0, 0.01),
        ("one stall of 100 steps", 0, 0.01),
        ("10% slower, 2% noise", 0.99, 1),
        ("30% slower, 20% noise", 0.8, 1),
        ("10% slower, with a checkpoint every 15 steps", 0.99, 1),
        ("a stall of 10 steps in every 8th, 20% noise", 0.99, 1),
        ("a stall of 100 steps in every 5th", 0.99, 1),
    ],
)
def test_how_often_it_fails_runs_of_twenty_steps(scenario, least, most):
    assert least <= simulation["failure_rate"](scenario, 20, trials=300) <= most


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("captures/jax-gate-base", "captures/jax-gate-recompile", 1),
        ("cases/gate-old", "cases/gate-stalls", 1),
        ("cases/gate-stalls", "cases/gate-old", 0),
        ("cases/gate-stalls", "cases/gate-stalls", 0),
        ("captures/jax-mlp-base", "captures/jax-mlp-repeat", 0),
        ("captures/jax-mlp-base", "captures/jax-mlp-upcast", 1),
    ],
)
def test_on_the_corpus(cli, corpus, old, new, status):
    assert cli("diff", corpus / old, corpus / new, "--fail-over", "5%").exit_code == status


def test_recurring_stalls_fail_it_and_are_found_in_their_module():
    def run(times):
        space, at = Space(), 0
        for mlp in times:
            add_steps(space.tpu(), steps=1, first=at, mlp=mlp)
            at += 20 + mlp
        return load(space)

    comparison = xtrace.compare(run([40, 41, 42] * 7), run([40, 41, 42, 41, 40, 5000, 42] * 3))
    assert comparison.gate(0.05).failed
    assert [change.module for change in comparison.shown] == ["Net/mlp", "Net"]


def test_a_module_whose_own_time_grows_within_an_equal_total_is_slower():
    def run(own):
        space = job(mlp=50 - own)
        for at in range(80, 400, 100):
            space.tpu().op("x", at, own, "jit(step)/jvp(Net)/add:")
        return load(space)

    statuses = column(xtrace.diff(run(5), run(15)), "module", "status")
    assert statuses == {"Net": "slower", "Net/mlp": "faster", "Net/attn": "unchanged"}


@pytest.mark.parametrize("chosen", [{"core": 1}, {"step": 5}, {"program": "other"}])
def test_a_filter_that_fits_only_one_run_is_refused(chosen):
    new = Space()
    for core in range(2):
        add_steps(new.tpu(core), steps=7, name="other")
    with pytest.raises(xtrace.XtraceError, match="nothing in the old run has"):
        xtrace.diff(load(job()).select(**chosen), load(new).select(**chosen))


def test_a_phase_that_is_new_adds_no_module():
    new = job()
    for at in range(80, 400, 100):
        new.tpu().op("x", at, 5, "jit(step)/transpose(jvp(Net))/rematted_computation/mlp/add:")
    comparison = xtrace.compare(*(load(run).select(phase="recompute") for run in (job(), new)))
    assert comparison.statuses == {"slower": 2}
    assert [note.code for note in comparison.notes] == ["empty-side"]
