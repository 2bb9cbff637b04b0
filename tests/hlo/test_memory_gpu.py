"""A GPU's memory has several colors and two allocators, and all of them count."""

import pytest

import xtrace
from builders import load
from memory_kit import KIB, PEAK, program, run_of
from xspace_builder import Space
from xtrace.inputs.readers.messages import message_class


def recolored(temporaries, extra, is_tiled):
    """The kit's program, with one more temporary allocation of 10 KiB."""
    proto = message_class("HloProto").FromString(program())
    for op in () if is_tiled else proto.hlo_module.computations[0].instructions:
        op.shape.layout.ClearField("tiles")
    assignment = message_class("BufferAssignment").FromString(proto.buffer_assignment)
    assignment.buffer_allocations[-1].color = temporaries
    assignment.buffer_allocations.add(size=10 * KIB, color=extra)
    proto.buffer_assignment = assignment.SerializeToString()
    return proto.SerializeToString()


@pytest.mark.parametrize(
    ("temporaries", "extra", "is_tiled", "peak"),
    [
        (7, 5, False, PEAK),
        (0, 1, False, PEAK + 10 * KIB),
        (2, 1, False, PEAK + 10 * KIB),
        (0, 1, True, PEAK),
    ],
)
def test_all_colors_of_a_gpu_but_the_hosts_are_its_memory(temporaries, extra, is_tiled, peak):
    trace = load(run_of(recolored(temporaries, extra, is_tiled)))
    assert trace.memory_report().peak_bytes == trace.buffers().bytes.sum() == peak


@pytest.mark.parametrize(
    ("dump", "peak"), [("h100-fsdp", 805_306_400), ("h100-data-parallel", 1_356_857_376)]
)
def test_the_peak_is_xlas(corpus, dump, peak):
    report = xtrace.memory_report(corpus / "dumps" / dump)
    # XLA leaves out the three scalars of a reducer, which XProf counts.
    assert report.peak_bytes - peak in (3 * 2, 3 * 4) and not report.other_spaces


def test_another_color_is_no_saving(corpus):
    old, new = (xtrace.load(corpus / f"dumps/h100-data-parallel{end}") for end in ("-older", ""))
    assert xtrace.compare(old, new).memory.delta_bytes == 0


def test_the_collectives_allocator_adds_to_the_main_one():
    space = Space()
    space.gpu().kernel("fusion", 0, 10)
    events = [
        ("MemoryAllocation", "GPU_0_bfc", 500, 400, 750),
        ("MemoryDeallocation", "GPU_0_bfc", 100, 400, 750),
        ("MemoryAllocation", "GPU_collectivememory_0_bfc", 200, 150, 250),
        ("MemoryAllocation", "xla_gpu_host_bfc", 900, 900, 5000),
    ]
    for at, (name, allocator, used, change, limit) in enumerate(events):
        sizes = {
            "bytes_allocated": used,
            "allocation_bytes": change,
            "bytes_available": limit - used,
        }
        space.host().span(name, at, 0, allocator_name=allocator, **sizes)
    table = load(space).device_memory()
    # The collectives held 50 bytes before their first event.
    assert table[["peak_bytes", "capacity_bytes"]].to_numpy().tolist() == [[550, 1000]]
