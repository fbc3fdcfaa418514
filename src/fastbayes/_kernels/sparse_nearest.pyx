# The nearest centre of each sparse row.
#
# SparseGaussian's sums define the answer. x·c - ‖c‖² / 2 takes a sixth of their arithmetic, and
# filters: a row whose two best centres are within its rounding error is searched again by them.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint64_t

import numpy as np


cdef Matrix new_sparse_matrix(values, Py_ssize_t n_columns):
    cdef Matrix X = new_matrix(values, n_columns, True)
    if not X.sparse:
        raise TypeError("This kernel needs sparse rows.")
    return X


def repeats_a_column(values):
    """Whether any sparse row stores one twice."""
    cdef Matrix X = new_sparse_matrix(values, values.shape[1])
    cdef Py_ssize_t row, n_distinct = 0
    with nogil:
        for row in range(X.n_rows):
            n_distinct += X.read_entries(row, True)
    X.check(0)
    return n_distinct < index_at(X.indptr, X.n_rows) - index_at(X.indptr, 0)


@cython.final
cdef class SparseFilter:
    """Scores a row's dot products, as scale · dot - ‖c‖² / 2.

    Besides the direct search's rounding, a centre's score may be off by slope · ‖x‖ + slack.
    """

    cdef Py_ssize_t k
    cdef Buffer scales, norms, slopes, slacks

    def __init__(self, scales, norms, slopes, slacks):
        self.k = len(norms)
        self.scales, self.norms = new_table(scales, (self.k,)), new_table(norms, (self.k,))
        self.slopes, self.slacks = new_table(slopes, (self.k,)), new_table(slacks, (self.k,))
        # The spare lanes score so low that they never count.
        store(self.norms.data + self.k, splat(1 / SMALLEST_ROOT / SMALLEST_ROOT))

    cdef inline Vec bound(
        self, const real* dots, Py_ssize_t c, real length, real rounding, real side
    ) noexcept nogil:
        """The lowest or the highest that some scores may be, for a side of -1 or 1."""
        cdef Vec error = load(self.slopes.data + c) * splat(length) + load(self.slacks.data + c)
        cdef Vec rest = load(self.norms.data + c) * splat(side * rounding - 0.5)
        rest = mul_add(error, splat(side), rest)
        return mul_add(load(dots + c), load(self.scales.data + c), rest)

    cdef inline int32_t label(
        self, const real* dots, real length, real rounding, uint8_t* contested
    ) noexcept nogil:
        """Or -1, and then it marks the centres that may be nearest. `length` is at least ‖x‖."""
        cdef Vec floor = splat(-INFINITE)
        cdef Py_ssize_t c, i, label = -1, count = 0
        cdef uint64_t rivals
        for c in steps(0, self.k, LANES):
            floor = maximum(self.bound(dots, c, length, rounding, -1), floor)
        floor = splat(
            -least_lane(splat(0) - floor) - 2 * rounding * length * length
            - SMALLEST_ROOT * SMALLEST_ROOT
        )
        for c in steps(0, self.k, LANES):
            rivals = self.rivals(dots, c, length, rounding, floor)
            count += (rivals != 0) + (rivals & (rivals - 1) != 0)
            label = max(label, (c + lowest_bit(rivals | 1 << LANES) + 1) * (rivals != 0) - 1)
        if count == 1 and label < self.k and -INFINITE < least_lane(floor) < INFINITE:
            return label
        for c in steps(0, self.k if contested else 0, LANES):
            rivals = self.rivals(dots, c, length, rounding, floor)
            for i in range(LANES):
                contested[c + i] |= rivals >> i & 1
        return -1

    cdef inline uint64_t rivals(
        self, const real* dots, Py_ssize_t c, real length, real rounding, Vec floor
    ) noexcept nogil:
        return lane_bits(less(self.bound(dots, c, length, rounding, 1), floor)) ^ (1 << LANES) - 1


cdef inline real absolute_sum(const real* values, Py_ssize_t size) noexcept nogil:
    """Of values that are padded with zeros."""
    cdef Vec total = splat(0)
    cdef Py_ssize_t i
    for i in steps(0, size, LANES):
        total = total + maximum(load(values + i), splat(0) - load(values + i))
    return sum_lanes(total)


@cython.final
cdef class SparseCentres:
    """Immutable centres, laid out for sparse rows."""

    cdef readonly SparseGaussian density
    cdef Py_ssize_t k, d
    cdef SparseFilter sieve

    def __init__(self, centres):
        self.density, (self.k, self.d) = SparseGaussian(centres), centres.shape
        cdef Py_ssize_t c
        cdef const real* totals = self.density.totals.data
        norms = [totals[c] + self.density.total_errors.data[c] for c in range(self.k)]
        self.sieve = SparseFilter(np.ones(self.k), norms, np.zeros(self.k), np.zeros(self.k))

    def nearest(self, values, cnp.ndarray out not None):
        """Write each row's label into `out`. Ties go to the first centre."""
        cdef Matrix X = new_sparse_matrix(values, self.d)
        cdef int32_t* labels = <int32_t*>writable_items(out, cnp.NPY_INT32, X.n_rows)
        cdef Buffer dots = new_buffer(self.k)
        cdef Py_ssize_t row, size
        with nogil:
            for row in range(X.n_rows):
                size = X.read_entries(row, False)
                clear(dots.data, round_up(self.k, LANES))
                add_lines(dots.data, self.density.means, X.columns, X.entries.data, size)
                # Σ |x| is at least ‖x‖, even if a column is repeated.
                labels[row] = self.sieve.label(
                    dots.data, absolute_sum(X.entries.data, size), 2 * (size + 8) * EPSILON, NULL
                )
                if labels[row] < 0:
                    labels[row] = self.search_directly(X, row, dots.data)
        X.check(0)

    cdef int32_t search_directly(self, Matrix X, Py_ssize_t row, real* scores) noexcept nogil:
        cdef Py_ssize_t c, label = 0, size = X.read_entries(row, True)
        cdef real best = -INFINITE
        for c in steps(0, self.k, LANES):
            store(scores + c, score_entries(self.density, X, size, c, False))
        for c in range(self.k):
            if scores[c] > best:
                best, label = scores[c], c
        if best == -INFINITE:
            X.faults |= TOO_LARGE
        return label

    def squared_distances(self, values, cnp.ndarray labels not None):
        """From each row to the centre that its label names."""
        cdef Matrix X = new_sparse_matrix(values, self.d)
        cdef const int32_t* codes = labels_of(labels, X.n_rows, self.k)
        cdef cnp.ndarray out = np.empty(X.n_rows)
        cdef real scores[LANES]
        cdef Py_ssize_t row, size, lane
        with nogil:
            for row in range(X.n_rows):
                size, lane = X.read_entries(row, True), codes[row] % LANES
                store(&scores[0], score_entries(self.density, X, size, codes[row] - lane, False))
                (<double*>cnp.PyArray_DATA(out))[row] = 0 - scores[lane]
        X.check(0)
        return out
