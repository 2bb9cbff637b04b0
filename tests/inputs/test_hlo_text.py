"""HLO as people have it: text, bare modules, packed, pasted, cut off, and beside a capture."""

import gzip
import json
import lzma

import pytest
from fuzz_programs import ASSIGNMENT, LIVE_RANGES, MODULE

import xtrace
from xtrace.base import limits
from xtrace.hlo.text import modules
from xtrace.inputs.readers import wire

STEM = "module_0007.jit_step.sm_9.0_gpu_after_optimizations"
# Both arguments, the output, and the product while it is gathered.
PEAK = 4096 + 8192 + 8192 + 2048 + 8192 + 4
COLUMNS = ["op", "module", "phase", "kind", "shape", "source"]


def codes(trace):
    return {note.code for note in trace.summary().notes}


def ops(source):
    return xtrace.load(source).ops()[COLUMNS].astype(str).to_numpy().tolist()


@pytest.fixture
def dump(tmp_path):
    folder = tmp_path / "dump"
    folder.mkdir()
    (folder / f"{STEM}.txt").write_text(MODULE)
    (folder / f"{STEM}-buffer-assignment.txt").write_text(ASSIGNMENT)
    (folder / f"{STEM}-live-range.txt").write_text(LIVE_RANGES)
    for other in ("before_optimizations.txt", "0003.simplify.after_cse.before_dce.txt", "0.ptx"):
        (folder / f"module_0007.jit_step.{other}").write_text("never read")
    return folder


def test_a_module_has_its_ops_names_and_collectives():
    trace = xtrace.load(MODULE)
    listed = trace.ops().set_index("op")
    assert tuple(listed.loc["product", ["module", "kind", "source", "flops"]]) == (
        *("mlp", "matmul", "/model/net.py:12", 2 * 16 * 64 * 32),
    )
    assert listed.loc["kernel", "module"] == "café/Chunked"
    (gather,) = trace.collectives().itertuples()
    assert (gather.kind, gather.bytes, gather.group_size) == ("all-gather", 2048, 4)


def stamped(text):
    lines = enumerate(text.splitlines(keepends=True), 95)
    return "".join(f"I0301 12:00:{n}.5 {n:>4} dump.cc:9] {line}" for n, line in lines)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("%", "").replace("\n}\n", "\n} // done\n").encode(),
        lambda text: text.replace(", metadata=", ",\n      metadata=").encode(),
        lambda text: text.replace(
            "(%x, %w)", "(f32[16,64]{1,0:T(8,128)} %x, f32[64,32] %w)"
        ).encode(),
        lambda text: f"It is slow:\n\n```hlo\n{text}```\nconfig {{\n".encode(),
        lambda text: (
            "compiling HloModule jit_step\n" + "step 1\n" * 9000 + text + "done"
        ).encode(),
        lambda text: stamped(text).encode(),
        lambda text: repr(text).encode(),
        lambda text: (text.replace(", is_scheduled=true", "") + text).encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: lzma.compress(text.encode()),
        lambda text: modules.read(text.encode())[0].SerializeToString(),
        lambda text: lzma.compress(
            wire.nested(1, modules.read(text.encode())[0].SerializeToString())
        ),
    ],
)
def test_how_it_was_saved_changes_nothing(tmp_path, save):
    (tmp_path / "anything").write_bytes(save(MODULE))
    assert ops(tmp_path / "anything") == ops(MODULE)


def test_standard_input_and_a_folder_of_loose_text(cli, tmp_path):
    record = json.loads(cli("memory", "-", "--format", "json", input=MODULE).stdout)
    # Unlike in the dump, the product borrows the output's memory.
    assert (record["peak_bytes"], record["is_estimate"]) == (PEAK - 2048, True)
    assert "estimated from the schedule" in cli("memory", "-", input=MODULE).stdout
    assert "nothing came in" in cli("summarize", "-", input="").stderr
    (tmp_path / "pasted.txt").write_text(MODULE)
    assert ops(tmp_path) == ops(MODULE) and "estimated-memory" in codes(xtrace.load(tmp_path))


def test_a_dump_has_the_compilers_own_memory(dump):
    for source in (dump, dump / f"{STEM}.txt"):
        memory = xtrace.load(source).memory_report()
        assert (memory.program, memory.is_estimate) == ("jit_step(7)", False)
        assert (memory.peak_bytes, memory.allocated_bytes) == (PEAK, PEAK + 256)
    # Old dumps have one file, and without ranges the schedule tells.
    (dump / f"{STEM}-live-range.txt").unlink()
    for stated in (
        f"{ASSIGNMENT}\nUsed values:\n{LIVE_RANGES}",
        ASSIGNMENT.replace("gather.5", "gather-start.work"),
    ):
        (dump / f"{STEM}-buffer-assignment.txt").write_text(stated)
        assert xtrace.load(dump).memory_report().peak_bytes == PEAK


def test_a_cut_off_buffer_assignment_is_not_believed(dump):
    (dump / f"{STEM}-buffer-assignment.txt").write_text(ASSIGNMENT.partition("allocation 4")[0])
    with pytest.warns(UserWarning, match="no buffer for product"):
        trace = xtrace.load(dump)
    assert trace.memory_report().is_estimate


def test_the_text_stands_in_for_an_empty_protobuf(dump):
    (dump / f"{STEM}.hlo.pb").touch()
    with pytest.warns(UserWarning, match="the program's file is empty"):
        assert xtrace.load(dump).memory_report().peak_bytes == PEAK


