# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""Single passes over events in time order, without the GIL. `xtrace.intervals` is their front."""

import cython
from cython import int as c_int
from cython import longlong as i64


def nest(start: i64[::1], duration: i64[::1], stack: i64[::1], self_time: i64[::1]):
    depth: i64 = 0
    i: i64
    with cython.nogil:
        for i in range(start.shape[0]):
            self_time[i] = duration[i]
            while depth:
                top: i64 = stack[depth - 1]
                if start[top] <= start[i] and start[i] + duration[i] <= start[top] + duration[top]:
                    self_time[top] = max(0, self_time[top] - duration[i])
                    break
                depth -= 1
            stack[depth] = i
            depth += 1


def tally(group: c_int[::1], self_time: i64[::1], duration: i64[::1], sums: i64[:, ::1]):
    i: i64
    with cython.nogil:
        for i in range(group.shape[0]):
            sums[group[i], 0] += 1
            sums[group[i], 1] += self_time[i]
            sums[group[i], 2] += duration[i]


def sweep(
    start: i64[::1],
    duration: i64[::1],
    bounds: i64[::1],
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


def extent(start: i64[::1], duration: i64[::1]):
    first: i64 = start[0]
    last: i64 = start[0]
    i: i64
    with cython.nogil:
        for i in range(start.shape[0]):
            first = min(first, start[i])
            last = max(last, start[i] + duration[i])
    return first, last


def rows_where(codes: c_int[::1], is_wanted: cython.uchar[::1], rows: i64[::1]):
    count: i64 = 0
    i: i64
    with cython.nogil:
        for i in range(codes.shape[0]):
            rows[count] = i
            count += is_wanted[codes[i]]
    return count
