import math

import pytest

from builders import add_steps, column, job, load
from xspace_builder import START_NS, Space, instruction


def launch(core, at, duration, name, program):
    core.launch(at, duration, name, program)
    core.op("fusion.1", at, duration, f"jit(f)/{name}/add:", program=program)


def test_the_period_is_start_to_start():
    trace = load(job([0, 1]))
    steps = trace.steps()
    assert steps[["period_us", "busy_us", "idle_us"]][:3].values.tolist() == [[100, 60, 40]] * 3
    assert math.isnan(steps.period_us[3])
    assert trace.step_us == 100
    assert column(trace.modules(), "module", "per_step_us")["Net/mlp"] == 40


def test_cut_off_steps_are_marked_and_left_out_of_means():
    space = job(steps=3, first=100)
    core = space.tpu()
    core.launch(50, 10)
    core.op("fusion.2", 50, 10, "jit(step)/transpose(jvp(Net))/mlp/dot_general:")
    core.launch(400, 20)
    core.op("fusion.1", 400, 20, "jit(step)/jvp(Net)/attn/dot_general:")
    trace = load(space)
    assert trace.steps().complete.tolist() == [False, True, True, True, False]
    assert trace.modules()[["total_us", "per_step_us"]].values[0].tolist() == [210, 60]
    assert math.isnan(trace.select(step=0).modules().per_step_us[0])


def test_one_launch_is_one_step():
    trace = load(job(cores=(0, 1), steps=1))
    assert (trace.step_us, len(trace.steps())) == (60, 1)
    assert trace.modules().per_step_us.max() == 60


def test_several_programs_make_one_step_and_warm_up_is_outside():
    space = Space()
    core = space.tpu()
    launch(core, 0, 150, "init", 9)
    for at in range(1000, 1400, 100):
        launch(core, at, 5, "prepare", 1)
        launch(core, at + 10, 50, "grads", 2)
        launch(core, at + 60, 20, "update", 3)
    trace = load(space)
    assert trace.steps().start_us.tolist() == [1000, 1100, 1200, 1300]
    per_step = column(trace.modules(), "module", "per_step_us")
    assert per_step == {"grads": 50, "init": 0, "update": 20, "prepare": 5}
    assert trace.events().step.isna().sum() == 1


def test_accumulated_gradients_are_one_step():
    space = Space()
    for at in range(0, 600, 200):
        for micro in range(3):
            launch(space.tpu(), at + 50 * micro, 45, "grads", 1)
        launch(space.tpu(), at + 150, 20, "update", 2)
    trace = load(space)
    assert trace.step_us == 200
    assert column(trace.modules(), "module", "per_step_us") == {"grads": 135, "update": 20}


def test_a_function_compiled_anew_for_each_step_still_repeats():
    space = Space()
    for step in range(4):
        launch(space.tpu(), 100 * step, 50, "step", step)
    assert load(space).step_us == 100


def test_the_device_step_line_gives_the_numbers():
    space = job(steps=4)
    space.tpu().event("Steps", "7", 0, 200)
    space.tpu().event("Steps", "8", 200, 200)
    assert column(load(space).steps(), "step", "busy_us") == {7: 120, 8: 120}


def test_a_step_line_that_marks_every_launch_does_not_split_a_step():
    space = Space()
    for number in range(6):
        launch(space.tpu(), 50 * number, 40, ["grads", "update"][number % 2], number % 2)
        space.tpu().event("Steps", str(number), 50 * number, 50)
    assert load(space).step_us == 100


