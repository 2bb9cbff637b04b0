import pytest

import xtrace
from builders import codes, column, job, load
from xspace_builder import PROGRAM_ID, Space


@pytest.mark.parametrize(
    ("filters", "time"),
    [
        ({"module": "mlp$"}, 320),
        ({"phase": "forward"}, 160),
        ({"phase": ["forward", "backward"], "core": 1}, 240),
        ({"step": [1, 2], "module": "attn"}, 80),
        ({"program": "jit_step"}, 480),
        ({"program": f"jit_step({PROGRAM_ID})"}, 480),
        ({"program": "jit_other"}, 0),
    ],
)
def test_filters_agree_across_tables(filters, time):
    trace = load(job([0, 1])).select(**filters)
    assert [trace.table(name).self_us.sum() for name in ("modules", "ops", "events")] == [time] * 3
    by_core = trace.core_modules()
    assert by_core.total_us[by_core.depth == 0].sum() == time


def test_filters_narrow_each_other_and_shares_stay_those_of_all_ops():
    trace = load(job([0, 1])).select(core=[0, 1], module="Net").select(core=1, module="attn")
    assert column(trace.modules(), "module", "share") == pytest.approx(
        {"Net": 1 / 3, "Net/attn": 1 / 3}
    )
    assert column(trace.modules(), "module", "per_step_us")["Net"] == 20


def test_a_selection_keeps_the_findings_of_the_whole():
    assert codes(load(job([0], groups="{{0,1}}")).select(core=0)) == ["missing-cores"]


@pytest.mark.parametrize("filters", [{"module": "a["}, {"phase": "up"}, {"core": "first"}])
def test_a_bad_filter_is_an_error(filters):
    with pytest.raises(xtrace.XtraceError):
        load(job()).select(**filters)


def test_time_by_step_and_module():
    table = load(job([0, 1], steps=2)).step_modules()
    assert table[["step", "module", "total_us"]].values.tolist() == [
        [step, module, time]
        for step in (0, 1)
        for module, time in [("Net", 60), ("Net/mlp", 40), ("Net/attn", 20)]
    ]


def test_a_span_ends_at_a_foreign_op_a_phase_a_launch_or_a_gap():
    space = Space()
    core = space.tpu()
    core.launch(0, 50)
    core.launch(50, 500)
    core.op("while", 0, 50, "jit(f)/Loop/while:")
    forward, backward = "jit(f)/jvp(Net)/a/add:", "jit(f)/transpose(jvp(Net))/a/add:"
    for at, name in [
        (0, forward),
        (10, forward),
        (20, ""),
        (30, forward),
        (40, backward),
        (50, backward),
        (300, backward),
    ]:
        core.op(f"op.{len(name)}", at, 10, name)
    tracks = load(space).tracks()
    spans = [[0, 20], [30, 10], [40, 10], [50, 10], [300, 10]]
    for depth, module in enumerate(["Net", "Net/a"]):
        level = tracks[tracks.depth == depth]
        assert level[["start_us", "duration_us"]].values.tolist() == spans
        assert set(level.module) == {module}


def test_the_notebook_summary_shows_names_as_text():
    space = Space()
    space.tpu().op("a", 0, 1, "jit(f)/<img src=x>/add:")
    html = load(space)._repr_html_()
    assert "&lt;img src=x&gt;" in html
    assert "<img" not in html
