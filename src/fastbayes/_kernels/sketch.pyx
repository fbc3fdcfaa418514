# Seeding on wide rows, pruned by a sketch: their projection on a few orthonormal directions.
#
# Projecting shortens every distance. So a centre that is further than `closest` in the sketch
# changes nothing, and most rows are never read.

cimport numpy as cnp
from libc.stdint cimport uint64_t

import numpy as np


cdef class Projection(Density):
    """direction · (x - origin), for each direction."""

    cdef Buffer directions, origin

    def __init__(self, directions, origin):
        k, d = directions.shape
        self.describe((k, d), 0, min(d, PANEL) * ROWS)
        self.directions, self.origin = new_table(directions, (k, d)), new_table(origin, (d,))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* tile
    ) noexcept nogil:
        cdef Py_ssize_t c, j, width, k = self.n_components, d = self.n_columns
        for j in steps(0, d, PANEL):
            width = min(<Py_ssize_t>PANEL, d - j)
            X.read_tile(first, count, j, width, tile)
            centre_tile(tile, tile, width, self.origin.data + j)
            for c in steps(0, k - GROUP + 1, GROUP):
                project(scores + c * ROWS, tile, width, self.directions.data + c * d + j, d, GROUP)
            for c in range(k - k % GROUP, k):
                project(scores + c * ROWS, tile, width, self.directions.data + c * d + j, d, 1)


cdef inline void project(
    real* scores, const real* tile, Py_ssize_t width, const real* directions, Py_ssize_t d, int n
) noexcept nogil:
    cdef Vec sums[GROUP * UNROLL]
    load_sums(sums, scores, n)
    add_products(sums, tile, width, directions, d, 1, n)
    store_sums(scores, sums, n)


cdef inline uint64_t mark_near(real* scores, const real* limits, Py_ssize_t k) noexcept nogil:
    """Scores become 0 where a centre may be within a row's limit, and else -inf."""
    cdef Py_ssize_t c, i
    cdef uint64_t rows = 0
    cdef Mask near
    for c in range(k):
        for i in steps(0, ROWS, LANES):
            near = less(splat(0) - load(scores + c * ROWS + i), load(limits + i))
            store(scores + c * ROWS + i, select(near, splat(0), splat(-INFINITE)))
            rows |= lane_bits(near) << i
    return rows


def pruned_potentials(
    SquaredDistance distances not None, values, cnp.ndarray weights, cnp.ndarray closest not None,
    SquaredDistance sketch_distances not None, sketch, cnp.ndarray margins not None,
):
    """As `trial_potentials`. A row's margin covers the rounding of its sketch."""
    cdef Matrix X = new_matrix(values, distances.n_columns, False)
    cdef Matrix S = new_matrix(sketch, sketch_distances.n_columns, False)
    cdef Py_ssize_t k = distances.n_components, d = X.n_columns, first, count, c, i
    if S.n_rows != X.n_rows or sketch_distances.n_components != k:
        raise ValueError("The sketch does not match the rows and the centres.")
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef const real* row_margins = <const real*>items_of(margins, REAL_TYPE, X.n_rows)
    check_output(closest, X.n_rows)
    cdef real* row_closest = <real*>items_of(closest, REAL_TYPE, X.n_rows)
    cdef cnp.ndarray potentials = np.empty((k, round_up(X.n_rows, ROWS) // ROWS))
    cdef Buffer work = new_buffer(k * ROWS + sketch_distances.scratch_size), x = new_buffer(d)
    cdef real* scores = work.data
    cdef real tile_weights[ROWS]
    cdef real nearest[ROWS]
    cdef uint64_t rows
    with nogil:
        for first in steps(0, X.n_rows, ROWS):
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            clear(scores, k * ROWS)
            sketch_distances.add_log_density(S, first, count, scores, scores + k * ROWS)
            clear(nearest, ROWS)
            for i in range(count):
                nearest[i] = <real>1.02 * row_closest[first + i] + row_margins[first + i]
            rows = mark_near(scores, nearest, k)
            while rows:
                i = lowest_bit(rows)
                rows &= rows - 1
                X.read_row(first + i, first + (lowest_bit(rows) if rows else i), x.data)
                for c in range(k):
                    if scores[c * ROWS + i] == 0:
                        scores[c * ROWS + i] = -squared_distance(
                            x.data, distances.centres.data + c * d, d
                        )
            read_weights(tile_weights, row_weights, first, count)
            fold_in(scores, tile_weights, count, row_closest + first, nearest)
            add_potentials(scores, k, tile_weights, nearest, potentials, first // ROWS)
    X.check(0)
    return potentials
