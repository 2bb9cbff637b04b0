"""One quantity has one value: in the terminal, JSON, HTML, the dashboard and its downloads."""

import csv
import html
import io
import json
import os
import re
from pathlib import Path

import pytest
from dashboard_kit import get, page

import xtrace
import xtrace_dash
from xtrace.base.wording import duration, percent

SAMPLES = Path(__file__).parents[2] / "sample_traces"
REFUSED = {"kineto", "lfs-pointer", "text-mangled", "__pycache__"}


def captures():
    corpus = os.environ.get("XTRACE_CORPUS")
    folders = [SAMPLES, *(Path(corpus, name) for name in ("captures", "cases") if corpus)]
    found = (path for folder in folders for path in sorted(folder.iterdir()))
    return [path for path in found if path.is_dir() and path.name not in REFUSED]


def components(tree):
    if isinstance(tree, dict):
        yield tree
    for child in (
        tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    ):
        yield from components(child)


def grid(drawn, name):
    return next(part["rowData"] for part in components(json.loads(drawn)) if part.get("id") == name)


def of_card(drawn, name, state):
    """The request that the CSV button of a card makes."""
    button = next(part for part in components(json.loads(drawn)) if part.get("data-csv") == name)
    return state | ({"series": button["data-series"]} if button["data-series"] else {})


def download(dashboard, name, state):
    text = get(dashboard, f"/api/table/{name}.csv", **state).body.decode()
    return list(csv.DictReader(io.StringIO(text)))


def assert_download_holds(rows, shown):
    """A grid's numbers have six digits."""
    for row, cells in zip(rows, shown, strict=False):
        for name, value in cells.items():
            if isinstance(value, float):
                assert float(row[name]) == pytest.approx(value, rel=1e-5), name


def filters_for(trace):
    """None, and then all kinds at once, chosen so that some ops pass."""
    events = trace.breakdown().ops
    if not len(events):
        return [{}]
    chosen = {"phase": events["phase"][0], "core": str(trace.cores().query("computed").core.max())}
    steps = trace.select(core=int(chosen["core"])).steps().step.tolist()
    if len(steps) > 2:
        chosen["step"] = f"{steps[1]}-{steps[-1]}"
    others = [{"series": name} for name in trace.series().series[1:]]
    return [{}, chosen, *others]


@pytest.mark.parametrize("path", captures(), ids=lambda path: path.name)
def test_every_surface_has_the_figures_of_the_report(path, cli, tmp_path, monkeypatch):
    whole = xtrace.load(path)
    monkeypatch.setattr(xtrace, "load", lambda *_, **__: whole)  # one reading serves all surfaces
    with xtrace_dash.show(whole, port=0) as dashboard:
        for state in filters_for(whole):
            options = [word for key, value in state.items() for word in (f"--{key}", value)]
            report = json.loads(cli("summarize", path, "--format", "json", *options).stdout)
            if not report["tree"]:
                assert "No op" in page(dashboard, view="modules", **state)
                continue
            out = tmp_path / "report.html"
            cli("export", path, "--to", "html", "-o", out, "--force", *options)
            pages = {
                "terminal": " ".join(cli("summarize", path, *options).stdout.split()),
                "markdown": cli("summarize", path, "--format", "markdown", *options).stdout,
                "html": html.unescape(out.read_text("utf-8")),
                "overview": page(dashboard, view="overview", **state),
            }
            assert_same_step(report, pages)
            assert_same_modules(report, pages, dashboard, state)
            assert_same_floor(report, pages, dashboard, state)
            assert_same_cores(report, pages["html"], dashboard, state)


def assert_same_step(report, pages):
    step, split = report["step"], report["split"]
    times = [split[f"{part}_us"] for part in ("compute", "communication", "idle")]
    if step and step["mean_us"] is not None:
        assert times == [step["compute_us"], step["communication_us"], step["idle_us"]]
        assert sum(times) == pytest.approx(step["mean_us"])
        times += [step["mean_us"], step["median_us"]]
    assert sum(item["time_us"] for item in report["budget"]) == pytest.approx(split["length_us"])
    assert all((piece["saving_share"] or 0) <= 1 for piece in report["advice"])
    claimed = [
        (o["program"], o["op"]) for p in report["advice"] if p["saving_us"] for o in p["ops"]
    ]
    assert len(claimed) == len(set(claimed))
    times += [item["time_us"] for item in report["budget"] if item["share"] >= 0.005]
    times += [piece["saving_us"] for piece in report["advice"][:3] if piece["saving_us"]]
    if len(report["series"]) > 1:
        times += [row[key] for row in report["series"] for key in ("p50_us", "p99_us", "busy_us")]
    for surface, text in pages.items():
        assert [time for time in times if time and duration(time) not in text] == [], surface


