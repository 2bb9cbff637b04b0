# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""Takes the numbers that vary out of a list of JSON events, and digests what is left of each.

It validates only what it takes out. A JSON decoder must accept one event of each digest.
"""

import cython
from cython import longlong as i64
from cython import p_const_uchar as Bytes
from cython import ulonglong as u64
from cython.cimports.libc.string import memchr, memcmp, memcpy
from cython.cimports.xtrace.base.native._wire import digest

# Rows of `keys`: these three, and then the arguments that are numbers.
TS = cython.declare(i64, 0)
DUR = cython.declare(i64, 1)
ARGS = cython.declare(i64, 2)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _after_space(at: Bytes, end: Bytes) -> Bytes:
    while at < end and at[0] in b" \n\r\t":
        at += 1
    return at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _closing_quote(text: Bytes, end: Bytes) -> Bytes:
    """`text` follows an opening quote. NULL if it is never closed."""
    at: Bytes = text
    while at < end:
        at = cython.cast(Bytes, memchr(at, ord('"'), end - at))
        if at == cython.NULL:
            break
        escapes: Bytes = at
        while escapes > text and (escapes - 1)[0] == ord("\\"):
            escapes -= 1
        if (at - escapes) & 1 == 0:
            return at
        at += 1
    return cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _integer(at: Bytes, end: Bytes, is_quoted: cython.bint, out: cython.pointer[i64]) -> Bytes:
    """The place after a whole value of up to 18 plain digits, or else NULL."""
    begin: Bytes = at
    value: i64 = 0
    while at < end and at - begin < 18 and ord("0") <= at[0] <= ord("9"):
        value = value * 10 + at[0] - ord("0")
        at += 1
    if not begin < at < end or (begin[0] == ord("0") and at - begin > 1):
        return cython.NULL
    if at[0] != ord('"') if is_quoted else at[0] not in b",} \n\r\t":
        return cython.NULL
    out[0] = value
    return at


def split_events(
    data: cython.const[cython.uchar][::1],
    keys: cython.const[cython.uchar][:, ::1],
    heads: i64[:, ::1],
    numbers: i64[:, ::1],
    times: cython.uchar[::1],
):
    """`data` holds events with commas between them. A row of `keys` is a length and a name.

    `heads` gets each event's digest, begin and end. `numbers` gets its arguments, or -1 where none
    was taken out. `times` gets the text of each `ts` and `dur`, with a comma after each.
    Returns the number of events and the length of that text, or None for anything unusual.
    """
    base: Bytes = cython.address(data[0])
    end: Bytes = base + data.shape[0]
    at: Bytes = _after_space(base, end)
    time_texts = cython.declare(Bytes[2])
    time_lengths = cython.declare(i64[2])
    count: i64 = 0
    written: i64 = 0
    key: i64
    while at < end and at[0] == ord("{") and count < heads.shape[0]:
        heads[count, 1] = at - base
        for key in range(numbers.shape[1]):
            numbers[count, key] = -1
        time_lengths[TS] = time_lengths[DUR] = 0
        undigested: Bytes = at
        digested: u64 = 0
        seen: u64 = 0
        in_arguments: cython.bint = False
        depth: i64 = 1
        at += 1
        while depth:
            if at == end:
                return None
            letter: cython.uchar = at[0]
            at += 1
            if letter != ord('"'):
                depth += (letter in b"{[") - (letter in b"}]")
                continue
            text: Bytes = at
            at = _closing_quote(text, end)
            if at == cython.NULL:
                return None
            length: i64 = at - text
            at = _after_space(at + 1, end)
            if at == end or at[0] != ord(":") or depth > 1 + in_arguments:
                continue
            if memchr(text, ord("\\"), length) != cython.NULL:  # it may spell one of the keys
                return None
            found: i64 = -1
            for key in range(
                0 if depth == 1 else ARGS + 1, ARGS + 1 if depth == 1 else keys.shape[0]
            ):
                if keys[key, 0] == length and not memcmp(
                    cython.address(keys[key, 1]), text, length
                ):
                    found = key
            at = _after_space(at + 1, end)
            if depth == 1:
                in_arguments = found == ARGS
            if found < 0:
                continue
            if at == end or seen >> found & 1:
                return None
            seen |= cython.cast(u64, 1) << found
            value: Bytes = at
            if found > ARGS:
                is_quoted: cython.bint = at[0] == ord('"')
                value += is_quoted
                cell: cython.pointer[i64] = cython.address(numbers[count, found - ARGS - 1])
                after: Bytes = _integer(value, end, is_quoted, cell)
                if after != cython.NULL:
                    digested = digest(digested, undigested, value - undigested)
                    undigested, at = after, after + is_quoted
            elif found < ARGS:
                while at < end and at[0] in b"0123456789.eE+-":
                    at += 1
                if at == value:
                    return None
                time_texts[found], time_lengths[found] = value, at - value
                digested = digest(digested, undigested, value - undigested)
                undigested = at
        heads[count, 0] = digest(digested, undigested, at - undigested)
        heads[count, 2] = at - base
        count += 1
        for key in range(2):
            if written + time_lengths[key] + 2 > times.shape[0]:
                return None
            if time_lengths[key]:
                memcpy(cython.address(times[written]), time_texts[key], time_lengths[key])
            else:
                times[written] = ord("0")
            written += max(time_lengths[key], 1) + 1
            times[written - 1] = ord(",")
        at = _after_space(at, end)
        if at == end:
            return count, written
        if at[0] != ord(","):
            return None
        at = _after_space(at + 1, end)
    return None
