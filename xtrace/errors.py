"""The exceptions that xtrace raises, and its warning."""

from __future__ import annotations


class XtraceError(Exception):
    """Base of everything that xtrace raises. The message names the cause and the next step."""


class UnreadableError(XtraceError):
    """A file holds nothing that xtrace can use."""

    def __init__(self, name: str, cause: str, remedy: str) -> None:
        super().__init__(name, cause, remedy)
        self.name = name
        self.cause = cause
        self.remedy = remedy

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}. {self.remedy}"


class ForeignFormatError(UnreadableError):
    """A file is intact, but in a format that another tool reads."""


class NoCaptureError(UnreadableError):
    """A file is of no kind that xtrace knows."""


class OwnExportError(ForeignFormatError):
    """A file is one of xtrace's own exports."""


class IncompleteTraceWarning(UserWarning):
    """A trace has an error among its findings, so its figures may mislead."""
