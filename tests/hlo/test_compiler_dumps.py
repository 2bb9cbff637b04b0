"""What XLA's compilers dump, against what they say of it, and its text against its protobuf.

The CPU's compiler is that of the installed JAX. XTRACE_GPU_PYTHONS lists interpreters that have
JAX's CUDA plugin, and XTRACE_CPU_PYTHONS others with just JAX, both separated as PATH is.
"""

import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import xtrace
from xtrace.hlo import collectives, files
from xtrace.hlo.buffers.replay import peak_of
from xtrace.hlo.cost import Costs, opcodes
from xtrace.hlo.differences.programs import are_identical
from xtrace.hlo.instruction import CONTROL_FLOW_OPCODES, WRAPPER_OPCODES
from xtrace.hlo.program import Program
from xtrace.hlo.shapes import DTYPES
from xtrace.inputs.readers import wire
from xtrace.inputs.sources.listing import local_blob

PROGRAMS = ("data-parallel", "sharded-scan", "assorted")
FACTS = (
    *("opcode", "shape", "label", "fusion_kind", "custom_call_target", "channel", "groups"),
    *("is_host_transfer", "execution_thread", "frontend_attributes", "backend_config"),
    *("dimensions", "slice_sizes", "tuple_index", "dot", "convolution", "window", "integer"),
    *("parameter_number", "sharding", "aliases", "algorithm", "source"),
)
# XLA's names for opcodes, where they are more than another spelling of its constants.
SPELLED_OUT = {
    "clz": "count-leading-zeros", "cos": "cosine", "sin": "sine", "exp": "exponential",
    "expm1": "exponential-minus-one", "log1p": "log-plus-one", "top-k": "topk",
    "optimization-barrier": "opt-barrier", "population-count": "popcnt",
}  # fmt: skip
# Of these, only the bytes are known.
UNCOUNTED = {
    *("batch-norm-grad", "batch-norm-inference", "batch-norm-training"),
    *("cholesky", "fft", "triangular-solve"),
}


def listed(variable):
    return list(filter(None, os.environ.get(variable, "").split(os.pathsep)))


COMPILERS = [
    pytest.param(("cpu", sys.executable), id="cpu"),
    *(pytest.param(("cpu", python), id=python) for python in listed("XTRACE_CPU_PYTHONS")),
    *(pytest.param(("gpu", p), id=p or "gpu") for p in listed("XTRACE_GPU_PYTHONS") or [""]),
]


@pytest.fixture(scope="module", params=COMPILERS)
def compiled(request, tmp_path_factory):
    platform, python = request.param
    if not python:
        pytest.skip("XTRACE_GPU_PYTHONS names no interpreter with JAX's CUDA plugin")
    if python == sys.executable and not find_spec("jax"):
        pytest.skip("JAX is not installed")
    folder = tmp_path_factory.mktemp(platform)
    script = Path(__file__).with_name("compile_dumps.py")
    subprocess.run([python, script, folder, platform], check=True, capture_output=True)
    return folder


