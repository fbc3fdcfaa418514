# Columns of category codes. A table has a line for each level of each column in turn, and one
# last line for all that is skipped: gaps, and codes past a column's levels.
#
# Needs rows/faults, rows/lookup, rows/matrix, rows/memory, rows/tiles, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

import numpy as np


cdef enum:
    ROWS_AT_ONCE = 8  # whose sums of lines hide the latency of an addition

at_compile_time(ROWS % ROWS_AT_ONCE == 0)


@cython.final
cdef class Levels:
    """Finds the lines of a tile of codes, as places in a table whose lines are `stride` long."""

    cdef Buffer sizes, starts
    cdef Py_ssize_t n_columns, stride, skipped, scratch_size

    def __init__(self, sizes, Py_ssize_t stride):
        cdef Py_ssize_t j, d = len(sizes)
        self.n_columns, self.stride, self.scratch_size = d, stride, 2 * min(d, PANEL) * ROWS
        self.sizes, self.starts = new_table(sizes, (d,)), new_buffer(d)
        for j in range(d):
            if not (0 <= self.sizes.data[j] < 2.0**31 / stride - self.skipped - 1):
                raise ValueError("The number of levels is out of range.")
            self.starts.data[j] = self.skipped * stride
            self.skipped += <Py_ssize_t>self.sizes.data[j]
            self.sizes.data[j] = <Py_ssize_t>self.sizes.data[j]

    cdef const int32_t* read_places(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column, Py_ssize_t width,
        real* tile,
    ) noexcept nogil:
        """ROWS places for each of at most PANEL columns."""
        cdef int32_t* places = <int32_t*>(tile + width * ROWS)
        cdef Vec code, size, start, place
        cdef Vec stride = splat(self.stride), skipped = splat(self.skipped * self.stride)
        cdef Py_ssize_t i, j
        X.read_tile(first, count, column, width, tile)
        check_codes(X, tile, 0 if X.storage == UINT8 else width * ROWS)
        for j in range(width):
            size, start = splat(self.sizes.data[column + j]), splat(self.starts.data[column + j])
            for i in strided(j * ROWS, (j + 1) * ROWS, LANES):
                code = maximum(splat(0), load(tile + i))
                place = select(less(code, size), mul_add(code, stride, start), skipped)
                store(places + i, place)
        return places


cdef inline void check_codes(Matrix X, const real* codes, Py_ssize_t size) noexcept nogil:
    """`size` is a multiple of ROWS."""
    cdef Vec lowest[UNROLL]
    cdef Vec fraction[UNROLL]
    cdef Vec code, part, rounder = splat(ROUNDER)
    cdef bint has_floats = X.storage in (FLOAT16, FLOAT32, FLOAT64)
    cdef Py_ssize_t i
    cdef int u
    fill_sums(lowest, splat(0), 1)
    fill_sums(fraction, splat(0), 1)
    for i in strided(0, size, ROWS):
        for u in range(UNROLL):
            lowest[u] = minimum(load(codes + i + u * LANES), lowest[u])
            if has_floats:
                code = minimum(splat(ROUNDER / 4), load(codes + i + u * LANES))
                part = (code + rounder - rounder) - code
                fraction[u] = maximum(part * part, fraction[u])
    for u in range(UNROLL):
        X.faults |= NEGATIVE if any_lane(less(lowest[u], splat(0))) else 0
        X.faults |= FRACTION if any_lane(less(splat(0), fraction[u])) else 0


cdef inline void add_places(
    real* sums, Py_ssize_t stride, const real* table, const int32_t* places, Py_ssize_t width
) noexcept nogil:
    """One vector of each line, for ROWS_AT_ONCE rows."""
    cdef Vec total[ROWS_AT_ONCE]
    cdef Py_ssize_t j
    cdef int i
    for i in range(ROWS_AT_ONCE):
        total[i] = load(sums + i * stride)
    for j in range(width):
        for i in range(ROWS_AT_ONCE):
            total[i] = total[i] + load(table + places[j * ROWS + i])
    for i in range(ROWS_AT_ONCE):
        store(sums + i * stride, total[i])


