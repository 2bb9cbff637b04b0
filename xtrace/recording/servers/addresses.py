"""Spells out the addresses of profiler servers, from ranges and files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path

from xtrace.base.errors import XtraceError

MOST_SERVERS = 4096
_MOST_FILE_BYTES = 1 << 20
_LONGEST_ADDRESS = 300
_HIGHEST_PORT = 65535
_BRACES = re.compile(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")
_ADDRESS = re.compile(r"(\w[\w.-]*|\[[0-9a-f:.]+\]):([0-9]{1,5})(?:-([0-9]{1,5}))?", re.ASCII)
_FORMS = "Write host:9012, host:9012-9015, worker-{0..15}:9012, or @FILE for a file of these."


def expand(given: str | Iterable[str]) -> list[str]:
    """Each `host:port` once, in the order given."""
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    spelled = (address for item in items for word in _words(item) for address in _spelled(word))
    addresses = list(islice(spelled, MOST_SERVERS + 1))
    if len(addresses) > MOST_SERVERS:
        raise XtraceError(f"That is more than {MOST_SERVERS:,} servers. Capture a part of them.")
    if not addresses:
        raise XtraceError(f"No server is given. {_FORMS}")
    return list(dict.fromkeys(addresses))


def file_stem(address: str) -> str:
    """As a server names its own file."""
    return re.sub(r"[][:]", "_", address)


def _words(item: object) -> list[str]:
    if not isinstance(item, str):
        raise XtraceError(f"{item!r} is not a server's address. {_FORMS}")
    text = _file_text(item[1:]) if item.startswith("@") else item
    return text.replace(",", " ").split()


def _file_text(path: str) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(_MOST_FILE_BYTES + 1)
    except OSError as error:
        cause = f"the list of servers cannot be read ({error.strerror})"
        raise XtraceError(f"{path}: {cause}. Check the path.") from error
    if len(data) > _MOST_FILE_BYTES:
        raise XtraceError(f"{path}: it is too large for a list of servers. Check the path.")
    return re.sub("#.*", "", data.decode("utf-8-sig", errors="replace"))


def _spelled(word: str) -> Iterator[str]:
    wrong = XtraceError(f"{word[:_LONGEST_ADDRESS]!r} is not a server's address. {_FORMS}")
    if len(word) > _LONGEST_ADDRESS:
        raise wrong
    choices = [_numbers(first, last) for first, last in _BRACES.findall(word)]
    if not all(choices):
        raise wrong
    template = _BRACES.sub("%s", word.lower().replace("%", "%%"))
    for numbers in product(*choices):
        if not (found := _ADDRESS.fullmatch(template % numbers)):
            raise wrong
        first, last = int(found[2]), int(found[3] or found[2])
        if not 0 < first <= last <= _HIGHEST_PORT:
            raise wrong
        yield from (f"{found[1]}:{port}" for port in range(first, last + 1))


def _numbers(first: str, last: str) -> list[str]:
    """`{08..10}` keeps its zeros, as in a shell."""
    numbers = range(int(first), int(last) + 1)[: MOST_SERVERS + 1]
    return [str(number).zfill(len(first)) for number in numbers]
