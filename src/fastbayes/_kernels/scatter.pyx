# The M-step's sums for Gaussians: Σ w (x - centre) and Σ w (x - centre)(x - centre)ᵀ.
# A chunk is summed in `real`, and chunks are summed in float64.
#
# With rows in lanes no lane is wasted on narrow data, but every row is summed. With columns in
# lanes the rows of weight 0 are skipped. Each component takes the cheaper way through each chunk.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

import numpy as np

cdef enum:
    WIDEST_TILES = 24  # a wider chunk of tiles would leave the first-level cache
    BATCH = 64  # rows in one rank update
    BLOCK_HEIGHT = 2 * GROUP  # the register block of a rank update: this many values ...
    BLOCK_VECTORS = 3  # ... times this many vectors


cdef inline void add_dots(
    const real* weighted, const real* gaps, Py_ssize_t size, double* squares, int n
) noexcept nogil:
    """squares[j] += weighted · gaps[j], for n columns of a chunk."""
    cdef Vec sums[GROUP * UNROLL]
    cdef Py_ssize_t first
    cdef int j
    fill_sums(sums, splat(0), n)
    for first in steps(0, size, ROWS):
        for j in range(n * UNROLL):
            sums[j] = mul_add(
                load(weighted + first + j % UNROLL * LANES),
                load(gaps + j // UNROLL * CHUNK + first + j % UNROLL * LANES),
                sums[j],
            )
    for j in range(n):
        squares[j] += sum_tile(sums + j * UNROLL)


cdef inline real share_weighted(const real* weights, Py_ssize_t k, Py_ssize_t count) noexcept nogil:
    """The share of a chunk's rows that have positive weight in one component."""
    cdef Vec found = splat(0)
    cdef Py_ssize_t first, i
    for first in steps(0, count, ROWS):
        for i in steps(0, ROWS, LANES):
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
    for first in steps(0, count, ROWS):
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
    const real* centre, double* sums, double* squares, int vectors,
) noexcept nogil:
    cdef Vec first[UNROLL]
    cdef Vec second[UNROLL]
    cdef Vec gap, weighted
    cdef Py_ssize_t i
    cdef int u
    fill_sums(first, splat(0), 1)
    fill_sums(second, splat(0), 1)
    for i in range(count):
        for u in range(vectors):
            gap = load(strip + rows[i] * stride + u * LANES) - load(centre + u * LANES)
            weighted = gap * splat(weights[i])
            first[u] = first[u] + weighted
            second[u] = mul_add(weighted, gap, second[u])
    for u in range(vectors):
        add_to(sums + u * LANES, first[u])
        add_to(squares + u * LANES, second[u])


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
    for i in steps(0, d, BLOCK_HEIGHT):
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
    """Weighted sums about a centre for each component: all products, or only the squares."""

    cdef bint full
    cdef Py_ssize_t stride, height, tiles_start
    cdef real break_even  # with more than this share of the rows, rows go in lanes
    cdef Buffer centres
    cdef cnp.ndarray sums, squares

    def __init__(self, centres, bint full):
        k, d = self.n_components, self.n_columns = centres.shape
        self.full = full
        self.stride = round_up(d, LANES)
        self.height = round_up(d, BLOCK_HEIGHT) if full else 1
        self.tiles_start = (CHUNK + BATCH + 1) * self.stride
        self.scratch_size = self.tiles_start + (2 * min(d, WIDEST_TILES) + 1) * CHUNK
        # Both costs are in vector operations for a row.
        tile_cost = (4 * d + full * d * (d + 1) * 0.75) / LANES
        row_cost = 8 + self.stride // LANES * (6 + full * self.height * 0.75)
        self.break_even = tile_cost / row_cost if d <= WIDEST_TILES else 1
        padded = np.zeros((k, self.stride))
        padded[:, :d] = centres
        self.centres = new_table(padded, padded.shape)
        self.sums = np.zeros((k, self.stride))
        self.squares = np.zeros((k, self.height, self.stride))

    def totals(self):
        """The two sums. Of full products, only the lower triangle means anything."""
        d = self.n_columns
        squares = self.squares[:, :d, :d] if self.full else self.squares[:, 0, :d]
        return self.sums[:, :d], squares

    cdef inline double* sums_of(self, Py_ssize_t c) noexcept nogil:
        return <double*>cnp.PyArray_DATA(self.sums) + c * self.stride

    cdef inline double* squares_of(self, Py_ssize_t c) noexcept nogil:
        return <double*>cnp.PyArray_DATA(self.squares) + c * self.height * self.stride

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights, real* scratch
    ) noexcept nogil:
        cdef Py_ssize_t c, i, found, k = self.n_components, d = self.n_columns
        cdef int rows[CHUNK]
        cdef real row_weights[CHUNK + LANES]
        cdef real* tiles = scratch + self.tiles_start
        cdef bint has_tiles = False, has_strip = False
        for c in range(k):
            if share_weighted(weights + c * ROWS, k, count) > self.break_even:
                for i in steps(0, 0 if has_tiles else count, ROWS):
                    X.read_tile(first + i, min(<Py_ssize_t>ROWS, count - i), 0, d, tiles + i * d)
                has_tiles = True
                if self.full:
                    self.add_tiles(c, tiles, round_up(count, ROWS), weights + c * ROWS, True)
                else:
                    self.add_tiles(c, tiles, round_up(count, ROWS), weights + c * ROWS, False)
                continue
            if not has_strip:
                X.read_strip(first, count, scratch)
            has_strip = True
            found = list_weighted_rows(weights + c * ROWS, k, count, rows, row_weights)
            if self.full:
                for i in steps(0, found, BATCH):
                    self.add_row_products(
                        c, scratch, rows + i, row_weights + i, min(<Py_ssize_t>BATCH, found - i)
                    )
            elif found:
                self.add_row_squares(c, scratch, rows, row_weights, found)

    cdef inline void add_tiles(
        self, Py_ssize_t c, real* tiles, Py_ssize_t size, const real* weights, bint full
    ) noexcept nogil:
        cdef Py_ssize_t i, j, first, k = self.n_components, d = self.n_columns
        cdef real* gaps = tiles + CHUNK * d
        cdef real* weighted = gaps + CHUNK * d
        cdef double* squares = self.squares_of(c)
        cdef Vec sums[UNROLL]
        cdef Vec own[UNROLL]
        cdef Vec centre, gap, product
        cdef int u
        for i in range(d):
            centre = splat(self.centres.data[c * self.stride + i])
            fill_sums(sums, splat(0), 1)
            fill_sums(own, splat(0), 1)
            for first in steps(0, size, ROWS):
                for u in range(UNROLL):
                    gap = load(tiles + first * d + i * ROWS + u * LANES) - centre
                    product = gap * load(weights + first * k + u * LANES)
                    sums[u] = sums[u] + product
                    own[u] = mul_add(product, gap, own[u])
                    if full:
                        store(gaps + i * CHUNK + first + u * LANES, gap)
                        store(weighted + first + u * LANES, product)
            self.sums_of(c)[i] += sum_tile(sums)
            squares[i] += sum_tile(own)
            if full:
                for j in steps(0, i - GROUP + 1, GROUP):
                    add_dots(weighted, gaps + j * CHUNK, size, squares + j, GROUP)
                for j in range(i - i % GROUP, i):
                    add_dots(weighted, gaps + j * CHUNK, size, squares + j, 1)
                squares += self.stride

    cdef void add_row_squares(
        self, Py_ssize_t c, const real* strip, const int* rows, const real* weights,
        Py_ssize_t count,
    ) noexcept nogil:
        cdef Py_ssize_t j, stride = self.stride, grouped = stride // (GROUP * LANES) * GROUP * LANES
        cdef const real* centre = self.centres.data + c * stride
        cdef double* sums = self.sums_of(c)
        cdef double* squares = self.squares_of(c)
        for j in steps(0, grouped, GROUP * LANES):
            add_column_squares(
                strip + j, stride, rows, weights, count, centre + j, sums + j, squares + j, GROUP
            )
        for j in steps(grouped, stride, LANES):
            add_column_squares(
                strip + j, stride, rows, weights, count, centre + j, sums + j, squares + j, 1
            )

    cdef void add_row_products(
        self, Py_ssize_t c, real* strip, const int* rows, real* weights, Py_ssize_t count
    ) noexcept nogil:
        # With z = √w (x - centre), the products are zᵀz.
        cdef Py_ssize_t i, j, stride = self.stride
        cdef real* z = strip + CHUNK * stride
        cdef Vec centre, root, scaled, total
        for i in range(count, round_up(count, LANES)):
            weights[i] = 0
        for i in steps(0, count, LANES):
            store(weights + i, square_root(load(weights + i)))
        for j in steps(0, stride, LANES):
            centre = load(self.centres.data + c * stride + j)
            total = splat(0)
            for i in range(count):
                root = splat(weights[i])
                scaled = (load(strip + rows[i] * stride + j) - centre) * root
                total = total + scaled * root
                store(z + i * stride + j, scaled)
            add_to(self.sums_of(c) + j, total)
        clear(z + count * stride, stride)  # the last block reads past the end of a row
        add_outer_products(z, self.n_columns, stride, count, self.squares_of(c))
