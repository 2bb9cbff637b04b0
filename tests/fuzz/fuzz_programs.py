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
