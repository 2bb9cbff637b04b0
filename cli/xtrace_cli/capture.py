"""The command `xtrace capture`: records a running job through its profiler servers."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import click

import xtrace
from xtrace.base.urls import public_url
from xtrace.base.wording import count
from xtrace_cli.options import PATH, format_option
from xtrace_cli.progress import StatusLine
from xtrace_cli.summarize import print_summary

if TYPE_CHECKING:
    from xtrace.recording.servers.progress import Progress

_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0}
_TRUTHS = {"true": True, "false": False}


def _seconds(_: click.Context, __: click.Parameter, text: str) -> float:
    if not (found := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(ms|s|m)?", text)):
        raise click.BadParameter(f"{text!r} is not a time. Write 500ms, 2s or 1m.")
    return float(found[1]) * _SECONDS[found[2] or "s"]


def _settings(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> dict[str, bool | int | str]:
    settings: dict[str, bool | int | str] = {}
    for text in texts:
        name, _equals, value = text.partition("=")
        if not value:
            raise click.BadParameter(f"{text!r} has no value. Write python_tracer_level=1.")
        is_number = re.fullmatch(r"-?[0-9][0-9_]{0,30}(?<!_)", value)
        settings[name] = (
            int(value.replace("_", "")) if is_number else _TRUTHS.get(value.lower(), value)
        )
    return settings


@click.command()
@click.argument("addresses", nargs=-1, required=True, metavar="HOST:PORT...")
@click.option(
    "-o", "--output", "logdir", required=True, type=PATH, metavar="LOGDIR", help="A folder or URL."
)
@click.option(
    "--duration", default="2s", callback=_seconds, metavar="2s", help="How long to record."
)
@click.option(
    "--timeout",
    default="120s",
    callback=_seconds,
    metavar="120s",
    help="How long a server may take to prepare its reply, and again to send it.",
)
@click.option(
    "--server-logdir",
    metavar="DIR",
    help="LOGDIR as the frameworks' own servers see it. They then write their files themselves.",
)
@click.option(
    "--profiler-option",
    "profiler_options",
    multiple=True,
    callback=_settings,
    metavar="NAME=VALUE",
    help="Such as python_tracer_level=1 or gpu_max_activity_api_events=8000000. Repeatable.",
)
@click.option(
    "--expect-cores",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many cores the job has, instead of the inferred number.",
)
@click.option("--topology", metavar="SLICE", help="The same as a TPU slice, such as v3-8.")
@format_option
def capture(
    addresses: tuple[str, ...],
    logdir: str,
    duration: float,
    timeout: float,
    server_logdir: str | None,
    profiler_options: dict[str, bool | int | str],
    expect_cores: int | None,
    topology: str | None,
    output_format: str,
) -> None:
    """Record a running job through its profiler servers, and summarize it.

    Call xtrace.start_server() in every process of the job. An address is host:9012, a range such
    as host:9012-9015 or 'worker-{0..15}:9012', or @FILE for a file of addresses. To reach other
    hosts, set XTRACE_TOKEN to the same secret here and in the job.

    Ctrl-C ends the recording early and keeps it. The status is 1 if `check` finds an error.
    """
    status = _Status()
    try:
        trace = xtrace.capture(
            addresses,
            logdir,
            duration,
            timeout_s=timeout,
            server_logdir=server_logdir,
            expect_cores=expect_cores,
            topology=topology,
            progress=status.report,
            profiler_options=profiler_options,
        )
    finally:
        status.clear()
    status.say(f"Saved as the newest run in {public_url(logdir)}")
    print_summary(trace, output_format)
    if xtrace.check(trace).fails(strict=False):
        raise SystemExit(1)


class _Status(StatusLine):
    """Names each server that fails. A log gets a line for each stage."""

    def __init__(self) -> None:
        super().__init__()
        self._stage = ""
        self._named: set[str] = set()

    def report(self, progress: Progress) -> None:
        for address, failure in progress.failures.items():
            if address not in self._named:
                self._named.add(address)
                self.say(f"{address}: {failure.cause}")
        stage, done, total, _ = progress
        if stage == "recording":
            doing, so_far = f"Recording for {total:g} s (Ctrl-C ends it early)", f"{done:.1f} s"
        else:
            verb = "Connecting to" if stage == "connecting" else "Collecting from"
            doing, so_far = f"{verb} {count(int(total), 'server')}", f"{done:,} done"
        if self.is_live:
            self.show(f"{doing}: {so_far}")
        elif stage != self._stage:
            self.say(doing)
        self._stage = stage
