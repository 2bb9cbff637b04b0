"""Builds `built-tpu-compiled`: invented times around a program from the real TPU compiler.

The program, its ops' names and text, and their order are the compiler's. No hardware ran it: each
time is made up from the op's size. See `compile_for_tpu.py` for what this needs.
"""

from __future__ import annotations

import gzip
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from xspace_builder import PROGRAM_ID, Space, TpuPlane
from xtrace.hlo.from_text import name_in
from xtrace.hlo.instruction import PASSIVE_OPCODES, Instruction
from xtrace.hlo.program import Computation, Program

CORES, STEPS = 4, 4
BYTES_PER_US, LINK_BYTES_PER_US, LEAST_US = 600e3, 40e3, 0.5
COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")


def category(op: Instruction) -> str:
    """In the words of a TPU's profiler."""
    if op.opcode != "fusion":
        return "data formatting" if op.opcode in ("copy", "reshape", "transpose") else op.opcode
    inside = {member.opcode for member in op.members()}
    if "convolution" in inside:
        return "convolution fusion"
    if any(called.name.startswith("all-reduce-scatter") for called in op.called):
        return "all-reduce-scatter fusion"
    return f"{op.fusion_kind.removeprefix('k').lower()} fusion"


def invented_us(op: Instruction) -> float:
    if op.opcode.endswith("-start") or op.name.startswith("async-collective-start"):
        return LEAST_US
    if category(op).startswith(COLLECTIVES):
        return LEAST_US + op.shape.bytes / LINK_BYTES_PER_US
    moved = op.shape.bytes + sum(operand.shape.bytes for operand in op.operands)
    return LEAST_US + moved / BYTES_PER_US * (3 if category(op) == "convolution fusion" else 1)


def ops_of(computation: Computation) -> Iterator[Instruction]:
    for op in computation.schedule or ():
        if op.opcode == "broadcast" or op.opcode not in PASSIVE_OPCODES:
            yield op


class Core:
    def __init__(self, plane: TpuPlane, lines: dict[str, str], trips: int, seed: int) -> None:
        self.plane, self.lines, self.trips = plane, lines, trips
        self.noise = random.Random(seed)

    def run(self, computation: Computation, now: float) -> float:
        """Writes the events of its ops, and returns when the last one ends."""
        for op in ops_of(computation):
            end = now
            if op.opcode == "while":
                for _ in range(self.trips):
                    end = self.run(op.called[0], end)
            else:
                end = round(now + invented_us(op) * self.noise.uniform(0.99, 1.01), 3)
            name = op.label.op_name
            text = self.lines[op.name].partition(" = ")[2]
            facts = {"text": text, "category": category(op), "source": op.source or None}
            self.plane.op(op.name, now, end - now, name and f"{name}:", **facts)
            now = end
        return now


def build(encoded: bytes, text: str, trips: int) -> Space:
    program, space = Program(encoded), Space("built-worker-0")
    assert program.entry
    lines = {name_in(line): line for line in map(str.strip, text.splitlines())}
    space.message.warnings.append(b"xtrace sample: the times are invented")
    space.plane("/host:metadata").kind(f"{program.name}({PROGRAM_ID})", **{"Hlo Proto": encoded})
    peaks = {"peak_teraflops_per_second": 197.0, "peak_hbm_bw_gigabytes_per_second": 820.0}
    planes = [space.tpu(core, device_type_string="TPU v5 Lite", **peaks) for core in range(CORES)]
    cores = [Core(plane, lines, trips, seed) for seed, plane in enumerate(planes)]
    now = 100.0
    for step in range(STEPS):
        ends = [core.run(program.entry, now + 50) for core in cores]
        for plane, end in zip(planes, ends, strict=True):
            plane.launch(now + 50, end - now - 50, program.name, run_id=step + 1)
        space.host().step(step, now, max(ends) + 10 - now)
        space.host().span("PjitFunction(train_step)", now + 5, 40, run_id=step + 1)
        now = round(max(ends) + 20)
    return space


if __name__ == "__main__":
    from compile_for_tpu import LAYERS, compile_step

    logdir = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent / "built-tpu-compiled")
    path = logdir / "plugins/profile/invented-times/built-worker-0.xplane.pb.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(build(*compile_step(), LAYERS).to_bytes(), mtime=0))
    print(path)
