"""Amounts of memory as people read and write them."""

from __future__ import annotations

import math
import re

from xtrace.base.errors import XtraceError

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_SIZE = re.compile(r"(\d{1,18}(?:\.\d{1,9})?) ?(?:([KMGT])(iB|B)?|B|bytes)?", re.IGNORECASE)


def unit_for(size: float) -> tuple[int, str]:
    """The divisor and the unit that suit this many bytes."""
    power = min(max(int(abs(size)).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return 1024**power, _UNITS[power]


def size_text(size: float | None, signed: bool = False) -> str:
    """Up to four digits, such as `33.75 GiB`."""
    if size is None:
        return "n/a"
    scale, unit = unit_for(size)
    value = abs(size) / scale
    per_unit = 100 if value < 100 else 10 if value < 1000 else 1
    rounded = math.floor(value * per_unit + 0.5) / per_unit  # as JavaScript does, in the dashboard
    digits = f"{-rounded if size < 0 else rounded:g}"
    return f"+{digits} {unit}" if signed and size > 0 else f"{digits} {unit}"


def parse_size(text: str) -> int:
    """`16GiB` and XLA's `16G` are powers of 1024, and `16GB` is a power of 1000."""
    found = _SIZE.fullmatch(text.strip())
    if not found:
        raise XtraceError(f"{text[:40]!r} is no amount of memory. Write it like 16GiB or 80GB.")
    number, prefix, suffix = found.groups("")
    base = 1000 if suffix.upper() == "B" else 1024
    power = "KMGT".index(prefix.upper()) + 1 if prefix else 0
    return round(float(number) * int(base**power))
