"""Parts a kernel's name from the block sizes in it, so that a retuned kernel stays the same one."""

from __future__ import annotations

import re
from functools import lru_cache

Settings = tuple[tuple[str, str], ...]

_LONGEST_NAME = 1000
_SHORT_SIZE = r"[-_](b[qkmn]|bkvp?|t[mkn])[-_=]?\d+"
# Each matches where the sizes begin. A layer's number, as in `block_3`, must match none.
_SIZES = re.compile(
    "|".join(
        (
            r"[-_](block|tile)(_(q|kv?|m|n|sizes?)(_[a-z]+){0,2}|size[A-Z]*)[-_=]\d",
            rf"{_SHORT_SIZE}(_\d+)*{_SHORT_SIZE}",
            r"(?:(?<=^RPA)|(?<=^RPA[a-z]))-",
            r"(?:(?<=kernel)|(?<=matmul))_\d+([_x]\d{2,}){2}$",
            r"(?:(?<=_fwd)|(?<=_dq)|(?<=_dkv)|(?<=_residuals))_(?=[a-f]*\d)[0-9a-f]{8}$",
        )
    )
)
_SETTING = re.compile(r"([A-Za-z][A-Za-z_]*?)[-_=]?(\d+(?:_\d+)*|True|False|None)(?![^-_])")


@lru_cache(maxsize=1 << 14)
def split_sizes(level: str) -> tuple[str, Settings]:
    """`RPA-bq_32-bkvp_64` is the kernel `RPA` with two settings. Any other name has none."""
    found = _SIZES.search(level) if len(level) < _LONGEST_NAME else None
    if not found or not found.start():
        return level, ()
    kernel, rest = level[: found.start()], level[found.start() + 1 :]
    has_keys = not re.fullmatch(r"[\dx_]+|[0-9a-f]{8}", rest)
    return kernel, tuple(_SETTING.findall(rest) if has_keys else [("blocks", rest)])
