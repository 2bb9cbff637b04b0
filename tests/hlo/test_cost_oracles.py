"""Computed costs against the compilers' own counts, real TPU captures, and XProf."""

import gzip
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import xtrace
from xtrace.hlo.cost import Costs
from xtrace.hlo.program import Program
from xtrace.hlo.store import Programs
from xtrace.inputs import readers
from xtrace.store.backends.costs import from_programs
from xtrace.trace import view_of

SCRIPT = Path(__file__).with_name("compile_programs.py")
# These keep the TPU library from asking a metadata server what it runs on.
NO_DEVICE = {"TPU_ACCELERATOR_TYPE": "v5litepod-4", "TPU_WORKER_HOSTNAMES": "localhost"}


def compiled(python, folder, platform, count):
    command = [python, SCRIPT, folder, platform, str(count)]
    done = subprocess.run(command, env=os.environ | NO_DEVICE, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "expected.json").read_text())


def flops_of(folder):
    (dump,) = folder.glob("*after_optimizations.hlo.pb")
    return Costs().of_program(Program(dump.read_bytes())).flops


def test_seeded_programs_have_the_cpu_compilers_flops(tmp_path):
    pytest.importorskip("jax")
    expected = compiled(sys.executable, tmp_path, "cpu", 8)
    found = {name: flops_of(tmp_path / name) for name in expected}
    assert found == pytest.approx(expected, rel=0.02)
    for name in ("scan-3", "scan-7"):  # here the trips are the executions that were seen
        summary = xtrace.load(tmp_path / f"{name}-trace").summary().record()
        assert summary["flops_per_step"] == pytest.approx(expected[name], rel=0.02)


def test_seeded_programs_have_the_tpu_compilers_flops(tmp_path):
    python = os.environ.get("XTRACE_TPU_PYTHON")
    if not python and not importlib.util.find_spec("libtpu"):
        pytest.skip("libtpu is not installed, and XTRACE_TPU_PYTHON names no Python that has it")
    expected = compiled(python or sys.executable, tmp_path, "tpu", 8)
    found = {name: flops_of(tmp_path / name) for name in expected}
    assert found == pytest.approx(expected, rel=0.02)


def test_a_scanned_and_sharded_model_has_the_flops_counted_by_hand(corpus):
    summary = xtrace.load(corpus / "captures/jax-nnx-sharded").summary().record()
    assert summary["flops_per_step"] == pytest.approx(2.483e9, rel=0.02)


@pytest.mark.parametrize(
    ("name", "op"), [("tpu-v4-megacore", "fusion"), ("tpu-v6e-half-job", "broadcast_add_fusion.2")]
)
def test_computed_costs_equal_those_that_a_tpu_states(corpus, name, op):
    merged = view_of(xtrace.load(corpus / "captures" / name)).merged
    row = merged.ops.op.tolist().index(op)
    programs = Programs(readers.read(merged.captures[0].blob)[0])
    is_megacore = merged.cores[0].summary.device.megacore
    (cost,) = from_programs(programs, [(merged.ops.program[row], op)], is_megacore)
    assert not merged.ops.has_computed_cost[row]
    assert cost[:3] == (merged.ops.flops[row], merged.ops.bytes[row], merged.ops.hbm_bytes[row])


def xprof_flops(folder, scratch):
    """For each of its occurrences, which are kernels."""
    converter = pytest.importorskip("xprof.convert.raw_to_tool_data")
    (file,) = folder.rglob("*.xplane.pb*")
    copy, content = scratch / "host.xplane.pb", file.read_bytes()  # XProf writes beside it
    copy.write_bytes(gzip.decompress(content) if file.suffix == ".gz" else content)
    table = json.loads(converter.xspace_to_tool_data([str(copy)], "hlo_stats", {})[0])
    names = [column["id"] for column in table["cols"]]
    rows = (
        dict(zip(names, (c and c.get("v") for c in r["c"]), strict=True)) for r in table["rows"]
    )
    return {
        (row["program_id"], row["hlo_op_name"]): (
            1e3 * row["model_flop_rate"] * row["total_time"] / row["occurrences"]
        )
        for row in rows
    }


