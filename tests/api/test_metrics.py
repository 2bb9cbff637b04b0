import json
import re
from pathlib import Path

import pytest

import xtrace
from builders import job, load, stepless


def test_the_figures_are_the_summarys(samples):
    trace = xtrace.load(samples / "jax-cuda")
    metrics, summary = trace.metrics(), trace.summary().record()
    for key in ("step_us", "flops_per_step", "peak_flops_share", "peak_bytes", "cores_found"):
        assert metrics[key] == summary[key]
    assert "highlights" not in summary  # it could contradict the budget
    assert metrics["mfu"] == summary["model_flops_share"]
    assert metrics["op_time_us"] == pytest.approx(summary["op_time_us"])
    assert {type(value) for value in metrics.values()} == {int, float}
    page = (Path(__file__).parents[2] / "docs/automation.md").read_text("utf-8")
    assert set(metrics) <= set(re.findall(r"`(\w+)`", page))


def test_what_is_unknown_has_no_key():
    metrics = load(job()).select(module="mlp").metrics()
    assert (metrics["step_us"], metrics["idle_share"], metrics["op_time_us"]) == (100, 0.4, 40)
    assert not {"mfu", "peak_bytes"} & set(metrics)
    assert "step_us" not in json.loads(json.dumps(load(stepless()).metrics(), allow_nan=False))
