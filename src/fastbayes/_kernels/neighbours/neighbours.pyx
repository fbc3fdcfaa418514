# Finds each row's N_NEAREST nearest points exactly, by brute force.
#
# All points are first scored by x·p - ‖p‖² / 2 in float32, where higher is nearer. That is only a
# filter. The points that pass it are compared in float64, with one fixed order of additions, so
# every instruction set finds the same neighbours.
#
# The filter's threshold needs no sort. The points are dealt into N_PEAKS groups, and each group's
# best score is its "peak". At least N_NEAREST points reach the N_NEAREST-th highest peak, so no
# point that scores under it, by more than rounding, can be among the nearest.
#
# Needs rows/memory, rows/tiles, searches/selection.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint64_t

import numpy as np

cdef enum:
    N_NEAREST = 18  # the neighbours that are found for each row
    N_PEAKS = 64  # whole tiles; more would tighten the threshold, but cost more to rank
    ABREAST = 16  # the rows that are scored against a tile of points while it is in cache
    STRANDS = 8  # the partial sums of a float64 distance, the same for every instruction set

at_compile_time(N_PEAKS % ROWS == 0)  # the peaks are whole tiles
at_compile_time(ABREAST % GROUP == 0)  # a batch is whole groups


cdef inline double masked_distance(
    const double* x, const double* mask, const double* point, Py_ssize_t width
) noexcept nogil:
    """Return the squared distance over the columns where `mask` is 1. The others have 0."""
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


cdef inline void insert_if_nearer(
    double* distances, int32_t* numbers, double distance, int32_t number
) noexcept nogil:
    """Insert a point into a sorted list of N_NEAREST, if it is nearer than the last."""
    cdef int i = N_NEAREST - 1
    if distance < distances[i]:
        while i and distances[i - 1] > distance:
            distances[i], numbers[i] = distances[i - 1], numbers[i - 1]
            i -= 1
        distances[i], numbers[i] = distance, number


cdef inline void add_core(
    double* distances, int32_t* numbers, const double* core_distances, const int32_t* core_numbers
) noexcept nogil:
    """Merge the nearest core points into the list of the nearest other points.

    That list is mostly empty, so its few entries are inserted into a copy of the core's.
    """
    cdef double outer_distances[N_NEAREST]
    cdef int32_t outer_numbers[N_NEAREST]
    cdef int i
    for i in range(N_NEAREST):
        outer_distances[i], outer_numbers[i] = distances[i], numbers[i]
        distances[i], numbers[i] = core_distances[i], core_numbers[i]
    for i in range(N_NEAREST):
        if outer_numbers[i] < 0:
            break
        insert_if_nearer(distances, numbers, outer_distances[i], outer_numbers[i])


