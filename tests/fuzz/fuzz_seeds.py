"""Small valid inputs that between them reach every backend. They are spelled as wire bytes."""

from __future__ import annotations

import json
from collections.abc import Sequence

from fuzz_mutations import nested, number

Stats = dict[str, int | str | bytes]
Event = tuple[str, int, int, Stats]  # name, start and duration in us, the event's own stats

ALL_REDUCE = (
    "%all-reduce.1 = f32[8,128]{1,0} all-reduce(f32[8,128]{1,0} %fusion.1), channel_id=1, "
    "replica_groups={{0,1}}, to_apply=%add"
)
NAMES = (
    "jit(step)/transpose(jvp(Net))/jvp(Net)/checkpoint/rematted_computation/block_0/ln/mul",
    "jit(step)/jvp(Net)/while/body/closed_call/layers/attn/slice[x=a:b y=c/d]:",
    "jit(f)/aten::view/reshape;jit(f)/Linear/mn,pn->mp/dot_general:",
    "jit(f)/vmap(a/b)/cond/branch_1_fun/(x/psum:y/psum)",
    "run.1/xtrace_backward.2/layers.0.3/aten__add.45/aten__add:aten__add",
    "gradient_tape/sequential/while/body/dense/MatMul_grad/MatMul:MatMul",
    "ncclDevKernel_AllReduce_Sum_f32",
    "jit_step(12190760917235803885)",
    ALL_REDUCE,
    "%g = (bf16[4], s8[<=2]) all-gather-start(bf16[2] %x), replica_groups=[4,2]<=[2,4]T(1,0)",
    "%r = f32[] all-to-all(pred[3] %x), replica_groups=mesh['a'=4,'b'=2] {'a':(1)2,'b'}",
    "%p = f8e4m3[2] collective-permute-done(f8e4m3[2] %s), source_target_pairs={{0,1},{1,0}}",
    "%c = f32[2]{0:T(8,128)(2,1)S(1)} convolution(%x), window={size=3 pad=1_1}, dim_labels=b0f_0io->b0f",
    '%s = (f32[2]) send(f32[2] %x), is_host_transfer=true, frontend_attributes={a="{1,2}x{0:3}"}',
    "%m = f32[] all-gather(f32[] %x), replica_groups=mesh['a'=4], device_ids=([2,2]T(1,0)) {'a'}",
)


def plane(
    name: str,
    lines: dict[str, Sequence[Event]],
    kinds: dict[str, Stats] | None = None,
    stats: Stats | None = None,
) -> bytes:
    """One XSpace field. `kinds` gives the stats of the event metadata, by name."""
    stat_ids: dict[str, int] = {}
    kind_ids = {kind: key for key, kind in enumerate(kinds or (), 1)}

    def encoded(field: int, values: Stats) -> bytes:
        return b"".join(
            nested(
                field,
                number(1, stat_ids.setdefault(stat, len(stat_ids) + 1)),
                number(4, v) if isinstance(v, int) else nested(5 + isinstance(v, bytes), v),
            )
            for stat, v in values.items()
        )

    parts = [nested(2, name), encoded(6, stats or {})]
    for index, (line, events) in enumerate(lines.items(), 1):
        listed = [
            nested(
                4,
                number(1, kind_ids.setdefault(kind, len(kind_ids) + 1)),
                number(2, start * 10**6) + number(3, duration * 10**6) + encoded(4, own),
            )
            for kind, start, duration, own in events
        ]
        parts.append(nested(3, number(1, index), nested(2, line), number(3, 1000), *listed))
    for kind, key in kind_ids.items():
        entry = nested(2, number(1, key), nested(2, kind), encoded(5, (kinds or {}).get(kind, {})))
        parts.append(nested(4, number(1, key), entry))
    for stat, key in stat_ids.items():
        parts.append(nested(5, number(1, key), nested(2, number(1, key), nested(2, stat))))
    return nested(1, *parts)


def at_the_end(tail: bytes) -> list[bytes]:
    """Captures that end in `tail` at each level of nesting, so that an over-read leaves them."""
    event = nested(4, number(1, 1), nested(4, number(1, 1), tail))
    kind = nested(2, nested(5, number(1, 1), tail))
    endings = [tail, nested(3, nested(4, ""), tail), nested(3, nested(4, tail)), nested(3, event)]
    endings += [nested(4, tail), nested(4, nested(2, tail)), nested(4, kind)]
    stat = nested(5, number(1, 1), nested(2, nested(2, "tf_op")))
    return [nested(1, nested(2, "/device:TPU:0"), stat, ending) for ending in endings]


def _steps(*events: Event) -> list[Event]:
    """Three repetitions, in which the stats that count do so."""
    counters = ("run_id", "step_num", "correlation_id")
    return [
        (name, 100 * step + start, length, {k: step if k in counters else v for k, v in s.items()})
        for step in range(3)
        for name, start, length, s in events
    ]


