"""The gate on seeded simulations, and on runs whose slowness it once missed."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import xtrace
from builders import add_steps, column, job, load
from xspace_builder import Space
from xtrace.reports.step_change import Gate, StepChange

simulation = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gate.py"))


@pytest.mark.parametrize(
    ("scenario", "least", "most"),
    [
        ("equal, 2% noise", 0, 0.005),
        ("equal, 20% noise", 0, 0.02),
        ("equal, skewed 50% noise", 0, 0.02),
        ("equal, a stall in 1 step of 100", 0, 0.02),
        ("equal, a stall in 1 step of 20", 0, 0.02),
        ("equal, a checkpoint every 15 steps", 0, 0.01),
        ("one stall of 100 steps", 0, 0.01),
        ("10% slower, 2% noise", 0.99, 1),
        ("30% slower, 20% noise", 0.8, 1),
        ("10% slower, with a checkpoint every 15 steps", 0.99, 1),
        ("three evenly spaced stalls of 20 steps", 1, 1),
        ("a stall of 10 steps in every 8th, 20% noise", 0.4, 0.6),  # half have only two stalls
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
        ("cases/gate-stalls", "cases/gate-stalls", 2),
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
    assert [row.label for row in comparison.rows.shown] == ["Net/mlp"]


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


def test_equal_runs_with_a_stall_in_a_hundred_steps_pass():
    assert simulation["failure_rate"]("equal, a stall in 1 step of 100", 100, trials=300) <= 0.02


@pytest.mark.parametrize(
    ("stalls", "fails"),
    [([3, 11], False), ([2, 3, 17], False), ([3, 9, 16], True), ([1, 2, 7, 8, 18], True)],
)
def test_a_few_stalls_pass_with_a_word_unless_they_come_evenly(stalls, fails):
    old = 10 + np.arange(20) % 3 / 10
    new = old + 1000 * np.isin(np.arange(20), stalls)
    gate = Gate.of([StepChange.of_periods(old, new)], 0.05)
    assert gate.failed == fails and ("More steps would tell" in gate.message) != fails


def test_a_few_steps_show_a_large_ratio_and_say_so_of_a_small_one():
    slow, fast = np.array([3.8e6, 6.4e6]), np.array([34e3, 37e3])
    for old, new in ((slow, fast), (fast, slow)):
        change = StepChange.of_periods(old, new)
        assert "beyond noise" in change.median.text and "beyond noise" in change.mean.text
    unsure = StepChange.of_periods(slow, slow * 1.5).median
    assert "too few steps" in unsure.text and unsure.record()["needs_more_steps"]


def replicas(number, start_ns):
    """Hosts that never talk to each other, so nothing says how many there were."""
    return [job((n,), f"host-{n}", start_ns, mlp=40 + n) for n in range(number)]


def marked(*series, start_ns):
    space, at = Space(start_ns=start_ns), 0
    for name, steps in series:
        add_steps(space.tpu(), steps, first=at, name=f"jit_{name}")
        at += 100 * steps
    return [space]


HALF, WHOLE = (
    {"cores": (0, 1), "groups": "{{0,1,2,3}}"},
    {"cores": range(4), "groups": "{{0,1,2,3}}"},
)
EARLY, LATE = 10**18, 2 * 10**18
PAIRS = {
    "lost host": (replicas(2, EARLY), replicas(1, LATE), [], "has 2 cores and the new has 1"),
    "half": ([job(**WHOLE)], [job(**HALF)], [], "The new run has missing-cores"),
    "halves": ([job(**HALF)], [job(**HALF, start_ns=LATE)], [], "The old run has missing-cores"),
    "declared halves": ([job(**HALF)], [job(**HALF, start_ns=LATE)], ["--expect-cores", 2], ""),
    "declared half": ([job(**WHOLE)], [job(**HALF)], ["--expect-cores", 2], "has 4 cores"),
    "smaller job": ([job(**WHOLE)], [job((0, 1), groups="{{0,1}}")], [], ""),
    "copy": ([job()], [job()], [], "Both are the same recording"),
    "other steps": (
        marked(("train", 4), start_ns=EARLY),
        marked(("eval", 4), start_ns=LATE),
        [],
        "steps are jit_train, and the other has only jit_eval",
    ),
    "lost series": (
        marked(("train", 8), ("eval", 4), start_ns=EARLY),
        marked(("eval", 4), start_ns=LATE),
        [],
        "steps are jit_train",
    ),
    "chosen series": (
        marked(("train", 8), ("eval", 4), start_ns=EARLY),
        marked(("eval", 4), start_ns=LATE),
        ["--series", "jit_eval"],
        "",
    ),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_it_refuses_runs_that_it_cannot_judge(cli, tmp_path, pair):
    *runs, options, reason = PAIRS[pair]
    for side, spaces in zip(("old", "new"), runs, strict=True):
        for number, space in enumerate(spaces):
            space.write(tmp_path / side / f"{number}.xplane.pb")
    result = cli("diff", tmp_path / "old", tmp_path / "new", "--fail-over", "5%", *options)
    assert result.exit_code == (2 if reason else 0)
    assert reason in " ".join(result.stderr.split())


def test_advice_is_not_gone_where_its_cost_grew(corpus):
    ring, straggler = (
        xtrace.load(corpus / f"captures/jax-{name}") for name in ("ring", "straggler")
    )
    assert "exposed-collective" in ring.advice().code.tolist()
    assert straggler.advice().code.tolist() == ["late-core"]
    assert not xtrace.compare(ring, straggler).advice.gone
    assert not xtrace.compare(straggler, ring).advice.new


def test_advice_is_gone_where_its_cost_is():
    old, new = (load(job((0, 1), groups="{{0,1}}", mlp=mlp, period=mlp + 60)) for mlp in (40, 59))
    assert [piece.code for piece in xtrace.compare(old, new).advice.gone] == ["exposed-collective"]
