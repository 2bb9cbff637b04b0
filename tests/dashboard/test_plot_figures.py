"""`xtrace.plots`, and the numbers behind the figures."""

import json

import numpy as np
import plotly.graph_objects as go
import pytest
from dashboard_kit import HOSTILE, training

import xtrace
from xspace_builder import Space
from xtrace import plots
from xtrace.api.timelines import Timelines
from xtrace.plots.style import slowest_of_each
from xtrace.reports import subtree_pattern

OF_ONE_TRACE = [name for name in plots.__all__ if name not in ("diff", "module_colour")]


def load(**options):
    return xtrace.load(training(**options).to_bytes())


@pytest.mark.parametrize("name", OF_ONE_TRACE)
@pytest.mark.parametrize("sample", ["built-tpu-8core", "jax-transformer", "torch-annotated"])
def test_every_figure_is_valid_plotly(samples, sample, name):
    if (sample, name) == ("built-tpu-8core", "memory"):  # which holds no program
        sample = "built-tpu-compiled"
    figure = getattr(xtrace.plots, name)(xtrace.load(samples / sample))
    assert isinstance(figure, go.Figure)
    assert json.loads(figure.to_json())["data"]


@pytest.mark.parametrize("name", OF_ONE_TRACE)
def test_a_figure_without_data_says_why(name):
    host_only = Space()
    host_only.host()
    for trace in (load().select(core=99), xtrace.load(host_only.to_bytes())):
        figure = getattr(plots, name)(trace)
        assert not figure.data
        assert figure.layout.annotations[0].text.endswith(".")


def test_icicle_boxes_sum_to_the_time_per_step():
    [boxes] = plots.icicle(load()).data
    assert dict(zip(boxes.customdata, boxes.values, strict=True)) == pytest.approx(
        {"": 0, "Net": 0, "Net/attn": 40, "Net/mlp": 20, "(unscoped)": 5}
    )


def test_a_module_keeps_its_colour():
    def colour(trace):
        [boxes] = plots.icicle(trace).data
        return boxes.marker.colors[boxes.customdata.index("Net/mlp")]

    bars = plots.by_step(load(), "Net/mlp").data[0]
    found = {colour(load()), colour(load(mlp=90).select(module="mlp")), bars.marker.color}
    assert found == {plots.module_colour("Net/mlp")}
    assert len({plots.module_colour(f"Net/layer_{n}") for n in range(32)}) == 32


def test_a_module_by_core_and_by_step():
    trace = load(slow=2)
    assert plots.by_core(trace, "Net/mlp").data[0].y == (20, 20, 40, 20)
    assert plots.by_step(trace.select(step=[1, 3]), "Net/mlp").data[0].y == (25, 25)


def test_time_by_step_agrees_with_the_table(samples):
    trace = xtrace.load(samples / "jax-transformer").select(step=[0, 2, 3])
    table = trace.step_modules().query("module == 'Transformer/block_1'")
    block = trace.select(module=subtree_pattern("Transformer/block_1")).breakdown()
    assert block.by_step["time_us"].tolist() == pytest.approx(table.total_us.tolist())


def test_the_heat_map_colours_only_the_straggler():
    [cells] = plots.heat_map(load(slow=2)).data
    rows = [path for [path] in cells.customdata]
    coloured = {(rows[row], cells.x[core]) for row, core in np.argwhere(np.array(cells.z))}
    assert coloured == {("", "2"), ("Net/mlp", "2")}


def test_the_heat_maps_rows_hold_all_compute_once(samples):
    matrix = xtrace.load(samples / "built-tpu-8core").breakdown().heat_map(24)
    assert not matrix.left_out
    assert matrix.time[1:].sum(axis=0) == pytest.approx(matrix.time[0])


def test_missing_cores_are_slots():
    hosts = load(cores=(0, 2)).breakdown().slots
    states = {host: [(slot.core, slot.state) for slot in slots] for host, slots in hosts.items()}
    assert states == {"worker-0": [(0, "ran"), (2, "ran")], None: [(1, "missing"), (3, "missing")]}


