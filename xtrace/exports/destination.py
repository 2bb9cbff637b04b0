"""Where an export goes: built aside, and moved into place whole."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from xtrace.base.errors import XtraceError

INDEX = "xtrace-export.json"  # in every exported folder
# XProf derives these from the captures beside them, and would show them for the new ones.
_VIEWER_CACHE = re.compile(
    r"(\.(hlo_proto\.pb|op_stats(_v\d+)?\.pb|SSTABLE)|/cache_version\.txt|/\.cached_tools\.json)$"
)


class Destination:
    def __init__(self, out: str | os.PathLike[str], is_folder: bool, force: bool) -> None:
        self.name = os.fspath(out)
        self._is_folder, self._force = is_folder, force
        if not self.name or "\0" in self.name or re.match(r"\w{2,}://", self.name):
            raise XtraceError(f"{self.name!r} is not a local path. Export to one, then copy it.")
        if self.name == "-":
            raise XtraceError(
                "Only the command's perfetto, html and baseline exports can go to standard output (-). "
                "Give a path."
            )
        self.given = Path(os.path.expanduser(self.name))
        self._path = Path(os.path.realpath(os.path.expanduser(self.name)))

    def check(self) -> None:
        from xtrace.exports.inputs import is_profiler_data

        with self._writing():
            path = self._path
            if not path.exists():
                return
            wanted = "folder" if self._is_folder else "file"
            if not (path.is_dir() if self._is_folder else path.is_file()):
                raise self._refusal(f"this export is a {wanted}, and something else is there")
            if path == Path.cwd():
                raise self._refusal("it is the current folder, which an export would replace")
            if self._is_folder and not any(path.iterdir()):
                return
            if self._is_folder and (foreign := _first_foreign_file(path)):
                raise self._refusal(f"it holds {foreign}, which xtrace did not export", kept=True)
            if not self._is_folder and is_profiler_data(path):
                raise self._refusal("that would replace the input, or another capture")
            if not self._force:
                raise XtraceError(f"{self.name}: it exists already. Use --force to replace it.")

    def spare(self, inputs: Iterable[str]) -> None:
        """An earlier export can be among the inputs of this one."""
        for path in inputs if self._path.exists() else ():
            if Path(os.path.realpath(path)).is_relative_to(self._path):
                raise self._refusal(f"that would replace the input {path}")

    @contextmanager
    def staged(self, index: Callable[[], dict[str, Any]]) -> Iterator[Path]:
        """A path with the given name, on the final file system. `index` describes a folder."""
        from xtrace.exports.scratch import scratch_folder

        with self._writing():
            # In the nearest folder that exists, so that a failure leaves no new folder behind.
            near = next(parent for parent in self._path.parents if parent.exists())
            with scratch_folder(near) as scratch:
                new = scratch / "new" / (Path(self.name).name.lstrip(".") or "out")
                (new if self._is_folder else new.parent).mkdir(parents=True)
                yield new
                if self._is_folder:
                    listed = {**index(), "files": sorted(_files(new))}
                    (new / INDEX).write_text(json.dumps(listed, indent=2) + "\n", "ascii")
                self.check()  # again, because a large export takes a while
                self._move(new, scratch / "old")

    def _move(self, new: Path, old: Path) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if self._is_folder and self._path.exists():
                self._path.rename(old)  # no system replaces a full folder in one step
            new.replace(self._path)
        except BaseException:
            if old.exists() and not self._path.exists():
                old.rename(self._path)
            raise

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise XtraceError(
                f"{self.name}: it cannot be written ({error.strerror or error}). "
                "Check the path, its permissions and the free space."
            ) from error

    def _refusal(self, cause: str, kept: bool = False) -> XtraceError:
        remedy = "Choose another path"
        if kept:
            remedy += ", or remove it yourself: --force replaces a folder only if it is an export"
        return XtraceError(f"{self.name}: {cause}. {remedy}.")


def _files(folder: Path) -> Iterator[str]:
    for path in folder.rglob("*"):
        if path.is_symlink() or not path.is_dir():
            yield path.relative_to(folder).as_posix()


def _first_foreign_file(folder: Path) -> str | None:
    try:
        ours = {INDEX, *json.loads((folder / INDEX).read_bytes())["files"]}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return next(folder.iterdir()).name
    runs = {os.path.dirname(name) for name in map(str, ours)} - {""}
    for name in _files(folder):
        is_cache = os.path.dirname(name) in runs and _VIEWER_CACHE.search(name)
        if name not in ours and not is_cache:
            return name
    return None
