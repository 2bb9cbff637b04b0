"""What is known about an instruction's place in the model."""

from __future__ import annotations

from typing import NamedTuple

from xtrace.hlo.scopes.model import OTHER, UNSCOPED

AUTO, SCOPES, STACK = NAMES = ("auto", "scopes", "stack")


class Named(NamedTuple):
    module: str = UNSCOPED
    phase: str = OTHER
    source: str = ""  # the user's `file:line`
    function: str = ""  # that holds the source line
    inferred: bool = False  # the module is that of its members or neighbours
    shared: bool = False  # its members come from several modules
