"""A `trace.json` through `xtrace.load` and every table."""

import harness  # first, so that xtrace is instrumented

# isort: split
from fuzz_mutations import mutate_json
from fuzz_properties import loads_or_refuses
from fuzz_seeds import JSONS

harness.run(loads_or_refuses, JSONS.values(), mutate_json)
