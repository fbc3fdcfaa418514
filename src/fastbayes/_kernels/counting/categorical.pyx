# Columns of category codes. A table has a line for each level of each column in turn, and one
# last line for all that is skipped: gaps, and codes past a column's levels.
#
# Needs rows/faults, rows/lookup, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

import numpy as np


@cython.final
cdef class Levels:
    """Finds the lines of a row of codes."""

    cdef Buffer sizes, starts
    cdef Py_ssize_t n_columns, stride, skipped

    def __init__(self, sizes):
        self.n_columns = len(sizes)
        self.stride = round_up(self.n_columns, LANES)
        padded = np.zeros(self.stride)
        padded[:self.n_columns] = sizes
        if not (padded.min() >= 0 and padded.sum() < 2**31 - 1):
            raise ValueError("The number of levels is out of range.")
        self.skipped = int(padded.sum())
        self.sizes = new_table(padded, padded.shape)
        self.starts = new_table(np.cumsum(padded) - padded, padded.shape)

    cdef void read_lines(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* strip, int32_t* lines
    ) noexcept nogil:
        cdef Py_ssize_t row, j, stride = self.stride
        cdef const real* sizes = self.sizes.data
        cdef const real* starts = self.starts.data
        cdef Vec code, line, skipped = splat(self.skipped)
        X.read_strip(first, count, strip)
        check_codes(X, strip, count * stride)
        for row in range(count):
            for j in strided(0, stride, LANES):
                code = maximum(splat(0), load(strip + row * stride + j))
                line = select(less(code, load(sizes + j)), code + load(starts + j), skipped)
                store(lines + row * stride + j, line)


cdef inline void check_codes(Matrix X, const real* codes, Py_ssize_t size) noexcept nogil:
    cdef Vec code, part, lowest = splat(0), fraction = splat(0), rounder = splat(ROUNDER)
    cdef Py_ssize_t i
    for i in strided(0, size, LANES):
        lowest = minimum(load(codes + i), lowest)
    for i in strided(0, size if X.storage in (FLOAT16, FLOAT32, FLOAT64) else 0, LANES):
        code = minimum(splat(ROUNDER / 4), load(codes + i))
        part = (code + rounder - rounder) - code
        fraction = maximum(part * part, fraction)
    if any_lane(less(lowest, splat(0))):
        X.faults |= NEGATIVE
    if any_lane(less(splat(0), fraction)):
        X.faults |= FRACTION


cdef class Categorical(Density):
    """Σ_j log_probabilities[c, line of x_j]"""

    cdef Levels levels
    cdef Lines table
    cdef Py_ssize_t strip_at, lines_at

    def __init__(self, sizes, log_probabilities):
        self.levels = Levels(sizes)
        k = len(log_probabilities)
        self.describe((k, len(sizes)), 0, row_scores_size(k))
        self.strip_at = self.reserve(LANES * self.levels.stride)
        self.lines_at = self.reserve(LANES * self.levels.stride)
        self.tolerated = GAP
        lines = np.concatenate([log_probabilities, np.zeros((k, 1))], axis=1)
        self.table = Lines(lines, (k, self.levels.skipped + 1))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        cdef Py_ssize_t start, height, i, k = self.n_components, stride = self.levels.stride
        cdef real* strip = sums + self.strip_at
        cdef int32_t* lines = <int32_t*>(sums + self.lines_at)
        clear(sums, count * round_up(k, LANES))
        for start in strided(0, count, LANES):
            height = min(<Py_ssize_t>LANES, count - start)
            self.levels.read_lines(X, first + start, height, strip, lines)
            for i in range(height):
                add_lines(
                    sums + (start + i) * round_up(k, LANES), self.table,
                    lines + i * stride, <const real*>NULL, self.n_columns,
                )
        add_row_scores(scores, sums, k, count)


