"""Captures of a simulated data-parallel job, so that a change can be simulated as well as replayed."""

from dataclasses import dataclass, field

from builders import ALL_REDUCE, load
from xspace_builder import START_NS, Space

CALL_US, START_US, WAKE_US = 4, 2, 3  # to launch, from there to the device, and back from it


@dataclass(frozen=True)
class Simulation:
    """One core on each host. A step loads, runs `attn` and `mlp`, and sums over the hosts."""

    hosts: int = 1
    steps: int = 12
    load_us: float = 100
    attn_us: float = 400
    mlp_us: float = 600
    transfer_us: float = 200
    waits: bool = True
    more_load: dict = field(default_factory=dict)  # by host and step
    more_mlp: dict = field(default_factory=dict)
    clock_errors_us: tuple = ()

    def spaces(self):
        errors = self.clock_errors_us or (0,) * self.hosts
        spaces = [Space(f"worker-{n}", START_NS + 1000 * errors[n]) for n in range(self.hosts)]
        on_host, on_device = [0.0] * self.hosts, 0.0
        for step in range(self.steps):
            opened, ready = list(on_host), []
            for n, space in enumerate(spaces):
                on_host[n] = self._issue(space.host(), n, step, on_host[n])
                start = max(on_host[n] + START_US, on_device)
                ready.append((start, start + self.attn_us + self._mlp_us(n, step)))
            on_device = max(end for _, end in ready) + self.transfer_us * (self.hosts > 1)
            for n, space in enumerate(spaces):
                self._run(space.tpu(0, n), n, step, *ready[n], on_device)
                if self.waits:
                    on_host[n] = on_device + WAKE_US
                space.host().step(step, opened[n], on_host[n] - opened[n])
        return spaces

    def trace(self):
        return load(*self.spaces())

    def _mlp_us(self, host, step):
        return self.mlp_us + self.more_mlp.get((host, step), 0)

    def _issue(self, plane, host, step, at):
        if load_us := self.load_us + self.more_load.get((host, step), 0):
            plane.span("load", at, load_us)
        plane.span("PjitFunction(step)", at + load_us, CALL_US)
        plane.span("DoEnqueueProgram", at + load_us + 1, 2, run_id=step, device_ordinal=0)
        return at + load_us + CALL_US

    def _run(self, core, host, step, start, ready, end):
        core.launch(start, end - start, run_id=step)
        core.op("fusion.1", start, self.attn_us, "jit(step)/Net/attn/dot_general:")
        mlp_us = self._mlp_us(host, step)
        core.op("fusion.2", start + self.attn_us, mlp_us, "jit(step)/Net/mlp/dot_general:")
        if self.hosts > 1:
            groups = "{{" + ",".join(map(str, range(self.hosts))) + "}}"
            name = "jit(step)/Net/psum:"
            core.op("all-reduce.1", ready, end - ready, name, text=ALL_REDUCE + groups)
