"""One op in depth, on programs from real compilers and on captures that have only text."""

import csv
import gzip
import io
import json
import shutil

import numpy as np
import pytest

import xtrace
from xspace_builder import Space, instruction
from xtrace.hlo.from_text import TextInstruction, name_in
from xtrace.hlo.kinds import kind_of
from xtrace.inputs import readers
from xtrace.inputs.readers.model import NAME
from xtrace.store.merge.programs import programs_of
from xtrace.trace import view_of

HOSTILE = "\x1b[2J<b>|```\n=1"


@pytest.fixture(scope="module")
def compiled(samples):
    return xtrace.load(samples / "built-tpu-compiled")


def matmul_of(trace, module):
    ops = trace.ops()
    return ops[(ops.kind == "matmul") & (ops.module == module) & (ops.phase == "forward")].iloc[0]


def two_programs():
    space = Space()
    core = space.tpu(0)
    for at, program, size in ((0, 1, 8), (100, 2, 16)):
        core.launch(at, 50, f"jit_{size}", program)
        given = f"f32[{size}]{{0}}"
        core.op(
            "fusion.1", at, size, text=f"{given} fusion({given} %p), kind=kLoop", program=program
        )
        core.op(
            f"copy.{size}", at + 20, 5, text=f"{given} copy({given} %fusion.1)", program=program
        )
    return xtrace.load(space.to_bytes())


def test_the_sample_says_that_its_times_are_invented_and_holds_no_path(compiled, samples):
    assert "invented-times" in [note.code for note in compiled.summary().notes]
    assert (compiled.cores_found, compiled.cores_expected) == (4, 4)
    assert compiled.findings().empty
    (program,) = programs_of(view_of(compiled).merged).values()
    files = {frame.file for op in program.instructions() for frame in op.stack}
    assert files == {"compile_for_tpu.py", "make_compiled_tpu.py"}


def test_shapes_follow_from_the_model_and_its_sharding(compiled):
    # The head's 8192 columns are split in two, and it has no other matmul going forward.
    head = matmul_of(compiled, "head")
    assert ",512,4096]" in head["shape"]
    report = compiled.op(head.op)
    assert report.about.time_us == pytest.approx(head.per_step_us)
    assert report.stack[0].function == "loss"
    assert "convolution" in {member["opcode"] for member in report.members}
    assert set(compiled.ops().kind) >= {"matmul", "all-gather", "all-reduce", "copy", "loop"}


def test_the_compilers_text_and_its_protobuf_tell_the_same(compiled):
    merged = view_of(compiled).merged
    (program,) = programs_of(merged).values()
    capture = readers.read(merged.captures[0].blob).capture
    plane = next(plane for plane in capture.planes if plane.name.startswith("/device:TPU"))
    (texts,) = plane.kind_values([NAME], np.arange(plane.kind_count))
    lines = {name_in(text): text for text in texts if " = " in text}
    assert set(lines) == set(merged.ops.op.values)
    for name, line in lines.items():
        text, proto = TextInstruction(line), program.instruction(name)
        assert text.shape == proto.shape
        assert [o.name for o in text.operands] == [o.name for o in proto.operands]


def test_operands_and_users_mirror_each_other_and_every_link_opens(compiled):
    report = compiled.op(matmul_of(compiled, "block/mlp").op)
    name = report.about.op
    assert report.inside.opcode == "while"
    assert report.operands and report.users
    for operand in report.operands:
        assert name in [user.op for user in compiled.op(operand.op).users]
    for user in report.users:
        assert name in [operand.op for operand in compiled.op(user.op).operands]
    member = compiled.op(report.members[0]["member"])
    assert (member.inside.op, member.about.time_us) == (name, None)
    assert "no-op-time" in [note.code for note in member.notes]


def test_every_surface_has_the_same_op(compiled, samples, cli):
    row, path = matmul_of(compiled, "block/mlp"), samples / "built-tpu-compiled"
    record = json.loads(cli("op", f"%{row.op}", path, "--format", "json").stdout)
    assert record == json.loads(json.dumps(compiled.op(row.op).record()))
    assert (record["op"], record["program"], record["shape"]) == (row.op, row.program, row["shape"])
    assert (record["self_us"], record["count"]) == (row.self_us, row["count"])
    assert set(record["stack"][0]) == {"file", "function", "line"}
    members = compiled.members()
    names = list(members[members.op == row.op].member)
    assert names == [member["member"] for member in record["members"]]
    assert all(f"%{name} = " in record["hlo"] for name in names)
    rows = list(csv.DictReader(io.StringIO(cli("op", row.op, path, "--format", "csv").stdout)))
    assert [r["op"] for r in rows if r["relation"] == "member"] == names
    assert float(rows[0]["time_us"]) == pytest.approx(row.per_step_us)
    text = cli("op", row.op, path, "--all").stdout
    assert all(word in text for word in (*names, "block/mlp", "compile_for_tpu.py", "invented"))
    assert "### Members" in cli("op", row.op, path, "--format", "markdown").stdout


