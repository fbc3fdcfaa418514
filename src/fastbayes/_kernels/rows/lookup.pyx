# Components in lanes: for rows that touch few lines of a table with a line for each column.
#
# Needs rows/matrix, rows/memory, scoring/density.

cimport cython

import numpy as np


@cython.final
cdef class Lines:
    """A components × columns table, stored with each column's components together."""

    cdef Buffer buffer
    cdef real* data
    cdef Py_ssize_t stride

    def __init__(self, table, tuple shape):
        """A table of None has zeros."""
        cdef Py_ssize_t first, k = shape[0]
        # Short lines are packed. A load then runs into the next line, in lanes that go unused.
        self.stride = round_up(k, LANES) if 2 * k > LANES else k
        self.buffer = new_zeros(shape[1] * self.stride + LANES)
        self.data = self.buffer.data
        if table is None:
            return
        if np.shape(table) != shape:
            raise ValueError(f"Expected parameters of shape {shape}, got {np.shape(table)}.")
        cdef Matrix source = new_matrix(np.asarray(table).T, k, False)
        with nogil:
            if self.stride % LANES:
                for first in range(source.n_rows):
                    source.read_strip(first, 1, self.data + first * k)
            else:
                for first in strided(0, source.n_rows, CHUNK):
                    source.read_strip(
                        first, min(<Py_ssize_t>CHUNK, source.n_rows - first),
                        self.data + first * self.stride,
                    )


cdef inline void add_line_vectors(
    real* sums, const real* table, Py_ssize_t stride,
    const index* lines, const real* factors, Py_ssize_t count, int vectors,
) noexcept nogil:
    cdef Vec total[UNROLL]
    cdef const real* line
    cdef Py_ssize_t i
    cdef int u
    for u in range(vectors):
        total[u] = load(sums + u * LANES)
    for i in range(count):
        line = table + lines[i] * stride
        for u in range(vectors):
            total[u] = mul_add(splat(factors[i]), load(line + u * LANES), total[u])
    for u in range(vectors):
        store(sums + u * LANES, total[u])


cdef inline void add_lines(
    real* sums, Lines table, const index* lines, const real* factors, Py_ssize_t count
) noexcept nogil:
    """sums += Σ_i factors[i] · table[lines[i]]"""
    cdef Py_ssize_t c, vectors, stride = table.stride
    for c in strided(0, stride, UNROLL * LANES):
        vectors = (stride - c + LANES - 1) // LANES
        if vectors == 1:
            add_line_vectors(sums + c, table.data + c, stride, lines, factors, count, 1)
        elif vectors == 2:
            add_line_vectors(sums + c, table.data + c, stride, lines, factors, count, 2)
        elif vectors == 3:
            add_line_vectors(sums + c, table.data + c, stride, lines, factors, count, 3)
        else:
            add_line_vectors(sums + c, table.data + c, stride, lines, factors, count, UNROLL)


cdef inline Py_ssize_t row_scores_size(Py_ssize_t k) noexcept nogil:
    return ROWS * round_up(k, LANES)


cdef void add_row_scores(
    real* scores, const real* row_scores, Py_ssize_t k, Py_ssize_t count
) noexcept nogil:
    """Add scores that were found row by row, each row padded to whole vectors."""
    cdef Vec square[LANES]
    cdef Py_ssize_t first, c, stride = round_up(k, LANES)
    cdef real* target
    cdef int i
    for first in strided(0, count, LANES):
        for c in strided(0, k, LANES):
            for i in range(LANES):
                square[i] = load(row_scores + min(first + i, count - 1) * stride + c)
            transpose(square)
            for i in range(LANES):
                if c + i < k:
                    target = scores + (c + i) * ROWS + first
                    store(target, load(target) + square[i])


cdef inline void by_row(const real* scores, Py_ssize_t k, real* row_scores) noexcept nogil:
    """A tile's scores row by row, each row padded with zeros to whole vectors."""
    cdef Vec square[LANES]
    cdef Py_ssize_t first, c, stride = round_up(k, LANES)
    cdef int i
    for first in strided(0, ROWS, LANES):
        for c in strided(0, k, LANES):
            for i in range(LANES):
                square[i] = load(scores + (c + i) * ROWS + first) if c + i < k else splat(0)
            transpose(square)
            for i in range(LANES):
                store(row_scores + (first + i) * stride + c, square[i])
