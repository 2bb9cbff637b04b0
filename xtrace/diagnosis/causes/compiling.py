"""The device waits while the host compiles."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from xtrace.analysis.compiles import ANEW, FIRST_CALL, SHAPES, Explained, explained
from xtrace.analysis.recording import idle_spans, recording
from xtrace.analysis.waiting.building import host_offset
from xtrace.analysis.waiting.windows import basis_rows, selected_rows, windows
from xtrace.base.arrays import PS_PER_US, ints, weigh
from xtrace.base.byte_sizes import size_text
from xtrace.base.intervals import Spans
from xtrace.base.wording import count, duration, percent, some
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.causes.callers import caller_of, is_eager_op
from xtrace.diagnosis.causes.eager_compiles import BURST, eager_debuts
from xtrace.diagnosis.causes.op_profile import OpProfile
from xtrace.diagnosis.compile_remedies import compile_remedy
from xtrace.hlo.differences.variants import family
from xtrace.hlo.instruction import PASSIVE_OPCODES
from xtrace.hlo.program import Program
from xtrace.store.merge.programs import programs_of
from xtrace.store.reduce.model import Activity, Compile

_LEAST_SHARE = 0.02  # of the recording
_LEAST_FIRST_CALL_SHARE = 0.1
_FOLDING, _UNROLLED, _TRACING = "folding", "unrolled", "tracing"
_LEAST_TRACING_SHARE, _LEAST_TRACING_PS = 0.6, 100 * 10**9
_LEAST_PASS_SHARE, _LEAST_FOLDING_SHARE = 0.4, 0.1
_LEAST_CONSTANT_BYTES = 16 << 20
_LEAST_REPEATS = 16  # of one line's work, in a program that was unrolled
_LEAST_REPEATED_SHARE = 0.5
_OUTSIDE_JIT = {
    **dict.fromkeys(
        ("jit_while", "jit_scan", "jit_cond"),
        "A loop or cond of lax outside jit is compiled anew for each new body function.",
    ),
    "jit__unnamed_function": "Outside jit, shard_map compiles each of its ops anew in every call.",
}
_FOLDING_REMEDY = (
    "Pass the large arrays that the function closes over as arguments, so that the compiler does "
    "not compute with them."
)
_UNROLLED_REMEDY = (
    "Write the Python loop around that line as lax.scan or lax.fori_loop, or as jax.vmap if its "
    "turns are independent, so that its body is compiled once."
)
_TRACING_REMEDY = (
    "A compilation cache does not save that. Write a Python loop there as lax.scan, lax.fori_loop "
    "or jax.vmap, or jit a block that repeats, so that it is traced once."
)


def compiling(profile: OpProfile) -> Iterator[Advice]:
    """Of the host that compiles longest, by function and reason."""
    merged, whole = profile.view.merged, recording(profile.view.merged)
    if whole is None or whole.compiling < _LEAST_SHARE * whole.length:
        return
    totals = [sum(each.duration for each in capture.host.compiles) for capture in merged.captures]
    capture = totals.index(max(totals))
    found, idle = windows(merged), idle_spans(merged, capture)
    if profile.view.selection.filters_steps:
        rows = selected_rows(profile.view)
        idle = idle.within(Spans(found.start[rows], found.stop[rows]).union())
    rows = basis_rows(profile.view)
    in_basis = idle.within(Spans(found.start[rows], found.stop[rows]).union())
    for kind, own in _groups(profile, capture):
        start = ints(each.compile.start for each in own) + host_offset(merged, capture)
        end = start + ints(each.compile.duration for each in own)
        lost, lost_in_basis = idle.overlap(start, end), in_basis.overlap(start, end)
        is_minor = kind == FIRST_CALL
        if lost.sum() < (_LEAST_FIRST_CALL_SHARE if is_minor else _LEAST_SHARE) * whole.length:
            continue
        recurs = kind not in (FIRST_CALL, BURST) and np.count_nonzero(lost_in_basis) > 1
        recurs &= 2 * lost_in_basis.sum() > lost.sum()
        saving = lost_in_basis.sum() / len(rows) if recurs else lost.sum()
        message, remedy, source = _words(profile, kind, own, capture)
        yield Advice(
            "compile",
            message,
            remedy,
            source=source,
            saving_us=saving / PS_PER_US,
            is_upper_bound=kind in (_UNROLLED, _FOLDING, _TRACING, FIRST_CALL, BURST),
            evidence={"compiles": len(own), "compile_us": float((end - start).sum()) / PS_PER_US},
            is_priced=True,
            is_once=not recurs,
            is_minor=is_minor,
        )


def _groups(profile: OpProfile, capture: int) -> Iterator[tuple[str, list[Explained]]]:
    merged, by_kind = profile.view.merged, defaultdict(list)
    every, manifest = explained(merged, capture), merged.captures[capture].manifest
    anew = {family(each.compile.program) for each in every if each.kind == ANEW}
    once, bursts = eager_debuts(merged, capture, profile.is_pytorch)
    for each in every:
        name = family(each.compile.program)
        if manifest and manifest.annotated and not each.compile.is_repeat and name not in anew:
            continue  # naming the layers compiled it, as a note says
        if name in anew:
            kind = ANEW
        elif each.compile.start in once:
            kind = BURST if each.compile.start in bursts else FIRST_CALL
        else:
            kind = _fault(profile, each) if each.kind == FIRST_CALL else each.kind
        by_kind[kind].append(each)
    yield from by_kind.items()


def _program(profile: OpProfile, each: Explained) -> Program | None:
    return programs_of(profile.view.merged).get(each.key) if each.key else None


def _fault(profile: OpProfile, each: Explained) -> str:
    """What makes a first compile slower than it need be, if anything is known to."""
    program = _program(profile, each)
    if _folding_share(each) or (program and _constant_bytes(program) >= _LEAST_CONSTANT_BYTES):
        return _FOLDING
    if profile.is_pytorch:
        return FIRST_CALL
    if program and _unrolled(program):
        return _UNROLLED
    least = max(_LEAST_TRACING_SHARE * each.compile.duration, _LEAST_TRACING_PS)
    return _TRACING if each.compile.trace >= least and each.compile.backend else FIRST_CALL


def _folding_share(each: Explained) -> float:
    """Of the compile, if folding is most of the passes. Its arrays slow the other phases too."""
    backend = each.compile.backend
    if not backend or "constant_folding" not in backend.slowest_pass.replace("-", "_"):
        return 0
    share = backend.pass_time / each.compile.duration
    is_most = backend.pass_time >= _LEAST_PASS_SHARE * (backend.optimize or each.compile.duration)
    return share if is_most and share >= _LEAST_FOLDING_SHARE else 0


def _constant_bytes(program: Program) -> int:
    return sum(op.shape.bytes for op in program.instructions() if op.opcode == "constant")


def _unrolled(program: Program) -> tuple[str, int] | None:
    """The line that most of the program repeats, and how often."""
    same = Counter(
        (op.frame_id, op.opcode, op.label.op_name.rpartition("/")[2])
        for op in program.instructions()
        if op.frame_id and op.opcode not in PASSIVE_OPCODES and op.opcode != "fusion"
    )
    repeated = {key: times for key, times in same.items() if times >= _LEAST_REPEATS}
    if not repeated or sum(repeated.values()) < _LEAST_REPEATED_SHARE * same.total():
        return None
    # Fusions copy cheap ops, so the commonest count is that of the loop, and not the largest.
    turns = Counter(sorted(repeated.values())).most_common(1)[0][0]
    frame = program.frames.users_frame(next(key[0] for key, n in repeated.items() if n == turns))
    return (frame.place, turns) if frame else None


def _words(
    profile: OpProfile, kind: str, own: list[Explained], capture: int
) -> tuple[str, str, str]:
    """The message, the remedy and the user's line."""
    merged = profile.view.merged
    offset, host = host_offset(merged, capture), merged.captures[capture].host
    by_name: Counter[str] = Counter()
    for each in own:
        by_name[family(each.compile.program) or "a program"] += each.compile.duration
    names = some([name for name, _ in by_name.most_common()], 2)
    longest = max(
        own, key=lambda each: (by_name[family(each.compile.program)], each.compile.duration)
    )
    program, seen = _program(profile, longest), longest.compile.reason
    name, traced = family(longest.compile.program), _longest_line(host.activity, longest.compile)
    called = caller_of(program).source if program else ""
    source = (seen and seen.source) or called or traced
    time = duration(by_name.total() / PS_PER_US)
    times = "once" if len(own) == 1 else f"{len(own):,} times"
    if kind == _FOLDING:
        if (share := _folding_share(longest)) or not program:
            why = f", {percent(share)} of it in the pass constant_folding"
        else:
            why = f". It holds {size_text(_constant_bytes(program))} of constants"
        return f"Compiling {names} takes {time}{why}.", _FOLDING_REMEDY, source
    if kind == _UNROLLED and program and (found := _unrolled(program)):
        message = f"Compiling {names} takes {time}. A loop is unrolled: it has {found[1]:,} copies of one line."
        return message, _UNROLLED_REMEDY, found[0]
    if kind == _TRACING:
        part = percent(longest.compile.trace / longest.compile.duration)
        tracer = ", which the Python tracer inflates" if host.traced_calls else ""
        message = f"Compiling {names} takes {time}, {part} of it to trace Python{tracer}."
        return message, _TRACING_REMEDY, traced or source
    if kind == BURST:
        steps, start = windows(merged), longest.compile.start + offset
        step = steps.number[np.searchsorted(steps.start, start, "right") - 1]
        message = (
            f"Step {step} compiles {count(len(own), 'small program')} ({names}) for {time}, as a "
            "first checkpoint save or evaluation does."
        )
        return message, compile_remedy(BURST, profile.is_pytorch), source
    last = next((each for each in reversed(own) if each.kind == kind), longest)
    is_eager = kind == SHAPES and program and not profile.is_pytorch and is_eager_op(program)
    remedy = compile_remedy("eager-shapes" if is_eager else kind, profile.is_pytorch, last.detail)
    names_are = f"{names} {'is' if len(by_name) == 1 else 'are'}"
    if kind == FIRST_CALL:
        first = "Its first call compiles" if len(by_name) == 1 else "First calls compile"
        return f"{first} {names}, for {time}.{_slowest_phase(longest)}", remedy, source
    if kind == ANEW and name in _OUTSIDE_JIT:
        remedy = "Put the function that calls it under jax.jit, once, outside your loop."
        return f"{names_are} compiled {times}, for {time}. {_OUTSIDE_JIT[name]}", remedy, source
    if kind == ANEW and not profile.is_pytorch:
        doubt = "" if seen and seen.kind == ANEW else ", or a static argument keeps changing"
        why = f"No shape changes: the function is jitted anew{doubt}."
        return f"{names_are} compiled {times}, for {time}. {why}", remedy, source
    more = "again" if len(own) == 1 else f"{len(own):,} more times"
    return f"{names_are} compiled {more}, for {time}, with {last.reason}.", remedy, source


def _longest_line(activity: Activity, own: Compile) -> str:
    """The user's line with most of the time in which it was traced."""
    cuts = activity.cuts.clip(own.start, own.start + max(own.trace, 1))
    times = weigh(activity.doing[1:-1], np.diff(cuts), len(activity.doings))
    by_line: Counter[str] = Counter()
    for doing, time in zip(activity.doings, times.tolist(), strict=True):
        by_line[doing.source] += time * bool(doing.source)
    return next((line for line, time in by_line.most_common(1) if time), "")


def _slowest_phase(each: Explained) -> str:
    own, backend = each.compile, each.compile.backend
    phases = {"tracing Python": own.trace, "lowering": own.lower}
    if backend:
        phases |= {"XLA's passes": backend.optimize, "generating code": backend.codegen}
    name = max(phases, key=phases.__getitem__)
    share = phases[name] / max(own.duration, 1)
    return f" Of the longest, {percent(share)} is {name}." if share >= _LEAST_PASS_SHARE else ""
