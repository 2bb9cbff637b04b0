"""Known ways for a run to fail or to waste time, and how its log shows them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from xtrace.diagnosis.checks import compiler_messages, out_of_memory, timeouts


class Signature(NamedTuple):
    """Phrases match whatever their spacing and line breaks. `near` must match close by."""

    code: str
    phrases: tuple[str, ...]
    near: tuple[str, ...]
    message: str = ""
    remedy: str = ""
    # Derives the message and the remedy from the squeezed text of the match and what follows it.
    explain: Callable[[str], tuple[str, str]] | None = None
    keeps_lines: bool = False  # in the text for `explain`, where they separate numbers
    retracted_by: str = ""  # a phrase that takes back all matches before it


_FREE_THE_TPU = (
    "End what is left of an earlier run (`lsof /dev/vfio/* /dev/accel*`), and do not touch the "
    "device in the parent before it spawns its workers. If no process holds it, one that died has "
    "left libtpu's stale lock file: remove /tmp/libtpu_lockfile."
)
# A code may have several rows. Of those that match in the same part of a log, the first counts.
SIGNATURES = (
    # A GPU's allocator also says "ran out of memory" where it goes on to do without.
    Signature(
        "out-of-memory",
        (
            "Ran out of memory in memory space",
            "Ran out of memory on HBM",
            "Out of memory while trying to allocate",
            "unlikely to have enough memory",
        ),
        (),
        explain=out_of_memory.explain,
    ),
    Signature(
        "out-of-memory",
        (
            "Attempting to allocate",
            "Attempting to reserve",
            "Failed to allocate request for",
            "would exceed memory (size=",
            "Out of memory allocating",
        ),
        ("RESOURCE_EXHAUSTED", "Resource exhausted", "That was not possible"),
        explain=out_of_memory.explain,
    ),
    Signature(
        "out-of-memory",
        ("TensorCore Hbm usage",),
        ("exceeding available bytes",),
        explain=out_of_memory.explain,
    ),
    Signature(
        "out-of-memory",
        (
            "exceeds the legitimate user allocatable offset",
            "CompileTimeSparseCoreAllocationFailure",
        ),
        (),
        "A SparseCore program needs more memory than the SparseCore has.",
        "Give a Pallas kernel smaller scratch shapes. For embeddings, shard the tables further or "
        "lower max_ids_per_partition.",
    ),
    Signature(
        "out-of-memory",
        ("No viable logical replica count", "E3001: CompileTime"),
        (),
        "An embedding lookup does not fit a SparseCore's scratch memory, however it is split.",
        "Use a smaller batch, or bring max_nz_per_row and max_unique_nz_per_row down to what the "
        "data has.",
    ),
    # The names of XLA's error codes, which may be all that a script has kept of a message.
    Signature(
        "out-of-memory",
        (
            *("RuntimeBufferAllocationFailure", "RuntimeProgramAllocationFailure"),
            *("CompileTimeHbmOom", "CompileTimeScopedVmemOom"),
        ),
        (),
        explain=out_of_memory.explain,
    ),
    Signature(
        "collective-timeout",
        ("Termination timeout",),
        ("Exiting to ensure a consistent program state",),
        explain=timeouts.rendezvous,
    ),
    Signature(
        "collective-timeout",
        ("Potential culprit workers",),
        (),
        explain=timeouts.between_slices,
        keeps_lines=True,
    ),
    Signature(
        "collective-timeout", ("Barrier timed out",), (), explain=timeouts.barrier, keeps_lines=True
    ),
    # A GPU waits without end by default, and also says this of a slow start.
    Signature(
        "collective-timeout",
        ("This thread has been waiting for",),
        ("may be stuck",),
        explain=timeouts.rendezvous,
        retracted_by="Thread is unstuck",
    ),
    Signature(
        "core-halted",
        ("device halted prematurely", "Core halted unexpectedly", "RuntimeUnexpectedCoreHalt"),
        (),
        explain=compiler_messages.core_halt,
    ),
    Signature(
        "argument-mismatch",
        ("expected parameter",),
        ("but got buffer with incompatible size",),
        explain=compiler_messages.argument_mismatch,
    ),
    Signature(
        "argument-mismatch", ("E0102: Runtime",), (), explain=compiler_messages.argument_mismatch
    ),
    Signature(
        "compile-error",
        ("the layout for this output is not set to host memory", "E1200: CompileTime"),
        (),
        "The program returns an array that it has moved to the host, as if it were on the device.",
        "Move it back before it is returned, or give that output the memory kind pinned_host in "
        "out_shardings.",
    ),
    Signature(
        "compile-error",
        ("Unsupported matmul RHS type", "E2001: CompileTime"),
        (),
        "A Pallas kernel multiplies by a matrix of a type that this TPU does not support.",
        "Cast the right-hand side to bfloat16 or float32 inside the kernel.",
    ),
    Signature(
        "compile-error",
        ("Failed to set window params", "E2002: CompileTime"),
        (),
        explain=compiler_messages.misaligned_block,
    ),
    Signature(
        "compile-error",
        ("cannot statically prove that index", "E2003: CompileTime"),
        (),
        explain=compiler_messages.unproven_alignment,
    ),
    Signature(
        "compile-error",
        ("Mosaic failed to compile TPU kernel",),
        (),
        "A Pallas kernel does not compile for this TPU.",
        "The lines after this one name the operation and its place in the kernel.",
    ),
    Signature(
        "involuntary-remat",
        ("Involuntary full rematerialization",),
        (),
        explain=compiler_messages.involuntary_remat,
    ),
    Signature(
        "constant-folding",
        ("Constant folding an instruction is taking",),
        (),
        explain=compiler_messages.constant_folding,
    ),
    Signature(
        "device-busy",
        ("Device or resource busy", "already in use by"),
        ("TPU initialization failed", "/dev/vfio", "/dev/accel", "libtpu.so", "The TPU is"),
        "Another process holds the TPU, or a dead one left its lock file. An ALREADY_EXISTS abort "
        "after this follows from it.",
        _FREE_THE_TPU,
    ),
    Signature(
        "device-busy",
        ("accessing libtpu multi-process lockfile",),
        (),
        "libtpu cannot take its lock file: another process holds the TPU, or a dead one left it.",
        _FREE_THE_TPU,
    ),
    Signature(
        "no-profiler",
        ("Profiler API not found",),
        (),
        "The PJRT plugin has no profiler, so its captures hold the host's events and no device op.",
        "Upgrade the plugin to a version with the profiler extension, or use the profiler of the "
        "device's maker.",
    ),
    Signature(
        "p2p-unsupported",
        ("EmitRecvThunk", "EmitSendThunk", "has_layout() element_type: TUPLE"),
        ("Check failed", "Check failure"),
        "Compiling a send or recv aborted. This is known of xm.recv on CUDA with torch-xla 2.3 and "
        "2.4, where the receiving ranks die and the senders exit.",
        "Shift tensors between ranks with collective_permute.",
    ),
    Signature(
        "runtime-crash",
        ("SIGSEGV", "(SEGV)", "Segmentation fault"),
        ("nrt_execute",),
        "The Neuron runtime crashed under nrt_execute. This has been seen in a thread with a small "
        "stack; no root cause is confirmed.",
        "Try a larger stack for the calling thread, and see whether neuron-bench runs the same NEFF.",
    ),
    Signature(
        "transfer-hang",
        ("::TransferFromDevice(", "::TransferFromServer("),
        ("WaitForNotification", "BlockUntilReady"),
        "A thread is blocked in TransferFromDevice. A call that is still open when tracing stops is "
        "absent from the capture.",
        "Such a hang is known on Neuron with torch-xla 2.8, from a change that skips copying "
        "contiguous CPU tensors. There, try another torch-xla version.",
    ),
    Signature(
        "no-events-collected",
        ("No trace event is collected",),
        (),
        "The profiler client reached no running work.",
        "Check the host and port, and that the job is running steps during the capture. Some pod "
        "runtimes cannot be traced remotely; capture inside the job with xtrace.record().",
    ),
    Signature(
        "cupti-unavailable",
        (
            "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES",
            "CUPTI_ERROR_NOT_INITIALIZED",
            "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS",
            "CUPTI could not be loaded",
            "Unable to load cuPTI",
            "Could not load dynamic library 'libcupti",
        ),
        (),
        "CUPTI did not start, so no GPU work can be recorded.",
        "Put the libcupti of your CUDA version on LD_LIBRARY_PATH, allow GPU profiling for this "
        "user, and run no other profiler at the same time.",
    ),
    Signature(
        "neuron-unavailable",
        (
            "NeuronCore(s) not available",
            "Neuron Core(s) not available",
            "NeuronCores not available",
        ),
        (),
        "The Neuron runtime could not get the NeuronCores it asked for.",
        "See with `neuron-ls` which processes hold them, and check NEURON_RT_NUM_CORES and "
        "NEURON_RT_VISIBLE_CORES against what the instance has.",
    ),
)