def one(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def read(path):
    blob = local_blob(str(path))
    (program,) = files.read(blob, blob.open(), []).values()
    return program


def assert_same_instructions(text, proto):
    hidden = {i.called[0] for i in proto.instructions() if i.opcode == "async-start"}
    for theirs in proto.instructions():
        ours = text.instruction(theirs.name)
        if ours is None:  # the printer's shorthands have no names for these
            assert theirs.opcode == "get-tuple-element" or theirs.computation in hidden
            continue
        assert {f: getattr(ours, f) for f in FACTS} == {f: getattr(theirs, f) for f in FACTS}
        assert [o.shape for o in ours.operands] == [o.shape for o in theirs.operands]
        assert [c.root.shape for c in ours.called] == [c.root.shape for c in theirs.called]
    assert (text.aliases, text.donors) == (proto.aliases, proto.donors)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("stage", ["before", "after"])
def test_text_has_the_instructions_of_the_protobuf(compiled, name, stage):
    text, proto = (
        read(one(compiled / name, f"*{stage}_optimizations.{ending}"))
        for ending in ("txt", "hlo.pb")
    )
    assert_same_instructions(text, proto)
    if len(text.frames):
        assert all(
            i.stack == proto.instruction(i.name).stack for i in text.instructions() if i.stack
        )


@pytest.mark.parametrize("name", PROGRAMS)
def test_text_gives_the_answers_of_the_protobuf(compiled, name):
    paths = [one(compiled / name, f"*after_optimizations.{end}") for end in ("txt", "hlo.pb")]
    # Old printers leave the Python stacks out.
    names = "auto" if "StackFrames" in paths[0].read_text() else "scopes"
    text, proto = (xtrace.load(path, names=names) for path in paths)
    for table in ("modules", "collectives", "programs"):
        assert text.table(table).equals(proto.table(table)), table
    columns = ["op", "module", "phase", "kind", "shape", "flops", "bytes"]
    assert text.ops()[columns].equals(proto.ops()[columns])
    if "sharding=" in paths[0].read_text() or read(paths[0]).partitions == 1:
        assert text.advice().equals(proto.advice())
    ours, theirs = text.memory_report(), proto.memory_report()
    assert (ours.peak_bytes, ours.is_estimate) == (theirs.peak_bytes, False)
    assert are_identical(*map(read, paths))


@pytest.mark.parametrize("name", PROGRAMS)
def test_memory_is_what_the_compiler_reports(compiled, name):
    answers = json.loads((compiled / f"{name}.json").read_text())
    report = one(compiled / name, "*memory-usage-report.txt").read_text()
    text = one(compiled / name, "*after_optimizations.txt")
    memory = xtrace.load(text).memory_report()
    allocations = (
        read(one(compiled / name, "*after_optimizations.hlo.pb")).buffer_assignment().allocations
    )
    reported = sum(map(int, re.findall(r"Total bytes.*?: (\d+)", report)))
    in_threads = sum(a.size for a in allocations if a.is_thread_local)  # newer reports lack these
    assert memory.allocated_bytes in (reported, reported + in_threads)
    if "temporary_bytes" in answers:
        assert sum(a.size for a in allocations if not a.is_permanent) == answers["temporary_bytes"]
        assert memory.peak_bytes > answers["argument_bytes"]
    estimated = xtrace.load(compiled / f"{name}.txt").memory_report()
    assert estimated.is_estimate
    assert estimated.peak_bytes == pytest.approx(memory.peak_bytes, rel=0.1)


@pytest.mark.parametrize("name", ["data-parallel", "sharded-scan"])
def test_flops_are_those_of_the_model(compiled, name):
    answers = json.loads((compiled / f"{name}.json").read_text())
    cost = Costs().of_program(read(compiled / f"{name}.txt"))
    assert cost.matmul_flops == answers["matmul_flops"]
    assert cost.matmul_flops < cost.flops < 1.02 * cost.matmul_flops


def test_data_parallel_training_sums_each_weight_once_over_all_devices(compiled):
    answers = json.loads((compiled / "data-parallel.json").read_text())
    found = xtrace.load(compiled / "data-parallel").collectives()
    assert (set(found.kind), set(found.group_size)) == ({"all-reduce"}, {8})
    assert found.bytes.sum() == answers["all_reduce_bytes"]


def test_every_op_that_computes_has_its_bytes(compiled):
    ops = xtrace.load(compiled / "assorted").ops()
    computing = ops[ops.category.str.contains("fusion") | (ops.kind == "sort")]
    assert len(computing) > 10 and (computing.bytes > 0).all() and computing.flops.notna().all()


def test_every_opcode_and_element_type_is_known(compiled):
    stated = json.loads((compiled / "vocabulary.json").read_text())
    types = {n: name.lower().removesuffix("_type") for name, n in stated["types"].items() if n}
    assert types.items() <= DTYPES.items()
    known = {"custom-call", *CONTROL_FLOW_OPCODES, *WRAPPER_OPCODES, *UNCOUNTED}
    known = known.union(*(each for each in vars(opcodes).values() if isinstance(each, frozenset)))
    spelled = (re.sub(r"(?<=.)([A-Z])", r"-\1", name[1:]).lower() for name in stated["opcodes"])
    theirs = {SPELLED_OUT.get(name, name) for name in spelled}
    assert {
        name for name in theirs - known if not name.endswith(collectives.ASYNC_ENDINGS)
    } == set()


@pytest.mark.parametrize(
    "name",
    [
        *("programs/v5e-fsdp", "programs/tpu7x-sparsecore", "programs/v5e-padded"),
        *("programs/v5e-out-of-memory", "dumps/h100-fsdp", "dumps/h100-cumsum"),
    ],
)
def test_real_programs_survive_xlas_printer(corpus, tmp_path, name):
    xla = pytest.importorskip("jaxlib._hlo")
    encoded = one(corpus / name, "*.hlo.pb").read_bytes()
    module = next(wire.fields(encoded, 0, len(encoded)))
    printed = xla.HloModule.from_serialized_hlo_module_proto(encoded[module.begin : module.end])
    (tmp_path / "step.txt").write_text(printed.to_string())
    text, proto = read(tmp_path / "step.txt"), Program(encoded)
    assert_same_instructions(text, proto)
    assert peak_of(text).peak_bytes == pytest.approx(peak_of(proto).peak_bytes, rel=0.002)
