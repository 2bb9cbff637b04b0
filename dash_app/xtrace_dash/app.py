"""The Dash app: its page, and callbacks that are functions of the tab's URL alone."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dash import Dash, Input, Output
from flask import abort, request

from xtrace.base.errors import XtraceError
from xtrace.base.filters import Filters
from xtrace_dash import api, guard, op_panel, shell, standing, widgets
from xtrace_dash.library import Library
from xtrace_dash.pages import PAGES, modules, untimed
from xtrace_dash.query import Query

_log = logging.getLogger(__name__)
_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E"
    "%3Cpath fill='%234f83e8' d='M0 1h16v4H0z'/%3E%3Cpath fill='%2335b0a0' d='M0 6h10v4H0z'/%3E"
    "%3Cpath fill='%23f0a03c' d='M0 11h5v4H0z'/%3E%3C/svg%3E"
)
_INDEX = (
    '<!DOCTYPE html><html lang="en"><head>{%metas%}<title>{%title%}</title>'
    f'<link rel="icon" href="{_ICON}">'
    "{%css%}</head><body>{%app_entry%}{%config%}{%scripts%}{%renderer%}</body></html>"
)
_FIRST_VIEW_SCRIPTS = (
    ("dash", "dcc/async-dropdown.js"),
    ("dash", "dcc/async-datepicker.js"),  # which holds a part of the dropdown
    ("dash_ag_grid", "async-community.js"),
)
_BUSY = [(Output("progress", "className"), "busy", "")]


class _QuickDash(Dash):
    """Fetches at once the scripts that Dash would ask for only as it comes to need each."""

    def interpolate_index(self, *unnamed: Any, **parts: Any) -> str:
        lines = [parts["scripts"]]
        suites = f"{self.config.requests_pathname_prefix}_dash-component-suites"
        lines += [
            f'<script async src="{suites}/{package}/{path}"></script>'
            for package, path in _FIRST_VIEW_SCRIPTS
            if path in self.registered_paths[package]
        ]
        parts["scripts"] = "\n".join(lines)
        return str(super().interpolate_index(*unnamed, **parts))  # type: ignore[no-untyped-call]


def create_app(library: Library, prefix: str = "/") -> Dash:
    # What is spelled out here would otherwise be taken from DASH_* environment variables.
    app = _QuickDash(
        __name__,
        assets_folder=str(Path(__file__).parent / "assets"),
        assets_external_path="",
        include_assets_files=True,
        routes_pathname_prefix="/",
        requests_pathname_prefix=prefix,
        serve_locally=True,
        compress=False,
        enable_mcp=False,
        shared_storage=None,
        suppress_callback_exceptions=True,
        add_log_handler=False,
        index_string=_INDEX,
        title="xtrace",
        update_title="",
    )
    app.enable_dev_tools(
        debug=False,
        dev_tools_ui=False,
        dev_tools_props_check=False,
        dev_tools_serve_dev_bundles=False,
        dev_tools_hot_reload=False,
        dev_tools_prune_errors=False,
        dev_tools_disable_version_check=True,
    )
    app.server.debug = False
    serial = uuid.uuid4().hex  # by which an open tab notices that the server was restarted
    app.layout = lambda: shell.layout(library, serial)  # anew, with the runs found since
    app.server.register_blueprint(api.blueprint(library))
    _add_callbacks(app, library)
    app.server.before_request(_refuse_unknown_paths)
    app.server.after_request(guard.finisher(app.csp_hashes(), serial))
    return app


def warm_up(library: Library) -> None:
    """Works out the first view's figures while the browser is still loading its scripts."""
    with suppress(XtraceError):  # the view says what went wrong
        run = library.run("")
        run.summary(Filters())
        query = Query.parse({})
        PAGES[query.view](library, query)


def _add_callbacks(app: Dash, library: Library) -> None:
    in_browser: Callable[..., None] = app.clientside_callback
    in_browser("() => window.xtrace.start()", Output("query", "data"), Input("app", "id"))
    for name in shell.RUN_LISTS:
        in_browser(
            f"value => window.xtrace.runChosen('{name}', value)",
            Input(f"control-{name}", "value"),
            prevent_initial_call=True,
        )

    @app.callback(
        Output("facts", "children"),
        Output("findings", "children"),
        Output("page", "children"),
        Input("query", "data"),
        running=_BUSY,
        prevent_initial_call=True,
    )
    def show_page(given: dict[str, str]) -> tuple[Any, Any, Any]:
        query = Query.parse(given)
        try:
            run = library.run(query.run)
        except XtraceError as error:
            shell.suggest(None)
            way_out, label = {"run": library.first}, f"Open {library.label(library.first)}"
            return None, None, widgets.failure(error.message, way_out, label)
        shell.suggest(run)
        if query.view not in ("compare", "memory") and not run.has_times:
            page = _explained(lambda: untimed.page(run, query))
        else:
            page = _explained(lambda: PAGES[query.view](library, query))
        return standing.strip(library, run, query), shell.findings(run, query), page

    @app.callback(
        Output("icicle", "children"),
        Output("module-details", "children"),
        Input("chosen", "data"),
        running=_BUSY,
        prevent_initial_call=True,
    )
    def show_module(given: dict[str, str]) -> tuple[Any, Any]:
        query = Query.parse(given)
        return (
            _explained(lambda: modules.icicle(library.run(query.run), query)),
            _explained(lambda: modules.details(library.run(query.run), query)),
        )

    @app.callback(
        Output("op-panel", "children"),
        Input("opened", "data"),
        running=_BUSY,
        prevent_initial_call=True,
    )
    def show_op(given: dict[str, str]) -> Any:
        query = Query.parse(given)

        def render() -> Any:
            trace = library.run(query.run).select(query.filters)
            return op_panel.panel(trace.op(query.op, query.op_program or None))

        return _explained(render, op_panel.CLOSED, "Close") if query.op else None

    # On its own, because it alone needs the single events, and the rest should not wait for them.
    @app.callback(
        Output("by-step", "children"),
        Output("replayed", "children"),
        Input("by-step-query", "data"),
        prevent_initial_call=True,
    )
    def show_steps(given: dict[str, str]) -> Any:
        query = Query.parse(given)
        chart = _explained(lambda: modules.by_step(library.run(query.run), query))
        return chart, _explained(lambda: modules.replayed(library.run(query.run), query))


def _explained(
    render: Callable[[], Any],
    way_out: Mapping[str, str] = widgets.NO_FILTERS,
    label: str = "Clear the filters",
) -> Any:
    try:
        return render()
    except XtraceError as error:
        return widgets.failure(error.message, way_out, label)
    except Exception as error:
        _log.exception("xtrace could not draw a view")
        return widgets.failure(
            f"This is a bug in xtrace ({type(error).__name__}). The terminal has the details."
        )


def _refuse_unknown_paths() -> None:
    """Dash would answer any path with the page."""
    if request.url_rule and request.url_rule.rule == "/<path:path>":
        abort(404)
