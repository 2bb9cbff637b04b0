"""From the first screen to the proof: slow steps, the replay, loops and history."""

import pytest
from dashboard_kit import logdir, training
from simulated_jobs import Simulation
from test_dashboard_browser import browser, visit  # noqa: F401
from test_loops import scanned
from test_pages_browser import card
from test_timeline_browser import settled

import xtrace
from builders import load
from xtrace.base.wording import duration

expect = pytest.importorskip("playwright.sync_api").expect

LANES = """(kind) => Object.fromEntries(xtrace.timeline.groups.map((group) => [group.id,
  (group.data?.lanes || []).filter((lane) => lane.kind === kind)
    .flatMap((lane) => lane.name.map((name) => Object.values(lane.names[name])[0]))]))"""


def test_the_first_screen_leads_from_a_slow_step_to_its_critical_path(visit):  # noqa: F811
    trace = Simulation(hosts=2, more_load={(1, 7): 9000}).trace()
    page = visit(trace, "")
    expect(card(page, "What to fix first")).to_be_in_viewport()
    expect(page.locator(".piece").first).to_contain_text("Without it, the mean step of")
    expect(card(page, "Slow steps")).to_contain_text("in load (host worker-1)")
    page.get_by_role("button", name="Step 7", exact=True).click()
    path = settled(page).evaluate(LANES, "path")
    assert "load" in path["host-1"] and "compute" in path["core-1"]


def test_a_chosen_module_shows_the_replayed_step_and_its_layers(visit):  # noqa: F811
    trace = load(scanned())
    page = visit(trace, "?node=Net/layer/mlp")
    expect(page.locator("#replayed")).to_contain_text(duration(trace.what_if({"mlp": 2}).step_us))
    expect(card(page, "By layer").locator("svg")).to_be_visible()
    page.get_by_role("navigation").get_by_role("button", name="Timeline").click()
    layers = settled(page).evaluate(LANES, "turn")["core-0"]
    assert layers[:10] == [f"layer {n}" for n in (0, 1, 2, 3, 4, 4, 3, 2, 1, 0)]
    page.fill(".search input", "layer 2")
    page.keyboard.press("Enter")
    expect(page.locator(".span-details")).to_contain_text("45.0 us")


def test_compare_has_the_history_of_a_logdir(visit, tmp_path):  # noqa: F811
    runs = {f"run{n}": training(mlp=20 * n, start_ns=n * 10**18) for n in (1, 2, 3)}
    page = visit(logdir(tmp_path, **runs), "?view=compare")
    page.get_by_role("button", name="History of all 3 runs").click()
    for name in xtrace.runs(tmp_path):
        expect(card(page, "History").locator("table")).to_contain_text(name)


def test_a_finding_that_the_advice_tells_is_no_clean_run(visit, samples):  # noqa: F811
    page = visit(xtrace.load(samples / "built-tpu-8core"), "?view=overview")
    expect(page.locator(".page-overview .finding")).to_contain_text("straggler")
