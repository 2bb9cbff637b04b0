"""Errors as JSON, and in Python's words."""

import json
import re
from pathlib import Path

import pytest

import xtrace
from builders import finding, job, load
from xtrace.base.python_wording import in_python


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("summarize absent --format json", "input", "absent"),
        ("query selec run --format=json", "input", "syntax error"),
        ("diff run run --fail-over 5% --format json", "input", "--old-run"),
        ("table nothing run --format json", "usage", "nothing"),
        ("summarize --format json", "usage", "PATH"),
        ("summarise run --format json", "usage", "summarise"),
        ("--format json summarize run", "usage", "--format"),
    ],
)
def test_an_error_is_all_of_the_json(cli, tmp_path, monkeypatch, arguments, code, said):
    monkeypatch.chdir(tmp_path)
    job().write(tmp_path / "run/host.xplane.pb")
    result = cli(*arguments.split())
    error = json.loads(result.stdout)["error"]
    assert (result.exit_code, error["code"]) == (2, code)
    assert said in error["message"] and said in result.stderr
    assert not cli(*arguments.replace("json", "csv").split()).stdout


def test_python_gets_its_arguments_and_the_command_its_options(cli, tmp_path):
    half = job((0, 1), groups="{{0,1,2,3}}")
    assert "pass expect_cores=2." in finding(load(half), "missing-cores").remedy
    for shown in (repr(load(half).summary()), load(half)._repr_html_()):
        assert "expect_cores=2" in shown and "--expect" not in shown
    assert "show_all=True" in repr(xtrace.compare(load(job()), load(job(mlp=50))))
    path = half.write(tmp_path / "host.xplane.pb")
    assert "--expect-cores 2" in cli("check", path, "--format", "json").stdout
    (tmp_path / "out").write_text("taken")
    with pytest.raises(xtrace.XtraceError, match="Use force=True to"):
        xtrace.export(load(half), "html", tmp_path / "out")
    assert "Use --force to" in cli("export", path, "--to", "html", "-o", tmp_path / "out").stderr


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("--names scopes shows them", "names='scopes' shows them"),
        ("--run chooses, or `--jobs 1`.", "run= chooses, or `jobs=1`."),
        ("--program NAME shows one", "program= shows one"),
        ("`xtrace op x --program 3`, a--run, --runs/x, --xla_dump_to=d", None),
    ],
)
def test_only_options_are_reworded(message, expected):
    assert in_python(message) == (expected or message)


def test_every_option_that_the_library_names_has_its_argument():
    left = set()
    for path in Path(xtrace.__file__).parent.rglob("*.py"):
        if path.name == "commands.py":  # these are for a shell
            continue
        code = re.sub(r"#.*|`xtrace [^`]*`", "", path.read_text("utf-8"))
        options = re.findall(r'(?<=[\s"])--[a-z][a-z-]*(?![\w=:-])', code)
        left |= {option for option in options if in_python(option) == option}
    assert not left
