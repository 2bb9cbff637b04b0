"""What `changes` and `diff` say about pairs of programs from the real compiler."""

import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import xtrace
from builders import job
from xspace_builder import Space
from xtrace.hlo.differences import programs as comparing
from xtrace.reports import comparison_programs
from xtrace.store.merge.programs import programs_of
from xtrace.trace import view_of

COLUMNS = ["module", "change", "opcode", "old", "new", "delta_us"]
MACHINE = "The program is the same, so any change in time comes from the machine or the input."


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    if not find_spec("jax"):
        pytest.skip("JAX is not installed")
    folder = tmp_path_factory.mktemp("variants")
    script = Path(__file__).with_name("compile_variants.py")
    subprocess.run([sys.executable, script, folder], check=True)
    return folder


@pytest.fixture(scope="module")
def pair(root):
    return lambda new, old="base": (xtrace.load(root / old), xtrace.load(root / new))


@pytest.fixture(scope="module")
def wide(samples):
    return samples / "jax-transformer", samples / "jax-transformer-wide"


def words(result):
    assert result.exit_code == 0
    return " ".join(result.stdout.split())


def test_moved_lines_and_a_renamed_function_are_no_change(pair):
    table = xtrace.changes(*pair("shifted"))
    assert table.empty and list(table.columns[:6]) == COLUMNS
    assert table.attrs["verdict"] == "same"


def test_fusion_is_no_change_but_is_not_called_the_same_program(pair):
    old, new = pair("unfused")
    assert len(new.ops()) > len(old.ops())
    assert xtrace.changes(old, new).empty and xtrace.changes(new, old).empty
    assert xtrace.compare(old, new).programs.verdict == "rearranged"


def test_a_transpose_is_found_in_its_layer(pair):
    table = xtrace.changes(*pair("transpose"))
    transposes = table[table.opcode == "transpose"]
    assert set(table.module) == {"layer_1/mlp"}
    assert "f32[5,48,12]" in set(transposes[transposes.change == "added"].new)
    assert table.delta_us.isna().all()


def test_an_upcast_is_named_in_the_words_of_jax(pair):
    report = xtrace.compare(*pair("upcast")).programs
    assert re.match("The program changed most in head: float32 became float64", report.text)
    assert set(report.table["module"]) == {"head"}


def test_a_batch_size_leads_with_its_argument_and_folds_the_layers(pair):
    comparison = xtrace.compare(*pair("batch"))
    assert comparison.programs.arguments == ["x is f32[10,12,16], was f32[5,12,16]"]
    assert comparison.flops.relative == pytest.approx(1, abs=0.03)
    assert comparison.programs.others[0].title == "layer_{1-2}/mlp, each of 2"
    assert comparison.other_changes[0].lines[0].startswith("larger shapes in 6 matmuls")


def test_one_more_layer_has_the_flops_worked_out_by_hand(pair):
    table = xtrace.changes(*pair("deeper"))
    matmuls = table[table.kind == "matmul"]
    assert set(zip(matmuls.module, matmuls.change, strict=True)) == {("layer_3/mlp", "added")}
    assert (matmuls.ops.sum(), matmuls.delta_flops.sum()) == (6, 6 * 2 * 60 * 16 * 48)
    assert list(table.argument.dropna()) == [f"params['layers'][3]['{w}']" for w in ("down", "up")]


def test_a_longer_scan_repeats_its_ops(pair):
    table = xtrace.changes(*pair("scan-deeper", "scan"))
    matmuls = table[table.kind == "matmul"]
    assert set(map(tuple, matmuls[COLUMNS[:2] + COLUMNS[3:5]].values)) == {
        ("mlp", "repeats", "3 times", "4 times")
    }
    assert matmuls.delta_flops.sum() == 6 * 2 * 60 * 16 * 48


def test_checkpointing_reads_as_recomputation_both_ways(pair):
    old, new = pair("remat")
    assert ": now recomputes " in xtrace.compare(old, new).programs.text
    assert ": no longer recomputes " in xtrace.compare(new, old).programs.text


def test_a_renamed_scope_is_a_move_and_one_line(pair):
    comparison = xtrace.compare(*pair("renamed"))
    assert set(comparison.programs.table["change"]) == {"moved"}
    assert all(
        line.endswith(" from mlp") for block in comparison.programs.others for line in block.lines
    )


def test_donation_is_a_change_of_the_arguments(pair):
    arguments = xtrace.changes(*pair("donated")).query("opcode == 'parameter'")
    assert (len(arguments), set(arguments.new)) == (7, {"donated"})


@pytest.mark.parametrize("name", ["transpose", "upcast", "batch", "deeper", "remat"])
def test_the_way_back_is_the_opposite(pair, name):
    old, new = pair(name)
    there, back = xtrace.changes(old, new), xtrace.changes(new, old)
    assert there.ops.sum() == back.ops.sum() > 0
    assert there.delta_flops.sum() == -back.delta_flops.sum()


def test_two_recordings_point_at_the_machine(cli, root, pair):
    assert xtrace.changes(*pair("again", "steady")).empty
    assert MACHINE in words(cli("diff", root / "steady", root / "again"))


def test_more_calls_of_the_same_program_do_not(pair):
    report = xtrace.compare(*pair("twice", "steady")).programs
    assert "machine" not in report.text
    assert report.programs[0].endswith("has 2 calls per step, not 1")


