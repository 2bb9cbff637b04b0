"""Spreads the stacks that `record()` sampled over the host's time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from xtrace.base.arrays import Codes, Flags, Ints, group_rows, ints, sorted_distinct
from xtrace.base.intervals import Spans
from xtrace.base.wording import file_and_line
from xtrace.hlo.libraries import is_library
from xtrace.inputs.readers.observed import Frame, Observed
from xtrace.store.backends.host import Host
from xtrace.store.reduce.activity import Python

_ANONYMOUS = ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>", "<lambda>")
_LONGEST_STATEMENT = 8  # lines


def spread_samples(
    host: Host, cuts: Ints, settings: Sequence[Codes], dispatching: Spans
) -> tuple[Ints, Ints, list[Python]]:
    """More cuts, and for the piece after each a row of the list, or -1.

    A piece may be shorter than the time between two samples. It then takes the stack of the nearest
    sample in the same setting, which is the same place in another step. A piece whose setting has no
    sample tries the next of `settings`, which is coarser. The setting -1 is none.
    """
    assert host.observed is not None
    ticks, stack = _ticks(host.observed, host.driver_lines)
    if not len(ticks) or not len(cuts):
        return cuts, np.full(len(cuts), -1), []
    names, name_of_stack = _names(host.observed, stack, dispatching.holding(ticks) >= 0)
    name, piece = name_of_stack[stack], np.searchsorted(cuts, ticks, "right") - 1
    changes = (piece[1:] == piece[:-1]) & (name[1:] != name[:-1])
    halfway = (ticks[:-1] + np.diff(ticks) // 2)[changes]
    finer = sorted_distinct(np.concatenate([cuts, halfway, ticks[[0, -1]]]))
    coarse, found = np.searchsorted(cuts, finer, "right") - 1, np.full(len(finer), -1)
    middles = finer + np.diff(finer, append=finer[-1]) // 2
    for setting in reversed(settings):
        padded = np.append(setting, [len(cuts)])  # for what lies before the first cut
        alike = {int(padded[coarse[rows[0]]]): rows for rows in group_rows(padded[coarse])}
        alike.pop(-1, None)
        for rows in group_rows(padded[piece]):
            if (own := alike.get(int(padded[piece[rows[0]]]))) is not None:
                borders = ticks[rows][:-1] + np.diff(ticks[rows]) // 2
                found[own] = name[rows][np.searchsorted(borders, middles[own])]
    holder = np.searchsorted(finer, ticks, "right") - 1
    found[holder], found[-1] = name, -1
    return finer, found, names


def _ticks(observed: Observed, lines: list[int]) -> tuple[Ints, Ints]:
    """When the first of these threads that has samples was sampled, and its stack then."""
    samples = observed.samples
    for line in lines:
        if len(rows := np.flatnonzero(samples.thread == line)):
            holder = Spans(samples.start[rows], samples.end[rows]).holding(observed.ticks)
            return observed.ticks[holder >= 0], samples.stack[rows][holder[holder >= 0]]
    return ints(), ints()


def _names(observed: Observed, stack: Ints, is_launching: Flags) -> tuple[list[Python], Ints]:
    """A function goes by its most sampled line. The loop that launches keeps its lines apart."""
    counts = np.bincount(stack, minlength=len(observed.stacks))
    places = {
        row: _place([observed.frames[frame] for frame in observed.stacks[row]])
        for row in np.flatnonzero(counts).tolist()
    }
    loops = {
        frame[:2]
        for row in np.unique(stack[is_launching]).tolist()
        for frame in map(observed.frames.__getitem__, observed.stacks[row])
    }
    lines: Counter[Frame] = Counter()
    for row, (own, _) in places.items():
        if own:
            lines[own] += int(counts[row])
    usual = {frame[:2]: frame for frame, _ in reversed(lines.most_common())}
    rows: dict[Python, int] = {}
    name_of_stack = np.full(len(counts), -1)
    for row, (own, called) in places.items():
        shown = own if own is None or own[:2] in loops else usual[own[:2]]
        source = f"{shown.file}:{shown.line}" if shown else ""
        function = f"{shown.function} ({file_and_line(source)})" if shown else ""
        name_of_stack[row] = rows.setdefault(Python(function, source, _library(called)), len(rows))
    return list(rows), name_of_stack


def _place(frames: list[Frame]) -> tuple[Frame | None, Frame | None]:
    """The user's innermost function, and what it called in a library."""
    own = [
        row
        for row, frame in enumerate(frames)
        if not _is_foreign(frame.file) and not _is_generated(frame.file, frames[0].file)
    ]
    if not own:
        return None, frames[-1] if frames else None
    named = list(own)
    while len(named) > 1 and _is_part_of(frames[named[-1]], frames[named[-2]]):
        named.pop()
    called = (frame for frame in frames[own[-1] + 1 :] if "traceback_util" not in frame.file)
    return frames[named[-1]], next(called, None)


def _is_part_of(inner: Frame, outer: Frame) -> bool:
    """A lambda that was written elsewhere is a function of its own."""
    is_near = inner.file == outer.file and abs(inner.line - outer.line) <= _LONGEST_STATEMENT
    return inner.function.endswith(_ANONYMOUS) and is_near


def _is_generated(file: str, script: str) -> bool:
    """As a dataclass's methods are. Typed code, such as that of `python -c`, has no file either."""
    return file.startswith("<") and file != script and "input" not in file and file != "<stdin>"


def _is_foreign(file: str) -> bool:
    """A model may come from an installed package, but a loop that users can change does not."""
    return is_library(file) or "-packages/" in file.replace("\\", "/")


def _library(frame: Frame | None) -> str:
    if frame is None:
        return ""
    path = frame.file.replace("\\", "/")
    package = path.rpartition("-packages/")[2] if "-packages/" in path else file_and_line(path)
    return f"{frame.function} ({package})"
