from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]
Array: TypeAlias = NDArray[Any]

def list_fields(data: memoryview, begin: int, end: int, out: Ints) -> tuple[int, int]: ...
def scan_kinds(
    data: memoryview, entries: Ints, wanted: Ints, heads: Ints, values: Ints, types: Array
) -> bool: ...
def scan_events(
    data: memoryview,
    begin: int,
    pause: int,
    end: int,
    row: int,
    keys: Ints,
    keep: Array,
    wanted: Ints,
    known_texts: Ints,
    kinds: Codes,
    times: Ints,
    values: Ints,
    types: Array,
) -> tuple[int, int, int | None]: ...
