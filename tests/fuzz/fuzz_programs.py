"""A small HloProto with every kind of part that is read, as a seed for mutation."""

from __future__ import annotations

from typing import Any

from xtrace.inputs.readers.messages import message_class

_LAYOUT = {"minor_to_major": [1, 0], "tiles": [{"dimensions": [8, 128]}], "memory_space": 1}
_SHAPE = {"element_type": 16, "dimensions": [4, 8], "layout": _LAYOUT}
_MESH = {"axes": [{"size": 4}, {"size": 2}], "device_ids": [7, 6, 5, 4, 3, 2, 1, 0]}
_GROUPS = {"mesh": _MESH, "axes": [{"sub_axis": {"pre_size": 2, "size": 2}}]}
_SLICES = [
    {"key": b"_xla_megascale_transfer_type", "value": b"ALL_REDUCE"},
    {"key": b"_xla_megascale_target", "value": b"{1,2}x{0:3}"},
]


def _computation(key: int, *members: tuple[str, dict[str, Any]]) -> dict[str, Any]:
    """Each member, an opcode with its fields, takes the one before it as its operand."""
    instructions = [
        {
            "name": f"{opcode}.{number}".encode(),
            "opcode": opcode.encode(),
            "id": number,
            "operand_ids": [number - 1],
            "shape": _SHAPE,
            "metadata": {"op_name": b"jit(f)/a/op", "stack_frame_id": 2},
            **fields,
        }
        for number, (opcode, fields) in enumerate(members, 10 * key)
    ]
    return {"id": key, "root_id": 10 * key, "instructions": instructions}


def program() -> bytes:
    fused = {"fusion_kind": b"kCustom", "called_computation_ids": [2]}
    entry = _computation(
        1,
        ("parameter", {"sharding": {"type": 3, "tile_assignment_dimensions": [2, 4]}}),
        ("fusion", {"name": b"async-collective-start", **fused}),
        ("fusion", {"name": b"async-collective-done", **fused}),
        ("send", {"is_host_transfer": True, "frontend_attributes": {"map": _SLICES}}),
        ("send-done", {"shape": {"element_type": 13, "tuple_shapes": [_SHAPE]}}),
        ("while", {"called_computation_ids": [3]}),
    )
    gather = _computation(2, ("all-gather", {"mesh_groups": _GROUPS, "channel_id": 1}))
    window = {"dimensions": [{"size": 3, "stride": 2}]}
    body = _computation(
        3,
        ("dot", {"dot_dimension_numbers": {"lhs_contracting_dimensions": [1]}}),
        ("convolution", {"convolution_dimension_numbers": {}, "window": window}),
        ("custom-call", {"backend_config": b'{"a":{"b":"1"}}'}),
    )
    frames = {
        "file_names": [b"model.py"],
        "function_names": [b"step"],
        "file_locations": [{"file_name_id": 1, "function_name_id": 1, "line": 3}],
        "stack_frames": [{"file_location_id": 1}, {"file_location_id": 1, "parent_frame_id": 1}],
    }
    module = {
        "computations": [entry, gather, body],
        "entry_computation_id": 1,
        "schedule": {"entries": [{"computation_id": 1, "sequence": {"instruction_ids": [10, 11]}}]},
        "stack_frame_index": frames,
        "input_output_alias": {"entries": [{"output_shape_index": [0]}]},
    }
    buffers = message_class("BufferAssignment")(
        logical_buffers=[{"id": 1, "defined_at": {"instruction_id": 14, "shape_index": [0]}}],
        buffer_allocations=[{"size": 64, "assigned": [{"logical_buffer_id": 1, "size": 64}]}],
        heap_simulator_traces=[{"events": [{"buffer_id": 1}, {"kind": 1, "buffer_id": 1}]}],
    )
    proto = message_class("HloProto")(
        hlo_module=module, buffer_assignment=buffers.SerializeToString()
    )
    return proto.SerializeToString()


