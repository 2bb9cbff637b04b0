"""Every table, as small Arrow tables. Those with a row per event come a core at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from xtrace.analysis.events import IN_PARTS
from xtrace.base.arrow import batch_of, schema_of
from xtrace.base.rows import Rows
from xtrace.base.tables import TABLES
from xtrace.store.backends.model import Timeline
from xtrace.store.merge.each_core import each_core
from xtrace.store.merge.model import Core
from xtrace.trace import Trace, view_of


def each_part(
    trace: Trace, use: Callable[[str, Any], None], spell: Callable[[str], str] = str
) -> None:
    """Call `use` with a table's name and its next rows, whose text has been through `spell`."""

    def use_all(name: str, parts: Iterable[Rows]) -> None:
        schema = schema_of(TABLES[name].columns)
        for part in filter(len, parts):
            use(name, pa.Table.from_batches([batch_of(part, spell)]).cast(schema))

    def use_core(core: Core, timeline: Timeline) -> None:
        for name, parts in IN_PARTS.items():
            use_all(name, parts(view_of(trace), core, timeline))

    for name in TABLES:
        if name not in IN_PARTS:
            use_all(name, trace.rows(name).chunks())
    each_core(view_of(trace), use_core)
