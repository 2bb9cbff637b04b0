# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""Single passes over events, without the GIL. `xtrace.base.intervals` and `xtrace.base.arrays` call them."""

import cython
from cython import int as c_int
from cython import longlong as i64


def nest(
    start: cython.const[i64][::1],
    duration: cython.const[i64][::1],
    stack: i64[:, ::1],
    self_time: i64[::1],
):
    """`self_time` may be `start` itself. Returns the first start and the last end."""
    first: i64 = start[0]
    last: i64 = start[0]
    depth: i64 = 0
    i: i64
    with cython.nogil:
        for i in range(start.shape[0]):
            begin: i64 = start[i]
            length: i64 = duration[i]
            first, last = min(first, begin), max(last, begin + length)
            self_time[i] = length
            while depth:
                if stack[depth - 1, 1] <= begin and begin + length <= stack[depth - 1, 2]:
                    top: i64 = stack[depth - 1, 0]
                    self_time[top] = max(0, self_time[top] - length)
                    break
                depth -= 1
            stack[depth, 0] = i
            stack[depth, 1] = begin
            stack[depth, 2] = begin + length
            depth += 1
    return first, last


def tally(
    group: cython.const[c_int][::1],
    self_time: cython.const[i64][::1],
    duration: cython.const[i64][::1],
    begin: cython.const[i64][::1],
    end: cython.const[i64][::1],
    sums: i64[:, ::1],
):
    stretch: i64
    i: i64
    with cython.nogil:
        for stretch in range(begin.shape[0]):
            for i in range(begin[stretch], end[stretch]):
                sums[group[i], 0] += 1
                sums[group[i], 1] += self_time[i]
                sums[group[i], 2] += duration[i]


def refine(
    codes: cython.const[c_int][::1],
    values: cython.const[i64][::1],
    slots: c_int[::1],
    first: i64[::1],
    refined: c_int[::1],
):
    """Number the distinct pairs of code and value, in a hash table with linear probing.

    `slots` is all -1, and its size is a power of two. Returns how many pairs there are, or -1 if
    they are more than `first` can list.
    """
    golden: cython.ulonglong = 0x9E3779B97F4A7C15
    mask: i64 = slots.shape[0] - 1
    count: i64 = 0
    i: i64
    with cython.nogil:
        for i in range(codes.shape[0]):
            mixed: cython.ulonglong = cython.cast(cython.ulonglong, values[i]) * golden
            mixed = ((mixed ^ (mixed >> 32)) + codes[i]) * golden
            slot: i64 = (mixed >> 32) & mask
            while slots[slot] >= 0:
                known: i64 = first[slots[slot]]
                if values[known] == values[i] and codes[known] == codes[i]:
                    break
                slot = (slot + 1) & mask
            if slots[slot] < 0:
                if count == first.shape[0]:
                    count = -1
                    break
                slots[slot] = count
                first[count] = i
                count += 1
            refined[i] = slots[slot]
    return count


def sweep(
    start: cython.const[i64][::1],
    duration: cython.const[i64][::1],
    bounds: cython.const[i64][::1],
    shortest_gap: i64,
    segments: i64[:, ::1],
    gaps: i64[:, ::1],
):
    gap_count: i64 = 0
    reach: i64 = start[0]
    segment: i64
    i: i64
    with cython.nogil:
        for segment in range(bounds.shape[0] - 1):
            busy: i64 = 0
            for i in range(bounds[segment], bounds[segment + 1]):
                if start[i] - reach >= shortest_gap:
                    gaps[gap_count, 0] = reach
                    gaps[gap_count, 1] = start[i]
                    gap_count += 1
                busy += max(0, start[i] + duration[i] - max(reach, start[i]))
                reach = max(reach, start[i] + duration[i])
            segments[segment, 0] = busy
            segments[segment, 1] = reach
    return gap_count


def compact(codes: c_int[::1], rows: c_int[::1]):
    """Number the codes in use in `rows`, which is all zeros, and renumber `codes` in place."""
    used: c_int = 0
    i: i64
    with cython.nogil:
        for i in range(codes.shape[0]):
            rows[codes[i]] = 1
        for i in range(rows.shape[0]):
            used += rows[i]
            rows[i] = used - 1 if rows[i] else -1
        for i in range(codes.shape[0]):
            codes[i] = rows[codes[i]]


def extent(start: cython.const[i64][::1], duration: cython.const[i64][::1]):
    first: i64 = start[0]
    last: i64 = start[0]
    i: i64
    with cython.nogil:
        for i in range(start.shape[0]):
            first = min(first, start[i])
            last = max(last, start[i] + duration[i])
    return first, last


def rows_where(
    codes: cython.const[c_int][::1], is_wanted: cython.const[cython.uchar][::1], rows: i64[::1]
):
    count: i64 = 0
    i: i64
    with cython.nogil:
        for i in range(codes.shape[0]):
            rows[count] = i
            count += is_wanted[codes[i]]
    return count
