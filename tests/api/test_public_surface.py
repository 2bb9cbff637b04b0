"""What programs may rely on: what the manual shows, and no more.

Removing or changing a line of `public_surface.txt` breaks a release.
After adding to the surface, record it with `python tests/api/test_public_surface.py`.
"""

import inspect
import json
import re
from pathlib import Path

import click
from click.testing import CliRunner

import xtrace
import xtrace_dash
from xtrace.base.tables import DIFF
from xtrace.diagnosis.checks.finding import SEVERITIES
from xtrace_cli.main import main

PINNED = Path(__file__).with_name("public_surface.txt")
ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "sample_traces/torch-manual"
FOR_DEVELOPERS = ("architecture.md", "development.md")
PAGES = [p for p in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if p.name not in FOR_DEVELOPERS]
CODE = re.findall(r"```.*?```|`[^`]+`", "".join(p.read_text("utf-8") for p in PAGES), re.DOTALL)
SHOWN = set(re.findall(r"\w+", " ".join(CODE))) | {"self", "Dashboard"}  # which `show` returns


def describe(name, value):
    yield name
    if inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.name not in SHOWN:
                continue
            place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name}({place}: {parameter.name}{default})"
    elif inspect.isclass(value) or inspect.ismodule(value):
        for member in getattr(value, "__all__", None) or vars(value):
            if not member.startswith("_") and (member in SHOWN or member in xtrace.TABLES):
                yield from describe(f"{name}.{member}", getattr(value, member))


def surface():
    yield from describe("xtrace", xtrace)
    yield from describe("xtrace_dash", xtrace_dash)
    for name, command in main.commands.items():
        for parameter in command.params:
            yield from (f"command {name} {spelling}" for spelling in parameter.opts)
            if isinstance(parameter.type, click.Choice):
                yield from (
                    f"command {name} {parameter.opts[0]} {c}" for c in parameter.type.choices
                )
    for name, table in {**xtrace.TABLES, "diff": DIFF}.items():
        yield from (f"column {name}.{column.name} {column.unit}" for column in table.columns)
    yield from (f"finding {code} {severity}" for code, severity in SEVERITIES.items())
    heaviest_op = xtrace.load(SAMPLE).ops().op[0]
    for call in (["summarize"], ["check"], ["advise"], ["memory"], ["op", heaviest_op]):
        result = CliRunner().invoke(main, [*call, str(SAMPLE), "--format", "json"])
        yield from (f"json {call[0]}.{key}" for key in json.loads(result.stdout))


def test_nothing_public_is_removed_and_all_of_it_is_pinned():
    pinned, current = set(PINNED.read_text().splitlines()), set(surface())
    assert sorted(pinned - current) == [], "programs written against a release rely on these"
    assert sorted(current - pinned) == [], "pin these, as this file's docstring says"


def test_results_have_what_the_manual_shows():
    trace = xtrace.load(SAMPLE)
    shown = [
        (trace.summary(), "record"),
        (trace.rows("ops"), "records to_pandas"),
        (xtrace.check(trace), "record findings fails"),
        (xtrace.compare(trace, trace), "record step programs flops memory advice gate"),
    ]
    for result, names in shown:
        assert set(names.split()) <= SHOWN & set(dir(result))


if __name__ == "__main__":
    earlier = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*earlier, *surface()})))
