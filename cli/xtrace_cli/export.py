"""The command `xtrace export`: writes a run for other tools."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from xtrace import exports
from xtrace.base.wording import printable
from xtrace_cli.options import PATH, TraceOptions, note, paths_argument, trace_options, warn_of


@click.command()
@paths_argument
@click.option("--to", required=True, type=click.Choice(list(exports.FORMATS)), help="The format.")
@click.option(
    "-o",
    "--out",
    required=True,
    type=PATH,
    metavar="OUT",
    help="The file or folder to write; - is standard output.",
)
@click.option(
    "-f",
    "--force",
    is_flag=True,
    help="Replace a file or an exported folder at OUT, but never a capture.",
)
@trace_options
def export(paths: tuple[str, ...], to: str, out: str, force: bool, options: TraceOptions) -> None:
    """Write the trace for another viewer or tool.

    \b
    perfetto  a timeline with name scopes, for ui.perfetto.dev; compact if OUT ends in .pftrace,
              otherwise JSON, which is gzipped if OUT ends in .gz
    xplane    a repaired logdir for XProf and TensorBoard; takes no filters
    html      one offline report, to attach to a bug
    baseline  a small JSON file to commit, for diff, its gate and history
    parquet   a folder with every table
    csv       the same as CSV

    Every export carries the findings and notes, and is written whole or not at all.
    """
    if out != "-" or exports.FORMATS[to].is_folder:
        click.echo(printable(str(_export(paths, to, out, force, options))))
        return
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory(prefix="xtrace-") as folder:
        path = _export(paths, to, os.path.join(folder, "out"), force, options)
        with path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)


def _export(paths: tuple[str, ...], to: str, out: str, force: bool, options: TraceOptions) -> Path:
    destination = exports.destination_for(to, out, force)
    trace = options.load(paths)
    exported = exports.export_to(trace, to, destination)
    warn_of(trace)
    for text in exported.notes:
        note(text)
    return exported.path
