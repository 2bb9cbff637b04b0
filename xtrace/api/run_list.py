"""The runs under some paths as they are now, for a front end that stays open."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from xtrace.base.errors import UnreadableError
from xtrace.inputs import readers
from xtrace.inputs.discovery import places
from xtrace.inputs.discovery.survey import Survey, survey
from xtrace.inputs.readers.glance import is_cut_off
from xtrace.inputs.sources.blob import Blob
from xtrace.inputs.sources.listing import Source
from xtrace.store.reading import reduce_all
from xtrace.store.runs.choice import list_runs
from xtrace.store.workers import Workers


class ListedRun(NamedTuple):
    name: str
    files: Hashable  # which changes when they do
    is_damaged: bool = False  # as far as can be told without reading events
    lacks: UnreadableError | None = None  # for a run's folder without a capture


class RunList:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._names: dict[Hashable, list[str]] = {}  # telling runs apart can take their events
        self._is_damaged = cache(_is_damaged)

    def read(self, looks_for_damage: bool) -> list[ListedRun]:
        """The newest first. Looking for damage opens every local file once."""
        found, reduce = survey(self._sources), partial(reduce_all, workers=Workers())
        dated: list[tuple[float, ListedRun]] = []
        for group in reversed(found.groups):
            blobs = [capture.blobs[0] for capture in group.captures]
            files = group.name, *((blob.name, blob.size, blob.modified) for blob in blobs)
            if files not in self._names:
                self._names[files] = list_runs(replace(found, groups=[group]), reduce)
            names, is_damaged = self._names[files], False
            if looks_for_damage and len(names) == 1 and not group.is_dump:
                is_damaged = bool(group.problems) or any(map(self._is_damaged, blobs))
            dated += [(group.folders[0].time, ListedRun(n, files, is_damaged)) for n in names]
        for folder, error in _without_captures(found).items():
            name, time = posixpath.basename(folder), _time_of(folder)
            if any(run.name == name for _, run in dated):
                name = folder
            newer = sum(other > time for other, _ in dated)
            dated.insert(newer, (time, ListedRun(name, (), lacks=error)))
        return [run for _, run in dated]


def _without_captures(found: Survey) -> dict[str, UnreadableError]:
    used = {folder.path for group in found.groups for folder in group.folders}
    return {
        folder: error
        for error in found.passed_over
        for folder in (error.name, error.folder)
        if places.is_profile_folder(folder) and folder not in used and folder not in found.links
    }


def _time_of(folder: str) -> float:
    return places.stamp(folder) or (os.path.getmtime(folder) if os.path.isdir(folder) else 0)


def _is_damaged(blob: Blob) -> bool:
    if blob.archive or not blob.is_local_file:
        return not blob.size
    try:
        return readers.format_of(blob) == "xplane" and is_cut_off(blob)
    except (UnreadableError, OSError):
        return True
