"""Several kinds of step in one capture."""

import json

import pytest

import xtrace
from builders import codes, column, job, load
from xspace_builder import Space

PROGRAMS = {"train": 1, "eval": 2, "prefill": 3, "prefill_512": 4, "decode": 5, "sample": 6, "x": 7}


class Job:
    """A host that waits for each launch. Only `train` has a backward pass."""

    def __init__(self, cores=(0,)):
        self.space, self.at, self.launches, self.cores = Space(), 0, 0, cores
        self.host = self.space.host()

    def launch(self, name, time, lead=0, cores=None):
        self.at += lead
        scope = "transpose(jvp(Net))" if name == "train" else "Net"
        self.host.span("tpu::Execute", self.at, 0.5, run_id=self.launches)
        for core in map(self.space.tpu, cores or self.cores):
            core.launch(self.at, time, f"jit_{name}", PROGRAMS[name], run_id=self.launches)
            op_name = f"jit(f)/{scope}/{name.partition('_')[0]}/dot:"
            core.op("fusion.1", self.at, time, op_name, program=PROGRAMS[name])
        self.at, self.launches = self.at + time, self.launches + 1

    def inside(self, label, *launches, lead=0, **stats):
        began = self.at
        self.at += lead
        for name, time in launches:
            self.launch(name, time)
        self.host.span(label, began, self.at - began, **stats)

    def marked(self, name, number, time, lead=0):
        self.inside(name, (name, time), lead=lead, step_num=number, _r=1)

    def counts(self):
        return column(load(self.space).series(), "series", "count")


def train_and_eval(train=100, evaluate=700):
    run = Job()
    for number in range(12):
        run.marked("train", number, train)
        if number in (3, 7):
            for inner in range(3):
                run.marked("eval", inner, evaluate, lead=50)
        if number == 5:
            run.inside("checkpoint", lead=400)
    return run.space


def test_markers_name_the_series_and_the_one_with_a_backward_pass_is_the_main_one():
    trace = load(train_and_eval())
    table = trace.series()[["series", "count", "p50_us", "busy_us"]]
    assert table.values.tolist() == [["train", 12, 100, 100], ["eval", 6, 750, 700]]
    assert trace.steps().step.tolist() == list(range(18))
    assert trace.steps().marker.tolist()[3:8] == [3, 0, 1, 2, 4]
    assert trace.step_us == 100


def test_work_of_one_series_is_not_charged_to_another_and_totals_keep_all():
    trace = load(train_and_eval())
    assert column(trace.modules(), "module", "per_step_us") == {
        "Net": 100,
        "Net/eval": 0,
        "Net/train": 100,
    }
    assert trace.ops().self_us.sum() == 12 * 100 + 6 * 700
    evaluation = trace.select(series="eval")
    assert column(evaluation.modules(), "module", "per_step_us") == {"Net": 700, "Net/eval": 700}
    assert (evaluation.ops().self_us.sum(), evaluation.step_us) == (6 * 700, 750)
    with pytest.raises(xtrace.XtraceError, match=r"no series 'test'\. Use one of train, eval"):
        trace.select(series="test")


def test_the_summary_lists_the_series_and_names_the_pause(cli, tmp_path):
    path = train_and_eval().write(tmp_path / "host.xplane.pb")
    text = cli("summarize", path).stdout
    assert "step 8 500 us +400 us on the host, in checkpoint" in " ".join(text.split())
    assert "--series NAME" in text
    assert "Net/eval" not in text
    report = json.loads(cli("summarize", path, "--series", "eval", "--format", "json").stdout)
    assert (report["filter"], report["step"]["series"]) == ("series eval", "eval")


def test_an_unmarked_evaluation_is_a_series_and_the_marked_steps_keep_their_numbers():
    run = Job()
    for number in range(100, 108):
        run.marked("train", number, 100)
        for _ in range(3 if number in (102, 105) else 0):
            run.launch("eval", 500)
    trace = load(run.space)
    assert column(trace.series(), "series", "busy_us") == {"train": 100, "jit_eval": 500}
    assert trace.steps().step.tolist() == list(range(100, 114))


@pytest.mark.parametrize("is_annotated", [True, False])
def test_variants_of_a_name_are_one_series_and_a_companion_is_part_of_the_step(is_annotated):
    run = Job()
    for request, tokens in enumerate((5, 9, 4, 7)):
        prefill = "prefill_512" if request % 2 else "prefill"
        steps = [(prefill, [(prefill, 300)])] + [
            ("decode", [("decode", 20), ("sample", 2)])
        ] * tokens
        began = run.at
        for label, launches in steps:
            if is_annotated:
                run.inside(label, *launches, lead=30)
            else:
                for name, time in launches:
                    run.launch(name, time)
        if is_annotated:
            run.host.span("request", began, run.at - began)
    trace, prefix = load(run.space), "" if is_annotated else "jit_"
    assert run.counts() == {f"{prefix}prefill": 4, f"{prefix}decode": 25}
    assert trace.series().busy_us.tolist() == [300, 22]
    assert trace.series().p50_us.tolist() == ([330, 52] if is_annotated else [300, 22])
    assert codes(trace.select(series=f"{prefix}decode")) == []