# A module with both of the printer's shorthands, and an instruction over three lines.
MODULE = r"""HloModule jit_step, is_scheduled=true, entry_computation_layout={(f32[16,64]{1,0}, f32[64,32]{1,0})->f32[64,32]{1,0}}, num_partitions=4

FileNames
1 "/model/net.py"

FunctionNames
1 "mlp"

FileLocations
1 {file_name_id=1 function_name_id=1 line=12 end_line=12 column=4 end_column=9}

StackFrames
1 {file_location_id=1 parent_frame_id=1}

%fused (a: f32[16,64], b: f32[64,32]) -> f32[16,32] {
  %a = f32[16,64]{1,0} parameter(0)
  %b = f32[64,32]{1,0} parameter(1)
  ROOT %dot.1 = f32[16,32]{1,0} dot(%a, %b), lhs_contracting_dims={1}, rhs_contracting_dims={0}, operand_precision={highest,highest}, metadata={op_name="jit(step)/mlp/dot_general" stack_frame_id=1}
}

ENTRY %main (x: f32[16,64], w: f32[64,32]) -> f32[64,32] {
  %x = f32[16,64]{1,0} parameter(0), sharding={devices=[4,1]<=[4]}, metadata={op_name="x"}
  %w = f32[64,32]{1,0} parameter(1), sharding={mesh['data'=4], [{}, {}]}, metadata={op_name="params[\'w\']"}
  %three = s32[] constant(3)
  %product = f32[16,32]{1,0} fusion(%x, %w), kind=kOutput, calls=%fused, metadata={op_name="jit(step)/mlp/dot_general" stack_frame_id=1}, backend_config={"note":"a}, b=c"}
  %gather-start = ((f32[16,32]{1,0}), f32[64,32]{1,0}) all-gather-start(%product), channel_id=1, replica_groups=[1,4]<=[4], dimensions={0}
  %gather-done = f32[64,32]{1,0} all-gather-done(%gather-start)
  %kernel = (f32[64,32]{1,0}, token[]) custom-call(%gather-done, %three), custom_call_target="tpu_custom_call", frontend_attributes={kernel_metadata={
"sizes":"{\"block\": 128}"
}}, metadata={op_name="jit(step)/caf\303\251/tokamax:{\"op\":{\"__type\":\"tokamax.ops.Chunked\",\"x\":\"a/b\"}}/pallas_call"}
  ROOT %result = f32[64,32]{1,0} bitcast(%kernel#0)
}
"""  # noqa: E501
ASSIGNMENT = """BufferAssignment:
allocation 0: size 4096, parameter 0, shape |f32[16,64]| at ShapeIndex {}:
 value: <1 x @0> (size=4096,offset=0): f32[16,64]{1,0}
allocation 1: 0x5e10, size 8192, parameter 1, shape |f32[64,32]| at ShapeIndex {}:
 value: <2 w @0> (size=8192,offset=0): f32[64,32]{1,0}
allocation 2: size 8192, output shape is |f32[64,32]|, maybe-live-out:
 value: <3 kernel{0} @0> (size=8192,offset=0): f32[64,32]{1,0}
allocation 3: size 4, constant:
 value: <4 three @0> (size=4,offset=0): s32[]
allocation 4: size 10496, color 7, page 0, preallocated-temp:
 value: <5 product @7> (size=2048,offset=0): f32[16,32]{1,0}
 value: <6 gather.5 @7> (size=8192,offset=2048): f32[64,32]{1,0}
 value: <7 kernel{} @7> (size=16,offset=10240): (f32[64,32]{1,0}, token[])
"""
LIVE_RANGES = """HloLiveRange (max 9):
  InstructionSequence:
    3:product
    4:gather.5
    5:gather-start
    6:gather-done
    7:kernel
  BufferLiveRange:
    product{}:3-6
    gather.5{}:4-7
    kernel{}:7-8
"""
