"""The Parquet and CSV folders."""

import csv
import json

import pandas as pd
import pyarrow.parquet
import pytest
from export_checks import HOSTILE

import xtrace
from builders import job, load
from xspace_builder import Space


def plain(table):
    return table.astype(object).where(table.notna() & (table.astype(object) != ""), None)


@pytest.mark.parametrize("filters", [{}, {"module": "mlp", "core": [0, 2], "step": [1, 2]}])
@pytest.mark.parametrize("to", ["parquet", "csv"])
def test_every_table_reads_back(tmp_path, monkeypatch, to, filters):
    monkeypatch.setattr("xtrace.analysis.events._PART_ROWS", 5)
    spaces = job((0, 1), groups="{{0,1,2}}"), job((2,), "worker-1", groups="{{0,1,2}}")
    spaces[0].host().span("next_batch", 81, 15)
    trace = load(*spaces).select(**filters)
    out = xtrace.export(trace, to, tmp_path / "out")
    assert {path.stem for path in out.glob(f"*.{to}")} == set(xtrace.TABLES)
    for name in xtrace.TABLES:
        read = getattr(pd, f"read_{to}")(out / f"{name}.{to}")
        pd.testing.assert_frame_equal(plain(read), plain(trace.table(name)), obj=name)


def test_findings_and_notes_travel_with_the_tables(tmp_path):
    trace = load(job(groups="{{0,1}}"), job(groups="{{0,1}}"))
    out = xtrace.export(trace, "parquet", tmp_path / "out")
    index = json.loads((out / "xtrace-export.json").read_text())
    inside = json.loads(pyarrow.parquet.read_schema(out / "ops.parquet").metadata[b"xtrace"])
    for about in (index, inside):
        assert [finding["code"] for finding in about["findings"]] == ["missing-cores"]
        assert about["notes"] == trace.notes != []


def test_empty_parquet_tables_have_the_types_of_full_ones(tmp_path):
    space = Space()
    space.host().span("train", 0, 10)
    empty = xtrace.export(load(space), "parquet", tmp_path / "empty")
    full = xtrace.export(load(job()), "parquet", tmp_path / "full")
    assert pd.read_parquet(empty / "events.parquet").empty
    for name in xtrace.TABLES:
        first, second = (pyarrow.parquet.read_schema(f / f"{name}.parquet") for f in (empty, full))
        assert first.equals(second)


def test_no_name_runs_as_a_formula(tmp_path):
    space = Space(HOSTILE)
    space.tpu().op("@SUM(A1)", 0, 10, f"{HOSTILE}\n/add:")
    out = xtrace.export(load(space), "csv", tmp_path / "out")
    texts = [path.read_text() for path in out.glob("*.csv")]
    cells = {cell for text in texts for row in csv.reader(text.splitlines()) for cell in row}
    assert "'@SUM(A1)" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@")) or "\x1b" in cell]
