"""A Riegeli file through its reader and the scanner. The seeds are unpadded, to stay small."""

import harness  # first, so that xtrace is instrumented

# isort: split
from fuzz_mutations import mutate_bytes
from fuzz_properties import scans_or_refuses
from fuzz_seeds import RIEGELI_RECORDS

from riegeli_writer import BROTLI, PLAIN, ZSTD, riegeli
from xtrace.inputs.readers.riegeli import read

seeds = [riegeli(RIEGELI_RECORDS, [b""], codec=c, is_padded=False) for c in (PLAIN, BROTLI, ZSTD)]
harness.run(lambda data: scans_or_refuses(data, read), seeds, mutate_bytes)
