import pytest

import xtrace
from builders import add_steps, codes, column, finding, job, load
from xspace_builder import START_NS, Space, instruction
from xtrace.inputs.manifest import Manifest

TRANSFER = "PjRtComputationClient::TransferFromDevice"


def with_host(add, **options):
    """Five steps of 100 us, idle from 60 to 100. `add` gets the host and the start of each gap."""
    space = job(steps=5, first=40, **options)
    for step in range(5):
        space.host().step(step, 100 * step, 100)
        add(space.host(), 100 * step)
    return space


def test_a_gap_goes_to_compiles_transfers_the_innermost_annotation_or_nothing():
    def add(host, at):
        host.span("loader", at, 30)
        host.span("decode", at + 2, 3)
        host.span(TRANSFER, at + 10, 1)
        host.span("PjRtCpuClient::Compile", at + 20, 4, "compiler/1")
        host.span("dce", at + 21, 1, "compiler/1")
        host.span("PjitFunction(step)", at + 30, 2)
        host.span("inside_the_runtime", at + 30, 1)
        host.span("$train.py:10 main", at, 40)
        host.span("prefetch", at, 40, "loader thread")

    idle = load(with_host(add)).idle()
    expected = {
        "loader": 22,
        "main (train.py:10)": 8,
        "compile": 4,
        "decode": 3,
        "dispatch": 2,
        "transfer from device": 1,
    }
    assert column(idle, "cause", "per_step_us") == expected
    assert idle.idle_us.sum() == 160


def test_a_gap_within_a_launch_is_not_the_hosts_doing():
    space = Space()
    space.tpu().launch(0, 100)
    space.tpu().op("a", 0, 10)
    space.tpu().op("b", 90, 10)
    space.host().span("next_batch", 0, 100)
    assert column(load(space).idle(), "cause", "idle_us") == {"between ops": 80}


def test_input_bound():
    trace = load(with_host(lambda host, at: host.span("next_batch", at, 30)))
    assert "40.0 us of each 100 us step is idle, 75%" in finding(trace, "input-bound").message
    assert codes(load(with_host(lambda host, at: host.span("next_batch", at, 15)))) == []


def test_host_work_under_a_busy_device_is_no_finding():
    assert codes(load(with_host(lambda host, at: host.span("next_batch", at + 40, 55)))) == []


def test_a_skewed_clock_is_corrected_where_launches_are_linked():
    space = job(steps=5, period=1000, first=0)
    for step in range(5):
        at = 1000 * step + 500  # the host's clock is 500 us ahead
        space.host().span("tpu::Execute", at, 1, run_id=step)
        space.host().span("waiting_for_results", at + 1, 59)
        space.host().span("next_batch", at + 60, 940)
    trace = load(space)
    assert column(trace.idle(), "cause", "per_step_us") == {"next_batch": 940}
    assert any("clock" in note for note in trace.notes)


def test_a_skewed_clock_blames_nobody_where_it_cannot_be_corrected():
    space = job(steps=5)
    for step in range(5):
        space.host().step(step, 100 * step + 50, 100)
        space.host().span("innocent", 100 * step + 55, 45)
    trace = load(space)
    assert (trace.idle().cause.tolist(), codes(trace)) == (["unexplained"], [])
    assert any("clock" in note for note in trace.notes)


def test_host_stall_names_the_annotation():
    def add(host, at):
        host.span("log_metrics", at, 12)
        host.span(TRANSFER, at + 1, 10)

    message = finding(load(with_host(add)), "host-stall").message
    assert "5 transfers from the device, in log_metrics, for 50.0 us" in message
    assert codes(load(with_host(lambda host, at: host.span(TRANSFER, at, 1)))) == []


def compiling(*times):
    space = with_host(lambda host, at: None)
    for at in times:
        space.host().span("backend_compile_and_load", at, 20)
        space.host().span("PjRtCpuClient::Compile", at + 1, 18, "compiler/1")
    return space


def test_recompile_counts_each_compile_once_and_only_during_the_steps():
    assert (
        "2 times during the steps, for 40.0 us"
        in finding(load(compiling(105, 305)), "recompile").message
    )
    assert codes(load(compiling(-50))) == []


def test_the_compile_that_annotating_causes_is_explained(tmp_path):
    compiling(5).write(tmp_path / "a.xplane.pb")
    assert codes(xtrace.load(tmp_path)) == ["recompile"]
    (tmp_path / "a.xtrace.json").write_bytes(Manifest(0, 1, "torch_xla", annotated=True).to_bytes())
    trace = xtrace.load(tmp_path)
    assert codes(trace) == []
    assert any("Annotating" in note for note in trace.notes)


