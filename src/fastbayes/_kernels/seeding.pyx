# The two passes of greedy k-means++.
#
# `closest` is each row's squared distance to the centres so far, and the potential is
# Σ weight · closest. It is summed by tile, so that a draw reads just one tile of rows.
# A pass learns which candidate won only afterwards: the next pass folds that one in.

cimport numpy as cnp
from libc.string cimport memcpy

import numpy as np


cdef inline void fold_in(
    const real* scores, const real* weights, Py_ssize_t count, real* closest, real* nearest
) noexcept nogil:
    """Lower `closest` to the first centre's distances. `nearest` is a copy, as a whole tile."""
    cdef Py_ssize_t i
    cdef Vec lowered
    cdef real* whole = closest if count == ROWS else nearest
    if count < ROWS:
        memcpy(nearest, closest, count * sizeof(real))
    for i in steps(0, ROWS, LANES):
        lowered = minimum(splat(0) - load(scores + i), load(whole + i))
        lowered = select(less(splat(0), load(weights + i)), lowered, splat(0))
        store(nearest + i, lowered)
        store(whole + i, lowered)
    if count < ROWS:
        memcpy(closest, nearest, count * sizeof(real))


cdef inline void add_potentials(
    const real* scores, Py_ssize_t k, const real* weights, const real* nearest,
    cnp.ndarray potentials, Py_ssize_t tile,
) noexcept nogil:
    cdef Py_ssize_t c, i, n_tiles = cnp.PyArray_DIM(potentials, 1)
    cdef Vec total, distance
    for c in range(k):
        total = splat(0)
        for i in steps(0, ROWS, LANES):
            distance = minimum(splat(0) - load(scores + c * ROWS + i), load(nearest + i))
            total = mul_add(load(weights + i), distance, total)
        (<double*>cnp.PyArray_DATA(potentials))[c * n_tiles + tile] = sum_lanes(total)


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
    cdef Py_ssize_t first, count
    with nogil:
        for first in steps(0, X.n_rows, ROWS):
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            clear(scores, k * ROWS)
            distances.add_log_density(X, first, count, scores, scores + k * ROWS)
            read_weights(tile_weights, row_weights, first, count)
            fold_in(scores, tile_weights, count, row_closest + first, nearest)
            add_potentials(scores, k, tile_weights, nearest, potentials, first // ROWS)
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
