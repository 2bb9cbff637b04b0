"""The options that commands share, and the loading that they steer."""

from __future__ import annotations

import dataclasses
import functools
import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

import xtrace
from xtrace.base.errors import BaselineError, XtraceError
from xtrace.base.filters import Filters, parse_numbers
from xtrace.base.wording import printable, ranges
from xtrace_cli.progress import show_progress

if TYPE_CHECKING:
    from xtrace import Baseline, Trace
    from xtrace.reports import Finding, Note

Command = Callable[..., None]
_BRIEF = "xtrace.brief"


def _listed(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> str:
    return ",".join(texts)


def _numbers(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> str:
    """Checks the list before a capture is read."""
    try:
        numbers = parse_numbers(str(option.name), ",".join(texts))
    except XtraceError as error:
        raise click.BadParameter(str(error)) from error
    return ranges(numbers or (), most=None).replace(" ", "")


def _tokens(
    _: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> float | dict[str, float] | None:
    pairs = [item.rpartition("=")[::2] for text in texts for item in text.split(",")]
    try:
        given = {series.strip(): float(number) for series, number in pairs}
    except ValueError as error:
        raise click.BadParameter("Give a number, such as 8192 or decode=64.") from error
    if "" in given and len(pairs) > 1:
        raise click.BadParameter("Give one number, or SERIES=N for each series.")
    return given.get("", given or None)


_OPTIONS = (
    click.option("--run", metavar="NAME", help="Which run of a logdir. Default: the newest."),
    click.option(
        "--expect-cores",
        type=click.IntRange(min=1),
        metavar="N",
        help="How many cores the job had, instead of the inferred number.",
    ),
    click.option("--topology", metavar="SLICE", help="The same as a TPU slice, such as v3-8."),
    click.option("--peak-flops", type=float, metavar="N", help="One core's peak FLOP/s: 197e12."),
    click.option("--peak-bandwidth", type=float, metavar="N", help="Its memory's bytes/s: 819e9."),
    click.option(
        "--tokens",
        multiple=True,
        callback=_tokens,
        metavar="[SERIES=]N",
        help="The tokens in one step, for tokens per second.",
    ),
    click.option("--module", metavar="REGEX", help="Only these modules, such as block_*/mlp."),
    click.option(
        "--core", multiple=True, callback=_numbers, metavar="0,2-5", help="Only these cores."
    ),
    click.option(
        "--step", multiple=True, callback=_numbers, metavar="0,2-5", help="Only these steps."
    ),
    click.option(
        "--phase",
        multiple=True,
        type=click.Choice(["forward", "backward", "recompute", "other"]),
        callback=_listed,
        metavar="PHASE",
        help="Only forward, backward, recompute or other.",
    ),
    click.option(
        "--program", multiple=True, callback=_listed, metavar="NAME", help="Only this program."
    ),
    click.option("--series", metavar="NAME", help="Only this kind of step, such as eval."),
    click.option(
        "--names",
        type=click.Choice(["auto", "scopes", "stack"]),
        default="auto",
        help="Take modules from scopes or the Python stack. Default: the stack where scopes lack.",
    ),
    click.option(
        "--jobs", type=click.IntRange(min=1), metavar="N", help="Read N captures at once."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Read the captures on this dask cluster."),
)

# It checks nothing, as a path may be a URL, but makes shells complete it.
PATH = click.Path(readable=False)
paths_argument = click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
_format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "csv", "markdown"]),
    default="text",
    help="How to print the result.",
)
_brief_option = click.option(
    "--brief",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, is_given: context.meta.update({_BRIEF: is_given}),
    help="Keep a JSON report to what the terminal shows.",
)


def format_option(command: Command) -> Command:
    return _format_option(_brief_option(command))


def is_brief() -> bool:
    return bool(click.get_current_context().meta.get(_BRIEF))


@dataclasses.dataclass(frozen=True)
class TraceOptions:
    run: str | None
    expect_cores: int | None
    topology: str | None
    peak_flops: float | None
    peak_bandwidth: float | None
    tokens: float | dict[str, float] | None
    filters: Filters
    names: str
    jobs: int | None
    scheduler: str | None

    @contextmanager
    def loading(self) -> Iterator[dict[str, Any]]:
        """The arguments for `xtrace.load`, with a progress line while they last."""
        with without_collector(), show_progress() as progress:
            yield {
                "run": self.run,
                "expect_cores": self.expect_cores,
                "topology": self.topology,
                "names": self.names,
                "peak_flops": self.peak_flops,
                "peak_bandwidth": self.peak_bandwidth,
                "tokens": self.tokens,
                "jobs": self.jobs,
                "executor": self.scheduler,
                "progress": progress,
            }

    def load_to_compare(self, path: str) -> Trace | Baseline:
        try:
            return self.load([path])
        except BaselineError:
            baseline = xtrace.load_baseline(path, self.expect_cores, self.topology)
            return baseline.select(**self.filters.arguments())

    def load(self, paths: Sequence[str]) -> Trace:
        """The trace at `paths`, with the filters applied."""
        with self.loading() as arguments:
            trace = xtrace.load(paths, **arguments)
        if not self.filters:
            return trace
        selected = trace.select(**self.filters.arguments())
        if trace.breakdown().has_ops and not selected.breakdown().has_ops:
            note(f"No op passes the filter. {selected.breakdown().why_empty}")
        return selected


@contextmanager
def without_collector() -> Iterator[None]:
    """Imports, op tables and instructions are many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def trace_options(command: Command) -> Command:
    """Add the shared options, which the command receives as `options`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        given["filters"] = Filters(*(given.pop(name) or "" for name in Filters._fields))
        shared = {field.name: given.pop(field.name) for field in dataclasses.fields(TraceOptions)}
        command(options=TraceOptions(**shared), **given)

    decorated: Command = gathered
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def note(text: str, label: str = "note") -> None:
    click.echo(f"{label}: {printable(text)}", err=True)


def warn(findings: Iterable[Finding], notes: Iterable[Note], prefix: str = "") -> None:
    """For output that has no place for findings, so that nobody reads it unwarned."""
    for finding in findings:
        note(f"{prefix}{finding.code}: {finding.message}", finding.severity)
    for remark in notes:
        note(prefix + remark.message)


def warn_of(trace: Trace) -> None:
    report = xtrace.check(trace)
    warn(report.findings, report.notes)
