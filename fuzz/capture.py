"""An XSpace through `xtrace.load` and every table."""

import harness  # first, so that xtrace is instrumented

# isort: split
from fuzz_mutations import mutate_message
from fuzz_properties import loads_or_refuses
from fuzz_seeds import XSPACES

harness.use_exact_buffers()
harness.run(loads_or_refuses, XSPACES.values(), mutate_message)
