# The statistics of diagonal Gaussians on sparse rows, in time that follows the stored entries.
#
# Only stored entries are summed. The zeros of a column are added at the end, as one value of 0
# whose weight is that of all the rows which did not store the column.
#
# Components go in lanes. A table's rows have k values and no padding, so a vector may run into the
# next table row. Its spare lanes have a weight of 0, and add nothing there.
#
# Needs rows/faults, rows/lookup, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp

import numpy as np

cdef enum:
    # The table rows of one column, which lie together. Each sums over its stored entries.
    SUMS  # Σ w z
    SQUARES  # Σ w z²
    STORED  # Σ w
    PARTS  # the number of these


@cython.final
cdef class SparseScatter(Accumulator):
    """Accumulates Σ w z and Σ w z², with z = x - centre. `centres` has shape (k, d)."""

    cdef Buffer centres  # shape (d, k)
    cdef Buffer weight  # shape (k,): that of all rows
    cdef Buffer table  # shape (d, PARTS, k)
    cdef Buffer missing  # shape (d, k): the weight of NaN entries
    cdef bint has_missing

    def __init__(self, centres):
        k, d = self.n_components, self.n_columns = centres.shape
        self.takes_sparse, self.tolerated = True, MISSING
        self.centres = new_table(centres.T, (d, k))
        self.weight = new_zeros(round_up(k, LANES))
        self.table = new_zeros(PARTS * d * k)
        self.missing = new_zeros(d * k)
        self.reserve(row_scores_size(k))

    def totals(self):
        """Return (Σ w z, Σ w z², Σ w) over the values that are not missing, each of shape (k, d).

        All weights were summed in the same order. So in a column that every row stores, the weight
        of the zeros is exactly 0.
        """
        cdef Py_ssize_t j, c, k = self.n_components, d = self.n_columns
        cdef cnp.ndarray tables = np.empty((3, k, d))
        cdef real* out = <real*>cnp.PyArray_DATA(tables)
        cdef const real* cell
        cdef real weight, zero_weight, centre
        cdef Py_ssize_t start
        with nogil:
            for start in strided(0, d, CHUNK):
                for c in range(k):
                    weight = self.weight.data[c]
                    for j in range(start, min(start + CHUNK, d)):
                        cell = self.table.data + j * PARTS * k + c
                        zero_weight = weight - cell[STORED * k]
                        centre = self.centres.data[j * k + c]
                        out[c * d + j] = cell[SUMS * k] - zero_weight * centre
                        out[(k + c) * d + j] = cell[SQUARES * k] + zero_weight * centre * centre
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
        """Add the `size` entries that X read last to LANES components from c on."""
        cdef Py_ssize_t i, k = self.n_components
        cdef real* cell
        cdef real x
        cdef Vec z
        for i in range(size):
            cell = self.table.data + X.columns[i] * PARTS * k + c
            prefetch(cell + SUMS * k)
            prefetch(cell + SQUARES * k)
            prefetch(cell + STORED * k)
            prefetch(self.centres.data + X.columns[i] * k + c)
        for i in range(size):
            x = X.entries.data[i]
            cell = self.table.data + X.columns[i] * PARTS * k + c
            if x != x:
                self.has_missing = True
                add_to(self.missing.data + X.columns[i] * k + c, share)
            else:
                z = splat(x) - load(self.centres.data + X.columns[i] * k + c)
                add_to(cell + SUMS * k, share * z)
                add_to(cell + SQUARES * k, share * z * z)
            add_to(cell + STORED * k, share)
