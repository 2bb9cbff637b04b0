"""Finds the ops inside GPU command buffers (CUDA graphs), whose kernels name only the buffer.

A buffer replays a stretch of the program's schedule. Its fusion kernels show which stretch, and
the kernels between them belong to the instructions between those fusions. A kernel for which
this leaves more than one answer gets none.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, compress, pairwise, takewhile

import numpy as np

from xtrace.base.arrays import MISSING, Codes, Ints, distinct, group_rows, ints
from xtrace.hlo import collectives
from xtrace.store.backends.model import Kernel
from xtrace.store.backends.ops import OpCatalog
from xtrace.store.backends.schedule import KernelSchedule, Launch, Position, Step

_COPY = re.compile("memcpy", re.IGNORECASE)
_MEMSET = re.compile("memset", re.IGNORECASE)  # clears the workspace of the next kernel
_SECOND_HALF = re.compile("splitKreduce")  # sums what the kernel before it computed


# A kernel's number in the list of all, and the name of its instruction.
_Matches = Iterator[tuple[int, str]]


def hidden_ops(
    catalog: OpCatalog, kernels: list[Kernel], variant: Codes, correlation: Ints
) -> dict[int, str]:
    """The instruction of each kernel that names none, where it is certain.

    `variant` and `correlation` give the kernel and the launch of each event, in time order.
    """
    found: dict[int, str] = {}
    programs = {kernel.program_id for kernel in kernels if not kernel.instruction} - {MISSING}
    program = ints(kernel.program_id for kernel in kernels)
    events = group_rows(program[variant]) if programs else []
    events_of = {int(program[variant[rows[0]]]): rows for rows in events}
    for numbers in group_rows(program) if programs else ():
        if (program_id := int(program[numbers[0]])) not in programs:
            continue
        own = {number: kernels[number] for number in numbers.tolist()}
        with catalog.lock:
            key = catalog.program(program_id, kernels[numbers[0]].program)
            if not (hlo := catalog.hlo_of(key)):
                continue
            schedule = KernelSchedule(hlo, (kernel.name for kernel in own.values()))
        rows = events_of.get(program_id, ints())
        found.update(_by_name(catalog, schedule, own))
        # A graph that was built during the capture names some of its ops itself.
        ordered = _by_order(schedule, own, variant[rows], correlation[rows])
        found.update((number, op) for number, op in ordered if not own[number].instruction)
    return found


def _by_name(catalog: OpCatalog, schedule: KernelSchedule, kernels: dict[int, Kernel]) -> _Matches:
    """A kernel's name is enough if all fusions that share it count for the same row."""
    answers: dict[str, str] = {}
    for number, kernel in kernels.items():
        if kernel.instruction:
            continue
        if kernel.name not in answers:
            fusions = schedule.fusions_of(kernel.name)
            ops = (catalog.from_hlo(kernel.program_id, kernel.program, op) for op in fusions)
            is_certain = len({(op.module, op.phase) for op in ops}) == 1
            answers[kernel.name] = schedule.namesake(kernel.name) if is_certain else ""
        if answers[kernel.name]:
            yield number, answers[kernel.name]


def _by_order(
    schedule: KernelSchedule, kernels: dict[int, Kernel], variant: Codes, correlation: Ints
) -> _Matches:
    # A thunk is what the host launches in one call: an instruction, or a graph by its id.
    numbers: dict[str | int, int] = {}
    thunk_of = np.zeros(max(kernels) + 1, np.int64)
    for number, kernel in kernels.items():
        key = kernel.instruction if kernel.node == MISSING else kernel.node >> 32
        thunk_of[number] = numbers.setdefault(key, len(numbers))
    thunks, thunk = list(numbers), thunk_of[variant]
    extents = {n: schedule.extent(key) for n, key in enumerate(thunks) if isinstance(key, str)}
    buffers = {}
    for rows in group_rows(thunk):
        if thunk[rows[0]] not in extents:
            # The capture may cut the first and the last launch.
            launches = [rows[own] for own in group_rows(correlation[rows])]
            launch = max(launches[1:-1] or launches, key=len)
            members = {n: kernels[n] for n in variant[launch].tolist()}
            if len(members) == len(launch):
                is_whole = launch[0] > 0, launch[-1] < len(thunk) - 1
                buffers[int(thunk[rows[0]])] = _Buffer(schedule, members, *is_whole)
    launched = thunk[np.argsort(correlation, kind="stable")]
    _, first = distinct(launched[:-1], launched[1:])
    pairs = zip(launched[first].tolist(), launched[first + 1].tolist(), strict=True)
    outside = {key for key in thunks if isinstance(key, str)}
    for number, place in _placed(buffers, extents, set(pairs)):
        yield from buffers[number].match(place, outside)


