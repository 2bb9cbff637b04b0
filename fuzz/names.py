"""Op names and HLO text. Two zero bytes mark a part to repeat, which exposes super-linear time."""

from random import Random

import harness  # first, so that xtrace is instrumented

# isort: split
from fuzz_properties import parses, seconds_to_parse
from fuzz_seeds import NAMES

SHORT, LONG = 2_000, 16_000  # characters
NOISE_SECONDS = 0.05


def check(data: bytes) -> None:
    text = data.decode(errors="replace")
    parses(text)
    if text.count("\0") == 2 and (parts := text.split("\0"))[1]:
        head, unit, tail = parts

        def seconds(size: int) -> float:
            return seconds_to_parse(head + unit * (size // len(unit)) + tail)

        if (long := seconds(LONG)) > NOISE_SECONDS:
            assert long < 3 * LONG / SHORT * seconds(SHORT), "time grows faster than length"


def mutate(data: bytes, random: Random) -> bytes:
    data = data.replace(b"\0", b"")
    at = random.randrange(len(data) + 1)
    end = at + random.choice((1, 1, 2, 4, 8, 16, 32))
    if random.random() < 0.1:
        return b"\0".join((data[:at], data[at:end], random.choice((data[end:], b"", b"!"))))
    other = random.choice(NAMES).encode()
    return data[:at] + other[random.randrange(len(other)) :][: random.randint(1, 30)] + data[end:]


harness.run(check, (name.encode() for name in NAMES), mutate)
