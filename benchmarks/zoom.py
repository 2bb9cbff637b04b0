"""Times zooms of the timeline at the server, beside another install if one is given.

    python benchmarks/zoom.py [--data FOLDER] [--beside PATH/TO/python]

`--beside` is the Python of an environment with another xtrace, such as that of dceb093. The two
servers get each request in turn, and no request twice. The captures are 200 MB each, with 50,000
and with 700 distinct ops, and are built on first use. Exits with 1 if a zoom takes 150 ms.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import urllib.parse
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dashboard import COLUMNS, page, request

TARGET_MS = 150
CAPTURES = {"50,000 ops": "tpu-wide", "50,000 ops, 25,000 modules": "tpu-experts", "700 ops": "tpu"}
CASES = {
    "plain": [{}],
    "under a filter": [{"phase": "backward"}, {"module": "mlp"}, {"step": "1"}],
    "under a search": [{"q": "mlp"}, {"q": "fusion"}, {"q": "fusion.77"}],
}


@contextmanager
def serving(python: str, folder: Path) -> Iterator[str]:
    command = [python, "-m", "xtrace_cli", "view", folder, "--no-browser", "--port", "0"]
    # Neither this tree's path nor its folder may lend the other install our code.
    ours = python == sys.executable
    env = {name: value for name, value in os.environ.items() if ours or name != "PYTHONPATH"}
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=env, **quiet) as server:
        try:
            if not (url := server.stdout.readline().decode().strip()):
                raise SystemExit(
                    f"`{python} -m xtrace_cli view {folder}` failed. Run it to see why."
                )
            yield url
        finally:
            server.terminate()


def windows(first: float, last: float) -> Iterator[dict[str, float]]:
    """From nearly everything down to 20 us."""
    width = 0.99 * (last - first)
    while width >= 20:
        start = first + 0.37 * (last - first - width)
        yield {"from": start, "to": start + width}
        width /= 2


def measure(urls: dict[str, str]) -> dict[tuple[str, str], list[float]]:
    """Milliseconds by case and server, with all cores in sight."""
    shown = page(urls["this tree"], view="timeline")[2]["response"]["page"]["children"]
    frame = json.loads(shown["props"]["data-timeline"])
    first, last = frame["home"]
    common = {"columns": COLUMNS, "groups": ",".join(group["id"] for group in frame["groups"])}
    times = defaultdict(list)

    def zoom(case: str, given: dict) -> None:
        for server, url in urls.items():
            target = f"api/window?{urllib.parse.urlencode(common | given)}"
            times[case, server].append(1000 * request(url, target)[0])

    zoom("reading the events, once", {"from": first, "to": last})
    for case, states in CASES.items():
        for state in states:
            if state:
                zoom("applying a filter or a search", state | {"from": first, "to": last})
            for window in windows(first, last):
                zoom(f"a zoom, {case}", state | window)
    return times


def main() -> int:
    os.environ["XTRACE_CACHE"] = "0"
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir()) / "xtrace-zoom")
    parser.add_argument("--beside", metavar="PYTHON")
    options = parser.parse_args()
    pythons = {"this tree": sys.executable}
    if options.beside:
        pythons["the other"] = os.path.abspath(options.beside)
    print(f"| Capture | What | {' | '.join(f'{name}: median | worst' for name in pythons)} |")
    print(f"|---|---|{'---:|---:|' * len(pythons)}")
    worst = 0.0
    for label, shape in CAPTURES.items():
        folder, shapes = options.data.resolve() / shape, Path(__file__).with_name("shapes.py")
        subprocess.run(
            [sys.executable, shapes, shape, "200", folder], check=True, capture_output=True
        )
        with ExitStack() as stack:
            times = measure(
                {n: stack.enter_context(serving(p, folder)) for n, p in pythons.items()}
            )
        for case in dict.fromkeys(case for case, _ in times):
            own = [times[case, name] for name in pythons]
            cells = (f"{statistics.median(each):.0f} ms | {max(each):.0f} ms" for each in own)
            print(f"| {label} | {case} | {' | '.join(cells)} |", flush=True)
            worst = max(worst, *own[0]) if case.startswith("a zoom") else worst
    return int(worst >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
