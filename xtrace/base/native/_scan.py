# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""Reads XPlane events and their metadata straight from the wire, without the GIL.

Every read goes through `varint` or `field`, which return NULL rather than pass `end`, or
follows a check against it.
Text is returned as a span: its offset in the buffer times 2**24, plus its length. A length
of 2**24 - 1 stands for any longer one, which is then found in the bytes before the text.
"""

import cython
from cython import int as c_int
from cython import longlong as i64
from cython import p_const_uchar as Bytes
from cython import ulonglong as u64
from cython.cimports.libc.string import memcmp, memset
from cython.cimports.xtrace.base.native._wire import digest, field, prefetch, short_varint, varint

# Where the wanted stats of each record go: one row of `values` and `types` per slot.
Sink = cython.struct(
    base=Bytes,
    limit=Bytes,
    small_slots=cython.schar[16384],  # by stat id, for those of one or two bytes
    stat_ids=cython.pointer[i64],
    slots=cython.pointer[i64],
    wanted=i64,
    values=cython.pointer[i64],
    types=cython.p_uchar,
    stride=i64,
    known_texts=cython.pointer[i64],
    known_mask=u64,
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _span(sink: cython.pointer[Sink], text: Bytes, length: u64) -> i64:
    """The span of `text`, or of an equal text seen before, so that few spans need decoding."""
    if length == 0:
        return 0
    span: i64 = ((text - sink.base) << 24) | (length if length < 0xFFFFFF else 0xFFFFFF)
    if sink.known_mask == 0 or length >= 0xFFFFFF:
        return span
    hashed: u64 = digest(0, text, length)
    i: u64
    for i in range(8):
        cell: cython.pointer[i64] = sink.known_texts + ((hashed + i) & sink.known_mask)
        if cell[0] == 0:
            cell[0] = span
            break
        same_length: cython.bint = cython.cast(u64, cell[0] & 0xFFFFFF) == length
        if same_length and memcmp(sink.base + (cell[0] >> 24), text, length) == 0:
            return cell[0]
    return span


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _stat(sink: cython.pointer[Sink], at: Bytes, end: Bytes, row: i64) -> cython.bint:
    """Store one XStat if it is wanted. Nearly all are a small id followed by one integer."""
    value: u64 = 0
    if end - at > 3 and at[0] == 8:
        slot: i64
        held: Bytes
        if at[1] < 128:
            slot, held = sink.small_slots[at[1]], at + 2
            if slot < 0:
                return True
        elif at[2] < 128:
            slot, held = sink.small_slots[at[1] & 127 | at[2] << 7], at + 3
        else:
            slot, held = -1, at
        # Reading on to the buffer's end lets short numbers take the fast way too.
        is_integer: cython.bint = slot >= 0 and held[0] in (24, 32, 56)
        if is_integer and varint(held + 1, sink.limit, cython.address(value)) == end:
            cell: i64 = slot * sink.stride + row
            sink.values[cell] = value
            sink.types[cell] = held[0] >> 3
            return True
    return _any_stat(sink, at, end, row)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _any_stat(sink: cython.pointer[Sink], at: Bytes, end: Bytes, row: i64) -> cython.bint:
    """A stat's type is the number of the field that held it."""
    tag: u64 = 0
    value: u64 = 0
    stat_id: i64 = 0
    held_tag: u64 = 0
    held: u64 = 0
    held_end: Bytes = at
    while at < end:
        at = field(at, end, cython.address(tag), cython.address(value))
        if at == cython.NULL:
            return False
        if tag == 8:
            stat_id = value
        elif tag in (17, 24, 32, 42, 50, 56, 66):
            held_tag = tag
            held = value
            held_end = at
    i: i64
    for i in range(sink.wanted):
        if sink.stat_ids[i] == stat_id and held_tag:
            cell: i64 = sink.slots[i] * sink.stride + row
            sink.types[cell] = held_tag >> 3
            if held_tag & 7 == 2:
                sink.values[cell] = _span(sink, held_end - held, held)
            else:
                sink.values[cell] = held
            break
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _row_of(keys: cython.pointer[i64], count: i64, key: i64) -> i64:
    """Find `key` in sorted `keys`, which are nearly always consecutive. Absent is `count`."""
    if count == 0:
        return count
    guess: u64 = cython.cast(u64, key) - cython.cast(u64, keys[0])
    if guess < cython.cast(u64, count) and keys[guess] == key:
        return guess
    low: i64 = 0
    high: i64 = count
    while low < high:
        middle: i64 = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low if low < count and keys[low] == key else count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _usual_head(at: Bytes, end: Bytes, head: cython.pointer[u64]) -> Bytes:
    """An event's key, offset and duration, in the order that writers use, or else NULL.

    It reads up to 27 bytes, and only then looks whether it has passed `end`.
    """
    if at[0] != 8:
        return cython.NULL
    if at[1] < 128:
        head[0] = at[1]
        at += 2
    elif at[2] < 128:
        head[0] = at[1] & 127 | at[2] << 7
        at += 3
    else:
        at = short_varint(at + 1, head)
    head[1] = head[2] = 0
    if at != cython.NULL and at[0] == 16:
        at = short_varint(at + 1, head + 1)
    if at != cython.NULL and at < end and at[0] == 24:
        at = short_varint(at + 1, head + 2)
    return at if at != cython.NULL and at <= end else cython.NULL


