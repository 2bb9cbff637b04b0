"""Starts a job of two processes with a server each, and captures it from outside.

The frameworks' servers listen on every interface, and so do ours with a token. This therefore
runs in a network namespace of its own.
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


def framework_server(framework, port):
    if framework == "jax":
        import jax

        return jax.profiler.start_server(port)
    import torch_xla.debug.profiler as xp

    return xp.start_server(port, only_on_master=False)


def work(framework):
    """Steps until its standard input is closed."""
    model, step = jax_job() if framework == "jax" else torch_job()
    server = xtrace.start_server(model=model)
    assert xtrace.start_server() is server
    _held = framework_server(framework, server.port + 100)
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


def interrupt_after_a_second(progress):
    if progress.stage == "recording" and progress.done > 1:
        raise KeyboardInterrupt


def refusal(*arguments, **options):
    try:
        xtrace.capture(*arguments, **options)
    except xtrace.XtraceError as error:
        return str(error)
    return None


def capture(framework, folder):
    assert os.readlink("/proc/self/ns/net") != os.environ["OUTER_NETWORK"]
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))

    def start(**variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, __file__, framework]
        return subprocess.Popen(command, env=os.environ | variables, **pipes)

    # Only a server that listens on every interface answers at 127.0.0.2.
    with start(LOCAL_RANK="0") as first, start(LOCAL_RANK="1", XTRACE_TOKEN="sesame") as second:
        facts = {"ports": [int(worker.stdout.readline()) for worker in (first, second)]}
        facts["from_afar"] = refusal("127.0.0.2:9012-9013", f"{folder}/refused", 0.01)
        os.environ["XTRACE_TOKEN"] = "sesame"
        ours, theirs = "127.0.0.1:9012 127.0.0.2:9013", "127.0.0.1:9112-9113"
        xtrace.capture(f"{ours} 127.0.0.1:9014", f"{folder}/sent", 0.5)
        early = {"duration_s": 300, "progress": interrupt_after_a_second}
        xtrace.capture(ours, f"{folder}/stopped", server_logdir=f"{folder}/named", **early)
        xtrace.capture(theirs, f"{folder}/written", server_logdir=f"{folder}/written", **early)
        options = {"python_tracer_level": 1, "gpu_max_activity_api_events": 12345}
        mixed = "127.0.0.1:9012 127.0.0.1:9113"
        xtrace.capture(mixed, f"{folder}/options", 0.2, profiler_options=options)

        def end_the_job(progress):
            if progress.stage == "recording" and progress.done > 0.5:
                first.stdin.close()

        xtrace.capture("127.0.0.1:9012", f"{folder}/ended", 300, progress=end_the_job)
    print(json.dumps({**facts, "exits": [first.returncode, second.returncode]}))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        work(sys.argv[1])
    else:
        capture(sys.argv[1], sys.argv[2])
