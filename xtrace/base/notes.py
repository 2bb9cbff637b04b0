"""What a reader should know that is no fault: what was inferred, left out or cannot be known."""

from __future__ import annotations

from typing import NamedTuple


class Note(NamedTuple):
    code: str  # for programs; `docs/notes.md` lists them
    message: str
    brief: str = ""  # a clause that can stand for the message, if most captures have this note

    def record(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}
