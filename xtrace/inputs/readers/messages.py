"""Protobuf classes for `proto/`, from a private pool so that they clash with nobody's."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError


class BrokenBytes(Exception):
    """A part of a capture does not follow its format."""


def classes_in(descriptor_set: Path, package: str) -> Callable[[str], Any]:
    """A function from a message's name to its class. The file is read on first use."""

    @cache
    def pool() -> Any:
        private: Any = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(descriptor_set.read_bytes()).file:
            private.Add(file)
        return private

    @cache
    def class_of(name: str) -> Any:
        return message_factory.GetMessageClass(pool().FindMessageTypeByName(f"{package}.{name}"))

    return class_of


message_class = classes_in(Path(__file__).with_name("messages.binpb"), "xtrace")


def decode(name: str, data: bytes) -> Any:
    try:
        return message_class(name).FromString(data)
    except DecodeError as error:
        raise BrokenBytes(f"its {name} message cannot be decoded") from error


def text(data: bytes) -> str:
    return data.decode(errors="replace")
