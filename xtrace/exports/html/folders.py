"""Takes absolute paths out of a report that is passed on. They name people and projects."""

from __future__ import annotations

import posixpath
import re

from xtrace import Trace
from xtrace.exports.html.markup import text

# Not after a word or a bracket, as in `bytes/s`, `jit(f)/dot`, `gs://bucket` and `</div>`.
_START = r"(?<![^\s\"=(\[,;>])(?<!&gt;)(?:(?:file|local)://)?"
_ROOT = r"(?:[A-Za-z]:[/\\]|\\\\|/+)"
# No colon, which keeps out devices such as `/job:worker/task:0`.
_FOLDER = r"[^\s/\\\"<>:]+[/\\]"
_FURTHER_FOLDERS = r"(?:[^\s/\\\"<>]+[/\\])*"


class Folders:
    """The folders of a trace's captures and source files, whose names may have spaces."""

    def __init__(self, trace: Trace, run: str) -> None:
        captures = [text(name) for name in trace.cores().capture.unique()]
        sources = [text(source) for source in trace.ops().source.dropna().unique()]
        paths = [path.removeprefix("file://") for path in (text(run), *captures, *sources)]
        known = {
            path[: separator.end()]
            for path in filter(re.compile(_ROOT).match, paths)
            for separator in re.finditer(r"(?<=[^/\\:])[/\\]", path)
        }
        starts = [*map(re.escape, sorted(known, key=len, reverse=True)), _ROOT + _FOLDER]
        self._folder = re.compile(f"{_START}(?:{'|'.join(starts)}){_FURTHER_FOLDERS}")
        self._shared = posixpath.commonprefix(captures).rpartition("/")[0] + "/"

    def hide(self, markup: str) -> str:
        """Leaves the last name of each path, and of a capture all that tells it from the others."""
        return self._folder.sub(self._below_shared, markup)

    def _below_shared(self, found: re.Match[str]) -> str:
        is_below = self._shared != "/" and found[0].startswith(self._shared)
        return found[0].removeprefix(self._shared) if is_below else ""
