"""The timeline in Chromium at 1280 x 800: passes, the user's place, search, keys and failures."""

import re
from contextlib import ExitStack

import pytest
from dashboard_kit import training
from test_dashboard_browser import browser  # noqa: F401

import xtrace_dash
from xspace_builder import Space

expect = pytest.importorskip("playwright.sync_api").expect
EIGHT_CORES = range(8)
POINT = """([id, kind, level, time]) => {
  const line = xtrace.timeline, group = line.group(id), box = line.canvas.getBoundingClientRect();
  const index = group.data.lanes.findIndex((lane) => lane.kind === kind && lane.level === level);
  const down = group.top + xtrace.timelineDraw.SIZES.head + 2 + (index + 0.5) * line.laneHeight;
  return [box.left + line.toX(time), box.top + down - line.scroller.scrollTop];
}"""
SAVED_ADDRESS = "() => (xtrace.timeline.address.save(), location.href)"
OPACITY = """([x, y, width]) => {
  const { canvas } = xtrace.timeline, box = canvas.getBoundingClientRect();
  const { data } = canvas.getContext("2d").getImageData(x - box.left, y - box.top, width, 1);
  return data.filter((_, at) => at % 4 === 3).reduce((sum, alpha) => sum + alpha / 255 / width, 0);
}"""


@pytest.fixture
def visit(browser):  # noqa: F811
    problems = []
    with ExitStack() as stack:

        def open_page(source, search=""):
            source = source.to_bytes() if isinstance(source, Space) else source
            dashboard = stack.enter_context(xtrace_dash.show(source, port=0))
            size = {"width": 1280, "height": 800}
            page = stack.enter_context(browser.new_context(viewport=size)).new_page()
            page.on("pageerror", lambda error: problems.append(error.stack))
            page.goto(f"{dashboard.url}?view=timeline{search}")
            return settled(page)

        yield open_page
        assert problems == []


def settled(page):
    page.wait_for_function(
        "() => window.xtrace?.timeline?.isLive && !xtrace.timeline.painting"
        " && xtrace.timeline.host.dataset.settled === 'true'"
    )
    return page


def point(page, kind, time, level=0, group="core-0"):
    return settled(page).evaluate(POINT, [group, kind, level, time])


def window(page):
    return settled(page).evaluate("[xtrace.timeline.from, xtrace.timeline.to]")


def first_in_view(page):
    return settled(page).evaluate(
        "xtrace.timeline.groups.find((group) =>"
        " group.top + group.height > xtrace.timeline.scroller.scrollTop + 30).id"
    )


def in_url(page, name, beginning):
    page.wait_for_function(
        "([name, text]) => xtrace.state()[name]?.startsWith(text)", arg=[name, beginning]
    )


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def says(page, part, *texts):
    for text in texts:
        expect(page.locator(part)).to_contain_text(text)


def test_any_piece_chooses_its_pass_and_search_counts_passes(visit, samples):
    page = visit(samples / "jax-transformer", "&t=140000,160000")
    for time in (145_000, 149_000):
        page.mouse.move(*point(page, "scope", time, level=1))
        says(page, ".tooltip", "block_1 backward", "9.84 ms pass in 18 pieces")
        page.mouse.click(*point(page, "scope", time, level=1))
        says(page, ".span-details", "Backward pass", "Duration9.84 msOp time9.65 ms", "Count6Mean")
        press(page, "Escape")
        expect(page.locator(".span-details")).to_be_hidden()
    page.fill(".search input", "block_1 backward")
    press(page, "Enter")
    expect(page.locator(".found")).to_have_text("3 of 6 on core 0")


def test_an_op_has_one_duration_or_both_are_named(visit):
    space = Space()
    space.tpu().op("copy-done.2", 0, 370, device_times=(0, 194))
    for n in range(9):
        space.tpu().op(f"dot.{n}", 400 + 20 * n, 300)
    page = visit(space)
    page.mouse.click(*point(page, "op", 100))
    page.mouse.move(*point(page, "op", 110))
    for part in (".tooltip", ".span-details"):
        says(page, part, "194 us by the device's clock", "370 us by the trace's clock")
    page.mouse.move(*point(page, "op", 550, level=7))
    says(page, ".tooltip", "dot.7", "300 us", "Drawn shorter")


def test_the_place_survives_a_link_a_filter_and_back(visit):
    page = visit(training(range(12)), "&t=200,300")
    press(page, *"nnnn")
    page.mouse.click(*point(page, "op", 220, group="core-5"))
    in_url(page, "span", "core-5")

    def is_in_place():
        says(page, ".span-details", "fusion.2", "on core 5", "210.000 us")
        assert (first_in_view(page), window(page)) == ("core-4", [200, 300])

    link = page.url
    page.reload()
    is_in_place()
    page.click("[data-phase=forward]")
    is_in_place()
    page.go_back()
    is_in_place()
    press(page, "2")
    expect(page.locator("canvas.lanes")).to_have_count(0)
    page.go_back()
    is_in_place()
    page.goto(link.replace("210.000", "211.000"))
    expect(page.locator(".found")).to_have_text("The linked span is not in this run")
    expect(page.locator(".span-details")).to_be_hidden()


