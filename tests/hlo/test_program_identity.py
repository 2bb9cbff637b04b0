"""A program is its content: ids count the compiles of one process, and change with a cache."""

import pytest

import xtrace
from builders import column, load
from xspace_builder import START_NS, Space, instruction
from xtrace.hlo.buffers import liveness
from xtrace.hlo.buffers.replay import replay
from xtrace.store.merge.programs import programs_of
from xtrace.trace import view_of

F32 = 11


def add(size, op="add.1", module="mlp"):
    shape = {"element_type": F32, "dimensions": [size, size]}
    return instruction(op, f"jit(step)/{module}/add", "add", shape=shape)


def process(ran, held, ordinal=0):
    """`ran` gives each id's op, and `held` the instruction of each id's HLO."""
    space = Space(f"host-{ordinal}", START_NS)
    for step in range(4):
        for turn, (program, op) in enumerate(ran.items()):
            stats = {"program": program, "device_ordinal": ordinal, "run_id": 10 * step + turn}
            space.host().cpu_op(op, 100 * step + 20 * turn, 10, **stats)
    for program, only in held.items():
        space.program([only], program)
    return space


def test_ranks_with_one_id_and_other_shapes_keep_their_own_programs():
    trace = load(process({1: "add.1"}, {1: add(128)}), process({1: "add.1"}, {1: add(512)}, 1))
    assert column(trace.ops(), "program", "flops") == {
        "jit_step(1)": 128**2,
        "jit_step(1)#2": 512**2,
    }
    second = trace.select(core=1)
    assert second.ops()["shape"].tolist() == ["f32[512,512]"]
    assert second.programs().program.tolist() == ["jit_step(1)#2"]
    assert set(second.events().program) == {"jit_step(1)#2"}
    assert len(trace.select(program="1").ops()) == 2
    assert len(trace.select(program="jit_step(1)#2").ops()) == 1


def test_ranks_with_other_ids_for_one_program_share_it():
    trace = load(process({1: "add.1"}, {1: add(128)}), process({7: "add.1"}, {7: add(128)}, 1))
    assert column(trace.programs(), "program", "count") == {"jit_step(1)": 8}
    assert trace.select(core=1).programs().program.tolist() == ["jit_step(1)"]


def test_an_id_that_is_a_namesakes_is_overruled_by_the_ops():
    ops = load(process({1: "add.1"}, {1: add(8, "add.9", "other"), 3: add(128)})).ops()
    assert (ops.module.tolist(), ops.flops.tolist()) == (["mlp"], [128**2])


@pytest.mark.parametrize("ran", [(1, 2), (1, 3)])
def test_variants_that_cannot_be_told_apart_give_names_but_no_sizes(ran):
    trace = load(process(dict.fromkeys(ran, "add.1"), {3: add(128), 5: add(512)}))
    assert trace.ops().module.tolist() == ["mlp", "mlp"]
    assert trace.ops().flops.isna().all()
    assert "ambiguous-program" in [note.code for note in trace.summary().notes]


def test_a_program_without_hlo_does_not_take_that_of_its_variant():
    ops = load(process({1: "add.1", 2: "add.1"}, {2: add(128)})).ops()
    assert column(ops.fillna({"flops": 0}), "program", "flops") == {
        "jit_step(1)": 0,
        "jit_step(2)": 128**2,
    }


def test_a_warm_compile_cache_changes_nothing(corpus):
    cold, warm = (xtrace.load(corpus / f"captures/jax-cache-{age}") for age in ("cold", "warm"))
    assert column(warm.ops(), "op", "module") == column(cold.ops(), "op", "module")
    for key in ("flops_per_step", "peak_bytes", "cores_expected"):
        assert warm.summary().record()[key] == cold.summary().record()[key]
    assert (
        xtrace.memory_report(corpus / "captures/jax-cache-warm").record()["peak_bytes"] == 2363452
    )


def test_a_helpers_work_is_not_the_steps():
    ran = {1: "dot.1", 2: "dot.2", 3: "add.1"}
    assert load(process(ran, {3: add(3)})).summary().record()["flops_per_step"] is None


def test_a_helpers_memory_is_not_the_jobs(samples):
    space = Space(start_ns=None)
    (file,) = (samples / "jax-transformer").rglob("*.xplane.pb")
    space.message.ParseFromString(file.read_bytes())
    host = space.plane("/host:CPU [1]", type(Space().host()))
    for step in range(3):
        host.cpu_op("dot.1", 1e7 * (step + 1), 9e6, program=999, device_ordinal=1, run_id=step)
    trace = load(space)
    assert trace.summary().record()["peak_bytes"] is None
    assert "Most of the time is in jit_step(999)" in " ".join(
        trace.memory_report().record()["notes"]
    )
    assert trace.select(program="jit_train_step").memory_report().record()["peak_bytes"] > 2**20


@pytest.mark.parametrize(
    "name", ["captures/maxtext-remat", "captures/tpu-torch-cnn", "programs/v5e-fsdp"]
)
def test_the_schedule_gives_the_peak_of_the_compilers_heap_trace(corpus, name):
    for program in programs_of(view_of(xtrace.load(corpus / name)).merged).values():
        assignment = program.buffer_assignment()
        traced = replay(assignment).peak_bytes
        assignment.heap_traces = liveness.heap_traces(program, assignment)
        assert replay(assignment).peak_bytes == pytest.approx(traced, rel=1e-3, abs=1024)
