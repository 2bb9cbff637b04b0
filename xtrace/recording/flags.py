"""The compiler's flags of this process, which no capture holds by itself."""

from __future__ import annotations

import os

_VARIABLES = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")


def compiler_flags() -> list[str]:
    """Without those for dumps, which change no program, or any that names a file or a URL."""
    words = (word for name in _VARIABLES for word in os.environ.get(name, "").split())
    flags = (word for word in words if word.startswith("--") and not word.startswith("--xla_dump"))
    return [flag for flag in flags if "/" not in flag and "\\" not in flag]