def test_search_starts_from_the_view_and_drops_no_press(visit):
    page = visit(training(EIGHT_CORES, steps=20), "&t=1000,1600&top=core-3")
    page.fill(".search input", "ml*")
    press(page, "Enter")
    expect(page.locator(".found")).to_have_text("6 of 20 on core 3")
    page.evaluate("for (let n = 0; n < 16; n++) document.querySelector('[title^=Next]').click()")
    expect(settled(page).locator(".found")).to_have_text("2 of 20 on core 4")
    page.fill(".search input", "jit_step")
    press(page, "Enter")
    says(page, ".span-details", "Program launch")


def test_a_rare_match_does_not_paint_the_whole_run(visit):
    space = Space()
    for step in range(1500):
        space.tpu().op("fusion.1", 100 * step, 99, "jit(f)/Net/dot_general:")
        space.tpu().op("rare.1", 100 * step + 99, 1, "jit(f)/Net/add:")
    page = visit(space)
    middles = [[*point(page, kind, 50_000), 300] for kind in ("scope", "op")]
    assert all(page.evaluate(OPACITY, middle) > 0.9 for middle in middles)
    page.fill(".search input", "rare")
    assert all(settled(page).evaluate(OPACITY, middle) < 0.3 for middle in middles)
    page.mouse.move(*middles[1][:2])
    says(page, ".tooltip", "rare.1", re.compile(r"match cover (0\.9\d*|1(\.0\d*)?)%"))


def test_a_finding_leads_to_its_place_and_back(visit):
    page = visit(training(EIGHT_CORES, slow=7), "&t=0,50")
    page.locator("#findings").get_by_role("button", name="On the timeline").click()
    says(page, ".span-details", "mlp", "on core 7", "Duration40.0 us")
    begin, end = window(page)
    assert end - begin == pytest.approx(212)
    assert "core-7" in page.evaluate("xtrace.timeline.groupsInSight().map(({ id }) => id)")
    page.go_back()
    expect(page.locator(".span-details")).to_be_hidden()
    assert (first_in_view(page), window(page)) == ("core-0", [0, 50])


def test_keys_choose_and_follow_the_pointer(visit):
    page = visit(training(), "&t=200,240")
    press(page, "Enter")
    expect(page.locator(".span-details h2")).to_have_text("fusion.2")
    press(page, ".", ".", ",")
    expect(settled(page).locator(".span-details h2")).to_have_text("fusion.3")
    press(page, "Escape", "0")
    page.evaluate("xtrace.timeline.show(200, 240)")
    x, y = point(page, "op", 205)
    page.mouse.move(x, y)
    says(page, ".tooltip", "fusion.1")
    press(page, "d", "d")
    says(page, ".tooltip", "fusion.2")
    press(page, "w")
    assert point(page, "op", 217)[0] == pytest.approx(x, abs=1)
    page.focus(".field-module input")
    press(page, "Escape")
    expect(page.locator(".field-module input")).not_to_be_focused()


def test_a_double_click_fits_what_the_panel_then_covers(visit):
    page = visit(training(EIGHT_CORES), "&t=200,300")
    bottom = page.evaluate("xtrace.timeline.canvas.getBoundingClientRect().bottom")
    points = [point(page, "op", 220, group=f"core-{core}") for core in range(4)]
    x, y = max(own for own in points if own[1] < bottom)
    page.mouse.click(x, y)
    expect(page.locator(".span-details")).to_be_visible()
    assert page.locator(".span-details").bounding_box()["y"] < y
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert window(page) == [209, 231]
    expect(page.locator(".span-details h2")).to_have_text("fusion.2")


def test_phases_gaps_and_collectives_are_explained(visit):
    space = training()
    space.host().span("next_batch", 270, 120)
    for step in range(5):
        space.host().step(step, 200 * step - 5, 75)
    page = visit(space, "&t=200,420")
    says(page, ".timeline-legend", "backward", "collective")
    page.mouse.move(*point(page, "op", 262))
    says(page, ".tooltip", "all-reduce.1", "collective")
    page.mouse.move(*point(page, "op", 240))
    says(page, ".tooltip", "fusion.3 backward")
    page.mouse.click(*point(page, "op", 300))
    says(page, ".span-details", "Duration135 us", "next_batch120 us", "Afterall-reduce.1")
    page.mouse.click(*point(page, "step", 240))
    says(page, ".span-details", "last op ends65.0 usStep time200 us")
    page.set_viewport_size({"width": 390, "height": 800})
    card = settled(page).locator(".page-timeline > .card")
    assert card.evaluate("card => card.scrollWidth <= card.clientWidth")


