"""How far a capture is."""

from __future__ import annotations

from typing import Literal, NamedTuple

from xtrace.inputs.manifest import Failure


class Progress(NamedTuple):
    stage: Literal["connecting", "recording", "saving"]
    done: float  # seconds while recording, otherwise servers
    total: float
    failures: dict[str, Failure]  # by address
