# The moments of whole columns, with rows in lanes, so that narrow rows fill the vectors.
#
# Needs rows/matrix, rows/memory, rows/tiles.

cimport numpy as cnp

import numpy as np


def column_moments(values, cnp.ndarray weights):
    """Of the dense rows that have weight, each counted once: their number, each column's mean,
    and its centred squares.

    The sums are about the first of those rows. Being one of n, it costs at most n roundings.
    """
    cdef Matrix X = new_matrix(values, values.shape[1], False)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef Py_ssize_t d = X.n_columns, first, count, column, width, i, j, start = 0, n = 0
    cdef cnp.ndarray moments = np.zeros((3, 1, d))
    cdef double* out = <double*>cnp.PyArray_DATA(moments)
    cdef Buffer work = new_zeros(2 * d * LANES + PANEL * ROWS + d)
    cdef real* tile = work.data + 2 * d * LANES
    cdef real* origin = tile + PANEL * ROWS
    cdef real present[ROWS]
    cdef Vec delta, sums, squares
    while row_weights and start < X.n_rows - 1 and row_weights[start] == 0:
        start += 1
    with nogil:
        for first in strided(0, X.n_rows, ROWS):
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            if first == 0:
                X.read_row(start, start, origin)
            read_weights(present, row_weights, first, count)
            for i in range(ROWS):
                present[i] = present[i] > 0
                n += present[i] > 0
            for column in strided(0, d, PANEL):
                width = min(<Py_ssize_t>PANEL, d - column)
                X.read_tile(first, count, column, width, tile)
                for j in range(column, column + width):
                    sums, squares = splat(0), splat(0)
                    for i in strided(0, ROWS, LANES):
                        delta = load(tile + (j - column) * ROWS + i) - splat(origin[j])
                        delta = delta * load(&present[i])
                        sums, squares = sums + delta, mul_add(delta, delta, squares)
                    add_to(work.data + 2 * j * LANES, sums)
                    add_to(work.data + (2 * j + 1) * LANES, squares)
        for j in range(d if n else 0):
            out[j], out[d + j] = n, sum_lanes(load(work.data + 2 * j * LANES)) / n
            out[2 * d + j] = sum_lanes(load(work.data + (2 * j + 1) * LANES))
            out[2 * d + j] = max(out[2 * d + j] - n * out[d + j] * out[d + j], 0)
            out[d + j] += origin[j]
    X.check(0)
    return moments
