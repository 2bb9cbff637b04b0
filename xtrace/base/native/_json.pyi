from xtrace.base.native._scan import Array, Ints

def split_events(
    data: bytes | memoryview, keys: Array, heads: Ints, numbers: Ints, times: Array
) -> tuple[int, int] | None: ...
