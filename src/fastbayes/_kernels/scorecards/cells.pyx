# Scores and expected counts of an additive model over binned columns, as WeightedNB fits.
#
# X holds bin numbers, as uint8 or int32, with each column contiguous. A term of the model covers
# one column or a pair, and has a cell for each bin or pair of bins. A table has a row for each
# cell, term after term, and a row's score is the sum of the table rows of its cells.
#
# With two classes only the difference of the scores matters. A table row is then a single value,
# which belongs to the second class.
#
# Needs rows/faults, rows/lookup, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libcpp.vector cimport vector

import numpy as np


cdef struct CellTerm:
    # A row's cell is min(start + stride · x[first] + x[second], last).
    Py_ssize_t first, second  # the columns. A term of one names it twice, with a stride of 0.
    uint32_t stride, start, last


ctypedef fused bin_number:
    uint8_t
    uint32_t


cdef inline void find_cells(
    int32_t* cells, CellTerm term, const bin_number* x, Py_ssize_t column_stride, int count
) noexcept nogil:
    """Write the cell of each of `count` rows in one term, and 0 for the rest of the tile."""
    cdef const bin_number* first = x + term.first * column_stride
    cdef const bin_number* second = x + term.second * column_stride
    cdef uint32_t found[ROWS]  # being local, it cannot overlap x
    cdef int i
    prefetch(first + 4 * ROWS)
    prefetch(second + 4 * ROWS)
    for i in range(count):
        found[i] = min(<uint32_t>(term.start + term.stride * first[i] + second[i]), term.last)
    for i in range(ROWS):
        cells[i] = found[i] if i < count else 0


@cython.final
cdef class CellGrid:
    """Numbers the cells of all terms, and finds those of a tile's rows.

    `sizes` has each column's number of bins. `terms` has shape (n_terms, 2), and holds the columns
    of each term, which are equal if it has only one.
    """

    cdef vector[CellTerm] terms
    cdef Py_ssize_t n_columns, n_terms, n_cells

    def __init__(self, sizes, terms):
        sizes = list(map(int, sizes))
        self.n_columns, self.n_terms = len(sizes), len(terms)
        if not self.n_terms or min(sizes) < 1 or np.min(terms) < 0:
            raise ValueError("A grid needs terms, and columns that have bins.")
        for first, second in np.asarray(terms).tolist():
            if max(first, second) >= self.n_columns:
                raise ValueError("A term's column is out of range.")
            stride = 0 if first == second else sizes[second]
            end = self.n_cells + (stride * sizes[first] or sizes[second])
            if end >= 2**31:
                raise ValueError("The number of cells is out of range.")
            self.terms.push_back(CellTerm(first, second, stride, self.n_cells, end - 1))
            self.n_cells = end

    cdef inline Py_ssize_t scratch_size(self) noexcept:
        """Return the number of reals of scratch that `read_cells` needs."""
        return self.n_terms * ROWS

    cdef const int32_t* read_cells(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scratch
    ) noexcept nogil:
        """Return a tile's cells, of shape (n_terms, ROWS). They are in range whatever X holds."""
        cdef int32_t* cells = <int32_t*>scratch
        cdef const uint8_t* narrow = <const uint8_t*>X.address(first)
        cdef const uint32_t* wide = <const uint32_t*>narrow
        cdef Py_ssize_t t
        if X.storage not in (UINT8, INT32) or (X.row_stride != 1 and X.n_rows > 1):
            X.faults |= BAD_LAYOUT
            count = 0
        for t in range(self.n_terms):
            if X.storage == UINT8 and count == ROWS:
                find_cells(cells + t * ROWS, self.terms[t], narrow, X.column_stride, ROWS)
            elif X.storage == UINT8:
                find_cells(cells + t * ROWS, self.terms[t], narrow, X.column_stride, count)
            else:
                find_cells(cells + t * ROWS, self.terms[t], wide, X.column_stride, count)
        return cells


