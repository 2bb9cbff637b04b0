import pytest

from builders import codes, column, job, load
from xspace_builder import PROGRAM_ID, START_NS, Ref, Space, instruction
from xtrace.inputs.readers.messages import message_class


def test_only_the_ops_line_is_time():
    space = job(steps=1)
    core = space.tpu()
    for line in ("Steps", "Async XLA Ops", "Framework Ops", "Framework Name Scope", "XLA TraceMe"):
        core.event(line, core.op_kind("other", "jit(step)/Other/add:"), 0, 60)
    for name in ("#Chip0 HBM", "/device:CUSTOM:Megascale Trace"):
        space.plane(name).event("line", "work", 0, 60)
    trace = load(space)
    assert column(trace.modules(), "module", "total_us") == {
        "Net": 60,
        "Net/mlp": 40,
        "Net/attn": 20,
    }
    assert trace.cores_found == 1


def test_self_time_leaves_out_direct_children_whatever_the_file_order():
    space = Space()
    core = space.tpu()
    core.op("inner", 10, 5)
    core.op("call", 10, 30)
    core.op("last", 90, 10)
    core.op("while", 0, 100)
    core.op("partial", 95, 20)
    ops = load(space).ops()
    assert column(ops, "op", "self_us") == {
        "while": 60,
        "call": 25,
        "inner": 5,
        "last": 10,
        "partial": 20,
    }
    assert column(ops, "op", "total_us")["while"] == 100


def test_of_two_equal_spans_the_later_is_the_child():
    space = Space()
    space.tpu().op("outer", 0, 10)
    space.tpu().op("inner", 0, 10)
    assert column(load(space).ops(), "op", "self_us") == {"outer": 0, "inner": 10}


def test_device_times_count_only_when_both_are_there():
    space = Space()
    core = space.tpu()
    core.op("both", 0, 10, device_times=(1, 7))
    core.event("XLA Ops", core.op_kind("one"), 20, 10, device_duration_ps=3)
    trace = load(space)
    assert column(trace.ops(), "op", "self_us") == {"both": 7, "one": 10}
    assert trace.events()[["start_us", "duration_us", "end_us"]].values[0].tolist() == [0, 7, 10]


def test_ops_of_two_programs_stay_apart_and_ids_are_unsigned():
    space = Space()
    core = space.tpu()
    core.launch(0, 10)
    core.launch(10, 5, program=3)
    core.op("fusion.1", 0, 10, program=PROGRAM_ID - 2**64)
    core.op("fusion.1", 10, 5, program=3)
    expected = {f"jit_step({PROGRAM_ID})": 10, "jit_step(3)": 5}
    assert column(load(space).ops(), "program", "self_us") == expected


def test_metadata_ids_and_refs_are_private_to_a_plane():
    space = Space()
    space.tpu(0).op("a", 0, 1, Ref("jit(f)/first/add:"))
    space.tpu(1).op("b", 0, 2, Ref("jit(f)/second/add:"))
    assert column(load(space).modules(), "module", "self_us") == {"first": 1, "second": 2}


def test_line_timestamps_count_whether_relative_or_from_1970():
    space = Space()
    space.tpu(0).line("XLA Ops", timestamp_ns=4000)
    space.tpu(1).line("XLA Ops", timestamp_ns=START_NS + 9000)
    for core in (0, 1):
        space.tpu(core).op("a", 1, 1)
    assert load(space).events().start_us.tolist() == [5, 10]


def test_sparse_cores_are_kept_apart():
    space = job(steps=1)
    sparse = space.plane("/device:TPU:0 SparseCore 0")
    sparse.event("Sparse Core Ops", sparse.kind("gather.1", tf_op="jit(f)/embed/gather:"), 0, 30)
    trace = load(space)
    assert (trace.cores_found, trace.ops().self_us.sum()) == (1, 60)
    assert column(trace.sparse_ops(), "module", "self_us") == {"embed": 30}
    assert any("SparseCore" in note for note in trace.notes)


def test_an_aggregate_counts_all_its_occurrences():
    space = job(steps=1)
    core = space.tpu()
    core.event(
        "XLA Ops", core.op_kind("summed"), 0, 12, self_duration_ps=9_000_000
    ).num_occurrences = 3
    trace = load(space)
    row = trace.ops().set_index("op").loc["summed"]
    assert (row["count"], row.self_us, row.total_us) == (3, 9, 12)
    assert len(trace.events()) == 2


def test_time_without_a_name_or_a_symbol_is_unscoped_not_lost():
    space = job(steps=1)
    space.tpu().event("XLA Ops", "%copy.9 = f32[] copy(f32[] %x)", 60, 40)
    trace = load(space)
    assert column(trace.modules(), "module", "share")["(unscoped)"] == pytest.approx(0.4)
    assert column(trace.ops(), "op", "category")["copy.9"] == "copy"


