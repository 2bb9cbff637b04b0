"""Packing a pod's tables, and sharing them between its hosts, loses nothing."""

import gzip
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xtrace
from builders import job
from xtrace.base.packed import PackedColumn
from xtrace.hlo.identity import ProgramKey
from xtrace.inputs import readers
from xtrace.store import reading
from xtrace.store.backends.model import Op
from xtrace.store.merge.programs import programs_of
from xtrace.store.reduce.op_table import OpsBeyond, OpTable

OPS = st.lists(
    st.builds(
        lambda *key, **facts: Op(*key, **facts),
        st.sampled_from([ProgramKey("f", 1), ProgramKey("f", 2)]),
        st.sampled_from("abc"),
        module=st.sampled_from("xy"),
        flops=st.sampled_from([None, 0.0, 1.0]),
        is_copy=st.booleans(),
    )
)


@given(st.lists(st.integers(-(2**63), 2**63 - 1)), st.booleans(), st.integers(1, 300))
def test_a_packed_column_comes_back_whole(values, is_sorted, repeats):
    for dtype in (np.int64, np.int32):
        column = np.tile(np.array(values, np.int64).astype(dtype), repeats)
        column = np.sort(column) if is_sorted else column
        found = pickle.loads(pickle.dumps(PackedColumn(column, {}))).unpacked()
        assert (found.dtype, found.tolist()) == (dtype, column.tolist())


def test_only_the_bytes_that_vary_take_room():
    steps, ops = 2000, 28
    op = np.tile(np.arange(ops), steps)
    time = op * 2**24 + np.random.default_rng(0).integers(0, 2**16, len(op))
    known = {}
    columns = [PackedColumn(column, known) for column in (op, time, time.copy())]
    assert len(pickle.dumps(columns)) < 2.1 * len(op)


@given(OPS, OPS)
def test_ops_told_by_their_difference_from_others_come_back_whole(ops, others):
    table, base = OpTable.of(ops), OpTable.of(others)
    beyond = OpsBeyond.of(table, base)
    assert beyond.table(base).equals(table)
    assert len(beyond.new) == sum(op not in others for op in ops)


@pytest.mark.parametrize("order", [list, reversed])
def test_no_table_depends_on_packing_or_on_which_host_is_read_first(tmp_path, monkeypatch, order):
    for host in range(3):
        space = job([2 * host, 2 * host + 1], f"worker-{host}", mlp=30 + host, groups="[1,6]<=[6]")
        space.tpu(0).op(f"only.{host}", 1, 1)
        space.write(tmp_path / f"worker-{host}.xplane.pb")
    with monkeypatch.context() as patch:
        patch.setattr(reading, "_reduce_and_pack", reading.reduce_files)
        patch.setattr(reading, "_sharing", iter)
        plain = xtrace.load(tmp_path)
    sharing = reading._sharing
    monkeypatch.setattr(reading, "_sharing", lambda done: sharing(x for x in order(list(done))))
    monkeypatch.setattr("xtrace.base.packed._SHORTEST_COLUMN", 1)
    packed = xtrace.load(tmp_path)
    assert not packed._view.cores[0].summary.arrivals.time.flags.writeable
    assert repr(packed.summary().record()) == repr(plain.summary().record())
    for selection in ({}, {"step": 1, "core": [1, 2]}):
        for name in xtrace.TABLES:
            tables = (trace.select(**selection).table(name) for trace in (packed, plain))
            pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_json_is_parsed_once_although_advice_reads_its_hlo_text(tmp_path, monkeypatch):
    text = "%copy.1 = f32[8]{0} copy(f32[8]{0} %p)"
    events = [
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "/device:TPU:0"}},
        {"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": "XLA Ops"}},
        {"ph": "X", "pid": 1, "tid": 1, "dur": 5, "name": "copy.1", "args": {"long_name": text}},
    ]
    path = tmp_path / "worker.trace.json.gz"
    path.write_bytes(gzip.compress(json.dumps({"traceEvents": events}).encode()))
    merged = xtrace.load(path)._view.merged
    monkeypatch.delattr(readers, "read")
    assert programs_of(merged).instruction(merged.ops.program[0], "copy.1").opcode == "copy"
