"""The compiled kernels, if the install could build them."""

from __future__ import annotations

import logging
import os
import sys
from functools import cache
from importlib.util import find_spec


def _is_built(module: str) -> bool:
    spec = find_spec(f"{__name__}.{module}")
    return spec is not None and not str(spec.origin).endswith(".py")


# The scanner loads eight bytes at a time, lowest first.
_AVAILABLE = sys.byteorder == "little" and all(map(_is_built, ("_json", "_scan", "_sweep")))


def is_enabled() -> bool:
    return _AVAILABLE and not os.environ.get("XTRACE_NO_NATIVE")


@cache
def warn_once() -> None:
    if not _AVAILABLE:
        logging.getLogger("xtrace").warning(
            "xtrace was installed without its compiled scanner, so large captures load slowly. "
            "Install a C compiler and reinstall xtrace to get it."
        )
