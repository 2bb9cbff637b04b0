"""The repaired logdir, as XProf and xtrace read it."""

import json

import pytest
from export_checks import assert_same_times, xprof, xprof_scopes, xprof_self_time

import xtrace
from builders import add_steps, job, load
from xspace_builder import START_NS, Space, instruction
from xtrace.exports.xplane import host_file
from xtrace.inputs.readers.messages import decode

NAMES = (
    "jit(f)/transpose(jvp(Net))/jvp(Net)/checkpoint/rematted_computation/ln/mul",
    "jit(f)/jvp(Net)/while/body/attn/slice[x=a:b y=c/d]:",
    "jit(f)/aten::view/reshape;jit(f)/Linear/reshape:",
    "run.1/layers.1.3/prim__Constant:prim__Constant",
    "xtrace_backward.1/model.1/checkpoint.2/aten::add:aten::add",
    "gradient_tape/dense block/MatMul:MatMul",
    "aten__gelu_backward",
    "",
)


@pytest.fixture
def export(tmp_path):
    return lambda trace, name="out": xtrace.export(trace, "xplane", tmp_path / name)


def space_in(logdir):
    (file,) = logdir.glob("plugins/profile/*/*.xplane.pb")
    return decode("XSpace", file.read_bytes())


def with_names(names):
    space = Space()
    space.tpu().launch(0, 10 * len(names))
    for n, name in enumerate(names):
        space.tpu().op(f"fusion.{n}", 10 * n, 9, name)
    return space


def test_four_processes_become_one_host_with_eight_cores(export):
    spaces = [job((2 * n, 2 * n + 1), start_ns=START_NS + 1000 * n) for n in range(4)]
    trace = load(*reversed(spaces))
    out = export(trace)
    assert xprof_scopes(out) == {f"/device:TPU:{n}": {"Net", "attn", "mlp"} for n in range(8)}
    assert xprof_self_time(out) == pytest.approx(8 * 4 * 60)
    again = xtrace.load(out)
    assert_same_times(trace, again)
    assert again.events().equals(trace.events())
    assert again.cores().plane.tolist() == [f"/device:TPU:{n}" for n in range(8)]


def test_xprof_splits_every_name_and_xtrace_reads_it_back(export):
    trace = load(with_names(NAMES))
    out = export(trace)
    levels = {level for module in trace.modules().module for level in module.split("/")}
    shown = xprof_scopes(out)["/device:TPU:0"]
    assert {"Net", "ln", "attn", "Linear", "run", "layers.1", "dense block"} <= shown
    assert all(level in shown or f"{level}.1" in shown for level in levels)
    assert_same_times(trace, xtrace.load(out))
    assert_same_times(trace, xtrace.load(export(xtrace.load(out), "twice")))


def test_a_colon_in_a_module_is_respelled_and_said(export):
    out = export(load(with_names(["jit(f)/a:b/mul:"])))
    assert xprof_scopes(out)["/device:TPU:0"] == {"a\N{MODIFIER LETTER COLON}b"}
    assert "respelled: a:b" in json.loads((out / "xtrace-export.json").read_text())["notes"][-1]


def test_what_is_not_repaired_is_kept(export):
    space = job()
    space.host().span("$frame", 0, 5, detail=b"\xff\x00", share=0.5)
    space.plane("/device:CUSTOM:plug-in", setting="on").event("line", "event", 1, 2)
    space.tpu().event("_counters_", "power", 3, 0, watts=7.5)
    space.tpu().message.event_metadata[0].value.MergeFromString(b"\x30\x02")  # child_id
    space.message.errors.append(b"the profiler's own")
    new = space_in(export(load(space)))
    planes = {plane.name: plane for plane in new.planes}
    assert list(new.errors) == [b"the profiler's own"]
    for old in space.message.planes:
        plane = planes.pop(old.name)
        assert list(plane.lines) == list(old.lines)
        if old.name == b"/device:TPU:0":
            assert (plane.stats, plane.event_metadata[0]) == (old.stats, old.event_metadata[0])
            assert b"jit(step)/jvp(Net)/attn/dot_general:" in plane.SerializeToString()
        elif old.name != b"Task Environment":
            assert plane == old
    assert not planes


def test_each_host_gets_a_file_inside_the_logdir(export):
    hosts = ("../../escape", "a b", "a_b")
    trace = load(*(job((n,), host) for n, host in enumerate(hosts)))
    out = export(trace)
    assert len(list(out.glob("plugins/profile/*/*.xplane.pb"))) == 3
    assert xtrace.load(out).cores().host.tolist() == list(hosts)


