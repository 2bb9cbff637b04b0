"""The exceptions that xtrace raises, and its warning."""

from __future__ import annotations

from xtrace.base.python_wording import in_python
from xtrace.base.urls import public_url, without_secrets


class XtraceError(Exception):
    """Base of everything that xtrace raises. The message names the cause and the next step."""

    def __init__(self, *texts: str) -> None:
        """Errors end up in logs and bug reports, so no URL in one keeps its secrets."""
        super().__init__(*map(without_secrets, texts))

    @property
    def message(self) -> str:
        """As the command prints it. `str` names Python's arguments in place of its options."""
        return super().__str__()

    def __str__(self) -> str:
        return in_python(self.message)


class UnreadableError(XtraceError):
    """A file holds nothing that xtrace can use."""

    def __init__(self, name: str, cause: str, remedy: str) -> None:
        super().__init__(public_url(name), cause, remedy)
        self.name: str = self.args[0]
        self.cause: str = self.args[1]
        self.remedy: str = self.args[2]

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def message(self) -> str:
        return f"{self.name}: {self.cause}. {self.remedy}"


class ForeignFormatError(UnreadableError):
    """A file is intact, but in a format that another tool reads."""


class NoCaptureError(UnreadableError):
    """A file is of no kind that xtrace knows."""


class OwnExportError(ForeignFormatError):
    """A file is one of xtrace's own exports."""


class BaselineError(OwnExportError):
    """A file is a baseline, where a capture is needed."""


class IncompleteTraceWarning(UserWarning):
    """A trace has an error among its findings, so its figures may mislead."""