cdef inline Py_ssize_t cell_width(Py_ssize_t k) noexcept nogil:
    """Return the number of values in a table row, for `k` classes."""
    return 1 if k == 2 else k


cdef enum:
    # The independent sums that a loop advances together, to hide the latency of each addition.
    # It is a heuristic: more would need more registers.
    ABREAST = 8

at_compile_time(ROWS % ABREAST == 0)  # a tile's rows are whole batches of sums


cdef inline void add_cell_values(
    real* scores, const real* table, const int32_t* cells, Py_ssize_t n_terms
) noexcept nogil:
    """Add to each row's score the values of its cells, where a table row is one value."""
    cdef real sums[ABREAST]
    cdef Py_ssize_t first, t
    cdef int i
    for first in strided(0, ROWS, ABREAST):
        for i in range(ABREAST):
            sums[i] = scores[first + i]
        for t in range(n_terms):
            for i in range(ABREAST):
                sums[i] += table[cells[t * ROWS + first + i]]
        for i in range(ABREAST):
            scores[first + i] = sums[i]


cdef inline void sum_cell_rows(
    real* row_scores, const real* table, Py_ssize_t stride, Py_ssize_t k,
    const int32_t* cells, Py_ssize_t n_terms,
) noexcept nogil:
    """Write each row's sum of its cells' table rows, with components in lanes."""
    cdef Vec sums[ABREAST]
    cdef Py_ssize_t first, t, c
    cdef int i
    for first in strided(0, ROWS, ABREAST):
        for c in strided(0, k, LANES):
            for i in range(ABREAST):
                sums[i] = splat(0)
            for t in range(n_terms):
                for i in range(ABREAST):
                    sums[i] = sums[i] + load(table + cells[t * ROWS + first + i] * stride + c)
            for i in range(ABREAST):
                store(row_scores + (first + i) * round_up(k, LANES) + c, sums[i])


cdef class CellScores(Density):
    """Scores a row by Σ_t table[its cell in term t, c].

    `table` has shape (n_cells, k), or (n_cells, 1) for two classes.
    """

    cdef CellGrid grid
    cdef Lines table
    cdef Py_ssize_t cells_at

    def __init__(self, CellGrid cells not None, table, Py_ssize_t k):
        self.grid = cells
        self.describe((k, cells.n_columns), 0, row_scores_size(k))
        self.cells_at = self.reserve(cells.scratch_size())
        self.table = Lines(np.transpose(table), (cell_width(k), cells.n_cells))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        cdef const int32_t* cells = self.grid.read_cells(X, first, count, sums + self.cells_at)
        cdef Py_ssize_t k = self.n_components, n_terms = self.grid.n_terms
        if k == 2:
            add_cell_values(scores + ROWS, self.table.data, cells, n_terms)
        else:
            sum_cell_rows(sums, self.table.data, self.table.stride, k, cells, n_terms)
            add_row_scores(scores, sums, k, count)


cdef inline void add_to_cells(
    real* table, Py_ssize_t stride, const int32_t* cells, int n, const real* value, bint is_vector
) noexcept nogil:
    """Add one row's value, or with `is_vector` its vector of values, to its cells in `n` terms.

    All the cells' addresses are read before any is written, because a processor may hold back a
    load until it knows where earlier stores go.
    """
    cdef real* targets[ABREAST]
    cdef real scalar = value[0]
    cdef Vec values = load(value) if is_vector else splat(0)
    cdef int t
    for t in range(n):
        targets[t] = table + cells[t * ROWS] * stride
    for t in range(n):
        if is_vector:
            store(targets[t], load(targets[t]) + values)
        else:
            targets[t][0] += scalar


cdef inline void add_rows_to_cells(
    real* table, Py_ssize_t stride, const int32_t* cells, int n, const real* values,
    bint are_vectors,
) noexcept nogil:
    """Add the values of all of a tile's rows to their cells in `n` terms."""
    cdef Py_ssize_t i, c
    for c in strided(0, stride, LANES):
        for i in range(ROWS):
            add_to_cells(table + c, stride, cells + i, n, values + i * stride + c, are_vectors)


