# Each row's few nearest points, exactly. Products in float32 only filter. What they leave is
# compared in float64, in one order of sums, so every instruction set finds the same points.
#
# Needs rows/memory, rows/tiles.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint64_t

import numpy as np

cdef enum:
    N_NEAREST = 18
    N_PEAKS = 64  # the best of every 64th point each. The 18th of those bounds the search.
    ABREAST = 16  # rows that meet a tile of points while it is in cache
    STRANDS = 8  # of an exact sum

at_compile_time(N_PEAKS % ROWS == 0)  # the peaks are whole tiles
at_compile_time(ABREAST % GROUP == 0)  # a batch is whole groups


cdef inline double masked_distance(
    const double* x, const double* mask, const double* point, Py_ssize_t width
) noexcept nogil:
    cdef double sums[STRANDS]
    cdef double delta
    cdef Py_ssize_t j
    cdef int u
    for u in range(STRANDS):
        sums[u] = 0
    for j in strided(0, width, STRANDS):
        for u in range(STRANDS):
            delta = (x[j + u] - point[j + u]) * mask[j + u]
            sums[u] += delta * delta
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]))


cdef inline real least_of_the_best(const real* peaks) noexcept nogil:
    """The highest peak that at least N_NEAREST of them reach."""
    cdef Vec own, rivals, best = splat(-INFINITE)
    cdef Py_ssize_t i, j
    for i in strided(0, N_PEAKS, LANES):
        own, rivals = load(peaks + i), splat(0)
        for j in range(N_PEAKS):
            rivals = select(less(splat(peaks[j]), own), rivals, rivals + splat(1))
        best = select(less(rivals, splat(N_NEAREST)), best, maximum(own, best))
    return -least_lane(splat(0) - best)


cdef inline void insert_if_nearer(
    double* distances, int32_t* numbers, double distance, int32_t number
) noexcept nogil:
    cdef int at = N_NEAREST - 1
    if distance < distances[at]:
        while at and distances[at - 1] > distance:
            distances[at], numbers[at] = distances[at - 1], numbers[at - 1]
            at -= 1
        distances[at], numbers[at] = distance, number


cdef inline void add_core(
    double* distances, int32_t* numbers, const double* core_distances, const int32_t* core_numbers
) noexcept nogil:
    """Turn the mostly empty list of the nearest points outside the core into one of all."""
    cdef double outer_distances[N_NEAREST]
    cdef int32_t outer_numbers[N_NEAREST]
    cdef int at
    for at in range(N_NEAREST):
        outer_distances[at], outer_numbers[at] = distances[at], numbers[at]
        distances[at], numbers[at] = core_distances[at], core_numbers[at]
    for at in range(N_NEAREST):
        if outer_numbers[at] < 0:
            break
        insert_if_nearer(distances, numbers, outer_distances[at], outer_numbers[at])


