"""JSON events that are only split by the compiled scanner, against decoding every one."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xtrace.base import native
from xtrace.base.errors import UnreadableError
from xtrace.inputs.readers import chrome_json
from xtrace.inputs.readers.event_list import NUMBERS
from xtrace.inputs.readers.model import NAME
from xtrace.inputs.sources.content import Content

pytestmark = pytest.mark.skipif(not native.is_enabled(), reason="the scanner is not compiled")
OPENING = [
    '{"ph":"M","pid":1,"name":"process_name","args":{"name":"/device:TPU:0"}}',
    '{"ph":"X","pid":1,"ts":1,"dur":1}',
]
PLAIN = st.integers(0, 10**20).map(str)
ODD = st.sampled_from(["null", "true", '"x"', "007", '"007"', "-1", "1e3", "1e999", "1-", "[1]"])
TIMES = st.one_of(PLAIN, st.floats(0, 1e9).map(repr), st.floats(0, 9).map("{:.17g}".format), ODD)
INTEGERS = st.one_of(PLAIN, PLAIN.map(json.dumps), ODD)
TEXTS = st.sampled_from(["a", "b", '"ts":1', "\\", '\\"}', "é{["]).map(json.dumps)


def objects(**fields):
    """A key may be absent, or come twice."""
    pairs = st.one_of(*(value.map(f'"{key}": {{}}'.format) for key, value in fields.items()))
    return st.lists(pairs, max_size=4).map(",".join)


ARGUMENTS = objects(
    run_id=INTEGERS,
    step_num=INTEGERS,
    ts=PLAIN,
    long_name=TEXTS,
    inner=PLAIN.map('{{"run_id":{}}}'.format),
    **{"run\\u005fid": PLAIN},
).map("{{{}}}".format)
EVENTS = st.builds(
    '{{"pid":1,"ph":"{}"{}}}'.format,
    st.sampled_from("XXXXCM"),
    objects(ts=TIMES, dur=TIMES, name=TEXTS, tid=PLAIN, args=ARGUMENTS, other=ARGUMENTS).map(
        lambda fields: fields and f",{fields}"
    ),
)


def dump(events, is_native, batch_bytes):
    data = ('{"traceEvents":[' + ",\n".join(OPENING + events) + "]}").encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chrome_json, "_BATCH_BYTES", batch_bytes)
        patch.setattr("xtrace.inputs.readers.json_repeats._SHORTEST_USUAL_EVENT", 4)
        patch.setenv("XTRACE_NO_NATIVE", "" if is_native else "1")
        try:
            capture = chrome_json.read(Content("test", data))
        except UnreadableError as error:
            return str(error)
    (plane,) = capture.planes
    found = [capture.damage, plane.lines, plane.kind_values([NAME], np.arange(plane.kind_count))]
    for own in plane.stored:
        columns = (own.kind, own.start, own.duration, *map(own.stat, NUMBERS))
        found.append([column.tolist() for column in columns])
    return found


@settings(deadline=None)
@given(st.lists(EVENTS, max_size=6), st.sampled_from([1, 100]))
def test_split_events_equal_decoded_ones(events, batch_bytes):
    again = [event.replace("2", "3").replace("5", "50") for event in events]
    listed = events + again + OPENING[1:]
    assert dump(listed, True, batch_bytes) == dump(listed, False, batch_bytes)


def test_an_event_that_comes_again_is_not_decoded_again(monkeypatch):
    event = '{{"ph":"X","pid":1,"ts":{0}.5,"dur":{0},"name":"op","args":{{"run_id":"{0}"}}}}'
    events = list(map(event.format, range(1000)))
    expected, decoded, decode = dump(events, False, 500), [], chrome_json._decode
    monkeypatch.setattr(chrome_json, "_decode", lambda text: decoded.append(text) or decode(text))
    assert dump(events, True, 500) == expected
    assert sum(text.count(b'"op"') for text in decoded) < 20
