"""The small file that `record` and `capture` leave beside a capture: who wrote it, with whom."""

from __future__ import annotations

import dataclasses
import json
import sys
from dataclasses import dataclass, field
from typing import Any

from xtrace.base.errors import UnreadableError

SUFFIX = ".xtrace.json"
FORMAT_VERSION = 1
# The empty program with which a recording waits for JAX. It is none of the user's work.
FENCE_PROGRAM = "jit_xtrace_fence"
FIRST_PORT = 9012  # of a host's profiler servers, unless the job chooses another
_MAX_WORLD_SIZE = 1 << 20


def flags_in(fields: Any) -> list[str] | None:
    flags = fields.get("flags")
    return None if flags is None else [sys.intern(str(flag)) for flag in flags]


@dataclass(frozen=True)
class Failure:
    """Why a profiler server gave no capture."""

    cause: str
    remedy: str


@dataclass(frozen=True)
class Request:
    """What `capture` asked for. A capture's rank is the place of its server in the list."""

    servers: list[str]
    duration_s: float
    failures: dict[str, Failure] = field(default_factory=dict)  # by address

    @classmethod
    def from_fields(cls, fields: Any, world_size: int) -> Request:
        # Every manifest of a run repeats these texts.
        servers = [sys.intern(address) for address in fields["servers"]]
        ports = [int(address.rpartition(":")[2]) for address in servers]
        if len(ports) != world_size:
            raise ValueError("not a server for each rank")
        failures = {
            sys.intern(address): Failure(sys.intern(why["cause"]), sys.intern(why["remedy"]))
            for address, why in fields.get("failures", {}).items()
        }
        return cls(servers, float(fields["duration_s"]), failures)


@dataclass(frozen=True)
class Manifest:
    """Describes `<stem>.xplane.pb` and is stored as `<stem>.xtrace.json`."""

    rank: int
    world_size: int
    framework: str
    # Equal on all ranks of one recording and different between recordings.
    run_id: str = ""
    devices: list[int] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    # Whether the annotator renamed ops, which compiles each program once more.
    annotated: bool = False
    request: Request | None = None
    flags: list[str] | None = None  # of the compiler; None where they were not recorded

    def to_bytes(self) -> bytes:
        fields = {"format": FORMAT_VERSION, **dataclasses.asdict(self)}
        fields = {name: value for name, value in fields.items() if value is not None}
        return json.dumps(fields, indent=2).encode() + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> Manifest:
        try:
            fields = json.loads(data)
            if fields["format"] > FORMAT_VERSION:
                raise UnreadableError(
                    name, "a newer xtrace wrote this manifest", "Upgrade xtrace to use it."
                )
            manifest = cls(
                rank=int(fields["rank"]),
                world_size=int(fields["world_size"]),
                framework=str(fields["framework"]),
                run_id=str(fields.get("run_id", "")),
                devices=[int(device) for device in fields.get("devices", [])],
                versions={str(k): str(v) for k, v in fields.get("versions", {}).items()},
                annotated=bool(fields.get("annotated", False)),
                flags=flags_in(fields),
            )
            if not 0 <= manifest.rank < manifest.world_size <= _MAX_WORLD_SIZE:
                raise ValueError("rank out of range")
            if "request" in fields:
                request = Request.from_fields(fields["request"], manifest.world_size)
                manifest = dataclasses.replace(manifest, request=request)
        except (
            ValueError,
            TypeError,
            KeyError,
            AttributeError,
            OverflowError,
            RecursionError,
        ) as e:
            raise UnreadableError(
                name, "the manifest is damaged", "Copy it again, or delete it."
            ) from e
        return manifest
