"""Small PyTorch/XLA programs, each with one planted fault and its fix, as in `planted.py`."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch_xla
import torch_xla.debug.profiler as xp
from torch import Tensor, nn


@dataclass
class Job:
    """`step()` traces one step, and returns what must be computed."""

    model: nn.Module
    step: Callable[[], object]


def random(*shape: int) -> Tensor:
    return (0.03 * torch.randn(shape)).to(torch_xla.device())


def inference(model: nn.Module, batch: Tensor) -> Job:
    model.to(torch_xla.device()).requires_grad_(False)
    return Job(model, lambda: model(batch))


def training(model: nn.Module, batch: Tensor, load: Callable[[], None] = lambda: None) -> Job:
    optimizer = torch.optim.SGD(model.to(torch_xla.device()).parameters(), lr=0.01)

    def step() -> None:
        load()
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return Job(model, step)


class Layer(nn.Module):
    """A function as a layer, so that it has a name."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.forward = function


class Net(nn.ModuleDict):
    """Named layers, one after the other."""

    def __init__(self, **layers: nn.Module) -> None:
        super().__init__(layers)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.values():
            x = layer(x)
        return x


def mlp(width: int, hidden: int) -> Net:
    return Net(up=nn.Linear(width, hidden), tanh=nn.Tanh(), down=nn.Linear(hidden, width))


def transposed_batch(is_fixed: bool) -> Job:
    """The batch comes with its axes in the wrong order."""
    to_rows = Layer(lambda x: x if is_fixed else x.permute(2, 1, 0).contiguous())
    batch = random(128, 64, 256) if is_fixed else random(256, 64, 128)
    return inference(Net(to_rows=to_rows, head=nn.Linear(256, 32, bias=False)), batch)


def float64_table(is_fixed: bool) -> Job:
    """A table from NumPy is float64, and promotes what it is added to."""
    table = torch.randn(1024, dtype=torch.float32 if is_fixed else torch.float64)
    table = table.to(torch_xla.device())
    prior = Layer(lambda x: torch.log_softmax(x + table, -1))
    return training(Net(head=nn.Linear(64, 1024), prior=prior), random(2048, 64))


class Cache(nn.Module):
    def __init__(self, is_in_place: bool) -> None:
        super().__init__()
        self.is_in_place = is_in_place
        self.register_buffer("rows", torch.zeros(512, 32, 256))
        self.register_buffer("position", torch.tensor([7]))

    def forward(self, x: Tensor) -> Tensor:
        if self.is_in_place:
            self.rows.index_copy_(0, self.position, x[None])
        else:
            self.rows = self.rows.index_copy(0, self.position, x[None])
        return x


def copied_cache(is_fixed: bool) -> Job:
    """A decode step makes a new cache instead of writing into the old one."""
    return inference(Net(mlp=mlp(256, 2048), cache=Cache(is_fixed)), random(32, 256))


def whole_scores(is_fixed: bool) -> Job:
    """Attention over all queries at once. The fix takes them in blocks."""

    def attend(x: Tensor) -> Tensor:
        blocks = x.split(128 if is_fixed else 1024, dim=2)
        attention = nn.functional.scaled_dot_product_attention
        return torch.cat([attention(query, x, x) for query in blocks], dim=2)

    model = Net(project=nn.Linear(32, 32), attention=Layer(attend))
    return inference(model, random(1, 8, 1024, 32))


def sync_per_layer(is_fixed: bool) -> Job:
    """Every layer is a program of its own."""

    def layers(x: Tensor) -> Tensor:
        for _ in range(50):
            x = torch.tanh(x)
            if not is_fixed:
                torch_xla.sync()
        return x

    return inference(Net(layers=Layer(layers)), random(32, 32))


def slow_loader(is_fixed: bool) -> Job:
    """The device waits for each batch. The fix stands for a loader that works ahead."""

    def load_batch() -> None:
        with xp.Trace("load_batch"):
            time.sleep(0 if is_fixed else 0.02)

    return training(mlp(256, 1024), random(512, 256), load_batch)


class Fault(NamedTuple):
    build: Callable[[bool], Job]
    code: str
    module: str  # where the advice must point; empty if it is no part of the model


FAULTS = (
    Fault(transposed_batch, "data-movement", "to_rows"),
    Fault(float64_table, "wide-dtype", "prior"),
    Fault(copied_cache, "undonated", "cache"),
    Fault(whole_scores, "materialized-attention", "attention"),
    Fault(sync_per_layer, "launch-bound", ""),
    Fault(slow_loader, "host-work", ""),
)
