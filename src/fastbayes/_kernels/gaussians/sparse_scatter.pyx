# Scatter's sums for independent columns of sparse rows, in time that follows the stored entries.
#
# Components go in lanes, in lines that are packed: the spare lanes add 0 to the next line.
#
# Needs rows/faults, rows/lookup, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp

import numpy as np

cdef enum:
    SUMS, SQUARES, STORED, PARTS  # a column's lines lie together. The last holds weights.


@cython.final
cdef class SparseScatter(Accumulator):
    cdef Buffer centres, weight, lines, missing
    cdef bint has_missing

    def __init__(self, centres):
        k, d = self.n_components, self.n_columns = centres.shape
        self.takes_sparse, self.tolerated = True, MISSING
        self.centres, self.weight = new_table(centres.T, (d, k)), new_zeros(round_up(k, LANES))
        self.lines, self.missing = new_zeros(PARTS * d * k), new_zeros(d * k)
        self.reserve(row_scores_size(k))

    def totals(self):
        """Σ w z, Σ w z² and Σ w over the values that are there, with z = x - centre.

        The zeros join as one heavy row. All weights were summed in the same order, so a column
        that every row stores is left with exactly none.
        """
        cdef Py_ssize_t j, c, k = self.n_components, d = self.n_columns
        cdef cnp.ndarray tables = np.empty((3, k, d))
        cdef real* out = <real*>cnp.PyArray_DATA(tables)
        cdef const real* cell
        cdef real weight, zeros, centre
        cdef Py_ssize_t start
        with nogil:
            for start in strided(0, d, CHUNK):
                for c in range(k):
                    weight = self.weight.data[c]
                    for j in range(start, min(start + CHUNK, d)):
                        cell = self.lines.data + j * PARTS * k + c
                        zeros, centre = weight - cell[STORED * k], self.centres.data[j * k + c]
                        out[c * d + j] = cell[SUMS * k] - zeros * centre
                        out[(k + c) * d + j] = cell[SQUARES * k] + zeros * centre * centre
                        out[(2 * k + c) * d + j] = weight
                        if self.has_missing:
                            out[(2 * k + c) * d + j] -= self.missing.data[j * k + c]
        return tuple(tables)

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* shares,
    ) noexcept nogil:
        cdef Py_ssize_t row, c, size, k = self.n_components
        cdef Vec share
        for row in range(count):
            if row % ROWS == 0:
                by_row(weights + row * k, k, shares)
            size = X.read_entries(first + row, True)
            for c in strided(0, k, LANES):
                share = load(shares + row % ROWS * round_up(k, LANES) + c)
                if any_lane(less(splat(0), share)):
                    add_to(self.weight.data + c, share)
                    self.add_entries(X, size, c, share)

    cdef inline void add_entries(
        self, Matrix X, Py_ssize_t size, Py_ssize_t c, Vec share
    ) noexcept nogil:
        cdef Py_ssize_t i, k = self.n_components
        cdef real* cell
        cdef real x
        cdef Vec z
        for i in range(size):
            cell = self.lines.data + X.columns[i] * PARTS * k + c
            prefetch(cell + SUMS * k)
            prefetch(cell + SQUARES * k)
            prefetch(cell + STORED * k)
            prefetch(self.centres.data + X.columns[i] * k + c)
        for i in range(size):
            x, cell = X.entries.data[i], self.lines.data + X.columns[i] * PARTS * k + c
            if x != x:
                self.has_missing = True
                add_to(self.missing.data + X.columns[i] * k + c, share)
            else:
                z = splat(x) - load(self.centres.data + X.columns[i] * k + c)
                add_to(cell + SUMS * k, share * z)
                add_to(cell + SQUARES * k, share * z * z)
            add_to(cell + STORED * k, share)
