"""What an instruction costs in FLOPs and bytes, and what a device can do in a second.

Nothing here needs events: a program from a compiler dump, or one line of HLO, is enough.
"""

from xtrace.hlo.cost.instructions import Costs
from xtrace.hlo.cost.model import Cost
from xtrace.hlo.cost.peaks import Peaks

__all__ = ["Cost", "Costs", "Peaks"]
