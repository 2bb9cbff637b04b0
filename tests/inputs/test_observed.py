"""The plane in which a recording stores what it observed, written here by its documented form."""

import gzip
import json
import struct

import pytest

from builders import job
from xtrace.inputs import readers
from xtrace.inputs.readers.messages import message_class
from xtrace.inputs.readers.observed import CompileReason, Frame
from xtrace.inputs.sources.listing import local_blob

START = 1_700_000_000 * 10**9
LINE = -77


def rows(*numbers):
    return struct.pack(f"<{len(numbers)}q", *numbers)


def stored(**changes):
    tables = {
        "format": 1,
        "frames": [["main", "a.py", 3], ["fetch_rows", "a.py", 9]],
        "stacks": [[0], [0, 1]],
        "threads": [[5, LINE], [6]],
        "compiles": [[START + 4, "step", "shapes", "x was f32[1], now f32[2]", "a.py:4"]],
    }
    stats = {
        "samples": rows(
            *(START + 2, START + 5, 1, 0), *(START, START + 9, 0, 1), *(START, START + 2, 0, 0)
        ),
        "collections": rows(START + 6, START + 8, 2),
        "ticks": rows(START + 1, START + 3),
    }
    for name, value in changes.items():
        (tables if name in tables else stats)[name] = value
    space = message_class("XSpace")()
    space.planes.add(name=b"/host:CPU").lines.add(id=LINE, name=b"python")
    plane = space.planes.add(name=b"xtrace observations")
    for key, (name, value) in enumerate({"tables": json.dumps(tables).encode(), **stats}.items()):
        plane.stat_metadata.add(key=key, value={"id": key, "name": name.encode()})
        plane.stats.add(metadata_id=key, bytes_value=value)
    return job(start_ns=START).to_bytes() + space.SerializeToString()


@pytest.fixture
def read(tmp_path):
    def from_bytes(data):
        path = tmp_path / "host.xplane.pb.gz"
        path.write_bytes(gzip.compress(data))
        return readers.read(local_blob(str(path)))[0]

    return from_bytes


def test_times_are_on_the_captures_clock_and_threads_are_its_lines(read):
    observed = read(stored()).observed
    assert observed.frames[observed.stacks[1][-1]] == Frame("fetch_rows", "a.py", 9)
    assert {name: list(column) for name, column in vars(observed.samples).items()} == {
        "start": [0, 2000],
        "end": [2000, 5000],
        "stack": [0, 1],
        "thread": [LINE, LINE],
    }
    assert [list(column) for column in vars(observed.collections).values()] == [[6000], [8000], [2]]
    assert list(observed.ticks) == [1000, 3000]
    reason = CompileReason(4000, "step", "shapes", "x was f32[1], now f32[2]", "a.py:4")
    assert observed.compiles == [reason]


def test_a_recording_too_short_for_a_sample_has_empty_tables(read):
    observed = read(stored(samples=b"", collections=b"", ticks=b"", threads=[])).observed
    assert (len(observed.samples.start), len(observed.collections.start)) == (0, 0)


def test_other_captures_and_newer_formats_have_none(read):
    for data in (job().to_bytes(), stored(format=2)):
        capture = read(data)
        assert (capture.observed, capture.damage) == (None, [])


@pytest.mark.parametrize(
    "damage",
    [
        {"tables": b"{"},
        {"frames": [[1, 2, 3]]},
        {"stacks": [[0], [2]]},
        {"samples": rows(START, START, -1, 0)},
        {"samples": rows(START, START, 0, 2)},
        {"samples": rows(START, START, 0)},
        {"collections": rows(0, START, 0)},
        {"compiles": [[10**30, "", "", "", ""]]},
    ],
)
def test_damage_is_named_and_costs_nothing_else(read, damage):
    capture = read(stored(**damage))
    assert capture.observed is None
    assert capture.damage == ["plane xtrace observations is left out: its tables are damaged"]
    assert [plane.name for plane in capture.planes] == [p.name for p in read(stored()).planes]
