"""Real programs from the CPU's compiler: planted faults, their fixes, and healthy look-alikes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import xtrace
from builders import load
from xspace_builder import PROGRAM_ID, Space
from xtrace.hlo.instruction import PASSIVE_OPCODES
from xtrace.hlo.program import Program

MIB = 1 << 20
# The code, the module, and a part of the line that the advice must point at.
UNTIMED = {
    "float64_scale": ("wide-dtype", "head", "x * scale"),
    "float32_head": ("wide-dtype", "head", 'params["head"]'),
    "undonated_cache": ("undonated", "cache", "dynamic_update_index_in_dim"),
    "whole_scores": ("materialized-attention", "attention", "softmax"),
    "replicated_hidden": ("resharding", "pin", "with_sharding_constraint"),
}
TIMED = {
    "transposed_batch": ("data-movement", "to_rows", "transpose"),
    "stacking_on_last_axis": ("loop-stacking", "history", "dynamic_update_index_in_dim"),
}
VARIANTS = {
    "undonated_weights": ("undonated", 2 * MIB),
    "undonated_scanned_cache": ("undonated", 2 * MIB),
    "promoted_residual": ("wide-dtype", None),
}
HEALTHY = (
    *("gradients", "residual", "mixed_precision", "square_hidden", "square_logits"),
    *("sequence_parallel", "sharded_weights", "own_gather"),
)


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    pytest.importorskip("jax")
    folder, script = (
        tmp_path_factory.mktemp("planted"),
        Path(__file__).parent / "compile_planted.py",
    )
    # The machine code is never run, and the HLO is the same without its optimization.
    flags = "--xla_force_host_platform_device_count=2 --xla_backend_optimization_level=0"
    command = [sys.executable, script, folder, *UNTIMED, *TIMED, *VARIANTS, *HEALTHY]
    subprocess.run(command, env={**os.environ, "XLA_FLAGS": flags}, check=True)
    return folder


def with_equal_times(dump):
    """A capture of the program on a CPU, in which every op takes 100 us."""
    (path,) = dump.glob("*after_optimizations.hlo.pb")
    program, space = Program(path.read_bytes()), Space()
    space.plane("/host:metadata").kind(
        f"jit_step({PROGRAM_ID})", **{"Hlo Proto": path.read_bytes()}
    )
    ops = [
        op.name
        for sequence in program.sequences()
        for op in sequence
        if op.opcode not in PASSIVE_OPCODES | {"while"}
    ]
    for number, op in enumerate(ops):
        space.host().cpu_op(op, 100 * number, 100, program=PROGRAM_ID)
    return load(space)


def line_at(source):
    name, _, number = source.rpartition(":")
    assert name.endswith("planted.py")
    path = Path(__file__).parents[2] / "benchmarks/planted.py"
    return path.read_text().splitlines()[int(number) - 1]


@pytest.mark.parametrize("name", [*UNTIMED, *TIMED])
def test_a_planted_fault_is_in_the_top_three_and_gone_after_its_fix(dumps, name):
    code, module, words = {**UNTIMED, **TIMED}[name]
    read = with_equal_times if name in TIMED else xtrace.load
    top = read(dumps / name).advice().head(3)
    (piece,) = top[top["code"] == code].itertuples()
    assert piece.module.rpartition("/")[2] == module
    assert words in line_at(piece.source)
    assert read(dumps / f"{name}_fixed").advice().empty


@pytest.mark.parametrize("name", ["float64_scale", "undonated_cache", "whole_scores"])
def test_the_saving_of_memory_is_near_what_the_fix_saves(dumps, name):
    before, after = (xtrace.load(dumps / side) for side in (name, f"{name}_fixed"))
    saved = before.programs()["allocated_bytes"][0] - after.programs()["allocated_bytes"][0]
    assert 0.5 <= before.advice()["saving_bytes"][0] / saved <= 2


@pytest.mark.parametrize("name", VARIANTS)
def test_other_forms_of_a_fault(dumps, name):
    code, size = VARIANTS[name]
    advice = xtrace.load(dumps / name).advice()
    # A scan also takes each layer's cache out, and stacks it again.
    assert list(advice["code"]) == [code, *["loop-copy"] * ("scanned_cache" in name)]
    assert list(advice["saving_bytes"].dropna()) == ([size] if size else [])


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_that_looks_like_a_fault_gets_no_advice(dumps, name):
    assert list(xtrace.load(dumps / name).advice()["message"]) == []


def test_a_filter_leaves_out_the_advice_on_other_modules(dumps):
    trace = xtrace.load(dumps / "undonated_cache")
    assert trace.select(module="mlp").advice().empty
    assert list(trace.select(module="cache").advice()["code"]) == ["undonated"]
