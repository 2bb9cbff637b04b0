"""In Chromium: no view shows one thing and claims another, and nothing is cut."""

# ruff: noqa: F811
import re
from urllib.parse import urlsplit

import pytest
from dashboard_kit import logdir, training
from dashboard_kit import page as drawn
from test_dashboard_browser import browser, in_url, shows_tree, visit  # noqa: F401

import xtrace
import xtrace_dash
from xspace_builder import Space, instruction
from xtrace_dash.query import VIEWS

expect = pytest.importorskip("playwright.sync_api").expect
OLD, NEW = "2026_01_01_00_00_00", "2026_01_02_00_00_00"
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
# What is wider than its box: headings, hints, banners, cells, and tables that would scroll.
CUT = """() => [...document.querySelectorAll(
  '.ag-header-cell-text, .ag-cell.number, .ag-cell .name:not(.what *), .ag-center-cols-viewport,'
  + '.card-head > *, .message, #page')]
  .filter((e) => e.clientWidth && e.scrollWidth > e.clientWidth + 1).map((e) => e.textContent)"""
LEAVES_ITS_BOX = """() => [...document.querySelectorAll('#icicle .slice text')].filter((text) => {
  const [own, box] = [text, text.parentNode.firstChild].map((e) => e.getBBox());
  return own.x + own.width > box.x + box.width || own.height > box.height + 2;
}).map((text) => text.textContent)"""


def newer():
    return training(mlp=35, start_ns=2 * 10**18)


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def show(page, **changes):
    page.evaluate("changes => xtrace.go(changes)", changes)


def test_an_address_keeps_its_run_and_a_stopped_server_is_said(browser, tmp_path):
    with browser.new_context() as context:
        page, idle = context.new_page(), context.new_page()
        with xtrace_dash.show(logdir(tmp_path, old=training()), port=0) as first:
            for tab in (page, idle):
                tab.goto(f"{first.url}&view=modules")
                expect(tab.locator(".module-heading b")).to_have_text("65.0 us")
                tab.wait_for_selector("[data-click=step] .sketch")  # which comes last
            assert urlsplit(page.url).query == f"view=modules&run={OLD}"
        page.click("#tree .name >> text=mlp")
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
        expect(page.locator("#page")).to_be_hidden()
        expect(page.locator("#facts")).to_be_hidden()
        with xtrace_dash.show(logdir(tmp_path, old=training(), new=newer()), port=first.port):
            expect(page.locator(".module-heading b")).to_have_text("20.0 us")
            idle.click("#tree .name >> text=mlp")
            expect(idle.locator(".module-heading b")).to_have_text("20.0 us")
            idle.click("#control-run")
            expect(idle.get_by_role("option")).to_have_text([NEW, OLD])


def test_an_address_outlives_a_second_logdir_and_a_newer_baseline(tmp_path):
    logdir(tmp_path / "logs/a", old=training())
    newer().write(tmp_path / f"logs/b/plugins/profile/{NEW}/w.xplane.pb")
    base = logdir(tmp_path / "base", old=training(mlp=27), new=newer())
    with xtrace_dash.show(tmp_path / "logs", base, port=0) as running:
        assert "-7.00 us" in drawn(running, view="compare", run=OLD, base=f"{base}/{OLD}")


def test_unknown_and_equal_runs_are_said(visit, tmp_path):
    page = visit(logdir(tmp_path, old=training(), new=newer()), "?view=compare&run=gone")
    expect(page.locator(".failure")).to_contain_text("has no run 'gone'")
    in_url(page, "run", "gone")
    page.get_by_role("button", name=f"Open {NEW}").click()
    in_url(page, "base", OLD)
    expect(page.locator(".sides b")).to_have_text([OLD, NEW])
    show(page, base="lost")
    expect(page.locator(".failure")).to_contain_text("has no run 'lost'")
    in_url(page, "base", "lost")
    show(page, base=NEW)
    expect(page.locator(".blank")).to_contain_text("The baseline is the same run")


def test_compare_names_both_sides_alike_and_tells_a_copy(visit, tmp_path):
    before, after = (logdir(tmp_path / name, run=training()) for name in ("before", "after"))
    page = visit(after, "?view=compare", compare=before)
    expect(page.locator(".sides b")).to_have_text([f"before/{OLD}", f"after/{OLD}"])
    expect(page.locator(".page-compare")).to_contain_text("seem to be the same run")


