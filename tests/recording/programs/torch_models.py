"""Models for the PyTorch/XLA scenarios. None has a scope of its own."""

from types import SimpleNamespace

import torch
import torch_xla
from torch import nn

WIDTH, VOCABULARY = 64, 128


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        return self.out(torch.softmax(q @ k.transpose(-1, -2) / 8, dim=-1) @ v)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attn = Attention()
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Dropout(0.1), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        x = x + self.attn(self.norm(x))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Block() for _ in range(2))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens):
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


class Wrapping(nn.Module):
    """Returns its result inside whatever `wrap` makes."""

    def __init__(self, wrap, fc=None):
        super().__init__()
        self.fc = fc or nn.Linear(WIDTH, WIDTH)
        self.wrap = wrap

    def forward(self, x):
        return self.wrap(self.fc(x))


class Router(nn.Module):
    """Keeps a loss that none of its outputs leads to."""

    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        self.auxiliary_loss = self.gate(x).square().mean()
        return x


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        shared = nn.Linear(WIDTH, WIDTH)
        self.frozen = nn.Linear(WIDTH, WIDTH)
        self.in_tuple = Wrapping(lambda y: (None, y), shared)
        self.in_dict = Wrapping(lambda y: {"y": [y]}, shared)
        self.in_object = Wrapping(lambda y: SimpleNamespace(y=y))
        self.router = Router()
        self.heads = nn.ModuleDict({"a/b:c": nn.Linear(WIDTH, WIDTH)})

    def forward(self, x):
        with torch.no_grad():
            x = self.frozen(x)
        x = self.in_tuple(x)[1]
        x = self.in_dict(x.relu_())["y"][0]
        x = self.router(self.in_object(x=x).y)
        return self.heads["a/b:c"](x)


class Checkpointed(nn.Module):
    def __init__(self, checkpoint):
        super().__init__()
        self.stem = nn.Linear(WIDTH, WIDTH)
        self.fc1 = nn.Linear(WIDTH, WIDTH)
        self.fc2 = nn.Linear(WIDTH, WIDTH)
        self.checkpoint = checkpoint

    def inner(self, x):
        return self.fc2(self.fc1(x).sin())

    def forward(self, x):
        return self.checkpoint(self.inner, self.stem(x))


class Syncing(nn.Module):
    """Each of its equal layers is a program of its own."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(3))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
            torch_xla.sync()
        return x
