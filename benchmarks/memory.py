"""Times `xtrace memory` beside XProf's memory viewer, on the program of 200,000 instructions.

    python benchmarks/memory.py FOLDER

The program gets a buffer assignment in which every tenth result is kept to the end, as saved
activations are. `summarize` is timed on it too, since it replays that. Last comes the replay
alone, on heap traces of growing length.
"""

from __future__ import annotations

import sys
import time
from pathlib import Path

import large_program
from large_program import FUSIONS, RUNS, seconds
from xtrace.hlo.assignment import ALLOC, FREE, BufferAssignment
from xtrace.hlo.buffers.replay import replay
from xtrace.inputs.readers.messages import message_class

BYTES, KEPT_EVERY = 2 * 8 * 4096, 10
_XPROF = (
    "import sys; from xprof.convert import raw_to_tool_data as tool;"
    "tool.xspace_to_tool_names([sys.argv[1]]);"
    "options = {'module_name': 'jit_step(1)', 'memory_space': '0'};"
    "assert len(tool.xspace_to_tool_data([sys.argv[1]], 'memory_viewer', options)[0]) > 10**5"
)


def assignment(results: int) -> bytes:
    """For a chain of instructions that starts with a parameter."""
    message = message_class("BufferAssignment")()
    for key in range(results + 1):
        place = {"instruction_id": ((FUSIONS + 1) << 32) + key}
        message.logical_buffers.add(id=key, size=BYTES, defined_at=place)
    argument = message.buffer_allocations.add(size=BYTES, is_entry_computation_parameter=True)
    argument.assigned.add(logical_buffer_id=0, size=BYTES)
    heap = message.buffer_allocations.add(index=1, size=results * BYTES)
    events = message.heap_simulator_traces.add().events
    for key in range(1, results + 1):
        heap.assigned.add(logical_buffer_id=key, offset=(key - 1) * BYTES, size=BYTES)
        events.add(kind=ALLOC, buffer_id=key)
        if (key - 1) % KEPT_EVERY:
            events.add(kind=FREE, buffer_id=key - 1)
    for key in range(KEPT_EVERY, results + 1, KEPT_EVERY):
        events.add(kind=FREE, buffer_id=key)
    encoded: bytes = message.SerializeToString()
    return encoded


def main(folder: Path) -> None:
    buffers = message_class("HloProto")(buffer_assignment=assignment(FUSIONS)).SerializeToString()
    for device in ("tpu", "gpu"):
        path = folder / f"memory-{device}.xplane.pb"
        if not path.exists():
            large_program.capture(device, buffers).write(path)
        for command, xprof in (("memory", _XPROF), ("summarize", large_program.XPROF)):
            ours = min(seconds(["-m", "xtrace_cli", command], path) for _ in range(RUNS))
            theirs = min(seconds(["-c", xprof], path) for _ in range(RUNS))
            times = f"xtrace {ours:.2f} s, XProf {theirs:.2f} s"
            print(f"{device} {command}: {times}, ratio {ours / theirs:.2f}")
    for results in (20_000, 80_000, 320_000):
        encoded, start = assignment(results), time.process_time()
        replay(BufferAssignment(encoded))
        each = (time.process_time() - start) / results
        print(f"replay of {results:,} buffers: {1e6 * each:.1f} us for each")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
