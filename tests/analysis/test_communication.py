import pytest

import xtrace
from builders import ALL_REDUCE, add_steps, codes, column, finding, job, load
from xspace_builder import Space, instruction


def cores_with(mlp_times, groups, **options):
    space = Space()
    for core, mlp in enumerate(mlp_times):
        add_steps(space.tpu(core, **options), mlp=mlp, groups=groups)
    return load(space)


def test_waiting_is_the_time_beyond_the_last_core():
    trace = cores_with([30, 30, 30, 50], "{{0,1,2,3}}")
    (row,) = trace.collectives().itertuples()
    assert (row.kind, row.module, row.bytes, row.group_size) == ("all-reduce", "Net", 1024, 4)
    assert (row.exposed_us, row.wait_us, row.transfer_us) == (4 * 100, 4 * 60, 4 * 40)
    assert trace.select(core=3).collectives().wait_us.tolist() == [0]
    assert trace.modules()[["compute_us", "communication_us"]].values[0].tolist() == [880, 400]


def test_waiting_stays_within_replica_groups():
    trace = cores_with([30, 40, 30, 50], "[2,2]<=[2,2]T(1,0)")  # {0,2} and {1,3}
    assert [trace.select(core=core).collectives().wait_us[0] for core in range(4)] == [0, 40, 0, 0]


def test_waiting_is_unknown_without_a_second_core_of_the_group():
    assert cores_with([30, 40], "{{0,2},{1,3}}").collectives().wait_us.isna().all()


def test_collectives_are_known_by_opcode_and_category_not_by_name():
    space = Space()
    core = space.tpu()
    core.op("all-reduce.1", 0, 1)
    core.op("psum.2", 1, 2, text=ALL_REDUCE + "{}")
    core.op("fusion.635", 3, 3, category="all-reduce-scatter fusion")
    core.op("send.1", 6, 4, text="(f32[8]) send(f32[8] %x), channel_id=1, is_host_transfer=true")
    expected = {"psum.2": "all-reduce", "fusion.635": "reduce-scatter"}
    assert column(load(space).collectives(), "op", "kind") == expected


def test_an_async_pair_is_one_cost_and_is_paired_by_operand():
    space = Space()
    core = space.tpu()
    start, done = (
        "(f32[8]) all-gather-start(f32[8] %x)",
        "f32[16] all-gather-done((f32[8]) %start.{})",
    )
    core.op("start.1", 0, 1, "jit(f)/a/gather:", text=start)
    core.op("start.2", 1, 1, "jit(f)/b/gather:", text=start)
    core.op("fusion", 2, 20)
    core.op("done.1", 22, 3, text=done.format(2))
    core.op("done.2", 25, 7, text=done.format(1))
    core.event("Async XLA Ops", "start.1", 0, 32, hlo_op="done.2")
    table = load(space).collectives()
    assert table[["op", "module", "count", "exposed_us", "overlapped_us"]].values.tolist() == [
        ["start.1", "a", 1, 8, 24],
        ["start.2", "b", 1, 4, 20],
    ]


def test_a_fused_pair_is_paired_through_the_async_line():
    space = Space()
    core = space.tpu()
    core.op("async-collective-start", 0, 1, category="custom fusion")
    core.op("async-collective-done.3", 11, 2, category="custom fusion")
    core.event(
        "Async XLA Ops",
        core.op_kind("async-collective-start"),
        0,
        13,
        hlo_op="async-collective-done.3",
    )
    assert load(space).collectives()[["exposed_us", "overlapped_us"]].values.tolist() == [[3, 10]]


def test_on_gpu_compute_on_another_stream_hides_a_collective():
    space = Space()
    data = instruction(
        "dot.1", "jit(f)/a/dot", "dot", shape={"element_type": 16, "dimensions": [4, 8]}
    )
    inner = instruction(
        "inner",
        opcode="reduce-scatter",
        iota_groups={"num_replica_groups": 1, "num_devices_per_group": 4},
    )
    space.program(
        [
            data,
            instruction(
                "wrapped", "jit(f)/a/psum", "async-start", members=[inner], operands=["dot.1"]
            ),
        ]
    )
    space.gpu().kernel("dot.1", 0, 30)
    space.gpu().kernel("wrapped", 20, 25, stream=2)
    trace = load(space)
    assert trace.collectives()[
        ["kind", "exposed_us", "overlapped_us", "bytes"]
    ].values.tolist() == [["reduce-scatter", 15, 10, 64]]
    assert trace.cores_expected == 4


def test_the_straggler_is_the_core_that_spends_least_time_in_the_collective():
    message = finding(cores_with([30, 30, 45, 30], "{{0,1,2,3}}"), "straggler").message
    assert "core 2 " in message
    assert "30% longer" in message
    assert "15.0 us per step, 15.0 us of it in Net/mlp" in message


def test_a_slow_megacore_chip_is_one_straggler():
    trace = cores_with([30, 30, 45, 45, 30, 30], "{{0,1,2}}", has_megacore=1)
    assert "cores 2-3 " in finding(trace, "straggler").message