def assert_same_modules(report, pages, dashboard, state):
    per_step = report["basis"]["per_step"]
    time, share = ("per_step_us", "per_step_share") if per_step else ("total_us", "share")
    modules = {row["module"]: row for row in report["modules"]}
    drawn = page(dashboard, view="modules", **state)
    cells = {row["module"]: row for row in grid(drawn, "tree")}
    for row in report["tree"]:
        figures = duration(row["time_us"]), percent(row["share"], 1)
        assert " ".join(figures) in pages["terminal"]
        if row["module"] in modules and not row["label"].endswith(" ops") and not row["layers"]:
            listed, cell = modules[row["module"]], cells[row["module"]]
            of_core = listed[time] / (1 if per_step else report["basis"]["cores"])
            assert (of_core, listed[share]) == pytest.approx((row["time_us"], row["share"]))
            assert (cell["time_us"], cell["time_share"]) == pytest.approx(
                (row["time_us"], row["share"]), rel=1e-5
            )
            assert all(figure in pages["html"] for figure in figures)
    downloads = {"tree": "modules", "ops": "module_ops", "sources": "source_lines"}
    for card, name in downloads.items():
        if f'"id": "{card}"' in drawn:
            assert_download_holds(download(dashboard, name, state), grid(drawn, card))


def assert_same_floor(report, pages, dashboard, state):
    column = "floor_per_step_us" if report["basis"]["per_step"] else "floor_us"
    floor = sum(row[column] or 0 for row in report["modules"] if row["depth"] == 0)
    first = next((item for item in report["budget"] if item["code"] == "floor"), None)
    if first is None:
        return
    heading = f"floor {duration(floor)}"
    if first["text"].startswith("The floor without recomputation"):
        heading += f", without recomputation {duration(first['time_us'])}"
        assert all(
            f"the floor is {duration(floor)}" in pages[name] for name in ("html", "overview")
        )
    else:
        assert first["time_us"] == pytest.approx(floor)
    assert f'"{heading}"' in page(dashboard, view="modules", **state)


def assert_same_cores(report, report_html, dashboard, state):
    drawn = page(dashboard, view="cores", **state)
    cores = grid(drawn, "cores-table")
    in_series = of_card(drawn, "cores", state)
    assert_download_holds(download(dashboard, "cores", in_series), cores)
    assert all(duration(core["busy_compute_us"])[:3] in report_html for core in cores)
    heat_map = next(part for part in components(json.loads(drawn)) if part.get("type") == "heatmap")
    rows = download(dashboard, "core_modules", state)
    times = {
        duration(float(row[name])) for row in rows for name in row if "time_" in name and row[name]
    }
    assert {cell for line in heat_map.get("text", ()) for cell in line} - {"n/a"} <= times
    if not {"phase", "module", "program"} & set(state):
        in_collectives = sum(
            float(r["exposed_us"]) for r in download(dashboard, "collectives", in_series)
        )
        assert in_collectives == pytest.approx(sum(core["exposed_us"] for core in cores), rel=1e-3)


def test_compare_has_the_lines_and_notes_of_the_command(corpus, cli):
    old, new = corpus / "captures/jax-gate-base", corpus / "captures/jax-gate-recompile"
    text = " ".join(cli("diff", old, new).stdout.split())
    report = json.loads(cli("diff", old, new, "--format", "json", "--report").stdout)
    assert report["modules"] == json.loads(cli("diff", old, new, "--format", "json").stdout)
    with xtrace_dash.show(new, old, port=0) as dashboard:
        drawn = page(dashboard, view="compare")
        assert_download_holds(download(dashboard, "diff", {}), grid(drawn, "diff-table"))
    for change in (report["step"]["median"], report["step"]["mean"]):
        for words in (f"{change['relative']:+.1%}", re.search(r"noise of [\d.]+", text)[0]):
            assert words in text
            assert words in drawn
    assert all(json.dumps(note, ensure_ascii=False) in drawn for note in report["notes"])
