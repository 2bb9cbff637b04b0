"""The command `xtrace guide`."""

from __future__ import annotations

import click


@click.command()
def guide() -> None:
    """How a script or a coding agent should use xtrace. Save it as a skill's SKILL.md."""
    from importlib.resources import files

    click.echo(files("xtrace_cli").joinpath("SKILL.md").read_text(encoding="utf-8"), nl=False)
