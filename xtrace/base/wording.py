"""Numbers and names as people read them."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

KERNEL_LABEL = "kernel"
_LONGEST_KERNEL = 200
# Its name is joined to the kernel's, as in `mha_fwd_block_q=512_block_kv=512`.
_FIRST_PARAMETER = re.compile(r"(?<=.)(_block_.*|_[^_]*)$")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def time_unit(microseconds: float) -> tuple[float, str]:
    """The divisor and the unit that suit this time. The dashboard's scripts have the same rule."""
    size = abs(microseconds)
    if 0 < size < 0.1:
        return 1e-3, "ns"
    return (1e6, "s") if size >= 999_500 else (1e3, "ms") if size >= 999.5 else (1, "us")


def duration(microseconds: float | None, signed: bool = False) -> str:
    """A time with three or four digits, in the unit that suits it."""
    if microseconds is None or math.isnan(microseconds):
        return "n/a"
    scale, unit = time_unit(microseconds)
    value = microseconds / scale
    decimals = 0 if abs(value) >= 99.95 or not value else 1 if abs(value) >= 9.995 else 2
    return f"{value:+.{decimals}f} {unit}" if signed else f"{value:.{decimals}f} {unit}"


def percent(share: float | None, decimals: int = 0) -> str:
    if share is None or math.isnan(share):
        return "n/a"
    smallest = 10.0**-decimals
    return f"<{smallest:g}%" if 0 < 100 * share < smallest / 2 else f"{100 * share:.{decimals}f}%"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def ranges(numbers: Iterable[int], most: int | None = 8) -> str:
    """Numbers as ranges, such as `0-3, 5`, with a count of those past `most` ranges."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return some([str(a) if a == b else f"{a}-{b}" for a, b in runs], most or len(runs))


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """`core 5`, or `cores 0-3, 5`."""
    distinct = set(numbers)
    return f"{noun}s {ranges(distinct)}" if len(distinct) > 1 else f"{noun} {ranges(distinct)}"


def some(names: Sequence[str], most: int = 4) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def shorten(path: str, most: int) -> str:
    """Keeps the end of a path, which tells paths apart, and the start of a long last name."""
    if len(path) <= most:
        return path
    *above, last = path.split("/")
    levels = [*(clipped(level, max(most * 3 // 5, 20)) for level in above), last]
    while len(levels) > 1 and len("/".join(levels)) > most - 2:
        del levels[0]
    lead = "…/" if len(levels) <= len(above) else ""
    return clipped(lead + "/".join(levels), most)


def module_labels(paths: Sequence[str]) -> list[str]:
    """What to call sibling modules in a tree, which shows the levels above them.

    A label loses a kernel's parameters and what it repeats of its parent, unless that tells it
    from a sibling. `wrapped`, as Pallas calls the function around a kernel, reads `kernel`.
    A module that is only a number reads as an item of its parent, `h[3]`.
    """
    labels = list(map(_item_label, paths))
    uses = Counter(labels)
    pairs = zip(paths, labels, strict=True)
    return [label if uses[label] == 1 else path.rpartition("/")[2] for path, label in pairs]


def path_label(path: str) -> str:
    """A whole path for a sentence, with each level as the tree shows it."""
    levels = accumulate(path.split("/"), lambda above, level: f"{above}/{level}")
    return "/".join(map(_module_label, levels))


def _item_label(path: str) -> str:
    above, _, level = path.rpartition("/")
    return f"{above and _item_label(above)}[{level}]" if level.isdecimal() else _module_label(path)


def _module_label(path: str) -> str:
    above, _, label = path.rpartition("/")
    parent = above.rpartition("/")[2]
    if label == "wrapped" and parent:
        return KERNEL_LABEL
    if label.count("=") > 1:
        return _FIRST_PARAMETER.sub("", label.partition("=")[0][:_LONGEST_KERNEL]) or label
    owner, _, method = label.partition(".")
    is_method = method.isidentifier() and owner == parent.partition(".")[0]
    return method if is_method else label


def clipped(name: str, most: int) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"


def file_and_line(source: str) -> str:
    return source.rpartition("/")[2]


def root_of(path: str) -> str:
    """The argument that a pytree path begins with: `state` of `state.params['w']`."""
    return path.partition("[")[0].partition(".")[0] or path


def printable(text: str) -> str:
    """Text from a capture, with control characters spelled out so that no terminal obeys them."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def natural_key(name: str) -> list[tuple[str, int]]:
    """Sorts `layer_2` before `layer_10`."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,18})", name)]
