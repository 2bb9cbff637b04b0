"""The lists of an op's report as cells of text, for the terminal and for Markdown."""

from __future__ import annotations

from typing import NamedTuple

from xtrace.base.wording import duration
from xtrace.reports import UNSCOPED, Brief, OpReport


class Listing(NamedTuple):
    title: str
    head: tuple[str, ...]
    rows: list[tuple[str, ...]]


def listings(report: OpReport) -> list[Listing]:
    """Members, operands and users, without what is empty."""
    head = ("kind", "shape", "module", "time")
    found = [
        member_listing(report),
        Listing("Operands", head, list(map(_neighbour, report.operands))),
        Listing("Users", head, list(map(_neighbour, report.users))),
    ]
    return [listing for listing in found if listing.rows]


def member_listing(report: OpReport) -> Listing:
    rows: list[tuple[str, ...]] = [
        (m["member"], m["opcode"], m["shape"] or "", _module(m["module"]), m["source"])
        for m in report.members
    ]
    return Listing("Members", ("opcode", "shape", "module", "line"), rows)


def _neighbour(brief: Brief) -> tuple[str, ...]:
    time = "" if brief.time_us is None else duration(brief.time_us)
    kind = brief.kind or brief.opcode or ""
    return brief.op, kind, brief.shape or "", _module(brief.module), time


def _module(path: str) -> str:
    return "" if path == UNSCOPED else path
