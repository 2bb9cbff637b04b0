"""The dashboard behind `xtrace view`.

>>> xtrace_dash.show("logs/")  # in a notebook
"""

from xtrace_dash.notebook import show
from xtrace_dash.server import Dashboard

__all__ = ["Dashboard", "show"]
