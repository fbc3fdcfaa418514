# Scatter's sums for independent columns of sparse rows, in time that follows the stored entries.
#
# Components go in lanes, in lines that are packed: the spare lanes add 0 to the next line.

cimport cython
cimport numpy as cnp

import numpy as np

cdef enum:
    SUMS, SQUARES, STORED, MISSING  # the tables. The last two hold weights.


@cython.final
cdef class SparseScatter(Accumulator):
    cdef Buffer centres, weight
    cdef cnp.ndarray tables

    def __init__(self, centres):
        k, d = self.n_components, self.n_columns = centres.shape
        self.takes_sparse, self.tolerated = True, GAP
        self.centres, self.weight = new_table(centres.T, (d, k)), new_zeros(round_up(k, LANES))
        self.tables = np.zeros((4, d * k + LANES))
        self.reserve(row_scores_size(k))

    cdef inline real* table(self, int which) noexcept nogil:
        return <real*>cnp.PyArray_DATA(self.tables) + which * cnp.PyArray_DIM(self.tables, 1)

    def totals(self):
        """Σ w z, Σ w z² and Σ w over the values that are there, with z = x - centre. Call it once.

        The zeros join as one heavy row. All weights were summed in the same order, so a column
        that every row stores is left with exactly none.
        """
        cdef Py_ssize_t at, j, c, k = self.n_components, d = self.n_columns
        cdef real zeros, centre
        cdef real* sums = self.table(SUMS)
        cdef real* squares = self.table(SQUARES)
        cdef real* stored = self.table(STORED)
        with nogil:
            for j in range(d):
                for c in range(k):
                    at = j * k + c
                    zeros, centre = max(self.weight.data[c] - stored[at], 0), self.centres.data[at]
                    sums[at] -= zeros * centre
                    squares[at] += zeros * centre * centre
                    stored[at] = max(self.weight.data[c] - self.table(MISSING)[at], 0)
        return tuple(self.tables[:3, :d * k].reshape(3, d, k).mT)

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights, real* shares
    ) noexcept nogil:
        cdef Py_ssize_t row, c, size, k = self.n_components
        cdef Vec share
        for row in range(count):
            if row % ROWS == 0:
                by_row(weights + row * k, k, shares)
            size = X.read_entries(first + row, True)
            for c in steps(0, k, LANES):
                share = load(shares + row % ROWS * round_up(k, LANES) + c)
                if any_lane(less(splat(0), share)):
                    add_to(self.weight.data + c, share)
                    self.add_entries(X, size, c, share)

    cdef inline void add_entries(
        self, Matrix X, Py_ssize_t size, Py_ssize_t c, Vec share
    ) noexcept nogil:
        cdef Py_ssize_t i, at
        cdef real x
        cdef Vec z
        for i in range(size):
            x, at = X.entries.data[i], X.columns[i] * self.n_components + c
            add_to(self.table(STORED) + at, share)
            if x != x:
                add_to(self.table(MISSING) + at, share)
                continue
            z = splat(x) - load(self.centres.data + at)
            add_to(self.table(SUMS) + at, share * z)
            add_to(self.table(SQUARES) + at, share * z * z)