def test_thinning_keeps_the_slowest_step():
    table = load(steps=40).steps().assign(time=[1] * 17 + [9] + [1] * 22)
    kept, stride = slowest_of_each(table, "time", 4)
    assert (kept.step.tolist(), stride) == ([0, 17, 20, 30], 10)


def test_the_diff_shows_what_grew():
    [bars] = plots.diff(load(), load(mlp=35)).data
    assert (bars.customdata, bars.x) == (("Net/mlp",), (15,))


def test_the_timeline_figure_takes_a_window():
    [bars] = plots.timeline(load().select(core=1), 212, 228).data
    assert [text for text in bars.text if text][-3:] == ["Net", "mlp", "fusion.2"]
    with pytest.raises(xtrace.XtraceError, match="ends before it starts"):
        plots.timeline(load(), 5, 1)


def test_names_are_not_markup():
    trace = load(name=HOSTILE)
    figures = [plots.icicle(trace), plots.heat_map(trace), plots.timeline(trace)]
    for figure in [*figures, plots.diff(load(), trace)]:
        figure.update_traces(customdata=None)  # never drawn
        text = str(figure.to_dict())
        assert "&lt;img" in text
        assert "<img" not in text and "$" not in text


def test_wrong_arguments_are_named():
    with pytest.raises(xtrace.XtraceError, match="no module 'Net/ml'"):
        plots.by_core(load(), "Net/ml")
    with pytest.raises(xtrace.XtraceError, match=r"xtrace\.load"):
        plots.icicle("logs/")


def test_the_heat_map_is_redder_where_more_time_is_lost():
    space = Space()
    for core in range(4):
        small, large = (5000, 94_000) if core == 3 else (1000, 47_000)
        space.tpu(core).op("fusion.1", 0, small, "jit(f)/small/dot:")
        space.tpu(core).op("fusion.2", 5000, large, "jit(f)/large/dot:")
    [cells] = plots.heat_map(xtrace.load(space.to_bytes())).data
    red = {path: row[3] for [path], row in zip(cells.customdata, cells.z, strict=True)}
    assert red == pytest.approx({"": 1, "large": 47 / 51, "small": 4 / 51}, abs=1e-3)
    assert cells.colorbar.ticktext[-1] == "+51.0 ms"


def test_the_roofline_names_its_points_and_a_tiny_one_stretches_no_axis():
    space = Space()
    costs = {"big": (100, 10**9, 10**6), "twin": (10, 10**8, 10**5), "tiny": (0.1, 1, 10**9)}
    for at, (name, (time, flops, size)) in enumerate(costs.items()):
        space.tpu().op(
            name, 200 * at, time, f"jit(f)/{name}/dot:", flops=flops, bytes_accessed=size
        )
    figure = plots.roofline(xtrace.load(space.to_bytes()))
    *_, hovered, drawn = figure.data
    assert (hovered.customdata, drawn.hoverinfo) == (("big", "tiny"), "skip")
    assert "1 shorter point with 10.0 us<br>twin" in hovered.hovertext[0]
    assert "big +1" in [label.text for label in figure.layout.annotations]
    low, high = figure.layout.xaxis.range
    assert (
        high - low < 2 and low < np.log10(hovered.x[1]) and "1e-09 FLOP/B" in hovered.hovertext[1]
    )


def test_two_processes_on_one_host_have_their_own_headings():
    spaces = [Space(), Space()]
    for core, space in enumerate(spaces):
        space.host().step(0, 0, 100)
        space.tpu(core, core).op("fusion.1", 0, 5, "jit(f)/Net/dot:")
    trace = xtrace.load([space.to_bytes() for space in spaces])
    headings = [(group.title, group.about) for group in Timelines(trace).groups(trace)]
    assert [title for title, _ in headings] == ["Process 1", "Core 0", "Process 2", "Core 1"]
    assert headings[3][1].endswith("on worker-0, process 2")
