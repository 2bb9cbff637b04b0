"""One loaded run, with what was last worked out of it."""

from __future__ import annotations

from functools import lru_cache

from xtrace import Trace
from xtrace.api.timelines import Focus, Timelines
from xtrace.base.filters import Filters
from xtrace.base.module_filter import ModuleFilter, subtree_pattern
from xtrace.reports import Summary

_KEPT_SELECTIONS = 32


class Run:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.timelines = Timelines(trace, keeps_events=True)
        self.select = lru_cache(_KEPT_SELECTIONS)(self._select)
        self.summary = lru_cache(_KEPT_SELECTIONS)(self._summary)
        self.focus = lru_cache(_KEPT_SELECTIONS)(self._focus)

    @property
    def has_times(self) -> bool:
        return not self.summary(Filters()).capture.holdings

    def within(self, filters: Filters, module: str) -> Trace:
        """One module with its submodules, under the filters."""
        return self.select(filters, module) if module else self.select(filters)

    def narrowed(self, filters: Filters, text: str) -> str:
        """The module filter that passes what the present one and this one both do."""
        if not filters.module:
            return text
        paths = self.trace.breakdown().paths
        return ModuleFilter.of(filters.module, paths).within(ModuleFilter.of(text, paths), paths)

    def link_to(self, filters: Filters, module: str) -> dict[str, str]:
        """A name that stands for several modules, such as `block_*/mlp`, becomes the filter."""
        if "*" in module and not self.trace.breakdown().knows(module):
            return {"view": "modules", "node": "", "module": self.narrowed(filters, module)}
        return {"view": "modules", "node": module}

    def _select(self, filters: Filters, module: str = "") -> Trace:
        if module:
            return self.select(filters).select(module=subtree_pattern(module))
        if not filters:
            return self.trace
        if filters.step or filters.series:
            self.timelines.read_events()
        return self.trace.select(**filters.arguments())

    def _summary(self, filters: Filters) -> Summary:
        return self.select(filters).summary()

    def _focus(self, filters: Filters, text: str) -> Focus:
        return self.timelines.focus(self.select(filters), text)
