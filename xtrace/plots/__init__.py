"""The dashboard's figures, as plain Plotly figures. Each follows the trace's selection.

>>> xtrace.plots.icicle(trace.select(phase="backward"))
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import xtrace
from xtrace import Baseline, Source, Trace, XtraceError
from xtrace.plots import (
    colours,
    core_figures,
    diff_figure,
    history_figure,
    memory_figure,
    module_figures,
    roofline_figure,
    timeline_figure,
)
from xtrace.plots.colours import module_colour
from xtrace.plots.style import Spec
from xtrace.reports import Breakdown, History, subtree_pattern

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

__all__ = [
    "by_core",
    "by_step",
    "cores",
    "diff",
    "heat_map",
    "history",
    "icicle",
    "memory",
    "module_colour",
    "roofline",
    "step_heat_map",
    "steps",
    "timeline",
]


def icicle(trace: Trace, module: str = "", levels: int = 5) -> Figure:
    """The module tree, each box as tall as its time. Opens at the path `module`."""
    _within(trace, module)
    return _figure(module_figures.icicle(_checked(trace).breakdown(), module, levels))


def by_core(trace: Trace, module: str = "") -> Figure:
    """The time of the module at this path, with its submodules, on each core."""
    return _figure(module_figures.by_core(*_within(trace, module)), 320)


def by_step(trace: Trace, module: str = "") -> Figure:
    """A module's time in each step. Reads the files again."""
    return _figure(module_figures.by_step(*_within(trace, module)), 320)


def roofline(trace: Trace, module: str = "", *, ops: bool = False) -> Figure:
    """Each module's own ops, or with `ops` each op, under the peaks. Area is time."""
    return _figure(roofline_figure.roofline(_within(trace, module)[0].roofline(ops)))


def steps(trace: Trace) -> Figure:
    """Each step as compute, exposed communication and idle time."""
    return _figure(core_figures.steps(_checked(trace).breakdown()), 320)


def cores(trace: Trace) -> Figure:
    """Each core's window as compute, exposed communication and idle time."""
    return _figure(core_figures.cores(_checked(trace).breakdown()), 320)


def heat_map(trace: Trace, modules: int = 24) -> Figure:
    """Compute by module and core, red where it is above the median core's."""
    return _figure(core_figures.heat_map(_checked(trace).breakdown(), modules))


def step_heat_map(trace: Trace) -> Figure:
    """Each core's compute in each complete step, coloured by its excess over the median core."""
    return _figure(core_figures.step_heat_map(_checked(trace).breakdown()), 320)


def memory(trace: Trace, by: str = "module") -> Figure:
    """Live bytes along the schedule of the program with the largest peak, by `module` or `kind`."""
    return _figure(memory_figure.live_bytes(_checked(trace).memory_report(), by), 360)


def timeline(trace: Trace, start_us: float | None = None, end_us: float | None = None) -> Figure:
    """Steps, name-scope tracks and ops of up to eight cores, and the host's annotations.

    Spans narrower than a pixel are merged; a shorter window resolves them. Reads the files again.
    """
    return _figure(timeline_figure.window(_checked(trace), start_us, end_us))


def diff(old: Trace | Baseline, new: Trace | Baseline, modules: int = 20) -> Figure:
    """The largest changes of self time: red grew, green shrank, grey is within the noise."""
    return _figure(diff_figure.changes(xtrace.diff(old, new), modules))


def history(runs: History | Iterable[Trace | Baseline | Source] | Source) -> Figure:
    """The step, MFU and peak of each run. Takes what `xtrace.history` takes or returns."""
    report = runs if isinstance(runs, History) else xtrace.history(runs)
    return _figure(history_figure.runs(report.table), 560)


def _checked(trace: Trace) -> Trace:
    if not isinstance(trace, Trace):
        raise XtraceError("A plot shows a trace. Pass what xtrace.load returns.")
    return trace


def _within(trace: Trace, module: str) -> tuple[Breakdown, str]:
    whole = _checked(trace).breakdown()
    if not module:
        return whole, colours.ACTIVITIES["compute"]
    if not whole.knows(module):
        raise XtraceError(f"There is no module {module!r}. Use a path from trace.modules().")
    return trace.select(module=subtree_pattern(module)).breakdown(), module_colour(module)


def _figure(spec: Spec, height: int = 480) -> Figure:
    from plotly.graph_objects import Figure

    return Figure(spec["data"], {"height": height, **spec["layout"]})