def test_members_and_partners_lend_their_module_only_if_they_agree():
    space = Space()
    a, b = "jit(f)/jvp(Net)/a/add", "jit(f)/jvp(Net)/b/add"
    hlo = [
        instruction("agreed", members=[instruction("m1", a, "add"), instruction("m2", a, "add")]),
        instruction("mixed", members=[instruction("m3", a, "add"), instruction("m4", b, "add")]),
        instruction("named", b, members=[instruction("m5", a, "add"), instruction("m6", b, "add")]),
    ]
    space.program(hlo, PROGRAM_ID)
    core = space.tpu()
    for at, op in enumerate(["agreed", "mixed", "named"]):
        core.op(op, 10 * at, 10)
    core.op("copy-start", 30, 1, a, text="(f32[8]) copy-start(f32[8] %x)")
    core.op("copy-done.7", 31, 1, text="f32[8] copy-done((f32[8]) %copy-start)")
    trace = load(space)
    assert {row.op: (row.module, row.inferred, row.shared) for row in trace.ops().itertuples()} == {
        "agreed": ("Net/a", True, False),
        "mixed": ("(unscoped)", False, True),
        "named": ("Net/b", False, True),
        "copy-start": ("Net/a", False, False),
        "copy-done.7": ("Net/a", True, False),
    }
    assert any(note.startswith("62% of op time is in ops that mix") for note in trace.notes)


def test_efficiency_multiplies_by_executions_and_skips_containers():
    space = Space()
    core = space.tpu()  # 100 TFLOP/s and 1000 GB/s
    loop = "s32[] while(s32[] %x)"
    core.op("while.1", 0, 100, "jit(f)/Net/while:", text=loop, flops=10**9, bytes_accessed=0)
    for at in (0, 10):
        core.op("dot", at, 10, "jit(f)/Net/mlp/dot:", flops=5 * 10**8, bytes_accessed=10**6)
    accesses = [
        {"memory_space": 1, "bytes_accessed": 8 * 10**6},
        {"memory_space": 3, "bytes_accessed": 10**9},
    ]
    breakdown = message_class("MemoryAccesses")(accesses=accesses).SerializeToString()
    facts = {"flops": 0, "bytes_accessed": 1008 * 10**6, "memory_access_breakdown": breakdown}
    core.op("add", 20, 10, "jit(f)/Net/norm/add:", **facts)
    kernel = "f32[8] custom-call(f32[8] %x)"
    core.op(
        "kernel", 30, 10, "jit(f)/Net/attn/pallas_call:", text=kernel, flops=0, bytes_accessed=0
    )
    core.op("masked", 40, 10, "jit(f)/Net/attn/pallas_call:", text=kernel, flops=4 * 10**9)
    modules = load(space).modules().set_index("module")
    assert modules.loc["Net/mlp", ["flops_per_s", "peak_flops_share", "bound"]].tolist() == [
        pytest.approx(5e13),
        pytest.approx(0.5),
        "compute",
    ]
    assert modules.loc["Net/norm", ["peak_bandwidth_share", "bound"]].tolist() == [
        pytest.approx(0.8),
        "memory",
    ]
    assert modules.loc["Net/attn", ["flops_per_s", "bound"]].isna().all()
    assert modules.loc["Net", "flops_per_s"] == pytest.approx(1e9 / 30e-6)


def test_a_dropped_stretch_is_not_idle():
    space = job(steps=2)
    space.tpu().event("XLA TraceMe", "Trace Buffers Dropped", 160, 340)
    space.tpu().op("fusion.1", 500, 20, "jit(step)/jvp(Net)/attn/dot_general:")
    trace = load(space)
    assert trace.cores()[["busy_us", "idle_us", "lost_us"]].values.tolist() == [[140, 40, 340]]
    assert trace.idle().idle_us.sum() == 40
    assert codes(trace) == ["dropped-events"]


def test_an_unknown_device_is_read_generically_and_called_unknown():
    space = Space()
    plane = space.plane("/device:ACME:0")
    plane.event("engine", "loop", 0, 10)
    plane.event("engine", "matmul", 2, 5, tf_op="jit(f)/Net/dot_general:")
    plane.event("Steps", "0", 0, 10)
    trace = load(space)
    assert trace.cores().kind.tolist() == ["unknown"]
    assert column(trace.modules(), "module", "self_us") == {"Net": 5, "(unscoped)": 5}
    assert any("unknown kind of device" in note for note in trace.notes)


def test_an_op_outside_every_launch_joins_no_program():
    space = Space()
    core = space.tpu()
    for at, name in ((0, "first"), (20, "second")):
        core.launch(at, 10, name, program=at + 1)
        core.event("XLA Ops", f"in_{name}", at, 10)
    core.event("XLA Ops", "outside", 12, 5)
    assert column(load(space).ops(), "op", "program") == {
        "in_first": "first(1)",
        "in_second": "second(21)",
        "outside": "(none)",
    }
