"""What is known about an instruction's place in the model."""

from __future__ import annotations

from typing import NamedTuple

from xtrace.hlo.scopes.model import OTHER, UNSCOPED

AUTO, SCOPES, STACK = NAMES = ("auto", "scopes", "stack")
# The modules among which an op's time is divided, each with its share, the largest first.
Parts = tuple[tuple[str, float], ...]


class Named(NamedTuple):
    module: str = UNSCOPED
    phase: str = OTHER
    source: str = ""  # the user's `file:line`
    function: str = ""  # that holds the source line
    inferred: bool = False  # the module is not from its own name
    shared: bool = False  # its members come from several modules
    parts: Parts = ()  # of a combined collective that serves several modules
