"""The command group. Commands import pandas only when they run, so that `--help` is instant."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from typing import Any

import click

import xtrace
from xtrace.wording import printable
from xtrace_cli.check import check
from xtrace_cli.diff import diff
from xtrace_cli.export import export
from xtrace_cli.summarize import summarize
from xtrace_cli.table import table
from xtrace_cli.view import view

_INTERRUPTED = 130


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        # xtrace does no linear algebra, and starting BLAS's threads costs more than a small capture.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Collecting pandas on the way out would take a tenth of a second.
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except xtrace.XtraceError as error:
            click.echo(f"xtrace: {printable(str(error))}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            click.echo("xtrace: interrupted", err=True)
            ctx.exit(_INTERRUPTED)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Group,
    commands=[summarize, check, table, diff, view, export],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(xtrace.__version__, prog_name="xtrace")
def main() -> None:
    """Which part of the model takes the device's time, whether every core is in the capture, and
    why the step is slow: from the profiler captures of JAX and PyTorch/XLA.

    PATH is a capture file, a run folder, a logdir, an archive of one, or a URL.

    Exit status: 0 done; 1 `check` found an error or `diff` passed its threshold; 2 wrong usage or
    nothing usable to read.
    """
