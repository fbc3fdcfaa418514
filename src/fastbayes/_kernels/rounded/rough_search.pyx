# Roughly the two nearest centres of each row: by the 8-bit scores alone, with nothing compared
# again. A mini-batch needs no more.
#
# Where there are many centres, those near each other form districts of DISTRICT consecutive ones,
# and a row meets only the districts whose means are nearest to it.
#
# Needs rounded/rounded_products, rounded/rounding, rows/matrix, rows/memory.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t

import numpy as np

cdef enum:
    DISTRICT = 64
    VISITORS = 1024  # rows that are sorted into districts at a time

at_compile_time(DISTRICT % LANES == 0)  # a district is whole vectors

district_size = DISTRICT


@cython.final
cdef class RoughSearch:
    """One call's search. `means` has a centre for each district, of which a row visits some."""

    cdef RoundedCentres centres, means
    cdef Matrix X
    cdef Py_ssize_t n_visits, height
    cdef Frame frame
    cdef real blur
    cdef Buffer points, codes, scores, row_buffer
    cdef Row* rows
    cdef cnp.ndarray visitors, n_visitors

    def __init__(
        self, RoundedCentres centres not None, values, RoundedCentres means, Py_ssize_t n_visits
    ):
        cdef Frame frame = centres.frame
        self.centres, self.means, self.n_visits = centres, means, n_visits
        self.X = new_listed_matrix(values, frame.d, False)
        self.height = STRIP if means is None else max(min(VISITORS, self.X.n_rows), 1)
        self.frame, self.blur = frame, frame.blur(self.X)
        self.points, self.row_buffer = new_buffer(TALL * frame.stride), new_rows(self.height)
        self.codes = new_buffer(self.height * frame.width // 4)
        self.rows = <Row*>self.row_buffer.data
        if means is not None:
            if means.frame is not frame or means.k * DISTRICT != round_up(centres.k, DISTRICT):
                raise ValueError("The means do not match the districts.")
            self.scores = new_buffer(STRIP * means.padded)
            self.visitors = np.empty((means.padded, self.height), np.uint16)
            self.n_visitors = np.empty(means.padded, np.int32)

    def two_nearest(self):
        """Each row's label, its two lowest scores, and the slack in its distance."""
        cdef Py_ssize_t first, count, i, n = self.X.n_rows
        cdef cnp.ndarray labels = np.empty(n, np.int32), figures = np.empty((3, n), dtype)
        cdef real* best = <real*>cnp.PyArray_DATA(figures)
        cdef int32_t* label = <int32_t*>cnp.PyArray_DATA(labels)
        cdef Row* row
        with nogil:
            for first in strided(0, n, self.height):
                count = min(self.height, n - first)
                self.read(first, count)
                if self.means is None:
                    self.visit(NULL, count, 0, self.centres.padded, first + count)
                else:
                    self.visit_districts(count)
                for i in range(first, first + count):
                    row = self.rows + i - first
                    best[i] = least_lane(row.best)
                    label[i] = min(best_centre(row, best[i]), self.centres.k - 1)
                    best[n + i] = runner_up(row, label[i] % LANES)
                    best[2 * n + i] = row.rounded.error + self.centres.errors.data[label[i]]
        return labels, *figures

    cdef void read(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Placed placed[TALL]
        cdef Py_ssize_t i, slot, size
        cdef real* x
        cdef uint8_t* codes
        for i in range(count):
            slot, size = i % TALL, min(<Py_ssize_t>TALL, count - i)
            if slot == 0:
                read_placed(
                    self.frame, self.X, first + i, size, self.points.data, placed, self.blur
                )
            x = self.points.data + slot * self.frame.stride
            codes = <uint8_t*>self.codes.data + i * self.frame.width
            start_row(self.rows + i, codes, self.frame.round_row(x, placed[slot], codes))

    cdef void visit(
        self, const uint16_t* visitors, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        Py_ssize_t next_row,
    ) noexcept nogil:
        cdef Row* listed[VISITORS + TALL]
        cdef Py_ssize_t i
        for i in range(count):
            listed[i] = self.rows + (visitors[i] if visitors else i)
        cdef Ahead ahead = rows_ahead(self.X, next_row, STRIP)
        if count:
            stop = min(stop, self.centres.padded)
            score_rows(self.centres, listed, count, start, stop, &ahead, BEST | SECOND)

    cdef void visit_districts(self, Py_ssize_t count) noexcept nogil:
        cdef uint16_t* visitors = <uint16_t*>cnp.PyArray_DATA(self.visitors)
        cdef int32_t* sizes = <int32_t*>cnp.PyArray_DATA(self.n_visitors)
        cdef Py_ssize_t i, first, district, size, padded = self.means.padded
        cdef Row* row
        cdef Vec limit
        cdef uint64_t near
        memset(sizes, 0, padded * sizeof(int32_t))
        for i in range(count):
            self.rows[i].scores = self.scores.data + i % STRIP * padded
        for i in range(count):
            row = self.rows + i
            if i % STRIP == 0:
                size = min(<Py_ssize_t>STRIP, count - i)
                score_all(self.means, row, size, rows_ahead(self.X, 0, 0))
            limit = splat(limit_of(row.scores, self.means.k, least_lane(row.best), self.n_visits))
            for first in strided(0, padded, LANES):
                near = lane_bits(less(load(row.scores + first), limit))
                while near:
                    district = first + lowest_bit(near)
                    near &= near - 1
                    visitors[district * self.height + sizes[district]] = i
                    sizes[district] += 1
            start_row(row, row.codes, row.rounded)
        for district in range(self.means.k):
            first = district * DISTRICT
            self.visit(
                visitors + district * self.height, sizes[district], first, first + DISTRICT,
                self.X.n_rows,
            )


cdef inline real runner_up(const Row* row, int winning_lane) noexcept nogil:
    cdef real others[LANES]
    store(&others[0], row.best)
    others[winning_lane] = INFINITE
    return least_lane(minimum(load(&others[0]), row.second))


cdef real limit_of(
    const real* scores, Py_ssize_t size, real lowest, Py_ssize_t count
) noexcept nogil:
    """A score that at least `count` are under, and few more: by doubling, then by bisection."""
    cdef real low = lowest, high = INFINITE, step = max(lowest, 0) / 8 + 1, trial, found
    cdef Py_ssize_t c, _
    cdef Vec under
    for _ in range(24):
        trial, under = low + min(step, (high - low) / 2), splat(0)
        for c in strided(0, size, LANES):
            under = under + select(less(load(scores + c), splat(trial)), splat(1), splat(0))
        found = sum_lanes(under)
        if found < count:
            low, step = trial, 2 * step
        elif found > count + count // 8:
            high = trial
        else:
            return trial
    return high
