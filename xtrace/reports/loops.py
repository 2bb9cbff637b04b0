"""The long loops of a summary, and the layers of a scan in its tree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xtrace.analysis.loops import Place, find_loops, layer_times, loops, on_basis, time_of
from xtrace.base.arrays import PS_PER_US, Floats
from xtrace.base.rows import Rows
from xtrace.base.wording import clipped, duration, path_label
from xtrace.hlo.scopes import UNSCOPED
from xtrace.reports.document import Fact
from xtrace.reports.folding import Node, standing_out, walk
from xtrace.store.merge.view import View

_LEAST_LOOP_SHARE = 0.2  # of the op time
_MOST_LOOPS = 2
_LONGEST_NAME = 28
_LEAST_SCANNED_SHARE = 0.8  # of a module's time, for it to be a layer
_LEAST_LAYERS_TO_COMPARE = 3
_ByPhase = dict[str, Floats]  # each has a time for every layer


class ByTurn(NamedTuple):
    noun: str  # "layer" or "turn"
    loop: str  # its name, unless both passes of a scan are summed
    times_us: list[float]


def by_turn(view: View) -> ByTurn | None:
    """The selected ops in the layers of the heaviest scan, or else in the turns of a loop."""
    found = [("layer", "", times) for times in layer_times(view).values()]
    found = found or [
        ("turn", loop.op, on_basis(view, loop)) for loop in find_loops(view) if loop.is_listed
    ]
    noun, loop, by_place = max(found, key=lambda each: time_of(each[2]), default=("", "", {}))
    if time_of(by_place) <= _LEAST_LOOP_SHARE * view.op_time.sum():
        return None
    sums = np.zeros(max(map(len, by_place.values())))
    for times in by_place.values():
        sums[: len(times)] += times / PS_PER_US
    return ByTurn(noun, loop, sums.tolist())


def long_loops(view: View) -> Rows:
    """Outermost ones that are no scans over layers, which the tree shows."""
    table = loops(view)
    time = table["per_step_us"] if view.basis.is_per_step else table["total_us"] / view.divisor
    is_long = time >= _LEAST_LOOP_SHARE * view.all_op_time / PS_PER_US
    is_kept = is_long & ~table["over_layers"] & ~np.isnan(table["before_us"])
    return table.take(np.flatnonzero(is_kept)[:_MOST_LOOPS])


def loop_facts(table: Rows) -> Iterator[Fact]:
    for loop in table.records():
        fewest, most = loop["fewest_turns"], loop["most_turns"]
        turns = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
        level = path_label(loop["module"]).rpartition("/")[2]
        name = clipped(loop["op"] if level == UNSCOPED else level, _LONGEST_NAME)
        each = f"{turns} turns of {duration(loop['turn_us'])} in {name}"
        yield Fact("Loop", f"{duration(loop['before_us'])} before it, then {each}")


def with_layers(view: View, roots: list[Node]) -> list[Node]:
    """Each scanned layer becomes a row of siblings, and one that stands out a row of its own."""
    for (module, count), times in layer_times(view).items():
        roots = _scanned(roots, module, count, _with_submodules(times))
    return roots


def _with_submodules(times: dict[Place, Floats]) -> dict[str, _ByPhase]:
    found: dict[str, _ByPhase] = defaultdict(dict)
    for (path, phase), own in times.items():
        while path:
            found[path][phase] = found[path].get(phase, 0) + own / PS_PER_US
            path = path.rpartition("/")[0]
    return dict(found)


def _scanned(nodes: list[Node], module: str, count: int, times: dict[str, _ByPhase]) -> list[Node]:
    """`module` is that of the loop. A layer is the module below it, or else the module itself."""
    found = []
    for node in nodes:
        if node.path not in times or node.path == UNSCOPED or node.members:
            found.append(node)
            continue
        inner = [child for child in node.children if child.path in times]
        is_above = module.startswith(f"{node.path}/") or (module == node.path and len(inner) == 1)
        if is_above or _total(times[node.path]).sum() < _LEAST_SCANNED_SHARE * node.total:
            found.append(replace(node, children=_scanned(node.children, module, count, times)))
        else:
            found += _layers(node, count, times)
    return sorted(found, key=lambda node: -node.share)


def _layers(node: Node, count: int, times: dict[str, _ByPhase]) -> list[Node]:
    total = _total(times[node.path]).tolist()
    alone = standing_out(total) if count >= _LEAST_LAYERS_TO_COMPARE else []
    alike = [layer for layer in range(count) if layer not in alone]
    rest = _part(node, times, alone, is_rest=True)
    rest.members = [Node(f"layer {n}", node.path, total[n], 0, 0, {}) for n in alike]
    others = [replace(_part(node, times, [n]), name=f"{node.name}[{n}]") for n in alone]
    for part in walk([rest] if alone else []):
        part.layers = alike
    return [rest, *others]


def _part(node: Node, times: dict[str, _ByPhase], layers: list[int], is_rest: bool = False) -> Node:
    """A module in these layers, or else in all but these."""
    own = times.get(node.path, {})
    parts = {phase: float(own[phase][layers].sum()) if phase in own else 0 for phase in node.parts}
    if is_rest:
        parts = {phase: max(node.parts[phase] - time, 0) for phase, time in parts.items()}
    children = [_part(child, times, layers, is_rest) for child in node.children]
    total = sum(parts.values())
    scale = total / node.total if node.total else 0
    return replace(
        node,
        total=total,
        own=max(total - sum(child.total for child in children), 0),
        share=node.share * scale,
        parts=parts,
        children=sorted((child for child in children if child.total), key=lambda c: -c.share),
        work=None if node.work is None else node.work * scale,
        layers=None if is_rest else layers,
    )


def _total(by_phase: _ByPhase) -> Floats:
    total: Floats = np.sum(list(by_phase.values()), axis=0)
    return total
