"""Small traces and look-ups that many tests share."""

import xtrace
from xspace_builder import Space

ALL_REDUCE = "f32[256]{0} all-reduce(f32[256]{0} %x), channel_id=1, replica_groups="


def load(*spaces, **options):
    return xtrace.load([space.to_bytes() for space in spaces], **options)


def column(table, key, value):
    return dict(zip(table[key].tolist(), table[value].tolist(), strict=True))


def codes(trace):
    return trace.findings().code.tolist()


def finding(trace, code):
    (row,) = trace.findings().query("code == @code").itertuples()
    return row


def add_steps(core, steps=4, period=100, mlp=40, groups="", first=0, **launch):
    """Each step: 20 us in Net/attn, then Net/mlp, then with `groups` an all-reduce until 80 us."""
    for step in range(steps):
        at = first + step * period
        core.launch(at, 80 if groups else 20 + mlp, run_id=step, **launch)
        core.op("fusion.1", at, 20, "jit(step)/jvp(Net)/attn/dot_general:")
        core.op("fusion.2", at + 20, mlp, "jit(step)/transpose(jvp(Net))/mlp/dot_general:")
        if groups:
            name, text = "jit(step)/Net/psum:", ALL_REDUCE + groups
            core.op("all-reduce.1", at + 20 + mlp, 60 - mlp, name, text=text)


def job(cores=(0,), host="worker-0", start_ns=None, **options):
    """A TPU capture with `add_steps` on each of the given global core ids."""
    space = Space(host) if start_ns is None else Space(host, start_ns)
    for ordinal, global_id in enumerate(cores):
        add_steps(space.tpu(ordinal, global_id), **options)
    return space


def stepless(mlp=40):
    """Ops outside any launch, which make no step."""
    space = Space()
    space.tpu().op("fusion.1", 0, mlp, "jit(f)/Net/mlp/dot_general:")
    return space
