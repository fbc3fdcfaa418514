# Relabel rows after the centres have moved, skipping those that the triangle inequality settles.
#
# `upper` exceeds a row's distance to its own centre, and `lower` is under its distance to others.
# Both keep a margin for the rounding of any sum of squares, so a row is skipped only where the
# plain search would leave its label. `relabel` returns its work, in rows searched in full.
#
# Needs gaussians/gaussian, rows/copying, rows/matrix, rows/memory, scoring/scorer.
# Needs searches/nearest.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    NEIGHBOURHOOD = 6  # its squared radius, over the squared distance to the nearest other centre


@cython.final
cdef class BoundedRows:
    """A block of rows with their labels and bounds, and a list of those that need a search."""

    cdef Matrix X
    cdef Centres centres
    cdef Buffer tile
    cdef Bounds bounds
    cdef int32_t* labels
    cdef cnp.ndarray waiting_array
    cdef Py_ssize_t* waiting

    def __init__(
        self, Centres centres not None, values, cnp.ndarray labels not None,
        cnp.ndarray upper not None, cnp.ndarray lower not None,
    ):
        self.centres, self.X = centres, new_matrix(values, centres.d, False)
        cdef Py_ssize_t n = self.X.n_rows
        check_output(labels, n)
        check_output(upper, n)
        check_output(lower, n)
        self.labels = <int32_t*>labels_of(labels, n, centres.k)
        self.bounds.upper = <real*>items_of(upper, REAL_TYPE, n)
        self.bounds.lower = <real*>items_of(lower, REAL_TYPE, n)
        self.tile = centres.new_scratch()
        self.waiting_array = np.empty(n + 1, np.intp)
        self.waiting = <Py_ssize_t*>cnp.PyArray_DATA(self.waiting_array)

    cdef Py_ssize_t search(self, Py_ssize_t n_waiting) except -1:
        """The waiting rows; or if they are most, all rows, which are quicker to read in order."""
        cdef const Py_ssize_t* listed = self.waiting
        if 4 * n_waiting > 3 * self.X.n_rows:
            listed = NULL
            n_waiting = self.X.n_rows
        with nogil:
            self.centres.search(
                self.X, listed, n_waiting, self.labels, &self.bounds, self.tile.data
            )
        self.X.check(0)
        return n_waiting


def bound_rows(Centres centres, values, labels, upper, lower):
    """Label every row and set its bounds. Returns the work."""
    return BoundedRows(centres, values, labels, upper, lower).search(len(labels))


cdef struct Neighbourhood:
    real drift, near_drift  # how far a centre moved, and the most that a neighbour did
    real clearance, reach  # to the nearest other centre, and to the nearest that is no neighbour


@cython.final
cdef class Neighbourhoods:
    """Hamerly's one lower bound, which only a centre's neighbours wear down.

    Any other centre is at least reach - upper away (after Ryšavý and Hamerly, 2016).
    """

    cdef Centres centres
    cdef Buffer table

    def __init__(self, Centres centres not None, points, drifts):
        cdef Py_ssize_t k = centres.k, d = centres.d, first, count, i
        cdef Matrix X = new_matrix(points, d, False)
        if X.n_rows != k:
            raise ValueError("Expected the centres themselves.")
        cdef Buffer moves = new_table(drifts, (k,)), work = new_buffer((d + k) * ROWS)
        cdef real* scores = work.data + d * ROWS
        self.centres, self.table = centres, new_buffer(4 * k)
        with nogil:
            for first in strided(0, k, ROWS):
                count = min(<Py_ssize_t>ROWS, k - first)
                X.read_tile(first, count, 0, d, work.data)
                clear(scores, k * ROWS)
                subtract_all_distances(scores, work.data, d, centres.centres.data, d, k)
                for i in range(count):
                    scores[(first + i) * ROWS + i] = -INFINITE
                for i in strided(0, count, LANES):
                    self.describe(
                        first + i, min(<Py_ssize_t>LANES, count - i), scores + i, moves.data
                    )

    cdef void describe(
        self, Py_ssize_t first, Py_ssize_t count, const real* scores, const real* drifts
    ) noexcept nogil:
        cdef Vec nearest = splat(-INFINITE), outside = splat(-INFINITE), near_drift = splat(0)
        cdef Vec score, edge
        cdef real found[3][LANES]
        cdef Py_ssize_t c
        for c in range(self.centres.k):
            nearest = maximum(load(scores + c * ROWS), nearest)
        edge = nearest * splat(NEIGHBOURHOOD)
        for c in range(self.centres.k):
            score = load(scores + c * ROWS)
            near_drift = maximum(select(less(edge, score), splat(drifts[c]), splat(0)), near_drift)
            outside = maximum(select(less(edge, score), outside, score), outside)
        store(&found[0][0], near_drift)
        store(&found[1][0], self.centres.below(splat(0) - nearest))
        store(&found[2][0], self.centres.below(splat(0) - outside))
        for c in range(count):
            (<Neighbourhood*>self.table.data)[first + c] = Neighbourhood(
                drifts[first + c], found[0][c], found[1][c], found[2][c]
            )

    def relabel(self, values, labels, upper, lower):
        cdef BoundedRows rows = BoundedRows(self.centres, values, labels, upper, lower)
        cdef Py_ssize_t first, n_waiting = 0, n = rows.X.n_rows
        cdef uint64_t unsettled
        with nogil:
            for first in strided(0, n - ROWS + 1, ROWS):
                unsettled = self.loosen(
                    rows.labels + first, rows.bounds.upper + first, rows.bounds.lower + first
                )
                while unsettled:
                    rows.waiting[n_waiting] = first + lowest_bit(unsettled)
                    n_waiting += 1
                    unsettled &= unsettled - 1
            for first in range(n - n % ROWS, n):
                rows.waiting[n_waiting] = first
                n_waiting += 1
        return rows.search(n_waiting)

    cdef inline uint64_t loosen(
        self, const int32_t* labels, real* upper, real* lower
    ) noexcept nogil:
        """Update a tile's bounds. Returns a bit for each row whose bounds now overlap."""
        cdef real around[4 * ROWS]
        cdef real columns[4 * ROWS]
        cdef Vec drift, near_drift, clearance, reach, own, other
        cdef uint64_t settled = 0
        cdef Py_ssize_t i
        for i in range(ROWS):
            memcpy(&around[4 * i], self.table.data + 4 * labels[i], 4 * sizeof(real))
        if IS_FLOAT32:
            deal_tile(<const float*>&around[0], 4, columns)
        else:
            deal_tile(<const double*>&around[0], 4, columns)
        for i in strided(0, ROWS, LANES):
            drift, near_drift = load(&columns[i]), load(&columns[ROWS + i])
            clearance, reach = load(&columns[2 * ROWS + i]), load(&columns[3 * ROWS + i])
            own = (load(upper + i) + drift) * splat(1 + 2 * EPSILON)
            other = minimum(load(lower + i) - near_drift, reach - own)
            other = maximum(other, clearance - own) * splat(1 - 2 * EPSILON)
            store(upper + i, own)
            store(lower + i, other)
            settled |= lane_bits(less(own, other)) << i
        return ~settled & (~<uint64_t>0 >> (64 - ROWS))
