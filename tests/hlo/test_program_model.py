"""The model of a program, against what XLA itself compiles and prints."""

import re

import numpy as np
import pytest

from builders import finding, load
from xspace_builder import Space, instruction
from xtrace.hlo import groups, shapes, store
from xtrace.hlo.from_text import TextInstruction
from xtrace.hlo.program import Program
from xtrace.inputs.readers.messages import message_class

SHARED_FACTS = (
    *("opcode", "shape", "fusion_kind", "custom_call_target", "channel", "groups", "dimensions"),
    *("slice_sizes", "tuple_index", "dot", "convolution", "window", "frontend_attributes"),
)


def program_of(module):
    """From an encoded HloModule."""
    proto = message_class("HloProto")()
    proto.hlo_module.MergeFromString(module)
    return Program(proto.SerializeToString())


def assert_same(parsed, decoded):
    for fact in SHARED_FACTS:
        assert getattr(parsed, fact) == getattr(decoded, fact), (fact, parsed.text())
    assert [o.name for o in parsed.operands] == [o.name for o in decoded.operands]


@pytest.fixture(scope="module")
def compiled():
    jax = pytest.importorskip("jax")

    def layer(weights, images):
        features = jax.lax.conv_general_dilated(
            images, weights, (2, 1), ((1, 2), (0, 1)), rhs_dilation=(1, 2), feature_group_count=2
        )
        scores = jax.numpy.einsum("bchw,bdhw->bcd", features, features)
        return weights * jax.lax.fori_loop(0, 3, lambda i, s: s + scores[i].sum(), 0.0)

    arguments = np.ones((6, 2, 3, 3), np.float32), np.ones((3, 4, 9, 9), np.float32)
    executable = jax.jit(layer, donate_argnums=0).lower(*arguments).compile()
    (module,) = executable.runtime_executable().hlo_modules()
    return program_of(module.as_serialized_hlo_module_proto()), executable.as_text()


def test_the_text_and_the_proto_of_a_compiled_program_agree(compiled):
    program, text = compiled
    lines = [TextInstruction(line.strip()) for line in re.findall(r"^ +\S.* = .*", text, re.M)]
    assert len(lines) == len(list(program.instructions())) > 20
    assert {"convolution", "dot", "while", "fusion"} <= {line.opcode for line in lines}
    for parsed in lines:
        decoded = program.instruction(parsed.name)
        assert_same(parsed, decoded)
        assert (parsed.label, parsed.backend_config) == (decoded.label, decoded.backend_config)
        assert_same(TextInstruction(decoded.text()), decoded)


def test_a_compiled_program_tells_its_stacks_users_schedule_and_aliases(compiled):
    program, _ = compiled
    (convolution,) = (i for i in program.instructions() if i.opcode == "convolution")
    assert convolution.convolution.feature_groups == 2
    assert [(d.stride, d.window_dilation) for d in convolution.window] == [(2, 1), (1, 2)]
    frame = next(f for i in program.instructions() for f in i.stack if f.file == __file__)
    assert "layer" in frame.function
    order = {i: place for place, i in enumerate(program.entry.schedule)}
    assert all(order[user] > order[i] for i in order for user in i.users)
    assert not program.entry.root.users
    assert [p.shape.text() for p in program.entry.parameters] == ["f32[6,2,3,3]", "f32[3,4,9,9]"]
    assert [alias.input_number for alias in program.aliases] == [0]
    assert not program.faults


@pytest.mark.parametrize(
    ("spelling", "members"),
    [
        ("mesh['a'=2,'b'=2] {'a'}", ((0, 2), (1, 3))),
        ("mesh['a'=2,'b'=2] {'b','a'}", ((0, 2, 1, 3),)),
        ("mesh['a'=4,'b'=1] {'a':(1)2}", ((0, 2), (1, 3))),
        ("mesh['a'=4] {'a':(2)2}", ((0, 1), (2, 3))),
        ("mesh['a'=2,'b'=2], device_ids=(3,1,2,0) {'b'}", ((3, 1), (2, 0))),
        ("mesh['a'=2,'b'=3], device_ids=([3,2]T(1,0)) {'b'}", ((0, 2, 4), (1, 3, 5))),
        ("mesh['a'=6] {'a':(1)4}", None),
    ],
)
def test_groups_in_mesh_form_have_members(spelling, members):
    assert groups.from_text(f"replica_groups={spelling}, dimensions={{0}}").members == members


