"""Continuous profiles: records that join into one capture."""

import gzip
import json
import shutil
from collections import Counter
from random import Random

import pytest

import xtrace
from builders import add_steps, codes, column, finding, load
from riegeli_writer import BROTLI, PLAIN, ZSTD, chunk, header, in_blocks, riegeli
from xspace_builder import START_NS, Space, instruction
from xtrace.base import limits
from xtrace.exports.protobuf_fields import nested
from xtrace.inputs import readers
from xtrace.inputs.sources.listing import local_blob

ATTENTION, MLP = "jit(step)/Net/attn/dot_general:", "jit(step)/Net/mlp/dot_general:"
# An unknown field that does not compress, and so carries its chunk over two block headers.
BALLAST = b"".join(nested(9, [Random(0).randbytes(140_000)]))


def add_step(core, step):
    """Odd steps run the ops in the other order, so that records number their kinds differently."""
    ops = [("fusion.1", 20, ATTENTION), ("fusion.2", 40, MLP)]
    at = 100 * step
    core.launch(at, 60, run_id=step)
    for op, duration, name in ops[::-1] if step % 2 else ops:
        core.op(op, at, duration, name)
        at += duration


def record(*steps):
    space = Space()
    core = space.tpu(0, 3)
    for step in steps:
        add_step(core, step)
    return space.to_bytes()


def attention_us(trace):
    return column(trace.modules(), "module", "self_us")["Net/attn"]


@pytest.mark.parametrize(("codec", "fallback"), [(BROTLI, ""), (ZSTD, ""), (PLAIN, "1")])
def test_records_give_what_one_xspace_gives(codec, fallback, monkeypatch):
    if fallback:
        monkeypatch.setenv("XTRACE_NO_NATIVE", fallback)
    file = riegeli([record(0), record(1) + BALLAST, b""], [record(2, 3)], codec=codec)
    joined, whole = xtrace.load(gzip.compress(file, 1)), xtrace.load(record(0, 1, 2, 3))
    assert attention_us(joined) == 80
    for table in ("ops", "steps", "events"):
        assert joined.table(table).equals(whole.table(table))
    assert joined.cores().core.tolist() == [3]
    assert codes(joined) == codes(whole)


def cpu_records():
    """The program comes last, and each record stores the ops' names under other ids."""
    first, second = Space(), Space()
    first.host().cpu_op("dot.1", 0, 10)
    second.host().cpu_op("add.1", 20, 5)
    second.host().cpu_op("dot.1", 30, 10)
    second.program([instruction("dot.1", ATTENTION), instruction("add.1", MLP)])
    return riegeli([first.to_bytes()], [second.to_bytes()])


def test_text_and_programs_are_found_across_records_and_exported(tmp_path):
    trace = xtrace.load(cpu_records())
    assert column(trace.ops(), "op", "self_us") == {"dot.1": 20, "add.1": 5}
    assert attention_us(trace) == 20
    xtrace.export(trace, "xplane", tmp_path / "out")
    assert attention_us(xtrace.load(tmp_path / "out")) == 20


def test_equal_ops_of_two_programs_stay_apart():
    spaces = [Space(), Space()]
    for program_id, (space, name) in enumerate(zip(spaces, (ATTENTION, MLP), strict=True), 1):
        space.tpu(0).op("fusion.1", 100 * program_id, 20, name, program=program_id)
    assert attention_us(xtrace.load(riegeli([space.to_bytes() for space in spaces]))) == 20


def test_an_appended_session_counts_from_its_own_start():
    early, late, whole = Space(), Space(start_ns=START_NS + 400_000), Space()
    add_steps(early.tpu(0))
    add_steps(late.tpu(0))
    add_steps(whole.tpu(0), steps=8)
    trace = xtrace.load(riegeli([early.to_bytes()]) + riegeli([late.to_bytes()]))
    assert trace.events().start_us.tolist() == load(whole).events().start_us.tolist()
    assert "damaged-capture" not in codes(trace)


CHUNKS = [chunk([record(0)]), chunk([record(1), record(2) + BALLAST]), chunk([record(3)])]
FILE = in_blocks(CHUNKS)
SECOND_CHUNK = 64 + len(CHUNKS[0])


@pytest.mark.parametrize(
    ("length", "steps"), [(SECOND_CHUNK, 1), (SECOND_CHUNK + 9, 1), (1 << 17, 2), (-1, 4)]
)
def test_a_cut_file_gives_its_whole_records(length, steps):
    trace = xtrace.load(FILE[:length])
    assert attention_us(trace) == 20 * steps
    assert "still being written" in finding(trace, "damaged-capture").message


@pytest.mark.parametrize("offset", [14, 24, 32, 40])  # its size, type, unpacked size and codec
def test_the_chunks_after_a_damaged_one_are_read(offset):
    file = bytearray(FILE)
    file[SECOND_CHUNK + offset] ^= 1
    trace = xtrace.load(bytes(file))
    assert trace.events().start_us.tolist() == [0, 20, 300, 340]
    assert f"{SECOND_CHUNK:,}" in finding(trace, "damaged-capture").message


def test_a_file_that_grows_is_seen_as_it_was_loaded(tmp_path):
    path = tmp_path / "host.xplane.riegeli"
    path.write_bytes(FILE[:100_000])
    trace = xtrace.load(path)
    with path.open("ab") as file:
        file.write(FILE[100_000:])
    assert len(trace.events()) == 4
    assert len(xtrace.load(path).events()) == 8


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: FILE[:200], "without one whole record; it is cut off"),
        (lambda: in_blocks([header(b"t", 0, 1)]), "transposed"),
        (lambda: in_blocks([header(b"r", 0, 1, 1 << 30)]), "past the limit"),
        (lambda: riegeli([b""] * (limits.MAX_RIEGELI_RECORDS + 1)), "50,000 Riegeli records"),
        (lambda: riegeli([b"\n\0" * 9000] * 30), "200,000 planes"),
    ],
)
def test_what_cannot_be_read_is_refused(make, cause):
    with pytest.raises(xtrace.XtraceError, match=cause):
        xtrace.load(make())


def test_a_real_file_has_the_events_that_xprof_shows(corpus, tmp_path):
    convert = pytest.importorskip("xprof.convert.raw_to_tool_data")
    path = shutil.copy(corpus / "captures/jax-riegeli/host.xplane.riegeli", tmp_path)
    shown, _ = convert.xspace_to_tool_data([path], "trace_viewer", {"use_saved_result": False})
    theirs = Counter(
        (event["name"], round(event["ts"] * 1e6), round(event["dur"] * 1e6))
        for event in json.loads(shown)["traceEvents"]
        if event.get("ph") == "X"
    )
    ours = Counter()
    for plane in readers.read(local_blob(path))[0].planes:
        for events in map(plane.events, plane.lines):
            durations = events.duration.clip(1).tolist()  # XProf draws no event shorter than 1 ps
            names = plane.labels(events.kind)
            ours.update(zip(names, events.start.tolist(), durations, strict=True))
    rewritten = ("train", "ThreadpoolListener::")  # XProf numbers steps, and pairs these markers
    assert all(name.startswith(rewritten) for name, _, _ in (ours - theirs) + (theirs - ours))
    assert (ours.total(), (ours & theirs).total()) == (473, 393)
    assert "enable_continuous_profiling" in finding(xtrace.load(path), "no-scopes").remedy
