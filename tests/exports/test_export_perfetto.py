"""The Chrome JSON. `read_perfetto` checks the nesting of every file that it reads."""

from decimal import Decimal

import numpy as np
import pytest
from export_checks import HOSTILE, read_perfetto
from hypothesis import given
from hypothesis import strategies as st

import xtrace
from builders import job, load
from xspace_builder import START_NS, Space
from xtrace.analysis.timeline.packing import lane_numbers
from xtrace.exports import chrome_events

CORE_0 = "core 0 (TPU v3, worker-0)"


@pytest.fixture
def exported(tmp_path):
    return lambda trace: read_perfetto(xtrace.export(trace, "perfetto", tmp_path / "t.json"))


def spans(events):
    return [(event["name"], event["ts"], event["dur"]) for event in events]


def test_a_pass_is_one_slice_or_its_pieces_say_which_it_is(exported):
    space = Space()
    for at, name in enumerate(["Net/add:", "", "Net/add:", "Other/add:", "Net/add:"]):
        space.tpu().op(f"op.{at}", 12 * at, 10, name and f"jit(f)/{name}")
    [scopes] = [own for (_, title), own in exported(load(space))[1].items() if "scopes" in title]
    assert spans(scopes) == [("Net", 0, 34), ("Other", 36, 10), ("Net", 48, 10)]
    first, _, last = (scope["args"] for scope in scopes)
    assert first == last
    assert (first["pass_ps"], first["pass_op_ps"]) == (58 * 10**6, 30 * 10**6)


def test_scopes_lie_above_the_ops_of_every_core(exported):
    _, tracks = exported(load(job((0, 1))))
    for core in (CORE_0, "core 1 (TPU v3, worker-0)"):
        titles = [thread for process, thread in tracks if process == core]
        assert titles == ["Steps", "Programs", "Name scopes", "Ops"]
        first_step = [("Net", 0, 20), ("attn", 0, 20), ("Net", 20, 40), ("mlp", 20, 40)]
        assert spans(tracks[core, "Name scopes"])[:4] == first_step
        assert tracks[core, "Name scopes"][3]["args"] == {"module": "Net/mlp", "phase": "backward"}
        assert spans(tracks[core, "Ops"])[:2] == [("fusion.1", 0, 20), ("fusion.2", 20, 40)]


def test_gzip_follows_the_name(tmp_path, monkeypatch):
    trace = load(job())
    plain = read_perfetto(xtrace.export(trace, "perfetto", tmp_path / "t.json"))
    monkeypatch.setattr(chrome_events, "_CHUNK_BYTES", 500)
    assert read_perfetto(xtrace.export(trace, "perfetto", tmp_path / "t.json.gz")) == plain


def test_picoseconds_survive_and_rounding_makes_no_overlap(exported):
    space, first = Space(), 10**17 + 500
    for n in range(50):
        event = space.tpu().op("add", 0, 0.0015, "Net/add:")
        event.offset_ps = first + 1500 * n
    ops = exported(load(space))[1][CORE_0, "Ops"]
    assert [op["args"]["start_ps"] for op in ops] == [first + 1500 * n for n in range(50)]
    assert {op["args"]["duration_ps"] for op in ops} == {1500}
    assert sum(op["dur"] for op in ops) == Decimal("0.075")


def test_a_loop_holds_its_body_but_a_kernel_holds_no_other_stream(exported):
    space = Space()
    space.tpu().op("while", 0, 50, text="(s32[]) while((s32[]) %t)")
    space.tpu().op("body", 10, 10)
    for op, start, length, stream in (("a", 0, 50, 1), ("b", 10, 10, 2), ("c", 40, 20, 2)):
        space.gpu(1).kernel(op, start, length, stream)
    tracks = exported(load(space))[1]
    ops = [[e["name"] for e in events] for (_, name), events in tracks.items() if "Ops" in name]
    assert ops == [["while", "body"], ["a"], ["b", "c"]]


def test_hosts_share_one_clock(exported):
    late = job((1,), "worker-1", START_NS + 5000)
    late.host().span("next_batch", -7.5, 3)
    late.host().step(0, 0, 90)
    tracks = exported(load(job(), late))[1]
    assert tracks["core 1 (TPU v3, worker-1)", "Ops"][0]["ts"] == 5
    assert spans(tracks["host worker-1", "python"])[0] == ("next_batch", Decimal("-2.5"), 3)


def test_filters_apply_and_are_stated_with_the_findings(exported):
    trace = load(job((0, 1), groups="{{0,1,2}}")).select(module="mlp", core=0, step=2)
    about, tracks = exported(trace)
    assert spans(tracks[CORE_0, "Ops"]) == [("fusion.2", 220, 40)]
    assert spans(tracks[CORE_0, "Steps"]) == [("step 2", 200, 80)]
    assert about["filter"] == "module mlp; core 0; step 2"
    assert {process for process, _ in tracks} == {CORE_0, "xtrace findings: missing-cores"}
    (mark,) = tracks["xtrace findings: missing-cores", "error: missing-cores"]
    assert mark["args"] == about["findings"][0] == trace.rows("findings").records()[0]


def test_names_stay_text(exported):
    space = Space()
    space.tpu().op(HOSTILE, 0, 10, "é\\/add:")
    (op,) = exported(load(space))[1][CORE_0, "Ops"]
    assert (op["name"], op["args"]["module"]) == (HOSTILE, "é\\")


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 12), st.booleans()), max_size=25))
def test_lanes_equal_those_of_the_plain_loop(drawn):
    rows = np.array(sorted(drawn, key=lambda span: (span[0], -span[1])), np.int64).reshape(-1, 3)
    start, end, holds = rows[:, 0], rows[:, 0] + rows[:, 1], rows[:, 2].astype(bool)
    lane = lane_numbers(start, end, holds)
    assert lane.tolist() == first_fit(start.tolist(), end.tolist(), holds.tolist())
    straddles = (start[:, None] < start) & (start < end[:, None]) & (end[:, None] < end)
    assert not (straddles & (lane[:, None] == lane)).any()


def first_fit(starts, ends, holding):
    """The packing, a span at a time."""
    stacks = []  # of each lane, the spans that are open
    found = []
    for start, end, holds in zip(starts, ends, holding, strict=True):
        lane = 0
        for stack in stacks:
            while stack and stack[-1][0] <= start:
                stack.pop()
            if not stack or (end <= stack[-1][0] and (stack[-1][1] or start == end)):
                break
            lane += 1
        else:
            stacks.append([])
        stacks[lane].append((end, holds))
        found.append(lane)
    return found
