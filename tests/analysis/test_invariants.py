import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xtrace
from builders import job, load
from xspace_builder import Space
from xtrace.base.arrays import distinct

NAMES = [
    "",
    "jit(f)/a/add",
    "jit(f)/jvp(a)/b/add",
    "jit(f)/transpose(jvp(a))/b/c/add",
    "jit(f)/d/add",
]
# A tree of ops: a name, the gap before it, its own time, and the ops inside it.
TREES = st.recursive(
    st.tuples(st.sampled_from(NAMES), st.integers(0, 9), st.integers(0, 9), st.just([])),
    lambda inner: st.tuples(
        st.sampled_from(NAMES), st.integers(0, 9), st.integers(1, 9), st.lists(inner, max_size=3)
    ),
    max_leaves=8,
)
CORES = st.lists(st.lists(TREES, min_size=1, max_size=4), min_size=1, max_size=2)


def build(cores, backend):
    """Returns the capture and the time that its outermost ops cover."""
    space, covered = Space(), 0

    def place(core, tree, at):
        name, gap, own, children = tree
        start = end = at + gap
        for child in children if backend == "tpu" else ():
            end = place(core, child, end + 1)
        if backend == "tpu":
            space.tpu(core).op(f"op.{NAMES.index(name)}", start, end + own + 1 - start, name)
        else:  # kernels overlap their successors
            space.gpu(core).kernel(f"op.{NAMES.index(name)}", start, 2 * own + 1, name=name)
        return end + own + 1

    for core, trees in enumerate(cores):
        at = 0
        for tree in trees:
            end = place(core, tree, at)
            covered += end - at - tree[1] + (tree[2] if backend == "gpu" else 0)
            if backend == "tpu":
                space.tpu(core).launch(at + tree[1], end - at - tree[1])
            at = end
    return space, covered


@given(CORES, st.sampled_from(["tpu", "gpu"]))
def test_time_is_conserved(cores, backend):
    space, covered = build(cores, backend)
    trace = load(space)
    modules, events, table = trace.modules(), trace.events(), trace.cores()
    top = modules[modules.depth == 0]
    phases = top[["forward_us", "backward_us", "recompute_us", "other_us"]].to_numpy().sum()
    sums = [
        trace.ops().self_us.sum(),
        modules.self_us.sum(),
        top.total_us.sum(),
        phases,
        events.self_us.sum(),
    ]
    assert sums == pytest.approx([covered] * 5)
    assert top.share.sum() == pytest.approx(1)
    window = events.groupby("core").end_us.max() - events.groupby("core").start_us.min()
    assert (table.busy_us + table.idle_us).tolist() == pytest.approx(window.tolist())
    assert trace.idle().idle_us.sum() == pytest.approx(table.idle_us.sum())


@given(CORES, st.sampled_from(["tpu", "gpu"]))
def test_tracks_nest_and_never_overlap(cores, backend):
    tracks = load(build(cores, backend)[0]).tracks()
    tracks["end_us"] = tracks.start_us + tracks.duration_us
    for (core, depth), spans in tracks.groupby(["core", "depth"]):
        assert (spans.start_us.to_numpy()[1:] >= spans.end_us.to_numpy()[:-1]).all()
        above = tracks[(tracks.core == core) & (tracks.depth == depth - 1)]
        for span in spans.itertuples() if depth else ():
            holders = above[(above.start_us <= span.start_us) & (above.end_us >= span.end_us)]
            assert span.module.rpartition("/")[0] in holders.module.tolist()


def test_picoseconds_survive_late_in_a_long_capture():
    space = Space()
    event = space.tpu().event("XLA Ops", "late", 0, 0)
    event.offset_ps, event.duration_ps = 10**17 + 1, 3
    assert load(space).ops().self_us.tolist() == [3e-6]


def test_nothing_is_written_beside_the_input(tmp_path):
    path = job().write(tmp_path / "host.xplane.pb")
    trace = xtrace.load(tmp_path)
    for name in xtrace.TABLES:
        trace.table(name)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", xtrace.TABLES)
def test_tables_have_their_declared_columns_even_when_empty(name):
    host_only = Space()
    host_only.host().step(0, 0, 10)
    declared = [column.name for column in xtrace.TABLES[name].columns]
    full = load(job([0, 1], groups="{{0,1}}"))
    for trace in (full, load(host_only), full.select(core=99), full.select(module="none", step=1)):
        table = trace.table(name)
        assert table.columns.tolist() == declared
        assert all(table[c].dtype == np.float64 for c in declared if c.endswith("_us"))


def test_changing_a_table_does_not_change_the_trace():
    trace = load(job())
    for name in ("modules", "steps", "ops"):
        table, before = trace.table(name), trace.table(name)
        table.iloc[0, table.columns.get_loc(table.filter(like="_us").columns[0])] = -1
        assert trace.table(name).equals(before)


def test_a_rescan_refuses_a_changed_file(tmp_path):
    path = job().write(tmp_path / "host.xplane.pb")
    trace = xtrace.load(path)
    job(steps=5).write(path)
    assert trace.modules().total_us[0] == 240
    with pytest.raises(xtrace.XtraceError, match=r"host\.xplane\.pb: the file has changed"):
        trace.events()


@given(CORES, st.sampled_from(["tpu", "gpu"]))
def test_a_step_adds_up(cores, backend):
    space = build([trees * 3 for trees in cores], backend)[0]
    summary = load(space).summary()
    step, split = summary.step, summary.split
    if step and step.has_period:
        assert step.compute_us + step.communication_us + step.idle_us == pytest.approx(step.mean_us)
    busy = split.compute_us + split.communication_us
    assert summary.op_time_us - summary.overlap_us == pytest.approx(busy, rel=0.01)


def test_hours_on_hundreds_of_cores_do_not_overflow():
    space, hour = Space(), 3600e6
    for core in map(space.tpu, range(256)):
        for at in range(11):
            core.launch(at * hour, hour)
            core.op("fusion.1", at * hour, hour, "jit(f)/Net/add:")
    trace = load(space)
    totals = [trace.modules().total_us[0], trace.ops().self_us[0], trace.programs().total_us[0]]
    assert totals == [256 * 11 * hour] * 3
    assert (trace.modules().share[0], trace.summary().step.mean_us) == (1, hour)


@pytest.mark.parametrize("is_compiled", [True, False])
def test_distinct_rows_are_numbered_in_order_of_appearance(monkeypatch, is_compiled):
    monkeypatch.setenv("XTRACE_NO_NATIVE", "" if is_compiled else "1")
    columns = np.random.default_rng(0).integers(-150, 150, (2, 60_000)) << 40
    numbers = {}
    expected = [
        numbers.setdefault(row, len(numbers)) for row in zip(*columns.tolist(), strict=True)
    ]
    codes, first = distinct(*columns)
    assert codes.tolist() == expected
    assert first.tolist() == np.unique(expected, return_index=True)[1].tolist()


def test_a_rescan_refuses_a_file_that_changed_under_its_old_size_and_time(tmp_path):
    path = job().write(tmp_path / "host.xplane.pb")
    trace, before = xtrace.load(path), path.stat()
    job(mlp=41).write(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    with pytest.raises(xtrace.XtraceError, match="the file has changed"):
        trace.events()
