"""Exports of real captures."""

import pytest
from export_checks import assert_same_times, read_perfetto, xprof_scopes, xprof_self_time

import xtrace

CAPTURES = (
    *("captures/tpu-v6e-half-job", "captures/tpu-v4-megacore", "captures/tpu-vllm-json"),
    *("captures/rocm-jax-attention", "captures/cuda-tf-8gpu", "captures/jax-dist2"),
    *("captures/torch-spmd8", "cases/v5p-maxtext", "cases/v3-8-short-core", "cases/cut-off"),
)


def test_xprof_finds_layer_3_on_all_eight_cores(corpus, tmp_path, cli):
    source, out = corpus / "cases/v3-8-four-processes", tmp_path / "out"
    assert cli("export", source, "--to", "xplane", "-o", out).exit_code == 0
    devices = [device for device, scopes in xprof_scopes(out).items() if "layer_3" in scopes]
    assert sorted(devices) == [f"/device:TPU:{n}" for n in range(8)]
    assert xprof_self_time(out) == pytest.approx(87591.9312, rel=1e-9)


@pytest.mark.parametrize("name", CAPTURES)
def test_the_xplane_export_has_the_same_times(corpus, tmp_path, name):
    trace = xtrace.load(corpus / name)
    out = xtrace.export(trace, "xplane", tmp_path / "out")
    assert_same_times(trace, xtrace.load(out))
    if "cuda-tf" not in name:  # XProf times no op without HLO
        assert xprof_self_time(out) == pytest.approx(trace.ops().self_us.sum(), rel=1e-9)


@pytest.mark.parametrize("name", CAPTURES)
def test_the_perfetto_export_nests_and_has_every_event(corpus, tmp_path, name):
    trace = xtrace.load(corpus / name)
    _, tracks = read_perfetto(xtrace.export(trace, "perfetto", tmp_path / "t.json.gz"))
    ops = [op for (_, title), events in tracks.items() if title.startswith("Ops") for op in events]
    assert len(ops) == len(trace.events())
    total_us = sum(op["args"]["duration_ps"] for op in ops) / 1e6
    assert total_us == pytest.approx(trace.ops().total_us.sum(), rel=1e-12)
    assert sum(len(e) for (_, t), e in tracks.items() if t == "Name scopes") == len(trace.tracks())
