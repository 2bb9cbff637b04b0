"""The command `xtrace view`: serves the dashboard."""

from __future__ import annotations

import dataclasses
import gc
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from xtrace.base.filters import Filters
from xtrace_cli.options import (
    TraceOptions,
    note,
    paths_argument,
    trace_options,
    warn_of,
    without_collector,
)

if TYPE_CHECKING:
    from xtrace import Trace

_SWITCH_SECONDS = 0.0005


@click.command()
@paths_argument
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Listen on this port. Default: 6116, or the next free one.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--compare", metavar="PATH", help="The baseline of the Compare view.")
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Listen on this address instead of 127.0.0.1.",
)
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="Also answer to this host name, such as that of a proxy.",
)
@click.option("--url-prefix", default="/", metavar="/PATH/", help="Serve under this path.")
@trace_options
def view(
    paths: tuple[str, ...],
    port: int | None,
    no_browser: bool,
    compare: str | None,
    host: str,
    allow_host: tuple[str, ...],
    url_prefix: str,
    options: TraceOptions,
) -> None:
    """Open the dashboard: overview, modules, timeline, cores, comparison and memory.

    The filters set its first view, and can be changed there.
    """
    click.get_current_context().with_resource(starting := ExitStack())
    starting.enter_context(_quick_start())
    from xtrace_dash.opening import open_library
    from xtrace_dash.server import Dashboard, listen

    def load(sources: Sequence[Any], run: str | None) -> Trace:
        return dataclasses.replace(options, run=run, filters=Filters()).load(sources)

    with listen(host, port) as listener:  # before the load, so that a busy port fails at once
        # Much of reading a capture needs no interpreter, which can import Dash meanwhile.
        importing = threading.Thread(target=import_module, args=("dash_ag_grid",), daemon=True)
        importing.start()
        try:
            library = open_library(paths, options.run, load)
            if compare:
                library.add_baseline(compare, load)
        finally:
            importing.join()
        gc.disable()  # which loading has turned on again
        from xtrace_dash.app import warm_up
        from xtrace_dash.widgets import for_the_page

        for name, error in library.unreadable.items():
            note(
                f"Showing {library.first}, as {name} cannot be read. {for_the_page(error.message)}",
                "warning",
            )
        warn_of(library.run("").select(options.filters))
        with Dashboard(library, listener, url_prefix, [host, *allow_host], options.filters) as app:
            click.echo(app.url)
            if not app.is_local:
                note(f"Nothing sent to or from {host} is encrypted, the token included.", "warning")
            elif "SSH_CONNECTION" in os.environ:
                tunnel = f"ssh -L {app.port}:127.0.0.1:{app.port}"
                note(f"To open it on your own machine, connect with `{tunnel}`.")
            note("Ctrl-C stops it.", "serving")
            if not no_browser and _has_display():
                app.open_in_browser()
            try:
                warm_up(library)
                starting.close()
                app.wait()
            except KeyboardInterrupt:
                click.echo(err=True)


@contextmanager
def _quick_start() -> Iterator[None]:
    """Starting makes many objects and no garbage, in threads that should not wait for each other."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with without_collector():
            yield
    finally:
        sys.setswitchinterval(interval)


def _has_display() -> bool:
    """Without one, a text browser would take over the terminal."""
    names = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform != "linux" or any(map(os.environ.get, names))
