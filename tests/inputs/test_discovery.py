"""One rule for `load`, `runs` and the dashboard, and a word on whatever it passes over."""

import gzip
import json
import os
import shutil

import pytest

import xtrace
from builders import add_steps, codes, job
from xspace_builder import START_NS, Space
from xtrace_dash.opening import open_library

SECOND = 10**9
HOUR = 3600 * SECOND


def put(space, logdir, stamp="12_00_00", name="host.xplane.pb"):
    return space.write(logdir / f"plugins/profile/2026_01_02_{stamp}/{name}")


def steps_of_runs(source):
    """Of each listed run, newest first. The first is the one that `load` takes by itself."""
    counts = [len(xtrace.load(source, run).steps()) for run in xtrace.runs(source)]
    assert len(xtrace.load(source).steps()) == counts[0]
    return counts


def said(trace, *parts):
    return any(all(part in note for part in parts) for note in trace.notes)


def chrome(steps=4, program="jit_step(7)", first=1.5, **style):
    events = [{"ph": "M", "pid": 3, "name": "process_name", "args": {"name": "/device:TPU:0"}}]
    for tid, line, name in ((2, "XLA Modules", program), (3, "XLA Ops", "fusion.1")):
        place = {"pid": 3, "tid": tid}
        events.append({"ph": "M", **place, "name": "thread_name", "args": {"name": line}})
        for step in range(steps):
            events.append({"ph": "X", **place, "name": name, "ts": first + 100 * step, "dur": 60})
    return json.dumps({"traceEvents": events}, **style).encode()


@pytest.mark.parametrize(
    "name", ["host.xplane (1).pb", "host.xplane - Copy.pb", "host.xplane.pb.part", "download"]
)
def test_the_newest_run_counts_whatever_its_file_is_called(tmp_path, name):
    put(job(steps=2), tmp_path, "11_00_00")
    put(job(steps=3), tmp_path, "12_00_00", name)
    assert steps_of_runs(tmp_path) == [3, 2]


def test_what_is_passed_over_is_named(tmp_path, monkeypatch):
    runs = put(job(), tmp_path, "11_00_00").parents[1]
    for name in ("empty", "closed", "rubbish", "packed"):
        (runs / name).mkdir()
    (runs / "rubbish/host.xplane.pb.tmp").write_bytes(b"rubbish")
    (runs / "packed/host.zip").write_bytes(b"PK")
    (tmp_path / "torch.pt.trace.json").write_text('{"schemaVersion": 1, "traceEvents": []}')

    def scandir(path, original=os.scandir):
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied")
        return original(path)

    monkeypatch.setattr(os, "scandir", scandir)
    trace = xtrace.load(tmp_path)
    assert (trace.run, codes(trace)) == ("2026_01_02_11_00_00", [])
    assert said(trace, "profile/empty", "no capture")
    assert said(trace, "profile/closed", "Permission denied")
    assert said(trace, "host.xplane.pb.tmp", "not an XLA")
    assert said(trace, "host.zip", "archive")
    assert said(trace, "torch.pt.trace.json", "Kineto")


def test_an_ordinary_logdir_gives_no_note(tmp_path):
    folder = put(job(), tmp_path).parent
    for name in ("host.trace.json.gz", "perfetto_trace.json.gz"):
        (folder / name).write_bytes(gzip.compress(chrome()))
    for path in (folder / "a.hlo_proto.pb", tmp_path / "events.out.tfevents.1", tmp_path / "a.log"):
        path.write_text("other")
    assert xtrace.load(tmp_path).notes == xtrace.load(job().to_bytes()).notes


@pytest.mark.parametrize("link", ["baseline", "latest", "0-first"])
def test_a_link_is_another_name_for_its_run(tmp_path, link):
    new = put(job(steps=3), tmp_path, "12_00_00").parent
    old = put(job(steps=2), tmp_path, "11_00_00").parent
    for target, steps in ((old, 2), (new, 3)):
        for place in (tmp_path / link, new.parent / link):
            place.symlink_to(target)
            assert xtrace.runs(tmp_path) == [new.name, old.name]
            assert len(xtrace.load(tmp_path, link).steps()) == steps
            assert said(xtrace.load(tmp_path), link, "is a link")
            place.unlink()


