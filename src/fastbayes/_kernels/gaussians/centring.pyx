# From a Gaussian's sums about some centre to those about its mean.
#
# Needs rows/memory.

cimport numpy as cnp

import numpy as np


cdef cnp.ndarray as_doubles(values):
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)


def centre_sums(weight, about_centres, squares, floor):
    """Each mean less its centre; the squares about the mean; and the largest squared shift, in
    units of the variance plus the floor. That is NaN if the squares are not finite.

    There is a weight for each component, or for each of its columns. Of matrices of products it
    reads the lower triangle, and returns the whole.
    """
    cdef Py_ssize_t k, d, c, i, j
    k, d = about_centres.shape
    cdef bint is_by_cell = weight.ndim == 2
    cdef cnp.ndarray weights = as_doubles(weight)
    cdef const double* totals = weights_of(weights, k * d if is_by_cell else k)
    cdef cnp.ndarray table = as_doubles(about_centres)
    cdef const double* sums = weights_of(table, k * d)
    cdef bint full = squares.ndim == 3
    if squares.shape != (k, d, d)[:2 + full]:
        raise ValueError("The sums and the squares differ in shape.")
    cdef cnp.ndarray shifts = np.empty((k, d)), centred = np.array(squares, np.float64, order="C")
    cdef cnp.ndarray floors = as_doubles(floor)
    cdef const double* least = weights_of(floors, d if floors.ndim else 1)
    cdef double* shift = <double*>cnp.PyArray_DATA(shifts)
    cdef double* out = <double*>cnp.PyArray_DATA(centred)
    cdef double* own
    cdef double total, variance, probe = 0, reach = 0
    for c in range(k):
        for i in range(d):
            total = totals[c * d + i if is_by_cell else c]
            shift[i] = sums[c * d + i] / total if total > 0 else 0
            for j in range(i if full else 0):
                out[j * d + i] = out[i * d + j] = out[i * d + j] - shift[i] * sums[c * d + j]
                probe += out[i * d + j] * 0
            own = out + (i * d + i if full else i)
            own[0] -= shift[i] * sums[c * d + i]
            probe, own[0] = probe + own[0] * 0, max(own[0], 0)
            if shift[i]:
                variance = own[0] / total + least[i if floors.ndim else 0]
                reach = max(reach, shift[i] * shift[i] / variance if variance else INFINITE)
        shift, out = shift + d, out + (d * d if full else d)
    return shifts, centred, reach + probe
