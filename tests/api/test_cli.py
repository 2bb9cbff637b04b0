import csv
import io
import json
import os
import subprocess
import sys

import pytest

import xtrace
from builders import job
from xspace_builder import Space
from xtrace.base.filters import Filters

HOSTILE = "=cmd|[red]\x1b[31m<b>*x*"


def run(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, env={**os.environ, **environment}, check=False
    )


@pytest.fixture
def layers(tmp_path):
    space, at = Space(), 0
    times = {f"layer_{n}/mlp": 300 if n == 5 else 100 + n for n in range(12)} | {"tiny": 1, "": 200}
    for number, (name, time) in enumerate(times.items()):
        space.tpu().op(f"fusion.{number}", at, time, name and f"jit(f)/jvp(Net)/{name}/dot:")
        at += time
    return space.write(tmp_path / "host.xplane.pb")


@pytest.mark.parametrize(("child", "is_shown"), [(500, True), (1, False)])
def test_own_ops_get_a_row_unless_it_repeats_the_module(cli, tmp_path, child, is_shown):
    space = Space()
    space.tpu().op("a", 0, 1000, "jit(f)/attn/dot_general:")
    space.tpu().op("b", 1000, child, "jit(f)/attn/mask/add:")
    text = cli("summarize", space.write(tmp_path / "host.xplane.pb")).stdout
    assert ("attn" in text, "its own ops" in text) == (True, is_shown)


def test_siblings_fold_outliers_stay_and_the_rest_is_accounted_for(cli, layers):
    text = cli("summarize", layers).stdout
    assert "layer_* \N{MULTIPLICATION SIGN}11" in text
    assert "100 us to 111 us each" in text
    assert "layer_5" in text
    assert "layer_4" not in text
    assert "loop fusion ops" in text
    assert "1 module with 0.1% of the time" in text
    assert "times are totals" in text
    assert all(name in cli("summarize", layers, "--all").stdout for name in ("layer_4", "tiny"))
    assert "layer_*" not in cli("summarize", layers, "--depth", 1).stdout


def test_a_few_layers_fold_only_where_the_tree_would_not_fit(cli, samples):
    text = cli("summarize", samples / "jax-cuda").stdout
    assert "block_* \N{MULTIPLICATION SIGN}3" in text
    assert "block_0 2.89 ms, block_1 2.91 ms, block_2 2.95 ms" in text
    assert "\N{MULTIPLICATION SIGN}" not in cli("summarize", samples / "torch-annotated").stdout


def test_notes_that_most_captures_have_are_folded_into_one(cli, samples):
    assert cli("summarize", samples / "jax-cuda").stdout.count("Note:") == 1
    assert cli("summarize", samples / "jax-cuda", "--all").stdout.count("Note:") == 2


@pytest.mark.parametrize(
    "sample",
    ["built-tpu-8core", "built-tpu-compiled", "jax-cuda", "jax-transformer", "torch-manual"],
)
def test_the_report_fits_80_columns_and_about_a_screen(cli, samples, sample):
    lines = cli("summarize", samples / sample).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert 10 < len(lines) <= 50


@pytest.mark.parametrize(
    "name", ["captures/torch-spmd8", "captures/rocm-jax-conv", "cases/ranks-on-one-host"]
)
def test_a_report_with_much_to_say_fits_too(cli, corpus, name):
    lines = cli("summarize", corpus / name).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert 10 < len(lines) <= 52


def test_the_summary_spells_out_a_remedy_once_and_advise_each_time(cli, tmp_path):
    space, text = Space(), "f32[64,8]{1,0} transpose(f32[8,64]{1,0} %p)"
    for step in range(4):
        space.tpu().launch(100 * step, 100)
        for at, module in ((0, "keys"), (50, "values")):
            name = f"jit(step)/{module}/transpose:"
            space.tpu().op(f"transpose.{at}", 100 * step + at, 50, name, text=text)
    capture = space.write(tmp_path / "host.xplane.pb")
    summary = cli("summarize", capture).stdout
    assert summary.count("Keep these arrays") == 1 and "Fix: The same as for 1." in summary
    assert cli("advise", capture).stdout.count("Keep these arrays") == 2


def test_check_says_that_it_ignores_filters(cli, samples):
    assert "filters are ignored" in cli("check", samples / "jax-cuda", "--core", 0).stderr
    assert "filters are ignored" not in cli("check", samples / "jax-cuda").stderr


def test_json_has_the_promised_keys(cli, tmp_path):
    path = job(groups="{{0,1}}").write(tmp_path / "a")
    summary = json.loads(cli("summarize", path, "--format", "json").stdout)
    assert [summary[key] for key in ("schema", "cores_found", "cores_expected", "step_us")] == [
        1,
        1,
        2,
        100,
    ]
    assert summary["modules"][0]["per_step_us"] == 80
    assert summary["modules"][0]["flops_per_s"] is None
    assert (
        json.loads(cli("check", path, "--format", "json").stdout)["findings"] == summary["findings"]
    )


