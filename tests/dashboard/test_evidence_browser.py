"""In Chromium: advice, buffers and tables lead to what they are about."""

# ruff: noqa: F811
import re

import pytest
from dashboard_kit import logdir, training
from test_dashboard_browser import browser, click_on, in_url, visit  # noqa: F401
from test_pages_browser import CUT, LAPTOP, card, show

import xtrace
from memory_kit import program, run_of
from xspace_builder import Space

expect = pytest.importorskip("playwright.sync_api").expect
OPS = "#ops [col-id=op][role=gridcell]"


def sleepy():
    """The host takes 60 us to launch each step of 40 us, and sleeps for 1 ms after two of them."""
    space, at = Space(), 0
    core, host = space.tpu(), space.host()
    for step in range(12):
        host.span("PjitFunction(step)", at, 60)
        core.launch(at + 60, 40)
        core.op("fusion.1", at + 60, 40, "jit(step)/Net/mlp/dot_general:")
        at += 100
        if step in (2, 8):
            host.span("$time sleep", at, 1000)
            at += 1000
    return space


def test_advice_about_idle_time_chooses_a_gap_of_that_cause(visit):
    page = visit(sleepy().to_bytes(), "?view=overview")
    for words, causes in (
        ("time.sleep", "time.sleep1.00 ms"),
        ("launch-bound", "Causesdispatch60"),
    ):
        page.locator(".piece", has_text=words).get_by_text("On the timeline").click()
        expect(page.locator(".span-details")).to_contain_text(causes)
        page.go_back()


def test_advice_leads_to_all_its_ops_its_line_and_its_module(visit, samples):
    trace = xtrace.load(samples / "jax-cuda")
    pieces = trace.advice_report().pieces
    advice = next(p for p in pieces if len(p.ops) > 10 and "*" in p.module and p.source)
    page = visit(trace, "?view=overview")
    page.set_viewport_size(LAPTOP)
    piece = page.locator(".piece").nth(pieces.index(advice))

    roofline = card(page, "Roofline of ops")
    roofline.scroll_into_view_if_needed()
    longest = trace.breakdown().roofline(of_ops=True).points[0]
    expect(roofline.locator(".annotation", has_text=longest.op[-12:]).first).to_be_visible()
    click_on(page, roofline.locator(".point").first)
    in_url(page, "op", longest.op)
    page.go_back()

    piece.get_by_text(f"all {len(advice.ops)} ops").click()
    expect(card(page, f"Ops of {advice.code}")).to_contain_text(f"{len(advice.ops)} ops")
    with page.expect_download() as download:
        page.click(".ops .download")
    assert download.value.path().read_text().count("\n") == len(advice.ops) + 1
    page.go_back()
    piece.get_by_text(advice.source).click()
    of_line = trace.ops().query("source == @advice.source")
    expect(page.locator(".ops .hint")).to_contain_text(f"{len(of_line)} ops")
    page.get_by_role("button", name="All ops").click()
    expect(card(page, "Ops")).to_be_visible()
    show(page, view="modules", module="mlp/down")
    blocks = page.locator("#ops [col-id=module][role=gridcell]", has_text="down")
    expect(blocks.first).to_contain_text(re.compile(r"block_\d"))
    show(page, view="overview", module="")
    piece.get_by_text(advice.module, exact=True).click()
    expect(page.locator(".pill")).to_contain_text(f"module {advice.module}")
    expect(page.locator(OPS).first).to_be_visible()


def test_the_keyboard_opens_an_op_and_the_focus_follows(visit):
    page = visit(training().to_bytes())
    cell = page.locator("#ops [row-index='0'] [col-id=time_us]")
    cell.click()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#op-panel h2")).to_have_text("fusion.2")
    expect(page.locator("#op-panel")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#ops [row-index='1'] [col-id=time_us]")).to_be_focused()


def test_a_value_is_followed_through_a_loop(visit, samples):
    trace = xtrace.load(samples / "built-tpu-compiled")
    ops = trace.breakdown().heaviest_ops(60)["op"]
    report = next(r for r in map(trace.op, ops) if any(far[1:] for far in r.producers.values()))
    page = visit(trace, f"?op={report.about.op}")
    far = next(far for far in report.producers.values() if far[1:])
    page.locator(".op-operands .op-beyond").get_by_text(far[0], exact=True).first.click()
    expect(page.locator("#op-panel h2")).to_have_text(far[0])
    expect(page.locator("#op-panel")).to_be_focused()


def test_a_dump_says_whether_it_fits_and_leads_to_ops_and_modules(visit, tmp_path):
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump/step.hlo.pb").write_bytes(program())
    capture = logdir(tmp_path / "logs", only=run_of(program(scores=768)))
    page = visit(tmp_path / "dump", "?view=memory", compare=capture)
    page.set_viewport_size(LAPTOP)
    fits = page.locator(".tile", has_text="Fits")
    expect(fits).to_contain_text("unknown")
    for capacity, verdict in (
        ("400KiB", "noit does not fit, and needs 32 KiB"),
        ("1MiB", "yes42%"),
    ):
        page.fill(".field-capacity input", capacity)
        page.keyboard.press("Enter")
        expect(fits).to_contain_text(verdict)
    shapes = "[...document.querySelectorAll('.ag-cell[col-id=shape] span')]"
    page.wait_for_function(
        f"{shapes}.length && {shapes}.every((e) => e.scrollWidth <= e.clientWidth) && !({CUT})().length"
    )
    page.locator("#buffers-table [col-id=what]").get_by_text("slope").click()
    expect(page.locator("#op-panel h2")).to_have_text("slope")
    page.keyboard.press("Escape")
    page.locator(".live-modules").get_by_role("button", name="attn").click()
    expect(page.locator(OPS)).to_have_text(["scores", "scaled"])
    page.get_by_text("Tables").click()
    with page.expect_download() as download:
        page.click(".menu [data-csv=modules]")
    assert "Net/attn" in download.value.path().read_text()
    page.get_by_role("button", name="All modules").click()
    expect(card(page, "What to fix first")).to_be_visible()
    show(page, view="compare")
    expect(card(page, "Changes of the program")).to_contain_text("Net/attn")


def test_another_programs_memory_can_be_left_again(visit, tmp_path):
    space = run_of(program())
    space.tpu().launch(400, 50, "jit_small", program=2)
    space.tpu().op("hidden", 400, 50, "jit(step)/jvp(Net)/mlp/dot:", program=2)
    space.plane("/host:metadata").kind("jit_small(2)", **{"Hlo Proto": program(scores=64)})
    page = visit(logdir(tmp_path, only=space), "?view=memory")
    for name, peak in (("jit_small", "236 KiB"), ("jit_step", "428 KiB")):
        page.locator(".programs .chip", has_text=name).click()
        expect(page.locator(".tile-value").first).to_have_text(peak)
    in_url(page, "program", None)
