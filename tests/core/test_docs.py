import re
import runpy
import shlex
from pathlib import Path

import pytest

from xtrace import scopes
from xtrace.checks.finding import SEVERITIES

ROOT = Path(__file__).parents[2]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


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


def test_the_examples_of_the_manual_run(cli, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    page = PAGES[ROOT / "docs/usage.md"]
    commands = re.findall(r"^xtrace (.*sample_traces.*)", page, re.MULTILINE)
    assert [cli(*shlex.split(command)).exit_code for command in commands] == [0] * 7
    (program,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(program, {})
    assert "block_1/mlp" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[page])
    assert [target for target in targets if not (page.parent / target).exists()] == []
