"""In Chromium: what the page shows belongs to its address, and each figure to its label."""

# ruff: noqa: F811
import os
import random

import pytest
from dashboard_kit import logdir, training
from test_dashboard_browser import browser, in_url, visit  # noqa: F401

import xtrace
import xtrace_dash
from memory_kit import program, run_of
from xspace_builder import Space

expect = pytest.importorskip("playwright.sync_api").expect
OLD, NEW = "2026_01_01_00_00_00", "2026_01_02_00_00_00"
TIME, OPS = ".module-heading b", "#ops [col-id=op][role=gridcell]"
# Counts the requests in flight, and holds each reply back for as long as `window.delay` says.
SLOW_NETWORK = """
const quick = window.fetch;
window.inFlight = 0;
window.fetch = async (address, options) => {
  const wait = window.delay?.(options?.body || "") || 0;
  window.inFlight++;
  try {
    const reply = await quick(address, options);
    await new Promise((done) => setTimeout(done, wait));
    return reply;
  } finally {
    window.inFlight--;
  }
};"""
# All that the address decides. The tree's folds and the tables' scrolling are not in it.
FIGURES = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const words = (node) =>
    node.nodeType === Node.TEXT_NODE ? node.data
    : node.matches?.('.ag-root-wrapper, .graph, .page-timeline, #tree-expand, style') ? ''
    : [...node.childNodes].map(words).join('');
  const rows = (grid) => dash_ag_grid.getApi(grid.closest('[id]').id).getGridOption('rowData');
  return {
    words: all('#trouble, #facts, #findings, #page, #op-panel').map(words),
    controls: all('label.field input, #control-run, #control-base')
      .map((e) => [e.value || e.textContent, e.placeholder]),
    pressed: all('[aria-pressed=true], [aria-current=true]').map(words),
    tables: all('.ag-root-wrapper').map(rows),
    sketches: all('[data-sketch]').map((host) => [host.dataset.sketch, host.querySelectorAll('g').length]),
    plots: all('.js-plotly-plot').map((plot) => plot.data?.map(({ x, y, z }) => [x, y, z])),
    timeline: all('.page-timeline').map(() => xtrace.timeline.groups.map(({ id }) => id)),
  };
}"""
CLICKS = [
    *["#tree .name", "#icicle .slice", ".crumb", "[data-phase=forward]", "[data-phase=backward]"]
    * 3,
    *["#module-details .point", ".module-heading .button", "#ops [col-id=op] .cell", "#clear"],
    *[
        "[data-view]",
        "[data-view=modules]",
        "[data-view=modules]",
        "#page [data-go]",
        "#op-panel [data-go]",
    ],
    *["run", "back", "back", "forward", "Escape"],
]


def two_runs(folder):
    return logdir(folder, old=training(), new=training(name="ffn", mlp=35, start_ns=2 * 10**18))


def slowed(page):
    page.context.add_init_script(SLOW_NETWORK)
    page.reload()
    settled(page)
    return page


def settled(page):
    """The figures, once they are all there and have stopped changing."""
    before = None
    for _ in range(100):
        page.wait_for_function(
            "() => !window.inFlight && document.querySelector('.standing')"
            " && !document.querySelector('#progress.busy, #by-step > .note, .graph:not(:has(svg))')"
        )
        page.wait_for_timeout(200)
        now = page.evaluate(FIGURES)
        if now == before and not page.evaluate("window.inFlight"):
            return now
        before = now
    pytest.fail("The page never comes to rest")


def test_a_chosen_module_follows_the_filters_and_the_back_button(visit, samples):
    page = slowed(visit(samples / "jax-transformer"))
    page.click("#tree [row-id='Transformer/block_1/mlp'] .name")
    expect(page.locator(TIME)).to_have_text("8.39 ms")
    whole = settled(page)
    page.click("[data-phase=forward]")
    assert settled(page)["sketches"][0] != whole["sketches"][0]
    assert page.locator(TIME).inner_text() == "1.82 ms"
    page.go_back()
    assert settled(page) == whole


def test_a_chosen_module_follows_the_run(visit, tmp_path):
    page = slowed(visit(two_runs(tmp_path)))
    page.click("#tree [row-id=Net] .name")
    expect(page.locator(TIME)).to_have_text("75.0 us")
    page.click("#control-run")
    page.get_by_role("option", name=OLD).click()
    settled(page)
    assert page.locator(TIME).inner_text() == "60.0 us"
    assert "ffn" not in page.locator("#page").text_content()


@pytest.mark.parametrize("late", ["chosen", "query"])
def test_a_late_reply_is_not_drawn_over_a_newer_one(visit, late):
    page = slowed(visit(training().to_bytes()))
    page.evaluate(
        'late => { window.delay = (body) => body.includes(`"id":"${late}"`) && 700 }', late
    )
    clicks = ["#tree [row-id='Net/attn'] .name", "[data-phase=forward]"]
    for target in clicks if late == "chosen" else clicks[::-1]:
        page.click(target)
    settled(page)
    assert page.locator(TIME).inner_text() == "10.0 us"
    assert page.locator(OPS).all_inner_texts() == ["fusion.1"]


def act(page, rng, action):
    if action in ("back", "forward"):
        page.evaluate(f"() => {{ navigation.canGo{action.title()} && history.{action}() }}")
    elif action == "Escape":
        page.keyboard.press(action)
    elif action == "run":
        page.locator("#control-run").dispatch_event("click")
        page.get_by_role("option", selected=False).click()  # the chosen one would not close it
    else:  # in one go, since a reply may redraw the page at any moment
        page.evaluate(
            """([selector, where]) => {
              const found = document.querySelectorAll(selector);
              const click = new MouseEvent('click', { bubbles: true, detail: 1 });
              found[Math.floor(where * found.length)]?.dispatchEvent(click);
            }""",
            [action, rng.random()],
        )


@pytest.mark.parametrize("seed", range(int(os.environ.get("XTRACE_CLICK_SEEDS", 2))))
def test_after_any_clicks_the_page_equals_its_address_reloaded(visit, tmp_path, seed):
    rng, page = random.Random(seed), slowed(visit(two_runs(tmp_path)))
    fresh, done, addresses = page.context.new_page(), [], set()
    for _ in range(4):
        delays = [rng.choice([0, 0, 100, 400]) for _ in range(20)]
        page.evaluate("delays => { window.delay = () => delays.pop() }", delays)
        for action in rng.choices(CLICKS, k=5):
            act(page, rng, action)
            done.append(action)
            page.wait_for_timeout(rng.choice([0, 50, 300]))
        shown = settled(page)
        fresh.goto(page.url)
        assert shown == settled(fresh), (page.url, done)
        addresses.add(page.url)
    assert len(addresses) > 2


@pytest.mark.parametrize("cores", [range(8, 40), range(200)])
def test_each_core_number_stands_over_its_own_column(visit, cores):
    space = Space()
    for ordinal, core in enumerate(cores):
        plane = space.tpu(ordinal, core)
        for at in (0, 100, 200):
            plane.launch(at, 50)
            plane.op("fusion.1", at, 40 if core == 29 else 20, "jit(step)/mlp/dot:")
    page = visit(space.to_bytes(), "?view=cores")
    expect(page.locator(".page-cores .xtick", has_text="29")).to_have_count(3)
    charts = page.evaluate(
        """() => [...document.querySelectorAll('.js-plotly-plot')].map((plot) => {
          const area = plot.querySelector('.nsewdrag').getBoundingClientRect(), { x } = plot.data[0];
          return [...plot.querySelectorAll('.xtick text')].map((tick) => {
            const { left, width } = tick.getBoundingClientRect();
            return [tick.textContent, x[Math.floor(((left + width / 2 - area.left) / area.width) * x.length)]];
          });
        })"""
    )
    for ticks in charts:
        labels, columns = zip(*ticks, strict=True)
        assert len(labels) >= 7 and labels == columns


@pytest.mark.parametrize("most_points", [600, 2])
def test_the_whole_width_of_a_memory_bar_is_its_own_point(
    visit, tmp_path, monkeypatch, most_points
):
    monkeypatch.setattr("xtrace.reports.memory_schedule._MOST_POINTS", most_points)
    trace = xtrace.load(logdir(tmp_path, only=run_of(program())))
    schedule, page = trace.memory_report().schedule(), visit(trace, "?view=memory")
    edges = [*schedule.points.tolist(), schedule.end]
    assert len(edges) > 2
    for point, end, op in zip(edges, edges[1:], schedule.ops, strict=False):
        for part in (0.05, 0.95):
            settled(page)
            box = page.locator(".schedule .nsewdrag").bounding_box()
            x = box["x"] + box["width"] * (point + part * (end - point)) / schedule.end
            page.mouse.move(x, box["y"] + 50)
            expect(page.locator(".hoverlayer .hovertext")).to_contain_text(op)
            page.mouse.click(x, box["y"] + 50)
            in_url(page, "at", str(point))
            page.mouse.move(0, 0)
            page.go_back()


@pytest.mark.parametrize("use", ["zoom", "download"])
def test_a_restart_on_another_capture_of_the_same_name_mixes_nothing(browser, tmp_path, use):
    with browser.new_context() as context:
        page, saved = context.new_page(), []
        page.on("download", lambda download: saved.append(download))
        with xtrace_dash.show(logdir(tmp_path / "a", run=training()), port=0) as first:
            page.goto(f"{first.url}&view=timeline")
            page.wait_for_selector(".page-timeline[data-settled=true]")
        other = logdir(tmp_path / "b", run=training(cores=(0, 1)))
        with xtrace_dash.show(other, port=first.port):
            if use == "zoom":
                page.keyboard.press("+")
            else:
                page.get_by_text("Tables").click()
                page.click(".menu [data-csv=cores]")
            expect(page.locator(".standing .cores")).to_contain_text("2 of 4")
            page.wait_for_selector(".page-timeline[data-settled=true]")
            assert page.evaluate("xtrace.timeline.groups.length") == 2
            assert not saved
