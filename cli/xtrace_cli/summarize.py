"""`xtrace summarize`."""

from __future__ import annotations

import click

from xtrace_cli.options import TraceOptions, format_option, paths_argument, trace_options, warn_of


@click.command()
@paths_argument
@click.option("--all", "show_all", is_flag=True, help="Show every module; fold nothing.")
@click.option("--depth", type=click.IntRange(min=1), metavar="N", help="Show N levels of modules.")
@trace_options
@format_option
def summarize(
    paths: tuple[str, ...],
    show_all: bool,
    depth: int | None,
    options: TraceOptions,
    output_format: str,
) -> None:
    """What was captured, the module tree, and the findings."""
    trace = options.load(paths)

    from xtrace.reports import tabular
    from xtrace.trace import summary_of
    from xtrace_cli import summary_output, terminal

    if output_format == "text":
        summary_output.print_text(summary_of(trace, depth, not show_all))
    elif output_format == "markdown":
        click.echo(summary_output.markdown(summary_of(trace, depth, not show_all)))
    else:
        modules = trace.modules()
        modules = modules[modules.depth < depth] if depth else modules
        if output_format == "csv":
            warn_of(trace)
            click.echo("".join(tabular.csv_chunks(modules)), nl=False)
        else:
            result = {
                "schema": terminal.JSON_SCHEMA,
                "cores_found": trace.cores_found,
                "cores_expected": trace.cores_expected,
                "step_us": trace.step_us,
                "findings": tabular.records(trace.findings()),
                "notes": trace.notes,
                "modules": tabular.records(modules),
            }
            terminal.print_json(result)
