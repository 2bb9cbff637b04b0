import json

import pytest

import xtrace
from builders import job, load


@pytest.fixture
def logdir(tmp_path):
    runs = [{}, {}, {"mlp": 70, "period": 130}, {"mlp": 70, "period": 110}]
    for day, options in enumerate(runs, 1):
        space = job(start_ns=10**18 + day * 10**14, **options)
        space.write(tmp_path / f"logs/plugins/profile/2030_01_0{day}_00_00_00/host.xplane.pb")
    return tmp_path / "logs"


def columns(records, *names):
    return [tuple(record[name] for name in names) for record in records]


def test_a_logdirs_runs_come_oldest_first_with_what_moved(cli, logdir):
    records = json.loads(cli("history", logdir, "--format", "json").stdout)
    assert columns(records, "step_us", "status", "cause", "cause_delta_us", "module") == [
        (100, None, None, None, None),
        (100, "unchanged", None, None, None),
        (130, "slower", "Net/mlp", 30, "Net/mlp"),
        (110, "faster", "Idle", -20, None),
    ]
    assert records == xtrace.history(logdir).table.records()
    text = cli("history", logdir).stdout
    assert "+30.0%*" in text and "Net/mlp +30.0 us" in text and "+0.0%*" not in text


def test_baselines_give_the_same_rows_in_the_order_given(logdir, tmp_path):
    for number, run in zip((11, 10, 9, 8), xtrace.runs(logdir), strict=True):
        xtrace.export(xtrace.load(logdir, run), "baseline", tmp_path / f"kept/{number}.json")
    kept, runs = (xtrace.history(source).table for source in (tmp_path / "kept", logdir))
    assert kept.only(kept.names[1:]).records() == runs.only(runs.names[1:]).records()
    mixed = xtrace.history([tmp_path / "kept/10.json", load(job())]).table
    assert mixed["status"].tolist() == [None, "faster"]


def test_a_run_that_is_broken_or_incomplete_is_no_yardstick(logdir):
    (broken,) = logdir.glob("**/2030_01_02*/*.pb")
    broken.write_bytes(b"")
    report = xtrace.history(logdir)
    assert report.table["status"].tolist() == [None, None, "slower", "faster"]
    assert [note.code for note in report.notes] == ["unreadable-run"]
    whole, half = (job(range(n), groups="{{0,1,2,3}}", period=25 * n + 50) for n in (4, 2))
    records = xtrace.history([load(whole), load(half), load(whole)]).table.records()
    assert columns(records[1:], "status", "errors") == [
        (None, "missing-cores"),
        ("unchanged", None),
    ]


def test_the_figures_and_the_plot_are_the_summarys(cli, samples, tmp_path):
    traces = [xtrace.load(samples / name) for name in ("jax-cuda", "jax-cuda-graphs")]
    report, keys = xtrace.history(traces), ("step_us", "mfu", "peak_bytes")
    expected = columns([trace.metrics() for trace in traces], *keys)
    assert columns(report.table.records(), *keys) == expected
    steps, mfu, _ = xtrace.plots.history(report).data
    assert (steps.y[1], mfu.y[1]) == pytest.approx((expected[1][0] / 1e3, 100 * expected[1][1]))
    assert steps.marker.color[0] != steps.marker.color[1]


def test_the_plot_replaces_no_capture(cli, logdir, tmp_path):
    assert cli("history", logdir, "--plot", tmp_path / "plot.html").exit_code == 0
    assert "median step" in (tmp_path / "plot.html").read_text("utf-8")
    assert cli("history", logdir, "--plot", next(logdir.rglob("*.pb")), "-f").exit_code == 2
    assert cli("history", logdir, tmp_path / "absent").exit_code == 2
