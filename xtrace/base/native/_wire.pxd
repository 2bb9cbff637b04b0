# cython: language_level=3
# Reads bytes for the scanners. A function that steps over some returns the place after, or NULL.

from libc.string cimport memcpy

ctypedef unsigned long long u64
ctypedef const unsigned char *Bytes

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define xtrace_prefetch(at, ahead) __builtin_prefetch((const void *)((size_t)(at) + (ahead)))
    #define xtrace_bytes_to_lowest_bit(bits) ((__builtin_ctzll(bits) >> 3) + 1)
    #else
    #define xtrace_prefetch(at, ahead)
    #define xtrace_bytes_to_lowest_bit(bits) \\
        (((((bits) ^ ((bits) - 1)) & 0x0101010101010101ULL) * 0x0101010101010101ULL) >> 56)
    #endif
    """
    # A hint, which reads nothing and so cannot fault.
    void prefetch "xtrace_prefetch"(Bytes at, size_t ahead) noexcept nogil
    u64 bytes_to_lowest_bit "xtrace_bytes_to_lowest_bit"(u64 bits) noexcept nogil


cdef inline Bytes short_varint(Bytes at, u64 *out) noexcept nogil:
    """One of up to 8 bytes, without a branch per byte. The caller sees to it that 8 can be read."""
    cdef u64 word = 0
    memcpy(&word, at, 8)
    cdef u64 stops = ~word & 0x8080808080808080ULL
    if not stops:
        return NULL
    word &= stops ^ (stops - 1)
    word = (word & 0x007F007F007F007FULL) | ((word & 0x7F007F007F007F00ULL) >> 1)
    word = (word & 0x00003FFF00003FFFULL) | ((word & 0x3FFF00003FFF0000ULL) >> 2)
    out[0] = <unsigned int>word | ((word >> 32) << 28)
    return at + bytes_to_lowest_bit(stops)


cdef inline Bytes varint(Bytes at, Bytes end, u64 *out) noexcept nogil:
    cdef u64 word = 0
    cdef int shift = 0
    cdef Bytes after
    if at < end and at[0] < 128:
        out[0] = at[0]
        return at + 1
    if end - at >= 8:
        after = short_varint(at, out)
        if after != NULL:
            return after
    while at < end and shift < 70:
        word |= <u64>(at[0] & 127) << shift
        if at[0] < 128:
            out[0] = word
            return at + 1
        at += 1
        shift += 7
    return NULL


cdef inline Bytes field(Bytes at, Bytes end, u64 *tag, u64 *value) noexcept nogil:
    """Step over one field. For a nested one, `value` is the length of what was stepped over."""
    if at[0] < 128:  # callers are short of `end`
        tag[0] = at[0]
        at += 1
    else:
        at = varint(at, end, tag)
    if at == NULL or tag[0] < 8:
        return NULL
    cdef u64 wire_type = tag[0] & 7
    if wire_type == 0:
        return varint(at, end, value)
    if wire_type == 2:
        at = varint(at, end, value)
        if at == NULL or value[0] > <u64>(end - at):
            return NULL
        return at + value[0]
    if wire_type == 1 and end - at >= 8:
        memcpy(value, at, 8)
        return at + 8
    if wire_type == 5 and end - at >= 4:
        return at + 4
    return NULL


cdef inline u64 digest(u64 so_far, Bytes text, u64 length) noexcept nogil:
    cdef u64 multiplier = 0x1F3D5B79A3C59AC3ULL
    cdef u64 word
    cdef u64 i = 0
    so_far = (so_far ^ length) * multiplier
    while i < length:
        word = 0
        if length - i >= 8:
            memcpy(&word, text + i, 8)
        else:
            memcpy(&word, text + i, length - i)
        so_far = (so_far ^ word) * multiplier
        so_far ^= so_far >> 29
        i += 8
    return so_far
