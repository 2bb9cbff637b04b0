"""Whole or not at all, and never over what is not an earlier export."""

import gzip
import io
import json
import os
import subprocess
import sys
import zipfile

import pytest

import xtrace
from builders import job, load
from xtrace.exports import FORMATS
from xtrace.exports import csv as csv_format


@pytest.fixture
def trace():
    return load(job(groups="{{0,1}}"))


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.mark.parametrize(("to", "name"), [*((to, "out") for to in FORMATS), ("perfetto", "o.gz")])
def test_only_force_replaces_an_earlier_export(trace, tmp_path, to, name):
    out = xtrace.export(trace, to, tmp_path / "new" / name)
    first = contents(tmp_path)
    with pytest.raises(xtrace.XtraceError, match="force=True"):
        xtrace.export(load(job(mlp=50)), to, out)
    assert contents(tmp_path) == first
    xtrace.export(load(job(mlp=50, host="other")), to, out, force=True)
    assert contents(tmp_path) != first
    xtrace.export(trace, to, out, force=True)
    assert contents(tmp_path) == first


@pytest.mark.parametrize("to", FORMATS)
def test_force_spares_a_folder_that_xtrace_did_not_export(trace, tmp_path, to):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/thesis.txt").write_text("three years of work")
    before = contents(tmp_path)
    with pytest.raises(xtrace.XtraceError, match="Choose another path"):
        xtrace.export(trace, to, tmp_path / "notes", force=True)
    assert contents(tmp_path) == before


def test_force_replaces_any_file_but_the_input(trace, tmp_path):
    out = tmp_path / "report.html"
    out.write_text("old")
    with pytest.raises(xtrace.XtraceError, match="force=True"):
        xtrace.export(trace, "html", out)
    assert out.read_text() == "old"
    assert "Net" in xtrace.export(trace, "html", out, force=True).read_text()
    source = job().write(tmp_path / "host.xplane.pb")
    with pytest.raises(xtrace.XtraceError, match="would replace the input"):
        xtrace.export(xtrace.load(source), "html", source, force=True)


def test_force_spares_a_file_added_to_an_export_but_not_xprofs_cache(trace, tmp_path):
    out = xtrace.export(trace, "xplane", tmp_path / "out")
    (run,) = out.glob("plugins/profile/*")
    (run / "ALL_HOSTS.op_stats_v2.pb").write_bytes(b"stale")
    xtrace.export(trace, "xplane", out, force=True)
    assert [path.name for path in run.iterdir()] == ["worker-0.xplane.pb"]
    (run / "mine.txt").write_text("keep")
    with pytest.raises(xtrace.XtraceError, match=r"mine\.txt"):
        xtrace.export(trace, "xplane", out, force=True)


