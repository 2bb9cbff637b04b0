import pytest

import xtrace
from builders import add_steps, column, job, load, stepless
from xspace_builder import Space


def test_renumbered_ops_and_other_core_and_step_counts_change_nothing():
    other = Space()
    for core in range(3):
        for at in range(0, 700, 100):
            other.tpu(core).launch(at, 60, program=5)
            other.tpu(core).op(
                "fusion.77", at, 20, "jit(step)/jvp(Net)/attn/dot_general:", program=5
            )
            other.tpu(core).op(
                "fusion.1", at + 20, 40, "jit(step)/transpose(jvp(Net))/mlp/add:", program=5
            )
    table = xtrace.diff(load(job()), load(other))
    assert table.delta_us.tolist() == [0, 0, 0]
    assert set(table.status) == {"unchanged"}


def test_changes_by_module_and_phase_with_added_and_removed_modules():
    old, new = job(), job(mlp=55)
    for at in range(80, 400, 100):
        old.tpu().op("x", at, 3, "jit(step)/gone/add:")
        new.tpu().op("x", at, 5, "jit(step)/fresh/add:")
    table = xtrace.diff(load(old), load(new))
    columns = ["module", "old_us", "new_us", "self_delta_us", "backward_delta_us", "status"]
    assert table[columns][:4].values.tolist() == [
        ["Net/mlp", 40, 55, 15, 15, "slower"],
        ["fresh", 0, 5, 5, 0, "added"],
        ["gone", 3, 0, -3, 0, "removed"],
        ["Net", 60, 75, 0, 15, "slower"],
    ]


def uneven(times):
    space, at = Space(), 0
    for mlp in times:
        add_steps(space.tpu(), steps=1, first=at, mlp=mlp)
        at += 20 + mlp
    return space


def test_spread_separates_change_from_noise(tmp_path, cli):
    old, new = uneven([20, 60, 30, 50, 40]), uneven([30, 70, 40, 60, 50])
    assert column(xtrace.diff(load(old), load(new)), "module", "status")["Net/mlp"] == "unchanged"
    result = cli("diff", old.write(tmp_path / "a"), new.write(tmp_path / "b"), "--fail-over", "5%")
    assert (result.exit_code, "within noise" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("period", "gate", "status"), [(110, "5%", 1), (110, "10%", 0), (90, "0", 0), (110, "x", 2)]
)
def test_the_gate(tmp_path, cli, period, gate, status):
    old, new = job().write(tmp_path / "a"), job(period=period).write(tmp_path / "b")
    assert cli("diff", old, new, "--fail-over", gate).exit_code == status


def test_without_steps_totals_are_compared_and_the_gate_refuses(tmp_path, cli):
    old, new = stepless().write(tmp_path / "a"), stepless(mlp=50).write(tmp_path / "b")
    table = xtrace.diff(xtrace.load(old), xtrace.load(new))
    assert table[["delta_us", "basis"]].values[0].tolist() == [10, "capture"]
    result = cli("diff", old, new, "--fail-over", "5%")
    assert (result.exit_code, "no steps" in result.stdout) == (2, True)


def test_markdown_has_the_table_and_the_findings_of_both_sides(tmp_path, cli):
    old, new = (
        job(groups="{{0,1}}").write(tmp_path / "a"),
        job(mlp=50, groups="{{0,1}}").write(tmp_path / "b"),
    )
    text = cli("diff", old, new, "--format", "markdown").stdout
    assert "| Net/mlp | 40.0 us | 50.0 us | +10.0 us | backward |" in text
    assert "missing-cores (old)**" in text
    assert "missing-cores (new)**" in text


def test_the_gate_notices_when_only_some_steps_are_slower(tmp_path, cli):
    old, new = uneven([40] * 31), uneven([40, 40, 220] * 10 + [40])
    result = cli("diff", old.write(tmp_path / "a"), new.write(tmp_path / "b"), "--fail-over", "50%")
    assert (result.exit_code, "Mean   60.0 us to 120 us" in result.stdout) == (1, True)
    assert "The mean step grew by 100.0%" in result.stderr


def test_the_gate_does_not_quote_a_mean_that_is_noise(tmp_path, cli):
    old, new = uneven([40] * 11), uneven([52] * 5 + [2000] + [52] * 5)
    result = cli("diff", old.write(tmp_path / "a"), new.write(tmp_path / "b"), "--fail-over", "10%")
    assert (result.exit_code, "The median step grew by 20.0%" in result.stderr) == (1, True)


def test_a_capture_without_ops_is_not_a_model_without_modules():
    host_only = Space()
    host_only.host().step(0, 0, 1)
    with pytest.raises(xtrace.XtraceError, match="no device op"):
        xtrace.diff(load(job()), load(host_only))