def test_a_shared_fusion_shows_both_scopes(corpus):
    trace = xtrace.load(corpus / "captures" / "jax-shared-fusion")
    members = trace.op(trace.ops().op[0]).members
    assert len({member["module"] for member in members} - {"(unscoped)"}) == 2


def test_a_name_in_several_programs_or_in_none_gets_candidates():
    trace = two_programs()
    with pytest.raises(xtrace.XtraceError, match=r"jit_16\(2\) with 16.0 us, jit_8\(1\) with 8"):
        trace.op("fusion.1")
    assert trace.op("fusion.1", "jit_8").about.shape == "f32[8]"
    assert trace.select(program="2").op("fusion.1").about.shape == "f32[16]"
    with pytest.raises(xtrace.XtraceError, match=r"Similar names are fusion\.1\."):
        trace.op("fusoin.1")
    with pytest.raises(xtrace.XtraceError, match=r"The heaviest are fusion\.1, copy"):
        trace.op("zzz")
    with pytest.raises(xtrace.XtraceError, match=r"Its programs are jit_8\(1\), jit_16\(2\)"):
        trace.op("fusion.1", "other")


def test_text_alone_gives_shapes_operands_and_users():
    report = two_programs().op("fusion.1", "jit_8")
    assert [(o.op, o.shape, o.time_us) for o in report.operands] == [("p", "f32[8]", None)]
    assert [(user.op, user.kind) for user in report.users] == [("copy.8", "copy")]
    assert [note.code for note in report.notes] == ["only-hlo-text"]
    assert [user.op for user in two_programs().op("p", "jit_16").users] == ["fusion.1"]


def test_json_ties_each_text_to_the_program_that_was_running(tmp_path):
    events = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "/device:TPU:0"}}]
    for tid, name in enumerate(("XLA Modules", "XLA Ops")):
        events.append(
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": tid, "args": {"name": name}}
        )
    for size in (8, 16):
        span = {"ph": "X", "pid": 1, "ts": 10 * size, "dur": 5}
        text = {"long_name": f"%fusion = f32[{size}]{{0}} fusion(), kind=kLoop"}
        events.append({**span, "tid": 0, "name": f"jit_f({size})"})
        events.append({**span, "tid": 1, "name": "fusion", "args": text})
    path = tmp_path / "host.trace.json.gz"
    path.write_bytes(gzip.compress(json.dumps({"traceEvents": events}).encode()))
    ops = xtrace.load(path).ops()
    shapes = dict(zip(ops.program, ops["shape"], strict=True))
    assert shapes == {"jit_f(8)": "f32[8]", "jit_f(16)": "f32[16]"}


def test_a_filter_that_hides_the_op_gives_no_time(compiled):
    report = compiled.select(phase="backward").op(matmul_of(compiled, "head").op)
    assert report.record()["self_us"] is None
    assert "passes the filter" in report.notes[0].message


def test_times_and_shapes_outlive_the_file(samples, tmp_path):
    shutil.copytree(samples / "torch-manual", tmp_path / "run")
    trace = xtrace.load(tmp_path / "run")
    shutil.rmtree(tmp_path / "run")
    ops = trace.ops()
    assert ops["shape"].notna().all() and ops.self_us.sum() > 0
    assert trace.op(ops.op[0], ops.program[0]).about.op == ops.op[0]


def test_gpu_matmuls_are_told_whether_a_library_or_a_fusion_does_them(samples):
    ops = xtrace.load(samples / "jax-cuda").ops()
    matmuls = ops[ops.kind == "matmul"]
    assert set(matmuls.category) == {"custom-call", "custom fusion"}
    assert ops[ops.op.str.startswith("gemm_fusion")].kind.eq("matmul").all()


@pytest.mark.parametrize(
    ("name", "window", "kind"),
    [
        ("jit(f)/conv/dot_general", "size=8", "matmul"),
        ("jit(f)/conv_general_dilated", "size=1", "convolution"),
        ("", "size=3", "convolution"),
        ("", "size=1", "matmul"),
    ],
)
def test_a_tpu_multiplies_matrices_by_convolution(name, window, kind):
    line = f"%c = f32[8]{{0}} convolution(%a, %b), window={{{window}}}"
    assert kind_of(TextInstruction(line), name=name) == kind


def test_names_stay_text_in_every_format(tmp_path, cli):
    space = Space()
    space.program([instruction("fusion.1", members=[instruction(HOSTILE, HOSTILE, "add")])])
    space.host().cpu_op("fusion.1", 0, 10, device_ordinal=0)
    path = space.write(tmp_path / "host.xplane.pb")
    for output_format in ("text", "csv", "markdown"):
        printed = cli("op", "fusion.1", path, "--format", output_format).stdout
        assert "x1b" in printed and "\x1b" not in printed and "\n=1" not in printed
    outside_code = [line for line in printed.splitlines() if not line.startswith("    ")]
    assert "<b>" not in "".join(outside_code)
