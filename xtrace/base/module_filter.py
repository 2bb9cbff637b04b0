"""What a module filter means: a regular expression, or a name as xtrace prints it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from xtrace.base.errors import XtraceError
from xtrace.base.filters import parse_numbers
from xtrace.base.wording import path_label

_ANY_NUMBER = re.compile(r"\*|\{\d[\d,-]*\}")  # as in `block_*` and `block_{0-3,5}`
_ABBREVIATION = re.compile(rf"({_ANY_NUMBER.pattern}|…)")
_SIBLING_COUNT = re.compile(r" \N{MULTIPLICATION SIGN}\d+$")
_FLAGS = re.compile(r"\(\?([aimsux]+)\)")  # such as (?i), which may only lead a pattern


def subtree_pattern(module: str) -> str:
    """The module filter that passes one module and its submodules."""
    return f"^{_literal(module)}(/|$)"


class ModuleFilter(NamedTuple):
    text: str  # as it was typed
    pattern: str  # the regular expression to search a path for

    @classmethod
    def of(cls, text: str, modules: Sequence[str]) -> ModuleFilter:
        """Which of the two the text is depends on the run's `modules`.

        It is a name if it names some of them, and either stands for numbered siblings or finds
        nothing as a regular expression.
        """
        try:
            expression = re.compile(text)
        except (re.error, TypeError) as error:
            if isinstance(text, str) and (pattern := _as_name(text, modules)):
                return cls(text, pattern)
            raise XtraceError(
                f"The module filter {text!r} names no module and is no regular expression "
                f"({error}). `xtrace table modules` lists the names."
            ) from error
        if _ANY_NUMBER.search(text) or not any(map(expression.search, modules)):
            return cls(text, _as_name(text, modules) or text)
        return cls(text, text)

    def passes(self, module: str) -> bool:
        return bool(re.search(self.pattern, module))

    def within(self, other: ModuleFilter, modules: Sequence[str]) -> str:
        """The text of a filter that passes only what both do."""
        ours, theirs = (set(filter(each.passes, modules)) for each in (self, other))
        if theirs <= ours:
            return other.text
        if ours <= theirs:
            return self.text
        return f"^(?=.*?{_grouped(other.pattern)}).*?{_grouped(self.pattern)}"


def _as_name(text: str, modules: Sequence[str]) -> str:
    """A pattern for whole levels of a path. Empty if no module has them."""
    parts = _ABBREVIATION.split(_SIBLING_COUNT.sub("", text.strip()))
    try:
        name = "".join(_expanded(p) if at % 2 else _literal(p) for at, p in enumerate(parts))
    except XtraceError:  # braces that hold no list of numbers
        return ""
    levels = re.compile(f"(^|/){name}(/|$)")
    if any(map(levels.search, modules)):
        return levels.pattern
    # A tree shortens some levels, such as a kernel's.
    return "|".join(subtree_pattern(path) for path in modules if levels.search(path_label(path)))


def _expanded(abbreviation: str) -> str:
    if abbreviation.startswith("{"):
        numbers = parse_numbers("module", abbreviation[1:-1]) or ()
        return f"0*({'|'.join(map(str, numbers))})"
    return r"\d+" if abbreviation == "*" else ".+"


def _literal(text: str) -> str:
    """Unlike `re.escape`, it leaves spaces and hyphens readable."""
    return re.sub(r"[.^$*+?{}\[\]\\|()]", r"\\\g<0>", text)


def _grouped(pattern: str) -> str:
    flags, rest = _FLAGS.split(pattern, 1)[1:] if _FLAGS.match(pattern) else ("", pattern)
    return f"(?{flags}:{rest})"
