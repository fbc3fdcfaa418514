# The sufficient statistics of Gaussians on dense rows, under responsibilities w.
#
# With z = x - centre, they are Σ w z, and either Σ w z² or Σ w z zᵀ. A chunk of rows is summed in
# `real`, and the chunks are summed in float64. There are two strategies:
#
# - Rows in lanes (gaussians/tile_sums.pyx) wastes no lane on narrow data, but sums every row.
# - Columns in lanes skips the rows of weight 0, which among separate components are most.
#
# Each component takes whichever should be cheaper, chunk by chunk.
#
# Needs gaussians/tile_sums, rows/faults, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

import numpy as np

cdef enum:
    # The most columns whose products are summed with rows in lanes. A wider chunk of tiles would
    # leave the first-level cache.
    WIDEST_TILES = 24
    # The rows in one update of the products. It is a heuristic: more rows add to the float64
    # totals less often, but need more cache.
    BATCH = 64
    # Such an update keeps a block of BLOCK_HEIGHT × BLOCK_VECTORS vectors of sums, which is three
    # quarters of the registers.
    BLOCK_HEIGHT = 2 * GROUP
    BLOCK_VECTORS = 3

at_compile_time(GROUP <= RUN)  # add_square_terms has room for so many sums


cdef inline real share_weighted(const real* weights, Py_ssize_t k, Py_ssize_t count) noexcept nogil:
    """Return the share of a chunk's rows that have positive weight in one component."""
    cdef Vec found = splat(0)
    cdef Py_ssize_t first, i
    for first in strided(0, count, ROWS):
        for i in strided(0, ROWS, LANES):
            found = found + select(
                less(splat(0), load(weights + first * k + i)), splat(1), splat(0)
            )
    return sum_lanes(found) / count


cdef inline Py_ssize_t list_weighted_rows(
    const real* weights, Py_ssize_t k, Py_ssize_t count, int* rows, real* row_weights
) noexcept nogil:
    """List the chunk's rows of positive weight in one component, and return their number.

    Their indices are written into `rows`, and their weights into `row_weights`.
    """
    cdef Py_ssize_t first, found = 0
    cdef uint64_t active
    cdef int i, u
    for first in strided(0, count, ROWS):
        active = 0
        for u in range(UNROLL):
            active |= lane_bits(less(splat(0), load(weights + first * k + u * LANES))) << u * LANES
        while active:
            i = lowest_bit(active)
            rows[found] = first + i
            row_weights[found] = weights[first * k + i]
            found += 1
            active &= active - 1
    return found


cdef inline void add_column_squares(
    const real* strip, Py_ssize_t stride, const int* rows, const real* weights, Py_ssize_t count,
    const real* centre, Totals totals, Py_ssize_t column, int vectors, bint has_missing,
) noexcept nogil:
    """Add Σ w z and Σ w z² over a strip's listed rows, for some vectors from `column` on."""
    cdef Vec sums[N_SUMS]
    cdef Vec z, weight
    cdef Py_ssize_t i
    cdef int u
    strip, centre = strip + column, centre + column
    start_sums(sums)
    for i in range(count):
        for u in range(vectors):
            z = load(strip + rows[i] * stride + u * LANES) - load(centre + u * LANES)
            weight = splat(weights[i])
            add_square_terms(sums + u, &z, &weight, has_missing)
    for u in range(vectors):
        add_to(totals.sums + column + u * LANES, sums[u])
        add_to(totals.squares + column + u * LANES, sums[RUN + u])
        if has_missing:
            add_to(totals.observed + column + u * LANES, sums[2 * RUN + u])


cdef inline void scale_rows(
    real* z, const real* strip, Py_ssize_t stride, const int* rows, const real* roots,
    Py_ssize_t count, const real* centre, double* sums, Py_ssize_t column, int vectors,
) noexcept nogil:
    """Write z = √w (x - centre) for the listed rows, and add Σ √w z to `sums`.

    It covers `vectors` vectors from `column` on. `roots` holds each row's √w.
    """
    cdef Vec total[UNROLL]
    cdef Vec origin[UNROLL]
    cdef Vec root, scaled
    cdef const real* row
    cdef Py_ssize_t i
    cdef int u
    for u in range(vectors):
        total[u], origin[u] = splat(0), load(centre + column + u * LANES)
    for i in range(count):
        root = splat(roots[i])
        row = strip + rows[i] * stride + column
        for u in range(vectors):
            scaled = (load(row + u * LANES) - origin[u]) * root
            total[u] = mul_add(scaled, root, total[u])
            store(z + i * stride + column + u * LANES, scaled)
    for u in range(vectors):
        add_to(sums + column + u * LANES, total[u])


