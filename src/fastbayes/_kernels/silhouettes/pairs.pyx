# Euclidean distances between a run of rows and one tile after another. The tile is in lanes.
#
# Needs rows/matrix, rows/memory, rows/tiles, searches/nearest.

cimport cython
cimport numpy as cnp

# ‖x‖² + ‖y‖² - 2 x·y has lost too many digits if it is under this share of ‖x‖² + ‖y‖².
cdef real CANCELLED = 1e-1 if IS_FLOAT32 else 1e-4


cdef class Pairs:
    cdef Matrix X
    cdef cnp.ndarray listed
    cdef const Py_ssize_t* run
    cdef Py_ssize_t size, d

    def __init__(self, values, cnp.ndarray run not None):
        self.X, self.listed, self.size = new_matrix(values, values.shape[1], True), run, len(run)
        self.run, self.d = <Py_ssize_t*>items_of(run, cnp.NPY_INTP, self.size), self.X.n_columns

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        """Take some rows as the tile."""

    cdef void write_distances(self, Py_ssize_t first, real* out) noexcept nogil:
        """ROWS values for each of ROWS rows of the run. Those for missing rows mean nothing."""


@cython.final
@cython.internal
cdef class DensePairs(Pairs):
    """Wide rows go by products about the run's first row, and directly where those cancel."""

    cdef Buffer lines, tile, centred_lines, centred_tile, norms
    cdef Centres origin

    def __init__(self, values, cnp.ndarray run not None):
        Pairs.__init__(self, values, run)
        cdef Py_ssize_t i, j, d = self.d, last = self.size - 1, padded = round_up(self.size, ROWS)
        self.lines, self.centred_lines = new_buffer(padded * d), new_buffer(padded * d)
        self.tile, self.centred_tile = new_buffer(d * ROWS), new_buffer((d + 1) * ROWS)
        self.origin, self.norms = Centres(values[run[:1]]), new_buffer(padded)
        cdef real* lines = self.lines.data
        with nogil:
            for i in range(padded):
                self.X.read_row(self.run[min(i, last)], self.run[min(i + 1, last)], lines + i * d)
                self.norms.data[i] = squared_distance(lines + i * d, lines, d)
                for j in range(d):
                    self.centred_lines.data[i * d + j] = 2 * (lines[j] - lines[i * d + j])

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        self.X.gather_tile(rows, count, self.tile.data)
        if self.d > 2 * DIRECT_WIDTH:
            self.origin.centre(self.tile.data, self.centred_tile.data)

    cdef void write_distances(self, Py_ssize_t first, real* out) noexcept nogil:
        cdef Vec sums[GROUP * UNROLL]
        cdef Py_ssize_t row, d = self.d
        cdef int i
        for row in strided(first, first + ROWS, GROUP):
            if d <= 2 * DIRECT_WIDTH or not self.by_products(row, out):
                fill_sums(sums, splat(0), GROUP)
                subtract_squares(
                    sums, self.tile.data, d, self.lines.data + row * d, d, GROUP, UNROLL
                )
                for i in range(GROUP * UNROLL):
                    store(out + i * LANES, square_root(splat(0) - sums[i]))
            out += GROUP * ROWS

    cdef inline bint by_products(self, Py_ssize_t row, real* out) noexcept nogil:
        """For GROUP rows. Returns whether nothing cancelled."""
        cdef Vec sums[GROUP * UNROLL]
        cdef Vec norms, least = splat(INFINITE)
        cdef const real* tile = self.centred_tile.data
        cdef Py_ssize_t d = self.d
        cdef int i
        fill_sums(sums, splat(0), GROUP)
        add_products(sums, tile, d, self.centred_lines.data + row * d, d, 1, GROUP)
        for i in range(GROUP * UNROLL):
            norms = load(tile + d * ROWS + i % UNROLL * LANES)
            norms = norms + splat(self.norms.data[row + i // UNROLL])
            least = minimum(mul_sub(norms, splat(CANCELLED), sums[i] + norms), least)
            store(out + i * LANES, square_root(sums[i] + norms))
        return not any_lane(less(least, splat(0)))


cdef inline void transpose_tile(const real* source, Py_ssize_t stride, real* target) noexcept nogil:
    cdef Vec square[LANES]
    cdef Py_ssize_t row, column
    cdef int i
    for row in strided(0, ROWS, LANES):
        for column in strided(0, ROWS, LANES):
            for i in range(LANES):
                square[i] = load(source + (row + i) * stride + column)
            transpose(square)
            for i in range(LANES):
                store(target + (column + i) * ROWS + row, square[i])
