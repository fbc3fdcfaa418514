# Components in lanes: for rows that touch few lines of a table with a line for each column.
#
# Needs rows/matrix, rows/memory.

cimport cython

import numpy as np


@cython.final
cdef class Lines:
    """A components × columns table, stored with each column's components together."""

    cdef Buffer buffer
    cdef real* data
    cdef Py_ssize_t stride
    cdef bint is_large  # for a core's own cache

    def __init__(self, table, tuple shape):
        """A table of None has zeros."""
        cdef Py_ssize_t first, k = shape[0]
        # Short lines are packed. A load then runs into the next line, in lanes that go unused.
        self.stride = round_up(k, LANES) if 2 * k > LANES else k
        self.buffer = new_zeros(shape[1] * self.stride + LANES)
        self.data, self.is_large = self.buffer.data, shape[1] * self.stride > 2**17
        if table is None:
            return
        if np.shape(table) != shape:
            raise ValueError(f"Expected parameters of shape {shape}, got {np.shape(table)}.")
        cdef Matrix source = new_matrix(np.asarray(table).T, k, False)
        cdef Py_ssize_t i, count, width = round_up(k, LANES), height = strip_height(source)
        cdef Buffer strip = new_buffer(height * width if self.stride < width else 0)
        with nogil:
            for first in strided(0, source.n_rows, height):
                count = min(height, source.n_rows - first)
                if self.stride == width:
                    source.read_strip(first, count, self.data + first * width)
                else:
                    source.read_strip(first, count, strip.data)
                    for i in range(count):
                        store(self.data + (first + i) * k, load(strip.data + i * width))


cdef inline void add_line_vectors(
    real* sums, const real* table, Py_ssize_t stride,
    const index* lines, const real* factors, Py_ssize_t count, int vectors, Py_ssize_t fetched,
) noexcept nogil:
    """Meanwhile so many values of a later line are fetched."""
    cdef Vec total[UNROLL]
    cdef const real* line
    cdef Py_ssize_t i, at
    cdef int u
    for u in range(vectors):
        total[u] = load(sums + u * LANES)
    for i in range(count):
        if fetched:
            line = table + <size_t>lines[i + LINES_AHEAD] * stride
            for at in strided(0, vectors * LANES, CACHE_LINE // sizeof(real)):
                prefetch(line + at)
            for at in strided(ROWS, fetched * (vectors == UNROLL), CACHE_LINE // sizeof(real)):
                prefetch(line + at)
            if vectors * LANES * sizeof(real) > CACHE_LINE:
                prefetch(line + fetched - 1)
        line = table + lines[i] * stride
        for u in range(vectors):
            total[u] = mul_add(splat(factors[i]), load(line + u * LANES), total[u])
    for u in range(vectors):
        store(sums + u * LANES, total[u])


cdef inline void add_lines(
    real* sums, Lines table, const index* lines, const real* factors, Py_ssize_t count,
    bint fetches,
) noexcept nogil:
    """sums += Σ_i factors[i] · table[lines[i]]"""
    cdef Py_ssize_t c, vectors, fetched, stride = table.stride
    cdef const real* data = table.data
    for c in strided(0, stride, ROWS):
        vectors = (stride - c + LANES - 1) // LANES
        # A short last pass would not fetch far enough ahead, so the one before does that for it.
        fetched = ROWS if stride - c >= 2 * ROWS else stride - c
        fetched *= fetches and (c == 0 or fetched >= ROWS)
        if vectors == 1:
            add_line_vectors(sums + c, data + c, stride, lines, factors, count, 1, fetched)
        elif vectors == 2:
            add_line_vectors(sums + c, data + c, stride, lines, factors, count, 2, fetched)
        elif vectors == 3:
            add_line_vectors(sums + c, data + c, stride, lines, factors, count, 3, fetched)
        else:
            add_line_vectors(sums + c, data + c, stride, lines, factors, count, UNROLL, fetched)


cdef inline Py_ssize_t row_scores_size(Py_ssize_t k) noexcept nogil:
    return ROWS * round_up(k, LANES)


cdef inline void add_row_scores(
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
