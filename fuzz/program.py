"""An HloProto, through every fact of the program's model."""

import harness  # first, so that xtrace is instrumented

# isort: split
from fuzz_mutations import mutate_message
from fuzz_programs import program
from fuzz_properties import reads_or_refuses

harness.run(reads_or_refuses, [program()], mutate_message)
