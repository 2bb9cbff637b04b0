import os
import pickle
import socket
from concurrent.futures import Future, ThreadPoolExecutor

import pandas as pd
import pytest

import xtrace
from builders import codes, job
from xspace_builder import Space
from xtrace.store.reduce.sharing import Remainder


@pytest.fixture
def pod(tmp_path):
    for host in range(6):
        space = job(
            [2 * host, 2 * host + 1], f"worker-{host}", mlp=30 + host, groups="[1,12]<=[12]"
        )
        space.write(tmp_path / f"worker-{host}.xplane.pb")
    return tmp_path


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_same(trace, pod):
    local = xtrace.load(pod)
    for name in xtrace.TABLES:
        pd.testing.assert_frame_equal(trace.table(name), local.table(name))


def test_local_processes_and_any_executor_give_the_same_tables(pod):
    assert_same(xtrace.load(pod, jobs=2), pod)
    seen = []
    with ThreadPoolExecutor(2) as pool:
        assert_same(
            xtrace.load(pod, executor=pool, progress=lambda *counts: seen.append(counts)), pod
        )
    assert seen == [(done, 6) for done in range(7)]


def test_a_cluster_gives_the_same_tables_and_a_bad_capture_is_a_finding(pod, client, cli):
    assert_same(xtrace.load(pod, executor=client), pod)
    (pod / "worker-3.xplane.pb").write_bytes(b"rubbish")
    assert codes(xtrace.load(pod, executor=client.get_executor())) == [
        "damaged-capture",
        "missing-cores",
    ]
    result = cli("check", pod, "--scheduler", client.scheduler.address)
    assert (result.exit_code, "worker-3.xplane.pb" in result.stdout) == (1, True)


def test_workers_send_only_the_ops_that_the_client_lacks(tmp_path, client, monkeypatch):
    for host in range(4):
        space = Space(f"worker-{host}")
        core = space.tpu(0, host)
        names = ["fusion.1", "fusion.2", "fusion.3"]
        for place, name in enumerate([*names[host:], *names[:host], f"only.{host}"]):
            core.op(name, 10 * place, 5)
        space.write(tmp_path / f"worker-{host}.xplane.pb")
    received, joined = [], Remainder.joined
    with monkeypatch.context() as patch:
        patch.setattr(Remainder, "joined", lambda *pair: received.append(pair[0]) or joined(*pair))
        trace = xtrace.load(tmp_path, executor=client)
    sent = [pickle.dumps(remainder) for remainder in received]
    assert [(b"fusion." in reply, b"only." in reply) for reply in sent] == [(False, True)] * 3
    assert_same(trace, tmp_path)


def test_a_worker_killed_midway_changes_nothing(pod, client, tmp_path_factory):
    flag = tmp_path_factory.mktemp("flags") / "killed"

    def die_on_one_capture():
        from xtrace.store.reduce import capture

        original = capture.reduce_capture

        def reduce(blob, *options):
            if "worker-2" in blob.name and not flag.exists():
                flag.touch()
                os._exit(1)
            return original(blob, *options)

        capture.reduce_capture = reduce

    client.run(die_on_one_capture)
    assert_same(xtrace.load(pod, executor=client), pod)
    assert flag.exists()


def test_an_unreachable_scheduler_is_a_clear_error(pod, cli, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("xtrace.store.workers._CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = cli("summarize", pod, "--scheduler", address)
    assert result.exit_code == 2
    assert f"{address}: no dask scheduler" in result.stderr


def test_an_interrupt_drops_the_waiting_captures(pod):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    class Lazy(ThreadPoolExecutor):
        """Runs only the first task."""

        def submit(self, *call):
            futures.append(super().submit(*call) if not futures else Future())
            return futures[-1]

    futures = []
    with Lazy(1) as pool, pytest.raises(KeyboardInterrupt):
        xtrace.load(pod, executor=pool, progress=interrupt)
    assert [future.cancelled() for future in futures] == [False] + [True] * 5
