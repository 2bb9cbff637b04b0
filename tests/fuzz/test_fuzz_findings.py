"""Inputs that once failed. Those that need a memory cap are in `test_input_limits.py`."""

import gzip

from fuzz_seeds import ALL_REDUCE, XSPACES, plane

import xtrace


def test_a_capture_gzipped_twice_loads():
    twice = xtrace.load(gzip.compress(gzip.compress(XSPACES["tpu"])))
    assert twice.ops().equals(xtrace.load(XSPACES["tpu"]).ops())


def test_planes_with_one_name_keep_their_own_events():
    planes = (plane("/device:TPU:0", {"XLA Ops": [("add", 0, length, {})]}) for length in (5, 7))
    trace = xtrace.load(b"".join(planes))
    assert trace.events().duration_us.tolist() == [5, 7]
    assert trace.select(core=1).events().duration_us.tolist() == [7]


def test_a_collective_with_the_name_of_another_op():
    planes = (
        plane(f"/device:TPU:{core}", {"XLA Ops": [(text, 0, 5, {})]}, {text: {"symbol_id": core}})
        for core, text in enumerate(("%all-reduce.1 = f32[] add()", ALL_REDUCE))
    )
    assert xtrace.load(b"".join(planes)).collectives().exposed_us.tolist() == [5]
