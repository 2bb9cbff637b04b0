"""The change of the mean step, as rows that add up to it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from xtrace.analysis.diff import ABSENT, ROUNDING, self_time
from xtrace.base.layers import any_layer, layers_label
from xtrace.base.wording import count, duration, natural_key
from xtrace.hlo.scopes import PHASES
from xtrace.hlo.scopes.model import OTHER
from xtrace.inputs.figures import Module, Modules, Series
from xtrace.reports.comparison_pair import Pair
from xtrace.reports.step_change import StepChange
from xtrace.reports.steps import cause_words
from xtrace.store.reduce.model import Cause

MODULE, REST, UNCHANGED = "module", "rest", "unchanged"
_LABELS = {
    "waiting": "Waiting for a later core",
    "compile": "Compiles",
    "idle": "Idle",
    "overlap": "Ops that run side by side",
    "filtered-out": "Ops outside the filter",
}
_MOST_MODULE_ROWS = 6
_MOST_CAUSES = 2
_LEAST_SHARE = 0.002  # of the longer time
_LEAST_OF_LARGEST = 0.03  # of the change of the first row
_LEAST_BY_CHANCE = 0.02  # of the longer time, for a row without a noise in a step within its own
_NOTABLE_SHARE = 0.2  # of the whole change, to be shown although it may be chance
_LAYER_SHARE = 0.75  # of a module's change, for one layer of a scan to be named
_ALIKE = 2  # a factor, between the changes of layers that share a row


class ChangeRow(NamedTuple):
    kind: str  # MODULE, REST or a key of _LABELS
    label: str
    old_us: float
    new_us: float
    modules: tuple[str, ...] = ()  # the largest change first
    status: str = ""  # of modules, as in the table `diff`
    phase: str = ""  # in which most of their change lies
    causes: tuple[tuple[str, float], ...] = ()  # of idle time, each with its change
    layer: int | None = None  # of a scan, if most of the change is in one

    @property
    def delta_us(self) -> float:
        return self.new_us - self.old_us

    @property
    def lines(self) -> list[str]:
        if self.layer is not None:
            return [f"mostly in layer {self.layer}"]
        return [f"{cause}: {duration(delta, signed=True)}" for cause, delta in self.causes]

    def record(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "label": self.label,
            "old_us": self.old_us,
            "new_us": self.new_us,
            "delta_us": self.delta_us,
            "modules": list(self.modules),
            "status": self.status or None,
            "phase": self.phase or None,
            "layer": self.layer,
            "causes": [{"cause": cause, "delta_us": delta} for cause, delta in self.causes],
        }


class ChangeRows(NamedTuple):
    rows: list[ChangeRow]  # the largest change first, and the rest last
    whole: ChangeRow
    left_out: str

    @classmethod
    def of(cls, pair: Pair, show_all: bool) -> ChangeRows:
        modules, parts = list(_module_rows(pair)), list(_part_rows(pair))
        whole = _sum(REST, _whole_label(pair), [*modules, *parts])
        if show_all:
            shown = [*modules, *(row for row in parts if row.old_us or row.new_us)]
        else:
            is_chance = not pair.is_per_step or StepChange.of(*pair.series).mean.is_noise
            shown = _noteworthy(modules, parts, whole, is_chance)
        kinds = {row.kind for row in shown}
        named = {module for row in shown for module in row.modules}
        hidden = [row for row in modules if row.label not in named]
        rest = _sum(
            REST, "Everything else", [*hidden, *(row for row in parts if row.kind not in kinds)]
        )
        has_rest = rest.old_us or rest.new_us
        return cls(
            [*_largest_first(shown), *([rest] if has_rest else [])], whole, _left_out(hidden)
        )

    @property
    def shown(self) -> list[ChangeRow]:
        return [row for row in self.rows if row.kind != REST]


def _whole_label(pair: Pair) -> str:
    if not pair.is_per_step:
        return "All ops"
    return "The mean step" if _has_periods(pair) else "The step's busy time"


def _has_periods(pair: Pair) -> bool:
    return all(own and own.step.idle_us is not None for own in pair.series)


def _module_rows(pair: Pair) -> Iterator[ChangeRow]:
    """Of each module's own ops, without the time in which they wait."""
    for row in pair.table.records():
        path, status = row["module"], row["status"]
        was, now = (side.times.get(path, ABSENT) for side in pair.modules)
        if not (self_time(was) or self_time(now)):
            continue
        old_us, new_us = _working(was), _working(now)
        if status not in ("added", "removed"):
            chance = max(row["self_noise_us"] or 0, ROUNDING * row["old_us"])
            is_noise = abs(row["self_delta_us"]) <= chance
            status = UNCHANGED if is_noise else "slower" if new_us > old_us else "faster"
        phase = max(PHASES, key=lambda p: (getattr(now, p) - getattr(was, p)) * (new_us - old_us))
        phase = "" if phase == OTHER or new_us == old_us else phase
        layer = None if status == UNCHANGED else _changed_layer(was, now)
        yield ChangeRow(MODULE, path, old_us, new_us, (path,), status, phase, layer=layer)


