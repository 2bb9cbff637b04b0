"""Loops by turn, scans by layer, and what a serving job asks."""

import json

import pytest

import xtrace
from builders import column, job, load
from xspace_builder import Space, instruction
from xtrace.hlo.cost.loops import trip_count
from xtrace.store.merge.programs import programs_of
from xtrace.trace import view_of

WHILE = {"text": "(s32[]) while((s32[]) %tuple), condition=%test, body=%body"}
BRANCH = {"text": "(f32[]) conditional(pred[] %p)"}
PASSES = {"while.1": "jit(step)/jvp(Net)/while", "while.2": "jit(step)/transpose(jvp(Net))/while"}


def scanned(mlp_us=(10, 10, 40, 10, 10), steps=4):
    """Each layer takes 5 us in `attn` and its time in `mlp`, forward and then backward."""
    core, at = (space := Space()).tpu(), 0
    for step in range(steps):
        core.launch(at, 2 * sum(mlp_us) + 10 * len(mlp_us), run_id=step)
        for (loop, scope), layers in zip(PASSES.items(), (mlp_us, mlp_us[::-1]), strict=True):
            core.op(loop, at, sum(mlp_us) + 5 * len(mlp_us), scope, **WHILE)
            for time in layers:
                core.op(f"attn.{loop}", at, 5, f"{scope}/body/layer/attn/dot_general:")
                core.op(f"mlp.{loop}", at + 5, time, f"{scope}/body/layer/mlp/dot_general:")
                at += 5 + time
    return space


def nested(turns=((2, 3), (1,), (4, 1, 2), (1,))):
    """In each step an outer loop, whose turns run an inner one. A branch runs in its odd turns."""
    core, at = (space := Space()).tpu(), 0
    for step, inner in enumerate(turns):
        launched = at
        core.op("before", at, 7, "jit(f)/setup/add:")
        at = outer = at + 7
        for count in inner:
            core.op("head", at, 2, "jit(f)/while/body/head/add:")
            at = begun = at + 2
            for turn in range(count):
                core.op("cell", at, 10, "jit(f)/while/body/while/body/cell/dot_general:")
                core.op("conditional.1", at + 10, 1 + 4 * (turn % 2), **BRANCH)
                if turn % 2:
                    core.op("rare", at + 11, 4, "jit(f)/while/body/while/body/rare/exp:")
                at += 11 + 4 * (turn % 2)
            core.op("while.2", begun, at - begun, "jit(f)/while/body/while", **WHILE)
        core.op("while.1", outer, at - outer, "jit(f)/while", **WHILE)
        core.launch(launched, at - launched, run_id=step)
    return space


def test_both_passes_of_a_scan_line_up_by_layer():
    trace = load(scanned())
    loops = trace.loops().set_index("op")
    assert loops[["turns", "turn_us", "per_step_us"]].values.tolist() == [[5, 21, 105]] * 2
    mlp = trace.select(module="mlp").turns()
    assert mlp.groupby("layer").per_step_us.sum().tolist() == [20, 20, 80, 20, 20]
    assert mlp.query("phase == 'backward'").layer.tolist() == [4, 3, 2, 1, 0]
    assert trace.select(step=1).turns().per_step_us.sum() == 210


def test_a_scan_is_a_row_of_layers_and_one_that_stands_out_has_its_own():
    times = {row["label"]: row["time_us"] for row in load(scanned()).summary().record()["tree"]}
    assert times["layer \N{MULTIPLICATION SIGN}4"] == 120 and times["layer[2]"] == 90


def test_a_diff_names_the_layer_also_from_a_baseline(tmp_path):
    old, new = load(scanned((10,) * 5)), load(scanned((10, 30, 10, 10, 10)))
    stored = xtrace.load_baseline(xtrace.export(old, "baseline", tmp_path / "base.json"))
    for before in (old, stored):
        assert xtrace.compare(before, new).record()["rows"][0]["layer"] == 1
        assert "mostly in layer 1" in str(xtrace.compare(before, new))


def test_nested_loops_of_varying_length_with_a_branch():
    trace = load(nested())
    loops = trace.loops().set_index("op")
    columns = ["count", "fewest_turns", "most_turns", "turns"]
    assert loops.loc["while.1", columns].tolist() == [4, 1, 3, 7 / 4]
    assert loops.loc["while.2", columns].tolist() == [7, 1, 4, 2]
    assert (loops.inside["while.2"], loops.before_us["while.1"]) == ("while.1", 7)
    rare = trace.turns().query("op == 'while.2' and module == 'rare'")
    assert column(rare, "turn", "total_us") == {1: 4 * 4, 3: 4}
    assert trace.turns().layer.isna().all()
    assert trace.steps().complete.all()
    events = trace.events().query("op == 'cell' and launch == 2")
    assert events.turn.tolist() == [0, 1, 2, 3, 0, 0, 1]