def test_a_damaged_newest_run_gives_way(visit, tmp_path):
    logdir(tmp_path, old=training(), new=newer())
    (tmp_path / f"plugins/profile/{NEW}/w.xplane.pb").write_bytes(b"")
    page = visit(tmp_path)
    expect(page.locator("#facts")).to_contain_text(f"The newer run {NEW} cannot be read")
    in_url(page, "run", OLD)
    show(page, run=NEW)
    expect(page.locator(".failure")).to_contain_text("The Run list has another")
    expect(page.locator("#app")).not_to_contain_text("--run")


def test_every_view_has_the_step_the_cores_and_the_notes(visit, tmp_path):
    space = Space()
    plane = space.tpu(0)
    for at in range(0, 1000, 200):
        plane.launch(at, 50)
        plane.op("fusion.1", at, 30, "jit(step)/Net/attn/dot_general:")
        plane.op("fusion.2", at + 30, 20, "jit(step)/mul:")
    trace = xtrace.load(logdir(tmp_path, only=space))
    summary, page = trace.summary(), visit(trace)
    note = next(note for note in summary.notes if note.code == "unscoped")
    expect(page.locator(".module-heading")).to_contain_text("Op time")
    for view in ("modules", "timeline", "cores", "memory", "overview"):
        show(page, view=view)
        page.wait_for_selector(f".page-{view}, #page > .blank")
        expect(page.locator(".step-time")).to_have_text(xtrace.base.wording.duration(trace.step_us))
        expect(page.locator(".standing .cores")).to_contain_text(summary.capture.cores)
        expect(page.get_by_text(note.message)).to_be_visible()


def test_cards_say_what_they_ignore_and_what_is_unknown(visit):
    page = visit(training().to_bytes(), "?view=overview&module=mlp")
    for title in ("Steps", "Idle time", "Hosts and cores", "Programs"):
        expect(card(page, title).locator(".hint")).to_contain_text("whatever")
    for title in ("Idle time", "Programs"):
        expect(card(page, title).locator(".hint")).to_contain_text("in total")
    expect(card(page, "Collectives")).to_contain_text("No collective passes the filter")
    expect(card(page, "What to fix first")).to_contain_text("only for module mlp")
    show(page, module="", step="4")
    expect(page.locator(".tile", has_text="Idle").locator(".tile-value")).to_have_text("unknown")
    expect(page.locator(".standing")).to_contain_text("Step time unknown")


def test_memory_says_which_figures_the_filter_changes(visit, samples):
    page = visit(samples / "built-tpu-compiled", "?view=memory&module=mlp&step=1")
    expect(page.locator(".tile-label").first).to_have_text("Peak, all buffers")
    expect(card(page, "Kinds").locator(".hint")).to_have_text(re.compile(r"MiB of .* at the peak"))
    expect(card(page, "Live bytes")).to_contain_text("only choose the program")


def test_a_dump_has_its_memory_view(visit, tmp_path):
    space = Space()
    space.program([instruction("add.1")])
    encoded = space.plane("/host:metadata").message.event_metadata[0].value.stats[0].bytes_value
    (tmp_path / "step.hlo.pb").write_bytes(encoded)
    page = visit(tmp_path, "?view=memory")
    expect(page.locator(".standing")).to_contain_text("No step time")
    expect(page.locator("#page")).to_contain_text("What holds the memory is unknown")


def test_the_slow_one_of_many_cores_is_in_every_list_and_chart(visit, tmp_path):
    space = Space()
    for core in range(512):
        for at in (0, 100, 200):
            space.tpu(core).launch(at, 50)
            space.tpu(core).op("fusion.1", at, 40 if core == 401 else 20, "jit(step)/mlp/dot:")
    trace = xtrace.load(space.to_bytes())
    page = visit(trace)
    expect(card(page, "By core").locator(".tick", has_text="401")).to_be_visible()
    show(page, view="cores")
    expect(page.locator(".page-cores .xtick", has_text="401")).to_have_count(3)
    expect(page.locator("#cores-table [row-index='0'] [col-id=core]")).to_have_text("401")
    xtrace.export(trace.select(module="mlp"), "html", tmp_path / "report.html")
    page.set_content((tmp_path / "report.html").read_text("utf-8"))
    expect(page.locator("#cores td:first-child", has_text="401")).to_be_visible()
    expect(page.locator("#cores")).to_contain_text("64 of 512 cores")
    expect(page.locator("#cores")).to_contain_text("Of all ops, whatever the filter")
    expect(page.locator("#collectives")).to_contain_text("No collective op passes the filter")


