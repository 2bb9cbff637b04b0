"""The Compare view says what `xtrace diff` says about the programs."""

import csv
import io
from dataclasses import replace

from dashboard_kit import get, page
from test_same_figures import grid

import xtrace
import xtrace_dash
from xtrace.reports import Comparison
from xtrace.reports.comparison_advice import AdviceChange
from xtrace.reports.document import TextTable


def test_the_view_and_its_csv_have_the_changes(samples):
    old, new = samples / "jax-transformer", samples / "jax-transformer-wide"
    comparison = xtrace.compare(xtrace.load(old), xtrace.load(new))
    with xtrace_dash.show(new, compare=old) as dashboard:
        drawn = page(dashboard, view="compare").replace("\\u002f", "/")
        rows = csv.DictReader(io.StringIO(get(dashboard, "/api/table/changes.csv").body.decode()))
    assert comparison.programs.text in drawn and comparison.flops.fact.text in drawn
    assert comparison.explained.rows[0].lines[0] in drawn
    assert [row["module"] for row in rows] == comparison.programs.table["module"].tolist()


def test_all_advice_that_came_is_shown_and_no_card_is_empty(samples, monkeypatch):
    new = xtrace.load(samples / "jax-cuda")
    pieces = [replace(new.advice_report().pieces[0], module=f"part_{at}") for at in range(5)]
    monkeypatch.setattr(Comparison, "advice", AdviceChange(pieces, [], show_all=False))
    with xtrace_dash.show(new, compare=new.select()) as dashboard:
        drawn = page(dashboard, view="compare")
    assert "part_4" in drawn and "Changes of the program" not in drawn

    monkeypatch.setattr(Comparison, "explained", TextTable([], []))
    with xtrace_dash.show(new, compare=samples / "jax-transformer") as dashboard:
        assert grid(page(dashboard, view="compare"), "changes-table")
