"""Records the JAX samples. Needs jax, flax and optax, on Linux.

Each is six training steps of a three-block transformer. On the CPU, this records `jax-transformer`
and `jax-transformer-wide`, in which the MLP of `block_1` has twice the width:

    python sample_traces/make_jax.py [FOLDER]

On an NVIDIA GPU, it records one sample with a larger batch, under the name given. XLA reads its
flags once, so each setting takes a process of its own:

    python sample_traces/make_jax.py --cuda jax-cuda-graphs
    XLA_FLAGS=--xla_gpu_enable_command_buffer= python sample_traces/make_jax.py --cuda jax-cuda
"""

from __future__ import annotations

import argparse
import gzip
import os
import shutil
import tempfile
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import optax

VOCABULARY, WIDTH, HEADS, STEPS = 512, 128, 4, 6


class Attention(nn.Module):
    @nn.compact
    def __call__(self, x):
        qkv = nn.Dense(3 * WIDTH, name="qkv")(x).reshape(*x.shape[:2], 3, HEADS, -1)
        mixed = nn.dot_product_attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2])
        return nn.Dense(WIDTH, name="out")(mixed.reshape(x.shape))


class Mlp(nn.Module):
    hidden: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(WIDTH, name="down")(nn.gelu(nn.Dense(self.hidden, name="up")(x)))


class Block(nn.Module):
    hidden: int

    @nn.compact
    def __call__(self, x):
        x = x + Attention(name="attn")(nn.LayerNorm(name="ln1")(x))
        return x + Mlp(self.hidden, name="mlp")(nn.LayerNorm(name="ln2")(x))


class Transformer(nn.Module):
    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(VOCABULARY, WIDTH, name="embed")(tokens)
        for index, hidden in enumerate(self.hidden):
            x = nn.remat(Block)(hidden, name=f"block_{index}")(x)
        return nn.Dense(VOCABULARY, name="head")(x)


def train(model: Transformer, logdir: str, batch: int, length: int) -> None:
    optimizer = optax.sgd(0.01, momentum=0.9)
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=(batch, length + 1))

    @jax.jit
    def initialize():
        params = model.init(jax.random.key(0), tokens[:, :-1])
        return params, optimizer.init(params)

    def loss_of(params, tokens):
        logits = model.apply(params, tokens[:, :-1])
        with jax.named_scope("loss"):
            return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    @jax.jit
    def train_step(params, state, tokens):
        grads = jax.grad(loss_of)(params, tokens)
        with jax.named_scope("optimizer"):
            updates, state = optimizer.update(grads, state)
            return optax.apply_updates(params, updates), state

    params, state = jax.device_get(initialize())
    # A capture embeds every program that is alive, whether it runs or not.
    jax.clear_caches()
    for _ in range(3):
        params, state = jax.block_until_ready(train_step(params, state, tokens))

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(logdir, profiler_options=options):
        for step in range(STEPS):
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                params, state = jax.block_until_ready(train_step(params, state, tokens))


def make(sample: Path, hidden: tuple[int, ...], batch: int = 8, length: int = 64) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        train(Transformer(hidden), scratch, batch, length)
        (capture,) = Path(scratch).rglob("*.xplane.pb")
        shutil.rmtree(sample, ignore_errors=True)
        run = sample / capture.parent.relative_to(scratch)
        run.mkdir(parents=True)
        if jax.default_backend() == "cpu":
            shutil.copyfile(capture, run / "host.xplane.pb")
        else:
            (run / "host.xplane.pb.gz").write_bytes(gzip.compress(capture.read_bytes(), mtime=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent)
    parser.add_argument("--cuda", metavar="NAME")
    arguments = parser.parse_args()
    # Source locations keep their package-relative part and lose this machine's folders.
    jax.config.update(
        "jax_hlo_source_file_canonicalization_regex", r"^.*/(site-packages/|(?=make_jax\.py))"
    )
    jax.config.update("jax_platforms", "cuda" if arguments.cuda else "cpu")
    if arguments.cuda:
        make(arguments.folder / arguments.cuda, (512, 512, 512), batch=256, length=256)
    else:
        # With a second core, the CPU client runs matmuls asynchronously and times only their
        # launch. This does what `taskset` does, and must happen before XLA sizes its thread pools.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        make(arguments.folder / "jax-transformer", (512, 512, 512))
        make(arguments.folder / "jax-transformer-wide", (512, 1024, 512))