def _host(*extra: Event) -> bytes:
    main = _steps(
        ("train", 0, 90, {"step_num": 0, "_r": 1}),
        ("next_batch", 1, 3, {}),
        ("PjitFunction(step)", 5, 4, {"run_id": 0, "correlation_id": 0, "num_partitions": 2}),
        ("np.asarray(jax.Array)", 60, 20, {}),
        ("backend_compile", 82, 5, {}),
    )
    times: Stats = {"profile_start_time": 10**18, "profile_stop_time": 10**18 + 10**6}
    threads = {"python": main, "worker": _steps(*extra)}
    return plane("/host:CPU", threads) + plane("Task Environment", {}, stats=times)


def _hlo() -> bytes:
    def instruction(key: int, name: str, opcode: str, *more: bytes) -> bytes:
        shape = nested(3, number(2, 11), number(3, 8))
        metadata = nested(7, nested(2, NAMES[key % 2]), number(15, 1))
        return nested(
            2, nested(1, name), nested(2, opcode), shape, metadata, number(35, key), *more
        )

    iota = nested(92, number(1, 1), number(2, 2), number(3, 2))
    entry = nested(
        3,
        instruction(1, "fusion.1", "fusion", number(38, 2)),
        instruction(2, "all-reduce.1", "all-reduce", number(36, 1), number(26, 1), iota),
        number(5, 1),
    )
    fused = nested(3, instruction(3, "add", "add"), number(5, 2))
    devices = nested(15, nested(3, number(1, 0), number(1, 1)))
    proto = nested(1, nested(1, "jit_step"), entry, fused, number(6, 1), devices)
    return plane("/host:metadata", {}, {"jit_step(7)": {"Hlo Proto": proto}})


def tpu() -> bytes:
    fusion, loop = "%fusion.1 = f32[8]{0} fusion(f32[8]{0} %x)", "%w = (s32[]) while((s32[]) %t)"
    send = "%send.1 = (f32[8]{0}, u32[]) send(f32[8]{0} %x), channel_id=2"
    costs: Stats = {"program_id": 7, "flops": 1000, "bytes_accessed": 64}
    kinds = {
        name: {**costs, "symbol_id": symbol, "tf_op": NAMES[symbol]}
        for symbol, name in enumerate((fusion, loop, ALL_REDUCE, send), 1)
    }
    clock: Stats = {"device_offset_ps": 5, "device_duration_ps": 10**7}
    ops = ((loop, 10, 30, {}), (fusion, 11, 20, {}), (ALL_REDUCE, 41, 10, clock), (send, 52, 1, {}))
    lines = {
        "XLA Modules": _steps(("jit_step(7)", 10, 45, {"run_id": 0})),
        "XLA Ops": _steps(*ops),
        "Steps": _steps(("0", 10, 50, {"step_num": 0})),
        "XLA TraceMe": [("Trace Buffers Dropped", 270, 10, {})],
    }
    cores = [
        plane(f"/device:TPU:{core}", lines, kinds, {"core_details": number(6, core)})
        for core in range(2)
    ]
    return b"".join(cores) + _host() + nested(4, "host")


def _xla(op: str, **more: int) -> Stats:
    return {"hlo_op": op, "hlo_module": "jit_step", "program_id": 7, **more}


def gpu() -> bytes:
    streams = {
        "Stream #1(Compute)": _steps(("fusion_1", 10, 20, _xla("fusion.1", correlation_id=0))),
        "Stream #2": _steps((NAMES[6], 25, 20, _xla("all-reduce.1")), ("MemcpyD2H", 50, 2, {})),
    }
    return plane("/device:GPU:0", streams) + plane("/device:X:1", streams) + _host() + _hlo()


def cpu() -> bytes:
    ops = [
        (op, start + 25 * core, 10, _xla(op, run_id=0, device_ordinal=core))
        for core in range(2)
        for op, start in (("fusion.1", 10), ("all-reduce.1", 21))
    ]
    return _host(*ops, ("end: fusion.1", 15, 0, {})) + _hlo()


def chrome_json(device: str) -> bytes:
    facts = {"long_name": ALL_REDUCE, "tf_op": NAMES[1], "hlo_op": "all-reduce.1", "flops": "8"}
    lines = {
        (1, 1, "XLA Modules"): [("jit_step(7)", 10, 45, {"run_id": 0})],
        (1, 2, "XLA Ops" if "TPU" in device else "Stream #1"): [("op", 11, 20, dict(facts))],
        (701, 1, "python"): [("train", 0, 90, {"step_num": 0}), ("PjitFunction(f)", 1, 2, {})],
    }
    events: list[dict[str, object]] = [
        {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}}
        for pid, name in ((1, device), (701, "/host:CPU"))
    ]
    for (pid, tid, line), listed in lines.items():
        place = {"pid": pid, "tid": tid}
        events.append({"ph": "M", **place, "name": "thread_name", "args": {"name": line}})
        events += [
            {"ph": "X", **place, "name": name, "ts": start, "dur": length, "args": stats}
            for name, start, length, stats in _steps(*listed)
        ]
    return json.dumps({"traceEvents": events}).encode()


XSPACES = {"tpu": tpu(), "gpu": gpu(), "cpu": cpu()}
RIEGELI_RECORDS = [tpu(), tpu() + _hlo()]
JSONS = {"tpu": chrome_json("/device:TPU:0"), "gpu": chrome_json("/device:GPU:0")}
