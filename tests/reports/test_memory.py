"""Memory, on a program whose answers are worked out by hand."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import xtrace
from builders import column, job, load
from memory_kit import EVENTS, HIDDEN, KIB, PEAK, SCALED, SCORES, SLOPE, program, run_of
from xtrace.base.byte_sizes import parse_size, size_text
from xtrace.hlo.assignment import ALLOC, FREE, SHARE_WITH
from xtrace.hlo.program import Program


def test_each_buffer_at_the_peak_has_its_module_kind_and_padding():
    table = load(run_of(program())).buffers()
    found = {row.op: (row.module, row.kind, row.bytes // KIB) for row in table.itertuples()}
    assert found == {
        "scaled": ("Net/attn", "activation", 256),
        "hidden": ("Net/mlp", "activation", 64),
        "x": ("(unscoped)", "input", 64),
        "slope": ("Net/mlp", "gradient", 32),
        "w": ("Net/mlp", "parameter", 4),
        "m": ("Net/mlp", "optimizer-state", 4),
        "updated": ("Net/mlp", "output", 4),
    }
    padding = column(table, "op", "padding_bytes")
    assert padding["x"] == sum(padding.values()) == 48 * KIB


def test_one_peak_on_every_surface(cli, tmp_path):
    path = run_of(program()).write(tmp_path / "w.xplane.pb")
    trace = xtrace.load(path)
    report = json.loads(cli("memory", path, "--format", "json").stdout)
    summary = json.loads(cli("summarize", path, "--format", "json").stdout)
    assert report["peak_bytes"] == summary["peak_bytes"] == PEAK
    assert trace.programs().peak_bytes[0] == trace.memory().self_bytes.sum() == PEAK
    assert trace.programs().allocated_bytes[0] == report["allocated_bytes"] == 432 * KIB
    assert report["modules"] == trace.rows("memory").records()
    assert report["buffers"] == trace.rows("buffers").records()
    assert "Memory 428 KiB per device" in cli("summarize", path).stdout
    for style in ("text", "markdown"):
        assert "Net/attn holds 256 KiB of 428 KiB" in cli("memory", path, "--format", style).stdout
    assert f"Net/attn,1,{256 * KIB}" in cli("memory", path, "--format", "csv").stdout
    assert "does not fit, and needs 32 KiB" in cli("memory", path, "--capacity", "400KiB").stdout
    assert cli("memory", path, "--capacity", "lots").exit_code == 2
    assert "has nothing in space 9" in cli("memory", path, "--space", "9").stderr


def test_the_schedule_adds_up_at_every_point():
    report = load(run_of(program())).memory_report()
    for by in ("module", "kind"):
        schedule = report.schedule(by)
        assert (schedule.live_bytes // KIB).tolist() == [140, 396, 396, 428]
        assert (sum(layer.bytes for layer in schedule.layers) == schedule.live_bytes).all()
    assert [report.at(point).op for point in range(4)] == ["hidden", "scores", "scaled", "slope"]
    assert column(report.at(1).buffers.to_pandas(), "op", "kind")["scores"] == "temporary"
    with pytest.raises(xtrace.XtraceError, match="from 0 to 3"):
        report.at(4)


def test_filters_choose_buffers_and_leave_the_peak():
    trace = load(run_of(program())).select(module="mlp", phase="backward")
    assert trace.buffers().op.tolist() == ["slope"]
    assert trace.memory_report().peak_bytes == PEAK
    assert "No program with HLO passes" in trace.select(program="other").memory_report().why_empty


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        ([(ALLOC, HIDDEN), (FREE, SCORES)], "frees buffer 4"),
        ([(ALLOC, HIDDEN), (FREE, HIDDEN), (FREE, HIDDEN)], "frees buffer 3"),
        ([(ALLOC, HIDDEN), (ALLOC, HIDDEN)], "allocates buffer 3 while"),
        ([(ALLOC, HIDDEN), (ALLOC, 99)], "does not define"),
        ([(ALLOC, 99)], "lies in no allocation"),
        ([(SHARE_WITH, SCALED, SCORES)], "shares buffer 4 before"),
        ([(ALLOC, SCORES), (ALLOC, SCALED)], "more bytes live than it allocates"),
    ],
)
def test_a_heap_trace_that_contradicts_itself_gives_a_note_and_no_figure(events, fault):
    trace = load(run_of(program(events)))
    report = trace.memory_report()
    assert [(note.code, fault in note.message) for note in report.notes] == [
        ("bad-buffer-assignment", True)
    ]
    assert report.record()["peak_bytes"] is trace.summary().record()["peak_bytes"] is None
    assert trace.memory().empty and trace.programs().peak_bytes.isna().all()


_KEYS = st.sampled_from([HIDDEN, SCORES, SCALED, SLOPE])


@given(
    st.lists(st.tuples(st.integers(0, 7), st.tuples(st.integers(0, 2), _KEYS, _KEYS)), max_size=2)
)
def test_a_changed_heap_trace_conserves_bytes_or_is_refused(changes):
    events = list(EVENTS)
    for position, event in changes:
        events[position] = event
    report = xtrace.load(program(events)).memory_report()
    assert (report.peak is None) == bool(report.why_empty)
    for point in range(report.points):
        moment = report.at(point)
        assert moment.modules["self_bytes"].sum() == moment.live_bytes <= report.peak_bytes


def test_without_a_buffer_assignment_it_says_why(cli, tmp_path):
    without = run_of(program(with_assignment=False))
    for space, why in ((job(), "holds no HLO"), (without, "has no buffer assignment")):
        result = cli("memory", space.write(tmp_path / "w.xplane.pb"))
        assert result.exit_code == 0
        assert why in " ".join(result.stdout.split()) and "--xla_dump_to" in result.stdout


def test_a_cut_off_capture_blames_the_cut_for_its_missing_programs(cli, tmp_path):
    path = job(cores=(0, 1)).write(tmp_path / "w.xplane.pb")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert "because the capture is damaged" in " ".join(cli("memory", path).stdout.split())


@pytest.mark.parametrize("path", ["programs/v5e-fsdp", "captures/jax-dist2"])
def test_a_reducers_scalars_make_no_module_of_their_own(corpus, path):
    trace = xtrace.load(corpus / path)
    assert set(trace.memory().module) <= set(trace.modules().module)


def test_the_devices_peak_stands_beside_the_programs():
    space = run_of(program(), cores=2)
    for core, allocated in ((0, 100), (0, 200), (1, 150), (0, 50)):
        space.host().span(
            "MemoryAllocation",
            allocated,
            0,
            index_on_host=core,
            bytes_allocated=allocated * KIB,
            bytes_reserved=400 * KIB,
            bytes_available=(600 - allocated) * KIB,
        )
    trace = load(space)
    table = trace.device_memory()[["peak_bytes", "capacity_bytes", "other_bytes"]] // KIB
    assert table.to_numpy().tolist() == [[600, 1000, 172], [550, 1000, 122]]
    facts = dict(trace.memory_report().facts)
    assert "43% of its 1000 KiB" in facts["Peak"] and "172 KiB more" in facts["Device"]


def test_memory_needs_no_file_after_loading(tmp_path):
    path = run_of(program()).write(tmp_path / "w.xplane.pb")
    trace = xtrace.load(path)
    path.unlink()
    assert trace.summary().peak.peak_bytes == trace.programs().peak_bytes[0] == PEAK
    assert trace.buffers()["bytes"].sum() == PEAK


def test_diff_gives_the_change_of_the_peak_by_module(cli, tmp_path):
    old = run_of(program()).write(tmp_path / "old" / "w.xplane.pb")
    new = run_of(program(scores=768)).write(tmp_path / "new" / "w.xplane.pb")
    memory = json.loads(cli("diff", old, new, "--format", "json", "--report").stdout)["memory"]
    own = {row["module"]: row["self_delta_bytes"] for row in memory["modules"]}
    assert own["Net/attn"] == sum(own.values()) == memory["delta_bytes"] == 512 * KIB
    for style in ("text", "markdown"):
        assert "428 KiB to 940 KiB, +512 KiB" in cli("diff", old, new, "--format", style).stdout


def test_exports_hold_the_tables_and_the_figure(tmp_path):
    trace = load(run_of(program(attn="<b>attn")))
    xtrace.export(trace, "csv", tmp_path / "tables")
    assert "optimizer-state" in (tmp_path / "tables" / "buffers.csv").read_text("utf-8")
    xtrace.export(trace, "html", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Live bytes along the schedule" in page and "<b>attn" not in page
    areas = [area for area in xtrace.plots.memory(trace, by="kind").data if area.stackgroup]
    assert sum(area.y[3] for area in areas) == PEAK / KIB


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (0, "0 B"),
        (1023, "1023 B"),
        (1152, "1.13 KiB"),
        (36242992128, "33.75 GiB"),
        (-2048, "-2 KiB"),
    ],
)
def test_sizes_as_text(size, text):
    assert size_text(size) == text


def test_sizes_from_text():
    sizes = map(parse_size, ("16G", "16 GiB", "80GB", "1.5k", "12"))
    assert list(sizes) == [2**34, 2**34, 80 * 10**9, 1536, 12]


def test_the_quick_report_looks_up_no_op_by_name(monkeypatch):
    monkeypatch.delattr(Program, "instruction")
    monkeypatch.setattr("xtrace.api.loading._LEAST_QUICK_BYTES", 0)
    capture = run_of(program(attn="decoded_by_no_other_test")).to_bytes()
    assert xtrace.memory_report(capture).peak_bytes == PEAK
