# Score rows by looking up and adding rows of a parameter table, with components in lanes.
#
# A sparse row, or a row of category codes, touches few of a model's parameters, so a tile would
# waste most of its work. Instead the table is stored with one column's values for all components
# together, and each entry of a row adds one such table row to the row's scores.
#
# That gives "row scores", of shape (ROWS, k padded to whole vectors). The last two functions
# transpose between those and the scorer's layout, which is (k, ROWS).
#
# Needs rows/matrix, rows/memory, rows/sparse_rows.

cimport cython

import numpy as np


@cython.final
cdef class Lines:
    """Holds a (components, columns) table transposed, with a table row for each column."""

    cdef Buffer buffer
    cdef real* data
    cdef Py_ssize_t stride  # from one table row to the next
    cdef bint is_large  # whether it may overflow a core's own cache, and so is worth prefetching

    def __init__(self, table, tuple shape):
        """Copy `table`, which must have the given shape. A table of None gives zeros."""
        cdef Py_ssize_t first, k = shape[0]
        # Short table rows are packed. A load then runs into the next, in lanes that go unused.
        self.stride = round_up(k, LANES) if 2 * k > LANES else k
        self.buffer = new_zeros(shape[1] * self.stride + LANES)
        self.data = self.buffer.data
        self.is_large = shape[1] * self.stride > 2**17  # 1 MiB of float64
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
    const index* indices, const real* factors, Py_ssize_t count, int vectors, Py_ssize_t n_fetched,
) noexcept nogil:
    """Add Σ_i factors[i] · table[indices[i]] to the first `vectors` vectors of `sums`.

    It also prefetches `n_fetched` values of the table row that is ENTRIES_AHEAD entries further
    on. Unless that is 0, `indices` must be readable so far past its end.
    """
    cdef Vec total[UNROLL]
    cdef const real* table_row
    cdef Py_ssize_t i, j
    cdef int u
    for u in range(vectors):
        total[u] = load(sums + u * LANES)
    for i in range(count):
        if n_fetched:
            table_row = table + <size_t>indices[i + ENTRIES_AHEAD] * stride
            for j in strided(0, vectors * LANES, CACHE_LINE // sizeof(real)):
                prefetch(table_row + j)
            for j in strided(ROWS, n_fetched * (vectors == UNROLL), CACHE_LINE // sizeof(real)):
                prefetch(table_row + j)
            if vectors * LANES * sizeof(real) > CACHE_LINE:
                prefetch(table_row + n_fetched - 1)
        table_row = table + indices[i] * stride
        for u in range(vectors):
            total[u] = mul_add(splat(factors[i]), load(table_row + u * LANES), total[u])
    for u in range(vectors):
        store(sums + u * LANES, total[u])


cdef inline void add_table_rows(
    real* sums, Lines table, const index* indices, const real* factors, Py_ssize_t count,
    bint prefetches,
) noexcept nogil:
    """Add Σ_i factors[i] · table[indices[i]] to `sums`, in passes of up to ROWS components."""
    cdef Py_ssize_t c, vectors, fetched, stride = table.stride
    cdef const real* data = table.data
    for c in strided(0, stride, ROWS):
        vectors = (stride - c + LANES - 1) // LANES
        # A short last pass would not fetch far enough ahead, so the one before does that for it.
        fetched = ROWS if stride - c >= 2 * ROWS else stride - c
        fetched *= prefetches and (c == 0 or fetched >= ROWS)
        if vectors == 1:
            add_line_vectors(sums + c, data + c, stride, indices, factors, count, 1, fetched)
        elif vectors == 2:
            add_line_vectors(sums + c, data + c, stride, indices, factors, count, 2, fetched)
        elif vectors == 3:
            add_line_vectors(sums + c, data + c, stride, indices, factors, count, 3, fetched)
        else:
            add_line_vectors(sums + c, data + c, stride, indices, factors, count, UNROLL, fetched)


cdef inline Py_ssize_t row_scores_size(Py_ssize_t k) noexcept nogil:
    """Return the number of reals in a tile's row scores, for `k` components."""
    return ROWS * round_up(k, LANES)


cdef inline void add_row_scores(
    real* scores, const real* row_scores, Py_ssize_t k, Py_ssize_t count
) noexcept nogil:
    """Add the row scores of `count` rows to a tile's `scores`."""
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
    """Transpose a tile's `scores` into row scores, padding each row with zeros."""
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
