"""A module as text with its buffer assignment, through the parser, the memory and the costs."""

import harness  # first, so that xtrace is instrumented

# isort: split
from fuzz_mutations import mutate_text
from fuzz_programs import ASSIGNMENT, LIVE_RANGES, MODULE
from fuzz_properties import reads_text_or_refuses

harness.run(
    reads_text_or_refuses,
    [MODULE.encode(), f"{MODULE}\0{ASSIGNMENT}{LIVE_RANGES}".encode()],
    mutate_text,
)
