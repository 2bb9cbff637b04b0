import pytest

import xtrace
from builders import add_steps, codes, finding, job, load
from xspace_builder import PROGRAM_ID, Space, instruction
from xtrace.inputs.manifest import Manifest
from xtrace.inputs.readers.messages import message_class


@pytest.mark.parametrize(
    "groups",
    ["{{0,1,2,3},{4,5,6,7}}", "[4,2]<=[2,4]T(1,0)", "[1,8]<=[8]", "mesh['x'=4,'y'=2] {'y'}"],
)
def test_replica_groups_in_text_imply_the_job(groups):
    trace = load(job([0, 1], groups=groups))
    assert (trace.cores_found, trace.cores_expected) == (2, 8)
    assert "replica groups. Absent: cores 2-7." in finding(trace, "missing-cores").message


IOTA = {"num_replica_groups": 2, "num_devices_per_group": 2, "reshape_dims": [4]}


@pytest.mark.parametrize(
    "fields",
    [
        {"replica_groups": [{"replica_ids": [0, 1, 2048, 2049]}]},
        {"device_list": {"replica_groups": [{"replica_ids": [0, 1]}, {"replica_ids": [2, 3]}]}},
        {"device_list": {"iota_groups": IOTA}},
        {"iota_groups": IOTA},
        {"mesh_groups": {"mesh": {"axes": [{"size": 4}, {"size": 1}]}, "axes": [{}]}},
        {"source_target_pairs": [{"source": n, "target": (n + 1) % 4} for n in range(4)]},
    ],
)
def test_replica_groups_in_the_hlo_imply_the_job(fields):
    space = Space()
    space.program([instruction("x", opcode="all-reduce", **fields)])
    space.gpu().kernel("x", 0, 1)
    assert load(space).cores_expected == 4


def test_only_programs_that_ran_count_and_megacore_doubles():
    space = Space()
    space.program([], PROGRAM_ID, devices=[0, 1])
    space.program([], 5, devices=range(64))
    for core in (0, 1):
        add_steps(space.tpu(core, has_megacore=1))
    assert "2 of 4 cores" in finding(load(space), "missing-cores").message


def test_launch_events_and_global_ids_are_evidence_too():
    space = job()
    space.host().span("Execute", 0, 1, num_replicas=2, num_partitions=3)
    assert load(space).cores_expected == 6
    assert load(job([4, 5, 6, 7])).cores_expected == 8


@pytest.mark.parametrize("cores", [[0, 1], [0, 1, 2048, 2049]])
def test_without_evidence_the_number_is_unknown(cores):
    trace = load(job(cores))
    assert (trace.cores_expected, codes(trace), trace.cores().core.tolist()) == (None, [], cores)


def test_a_declared_number_replaces_the_inferred_one():
    space = job([0, 1], groups="[1,8]<=[8]")
    assert codes(load(space, expect_cores=2)) == []
    for topology, cores in [
        ("v3-128", 128),
        ("v5litepod-4", 4),
        ("V6e-8", 8),
        ("tpu7x-16", 16),
        ("v4-8", 8),
    ]:
        assert load(space, topology=topology).cores_expected == cores


@pytest.mark.parametrize(
    "options",
    [
        {"topology": "v9-8"},
        {"topology": "v3-3"},
        {"expect_cores": 0},
        {"topology": "v3-8", "expect_cores": 4},
    ],
)
def test_a_bad_declaration_is_an_error(options):
    with pytest.raises(xtrace.XtraceError):
        load(job(), **options)


def test_empty_planes_and_hosts_are_named():
    space = job([0], groups="{{0,1,2}}")
    space.tpu(1)
    idle = Space("worker-1")
    idle.host().step(0, 0, 1)
    message = finding(load(space, idle), "missing-cores").message
    assert "Absent: core 2. In the capture, but with no compute op: core 1." in message
    assert "No device op from worker-1." in message


def test_a_deliberate_subset_is_said_to_be_one():
    space = job([0], groups="{{0,1}}")
    setting = {"key": b"tpu_num_chips_to_profile_per_task", "value": {"number": 1}}
    options = message_class("ProfileOptions")(advanced_configuration=[setting]).SerializeToString()
    environment = space.plane("Task Environment")
    environment.add_stats(environment.message, {"profile_options": options})
    assert "tpu_num_chips_to_profile_per_task=1" in finding(load(space), "missing-cores").remedy


def test_a_manifest_adds_absent_ranks_but_no_idle_devices(tmp_path):
    for rank in (0, 2):
        job([rank]).write(tmp_path / f"r{rank}.xplane.pb")
        manifest = Manifest(rank, 3, "jax", "id", devices=list(range(8)))
        (tmp_path / f"r{rank}.xtrace.json").write_bytes(manifest.to_bytes())
    trace = xtrace.load(tmp_path)
    assert (trace.cores_found, trace.cores_expected) == (2, 3)
    assert "no capture of rank 1 of 3" in finding(trace, "missing-cores").message


@pytest.mark.parametrize(("steps", "expected"), [(3, ["short-core"]), (7, [])])
def test_short_core_allows_for_a_launch_cut_off_at_an_end(steps, expected):
    space = job([0, 1], steps=8)
    add_steps(space.tpu(2), steps)
    trace = load(space)
    assert codes(trace) == expected
    assert trace.modules().per_step_us[0] == 60


def test_the_profilers_own_warnings_are_passed_on():
    space = job()
    space.message.warnings.extend(
        [b"Detected GPU events dropped on a: 5 events.", b"Something else"]
    )
    trace = load(space)
    assert "5 events" in finding(trace, "dropped-events").message
    assert any("Something else" in note for note in trace.notes)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("aten__mm:aten__mm", "XLA_HLO_DEBUG"), ("jit(f)/add:", "named_scope"), ("", "XLA_IR_DEBUG")],
)
def test_the_remedy_for_no_scopes_fits_the_framework(name, remedy):
    space = Space()
    space.tpu().op("a", 0, 1, name)
    assert remedy in finding(load(space), "no-scopes").remedy


def test_the_fence_of_a_recording_is_no_program_and_no_evidence():
    space = job()
    space.tpu().launch(500, 1, "jit_xtrace_fence", program=2)
    space.host().span("Execute (jit_xtrace_fence)", 500, 1, num_replicas=8, num_partitions=1)
    trace = load(space)
    assert (len(trace.programs()), trace.cores_expected) == (1, None)


def test_a_core_that_never_ran_the_shared_program_is_short():
    space = job([0, 1], groups="{{0,1,2}}")
    space.tpu(2).launch(0, 1, "jit_add", program=2)
    space.tpu(2).op("add", 0, 1, program=2)
    assert "core 2 is short: 0 launches" in finding(load(space), "short-core").message