@cython.final
cdef class NeighbourSearch:
    """Finds a row's nearest points among all, and among those of the core, in one pass.

    Values must be modest, as standardised ones are. A row's NaN hides that column.
    """

    cdef Buffer tiles, offsets  # the points in lanes, and -‖point‖² / 2
    cdef Buffer handicaps  # 0 for a point of the core, and otherwise -∞
    cdef cnp.ndarray points
    cdef Py_ssize_t n_points, n_padded, d, width
    cdef double largest  # squared norm

    def __init__(self, points, is_core=True):
        self.n_points, self.d = np.shape(points)
        if not (0 < self.n_points < 2**30 and self.d and np.abs(points).max() < 1e6):
            raise ValueError("The points are too few, or out of range.")
        self.n_padded, self.width = round_up(self.n_points, N_PEAKS), round_up(self.d, STRANDS)
        self.points = np.zeros((self.n_padded, self.width))
        self.points[:self.n_points, :self.d] = points
        tiles = self.points[:, :self.d].reshape(-1, ROWS, self.d).transpose(0, 2, 1)
        norms = np.einsum("ij,ij->i", self.points, self.points)
        self.tiles, self.largest = new_table(tiles, tiles.shape), norms.max()
        norms[self.n_points:] = INFINITY
        self.offsets = new_table(norms / -2, norms.shape)
        handicaps = np.zeros(self.n_padded)
        handicaps[:self.n_points] = np.where(is_core, 0, -INFINITY)
        self.handicaps = new_table(handicaps, handicaps.shape)

    def nearest(self, cnp.ndarray rows not None):
        """The points' numbers and squared distances, nearest first. If they run out, -1 and inf.

        Both arrays are 2 × rows × N_NEAREST: first among all points, and then among the core.
        """
        cdef Py_ssize_t first, i, j, count, n = len(rows)
        cdef const double* values = weights_of(rows, n * self.d)
        cdef cnp.ndarray numbers = np.full((2, n, N_NEAREST), -1, np.int32)
        distances, exact = np.full((2, n, N_NEAREST), INFINITY), np.zeros(2 * self.width)
        cdef double* row_distances = table_of(distances, 2 * n * N_NEAREST)
        cdef double* scratch = table_of(exact, 2 * self.width)
        cdef Buffer group = new_zeros(ABREAST * self.d)
        cdef Buffer scores = new_buffer(ABREAST * self.n_padded)
        cdef double value
        with nogil:
            for first in strided(0, n, ABREAST):
                count = min(<Py_ssize_t>ABREAST, n - first)
                for j in range(count * self.d):
                    value = values[first * self.d + j]
                    group.data[j] = <real>value if value == value else 0
                self.score(group.data, count, scores.data)
                for i in range(first, first + count):
                    self.settle(
                        values + i * self.d, scores.data + (i - first) * self.n_padded, scratch,
                        row_distances + i * N_NEAREST,
                        <int32_t*>cnp.PyArray_DATA(numbers) + i * N_NEAREST, n * N_NEAREST,
                    )
        return numbers, distances

    cdef void score(self, const real* rows, Py_ssize_t count, real* scores) noexcept nogil:
        """x · point - ‖point‖² / 2"""
        cdef Vec sums[GROUP * UNROLL]
        cdef Py_ssize_t first, row, d = self.d, n = self.n_padded
        cdef const real* tiles = self.tiles.data
        cdef const real* offsets = self.offsets.data
        cdef int i
        for first in strided(0, n, ROWS):
            for row in strided(0, count, GROUP):
                for i in range(GROUP):
                    load_sums(sums + i * UNROLL, offsets + first, 1)
                add_products(sums, tiles + first * d, d, rows + row * d, d, 1, GROUP)
                for i in range(GROUP):
                    store_sums(scores + (row + i) * n + first, sums + i * UNROLL, 1)

    cdef void hide(self, Py_ssize_t column, real* scores) noexcept nogil:
        cdef Py_ssize_t first, i, d = self.d
        cdef const real* tiles = self.tiles.data
        cdef Vec value
        for first in strided(0, self.n_padded, ROWS):
            for i in strided(0, ROWS, LANES):
                value = load(tiles + first * d + column * ROWS + i)
                value = mul_add(value * splat(0.5), value, load(scores + first + i))
                store(scores + first + i, value)

    cdef void settle(
        self, const double* row, real* scores, double* x, double* distances, int32_t* numbers,
        Py_ssize_t to_core,
    ) noexcept nogil:
        """`to_core` is the way from a row's list among all points to its list among the core."""
        cdef double* core_distances = distances + to_core
        cdef int32_t* core_numbers = numbers + to_core
        cdef const real* handicaps = self.handicaps.data
        cdef Py_ssize_t first, j, number
        cdef double* mask = x + self.width
        cdef const double* points = <const double*>cnp.PyArray_DATA(self.points)
        cdef double distance, norm = 0, hidden = 0
        cdef real peaks[N_PEAKS]
        cdef Vec best[N_PEAKS]
        cdef Vec score
        cdef Mask is_near
        cdef uint64_t found
        cdef int u
        for j in range(self.d):
            x[j], mask[j] = row[j], 1
            if row[j] != row[j]:
                x[j], mask[j], hidden = 0, 0, self.largest
                self.hide(j, scores)
            norm += x[j] * x[j]
        for u in range(N_PEAKS // LANES):
            best[u] = splat(-INFINITE)
        for first in strided(0, self.n_padded, N_PEAKS):
            for u in range(N_PEAKS // LANES):
                score = load(scores + first + u * LANES) + load(handicaps + first + u * LANES)
                best[u] = maximum(score, best[u])
        for u in range(N_PEAKS // LANES):
            store(&peaks[u * LANES], best[u])
        cdef real least = least_of_the_best(peaks)
        least -= (8 + 2 * sqrt(self.d)) * EPSILON * (2 * norm - 2 * least + hidden) + 1e-30
        for first in strided(0, self.n_padded, N_PEAKS):
            found = 0
            for u in range(N_PEAKS // LANES):
                is_near = less(splat(least), load(scores + first + u * LANES))
                found |= lane_bits(is_near) << u * LANES
            while found and core_distances[N_NEAREST - 1] > 0:
                number = first + lowest_bit(found)
                found &= found - 1
                distance = masked_distance(x, mask, points + number * self.width, self.width)
                if handicaps[number] == 0:
                    insert_if_nearer(core_distances, core_numbers, distance, <int32_t>number)
                else:
                    insert_if_nearer(distances, numbers, distance, <int32_t>number)
        add_core(distances, numbers, core_distances, core_numbers)
