"""The tables of what is wrong and of what could be better."""

from __future__ import annotations

from xtrace.base.tables import columns as common
from xtrace.base.tables.columns import Table, integer, share, text, us

_REMEDY = text("remedy", "What to do")

FINDINGS = Table(
    "finding, errors first",
    (
        text("code", "The finding's name, such as `missing-cores`"),
        text("severity", "`error` or `warning`"),
        text("message", "What is wrong, with numbers"),
        _REMEDY,
    ),
)

ADVICE = Table(
    "piece of advice, the largest saving first",
    (
        text("code", "The pattern's name, such as `undonated`"),
        text("module", "The module, if any, with `*` for the number of a repeated layer"),
        common.SOURCE,
        us("saving", "Time saved, if any, per core and step of `series`; in total without one"),
        integer("saving_bytes", "Memory saved per device, if any", optional=True),
        text("message", "The evidence, with numbers"),
        _REMEDY,
        share("saving_share", "`saving_us` as a share of that mean step, or else of the recording"),
        text("saving_kind", "`estimate` or `upper bound`"),
        integer("op_count", "The number of ops that it is about"),
        text("program", "The program of `op`"),
        text("op", "The costliest of those ops"),
        text("series", "The kind of step that `saving_us` is for"),
        us("total_saving", "Time saved in the whole recording, by which the pieces are ranked"),
    ),
)
