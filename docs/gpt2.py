"""Trains GPT-2 through torchax on random tokens, and records 12 steps. See tutorial.md."""

import argparse

import jax
import optax
import torch
import torchax
from torchax import interop
from transformers import AutoModelForCausalLM

import xtrace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("logdir")
parser.add_argument("--donate", action="store_true", help="apply the fix")
options = parser.parse_args()

model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2", attn_implementation="eager")
torchax.enable_globally()
model.to("jax")
optimizer = optax.adamw(1e-5)


def loss_of(weights, tokens):
    weights, tokens = interop.torch_view((weights, tokens))
    logits = torch.func.functional_call(model, weights, (tokens,), {"use_cache": False}).logits
    logits, tokens = interop.jax_view((logits, tokens))
    with jax.named_scope("loss"):
        return optax.softmax_cross_entropy_with_integer_labels(logits[:, :-1], tokens[:, 1:]).mean()


def train_step(weights, moments, tokens):
    loss, gradients = jax.value_and_grad(loss_of)(weights, tokens)
    with jax.named_scope("optimizer"):
        updates, moments = optimizer.update(gradients, moments, weights)
        return optax.apply_updates(weights, updates), moments, loss


step = jax.jit(train_step, donate_argnums=(0, 1) if options.donate else ())
weights = interop.jax_view({name: p.data for name, p in model.named_parameters()})
moments = optimizer.init(weights)
tokens = jax.random.randint(jax.random.key(0), (1, 128), 0, model.config.vocab_size)

with xtrace.annotate(model):
    for _ in range(3):  # compiles, and warms up
        weights, moments, loss = jax.block_until_ready(step(weights, moments, tokens))
    with xtrace.record(options.logdir, model=model):
        for number in range(12):
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                weights, moments, loss = step(weights, moments, tokens)
                print(f"loss {loss:.4f}")
