"""Compiled programs that come without a capture."""

import gzip
import json
import random
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec

import pytest

import xtrace
from builders import job
from xtrace.inputs.readers.messages import decode
from xtrace.trace import view_of

LISTING = ("modules", "ops", "members", "lines", "programs", "collectives")
OPTIMIZED = "module_0007.jit_train_step.after_optimizations.hlo.pb"
COMPILE = """
import sys, jax
step = jax.named_scope("mlp")(lambda x: jax.numpy.tanh(x @ x.T))
lowered = jax.jit(step).lower(jax.ShapeDtypeStruct((24, 16), "float32"))
lowered.compile({"xla_dump_to": sys.argv[1], "xla_dump_hlo_as_proto": True})
"""


@pytest.fixture(scope="module")
def captured(samples):
    return xtrace.load(samples / "built-tpu-compiled")


@pytest.fixture(scope="module")
def encoded(captured):
    (capture,) = view_of(captured).merged.captures
    return capture.hlo[capture.ops.program[0]]


@pytest.fixture
def dump(tmp_path, encoded):
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump" / OPTIMIZED).write_bytes(encoded)
    for other in ("before_optimizations.hlo.pb", "after_optimizations.txt", "debug_options"):
        (tmp_path / "dump" / f"module_0007.jit_train_step.{other}").write_text("never read")
    return tmp_path / "dump"


@pytest.fixture(scope="module")
def jax_dump(tmp_path_factory):
    if not find_spec("jax"):
        pytest.skip("JAX is not installed")
    folder = tmp_path_factory.mktemp("jax")
    subprocess.run([sys.executable, "-c", COMPILE, folder], check=True)
    return folder


def codes(trace):
    return [note.code for note in trace.summary().notes]


def test_a_program_lists_what_its_capture_ran(dump, captured):
    trace = xtrace.load(dump)
    for table, columns in {
        "ops": ["op", "shape", "kind", "module", "phase"],
        "members": ["op", "member", "opcode", "shape", "module"],
        "collectives": ["op", "kind", "bytes", "group_size", "groups", "link"],
    }.items():
        listed, ran = (
            {*t.table(table)[columns].itertuples(index=False)} for t in (trace, captured)
        )
        assert ran and ran <= listed
        # The sample has no events for the conditions of its two loops.
        assert len(listed - ran) <= 4
    assert set(trace.collectives().group_size.dropna()) == {2, 4}
    assert set(trace.select(module="mlp").modules().module) == {"block", "block/mlp"}


def test_nothing_is_shown_as_measured(dump):
    trace = xtrace.load(dump)
    assert codes(trace) == ["no-times"]
    assert (trace.cores_found, trace.step_us) == (None, None)
    for name, table in xtrace.TABLES.items():
        rows = trace.table(name)
        assert list(rows) == [column.name for column in table.columns]
        assert len(rows) or name not in LISTING
        measured = [c.name for c in table.columns if c.unit == "us" or c.name in ("count", "share")]
        assert rows[[name for name in measured if name != "floor_us"]].isna().all(axis=None)
    assert trace.findings().empty


def test_a_real_dump_is_read_after_its_optimizations(jax_dump):
    trace = xtrace.load(jax_dump)
    ops = trace.ops()
    assert codes(trace) == ["no-times"]
    assert "f32[24,24]" in set(ops["shape"]) and "matmul" in set(ops.kind)
    assert xtrace.load(sorted(jax_dump.iterdir())).ops().equals(ops)
    (early,) = jax_dump.glob("*before_optimizations.hlo.pb")
    assert "unoptimized" in codes(xtrace.load(early))


def test_any_wrapping_and_any_name_will_do(dump, encoded, tmp_path):
    expected = list(xtrace.load(dump).ops().op)
    (tmp_path / "step.bin").write_bytes(gzip.compress(encoded))
    with zipfile.ZipFile(tmp_path / "dump.zip", "w") as archive:
        archive.write(dump / OPTIMIZED, f"dump/{OPTIMIZED}")
    for source in (dump / OPTIMIZED, encoded, tmp_path / "step.bin", tmp_path / "dump.zip"):
        assert list(xtrace.load(source).ops().op) == expected
    (tmp_path / "jit_train_step(42).hlo_proto.pb").write_bytes(encoded)
    programs = xtrace.load(tmp_path / "jit_train_step(42).hlo_proto.pb").programs()
    assert list(programs.program) == ["jit_train_step(42)"]


def test_a_capture_wins_over_the_programs_beside_it(dump, encoded, tmp_path):
    capture = job().write(tmp_path / "host.xplane.pb")
    (tmp_path / "jit_step(1).hlo_proto.pb").write_bytes(encoded)
    (tmp_path / "step.bin").write_bytes(encoded)
    alone = xtrace.load(capture)
    for source in (tmp_path, [capture, tmp_path / "jit_step(1).hlo_proto.pb"]):
        trace = xtrace.load(source)
        assert trace.ops().equals(alone.ops()) and trace.notes == alone.notes
    for program in (dump / OPTIMIZED, dump):
        assert "passed-over" in codes(xtrace.load([capture, program]))
    capture.rename(tmp_path / "renamed")
    assert xtrace.load(tmp_path).cores_found == 1


