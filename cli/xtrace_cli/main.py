"""The command group. Commands import numpy only when they run, so that `--help` is instant."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Any

import click

import xtrace
from xtrace.base.errors import IncompleteTraceWarning
from xtrace_cli.advise import advise
from xtrace_cli.capture import capture
from xtrace_cli.check import check
from xtrace_cli.diff import diff
from xtrace_cli.exits import asks_for_json, clear_exits, unwinding_on_signals
from xtrace_cli.export import export
from xtrace_cli.guide import guide
from xtrace_cli.history import history
from xtrace_cli.memory import memory
from xtrace_cli.op import op
from xtrace_cli.query import query
from xtrace_cli.summarize import summarize
from xtrace_cli.table import table
from xtrace_cli.view import view
from xtrace_cli.whatif import whatif

_AS_JSON = "xtrace.as_json"


class _Group(click.Group):
    """click exits 1 on a closed pipe and on Ctrl-C, so each stage is guarded before it sees them."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        with unwinding_on_signals(), clear_exits():
            return super().main(*arguments, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_AS_JSON] = asks_for_json(args)
        with clear_exits(ctx.meta[_AS_JSON]):  # --help and --version print here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        # xtrace does no linear algebra, and starting BLAS's threads costs more than a small capture.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Collecting every module on the way out would take a tenth of a second.
        atexit.register(gc.freeze)
        with clear_exits(ctx.meta[_AS_JSON]), warnings.catch_warnings():
            warnings.simplefilter("ignore", IncompleteTraceWarning)  # commands print the findings
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Group,
    commands=[
        summarize,
        advise,
        whatif,
        memory,
        check,
        table,
        query,
        op,
        diff,
        history,
        view,
        export,
        capture,
        guide,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(xtrace.__version__, prog_name="xtrace")
def main() -> None:
    """Which part of the model takes the device's time, whether every core is in the capture, and
    why the step is slow: from the profiler captures of JAX and PyTorch/XLA.

    PATH is a capture file, a run folder, a logdir, an archive of one, a URL, or a compiler dump.

    Exit status: 0 done; 1 `check` or `capture` found an error, or `diff` passed its threshold;
    2 wrong usage, nothing usable to read or nowhere to write; 70 a bug; from 128 a signal or a
    closed pipe.
    """
