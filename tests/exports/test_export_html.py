"""The offline report, in a browser."""

import os
import shutil
from importlib.util import find_spec

import pytest
from export_checks import HOSTILE

import xtrace
from builders import job, load
from xspace_builder import Space

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def report_browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (chromium and find_spec("playwright")):
        give_up = pytest.fail if os.environ.get("XTRACE_REQUIRE_BROWSER") == "1" else pytest.skip
        give_up("The browser tests need Playwright, and a Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def report(report_browser, tmp_path):
    """Opens a trace's report. Afterwards, nothing else was requested or logged."""
    page, noise = report_browser.new_page(offline=True), []
    path = tmp_path / "report.html"
    page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda message: noise.append(message))

    def show(trace):
        page.goto(xtrace.export(trace, "html", path).as_uri())
        return page

    yield show
    page.close()
    assert not noise


def test_every_section_has_its_numbers(report):
    trace = load(job((0, 1), groups="{{0,1,2,3}}"))
    page = report(trace)
    assert "2 of 4" in page.inner_text(".tiles")
    assert trace.rows("findings")["remedy"][0] in page.inner_text("#findings")
    row = page.locator(".row", has_text="mlp")
    assert row.inner_text().split() == ["mlp", "40.0", "us", "40.0", "us", "50.0%"]
    assert row.locator(".bar i").get_attribute("title") == "backward: 100.0%"
    boxes = [box.bounding_box()["width"] for box in page.locator(".icicle rect").all()]
    assert [width / boxes[0] for width in boxes] == pytest.approx([1, 0.5, 0.25], abs=0.01)
    for section, rows in {"top-ops": 3, "cores": 2, "collectives": 1, "idle-time": 1}.items():
        assert page.locator(f"#{section} tbody tr").count() == rows
    assert page.locator("#steps g").count() == 4


def test_the_tree_folds(report):
    page = report(load(job()))
    assert page.locator(".row", has_text="mlp").is_visible()
    page.click("summary")
    assert not page.locator(".row", has_text="mlp").is_visible()


def test_it_follows_the_colour_scheme_and_fits_a_phone(report):
    page = report(load(job(steps=1000)))
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert "slowest of 4 steps" in page.inner_text("#steps")
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_names_stay_text(report):
    space = Space(HOSTILE)
    core = space.tpu(device_type_string=HOSTILE)
    for at in (0, 100, 200):
        core.launch(at, 10, HOSTILE)
        core.op(HOSTILE, at, 10, f"{HOSTILE}/add:", category=HOSTILE, source=HOSTILE)
        space.host().step(at, at, 100)
        space.host().span(HOSTILE, at + 10, 90)
    page = report(load(space).select(module="<img"))
    assert page.locator("img, script, [onerror]").count() == 0
    for section in ("modules", "top-ops", "cores", "idle-time"):
        assert "<img src=x onerror=alert(1)>" in page.inner_text(f"#{section}")


def test_a_trace_without_ops_says_why(report):
    space = Space()
    space.host().span("train", 0, 10)
    page = report(load(space))
    assert "host-only" in page.inner_text("#findings")
    assert page.locator("table").count() == 0


def test_a_filter_is_stated_even_if_nothing_passes(report):
    page = report(load(job()).select(module="absent"))
    assert "module absent" in page.inner_text(".facts")
    assert "No op passes the filter" in page.inner_text("#modules")