def test_steps_still_reach_the_cores_of_their_own_process(export):
    spaces = [job((n,)) for n in range(2)]
    for first, space in zip((10, 20), spaces, strict=True):
        for step in range(4):
            space.host().step(first + step, 100 * step, 50)
            space.host().span("launch", 100 * step, 1, _p=step, _pt=1)
            space.host().span("run", 100 * step, 1, "pool", _c=step, _ct=1)
            space.host().span("enqueue", 100 * step, 1, "pool", run_id=step, device_ordinal=0)
    again = xtrace.load(export(load(*spaces)))
    assert again.events().groupby("core").step.min().tolist() == [10, 20]


def test_gpu_processes_keep_their_own_programs(export):
    spaces = [Space(), Space(start_ns=START_NS + 1)]
    for space, module in zip(spaces, ("encoder", "decoder"), strict=True):
        space.program([instruction("fusion.1", f"jit(step)/jvp({module})/dot_general")])
        space.gpu(0).kernel("fusion.1", 0, len(module) + (module == "encoder"), correlation_id=1)
        space.gpu(1)
    trace = load(*spaces)
    out = export(trace)
    assert_same_times(trace, xtrace.load(out), op_keys=("op", "module"))
    assert xprof_scopes(out) == {"/device:GPU:0": {"encoder"}, "/device:GPU:1": {"decoder"}}


@pytest.mark.parametrize("sample", ["jax-transformer", "torch-annotated"])
def test_xprof_gets_op_times_and_scopes_for_cpu_captures(export, samples, sample):
    trace = xtrace.load(samples / sample)
    out = export(trace)
    assert xprof_self_time(out) == pytest.approx(trace.ops().self_us.sum(), rel=1e-9)
    expected = {module.rpartition("/")[2] for module in trace.tracks().module}
    assert set().union(*xprof_scopes(out).values()) == expected
    assert_same_times(trace, xtrace.load(out))
    assert len(space_in(export(xtrace.load(out), "twice")).planes) == len(space_in(out).planes)


def test_a_cpu_op_beside_a_loop_is_not_taken_from_it(export):
    space = Space()
    space.host().cpu_op("while", 0, 100)
    space.host().cpu_op("body", 10, 20)
    space.host().cpu_op("beside", 50, 30, thread="tf_XLAEigen/2")
    assert xprof_self_time(export(load(space))) == pytest.approx(130)


def test_json_becomes_an_xspace(export):
    names = {"process_name": "/device:TPU:0", "thread_name": "XLA Modules"}
    events = [
        {"ph": "M", "pid": 1, "tid": 2, "name": k, "args": {"name": v}} for k, v in names.items()
    ]
    events.append(
        {"ph": "M", "pid": 1, "tid": 3, "name": "thread_name", "args": {"name": "XLA Ops"}}
    )
    for n in range(3):
        span = {"ph": "X", "pid": 1, "ts": 100 * n - 0.000_001, "dur": 20.000_007}
        facts = {"tf_op": NAMES[1], **({"run_id": "-5"} if n else {})}
        events.append({**span, "tid": 2, "name": f"jit_f({2**63 + 1 + n % 2})"})
        events.append({**span, "tid": 3, "name": "fusion.1", "args": facts})
    trace = xtrace.load(json.dumps(events).encode())
    out = export(trace)
    assert_same_times(trace, xtrace.load(out))
    assert xtrace.load(out).events().equals(trace.events())
    assert xprof_self_time(out) == pytest.approx(60.000_021, rel=1e-9)


def test_xprof_opens_the_rest_of_a_damaged_capture_and_shows_the_findings(export):
    space = job((0, 1))
    space.tpu(1).message.event_metadata[1].value.name = b"not UTF-8: \xff"
    add_steps(space.tpu(2))
    broken = b"\x0a\x06\x12\x01x\x1a\x7f!"  # a plane whose line claims 127 bytes
    out = export(xtrace.load(broken + space.to_bytes()[:-50]))
    assert "1 broken plane of" in (out / "xtrace-export.json").read_text()
    assert xprof_self_time(out) == pytest.approx(2 * 4 * 60)
    assert "xtrace error damaged-capture" in json.dumps(xprof(out, "overview_page"))


@pytest.mark.parametrize("room", [-1, 1], ids=["too large as it is", "too large once repaired"])
def test_past_two_gib_it_refuses(export, tmp_path, monkeypatch, room):
    spaces = job((0,)), job((1,))
    monkeypatch.setattr(host_file, "MOST_BYTES", sum(len(s.to_bytes()) for s in spaces) + room)
    with pytest.raises(xtrace.XtraceError, match=r"worker-0.*2 GiB.*by itself"):
        export(load(*spaces))
    assert not list(tmp_path.iterdir())


def test_filters_are_refused(export):
    with pytest.raises(xtrace.XtraceError, match=r"filters \(core 0\) cannot apply"):
        export(load(job()).select(core=0))