@cython.cfunc
def _sink(
    data: cython.const[cython.uchar][::1],
    wanted: i64[:, ::1],
    values: i64[:, ::1],
    types: cython.uchar[:, ::1],
) -> Sink:
    sink = cython.declare(Sink)
    sink.base = cython.address(data[0])
    sink.limit = sink.base + data.shape[0]
    i: i64
    memset(sink.small_slots, -1, 16384)
    for i in range(wanted.shape[1]):
        if 0 <= wanted[0, i] < 16384:
            sink.small_slots[wanted[0, i]] = wanted[1, i]
    sink.stat_ids = cython.address(wanted[0, 0])
    sink.slots = cython.address(wanted[1, 0])
    sink.wanted = wanted.shape[1]
    sink.values = cython.address(values[0, 0])
    sink.types = cython.address(types[0, 0])
    sink.stride = values.shape[1]
    sink.known_texts = cython.NULL
    sink.known_mask = 0
    return sink


def list_fields(data: cython.const[cython.uchar][::1], begin: i64, end: i64, out: i64[:, ::1]):
    """List nested fields as (number, field start, content start, end) until `out` is full."""
    base: Bytes = cython.address(data[0])
    at: Bytes = base + begin
    count: i64 = 0
    tag: u64 = 0
    value: u64 = 0
    with cython.nogil:
        while at < base + end and count < out.shape[0]:
            out[count, 1] = at - base
            at = field(at, base + end, cython.address(tag), cython.address(value))
            if at == cython.NULL:
                break
            if tag & 7 == 2:
                out[count, 0] = tag >> 3
                out[count, 2] = at - value - base
                out[count, 3] = at - base
                count += 1
    return (-1 if at == cython.NULL else at - base), count


def scan_kinds(
    data: cython.const[cython.uchar][::1],
    entries: i64[:, ::1],
    wanted: i64[:, ::1],
    heads: i64[:, ::1],
    values: i64[:, ::1],
    types: cython.uchar[:, ::1],
):
    """Read event metadata entries, and their wanted stats.

    `heads` gets key, name and display name, and if it has a fourth row, a digest of both names
    and the stats.
    """
    base: Bytes = cython.address(data[0])
    sink: Sink = _sink(data, wanted, values, types)
    tag: u64 = 0
    value: u64 = 0
    row: i64
    slot: i64
    whole: cython.bint = True
    with cython.nogil:
        for row in range(entries.shape[0]):
            at: Bytes = base + entries[row, 0]
            end: Bytes = base + entries[row, 1]
            while whole and at < end:
                at = field(at, end, cython.address(tag), cython.address(value))
                if at == cython.NULL:
                    whole = False
                elif tag == 8:
                    heads[0, row] = value
                elif tag == 18:
                    inner: Bytes = at - value
                    while whole and inner < at:
                        inner = field(inner, at, cython.address(tag), cython.address(value))
                        if inner == cython.NULL:
                            whole = False
                        elif tag in (18, 34):
                            head: i64 = 1 if tag == 18 else 2
                            heads[head, row] = _span(cython.address(sink), inner - value, value)
                            if heads.shape[0] > 3:
                                heads[3, row] = digest(heads[3, row], inner - value, value)
                        elif tag == 42 and sink.wanted:
                            whole = _stat(cython.address(sink), inner - value, inner, row)
            for slot in range(types.shape[0] if heads.shape[0] > 3 else 0):
                value = values[slot, row]
                if types[slot, row] in (5, 6, 8):
                    heads[3, row] = digest(heads[3, row], base + (value >> 24), value & 0xFFFFFF)
                else:
                    heads[3, row] = digest(
                        heads[3, row], cython.cast(Bytes, cython.address(value)), 8
                    )
    return whole