def test_the_reddest_row_is_where_time_is_lost(visit, samples):
    page = visit(samples / "built-tpu-8core", "?view=cores")
    expect(page.locator(".heat-map .ytick", has_text="layer_*/attention/scores")).to_be_visible()
    cells = page.locator(".heat-map .js-plotly-plot").evaluate("plot => plot.data[0]")
    reddest = max(range(1, len(cells["z"])), key=lambda row: max(cells["z"][row]))
    assert "layer_*/attention/scores</b>, the sum of 12" in cells["hovertext"][reddest][5]
    expect(page.locator(".field-step input")).to_have_attribute("placeholder", "100-105")


def test_one_layer_that_loses_time_alone_keeps_its_row():
    space = Space()
    for core in range(4):
        for layer in range(40):
            time = 18 if (core, layer) == (2, 31) else 9
            space.tpu(core).op(f"fusion.{layer}", 20 * layer, time, f"jit(f)/layer_{layer}/dot:")
    matrix = xtrace.load(space.to_bytes()).breakdown().heat_map(24)
    assert matrix.rows == ["", "layer_*", "layer_31"]
    assert matrix.excess[1:].tolist() == [[0, 0, 0, 0], [0, 0, 1, 0]]


def test_searching_choosing_filtering_and_downloading(visit):
    page = visit(training().to_bytes())
    page.fill(".page-modules .search input", "attn")
    shows_tree(page, "Net attn")
    page.click("[data-phase=forward]")
    expect(page.locator(".module-heading b")).to_have_text("30.0 us")
    shows_tree(page, "Net attn")
    expect(page.locator(".page-modules .search input")).to_have_value("attn")
    show(page, view="cores")
    page.wait_for_selector(".page-cores")
    show(page, view="modules", module="(?i)ATTN|unscoped", phase="")
    expect(page.locator(".page-modules .search input")).to_have_value("attn")
    page.dblclick("#tree [row-id=Net] .name")
    expect(page.locator(".crumb").last).to_have_text("Net")
    page.get_by_role("button", name="Filter to it").click()
    expect(page.locator(".pill")).to_contain_text("^Net")
    expect(page.locator(".module-heading b")).to_have_text("40.0 us")


def test_a_download_that_fails_saves_nothing(browser):
    with xtrace_dash.show(training().to_bytes(), port=0) as running, browser.new_context() as tabs:
        page, saved = tabs.new_page(), []
        page.on("download", lambda download: saved.append(download))
        page.goto(f"{running.url}?module=(")
        page.wait_for_selector(".failure")
        page.get_by_text("Tables").click()
        page.click(".menu [data-csv=ops]")
        expect(page.get_by_role("alert")).to_contain_text("no regular expression")
        assert not saved


def test_long_names_keep_what_tells_them_apart(visit):
    space, names = Space(), ("query", "key", "value", "output")
    for at, name in enumerate(names):
        path = f"jit(f)/Model/decoder/layers/block/self_attention.projection_of_{name}/dot:"
        space.tpu().op(f"fusion.{at}", 10 * at, 5, path)
    page = visit(space.to_bytes())
    page.set_viewport_size(LAPTOP)
    for name in names:
        for place in ("#tree .name", "#icicle .slice", "#ops [col-id=module] .name"):
            expect(page.locator(place, has_text=name[-5:])).to_have_count(1)
    page.wait_for_function(f"!({CUT})().length && !({LEAVES_ITS_BOX})().length")


def test_nothing_is_cut_on_a_laptop_and_a_phone_does_not_scroll_sideways(visit, samples):
    page = visit(samples / "jax-transformer-wide", compare=samples / "jax-transformer")
    page.wait_for_selector("#sources .ag-row")
    for view in VIEWS:
        page.set_viewport_size(LAPTOP)
        show(page, view=view)
        page.wait_for_selector(f".page-{view} :is(.ag-row, canvas)")
        if view != "timeline":
            page.wait_for_function(f"!({CUT})().length && !({LEAVES_ITS_BOX})().length")
        page.set_viewport_size(PHONE)
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")


def test_the_first_view_is_drawn_without_plotly(visit):
    page = visit(training().to_bytes())
    expect(page.locator(".by-step .point")).to_have_count(5)
    assert page.evaluate("window.Plotly") is None
    card(page, "By core").locator(".point").nth(2).click()
    in_url(page, "core", "1")  # each core has a bar of compute and one of communication
