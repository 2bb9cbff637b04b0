"""`start_server` and `capture` against the frameworks' own servers, two at once."""

from importlib.util import find_spec

import pytest

import xtrace
from builders import codes, finding
from xtrace.readers.glance import glance
from xtrace.sources.listing import local_blob


@pytest.mark.parametrize(
    ("framework", "needs"),
    [("jax", "flax"), pytest.param("torch", "torch_xla", marks=pytest.mark.torch_xla)],
)
def test_a_job_of_two_processes_is_captured_from_outside(framework, needs, run_isolated, tmp_path):
    if not (find_spec(needs) and find_spec("grpc")):
        pytest.skip(f"{needs} or grpcio is not installed")
    assert run_isolated("served", framework, tmp_path) == {"ports": [9012, 9013], "exits": [0, 0]}

    sent, written = xtrace.load(tmp_path / "sent"), xtrace.load(tmp_path / "written")
    for trace in (sent, written):
        assert len(trace.cores()) == 2
        assert any(module.endswith("Net/up") for module in trace.modules().module)
    assert "127.0.0.1:9014: nothing listens" in finding(sent, "missing-cores").message
    assert "missing-cores" not in codes(written)

    first, second = (glance(local_blob(str(file))) for file in tmp_path.glob("sent/**/*.pb"))
    assert max(first.start_ns, second.start_ns) < min(first.stop_ns, second.stop_ns)
    stopped = [glance(local_blob(str(file))) for file in tmp_path.glob("written/**/*.pb")]
    assert all(header.stop_ns - header.start_ns < 200e9 for header in stopped)
