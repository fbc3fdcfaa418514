# Each row's mean distance to its own cluster, and to the nearest other one.
#
# The rows are in order of cluster, and each meets all rows in that order, so it needs just one
# running sum. The distances between two tiles serve both: the second takes them transposed.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

import numpy as np


@cython.final
cdef class Silhouettes:
    """Calls to `meet` that share no rows may run at once."""

    cdef object values
    cdef Py_ssize_t n, d, size
    cdef cnp.ndarray order, label_array, table
    cdef const int32_t* labels  # in order, like all else here
    cdef double* running  # to the cluster that is being met
    cdef double* own  # the sum for a row's own cluster
    cdef double* other  # the least mean for another
    cdef double* shares  # at a cluster's last row, one over its size; elsewhere 0

    def __init__(self, values, cnp.ndarray order not None, cnp.ndarray labels not None):
        """`order` lists the rows by cluster, and `labels` are those of the listed rows."""
        self.values, self.order, self.label_array = values, order, labels
        self.n, self.d = values.shape
        self.size = round_up(self.n, ROWS)
        cdef const Py_ssize_t* rows = <const Py_ssize_t*>items_of(order, cnp.NPY_INTP, self.n)
        self.labels = <const int32_t*>items_of(labels, cnp.NPY_INT32, self.n)
        self.table = np.zeros((4, self.size))
        self.table[2] = np.inf
        self.running = <double*>cnp.PyArray_DATA(self.table)
        self.own, self.other = self.running + self.size, self.running + 2 * self.size
        self.shares = self.running + 3 * self.size
        cdef Py_ssize_t i, start = 0
        for i in range(self.n):
            if not 0 <= rows[i] < self.n:
                raise ValueError("A listed row is out of range.")
            if i + 1 == self.n or self.labels[i + 1] != self.labels[i]:
                self.shares[i], start = 1.0 / (i + 1 - start), i + 1

    def totals(self):
        """Each listed row's summed distance to its own cluster, and least mean to another."""
        return self.table[1, :self.n], self.table[2, :self.n]

    def meet(self, Py_ssize_t first, Py_ssize_t second, Py_ssize_t length):
        """Let the runs of rows that start at two places meet. Each must have met all rows before
        the other's, and `first` may not be after `second`."""
        if not (0 <= first <= second < self.n and first % ROWS == second % ROWS == 0 < length):
            raise ValueError("Expected runs of whole tiles, in order.")
        cdef Py_ssize_t stop = min(first + length, self.n), end = min(second + length, self.n)
        cdef const Py_ssize_t* rows = <const Py_ssize_t*>cnp.PyArray_DATA(self.order)
        cdef Pairs pairs = (SparsePairs if hasattr(self.values, "indptr") else DensePairs)(
            self.values, self.order[first:stop]
        )
        cdef Buffer work = new_buffer(2 * ROWS * ROWS)
        cdef Py_ssize_t tile, start, count
        with nogil:
            for tile in steps(second, end, ROWS):
                count = min(<Py_ssize_t>ROWS, self.n - tile)
                pairs.hold(rows + tile, count)
                for start in steps(first, min(stop, tile + 1), ROWS):
                    pairs.write_distances(start - first, work.data)
                    self.add(tile, start, work.data)
                    if start < tile:
                        transpose_tile(work.data, work.data + ROWS * ROWS)
                        self.add(start, tile, work.data + ROWS * ROWS)
        pairs.X.check(0)

    cdef void add(self, Py_ssize_t tile, Py_ssize_t met, const real* distances) noexcept nogil:
        """A tile meets the rows from `met` on. `distances` has ROWS values for each of those."""
        cdef Py_ssize_t j, count = min(<Py_ssize_t>ROWS, self.n - met)
        cdef Vec sums[UNROLL]
        cdef int u
        fill_sums(sums, splat(0), 1)
        for j in range(count):
            for u in range(UNROLL):
                sums[u] = sums[u] + load(distances + j * ROWS + u * LANES)
            if self.shares[met + j] or j + 1 == count:
                for u in range(UNROLL):
                    add_to(self.running + tile + u * LANES, sums[u])
                fill_sums(sums, splat(0), 1)
            if self.shares[met + j]:
                self.close(tile, self.labels[met + j], self.shares[met + j])

    cdef inline void close(self, Py_ssize_t tile, int32_t label, double share) noexcept nogil:
        cdef Py_ssize_t i, count = min(<Py_ssize_t>ROWS, self.n - tile)
        cdef double* running = self.running + tile
        cdef double* other = self.other + tile
        if self.labels[tile] <= label <= self.labels[tile + count - 1]:
            for i in range(count):
                if self.labels[tile + i] == label:
                    self.own[tile + i], running[i] = running[i], INFINITE
        for i in range(ROWS):
            other[i], running[i] = min(other[i], running[i] * share), 0


cdef inline void transpose_tile(const real* source, real* target) noexcept nogil:
    cdef Vec square[LANES]
    cdef Py_ssize_t row, column
    cdef int i
    for row in steps(0, ROWS, LANES):
        for column in steps(0, ROWS, LANES):
            for i in range(LANES):
                square[i] = load(source + (row + i) * ROWS + column)
            transpose(square)
            for i in range(LANES):
                store(target + (column + i) * ROWS + row, square[i])
