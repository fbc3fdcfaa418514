# Relabel rows after the centres have moved, skipping those that the triangle inequality settles.
#
# This is the algorithm of Hamerly (2010). Each row keeps `upper`, a bound on the distance to its
# own centre, and `lower`, a bound on the distance to every other. When the centres move, both are
# loosened by how far they moved (their "drift"). A row must be searched if upper >= lower. Settled
# rows are searched too where that is quicker than picking them out.
#
# Both bounds keep a margin for the rounding of any sum of squares, so a row is skipped only where
# the direct search would leave its label unchanged.
#
# Needs gaussians/gaussian, rows/copying, rows/matrix, rows/memory, scoring/scorer.
# Needs searches/nearest.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    # A centre's neighbours are the centres within this many times the squared distance to the
    # nearest one. It is a heuristic: more neighbours raise `reach`, but also `near_drift`.
    NEIGHBOURHOOD = 6


@cython.final
cdef class BoundedRows:
    """A block of rows with their labels and bounds, and a list of those that need a search."""

    cdef Matrix X
    cdef Centres centres
    cdef Buffer tile  # scratch for the search
    cdef HamerlyState bounds
    cdef int32_t* labels
    cdef cnp.ndarray waiting_array  # owns the memory of `waiting`
    cdef Py_ssize_t* waiting  # the indices of the rows that need a search

    def __init__(
        self, Centres centres not None, values, cnp.ndarray labels not None,
        cnp.ndarray upper not None, cnp.ndarray lower not None,
    ):
        self.centres = centres
        self.X = new_matrix(values, centres.d, False)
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
        """Label the waiting rows, renew their bounds, and return how many rows were searched.

        If over three quarters of the rows are waiting, all are searched, because rows are quicker
        to read in order.
        """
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
    """Write every row's label and bounds, and return the number of rows searched."""
    return BoundedRows(centres, values, labels, upper, lower).search(len(labels))


cdef struct Neighbourhood:
    # What the bounds need to know of one centre. `loosen_bounds` reads it as four reals.
    real drift  # how far the centre moved
    real near_drift  # the furthest that any of its neighbours moved
    real clearance  # a lower bound on the distance to the nearest other centre
    real reach  # a lower bound on the distance to the nearest centre that is not a neighbour


