"""Recordings of a PyTorch model that runs on JAX."""

import jax
import torch
import torchax
import torchax.train
from scenarios import run_all, scenario
from torch import nn
from torchax import interop

import xtrace

WIDTH = 128


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))

    def forward(self, x):
        return x + self.mlp(self.norm(x))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(2))

    def forward(self, x):
        if isinstance(self.blocks, torchax.train.ScannedModule):
            return self.blocks(x)
        for block in self.blocks:
            x = block(x)
        return x


torchax.enable_globally()
X = torch.linspace(-1, 1, 64 * WIDTH).reshape(64, WIDTH).to("jax")


def gradients(model):
    def loss(weights):
        return torch.func.functional_call(model, weights, (X,)).square().mean()

    step = interop.jax_jit(interop.jax_value_and_grad(loss))
    weights = model.state_dict()
    return lambda: [a.tobytes() for a in jax.tree.leaves(interop.jax_view(step(weights)))]


@scenario
def training(logdir):
    model = Net().to("jax")
    step, forward = gradients(model), nn.Linear.forward
    before = step()
    with xtrace.record(logdir / "named", model=model):
        during = step()
    with xtrace.record(logdir / "afterwards"):
        step()
    return {"same_bits": before == during, "restored": nn.Linear.forward is forward}


@scenario
def scanned(logdir):
    model = Net().to("jax")
    model.blocks = torchax.train.ScannedModule(list(model.blocks))
    with xtrace.record(logdir, model=model):
        gradients(model)()


@scenario
def jittable(logdir):
    model = interop.JittableModule(Net().to("jax"))
    model(X)
    with xtrace.record(logdir, model=model):
        model(X)


run_all()
