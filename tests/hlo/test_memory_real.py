"""Memory, against XProf's memory viewer, the real TPU compiler and JAX's own figures."""

import gzip
import json
import random

import pytest

import xtrace
from xtrace.store.merge.programs import programs_of
from xtrace.trace import view_of

# From the corpus's README: the bytes allocated, the peak, and the module that holds it.
PROGRAMS = {
    "v5e-fsdp": (56_632_320, 54_600_704, "head"),
    "tpu7x-sparsecore": (130_448_000, 121_682_976, "head"),
    "v5e-padded": (188_195_328, 187_425_792, "head"),
    "v5e-two-slices": (6_680_064, 6_302_720, "mlp_0"),
    "v5e-out-of-memory": (36_243_336_704, 36_242_992_128, "attn"),
}


def _agree_with_xprof(paths, folder):
    """The number of programs compared."""
    tool = pytest.importorskip("xprof.convert.raw_to_tool_data")
    compared = 0
    for number, path in enumerate(paths):
        trace = xtrace.load(path)
        peaks = trace.memory_report().programs[:2]
        if not peaks:
            continue
        copy = folder / str(number) / "host.xplane.pb"  # XProf writes beside its input
        copy.parent.mkdir()
        data = path.read_bytes()
        copy.write_bytes(gzip.decompress(data) if path.suffix == ".gz" else data)
        tool.xspace_to_tool_names([str(copy)])
        held = trace.memory().groupby("program").self_bytes.sum()
        for key, peak, *_ in peaks:
            assert held[key.label] == peak
            assignment = programs_of(view_of(trace).merged)[key].buffer_assignment()
            if not assignment.heap_traces and not all(
                a.is_permanent for a in assignment.allocations
            ):
                continue  # XProf then leaves out the temporaries
            options = {"module_name": key.label, "memory_space": "0"}
            viewed = json.loads(tool.xspace_to_tool_data([str(copy)], "memory_viewer", options)[0])
            assert peak == pytest.approx(viewed["peakHeapMib"] * 2**20, rel=0.001), (path, key)
            compared += 1
    return compared


def test_the_samples_peaks_equal_xprofs(samples, tmp_path):
    assert _agree_with_xprof(sorted(samples.glob("**/*.xplane.pb*")), tmp_path) >= 6


def test_the_corpus_peaks_equal_xprofs(corpus, tmp_path):
    assert _agree_with_xprof(sorted(corpus.glob("captures/**/*.xplane.pb*")), tmp_path) >= 40


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_of_the_tpu_compiler(corpus, name):
    report = xtrace.load(corpus / "programs" / name).memory_report()
    assert (report.allocated_bytes, report.peak_bytes, report.peak.holder) == PROGRAMS[name]
    assert report.modules["self_bytes"].sum() == report.buffers["bytes"].sum() == report.peak_bytes


def test_a_program_that_failed_to_compile(corpus, cli):
    text = " ".join(cli("memory", corpus / "programs" / "v5e-out-of-memory").stdout.split())
    assert "attn holds 32.5 GiB of 33.75 GiB, with 32 GiB in 2 bf16[8,32768,32768]" in text
    assert "buffers from aot2.py:15" in text


def test_a_scanned_weight_belongs_to_the_layer_that_uses_it(corpus):
    table = xtrace.load(corpus / "programs" / "v5e-fsdp").buffers().query("kind == 'parameter'")
    assert dict(zip(table.path, table.module, strict=True)) == {
        "p['head']": "head",
        **{f"p['layers']['{name}']": "layers/mlp" for name in ("up", "down")},
        **{f"p['layers']['{name}']": "layers/attn" for name in ("qkv", "out")},
    }


@pytest.mark.parametrize(
    ("name", "peak", "capacity"),
    [
        ("tpu-v4-megacore", 9_367_040, 33_014_413_312),
        ("tpu-v6e-half-job", 21_492_569_216, 33_550_237_696),
        ("rocm-jax-attention", 663_228_416, 299_944_250_900),
        ("rocm-jax-gemm", 482_345_216, 154_606_239_744),
    ],
)
def test_the_devices_peak_is_xprofs(corpus, name, peak, capacity):
    first = xtrace.load(corpus / "captures" / name).device_memory().iloc[0]
    assert (first.peak_bytes, first.capacity_bytes) == (peak, capacity)


def _placed_share(path):
    table = xtrace.load(path).memory_report().buffers
    return table["peak_share"][table["module"] != "(unscoped)"].sum()


def test_nearly_all_of_a_gpu_peak_has_a_module(samples):
    assert _placed_share(samples / "jax-cuda") > 0.9


def test_nearly_all_of_a_peak_without_scopes_has_a_module(corpus):
    assert _placed_share(corpus / "captures" / "jax-nnx") > 0.9


def _lowered(wide, has_scopes):
    jax = pytest.importorskip("jax")

    def encoder(w, x):
        return jax.numpy.tanh(x @ w["up"]) @ w["down"]

    def mixer(w, x):
        return jax.numpy.sin(x @ w["up"]) @ w["down"]

    def decoder(w, x):
        return jax.numpy.exp(x @ w["up"]) @ w["down"]

    layers = {layer.__name__: layer for layer in (encoder, mixer, decoder)}

    def loss(params, x):
        for name, layer in layers.items():
            x = (jax.named_scope(name)(layer) if has_scopes else layer)(params[name], x)
        return (x**2).mean()

    def step(params, x):
        return jax.tree.map(lambda w, g: w - 0.1 * g, params, jax.grad(loss)(params, x))

    def floats(*shape):
        return jax.ShapeDtypeStruct(shape, "float32")

    widths = {name: 4096 if name == wide else 64 for name in layers}
    params = {name: {"up": floats(32, w), "down": floats(w, 32)} for name, w in widths.items()}
    return jax.jit(step).lower(params, floats(128, 32))


