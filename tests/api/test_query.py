"""SQL over the tables, checked against pandas."""

import json
import shutil
import subprocess
import sys
import threading

import pandas as pd
import pytest

import xtrace
from builders import job, load
from xtrace.base import pulling


@pytest.fixture(scope="module")
def trace(samples):
    return xtrace.load(samples / "built-tpu-compiled")


def test_every_table_comes_back_as_it_is(trace):
    for name in xtrace.TABLES:
        assert trace.query_rows(f"select * from {name}").records() == trace.rows(name).records()


def test_a_grouped_sum_follows_the_filters(trace, monkeypatch):
    monkeypatch.setattr("xtrace.analysis.events._PART_ROWS", 100)
    chosen = trace.select(module="mlp", core=[1, 2], step=[1, 2])
    found = chosen.query("select core, phase, sum(self_us) t from events group by all order by all")
    expected = chosen.events().groupby(["core", "phase"], observed=True).self_us.sum()
    assert list(zip(found.core, found.phase, strict=True)) == expected.index.tolist()
    assert found.t.tolist() == pytest.approx(expected.tolist())


def test_tables_join_and_events_can_be_scanned_twice():
    trace = load(job((0, 1)))
    joined = trace.query(
        "select o.module, count(*) n from events join ops o using (program, op) "
        "join steps using (step) join cores using (core) group by all order by all"
    )
    assert joined.to_numpy().tolist() == [["Net/attn", 8], ["Net/mlp", 8]]
    pairs = "from events a join events b using (op, step) where a.core < b.core"
    assert trace.query(f"select count(*) n {pairs}").n[0] == 8


def test_only_the_tables_that_it_scans_are_computed(monkeypatch):
    trace, asked, rows = load(job()), [], xtrace.Trace.rows
    monkeypatch.setattr(xtrace.Trace, "rows", lambda self, n: asked.append(n) or rows(self, n))
    assert trace.query("select steps, 'advice' as ops from cores -- not memory").steps[0] == 4
    assert "self_us" in trace.query("describe ops").column_name.tolist()
    assert asked == ["cores"]


def test_a_scan_that_is_cut_short_leaves_no_thread(trace, monkeypatch):
    monkeypatch.setattr("xtrace.analysis.events._PART_ROWS", 10)
    assert len(trace.query("select op from events limit 3")) == 3
    assert pulling.NAME not in [thread.name for thread in threading.enumerate()]


def test_every_type_of_result_can_be_printed(cli, samples):
    sql = (
        "select sum(core) s, 1.5 d, 1 / 0 z, [1] l, null n, true b, null::bool u, 1 s, '=x' \"a b\" "
        "from cores"
    )
    path = samples / "built-tpu-compiled"
    (row,) = json.loads(cli("query", sql, path, "--format", "json").stdout)
    assert list(row.values()) == [6, 1.5, None, "[1]", None, True, None, 1, "=x"]
    for form, text in (("text", "=x"), ("csv", "'=x"), ("markdown", "x")):
        assert text in cli("query", sql, path, "--format", form).stdout
    assert cli("query", "from ops where false", path, "--format", "json").stdout == "[]\n"


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("select * from opps", "opps does not exist. The tables are modules, ops"),
        ("select selv from ops", "selv.*The columns of ops are program, op,"),
        ("selec 1", "syntax error.*The tables are"),
        ("", "selects nothing"),
        ("set enable_external_access = true", "locked"),
        (None, "a string of SQL"),
    ],
)
def test_an_error_says_what_exists(trace, sql, said):
    with pytest.raises(xtrace.XtraceError, match=said):
        trace.query(sql)


def test_it_touches_no_file_and_no_variable(trace, tmp_path):
    (tmp_path / "in.csv").write_text("a\n1\n")
    for sql in (f"from '{tmp_path}/in.csv'", f"copy cores to '{tmp_path}/out.csv'"):
        with pytest.raises(xtrace.XtraceError, match="no file or URL"):
            trace.query(sql)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
    settings = trace.query("select value from duckdb_settings() where name like 'auto%known_ext%'")
    assert settings.value.tolist() == ["false", "false"]
    assert isinstance(settings, pd.DataFrame)
    with pytest.raises(xtrace.XtraceError, match="does not exist"):
        trace.query("from settings")


def test_the_error_of_a_table_is_the_querys(samples, tmp_path):
    trace = xtrace.load(shutil.copytree(samples / "jax-transformer", tmp_path / "run"))
    shutil.rmtree(tmp_path / "run")
    with pytest.raises(xtrace.XtraceError, match="changed or gone") as raised:
        trace.query("select count(*) from events")
    assert "query failed" not in str(raised.value)


def test_a_dump_has_ops_and_no_events(corpus):
    dump = xtrace.load(corpus / "dumps/h100-fsdp")
    counts = "select (select count(*) from ops), (select count(*) from events)"
    assert dump.query(counts).to_numpy().tolist() == [[len(dump.ops()), 0]]


def test_only_a_query_loads_duckdb_and_not_even_that_loads_pandas(samples):
    program = (
        "import sys, xtrace; trace = xtrace.load(sys.argv[1]); trace.summary();"
        "assert 'duckdb' not in sys.modules; trace.query_rows('from events');"
        "assert 'pandas' not in sys.modules or sys.modules['duckdb'].__version__ < '2'"
    )
    subprocess.run([sys.executable, "-c", program, samples / "torch-manual"], check=True)
