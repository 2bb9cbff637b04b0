"""What xtrace 0.1.0 wrote still opens, and what reads those files can read today's.

`make_released.py` made the files.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest

import xtrace

RELEASED = Path(__file__).with_name("released-0.1.0")
LOGS, EXPORTED = RELEASED / "logs", RELEASED / "exports"
INDEX = "xtrace-export.json"
EXPORTS = {
    "csv": "csv",
    "parquet": "parquet",
    "xplane": "xplane",
    "html": "report.html",
    "perfetto": "timeline.json.gz",
}
# These are now means over the steps that have a period, which the last one lacks.
PER_STEP = {"per_step_us", "self_per_step_us", "old_us", "new_us", "noise_us"}


@pytest.fixture(scope="module")
def trace():
    return xtrace.load(LOGS)


def read_json(path):
    return json.loads(path.read_text())


def assert_holds(new, old, where=""):
    """`new` has every key of `old` with the same value, at any depth. It may have more keys."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        for key, value in old.items():
            if key in PER_STEP:
                assert type(new[key]) is type(value), f"{where}.{key}"
            else:
                assert_holds(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for position, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{where}[{position}]")
    elif old is not None:  # what was unknown may be known now
        assert new == (pytest.approx(old) if isinstance(old, float) else old), where


@pytest.mark.parametrize("source", [LOGS, EXPORTED / "xplane"], ids=["recording", "export"])
def test_a_released_logdir_opens_whole(source, tmp_path):
    trace = xtrace.load(source)
    assert trace.findings().empty
    assert (trace.cores_found, trace.cores_expected) == (1, 1)
    assert trace.steps().complete.tolist() == [True] * 4
    columns = ["op", "module", "phase", "step", "start_us", "duration_us"]
    released = pd.read_parquet(EXPORTED / "parquet/events.parquet")
    assert_holds(trace.events().to_dict("list"), released[columns].to_dict("list"))
    assert trace.memory_report().peak_bytes >= 3 * 128 * 128 * 4  # two weights and the input
    (written,) = xtrace.export(trace, "xplane", tmp_path / "again").rglob("*.xtrace.json")
    (recorded,) = LOGS.rglob("*.xtrace.json")
    assert read_json(written) == read_json(recorded)  # so its manifest was read too


@pytest.mark.parametrize(("name", "runs"), [("summarize", 1), ("check", 1), ("diff", 2)])
def test_a_report_keeps_its_keys_and_values(cli, name, runs):
    result = cli(name, *[LOGS] * runs, "--format", "json")
    assert result.exit_code == 0
    new, old = json.loads(result.stdout), read_json(RELEASED / f"reports/{name}.json")
    if name == "diff":  # nothing changed, so its rows have no order
        new, old = ({row["module"]: row for row in rows} for rows in (new, old))
    assert_holds(new, old)


@pytest.mark.parametrize("to", ["csv", "parquet", "xplane"])
def test_an_exported_folder_keeps_its_files_and_its_index(trace, tmp_path, to):
    new = read_json(xtrace.export(trace, to, tmp_path / to) / INDEX)
    old = read_json(EXPORTED / to / INDEX)
    assert set(old.pop("files")) <= set(new["files"])
    assert old.pop("generator") == "xtrace 0.1.0"
    assert_holds(new, old)


def test_a_csv_file_keeps_its_columns(trace, tmp_path):
    folder = xtrace.export(trace, "csv", tmp_path / "csv")
    old = {path.name: list(pd.read_csv(path)) for path in EXPORTED.glob("csv/*.csv")}
    assert len(old) == 15
    assert [name for name in old if set(old[name]) - set(pd.read_csv(folder / name))] == []


def test_a_parquet_file_keeps_its_columns_and_their_types(trace, tmp_path):
    def types(path):
        return {(field.name, field.type) for field in pyarrow.parquet.read_schema(path)}

    folder = xtrace.export(trace, "parquet", tmp_path / "parquet")
    old = {path.name: types(path) for path in EXPORTED.glob("parquet/*.parquet")}
    assert len(old) == 15
    assert {name: old[name] - types(folder / name) for name in old} == {name: set() for name in old}


@pytest.mark.parametrize(("to", "name"), EXPORTS.items())
def test_force_replaces_a_released_export(trace, tmp_path, to, name):
    def content(path):
        return (path / INDEX if path.is_dir() else path).read_bytes()

    out = shutil.copytree(EXPORTED, tmp_path / "exports") / name
    with pytest.raises(xtrace.XtraceError, match="force=True to replace"):
        xtrace.export(trace, to, out)
    assert content(xtrace.export(trace, to, out, force=True)) != content(EXPORTED / name)


def test_a_released_timeline_beside_a_capture_is_known_as_an_export(tmp_path):
    logs = shutil.copytree(LOGS, tmp_path / "logs")
    (run,) = logs.glob("plugins/profile/*")
    shutil.copy(EXPORTED / "timeline.json.gz", run / "other.trace.json.gz")
    trace = xtrace.load(logs)
    assert trace.summary().capture.files == 1
    assert any("other.trace.json.gz" in note and "export" in note for note in trace.notes)
