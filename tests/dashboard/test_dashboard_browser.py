"""Drives Chromium through the dashboard. Any console error or foreign request fails a test."""

import os
import re
import shutil
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import pytest
from dashboard_kit import HOSTILE, logdir, training

import xtrace
import xtrace_dash
from xspace_builder import Space, instruction

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
try:
    from playwright.sync_api import expect, sync_playwright
except ImportError:
    CHROMIUM = None
DRAWN = {
    "Overview": ".page-overview .barlayer .point",
    "Modules": "#icicle .slice",
    "Timeline": ".page-timeline[data-settled=true]",
    "Cores": ".heat-map .hm image",
    "Compare": ".page-compare .barlayer .point",
}


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        give_up = pytest.fail if os.environ.get("XTRACE_REQUIRE_BROWSER") == "1" else pytest.skip
        give_up("The browser tests need Playwright, and a Chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser):
    problems = []
    with ExitStack() as stack:

        def open_page(source, search="?view=modules", **options):
            dashboard = stack.enter_context(xtrace_dash.show(source, port=0, **options))
            context = stack.enter_context(
                browser.new_context(viewport={"width": 1440, "height": 900})
            )
            page, ours = context.new_page(), (dashboard.url.partition("?")[0], "data:", "blob:")
            page.on("console", lambda m: m.type in ("error", "warning") and problems.append(m.text))
            page.on("pageerror", lambda error: problems.append(error.stack))
            page.on("request", lambda r: r.url.startswith(ours) or problems.append(r.url))
            page.goto(dashboard.url + search)
            return page

        yield open_page
        assert problems == []


def switch(page, view):
    page.get_by_role("navigation").get_by_role("button", name=view).click()
    page.wait_for_selector(DRAWN[view], state="attached")


def in_url(page, name, value):
    page.wait_for_function("([name, value]) => xtrace.state()[name] == value", arg=[name, value])


def click_on(page, element):
    """Plotly takes clicks on a layer above what it draws, and only after a hover."""
    box = element.bounding_box()
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(middle[0] - 2, middle[1])
    page.mouse.move(*middle)
    page.wait_for_selector(".hoverlayer .hovertext")
    page.mouse.click(*middle)


def tree(page):
    rows = "[...document.querySelectorAll('#tree .ag-row:has(.name)')]"
    by_position = ".sort((a, b) => a.getAttribute('row-index') - b.getAttribute('row-index'))"
    return f"{rows}{by_position}.map(row => row.querySelector('.name').textContent).join(' ')"


def shows_tree(page, names):
    page.wait_for_function(f"names => {tree(page)} == names", arg=names)


def test_every_view_in_light_and_dark_under_a_prefix(visit, samples):
    new, old = samples / "jax-transformer-wide", samples / "jax-transformer"
    page = visit(new, compare=old, url_prefix="/deep/er/")
    page.wait_for_selector(".by-step .point")
    expect(page.locator("#sources .ag-row").first).to_contain_text(".py:")
    for view in DRAWN:
        switch(page, view)
        before = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.click("#theme")
        expect(page.locator("body")).not_to_have_css("background-color", before)
    expect(page.locator("#diff-table [row-index='0'] .status")).to_have_text("slower")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_the_tree_folds_sorts_searches_and_chooses(visit):
    page = visit(training(slow=2).to_bytes())
    shows_tree(page, "Net attn mlp (unscoped)")
    page.click("#tree .ag-header-cell[col-id=forward_time_us]")
    shows_tree(page, "Net mlp attn (unscoped)")
    page.click("#tree .twist.open")
    shows_tree(page, "Net (unscoped)")
    page.fill(".page-modules .search input", "ML")
    shows_tree(page, "Net mlp")
    page.click("#tree [row-id='Net/mlp'] .name")
    in_url(page, "node", "Net/mlp")
    expect(page.locator("#ops [col-id=op][role=gridcell]")).to_have_text(["fusion.2"])
    expect(page.locator(".by-step .point")).to_have_count(5)
    with page.expect_download() as download:
        page.click(".ops .download")
    assert download.value.path().read_text().count("\n") == 2
    click_on(page, page.locator("#icicle .slice", has_text="attn").locator("path"))
    expect(page.locator(".crumb").last).to_have_text("attn")
    page.go_back()
    expect(page.locator(".crumb").last).to_have_text("mlp")


def test_filters_live_in_the_url_and_hold_for_all_views(visit, tmp_path):
    new = training(cores=(0, 1), mlp=35, start_ns=2 * 10**18)
    page = visit(logdir(tmp_path, old=training(), new=new), "?view=overview")
    expect(page.locator(".host-row .core.missing b")).to_have_text(["2", "3"])
    click_on(page, page.locator(".barlayer .point").nth(2))
    in_url(page, "step", "2")
    page.click("[data-phase=forward]")
    page.fill(".field-module input", "mlp")
    page.keyboard.press("Enter")
    in_url(page, "module", "mlp")
    switch(page, "Modules")
    shows_tree(page, "Net mlp")
    page.get_by_text("Remedy").click()
    expect(page.locator("#findings p")).to_be_visible()
    page.click("#control-run")
    page.get_by_role("option", name="2026_01_01").click()
    expect(page.locator("#findings")).to_be_empty()
    page.reload()
    expect(page.locator(".module-heading b")).to_have_text("20.0 us")
    expect(page.locator(".field-step input")).to_have_value("2")
    assert set(parse_qs(urlsplit(page.url).query)) == {"view", "run", "step", "phase", "module"}
    page.fill(".field-core input", "9")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Clear the filters").click()
    shows_tree(page, "Net attn mlp (unscoped)")


def test_the_timeline_zooms_pans_searches_and_explains(visit):
    page = visit(training(steps=400).to_bytes(), "?view=timeline")
    page.wait_for_selector(DRAWN["Timeline"])
    expect(page.locator(".status-line")).to_contain_text("merged")
    page.keyboard.press("Control+f")
    page.keyboard.type("fusion.2")
    page.keyboard.press("Enter")
    expect(page.locator(".found")).to_have_text("1 of 400 on core 0")
    page.keyboard.press("Enter")
    expect(page.locator(".span-details")).to_contain_text(re.compile("fusion.2.*210.000 us"))
    expect(page.locator(".status-line")).to_be_empty()
    page.keyboard.press("Escape")
    page.keyboard.press("f")
    in_url(page, "t", "209,231")

    page.wait_for_selector(DRAWN["Timeline"])
    canvas = page.locator("canvas.lanes").bounding_box()
    lane = page.evaluate("xtrace.timeline.laneHeight")
    x, y = canvas["x"] + 700, canvas["y"] + 22 + 22 + 3.5 * lane  # the second module track
    page.mouse.move(x, y)
    expect(page.locator(".tooltip")).to_contain_text("Net/mlp")
    page.mouse.click(x, y)
    expect(page.locator(".span-details h2")).to_have_text("mlp")
    page.mouse.down()
    page.mouse.move(x - 300, y, steps=3)
    page.mouse.up()
    page.wait_for_function("() => parseFloat(xtrace.state().t) > 213")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(page.locator(".range")).to_have_text("13.3 us")
    page.keyboard.press("0")
    in_url(page, "t", None)
    on_ruler, on_minimap = (x, canvas["y"] + 10), (x - 300, canvas["y"] - 18)
    for left, top in (on_ruler, on_minimap):
        before = page.evaluate("xtrace.state().t")
        page.mouse.move(left, top)
        page.mouse.down()
        page.mouse.move(left + 100, top, steps=2)
        page.mouse.up()
        page.wait_for_function("before => xtrace.state().t != before", arg=before)
        expect(page.locator(".range")).to_have_text(re.compile(r"6\.\d\d ms"))
    page.click(".fewer")
    in_url(page, "levels", "1")
    page.mouse.click(x, canvas["y"] + 32)
    assert page.evaluate("xtrace.timeline.groups[0].isFolded")
    page.get_by_role("button", name="Open module").click()
    expect(page.locator(".crumb").last).to_have_text("mlp")
    expect(page.locator("canvas")).to_have_count(0)


def test_the_heat_map_leads_to_the_module(visit):
    page = visit(training(slow=2).to_bytes(), "?view=cores")
    expect(page.locator(".verdict")).to_have_text("Core 2 computes 33% longer")
    click_on(page, page.locator(".heat-map .heatmap-label", has_text="20.0 us").first)
    expect(page.locator(".crumb").last).to_have_text("mlp")


def test_names_stay_text(visit):
    page = visit(training(name=HOSTILE, slow=1, mlp=50).to_bytes(), compare=training().to_bytes())
    page.locator("#tree .name", has_text=HOSTILE).click()
    expect(page.locator(".crumb").last).to_contain_text("<img src=x")
    page.locator("#icicle .slice", has_text="<img").locator("path").hover(force=True)
    expect(page.locator("#icicle .hovertext")).to_contain_text(HOSTILE)
    for view in DRAWN:
        switch(page, view)
        if view == "Timeline":
            page.fill(".search input", "onerror")
            page.keyboard.press("Enter")
            expect(page.locator(".span-details h2")).to_have_text(HOSTILE)
        assert page.locator("img").count() == 0


def test_an_op_opens_from_every_list_and_leads_to_its_neighbours(visit, samples):
    page = visit(samples / "built-tpu-compiled", "?node=head")
    page.set_viewport_size({"width": 1280, "height": 800})
    title, first = page.locator("#op-panel h2"), page.locator("#ops [row-index='0']")
    expect(page.locator("#ops .what", has_text=re.compile(r"matmul.*bf16\[")).first).to_be_visible()
    name = first.locator("[col-id=op]").inner_text()
    first.locator("[col-id=op] .cell").click()
    expect(title).to_have_text(name)
    expect(page.locator(".op-hlo")).to_contain_text(f"%{name} = ")
    operand = page.locator(".op-operands b").first
    neighbour = operand.inner_text()
    operand.click()
    expect(title).to_have_text(neighbour)
    expect(page.locator(".op-users").get_by_text(name, exact=True)).to_be_visible()
    page.go_back()
    page.reload()
    expect(title).to_have_text(name)
    with page.expect_download() as download:
        page.click("#op-panel .download")
    assert download.value.path().read_text().splitlines()[1].startswith("op,jit_train_step(")
    page.keyboard.press("Escape")
    expect(page.locator("#op-panel")).to_be_hidden()
    in_url(page, "node", "head")

    switch(page, "Overview")
    page.locator("#collectives-table [row-index='0'] [col-id=op] .cell").click()
    expect(page.locator(".op-facts")).to_contain_text("all-reduce")
    switch(page, "Timeline")
    expect(page.locator("#op-panel")).to_be_hidden()
    page.fill(".search input", name)
    page.keyboard.press("Enter")
    found = page.locator(".span-details h2").inner_text()
    page.get_by_role("button", name="Open op").click()
    expect(title).to_have_text(found)


def test_programs_without_times_list_their_ops(visit, tmp_path):
    space = Space()
    members = [instruction(HOSTILE, f"jit(step)/{HOSTILE}/mul", "multiply")]
    space.program([instruction("fusion.1", members=members)])
    encoded = space.plane("/host:metadata").message.event_metadata[0].value.stats[0].bytes_value
    (tmp_path / "step.hlo.pb").write_bytes(encoded)
    page = visit(tmp_path, "?op=fusion.2")
    expect(page.locator("#op-panel")).to_contain_text("Similar names are fusion.1")
    page.get_by_role("button", name="Close").click()
    expect(page.locator(".page-untimed")).to_contain_text("nothing is measured")
    page.click("#ops [col-id=op] .cell")
    page.click(".op-members .link")
    expect(page.locator("#op-panel h2")).to_have_text(HOSTILE)
    assert page.locator("img").count() == 0


def test_a_point_of_the_roofline_opens_its_module(visit, samples):
    page = visit(samples / "jax-cuda", "?view=overview&module=head")
    point = page.locator(".rooflines .card").first.locator(".point").first
    point.scroll_into_view_if_needed()
    click_on(page, point)
    in_url(page, "node", "Transformer/head")


def test_advice_leads_to_its_ops_and_to_its_place_on_the_timeline(visit, samples):
    page = visit(samples / "jax-cuda", "?view=overview")
    page.set_viewport_size({"width": 1280, "height": 800})
    piece = page.locator(".piece").first
    name = xtrace.load(samples / "jax-cuda").advice().op[0]
    assert page.locator(".field-module input").bounding_box()["width"] > 80
    piece.locator(".link", has_text=name).first.click()
    expect(page.locator("#op-panel h2")).to_contain_text(name)
    page.keyboard.press("Escape")
    piece.get_by_role("button", name="On the timeline").click()
    page.wait_for_selector(DRAWN["Timeline"], state="attached")
    expect(page.locator("#page .search input")).to_have_value(name)
    begin, end = map(float, parse_qs(urlsplit(page.url).query)["t"][0].split(","))
    assert 10_000 < end - begin < 13_000