def test_annotations_that_take_turns_are_one_step():
    run = Job()
    for _ in range(5):
        run.inside("forward", ("eval", 30))
        run.inside("backward", ("train", 60))
    assert (list(run.counts().values()), load(run.space).step_us) == ([5], 90)


def test_an_epoch_is_no_step():
    run = Job()
    for _ in range(2):
        run.inside("epoch", *[("train", 50)] * 10)
    assert run.counts() == {"jit_train": 20}


def test_a_long_launch_of_no_series_is_in_no_step():
    run = Job()
    for number in range(6):
        run.launch("train", 100)
        if number == 2:
            run.launch("x", 5000)
    trace = load(run.space)
    assert trace.summary().step.mean_us == 100
    assert trace.events().step.isna().sum() == 1


def test_series_on_different_cores_stay_apart():
    run = Job()
    for _ in range(4):
        run.launch("prefill", 300, cores=[0])
        run.launch("decode", 20, cores=[1])
    steps = load(run.space).steps()
    assert (steps.step.is_unique, steps.cores.max(), len(steps)) == (True, 1, 8)


def test_the_last_step_is_in_no_mean_since_it_has_no_period():
    run = Job()
    for time in (9, 9, 9, 9, 60):
        run.launch("train", time, lead=1)
    trace = load(run.space)
    step = trace.summary().step
    assert (step.mean_us, step.compute_us, step.idle_us, step.averaged) == (10, 9, 1, 4)
    assert trace.modules().per_step_us[0] == 9
    assert trace.select(step=4).modules().per_step_us[0] == 60


def test_a_diff_compares_like_with_like_and_gates_every_series():
    only_training = Job()
    for number in range(6):
        only_training.marked("train", number, 100)
    comparison = xtrace.compare(load(only_training.space), load(train_and_eval()))
    assert (comparison.step.median.relative, comparison.gate(0.05).failed) == (0, False)
    assert [note.code for note in comparison.notes] == ["unmatched-series"]
    slower = xtrace.compare(load(train_and_eval()), load(train_and_eval(evaluate=900)))
    assert "The median eval step grew by 26.7%" in slower.gate(0.05).message


def test_sparse_cores_follow_every_filter():
    space = job([0, 1])
    for core in range(2):
        sparse = space.plane(f"/device:TPU:{core} SparseCore 0")
        for step in range(4):
            for at, scope in ((5, "jvp(Net)"), (30, "transpose(jvp(Net))")):
                kind = sparse.kind(f"gather.{at}", tf_op=f"jit(f)/{scope}/embed/gather:")
                sparse.event("Sparse Core Ops", kind, 100 * step + at, 10)
    trace = load(space)
    filters = [{}, {"phase": "backward"}, {"core": 1}, {"step": [1]}, {"core": 0, "step": 3}]
    times = [trace.select(**chosen).sparse_ops().self_us.sum() for chosen in filters]
    assert times == [160, 80, 80, 40, 20]


def test_real_jobs(corpus):
    training = xtrace.load(corpus / "captures/jax-train-eval").summary()
    assert column(training.series.to_pandas(), "series", "count") == {"train": 12, "eval": 8}
    assert training.op_time_us == pytest.approx(229_000, rel=0.02)
    [slow] = training.record()["slow_steps"]
    assert slow["cause"] == "checkpoint"
    assert slow["cause_excess_us"] == pytest.approx(846_000, rel=0.01)
    serving = xtrace.load(corpus / "captures/jax-serving")
    assert column(serving.series(), "series", "count") == {"prefill": 6, "decode": 96}
    assert serving.select(series="decode").step_us == pytest.approx(12_300, rel=0.02)
    assert "input-bound" not in codes(serving)


@pytest.mark.parametrize("only", [{"program": "jit_eval"}, {"module": "eval"}])
def test_a_filter_that_leaves_the_main_series_no_op_moves_to_one_that_has_some(only):
    trace = load(train_and_eval()).select(**only)
    assert column(trace.modules(), "module", "per_step_us") == {"Net": 700, "Net/eval": 700}
    assert trace.step_us == 750
    assert load(train_and_eval()).select(module="nothing").step_us == 100


def test_an_opened_op_has_its_time_in_the_series_that_runs_it():
    report = load(train_and_eval()).op("fusion.1", "jit_eval")
    assert report.about.time_us == 700 and "per eval step" in report.basis.phrase


def eager_ops(run, names):
    for name in names:
        number = 100 + ["dot_general", "tanh", "add", "_mean"].index(name)
        time = 8 if name == "dot_general" else 1
        run.space.tpu(0).launch(run.at, time, f"jit_{name}", number, run_id=run.launches)
        run.space.tpu(0).op("fusion", run.at, time, f"jit({name})/{name}:", program=number)
        run.at, run.launches = run.at + 50, run.launches + 1


def test_a_step_of_eager_ops_is_their_whole_cycle():
    run = Job()
    for _ in range(5):
        eager_ops(run, ["dot_general", "add", "tanh"] * 4 + ["_mean"])
    assert run.counts() == {"jit__mean": 5}
    assert load(run.space).step_us == 13 * 50


def test_eager_ops_beside_a_compiled_step_are_no_series():
    run = Job()
    for number in range(12):
        run.launch("train", 200)
        if number in (3, 7):
            eager_ops(run, ["dot_general", "add", "tanh"] * 10)
    assert run.counts() == {"jit_train": 12}
