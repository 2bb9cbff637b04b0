"""The Memory view, in Chromium and through its routes."""

from dashboard_kit import HOSTILE, get, logdir, page, training
from test_dashboard_browser import browser, in_url, visit  # noqa: F401

import xtrace_dash
from memory_kit import KIB, program, run_of


def test_choosing_a_point_shows_what_is_live_there(visit, tmp_path):  # noqa: F811
    from playwright.sync_api import expect

    tab = visit(logdir(tmp_path, only=run_of(program(attn=HOSTILE))), "?view=memory")
    buffers, kinds = tab.locator("#buffers-table"), tab.locator(".page-memory .upper .held")
    expect(buffers).to_contain_text("slope")
    expect(tab.locator(".schedule .annotation")).to_have_text("peak 428 KiB")
    expect(tab.locator(".live-modules")).to_contain_text("<img src")

    box = tab.locator(".schedule .nsewdrag").bounding_box()
    x, y = box["x"] + box["width"] * 0.3, box["y"] + box["height"] / 2
    tab.mouse.move(x - 2, y)
    tab.mouse.move(x, y)
    expect(tab.locator(".hoverlayer .hovertext")).to_contain_text("396 KiB at scores")
    tab.mouse.click(x, y)
    in_url(tab, "at", "1")
    expect(buffers).to_contain_text("scores")
    expect(kinds.first).to_contain_text("other temporaries256 KiB")

    tab.get_by_role("button", name="By kind").click()
    expect(tab.locator(".schedule .legend")).to_contain_text("optimizer state")
    tab.get_by_role("button", name="Back to the peak").click()
    expect(buffers).to_contain_text("slope")


def test_the_cards_and_their_downloads(tmp_path):
    runs = logdir(tmp_path, old=run_of(program()), new=run_of(program(scores=768)))
    with xtrace_dash.show(runs, port=0) as dashboard:
        assert "Net/attn holds 768 KiB of 940 KiB" in page(dashboard, view="memory", at="99")
        assert "No buffer passes" in page(dashboard, view="memory", module="absent")
        assert "+512 KiB" in page(dashboard, view="compare")
        assert b"scores" in get(dashboard, "/api/table/live_buffers.csv", at="1").body
        changes = get(dashboard, "/api/table/memory_diff.csv").body.decode()
        assert f"Net/attn,1,{256 * KIB},{768 * KIB},{512 * KIB}" in changes


def test_a_run_without_programs_says_why(tmp_path):
    with xtrace_dash.show(logdir(tmp_path, only=training()), port=0) as dashboard:
        assert "holds no HLO" in page(dashboard, view="memory")
