"""What differs between the programs of two runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from xtrace.analysis.kernel_changes import retuned_kernels
from xtrace.analysis.program_pairs import RunPrograms, pairing
from xtrace.base.arrays import PS_PER_US
from xtrace.base.rows import Rows
from xtrace.base.tables import CHANGES
from xtrace.base.wording import count, some
from xtrace.hlo.differences.arguments import argument_changes, arguments_of
from xtrace.hlo.differences.change import (
    ADDED,
    ARGUMENT,
    DTYPE,
    PROGRAM,
    REMOVED,
    REPEATS,
    SHAPE,
    Change,
)
from xtrace.hlo.differences.programs import between
from xtrace.hlo.differences.variants import family
from xtrace.hlo.identity import NO_PROGRAM, ProgramKey
from xtrace.store.merge.view import View


class Found(NamedTuple):
    program: str
    in_steps: bool  # the program runs in the steps whose times are compared
    change: Change


class RunChanges:
    def __init__(self, old: View, new: View) -> None:
        self.old, self.new = RunPrograms(old), RunPrograms(new)
        self.all: list[Found] = []
        self.compared: list[str] = []
        self.is_rearranged = False
        self.weight = 0.0  # of all the work of the programs that differ
        # The programs that could not be compared, of each side.
        self.skipped: tuple[list[ProgramKey], list[ProgramKey]] = ([], [])
        if not self.without_programs:
            self._compare_all()
        self.all.sort(key=_importance)
        self.selected = [each for each in self.all if _is_selected(each.change, new)]

    def _compare_all(self) -> None:
        found = pairing(self.old, self.new)
        for was, now in found.pairs:
            self._compare([was], [now])
        for variant, main in found.old_variants:
            self._variant(REMOVED, (self.old, variant), (self.new, main))
        for variant, main in found.new_variants:
            self._variant(ADDED, (self.new, variant), (self.old, main))
        self._unpaired(found.old_alone, found.new_alone)
        for row, change in retuned_kernels(self.old.view, self.new.view):
            key = self.new.view.merged.ops.program[row]
            self.all.append(Found(family(key.name), key in self.new.in_steps, change))

    @property
    def without_programs(self) -> list[str]:
        """The sides on which no op belongs to a program, as in a capture of the host alone."""
        return [side for side, run in (("old", self.old), ("new", self.new)) if not run.keys]

    @property
    def skipped_share(self) -> float:
        """The share of op time whose programs are not compared, in the run where it is larger."""
        sides = zip((self.old, self.new), self.skipped, strict=True)
        return max(sum(run.share.get(key, 0) for key in (*keys, NO_PROGRAM)) for run, keys in sides)

    @property
    def is_one_sided(self) -> bool:
        """One run holds its main program, and the other does not."""
        was, now = (bool(run.keys) and run.keys[0] in run.hlo for run in (self.old, self.new))
        return was != now

    def table(self, times: Rows | None) -> Rows:
        """`times` is the diff of the same views."""
        by_module = {row["module"]: row for row in times.records()} if times else {}

        def time_of(each: Found, column: str) -> float:
            is_op = each.change.kind not in (ARGUMENT, PROGRAM)
            row = by_module.get(each.change.module) if is_op and each.in_steps else None
            return row[column] * PS_PER_US if row else math.nan

        records = (
            {
                **each.change._asdict(),
                **{text: getattr(each.change, text) or None for text in ("old", "new", "source")},
                "program": each.program,
                "argument": each.change.name or None,
                "delta": time_of(each, "delta_us"),
                "self_delta": time_of(each, "self_delta_us"),
            }
            for each in self.selected
        )
        return Rows.of_records(CHANGES, records)

    def _compare(self, old: Sequence[ProgramKey], new: Sequence[ProgramKey]) -> bool:
        """False if a program's HLO is missing."""
        if not (all(key in self.old.hlo for key in old) and all(k in self.new.hlo for k in new)):
            self.skipped[0].extend(old)
            self.skipped[1].extend(new)
            return False
        difference = between(
            [self.old.hlo[key] for key in old],
            [self.new.hlo[key] for key in new],
            (self.old.view.merged.names, self.new.view.merged.names),
        )
        name = some(list(dict.fromkeys(family(key.name) for key in new or old)), 2)
        changes = difference.changes
        if len(old) == len(new) == 1:
            changes = [*self._calls(old[0], new[0]), *changes]
        in_steps = bool(self.old.in_steps.intersection(old) or self.new.in_steps.intersection(new))
        self.all += [Found(name, in_steps, change) for change in changes]
        self.compared.append(name)
        self.is_rearranged |= difference.is_rearranged
        self.weight += difference.weight
        return True

    def _calls(self, old: ProgramKey, new: ProgramKey) -> list[Change]:
        was, now = self.old.calls_per_step(old), self.new.calls_per_step(new)
        if not was or not now or was == now:
            return []
        before, after = (f"{count(calls, 'call')} per step" for calls in (was, now))
        return [Change(REPEATS, PROGRAM, PROGRAM, before, after, old_runs=was)]

    def _variant(
        self,
        change: str,
        own: tuple[RunPrograms, ProgramKey],
        other: tuple[RunPrograms, ProgramKey],
    ) -> None:
        (run, key), (other_run, main) = own, other
        if key not in run.hlo or main not in other_run.hlo:
            self.skipped[run is self.new].append(key)
            return
        differing = argument_changes(arguments_of(other_run.hlo[main]), arguments_of(run.hlo[key]))
        forms = [f"{c.name} {c.new}" for c in differing if c.change in (SHAPE, DTYPE)]
        detail = some(forms, 2)
        self._whole(change, run, key, f"variant with {detail}" if forms else "variant", detail)

    def _unpaired(self, old: list[ProgramKey], new: list[ProgramKey]) -> None:
        """The programs in the steps count as one, since a function may be renamed or split."""
        was = [key for key in old if key in self.old.in_steps]
        now = [key for key in new if key in self.new.in_steps]
        if (was or now) and (not self._compare(was, now) or len(was) == len(now) == 1):
            old, new = ([key for key in keys if key not in (*was, *now)] for keys in (old, new))
        for change, run, keys in ((REMOVED, self.old, old), (ADDED, self.new, new)):
            for key in {family(key.name): key for key in keys}.values():
                self._whole(change, run, key, PROGRAM)

    def _whole(
        self, change: str, run: RunPrograms, key: ProgramKey, text: str, detail: str = ""
    ) -> None:
        old, new = ("", text) if change == ADDED else (text, "")
        whole = Change(change, PROGRAM, PROGRAM, old, new, detail=detail)
        self.all.append(Found(family(key.name), key in run.in_steps, whole))


def _importance(found: Found) -> tuple[bool, bool, bool, float]:
    change = found.change
    return change.kind != PROGRAM, change.kind != ARGUMENT, not found.in_steps, -change.weight


def _is_selected(change: Change, view: View) -> bool:
    return view.selection.has_module(change.module) and view.selection.has_phase(change.phase)