cdef inline void add_outer_block(
    const real* left, const real* right, Py_ssize_t stride, Py_ssize_t count,
    double* squares, int vectors,
) noexcept nogil:
    """Add Σ_rows left_i · right_j to squares[i, j], over one block of registers."""
    cdef Vec sums[BLOCK_HEIGHT][BLOCK_VECTORS]
    cdef Vec x[BLOCK_VECTORS]
    cdef Py_ssize_t row
    cdef int i, u
    for i in range(BLOCK_HEIGHT):
        for u in range(vectors):
            sums[i][u] = splat(0)
    for row in range(count):
        for u in range(vectors):
            x[u] = load_once(right + row * stride + u * LANES)
        for i in range(BLOCK_HEIGHT):
            for u in range(vectors):
                sums[i][u] = mul_add(splat(left[row * stride + i]), x[u], sums[i][u])
    for i in range(BLOCK_HEIGHT):
        for u in range(vectors):
            add_to(squares + i * stride + u * LANES, sums[i][u])


cdef void add_outer_products(
    const real* z, Py_ssize_t d, Py_ssize_t stride, Py_ssize_t count, double* squares
) noexcept nogil:
    """Add zᵀz to `squares`, in the blocks that touch the lower triangle. z has `count` rows."""
    cdef Py_ssize_t i, j, vectors
    cdef double* block
    for i in strided(0, d, BLOCK_HEIGHT):
        j, vectors = 0, (min(i + BLOCK_HEIGHT, d) + LANES - 1) // LANES
        while vectors:
            block = squares + i * stride + j
            if vectors == 1:
                add_outer_block(z + i, z + j, stride, count, block, 1)
                break
            if vectors == 2 or vectors == 4:  # 2 + 2 keeps the multipliers busier than 3 + 1
                add_outer_block(z + i, z + j, stride, count, block, 2)
                j, vectors = j + 2 * LANES, vectors - 2
            else:
                add_outer_block(z + i, z + j, stride, count, block, 3)
                j, vectors = j + 3 * LANES, vectors - 3


