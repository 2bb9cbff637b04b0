"""Mutations that keep the framing intact, so that they get past the readers to the analyses."""

from __future__ import annotations

import json
import re
from random import Random
from typing import Any

from xtrace.inputs.readers import wire
from xtrace.inputs.readers.messages import BrokenBytes

NUMBERS = (0, 1, 2, 127, 128, 2**31 - 1, 2**31, 2**32, 2**53, 2**56 - 1, 2**60 - 1, 2**62)
NUMBERS += (2**63 - 1, -(2**63), -(2**60) + 1, -1, -1000, 10**15, 1_800_000_000 * 10**9)
TEXTS = (
    *("", "/", ":", "(", "a/b/c:", "(unscoped)/a/b:", "jit(f)/(a:b)", "\x1b[31m", "9" * 5000),
    *("/device:TPU:0", "/device:TPU:0 SparseCore 0", "/device:GPU:0", "/device:X:0", "/host:CPU"),
    *("XLA Ops", "XLA Modules", "Steps", "Async XLA Ops", "XLA TraceMe", "Trace Buffers Dropped"),
    *("step_num", "program_id", "hlo_op", "device_ordinal", "run_id", "flops", "self_duration_ps"),
)


def varint(value: int) -> bytes:
    value %= 2**64
    groups = [value >> shift & 127 for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])


def number(field: int, value: int) -> bytes:
    return varint(field << 3) + varint(value)


def nested(field: int, *parts: bytes | str) -> bytes:
    content = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(field << 3 | 2) + varint(len(content)) + content


def mutate_bytes(data: bytes, random: Random) -> bytes:
    at = random.randrange(len(data) + 1)
    return random.choice(
        (
            data[:at],
            data[:at] + random.randbytes(1) + data[at + 1 :],
            data[:at] + varint(random.choice(NUMBERS)) + data[at + 1 :],
            data[:at] + data[at + random.randrange(1, 16) :],
        )
    )


def mutate_message(data: bytes, random: Random, depth: int = 0) -> bytes:
    """Change, drop, repeat or renumber one field at any depth, and mend the lengths around it."""
    try:
        fields = list(wire.fields(data, 0, len(data)))
    except BrokenBytes:
        fields = []
    if not fields or depth > 12:
        is_replaced = random.random() < 0.5
        return random.choice(TEXTS).encode() if is_replaced else mutate_bytes(data, random)
    row = random.randrange(len(fields))
    field, begin = fields[row], fields[row - 1].end if row else 0
    content, roll = data[field.begin : field.end], random.random()
    if roll < 0.06:
        new = b""
    elif roll < 0.1:
        new = data[begin : field.end] * random.choice((2, 3, 200 if len(content) < 40 else 2))
    elif roll < 0.13:
        new = number(random.randrange(1, 12), random.choice(NUMBERS))
    elif field.wire_type == wire.NESTED:
        new = nested(field.number, mutate_message(content, random, depth + 1))
    elif field.wire_type == wire.VARINT:
        near = (field.value + random.randint(-3, 3), field.value * 2, field.value // 2)
        new = number(field.number, random.choice(random.choice((NUMBERS, near))))
    else:
        new = data[begin : field.begin] + random.randbytes(len(content))
    return data[:begin] + new + data[field.end :]


def mutate_json(data: bytes, random: Random) -> bytes:
    try:
        return json.dumps(_mutate_value(json.loads(data), random, 0)).encode()
    except (ValueError, RecursionError):
        return mutate_bytes(data, random)


def _mutate_value(value: Any, random: Random, depth: int) -> Any:
    if isinstance(value, dict | list) and value and (depth < 2 or random.random() < 0.97):
        key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if depth and random.random() < 0.08:
            del value[key]
        else:
            value[key] = _mutate_value(value[key], random, depth + 1)
        return value
    chosen = random.choice(NUMBERS)
    if random.random() < 0.8:  # mostly of the same type, since another ends the decoding
        return random.choice((*TEXTS, str(chosen))) if isinstance(value, str) else chosen
    odd = (None, True, [], {}, "nan", "inf", 1e308, -1e308, 10**30, "\ud800")
    return random.choice(
        (chosen, chosen / 1e6, str(chosen), random.choice(TEXTS), random.choice(odd))
    )


def mutate_text(data: bytes, random: Random) -> bytes:
    """Drops, repeats or swaps whole words, which keeps much more of a text's syntax than bytes do."""
    words = re.split(rb"(\W)", data)
    at = random.randrange(len(words))
    extreme = random.choice([b"0", b"-1", b"9" * 18, b"9" * 30, b"4294967296"])
    words[at : at + random.choice([0, 1, 1, 1, 9])] = [
        random.choice([b"", extreme, *random.choices(words, k=4)])
    ]
    return b"".join(words)
