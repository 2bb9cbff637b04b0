"""The dashboard inside a notebook's output cell."""

from __future__ import annotations

import html
import sys
from collections.abc import Sequence
from typing import Any

import xtrace
from xtrace import Source, Trace
from xtrace_dash.library import Library
from xtrace_dash.opening import open_library
from xtrace_dash.server import Dashboard, listen


def show(
    source: Trace | Source | Sequence[Source],
    compare: Trace | Source | None = None,
    *,
    height: int = 860,
    port: int | None = None,
    url_prefix: str = "/",
    allow_hosts: Sequence[str] = (),
) -> Dashboard:
    """Serve the dashboard on 127.0.0.1 in the background, and show it inline in a notebook.

    Args:
        source: A trace, whose selection applies, or whatever `xtrace.load` takes.
        compare: The baseline of the Compare view.
        height: Of the frame, in pixels.
        port: By default a free one.
        url_prefix: Where a remote notebook server proxies the port, such as "/proxy/{port}/".
        allow_hosts: The host names under which that server is reached.
    """
    if isinstance(source, Trace):
        library = Library(source.run or "trace", source)
    else:
        sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
        library = open_library(sources, None, xtrace.load)
    if compare is not None:
        library.add_baseline(compare, xtrace.load)
    listener = listen(port=port)
    try:
        names = [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts
        dashboard = Dashboard(library, listener, url_prefix, names, is_url_saved=True)
    except BaseException:
        listener.close()
        raise
    if "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None:
        from IPython.display import display

        address = html.escape(dashboard.path if url_prefix.strip("/") else dashboard.url)
        frame = (
            f'<iframe src="{address}" title="xtrace" '
            f'style="width:100%;height:{int(height)}px;border:0"></iframe>'
        )
        display({"text/html": frame, "text/plain": dashboard.url}, raw=True)
    return dashboard
