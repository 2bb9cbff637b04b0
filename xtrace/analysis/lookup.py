"""Finds the op that a user names, or says which ones they may mean."""

from __future__ import annotations

import difflib

import numpy as np

from xtrace.analysis.ops import time_by
from xtrace.base.arrays import PS_PER_US, Flags
from xtrace.base.errors import XtraceError
from xtrace.base.wording import clipped, duration, some
from xtrace.hlo.from_text import TextInstruction
from xtrace.hlo.identity import ProgramKey
from xtrace.hlo.instruction import Instruction
from xtrace.store.merge.programs import programs_of
from xtrace.store.merge.view import View

_MOST_CANDIDATES = 8
_MOST_COMPARED = 5000  # of the heaviest ops; likeness is slow to work out
_LONGEST_NAME = 100


def program_with(view: View, name: str, wanted: str | None) -> ProgramKey:
    """The one program that has an op of this name, or else any instruction of this name."""
    known = view.merged.ops
    selection = view.selection.narrowed(None, None, None, None, wanted, None)
    keys = [key for key in known.program.values if selection.has_program(key)]
    if not keys:
        labels = some([key.label for key in known.program.values], _MOST_CANDIDATES)
        instead = f"Its programs are {labels}." if labels else "No op ran on a device."
        what = f"has {selection.describe()}" if labels else "can be opened"
        raise XtraceError(f"{_run(view)}: no op {what}. {instead}")
    in_programs = known.program.where(set(keys).__contains__)
    is_called = known.op.equals(name) & in_programs
    found = (
        _programs(view, is_called & view.is_listed)
        or _programs(view, is_called)
        or [key for key in keys if instruction_called(view, key, name)]
    )
    if len(found) > 1:
        raise _ambiguous(view, name, found, is_called)
    if not found:
        raise _unknown(view, name, in_programs)
    return found[0]


def series_with(view: View, key: ProgramKey, name: str) -> View:
    """The view on the basis of the first series that runs the op, since others give it no time."""
    known = view.merged.ops
    is_called = known.program.equals(key) & known.op.equals(name)
    running = (own for own in view.by_series.values() if (own.op_time[is_called] > 0).any())
    return next((own for own in running if own.basis.is_per_step), view)


def instruction_called(view: View, key: ProgramKey, name: str) -> Instruction | None:
    """Without the program, also an operand that an op's text only mentions."""
    programs = programs_of(view.merged)
    if (found := programs.instruction(key, name)) or key in programs:
        return found
    operands = (operand for user in users_by_text(view, key, name) for operand in user.operands)
    return next((operand for operand in operands if operand.name == name), None)


def users_by_text(view: View, key: ProgramKey, name: str) -> list[Instruction]:
    """The ops that ran and whose line of HLO has this operand."""
    known, programs = view.merged.ops, programs_of(view.merged)
    names = known.op.take(np.flatnonzero(known.program.equals(key))).values
    return [
        user
        for user in (programs.instruction(key, op) for op in names)
        if isinstance(user, TextInstruction)
        and name in user.text()
        and any(operand.name == name for operand in user.operands)
    ]


def _run(view: View) -> str:
    return view.merged.run or view.merged.captures[0].blob.name


def _programs(view: View, among: Flags) -> list[ProgramKey]:
    return list(view.merged.ops.program.take(np.flatnonzero(among)).values)


def _ambiguous(view: View, name: str, keys: list[ProgramKey], is_called: Flags) -> XtraceError:
    times = time_by(view, view.merged.ops.program, view.times.self_time, is_called)
    candidates = [
        f"{key.label} with {duration(times[key] / PS_PER_US)}" if times[key] else key.label
        for key in sorted(keys, key=lambda key: -times[key])
    ]
    return XtraceError(
        f"{_run(view)}: {name} is in {len(keys)} programs: {some(candidates, _MOST_CANDIDATES)}. "
        "Choose one with --program."
    )


def _unknown(view: View, name: str, among: Flags) -> XtraceError:
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(-view.times.self_time[rows], kind="stable")]
    names = list(dict.fromkeys(view.merged.ops.op.take(rows).tolist()))
    alike = _alike(name[:_LONGEST_NAME], names)
    lead = "The heaviest are" if view.merged.cores else "The first are"
    shown = [clipped(op, _LONGEST_NAME) for op in (alike or names)[:_MOST_CANDIDATES]]
    return XtraceError(
        f"{_run(view)}: there is no op {clipped(name, _LONGEST_NAME)!r}. "
        f"{'Similar names are' if alike else lead} {', '.join(shown)}. "
        "`xtrace table ops` lists them all."
    )


def _alike(name: str, names: list[str]) -> list[str]:
    holding = [op for op in names if name.lower() in op.lower()]
    short = [op for op in names[:_MOST_COMPARED] if len(op) <= _LONGEST_NAME]
    return holding or difflib.get_close_matches(name, short, _MOST_CANDIDATES)