def test_a_link_to_elsewhere_and_a_fresh_copy_keep_their_age(tmp_path):
    put(job(steps=3), tmp_path / "logs", "12_00_00")
    (tmp_path / "logs/baseline").symlink_to(put(job(steps=2), tmp_path / "old", "11_00_00").parent)
    assert steps_of_runs(tmp_path / "logs") == [3, 2]
    job(steps=3).write(tmp_path / "flat/new/host.xplane.pb")
    job(steps=2, start_ns=START_NS - HOUR).write(tmp_path / "flat/old/host.xplane.pb")
    assert steps_of_runs(tmp_path / "flat") == [3, 2]


def test_a_capture_without_a_start_time_joins_no_other_job(tmp_path):
    gpu = Space("other", 0)
    gpu.gpu().kernel("a", 0, 1)
    put(gpu, tmp_path, name="gpu.xplane.pb")
    folder = put(job([0, 1]), tmp_path).parent
    (folder / "third.trace.json").write_bytes(chrome(program="jit_other(9)"))
    found = [xtrace.load(tmp_path, run).cores_found for run in xtrace.runs(tmp_path)]
    assert (found[0], sorted(found)) == (2, [1, 1, 2])
    assert said(xtrace.load(tmp_path), "newest of 3 runs")


@pytest.mark.parametrize(
    ("names", "cores"),
    [
        (("base", "repeat"), 1),
        (("run1", "run2"), 1),
        (("tpu-w-0", "tpu-w-1"), 2),
        (("plugins/profile/run/anna", "plugins/profile/run/bert"), 2),
    ],
)
def test_json_of_one_program_merges_only_with_a_sign_of_one_job(tmp_path, names, cores):
    (tmp_path / "plugins/profile/run").mkdir(parents=True)
    for number, name in enumerate(names):
        (tmp_path / f"{name}.trace.json").write_bytes(chrome(first=number + 0.25))
    assert (xtrace.load(tmp_path).cores_found, len(xtrace.runs(tmp_path))) == (cores, 3 - cores)


@pytest.mark.parametrize("name", ["pretty.json", "host.trace.json.gz", "host (1).trace.json"])
@pytest.mark.parametrize("copy", [chrome(indent=2), chrome()[:-70]], ids=["pretty", "cut-off"])
def test_a_reformatted_or_partial_copy_counts_once(tmp_path, name, copy):
    (tmp_path / "host.trace.json").write_bytes(chrome())
    (tmp_path / name).write_bytes(copy)
    trace = xtrace.load(tmp_path)
    assert (trace.ops().self_us.sum(), len(xtrace.runs(tmp_path))) == (240, 1)
    assert said(trace, "1 copy")


def test_namesakes_are_two_runs_unless_they_are_copies(tmp_path):
    job(steps=2).write(tmp_path / "host.xplane.pb")
    (tmp_path / "host.xplane.pb.gz").write_bytes(gzip.compress(job(steps=3).to_bytes()))
    assert sorted(steps_of_runs(tmp_path)) == [2, 3]
    (tmp_path / "host.xplane.pb.gz").write_bytes(gzip.compress(job(steps=2).to_bytes()))
    assert steps_of_runs(tmp_path) == [2]


@pytest.mark.parametrize(
    "layout",
    [
        "plugins/profile/2026_01_02_12_00_00/dp{}_worker.xplane.pb",
        "pid_10{}.xplane.pb",
        "dp_rank_{}/plugins/profile/2026_01_02_12_00_00/host.xplane.pb",
        "rank{}/logs/plugins/profile/2026_01_02_12_00_00/host.xplane.pb",
        "plugins/profile/2026_01_02_12_00_00_rank{}/host.xplane.pb",
        "server{}/plugins/profile/2026_01_02_12_00_00/host.xplane.pb",
        "dp{}/host.xplane.pb",
        "{}/host.xplane.pb",
    ],
)
def test_ranks_that_run_at_once_on_one_host_are_one_run(tmp_path, layout):
    for rank in range(4):
        space = job([0, 1], start_ns=START_NS + 1000 * rank, mlp=40 + rank, groups="{{0,1}}")
        space.write(tmp_path / layout.format(rank))
    (name,) = xtrace.runs(tmp_path)
    for trace in (xtrace.load(tmp_path), xtrace.load(tmp_path, name)):
        assert trace.cores().core.tolist() == list(range(8))
        assert said(trace, "taken for ranks")