@pytest.mark.parametrize("has_scopes", [True, False])
@pytest.mark.parametrize("seed", [0, 1, 5])
def test_the_layer_that_was_made_large_is_named(seed, has_scopes):
    wide = random.Random(seed).choice(["encoder", "mixer", "decoder"])
    peak = xtrace.load(_lowered(wide, has_scopes)).memory_report().peak
    assert peak.holder.rpartition("/")[2] == wide


def test_a_lowered_program_has_the_sizes_that_jax_states_even_when_it_is_cached(tmp_path):
    jax = pytest.importorskip("jax")
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    settings = {
        "jax_compilation_cache_dir": str(tmp_path),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: getattr(jax.config, name) for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        reset_cache()
        lowered = _lowered("mixer", has_scopes=True)
        stated = lowered.compile().memory_analysis()
        assert list(tmp_path.iterdir())
        sizes = xtrace.load(lowered).buffers().groupby("kind").bytes.sum()
        assert jax.config.jax_enable_compilation_cache
    finally:
        for name, value in before.items():
            jax.config.update(name, value)
        reset_cache()
    assert sizes["parameter"] + sizes["input"] == stated.argument_size_in_bytes
    assert sizes["output"] == stated.output_size_in_bytes


@pytest.mark.parametrize("dumps", [True, False])
def test_a_lowered_program_that_the_compiler_refuses(dumps):
    """The CPU's compiler never runs out of memory, so the TPU's error is raised after it."""
    jax, lowered = pytest.importorskip("jax"), _lowered("mixer", has_scopes=True)

    class Refused:
        compiler_ir = lowered.compiler_ir

        def compile(self, options):
            lowered.compile(options if dumps else None)
            raise jax.errors.JaxRuntimeError(
                "RESOURCE_EXHAUSTED: Ran out of memory on HBM, the total memory required for HLO "
                "temporaries (8.00M) exceeds available HBM (1.00M)."
            )

    if not dumps:
        with pytest.raises(xtrace.XtraceError, match="Ran out of memory on HBM"):
            xtrace.load(Refused())
        return
    trace = xtrace.load(Refused())
    report = trace.memory_report()
    assert (report.capacity_bytes, report.fits, report.peak.holder) == (2**20, False, "mixer")
    assert trace.findings().code.tolist() == ["out-of-memory"]


def _is_the_same_without_ops(path):
    quick, full = xtrace.memory_report(path), xtrace.load(path).memory_report()
    return (quick.record(), quick.facts) == (full.record(), full.facts)


@pytest.mark.parametrize("name", ["jax-cuda-graphs", "torch-annotated"])
def test_a_load_without_ops_gives_the_same_report(samples, name):
    assert _is_the_same_without_ops(samples / name)


@pytest.mark.parametrize(
    "name", ["tpu-v6e-half-job", "tpu-v4-megacore", "rocm-jax-conv", "jax-dist2"]
)
def test_so_it_does_in_the_corpus(corpus, name):
    assert _is_the_same_without_ops(corpus / "captures" / name)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_equinox_names_no_argument_so_the_update_tells_their_kinds(optimizer):
    jax, eqx, optax = map(pytest.importorskip, ("jax", "equinox", "optax"))
    key = jax.random.key(0)
    layers = [eqx.nn.Embedding(50, 16, key=key), eqx.nn.MLP(16, 16, 32, 1, key=key)]
    model, tokens = eqx.nn.Sequential(layers), jax.numpy.arange(24)
    descent = optax.adamw(0.1) if optimizer == "adamw" else optax.sgd(0.1, momentum=0.9)
    update = optax.chain(optax.clip_by_global_norm(1), descent)
    weights = eqx.filter(model, eqx.is_array)
    state = update.init(weights)

    @eqx.filter_jit
    def step(model, state, tokens):
        slopes = eqx.filter_grad(lambda model: (jax.vmap(model)(tokens) ** 2).mean())(model)
        changes, state = update.update(slopes, state, eqx.filter(model, eqx.is_array))
        return eqx.apply_updates(model, changes), state

    buffers = xtrace.load(step.lower(model, state, tokens).lowered).buffers()
    for kind, tree in {"parameter": weights, "optimizer-state": state, "input": tokens}.items():
        size = sum(leaf.nbytes for leaf in jax.tree.leaves(tree))
        assert buffers.bytes[buffers.kind == kind].sum() == size, kind
    of_embedding = buffers[(buffers["shape"] == "f32[50,16]") & (buffers.path != "")]
    assert all(module.endswith("Embedding") for module in of_embedding.module)


def test_a_real_tpu_tells_what_is_reserved_and_how_fragmented_the_rest_is(corpus):
    memory = xtrace.memory_report(corpus / "captures" / "tpu-torch-cnn")
    (device,) = memory.devices.records()
    assert (device["reserved_bytes"], round(device["fragmentation"], 2)) == (23_835_557_888, 0.86)
    (vmem,) = memory.other_spaces
    assert 0.5 * vmem.allocated_bytes < vmem.peak_bytes <= vmem.allocated_bytes
    facts = dict(memory.figures)
    assert "22.2 GiB of the" in facts["Device"] and "86%" in facts["Device"]
