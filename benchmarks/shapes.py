"""Builds captures of any size, in the shapes that real ones have.

    python benchmarks/shapes.py SHAPE MEGABYTES FOLDER [HOSTS]

`tpu` has 8 cores with 700 distinct ops each; in `tpu-uneven` no two steps have the same times.
`tpu-wide` has 50,000 ops with long HLO text; `tpu-experts` has those in 25,000 modules, on cores
that lag each other as in a pipeline. `gpu` and `cpu` name the op in each event's stats. `json` is a
Chrome trace, sized in thousands of events. `dump` is a compiler's dump, sized in programs, and needs JAX.
Events are encoded with numpy, since protobuf would take minutes and stops at 2 GiB.
"""

from __future__ import annotations

import gzip
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "sample_traces"))
from xspace_builder import PROGRAM_ID, Plane, Space, instruction

CORES = 8
_PARTS = ("norm", "attention/qkv", "attention/scores", "attention/out", "mlp/up", "mlp/down")
_ALL_REDUCE = "bf16[4096]{0} all-reduce(bf16[4096]{0} %g), channel_id=1, replica_groups=[1,8]<=[8]"
_OPS_PER_ALL_REDUCE = 25
_STEP_GAP_PS = 200_000_000
_CHUNK_EVENTS = 1 << 18
_written_ps: list[int] = []  # op time of the capture being built, to check tools against

Bytes = tuple[np.ndarray, np.ndarray]  # one padded row of bytes per event, and which of them count


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _nested(number: int, length: int) -> bytes:
    return _varint(number << 3 | 2) + _varint(length)


def _field(tag: int, values: np.ndarray) -> Bytes:
    shifts = np.arange(0, max(int(values.max()).bit_length(), 1), 7)
    rest = values[:, None] >> shifts
    digits = (rest & 127 | (rest > 127) << 7).astype(np.uint8)
    tags = np.full((len(values), 1), tag, np.uint8)
    return np.hstack([tags, digits]), np.hstack([tags > 0, (rest > 0) | (shifts == 0)])


def _message(tag: int, parts: list[Bytes]) -> Bytes:
    head = _field(tag, sum(used.sum(axis=1) for _, used in parts))
    return np.hstack([p[0] for p in (head, *parts)]), np.hstack([p[1] for p in (head, *parts)])


def _line(plane: Plane, name: str, kind, start, duration, numbers=None, refs=None) -> bytes:
    """A whole XLine, as a field of its plane. `numbers` and `refs` are columns of stats."""
    chunks = [
        b"\x08" + _varint(plane.stat_id(f"line {name}")) + _nested(2, len(name)) + name.encode()
    ]
    for at in range(0, len(start), _CHUNK_EVENTS):
        rows = slice(at, at + _CHUNK_EVENTS)

        def column(values, rows=rows):
            return np.broadcast_to(values, start.shape)[rows].astype(np.int64)

        parts = [_field(8, column(kind)), _field(16, column(start)), _field(24, column(duration))]
        for tag, stats in ((32, numbers), (56, refs)):
            for stat, values in (stats or {}).items():
                stat_id = _field(8, column(plane.stat_id(stat)))
                parts.append(_message(34, [stat_id, _field(tag, column(values))]))
        data, used = _message(34, parts)
        chunks.append(data[used].tobytes())
    return _nested(3, sum(map(len, chunks))) + b"".join(chunks)


def _plane(plane: Plane, lines: list[bytes]) -> Iterator[bytes]:
    """In the order that real writers use: name, lines, metadata."""
    name = plane.message.name
    plane.message.ClearField("name")
    parts = [_nested(2, len(name)) + name, *lines, plane.message.SerializeToString()]
    yield _nested(1, sum(map(len, parts)))
    yield from parts


