"""What counts as communication, as a wait for the host, and as an async pair."""

from collections import Counter
from dataclasses import fields
from types import SimpleNamespace

import pytest

import xtrace
from builders import codes, column, load
from xspace_builder import PROGRAM_ID, Space, instruction
from xtrace.hlo import collectives
from xtrace.hlo.program import Program

HANDLER = '_xla_host_transfer_handler_name="xla_megascale_runtime"'


def ops_of(trace):
    table = trace._view.merged.ops
    return {
        table.op[row]: SimpleNamespace(
            **{f.name: getattr(table, f.name)[row] for f in fields(table)}
        )
        for row in range(len(table))
    }


@pytest.mark.parametrize(
    ("stated", "kind"),
    [("ALL_REDUCE", "all-reduce"), ("ONE_TO_ONE", "collective-permute"), ("NEW", "collective")],
)
def test_transfers_between_slices_are_communication(stated, kind):
    start = (
        f"is_host_transfer=true, frontend_attributes={{{HANDLER},"
        f'_xla_megascale_target="{{1,2}}x{{0}}",_xla_megascale_transfer_type="{stated}"}}'
    )
    state = "(f32[8], u32[], token[])"
    texts = {
        "t": "token[] after-all()",
        "send": f"{state} send(f32[8] %x, token[] %t), channel_id=2, {start}",
        "recv": f"{state} recv(token[] %t), channel_id=1, {start}",
        "recv-done": f"(f32[8], token[]) recv-done({state} %recv), is_host_transfer=true",
    }
    space = Space()
    for core in (0, 1):
        for at, (op, text) in enumerate(texts.items()):
            space.tpu(core).op(op, at, 1, "jit(f)/grads/psum:", text=text)
    trace = load(space)
    rows = trace.collectives()[["op", "kind", "bytes", "group_size", "exposed_us"]]
    assert rows.values.tolist() == [["recv", kind, 32, 2, 4], ["send", kind, 32, 2, 2]]
    assert codes(trace) == []
    ops = ops_of(trace).values()
    assert [op.collective.crosses_slices for op in ops if op.collective] == [True] * 3
    assert not any(op.waits_for_host for op in ops)


def test_feeds_host_transfers_and_their_tokens_wait_for_the_host():
    texts = {
        "t": "token[] after-all()",
        "other": "token[] after-all()",
        "in": "(f32[8], token[]) infeed(token[] %t)",
        "out": "token[] outfeed(f32[8] %x, token[] %t)",
        "recv": "(f32[8], u32[], token[]) recv(token[] %t), is_host_transfer=true",
        "done": "(f32[8], token[]) recv-done((f32[8]) %recv), is_host_transfer=true",
        "peer": "(f32[8], u32[], token[]) recv(token[] %other), channel_id=1",
    }
    space = Space()
    for at, (op, text) in enumerate(texts.items()):
        space.tpu().op(op, at, 1, text=text)
    ops = ops_of(load(space))
    assert {name for name, op in ops.items() if not op.waits_for_host} == {"other", "peer"}
    assert ops["done"].start_op == "recv"


def test_a_program_tells_which_token_is_an_infeeds():
    space = Space()
    token = instruction("t", opcode="after-all")
    space.program([token, instruction("in", opcode="infeed", operands=["t"])])
    space.gpu().kernel("t", 0, 1)
    space.gpu().kernel("in", 1, 9)
    assert [op.waits_for_host for op in ops_of(load(space)).values()] == [True, True]


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("all-gather.1", ["all-gather"]), ("psum_invariant.3", ["all-reduce"]), ("gather.2", [])],
)
def test_without_hlo_a_sparsecore_call_is_known_by_its_name(name, kinds):
    start, space = f"{name}.cloned.1.call-start", Space()
    text = '((f32[4]), f32[8]) call-start(f32[4] %p), async_execution_thread="sparsecore"'
    space.tpu().op(start, 0, 1, text=text, category="async-start")
    space.tpu().op("done", 5, 2, text=f"f32[8] call-done((f32[4]) %{start})", category="async-done")
    rows = load(space).collectives()[["kind", "bytes", "exposed_us"]].values.tolist()
    assert rows == [[kind, 16, 3] for kind in kinds]


