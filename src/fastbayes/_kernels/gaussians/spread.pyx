# The mean and the spread of each column of dense rows.
#
# Rows go in lanes, so that even narrow rows fill the vectors.
#
# Needs rows/matrix, rows/memory, rows/tiles.

cimport numpy as cnp

import numpy as np


def column_moments(values, cnp.ndarray weights):
    """Return each column's count, mean and Σ (x - mean)², as an array of shape (3, 1, d).

    Each row of positive weight counts once, and the others are left out. The sums are taken about
    the first row that counts. As that is one of the n rows, this costs at most n roundings.
    """
    cdef Matrix X = new_matrix(values, values.shape[1], False)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef Py_ssize_t d = X.n_columns, first, count, column, width, i, j, start = 0, n = 0
    cdef cnp.ndarray moments = np.zeros((3, 1, d))
    cdef double* out = <double*>cnp.PyArray_DATA(moments)
    # For each column a vector of sums and one of squares, then a tile, then the origin.
    cdef Buffer work = new_zeros(2 * d * LANES + PANEL * ROWS + d)
    cdef real* tile = work.data + 2 * d * LANES
    cdef real* origin = tile + PANEL * ROWS
    cdef real present[ROWS]  # 1 for a row that counts, and otherwise 0
    cdef Vec delta, sums, squares
    cdef double shift, about_origin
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
                        sums = sums + delta
                        squares = mul_add(delta, delta, squares)
                    add_to(work.data + 2 * j * LANES, sums)
                    add_to(work.data + (2 * j + 1) * LANES, squares)
        for j in range(d if n else 0):
            shift = sum_lanes(load(work.data + 2 * j * LANES)) / n
            about_origin = sum_lanes(load(work.data + (2 * j + 1) * LANES))
            out[j] = n
            out[d + j] = shift + origin[j]
            out[2 * d + j] = max(about_origin - n * shift * shift, 0)
    X.check(0)
    return moments
