"""The first advice on slow jobs whose cause is known."""

import pytest

import xtrace

# The code, the line, and words of the message or the remedy.
CAUSES = {
    "fresh-jit-recompile/capture": ("compile", 16, "jitted anew"),
    "weak-type-recompile/capture": ("compile", 18, "world['clock']"),
    "constant-folding/capture": ("compile", 18, "constant_folding"),
    "numpy-weights/capture": ("host-transfer", 17, "device_put"),
    "progress-bar-sync/capture": ("launch-bound", 11, "show_progress"),
    "nnx-graph-walk/capture": ("launch-bound", 42, "nnx.split"),
    "nnx-graph-walk/with-python-tracer": ("launch-bound", 35, "nnx.split"),
    "gc-pauses/capture": ("garbage-collection", 22, "gc.freeze"),
    "gc-pauses/with-python-tracer": ("garbage-collection", 17, "gc.freeze"),
    "keras-input/capture": ("unexplained-idle", 14, "workers="),
    "tracer-overhead/capture": ("host-work", 14, "Python tracer"),
    "late-rank/capture": ("repeated-collective", 13, "Batch normalization"),
    "debug-print-gather/capture": ("callback", 12, "jax.debug.print"),
    "sharded-fft/capture": ("replicated-work", 11, "shard_map"),
    "half-sharded-batch/capture": ("replicated-work", 12, "Groups of 2"),
    "microbatch-all-reduce/capture": ("repeated-collective", 18, "8 turns"),
    "scan-carry-copy/capture": ("loop-copy", 7, "read beside"),
    "scan-carry-copy/donated": ("loop-copy", 7, "read beside"),
    "vmap-while/capture": ("batched-loop", 11, "200 turns"),
    "tiny-ops-scan/capture": ("launch-bound", 14, "tiny ops"),
    "tiny-ops-scan/quiet-machine": ("launch-bound", 14, "tiny ops"),
    "x64-optimizer/capture": ("wide-dtype", 7, "w, m"),
    "serving-undonated/capture": ("undonated", 179, "jit_decode"),
}


@pytest.mark.parametrize("name", CAUSES)
def test_the_first_advice_names_the_cause(corpus, name):
    code, line, words = CAUSES[name]
    first = xtrace.load(corpus / "slowdowns" / name).advice().iloc[0]
    assert first.code == code and first.source.endswith(f".py:{line}")
    assert words in f"{first.message} {first.remedy}"


def test_the_compiles_of_a_checkpoint_need_no_padding(corpus):
    trace = xtrace.load(corpus / "slowdowns/late-rank/capture")
    assert not any("Pad" in remedy for remedy in (*trace.advice().remedy, *trace.findings().remedy))


def test_a_compile_has_its_phases_its_pass_and_its_reason(corpus):
    compiles = xtrace.load(corpus / "slowdowns/constant-folding/capture").compiles()
    longest = compiles.nlargest(1, "duration_us").iloc[0]
    assert (longest.program, longest.reason) == ("jit_score", "first call")
    assert longest.slowest_pass == "constant_folding"
    assert longest.slowest_pass_time_us == pytest.approx(1.38e6, rel=0.01)
    assert longest.optimize_us < longest.duration_us
