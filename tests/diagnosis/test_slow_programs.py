"""Advice on compiled programs: the fault is found at its line, and its remedy takes it away."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import xtrace

pytest.importorskip("jax")

SCRIPT = Path(__file__).with_name("slow_programs.py")
FAULTS = {
    "callback": ["printed_activation", "callback_in_scan"],
    "replicated-work": [
        *("gathered_fft", "gathered_top_k"),
        *("fft_along_the_shards", "half_sharded", "unsharded_batch"),
    ],
    "repeated-collective": ["summed_microbatches", "averaged_microbatches", "own_sum_in_loop"],
    "loop-copy": [
        *("read_beside_write", "swapped_buffers"),
        *("split_cache", "split_cache_in_loop", "scanned_cache"),
    ],
    "batched-loop": ["newton_under_vmap", "cond_under_vmap", "switch_under_vmap"],
    "materialized-logits": ["whole_logits"],
    "loop-stacking": ["stacked_residuals"],
    "replicated-state": ["replicated_moments"],
}
CODES = {name: code for code, names in FAULTS.items() for name in names}
HEALTHY = [
    *("tensor_parallel", "random_per_device", "scanned_layers", "steps_in_a_scan"),
    *("joined_results", "scan_under_vmap", "where_under_vmap", "write_under_cond"),
]


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slow")
    names = [*CODES, *(f"{name}_fixed" for name in CODES), *HEALTHY]
    devices = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"}
    subprocess.run([sys.executable, SCRIPT, folder, *names], env=os.environ | devices, check=True)
    return folder


@pytest.mark.parametrize("name", CODES)
def test_the_fault_is_named_at_its_line_and_gone_when_fixed(dumps, name):
    advice = xtrace.load(dumps / name).advice()
    assert advice.code.tolist()[:1] == [CODES[name]]
    line = SCRIPT.read_text().splitlines()[int(advice.source[0].rpartition(":")[2]) - 1]
    assert "# here" in line
    assert CODES[name] not in xtrace.load(dumps / f"{name}_fixed").advice().code.tolist()


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_gets_none_of_these(dumps, name):
    assert FAULTS.keys().isdisjoint(xtrace.load(dumps / name).advice().code)
