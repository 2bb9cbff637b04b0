"""Which part of the model, and which of the user's lines, an instruction belongs to."""

from xtrace.hlo.naming.named import NAMES, Named
from xtrace.hlo.naming.program_names import ProgramNames

__all__ = ["NAMES", "Named", "ProgramNames"]
