"""`record()` against real JAX on the CPU client."""

from __future__ import annotations

import gzip
import importlib.util
import json
import shutil
import socket
from pathlib import Path

import pytest

import xtrace

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs jax")


@pytest.fixture(scope="module")
def alone(launch):
    return launch("jax_alone", XLA_FLAGS="--xla_force_host_platform_device_count=2")


@pytest.fixture(scope="module")
def pair(launch):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = "--xla_force_host_platform_device_count=2"
    return launch("jax_pair", ranks=2, PORT=str(port), XLA_FLAGS=flags)


def codes(trace) -> set[str]:
    return set(trace.findings()["code"])


def test_layers_have_forward_and_backward_time(alone):
    modules = alone.modules("training")
    for layer in ("layer_0", "layer_1"):
        assert modules.loc[layer, "forward_us"] > 0
        assert modules.loc[layer, "backward_us"] > 0
    assert alone.facts("training")["modules"] == list(modules.index)
    assert not alone.facts("training")["imported_torch"]


def test_capture_holds_all_of_the_block_and_nothing_earlier(alone):
    trace = alone.trace("training")
    assert "earlier" not in set(trace.modules()["module"])
    assert set(trace.ops()["count"]) == {4}


def test_waiting_leaves_no_mark_on_the_report(alone):
    trace = alone.trace("training")
    assert [program.partition("(")[0] for program in trace.programs()["program"]] == ["jit_step"]
    assert not codes(trace) & {"missing-cores", "short-core", "recompile"}


def test_manifest_lies_beside_the_capture(alone):
    (manifest,) = alone.manifests("training")
    assert (manifest["rank"], manifest["world_size"], manifest["devices"]) == (0, 1, [0, 1])
    assert (manifest["framework"], manifest["annotated"]) == ("jax", False)
    assert any("device_count" in flag for flag in manifest["flags"])
    assert set(manifest["versions"]) == {"jax", "jaxlib"}
    run = Path(alone.facts("training")["path"])
    assert run.parent == alone.logdir("training") / "plugins" / "profile"
    capture, beside = sorted(path.name for path in run.iterdir())
    assert beside == capture.replace(".xplane.pb", ".xtrace.json")


def test_second_recording_is_a_new_run(alone):
    first, second = alone.manifests("twice")
    assert first["run_id"] != second["run_id"]
    assert "earlier" in alone.facts("twice")["first"]
    assert "layer_0" not in alone.facts("twice")["first"]
    assert "layer_0" in alone.modules("twice").index
    assert "earlier" not in alone.modules("twice").index


def test_error_in_the_block_is_raised_and_the_capture_kept(alone):
    assert alone.facts("raising")["raised"] == "from the program"
    assert "layer_0" in alone.modules("raising").index


def test_logdir_may_be_a_url(alone):
    assert alone.facts("remote")["path"].startswith("memory://bucket/logs/plugins/profile/")
    assert "layer_0" in alone.facts("remote")["modules"]


def test_continuous_profiling_keeps_the_format_that_jax_chose(alone):
    (by_hand,) = (alone.logdir("continuous") / "by_hand").rglob("*.xplane.*")
    (recorded,) = (alone.logdir("continuous") / "recorded").rglob("*.xplane.*")
    assert recorded.suffix == by_hand.suffix
    assert recorded.stat().st_size > 0


def test_relative_logdir_survives_a_change_of_directory(alone):
    assert "layer_0" in alone.modules("moving").index


@pytest.mark.parametrize(
    ("scenario", "mistake", "message"),
    [
        ("training", "too_early", "still running"),
        ("twice", "restart", "started before"),
        ("twice", "stop_again", "not running"),
        ("refusals", "model", "model= is for PyTorch/XLA"),
        ("refusals", "framework", "has not imported torch_xla"),
        ("refusals", "file", "cannot write there"),
        ("refusals", "url", "nowhere://logs"),
        ("refusals", "profiler_busy", "Stop any other capture"),
        ("refusals", "nested", "already recording"),
        ("refusals", "stopped_by_hand", "wrote no capture"),
    ],
)
def test_mistakes_are_explained(alone, scenario, mistake, message):
    assert message in alone.facts(scenario)[mistake]


def test_recording_works_after_mistakes(alone):
    trace = xtrace.load(alone.logdir("refusals") / "afterwards")
    assert "layer_0" in set(trace.modules()["module"])


def test_two_processes_merge_to_all_devices(pair):
    first, second = pair.manifests("together")
    assert (first["rank"], second["rank"]) == (0, 1)
    assert first["run_id"] == second["run_id"] != ""
    trace = pair.trace("together")
    assert sorted(trace.cores()["core"]) == first["devices"] + second["devices"]
    assert "missing-cores" not in codes(trace)
    assert [pair.facts("together", rank)["cores"] for rank in (0, 1)] == [4, 4]


@pytest.mark.parametrize("rank", [0, 1])
def test_deleted_rank_is_named(pair, tmp_path, rank):
    logdir = shutil.copytree(pair.logdir("together"), tmp_path / "logs")
    for path in list(logdir.rglob(f"*-rank{rank}.*")):
        path.unlink()
    findings = xtrace.load(logdir).findings().set_index("code")
    assert f"rank {rank}" in findings.loc["missing-cores", "message"].lower()


def test_ranks_stay_paired_over_repeated_recordings(pair):
    paths = pair.facts("twice", 0)["paths"]
    assert paths == pair.facts("twice", 1)["paths"]
    assert len(set(paths)) == 2
    assert len(pair.trace("twice").cores()) == 4


def test_one_rank_may_record_alone(pair):
    findings = xtrace.load(pair.logdir("only_rank_one", rank=1)).findings().set_index("code")
    assert "rank 0" in findings.loc["missing-cores", "message"].lower()


def test_tensorboard_sees_one_run_with_both_hosts(pair, tmp_path):
    server = pytest.importorskip("xprof.server")
    from werkzeug import Client

    # XProf writes beside its input.
    logdir = str(shutil.copytree(pair.logdir("together"), tmp_path / "logs"))
    context = server.TBContext(logdir, server.DataProvider(logdir), server.TBContext.Flags(False))
    routes = server.ProfilePluginLoader().load(context).get_plugin_apps()

    def get(route, **query):
        response = Client(routes[route]).get(query_string=query)
        assert response.status_code == 200
        return json.loads(gzip.decompress(response.data))

    (run,) = get("/runs")
    hosts = [host["hostname"] for host in get("/hosts", run=run, tag="trace_viewer")]
    assert [host.rpartition("-")[2] for host in hosts] == ["rank0", "rank1"]
    for host in hosts:
        assert "jit_step" in str(get("/data", run=run, tag="trace_viewer", host=host))
