"""Reads exports as their viewers do."""

import gzip
import json
import shutil
import tempfile
from collections import defaultdict
from decimal import Decimal

import pandas as pd
import pytest

HOSTILE = "=1+<img src=x onerror=alert(1)>&\"'\x1b[31m"


def tracks_of(events):
    """The slices of each (process, thread), by name."""
    names = {
        (event["pid"], event.get("tid") if event["name"] == "thread_name" else None): event["args"]
        for event in events
        if event.get("name") in ("process_name", "thread_name") and event["ph"] == "M"
    }
    tracks = defaultdict(list)
    for event in events:
        if event.get("ph") in ("X", "i"):
            place = (event["pid"], None), (event["pid"], event["tid"])
            tracks[tuple(names.get(key, {"name": ""})["name"] for key in place)].append(event)
    return dict(tracks)


def read_perfetto(path):
    """Also checks that every thread nests, in whole nanoseconds as Perfetto keeps them."""
    data = path.read_bytes()
    document = json.loads(
        gzip.decompress(data) if path.suffix == ".gz" else data, parse_float=Decimal
    )
    open_ends = defaultdict(list)
    slices = (event for event in document["traceEvents"] if event["ph"] == "X")
    for event in sorted(slices, key=lambda event: event["ts"]):
        assert event["ts"] * 1000 % 1 == event["dur"] * 1000 % 1 == 0 <= event["dur"]
        stack, end = open_ends[event["pid"], event["tid"]], event["ts"] + event["dur"]
        while stack and stack[-1] <= event["ts"]:
            stack.pop()
        assert not stack or end <= stack[-1], f"{event} overlaps another slice"
        stack.append(end)
    return document["metadata"]["xtrace"], tracks_of(document["traceEvents"])


def xprof(logdir, tool):
    converter = pytest.importorskip("xprof.convert.raw_to_tool_data")
    with tempfile.TemporaryDirectory() as scratch:  # XProf writes beside its input
        copies = [
            shutil.copy(file, scratch) for file in logdir.glob("plugins/profile/*/*.xplane.pb")
        ]
        options = {"use_saved_result": False, "trace_viewer_options": {}}
        result, _ = converter.xspace_to_tool_data(copies, tool, options)
    return json.loads(result if isinstance(result, str | bytes) else "".join(result))


def xprof_scopes(logdir):
    """The names on each device's name-scope line."""
    tracks = tracks_of(xprof(logdir, "trace_viewer")["traceEvents"])
    return {
        device: {event["name"] for event in events}
        for (device, line), events in tracks.items()
        if line == "Framework Name Scope"
    }


def xprof_self_time(logdir):
    table = xprof(logdir, "hlo_stats")
    column = [column["id"] for column in table["cols"]].index("total_self_time")
    return sum(row["c"][column]["v"] for row in table["rows"])


def assert_same_times(old, new, op_keys=("program", "op", "module", "phase")):
    pd.testing.assert_frame_equal(old.modules(), new.modules())
    ops = (
        t.ops().groupby(list(op_keys))[["count", "self_us", "total_us"]].sum() for t in (old, new)
    )
    pd.testing.assert_frame_equal(*ops)
