"""Records `torch-annotated` and `torch-manual`. Needs torch-xla and xtrace, on Linux.

    python sample_traces/make_torch.py [FOLDER]

`torch-annotated` is a training loop without a scope of its own, under `xtrace.record()`.
`torch-manual` is a forward pass with `xp.Trace` around each layer, captured by hand.
"""

# ruff: noqa: E402

from __future__ import annotations

import io
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# With a second core, the CPU client runs matmuls asynchronously and times only their launch.
# This does what `taskset` does, and must happen before XLA sizes its thread pools.
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ["PJRT_DEVICE"] = "CPU"

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.debug.profiler as xp
from torch import nn

import xtrace

WIDTH, CLASSES, BATCH, STEPS = 256, 64, 512, 6

FOLDERS = [Path(__file__).parent, Path(os.__file__).parent]
FOLDERS += [Path(package.__file__).parent.parent for package in (torch, xtrace)]
LOCAL_FOLDER = re.compile(
    b"|".join(re.escape(os.fsencode(folder) + b"/") for folder in sorted(FOLDERS, reverse=True))
)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.fc1 = nn.Linear(WIDTH, 4 * WIDTH)
        self.act = nn.GELU()
        self.fc2 = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        return x + self.fc2(self.act(self.fc1(self.norm(x))))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(WIDTH, WIDTH)
        self.layers = nn.ModuleList(Block() for _ in range(3))
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, x):
        x = self.stem(x)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


def annotated(logdir: str) -> None:
    device = torch_xla.device()
    model = Net().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    inputs = torch.randn(BATCH, WIDTH).to(device)
    labels = torch.randint(CLASSES, (BATCH,)).to(device)

    def train(step: int) -> None:
        with xp.StepTrace("train", step_num=step):
            nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
            optimizer.zero_grad()
        xm.wait_device_ops()

    train(0)
    with xtrace.record(logdir, model=model):
        for step in range(STEPS):
            train(step)


def manual(logdir: str) -> None:
    device = torch_xla.device()
    widths = [WIDTH, WIDTH, 2 * WIDTH, 4 * WIDTH, WIDTH]
    layers = [nn.Linear(a, b).to(device) for a, b in itertools.pairwise(widths)]
    inputs = torch.randn(BATCH, WIDTH).to(device)

    @torch.no_grad()
    def infer(step: int) -> None:
        with xp.StepTrace("infer", step_num=step), xp.Trace("encoder"):
            x = inputs
            for index, layer in enumerate(layers):
                with xp.Trace(f"layer_{index}"):
                    x = torch.tanh(layer(x))
        xm.wait_device_ops()

    infer(0)
    xp.start_trace(logdir)
    for step in range(STEPS):
        infer(step)
    xp.stop_trace()


def without_local_folders(message: bytes) -> bytes:
    """Makes source paths relative. It walks the protobuf wire format, to keep lengths right."""
    if not LOCAL_FOLDER.search(message):
        return message
    if LOCAL_FOLDER.match(message):
        return LOCAL_FOLDER.sub(b"", message, count=1)
    source, result = io.BytesIO(message), b""
    while source.tell() < len(message):
        tag = read_varint(source)
        result += varint(tag)
        if tag & 7 == 0:
            result += varint(read_varint(source))
        elif tag & 7 == 2:
            field = without_local_folders(source.read(read_varint(source)))
            result += varint(len(field)) + field
        else:
            result += source.read({1: 8, 5: 4}[tag & 7])
    return result


def read_varint(source: io.BytesIO) -> int:
    (byte,) = source.read(1)
    return byte if byte < 128 else byte - 128 + (read_varint(source) << 7)


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def make(sample: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        torch.manual_seed(0)
        {"torch-annotated": annotated, "torch-manual": manual}[sample.name](scratch)
        (capture,) = Path(scratch).rglob("*.xplane.pb")
        shutil.rmtree(sample, ignore_errors=True)
        run = sample / capture.parent.relative_to(scratch)
        run.mkdir(parents=True)
        (run / "host.xplane.pb").write_bytes(without_local_folders(capture.read_bytes()))
        for manifest in capture.parent.glob("*.xtrace.json"):
            shutil.copyfile(manifest, run / "host.xtrace.json")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--sample"]:
        make(Path(sys.argv[2]))
    else:
        folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
        # A process each: a capture embeds every program compiled before it, and only the
        # manual one needs names turned on before torch-xla loads.
        by_hand = {"XLA_IR_DEBUG": "1", "XLA_HLO_DEBUG": "1"}
        for name, variables in (("torch-annotated", {}), ("torch-manual", by_hand)):
            command = [sys.executable, __file__, "--sample", str(folder / name)]
            subprocess.run(command, env=os.environ | variables, check=True)
