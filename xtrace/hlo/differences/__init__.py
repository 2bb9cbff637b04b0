"""What differs between compiled programs, whatever their ops are called and however they are fused.

Nothing here needs events.
"""

from xtrace.hlo.differences.change import Change
from xtrace.hlo.differences.programs import Difference, between

__all__ = ["Change", "Difference", "between"]
