"""The budget, the advice that reads the timeline, and advice on every surface."""

import csv
import io
import json
import shutil

import pytest

import xtrace
from builders import ALL_REDUCE, job, load
from xspace_builder import Space
from xtrace.reports.budget import condensed

DOT = "jit(step)/jvp(Net)/{}/dot_general:"
AGAIN = "jit(step)/transpose(jvp(Net))/checkpoint/rematted_computation/{}/dot_general:"


def steps_of(*ops, period=None, space=None, count=6):
    """Each op is its name, its time, its scope and its facts. The core does 1e8 FLOP in a us."""
    space, busy = space or Space(), sum(op[1] for op in ops)
    for step in range(count):
        at = step * (period or busy)
        space.tpu().launch(at, busy, run_id=step)
        for name, time, scope, facts in ops:
            space.tpu().op(name, at, time, scope, **facts)
            at += time
    return space


def waiting_in(label, idle, busy=100):
    space = steps_of(("fusion.1", busy, DOT.format("mlp"), {}), period=busy + idle)
    for step in range(5):
        space.host().span(label, step * (busy + idle) + busy, idle)
    space.host().span("PjitFunction(step)", 0, 1)  # frames count on a thread that launches
    return load(space)


def savings(trace):
    return trace.advice()[["code", "saving_us"]].values.tolist()


def budget(trace):
    return {item.code: item.time_us for item in trace.summary().budget}


def mixed_step():
    return load(
        steps_of(
            ("fusion.1", 40, DOT.format("mlp"), {"flops": 30e8, "bytes_accessed": 8}),
            ("fusion.2", 10, DOT.format("attn"), {}),
            ("fusion.3", 20, AGAIN.format("mlp"), {}),
            ("all-reduce.1", 25, "jit(step)/psum:", {"text": ALL_REDUCE + "{{0}}"}),
            period=100,
        )
    )


def test_the_budget_has_each_part_of_the_step_once():
    parts = {"floor": 30, "above-floor": 10, "compute": 10, "recompute": 20}
    assert budget(mixed_step()) == pytest.approx({**parts, "communication": 25, "idle": 5})


def test_waiting_for_a_copy_is_a_part_of_its_own():
    done = {"text": "f32[8]{0} copy-done((f32[8]{0}, f32[8]{0}, u32[]) %copy-start.1)"}
    space = steps_of(("fusion.1", 4, DOT.format("mlp"), {}), ("copy-done.1", 96, "", done))
    assert budget(load(space)) == pytest.approx({"compute": 4, "copy-wait": 96})


def test_the_budget_names_a_kernel_as_the_tree_does():
    scope = "jit(step)/mha_block_q=8_block_kv=8/wrapped/pallas_call:"
    (item,) = load(steps_of(("fusion.1", 4, scope, {}))).summary().budget
    assert item.text.endswith("in mha/kernel")


def test_a_fusion_that_states_no_flop_and_no_byte_has_no_known_floor():
    trace = load(steps_of(("fusion.1", 4, DOT.format("mlp"), {"flops": 0, "bytes_accessed": 0})))
    assert budget(trace) == pytest.approx({"compute": 4})
    assert trace.ops()[["flops", "floor_us", "cost_source"]].isna().all(axis=None)


def test_parts_that_round_to_nothing_share_a_row():
    done = {"text": "f32[8]{0} copy-done((f32[8]{0}, f32[8]{0}, u32[]) %copy-start.1)"}

    def shown(tiny):
        ops = [("fusion.1", 1000, DOT.format("mlp"), {}), ("copy-done.1", tiny, "", done)]
        summary = load(steps_of(*ops, period=1000 + 2 * tiny)).summary()
        assert len(summary.budget) == 3
        return {item.code: item.time_us for item in condensed(summary.budget)}

    assert shown(2) == pytest.approx({"compute": 1000, "rest": 4})
    assert shown(0.01) == pytest.approx({"compute": 1000})


def test_the_budget_names_repeated_layers_together():
    layers = [(f"fusion.{n}", 10, DOT.format(f"l_{n}/up"), {}) for n in range(12)]
    trace = load(steps_of(*layers))
    assert trace.summary().budget[0].text == "Compute, all of it in Net/l_*/up"
    assert trace.summary(fold=False).budget[0].text == "Compute"


@pytest.mark.parametrize(
    ("scope", "may_be_gradients"),
    [("jit(step)/Net/psum:", False), ("jit(step)/transpose(jvp(Net))/psum:", True)],
)
def test_a_sum_in_inference_gets_no_remedy_for_gradients(scope, may_be_gradients):
    ops = [
        ("fusion.1", 50, "jit(step)/Net/dot_general:", {}),
        ("all-reduce.1", 25, scope, {"text": ALL_REDUCE + "{{0}}"}),
    ]
    (piece,) = load(steps_of(*ops)).advice_report().pieces
    assert ("gradients" in piece.remedy) == may_be_gradients
    assert "data_parallel" not in piece.remedy  # that flag is for sums between slices


def test_a_sleeping_host_is_not_told_to_prefetch():
    (piece,) = waiting_in("$time sleep", idle=100).advice_report().pieces
    assert "waiting for requests" in piece.remedy


