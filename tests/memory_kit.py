"""A program with a buffer assignment that is small enough to work out by hand."""

from xspace_builder import Space, instruction
from xtrace.hlo.assignment import ALLOC, FREE, SHARE_WITH
from xtrace.inputs.readers.messages import message_class

KIB = 1024
FIRST_ID = 2**33  # as `Space.program` numbers instructions
WEIGHT, MOMENT, BATCH, HIDDEN, SCORES, SCALED, SLOPE, UPDATED = range(8)
# The heap holds 64, 320, 320 and 352 KiB, beside 76 KiB of arguments and output.
EVENTS = [
    (ALLOC, HIDDEN),
    (ALLOC, SCORES),
    (FREE, SCORES),
    (SHARE_WITH, SCALED, SCORES),
    (ALLOC, SLOPE),
    (FREE, SCALED),
    (FREE, HIDDEN),
    (FREE, SLOPE),
]
PEAK = 428 * KIB


def _floats(rows, columns):
    layout = {"minor_to_major": [1, 0], "tiles": [{"dimensions": [8, 128]}]}
    return {"element_type": 11, "dimensions": [rows, columns], "layout": layout}


def program(events=EVENTS, scores=256, attn="attn", with_assignment=True):
    """An HloProto. `scores` is in KiB."""
    forward, backward = "jit(step)/jvp(Net)", "jit(step)/transpose(jvp(Net))"
    weight = _floats(8, 128)
    listed = [
        ("w", "params['mlp']['w']", "parameter", weight, []),
        ("m", "state.mu['mlp']['w']", "parameter", weight, []),
        ("x", "batch", "parameter", _floats(128, 32), []),  # a quarter of its tiles
        ("hidden", f"{forward}/mlp/dot_general", "dot", _floats(128, 128), ["x", "w"]),
        ("scores", f"{forward}/{attn}/dot_general", "dot", _floats(2 * scores, 128), ["hidden"]),
        ("scaled", f"{forward}/{attn}/exp", "exponential", _floats(2 * scores, 128), ["scores"]),
        ("slope", f"{backward}/mlp/mul", "multiply", _floats(64, 128), ["scaled", "hidden"]),
        ("updated", "jit(step)/sub", "subtract", weight, ["w", "slope", "m"]),
    ]
    space = Space()
    space.program(
        [
            instruction(op, name, opcode, shape=shape, operands=operands, parameter_number=number)
            for number, (op, name, opcode, shape, operands) in enumerate(listed)
        ],
        is_scheduled=True,
    )
    (stat,) = space.plane("/host:metadata").message.event_metadata[0].value.stats
    proto = message_class("HloProto").FromString(stat.bytes_value)
    proto.hlo_module.computations[0].root_id = FIRST_ID + UPDATED
    if with_assignment:
        proto.buffer_assignment = _assignment([4, 4, 64, 64, scores, scores, 32, 4], events)
    return proto.SerializeToString()


def _assignment(sizes, events):
    message = message_class("BufferAssignment")()
    for key, size in enumerate(sizes):
        place = {"instruction_id": FIRST_ID + key}
        message.logical_buffers.add(id=key, size=size * KIB, defined_at=place)

    def allocate(size, keys, **facts):
        assigned = [{"logical_buffer_id": key} for key in keys]
        message.buffer_allocations.add(size=size * KIB, assigned=assigned, **facts)

    for key in (WEIGHT, MOMENT, BATCH):
        allocate(sizes[key], [key], is_entry_computation_parameter=True, parameter_number=key)
    allocate(sizes[UPDATED], [UPDATED], maybe_live_out=True)
    allocate(sizes[SCORES] + 100, [HIDDEN, SCORES, SCALED, SLOPE])
    trace = message.heap_simulator_traces.add()
    for kind, key, *shared in events:
        trace.events.add(kind=kind, buffer_id=key, share_with_canonical_id=sum(shared))
    return message.SerializeToString()


def run_of(encoded, cores=1, **options):
    """A TPU capture with three steps of the program."""
    space = Space(**options)
    for core in range(cores):
        for step in range(3):
            space.tpu(core).launch(100 * step, 50, program=1)
            space.tpu(core).op("hidden", 100 * step, 50, "jit(step)/jvp(Net)/mlp/dot:", program=1)
    space.plane("/host:metadata").kind("jit_step(1)", **{"Hlo Proto": encoded})
    return space
