"""The part of a diff that explains: what changed in the compiled programs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from xtrace.analysis.program_changes import Found, RunChanges
from xtrace.base.layers import any_layer, layers_label
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.tables import CHANGES
from xtrace.base.wording import count, natural_key, percent, some
from xtrace.hlo.differences.arguments import DONATED
from xtrace.hlo.differences.change import ARGUMENT, MOVED, PROGRAM, SETTING
from xtrace.hlo.differences.variants import family
from xtrace.hlo.naming.stack_paths import common_start
from xtrace.reports.comparison_blocks import Block, blocks_of, whole_lines
from xtrace.reports.comparison_lines import Line, Themes, lines_of
from xtrace.reports.document import (
    Document,
    Fact,
    Hint,
    Section,
    TextColumn,
    TextRow,
    TextTable,
    compose,
)
from xtrace.reports.report import (
    Report,
    facts_section,
)

SAME, REARRANGED, CHANGED, UNKNOWN = "same", "rearranged", "changed", "unknown"
PROGRAM_TITLE = "Changes of the program"
_MOST_BLOCKS = 6  # under the rows and after them
_MOST_BLOCKS_IN_JSON = 50
_MOST_ROWS_IN_JSON = 200
# Shares of the work of the programs that differ: to explain a time, and to be said without one.
_SLIGHT, _LARGE = 0.0001, 0.002
_LEAST_OF_LARGEST = 0.1
_MOST_SKIPPED_SHARE = 0.01  # of the op time, for the rest to be called the same
_MOST_OF_A_LINE = 0.9


@dataclass(frozen=True, repr=False)
class ProgramChanges(Report):
    verdict: str
    text: str  # the verdict in a sentence, with the largest change
    table: Rows = field(default_factory=lambda: Rows.of_records(CHANGES, []))
    programs: list[str] = field(default_factory=list)  # lines on whole programs
    arguments: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    under: dict[str, list[str]] = field(default_factory=dict)  # lines for the modules that moved
    others: list[Block] = field(default_factory=list)  # large, and under no module that moved
    same_ops: list[str] = field(default_factory=list)  # moved, in a program that changed elsewhere
    left_out: str = ""
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        found: RunChanges,
        times: Rows | None,
        rows: Sequence[Sequence[str]],
        show_all: bool,
        has_other_setup: bool = False,
    ) -> ProgramChanges:
        """`rows` has the modules of each row of times that is shown, in their order."""
        moved = [module for row in rows for module in row]
        of_ops = [each for each in found.selected if each.change.kind not in (ARGUMENT, PROGRAM)]
        themes = Themes(each.change for each in of_ops)
        blocks = blocks_of(of_ops, themes, show_all)
        near_top = _LEAST_OF_LARGEST * max((block.weight for block in blocks), default=0)
        said = blocks if show_all else _at_least(blocks, min(_SLIGHT * found.weight, near_top))
        under, rest = _placed(said, rows)
        large = _at_least(rest, min(_LARGE * found.weight, near_top))
        others = rest if show_all else large[: max(_MOST_BLOCKS - len(under), 1)]
        hidden = set(rest) - set(others)
        unsaid = len(of_ops) - sum(block.rows for block in said if block not in hidden)
        verdict, wholes = _verdict(found), whole_lines(found.selected, show_all)
        left_out = f"Not shown: {count(unsaid, 'smaller change')} of the program."
        return cls(
            verdict,
            _sentence(verdict, found, of_ops, themes, times is not None and not has_other_setup),
            found.table(times),
            wholes[PROGRAM],
            wholes[ARGUMENT],
            blocks,
            under,
            others,
            _untouched(found, moved) if verdict == CHANGED and not show_all else [],
            f"{left_out} --all shows them." if unsaid else "",
            list(_notes(found)),
        )

    @classmethod
    def of_baseline(cls) -> ProgramChanges:
        text = "A baseline holds no programs, so neither they nor the advice are compared."
        return cls(UNKNOWN, "", notes=[Note("programs-not-compared", text)])

    @property
    def facts(self) -> list[Fact]:
        said = " ".join(filter(None, (self.text, *(note.message for note in self.notes))))
        facts = [Fact("Code", said)]
        wholes = (("Calls", self.programs), ("Args", self.arguments))
        return facts + [Fact(label, "; ".join(lines)) for label, lines in wholes if lines]

    @property
    def same_ops_remark(self) -> str:
        if not self.same_ops:
            return ""
        arguments = "the arguments, " if self.arguments else ""
        return (
            f"The ops of {some(self.same_ops, 2)} are the same, so that time changed with "
            f"{arguments}the machine, the input or the ops nearby."
        )

    @property
    def explained(self) -> TextTable:
        rows = [TextRow([module], lines=lines) for module, lines in self.under.items()]
        rows += [TextRow([block.title], lines=block.lines) for block in self.others]
        return TextTable(rows, [TextColumn("module", "name", kept_start=0)], needs_heads=False)

    def document(self) -> Document:
        changes = Section("program", PROGRAM_TITLE, [self.explained, Hint(self.left_out)])
        return compose(facts_section(self.facts), changes)

    def record(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "message": self.text or None,
            "coded_notes": [note.record() for note in self.notes],
            "programs": self.programs,
            "arguments": self.arguments,
            "modules": [block.record() for block in self.blocks[:_MOST_BLOCKS_IN_JSON]],
            "modules_left_out": max(len(self.blocks) - _MOST_BLOCKS_IN_JSON, 0),
            "same_ops": self.same_ops,
            "changes": self.table.head(_MOST_ROWS_IN_JSON).records(),
            "changes_left_out": max(len(self.table) - _MOST_ROWS_IN_JSON, 0),
        }


def _placed(
    blocks: list[Block], rows: Sequence[Sequence[str]]
) -> tuple[dict[str, list[str]], list[Block]]:
    """Each block goes under the first of its modules that moved. Also gives those left over."""
    rank = {
        module: (at, within) for at, row in enumerate(rows) for within, module in enumerate(row)
    }
    under, rest = {}, []
    for block in blocks:
        shown = [module for module in block.modules if module in rank and not block.program]
        if shown:
            first = min(shown, key=rank.__getitem__)
            under[first] = list(block.lines)
            if not set(block.modules).issubset(rows[rank[first][0]]):
                under[first].append(f"likewise in all {len(block.modules):,} of {block.label}")
        else:
            rest.append(block)
    return under, rest


def _at_least(blocks: list[Block], weight: float) -> list[Block]:
    return [block for block in blocks if block.weight >= weight or block.is_notable]


def _untouched(found: RunChanges, moved: Sequence[str]) -> list[str]:
    """The modules of which it is certain that neither they nor their parts have changed."""
    in_steps = [each.change for each in found.all if each.in_steps]
    if found.skipped_share > _MOST_SKIPPED_SHARE or any(c.kind == PROGRAM for c in in_steps):
        return []
    changed = {change.module for change in in_steps if change.kind != ARGUMENT}
    changed |= {change.old for change in in_steps if change.change == MOVED}
    return [m for m in moved if not any(f"{other}/".startswith(f"{m}/") for other in changed)]


def _verdict(found: RunChanges) -> str:
    if found.all:
        return CHANGED
    if not found.compared or found.skipped_share > _MOST_SKIPPED_SHARE:
        return UNKNOWN
    return REARRANGED if found.is_rearranged else SAME


def _sentence(
    verdict: str, found: RunChanges, of_ops: list[Found], themes: Themes, has_no_other_cause: bool
) -> str:
    cause = (
        ", so any change in time comes from the machine or the input" if has_no_other_cause else ""
    )
    if verdict == UNKNOWN:
        return ""
    if verdict == SAME:
        return f"The program is the same{cause}."
    if verdict == REARRANGED:
        return "The ops are the same, but the compiler fused, laid out or tuned them differently."
    if not found.selected:
        return "The program changed, but only outside the filter."
    in_steps = [each.change for each in of_ops if each.in_steps]
    if lines := lines_of(in_steps or [each.change for each in of_ops], themes):
        # New communication or float64 is the cause, and the rest is what follows from it.
        least = _LEAST_OF_LARGEST * lines[0].weight
        main = next((each for each in lines if each.is_notable and each.weight >= least), lines[0])
        if (donation := _donation(found)) and all(c.opcode == "copy" for c in main.changes):
            return donation
        whose = "The program" if in_steps else "A program outside these steps"
        return f"{whose} changed most in {_where(main)}: {main.gist()}."
    if any(each.change.kind == ARGUMENT for each in found.selected):
        return "The arguments changed, and no op did."
    if found.skipped_share > _MOST_SKIPPED_SHARE or not found.compared:
        return "The runs do not call the same programs."
    if not found.is_rearranged and not any(each.in_steps for each in found.all):
        return f"The program of the steps is the same{cause}."
    return "What both runs call does the same work, but their calls differ."


def _donation(found: RunChanges) -> str:
    """The copies that come or go with it are only its consequence."""
    changes = (each.change for each in found.selected)
    donations = {c.new for c in changes if c.kind == ARGUMENT and c.change == SETTING}
    if len(donations) != 1:
        return ""
    return f"The program {'now' if DONATED in donations else 'no longer'} donates some arguments."


def _where(line: Line) -> str:
    """The modules that hold nearly all of a line's weight, in a few words."""
    weights: Counter[str] = Counter()
    members: dict[str, set[str]] = {}
    for change in line.changes:
        weights[any_layer(change.module)] += round(change.weight) + 1
        members.setdefault(any_layer(change.module), set()).add(change.module)
    groups, left = {}, _MOST_OF_A_LINE * weights.total()
    for name, weight in weights.most_common():
        if left > 0:
            groups[name] = members[name]
        left -= weight
    modules = [module for group in groups.values() for module in group]
    parent = "/".join(common_start(module.split("/") for module in modules))
    if parent and len(groups) > 1:
        return parent
    labels = [layers_label(sorted(group, key=natural_key)) for group in groups.values()]
    return " and ".join(labels) if len(labels) == 2 else some(labels, 2)


def _notes(found: RunChanges) -> Iterator[Note]:
    if found.without_programs:
        which = " or the ".join(found.without_programs)
        text = f"No selected op of the {which} run names a program, so programs are not compared."
        yield Note("programs-not-compared", text)
        return
    lacking = {
        side: [key for key in keys if key not in run.hlo]
        for side, run, keys in zip(
            ("old", "new"), (found.old, found.new), found.skipped, strict=True
        )
    }
    sides = [side for side, keys in lacking.items() if keys]
    if found.compared and not sides and found.skipped_share <= _MOST_SKIPPED_SHARE:
        return
    names = list(dict.fromkeys(family(key.name) for keys in lacking.values() for key in keys))
    whose = f"The {sides[0]} run does not hold" if len(sides) == 1 else "The runs do not hold"
    what = f"the program {some(names, 3)}" if names else "a program for all their ops"
    yield Note(
        "programs-not-compared",
        f"{whose} {what}, so the ops behind {percent(found.skipped_share)} of the op time are not "
        "compared. That needs an .xplane.pb with HLO, since JSON and lines of HLO text lack it.",
    )
