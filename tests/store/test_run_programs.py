import shutil
from pathlib import Path

import xtrace
from xtrace.store.merge.programs import programs_of
from xtrace.trace import view_of

SAMPLES = Path(__file__).parents[2] / "sample_traces"


def merged_of(path):
    return view_of(xtrace.load(path)).merged


def test_every_op_that_ran_is_in_its_program():
    merged = merged_of(SAMPLES / "jax-transformer")
    programs = programs_of(merged)
    assert set(programs) == set(merged.ops.program.values)
    for key, op in zip(merged.ops.program.tolist(), merged.ops.op.tolist(), strict=True):
        assert programs[key].instruction(op).name == op
    assert programs_of(merged) is programs


def test_a_capture_without_hlo_has_no_programs():
    assert dict(programs_of(merged_of(SAMPLES / "built-tpu-8core"))) == {}


def test_programs_outlive_their_file(tmp_path):
    shutil.copytree(SAMPLES / "torch-manual", tmp_path / "run")
    merged = merged_of(tmp_path / "run")
    shutil.rmtree(tmp_path / "run")
    assert set(dict(programs_of(merged))) == set(merged.ops.program.values)