def test_a_sparsecore_call_is_known_by_its_body_whatever_its_name():
    call = instruction(
        "call", opcode="call", members=[instruction("x", opcode="collective-reduce")]
    )
    space = Space()
    space.program([instruction("s", opcode="async-start", members=[call])], PROGRAM_ID)
    space.tpu().op("s", 0, 1, text="(f32[8]) call-start(f32[4] %p)", category="async-start")
    assert column(load(space).collectives(), "op", "kind") == {"s": "collective-reduce"}


@pytest.mark.parametrize(
    ("result", "kind"),
    [("8,4", "all-gather"), ("2,2", "reduce-scatter"), ("2,4", "async-collective")],
)
def test_the_shapes_of_a_fused_collective_tell_its_kind(result, kind):
    start = f"(f32[2,4], f32[{result}], /*index=2*/u32[]{{:S(2)}}) fusion(f32[2,4] %x)"
    done = f"f32[{result}] fusion(f32[2,4] %get-tuple-element.1, f32[{result}] %other)"
    space = Space()
    space.tpu().op("async-collective-start.2", 0, 1, text=start, category="custom fusion")
    space.tpu().op("async-collective-done.2", 5, 2, text=done, category="custom fusion")
    rows = load(space).collectives()[["kind", "bytes", "exposed_us"]].values.tolist()
    assert rows == [[kind, 32, 3]]


def test_neither_end_of_a_copy_is_charged_the_transfer():
    texts = {"start": "(f32[8]) copy-start(f32[8] %x)", "done": "f32[8] copy-done((f32[8]) %start)"}
    space = Space()
    for at, (op, text) in enumerate(texts.items()):
        space.tpu().op(op, 1000 * at, 0.01, text=text, flops=0, bytes_accessed=10**9)
    trace = load(space)
    assert trace.ops().bytes_per_s.isna().all()
    assert ops_of(trace)["done"].start_op == "start"


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("v5e-two-slices", {"all-reduce": 11, "reduce-scatter": 4, "all-gather": 4}),
        ("v5e-out-of-memory", {"all-reduce": 4}),
        ("v5e-fsdp", {"all-gather": 6, "reduce-scatter": 1, "collective-permute": 34}),
        ("v5e-padded", {"all-gather": 9, "reduce-scatter": 1, "all-reduce": 10}),
        ("tpu7x-sparsecore", {"all-gather": 9, "reduce-scatter": 5, "all-reduce": 8}),
    ],
)
def test_the_tpu_compilers_collectives_have_kind_bytes_and_group(corpus, folder, expected):
    (path,) = (corpus / "programs" / folder).glob("*.hlo.pb")
    found = {
        op: collective
        for sequence in Program(path.read_bytes()).sequences()
        for op in sequence
        if (collective := collectives.recognise(op))
    }
    kinds = Counter(fact.kind for fact in found.values() if not fact.is_done)
    assert {kind: kinds[kind] for kind in expected} == expected
    for op, fact in found.items():
        assert fact.bytes
        assert fact.groups.members or fact.kind == "collective-permute"
        assert fact.crosses_slices == op.opcode.startswith(("send", "recv"))
        assert not fact.is_done or found[collectives.start_of(op)] == fact._replace(is_done=False)


def test_real_captures_have_their_kinds_waits_and_rates(corpus):
    assert xtrace.load(corpus / "captures/jax-nnx-gather").collectives().wait_us.notna().all()
    assert "async-collective" not in set(
        xtrace.load(corpus / "cases/v5p-maxtext").collectives().kind
    )
    assert xtrace.load(corpus / "captures/tpu-v6e-half-job").ops().peak_bandwidth_share.max() < 1
