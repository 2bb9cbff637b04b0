"""What programs may rely on. Removing or changing a line of `public_surface.txt` breaks a release.

After adding to the surface, record it with `python tests/api/test_public_surface.py`.
"""

import inspect
import json
from pathlib import Path

import click
from click.testing import CliRunner

import xtrace
import xtrace_dash
from xtrace.base.tables import DIFF
from xtrace.diagnosis.checks.finding import SEVERITIES
from xtrace_cli.main import main

PINNED = Path(__file__).with_name("public_surface.txt")
SAMPLE = Path(__file__).parents[2] / "sample_traces/torch-manual"


def describe(name, value):
    yield name
    if inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name}({place}: {parameter.name}{default})"
    elif inspect.isclass(value) or inspect.ismodule(value):
        for member in getattr(value, "__all__", None) or vars(value):
            if not member.startswith("_"):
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


if __name__ == "__main__":
    earlier = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*earlier, *surface()})))