@pytest.mark.parametrize("through_link", [False, True])
def test_force_spares_an_export_that_is_the_input(trace, tmp_path, through_link):
    out = xtrace.export(trace, "xplane", tmp_path / "out")
    (tmp_path / "link").symlink_to(out)
    with pytest.raises(xtrace.XtraceError, match="would replace the input"):
        xtrace.export(xtrace.load(out), "csv", tmp_path / "link" if through_link else out, True)
    assert xtrace.load(out).cores_found == 1


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(28, "No space left"), xtrace.XtraceError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_changes_nothing(trace, tmp_path, monkeypatch, failure, raised):
    def write(trace, about, folder):
        (folder / "modules.csv").write_text("half")
        raise failure

    out = xtrace.export(trace, "csv", tmp_path / "out")
    before = contents(tmp_path)
    monkeypatch.setattr(csv_format, "write", write)
    for target in (out, tmp_path / "a/b/c"):
        with pytest.raises(raised):
            xtrace.export(trace, "csv", target, force=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("to", ["perfetto", "xplane", "parquet", "csv"])
def test_an_input_that_changed_leaves_no_output(tmp_path, to):
    path = job().write(tmp_path / "host.xplane.pb")
    trace = xtrace.load(path)
    job(steps=9).write(path)
    with pytest.raises(xtrace.XtraceError, match="has changed"):
        xtrace.export(trace, to, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [path]


def test_an_empty_folder_needs_no_force(trace, tmp_path):
    assert (xtrace.export(trace, "csv", tmp_path) / "ops.csv").exists()


def test_wrong_arguments_name_the_cause(trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments, cause in [
        ((trace, "pdf", "out"), "no export format"),
        ((trace, "csv", "gs://bucket/out"), "not a local path"),
        ((trace, "csv", "."), "current folder"),
        (("logs", "csv", "out"), "xtrace.load"),
    ]:
        with pytest.raises(xtrace.XtraceError, match=cause):
            xtrace.export(*arguments)


def test_the_command_filters_warns_and_prints_the_path(cli, tmp_path):
    source, out = job(groups="{{0,1}}").write(tmp_path / "host.xplane.pb"), tmp_path / "out"
    result = cli("export", source, "--to", "csv", "-o", out, "--phase", "backward")
    assert (result.exit_code, result.stdout) == (0, f"{out}\n")
    assert "error: missing-cores" in result.stderr
    assert json.loads((out / "xtrace-export.json").read_text())["filter"] == "phase backward"
    assert cli("export", source, "--to", "csv", "-o", out, "--force").exit_code == 0


def test_the_command_refuses_before_it_reads(cli, trace, tmp_path):
    out = xtrace.export(trace, "html", tmp_path / "out.html")
    result = cli("export", tmp_path / "absent", "--to", "html", "-o", out)
    assert result.exit_code == 2
    assert "--force" in result.stderr


def zipped(name, data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.xplane.pb", job().to_bytes()),
        ("download", gzip.compress(job().to_bytes())),
        ("host.trace.json.gz", gzip.compress(b'{"traceEvents": [{"ph": "X"}]}')),
        ("renamed.json", b'{"displayTimeUnit": "ns", "traceEvents": []}'),
        ("kineto.json", b'{"schemaVersion": 1, "traceEvents": []}'),
        ("records", b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f" + bytes(60)),
        ("damaged.xplane.pb", b"rubbish"),
        ("empty.xplane.pb", b""),
        ("host.xtrace.json", b"{}"),
        ("logs.zip", zipped("run/capture", job().to_bytes())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_force_spares_every_capture_although_it_was_not_read(trace, tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    (tmp_path / "link.html").symlink_to(name)
    for out in (name, "link.html"):
        with pytest.raises(xtrace.XtraceError, match="another capture"):
            xtrace.export(trace, "html", tmp_path / out, force=True)
    assert (tmp_path / name).read_bytes() == data


def test_force_replaces_an_export_that_is_named_like_a_capture(trace, tmp_path):
    out = xtrace.export(load(job(mlp=50)), "perfetto", tmp_path / "mine.trace.json.gz")
    before = out.read_bytes()
    assert xtrace.export(trace, "perfetto", out, force=True).read_bytes() != before


def test_force_spares_an_export_that_is_an_input_but_not_the_chosen_run(trace, tmp_path):
    old = xtrace.export(trace, "xplane", tmp_path / "old")
    new = job(start_ns=2 * 10**18).write(tmp_path / "new.xplane.pb")
    with pytest.raises(xtrace.XtraceError, match="would replace the input"):
        xtrace.export(xtrace.load([old, new]), "csv", old, force=True)


def test_a_dash_is_standard_output(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = job().write(tmp_path / "host.xplane.pb")
    assert json.loads(cli("export", source, "--to", "perfetto", "-o", "-").stdout)["traceEvents"]
    assert cli("export", source, "--to", "csv", "-o", "-").exit_code == 2
    assert list(tmp_path.iterdir()) == [source]


def test_the_next_export_removes_what_a_killed_one_left_and_nothing_else(trace, tmp_path):
    program = (
        "import sys; from xtrace.exports.destination import Destination\n"
        "with Destination(sys.argv[1], False, False).staged(dict) as path:\n"
        "    path.write_text('half'); print(path, flush=True); sys.stdin.read()"
    )
    (foreign := tmp_path / ".xtrace-settings/new").mkdir(parents=True)
    (foreign.parent / "mine").touch()
    command = [sys.executable, "-c", program, tmp_path / "slow.html"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as slow:
        half = os.fsdecode(slow.stdout.readline().strip())
        xtrace.export(trace, "perfetto", tmp_path / "a.json")
        assert os.path.exists(half)
        slow.kill()
    xtrace.export(trace, "perfetto", tmp_path / "b.json")
    assert sorted(os.listdir(tmp_path)) == [".xtrace-settings", "a.json", "b.json"]
