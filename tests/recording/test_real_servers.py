"""`start_server` and `capture` in real jobs of two processes, which run the frameworks' servers too."""

from importlib.util import find_spec

import pytest

import xtrace
from builders import codes, finding
from xtrace.inputs.readers import read
from xtrace.inputs.readers.glance import glance
from xtrace.inputs.sources.listing import local_blob


@pytest.mark.parametrize(
    ("framework", "needs"),
    [("jax", "flax"), pytest.param("torch", "torch_xla", marks=pytest.mark.torch_xla)],
)
def test_a_job_of_two_processes_is_captured_from_outside(framework, needs, run_isolated, tmp_path):
    if not (find_spec(needs) and find_spec("grpc")):
        pytest.skip(f"{needs} or grpcio is not installed")
    facts = run_isolated("served", framework, tmp_path)
    assert (facts["ports"], facts["exits"]) == ([9012, 9013], [0, 0])
    assert "127.0.0.2:9012: nothing listens" in facts["from_afar"]
    assert "127.0.0.2:9013: it wants a token" in facts["from_afar"]
    assert not (tmp_path / "named").exists()

    traces = {
        name: xtrace.load(tmp_path / name) for name in ("sent", "stopped", "written", "ended")
    }
    for name, trace in traces.items():
        assert len(trace.cores()) == (1 if name == "ended" else 2)
        assert any(module.endswith("Net/up") for module in trace.modules().module)
        assert ("missing-cores" in codes(trace)) == (name == "sent")
    assert "127.0.0.1:9014: nothing listens" in finding(traces["sent"], "missing-cores").message

    first, second = (glance(local_blob(str(file))) for file in tmp_path.glob("sent/**/*.pb"))
    assert max(first.start_ns, second.start_ns) < min(first.stop_ns, second.stop_ns)
    headers = [glance(local_blob(str(file))) for file in tmp_path.rglob("*.pb")]
    assert all(header.stop_ns - header.start_ns < 200e9 for header in headers)

    for file in tmp_path.glob("sent/**/*.pb"):
        observed = read(local_blob(str(file)))[0].observed
        sampled = {observed.frames[observed.stacks[row][1]][0] for row in observed.samples.stack}
        assert "work" in sampled

    with_options = [file.read_bytes() for file in tmp_path.glob("options/**/*.pb")]
    if framework == "jax":
        assert len(with_options) == 2
        assert all(b"gpu_max_activity_api_events" in data for data in with_options)
        assert all(b"$served.py:" in data for data in with_options)  # a Python frame
    else:
        assert len(with_options) == 1
        missing = finding(xtrace.load(tmp_path / "options"), "missing-cores")
        assert "capture through xp.start_server" in missing.remedy