def test_folders_are_runs_and_namesakes_are_not_mixed(dump, encoded, tmp_path):
    shutil.copytree(dump, tmp_path / "other")
    assert sorted(xtrace.runs(tmp_path)) == ["dump", "other"]
    assert xtrace.load(tmp_path, run="dump").run == "dump"
    files = [dump / OPTIMIZED, tmp_path / "other" / OPTIMIZED]
    assert "copies" in codes(xtrace.load(files))
    files[1].write_bytes(encoded.replace(b"attention", b"attenshun"))
    trace = xtrace.load(files)
    first, second = sorted(trace.programs().program)
    assert second == f"{first}#2"
    for program, is_renamed in ((first, False), (second, True)):
        modules = trace.select(program=program).modules().module
        assert modules.str.contains("attenshun").any() == is_renamed


def test_many_programs_list_what_each_does_alone(jax_dump, tmp_path):
    (path,) = jax_dump.glob("*after_optimizations.hlo.pb")
    proto, alone = decode("HloProto", path.read_bytes()), xtrace.load(path).ops()
    for number in range(70):
        proto.hlo_module.id = number
        (tmp_path / f"module_{number:04}.f.hlo.pb").write_bytes(proto.SerializeToString())
    trace = xtrace.load(tmp_path)
    ops = trace.ops()
    assert ops.program.nunique() == 70
    for column in ("op", "module", "flops", "shape"):
        assert ops[column].tolist() == alone[column].tolist() * 70
    (note,) = (note for note in trace.summary().notes if note.code == "advice-incomplete")
    assert "in 6 programs" in note.message
    assert "advice-incomplete" not in codes(trace.select(program=ops.program[0]))


def test_every_command_answers_or_refuses_clearly(dump, cli, tmp_path, samples):
    summary = cli("summarize", dump)
    assert "1 program without times" in summary.stdout and "for 4 devices" in summary.stdout
    record = json.loads(cli("summarize", dump, "--module", "mlp", "--format", "json").stdout)
    assert (record["has_times"], record["op_time_us"], record["filter_share"]) == (
        False,
        None,
        None,
    )
    assert cli("check", "--strict", dump).exit_code == 0
    name = xtrace.load(dump).members().op[0]
    opened = json.loads(cli("op", name, dump, "--format", "json").stdout)
    assert opened["members"] and opened["time_us"] is opened["count"] is None
    assert cli("export", dump, "--to", "parquet", "-o", tmp_path / "tables").exit_code == 0
    for refused in (
        ("diff", samples / "torch-manual", dump),
        ("check", dump, "--expect-cores", 4),
        ("check", dump, "--cross-check"),
        *(("export", dump, "--to", to, "-o", tmp_path / to) for to in ("perfetto", "xplane")),
    ):
        result = cli(*refused)
        assert result.exit_code == 2 and "programs without times" in result.stderr


def test_the_report_of_a_dump_has_its_memory_and_no_time(dump, tmp_path):
    trace = xtrace.load(dump)
    page = xtrace.export(trace, "html", tmp_path / "report.html").read_text()
    assert trace.memory_report().peak.headline in page and "<polygon" in page
    assert "without times" in page and "no device op" not in page and 'class="tile ' not in page


def test_bad_dumps_are_explained(dump, encoded):
    (dump / "module_0008.jit_f.after_optimizations.hlo.pb").write_bytes(encoded[:5000])
    assert list(xtrace.load(dump).findings().code) == ["damaged-capture"]
    with pytest.raises(xtrace.XtraceError, match="not a compiled program"):
        xtrace.load(dump / "module_0007.jit_train_step.before_optimizations.hlo.pb")
    for path in dump.glob("*.hlo.pb"):
        path.unlink()
    with pytest.raises(
        xtrace.XtraceError, match=r"after_optimizations\.txt: it is not a compiled program"
    ):
        xtrace.load(dump)


def test_a_mangled_program_is_opened_or_refused(jax_dump):
    (path,) = jax_dump.glob("*after_optimizations.hlo.pb")
    whole, chance, opened = path.read_bytes(), random.Random(0), 0
    for _ in range(150):
        mangled = bytearray(whole)
        mangled[chance.randrange(len(whole))] = chance.randrange(256)
        try:
            trace = xtrace.load(mangled)
            trace.summary().record()
            trace.rows("members")
            for row in trace.rows("ops").records():
                opened += bool(trace.op(row["op"]).record())
        except xtrace.XtraceError:
            continue
    assert opened > 100


@pytest.mark.parametrize("name", ["v5e-fsdp", "tpu7x-sparsecore", "v5e-two-slices"])
def test_the_tpu_compilers_collectives_have_bytes_and_groups(corpus, name):
    collectives = xtrace.load(corpus / "programs" / name).collectives()
    assert len(collectives) and (collectives.bytes > 0).all()
    if name == "v5e-two-slices":
        between = collectives[collectives.op.str.match("send|recv")]
        assert list(between.kind) == ["all-reduce"] * 8


def test_members_are_named_as_their_ops_are(dump):
    # The head is a scope within the function `loss`, and has no function of its own.
    for names, has_head in (("scopes", True), ("stack", False)):
        trace = xtrace.load(dump, names=names)
        for table in (trace.ops(), trace.members()):
            assert ("head" in set(table.module)) == has_head