cdef class LevelSums(Accumulator):
    """Each component's weight on each line."""

    cdef Levels levels
    cdef Buffer table
    cdef Py_ssize_t strip_at, lines_at

    def __init__(self, sizes, Py_ssize_t k):
        self.levels = Levels(sizes)
        self.n_components, self.n_columns, self.tolerated = k, len(sizes), GAP
        self.reserve(row_scores_size(k))
        self.strip_at = self.reserve(LANES * self.levels.stride)
        self.lines_at = self.reserve(LANES * self.levels.stride)
        shape = self.levels.skipped + 1, round_up(k, LANES)
        self.table = new_table(np.broadcast_to(0.0, shape), shape)

    def totals(self):
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = self.levels.skipped, round_up(self.n_components, LANES)
        lines = cnp.PyArray_SimpleNewFromData(2, shape, REAL_TYPE, self.table.data)
        return (lines[:, :self.n_components].T.copy(),)

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights, real* shares
    ) noexcept nogil:
        cdef Py_ssize_t start, i, c, j, k = self.n_components, d = self.n_columns
        cdef Py_ssize_t stride = self.levels.stride, width = round_up(k, LANES)
        cdef real* strip = shares + self.strip_at
        cdef int32_t* lines = <int32_t*>(shares + self.lines_at)
        cdef real* table = self.table.data
        cdef real* target
        cdef Vec share
        for start in strided(0, count, LANES):
            if start % ROWS == 0:
                by_row(weights + start * k, k, shares)
            self.levels.read_lines(
                X, first + start, min(<Py_ssize_t>LANES, count - start), strip, lines
            )
            for i in range(min(<Py_ssize_t>LANES, count - start)):
                for c in strided(0, k, LANES):
                    share = load(shares + (start % ROWS + i) * width + c)
                    for j in range(d):
                        target = table + lines[i * stride + j] * width + c
                        store(target, load(target) + share)


def count_levels(values, cnp.ndarray weights):
    """One more than each column's highest code, among the rows of positive weight."""
    cdef Matrix X = new_matrix(values, values.shape[1], False)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef Py_ssize_t first, count, i, j
    cdef Py_ssize_t stride = round_up(X.n_columns, LANES), height = strip_height(X)
    cdef Buffer strip = new_buffer(height * stride)
    cdef cnp.ndarray highest = np.full(stride, -1.0)
    cdef real* codes = <real*>cnp.PyArray_DATA(highest)
    cdef Vec most
    with nogil:
        for first in strided(0, X.n_rows, height):
            count = min(height, X.n_rows - first)
            X.read_strip(first, count, strip.data)
            check_codes(X, strip.data, count * stride)
            for j in strided(0, stride, LANES):
                most = load(codes + j)
                for i in range(count):
                    if row_weights == NULL or row_weights[first + i] > 0:
                        most = maximum(load(strip.data + i * stride + j), most)
                store(codes + j, most)
    X.check(GAP)
    return highest[:X.n_columns] + 1


def count_codes(values, sizes, cnp.ndarray labels not None, cnp.ndarray weights, Py_ssize_t k):
    """The weight of each label on each line. The last line is what was skipped."""
    cdef Levels levels = Levels(sizes)
    cdef Matrix X = new_matrix(values, levels.n_columns, False)
    cdef const int32_t* row_labels = labels_of(labels, X.n_rows, k)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef Py_ssize_t first, count, i, j, d = X.n_columns
    cdef Py_ssize_t stride = levels.stride, height = strip_height(X), n_lines = levels.skipped + 1
    cdef Buffer strip = new_buffer(2 * height * stride)
    cdef int32_t* lines = <int32_t*>(strip.data + height * stride)
    cdef cnp.ndarray counts = np.zeros((k, n_lines))
    cdef double* label_counts
    cdef double weight
    with nogil:
        for first in strided(0, X.n_rows, height):
            count = min(height, X.n_rows - first)
            levels.read_lines(X, first, count, strip.data, lines)
            for i in range(count):
                weight = row_weights[first + i] if row_weights else 1
                label_counts = <double*>cnp.PyArray_DATA(counts) + row_labels[first + i] * n_lines
                for j in range(d):
                    label_counts[lines[i * stride + j]] += weight
    X.check(GAP)
    return counts
