"""Lanes, their aggregation to pixels, and search."""

from collections import Counter

import numpy as np
import pytest
from dashboard_kit import training
from hypothesis import given
from hypothesis import strategies as st

import xtrace
from xspace_builder import Space
from xtrace.analysis.timeline import lanes, pixels, spans
from xtrace.analysis.timeline import store as timeline
from xtrace.api.timelines import Place, Timelines, Viewport
from xtrace.trace import view_of

US = 10**6
gaps_and_lengths = st.lists(
    st.tuples(st.sampled_from([0, 1, 50, 5000]), st.sampled_from([0, 1, 7, 90, 9000])),
    min_size=1,
    max_size=120,
)


def lane_of(pairs):
    gap, length = np.array(pairs).T
    end = np.cumsum(gap + length)
    rows = np.arange(len(end), dtype=np.int32)
    return lanes.Lane("op", "", 0, end - length, np.append(0, np.cumsum(length)), rows % 3, rows)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 12)), min_size=1, max_size=25))
def test_each_span_gets_the_first_free_level(pairs):
    pairs.sort(key=lambda pair: (pair[0], -pair[1]))
    free, expected = [], []
    for start, length in pairs:
        level = next((at for at, end in enumerate(free) if end <= start), len(free))
        free[level : level + 1] = [start + length]
        expected.append(min(level, 7))
    start, length = np.array(pairs).T * US
    found = np.full(len(pairs), -1)
    for level, rows in enumerate(lanes.stack(start, start + length)):
        found[rows] = level
    assert found.tolist() == expected


@given(gaps_and_lengths, st.integers(1, 40), st.floats(0, 0.9))
def test_boxes_are_few_and_wide_spans_stay_exact(pairs, columns, cut):
    lane = lane_of(pairs)
    ends = lane.start + np.diff(lane.covered)
    begin, end = int(cut * ends[-1]), int(ends[-1]) + columns
    boxes = pixels.boxes(lane, begin, end, columns)
    assert len(boxes.row) <= columns
    assert ((boxes.fill >= 0) & (boxes.fill <= 1)).all()
    wide = np.flatnonzero(ends - np.maximum(lane.start, begin) > 2 * (end - begin) / columns + 2)
    single = boxes.spans == 1
    assert set(wide) <= set(boxes.row[single])
    assert (boxes.start[single] == lane.start[boxes.row[single]]).all()


def test_merged_boxes_hold_the_time_of_their_spans():
    lane = lane_of([(30, 10)] * 10_000)._replace(key=np.zeros(10_000, np.int32))
    boxes = pixels.boxes(lane, 0, 400_000, 100)
    assert boxes.spans.tolist() == [10_000]
    assert boxes.fill.tolist() == [0.25]


def test_one_wanted_span_among_thousands_is_shown():
    lane = lane_of([(0, 10)] * 10_000)
    boxes = pixels.boxes(lane, 0, 100_000, 50, lambda low, high: np.arange(low, high) == 4321)
    assert boxes.is_lit.sum() == 1
    assert boxes.row[boxes.is_lit].tolist() == [4321]


@given(gaps_and_lengths, st.integers(1, 40), st.floats(0, 0.9))
def test_wanted_spans_fill_only_their_own_time(pairs, columns, cut):
    lane = lane_of(pairs)
    ends, is_wanted = lane.start + np.diff(lane.covered), lane.key == 1
    begin, end = int(cut * ends[-1]), int(ends[-1]) + columns
    boxes = pixels.boxes(lane, begin, end, columns, lambda low, high: is_wanted[low:high])
    for at in np.flatnonzero(boxes.spans > 1):
        left, right = boxes.start[at], boxes.start[at] + boxes.length[at]
        time = (ends.clip(left, right) - lane.start.clip(left, right))[is_wanted].sum()
        assert boxes.lit_fill[at] == pytest.approx(time / boxes.length[at])


def test_a_window_beside_the_spans_is_empty():
    lane = lane_of([(100, 10)] * 5)
    assert not len(pixels.boxes(lane, 0, 50, 10).row)
    assert not len(pixels.boxes(lane, 9000, 9900, 10).row)


def lit_names(trace, text=""):
    timelines = Timelines(trace)
    [built], focus, found = timelines.build(["core-0"]), timelines.focus(trace, text), {}
    window = timelines.window(focus, built, (0, 300 * US), 500, None)
    for at, lane in enumerate(built.lanes):
        names, of_box = timelines.names(built, at, window[at].row[window[at].is_lit])
        found[lane.kind, lane.level] = [names[own].label for own in of_box]
    return found


def test_scopes_lie_above_the_ops():
    found = lit_names(xtrace.load(training().to_bytes()))
    assert [kind for kind, _ in found] == ["step", "program", "scope", "scope", "op", "path"]
    assert found["scope", 1] == ["attn", "mlp", "attn"] * 2
    assert found["op", 0] == ["fusion.1", "fusion.2", "fusion.3", "all-reduce.1"] * 2


@pytest.mark.parametrize(
    ("filters", "text", "ops", "scopes"),
    [
        ({"phase": "backward"}, "", ["fusion.3"] * 2, ["attn"] * 2),
        ({"module": "mlp", "step": 1}, "", ["fusion.2"], ["mlp"]),
        ({}, "MLP", ["fusion.2"] * 2, ["mlp"] * 2),
        ({"step": 0}, "all-red", ["all-reduce.1"], []),
    ],
)
def test_filters_and_search_fade_the_rest(filters, text, ops, scopes):
    found = lit_names(xtrace.load(training().to_bytes()).select(**filters), text)
    assert (found["op", 0], found["scope", 1]) == (ops, scopes)