def op_name(number: int, ops: int) -> str:
    layers = max(ops // 30, 1) if ops < 5000 else 128
    stack = "jvp(Net)" if number < ops // 2 else "transpose(jvp(Net))"
    layer, part = number * 2 * layers // ops % layers, _PARTS[number % len(_PARTS)]
    detail = f"[axis={number}]" if ops >= 5000 else ""  # no two names are the same
    return f"jit(step)/{stack}/layer_{layer}/{part}/dot_general{detail}"


def _expert_name(number: int, ops: int) -> str:
    part = _PARTS[number % len(_PARTS)]
    return op_name(number, ops).replace(f"/{part}/", f"/expert_{number // 6 % 33}/{part}/")


def schedule(ops: int, steps: int, core: int) -> tuple[np.ndarray, np.ndarray]:
    """Start and duration of each op in each step. Every step has the same period."""
    typical = np.random.default_rng(0).integers(1_000_000, 30_000_000, ops)
    jitter = np.random.default_rng(core).integers(0, 20_000, (steps, ops))
    period = typical.sum() + _STEP_GAP_PS
    start = 10**10 + np.arange(steps)[:, None] * period + (np.cumsum(typical) - typical)
    _written_ps.append(int((typical - jitter).sum()))
    return start, typical - jitter


def uneven_schedule(ops: int, steps: int, core: int) -> tuple[np.ndarray, np.ndarray]:
    """Every op varies by up to a half, in single picoseconds, and so do the gaps between steps."""
    typical = np.random.default_rng(0).integers(1_000_000, 30_000_000, ops)
    random = np.random.default_rng(core)
    duration = random.integers(typical // 2, typical, (steps, ops))
    period = typical.sum() + _STEP_GAP_PS
    first = 10**10 + np.arange(steps) * period + random.integers(0, _STEP_GAP_PS // 2, steps)
    _written_ps.append(int(duration.sum()))
    return first[:, None] + np.cumsum(duration, axis=1) - duration, duration


def _steps(host: Plane, start: np.ndarray) -> bytes:
    numbers = {"step_num": np.arange(len(start)), "_r": 1}
    return _line(host, "python", host.kind("train"), start[:, 0] - 10**8, 10**8, numbers)


def _hlo(space: Space, ops: int) -> None:
    space.program(
        [instruction(f"fusion.{n}", op_name(n, ops)) for n in range(ops)], devices=range(CORES)
    )


def _tpu(
    host: int,
    size: int,
    ops: int = 700,
    operands: int = 1,
    op_name: Callable[[int, int], str] = op_name,
    lag_ps: int = 0,
    schedule: Callable = schedule,
) -> Iterator[bytes]:
    text = f"bf16[8,4096]{{1,0:T(8,128)}} fusion({', '.join(['bf16[8,4096]{1,0:T(8,128)(2,1)} %p.1'] * operands)})"
    steps = max(round((size / CORES - ops * (len(text) + 150)) / (ops * 38.1)), 2)
    for core in range(CORES):
        plane = Space().tpu(core, host * CORES + core)
        kinds = [
            plane.op_kind(f"all-reduce.{n}", op_name(n, ops) + ":", _ALL_REDUCE)
            if n % _OPS_PER_ALL_REDUCE == _OPS_PER_ALL_REDUCE - 1
            else plane.op_kind(
                f"fusion.{n}", op_name(n, ops) + ":", text, flops=10**8, bytes_accessed=10**6
            )
            for n in range(ops)
        ]
        start, duration = schedule(ops, steps, core)
        start += core * lag_ps
        length = start[:, -1] + duration[:, -1] - start[:, 0]
        program = plane.kind(f"jit_step({PROGRAM_ID})")
        times = {"device_offset_ps": start.ravel(), "device_duration_ps": duration.ravel()}
        lines = [
            _line(plane, "XLA Modules", program, start[:, 0], length, {"run_id": np.arange(steps)}),
            _line(plane, "XLA Ops", np.tile(kinds, steps), start.ravel(), duration.ravel(), times),
        ]
        yield from _plane(plane, lines)
    plane = Space().host()
    yield from _plane(plane, [_steps(plane, start)])


def _gpu(host: int, size: int, ops: int = 700) -> Iterator[bytes]:
    steps = max(round(size / (CORES * ops * 96)), 2)
    launcher, launches = Space().host(), []
    for core in range(CORES):
        plane = Space().gpu(core)
        start, duration = schedule(ops, steps, core)
        correlation = np.arange(start.size) * CORES + core
        refs = {
            "hlo_op": np.tile([plane.stat_id(f"fusion.{n}") for n in range(ops)], steps),
            "name": np.tile([plane.stat_id(op_name(n, ops)) for n in range(ops)], steps),
            "kernel_details": plane.stat_id("regs:32 grid:64,1,1 block:128,1,1"),
            "hlo_module": plane.stat_id("jit_step"),
            "tf_op": plane.stat_id("XlaModule:"),
        }
        kinds = np.tile([plane.kind(f"fusion_{n}") for n in range(ops)], steps)
        numbers = {"correlation_id": correlation, "program_id": 1}
        line = _line(
            plane, "Stream #1(Compute)", kinds, start.ravel(), duration.ravel(), numbers, refs
        )
        yield from _plane(plane, [line])
        issued = (launcher.kind("cuLaunchKernel"), start.ravel() - 10**7, 900_000)
        launches.append(
            _line(launcher, f"py_xla_execute/{core}", *issued, {"correlation_id": correlation})
        )
    yield from _plane(launcher, [_steps(launcher, start), *launches])


def _cpu(host: int, size: int, ops: int = 700) -> Iterator[bytes]:
    steps = max(round(size / (CORES * ops * 93.5)), 2)
    plane, lines = Space().host(), []
    names = [f"fusion.{n}" for n in range(ops)]
    for core in range(CORES):
        start, duration = schedule(ops, steps, core)
        flow = np.arange(start.size) * CORES + core
        numbers = {"program_id": 1, "device_ordinal": host * CORES + core, "_pt": 0, "_p": flow}
        numbers["run_id"] = np.repeat(np.arange(steps), ops)
        refs = {
            "hlo_op": np.tile(list(map(plane.stat_id, names)), steps),
            "hlo_module": plane.stat_id("jit_step"),
        }
        thread = f"tf_XLAEigen/{core}"
        kinds = np.tile(list(map(plane.kind, names)), steps)
        work = _line(plane, thread, kinds, start.ravel(), duration.ravel(), numbers, refs)
        kinds = np.tile([plane.kind(f"end: {name}") for name in names], steps)
        ends = _line(
            plane, thread, kinds, (start + duration - 1000).ravel(), 0, {"_ct": 0, "_c": flow}
        )
        # One line with both: fields that repeat simply add up.
        content = _content(work) + _content(ends)
        lines.append(_nested(3, len(content)) + content)
    yield from _plane(plane, [_steps(plane, start), *lines])


def _content(field: bytes) -> bytes:
    return field[next(at for at in range(1, 11) if field[at] < 128) + 1 :]


SHAPES: dict[str, Callable[[int, int], Iterator[bytes]]] = {
    "tpu": _tpu,
    "tpu-wide": lambda host, size: _tpu(host, size, ops=50_000, operands=6),
    "tpu-uneven": lambda host, size: _tpu(host, size, schedule=uneven_schedule),
    "tpu-experts": lambda host, size: _tpu(host, size, 50_000, 6, _expert_name, 9 * 10**10),
    "gpu": _gpu,
    "cpu": _cpu,
}


def _write_json(path: Path, events: int, ops: int = 700) -> None:
    listed = []
    for core in range(CORES):
        listed.append(
            {
                "ph": "M",
                "pid": core,
                "name": "process_name",
                "args": {"name": f"/device:TPU:{core}"},
            }
        )
        listed.append(
            {"ph": "M", "pid": core, "tid": 3, "name": "thread_name", "args": {"name": "XLA Ops"}}
        )
        start, duration = schedule(ops, -(-events // (CORES * ops)), core)
        for row in range(start.size):
            n, begin, length = row % ops, int(start.flat[row]), int(duration.flat[row])
            facts = {
                "device_offset_ps": str(begin),
                "device_duration_ps": str(length),
                "hlo_category": "loop fusion",
                "long_name": f"%fusion.{n} = bf16[8,4096]{{1,0}} fusion(bf16[8,4096]{{1,0}} %p.1)",
                "tf_op": op_name(n, ops) + ":",
                "model_flops": "100000000",
                "bytes_accessed": "1000000",
            }
            place = {"ph": "X", "pid": core, "tid": 3, "ts": begin / 1e6, "dur": length / 1e6}
            listed.append({**place, "name": f"fusion.{n}", "args": facts})
    path.write_bytes(gzip.compress(json.dumps({"traceEvents": listed}).encode(), 1))


def _write_dump(folder: Path, programs: int) -> None:
    """The training steps of a few small networks, under many names."""
    import jax

    from xtrace.inputs.readers.messages import decode

    def loss(weights, x):
        for number, (matrix, bias) in enumerate(weights):
            with jax.named_scope(f"layer_{number}"):
                x = jax.nn.gelu(x @ matrix + bias)
        return (x**2).mean()

    def step(weights, x):
        return jax.tree.map(lambda w, g: w - 0.1 * g, weights, jax.grad(loss)(weights, x))

    with tempfile.TemporaryDirectory() as dumped:
        for layers in (1, 2, 3):
            matrix, bias = (jax.ShapeDtypeStruct(shape, "float32") for shape in ((32, 32), (32,)))
            lowered = jax.jit(step).lower([(matrix, bias)] * layers, matrix)
            lowered.compile({"xla_dump_to": dumped, "xla_dump_hlo_as_proto": True})
        files = sorted(Path(dumped).glob("*after_optimizations.hlo.pb"))
        compiled = [decode("HloProto", file.read_bytes()) for file in files]
    for number in range(programs):
        proto, name = compiled[number % len(compiled)], f"jit_step_{number}"
        proto.hlo_module.id, proto.hlo_module.name = number, name.encode()
        path = folder / f"module_{number:04}.{name}.cpu_after_optimizations.hlo.pb"
        path.write_bytes(proto.SerializeToString())


def write(shape: str, megabytes: float, folder: Path, hosts: int = 1) -> Path:
    """Write one capture per host, unless it is there already, and return their folder."""
    folder.mkdir(parents=True, exist_ok=True)
    if shape == "dump":
        if len(list(folder.glob("*.hlo.pb"))) < megabytes:
            _write_dump(folder, int(megabytes))
        return folder
    for host in range(hosts):
        path = folder / f"worker-{host}.{'trace.json.gz' if shape == 'json' else 'xplane.pb'}"
        partial = path.with_name("partial")
        if path.exists():
            continue
        _written_ps.clear()
        if shape == "json":
            _write_json(partial, int(megabytes * 1000))
        else:
            rest = Space(f"worker-{host}")
            if shape in ("gpu", "cpu"):
                _hlo(rest, 700)
            with partial.open("wb") as file:
                file.writelines(SHAPES[shape](host, int(megabytes * 1e6)))
                file.write(rest.to_bytes())
        path.with_name(f"total-worker-{host}").write_text(str(sum(_written_ps) / 1e6))
        partial.rename(path)
    return folder


if __name__ == "__main__":
    print(write(sys.argv[1], float(sys.argv[2]), Path(sys.argv[3]), *map(int, sys.argv[4:])))
