"""Perfetto's protobuf, as the real trace processor reads it."""

import subprocess
import sys
from pathlib import Path

import pytest
from export_checks import HOSTILE, read_perfetto
from trace_processor import query

import xtrace
from builders import job, load
from xspace_builder import START_NS, Space

SLICES = """
select json_array(p.name, t.name, s.name, ts, dur, extract_arg(s.arg_set_id, 'debug.module'), depth)
from slice s join thread_track k on s.track_id = k.id join thread t using (utid)
join process p using (upid)
"""
FAULTS = "select json_quote(name) from stats where value and severity != 'info'"


def awkward_trace():
    """A loop around ops, ops side by side, one without length, a second host and a SparseCore."""
    first, second = job((0,)), Space("worker-1", START_NS + 7000)
    core = second.tpu(0, 1)
    core.op("while.1", 0, 50, "jit(f)/loop/while:")
    core.op("fusion.1", 0, 20, f"jit(f)/{HOSTILE}/add:")
    core.op("bitcast.1", 20, 0)
    core.op("fusion.2", 20, 30)
    core.op("copy.1", 40, 30)
    second.host().step(0, 0, 90)
    sparse = first.plane("/device:TPU:0 SparseCore 1")
    for start in (5, 105):
        sparse.event(
            "Sparse Core Ops", sparse.kind("gather.1", tf_op="jit(f)/embed/gather:"), start, 30
        )
    return load(first, second, expect_cores=4)


def test_it_holds_what_the_json_holds_and_the_sparse_cores(tmp_path):
    trace = awkward_trace()
    _, tracks = read_perfetto(xtrace.export(trace, "perfetto", tmp_path / "t.json"))
    expected = [
        [*place, e["name"], e["ts"] * 1000, e.get("dur", 0) * 1000, e["args"].get("module")]
        for place, events in tracks.items()
        for e in events
        if not e["name"].startswith("SparseCores are not")
    ]
    sparse = "core 0 SparseCore 1 (worker-0)"
    expected += [[sparse, "Ops", "gather.1", at, 30_000, "embed"] for at in (5000, 105_000)]
    slices, faults = query(xtrace.export(trace, "perfetto", tmp_path / "t.pftrace"), SLICES, FAULTS)
    assert faults == []
    assert sorted(row[:-1] for row in slices) == sorted(expected)
    depths = {row[2]: row[-1] for row in slices if row[0].startswith("core 1") and "Ops" in row[1]}
    # An instant lies inside what begins at the same moment.
    assert depths == {"while.1": 0, "fusion.1": 1, "bitcast.1": 2, "fusion.2": 1, "copy.1": 0}


def test_filters_reach_the_sparse_cores_and_early_times_are_shifted(tmp_path):
    space = job(first=-10)
    sparse = space.plane("/device:TPU:0 SparseCore 0")
    for start in (-5, 95):
        sparse.event("Sparse Core Ops", "gather.1", start, 30)
    path = xtrace.export(load(space).select(step=0), "perfetto", tmp_path / "t.pftrace")
    (slices,) = query(path, SLICES)
    ops = sorted(row[2:4] for row in slices if row[1] == "Ops")
    assert ops == [["fusion.1", 0], ["fusion.2", 20_000], ["gather.1", 5000]]


def test_it_is_a_tenth_of_the_json_and_known_as_an_export(tmp_path):
    trace = load(job(steps=500))
    json, packed = (xtrace.export(trace, "perfetto", tmp_path / n) for n in ("t.json", "t.pftrace"))
    assert packed.stat().st_size < json.stat().st_size / 10
    with pytest.raises(xtrace.XtraceError, match="Perfetto export of xtrace"):
        xtrace.load(packed)
    before = packed.read_bytes()
    assert xtrace.export(trace, "perfetto", packed, force=True).read_bytes() == before


def test_the_descriptor_set_matches_the_proto_file(tmp_path):
    pytest.importorskip("grpc_tools")
    root, built = Path(__file__).parents[2], tmp_path / "perfetto.binpb"
    options = ["-Iproto/perfetto", f"--descriptor_set_out={built}", "perfetto_trace.proto"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options], cwd=root, check=True)
    assert built.read_bytes() == (root / "xtrace/exports/perfetto.binpb").read_bytes()