def scan_events(
    data: cython.const[cython.uchar][::1],
    begin: i64,
    pause: i64,
    end: i64,
    row: i64,
    keys: i64[::1],
    keep: cython.uchar[::1],
    wanted: i64[:, ::1],
    known_texts: i64[::1],
    kinds: c_int[::1],
    times: i64[:, ::1],
    values: i64[:, ::1],
    types: cython.uchar[:, ::1],
):
    """Append a line's events from `row` on, until `pause` is passed or the columns are full.

    `times` gets offset and duration; an aggregate's offset is INT64_MIN plus its occurrences.
    `keep` has one more entry than `keys`, for events without metadata. Returns the position
    (-1 if the bytes are broken), the next row, and the line's timestamp if it came by.
    """
    base: Bytes = cython.address(data[0])
    sink: Sink = _sink(data, wanted, values, types)
    sink.known_texts = cython.address(known_texts[0])
    sink.known_mask = known_texts.shape[0] - 1
    key_list: cython.pointer[i64] = cython.address(keys[0])
    key_count: i64 = keys.shape[0]
    unnamed: i64 = _row_of(key_list, key_count, 0)
    at: Bytes = base + begin
    tag: u64 = 0
    value: u64 = 0
    timestamp: i64 = 0
    has_timestamp: cython.bint = False
    whole: cython.bint = True
    slot: i64
    head = cython.declare(u64[3])
    with cython.nogil:
        while whole and at < base + pause and row < kinds.shape[0]:
            prefetch(at, 2048)  # the processor's own guesses stop at the end of each page
            if end - (at - base) > 128 and at[0] == 34 and at[1] < 128:
                value = at[1]
                at += 2 + value
            else:
                at = field(at, base + end, cython.address(tag), cython.address(value))
                if at == cython.NULL:
                    whole = False
                    break
                if tag == 24:
                    timestamp = value
                    has_timestamp = True
                if tag != 34:
                    continue
            inner: Bytes = at - value
            kind: i64 = unnamed
            offset: u64 = 0
            duration: u64 = 0
            has_stats: cython.bint = False
            rest: Bytes = _usual_head(inner, at, head) if sink.limit - at >= 32 else cython.NULL
            if rest != cython.NULL:
                kind = _row_of(key_list, key_count, head[0])
                if not keep[kind]:
                    continue
                inner, offset, duration = rest, head[1], head[2]
                while whole and at - inner > 1 and inner[0] == 34 and inner[1] < 128:
                    rest = inner + 2 + inner[1]
                    whole = rest <= at
                    if whole and sink.wanted:
                        has_stats = True
                        whole = _stat(cython.address(sink), inner + 2, rest, row)
                    inner = rest
            while whole and inner < at:
                inner = field(inner, at, cython.address(tag), cython.address(value))
                if inner == cython.NULL:
                    whole = False
                elif tag == 34:
                    if sink.wanted:
                        has_stats = True
                        whole = _stat(cython.address(sink), inner - value, inner, row)
                elif tag == 8:
                    kind = _row_of(key_list, key_count, value)
                    if not keep[kind]:
                        break
                elif tag == 16:
                    offset = value
                elif tag == 24:
                    duration = value
                elif tag == 40:
                    offset = (cython.cast(u64, 1) << 63) | (
                        value if value >> 31 == 0 else 0x7FFFFFFF
                    )
            if keep[kind]:
                kinds[row] = kind
                times[0, row] = offset
                times[1, row] = duration
                row += 1
            elif has_stats:
                for slot in range(types.shape[0]):
                    types[slot, row] = 0
    return (at - base if whole else -1), row, (timestamp if has_timestamp else None)
