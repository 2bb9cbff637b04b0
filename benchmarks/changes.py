"""Times the comparison of two large programs, as a ratio to loading their captures.

python benchmarks/changes.py
"""

from __future__ import annotations

import time

import large_program
import xtrace

FUSIONS = 4_000


def capture(fusions: int) -> bytes:
    large_program.FUSIONS = fusions
    return large_program.capture("tpu").to_bytes()


def main() -> None:
    for case, fusions in (
        ("one more fusion", (FUSIONS, FUSIONS + 1)),
        ("equal", [FUSIONS + 2] * 2),
    ):
        captures = list(map(capture, fusions))
        begin = time.process_time()
        old, new = map(xtrace.load, captures)
        loaded = time.process_time()
        rows = len(xtrace.program_changes(old, new).table)
        loading, comparing = loaded - begin, time.process_time() - loaded
        print(
            f"{case}: load {loading:.2f} s, {rows} changes in {comparing:.2f} s, "
            f"ratio {comparing / loading:.2f}"
        )


if __name__ == "__main__":
    main()
