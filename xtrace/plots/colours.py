"""Colours that read on a light and on a dark page."""

from __future__ import annotations

import math
import re
import zlib
from functools import lru_cache

from xtrace.reports import UNSCOPED

INK = "#17202e"  # on a module's colour
TEXT = "#778295"
GRID = "rgba(128,140,160,0.18)"
CLEAR = "rgba(0,0,0,0)"
NEUTRAL = "#b4bcc9"
SLOWER, FASTER = "#e5534b", "#2fa36b"
ACTIVITIES = {"compute": "#4f83e8", "communication": "#f0a03c", "idle": "#a3adbd"}
PHASES = {"forward": "#35b0a0", "backward": "#8672e6", "recompute": "#e573a8", "other": "#a3adbd"}

_NUMBERED = re.compile(r"(.*?)(\d{1,9})", re.DOTALL)
_HUE_STRIDE = 47  # from one numbered sibling to the next
# From OKLab's cone responses to linear sRGB.
_TO_RGB = ((4.0767, -3.3077, 0.2310), (-1.2684, 2.6098, -0.3413), (-0.0042, -0.7034, 1.7076))


@lru_cache(maxsize=65_536)
def module_colour(module: str) -> str:
    """By the last name of the path alone, so it holds under any filter and in any run, and every
    block's `mlp` looks the same."""
    if module in ("", UNSCOPED):
        return NEUTRAL
    name, number = module.rpartition("/")[2], 0
    if found := _NUMBERED.fullmatch(name):
        name, number = found[1], int(found[2])
    seed = zlib.crc32(name.encode(errors="replace"))
    lightness = 0.76 + 0.035 * ((seed // 360 + number) % 3)
    return _from_oklch(lightness, 0.095, seed % 360 + _HUE_STRIDE * number)


def _from_oklch(lightness: float, chroma: float, hue: float) -> str:
    """Equal steps of hue look equally far apart in this space, and equally bright."""
    a, b = chroma * math.cos(math.radians(hue)), chroma * math.sin(math.radians(hue))
    shifts = (0.3963 * a + 0.2158 * b, -0.1056 * a - 0.0639 * b, -0.0895 * a - 1.2915 * b)
    cones = [(lightness + shift) ** 3 for shift in shifts]
    linear = (sum(w * cone for w, cone in zip(row, cones, strict=True)) for row in _TO_RGB)
    return "#" + "".join(f"{round(255 * min(max(v, 0), 1) ** (1 / 2.2)):02x}" for v in linear)
