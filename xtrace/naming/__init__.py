"""Which part of the model, and which of the user's lines, an instruction belongs to."""

from xtrace.naming.named import NAMES, Named
from xtrace.naming.program_names import ProgramNames

__all__ = ["NAMES", "Named", "ProgramNames"]