def _changed_layer(was: Module, now: Module) -> int | None:
    if len(was.layers) != len(now.layers):
        return None
    changes = [abs(new - old) for old, new in zip(was.layers, now.layers, strict=True)]
    is_one = len(changes) > 1 and max(changes) > _LAYER_SHARE * sum(changes)
    return changes.index(max(changes)) if is_one else None


def _working(module: Module) -> float:
    return self_time(module) - module.waiting - module.host_wait


def _part_rows(pair: Pair) -> Iterator[ChangeRow]:
    was, now = pair.series
    if not (pair.is_per_step and was and now):
        return
    before, after = _parts(was, pair.modules[0]), _parts(now, pair.modules[1])
    for kind, label in _LABELS.items():
        if kind not in ("idle", "compile") or _has_periods(pair):
            causes = _idle_causes(was, now) if kind == "idle" else ()
            yield ChangeRow(kind, label, before[kind], after[kind], causes=causes)


def _parts(series: Series, modules: Modules) -> dict[str, float]:
    """What the mean step consists of, beside the work of the selected modules."""
    step, selected = series.step, modules.times.values()
    busy = (step.compute_us or 0) + (step.communication_us or 0)
    compiling = sum(idle.time_us for idle in series.idle if idle.kind == "compile")
    parts = {
        "waiting": sum(module.waiting for module in selected),
        "compile": compiling,
        "idle": (step.idle_us or 0) - compiling,
        "overlap": busy - series.op_time_us,
        "filtered-out": series.op_time_us - sum(self_time(m) - m.host_wait for m in selected),
    }
    return {kind: time if abs(time) > ROUNDING * busy else 0.0 for kind, time in parts.items()}


def _idle_causes(old: Series, new: Series) -> tuple[tuple[str, float], ...]:
    changes: dict[str, float] = {}
    for sign, series in ((-1, old), (1, new)):
        for idle in (each for each in series.idle if each.kind != "compile"):
            words = cause_words(Cause(name=idle.cause, kind=idle.kind))
            changes[words] = changes.get(words, 0) + sign * idle.time_us
    least = _NOTABLE_SHARE * max(map(abs, changes.values()), default=0)
    large = sorted(
        (item for item in changes.items() if abs(item[1]) > least), key=lambda i: -abs(i[1])
    )
    return tuple(large[:_MOST_CAUSES])


def _alike(modules: list[ChangeRow]) -> Iterator[ChangeRow]:
    """Numbered layers that changed in the same way and about as much share a row."""
    groups: dict[tuple[str, str], list[list[ChangeRow]]] = {}
    for row in _largest_first(modules):
        own = groups.setdefault((any_layer(row.label), row.status), [])
        is_chance = row.status == UNCHANGED
        if own and (is_chance or abs(own[-1][0].delta_us) <= _ALIKE * abs(row.delta_us)):
            own[-1].append(row)
        else:
            own.append([row])
    for rows in (rows for own in groups.values() for rows in own):
        paths = tuple(row.label for row in rows)
        label = layers_label(sorted(paths, key=natural_key))
        yield _sum(MODULE, label, rows)._replace(
            modules=paths, status=rows[0].status, phase=rows[0].phase, layer=rows[0].layer
        )


def _noteworthy(
    modules: list[ChangeRow], parts: list[ChangeRow], whole: ChangeRow, is_chance: bool
) -> list[ChangeRow]:
    """`is_chance` says whether the change of the whole may be."""
    layers, longer = list(_alike(modules)), max(whole.old_us, whole.new_us)
    certain = [row for row in (*layers, *parts) if row.status != UNCHANGED]
    largest = max((abs(row.delta_us) for row in certain), default=0)
    least = max(_LEAST_SHARE * longer, _LEAST_OF_LARGEST * largest)
    notable = max(_NOTABLE_SHARE * abs(whole.delta_us), least)

    def is_shown(row: ChangeRow) -> bool:
        if row.status == UNCHANGED:
            return not is_chance and abs(row.delta_us) > notable
        if row.kind != MODULE and is_chance:
            return abs(row.delta_us) > max(least, _LEAST_BY_CHANCE * longer)
        return abs(row.delta_us) > least or row.status in ("added", "removed")

    return [
        *_largest_first(list(filter(is_shown, layers)))[:_MOST_MODULE_ROWS],
        *(
            row if abs(row.delta_us) > notable else row._replace(causes=())
            for row in filter(is_shown, parts)
        ),
    ]


def _sum(kind: str, label: str, rows: Sequence[ChangeRow]) -> ChangeRow:
    return ChangeRow(
        kind, label, math.fsum(r.old_us for r in rows), math.fsum(r.new_us for r in rows)
    )


def _largest_first(rows: list[ChangeRow]) -> list[ChangeRow]:
    return sorted(rows, key=lambda row: -abs(row.delta_us))


def _left_out(hidden: list[ChangeRow]) -> str:
    reasons = Counter(
        "within noise" if r.status == UNCHANGED else "with smaller changes" for r in hidden
    )
    parts = [f"{count(number, 'module')} {why}" for why, number in reasons.most_common()]
    return f"Not shown: {', '.join(parts)}. --all shows them." if parts else ""
