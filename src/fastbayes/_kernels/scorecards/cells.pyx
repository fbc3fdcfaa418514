# Terms that look a row up by one or two of its columns, which are contiguous and hold the numbers
# of bins. A table has a line for each cell of each term in turn. Of two components only the second
# has values in it.
#
# Needs rows/faults, rows/lookup, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libcpp.vector cimport vector

import numpy as np


cdef struct CellTerm:
    Py_ssize_t first, second  # columns
    uint32_t stride, start, last  # a row's line is start + stride · x[first] + x[second]


ctypedef fused bin_number:
    uint8_t
    uint32_t


cdef inline void find_lines(
    int32_t* lines, CellTerm term, const bin_number* x, Py_ssize_t column_stride, int count
) noexcept nogil:
    cdef const bin_number* first = x + term.first * column_stride
    cdef const bin_number* second = x + term.second * column_stride
    cdef uint32_t found[ROWS]  # being local, it cannot overlap x
    cdef int i
    prefetch(first + 4 * ROWS)
    prefetch(second + 4 * ROWS)
    for i in range(count):
        found[i] = min(<uint32_t>(term.start + term.stride * first[i] + second[i]), term.last)
    for i in range(ROWS):
        lines[i] = found[i] if i < count else 0


@cython.final
cdef class CellGrid:
    """Finds a tile's lines. `terms` has two columns for each, which are equal if it has one."""

    cdef vector[CellTerm] terms
    cdef Py_ssize_t n_columns, n_terms, n_lines

    def __init__(self, sizes, terms):
        sizes = list(map(int, sizes))
        self.n_columns, self.n_terms = len(sizes), len(terms)
        if not self.n_terms or min(sizes) < 1 or np.min(terms) < 0:
            raise ValueError("A grid needs terms, and columns that have bins.")
        for first, second in np.asarray(terms).tolist():
            if max(first, second) >= self.n_columns:
                raise ValueError("A term's column is out of range.")
            stride = 0 if first == second else sizes[second]
            end = self.n_lines + (stride * sizes[first] or sizes[second])
            if end >= 2**31:
                raise ValueError("The number of cells is out of range.")
            self.terms.push_back(CellTerm(first, second, stride, self.n_lines, end - 1))
            self.n_lines = end

    cdef inline Py_ssize_t scratch_size(self) noexcept:
        return self.n_terms * ROWS

    cdef const int32_t* read_lines(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scratch
    ) noexcept nogil:
        """ROWS lines for each term. Whatever X holds, they are in the table."""
        cdef int32_t* lines = <int32_t*>scratch
        cdef const uint8_t* narrow = <const uint8_t*>X.address(first)
        cdef const uint32_t* wide = <const uint32_t*>narrow
        cdef Py_ssize_t t
        if X.storage not in (UINT8, INT32) or (X.row_stride != 1 and X.n_rows > 1):
            X.faults |= BAD_LAYOUT
            count = 0
        for t in range(self.n_terms):
            if X.storage == UINT8 and count == ROWS:
                find_lines(lines + t * ROWS, self.terms[t], narrow, X.column_stride, ROWS)
            elif X.storage == UINT8:
                find_lines(lines + t * ROWS, self.terms[t], narrow, X.column_stride, count)
            else:
                find_lines(lines + t * ROWS, self.terms[t], wide, X.column_stride, count)
        return lines


cdef inline Py_ssize_t cell_width(Py_ssize_t k) noexcept nogil:
    return 1 if k == 2 else k


cdef enum:
    ABREAST = 8  # sums that are in flight together

at_compile_time(ROWS % ABREAST == 0)  # a tile is whole runs of them


cdef inline void add_cell_values(
    real* scores, const real* table, const int32_t* lines, Py_ssize_t n_terms
) noexcept nogil:
    cdef real sums[ABREAST]
    cdef Py_ssize_t first, t
    cdef int i
    for first in strided(0, ROWS, ABREAST):
        for i in range(ABREAST):
            sums[i] = scores[first + i]
        for t in range(n_terms):
            for i in range(ABREAST):
                sums[i] += table[lines[t * ROWS + first + i]]
        for i in range(ABREAST):
            scores[first + i] = sums[i]


cdef inline void sum_cell_lines(
    real* row_scores, const real* table, Py_ssize_t stride, Py_ssize_t k,
    const int32_t* lines, Py_ssize_t n_terms,
) noexcept nogil:
    cdef Vec sums[ABREAST]
    cdef Py_ssize_t first, t, c
    cdef int i
    for first in strided(0, ROWS, ABREAST):
        for c in strided(0, k, LANES):
            for i in range(ABREAST):
                sums[i] = splat(0)
            for t in range(n_terms):
                for i in range(ABREAST):
                    sums[i] = sums[i] + load(table + lines[t * ROWS + first + i] * stride + c)
            for i in range(ABREAST):
                store(row_scores + (first + i) * round_up(k, LANES) + c, sums[i])


