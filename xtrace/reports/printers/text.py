"""A document as text for a terminal. Nothing from a capture is ever read as an escape code."""

from __future__ import annotations

from xtrace.base.wording import clipped, shorten
from xtrace.reports.document import (
    Block,
    Code,
    Document,
    Facts,
    Hint,
    Notes,
    Paragraph,
    Remark,
    Remarks,
    Section,
    TextTable,
)
from xtrace.reports.printers.screen import Screen
from xtrace.reports.printers.text_table import print_table

_LEAST_PLACE_WIDTH = 24
_LONGEST_CODE_LINE = 1000


def text(
    document: Document, width: int = 80, has_colour: bool = False, is_ascii: bool = False
) -> str:
    screen = Screen(width, has_colour, is_ascii)
    for section in document:
        if screen.lines:
            screen.line()
        _print_section(screen, section)
    return "\n".join(screen.lines)


def _print_section(screen: Screen, section: Section) -> None:
    """To save lines, a title heads a table's first column, and labelled blocks need none."""
    first, *rest = section.blocks
    is_labelled = isinstance(first, Notes) or (isinstance(first, Remarks) and not first.is_ranked)
    if section.title and isinstance(first, TextTable) and first.needs_heads:
        names, *others = first.columns
        first = first._replace(columns=[names._replace(head=section.title), *others])
    elif section.title and not is_labelled:
        screen.line((section.title, "strong"))
    for block in (first, *rest):
        _print_block(screen, block)


def _print_block(screen: Screen, block: Block) -> None:
    match block:
        case Facts(facts):
            for label, words in facts:
                screen.paragraph(f"{label:<6} ", words, "strong")
        case Paragraph(words, tone):
            screen.paragraph("", words, tone=tone)
        case Hint(words):
            screen.paragraph("", words, tone="aside")
        case TextTable():
            print_table(screen, block)
        case Remarks(remarks, is_ranked, is_compact):
            for number, remark in enumerate(remarks, 1):
                if number > 1 and not is_compact:
                    screen.line()
                _print_remark(screen, f"{number}. " if is_ranked else "", remark, is_compact)
        case Code(lines, most):
            for line in lines[:most]:
                screen.line("  " + (clipped(line, _LONGEST_CODE_LINE) if most else line))
            screen.rest(len(lines) - len(lines[:most]), "line")
        case Notes():
            _print_notes(screen, block)


def _print_remark(screen: Screen, number: str, remark: Remark, is_compact: bool) -> None:
    indent, headline, below = " " * max(len(number), 2), remark.headline, ""
    if is_compact and remark.place:
        room = screen.width - len(f"{number}{remark.label} {headline} in ")
        below = f"in {shorten(remark.place, max(room, _LEAST_PLACE_WIDTH))}"
        if room >= _LEAST_PLACE_WIDTH:
            headline, below = f"{headline} {below}", ""
    if number or not headline:
        tone = "" if is_compact else "strong"
        screen.line(number, (remark.label, remark.tone), " ", (headline, tone))
    else:
        screen.paragraph(f"{remark.label} ", headline, remark.tone)
    screen.paragraph(indent, below)
    screen.paragraph(indent, remark.message)
    for label, words in (("In", "" if is_compact else remark.place), *remark.details):
        screen.paragraph(f"{indent}{label + ':':<4} ", words, "aside")
    is_bright = bool(number) and not is_compact
    screen.paragraph(f"{indent}Fix: ", remark.remedy, "aside", "" if is_bright else "aside")


def _print_notes(screen: Screen, block: Notes) -> None:
    texts = [note.message for note in block.notes if not (block.is_folded and note.brief)]
    if block.is_folded and (clauses := "; ".join(n.brief for n in block.notes if n.brief)):
        texts.append(f"{clauses[0].upper()}{clauses[1:]}. --all explains.")
    for words in texts:
        screen.paragraph("Note: ", words, "aside", "aside")
