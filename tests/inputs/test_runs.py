"""Which captures make one run."""

import shutil

import pytest

import xtrace
from builders import codes, job, load
from xspace_builder import START_NS, Space

HOUR_NS = 3600 * 10**9


def put(space, logdir, stamp="12_00_00", name="host"):
    return space.write(logdir / f"plugins/profile/2026_01_02_{stamp}/{name}.xplane.pb")


def test_the_newest_run_is_taken_and_said_and_another_can_be_chosen(tmp_path):
    put(job(steps=2), tmp_path, "12_00_00")
    put(job(steps=3), tmp_path, "12_00_03")
    trace = xtrace.load(tmp_path)
    assert (len(trace.steps()), trace.run) == (3, "2026_01_02_12_00_03")
    assert "newest of 2 runs" in trace.notes[0]
    assert [len(xtrace.load(tmp_path, run).steps()) for run in xtrace.runs(tmp_path)] == [3, 2]
    with pytest.raises(
        xtrace.XtraceError, match="It has: 2026_01_02_12_00_03, 2026_01_02_12_00_00"
    ):
        xtrace.load(tmp_path, run="other")


def test_ranks_merge_although_their_folders_differ_by_seconds(tmp_path):
    for rank in range(3):
        put(job([2 * rank, 2 * rank + 1]), tmp_path / f"rank_{rank}", f"12_00_0{rank}")
        put(job([2 * rank], start_ns=START_NS - HOUR_NS), tmp_path / f"rank_{rank}", "11_00_00")
    assert xtrace.load(tmp_path).cores().core.tolist() == list(range(6))
    assert xtrace.load(tmp_path, "2026_01_02_11_00_00").cores().core.tolist() == [0, 2, 4]


def test_hosts_that_share_a_logdir_merge_across_a_tick_of_the_clock(tmp_path):
    put(job([0], "a"), tmp_path, "12_00_59", "a")
    put(job([1], "b"), tmp_path, "12_01_00", "b")
    assert xtrace.load(tmp_path).cores().host.tolist() == ["a", "b"]


def test_experiments_side_by_side_are_never_merged(tmp_path):
    put(job(steps=2), tmp_path / "baseline")
    put(job(steps=3), tmp_path / "wide")
    assert len(xtrace.load(tmp_path).cores()) == 1
    assert [len(xtrace.load(tmp_path, run).steps()) for run in ("baseline", "wide")] == [2, 3]


def test_files_of_different_times_in_one_folder_are_never_merged(tmp_path):
    job([0], "a", steps=2).write(tmp_path / "old.xplane.pb")
    job([1], "b", START_NS + HOUR_NS, steps=3).write(tmp_path / "new.xplane.pb")
    assert xtrace.load(tmp_path).cores().host.tolist() == ["b"]
    assert xtrace.load(tmp_path, run="old").cores().host.tolist() == ["a"]


def test_a_copy_counts_once(tmp_path):
    path = job().write(tmp_path / "host.xplane.pb")
    shutil.copy(path, tmp_path / "host (1).xplane.pb")
    trace = xtrace.load([tmp_path, path])
    assert (trace.ops().self_us.sum(), codes(trace)) == (240, [])


def test_cores_without_unique_ids_are_numbered_by_host_and_ordinal():
    slices = [job([0, 1], host) for host in ("worker-10", "worker-2")]
    cores = load(*slices).cores()
    assert cores[["core", "host"]].values.tolist() == [
        [0, "worker-2"],
        [1, "worker-2"],
        [2, "worker-10"],
        [3, "worker-10"],
    ]


def test_clocks_are_aligned_by_start_time():
    later = Space("b", START_NS + 7000)
    later.tpu(0, 1).op("a", 1, 1)
    assert load(job(), later).select(core=1).events().start_us.tolist() == [8]


@pytest.mark.parametrize(("folders", "cores"), [(("before", "after"), 1), (("rank0", "rank1"), 2)])
def test_one_gpu_twice_within_seconds_is_two_runs_unless_the_folders_are_ranks(
    tmp_path, folders, cores
):
    for second, folder in enumerate(folders):
        space = Space(start_ns=START_NS + second * 10**9)
        space.gpu().kernel("a", 0, 1)
        put(space, tmp_path / folder, f"12_00_0{second}")
    assert len(xtrace.load(tmp_path).cores()) == cores


def test_siblings_on_other_hosts_merge_only_as_parts_of_one_job(tmp_path):
    for name, cores, groups in (("whole", [0, 1], "{{0,1}}"), ("part", [2, 3], "[1,4]<=[4]")):
        put(job([0, 1], "a", groups=groups), tmp_path / name / "alpha")
        put(job(cores, "b", groups=groups), tmp_path / name / "beta")
    assert [xtrace.load(tmp_path / name).cores_found for name in ("whole", "part")] == [2, 4]
    assert xtrace.load(tmp_path / "part", run="alpha").cores().host.tolist() == ["a", "a"]


def test_the_same_cores_minutes_later_do_not_fill_in_for_missing_ones():
    halves = [
        job([0], host, START_NS + n * HOUR_NS // 12, groups="{{0,1}}")
        for n, host in enumerate("ab")
    ]
    assert codes(load(*halves)) == ["missing-cores"]


def test_the_stamp_of_a_recording_decides_which_is_newest_not_the_copy(tmp_path):
    put(job(steps=3), tmp_path, "12_00_07_000001")
    put(job(steps=2), tmp_path, "12_00_00_999999")
    assert xtrace.load(tmp_path).run == "2026_01_02_12_00_07_000001"


def test_one_process_per_gpu_gives_consecutive_cores():
    spaces = [Space() for _ in range(3)]
    for rank, space in enumerate(spaces):
        for ordinal in range(3):
            space.gpu(ordinal)
        space.gpu(rank).kernel("a", 0, 1)
    assert load(*spaces).cores().core.tolist() == [0, 1, 2]
