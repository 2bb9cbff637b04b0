"""The compiled kernels against protobuf and numpy."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xtrace
from builders import job, load
from xspace_builder import Ref, Space
from xtrace.base import intervals, native
from xtrace.inputs.readers import xplane
from xtrace.inputs.readers.blocks import Blocks
from xtrace.inputs.readers.model import LABEL, NAME
from xtrace.inputs.sources.content import Content

compiled = pytest.mark.skipif(not native.is_enabled(), reason="the scanner is not compiled")
VALUES = st.one_of(
    st.integers(-(2**63) + 1, 2**64 - 1),
    st.floats(allow_nan=False),
    st.text("aé1", max_size=20),
    st.text("b2", max_size=3).map(Ref),
    st.binary(max_size=4),
)
STATS = st.dictionaries(st.sampled_from(["n", "t", "unasked"]), VALUES)
EVENTS = st.lists(
    st.tuples(st.sampled_from("xy"), st.integers(0, 4), st.integers(-9, 2**40), STATS)
)


def both_ways(read):
    with pytest.MonkeyPatch.context() as patch:
        scanned = read()
        patch.setenv("XTRACE_NO_NATIVE", "1")
        return scanned, read()


def dump(data, keep=None):
    (plane,) = xplane.read(Content("test", data)).planes
    found = [plane.lines, plane.kind_values([NAME, LABEL, "n", "t"], np.arange(plane.kind_count))]
    for line in plane.lines:
        mask = None if keep is None else np.arange(plane.kind_count) % 2 == keep
        events = plane.events(line, ["n"], ["t"], mask)
        found += [column.tolist() for column in (events.kind, events.start, events.duration)]
        found += [events.stat("n").tolist(), list(map(plane.string, events.stat("t").tolist()))]
    return found


@compiled
@given(
    st.lists(STATS, max_size=4),
    EVENTS,
    st.sampled_from([None, 0, 1]),
    st.integers(0, 10**9),
    st.sampled_from([0, 126]),
)
def test_scanner_equals_protobuf(kinds, events, keep, timestamp, unused_ids):
    space = Space(start_ns=None)
    plane = space.plane("/device:X:0")
    for number in range(unused_ids):  # so that ids take one byte or two
        plane.stat_id(f"unused {number}")
        plane.kind(f"unused {number}")
    plane.line("x", timestamp_ns=timestamp)
    for number, stats in enumerate(kinds):
        plane.kind(f"kind {number}", "shown" * (number % 2), **stats)
    for line, kind, time, stats in events:
        event = plane.event(line, kind, 0, 0, **stats)
        event.offset_ps, event.duration_ps = time, abs(time)
    scanned, decoded = both_ways(lambda: dump(space.to_bytes(), keep))
    assert scanned == decoded


@compiled
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20)), min_size=1))
def test_compiled_sweeps_equal_numpy(spans):
    start, duration = np.array(sorted(spans, key=lambda s: (s[0], -s[1]))).T.copy()
    bounds = np.unique([0, len(start) // 2, len(start)])

    def run():
        swept = intervals.sweep(start, duration, bounds, 2)
        parts = (intervals.self_times(start, duration), swept.busy, swept.reach, *swept.gaps)
        return [part.tolist() for part in parts], intervals.extent(start, duration)

    scanned, decoded = both_ways(run)
    assert scanned == decoded
    assert sum(scanned[0][1]) == len({t for s, d in spans for t in range(s, s + d)})


@compiled
@pytest.mark.parametrize("sample", ["built-tpu-8core", "jax-transformer", "torch-annotated"])
def test_tables_are_the_same_without_the_scanner(samples, sample):
    def tables():
        trace = xtrace.load(samples / sample)
        return [trace.table(name) for name in xtrace.TABLES]

    for scanned, decoded in zip(*both_ways(tables), strict=True):
        pd.testing.assert_frame_equal(scanned, decoded)


def test_a_line_longer_than_the_first_guess_of_its_size():
    space = Space()
    core = space.tpu()
    for number in range(40_000):
        core.op("fusion.1", number, 0.5)
    assert load(space).ops()[["count", "self_us"]].values.tolist() == [[40_000, 20_000]]


def test_a_block_is_used_again_only_when_no_part_of_it_is_in_use():
    blocks, shape = Blocks(), (2, 1 << 19)
    part = blocks.empty(shape, np.int64)[1, 5:]
    place = part.ctypes.data
    second = blocks.empty(shape, np.int64)
    assert not np.shares_memory(part, second)
    del part
    assert blocks.empty(shape, np.int64)[1, 5:].ctypes.data == place


@compiled
@pytest.mark.parametrize("sample", ["built-tpu-8core", "jax-transformer", "torch-annotated"])
def test_what_a_block_held_before_changes_no_table(samples, sample, monkeypatch):
    clean = xtrace.load(samples / sample)
    noise = np.random.default_rng(0)
    monkeypatch.setattr(
        Blocks, "empty", lambda _, shape, dtype: noise.integers(1, 9, shape).astype(dtype)
    )
    assert repr(xtrace.load(samples / sample).summary().record()) == repr(clean.summary().record())


def test_text_longer_than_16_megabytes_is_read_whole():
    space = Space(start_ns=None)
    space.plane("/host:metadata").kind("big", t=b"x" * (2**24 + 300))
    assert len(dump(space.to_bytes())[1][3][0]) == 2**24 + 300


def test_unknown_fields_and_invalid_utf8_cost_nothing():
    space = job()
    plane = space.tpu().message
    plane.lines[1].events[0].MergeFromString(b"\xf8\x07\x01\xfd\x07abcd\xfa\x07\x02hi")
    plane.event_metadata[1].value.display_name = b"fusion.\xff"
    assert load(space).ops().op.tolist() == ["fusion.2", "fusion.\ufffd"]


def test_the_descriptor_set_matches_the_proto_files(tmp_path):
    pytest.importorskip("grpc_tools")
    root = Path(__file__).parents[2]
    files = sorted(f"proto/{path.name}" for path in root.glob("proto/*.proto"))
    built = tmp_path / "messages.binpb"
    command = [
        sys.executable,
        "-m",
        "grpc_tools.protoc",
        "-Iproto",
        f"--descriptor_set_out={built}",
    ]
    subprocess.run([*command, *files], cwd=root, check=True)
    assert built.read_bytes() == (root / "xtrace/inputs/readers/messages.binpb").read_bytes()
