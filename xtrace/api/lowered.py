"""Compiles what JAX has lowered, without running it, and keeps the program from the dump."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from xtrace.base.errors import XtraceError
from xtrace.base.wording import clipped
from xtrace.diagnosis.checks import out_of_memory

_LONGEST_ERROR = 600


@runtime_checkable
class Lowered(Protocol):
    """What `jax.jit(step).lower(...)` returns, or Flax's wrapper around that."""

    def compile(self, compiler_options: Any = None) -> Any: ...

    def compiler_ir(self, dialect: Any = None) -> Any: ...


class OutOfMemoryError(XtraceError):
    """The compiler ran out of the device's memory before it had assigned buffers."""


class Compilation(NamedTuple):
    program: bytes  # an HloProto
    capacity_bytes: int | None  # of one device
    refusal: str = ""  # what the compiler said it lacks


def compile_lowered(lowered: Lowered) -> Compilation:
    import tempfile

    import jax

    capacity, failure = None, None
    with tempfile.TemporaryDirectory(prefix="xtrace-") as dump, _without_cache():
        options = {
            "xla_dump_to": dump,
            "xla_dump_hlo_as_proto": True,
            "xla_dump_hlo_module_re": ".*",
        }
        try:
            capacity = _capacity(lowered.compile(options))
        except jax.errors.JaxRuntimeError as error:
            failure = error
        # The TPU's compiler writes this before it checks that the program fits.
        programs = [path.read_bytes() for path in Path(dump).glob("*after_optimizations.hlo.pb")]
    if failure is None and programs:
        return Compilation(max(programs, key=len), capacity)
    if failure is None:
        raise XtraceError(
            "The compiler wrote no dump of the lowered program. Compile it yourself with "
            "--xla_dump_to=dump --xla_dump_hlo_as_proto in XLA_FLAGS, and load that folder."
        )
    is_exhausted = "RESOURCE_EXHAUSTED" in str(failure)
    if not programs or not is_exhausted:
        raise (OutOfMemoryError if is_exhausted else XtraceError)(
            "The lowered program does not compile far enough to have buffers. Mend this first: "
            f"{clipped(str(failure), _LONGEST_ERROR)}"
        ) from failure
    squeezed = "".join(str(failure).split())
    message, _ = out_of_memory.explain(squeezed)
    return Compilation(max(programs, key=len), out_of_memory.hbm_capacity(squeezed), message)


@contextmanager
def _without_cache() -> Iterator[None]:
    """A program that comes from the cache is not dumped. JAX reads the switch only after a reset."""
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    config: Any = jax.config
    was_enabled = config.jax_enable_compilation_cache
    config.update("jax_enable_compilation_cache", False)
    reset_cache()
    try:
        yield
    finally:
        config.update("jax_enable_compilation_cache", was_enabled)
        reset_cache()


def _capacity(compiled: Any) -> int | None:
    """A CPU states none."""
    import jax

    shardings = jax.tree.leaves((compiled.input_shardings, compiled.output_shardings))
    device = next((device for sharding in shardings for device in sharding.device_set), None)
    limit: int | None = getattr(device, "device_memory_bytes_limit", None)
    if device and limit and device.device_kind == "TPU v4" and device.num_cores == 1:
        return limit // 2  # without megacore, both devices state the whole chip's memory
    return limit
