"""The compiled scanner alone, which is fast enough to try many broken framings."""

from random import Random

import harness  # first, so that xtrace is instrumented

# isort: split
from fuzz_mutations import mutate_bytes, mutate_message, nested, number
from fuzz_properties import scans_or_refuses
from fuzz_seeds import XSPACES, at_the_end

LONGEST_TAIL = 200


def check(data: bytes) -> None:
    for capture in at_the_end(data) if len(data) <= LONGEST_TAIL else [data]:
        scans_or_refuses(capture)


def mutate(data: bytes, random: Random) -> bytes:
    return random.choice((mutate_message, mutate_message, mutate_bytes))(data, random)


harness.use_exact_buffers()
tails = [number(3, 2**40), nested(5, "a text of 17 byte"), b"\x11" + bytes(8), b"\x15" + bytes(4)]
harness.run(check, [*XSPACES.values(), *tails], mutate)
