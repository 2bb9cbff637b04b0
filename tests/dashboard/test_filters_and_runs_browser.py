"""In Chromium: typed filters, the list of runs, and what downloads are called."""

# ruff: noqa: F811
import pytest
from dashboard_kit import training
from test_dashboard_browser import browser, in_url, visit  # noqa: F401
from test_one_value import train_and_eval
from test_pages_browser import show

import xtrace_dash

expect = pytest.importorskip("playwright.sync_api").expect
TIME = ".module-heading b"
DAYS = [f"2026_01_0{day}_00_00_00" for day in range(1, 7)]


def test_typed_filters_hold_and_each_figure_names_its_base(browser):
    with (
        xtrace_dash.show(train_and_eval(), port=0) as running,
        browser.new_context(has_touch=True) as context,
    ):
        page = context.new_page()
        page.goto(f"{running.url}&view=modules")
        expect(page.locator(".other-series")).to_have_text("Other steps:eval")
        page.fill(".field-module input", "small")
        page.click("[data-phase=backward]")
        expect(page.locator(".pill")).to_have_text(
            "module small; phase backward: 5.6% of the whole run's op time"
        )
        expect(page.locator(".module-heading")).to_contain_text(
            "33.3% of the op time per train step"
        )
        page.fill(".field-program input", "jit_train, jit_eval")
        page.tap("[data-phase=backward]")
        expect(page.locator(".pill")).to_contain_text("program jit_train or jit_eval: 75.0%")
        page.fill(".field-core input", "7")
        page.click("#clear")
        expect(page.locator(TIME)).to_have_text("60.0 us")
        expect(page.locator(".field-core input")).to_have_value("")

        page.locator(".other-series .link").click()
        expect(page.locator(TIME)).to_have_text("600 us")
        page.go_back()

        page.route("**/*.csv?*", lambda route: route.abort())
        page.click(".ops .download")
        expect(page.get_by_role("alert")).to_contain_text("Nothing was downloaded")
        page.unroute("**/*.csv?*")
        with page.expect_download() as download:
            page.click(".ops .download")
        expect(page.get_by_role("alert")).to_be_hidden()
        first = download.value.suggested_filename
        show(page, phase="backward", node="Net/big")
        with page.expect_download() as download:
            page.click(".ops .download")
        assert download.value.suggested_filename == first.replace(
            ".csv", "-phase_backward-node_Net_big.csv"
        )


def test_the_list_is_in_order_marks_bad_runs_and_gains_new_ones(visit, tmp_path):
    def write(day, mlp=20, cut=None):
        path = tmp_path / f"plugins/profile/{DAYS[day]}/w.xplane.pb"
        training(cores=(0, 1), mlp=mlp, start_ns=(day + 1) * 10**18).write(path)
        path.write_bytes(path.read_bytes()[:cut])

    write(0, cut=-200), write(1), write(2, cut=0)
    (tmp_path / "plugins/profile" / DAYS[3]).mkdir()
    page = visit(tmp_path, "?view=cores")
    expect(page.locator("#facts .warning")).to_contain_text(f"The newer run {DAYS[3]}")
    expect(page.locator(".verdict.warning")).to_have_text("Only 2 of 4 cores are compared")
    write(4, mlp=35)
    page.click("#control-run")
    marks = ["", " (empty)", " (unreadable)", "", " (damaged)"]
    labels = [day + mark for day, mark in zip(DAYS[4::-1], marks, strict=True)]
    expect(page.get_by_role("option")).to_have_text(labels)
    page.get_by_role("option", name=DAYS[4]).click()
    in_url(page, "run", DAYS[4])
    show(page, view="compare")
    expect(page.locator(".sides b")).to_have_text([DAYS[1], DAYS[4]])
    write(5, mlp=50)
    page.goto(page.url.replace(DAYS[4], DAYS[5]))
    expect(page.locator("#control-run")).to_have_text(DAYS[5])
    expect(page.locator(".page-compare")).to_contain_text("+30.0 us")
