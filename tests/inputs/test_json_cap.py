"""JSON that the profiler cut at a cap of the user's choosing."""

import gzip
import json

import pytest

import xtrace
from builders import codes

CPU_OP = [("dot.1", 0, 50), ("end: dot.1", 49, 0.5)]


def is_flagged(events, cap=None):
    """Like the profiler, keep the events that start first."""
    timed = sorted((e for e in events if e.get("ph") == "X"), key=lambda event: event["ts"])
    kept = [event for event in events if event.get("ph") == "M"] + timed[:cap]
    return "dropped-events" in codes(xtrace.load(json.dumps({"traceEvents": kept}).encode()))


def line(pid, plane, tid, name, spans):
    place = {"pid": pid, "tid": tid}
    return [
        {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": plane}},
        {"ph": "M", **place, "name": "thread_name", "args": {"name": name}},
        *({"ph": "X", **place, "name": n, "ts": ts, "dur": dur} for n, ts, dur in spans),
    ]


def tpu(steps, slack=1):
    """Six events in each step."""
    launches = [("jit_step(7)", 100 * step, 50 + slack) for step in range(steps)]
    ops = [(f"op.{n}", 100 * step + 10 * n, 10) for step in range(steps) for n in range(5)]
    device = "/device:TPU:0"
    return line(3, device, 2, "XLA Modules", launches) + line(3, device, 3, "XLA Ops", ops)


@pytest.mark.parametrize(
    ("cap", "expected"), [(None, False), (600, False), (603, True), (3000, True), (3006, False)]
)
def test_a_round_count_or_a_launch_without_its_last_ops(cap, expected):
    assert is_flagged(tpu(501), cap) == expected


@pytest.mark.parametrize("steps", [1, 4])
def test_launches_that_always_outlast_their_ops_are_whole(steps):
    assert not is_flagged(tpu(steps, slack=40))


def test_the_python_tracer_has_seen_the_start_but_not_the_stop():
    frames = [("$profiler.py:93 start_trace", 0, 1), ("$profiler.py:195 stop_trace", 900, 5)]
    events = tpu(4) + line(7, "/host:CPU", 1, "python", frames)
    assert (is_flagged(events), is_flagged(events, 19)) == (False, True)


def test_a_cpu_op_without_its_end_marker():
    spans = [(n, 100 * step + at, d) for step in range(3) for n, at, d in CPU_OP]
    events = line(7, "/host:CPU", 1, "tf_XLAEigen/1", spans)
    assert (is_flagged(events), is_flagged(events, 5)) == (False, True)


@pytest.mark.parametrize(("name", "cap"), [("tpu-vllm-json", 7777), ("tpu-v4-megacore", 613)])
def test_real_traces(corpus, name, cap):
    text = gzip.decompress((corpus / "captures" / name / "host.trace.json.gz").read_bytes())
    events = json.loads(text)["traceEvents"]
    assert (is_flagged(events), is_flagged(events, cap)) == (False, True)
