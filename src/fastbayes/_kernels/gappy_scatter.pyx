# The M-step's sums for independent columns with gaps. Rows go in lanes.

cimport numpy as cnp

import numpy as np


cdef class GappyScatter(Accumulator):
    """By component and column, over the values that are there: Σ w z, Σ w z² and Σ w.

    z is the value less the cell's centre.
    """

    cdef Buffer centres
    cdef cnp.ndarray sums

    def __init__(self, centres):
        k, d = self.n_components, self.n_columns = centres.shape
        self.scratch_size, self.tolerated = CHUNK * min(d, PANEL), GAP
        self.centres, self.sums = new_table(centres, (k, d)), np.zeros((3, k, d))

    def totals(self):
        return tuple(self.sums)

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights, real* tiles
    ) noexcept nogil:
        cdef Py_ssize_t start, width, i, c, j, k = self.n_components, d = self.n_columns
        for start in steps(0, d, PANEL):
            width = min(<Py_ssize_t>PANEL, d - start)
            for i in steps(0, count, ROWS):
                X.read_tile(
                    first + i, min(<Py_ssize_t>ROWS, count - i), start, width, tiles + i * width
                )
            for c in range(k):
                for j in range(width):
                    self.add_cell(
                        c * d + start + j, tiles + j * ROWS, width, weights + c * ROWS, count
                    )

    cdef inline void add_cell(
        self, Py_ssize_t at, const real* column, Py_ssize_t width, const real* weights,
        Py_ssize_t count,
    ) noexcept nogil:
        cdef Vec sums[3 * UNROLL]
        cdef Vec z, weight, centre = splat(self.centres.data[at])
        cdef Py_ssize_t first, k = self.n_components
        cdef int u
        fill_sums(sums, splat(0), 3)
        for first in steps(0, count, ROWS):
            for u in range(UNROLL):
                z = load(column + first * width + u * LANES) - centre
                weight = select(is_nan(z), splat(0), load(weights + first * k + u * LANES))
                z = select(is_nan(z), splat(0), z)
                sums[u] = mul_add(weight, z, sums[u])
                sums[UNROLL + u] = mul_add(weight * z, z, sums[UNROLL + u])
                sums[2 * UNROLL + u] = sums[2 * UNROLL + u] + weight
        for u in range(3):
            (<double*>cnp.PyArray_DATA(self.sums))[u * k * self.n_columns + at] += sum_tile(
                sums + u * UNROLL
            )