cdef inline void add_tile_to_cells(
    real* table, Py_ssize_t stride, const int32_t* cells, Py_ssize_t n_terms, const real* values,
    bint are_vectors,
) noexcept nogil:
    """Add the values of a tile's rows to their cells in all terms.

    It takes several terms at a time, so that few additions wait on the one before.
    """
    cdef Py_ssize_t t, whole = n_terms // ABREAST * ABREAST, pairs = n_terms // 2 * 2
    for t in strided(0, whole, ABREAST):
        add_rows_to_cells(table, stride, cells + t * ROWS, ABREAST, values, are_vectors)
    for t in strided(whole, pairs, 2):
        add_rows_to_cells(table, stride, cells + t * ROWS, 2, values, are_vectors)
    if pairs < n_terms:
        add_rows_to_cells(table, stride, cells + pairs * ROWS, 1, values, are_vectors)


cdef inline void to_variances(real* variances, const real* weights, Py_ssize_t k) noexcept nogil:
    """Compute w p (1 - p) from a tile's responsibilities w p, where w is their sum in a row."""
    cdef Py_ssize_t i, c
    cdef Vec total, inverse, share
    for i in strided(0, ROWS, LANES):
        total = splat(0)
        for c in range(k):
            total = total + load(weights + c * ROWS + i)
        inverse = splat(1) / maximum(total, splat(1e-300))
        for c in range(k):
            share = load(weights + c * ROWS + i)
            store(variances + c * ROWS + i, share * ((total - share) * inverse))


cdef class CellSums(Accumulator):
    """Accumulates each class's expected weight Σ w p in each cell.

    With `with_variances`, a second table has Σ w p (1 - p).
    """

    cdef CellGrid grid
    cdef object array  # a NumPy view of `tables`, which keeps them alive
    cdef real* tables
    cdef Py_ssize_t stride, n_tables, cells_at, variances_at

    def __init__(self, CellGrid cells not None, Py_ssize_t k, bint with_variances):
        self.grid = cells
        self.n_components, self.n_columns = k, cells.n_columns
        self.stride = 1 if k == 2 else round_up(k, LANES)
        self.n_tables = 1 + with_variances
        self.reserve(row_scores_size(k))
        self.variances_at = self.reserve(k * ROWS)
        self.cells_at = self.reserve(cells.scratch_size())
        cdef Py_ssize_t size = self.n_tables * cells.n_cells * self.stride
        cdef Buffer zeros = new_zeros(size)
        self.tables = zeros.data
        self.array = zeros.owner[zeros.data - <real*>cnp.PyArray_DATA(zeros.owner):][:size]

    def totals(self):
        """Return one or two tables of shape (n_cells, stride). Columns past k are padding."""
        return tuple(self.array.reshape(self.n_tables, self.grid.n_cells, self.stride))

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t start, height, k = self.n_components
        cdef real* variances = scratch + self.variances_at
        cdef const int32_t* cells
        for start in strided(0, count, ROWS):
            height = min(<Py_ssize_t>ROWS, count - start)
            cells = self.grid.read_cells(X, first + start, height, scratch + self.cells_at)
            self.add_tile(0, weights + start * k, cells, scratch)
            if self.n_tables > 1:
                to_variances(variances, weights + start * k, k)
                self.add_tile(1, variances, cells, scratch)

    cdef inline void add_tile(
        self, Py_ssize_t which, const real* values, const int32_t* cells, real* row_values
    ) noexcept nogil:
        """Add a tile's `values`, in the layout of scores, to the table numbered `which`."""
        cdef real* table = self.tables + which * self.grid.n_cells * self.stride
        if self.n_components == 2:
            add_tile_to_cells(table, 1, cells, self.grid.n_terms, values + ROWS, False)
        else:
            by_row(values, self.n_components, row_values)
            add_tile_to_cells(table, self.stride, cells, self.grid.n_terms, row_values, True)
