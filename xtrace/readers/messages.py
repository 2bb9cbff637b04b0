"""Protobuf classes for `proto/`, from a private pool so that they clash with nobody's."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError


class BrokenBytes(Exception):
    """A part of a capture does not follow its format."""


@cache
def _pool() -> Any:
    pool: Any = descriptor_pool.DescriptorPool()
    encoded = Path(__file__).with_name("messages.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(encoded).file:
        pool.Add(file)
    return pool


@cache
def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"xtrace.{name}"))


def decode(name: str, data: bytes) -> Any:
    try:
        return message_class(name).FromString(data)
    except DecodeError as error:
        raise BrokenBytes(f"its {name} message cannot be decoded") from error


def text(data: bytes) -> str:
    return data.decode(errors="replace")
