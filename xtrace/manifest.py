"""The small file that `record()` leaves beside each capture: who wrote it, and with whom."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field

from xtrace.errors import UnreadableError

SUFFIX = ".xtrace.json"
FORMAT_VERSION = 1
# The empty program with which a recording waits for JAX. It is none of the user's work.
FENCE_PROGRAM = "jit_xtrace_fence"
_MAX_WORLD_SIZE = 1 << 20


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

    def to_bytes(self) -> bytes:
        fields = {"format": FORMAT_VERSION, **dataclasses.asdict(self)}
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
            )
            if not 0 <= manifest.rank < manifest.world_size <= _MAX_WORLD_SIZE:
                raise ValueError("rank out of range")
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