def test_ops_in_a_loop_lie_under_it():
    space = Space()
    space.tpu().op("while.1", 0, 100, category="while")
    space.tpu().op("fusion.1", 10, 20, "jit(f)/Net/dot_general:")
    found = lit_names(xtrace.load(space.to_bytes()))
    assert (found["op", 0], found["op", 1]) == (["while.1"], ["fusion.1"])


def test_search_walks_through_the_cores_and_back():
    trace = xtrace.load(training(cores=(0, 1), steps=3).to_bytes())
    timelines, walked, place = Timelines(trace), [], None
    for forward in [True] * 7 + [False] * 2:
        place, number, of = timelines.next_match(timelines.focus(trace, "mlp"), place, forward)
        walked.append((place.group[-1], number, of))
    assert walked == [
        (core, n, 3) for core, n in zip("000111011", [1, 2, 3] * 2 + [1, 3, 2], strict=True)
    ]
    assert timelines.next_match(timelines.focus(trace, "nowhere"), None, True) is None


@pytest.mark.parametrize(
    ("window", "forward", "number"),
    [((390, 820), True, 3), ((390, 820), False, 5), ((300, 390), True, 3), ((300, 390), False, 2)],
)
def test_search_starts_from_what_is_in_sight(window, forward, number):
    trace = xtrace.load(training().to_bytes())
    timelines, sight = Timelines(trace), Viewport(["core-2", "core-3"], *(t * US for t in window))
    found = timelines.next_match(timelines.focus(trace, "mlp"), None, forward, sight)
    assert (found.place.group, found.number) == ("core-2", number)


@pytest.fixture(scope="module")
def layered():
    """Two steps. In each, the optimizer cuts the backward pass of `layer_1` in two."""
    space = Space()
    core = space.tpu()
    names = ["jvp(Net)/layer_1/mlp/dot", "jvp(Net)/layer_12/mlp/dot", "jvp(Net)/head/psum"]
    backward = "transpose(jvp(Net))/layer_1/mlp/dot"
    for at in (0, 100):
        core.launch(at, 60)
        for n, name in enumerate([*names, backward, "optimizer/add", backward]):
            core.op(f"fusion.{n + 10}", at + 10 * n, 10, f"jit(step)/{name}:")
    return xtrace.load(space.to_bytes())


@pytest.mark.parametrize(
    ("text", "kind", "count"),
    [
        ("layer_1", "scope", 4),
        ("layer_1*", "scope", 6),
        ("LAYER_*/mlp", "scope", 6),
        ("layer_1 backward", "scope", 2),
        ("psum", "op", 2),
        ("fusion.1", "op", 12),
        ("fusion.12", "op", 2),
        ("jit_step", "program", 2),
        ("step 1", "step", 1),
        ("idle", "idle", 1),
    ],
)
def test_search_finds_what_the_page_shows_once_for_each_pass(layered, text, kind, count):
    timelines = Timelines(layered)
    found = timelines.next_match(timelines.focus(layered, text), None, True)
    assert (timelines.span(found.place).kind, found.of) == (kind, count)


def test_any_piece_stands_for_its_pass(layered):
    timelines = Timelines(layered)
    first, second = (timelines.span(Place("core-0", 3, row)) for row in (3, 4))
    assert (first.row, first.start) == (second.row, second.start) == (3, 30 * US)
    assert (second.duration, second.op_time, second.all_count) == (30 * US, 20 * US, 2)
    assert timelines.beside(Place("core-0", 3, 3), True).row == 5


def test_the_causes_of_all_gaps_are_those_of_the_table(samples):
    trace = xtrace.load(samples / "torch-manual")
    timelines, causes = Timelines(trace, keeps_events=True), Counter()
    [built] = timelines.build(["core-0"])
    for row in np.flatnonzero(np.diff(built.idle.covered) > 100 * US):
        causes.update(dict(timelines.span(Place("core-0", lanes.IDLE_LANE, row)).gap.causes))
    cause, time = causes.most_common(1)[0]
    longest = trace.select(core=0).idle().iloc[0]
    assert (cause, time / US) == (longest.cause, pytest.approx(longest.idle_us, rel=0.01))


def test_dropped_events_are_not_idle():
    space = training(cores=[0], steps=2)
    space.tpu().event("XLA TraceMe", "Trace Buffers Dropped", 100, 50)
    [built] = Timelines(xtrace.load(space.to_bytes())).build(["core-0"])
    assert (built.idle.start // US).tolist() == [65, 150]
    assert (np.diff(built.idle.covered) // US).tolist() == [35, 50]


def test_a_span_knows_the_others_of_its_name():
    view = view_of(xtrace.load(training().to_bytes()))
    [built] = timeline.LaneStore(view).get([timeline.groups(view)["core-2"]])
    span = spans.span_at(view, built, len(built.lanes) - 1, 5)
    assert (span.name.label, span.step, span.start) == ("fusion.2", 1, 210 * US)
    assert (span.duration, span.all_count, span.all_total) == (20 * US, 5, 100 * US)
    assert span.all_share == pytest.approx(20 / 65)


def test_a_store_for_a_huge_run_keeps_only_recent_cores(monkeypatch):
    monkeypatch.setattr(timeline, "_MOST_KEPT_EVENTS", 45)
    view = view_of(xtrace.load(training().to_bytes()))
    store, groups = timeline.LaneStore(view), list(timeline.groups(view).values())
    built = [store.get([group])[0] for group in groups]
    assert store.get([groups[-1]])[0] is built[-1]
    assert store.get([groups[0]])[0] is not built[0]