def test_a_mesh_in_a_proto_has_its_order_and_sub_axes():
    mesh = {
        "axes": [{"size": 4}],
        "iota_transform": {"reshape_dims": [2, 2], "transpose_perm": [1, 0]},
    }
    stated = {"mesh": mesh, "axes": [{"sub_axis": {"pre_size": 2, "size": 2}}]}
    message = message_class("HloInstruction")(mesh_groups=stated)
    assert groups.from_proto(message).members == ((0, 2), (1, 3))


@pytest.mark.parametrize(
    ("text", "size", "padded"),
    [
        ("bf16[8,520]{1,0:T(8,128)(2,1)S(1)}", 8320, 8 * 640 * 2),
        ("f32[130,3]{0,1:T(4,128)}", 1560, 4 * 256 * 4),
        ("s4[3]{0:E(4)}", 2, 2),
        ("(s32[]{:T(128)}, (pred[2]{0}, token[]))", 6, 514),
    ],
)
def test_a_shape_knows_its_bytes_with_and_without_padding(text, size, padded):
    shape, end = shapes.from_text(text)
    assert (shape.bytes, shape.padded_bytes, end) == (size, padded, len(text))
    assert shape.text(with_layout=True) == text


def test_padded_sizes_are_those_that_the_tpu_compiler_allocated(corpus):
    checked = 0
    for path in corpus.glob("programs/*/*.hlo.pb"):
        program = Program(path.read_bytes())
        for buffer in program.buffer_assignment().buffers.values():
            shape = program.instruction_with_id(buffer.instruction_id).shape.at(buffer.shape_index)
            if shape.tiles:
                assert shape.padded_bytes == buffer.size
                checked += 1
    assert checked > 1000


def test_hosts_with_the_same_program_decode_it_once(monkeypatch):
    decoded = []
    monkeypatch.setattr(store, "_recent", store._Recent())
    monkeypatch.setattr(store, "Program", lambda data: decoded.append(data) or Program(data))
    hosts = [Space(f"w{number}") for number in range(3)]
    for space in hosts:
        space.program([instruction("dot.1", "jit(f)/a/dot")])
        space.gpu().kernel("dot.1", 0, 10)
        assert load(space).ops().module.tolist() == ["a"]
    assert len(decoded) == 1


def test_only_so_many_programs_are_kept(monkeypatch):
    monkeypatch.setattr(store, "_recent", store._Recent())
    monkeypatch.setattr(store, "_MOST_KEPT_BYTES", 250)
    for name in (b"a", b"b", b"c"):
        proto = message_class("HloProto")(hlo_module={"name": name * 100})
        store.shared_program(proto.SerializeToString())
    assert [program.name[0] for program in store._recent.programs.values()] == ["b", "c"]


@pytest.mark.parametrize("fault", ["calls without end", "a Python stack without end"])
def test_a_cycle_costs_no_time_and_is_reported(fault):
    fusion = instruction("fusion.1", "jit(f)/a/mul", metadata={"stack_frame_id": 1})
    is_call = fault.startswith("calls")
    index = {
        "file_names": [b"model.py"],
        "file_locations": [{"file_name_id": 1, "line": 7}],
        "stack_frames": [{"file_location_id": 1, "parent_frame_id": 0 if is_call else 1}],
    }
    entry = {"id": 1, "instructions": [{**fusion, "called_computation_ids": [1 if is_call else 2]}]}
    module = {"computations": [entry], "entry_computation_id": 1, "stack_frame_index": index}
    encoded = message_class("HloProto")(hlo_module=module).SerializeToString()
    space = Space()
    space.plane("/host:metadata").kind("jit_step(1)", **{"Hlo Proto": encoded})
    space.gpu().kernel("fusion.1", 0, 10)
    trace = load(space)
    assert trace.ops()[["module", "source", "self_us"]].values.tolist() == [["a", "model.py:7", 10]]
    assert fault in finding(trace, "damaged-capture").message
