"""What `record()` observes in real JAX: stacks, collections and the reasons for compiles."""

import linecache
from importlib.util import find_spec

import numpy as np
import pytest
from observations import annotation, assert_is_collected, capture_in, time_in

import xtrace

pytestmark = pytest.mark.skipif(not find_spec("jax"), reason="needs jax")


@pytest.fixture(scope="module")
def job(launch):
    return launch("jax_observed", XLA_FLAGS="--xla_force_host_platform_device_count=2")


@pytest.fixture(scope="module")
def slow(job):
    return capture_in(job.logdir("slow_host"))


@pytest.mark.parametrize(
    ("span", "function", "least"),
    [("loop", "fetch_rows", 0.2), ("held", "match_badly", 0.5), ("served", "serve", 0.5)],
)
def test_time_goes_to_the_function_that_took_it(slow, span, function, least):
    thread, start, end = annotation(slow, span)
    assert time_in(slow.observed, function, thread, start, end) > least * (end - start)


def test_a_stack_has_its_running_lines_outermost_first(slow):
    frames = slow.observed.frames
    stack = next(s for s in slow.observed.stacks if frames[s[-1]].function == "match")
    lines = [linecache.getline(*frames[row][1:]).strip() for row in stack]
    assert (lines[0], lines[-3]) == ("run_all()", "match_badly()")
    assert not any("xtrace/recording" in frame.file for frame in frames)


def test_the_samples_of_a_thread_have_no_gap_and_no_overlap(slow):
    samples, (thread, start, _) = slow.observed.samples, annotation(slow, "loop")
    own = samples.thread == thread
    assert samples.start[own][0] < start
    assert np.array_equal(samples.start[own][1:], samples.end[own][:-1])


def test_a_collection_is_on_the_profilers_clock(slow):
    assert_is_collected(slow, "collect")


def test_the_program_is_left_as_it_was(job):
    assert job.facts("slow_host") == {"undone": True, "warnings": []}
    assert job.facts("compiles") == {"is_freed": True, "warnings": []}


FIRST = ("first-call", "")
REASONS = {
    "shaped": [("shapes", "batch['x'] was f32[8,4], now f32[6,4]")],
    "typed": [("types", "batch was f32[8,4], now i32[8,4]")],
    "weak": [("weak-type", "batch['clock'] was weak f32[], now f32[]")],
    "sharded": [("sharding", "batch was P(), now P('data'")],
    "moved": [("sharding", "batch was on cpu:0, now on cpu:1")],
    "grown": [("structure", "batch['mask'] is new")],
    "contained": [("structure", "a container in batch has changed")],
    "flagged": [("static-argument", "mode was 'train', now 'eval'")],
    "configured": [("static-argument", "mode.rate was 0.1, now 0.2")],
    "unhashed": [("static-argument", "mode is another object, compared by identity")],
    "stateful": [("static-argument", "the static part of a State in batch is another function")],
    "precise": [("context", "jax_default_matmul_precision was None, now 'highest'")],
    "ahead": [FIRST, ("shapes", "batch was f32[1,4], now f32[2,4]")],
    "early": [("unknown", "")],
    "made": [("jitted-anew", "made at jax_observed.py:"), FIRST],
    "scan": [FIRST, ("jitted-anew", "<lambda> at jax_observed.py:")],
    "add": [FIRST, ("shapes", "x was f32[1,4], now f32[2,4], and 1 other change")],
    "derived": [FIRST, FIRST],
}


@pytest.mark.parametrize("function", REASONS)
def test_a_compile_has_its_reason_and_the_users_line(job, function):
    found = [c for c in capture_in(job.logdir("compiles")).observed.compiles if c[1] == function]
    for compiled, (kind, detail) in zip(found, REASONS[function], strict=True):
        assert (compiled.kind, compiled.detail[: len(detail)]) == (kind, detail)
        assert compiled.source.rpartition(":")[0].endswith("jax_observed.py")


def test_a_compile_for_the_layers_names_says_so_and_lies_in_the_profilers(job):
    capture = capture_in(job.logdir("annotated"))
    (compiled,) = capture.observed.compiles
    assert compiled[1:4] == ("annotated", "context", "xtrace names the model's layers")
    _, start, end = annotation(capture, "backend_compile_and_load")
    assert start < compiled.time < end


def test_observations_outlive_an_export(job, slow, tmp_path):
    xtrace.export(job.trace("slow_host"), "xplane", tmp_path / "out")
    exported = capture_in(tmp_path / "out").observed
    assert np.array_equal(exported.samples.start, slow.observed.samples.start)
    assert exported.frames == slow.observed.frames


def test_xprof_shows_the_same_with_and_without_them(job, tmp_path):
    convert = pytest.importorskip("xprof.convert.raw_to_tool_data")
    from xtrace.inputs.readers import wire

    (path,) = job.logdir("annotated").rglob("*.xplane.pb")
    data = path.read_bytes()
    *_, theirs, _ = wire.fields(data, 0, len(data))
    shown = []
    for name, size in (("with", len(data)), ("without", theirs.end)):
        (tmp_path / name).mkdir()
        copy = tmp_path / name / path.name
        copy.write_bytes(data[:size])
        shown.append(convert.xspace_to_tool_data([str(copy)], "trace_viewer", {})[0])
    assert "backend_compile" in shown[0]
    assert sorted(shown[0].split("},")) == sorted(shown[1].split("},"))


def test_a_wait_for_another_thread_that_launches_is_the_loops_own(job):
    assert job.trace("saving_thread").idle().cause[0].startswith("save_state")
