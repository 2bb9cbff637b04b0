"""Starts a job of two processes with a server each, and captures it from outside.

The frameworks' servers listen on every interface, so this runs in a network namespace of its own.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading

import xtrace

SET_INTERFACE_FLAGS, UP = 0x8914, 1


def jax_job():
    import jax
    from flax import nnx

    class Net(nnx.Module):
        def __init__(self):
            self.up = nnx.Linear(8, 8, rngs=nnx.Rngs(0), kernel_init=nnx.initializers.ones)

        def __call__(self, batch):
            return self.up(batch)

    model, batch = Net(), jax.numpy.ones((8, 8))
    forward = nnx.jit(lambda model: model(batch))

    def step(number):
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            forward(model).block_until_ready()

    return model, step


def torch_job():
    import torch
    import torch_xla.debug.profiler as xp

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.up = torch.nn.Linear(8, 8)

        def forward(self, batch):
            return self.up(batch)

    model, batch = Net().to("xla"), torch.ones(8, 8).to("xla")

    def step(number):
        with xp.StepTrace("train", step_num=number):
            result = model(batch)
        result.cpu()

    return model, step


def work(framework):
    """Steps until its standard input is closed."""
    model, step = jax_job() if framework == "jax" else torch_job()
    server = xtrace.start_server(model=model)
    assert xtrace.start_server() is server
    step(0)
    step(1)
    print(server.port, flush=True)
    parent = threading.Thread(target=sys.stdin.read)
    parent.start()
    number = 2
    while parent.is_alive():
        step(number)
        number += 1
        parent.join(0.01)
    server.stop()


def interrupt_after_a_second(progress):
    if progress.stage == "recording" and progress.done > 1:
        raise KeyboardInterrupt


def capture(framework, folder):
    assert os.readlink("/proc/self/ns/net") != os.environ["OUTER_NETWORK"]
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    command = [sys.executable, __file__, framework]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        ports = sorted(int(worker.stdout.readline()) for worker in (first, second))
        xtrace.capture("127.0.0.1:9012-9014", f"{folder}/sent", 0.5)
        both, written = "127.0.0.1:9012-9013", f"{folder}/written"
        xtrace.capture(both, written, 300, server_logdir=written, progress=interrupt_after_a_second)
    print(json.dumps({"ports": ports, "exits": [first.returncode, second.returncode]}))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        work(sys.argv[1])
    else:
        capture(sys.argv[1], sys.argv[2])
