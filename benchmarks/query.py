"""Times a grouped sum over the events of a large capture, as a ratio to `summarize`.

python benchmarks/query.py [--data FOLDER] [--megabytes 1000] [--repeats 3]
"""

from __future__ import annotations

import argparse
import json
import subprocess
from pathlib import Path
from statistics import median

from compare import XTRACE, Capture, Measurement, build, run_cold

SQL = "select module, sum(self_us) as self_us from events group by module"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path(__file__).with_name("data"))
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    files = build(Capture("tpu", options.megabytes), options.data)
    commands = {
        "summarize": lambda folder: [XTRACE, "summarize", folder],
        "query": lambda folder: [XTRACE, "query", SQL, folder],
    }
    runs = {name: [] for name in commands}
    for _ in range(options.repeats):
        for name, command in commands.items():
            runs[name].append(run_cold(command, files))
    ours, peer = (Measurement(*map(median, zip(*runs[n], strict=True))) for n in reversed(runs))
    print(f"summarize: {peer}\nquery: {ours}")
    print(
        f"{ours.seconds / peer.seconds:.2f}x, in CPU time {ours.cpu_seconds / peer.cpu_seconds:.2f}x"
    )

    command = [*commands["query"](str(files[0])), "--format", "json"]
    rows = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    expected = float(files[0].with_name("total-worker-0").read_text())
    if abs(sum(row["self_us"] for row in rows) - expected) > 1e-9 * expected:
        raise SystemExit("The sum is not the op time that the builder wrote.")


if __name__ == "__main__":
    main()