def test_a_module_that_is_cut_anywhere_is_refused():
    for end in range(len("HloModule jit_step,"), len(MODULE.rstrip()), 7):
        with pytest.raises(xtrace.XtraceError, match=r"cut off.*Save all of it again"):
            xtrace.load(MODULE[:end].encode())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (MODULE.replace("  %x =", "  ...\n  %x ="), r"broken in line \d+: \.\.\."),
        (MODULE.replace("%x =", "%y ="), r"lacks x, which line \d+ uses"),
        (MODULE.replace("calls=%fused", "calls=%other"), "lacks the computation other"),
        (MODULE[MODULE.index("ENTRY") :], "from the line that begins with HloModule"),
        (ASSIGNMENT, "does not hold the program"),
        ("module @jit_f {\n  func.func public @main() {\n", r"StableHLO.*compile\(\)\.as_text"),
    ],
)
def test_what_is_not_a_whole_module_says_why(content, words):
    with pytest.raises(xtrace.XtraceError, match=words):
        xtrace.load(content.encode())


def test_a_half_written_protobuf_says_so(tmp_path):
    module = modules.read(MODULE.encode())[0].SerializeToString()
    for encoded in (module, wire.nested(1, module)):
        (tmp_path / "step.hlo.pb").write_bytes(encoded[: len(encoded) // 2])
        with pytest.raises(xtrace.XtraceError, match="the program is cut off"):
            xtrace.load(tmp_path / "step.hlo.pb")


def test_text_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_HLO_TEXT_BYTES", 1000)
    with pytest.raises(xtrace.XtraceError, match="xla_dump_hlo_as_proto"):
        xtrace.load(MODULE)


def write_json(path, device, line, events):
    names = [
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": device}},
        {"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": line}},
        {"ph": "M", "pid": 1, "tid": 2, "name": "thread_name", "args": {"name": "XLA Modules"}},
    ]
    timed = [
        {"ph": "X", "pid": 1, "tid": 1, "ts": 10 * n, "dur": 5, **e}
        for n, e in enumerate(events, 1)
    ]
    path.write_text(json.dumps({"traceEvents": names + timed}))


@pytest.mark.parametrize(("ran", "is_supplied"), [("product", True), ("fusion.9", False)])
def test_a_dump_supplies_the_programs_whose_ops_a_capture_ran(dump, tmp_path, ran, is_supplied):
    events = [
        {"name": op, "args": {"hlo_op": op, "hlo_module": "jit_step"}} for op in (ran, "kernel")
    ]
    capture = tmp_path / "host.trace.json"
    write_json(capture, "/host:CPU", "tf_XLAEigen/1", events)
    for source in (tmp_path, [capture, dump]):
        trace = xtrace.load(source)
        assert ("programs-from-dump" in codes(trace)) == is_supplied
        assert ("mlp" in set(trace.modules().module)) == is_supplied
        assert xtrace.memory_report(source).peak_bytes == (PEAK if is_supplied else None)
    assert ("passed-over" in codes(trace)) != is_supplied


@pytest.mark.parametrize(("shape", "peak"), [("f32[16,32]", PEAK), ("f32[32,32]", None)])
def test_a_tpus_ops_must_have_the_shapes_of_the_dump(dump, tmp_path, shape, peak):
    line = f"%product = {shape}{{1,0}} fusion(f32[16,64] %x, f32[64,32] %w), kind=kOutput"
    events = [
        {"name": "jit_step(81985529216486895)", "tid": 2, "dur": 30},
        {"name": "product", "args": {"long_name": line}},
    ]
    write_json(tmp_path / "host.trace.json", "/device:TPU:0", "XLA Ops", events)
    assert xtrace.load(tmp_path).memory_report().peak_bytes == peak


def test_real_dumps(corpus):
    dumps = corpus / "dumps"
    exact = xtrace.load(dumps / "text-cpu").memory_report()
    for name in ("compiled.hlo", "compiled.txt", "compiled_module.hlo.pb"):
        assert ops(dumps / "text-cpu" / name) == ops(dumps / "text-cpu")
        estimated = xtrace.load(dumps / "text-cpu" / name).memory_report()
        assert estimated.peak_bytes == pytest.approx(exact.peak_bytes, rel=0.01)
    assert "unoptimized" in codes(xtrace.load(dumps / "text-cpu" / "lowered_module.pb"))
    splash = xtrace.load(dumps / "text-tpu-splash").memory_report()
    assert (splash.allocated_bytes, splash.other_spaces) == (
        18_629_632 - 2**20,
        [(1, 2**20, 2**20)],
    )
    llama = xtrace.load(dumps / "text-tpu-llama")
    assert not llama.modules().module.str.contains("{", regex=False).any()
    assert {"all-gather", "reduce-scatter"} <= set(llama.collectives().kind)
    assert round(xtrace.memory_report(dumps / "gpu-maxtext-xz").peak_bytes / 2**30, 2) == 5.42


def test_a_diff_says_when_it_cannot_compare_flops():
    plain = MODULE.replace("tpu_custom_call", "Sharding")
    facts = dict(xtrace.compare(xtrace.load(plain), xtrace.load(MODULE)).facts)
    assert facts["FLOPs"].startswith("not compared: the new run's are unknown")
