"""Built captures share the reader's schema, so only XLA's own can show a wrong field number."""

import mmap
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from xtrace.hlo.shapes import DTYPES
from xtrace.inputs.readers import wire
from xtrace.inputs.readers.messages import BrokenBytes, message_class

Type = descriptor_pb2.FieldDescriptorProto
LAST_FILE_FIELD = 12
# Our names for fields, where they are shorter than XLA's.
RENAMED = {
    "device_list": "collective_device_list",
    "iota_groups": "iota_collective_device_list",
    "mesh_groups": "mesh_axes_replica_group_list",
    "sub_axis": "sub_axis_info",
    "reshape_dims": "iota_reshape_dims",
    "transpose_perm": "iota_transpose_perm",
    "entries": "sequences",
    "computation_id": "key",
    "sequence": "value",
}
# Types that are the same on the wire.
READ_AS = {
    Type.TYPE_STRING: Type.TYPE_BYTES,
    Type.TYPE_MESSAGE: Type.TYPE_BYTES,
    Type.TYPE_ENUM: Type.TYPE_INT32,
}


def embedded_file(library, name):
    """A descriptor begins with its name and package, and ends where its fields stop rising."""
    begin = end = library.find(bytes([0x0A, len(name)]) + name.encode() + b"\x12")
    assert begin >= 0, name
    last = 0
    try:
        for field in wire.fields(library, begin, len(library)):
            if field.wire_type != wire.NESTED or not last <= field.number <= LAST_FILE_FIELD:
                break
            last, end = field.number, field.end
    except BrokenBytes:
        pass  # what follows the descriptor
    return descriptor_pb2.FileDescriptorProto.FromString(library[begin:end])


@pytest.fixture(scope="module")
def xla():
    (folder,) = pytest.importorskip("xprof").__path__
    path = max(Path(folder).rglob("*.so"), key=lambda found: found.stat().st_size)
    pool, added = descriptor_pool.DescriptorPool(), set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as library:

        def add(name):
            if name not in added:
                added.add(name)
                descriptor = embedded_file(library, name)
                for dependency in descriptor.dependency:
                    add(dependency)
                pool.Add(descriptor)

        add("xla/service/hlo.proto")
    return pool


def repeated_numbers(message):
    proto = descriptor_pb2.DescriptorProto()
    message.CopyToProto(proto)
    return {field.number for field in proto.field if field.label == Type.LABEL_REPEATED}


def test_every_field_has_the_number_and_type_that_xla_gives_it(xla):
    pending = [
        (message_class(ours).DESCRIPTOR, xla.FindMessageTypeByName(f"xla.{theirs}"))
        for ours, theirs in (
            ("HloProto", "HloProto"),
            ("LazyProto", "HloProto"),
            ("ComputationId", "HloComputationProto"),
            ("BufferAssignment", "BufferAssignmentProto"),
            ("Literal", "LiteralProto"),
        )
    ]
    seen, retired = set(), []
    while pending:
        ours, theirs = pending.pop()
        seen.add(ours.name)
        shared = set(ours.fields_by_number) & set(theirs.fields_by_number)
        assert repeated_numbers(ours) & shared == repeated_numbers(theirs) & shared
        for field in ours.fields:
            if not (original := theirs.fields_by_number.get(field.number)):
                retired.append(field.full_name)
                continue
            assert original.name in (field.name, RENAMED.get(field.name)), field.full_name
            assert field.type in (original.type, READ_AS.get(original.type)), field.full_name
            if field.message_type and field.message_type.name not in seen:
                pending.append((field.message_type, original.message_type))
    assert set(retired) == {
        "xtrace.DeviceList.iota_groups",  # which captures of 2025 still have
        *("xtrace.HloInstruction.unread_text", "xtrace.BufferAssignment.is_estimate"),  # our own
        "xtrace.LazyModule.is_from_text",
    }
    declared = set(message_class("HloProto").DESCRIPTOR.file.message_types_by_name)
    assert declared - seen == {"ComputationOutline", "ComputationForm", "ComputationFingerprint"}


@pytest.mark.parametrize("message", ["ComputationOutline", "ComputationForm"])
def test_the_outline_has_the_numbers_of_a_computation(xla, message):
    outline = message_class(message).DESCRIPTOR
    columns = outline.nested_types_by_name["Columns"]
    for ours, name in ((outline, "HloComputationProto"), (columns, "HloInstructionProto")):
        theirs = xla.FindMessageTypeByName(f"xla.{name}").fields_by_name
        assert all(theirs[field.name].number == field.number for field in ours.fields)


def test_element_types_have_xlas_numbers(xla):
    types = xla.FindEnumTypeByName("xla.PrimitiveType").values_by_number
    theirs = {key: value.name.lower().removesuffix("_type") for key, value in types.items()}
    newer = {key: name for key, name in DTYPES.items() if key > max(types)}
    assert {key: name for key, name in theirs.items() if key and name != "buffer"} | newer == DTYPES
