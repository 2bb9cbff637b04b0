"""The tables of the summary: the kinds of step, the budget and the module tree."""

from __future__ import annotations

from collections.abc import Sequence

from xtrace.analysis.serving import Bucket
from xtrace.analysis.split import Split
from xtrace.base.rows import Rows
from xtrace.base.wording import duration, percent
from xtrace.reports.budget import Item
from xtrace.reports.document import Hint, Section, TextColumn, TextRow, TextTable, Tone
from xtrace.reports.heading import TimeBasis
from xtrace.reports.tree import Tree, spread
from xtrace.reports.utilization import Limit

_SERIES_COLUMNS = (
    TextColumn("series", "name", kept_start=1),
    TextColumn("steps"),
    *(TextColumn(head, width=9) for head in ("median", "p99", "device", "gap")),
    TextColumn("share", width=6),
)
_BUCKET_COLUMNS = (
    TextColumn("shapes", "name", kept_start=0.3),
    TextColumn("launches"),
    TextColumn("median", width=9),
    TextColumn("p99", width=9),
)
BUDGET_COLUMNS = (
    TextColumn("share", width=5),
    TextColumn("time", width=9),
    TextColumn("part", "prose"),
)
_TREE_COLUMNS = (
    TextColumn("module", "name", 34, kept_start=0.45),
    TextColumn("time", width=9),
    TextColumn("share", width=7),
    TextColumn("", "bar"),
)
_PHASE_HEADS = {"forward": "fwd", "backward": "bwd", "recompute": "remat"}


def series_section(series: Rows, basis: TimeBasis) -> Section | None:
    """None unless the run has several kinds of step."""
    if len(series) < 2:
        return None
    rows, has_tokens = [], bool((series["tokens_per_s"] > 0).any())
    for row in series.records():
        times = (duration(row[time]) for time in ("p50_us", "p99_us", "busy_us", "gap_us"))
        cells = [row["series"], f"{row['count']:,}", *times, percent(row["share"])]
        cells += [rate_text(row["tokens_per_s"])] * has_tokens
        rows.append(TextRow(cells, subject=row["series"]))
    columns = [*_SERIES_COLUMNS, *[TextColumn("tokens/s", width=9)] * has_tokens]
    options = (
        f"The other figures are for {basis.series}. {option} shows another kind of step."
        for option in ("--series NAME", "select(series=)")
    )
    return Section("series", "Series", [TextTable(rows, columns), Hint(*options)])


def rate_text(per_s: float | None) -> str:
    return "" if per_s is None else f"{per_s:,.0f}" if per_s >= 100 else f"{per_s:.3g}"


def buckets_section(buckets: Sequence[Bucket]) -> Section:
    rows = []
    for bucket in buckets:
        name = f"{bucket.series}: {bucket.shapes or bucket.program}"
        times = duration(bucket.p50_us), duration(bucket.p99_us)
        rows.append(TextRow([name, f"{bucket.launches:,}", *times], subject=bucket.series))
    return Section("buckets", "Device time by shape", [TextTable(rows, _BUCKET_COLUMNS)])


def budget_section(items: Sequence[Item], split: Split) -> Section:
    rows = [TextRow([percent(item.share), duration(item.time_us), item.text]) for item in items]
    table = TextTable(rows, BUDGET_COLUMNS, needs_heads=False)
    return Section("budget", f"Where {split.whole} goes", [table])


def tree_section(tree: Tree, limits: Sequence[Limit], basis: TimeBasis) -> Section:
    """`limits` has one for each row."""
    phases, has_limits = tree.phases, any(limit.resource for limit in limits)
    columns = [
        *_TREE_COLUMNS,
        *(TextColumn(_PHASE_HEADS[p], width=6, tone="aside") for p in phases),
    ]
    if has_limits:
        columns.append(TextColumn("of peak ", width=11))
    rows = []
    for row, limit in zip(tree.rows, limits, strict=True):
        node = row.node
        cells: list[str | float] = [row.label, duration(node.total), percent(node.share, 1)]
        cells.append(node.share)
        cells += (percent(t / node.total) if (t := node.parts.get(p)) else "" for p in phases)
        if has_limits:
            cells.append(limit.text)
        tone: Tone = "" if node.modules else "aside"
        rows.append(TextRow(cells, row.is_last, tone, spread(node), subject=node.path))
    is_partial = any(limit.is_partial for limit in limits)
    hints = Hint("* Counts only the ops whose cost is known." * is_partial), Hint(tree.left_out)
    return Section("modules", basis.title, [TextTable(rows, columns), *hints])
