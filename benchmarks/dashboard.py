"""Times the dashboard on the 200 MB TPU capture: first view, filters, zooms and reply sizes.

    python benchmarks/dashboard.py [FOLDER] [--against XTRACE] [--only-first-view]

FOLDER is a capture to use instead of building one. The first view is timed from the start of
`xtrace view` until a browser that is already open shows the first screen; this needs
Playwright and a Chromium on PATH. The rest is timed over HTTP, with no browser, each request once.
XTRACE is the command of another version, whose first view is timed in turns with this one's.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

ROUNDS = 7
OWN = (sys.executable, "-m", "xtrace_cli")
STAGES = ("address printed", "first view drawn")
VIEWS = ("overview", "modules", "timeline", "cores")
COLUMNS = 890  # what a window 1440 pixels wide asks for
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def serving(folder: str, xtrace: Sequence[str] = OWN) -> Iterator[str]:
    command = [*xtrace, "view", folder, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            url = server.stdout.readline().decode().strip()
            if not url:
                raise SystemExit(f"`xtrace view {folder}` failed. Run it to see why.")
            yield url
        finally:
            server.terminate()


def first_view(folder: str, against: str | None) -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        print("first view: not measured, as there is no Chromium on PATH")
        return
    from playwright.sync_api import sync_playwright

    commands = {"": OWN} | ({", the other": [against]} if against else {})
    times = {name: [] for name in commands}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        for _ in range(ROUNDS):
            for name, command in commands.items():
                times[name].append(start_and_draw(browser, folder, command))
    for name, rounds in times.items():
        for stage, each in zip(STAGES, zip(*rounds, strict=True), strict=True):
            print(
                f"{stage + name:<34}median {statistics.median(each):5.2f} s   worst {max(each):5.2f} s"
            )
    if against:
        ratios = sorted(own[-1] / other[-1] for own, other in zip(*times.values(), strict=True))
        spread = f"from {ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(
            f"{'first view, against the other':<34}median {statistics.median(ratios):5.2f}     {spread}"
        )


def start_and_draw(browser, folder: str, command: Sequence[str]) -> tuple[float, float]:
    page = browser.new_page(viewport={"width": 1440, "height": 900})  # with an empty cache
    time.sleep(1)  # for the browser to settle
    began = time.perf_counter()
    with serving(folder, command) as url:
        listening = time.perf_counter() - began
        page.goto(url, wait_until="commit")
        is_drawn = "() => !!document.querySelector('.page-overview .card, #icicle .slice')"
        page.wait_for_function(is_drawn, timeout=120_000)
        drawn = time.perf_counter() - began
        page.close()
    return listening, drawn


def request(url: str, route: str, body: object = None) -> tuple[float, int, dict]:
    """Seconds, bytes before compression, and the reply. `url` is the printed one, with its token."""
    headers = {"Content-Type": "application/json", "Accept-Encoding": "gzip", "Referer": url}
    url = urllib.parse.urljoin(url, route)
    data = None if body is None else json.dumps(body).encode()
    began = time.perf_counter()
    with _OPENER.open(urllib.request.Request(url, data, headers)) as reply:
        content = reply.read()
    seconds = time.perf_counter() - began
    if reply.headers["Content-Encoding"] == "gzip":
        content = gzip.decompress(content)
    if b"This cannot be shown" in content:
        raise SystemExit(f"The dashboard failed on {body}.")
    return seconds, len(content), json.loads(content)


def callback(url: str, store: str, targets: list[str], state: dict) -> tuple[float, int, dict]:
    outputs = [{"id": target, "property": "children"} for target in targets]
    names = [f"{target}.children" for target in targets]
    body = {
        "output": f"..{'...'.join(names)}.." if len(names) > 1 else names[0],
        "outputs": outputs if len(names) > 1 else outputs[0],
        "inputs": [{"id": store, "property": "data", "value": state}],
        "changedPropIds": [f"{store}.data"],
    }
    return request(url, "_dash-update-component", body)


def page(url: str, **state: str) -> tuple[float, int, dict]:
    return callback(url, "query", ["facts", "findings", "page"], state)


def report(label: str, results: list[tuple[float, int, dict]]) -> None:
    times = [1000 * seconds for seconds, _, _ in results]
    largest = max(size for _, size, _ in results) / 1e6
    print(
        f"{label:<34}median {statistics.median(times):5.0f} ms  worst {max(times):5.0f} ms  "
        f"largest reply {largest:.2f} MB  ({len(results)} requests)"
    )


def requests(url: str) -> None:
    shown = page(url, view="timeline")[2]["response"]["page"]["children"]
    frame = json.loads(shown["props"]["data-timeline"])
    groups = ",".join(group["id"] for group in frame["groups"])
    first, last = frame["home"]

    def zooms(**state: str) -> list[tuple[float, int, dict]]:
        """From everything down to 20 us, with all cores in sight."""
        results, width = [], last - first
        while width >= 20:
            start = first + 0.37 * (last - first - width)
            given = {"from": start, "to": start + width, "columns": COLUMNS, "groups": groups}
            results.append(request(url, f"api/window?{urllib.parse.urlencode(given | state)}"))
            width /= 4
        return results

    report("reading the events, once", zooms()[:1])
    plain = zooms()
    report("zoom", plain)
    lanes = [lane for group in plain[-1][2]["groups"].values() for lane in group["lanes"]]
    spans = [count for lane in lanes if lane["kind"] == "op" for count in lane["spans"]]
    print(f"{'ops in the narrowest window':<34}{sum(spans)}, in {len(spans)} boxes")

    def filters(n: int) -> list[dict[str, str]]:
        """Different for each n, so that no answer comes from a cache."""
        phase = ("forward", "backward", "forward,backward", "forward,other", "backward,other")[n]
        return [
            {"core": f"{n}-7"},
            {"step": f"{n + 1}-500"},
            {"phase": phase},
            {"module": f"layer_{n}"},
            {"core": f"0-{n + 2}", "step": str(n + 3), "phase": phase, "module": "mlp"},
        ]

    report("zoom under a filter", [r for state in filters(4) for r in zooms(**state)])
    report("zoom under a search", [r for text in ("mlp", "fusion") for r in zooms(q=text)])
    for n, view in enumerate(VIEWS):
        report(f"filter in {view}", [page(url, view=view, **state) for state in filters(n)])
    nodes = [{"node": f"Net/layer_{n}"} for n in range(5)]
    report(
        "choose a module", [callback(url, "chosen", ["icicle", "module-details"], n) for n in nodes]
    )
    report(
        "its time by step",
        [callback(url, "by-step-query", ["by-step", "replayed"], n) for n in nodes],
    )


def main() -> None:
    os.environ["XTRACE_CACHE"] = "0"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--against", metavar="XTRACE")
    parser.add_argument("--only-first-view", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or scratch
        if folder == scratch:
            shapes = Path(__file__).with_name("shapes.py")
            subprocess.run([sys.executable, shapes, "tpu", "200", folder], check=True)
        first_view(folder, given.against)
        if given.only_first_view:
            return
        with serving(folder) as url:
            requests(url)


if __name__ == "__main__":
    main()
