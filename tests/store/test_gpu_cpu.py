import pytest

from builders import codes, column, finding, load
from xspace_builder import Ref, Space, instruction


def with_program(**options):
    space = Space()
    source = {"source_file": b"model.py", "source_line": 12}
    hlo = [
        instruction("fusion.1", "jit(step)/Net/a/add", fusion_kind=b"kLoop", metadata=source),
        instruction("dot.2", "jit(step)/Net/b/dot_general", "dot"),
        instruction("while.3", "jit(step)/Net/while", "while"),
    ]
    space.program(hlo, **options)
    return space


def test_gpu_names_come_from_the_hlo_and_host_or_derived_events_never_count():
    space = with_program()
    gpu = space.gpu()
    gpu.kernel("while.3::fusion.1", 0, 10, name=Ref("misleading/prefix"))
    for line in ("XLA Ops", "TensorFlow Ops", "Framework Name Scope - from #1", "CUPTI overhead"):
        gpu.event(line, "fusion.1", 0, 10, hlo_op="fusion.1", program_id=1)
    gpu.line("renamed", line_id=-559038737 + 5)
    gpu.event("renamed", "fusion.1", 0, 10)
    space.host().span("launch", 0, 5, hlo_op="fusion.1", program_id=1, correlation_id=1)
    ops = load(space).ops()
    assert ops[["op", "module", "category", "source", "self_us"]].values.tolist() == [
        ["fusion.1", "Net/a", "loop fusion", "model.py:12", 10]
    ]


def test_gpu_busy_time_is_a_union_and_kernels_never_nest():
    space = with_program()
    space.gpu().kernel("fusion.1", 0, 10)
    space.gpu().kernel("dot.2", 2, 4, stream=2)
    space.gpu().kernel("dot.2", 15, 5, stream=2, kernel="second_kernel")
    trace = load(space)
    assert trace.cores()[["busy_us", "idle_us"]].values.tolist() == [[15, 5]]
    assert column(trace.ops(), "op", "self_us") == {"fusion.1": 10, "dot.2": 9}
    assert trace.programs()["count"].tolist() == [1]


def test_copies_are_time_but_make_no_core_and_unused_gpus_are_not_missing():
    space = with_program(devices=[2])
    space.gpu(0).event("Stream #1(MemcpyH2D)", "MemcpyH2D", 0, 3)
    space.gpu(1)
    space.gpu(2).kernel("fusion.1", 0, 10)
    trace = load(space)
    assert (trace.cores_found, trace.cores_expected, codes(trace)) == (1, 1, [])
    assert column(trace.cores(), "core", "computed") == {0: False, 2: True}
    assert trace.ops().self_us.sum() == 13


def test_old_tensorflow_names_are_in_level_0():
    space = Space()
    space.gpu().event(
        "Stream #1(Compute)", "volta_sgemm", 0, 7, **{"level 0": "m/dense/MatMul:MatMul"}
    )
    assert column(load(space).modules(), "module", "self_us") == {"m": 0, "m/dense": 7}


def test_gpu_launches_are_found_even_if_the_capture_cuts_one():
    space = with_program()
    space.gpu().kernel("dot.2", 10, 10)
    for at in (100, 200, 300):
        space.gpu().kernel("fusion.1", at, 10)
        space.gpu().kernel("dot.2", at + 10, 10)
    steps = load(space).steps()
    assert steps.complete.tolist() == [False, True, True, True]
    assert steps.start_us.tolist() == [10, 100, 200, 300]


def test_a_gpu_capture_without_kernels_is_host_only_despite_hlo_op_on_the_host():
    space = with_program()
    space.gpu()
    space.host().span("fusion.1", 0, 5, hlo_op="fusion.1", program_id=1)
    assert "CUPTI" in finding(load(space), "host-only").remedy


def test_cpu_cores_are_ordinals_not_threads_and_markers_are_not_work():
    space = with_program(devices=[2048, 2049])
    host = space.host()
    host.cpu_op("while.3", 0, 30, device_ordinal=2048, run_id=-5)
    host.cpu_op("fusion.1", 5, 20, device_ordinal=2048, run_id=-5)
    host.cpu_op("dot.2", 40, 8, device_ordinal=2049, run_id=-5)
    host.cpu_op("dot.2", 1, 2, "tf_XLAEigen/2", device_ordinal=2049, run_id=-5)
    trace = load(space)
    assert column(trace.cores(), "core", "busy_us") == {2048: 30, 2049: 10}
    assert column(trace.ops(), "op", "self_us") == {"fusion.1": 20, "while.3": 10, "dot.2": 10}
    assert (trace.cores_found, trace.cores_expected) == (2, 2)


def test_cpu_ops_without_a_device_share_a_core_and_skip_the_core_checks():
    space = with_program(devices=[0, 1])
    for at in (0, 100, 200):
        for thread in ("tf_XLAEigen/1", "tf_XLAEigen/2"):
            space.host().cpu_op("dot.2", at, 10, thread)
    trace = load(space, expect_cores=8)
    assert (trace.cores_found, trace.cores_expected, codes(trace)) == (None, None, [])
    assert (trace.programs()["count"].tolist(), trace.step_us) == ([3], 100)


def test_the_program_id_is_the_stat_not_the_map_key_and_is_private_to_a_process():
    spaces = []
    for host, module in (("a", "first"), ("b", "second")):
        spaces.append(space := Space(host))
        space.program([instruction("dot.2", "jit(f)/never_ran/dot")], program=9)  # map key 1
        space.program([instruction("dot.2", f"jit(f)/{module}/dot")], program=1)
        space.host().cpu_op("dot.2", 0, 5, device_ordinal=0)
    assert column(load(*spaces).modules(), "module", "self_us") == {"first": 5, "second": 5}


def test_source_lines_come_from_the_users_frame(samples):
    import xtrace

    ops = xtrace.load(samples / "jax-transformer").select(module="mlp").ops()
    assert ops.source.str.contains(r"\.py:\d+$").mean() == pytest.approx(1, abs=0.1)
