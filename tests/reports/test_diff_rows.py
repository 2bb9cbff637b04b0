"""The rows of a diff add up to the change of the step, and say what else differs."""

import dataclasses
import json

import pytest

import xtrace
from builders import add_steps, job, load
from xspace_builder import Space
from xtrace.inputs.manifest import Manifest
from xtrace.recording.flags import compiler_flags


def rows(old, new, show_all=False):
    """Each row's change, once it is checked that they add up on both sides."""
    record = xtrace.compare(old, new, show_all).record()
    for side in ("old_us", "new_us"):
        assert sum(row[side] for row in record["rows"]) == pytest.approx(
            record["step"]["mean"][side]
        )
    return {row["label"]: row["delta_us"] for row in record["rows"]}


def test_idle_time_stands_beside_the_modules():
    old, new = load(job()), load(job(mlp=50, period=140))
    assert rows(old, new) == {"Idle": 30, "Net/mlp": 10, "Everything else": 0}
    chosen = (trace.select(module="attn") for trace in (old, new))
    assert rows(*chosen) == {"Idle": 30, "Ops outside the filter": 10, "Everything else": 0}


def test_waiting_is_taken_out_of_the_collectives_module():
    def run(late):
        space = Space()
        for core in range(2):
            add_steps(space.tpu(core, core), groups="{{0,1}}", mlp=40 + late * core)
        return load(space)

    expected = {"Net": -10, "Net/mlp": 5, "Waiting for a later core": 5, "Everything else": 0}
    assert rows(run(0), run(10)) == pytest.approx(expected)


def test_layers_share_a_row_only_if_they_changed_alike():
    def run(*times):
        space = Space()
        for at in range(0, 4000, 1000):
            space.tpu().launch(at, 900)
            for layer, time in enumerate(times):
                space.tpu().op(f"f.{layer}", at + 200 * layer, time, f"jit(f)/layer_{layer}/dot:")
        return load(space)

    found = rows(run(50, 50, 50, 50), run(60, 61, 150, 50))
    assert found == {"Idle": -121, "layer_2": 100, "layer_{0-1}": 21, "Everything else": 0}
    assert len(rows(run(50, 50, 50, 50), run(60, 61, 150, 50), show_all=True)) == 5


def test_a_gpus_rows_add_up_although_its_ops_overlap(samples):
    old, new = (xtrace.load(samples / name) for name in ("jax-cuda", "jax-cuda-graphs"))
    (label, change), *_ = rows(old, new).items()
    assert (label, round(change, -1)) == ("Idle", 1440)


@pytest.mark.parametrize(
    ("old", "new", "first"),
    [
        ("captures/jax-ring", "captures/jax-straggler", "Waiting for a later core"),
        ("captures/jax-gate-base", "captures/jax-gate-recompile", "Compiles"),
        ("cases/v3-8-complete", "cases/v3-8-input-bound", "Idle"),
        ("cases/two-slices", "cases/infeed", None),
    ],
)
def test_the_cause_leads(corpus, old, new, first):
    found = rows(xtrace.load(corpus / old), xtrace.load(corpus / new))
    assert first in (None, next(iter(found))) and "Ops outside the filter" not in found


def test_the_series_that_changed_leads_and_all_fits_a_screen(cli, corpus):
    folder = corpus / "slowdowns/serving-undonated"
    lines = cli("diff", folder / "capture", folder / "fixed").stdout.splitlines()
    assert next(line for line in lines if line.startswith("Step")).startswith("Step   jit_decode")
    assert any("per jit_decode step" in line for line in lines) and len(lines) <= 45


def test_another_version_is_named_and_the_machine_is_not_blamed(cli, corpus):
    folder = corpus / "slowdowns/version-regression"
    text = cli("diff", folder / "fixed", folder / "capture").stdout
    assert "jax, jaxlib 0.11.0 to 0.11.1" in text and "28,554x slower" in text
    assert "machine" not in text


def test_flags_are_compared_where_both_runs_have_them(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_a=1 --xla_dump_hlo_as_proto --xla_dir=/home/x --xla_b")
    monkeypatch.setenv("LIBTPU_INIT_ARGS", "--xla_tpu_c=true")
    manifest = Manifest(0, 1, "jax", versions={"jax": "1"})
    for name, flags in (("a", compiler_flags()), ("b", ["--xla_a=2", "--xla_b=true"]), ("c", None)):
        job().write(tmp_path / name / "h.xplane.pb")
        stated = dataclasses.replace(manifest, flags=flags)
        (tmp_path / name / "h.xtrace.json").write_bytes(stated.to_bytes())
    text = cli("diff", tmp_path / "a", tmp_path / "b").stdout
    assert "Setup  xla_a 1 to 2; xla_tpu_c true to unset\n" in text
    report = cli("diff", tmp_path / "a", tmp_path / "c", "--format", "json", "--report").stdout
    assert json.loads(report)["setup"] == []
