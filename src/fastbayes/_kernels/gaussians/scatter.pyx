# The M-step's sums for Gaussians: Σ w (x - centre) and Σ w (x - centre)(x - centre)ᵀ.
# A chunk is summed in `real`, and chunks are summed in float64.
#
# With rows in lanes no lane is wasted on narrow data, but every row is summed. With columns in
# lanes the rows of weight 0 are skipped. Each component takes the cheaper way through each chunk.
#
# Needs rows/faults, rows/matrix, rows/memory, rows/tiles, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

import numpy as np

cdef enum:
    WIDEST_TILES = 24  # a wider chunk of tiles would leave the first-level cache
    BATCH = 64  # rows in one rank update
    BLOCK_HEIGHT = 2 * GROUP  # the register block of a rank update: this many values ...
    BLOCK_VECTORS = 3  # ... times this many vectors

at_compile_time(GROUP <= UNROLL)  # a run of columns has room for so many sums


cdef inline void add_dots(
    const real* weighted, const real* centred, Py_ssize_t size, double* squares, int n
) noexcept nogil:
    """squares[j] += weighted · centred[j], for n columns of a chunk."""
    cdef Vec sums[GROUP * UNROLL]
    cdef Py_ssize_t first
    cdef int j
    fill_sums(sums, splat(0), n)
    for first in strided(0, size, ROWS):
        for j in range(n * UNROLL):
            sums[j] = mul_add(
                load(weighted + first + j % UNROLL * LANES),
                load(centred + j // UNROLL * CHUNK + first + j % UNROLL * LANES),
                sums[j],
            )
    for j in range(n):
        squares[j] += sum_tile(sums + j * UNROLL)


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


cdef struct Totals:
    # One component's, from some column on.
    double* sums
    double* squares
    double* observed  # the weight of the values that are there, in chunks with gaps


cdef inline void add_column_squares(
    const real* strip, Py_ssize_t stride, const int* rows, const real* weights, Py_ssize_t count,
    const real* centre, Totals totals, Py_ssize_t column, int vectors, bint gaps,
) noexcept nogil:
    cdef Vec sums[3 * UNROLL]
    cdef Vec z, weight
    cdef Py_ssize_t i
    cdef int u
    strip, centre = strip + column, centre + column
    fill_sums(sums, splat(0), 3)
    for i in range(count):
        for u in range(vectors):
            z = load(strip + rows[i] * stride + u * LANES) - load(centre + u * LANES)
            weight = splat(weights[i])
            add_square_terms(sums + u, &z, &weight, gaps)
    for u in range(vectors):
        add_to(totals.sums + column + u * LANES, sums[u])
        add_to(totals.squares + column + u * LANES, sums[UNROLL + u])
        if gaps:
            add_to(totals.observed + column + u * LANES, sums[2 * UNROLL + u])


cdef inline void add_square_terms(Vec* sums, Vec* z, Vec* weight, bint gaps) noexcept nogil:
    """To Σ w z, Σ w z² and Σ w, which are UNROLL apart. The weight becomes w z."""
    if gaps:
        sums[2 * UNROLL] = sums[2 * UNROLL] + select(is_nan(z[0]), splat(0), weight[0])
        z[0] = select(is_nan(z[0]), splat(0), z[0])
    weight[0] = z[0] * weight[0]
    sums[0] = sums[0] + weight[0]
    sums[UNROLL] = mul_add(weight[0], z[0], sums[UNROLL])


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
            x[u] = load(right + row * stride + u * LANES)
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
    cdef Py_ssize_t stride, height, z_at, tiles_at, centred_at, weighted_at
    cdef real break_even  # with more than this share of the rows, rows go in lanes
    cdef Buffer centres
    cdef cnp.ndarray sums, squares, observed

    def __init__(self, centres, bint full, bint skips_gaps=False, bint pooled=False):
        k, d = self.n_components, self.n_columns = centres.shape
        self.full, self.tolerated = full, GAP if skips_gaps and not full else 0
        self.stride, self.pooled = round_up(d, LANES), pooled
        self.height = round_up(d, BLOCK_HEIGHT) if full else 1
        self.reserve(CHUNK * self.stride)
        self.z_at = self.reserve((BATCH + 1) * self.stride * full)
        self.tiles_at = self.reserve(CHUNK * min(d, WIDEST_TILES))
        self.centred_at = self.reserve(CHUNK * min(d, WIDEST_TILES))
        self.weighted_at = self.reserve(CHUNK)
        # Both costs are in vector operations for a row.
        tile_cost = (4 * d + full * d * (d + 1) * 0.75) / LANES
        row_cost = 8 + self.stride // LANES * (6 + full * self.height * 0.75)
        self.break_even = tile_cost / row_cost if d <= WIDEST_TILES else 1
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

    cdef inline Totals totals_of(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t square = 0 if self.pooled else c
        return Totals(
            <double*>cnp.PyArray_DATA(self.sums) + c * self.stride,
            <double*>cnp.PyArray_DATA(self.squares) + square * self.height * self.stride,
            <double*>cnp.PyArray_DATA(self.observed) + c * self.stride,
        )

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights, real* scratch
    ) noexcept nogil:
        cdef Py_ssize_t c, i, k = self.n_components, d = self.n_columns
        cdef real* tiles = scratch + self.tiles_at
        cdef bint has_tiles = False, has_strip = False, is_complete = True
        cdef double weight
        for c in range(k):
            if X.stops_before(count * d * self.height // 2):
                return
            if share_weighted(weights + c * ROWS, k, count) > self.break_even:
                for i in strided(0, 0 if has_tiles else count, ROWS):
                    is_complete &= X.read_tile(
                        first + i, min(<Py_ssize_t>ROWS, count - i), 0, d, tiles + i * d
                    )
                has_tiles = True
                if self.full:
                    self.add_tiles(c, scratch, count, weights + c * ROWS, True, False)
                elif is_complete:
                    self.add_tiles(c, scratch, count, weights + c * ROWS, False, False)
                else:
                    self.add_tiles(c, scratch, count, weights + c * ROWS, False, True)
            else:
                if not has_strip:
                    is_complete &= X.read_strip(first, count, scratch)
                has_strip = True
                self.add_rows(c, scratch, count, weights + c * ROWS, is_complete)
            if is_complete and self.tolerated:
                weight = total_weight(weights + c * ROWS, k, count)
                for i in range(d):
                    self.totals_of(c).observed[i] += weight

    cdef inline void add_tiles(
        self, Py_ssize_t c, real* scratch, Py_ssize_t count, const real* weights, bint full,
        bint gaps,
    ) noexcept nogil:
        cdef Py_ssize_t i, j, first, k = self.n_components, d = self.n_columns
        cdef Py_ssize_t size = round_up(count, ROWS)
        cdef const real* tiles = scratch + self.tiles_at
        cdef real* centred = scratch + self.centred_at
        cdef real* weighted = scratch + self.weighted_at
        cdef Totals totals = self.totals_of(c)
        cdef Vec sums[3 * UNROLL]
        cdef Vec centre, z, weight
        cdef int u
        for i in range(d):
            centre = splat(self.centres.data[c * self.stride + i])
            fill_sums(sums, splat(0), 3)
            for first in strided(0, size, ROWS):
                for u in range(UNROLL):
                    z = load(tiles + first * d + i * ROWS + u * LANES) - centre
                    weight = load(weights + first * k + u * LANES)
                    add_square_terms(sums + u, &z, &weight, gaps)
                    if full:
                        store(centred + i * CHUNK + first + u * LANES, z)
                        store(weighted + first + u * LANES, weight)
            totals.sums[i] += sum_tile(sums)
            totals.squares[i] += sum_tile(sums + UNROLL)
            if gaps:
                totals.observed[i] += sum_tile(sums + 2 * UNROLL)
            if full:
                for j in strided(0, i - GROUP + 1, GROUP):
                    add_dots(weighted, centred + j * CHUNK, size, totals.squares + j, GROUP)
                for j in range(i - i % GROUP, i):
                    add_dots(weighted, centred + j * CHUNK, size, totals.squares + j, 1)
                totals.squares += self.stride

    cdef void add_rows(
        self, Py_ssize_t c, real* strip, Py_ssize_t count, const real* shares, bint is_complete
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
        elif found and is_complete:
            self.add_row_squares(c, strip, rows, weights, found, False)
        elif found:
            self.add_row_squares(c, strip, rows, weights, found, True)

    cdef inline void add_row_squares(
        self, Py_ssize_t c, const real* strip, const int* rows, const real* weights,
        Py_ssize_t count, bint gaps,
    ) noexcept nogil:
        cdef Py_ssize_t j, stride = self.stride, grouped = stride // (GROUP * LANES) * GROUP * LANES
        cdef const real* centre = self.centres.data + c * stride
        cdef Totals totals = self.totals_of(c)
        for j in strided(0, grouped, GROUP * LANES):
            add_column_squares(strip, stride, rows, weights, count, centre, totals, j, GROUP, gaps)
        for j in strided(grouped, stride, LANES):
            add_column_squares(strip, stride, rows, weights, count, centre, totals, j, 1, gaps)

    cdef void add_row_products(
        self, Py_ssize_t c, real* strip, const int* rows, real* weights, Py_ssize_t count
    ) noexcept nogil:
        # With z = √w (x - centre), the products are zᵀz.
        cdef Py_ssize_t i, j, stride = self.stride
        cdef real* z = strip + self.z_at
        cdef Vec centre, root, scaled, total
        for i in range(count, round_up(count, LANES)):
            weights[i] = 0
        for i in strided(0, count, LANES):
            store(weights + i, square_root(load(weights + i)))
        for j in strided(0, stride, LANES):
            centre = load(self.centres.data + c * stride + j)
            total = splat(0)
            for i in range(count):
                root = splat(weights[i])
                scaled = (load(strip + rows[i] * stride + j) - centre) * root
                total = total + scaled * root
                store(z + i * stride + j, scaled)
            add_to(self.totals_of(c).sums + j, total)
        clear(z + count * stride, stride)  # the last block reads past the end of a row
        add_outer_products(z, self.n_columns, stride, count, self.totals_of(c).squares)