def test_under_a_filter_the_budget_still_adds_up():
    expected = {"compute": 10, "filtered-out": 60, "communication": 25, "idle": 5}
    assert budget(mixed_step().select(module="attn")) == pytest.approx(expected)


def test_named_work_on_the_host_is_advice_unless_it_is_small():
    trace = waiting_in("next_batch", 300)
    assert savings(trace) == [["host-work", 300]]
    assert "300 us per step while the host is in next_batch" in trace.advice().message[0]
    assert "background" in waiting_in("save_checkpoint", 50).advice().remedy[0]
    assert savings(waiting_in("next_batch", 4)) == []


def test_a_wait_for_dispatch_is_not_the_users_work():
    assert savings(waiting_in("PjitFunction(step)", 50)) == [["launch-bound", 50]]
    assert savings(waiting_in("$pjit.py:10 cache_miss", 50)) == [["launch-bound", 50]]
    assert "nnx.split" in waiting_in("$graphlib.py:10 flatten", 50).advice().remedy[0]
    assert savings(waiting_in("$data.py:10 load", 50)) == [["host-work", 50]]


def test_very_many_tiny_ops_are_advice_and_a_few_are_not():
    def tiny(number):
        return load(steps_of(*[("fusion.1", 1, DOT.format("cell"), {})] * number, count=3))

    assert tiny(1200).advice()[["code", "module"]].values.tolist() == [["launch-bound", "Net/cell"]]
    assert savings(tiny(200)) == []


def test_overlap_can_hide_no_more_than_the_compute_and_not_a_late_core():
    options = {"groups": "{{0,1}}", "period": 80}
    assert savings(load(job((0, 1), **options))) == [["exposed-collective", 20]]
    assert savings(load(job((0, 1), mlp=5, **options))) == [["exposed-collective", 25]]
    early, late = job((0,), "a", mlp=5, **options), job((1,), "b", mlp=55, **options)
    assert savings(load(early, late))[0] == ["late-core", 50]


@pytest.mark.parametrize(("values", "is_advised"), [(2**20, True), (2**30, False)])
def test_checkpointing_is_advised_against_only_if_the_activations_would_fit(values, is_advised):
    facts = {"text": f"f32[{values}]{{0}} fusion(f32[8]{{0}} %p)"}
    again = [(f"fusion.{n}", 10, AGAIN.format(f"block_{n}"), facts) for n in range(4)]
    table = load(steps_of(("fusion.9", 60, DOT.format("head"), {}), *again)).advice()
    found = table[["code", "module", "saving_us", "op_count"]].values.tolist()
    assert found == ([["recompute", "Net/block_*", 40, 4]] if is_advised else [])


def test_repeated_layers_far_from_their_floor_give_one_piece_of_advice():
    def layers(flops):
        facts = {"flops": flops, "bytes_accessed": 8}
        return load(
            steps_of(*[(f"fusion.{n}", 100, DOT.format(f"l_{n}/up"), facts) for n in "012"])
        )

    (piece,) = layers(10e8).advice_report().pieces
    assert (piece.code, piece.module, piece.record()["saving_kind"]) == (
        "below-floor",
        "Net/l_*/up",
        "upper bound",
    )
    assert piece.saving_us == pytest.approx(270)
    assert savings(layers(60e8)) == []


def test_every_format_has_the_same_advice_and_check_ignores_it(cli, samples):
    path = samples / "jax-cuda"
    table = xtrace.load(path).advice()
    assert table.code.tolist()[0] == "materialized-attention"
    for command in ("advise", "summarize"):
        records = json.loads(cli(command, path, "--format", "json").stdout)["advice"]
        assert [record["message"] for record in records] == table.message.tolist()
    rows = csv.DictReader(io.StringIO(cli("advise", path, "--format", "csv").stdout))
    assert [row["remedy"] for row in rows] == table.remedy.tolist()
    assert table.message[0] in " ".join(cli("advise", path).stdout.split())
    assert "**materialized-attention**" in cli("advise", path, "--format", "markdown").stdout
    assert table.message[0] in xtrace.load(path)._repr_html_()
    assert cli("check", path, "--strict").exit_code == 0


def test_advice_outlives_its_files(samples, tmp_path):
    trace = xtrace.load(shutil.copytree(samples / "jax-transformer", tmp_path / "run"))
    shutil.rmtree(tmp_path / "run")
    assert len(trace.advice())
    assert trace.advice().equals(xtrace.load(samples / "jax-transformer").advice())


def test_only_a_capacity_promises_that_the_activations_fit(samples):
    def advice(name):
        pieces = xtrace.load(samples / name).advice_report().pieces
        return next(piece for piece in pieces if piece.code == "recompute")

    known, unknown = advice("jax-cuda"), advice("jax-transformer")
    assert "is free" in known.message and known.remedy.startswith("Remove")
    assert "capacity is unknown" in unknown.message and unknown.remedy.startswith("If they fit")
    assert (known.is_upper_bound, unknown.is_upper_bound) == (False, True)


def test_a_message_counts_the_ops_that_its_advice_lists(samples):
    piece = xtrace.load(samples / "jax-cuda").advice_report().pieces[0]
    assert (piece.code, len(piece.ops)) == ("materialized-attention", 36)
    assert " 36 ops " in piece.message
