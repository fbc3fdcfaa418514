# From a Gaussian's sums about some centre to those about its mean.
#
# Needs rows/memory.

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals

import numpy as np


cdef cnp.ndarray as_doubles(values):
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)


def centre_sums(weight, about_centres, squares, floor):
    """Each mean less its centre; the squares about the mean; and the largest squared shift, in
    units of the variance plus the floor. That is NaN if the squares are not finite.

    There is a weight for each component, or for each of its columns. Of matrices of products it
    reads the lower triangle, and returns the whole. One matrix may pool those of all components.
    """
    cdef Py_ssize_t k, d, c, i, j
    k, d = about_centres.shape
    cdef bint is_by_cell = weight.ndim == 2
    cdef cnp.ndarray weights = as_doubles(weight)
    cdef const double* totals = weights_of(weights, k * d if is_by_cell else k)
    cdef cnp.ndarray table = as_doubles(about_centres)
    cdef const double* sums = weights_of(table, k * d)
    cdef bint full = squares.ndim == 3
    cdef bint is_pooled = full and len(squares) == 1
    if squares.shape != (1 if is_pooled else k, d, d)[:2 + full]:
        raise ValueError("The sums and the squares differ in shape.")
    cdef cnp.ndarray shifts = np.empty((k, d)), centred = np.array(squares, np.float64, order="C")
    cdef cnp.ndarray floors = as_doubles(floor)
    cdef const double* least = weights_of(floors, d if floors.ndim else 1)
    cdef double* shift = <double*>cnp.PyArray_DATA(shifts)
    cdef double* first = <double*>cnp.PyArray_DATA(centred)
    cdef double* out
    cdef double* own
    cdef Py_ssize_t stride = 0 if is_pooled else d * d if full else d
    cdef double total, variance, pooled_weight = 0, probe = 0, reach = 0
    for c in range(k):
        out, pooled_weight = first + c * stride, pooled_weight + totals[c]
        for i in range(d):
            total = totals[c * d + i if is_by_cell else c]
            shift[c * d + i] = sums[c * d + i] / total if total > 0 else 0
            own = out + (i * d if full else 0)
            for j in range(0 if full else i, i + 1):
                own[j] -= shift[c * d + i] * sums[c * d + j]
    for c in range(k):
        out = first + c * stride
        for i in range(d):
            for j in range(i if full and (stride or not c) else 0):
                out[j * d + i] = out[i * d + j]
                probe += out[i * d + j] * 0
            own = out + (i * d + i if full else i)
            probe, own[0] = probe + own[0] * 0, max(own[0], 0)
            if shift[c * d + i]:
                total = pooled_weight if is_pooled else totals[c * d + i if is_by_cell else c]
                variance = own[0] / total + least[i if floors.ndim else 0]
                total = shift[c * d + i] * shift[c * d + i]
                reach = max(reach, total / variance if variance else INFINITE)
        PyErr_CheckSignals()
    return shifts, centred, reach + probe