def test_a_recompile_names_the_argument(pair):
    steady, ragged = pair("ragged", "steady")
    (message,) = ragged.findings().query("code == 'recompile'").message
    assert "tokens is f32[64,16], then f32[63,16], then f32[62,16]." in message
    assert list(xtrace.changes(steady, ragged).opcode) == ["program", "program"]


def test_the_command_compares_dumps(cli, root):
    dumps = root / "base", root / "transpose"
    assert re.search(r"layer_1/mlp - adds \d+ transposes", words(cli("diff", *dumps)))
    rows = json.loads(cli("diff", *dumps, "--format", "json").stdout)
    assert len(rows) == len(xtrace.changes(*map(xtrace.load, dumps)))
    assert cli("diff", *dumps, "--fail-over", "5%").exit_code == 2
    assert cli("diff", root / "steady", dumps[0], "--changes", "--format", "csv").exit_code == 0


def test_every_surface_explains_the_module_that_moved(cli, wide):
    old, new = map(xtrace.load, wide)
    comparison = xtrace.compare(old, new)
    module = comparison.rows.shown[0].modules[0]
    line = comparison.programs.under[module][0]
    assert "block_1/mlp" in module and line.startswith("larger shapes in")
    text = cli("diff", *wide)
    assert max(map(len, text.stdout.splitlines())) <= 80
    assert line in words(text) and line in comparison._repr_html_()
    assert line in cli("diff", *wide, "--format", "markdown").stdout.replace("\\", "")
    record = json.loads(cli("diff", *wide, "--format", "json", "--report").stdout)
    assert any(line in block["lines"] for block in record["program"]["modules"])
    assert record["flops"]["new"] == new.summary().record()["flops_per_step"]
    times = xtrace.diff(old, new).set_index("module").delta_us
    ops = xtrace.changes(old, new).query("kind != 'argument'")
    assert list(ops.delta_us) == pytest.approx(list(times[ops.module]))


def test_filters_choose_rows_and_do_not_hide_the_verdict(wide):
    old, new = map(xtrace.load, wide)
    assert all("mlp" in m for m in xtrace.changes(*(t.select("mlp") for t in (old, new))).module)
    report = xtrace.compare(old.select("attn"), new.select("attn")).programs
    assert (report.verdict, len(report.table)) == ("changed", 0)


def test_the_json_says_what_it_left_out(wide, monkeypatch):
    monkeypatch.setattr(comparison_programs, "_MOST_ROWS_IN_JSON", 5)
    report = xtrace.compare(*map(xtrace.load, wide)).programs
    record = report.record()
    assert (len(record["changes"]), record["changes_left_out"]) == (5, len(report.table) - 5)


def test_equal_programs_are_not_walked(samples, monkeypatch):
    monkeypatch.setattr(comparing, "Inventory", None)
    assert xtrace.changes(*(xtrace.load(samples / "jax-transformer") for _ in "ab")).empty


def test_a_tpus_fused_collectives_count_once(samples):
    trace = xtrace.load(samples / "built-tpu-compiled")
    added = comparing.between([], list(programs_of(view_of(trace).merged).values())).changes
    gathers = sum(change.ops for change in added if change.opcode == "all-gather")
    listed = trace.collectives()
    assert gathers == (listed.kind == "all-gather").sum() > 0


def test_without_programs_nothing_is_called_the_same():
    trace = xtrace.load(job().to_bytes())
    with pytest.warns(UserWarning, match="100% of the op time are not compared"):
        assert xtrace.changes(trace, trace).attrs["verdict"] == "unknown"
    comparison = xtrace.compare(trace, trace)
    assert "programs-not-compared" in [note.code for note in comparison.programs.notes]
    assert dict(comparison.facts)["Code"].startswith("The runs do not hold the program jit_step")


def test_a_capture_of_the_host_alone_does_not_drop_every_op(wide):
    space = Space()
    space.plane("/host:CPU")
    report = xtrace.program_changes(xtrace.load(wide[0]), xtrace.load(space.to_bytes()))
    assert (report.verdict, len(report.table)) == ("unknown", 0)
    assert "of the new run names a program" in report.notes[0].message


def test_times_and_programs_are_compared_when_the_files_are_gone(wide, tmp_path):
    old, new = xtrace.load(shutil.copytree(wide[0], tmp_path / "old")), xtrace.load(wide[1])
    shutil.rmtree(tmp_path / "old")
    record = xtrace.compare(old, new).record()
    assert record["modules"] and record["program"]["verdict"] == "changed"
    assert xtrace.changes(old, new).equals(xtrace.changes(xtrace.load(wide[0]), new))


def test_the_corpus(corpus):
    def load(*names):
        return [xtrace.load(corpus / "captures" / f"jax-{name}") for name in names]

    gather = xtrace.compare(*load("nnx-sharded", "nnx-gather")).programs
    assert gather.text.endswith("Transformer/Block/MLP: 7 new all-gathers.")
    base, repeat, upcast = load("mlp-base", "mlp-repeat", "mlp-upcast")
    assert xtrace.compare(base, repeat).programs.text == MACHINE
    table = xtrace.changes(base, upcast)
    assert set(table.module) == {"head", "loss"} and table.new.str.contains("f64").all()
    advice = xtrace.compare(base, upcast).advice
    assert ([piece.code for piece in advice.new], advice.gone) == (["wide-dtype"], [])