cdef class CellScores(Density):
    """Σ_t table[line of term t, c]"""

    cdef CellGrid cells
    cdef Lines table
    cdef Py_ssize_t lines_at

    def __init__(self, CellGrid cells not None, table, Py_ssize_t k):
        self.cells = cells
        self.describe((k, cells.n_columns), 0, row_scores_size(k))
        self.lines_at = self.reserve(cells.scratch_size())
        self.table = Lines(np.transpose(table), (cell_width(k), cells.n_lines))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        cdef const int32_t* lines = self.cells.read_lines(X, first, count, sums + self.lines_at)
        cdef Py_ssize_t k = self.n_components, n_terms = self.cells.n_terms
        if k == 2:
            add_cell_values(scores + ROWS, self.table.data, lines, n_terms)
        else:
            sum_cell_lines(sums, self.table.data, self.table.stride, k, lines, n_terms)
            add_row_scores(scores, sums, k, count)


cdef inline void add_to_cells(
    real* table, Py_ssize_t stride, const int32_t* lines, int n, const real* value, bint is_line
) noexcept nogil:
    """One row's value, or vector of them, for n terms. All their places are read before any is
    written, because a processor may hold a load until it knows where earlier stores go."""
    cdef real* targets[ABREAST]
    cdef real scalar = value[0]
    cdef Vec line = load(value) if is_line else splat(0)
    cdef int t
    for t in range(n):
        targets[t] = table + lines[t * ROWS] * stride
    for t in range(n):
        if is_line:
            store(targets[t], load(targets[t]) + line)
        else:
            targets[t][0] += scalar


cdef inline void add_rows_to_cells(
    real* table, Py_ssize_t stride, const int32_t* lines, int n, const real* values, bint are_lines
) noexcept nogil:
    cdef Py_ssize_t i, c
    for c in strided(0, stride, LANES):
        for i in range(ROWS):
            add_to_cells(table + c, stride, lines + i, n, values + i * stride + c, are_lines)


cdef inline void add_tile_to_cells(
    real* table, Py_ssize_t stride, const int32_t* lines, Py_ssize_t n_terms, const real* values,
    bint are_lines,
) noexcept nogil:
    """Several terms at a time, so that few sums wait on the one before."""
    cdef Py_ssize_t t, whole = n_terms // ABREAST * ABREAST, pairs = n_terms // 2 * 2
    for t in strided(0, whole, ABREAST):
        add_rows_to_cells(table, stride, lines + t * ROWS, ABREAST, values, are_lines)
    for t in strided(whole, pairs, 2):
        add_rows_to_cells(table, stride, lines + t * ROWS, 2, values, are_lines)
    if pairs < n_terms:
        add_rows_to_cells(table, stride, lines + pairs * ROWS, 1, values, are_lines)


cdef inline void to_variances(real* variances, const real* weights, Py_ssize_t k) noexcept nogil:
    """From w p to w p (1 - p)."""
    cdef Py_ssize_t i, c
    cdef Vec total, inverse, own
    for i in strided(0, ROWS, LANES):
        total = splat(0)
        for c in range(k):
            total = total + load(weights + c * ROWS + i)
        inverse = splat(1) / maximum(total, splat(1e-300))
        for c in range(k):
            own = load(weights + c * ROWS + i)
            store(variances + c * ROWS + i, own * ((total - own) * inverse))


cdef class CellSums(Accumulator):
    """Each component's expected weight in each cell, and perhaps the variance of that."""

    cdef CellGrid cells
    cdef object array
    cdef real* tables
    cdef Py_ssize_t stride, n_tables, lines_at, variances_at

    def __init__(self, CellGrid cells not None, Py_ssize_t k, bint with_variances):
        self.cells, self.n_components, self.n_columns = cells, k, cells.n_columns
        self.stride, self.n_tables = 1 if k == 2 else round_up(k, LANES), 1 + with_variances
        self.reserve(row_scores_size(k))
        self.variances_at = self.reserve(k * ROWS)
        self.lines_at = self.reserve(cells.scratch_size())
        cdef Py_ssize_t size = self.n_tables * cells.n_lines * self.stride
        cdef Buffer zeros = new_zeros(size)
        self.tables = zeros.data
        self.array = zeros.owner[zeros.data - <real*>cnp.PyArray_DATA(zeros.owner):][:size]

    def totals(self):
        """A line may be padded."""
        return tuple(self.array.reshape(self.n_tables, self.cells.n_lines, self.stride))

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t start, height, k = self.n_components
        cdef real* variances = scratch + self.variances_at
        cdef const int32_t* lines
        for start in strided(0, count, ROWS):
            height = min(<Py_ssize_t>ROWS, count - start)
            lines = self.cells.read_lines(X, first + start, height, scratch + self.lines_at)
            self.add_tile(0, weights + start * k, lines, scratch)
            if self.n_tables > 1:
                to_variances(variances, weights + start * k, k)
                self.add_tile(1, variances, lines, scratch)

    cdef inline void add_tile(
        self, Py_ssize_t at, const real* values, const int32_t* lines, real* row_values
    ) noexcept nogil:
        cdef real* table = self.tables + at * self.cells.n_lines * self.stride
        if self.n_components == 2:
            add_tile_to_cells(table, 1, lines, self.cells.n_terms, values + ROWS, False)
        else:
            by_row(values, self.n_components, row_values)
            add_tile_to_cells(table, self.stride, lines, self.cells.n_terms, row_values, True)
