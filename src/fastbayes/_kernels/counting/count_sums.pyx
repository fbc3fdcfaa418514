# The sufficient statistics of the multinomial and Bernoulli families, under responsibilities w.
#
# They are Σ w x, where x is interpreted as `Linear` interprets it. Dense rows put columns in lanes,
# and skip the rows of weight 0. Sparse rows put components in lanes, in table rows that have no
# padding: a vector's spare lanes add 0 to the next table row.
#
# Needs counting/readings, gaussians/scatter, rows/faults, rows/lookup, rows/matrix, rows/memory.
# Needs scoring/density.

cimport cython
cimport numpy as cnp

import numpy as np


@cython.final
cdef class CountSums(Accumulator):
    """Accumulates Σ w x for `k` components and `d` columns.

    With a threshold, x is 1 above it and 0 otherwise. With `counts_missing`, a second table has the
    weight of the missing values.
    """

    cdef Reading reading
    cdef real threshold
    cdef Py_ssize_t stride, table_size
    cdef cnp.ndarray tables

    def __init__(self, Py_ssize_t k, Py_ssize_t d, bint sparse, threshold, bint counts_missing):
        if k < 1 or d < 1:
            raise ValueError("Sums need at least one component and one column.")
        self.n_components, self.n_columns = k, d
        self.takes_sparse = sparse
        self.tolerated = MISSING
        self.reading = COUNTS if threshold is None else PRESENCE
        self.threshold = threshold or 0
        self.stride = k if sparse else round_up(d, LANES)
        self.table_size = (d if sparse else k) * self.stride
        self.tables = np.zeros((1 + counts_missing, self.table_size + LANES))
        self.reserve(row_scores_size(k) if sparse else CHUNK * self.stride)

    def totals(self):
        """Return a tuple of one or two tables, each of shape (k, d)."""
        stored = (table[:self.table_size].reshape(-1, self.stride) for table in self.tables)
        return tuple(sums.T if self.takes_sparse else sums[:, :self.n_columns] for sums in stored)

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t which
        cdef Reading reading
        cdef real* table
        for which in range(cnp.PyArray_DIM(self.tables, 0)):
            if which and not X.faults & MISSING:
                break
            reading = MISSING_VALUES if which else self.reading
            table = <real*>cnp.PyArray_DATA(self.tables) + which * (self.table_size + LANES)
            if X.sparse:
                self.add_sparse(X, first, count, weights, reading, table, scratch)
            else:
                self.add_dense(X, first, count, weights, reading, table, scratch)

    cdef void add_dense(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights, Reading reading,
        real* table, real* strip,
    ) noexcept nogil:
        """Add a chunk of dense rows to a table that has a row for each component."""
        cdef Py_ssize_t c, j, size, k = self.n_components, stride = self.stride
        cdef Py_ssize_t unrolled = stride - stride % ROWS
        cdef int32_t rows[CHUNK]
        cdef real shares[CHUNK]
        cdef real* sums
        X.read_strip(first, count, strip)
        reinterpret(X, strip, count * stride, reading, self.threshold)
        for c in range(k):
            size = list_weighted_rows(weights + c * ROWS, k, count, <int*>rows, shares)
            sums = table + c * stride
            for j in strided(0, unrolled, ROWS):
                add_line_vectors(sums + j, strip + j, stride, &rows[0], shares, size, UNROLL, 0)
            for j in strided(unrolled, stride, LANES):
                add_line_vectors(sums + j, strip + j, stride, &rows[0], shares, size, 1, 0)

    cdef void add_sparse(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights, Reading reading,
        real* table, real* shares,
    ) noexcept nogil:
        """Add a chunk of sparse rows to a table that has a row for each column."""
        cdef Py_ssize_t row, c, i, size, k = self.n_components
        cdef real* sums
        cdef Vec share
        for row in range(count):
            if row % ROWS == 0:
                by_row(weights + row * k, k, shares)
            size = X.read_entries(first + row, reading != COUNTS)
            reinterpret(X, X.entries.data, size, reading, self.threshold)
            for c in strided(0, k, LANES):
                share = load(shares + row % ROWS * round_up(k, LANES) + c)
                for i in range(size if any_lane(less(splat(0), share)) else 0):
                    sums = table + X.columns[i] * k + c
                    store(sums, mul_add(share, splat(X.entries.data[i]), load(sums)))
