import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from xtrace.base.tables import CHANGES, DIFF, TABLES
from xtrace.diagnosis.checks.finding import SEVERITIES
from xtrace.hlo import scopes
from xtrace_cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
USAGE = PAGES[ROOT / "docs/usage.md"]
KEYED_BY_NAME = ("evidence", "producers", "consumers")
GUIDES = [
    "slow-step.md",
    "out-of-memory.md",
    "what-changed.md",
    "incomplete-capture.md",
    "automation.md",
    "waiting.md",
]


def test_generated_parts_are_current():
    for path, write in runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"].items():
        assert PAGES[ROOT / path] == write(), "run docs/generate.py"


def test_every_finding_is_documented():
    documented = re.findall(
        r"^\| `([a-z0-9-]+)` \|", PAGES[ROOT / "docs/findings.md"], re.MULTILINE
    )
    assert sorted(documented) == sorted(SEVERITIES)


def test_every_note_is_documented():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("xtrace/**/*.py"))
    used = set(re.findall(r'\bNote\(\s*"([a-z-]+)"', source))
    documented = set(re.findall(r"^\| `([a-z-]+)` \|", PAGES[ROOT / "docs/notes.md"], re.M))
    assert used - documented == set()
    assert [code for code in documented if f'"{code}"' not in source] == []


def test_the_example_names_parse_as_shown():
    rows = re.findall(r"\| `(\S+)` \| `(\S+)` \| (\w+) \|", PAGES[ROOT / "docs/modules.md"])
    assert len(rows) > 5
    assert [(name, *scopes.parse(name)[:2]) for name, *_ in rows] == rows


@pytest.mark.parametrize("guide", GUIDES)
def test_the_commands_of_a_guide_run(guide, cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    commands = re.findall(r"^xtrace (.*sample_traces.*)", PAGES[ROOT / "docs" / guide], re.M)
    assert {cli(*shlex.split(command)).exit_code for command in commands} == {0}


def test_the_python_example_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (program,) = re.findall(r"```python\n(.*?)```", USAGE, re.DOTALL)
    exec(program, {})
    assert "block_1/mlp" in capsys.readouterr().out


def keys_of(value):
    if isinstance(value, list):
        return set().union(*map(keys_of, value))
    if not isinstance(value, dict):
        return set()
    return set(value) | keys_of([own for key, own in value.items() if key not in KEYED_BY_NAME])


@pytest.mark.parametrize(
    ("command", "tables"),
    [
        ("summarize jax-cuda", "series modules advice findings"),
        ("advise jax-cuda", "advice findings"),
        ("whatif jax-cuda --without host", "findings"),
        ("op fusion.267 jax-cuda", "ops members"),
        ("memory built-tpu-compiled", "memory buffers device_memory"),
        ("check built-tpu-8core", "findings"),
        ("diff jax-transformer jax-transformer-wide --report --fail-over 50%", "diff changes"),
    ],
)
def test_every_json_key_is_documented(command, tables, cli, monkeypatch):
    monkeypatch.chdir(ROOT / "sample_traces")
    keys = keys_of(json.loads(cli(*command.split(), "--format", "json").stdout))
    known = {**TABLES, "diff": DIFF, "changes": CHANGES}
    columns = {column.name for name in tables.split() for column in known[name].columns}
    section = USAGE.partition("\n## JSON\n")[2].partition("\n## ")[0]
    assert keys - columns - set(re.findall(r"`(\w+)`", section)) == set()


def test_the_shell_completes_commands_and_paths():
    assert "_XTRACE_COMPLETE=bash_source xtrace" in USAGE
    words = {"_XTRACE_COMPLETE": "bash_complete", "COMP_WORDS": "xtrace summ", "COMP_CWORD": "1"}
    assert CliRunner().invoke(main, prog_name="xtrace", env=words).stdout == "plain,summarize\n"
    words |= {"COMP_WORDS": "xtrace diff sample", "COMP_CWORD": "2"}
    assert CliRunner().invoke(main, prog_name="xtrace", env=words).stdout == "file,sample\n"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
