"""What an event on the host is, going by its name."""

from __future__ import annotations

import re

COMPILE, TRANSFER, RUNTIME, ANNOTATION, STEP, LOWERING, UPLOAD = range(7)
FRAME_PREFIX = "$"  # of the Python tracer's events
DISPATCH_PREFIXES = ("PjitFunction", "PmapFunction", "SyncTensorsGraph", "StepMarker")

# Users write `data::next` and `Wait for batch` too, so only the runtimes' own words count.
_RUNTIME_NAMES = (
    r"(\[\d+\] )?(xla|tsl|tpu|pjrt|ifrt|jax|tensorflow|tfrt|stream_executor|se|torch_xla|lazy)::",
    r"(\[\d+\] )?\w*(PjRt|Pjrt|PJRT|Ifrt|Tfrt|Tpu|TPU|Gpu|GPU|Cpu|Cuda|Xla|XLA|Hlo|Thunk)\w*::",
    r"(\[\d+\] )?\w*(Executable|Executor|ExecutorState|Allocator|SequencingEvent|RefManager)::",
    r"(Py[A-Z]\w+|Stream|LocalClient|Compiler|TransposePlan|TransferManager|DeviceContext)::",
    r"(KernelAndDevice|TensorHandle|EagerContext|CapturedFunction|InstantiatedCaptured)\w*::",
    r"PjitFunction|PmapFunction|JaxCompiledFunction|PJRT_|ParseArguments|ArrayImpl\.",
    r"Wait for (\w+ holds|(\w+ )?(definition|usage|donation) events?|LaunchOnDevice)",
    r"StepMarker|Sync(Live)?Tensors|TensorCollectionBarrier|DeviceBarrier",
    r"Memory(Dea|A)llocation|shard_args?$|cpp_pjit_\w+|CopyToMemorySpace$",
    r"Eager(Local|Remote|Kernel)?Execute|EagerCopyToDevice|TFE_\w+|FunctionRun|SessionRun",
    r"ValidateInput\w+|<UNKNOWN>|(cu|hip)[A-Z]\w+$|Memcpy[HD]2[HD]|$",
)
_PATTERNS = {
    COMPILE: r"(\w+::)*\w*(Client|Executor)::Compile|backend_compile|PJRT_Client_Compile|XlaCompile",
    LOWERING: r"lower_sharding_computation|lower_parallel_callable|trace_to_jaxpr",
    TRANSFER: r".*TransferFrom(Device|Server)$|np\.asarray\(jax\.Array\)|.*::ToLiteralSync",
    UPLOAD: r"(Batched)?DevicePut|batched_device_put|H2D Dispatch|[\w:]*::BufferFromHostBuffer"
    r"|[\w:]*::Transfer(Shards)?To(Device|Server)",
    RUNTIME: "|".join(_RUNTIME_NAMES),
}
_ROLES = [(role, re.compile(pattern)) for role, pattern in _PATTERNS.items()]


def role_of(label: str) -> int:
    return next((role for role, pattern in _ROLES if pattern.match(label[:200])), ANNOTATION)
