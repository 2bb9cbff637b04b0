"""The versions, devices and flags that differ between two runs, of those that both state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xtrace.base.wording import some
from xtrace.inputs.figures import Setup

_MOST_SHOWN = 4


class SetupChange(NamedTuple):
    kind: str  # "device", "version" or "flag"
    name: str
    old: str | None  # None for a flag that is not set
    new: str | None


def setup_changes(old: Setup, new: Setup) -> Iterator[SetupChange]:
    if old.device and new.device and old.device != new.device:
        yield SetupChange("device", "device", old.device, new.device)
    for name, version in new.versions.items():
        if old.versions.get(name, version) != version:
            yield SetupChange("version", name, old.versions[name], version)
    if old.flags is not None and new.flags is not None:
        was, now = _values(old.flags), _values(new.flags)
        for name in sorted(was.keys() | now.keys()):
            if was.get(name) != now.get(name):
                yield SetupChange("flag", name, was.get(name), now.get(name))


def setup_text(changes: Sequence[SetupChange]) -> str:
    """Packages that moved together are named together."""
    names: dict[tuple[str | None, ...], list[str]] = {}
    for kind, name, old, new in changes:
        names.setdefault((kind, old, new), []).append(name)
    phrases = [
        f"{some(own, _MOST_SHOWN)} {_said(old)} to {_said(new)}"
        for (_, old, new), own in names.items()
    ]
    rest = len(phrases) - _MOST_SHOWN
    return "; ".join([*phrases[:_MOST_SHOWN], *([f"{rest} more"] if rest > 0 else [])])


def _said(value: str | None) -> str:
    return "unset" if value is None else value or "empty"


def _values(flags: list[str]) -> dict[str, str]:
    parts = (flag.lstrip("-").partition("=") for flag in flags)
    return {name: value if equals else "true" for name, equals, value in parts}
