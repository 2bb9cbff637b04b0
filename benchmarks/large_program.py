"""Times `xtrace summarize` beside XProf's `hlo_stats`, on a program of 200,000 instructions.

    python benchmarks/large_program.py FOLDER

Both tools run as fresh processes, and the least processor time of three runs counts.
"""

from __future__ import annotations

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from shutil import copy

sys.path.insert(0, str(Path(__file__).parents[1] / "sample_traces"))
import os

from xspace_builder import Space
from xtrace.inputs.readers.messages import message_class

FUSIONS, MEMBERS, STEPS, RUNS = 20_000, 9, 5, 3
_SHAPE = {"element_type": 16, "dimensions": [8, 4096], "layout": {"minor_to_major": [1, 0]}}
_SIGNATURE_FIELD = 4  # XProf wants a program shape, which xtrace does not declare
XPROF = (
    "import sys; from xprof.convert import raw_to_tool_data as tool;"
    "assert len(tool.xspace_to_tool_data([sys.argv[1]], 'hlo_stats', {})[0]) > 10**6"
)


def _name(fusion: int) -> str:
    return f"jit(step)/jvp(Net)/layer_{fusion // 100}/part_{fusion % 10}/tanh"


def _nested(field: int, content: bytes) -> bytes:
    return bytes([field << 3 | 2, len(content)]) + content


def program() -> bytes:
    """A chain of fusions, each of which is a chain of elementwise members."""
    module = message_class("HloModule")(name=b"jit_step", entry_computation_id=FUSIONS + 1)
    shape = message_class("Shape")(**_SHAPE).SerializeToString()
    signature = _nested(_SIGNATURE_FIELD, _nested(1, shape) + _nested(2, shape) + _nested(3, b"p"))

    def add_chain(key: int, links: list[dict[str, object]]) -> None:
        first = key << 32
        chain = module.computations.add(id=key, name=b"c%d" % key, root_id=first + len(links))
        chain.MergeFromString(signature)
        parameter = {"name": b"p.%d" % key, "opcode": b"parameter", "metadata": {}}
        chain.instructions.add(id=first, shape=_SHAPE, **parameter)
        for before, link in enumerate(links, first):
            chain.instructions.add(id=before + 1, operand_ids=[before], shape=_SHAPE, **link)

    fusions: list[dict[str, object]] = []
    for number in range(FUSIONS):
        metadata = {"op_name": _name(number).encode()}
        names = (b"tanh.%d.%d" % (number, member) for member in range(MEMBERS - 1))
        add_chain(number + 1, [{"name": n, "opcode": b"tanh", "metadata": metadata} for n in names])
        fusions.append(
            {
                "name": b"fusion.%d" % number,
                "opcode": b"fusion",
                "fusion_kind": b"kLoop",
                "called_computation_ids": [number + 1],
                "metadata": metadata,
            }
        )
    add_chain(FUSIONS + 1, fusions)
    module.MergeFromString(signature)
    return message_class("HloProto")(hlo_module=module).SerializeToString()


def capture(device: str, buffers: bytes = b"") -> Space:
    """`buffers` is an HloProto with only a buffer assignment, which is merged into the program."""
    space = Space()
    for step in range(STEPS):
        start = step * 3 * FUSIONS
        if device == "tpu":
            space.tpu().launch(start, 2 * FUSIONS, program=1)
        for number in range(FUSIONS):
            op, at = f"fusion.{number}", start + 2 * number
            if device == "tpu":
                space.tpu().op(op, at, 1, _name(number) + ":", program=1)
            else:
                space.gpu().kernel(op, at, 1, correlation_id=step * FUSIONS + number)
    stats = {"program_id": 1, "Hlo Proto": program() + buffers}
    space.plane("/host:metadata").kind("jit_step(1)", **stats)
    return space


def seconds(arguments: list[str], path: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:  # XProf caches its results beside the capture
        command = [sys.executable, *arguments, str(copy(path, folder))]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        cold = os.environ | {"XDG_CACHE_HOME": f"{folder}/cache"}
        subprocess.run(command, env=cold, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(folder: Path) -> None:
    for device in ("tpu", "gpu"):
        path = folder / f"{device}.xplane.pb"
        if not path.exists():
            capture(device).write(path)
        ours = min(seconds(["-m", "xtrace_cli", "summarize"], path) for _ in range(RUNS))
        theirs = min(seconds(["-c", XPROF], path) for _ in range(RUNS))
        print(f"{device}: xtrace {ours:.2f} s, XProf {theirs:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
