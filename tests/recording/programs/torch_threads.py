"""One process with a thread for each of two devices, as `launch` makes on TPU v2 and v3."""

import threading

import torch
import torch_xla
from scenarios import run_all, scenario

import xtrace

IN_STEP = threading.Barrier(2, timeout=120)


def train(index, logdir):
    device = torch_xla.device()
    # Different sizes, so that each thread's ops can be told apart.
    model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(index + 1))).to(device)
    x = torch.ones(64, 64).to(device)
    with xtrace.record(logdir, model={f"replica{index}": model}) as recording:
        for _ in range(2):
            IN_STEP.wait()
            model(x).square().sum().backward()
            torch_xla.sync()
    assert "replica1" in set(recording.trace.modules()["module"])


@scenario
def threads(logdir):
    torch_xla.launch(train, args=(logdir,))


if __name__ == "__main__":
    run_all()
