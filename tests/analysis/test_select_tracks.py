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


FORWARD, BACKWARD = "jit(f)/jvp(Net)/a/add:", "jit(f)/transpose(jvp(Net))/a/add:"
OPTIMIZER = "jit(f)/optimizer/add:"


def tracks_of(ops, launches=((0, 10_000),), module="Net/a", **filters):
    """`ops` are names and starts, and last 10 us unless a length follows."""
    space = Space()
    core = space.tpu()
    for launch in launches:
        core.launch(*launch)
    for name, at, *length in ops:
        core.op(f"op.{len(name)}", at, *(length or [10]), name)
    tracks = load(space).select(**filters).tracks()
    return tracks[tracks.module == module]


def times(tracks, *more):
    return tracks[["start_us", "duration_us", *more]].values.tolist()


@pytest.mark.parametrize("module", ["Net", "Net/a"])
def test_a_span_ends_at_a_foreign_op_a_phase_a_launch_or_a_long_gap(module):
    ops = [("jit(f)/Loop/while:", 0, 50), (FORWARD, 0), (FORWARD, 10), (OPTIMIZER, 20)]
    ops += [(FORWARD, 30), (BACKWARD, 40), (BACKWARD, 50), (BACKWARD, 300)]
    tracks = tracks_of(ops, [(0, 50), (50, 500)], module)
    assert times(tracks) == [[0, 20], [30, 10], [40, 10], [50, 10], [300, 10]]
    assert tracks.pass_id.factorize()[0].tolist() == [0, 0, 1, 2, 2]


@pytest.mark.parametrize("filters", [{}, {"module": "Net"}, {"phase": "backward"}])
def test_small_gaps_and_nameless_ops_do_not_end_a_span(filters):
    ops = [("", 0), (BACKWARD, 10), (BACKWARD, 35), ("", 45, 500), (BACKWARD, 545, 1000)]
    ops += [(BACKWARD, 1600), ("", 1610)]
    tracks = tracks_of(ops, **filters)
    assert times(tracks, "ops", "pass_us", "pass_op_us") == [[10, 1600, 4, 1600, 1030]]


def test_interleaved_pieces_are_one_pass():
    ops = [(BACKWARD, 0), (OPTIMIZER, 10), (BACKWARD, 20), (OPTIMIZER, 30), (BACKWARD, 40)]
    tracks = tracks_of(ops)
    assert times(tracks, "pass_us", "pass_op_us") == [[at, 10, 50, 30] for at in (0, 20, 40)]
    assert tracks.pass_id.nunique() == 1


def test_a_pass_has_the_self_time_of_its_loops():
    ops = [("jit(f)/jvp(Net)/a/while:", 0, 30), (FORWARD, 2), (FORWARD, 14)]
    assert times(tracks_of(ops), "pass_op_us") == [[2, 22, 30]]


@pytest.mark.parametrize(("sample", "length"), [("jax-transformer", 9843), ("jax-cuda", 1993)])
def test_the_passes_of_a_module_add_up_to_it(samples, sample, length):
    trace = xtrace.load(samples / sample)
    passes = trace.tracks().drop_duplicates(["core", "pass_id"])
    block = passes[(passes.module == "Transformer/block_1") & (passes.phase == "backward")]
    assert block.step.tolist() == list(range(6))
    assert round(block.pass_us.iloc[2]) == length
    summed = passes.groupby("module", observed=True).pass_op_us.sum().to_dict()
    totals = column(trace.modules(), "module", "total_us")
    assert summed == pytest.approx({module: totals[module] for module in summed})


def test_the_notebook_summary_shows_names_as_text():
    space = Space()
    space.tpu().op("a", 0, 1, "jit(f)/<img src=x>/add:")
    html = load(space)._repr_html_()
    assert "&lt;img src=x&gt;" in html
    assert "<img" not in html