cdef class Categorical(Density):
    """Σ_j log_probabilities[c, line of x_j]"""

    cdef Levels levels
    cdef Lines table
    cdef Py_ssize_t tile_at

    def __init__(self, sizes, log_probabilities):
        k = len(log_probabilities)
        lines = np.concatenate([log_probabilities, np.zeros((k, 1))], axis=1)
        self.table = Lines(lines, lines.shape)
        self.levels = Levels(sizes, self.table.stride)
        if lines.shape != (k, self.levels.skipped + 1):
            raise ValueError(f"Expected parameters for {self.levels.skipped} levels.")
        self.describe((k, len(sizes)), 0, row_scores_size(k))
        self.tile_at, self.tolerated = self.reserve(self.levels.scratch_size), GAP

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        cdef Py_ssize_t i, j, c, width, k = self.n_components, stride = round_up(k, LANES)
        cdef const real* table = self.table.data
        cdef const int32_t* places
        clear(sums, round_up(count, ROWS_AT_ONCE) * stride)
        for j in strided(0, self.n_columns, PANEL):
            width = min(<Py_ssize_t>PANEL, self.n_columns - j)
            places = self.levels.read_places(X, first, count, j, width, sums + self.tile_at)
            for i in strided(0, count, ROWS_AT_ONCE):
                for c in strided(0, k, LANES):
                    add_places(sums + i * stride + c, stride, table + c, places + i, width)
        add_row_scores(scores, sums, k, count)


cdef class LevelSums(Accumulator):
    """Each component's weight on each line."""

    cdef Levels levels
    cdef Buffer table
    cdef Py_ssize_t tile_at

    def __init__(self, sizes, Py_ssize_t k):
        self.levels = Levels(sizes, round_up(k, LANES))
        self.n_components, self.n_columns, self.tolerated = k, len(sizes), GAP
        self.reserve(row_scores_size(k))
        self.tile_at = self.reserve(self.levels.scratch_size)
        self.table = new_zeros((self.levels.skipped + 1) * self.levels.stride)

    def totals(self):
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = self.levels.skipped, self.levels.stride
        lines = cnp.PyArray_SimpleNewFromData(2, shape, REAL_TYPE, self.table.data)
        return (lines[:, :self.n_components].T.copy(),)

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights, real* shares
    ) noexcept nogil:
        cdef Py_ssize_t start, height, j, width, k = self.n_components
        cdef const int32_t* places
        for start in strided(0, count, ROWS):
            height = min(<Py_ssize_t>ROWS, count - start)
            by_row(weights + start * k, k, shares)
            for j in strided(0, self.n_columns, PANEL):
                width = min(<Py_ssize_t>PANEL, self.n_columns - j)
                places = self.levels.read_places(
                    X, first + start, height, j, width, shares + self.tile_at
                )
                add_shares(self.table.data, places, height, width, shares, self.levels.stride)


cdef inline void add_shares(
    real* table, const int32_t* places, Py_ssize_t height, Py_ssize_t width, const real* shares,
    Py_ssize_t stride,
) noexcept nogil:
    """Row by row, because the next row's code in a column is often the same, and would wait."""
    cdef Py_ssize_t i, c, j
    cdef real* target
    cdef Vec share
    for c in strided(0, stride, LANES):
        for i in range(height):
            share = load(shares + i * stride + c)
            for j in range(width):
                target = table + c + places[j * ROWS + i]
                store(target, load(target) + share)


def count_levels(values, cnp.ndarray weights):
    """One more than each column's highest code, among the rows of positive weight."""
    cdef Matrix X = new_matrix(values, values.shape[1], False)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef Py_ssize_t first, count, i, j
    cdef Py_ssize_t stride = round_up(X.n_columns, LANES), height = strip_height(X)
    cdef Buffer strip = new_zeros(round_up(height * stride, ROWS))
    cdef cnp.ndarray highest = np.full(stride, -1.0)
    cdef real* codes = <real*>cnp.PyArray_DATA(highest)
    cdef Vec most
    with nogil:
        for first in strided(0, X.n_rows, height):
            count = min(height, X.n_rows - first)
            X.read_strip(first, count, strip.data)
            check_codes(X, strip.data, round_up(count * stride, ROWS))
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
    cdef Levels levels = Levels(sizes, 1)
    cdef Matrix X = new_matrix(values, levels.n_columns, False)
    cdef const int32_t* row_labels = labels_of(labels, X.n_rows, k)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef Py_ssize_t first, count, column, width, i, j, n_lines = levels.skipped + 1
    cdef Buffer tile = new_buffer(levels.scratch_size)
    cdef cnp.ndarray counts = np.zeros((k, n_lines))
    cdef const int32_t* places
    cdef double* own
    cdef double weight
    with nogil:
        for first in strided(0, X.n_rows, ROWS):
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            for column in strided(0, X.n_columns, PANEL):
                width = min(<Py_ssize_t>PANEL, X.n_columns - column)
                places = levels.read_places(X, first, count, column, width, tile.data)
                for i in range(count):
                    weight = row_weights[first + i] if row_weights else 1
                    own = <double*>cnp.PyArray_DATA(counts) + row_labels[first + i] * n_lines
                    for j in range(width):
                        own[places[j * ROWS + i]] += weight
    X.check(GAP)
    return counts
