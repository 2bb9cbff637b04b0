"""XLA's list of errors, its timeouts and its compiler's warnings, as logs show them."""

import json

import pytest

import xtrace

STUCK = (
    "This thread has been waiting for `all gather RendezvousKey{global_devices=[4, 5]}` for 10 "
    "seconds and may be stuck. Expected 2 threads to join the rendezvous, but not all of them "
    "arrived on time.\n"
)
UNSTUCK = "Thread is unstuck! Warning above was a false-positive.\n"
BARRIER = (
    "DEADLINE_EXCEEDED: Barrier timed out. Id: save.3. This usually happens because a task is late.\n"
    "# of tasks that reached the barrier: 6/8.\nThe first task at the barrier: 0. "
    "Some timed out task names:\n"
)
HALT = "INTERNAL: Accelerator device halted prematurely, perhaps due to a check. "
MOSAIC = "INTERNAL: Mosaic failed to compile TPU kernel: "
CASES = [
    (
        "RESOURCE_EXHAUSTED: E0101: RuntimeProgramAllocationFailure:",
        "out-of-memory",
        "ran out of memory",
    ),
    ("RESOURCE_EXHAUSTED: E1000: CompileTimeHbmOom:", "out-of-memory", "ran out of HBM"),
    ("RESOURCE_EXHAUSTED: E1001: CompileTimeScopedVmemOom:", "out-of-memory", "ran out of vmem"),
    (
        "RESOURCE_EXHAUSTED: Out of memory allocating 2147483648 bytes.",
        "out-of-memory",
        "2 GiB more",
    ),
    (
        "it's unlikely to have enough memory. Requires 2.00T, has 16.00G available.",
        "out-of-memory",
        "needs 2 TiB of memory, and there is 16 GiB",
    ),
    (
        "TPU TensorCore Hbm usage: 10.00G, SparseCore Hbm usage 30.00G, exceeding available bytes: 32.00G",
        "out-of-memory",
        "needs 40 GiB of HBM, of which 30 GiB for the SparseCores, and there is 32 GiB",
    ),
    (
        "RESOURCE_EXHAUSTED: Allocation (size=4096) would exceed memory (size=2048) :: #allocation2 "
        "[shape = 'f32[8,128]{1,0}', space=hbm, size = 0x1000, tag = 'output of fusion.3@{}']",
        "out-of-memory",
        "It is f32[8,128] of the op fusion.3",
    ),
    (
        "op E3000: CompileTimeSparseCoreAllocationFailure: current",
        "out-of-memory",
        "SparseCore program",
    ),
    (
        "No viable logical replica count for the embedding table",
        "out-of-memory",
        "embedding lookup",
    ),
    (
        "Executable(jit_f) expected parameter 7 of size 4096 (f32[8,4]{1,0:T(8,128)}) but got buffer "
        "with incompatible size 2048 (f32[8,4]{0,1:T(4,128)}): while running",
        "argument-mismatch",
        "Argument 7 should be f32[8,4]{1,0:T(8,128)}, and is f32[8,4]{0,1:T(4,128)}",
    ),
    (HALT + "The observed errors are: [Network]", "core-halted", "blames the hardware"),
    (HALT + "scheckne: a new leader in the launch group", "core-halted", "different programs"),
    (HALT + "BoundsCheck 3 [deref of %s1]", "core-halted", "outside its buffer"),
    (HALT, "core-halted", "halted in the middle"),
    (
        "but the layout for this output is not set to host memory.",
        "compile-error",
        "moved to the host",
    ),
    (MOSAIC + "Unsupported matmul RHS type on target", "compile-error", "does not support"),
    (
        MOSAIC
        + "Failed to set window params for input 1: Operand of shape (..., 64, 512) has tiling "
        "(16, 128), but its block shape (..., 4, 512) is not divisible",
        "compile-error",
        "The block is (...,4,512), and a tile (16,128)",
    ),
    (
        MOSAIC + "cannot statically prove that index in dimension 0 is a multiple of 8",
        "compile-error",
        "in dimension 0 is a multiple of 8",
    ),
    (MOSAIC + "something new", "compile-error", "does not compile"),
    (
        STUCK,
        "collective-timeout",
        "an all-gather within 10 s. The log does not say which of devices 4-5",
    ),
    (STUCK + UNSTUCK + STUCK, "collective-timeout", "Not every device"),
    (
        STUCK + "Termination timeout for `all gather` of 40 seconds exceeded. Exiting to ensure a "
        "consistent program state. Expected 8 threads to join the rendezvous, but only 5 of them "
        "arrived on time.",
        "collective-timeout",
        "Only 5 of 8 devices reached an all-gather within 40 s",
    ),
    (
        BARRIER + "3\n5\n2026-01-01 ended",
        "collective-timeout",
        "save.3 in time. Absent: tasks 3, 5.",
    ),
    (
        BARRIER + "/job:jax_worker/replica:0/task:7\n",
        "collective-timeout",
        "Among the absent: task 7.",
    ),
    (
        "Potential culprit workers: slice1-task2:a, slice1-task3:b\nnext line",
        "collective-timeout",
        "suspects slice1-task2:a, slice1-task3:b.",
    ),
    (
        "Involuntary full rematerialization. The compiler was not able to go on for HLO operation: "
        '%copy.1 = bf16[8,64]{1,0} copy(%p), metadata={op_name="jit(f)/embed/take" '
        'source_file="net.py" source_line=4}. You probably want more annotations.',
        "involuntary-remat",
        "replicates bf16[8,64] (copy.1 in embed at net.py:4)",
    ),
    (
        "Constant folding an instruction is taking > 2s:\n\n  reduce.4 = f32[9]{0} reduce(c, z)",
        "constant-folding",
        "over 2 s to compute f32[9] (reduce.4)",
    ),
]


def findings(tmp_path, text):
    (tmp_path / "run.log").write_text(text)
    return xtrace.check(logs=str(tmp_path / "run.log")).findings


@pytest.mark.parametrize("form", [str, json.dumps])
@pytest.mark.parametrize(("text", "code", "words"), CASES)
def test_each_message_is_explained(tmp_path, form, text, code, words):
    (found,) = findings(tmp_path, form(f"starting\n{text}\n"))
    assert found.code == code and words in found.message
    assert (found.severity == "warning") == (code in ("involuntary-remat", "constant-folding"))


@pytest.mark.parametrize("between", ["", "step\n" * 1_000_000], ids=["at once", "much later"])
def test_a_wait_that_ends_is_no_finding(tmp_path, between):
    assert not findings(tmp_path, STUCK + STUCK + between + UNSTUCK)


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("logs/more/oom-code-only.log", "out-of-memory", "ran out of memory"),
        ("logs/more/oom-early.log", "out-of-memory", "1.25 TiB of memory, and there is 31.25 GiB"),
        ("logs/more/oom-sparsecore.log", "out-of-memory", "70.25 GiB for the SparseCores"),
        (
            "logs/more/oom-one-buffer.log",
            "out-of-memory",
            "f32[64,32,2048,2048] of the op broadcast.12",
        ),
        (
            "slowdowns/collective-hang/run.log",
            "collective-timeout",
            "3 of 4 devices reached an all-reduce",
        ),
        ("slowdowns/involuntary-remat/run.log", "involuntary-remat", "replicates f32[64,128,32]"),
        ("slowdowns/constant-folding/run.log", "constant-folding", "f32[1000] (scatter-add.5)"),
    ],
)
def test_real_logs(corpus, name, code, words):
    (found,) = xtrace.check(logs=str(corpus / name)).findings
    assert found.code == code and words in found.message
