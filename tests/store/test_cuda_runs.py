"""What CUDA jobs put into a capture beside their steps, and what the profiler leaves out."""

import pytest

from builders import codes, finding, load
from xspace_builder import Space, instruction
from xtrace.inputs.readers.messages import message_class


def training(steps=4, first=0, recorded=None):
    """Each step copies its input to the GPU and then runs two kernels."""
    space = Space()
    space.program([instruction(op, f"jit(step)/Net/{op}/add") for op in "ab"])
    for step in range(steps):
        start = first + 100 * step
        space.host().step(step, start, 90)
        space.host().span("cuGraphLaunch", start + 5, 1, correlation_id=1000 + step)
        if recorded is None or step < recorded:
            space.gpu().event("Stream #2(MemcpyH2D)", "MemcpyH2D", start + 2, 1)
            space.gpu().kernel("a", start + 10, 10, correlation_id=1000 + step)
            space.gpu().kernel("b", start + 20, 10, correlation_id=1000 + step)
    return space


def test_the_last_step_is_complete_though_no_input_follows_it():
    assert load(training()).steps().complete.tolist() == [True] * 4


def test_autotuning_is_named_and_is_neither_a_step_nor_a_lack_of_scopes():
    space = training(first=9000)
    line = "Stream #1(Compute)"
    for start in range(0, 8000, 1000):
        space.gpu().event(line, "stream_executor::gpu::RedzoneAllocatorKernelImpl()", start, 100)
        space.gpu().event(line, "MemcpyOther", start + 100, 100)
        space.gpu().event(line, "fusion", start + 200, 500, hlo_op="fusion", hlo_module="gemm.1")
    trace = load(space)
    times = trace.ops().groupby("category").self_us.sum()
    assert (times["autotuning"], times["memcpy"]) == (5600, 4)
    assert (trace.steps().period_us.dropna().tolist(), codes(trace)) == ([100] * 3, [])
    assert any("99% of op time is the compiler" in note for note in trace.notes)


@pytest.mark.parametrize(
    ("cap", "recorded", "is_capped"), [(6, 2, True), (60, 2, False), (12, 4, False)]
)
def test_a_gpu_profiler_that_stops_at_its_cap_without_a_word_is_noticed(cap, recorded, is_capped):
    space = training(recorded=recorded)
    setting = {"key": b"gpu_max_activity_api_events", "value": {"number": cap}}
    options = message_class("ProfileOptions")(advanced_configuration=[setting]).SerializeToString()
    environment = space.plane("Task Environment")
    environment.add_stats(environment.message, {"profile_options": options})
    trace = load(space)
    assert ("dropped-events" in codes(trace)) == is_capped
    if is_capped:
        assert "cap of 6," in finding(trace, "dropped-events").message