@cython.final
cdef class NeighbourSearch:
    """Finds a row's nearest points among all points, and among the core ones, in one pass.

    `points` has shape (n_points, d), and the mask `is_core` picks the core. Values must be under
    1e6 in magnitude, as standardised ones are. A column in which a row has a missing value (NaN) is
    left out of that row's distances.
    """

    cdef Buffer tiles  # the points in float32, in lanes
    cdef Buffer offsets  # -‖point‖² / 2, or -∞ for padding
    cdef Buffer handicaps  # 0 for a core point, and -∞ for another, so that it cannot be a peak
    cdef cnp.ndarray points  # (n_padded, width), in float64
    cdef Py_ssize_t n_points, n_padded, d, width
    cdef double largest  # the largest squared norm of a point

    def __init__(self, points, is_core=True):
        self.n_points, self.d = np.shape(points)
        if not (0 < self.n_points < 2**30 and self.d and np.abs(points).max() < 1e6):
            raise ValueError("The points are too few, or out of range.")
        self.n_padded, self.width = round_up(self.n_points, N_PEAKS), round_up(self.d, STRANDS)
        self.points = np.zeros((self.n_padded, self.width))
        self.points[:self.n_points, :self.d] = points
        tiles = self.points[:, :self.d].reshape(-1, ROWS, self.d).transpose(0, 2, 1)
        norms = np.einsum("ij,ij->i", self.points, self.points)
        self.tiles = new_table(tiles, tiles.shape)
        self.largest = norms.max()
        norms[self.n_points:] = INFINITY
        self.offsets = new_table(norms / -2, norms.shape)
        handicaps = np.zeros(self.n_padded)
        handicaps[:self.n_points] = np.where(is_core, 0, -INFINITY)
        self.handicaps = new_table(handicaps, handicaps.shape)

    def nearest(self, cnp.ndarray rows not None):
        """Return the indices and squared distances of each row's neighbours, nearest first.

        Both arrays have shape (2, n_rows, N_NEAREST): first among all points, and then among the
        core. If there are too few points, the lists end in -1 and infinity.
        """
        cdef Py_ssize_t first, i, j, count, n = len(rows)
        cdef const double* values = weights_of(rows, n * self.d)
        cdef cnp.ndarray numbers = np.full((2, n, N_NEAREST), -1, np.int32)
        distances = np.full((2, n, N_NEAREST), INFINITY)
        exact = np.zeros(2 * self.width)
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
                    self.find_neighbours(
                        values + i * self.d, scores.data + (i - first) * self.n_padded, scratch,
                        row_distances + i * N_NEAREST,
                        <int32_t*>cnp.PyArray_DATA(numbers) + i * N_NEAREST, n * N_NEAREST,
                    )
        return numbers, distances

    cdef void score(self, const real* rows, Py_ssize_t count, real* scores) noexcept nogil:
        """Write x · point - ‖point‖² / 2 for `count` rows, with n_padded scores for each."""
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

    cdef void leave_out_column(self, Py_ssize_t column, real* scores) noexcept nogil:
        """Take a column out of one row's scores, where the row's missing value was read as 0."""
        cdef Py_ssize_t first, i, d = self.d
        cdef const real* tiles = self.tiles.data
        cdef Vec value
        for first in strided(0, self.n_padded, ROWS):
            for i in strided(0, ROWS, LANES):
                value = load(tiles + first * d + column * ROWS + i)
                value = mul_add(value * splat(0.5), value, load(scores + first + i))
                store(scores + first + i, value)

    cdef void find_neighbours(
        self, const double* row, real* scores, double* x, double* distances, int32_t* numbers,
        Py_ssize_t to_core,
    ) noexcept nogil:
        """Fill in one row's two lists of neighbours, given its float32 scores.

        `distances` and `numbers` are its list among all points, and its list among the core is
        `to_core` entries further on. `x` is scratch for 2 · width values.
        """
        cdef double* core_distances = distances + to_core
        cdef int32_t* core_numbers = numbers + to_core
        cdef const real* handicaps = self.handicaps.data
        cdef Py_ssize_t first, j, number
        cdef double* mask = x + self.width
        cdef const double* points = <const double*>cnp.PyArray_DATA(self.points)
        cdef double distance, norm = 0, hidden = 0
        cdef real negated_peaks[N_PEAKS]
        cdef Vec best[N_PEAKS]
        cdef Vec score
        cdef Mask is_near
        cdef uint64_t found
        cdef int u
        for j in range(self.d):
            x[j], mask[j] = row[j], 1
            if row[j] != row[j]:
                x[j], mask[j], hidden = 0, 0, self.largest
                self.leave_out_column(j, scores)
            norm += x[j] * x[j]
        for u in range(N_PEAKS // LANES):
            best[u] = splat(-INFINITE)
        for first in strided(0, self.n_padded, N_PEAKS):
            for u in range(N_PEAKS // LANES):
                score = load(scores + first + u * LANES) + load(handicaps + first + u * LANES)
                best[u] = maximum(score, best[u])
        for u in range(N_PEAKS // LANES):
            store(&negated_peaks[u * LANES], splat(0) - best[u])
        cdef real least = -nth_lowest_of(negated_peaks, N_PEAKS, N_NEAREST)
        # Lower the threshold by a margin for the float32 scores' rounding.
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