def _placed(
    buffers: dict[int, _Buffer],
    extents: dict[int, tuple[Position, Position] | None],
    pairs: set[tuple[int, int]],
) -> Iterator[tuple[int, Position]]:
    """Where each buffer starts. One that fits several layers adjoins what was launched beside it."""
    before, after = defaultdict(list), defaultdict(list)
    for earlier, later in pairs:
        before[later].append(earlier)
        after[earlier].append(later)
    starts = {number: extent[0] for number, extent in extents.items() if extent}
    ends = {number: extent[1] for number, extent in extents.items() if extent}
    unplaced, pending = dict(buffers), list(buffers)
    while pending:
        number = pending.pop()
        if not (buffer := unplaced.get(number)):
            continue
        fits = buffer.fits
        if len(fits) > 1:
            follows = {ends.get(other) for other in before[number] if buffer.has_start}
            precedes = {starts.get(other) for other in after[number] if buffer.has_end}
            fits = [(start, end) for start, end in fits if start in follows or end in precedes]
        if len(fits) == 1:
            del unplaced[number]
            if buffer.has_start:
                starts[number] = fits[0][0]
            if buffer.has_end:
                ends[number] = fits[0][1]
            pending += before[number] + after[number]
            yield number, fits[0][0]


class _Buffer:
    def __init__(
        self, schedule: KernelSchedule, kernels: dict[int, Kernel], has_start: bool, has_end: bool
    ) -> None:
        """`kernels` are those of one launch, in time order, whose ends may be cut off."""
        self._schedule, self._kernels = schedule, kernels
        self.has_start, self.has_end = has_start, has_end
        in_time: list[int] = []
        self._between: list[list[int]] = [[]]
        for number, kernel in kernels.items():
            if schedule.family(kernel.name):
                in_time.append(number)
                self._between.append([])
            elif not collectives.from_kernel(kernel.name):
                self._between[-1].append(number)
        # Branches of a graph may overtake each other, but its nodes are numbered in order.
        self._fusions = sorted(in_time, key=lambda number: kernels[number].node)
        self._is_in_order = self._fusions == in_time
        families = "".join(schedule.family(kernels[number].name) for number in self._fusions)
        self.fits = [
            (start, start._replace(fusions=start.fusions + len(families)))
            for start in (schedule.find(families) if families else ())
        ]

    def match(self, start: Position, outside: set[str]) -> _Matches:
        """`outside` names the instructions that ran outside any buffer."""
        fusions, between = self._schedule.stretch(start, len(self._fusions))
        yield from zip(self._fusions, fusions, strict=True)
        if not self._is_in_order:
            return

        def may_be_inside(step: Step) -> bool:
            return step.op not in outside and step.launch not in (Launch.BESIDE, Launch.CONTROL)

        between[0] = [*takewhile(may_be_inside, between[0][::-1])][::-1]
        between[-1] = [*takewhile(may_be_inside, between[-1])]
        is_serial = all(step.launch is not Launch.BESIDE for steps in between for step in steps)
        for numbers, steps in zip(self._between, between, strict=True):
            copies = [number for number in numbers if _COPY.match(self._kernels[number].name)]
            yield from self._copies(copies, [s.op for s in steps if s.launch is Launch.COPY])
            calls = [s for s in steps if s.launch not in (Launch.COPY, Launch.BESIDE)]
            yield from self._calls([n for n in numbers if n not in copies], calls, is_serial)

    def _copies(self, numbers: list[int], ops: list[str]) -> _Matches:
        nodes = [self._kernels[number].node for number in numbers]
        if len(numbers) == len(ops) and nodes == sorted(nodes):
            yield from zip(numbers, ops, strict=True)

    def _calls(self, numbers: list[int], calls: list[Step], is_serial: bool) -> _Matches:
        groups = self._with_helpers(numbers)
        if len(calls) == 1 and is_serial and calls[0].launch is not Launch.CONTROL:
            yield from ((number, calls[0].op) for number in numbers)
            return
        if any(call.launch not in (Launch.CUBLAS, Launch.CUDNN) for call in calls):
            return
        is_cudnn = ["cudnn" in self._kernels[main].name for main, _ in groups]
        if len(groups) > len(calls) and is_serial:
            # Only cuDNN takes several kernels for one call, and those say so in their names.
            starts = [not (own and last) for last, own in pairwise([False, *is_cudnn])]
            if [*compress(is_cudnn, starts)] == [call.launch is Launch.CUDNN for call in calls]:
                calls = [calls[started - 1] for started in accumulate(starts)]
        if len(groups) == len(calls) and all(
            call.launch is Launch.CUDNN for call in compress(calls, is_cudnn)
        ):
            for (main, helpers), call in zip(groups, calls, strict=True):
                yield from ((number, call.op) for number in (main, *helpers))

    def _with_helpers(self, numbers: list[int]) -> list[tuple[int, list[int]]]:
        groups: list[tuple[int, list[int]]] = []
        waiting: list[int] = []
        for number in numbers:
            name = self._kernels[number].name
            if groups and _SECOND_HALF.search(name):
                groups[-1][1].append(number)
            elif _MEMSET.match(name):
                waiting.append(number)
            else:
                groups.append((number, waiting))
                waiting = []
        return groups
