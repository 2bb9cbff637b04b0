import pytest

import xtrace
from xtrace.diagnosis.checks.cross_check import cross_check, xprof_self_times
from xtrace.trace import whole_of

pytest.importorskip("xprof")


def test_the_built_sample_agrees_and_nothing_is_left_beside_it(cli, samples):
    before = sorted(samples.rglob("*.pb"))
    result = cli("check", samples / "built-tpu-8core", "--cross-check")
    assert (result.exit_code, "equals XProf's" in result.stdout) == (0, True)
    assert sorted(samples.rglob("*.pb")) == before


def test_a_difference_is_an_error(samples):
    merged = whole_of(xtrace.load(samples / "built-tpu-8core")).merged
    merged.cores[0].summary.op_times.self_time[0] += 10**6
    (finding,), _ = cross_check(merged)
    assert (finding.code, "1 of " in finding.message) == ("xprof-mismatch", True)


def test_the_cuda_sample_agrees(samples):
    findings, (note,) = cross_check(whole_of(xtrace.load(samples / "jax-cuda")).merged)
    assert (findings, "all 272 ops" in note.message) == ([], True)


def test_time_that_xprof_does_not_list_is_said_to_be_unchecked(samples, monkeypatch):
    merged = whole_of(xtrace.load(samples / "jax-cuda")).merged
    theirs = xprof_self_times(merged.captures[0])
    listed = {key: time for key, time in theirs.items() if "softmax" in key[1]}
    share = sum(listed.values()) / xtrace.load(samples / "jax-cuda").ops().self_us.sum()
    listed[0, "XlaModule/DelayKernel"] = 5.0
    monkeypatch.setattr(
        "xtrace.diagnosis.checks.cross_check.xprof_self_times", lambda capture: listed
    )
    findings, notes = cross_check(merged)
    assert (findings, f"covers {share:.0%} of op time" in notes[1].message) == ([], True)


def test_a_cpu_capture_is_said_to_be_unchecked(samples):
    findings, (note,) = cross_check(whole_of(xtrace.load(samples / "torch-manual")).merged)
    assert (findings, "not cross-checked" in note.message) == ([], True)
