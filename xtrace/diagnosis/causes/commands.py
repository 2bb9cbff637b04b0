"""The commands that look deeper into a piece of advice. PATH stands for the user's input."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from xtrace.diagnosis.causes.advice import Advice

_TABLES = {
    "compile": ("compiles",),
    "late-core": ("slow_steps", "collectives"),
    "kernel-wait": ("stages",),
    **dict.fromkeys(("loop-copy", "loop-stacking", "batched-loop"), ("loops",)),
    **dict.fromkeys(("repeated-collective", "exposed-collective", "resharding"), ("collectives",)),
}
_WITHOUT = {"late-core": "straggler", "exposed-collective": "communication"}
_MOST_ROWS = "10"


def commands(piece: Advice) -> list[str]:
    series = ["--series", piece.series] if piece.names_series else []
    return [shlex.join(["xtrace", *words, *series]) for words in _words(piece)]


def _words(piece: Advice) -> Iterator[list[str]]:
    if piece.costliest:
        yield ["op", piece.costliest[0].op, "PATH", "--program", piece.costliest[0].program]
    is_of_host = piece.saves_time and not piece.ops and piece.code not in _TABLES
    for table in ("idle",) if is_of_host else _TABLES.get(piece.code, ()):
        yield ["table", table, "PATH", "--limit", _MOST_ROWS]
    if piece.series and (cause := _WITHOUT.get(piece.code, "host" if is_of_host else "")):
        yield ["whatif", "PATH", "--without", cause]
    if piece.saving_bytes:
        yield ["memory", "PATH"]
