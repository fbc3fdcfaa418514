# The two passes of greedy k-means++.
#
# `closest` is each row's squared distance to the centres so far, and the potential is
# Σ weight · closest. It is summed by tile, so that a draw reads just one tile of rows.
# A pass learns which candidate won only afterwards: the next pass folds that one in.

cimport numpy as cnp

import numpy as np


def trial_potentials(
    Density distances not None, values, cnp.ndarray weights, cnp.ndarray closest not None
):
    """Fold the first centre of `distances` into `closest`, then try each centre in turn.

    Returns the potential that each would leave, by centre and tile.
    """
    cdef Matrix X = new_matrix(values, distances.n_columns, distances.takes_sparse)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    check_output(closest, X.n_rows)
    cdef real* row_closest = <real*>items_of(closest, REAL_TYPE, X.n_rows)
    cdef Py_ssize_t k = distances.n_components, n_tiles = round_up(X.n_rows, ROWS) // ROWS
    cdef cnp.ndarray potentials = np.empty((k, n_tiles))
    cdef Buffer work = new_buffer(k * ROWS + distances.scratch_size)
    cdef real* scores = work.data
    cdef real tile_weights[ROWS]
    cdef real nearest[ROWS]
    cdef Vec total, distance
    cdef Py_ssize_t first, count, c, i
    with nogil:
        for first in steps(0, X.n_rows, ROWS):
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            clear(scores, k * ROWS)
            distances.add_log_density(X, first, count, scores, scores + k * ROWS)
            read_weights(tile_weights, row_weights, first, count)
            clear(nearest, ROWS)
            for i in range(count):
                nearest[i] = min(row_closest[first + i], -scores[i]) if tile_weights[i] else 0
                row_closest[first + i] = nearest[i]
            for c in range(k):
                total = splat(0)
                for i in steps(0, ROWS, LANES):
                    distance = minimum(splat(0) - load(scores + c * ROWS + i), load(&nearest[i]))
                    total = mul_add(load(&tile_weights[i]), distance, total)
                (<double*>cnp.PyArray_DATA(potentials))[c * n_tiles + first // ROWS] = (
                    sum_lanes(total)
                )
    X.check(0)
    return potentials


def draw_row(
    Density distances not None, Py_ssize_t winner, values, cnp.ndarray weights,
    cnp.ndarray closest not None, double target,
):
    """The row of one tile at which the running potential reaches the target.

    Centre `winner` of `distances` is not yet folded into `closest`.
    """
    cdef Matrix X = new_matrix(values, distances.n_columns, distances.takes_sparse)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef const real* row_closest = <const real*>items_of(closest, REAL_TYPE, X.n_rows)
    cdef Py_ssize_t k = distances.n_components, i, drawn = 0
    if not (0 < X.n_rows <= ROWS and 0 <= winner < k):
        raise ValueError("Expected one tile of rows, and one of the centres.")
    cdef Buffer work = new_buffer(k * ROWS + distances.scratch_size)
    cdef double share
    clear(work.data, k * ROWS)
    distances.add_log_density(X, 0, X.n_rows, work.data, work.data + k * ROWS)
    for i in range(X.n_rows):
        share = min(row_closest[i], -work.data[winner * ROWS + i])
        share *= row_weights[i] if row_weights else 1
        # If rounding leaves the target just out of reach, the last row with a share is drawn.
        if share > 0:
            drawn, target = i, target - share
            if target <= 0:
                break
    X.check(0)
    return drawn