@pytest.mark.parametrize(("later", "program"), [(SECOND, "jit_step"), (0, "jit_other")])
def test_the_same_cores_later_or_with_another_program_are_no_rank(tmp_path, later, program):
    job(steps=2).write(tmp_path / "a.xplane.pb")
    other = Space("worker-0", START_NS + later + 1)
    add_steps(other.tpu(0, 0), steps=3, name=program)
    other.write(tmp_path / "b.xplane.pb")
    assert steps_of_runs(tmp_path) == [3, 2]


@pytest.mark.parametrize("out", ["x.json", "x.trace.json.gz", "plugins/profile/z/x.trace.json"])
def test_an_export_in_the_logdir_is_no_capture(tmp_path, out):
    put(job(), tmp_path)
    for folder in (tmp_path, tmp_path / "plugins/profile/2026_01_02_12_00_00"):
        path = xtrace.export(xtrace.load(tmp_path), "perfetto", folder / out)
    trace = xtrace.load(tmp_path)
    assert (xtrace.runs(tmp_path), codes(trace)) == (["2026_01_02_12_00_00"], [])
    assert said(trace, path.name, "export of xtrace")


@pytest.mark.parametrize("kind", ["zip", "gztar"])
@pytest.mark.parametrize("inner", ["", "logs/plugins/profile/2026_01_02_12_00_00"])
def test_a_folder_with_an_archive_from_each_host(tmp_path, kind, inner):
    for core, host in enumerate(("anna", "bert", "cleo")):
        job([core], host, groups="{{0,1,2}}").write(tmp_path / host / inner / f"{host}.xplane.pb")
        shutil.make_archive(str(tmp_path / "all" / host), kind, tmp_path / host)
    nested = shutil.make_archive(str(tmp_path / "nested"), kind, tmp_path / "all")
    for source in (tmp_path / "all", nested):
        trace = xtrace.load(source, *xtrace.runs(source))
        assert (trace.cores_found, codes(trace), len(trace.events())) == (3, [], 36)


def test_a_broken_archive_is_a_finding_and_a_foreign_folder_a_note(tmp_path):
    job().write(tmp_path / "anna/host.xplane.pb")
    shutil.make_archive(str(tmp_path / "all/anna"), "zip", tmp_path / "anna")
    (tmp_path / "all/bert.zip").touch()
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/a.pt.trace.json").write_text('{"schemaVersion": 1, "traceEvents": []}')
    trace = xtrace.load([tmp_path / "all", tmp_path / "torch"])
    assert (codes(trace), said(trace, "a.pt.trace.json", "Kineto")) == (["damaged-capture"], True)


def test_the_logdirs_of_hosts_are_joined_run_by_run(tmp_path):
    for core, host in enumerate("ab"):
        put(job([core], host, START_NS - HOUR, steps=2), tmp_path / host, f"11_00_0{core}")
        put(job([core], host, steps=3), tmp_path / host, f"12_0{core}_00")
    sources = [tmp_path / "a", tmp_path / "b"]
    traces = [xtrace.load(sources, run) for run in xtrace.runs(sources)]
    assert [(trace.cores_found, len(trace.steps())) for trace in traces] == [(2, 3), (2, 2)]


def test_listing_the_runs_of_a_pod_reads_no_event(tmp_path, monkeypatch):
    for hour in range(3):
        for core in range(4):
            space = job([core], f"h{core}", START_NS + hour * HOUR)
            put(space, tmp_path, f"1{hour}_00_00", f"h{core}.xplane.pb")
    monkeypatch.setattr("xtrace.inputs.readers.read", None)
    assert len(xtrace.runs(tmp_path)) == 3


def test_the_dashboard_lists_every_sample(samples):
    library = open_library([samples], None, xtrace.load)
    assert sorted(library.names) == sorted(xtrace.runs(samples))
    folders = {name.partition("/")[0] for name in library.names}
    assert folders == {path.parent.name for path in samples.glob("*/plugins")}
    assert [library.run(name).trace.run for name in library.names] == library.names
    assert said(library.run("").trace, f"newest of {len(folders)} runs")


def test_real_captures(corpus, tmp_path):
    ranks = xtrace.load(corpus / "cases/ranks-on-one-host")
    assert (ranks.cores_found, "missing-cores" in codes(ranks)) == (8, False)
    shutil.copy(corpus / "captures/cuda-tf-8gpu/host.xplane.pb", tmp_path / "host1.xplane.pb")
    shutil.copy(next(corpus.glob("cases/v3-8-two-cores/**/*.pb")), tmp_path / "host0.xplane.pb")
    assert (xtrace.load(tmp_path).cores_found, len(xtrace.runs(tmp_path))) == (2, 2)