@cython.final
cdef class Neighbourhoods:
    """Updates Hamerly's bounds for one move of the centres.

    Hamerly lowers `lower` by the largest drift of any centre. Here only the neighbours of a row's
    centre count, because any other centre is at least reach - upper away (after Ryšavý and Hamerly,
    2016).

    `points` is the (k, d) array from which `centres` was made, and `drifts` has shape (k,).
    """

    cdef Centres centres
    cdef Buffer table  # a Neighbourhood for each centre

    def __init__(self, Centres centres not None, points, drifts):
        cdef Py_ssize_t k = centres.k, d = centres.d, first, count, i
        cdef Matrix X = new_matrix(points, d, False)
        if X.n_rows != k:
            raise ValueError("Expected the centres themselves.")
        cdef Buffer drift_table = new_table(drifts, (k,))
        cdef Buffer work = new_buffer((d + k) * ROWS)
        cdef real* scores = work.data + d * ROWS
        self.centres = centres
        self.table = new_buffer(4 * k)
        with nogil:
            for first in strided(0, k, ROWS):
                count = min(<Py_ssize_t>ROWS, k - first)
                X.read_tile(first, count, 0, d, work.data)
                clear(scores, k * ROWS)
                subtract_all_distances(scores, work.data, d, centres.centres.data, d, k)
                # A centre is not its own neighbour.
                for i in range(count):
                    scores[(first + i) * ROWS + i] = -INFINITE
                for i in strided(0, count, LANES):
                    self.describe_centres(
                        first + i, min(<Py_ssize_t>LANES, count - i), scores + i, drift_table.data
                    )

    cdef void describe_centres(
        self, Py_ssize_t first, Py_ssize_t count, const real* scores, const real* drifts
    ) noexcept nogil:
        """Fill in the Neighbourhood of up to LANES centres, from `first` on.

        `scores + c * ROWS` has their negated squared distances to centre c, so higher is nearer.
        """
        cdef Vec nearest = splat(-INFINITE), outside = splat(-INFINITE), near_drift = splat(0)
        cdef Vec score, cutoff
        cdef Mask is_neighbour
        cdef real found[3][LANES]  # near_drift, clearance and reach
        cdef Py_ssize_t c
        for c in range(self.centres.k):
            nearest = maximum(load(scores + c * ROWS), nearest)
        # A centre that scores above the cutoff is a neighbour. `outside` is the best of the rest.
        cutoff = nearest * splat(NEIGHBOURHOOD)
        for c in range(self.centres.k):
            score = load(scores + c * ROWS)
            is_neighbour = less(cutoff, score)
            near_drift = maximum(select(is_neighbour, splat(drifts[c]), splat(0)), near_drift)
            outside = maximum(select(is_neighbour, outside, score), outside)
        store(&found[0][0], near_drift)
        store(&found[1][0], self.centres.below(splat(0) - nearest))
        store(&found[2][0], self.centres.below(splat(0) - outside))
        for c in range(count):
            (<Neighbourhood*>self.table.data)[first + c] = Neighbourhood(
                drifts[first + c], found[0][c], found[1][c], found[2][c]
            )

    def relabel(self, values, labels, upper, lower):
        """Update the rows' labels and bounds in place, and return the number of rows searched."""
        cdef BoundedRows rows = BoundedRows(self.centres, values, labels, upper, lower)
        cdef Py_ssize_t first, n_waiting = 0, n = rows.X.n_rows
        cdef uint64_t unsettled
        with nogil:
            for first in strided(0, n - ROWS + 1, ROWS):
                unsettled = self.loosen_bounds(
                    rows.labels + first, rows.bounds.upper + first, rows.bounds.lower + first
                )
                while unsettled:
                    rows.waiting[n_waiting] = first + lowest_bit(unsettled)
                    n_waiting += 1
                    unsettled &= unsettled - 1
            # The rows after the last whole tile are always searched.
            for first in range(n - n % ROWS, n):
                rows.waiting[n_waiting] = first
                n_waiting += 1
        return rows.search(n_waiting)

    cdef inline uint64_t loosen_bounds(
        self, const int32_t* labels, real* upper, real* lower
    ) noexcept nogil:
        """Update a tile's bounds, and return a bit for each row whose bounds now overlap.

        With the Neighbourhood of each row's centre, the triangle inequality gives

            upper' = upper + drift
            lower' = max(min(lower - near_drift, reach - upper'), clearance - upper')
        """
        cdef real gathered[4 * ROWS]
        cdef real columns[4 * ROWS]
        cdef Vec drift, near_drift, clearance, reach, new_upper, new_lower
        cdef uint64_t settled = 0
        cdef Py_ssize_t i
        # Gather each row's Neighbourhood, and transpose them so that rows are in lanes.
        for i in range(ROWS):
            memcpy(&gathered[4 * i], self.table.data + 4 * labels[i], 4 * sizeof(real))
        if IS_FLOAT32:
            deal_tile(<const float*>&gathered[0], 4, columns)
        else:
            deal_tile(<const double*>&gathered[0], 4, columns)
        for i in strided(0, ROWS, LANES):
            drift, near_drift = load(&columns[i]), load(&columns[ROWS + i])
            clearance, reach = load(&columns[2 * ROWS + i]), load(&columns[3 * ROWS + i])
            new_upper = (load(upper + i) + drift) * splat(1 + 2 * EPSILON)
            new_lower = minimum(load(lower + i) - near_drift, reach - new_upper)
            new_lower = maximum(new_lower, clearance - new_upper) * splat(1 - 2 * EPSILON)
            store(upper + i, new_upper)
            store(lower + i, new_lower)
            settled |= lane_bits(less(new_upper, new_lower)) << i
        return ~settled & (~<uint64_t>0 >> (64 - ROWS))
