# The M-step's sums for Gaussians: Σ w (x - centre) and Σ w (x - centre)(x - centre)ᵀ.
# A chunk is summed in `real`, and chunks are summed in float64.
#
# With rows in lanes no lane is wasted on narrow data, but every row is summed. With columns in
# lanes the rows of weight 0 are skipped. Each component takes the cheaper way through each chunk.
#
# Needs gaussians/tile_sums, rows/faults, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

import numpy as np

cdef enum:
    WIDEST_TILES = 24  # for products. A wider chunk of tiles would leave the first-level cache.
    BATCH = 64  # rows in one rank update
    BLOCK_HEIGHT = 2 * GROUP  # the register block of a rank update: this many values ...
    BLOCK_VECTORS = 3  # ... times this many vectors

at_compile_time(GROUP <= RUN)  # add_square_terms has room for so many sums


cdef inline real share_weighted(const real* weights, Py_ssize_t k, Py_ssize_t count) noexcept nogil:
    """The share of a chunk's rows that have positive weight in one component."""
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
    """One component's rows of positive weight. Among separate components, those are few."""
    cdef Py_ssize_t first, found = 0
    cdef uint64_t active
    cdef int i, u
    for first in strided(0, count, ROWS):
        active = 0
        for u in range(UNROLL):
            active |= lane_bits(less(splat(0), load(weights + first * k + u * LANES))) << u * LANES
        while active:
            i = lowest_bit(active)
            rows[found], row_weights[found] = first + i, weights[first * k + i]
            found += 1
            active &= active - 1
    return found


cdef inline void add_column_squares(
    const real* strip, Py_ssize_t stride, const int* rows, const real* weights, Py_ssize_t count,
    const real* centre, Totals totals, Py_ssize_t column, int vectors, bint gaps,
) noexcept nogil:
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
            add_square_terms(sums + u, &z, &weight, gaps)
    for u in range(vectors):
        add_to(totals.sums + column + u * LANES, sums[u])
        add_to(totals.squares + column + u * LANES, sums[RUN + u])
        if gaps:
            add_to(totals.observed + column + u * LANES, sums[2 * RUN + u])


cdef inline void scale_rows(
    real* z, const real* strip, Py_ssize_t stride, const int* rows, const real* roots,
    Py_ssize_t count, const real* centre, double* sums, Py_ssize_t column, int vectors,
) noexcept nogil:
    """z = root · (x - centre) and sums += Σ root · z, in some vectors from `column` on."""
    cdef Vec total[UNROLL]
    cdef Vec origin[UNROLL]
    cdef Vec root, scaled
    cdef const real* row
    cdef Py_ssize_t i
    cdef int u
    for u in range(vectors):
        total[u], origin[u] = splat(0), load(centre + column + u * LANES)
    for i in range(count):
        root, row = splat(roots[i]), strip + rows[i] * stride + column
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
    """squares[i, j] += Σ_rows left_i · right_j, over one register block."""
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
    """squares += zᵀz, in the blocks that touch the lower triangle."""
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
    """Weighted sums about a centre for each component: all products, or only the squares.

    The squares may skip gaps. They then come with each cell's weight. Products that are pooled
    go into one matrix for all components.
    """

    cdef bint full, pooled
    cdef Py_ssize_t stride, height, z_at, tiles_at, weighted_at, shares_at
    cdef Py_ssize_t panel  # the columns in a chunk of tiles
    cdef real break_even  # with more than this share of the rows, rows go in lanes
    cdef Buffer centres
    cdef cnp.ndarray sums, squares, observed

    def __init__(self, centres, bint full, bint skips_missing=False, bint pooled=False):
        k, d = self.n_components, self.n_columns = centres.shape
        self.full, self.tolerated = full, MISSING if skips_missing and not full else 0
        self.stride, self.pooled = round_up(d, LANES), pooled
        self.height = round_up(d, BLOCK_HEIGHT) if full else 1
        self.reserve(CHUNK * self.stride)
        self.z_at = self.reserve((BATCH + 1) * self.stride * full)
        self.panel = d if full else min(d, <Py_ssize_t>(CACHE_LINE // sizeof(real)))
        has_tiles = self.panel <= WIDEST_TILES
        self.tiles_at = self.reserve(CHUNK * self.panel * has_tiles)
        self.weighted_at, self.shares_at = self.reserve(SPACING * RUN), self.reserve(k)
        # Both costs are in vector operations for a row.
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
        """Of full products, only the lower triangle means anything."""
        d = self.n_columns
        both = self.sums[:, :d], self.squares[:, :d, :d] if self.full else self.squares[:, 0, :d]
        return (*both, self.observed[:, :d]) if self.tolerated else both

    cdef inline Totals totals_of(self, Py_ssize_t c, Py_ssize_t column) noexcept nogil:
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
                    is_complete, has_strip = X.read_strip(first, count, scratch), True
                self.add_rows(c, scratch, count, weights + c * ROWS, totals[c], is_complete)
        for column in strided(0, d if needs_tiles else 0, self.panel):
            self.add_panel(X, first, count, column, weights, totals, scratch)

    cdef void add_panel(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column, const real* weights,
        const real* totals, real* scratch,
    ) noexcept nogil:
        """For the components that weigh many of the rows."""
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
        """Columns in which a chunk has no gap."""
        cdef Py_ssize_t j
        cdef double* observed = self.totals_of(c, 0).observed
        if self.tolerated:
            for j in range(column, column + width):
                observed[j] += weight

    cdef void add_rows(
        self, Py_ssize_t c, real* strip, Py_ssize_t count, const real* shares, real total,
        bint is_complete,
    ) noexcept nogil:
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
        Py_ssize_t count, bint gaps,
    ) noexcept nogil:
        cdef Py_ssize_t j, stride = self.stride, grouped = stride // (GROUP * LANES) * GROUP * LANES
        cdef const real* centre = self.centres.data + c * stride
        cdef Totals totals = self.totals_of(c, 0)
        for j in strided(0, grouped, GROUP * LANES):
            add_column_squares(strip, stride, rows, weights, count, centre, totals, j, GROUP, gaps)
        for j in strided(grouped, stride, LANES):
            add_column_squares(strip, stride, rows, weights, count, centre, totals, j, 1, gaps)

    cdef void add_row_products(
        self, Py_ssize_t c, real* strip, const int* rows, real* weights, Py_ssize_t count
    ) noexcept nogil:
        # With z = √w (x - centre), the products are zᵀz.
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