def test_host_markers_reach_the_device_by_flow_and_run_id_not_by_time():
    space = job(steps=4, first=1000)
    host = space.host()
    for run_id in range(4):  # the host is done with all steps before the device starts
        at = 10 * run_id
        if run_id % 2 == 0:
            host.step(50 + run_id // 2, at, 19)
        host.span("Execute", at + 1, 2, _p=run_id, _pt=14)
        host.span("Execute", at + 500, 8, "worker/1", _c=run_id, _ct=14)
        host.span("DoEnqueueProgram", at + 501, 2, "worker/1", run_id=run_id, device_ordinal=0)
    trace = load(space)
    assert column(trace.steps(), "step", "start_us") == {50: 1000, 51: 1200}
    assert trace.select(step=51).ops()["count"].tolist() == [2, 2]


def test_host_markers_reach_a_gpu_by_correlation_id():
    space = Space()
    space.program([instruction("dot.1", "jit(f)/a/dot")])
    for step in range(3):
        space.host().step(10 + step, 10 * step, 9)
        space.host().span("cuLaunchKernel", 10 * step + 1, 1, correlation_id=step)
        space.gpu().kernel("dot.1", 500 + 100 * step, 50, correlation_id=step)
    assert load(space).steps().step.tolist() == [10, 11, 12]


def test_steps_line_up_when_one_host_starts_later():
    late = Space("worker-1", START_NS + 200_000)
    add_steps(late.tpu(0, 1), steps=3)
    trace = load(job([0], steps=5), late)
    assert trace.steps().cores.tolist() == [1, 1, 2, 2, 2]
    assert trace.select(core=1).events().start_us.min() == pytest.approx(200)


@pytest.mark.parametrize(("name", "period"), [("eval_step", 100), ("apply_updates", 300)])
def test_only_an_update_makes_one_step_of_several_launches(name, period):
    space = Space()
    for launches in range(12):
        launch(space.tpu(), 100 * launches, 80, "grads", 1)
        if launches % 3 == 2:
            launch(space.tpu(), 100 * launches + 85, 10, name, 2)
    assert load(space).step_us == period


@pytest.mark.parametrize("buckets", [[1, 2] * 5, [1, 1, 2, 1, 2, 2, 1, 3, 1, 1]])
def test_shape_buckets_of_one_function_are_each_a_step(buckets):
    space = Space()
    for step, bucket in enumerate(buckets):
        launch(space.tpu(), 100 * step, 50, "train", bucket)
    assert len(load(space).steps()) == 10


def test_a_gpu_capture_that_starts_and_ends_inside_a_loop():
    space = Space()
    body = instruction("body", "jit(f)/layers/dot")
    space.program(
        [
            instruction("while", opcode="while", members=[body]),
            instruction("head", "jit(f)/head/dot"),
        ]
    )
    kernels = [
        (200 * step + 10 * n, "body" if n < 8 else "head") for step in range(6) for n in range(9)
    ]
    for at, op in kernels[3:-4]:
        space.gpu().kernel(op, at, 10)
    trace = load(space)
    assert trace.steps().complete.tolist() == [False, True, True, True, True, False]
    assert column(trace.modules(), "module", "per_step_us") == {"layers": 80, "head": 10}


@pytest.mark.parametrize(("calls", "numbers"), [(6, [7, 8, 9]), (5, list(range(6)))])
def test_on_cpu_markers_link_by_the_order_of_calls_if_none_is_missing(calls, numbers):
    space = Space()
    space.program([instruction("dot.1", "jit(step)/a/dot")])
    for call in range(6):
        if call % 2 == 0:
            space.host().step(7 + call // 2, 10 * call, 19)
        if call < calls:
            space.host().span("PjitFunction(step)", 10 * call + 1, 5)
            space.host().span("PjitFunction(step)", 10 * call + 2, 3)
        space.host().cpu_op("dot.1", 500 + 100 * call, 50, device_ordinal=0, run_id=call)
    trace = load(space)
    assert trace.steps().step.tolist() == numbers
    assert any("cannot be linked" in note for note in trace.notes) == (calls == 5)


@pytest.mark.parametrize(("function", "inline"), [("jit(step)", None), ("step", 3)])
def test_on_cpu_markers_link_if_compiled_ahead_or_if_one_launch_ran_inline(function, inline):
    space = Space()
    space.program([instruction("dot.1", "jit(step)/a/dot")])
    for call in range(8):
        at = 100 * call
        if call % 2 == 0:
            space.host().step(7 + call // 2, at, 199)
        space.host().span(f"PjitFunction({function})", at + 1, 70 if call == inline else 5)
        thread = "python" if call == inline else "tf_XLAEigen/1"
        space.host().cpu_op("dot.1", at + 10, 50, thread, device_ordinal=0, run_id=call)
        wait = "ThunkExecutor::Execute (wait for completion)"
        space.host().span(wait, at + 61, 1, thread, run_id=call, device_ordinal=0)
    assert load(space).steps().step.tolist() == [7, 8, 9, 10]
