# Euclidean distances between all pairs of rows, a square block at a time.
#
# One side is a "run": a list of rows that is prepared once. The other is a tile of up to ROWS rows
# in lanes, which is replaced again and again.
#
# Needs rows/matrix, rows/memory, rows/tiles, searches/nearest.

cimport cython
cimport numpy as cnp

# ‖x‖² + ‖y‖² - 2 x·y has lost too many digits if it is under this share of ‖x‖² + ‖y‖². That allows
# the loss of one decimal digit in float32, and of four in float64.
cdef real CANCELLED = 1e-1 if IS_FLOAT32 else 1e-4


cdef class Pairs:
    """The base of the classes that measure distances from the rows listed in `run` to a tile."""

    cdef Matrix X
    cdef cnp.ndarray listed  # owns the memory of `run`
    cdef const Py_ssize_t* run
    cdef Py_ssize_t size  # the number of rows in the run
    cdef Py_ssize_t d

    def __init__(self, values, cnp.ndarray run not None):
        self.X = new_matrix(values, values.shape[1], True)
        self.listed = run
        self.size = len(run)
        self.run = <Py_ssize_t*>items_of(run, cnp.NPY_INTP, self.size)
        self.d = self.X.n_columns

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        """Make the `count` listed rows the tile."""

    cdef void write_distances(self, Py_ssize_t first, real* out) noexcept nogil:
        """Write the distances from ROWS of the run's rows, from `first` on, to the tile's rows.

        `out` has shape (ROWS, ROWS). Entries past the end of the run or the tile mean nothing.
        """


@cython.final
@cython.internal
cdef class DensePairs(Pairs):
    """Distances between dense rows.

    Wide rows use ‖x‖² + ‖y‖² - 2 x·y about the run's first row. Narrow rows, and blocks in which
    that form cancels, use Σ (x - y)².
    """

    cdef Buffer run_rows  # the run's rows, padded to whole tiles with copies of the last
    cdef Buffer centred_run  # -2 (x - origin) for each of those
    cdef Buffer norms  # ‖x - origin‖² for each of those
    cdef Buffer tile
    cdef Buffer centred_tile  # the tile less the origin, with its squared norms as one more column
    cdef Centres origin  # the run's first row, as a single centre

    def __init__(self, values, cnp.ndarray run not None):
        Pairs.__init__(self, values, run)
        cdef Py_ssize_t i, j, d = self.d, last = self.size - 1, padded = round_up(self.size, ROWS)
        self.run_rows, self.centred_run = new_buffer(padded * d), new_buffer(padded * d)
        self.tile, self.centred_tile = new_buffer(d * ROWS), new_buffer((d + 1) * ROWS)
        self.origin = Centres(values[run[:1]])
        self.norms = new_buffer(padded)
        cdef real* run_rows = self.run_rows.data
        with nogil:
            for i in range(padded):
                self.X.read_row(
                    self.run[min(i, last)], self.run[min(i + 1, last)], run_rows + i * d
                )
                self.norms.data[i] = squared_distance(run_rows + i * d, run_rows, d)
                for j in range(d):
                    self.centred_run.data[i * d + j] = 2 * (run_rows[j] - run_rows[i * d + j])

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
                    sums, self.tile.data, d, self.run_rows.data + row * d, d, GROUP, UNROLL
                )
                for i in range(GROUP * UNROLL):
                    store(out + i * LANES, square_root(splat(0) - sums[i]))
            out += GROUP * ROWS

    cdef inline bint by_products(self, Py_ssize_t row, real* out) noexcept nogil:
        """Write GROUP rows' distances from dot products, and return whether all are accurate."""
        cdef Vec sums[GROUP * UNROLL]
        cdef Vec norms, least = splat(INFINITE)
        cdef const real* tile = self.centred_tile.data
        cdef Py_ssize_t d = self.d
        cdef int i
        fill_sums(sums, splat(0), GROUP)
        add_products(sums, tile, d, self.centred_run.data + row * d, d, 1, GROUP)
        for i in range(GROUP * UNROLL):
            norms = load(tile + d * ROWS + i % UNROLL * LANES)
            norms = norms + splat(self.norms.data[row + i // UNROLL])
            least = minimum(mul_sub(norms, splat(CANCELLED), sums[i] + norms), least)
            store(out + i * LANES, square_root(sums[i] + norms))
        return not any_lane(less(least, splat(0)))


cdef inline void transpose_tile(const real* source, Py_ssize_t stride, real* target) noexcept nogil:
    """Transpose a square of ROWS × ROWS values, whose rows are `stride` apart in `source`."""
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