@cython.final
cdef class Scatter(Accumulator):
    """Accumulates weighted sums about a centre for each component. `centres` has shape (k, d).

    With `full` it sums all products of two columns, and otherwise only the squares. With `pooled`,
    all components add to one matrix. `skips_missing` applies only to squares: NaN is then left out,
    and each component has a weight for each column.
    """

    cdef bint full, pooled
    cdef Py_ssize_t stride  # d, padded to whole vectors
    cdef Py_ssize_t height  # the rows of one component's squares: d padded to whole blocks, or 1
    cdef Py_ssize_t z_at, tiles_at, weighted_at, shares_at  # in the scratch, after the strip
    cdef Py_ssize_t panel  # the columns in a chunk of tiles
    cdef real break_even  # with more than this share of the rows, rows go in lanes
    cdef Buffer centres
    cdef cnp.ndarray sums, squares, observed

    def __init__(self, centres, bint full, bint skips_missing=False, bint pooled=False):
        k, d = self.n_components, self.n_columns = centres.shape
        self.full = full
        self.pooled = pooled
        self.tolerated = MISSING if skips_missing and not full else 0
        self.stride = round_up(d, LANES)
        self.height = round_up(d, BLOCK_HEIGHT) if full else 1
        self.reserve(CHUNK * self.stride)
        self.z_at = self.reserve((BATCH + 1) * self.stride * full)
        self.panel = d if full else min(d, <Py_ssize_t>(CACHE_LINE // sizeof(real)))
        has_tiles = self.panel <= WIDEST_TILES
        self.tiles_at = self.reserve(CHUNK * self.panel * has_tiles)
        self.weighted_at = self.reserve(SPACING * RUN)
        self.shares_at = self.reserve(k)
        # Rough costs of the two strategies, in vector operations for each row that they sum.
        tile_cost = ((4.5 + 4.0 / k) * d + full * d * (d + 1) * 0.6) / LANES
        row_cost = 8 + self.stride // LANES * (6 + full * self.height * 0.75)
        self.break_even = tile_cost / row_cost if has_tiles else 1
        padded = np.zeros((k, self.stride))
        padded[:, :d] = centres
        self.centres = new_table(padded, padded.shape)
        self.sums = np.zeros((k, self.stride))
        self.observed = np.zeros((k, self.stride)) if self.tolerated else self.sums
        self.squares = np.zeros((1 if pooled else k, self.height, self.stride))

    def totals(self):
        """Return (sums, squares), and the observed weights too if missing values are skipped.

        All have shape (k, d), except that full products have shape (k or 1, d, d). Only the lower
        triangle of those is valid.
        """
        d = self.n_columns
        sums = self.sums[:, :d]
        squares = self.squares[:, :d, :d] if self.full else self.squares[:, 0, :d]
        return (sums, squares, self.observed[:, :d]) if self.tolerated else (sums, squares)

    cdef inline Totals totals_of(self, Py_ssize_t c, Py_ssize_t column) noexcept nogil:
        """Return pointers to component c's statistics, from `column` on."""
        cdef Py_ssize_t square = (0 if self.pooled else c) * self.height * self.stride
        return Totals(
            <double*>cnp.PyArray_DATA(self.sums) + c * self.stride + column,
            <double*>cnp.PyArray_DATA(self.squares) + square + column,
            <double*>cnp.PyArray_DATA(self.observed) + c * self.stride + column,
        )

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t c, column, k = self.n_components, d = self.n_columns
        cdef real* shares = scratch + self.shares_at
        cdef bint has_strip = False, is_complete = False, needs_tiles = False
        for c in range(k):
            shares[c] = share_weighted(weights + c * ROWS, k, count) if totals[c] else 0
            needs_tiles |= shares[c] > self.break_even
            if 0 < shares[c] <= self.break_even:
                if X.stops_before(count * d * self.height // 2):
                    return
                if not has_strip:
                    is_complete = X.read_strip(first, count, scratch)
                    has_strip = True
                self.add_rows(c, scratch, count, weights + c * ROWS, totals[c], is_complete)
        for column in strided(0, d if needs_tiles else 0, self.panel):
            self.add_panel(X, first, count, column, weights, totals, scratch)

    cdef void add_panel(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column, const real* weights,
        const real* totals, real* scratch,
    ) noexcept nogil:
        """Add a panel of columns with rows in lanes, for the components above `break_even`."""
        cdef Py_ssize_t c, i, width = min(self.panel, self.n_columns - column)
        cdef real* tiles = scratch + self.tiles_at
        cdef bint is_complete = True
        cdef WeightedTiles chunk
        for i in strided(0, count, ROWS):
            is_complete &= X.read_tile(
                first + i, min(<Py_ssize_t>ROWS, count - i), column, width, tiles + i * width
            )
        for c in range(self.n_components):
            if scratch[self.shares_at + c] <= self.break_even:
                continue
            chunk = WeightedTiles(
                tiles, weights + c * ROWS, self.centres.data + c * self.stride + column,
                scratch + self.weighted_at, width, round_up(count, ROWS), self.n_components,
            )
            if self.full:
                add_tile_products(chunk, self.totals_of(c, 0), self.stride)
            elif is_complete:
                add_tile_squares(chunk, self.totals_of(c, column), False)
                self.observe(c, column, width, totals[c])
            else:
                add_tile_squares(chunk, self.totals_of(c, column), True)

    cdef inline void observe(
        self, Py_ssize_t c, Py_ssize_t column, Py_ssize_t width, real weight
    ) noexcept nogil:
        """Add a chunk's weight to the observed weights of columns that miss no value in it."""
        cdef Py_ssize_t j
        cdef double* observed = self.totals_of(c, 0).observed
        if self.tolerated:
            for j in range(column, column + width):
                observed[j] += weight

    cdef void add_rows(
        self, Py_ssize_t c, real* strip, Py_ssize_t count, const real* shares, real total,
        bint is_complete,
    ) noexcept nogil:
        """Add a strip's rows of positive weight to component c, with columns in lanes."""
        cdef int rows[CHUNK]
        cdef real weights[CHUNK + LANES]
        cdef Py_ssize_t i, found = list_weighted_rows(
            shares, self.n_components, count, rows, weights
        )
        if self.full:
            for i in strided(0, found, BATCH):
                self.add_row_products(
                    c, strip, rows + i, weights + i, min(<Py_ssize_t>BATCH, found - i)
                )
        elif is_complete:
            self.add_row_squares(c, strip, rows, weights, found, False)
            self.observe(c, 0, self.n_columns, total)
        else:
            self.add_row_squares(c, strip, rows, weights, found, True)

    cdef inline void add_row_squares(
        self, Py_ssize_t c, const real* strip, const int* rows, const real* weights,
        Py_ssize_t count, bint has_missing,
    ) noexcept nogil:
        """Add the sums and the squares of a strip's listed rows to component c."""
        cdef Py_ssize_t j, stride = self.stride, grouped = stride // (GROUP * LANES) * GROUP * LANES
        cdef const real* centre = self.centres.data + c * stride
        cdef Totals totals = self.totals_of(c, 0)
        for j in strided(0, grouped, GROUP * LANES):
            add_column_squares(
                strip, stride, rows, weights, count, centre, totals, j, GROUP, has_missing
            )
        for j in strided(grouped, stride, LANES):
            add_column_squares(
                strip, stride, rows, weights, count, centre, totals, j, 1, has_missing
            )

    cdef void add_row_products(
        self, Py_ssize_t c, real* strip, const int* rows, real* weights, Py_ssize_t count
    ) noexcept nogil:
        """Add the sums and the products of up to BATCH listed rows to component c.

        With z = √w (x - centre), the products are zᵀz. `weights` is overwritten with √w.
        """
        cdef Py_ssize_t i, j, stride = self.stride, unrolled = stride // ROWS * ROWS
        cdef real* z = strip + self.z_at
        cdef const real* centre = self.centres.data + c * stride
        cdef double* sums = self.totals_of(c, 0).sums
        for i in range(count, round_up(count, LANES)):
            weights[i] = 0
        for i in strided(0, count, LANES):
            store(weights + i, square_root(load(weights + i)))
        for j in strided(0, unrolled, ROWS):
            scale_rows(z, strip, stride, rows, weights, count, centre, sums, j, UNROLL)
        for j in strided(unrolled, stride, LANES):
            scale_rows(z, strip, stride, rows, weights, count, centre, sums, j, 1)
        clear(z + count * stride, stride)  # the last block reads past the end of a row
        add_outer_products(z, self.n_columns, stride, count, self.totals_of(c, 0).squares)
