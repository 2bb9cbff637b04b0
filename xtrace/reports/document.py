"""The parts that every report is laid out in. Printers know these parts, and no report.

All text here is plain: each printer escapes it, so that names from a capture stay text. The first
field of a part is its content, and `compose` drops a part without any.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from xtrace.base.notes import Note

Tone = Literal["", "strong", "aside", "accent", "good", "bad", "warning", "error"]
FILL = 1000  # as the width of a column: all the room that the others leave


class Fact(NamedTuple):
    label: str  # up to six letters
    text: str


class Facts(NamedTuple):
    facts: Sequence[Fact]


class Paragraph(NamedTuple):
    text: str
    tone: Tone = ""


class Hint(NamedTuple):
    """Small print, such as what was left out."""

    text: str
    in_python: str = ""  # what a notebook says instead, if the text is about a command's option


class TextColumn(NamedTuple):
    """Numbers are set to the right. Prose is wrapped, and comes last. A bar's cells are shares."""

    head: str
    kind: Literal["name", "number", "prose", "bar"] = "number"
    width: int = 0  # the least in a terminal, while there is room
    # A terminal cuts a name that does not fit. This share of it comes before the cut.
    kept_start: float | None = None
    tone: Tone = ""


class Cell(NamedTuple):
    """Text whose tone is not that of its row or column."""

    text: str
    tone: Tone


class TextRow(NamedTuple):
    cells: Sequence[str | float | Cell]
    # In a tree, for the row and each ancestor below the top: whether no sibling follows.
    is_last: tuple[bool, ...] = ()
    tone: Tone = ""
    caption: str = ""  # small print under its name
    lines: Sequence[str] = ()  # a list under it
    subject: str = ""  # the module, series or op that it is about, for links and colours

    def text(self, position: int) -> str:
        cell = self.cells[position]
        return cell.text if isinstance(cell, Cell) else cell if isinstance(cell, str) else ""

    def share(self, position: int) -> float:
        cell = self.cells[position]
        return min(max(cell, 0), 1) if isinstance(cell, float | int) and cell >= 0 else 0


class TextTable(NamedTuple):
    """A table, or with `TextRow.is_last` a tree, whose cells are already put into words."""

    rows: Sequence[TextRow]
    columns: Sequence[TextColumn]
    needs_heads: bool = True  # otherwise a terminal does without them
    most_rows: int | None = None  # in a terminal, which counts the rest
    noun: str = "row"

    @property
    def name_position(self) -> int:
        """The column that names each row."""
        return next((at for at, column in enumerate(self.columns) if column.kind == "name"), 0)

    def tone(self, row: TextRow, position: int) -> Tone:
        cell = row.cells[position]
        return cell.tone if isinstance(cell, Cell) else self.columns[position].tone or row.tone


class Remark(NamedTuple):
    """A finding or a piece of advice."""

    label: str
    tone: Tone
    headline: str = ""
    message: str = ""
    remedy: str = ""
    place: str = ""
    details: Sequence[Fact] = ()
    subject: object = None  # what it was made from, for links


class Remarks(NamedTuple):
    remarks: Sequence[Remark]
    is_ranked: bool = False  # then they are numbered
    is_compact: bool = False  # in a terminal: no blank lines, and the place beside the headline


class Code(NamedTuple):
    lines: Sequence[str]
    most_lines: int | None = None  # in a terminal, which also cuts very long ones


class Notes(NamedTuple):
    notes: Sequence[Note]
    is_folded: bool = False  # then a terminal joins those that most captures have


Block = Facts | Paragraph | Hint | TextTable | Remarks | Code | Notes


class Section(NamedTuple):
    key: str  # by which a page places it
    title: str
    blocks: Sequence[Block]


Document = list[Section]


def compose(*sections: Section | None) -> Document:
    """Without the blocks and the sections that are empty."""
    filled = (s._replace(blocks=[b for b in s.blocks if b[0]]) for s in sections if s)
    return [section for section in filled if section.blocks]
