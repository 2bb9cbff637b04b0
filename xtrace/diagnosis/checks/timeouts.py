"""Reads who was waited for, from the messages of collectives and barriers that time out.

The text has been squeezed, so it has no spaces. It has line breaks only where it lists hosts.
"""

from __future__ import annotations

import re

from xtrace.base.wording import clipped, numbered, some

_SAME_COLLECTIVES = (
    "Every device must run the same collectives in the same order. Look for one under a branch or "
    "in a loop whose condition differs between devices, and for an earlier error on another device."
)
_LOOK_AT_THE_ABSENT = (
    "Read the logs of those that did not arrive: they crashed, are stuck elsewhere, or skipped "
    "this call. The processes that report the timeout only waited."
)
_LONGEST_MESSAGE = 20_000
_MOST_NAMED = 8
_COLLECTIVES = (
    *("ragged-all-to-all", "all-reduce", "all-gather", "all-to-all", "reduce-scatter"),
    *("collective-permute", "collective-broadcast"),
)
_MESSAGE = re.compile(r"(?:Terminationtimeout|beenwaitingfor).*", re.DOTALL)
_MESSAGE_END = re.compile(r"arrivedontime|Thisthread|Terminationtimeout")
_ARRIVED = re.compile(r"Expected(\d{1,9})threads.{0,40}?(?:only(\d{1,9})|notall)of")
_ALL_ARRIVED = re.compile(r"All(\d{1,9})threadsjoined")
_DEVICES = re.compile(r"devices=(?:\d+:)?\[(\d{1,9}(?:,\d{1,9})*)\]")
_SECONDS = re.compile(r"(?:of|for)(\d{1,9})seconds")
_BARRIER = re.compile(r"Barriertimedout\.Id:(.{1,200}?)\.Thisusually")
_REACHED = re.compile(r"reachedthebarrier:(\d{1,9})/(\d{1,9})")
_ABSENT = re.compile(
    r"timedouttasknames:((?:\n?(?:/job:[\w-]+/replica:\d+/task:)?\d{1,9}(?![\w:./-]))+)"
)
_CULPRITS = re.compile(r"Potentialculpritworkers:([^\n]*?)(?:and\d+moredevices|\n|$)")


def rendezvous(squeezed: str) -> tuple[str, str]:
    """The `id` in such a message counts arrivals, so it names no device."""
    found = _MESSAGE.search(squeezed[:_LONGEST_MESSAGE])
    stated = found[0] if found else ""
    if end := _MESSAGE_END.search(stated, 1):
        stated = stated[: end.end()]
    letters = re.sub("[-_]", "", stated.lower())
    kind = next((each for each in _COLLECTIVES if each.replace("-", "") in letters), "")
    what = f"{'an' if kind.startswith('a') else 'a'} {kind or 'collective'}"
    seconds, devices = _SECONDS.search(stated), _DEVICES.search(stated)
    within = f" within {seconds[1]} s" if seconds else ""
    if everyone := _ALL_ARRIVED.search(stated):
        return (
            f"All {everyone[1]} devices of this process reached {what}, but it did not end{within}.",
            "It may wait for another process. Read the logs of the other hosts, and check the "
            "network between them.",
        )
    arrived = _ARRIVED.search(stated)
    message = f"Not every device reached {what}{within}."
    if arrived and arrived[2]:
        message = f"Only {arrived[2]} of {arrived[1]} devices reached {what}{within}."
    if devices:
        group = numbered("device", list(map(int, devices[1].split(","))))
        message += f" The log does not say which of {group} stayed away."
    return message, _SAME_COLLECTIVES


def barrier(lines: str) -> tuple[str, str]:
    head = lines[:_LONGEST_MESSAGE]
    name, reached = _BARRIER.search(head.replace("\n", "")), _REACHED.search(head)
    what = f"the barrier {clipped(name[1], 80)}" if name else "a barrier"
    message = f"Not every process reached {what} in time."
    if reached:
        message = f"Only {reached[1]} of {reached[2]} processes reached {what} in time."
    if listed := _ABSENT.search(head):
        absent = sorted({int(task.rpartition(":")[2]) for task in listed[1].split()})
        is_all = reached and int(reached[2]) - int(reached[1]) == len(absent)
        lead = "Absent" if is_all else "Among the absent"
        message += f" {lead}: {numbered('task', absent)}."
    return message, _LOOK_AT_THE_ABSENT


def between_slices(lines: str) -> tuple[str, str]:
    found = _CULPRITS.search(lines[:_LONGEST_MESSAGE])
    workers = [clipped(each, 80) for each in found[1].split(",") if each] if found else []
    message = "A job on several slices hangs."
    if workers:
        message += f" Its runtime suspects {some(workers, _MOST_NAMED)}."
    return message, "Read the logs of those workers first. The others only waited for them."
