"""The critical path, slow steps and the replay."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_jobs import Simulation

import xtrace
from builders import load
from xspace_builder import Space

ONE, FOUR = Simulation(), Simulation(hosts=4)
AHEAD = Simulation(waits=False)
ALWAYS = {(2, step): 500 for step in range(12)}
IN_TURN = {(step % 4, step): 500 for step in range(12)}
DELAYS = st.dictionaries(st.tuples(st.integers(0, 2), st.integers(0, 5)), st.integers(1, 4000))
SIMULATIONS = st.builds(
    Simulation,
    hosts=st.integers(1, 3),
    steps=st.just(6),
    load_us=st.integers(0, 2000),
    waits=st.booleans(),
    more_load=DELAYS,
    more_mlp=DELAYS,
)


def assert_tiles(trace):
    path, steps = trace.critical_path(), trace.steps().set_index("step")
    assert len(path)
    for step, own in path.groupby("step"):
        ends = own.start_us + own.duration_us
        assert own.start_us.tolist()[1:] == pytest.approx(ends.tolist()[:-1], abs=1e-5)
        assert own.start_us.iloc[0] == pytest.approx(steps.start_us[step], abs=1e-5)
        if not np.isnan(steps.period_us[step]):
            assert own.duration_us.sum() == pytest.approx(steps.period_us[step], abs=1e-4)


def assert_replays(trace, pattern):
    same = trace.what_if()
    assert same.step_us == pytest.approx(same.baseline_us) == trace.step_us
    steps = [trace.what_if({pattern: factor}).mean_us for factor in (1, 2, 10)]
    assert steps[0] == pytest.approx(same.baseline_mean_us)
    assert steps == sorted(steps, reverse=True)


@settings(max_examples=25)
@given(SIMULATIONS)
def test_the_path_tiles_each_step_and_a_faster_op_never_slows_it(simulation):
    trace = simulation.trace()
    assert_tiles(trace)
    assert_replays(trace, "mlp")


@settings(max_examples=25)
@given(SIMULATIONS)
def test_a_fifth_of_the_step_without_compute_has_advice(simulation):
    summary = simulation.trace().summary()
    if max(summary.split.idle_us, summary.split.communication_us) > 0.2 * summary.split.length_us:
        assert any(piece.saves_time for piece in summary.advice)


@pytest.mark.parametrize(
    "name", ["jax-cuda", "jax-cuda-graphs", "jax-transformer", "torch-manual", "built-tpu-8core"]
)
def test_both_hold_on_every_backend(samples, name):
    trace = xtrace.load(samples / name)
    assert_tiles(trace)
    assert_replays(trace, ".")


@pytest.mark.parametrize(
    ("before", "asked", "change"),
    [
        (ONE, {"faster": {"mlp": 2}}, {"mlp_us": 300}),
        (ONE, {"faster": {"fusion.1": 4, "Net/mlp": 2}}, {"attn_us": 100, "mlp_us": 300}),
        (ONE, {"without": "load"}, {"load_us": 0}),
        (AHEAD, {"faster": {"mlp": 2}}, {"mlp_us": 300}),
        (AHEAD, {"without": "load"}, {"load_us": 0}),
        (replace(AHEAD, load_us=2000), {"faster": {"mlp": 2}}, {"mlp_us": 300}),
        (replace(AHEAD, load_us=2000), {"without": "load"}, {"load_us": 0}),
        (replace(AHEAD, load_us=2000), {"without": "host"}, {"load_us": 0}),
        (replace(AHEAD, load_us=800), {"faster": {"mlp": 6}}, {"mlp_us": 100}),
        (FOUR, {"without": "communication"}, {"transfer_us": 0.001}),
        (FOUR, {"faster": {"all-reduce": 2}}, {"transfer_us": 100}),
        (replace(FOUR, more_mlp=ALWAYS), {"without": "straggler"}, {"more_mlp": {}}),
        (replace(FOUR, more_mlp=IN_TURN), {"without": "straggler"}, {"more_mlp": {}}),
        (replace(FOUR, more_load=ALWAYS), {"without": "straggler"}, {"more_load": {}}),
        (replace(FOUR, more_load=IN_TURN), {"without": "straggler"}, {"more_load": {}}),
        (replace(FOUR, more_load=IN_TURN), {"faster": {"attn": 2}}, {"attn_us": 200}),
    ],
)
def test_the_replay_equals_the_changed_job(before, asked, change):
    replayed = before.trace().what_if(**asked)
    assert replayed.step_us == pytest.approx(replace(before, **change).trace().step_us, rel=0.01)


def test_without_pauses_the_mean_is_the_usual_step():
    replayed = replace(FOUR, more_load={(1, 7): 9000}).trace().what_if(without="pauses")
    assert replayed.baseline_mean_us > 2000
    assert replayed.mean_us == pytest.approx(FOUR.trace().step_us, rel=0.01)


def test_an_op_that_hides_behind_another_saves_nothing():
    space = Space()
    for step in range(6):
        space.gpu().kernel("long", 100 * step, 100, name="jit(f)/long/dot")
        space.gpu().kernel("short", 100 * step + 10, 60, stream=2, name="jit(f)/short/dot")
    trace = load(space)
    assert trace.what_if({"short": 2}).step_us == pytest.approx(100)
    assert trace.what_if({"long": 1.25}).step_us == pytest.approx(80)


def test_a_prefetching_loader_sets_the_pace():
    jitter = [0, 90, 30, 120, 60, 10] * 2
    waits = {(0, step + 1): 500 - more for step, more in enumerate(jitter)}
    trace = replace(
        ONE, more_mlp={(0, n): more for n, more in enumerate(jitter)}, more_load=waits
    ).trace()
    assert trace.what_if({"mlp": 2}).step_us == pytest.approx(trace.step_us, rel=0.01)
    assert trace.what_if(without="load").step_us < 1100


@pytest.mark.parametrize("clock_errors_us", [(), (0, 5000, -700, 300)])
def test_one_stall_is_one_slow_step_of_its_host(clock_errors_us):
    trace = replace(FOUR, more_load={(1, 7): 9000}, clock_errors_us=clock_errors_us).trace()
    (slow,) = trace.slow_steps().itertuples()
    assert (slow.step, slow.host, slow.cause) == (7, "worker-1", "load")
    assert slow.excess_us == pytest.approx(9000, rel=0.01)
    longest = trace.select(step=7).critical_path().nlargest(1, "duration_us").iloc[0]
    assert (longest.host, longest.activity, longest["name"]) == ("worker-1", "host", "load")
    assert "worker-1" in str(trace.select(step=7).summary())


def test_a_slow_step_of_a_core_names_the_module():
    (slow,) = replace(FOUR, more_mlp={(3, 4): 5000}).trace().slow_steps().itertuples()
    assert (slow.step, slow.host, slow.cause) == (4, "worker-3", "compute in Net/mlp")


@pytest.mark.parametrize(
    ("late", "words"),
    [
        ({"more_mlp": ALWAYS}, "fusion.2"),
        ({"more_mlp": IN_TURN}, "another core each time"),
        ({"more_load": ALWAYS}, "worker-2"),
        ({"more_load": IN_TURN}, "another host each time"),
    ],
)
def test_waiting_is_charged_to_whoever_is_late(late, words):
    summary = replace(FOUR, **late).trace().summary()
    assert summary.advice[0].code == "late-core" and words in summary.advice[0].message
    budget = {item.code: item.time_us for item in summary.budget}
    assert budget["communication"] == pytest.approx(200)
    assert budget["waiting"] == pytest.approx(375, rel=0.01)


def test_the_command_gives_the_same_replay(cli, tmp_path):
    path = ONE.spaces()[0].write(tmp_path / "host.xplane.pb")
    result = cli("whatif", path, "--faster", "mlp=2", "--without", "load", "--format", "json")
    assert json.loads(result.stdout) == xtrace.load(path).what_if({"mlp": 2}, "load").record()
    for wrong in (["--faster", "nothing=2"], ["--faster", "mlp=0.5"], ["--without", "lunch"]):
        assert cli("whatif", path, *wrong).exit_code == 2


def test_a_late_rank_and_a_checkpoint(corpus):
    trace = xtrace.load(corpus / "slowdowns/late-rank/capture")
    slow = trace.slow_steps().set_index("step")
    assert sorted(slow.index) == [7, 11] and slow["rank"][7] == 1
    assert slow.period_us[[7, 11]].tolist() == pytest.approx([2.88e6, 8.07e6], rel=0.01)
    assert_tiles(trace)


def test_real_gpus_wait_for_an_uneven_scatter(corpus):
    trace = xtrace.load(corpus / "captures/gpu-maxtext-4gpu")
    assert "scatter" in trace.advice().query("code == 'late-core'").message.iloc[0]
    assert_tiles(trace)


def test_a_host_that_waits_long_does_not_hold_a_faster_tpu_back(corpus):
    trace = xtrace.load(corpus / "captures/tpu-v6e-half-job")
    assert trace.what_if({"copy": 100}).step_us < 0.1 * trace.step_us