def test_a_first_step_that_compiles_for_the_names_is_no_part_of_the_mean(tmp_path):
    compiling(105, 305).write(tmp_path / "a.xplane.pb")
    assert xtrace.load(tmp_path).steps().complete.all()
    (tmp_path / "a.xtrace.json").write_bytes(Manifest(0, 1, "torch_xla", annotated=True).to_bytes())
    assert xtrace.load(tmp_path).steps().complete.tolist() == [False, True, True, True, True]


@pytest.mark.parametrize(("name", "expected"), [("jit_eval", []), ("jit_step", ["recompile"])])
def test_annotating_also_explains_the_first_compile_of_a_later_program(tmp_path, name, expected):
    space = compiling(305)
    space.tpu().launch(330, 1, name, program=2)
    space.tpu().op("fusion.9", 330, 1, program=2)
    space.write(tmp_path / "a.xplane.pb")
    (tmp_path / "a.xtrace.json").write_bytes(Manifest(0, 1, "torch_xla", annotated=True).to_bytes())
    assert codes(xtrace.load(tmp_path)) == expected


def test_a_capture_that_ends_in_silence_gives_each_threads_last_event():
    space = Space(stop_ns=START_NS + 10**10)
    space.program([instruction("dot.1", "jit(f)/a/dot")])
    space.gpu().kernel("dot.1", 0, 5)
    space.host().span("log_metrics", 0, 1000)
    space.host().span("Enqueue", 0, 10, "worker/1")
    trace = load(space)
    assert column(trace.threads(), "last_event", "silence_us") == pytest.approx(
        {"log_metrics": 1e7 - 1000, "Enqueue": 1e7 - 10}
    )
    assert any("10.0 s of silence, after log_metrics" in note for note in trace.notes)


def test_annotations_are_listed_with_their_depth():
    table = load(with_host(lambda host, at: host.span("next_batch", at, 30))).annotations()
    assert table[["name", "kind", "depth"]][:2].values.tolist() == [
        ["train", "step", 0],
        ["next_batch", "annotation", 1],
    ]


def test_reads_under_a_busy_device_and_one_checkpoint_are_no_findings():
    space = job(steps=9, period=60)
    add_steps(space.tpu(), steps=3, period=60, first=2000)
    for at in range(0, 480, 60):
        space.host().span(TRANSFER, at + 1, 50)
    space.host().span("save_checkpoint", 540, 1460)
    trace = load(space)
    assert (codes(trace), trace.idle().cause.tolist()) == ([], ["save_checkpoint"])


@pytest.mark.parametrize(
    "name", ["Wait for batch", "data::next", "EagerLoader", "DataLoader::Next", "Memory map"]
)
def test_an_annotation_may_sound_like_the_runtime(name):
    trace = load(with_host(lambda host, at: host.span(name, at, 30)))
    assert f"while the host is in {name}." in finding(trace, "input-bound").message


def test_without_an_annotation_the_users_function_is_named():
    def add(host, at):
        host.span("$data.py:7 load_batch", at, 20)
        host.span("$queue.py:154 get", at + 1, 18)
        host.span("$time sleep", at + 20, 10)
        host.span("$train.py:30 train_step", at + 30, 15)
        host.span("PjitFunction(step)", at + 34, 8)

    space = with_host(add)
    space.host().span("$train.py:50 main", 0, 500)
    idle = load(space).idle()
    assert column(idle, "cause", "per_step_us") == {
        "load_batch (data.py:7)": 20,
        "time.sleep": 10,
        "dispatch": 6,
        "train_step (train.py:30)": 4,
    }


def test_the_real_python_tracer(corpus):
    idle = xtrace.load(corpus / "captures/jax-python-frames").idle()
    assert (idle.cause[0], idle.idle_us[0]) == ("time.sleep", pytest.approx(1_002_000, rel=0.002))


def test_waiting_in_an_infeed_is_idle_time():
    space = job(period=100, mlp=20)
    for at in range(40, 400, 100):
        space.tpu().op(
            "infeed.1", at, 60, "jit(f)/in/x:", text="(f32[8], token[]) infeed(token[] %t)"
        )
    trace = load(space)
    step = trace.summary().step
    assert (step.compute_us, step.communication_us, step.idle_us) == (40, 0, 60)
    assert trace.modules().set_index("module").loc[
        "in", ["compute_us", "host_wait_us"]
    ].tolist() == [0, 240]
    assert (trace.idle().kind.tolist(), codes(trace)) == (["infeed"], ["input-bound"])