def test_a_failed_request_is_repeated_and_nothing_unknown_looks_idle(visit):
    page = visit(training(), "&t=200,300")
    gap, failed = [*point(page, "step", 282), 80], []
    assert page.evaluate(OPACITY, gap) < 0.03
    page.route("**/api/*", lambda route: (failed.append(route.request.url), route.abort()))
    press(page, *"d" * 7, "Enter")
    says(page, ".timeline-failure", "does not answer")
    while len(failed) < 3:
        page.wait_for_event("requestfailed")
    expect(page.locator(".timeline-failure")).to_be_visible()
    assert page.evaluate(OPACITY, gap) > 0.03
    page.unroute("**/api/*")
    expect(settled(page).locator(".timeline-failure")).to_be_hidden()
    assert page.evaluate("xtrace.timeline.groups[0].data.from") == 305


def test_a_box_that_came_without_its_name_gets_it_under_the_pointer(visit, monkeypatch):
    monkeypatch.setattr("xtrace_dash.timeline_names.MOST_NAMES", 1)
    page = visit(training(), "&t=200,300")
    page.mouse.move(*point(page, "op", 205))
    says(page, ".tooltip", "fusion.1 forward", "Net/attn")


def test_filtering_to_a_module_never_widens_the_filter(visit):
    page = visit(training(), "&t=200,300&module=mlp|unscoped")
    page.mouse.click(*point(page, "scope", 220))
    expect(page.locator(".span-details h2")).to_have_text("Net")
    page.get_by_role("button", name="Filter to module").click()
    page.wait_for_function("() => xtrace.state().module.includes('Net')")
    pattern = page.evaluate("xtrace.state().module")
    assert [bool(re.search(pattern, path)) for path in ("Net/mlp", "Net/attn", "(unscoped)")] == [
        True,
        False,
        False,
    ]


def test_layers_that_share_a_name_are_found_call_by_call_and_back_undoes_it(visit):
    space = Space()
    space.tpu().launch(0, 8000)
    for layer in range(80):
        space.tpu().op(f"dot.{layer}", 100 * layer, 30, "jit(f)/Model/Linear/dot_general:")
        space.tpu().op(f"fusion.{layer}", 100 * layer + 30, 70, "jit(f)/Model/Attention/exp:")
    page = visit(space)
    page.fill(".search input", "Linear")
    press(page, "Enter", "Enter", "Enter")
    says(page, ".span-details", "Stretch 3 of 80Start200.000 usDuration30.0 us", "Op time2.40 ms")
    expect(page.locator(".found")).to_have_text("3 of 80 on core 0")
    before = window(page)
    assert before[1] - before[0] < 300
    page.mouse.dblclick(*point(page, "scope", 240, level=1))
    page.wait_for_function("() => xtrace.state().t === '226.5,303.5'")
    page.go_back()
    assert window(page) == before

    press(page, "Escape")
    page.evaluate("xtrace.timeline.show(4000, 4004)")
    box = settled(page).locator(".minimap").bounding_box()
    x, y = box["x"] + 92 + (box["width"] - 92) / 2 + 3, box["y"] + 18
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 100, y, steps=2)
    page.mouse.up()
    begin, end = window(page)
    assert begin > 4500 and end - begin == pytest.approx(4)


def test_keys_reach_the_last_core_and_a_link_shows_its_span_on_a_small_screen(visit):
    page = visit(training(EIGHT_CORES), "&t=200,240")
    page.fill(".search input", "")
    press(page, "Escape", *"N" * 9, "P", "N", "Enter")
    says(page, ".span-details", "fusion.2", "on core 7")
    canvas = page.get_by_role("application", name="Timeline")
    expect(canvas).to_be_focused()
    expect(canvas).to_have_css("outline-style", "solid")
    link = re.sub("top=[^&]*", "top=core-5", settled(page).evaluate(SAVED_ADDRESS))
    page.set_viewport_size({"width": 900, "height": 560})
    page.goto(link)
    says(page, ".span-details", "on core 7")
    assert settled(page).evaluate("xtrace.timeline.showsLaneOf(xtrace.timeline.choice.chosen)")


def test_search_knows_steps_collectives_phases_and_filters(visit):
    page = visit(training(), "&t=200,500")
    inside, outside = ([*point(page, "op", time), 5] for time in (215, 415))
    page.fill(".search input", "step 1")
    assert settled(page).evaluate(OPACITY, inside) > 0.9 > 0.4 > page.evaluate(OPACITY, outside)
    for text, title in (("collective", "all-reduce.1"), ("backward attn", "attn")):
        page.fill(".search input", text)
        press(page, "Enter")
        expect(page.locator(".span-details h2")).to_have_text(title)
    page.click("[data-phase=forward]")
    for text, answer in (("fusion.3", "No match under these filters.*"), ("absent", "No match")):
        settled(page).fill(".search input", text)
        press(page, "Enter")
        expect(page.locator(".found")).to_have_text(re.compile(f"^{answer}$"))
