"""What differs between compiled programs, whatever their ops are called and however they are fused.

Nothing here needs events.
"""

from xtrace.differences.change import Change
from xtrace.differences.programs import Difference, between

__all__ = ["Change", "Difference", "between"]
