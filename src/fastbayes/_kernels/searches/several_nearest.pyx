# Compares single rows with all centres: for their distances, or for the n nearest.
#
# Centres are in lanes and a row's values are broadcast, so one row keeps every lane busy. The sums
# run over the columns in order, as the scorer's do, and so give the same bits.
#
# The n nearest are found in two stages. A filter makes a shortlist of centres for each row: the
# one here, or the 8-bit one of rounded/rounded_shortlists.pyx. The listed centres are then measured
# by `Centres.error_of`, which defines the answer whatever the filter.
#
# Needs rows/faults, rows/matrix, rows/memory, rows/tiles, scoring/scorer, searches/nearest.
# Needs searches/selection.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

import numpy as np

# A squared distance plus the centre's price, and that centre. Pairs sort by both, in that order.
ctypedef pair[real, real] PricedCentre

cdef extern from *:
    enum:
        # Up to so many, counting is quicker than a sort, most of whose branches are mispredicted.
        MOST_COUNTED "(8 * simd::LANES)"


cdef void sort_by_counting(PricedCentre* items, Py_ssize_t size) noexcept nogil:
    """Sort a few distinct items, by counting for each how many come before it."""
    cdef real costs[MOST_COUNTED]
    cdef real centres[MOST_COUNTED]
    cdef real ranks[LANES]
    cdef Vec cost, centre, rank, tie_break, zero = splat(0), one = splat(1)
    cdef Py_ssize_t first, i
    store(&costs[size // LANES * LANES % MOST_COUNTED], zero)  # the last vector's spare lanes
    store(&centres[size // LANES * LANES % MOST_COUNTED], zero)
    for i in range(size):
        costs[i], centres[i] = items[i].first, items[i].second
    for first in strided(0, size, LANES):
        cost, centre, rank = load(&costs[first]), load(&centres[first]), zero
        for i in range(size):
            tie_break = select(less(splat(centres[i]), centre), one, zero)
            tie_break = select(less(cost, splat(costs[i])), zero, tie_break)
            rank = rank + select(less(splat(costs[i]), cost), one, tie_break)
        store(&ranks[0], rank)
        for i in range(first, min(first + LANES, size)):
            items[<Py_ssize_t>ranks[i - first]] = PricedCentre(costs[i], centres[i])


@cython.final
cdef class CentreTiles:
    """Immutable centres, transposed into tiles."""

    cdef Centres centres
    cdef Py_ssize_t k, d
    cdef Py_ssize_t padded  # k, in whole vectors
    cdef Py_ssize_t pitch  # k, in whole tiles
    cdef Buffer tiles

    def __init__(self, Centres centres not None):
        self.centres, self.k, self.d = centres, centres.k, centres.d
        self.padded, self.pitch = round_up(self.k, LANES), round_up(self.k, ROWS)
        self.tiles = new_zeros(self.pitch * self.d)
        cdef Py_ssize_t c, j, d = self.d
        with nogil:
            for c in range(self.k):
                for j in range(d):
                    self.tiles.data[(c - c % ROWS) * d + j * ROWS + c % ROWS] = (
                        centres.centres.data[c * d + j]
                    )

    cdef inline void measure(self, const real* rows, int n_rows, real* scores) noexcept nogil:
        """Write -‖x - c‖² for a strip of rows, with `pitch` scores for each."""
        cdef Vec sums[GROUP * UNROLL]
        cdef Py_ssize_t first, d = self.d, stride = round_up(d, LANES)
        cdef const real* tile
        cdef int i
        for first in strided(0, self.k, ROWS):
            tile = self.tiles.data + first * d
            fill_sums(sums, splat(0), n_rows)
            if self.k - first <= LANES:
                subtract_squares(sums, tile, d, rows, stride, n_rows, 1)
            else:
                subtract_squares(sums, tile, d, rows, stride, n_rows, UNROLL)
            for i in range(n_rows):
                store_sums(scores + i * self.pitch + first, sums + i * UNROLL, 1)

    cdef void measure_strip(self, const real* rows, Py_ssize_t count, real* scores) noexcept nogil:
        """Do what `measure` does, for up to GROUP rows."""
        cdef Py_ssize_t i
        if count == GROUP:
            self.measure(rows, GROUP, scores)
            return
        for i in range(count):
            self.measure(rows + i * round_up(self.d, LANES), 1, scores + i * self.pitch)

    def distances(self, values):
        """Return every row's distance to every centre, or None if a square overflows."""
        cdef Matrix X = new_matrix(values, self.d, False)
        cdef cnp.ndarray out = np.empty((X.n_rows, self.k), dtype)
        cdef Buffer strip = new_buffer(GROUP * round_up(self.d, LANES))
        cdef Buffer scores = new_buffer(GROUP * self.pitch)
        cdef bint is_finite
        if X.n_rows * self.k * self.d < BRIEF:
            is_finite = self.write_distances(X, strip.data, scores.data, out)
        else:
            with nogil:
                is_finite = self.write_distances(X, strip.data, scores.data, out)
        X.check(0)
        return out if is_finite else None

    cdef bint write_distances(
        self, Matrix X, real* strip, real* scores, cnp.ndarray out
    ) noexcept nogil:
        """Fill in `out` for `distances`, and return whether all of it is finite."""
        cdef Py_ssize_t first, count, i, c
        cdef Vec score, lowest = splat(0)
        for first in strided(0, X.n_rows, GROUP):
            count = min(<Py_ssize_t>GROUP, X.n_rows - first)
            X.read_strip(first, count, strip)
            self.measure_strip(strip, count, scores)
            for i in range(count):
                for c in strided(i * self.pitch, i * self.pitch + self.padded, LANES):
                    score = load(scores + c)
                    lowest = minimum(score, lowest)
                    store(scores + c, square_root(splat(0) - score))
                write_values(scores + i * self.pitch, self.k, out, (first + i) * self.k)
        return least_lane(lowest) > -INFINITE


@cython.final
cdef class SeveralNearest:
    """A search of one block of rows, for the n centres with the lowest ‖x - c‖² + price.

    `prices` are at least 0, or None. An infinite price rules a centre out.
    """

    cdef CentreTiles tiles
    cdef Centres centres
    cdef Matrix X
    cdef Py_ssize_t n
    cdef Buffer prices  # infinite past k
    cdef Buffer strip, scores, scratch
    cdef Buffer squares  # by centre: the squared distance of the current row, if it was measured
    cdef vector[PricedCentre] measured  # the current row's measured centres
    cdef Py_ssize_t n_measured

    def __init__(self, CentreTiles tiles not None, values, Py_ssize_t n, cnp.ndarray prices):
        if not 0 < n <= tiles.k:
            raise ValueError(f"Expected from 1 to {tiles.k} nearest centres.")
        self.tiles, self.centres, self.n = tiles, tiles.centres, n
        self.X = new_matrix(values, tiles.d, False)
        self.prices = new_prices(weights_of(prices, tiles.k), tiles.k, 1)
        self.strip = new_buffer(GROUP * round_up(tiles.d, LANES))
        self.scores = new_buffer(GROUP * tiles.pitch)
        self.scratch, self.squares = new_buffer(tiles.padded), new_buffer(tiles.k)
        self.measured.resize(tiles.k)

    def write(self, cnp.ndarray squares, cnp.ndarray indices, tuple shortlists=None):
        """Write each row's centres, the best first, and its squared distances to them.

        `squares` is float64 and `indices` is int32, both of shape (n_rows, n). `shortlists` is a
        result of `rounded_shortlists`.
        """
        cdef Py_ssize_t n_rows = self.X.n_rows, stride = round_up(self.tiles.d, LANES)
        cdef double* all_squares = table_of(squares, n_rows * self.n)
        cdef int32_t* all_indices = <int32_t*>writable_items(
            indices, cnp.NPY_INT32, n_rows * self.n
        )
        cdef const int32_t* lengths = NULL
        cdef const int32_t* listed = NULL
        cdef const float* bounds = NULL
        cdef Py_ssize_t first, count, i, row, capacity = 0
        cdef bint is_measured
        cdef const real* x
        if shortlists is not None:
            capacity = min(shortlists[1].shape[1], self.tiles.k)
            lengths = labels_of(shortlists[0], n_rows, capacity + 1)
            listed = <const int32_t*>items_of(shortlists[1], cnp.NPY_INT32, n_rows * capacity)
            bounds = <const float*>items_of(shortlists[2], cnp.NPY_FLOAT32, n_rows * capacity)
        with nogil:
            for first in strided(0, n_rows, GROUP):
                count = min(<Py_ssize_t>GROUP, n_rows - first)
                if not self.X.read_strip(first, count, self.strip.data):
                    break
                is_measured = False
                for i in range(count):
                    row, x = first + i, self.strip.data + i * stride
                    self.n_measured = 0
                    if lengths and lengths[row]:
                        self.try_listed(
                            x, listed + row * capacity, bounds + row * capacity, lengths[row]
                        )
                    else:
                        if not is_measured:
                            self.tiles.measure_strip(self.strip.data, count, self.scores.data)
                            is_measured = True
                        self.try_lowest(x, self.scores.data + i * self.tiles.pitch)
                    self.write_row(all_squares + row * self.n, all_indices + row * self.n)
        self.X.check(0)

    cdef inline void try_centre(self, const real* x, Py_ssize_t c) noexcept nogil:
        """Measure centre c, and add it to the row's measured centres."""
        cdef real squares = self.centres.error_of(x, 1, c)
        self.squares.data[c] = squares
        self.measured[self.n_measured] = PricedCentre(squares + self.prices.data[c], <real>c)
        self.n_measured += 1

    cdef inline void keep_best(self) noexcept nogil:
        """Sort the measured centres, and drop all but the first n."""
        if self.n_measured <= MOST_COUNTED:
            sort_by_counting(self.measured.data(), self.n_measured)
        else:
            sort(self.measured.begin(), self.measured.begin() + self.n_measured)
        self.n_measured = min(self.n_measured, self.n)

    cdef void try_lowest(self, const real* x, real* scores) noexcept nogil:
        """Keep a row's best centres, among those that its `scores` leave a chance."""
        cdef Py_ssize_t first, padded = self.tiles.padded
        cdef uint64_t near
        for first in strided(0, padded, LANES):
            store(scores + first, load(self.prices.data + first) - load(scores + first))
        cdef real limit = threshold_of_n(scores, padded, self.n, self.scratch.data)
        limit = limit * (1 + 4 * self.centres.rounding) + SMALLEST_ROOT * SMALLEST_ROOT
        for first in strided(0, padded, LANES):
            near = lane_bits(less(load(scores + first), splat(limit)))
            while near:
                self.try_centre(x, first + lowest_bit(near))
                near &= near - 1
        self.keep_best()

    cdef void try_listed(
        self, const real* x, const int32_t* listed, const float* bounds, Py_ssize_t length
    ) noexcept nogil:
        """Keep a row's best centres, among those of its shortlist.

        The likeliest come first, and have no lower bound. The n-th best of those then rules out
        most of the others.
        """
        cdef Py_ssize_t i
        cdef real limit = INFINITE
        for i in range(length):
            if limit == INFINITE and bounds[i] > -INFINITE and self.n_measured >= self.n:
                self.keep_best()
                limit = self.measured[self.n - 1].first
            if bounds[i] <= limit and 0 <= listed[i] < self.tiles.k:
                self.try_centre(x, listed[i])
        self.keep_best()

    cdef inline void write_row(self, double* squares, int32_t* indices) noexcept nogil:
        """Write the row's best centres. If there are too few, squares must have overflowed."""
        cdef Py_ssize_t i
        if self.n_measured < self.n or self.measured[self.n - 1].first == INFINITE:
            self.X.faults |= TOO_LARGE
            return
        for i in range(self.n):
            indices[i] = <int32_t>self.measured[i].second
            squares[i] = self.squares.data[indices[i]]


cdef Buffer new_prices(const double* prices, Py_ssize_t k, double unit):
    """Return k prices times `unit`, or zeros for NULL, padded to whole vectors with infinity."""
    cdef Buffer table = new_buffer(round_up(k, LANES))
    cdef Py_ssize_t c
    for c in range(k, round_up(k, LANES)):
        table.data[c] = INFINITE
    if prices == NULL:
        clear(table.data, k)
        return table
    for c in range(k):
        if not prices[c] >= 0:
            raise ValueError("A price must be at least 0.")
        table.data[c] = <real>(prices[c] * unit)
    return table