@pytest.mark.parametrize("output_format", ["text", "json", "csv", "markdown"])
def test_every_table_prints_in_every_format_and_warns_on_stderr(cli, tmp_path, output_format):
    path = job(groups="{{0,1}}").write(tmp_path / "a")
    for name, table in xtrace.TABLES.items():
        result = cli("table", name, path, "--format", output_format)
        assert result.exit_code == 0
        assert table.columns[0].name in result.stdout or json.loads(result.stdout) == []
        assert "missing-cores" in (result.stdout if name == "findings" else result.stderr)


def test_filters_and_columns(cli, tmp_path):
    path = job([0, 1, 2]).write(tmp_path / "a")
    options = ["--core", "0,2", "--step", "1-2", "--phase", "forward", "--format", "csv"]
    assert (
        cli("table", "ops", path, "--columns", "op,self_us", *options).stdout
        == "op,self_us\nfusion.1,80.0\n"
    )
    assert "No op passes the filter" in cli("summarize", path, "--module", "absent").stderr
    assert cli("summarize", path, "--core", "x").exit_code == 2


def test_exit_statuses_of_check(cli, tmp_path):
    unscoped, host_only = Space(), Space()
    unscoped.tpu().op("a", 0, 1)
    host_only.host().step(0, 0, 1)
    warned, empty = unscoped.write(tmp_path / "a"), host_only.write(tmp_path / "b")
    runs = [[warned], [warned, "--strict"], [empty], [tmp_path / "absent"], []]
    assert [cli("check", *arguments).exit_code for arguments in runs] == [0, 1, 1, 2, 2]
    result = cli("summarize", empty)
    assert (result.exit_code, "host-only" in result.stdout, "share" in result.stdout) == (
        0,
        True,
        False,
    )


def test_a_missing_path_or_an_empty_folder_is_one_line(cli, tmp_path):
    for path, cause in ((tmp_path / "absent", "no such file"), (tmp_path, "holds no capture")):
        result = cli("summarize", path)
        (line,) = result.stderr.splitlines()
        assert (result.exit_code, str(path) in line, cause in line) == (2, True, True)


def test_names_stay_text(cli, tmp_path):
    space = Space()
    space.tpu().op("a", 0, 1, f"jit(f)/{HOSTILE}/add:".replace("\x1b[", "\x1b"))
    path = space.write(tmp_path / "a")
    assert "=cmd|[red]\\x1b31m<b>*x*" in cli("summarize", path, color=True).stdout
    (row,) = csv.DictReader(io.StringIO(cli("table", "modules", path, "--format", "csv").stdout))
    assert row["module"].startswith("'=cmd")
    for command in (["summarize"], ["table", "modules"]):
        text = cli(*command, path, "--format", "markdown").stdout
        assert r"=cmd\|\[red\]\\x1b31m&lt;b&gt;\*x\*" in text


def test_colour_and_box_characters_only_where_they_work(layers):
    command = ("-m", "xtrace_cli", "summarize", layers)
    assert b"\x1b[" in run(*command, FORCE_COLOR="1", TERM="xterm", NO_COLOR="").stdout
    plain = run(*command, FORCE_COLOR="1", NO_COLOR="1", PYTHONIOENCODING="ascii").stdout
    assert b"| layer_* x11" in plain
    assert b"\x1b" not in plain


def test_help_imports_neither_pandas_nor_dash():
    imported = run("-X", "importtime", "-m", "xtrace_cli", "--help").stderr.decode().split()
    assert "click" in imported
    assert not {"pandas", "numpy", "dash"} & set(imported)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_long_load_shows_progress_which_a_terminal_erases(monkeypatch, is_terminal):
    import io
    import threading

    from xtrace_cli import progress

    written = threading.Event()

    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

        def flush(self):
            if "1 of 4" in self.getvalue():
                written.set()

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.001)
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.001)
    monkeypatch.setattr(sys, "stderr", Stream())
    with progress.show_progress() as update:
        update(1, 4)
        assert written.wait(30)
    said = sys.stderr.getvalue()
    assert said.endswith("\x1b[2K" if is_terminal else " s\n")  # the code that erases a line
    assert ("\x1b" in said) == is_terminal


def test_reports_load_neither_pandas_nor_pyarrow(samples, tmp_path):
    trace_json = tmp_path / "host.trace.json"
    events = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "/device:GPU:0"}}]
    events.append({"ph": "X", "pid": 1, "name": "a", "ts": 0, "dur": 1, "args": {"hlo_op": "a"}})
    trace_json.write_text(json.dumps({"traceEvents": events}))
    paths = [samples / name for name in ("built-tpu-8core", "jax-cuda-graphs", "torch-manual")]
    program = """
import sys
from xtrace.base.filters import Filters
from xtrace_cli.main import main
for path in sys.argv[1:]:
    for command in (["summarize", path], ["check", path], ["diff", path, path]):
        for form in ("text", "json", "csv", "markdown"):
            main([*command, "--format", form], standalone_mode=False)
sys.exit(" ".join({"pandas", "pyarrow"} & set(sys.modules)) or 0)
"""
    done = run("-c", program, *paths, trace_json)
    assert done.returncode == 0, done.stderr[-300:]


def test_a_comma_separates_programs_but_not_within_a_pattern():
    chosen = Filters(program="jit_a{1,2},jit_b(3)", core="0,2-3").arguments()
    assert (chosen["program"], chosen["core"]) == (["jit_a{1,2}", "jit_b(3)"], [0, 2, 3])