def matmuls(folder):
    """The ops that have any: program id, instruction and cost."""
    merged = view_of(xtrace.load(folder)).merged
    programs = Programs(readers.read(merged.captures[0].blob)[0])
    names = list(zip(merged.ops.program.tolist(), merged.ops.op.tolist(), strict=True))
    for (key, op), cost in zip(names, from_programs(programs, names, False), strict=True):
        if cost and cost.matmul_flops:
            yield str(key.id), programs.get(key.id).instruction(op), cost


@pytest.mark.parametrize(
    "name", ["jax-cuda", "rocm-jax-conv", "rocm-jax-gemm", "rocm-jax-attention"]
)
def test_gpu_matmuls_and_convolutions_have_xprofs_flops(request, samples, tmp_path, name):
    is_sample = name == "jax-cuda"
    folder = (samples if is_sample else request.getfixturevalue("corpus") / "captures") / name
    theirs, found = xprof_flops(folder, tmp_path), list(matmuls(folder))
    assert found
    for program, instruction, cost in found:
        stated = theirs[program, instruction.name]
        if instruction.custom_call_target == "__cublas$gemm":
            # XProf does not know this call. An m x k by k x n product has 2 m n k FLOPs.
            lhs, rhs = (operand.shape.size for operand in instruction.operands[:2])
            assert stated == 0
            assert cost.flops**2 == pytest.approx(4 * lhs * rhs * instruction.shape.at([0]).size)
        elif cost.flops == cost.matmul_flops:
            assert cost.flops == pytest.approx(stated, rel=1e-4)
        else:
            # XProf counts a fusion's other members in cycles, three or more for each FLOP.
            assert cost.flops <= stated * 1.0001
            assert cost.matmul_flops == pytest.approx(stated, rel=0.25)


def test_a_convolution_of_two_kernels_is_charged_once(corpus):
    ops = xtrace.load(corpus / "captures/rocm-jax-conv").ops().set_index("op")
    conv = ops.loc["cudnn-conv.1.0"]
    assert (conv["count"], conv.cost_source) == (5, "computed")
    assert conv.flops_per_s == pytest.approx(5 * conv.flops / conv.self_us * 1e6)


def test_rocm_ops_stay_under_the_data_sheets_bandwidth(corpus):
    ops = xtrace.load(corpus / "captures/rocm-jax-elementwise").ops()
    assert ops.bytes_per_s.max() > 2662e9  # which the capture states for its MI300X
    assert (ops.bytes_per_s / ops.peak_bandwidth_share).max() == pytest.approx(5.3e12, rel=0.01)


def test_command_buffers_change_neither_the_work_nor_its_coverage(samples):
    plain, graphs = (xtrace.load(samples / name) for name in ("jax-cuda", "jax-cuda-graphs"))
    for trace in (plain, graphs):
        top = trace.modules().query("depth == 0")
        assert (top.cost_coverage * top.total_us).sum() >= 0.95 * top.total_us.sum()
    first, second = (trace.summary().record() for trace in (plain, graphs))
    assert second["flops_per_step"] == pytest.approx(first["flops_per_step"], rel=1e-6)
    # The model is float32, which an H200 multiplies as tf32, at half of its 989 TFLOP/s.
    assert first["peak_flops"] == pytest.approx(989e12 / 2, rel=1e-3)


def test_an_unknown_custom_call_has_no_cost_and_the_summary_says_so(corpus):
    trace = xtrace.load(corpus / "captures/rocm-jax-attention")
    kernels = trace.ops().query("op.str.startswith('te_fused_attn')")
    assert len(kernels) and kernels[["flops", "floor_us", "cost_source"]].isna().all(axis=None)
    assert "unknown-cost" in [note.code for note in trace.summary().notes]


@pytest.mark.parametrize("name", ["v5e-fsdp", "tpu7x-sparsecore", "v5e-padded", "v5e-two-slices"])
def test_only_opaque_kernels_of_real_tpu_programs_lack_a_cost(corpus, name):
    (dump,) = (corpus / "programs" / name).glob("*.hlo.pb")
    program, costs = Program(dump.read_bytes()), Costs()
    running = [i for computation in program.running() for i in computation.instructions]
    unknown = {i.custom_call_target or i.opcode for i in running if costs.of(i) is None}
    assert unknown <= {"tpu_custom_call", "while", "send", "recv"}
    for fusion in (i for i in running if i.opcode == "fusion"):
        assert costs.of(fusion) == Costs().of(fusion)  # fusions of one form have one cost
