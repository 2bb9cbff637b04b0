"""The Compare view says what `xtrace diff` says about the programs."""

import csv
import io

from dashboard_kit import get, page

import xtrace
import xtrace_dash


def test_the_view_and_its_csv_have_the_changes(samples):
    old, new = samples / "jax-transformer", samples / "jax-transformer-wide"
    comparison = xtrace.compare(xtrace.load(old), xtrace.load(new))
    with xtrace_dash.show(new, compare=old) as dashboard:
        drawn = page(dashboard, view="compare").replace("\\u002f", "/")
        rows = csv.DictReader(io.StringIO(get(dashboard, "/api/table/changes.csv").body.decode()))
    assert comparison.programs.text in drawn and comparison.flops.fact.text in drawn
    assert comparison.explained.rows[0].lines[0] in drawn
    assert [row["module"] for row in rows] == comparison.programs.table["module"].tolist()
