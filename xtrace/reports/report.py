"""What all reports have in common, and the sections that most of them have."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from xtrace.base.notes import Note
from xtrace.base.python_wording import in_python
from xtrace.diagnosis.checks.finding import Finding
from xtrace.reports.document import (
    Block,
    Document,
    Fact,
    Facts,
    Hint,
    Notes,
    Remark,
    Remarks,
    Section,
    Tone,
)

_BRIEF_DIGITS = 5


class Report(ABC):
    """A report gives its figures twice: as a record for programs, and as a document for people.

    A dataclass that derives from it passes `repr=False`, so that a prompt shows its text.
    """

    _FOR_ALL = "fold=False"  # in place of the command's --all

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """What its command prints with `--format json`."""

    @abstractmethod
    def document(self) -> Document:
        """What every printer lays out."""

    def brief(self) -> dict[str, Any]:
        """What `--brief` prints: the record, with no more rows and digits than the text has."""
        short: dict[str, Any] = _rounded(self.shortened(self.record()))
        return short

    def shortened(self, record: dict[str, Any]) -> dict[str, Any]:
        """Without the rows that the text leaves out."""
        return record

    def __repr__(self) -> str:
        from xtrace.reports.printers.text import text

        return text(self._for_python())

    def _repr_html_(self) -> str:
        from xtrace.reports.printers.html import for_notebook

        return for_notebook(self._for_python())

    def _for_python(self) -> Document:
        """Its sentences name Python's arguments, and not the command's options."""
        reword = partial(in_python, for_all=self._FOR_ALL)
        return [
            section._replace(blocks=[_reworded(block, reword) for block in section.blocks])
            for section in self.document()
        ]


def without(record: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in keys}


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_rounded, value))
    return float(f"{value:.{_BRIEF_DIGITS}g}") if isinstance(value, float) else value


def _reworded(block: Block, reword: Callable[[str], str]) -> Block:
    match block:
        case Facts(facts):
            return Facts([fact._replace(text=reword(fact.text)) for fact in facts])
        case Hint(words, for_python):
            return Hint(for_python or reword(words))
        case Remarks(remarks):
            return block._replace(remarks=[r._replace(remedy=reword(r.remedy)) for r in remarks])
        case Notes(notes):  # unfolded, since the folded form sends its reader to an option
            return Notes([note._replace(message=reword(note.message)) for note in notes])
    return block


def facts_section(facts: Sequence[Fact]) -> Section:
    return Section("facts", "", [Facts(facts)])


def findings_section(findings: Iterable[Finding], side: str = "") -> Section:
    """`side` says which of two runs they are of."""
    suffix, remarks = f" ({side})" if side else "", []
    for found in findings:
        tone: Tone = "error" if found.severity == "error" else "warning"
        label = f"{found.severity}: {found.code}{suffix}"
        remarks.append(Remark(label, tone, "", found.message, found.remedy, subject=found))
    return Section("findings", f"Findings{suffix}", [Remarks(remarks)])


def errors_section(findings: Iterable[Finding]) -> Section:
    """It goes above the figures, because it says how far they can be trusted."""
    errors = (finding for finding in findings if finding.severity == "error")
    return findings_section(errors)._replace(key="errors", title="Errors")


def warnings_section(findings: Iterable[Finding]) -> Section:
    warnings = (finding for finding in findings if finding.severity != "error")
    return findings_section(warnings)._replace(key="warnings", title="Warnings")


def notes_section(notes: Sequence[Note], is_folded: bool = False) -> Section:
    return Section("notes", "Notes", [Notes(notes, is_folded)])
