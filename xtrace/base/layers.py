"""What "the same layer" means: two names are of one layer if they differ only in its number.

A layer's number stands apart, as in `layer_3`, `h.3`, `blocks[3]` and `3`, or follows a word for
a repeated unit, as in `block3`. The digits of `fc1`, `conv3x3` and `size=512` are part of a name.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from xtrace.base.wording import ranges

_UNITS = ("layer", "layers", "block", "blocks", "stage", "expert")
_STARTS = (r"(?<![^\W_])(?<!=)", *(f"(?<={unit})" for unit in _UNITS))
_NUMBER = re.compile(rf"(?=\d)(?:{'|'.join(_STARTS)})([0-9]{{1,18}})(?![^\W_])", re.IGNORECASE)


def any_layer(path: str) -> str:
    """`layer_*/mlp` for `layer_3/mlp`."""
    return _NUMBER.sub("*", path)


def layers_label(paths: Sequence[str]) -> str:
    """`layer_{0-3}/mlp`, for paths that are of the same layer."""
    pieces = []
    for position, versions in enumerate(zip(*map(_NUMBER.split, paths), strict=False)):
        if position % 2 == 0 or len(set(versions)) == 1:
            pieces.append(versions[0])
        else:
            pieces.append("{" + ranges(map(int, versions), 4).replace(", ", ",") + "}")
    return "".join(pieces)