def test_no_straggler_below_ten_percent_or_when_cores_take_turns():
    assert codes(cores_with([30, 30, 34], "{{0,1,2}}")) == []
    space = Space()
    for core in range(3):
        for step in range(6):
            mlp = 50 if step % 3 == core else 30
            add_steps(space.tpu(core), steps=1, first=100 * step, mlp=mlp, groups="{{0,1,2}}")
    assert codes(load(space)) == []


@pytest.mark.parametrize(
    ("recv_channel", "expect_cores", "expected"),
    [(1, None, []), (2, None, ["unmatched-transfer"]), (2, 4, ["missing-cores"])],
)
def test_a_send_needs_a_recv_when_all_cores_are_present(recv_channel, expect_cores, expected):
    space = Space()
    name = "jit(f)/pipeline/shift:"
    space.tpu(0).op("send.1", 0, 5, name, text="(f32[8]) send(f32[8] %x), channel_id=1")
    space.tpu(1).op(
        "recv.1", 0, 5, name, text=f"(f32[8]) recv(token[] %t), channel_id={recv_channel}"
    )
    assert codes(load(space, expect_cores=expect_cores)) == expected


def test_equal_cores_wait_for_nothing_although_two_programs_share_a_name():
    space = Space()
    for core in (0, 1):
        for at, program, time in ((0, 1, 10), (200, 2, 100)):
            space.tpu(core).launch(at, time, program=program)
            space.tpu(core).op(
                "all-reduce.1",
                at,
                time,
                f"jit(f)/m{program}/psum:",
                text=ALL_REDUCE + "{{0,1}}",
                program=program,
            )
    assert load(space).collectives().wait_us.tolist() == [0, 0]


def test_a_slow_host_is_one_straggler():
    hosts = [
        job([2 * n, 2 * n + 1], f"w{n}", mlp=45 if n == 1 else 30, groups="[1,6]<=[6]")
        for n in range(3)
    ]
    for space in hosts[1:2]:  # no one core of it is always the slowest
        space.tpu(0).op("fusion.3", 90, 1)
        space.tpu(1).op("fusion.3", 190, 1)
    assert "cores 2-3 (host w1)" in finding(load(*hosts), "straggler").message


def test_collectives_that_overlap_are_exposed_once():
    space = Space()
    space.program([instruction("sum", opcode="all-reduce"), instruction("dot.1")])
    space.gpu().kernel("dot.1", 0, 10)
    for stream in (2, 3):
        space.gpu().kernel("sum", 5, 15, stream=stream)
    assert load(space).cores()[["busy_us", "exposed_us"]].values.tolist() == [[20, 10]]


@pytest.mark.parametrize(
    ("times", "groups", "slow"),
    [
        ([30, 45, 30, 30, 30, 30, 45, 30], "[1,8]<=[8]", "cores 1, 6 "),
        ([45, 45, 30, 30], "[1,4]<=[4]", "cores 0-1 "),
        ([30, 30, 45, 45, 30, 30], "{{0,1},{2,3},{4,5}}", None),
        ([30, 30, 45, 45, 30, 30], "{{0,1}}", None),  # three copies of a program for two
        ([30, 30, 30, 45, 30, 30], "{{0,1}}", "core 3 "),
        ([30, 30, 45, 30], "", None),
    ],
)
def test_any_minority_can_be_slow_but_only_among_cores_that_wait_for_it(times, groups, slow):
    trace = cores_with(times, groups)
    messages = trace.findings().query("code == 'straggler'").message.tolist()
    assert [slow in message for message in messages] == ([True] if slow else [])


def test_the_finding_and_the_badge_give_one_excess_and_the_part_is_within_the_cost():
    space = job([0], groups="{{0,1}}", mlp=30)
    for at in range(0, 400, 100):  # it gains 2 us in attn, and loses 12 in mlp
        core = space.tpu(1)
        core.launch(at, 80)
        core.op("fusion.1", at, 18, "jit(step)/jvp(Net)/attn/dot_general:")
        core.op("fusion.2", at + 18, 42, "jit(step)/transpose(jvp(Net))/mlp/dot_general:")
        core.op("all-reduce.1", at + 60, 20, "jit(step)/Net/psum:", text=ALL_REDUCE + "{{0,1}}")
    trace = load(space)
    message = finding(trace, "straggler").message
    assert "20% longer" in message
    assert "costs 10.0 us per step, 10.0 us of it in Net/mlp" in message
    assert trace.breakdown().verdict.text == "Core 1 computes 20% longer"
    assert trace.breakdown().heat_map(0).excess[0].tolist() == [0, pytest.approx(0.2)]


@pytest.mark.parametrize("case", ["independent-replicas", "ranks-on-one-host"])
def test_replicas_that_never_talk_wait_for_nobody(corpus, case):
    trace = xtrace.load(corpus / "cases" / case)
    assert (trace.cores_found, len(trace.steps()), "straggler" in codes(trace)) == (8, 6, False)
    assert trace.collectives().wait_us.tolist() == [0]