def test_a_gpu_has_no_event_for_a_loop():
    space = Space()
    body = [instruction(op, f"jit(f)/while/body/{op}/dot") for op in ("first", "second")]
    space.program(
        [
            instruction("embed", "jit(f)/embed/dot"),
            instruction("while.1", "", "while", members=body),
        ]
    )
    for step in range(4):
        space.gpu().kernel("embed", 100 * step, 5)
        for turn in range(3):
            space.gpu().kernel("first", 100 * step + 5 + 20 * turn, 4)
            space.gpu().kernel("second", 100 * step + 9 + 20 * turn, 6 + turn)
    assert load(space).turns().groupby("turn").per_step_us.sum().tolist() == [10, 11, 12]


def test_a_very_long_loop_is_summarized_and_not_listed():
    trace = load(nested(((1500,),) * 3))
    assert trace.loops().most_turns.max() == 1500
    inner = trace.turns().query("op == 'while.2'")
    assert len(inner) < 5 and inner.turn.isna().all()


@pytest.mark.parametrize(
    "name",
    ["maxtext-remat", "gpu-maxtext-4gpu", "jax-generate", "jax-scan", "jax-nnx", "numpyro-sampler"],
)
def test_counted_turns_are_those_that_the_compiler_states(corpus, name):
    trace = xtrace.load(corpus / "captures" / name)
    programs = {key.label: own for key, own in programs_of(view_of(trace).merged).items()}
    stated = [
        (loop.turns, trip_count(programs[loop.program].instruction(loop.op)))
        for loop in trace.loops().itertuples()
    ]
    assert any(count for _, count in stated)
    assert [turns for turns, count in stated if count and turns != count] == []
    by_loop = trace.turns().groupby(["program", "op"]).total_us.sum()
    assert by_loop.sum() == pytest.approx(trace.loops().total_us.sum())


def test_real_loops(corpus):
    def text(name):
        return str(xtrace.load(corpus / name).summary())

    assert "LlamaDecoderLayer \N{MULTIPLICATION SIGN}4" in text("captures/maxtext-remat")
    assert "layers \N{MULTIPLICATION SIGN}16" in text("cases/v5p-maxtext")
    (loop,) = xtrace.load(corpus / "captures/jax-generate").select(step=0).summary().loops.records()
    assert (loop["turns"], loop["turn_us"]) == (15, pytest.approx(1280, rel=0.06))
    assert xtrace.load(corpus / "captures/diffrax-solver").steps().complete.tolist() == [True] * 4


def test_one_launch_is_one_step_and_times_are_per_core():
    assert load(job((0, 1), steps=1)).step_us == 60
    space = Space()
    for core in (0, 1):
        space.tpu(core).op("fusion.1", 0, 30, "jit(f)/a/dot_general:")
    summary = load(space).summary()
    assert (summary.split.length_us, summary.op_time_us) == (30, 30)


def test_a_pass_of_vllm_is_one_step(corpus):
    assert xtrace.load(corpus / "captures/tpu-vllm-json").step_us == pytest.approx(
        66_900, rel=0.002
    )


def test_a_serving_job_has_gaps_buckets_and_tokens(corpus, cli):
    path = corpus / "captures/jax-serving"
    printed = cli("summarize", path, "--tokens", "decode=8", "--format", "json").stdout
    report = json.loads(printed)
    assert report == xtrace.load(path, tokens={"decode": 8}).summary().record()
    prefill, decode = report["series"]
    assert prefill["tokens_per_s"] is None and 0 < decode["gap_us"] < decode["p50_us"]
    assert decode["tokens_per_s"] == pytest.approx(8e6 / decode["mean_us"])
    shapes = [(bucket["shapes"], bucket["launches"]) for bucket in report["buckets"]]
    assert shapes == [("tok s32[64]", 3), ("tok s32[256]", 3)]


def test_tokens_per_second(cli, tmp_path):
    path = job().write(tmp_path / "host.xplane.pb")
    assert xtrace.load(path, tokens=50).metrics()["tokens_per_s"] == 500_000
    assert "Tokens 500,000 per second" in cli("summarize", path, "--tokens", "50").stdout
    for wrong in ("many", "0", "decode=8", "8,train=2"):
        assert cli("summarize", path, "--tokens", wrong).exit_code == 2
