"""Real recordings of the benchmark's jobs whose cause is by far their largest cost."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("jax")

SCRIPT = Path(__file__).parents[2] / "benchmarks/causes.py"
JOBS = [
    "scan_outside_jit",
    "cond_passes_buffer",
    "sharded_while",
    "callback_in_scan",
    "static_object",
    "closed_over_array",
    "transform_in_loader",
    "eager_updates",
    "traced_nested_loops",
    "guarded_write_under_vmap",
    "explicit_small_uploads",
    "appended_losses",
]


def test_the_first_advice_has_the_code_the_line_and_the_remedy():
    table = subprocess.check_output([sys.executable, SCRIPT, *JOBS], text=True)
    assert table.endswith(f"{len(JOBS)} of {len(JOBS)} pass.\n"), table
