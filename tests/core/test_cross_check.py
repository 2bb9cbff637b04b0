import pytest

import xtrace
from builders import load
from xspace_builder import Space, instruction
from xtrace.checks.cross_check import cross_check
from xtrace.trace import whole_of

pytest.importorskip("xprof")


def test_the_built_sample_agrees_and_nothing_is_left_beside_it(cli, samples):
    before = sorted(samples.rglob("*.pb"))
    result = cli("check", samples / "built-tpu-8core", "--cross-check")
    assert (result.exit_code, "equals XProf's" in result.stdout) == (0, True)
    assert sorted(samples.rglob("*.pb")) == before


def test_a_difference_is_an_error(samples):
    merged = whole_of(xtrace.load(samples / "built-tpu-8core")).merged
    merged.cores[0].summary.op_times[0, 1] += 10**6
    (finding,), _ = cross_check(merged)
    assert (finding.code, "1 of " in finding.message) == ("xprof-mismatch", True)


def test_a_cpu_capture_is_said_to_be_unchecked(samples):
    findings, (note,) = cross_check(whole_of(xtrace.load(samples / "torch-manual")).merged)
    assert (findings, "not cross-checked" in note) == ([], True)


def test_a_program_with_command_buffers_is_compared_by_its_sum(monkeypatch):
    theirs = {(1, "command_buffer_1"): 40.0}
    monkeypatch.setattr("xtrace.checks.cross_check.xprof_self_times", lambda capture: theirs)
    space = Space()
    space.program(
        [instruction("fusion.1", "Net/a/add"), instruction("command_buffer_1", "", "call")]
    )
    space.gpu().kernel("command_buffer_1", 0, 10, kernel="fusion_1")
    space.gpu().kernel("command_buffer_1", 10, 30, kernel="cublas_gemm")
    merged = whole_of(load(space)).merged
    findings, (note,) = cross_check(merged)
    assert (findings, "the sum of all ops equals" in note) == ([], True)
    merged.cores[0].summary.op_times[0, 1] += 10**6
    (finding,), _ = cross_check(merged)
    assert "all of program 1 (41.000 us, XProf 40.000 us)" in finding.message
