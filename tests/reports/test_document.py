"""Each printer shows every part of a document, and text from a capture stays text."""

import html
import re

import pytest
from rich.cells import cell_len

import xtrace
from xtrace.base.notes import Note
from xtrace.reports.document import (
    Cell,
    Code,
    Fact,
    Facts,
    Hint,
    Notes,
    Paragraph,
    Remark,
    Remarks,
    Section,
    TextColumn,
    TextRow,
    TextTable,
    compose,
)
from xtrace.reports.printers.html import for_notebook
from xtrace.reports.printers.markdown import markdown
from xtrace.reports.printers.text import text

COLUMNS = [TextColumn("module", "name", 34, 0.5), TextColumn("time"), TextColumn("", "bar")]


def every_part(word):
    """`word` makes each text from its number."""
    row = TextRow([word(4), Cell(word(5), "bad"), 0.5], (True,), caption=word(6), lines=[word(7)])
    remark = Remark("code", "accent", *map(word, range(8, 12)), [Fact("Ops", word(12))])
    blocks = [
        Facts([Fact("Step", word(1))]),
        Paragraph(word(2)),
        Hint(word(3)),
        TextTable([row], COLUMNS),
        Remarks([remark], is_ranked=True),
        Notes([Note("code", word(13))]),
        Code([word(14)]),
    ]
    return compose(Section("all", word(0), blocks))


@pytest.mark.parametrize("printer", [text, markdown, for_notebook])
def test_a_printer_shows_every_part_once_or_more(printer):
    printed = printer(every_part(lambda number: f"w{number}x"))
    assert set(re.findall(r"w(\d+)x", printed)) == set(map(str, range(15)))


def test_names_stay_text():
    document = every_part(lambda _: "<img>\x1b")
    assert "\x1b" not in text(document) + markdown(document) + for_notebook(document)
    assert "<img" not in for_notebook(document)
    assert markdown(document).count("<img") == 1  # in the block of code


def test_what_is_empty_is_left_out():
    empty = Section("a", "A", [Hint(""), TextTable([], COLUMNS)])
    assert compose(None, empty) == []


@pytest.mark.parametrize("width", [60, 80, 110])
def test_a_tree_fits_the_terminal_and_keeps_its_figures(width):
    rows = [TextRow(["層" * 90, "1.25 ms", 1.0], (False,) * depth) for depth in (0, 1, 70)]
    lines = text([Section("", "Time", [TextTable(rows, COLUMNS)])], width).split("\n")
    assert max(map(cell_len, lines)) == width
    assert {cell_len(line.partition("1.25 ms")[0]) for line in lines[1:]} == {width - 18}


def test_a_report_prints_as_its_command_does(samples, cli):
    old, new = samples / "jax-transformer", samples / "jax-transformer-wide"
    trace = xtrace.load(old)
    op = trace.rows("ops")["op"][0]
    reports = {
        ("summarize", old): trace.summary(),
        ("advise", old): trace.advice_report(),
        ("memory", old): trace.memory_report(),
        ("check", old): xtrace.check(trace),
        ("op", op, old): trace.op(op),
        ("diff", old, new): xtrace.compare(trace, xtrace.load(new)),
    }
    for command, report in reports.items():
        assert f"{text(report.document())}\n" == cli(*command).stdout
        assert str(report).splitlines()[:2] == cli(*command).stdout.splitlines()[:2]
        assert len(str(report)) < 2 * len(cli(*command).stdout)
        assert html.escape(report.facts[-1].text) in report._repr_html_()
