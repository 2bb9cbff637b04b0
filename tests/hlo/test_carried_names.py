"""Collectives named by their values, and ops named by their stacks where scopes lack."""

import pytest

import xtrace
from builders import column, load
from xspace_builder import Space, instruction
from xtrace.hlo.frames import Frame, users_frame
from xtrace.hlo.from_text import TextInstruction
from xtrace.hlo.mesh import axes_of
from xtrace.hlo.naming.calls import calls_of

U = "(unscoped)"
SITE = "/env/site-packages"


def f32(size):
    return {"element_type": 11, "dimensions": [size]}


def traced(*collectives, steps=3):
    """Each step: `a` and `b` for 10 us each, then the first collective for 40."""
    space = Space()
    makers = [
        instruction("a", "jit(step)/transpose(jvp(Net))/attn/dot_general", "dot", shape=f32(100)),
        instruction("b", "jit(step)/transpose(jvp(Net))/mlp/dot_general", "dot", shape=f32(300)),
    ]
    space.program([*makers, *collectives])
    host = space.host()
    for step in range(steps):
        for op, start, length in (("a", 0, 10), ("b", 10, 10), ("sync", 20, 40)):
            host.cpu_op(op, 100 * step + start, length, device_ordinal=0, run_id=step)
    return load(space)


def per_step(trace):
    return column(trace.modules(), "module", "per_step_us")


@pytest.fixture(scope="module")
def combined():
    return traced(instruction("sync", "", "all-reduce", operands=["a", "b"]))


def test_a_combined_sum_is_divided_by_bytes_in_every_table(combined):
    expected = pytest.approx({"Net": 60, "Net/attn": 20, "Net/mlp": 40})
    assert per_step(combined) == expected
    assert column(combined.core_modules(), "module", "per_step_us") == expected
    assert column(combined.step_modules().query("step == 1"), "module", "total_us") == expected
    assert combined.collectives()[["module", "phase"]].values.tolist() == [["Net", "backward"]]
    parts = [{"module": "Net/mlp", "share": 0.75}, {"module": "Net/attn", "share": 0.25}]
    assert combined.op("sync").record()["parts"] == parts
    assert dict(combined.op("sync").facts)["Serves"].startswith("75% mlp")


def test_a_filter_keeps_only_its_part(combined):
    attn, expected = combined.select(module="attn"), pytest.approx({"Net": 20, "Net/attn": 20})
    assert per_step(attn) == expected
    assert column(attn.core_modules(), "module", "per_step_us") == expected
    assert column(attn.step_modules().query("step == 1"), "module", "total_us") == expected
    assert attn.ops().per_step_us.sum() == pytest.approx(20)


def test_a_gather_belongs_to_its_readers():
    trace = traced(
        instruction("sync", "jit(step)/Net/head/mul", "all-gather", operands=["a", "b"]),
        instruction("x", "", "get-tuple-element", operands=["sync"], tuple_index=0),
        instruction("y", "", "get-tuple-element", operands=["sync"], tuple_index=1),
        instruction("up", "jit(step)/Net/up/dot_general", "dot", operands=["x"]),
        instruction("down", "jit(step)/Net/down/dot_general", "dot", operands=["y"]),
    )
    assert (per_step(trace)["Net/up"], per_step(trace)["Net/down"]) == (10, 30)


def test_a_sum_that_the_user_wrote_keeps_its_scope():
    trace = traced(instruction("sync", "jit(step)/average/psum", "all-reduce", operands=["a", "b"]))
    assert per_step(trace)["average"] == 40


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ("replica_groups=mesh['data'=2,'model'=4] {'model'}", ("model",)),
        ("replica_groups=mesh['axis_0'=2,'axis_1'=4] {'axis_1'}", ()),
        ("metadata={op_name=\"jit(f)/psum[axes=('x', 'y') axis_index_groups=None]\"}", ("x", "y")),
        ('metadata={op_name="jit(f)/reduce_sum[axes=(0, 1)]"}', ()),
    ],
)
def test_only_the_users_names_are_mesh_axes(attributes, expected):
    collective = TextInstruction(f"%sum = f32[8] all-reduce(f32[8] %x), {attributes}")
    assert axes_of(collective, collective.groups) == expected


def test_the_call_that_starts_a_librarys_loop_is_no_line_and_no_level():
    loop = (
        Frame(f"{SITE}/numpyro/infer/hmc_util.py", "build_tree", 9),
        Frame(f"{SITE}/numpyro/infer/mcmc.py", "MCMC.run", 8),
        Frame("/job/fit.py", "infer", 7),
    )
    model = Frame("/job/fit.py", "model", 3)
    assert (users_frame(loop), users_frame(loop * 2), users_frame((model, *loop))) == (
        None,
        None,
        model,
    )
    assert calls_of(loop, "_body_fn") == ((), "sampler")
    assert [call.name for call in calls_of((model, *loop), "_body_fn").own] == ["model"]


def shares(path, **options):
    return column(xtrace.load(path, **options).modules(), "module", "share")


def test_maxtexts_collectives_serve_its_weights(corpus):
    trace = xtrace.load(corpus / "captures/gpu-maxtext-4gpu")
    assert column(trace.modules(), "module", "share")[U] < 0.01
    assert U not in set(trace.collectives().module)
    assert set(trace.collectives().axis) == {"fsdp"}
    # Three matrices of 2560 x 8192 and four of 2560 x 1024.
    parts = {path.rpartition("/")[2]: share for path, share in trace.op("all-gather-start").parts}
    expected = dict.fromkeys(("wi_0", "wi_1", "wo"), 8 / 28)
    assert parts == pytest.approx(
        expected | dict.fromkeys(("query", "key", "value", "out"), 1 / 28)
    )


def test_stacks_name_what_scopes_leave_out(corpus):
    maxtext = shares(corpus / "captures/maxtext-remat")
    assert maxtext[U] < 0.01 and any(path.endswith("optimizer") for path in maxtext)
    vllm = shares(corpus / "captures/tpu-vllm-json")
    assert vllm[U] < 0.001 and vllm["layernorm"] == pytest.approx(0.021, abs=0.001)


def test_a_librarys_machinery_is_one_row_and_no_line(corpus):
    numpyro = shares(corpus / "captures/numpyro-sampler")
    assert {path for path in numpyro if numpyro[path] > 0.002} == {
        "sampler",
        "log_prob",
        "model",
        U,
    }
    lines = xtrace.load(corpus / "slowdowns/keras-input/fixed").lines()
    assert len(lines) > 5 and not lines.source.str.contains("make.py").any()
