# Each sparse row's dot product with each cluster's sum. When rows move, the sums change only in
# their columns and their clusters, so a small table brings all the products up to date.
#
# Needs lloyd/means, rows/lookup, rows/matrix, rows/memory, searches/nearest.
# Needs searches/sparse_nearest.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint64_t

import numpy as np


@cython.final
cdef class SumChanges:
    """What the listed rows add to the sums of the clusters that they join, and take from those
    that they leave. A previous label of -1 is none."""

    cdef Py_ssize_t d, k, n_changed
    cdef Lines table  # by column and cluster, both numbered afresh
    cdef cnp.ndarray slots, changed  # each column's line, or 0; and the clusters

    def __init__(
        self, values, cnp.ndarray weights, cnp.ndarray rows not None, cnp.ndarray labels not None,
        cnp.ndarray previous not None, Py_ssize_t k,
    ):
        cdef Matrix X = new_sparse_matrix(values, values.shape[1])
        cdef Py_ssize_t at, i, size, count = len(rows)
        cdef const Py_ssize_t* listed = <const Py_ssize_t*>items_of(rows, cnp.NPY_INTP, count)
        cdef const double* row_weights = weights_of(weights, X.n_rows)
        for at in range(count):
            if not 0 <= listed[at] < X.n_rows:
                raise ValueError("A listed row is out of range.")
        changed, places = np.unique([labels[rows], previous[rows]], return_inverse=True)
        cdef bint has_none = count and changed[0] < 0
        self.changed = changed[has_none:].astype(np.int32)
        self.d, self.k, self.n_changed = X.n_columns, k, len(self.changed)
        labels_of(self.changed, self.n_changed, k)
        places = places - has_none
        cdef const Py_ssize_t* lanes = <Py_ssize_t*>items_of(places, cnp.NPY_INTP, 2 * count)
        self.slots = np.zeros(self.d, np.int32)
        cdef int32_t* slots = <int32_t*>cnp.PyArray_DATA(self.slots)
        cdef int32_t n_lines = 1
        with nogil:
            for at in range(count):
                for i in range(X.read_entries(listed[at], False)):
                    slots[X.columns[i]] = 1
            for i in range(self.d):
                slots[i], n_lines = slots[i] * n_lines, n_lines + slots[i]
        self.table = Lines(None, (max(self.n_changed, 1), n_lines))
        cdef double* cells
        cdef double weight
        with nogil:
            for at in range(2 * count):
                if lanes[at] >= 0:
                    weight = row_weights[listed[at % count]] if row_weights else 1
                    weight, cells = weight if at < count else -weight, self.table.data + lanes[at]
                    size = X.read_entries(listed[at % count], False)
                    for i in range(size):
                        cells[slots[X.columns[i]] * self.table.stride] += weight * X.entries.data[i]
        X.check(0)

    def add_to(self, values, cnp.ndarray dots not None):
        """Add each row's products with the changes to its line of `dots`."""
        cdef Matrix X = new_sparse_matrix(values, self.d)
        cdef Py_ssize_t row, i, size, stride = round_up(self.k, LINE)
        cdef double* lines = table_of(dots, X.n_rows * stride)
        cdef const int32_t* changed = <const int32_t*>cnp.PyArray_DATA(self.changed)
        cdef Buffer sums = new_buffer(self.n_changed)
        with nogil:
            for row in range(X.n_rows if self.n_changed else 0):
                size = X.read_slotted(row, <const int32_t*>cnp.PyArray_DATA(self.slots))
                clear(sums.data, round_up(self.n_changed, LANES))
                add_lines(sums.data, self.table, X.columns, X.entries.data, size, False)
                for i in range(self.n_changed):
                    lines[row * stride + changed[i]] += sums.data[i]
        X.check(0)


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
        """Or -1, and then it marks the centres that may be nearest."""
        cdef Vec floor = splat(-INFINITE)
        cdef Py_ssize_t c, i, label = -1, count = 0
        cdef uint64_t rivals
        for c in strided(0, self.k, LANES):
            floor = maximum(self.bound(dots, c, length, rounding, -1), floor)
        floor = splat(
            -least_lane(splat(0) - floor) - 2 * rounding * length * length
            - SMALLEST_ROOT * SMALLEST_ROOT
        )
        for c in strided(0, self.k, LANES):
            rivals = self.rivals(dots, c, length, rounding, floor)
            count += (rivals != 0) + (rivals & (rivals - 1) != 0)
            label = max(label, (c + lowest_bit(rivals | 1 << LANES) + 1) * (rivals != 0) - 1)
        if count == 1 and label < self.k and -INFINITE < least_lane(floor) < INFINITE:
            return label
        for c in strided(0, self.k, LANES):
            rivals = self.rivals(dots, c, length, rounding, floor)
            for i in range(LANES):
                contested[c + i] |= rivals >> i & 1
        return -1

    cdef inline uint64_t rivals(
        self, const real* dots, Py_ssize_t c, real length, real rounding, Vec floor
    ) noexcept nogil:
        return lane_bits(less(self.bound(dots, c, length, rounding, 1), floor)) ^ (1 << LANES) - 1


def label_by_dots(
    SparseFilter sieve not None, cnp.ndarray dots not None, cnp.ndarray lengths not None,
    double rounding, cnp.ndarray out not None,
):
    """Label rows, with -1 where that is too close to call. Marks the centres that those may have.

    `rounding` is that of the direct search.
    """
    cdef Py_ssize_t row, n = len(lengths), stride = round_up(sieve.k, LINE)
    cdef const double* lines = weights_of(dots, n * stride)
    cdef const double* row_lengths = weights_of(lengths, n)
    cdef int32_t* labels = <int32_t*>writable_items(out, cnp.NPY_INT32, n)
    cdef cnp.ndarray contested = np.zeros(round_up(sieve.k, LINE), bool)
    with nogil:
        for row in range(n):
            labels[row] = sieve.label(
                lines + row * stride, row_lengths[row], rounding,
                <uint8_t*>cnp.PyArray_DATA(contested),
            )
    return contested[:sieve.k]
