"""What `capture` and the server of `start_server` say to each other, over HTTP.

`GET /` only tells this server from a framework's. `POST /capture` takes an `Order`, and answers
when the recording is over: a line with the `Delivery`, and then the files' bytes. `POST /stop`
takes the same order, and ends its recording early. No request names a path.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import re
from dataclasses import dataclass

from xtrace.inputs.manifest import flags_in
from xtrace.recording.options import Options, checked

SERVER_NAME = "xtrace/1"  # with the version of this exchange
CAPTURE, STOP = "/capture", "/stop"
TOKEN_VARIABLE = "XTRACE_TOKEN"
SHORTEST_S, LONGEST_S = 0.001, 86_400
_ENDING = re.compile(r"(\.[\w-]+)+", re.ASCII)


def authorization() -> str:
    """The header's value, or nothing without a token. A hash fits there whatever the token holds."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    return token and f"Bearer {hashlib.sha256(os.fsencode(token)).hexdigest()}"


@dataclass(frozen=True)
class Order:
    run_id: str
    start_ns: int  # Unix time on the server's clock
    duration_s: float
    options: Options

    def to_bytes(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Order:
        fields = json.loads(data)
        start_ns, duration_s = int(fields["start_ns"]), float(fields["duration_s"])
        if not (0 <= start_ns < 1 << 63 and SHORTEST_S <= duration_s <= LONGEST_S):
            raise ValueError("a time is out of range")
        return cls(str(fields["run_id"]), start_ns, duration_s, checked(fields["options"]))


@dataclass(frozen=True)
class Delivery:
    framework: str
    devices: list[int]
    versions: dict[str, str]
    sizes: dict[str, int]  # of the files, by their endings, the capture first
    flags: list[str] | None = None

    def to_bytes(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode() + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes) -> Delivery:
        fields = json.loads(data)
        sizes = {ending: int(size) for ending, size in fields["sizes"].items()}
        if not sizes or not all(map(_ENDING.fullmatch, sizes)):
            raise ValueError("not the endings of file names")
        return cls(
            str(fields["framework"]),
            [int(device) for device in fields["devices"]],
            {str(name): str(version) for name, version in fields["versions"].items()},
            sizes,
            flags_in(fields),
        )


# What `from_bytes` raises on something else's bytes.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
