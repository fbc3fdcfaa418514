# Turn a Gaussian's sums about some centre into sums about its mean.
#
# With z = x - centre, W = Σ w and shift = Σ w z / W, the mean is centre + shift, and
#
#     Σ w (x - mean)(x - mean)ᵀ = Σ w z zᵀ - shift · (Σ w z)ᵀ.
#
# The subtraction cancels digits if the shift is large beside the standard deviation. So the largest
# such ratio is reported, and the caller can sum again about the new means.
#
# Needs rows/memory.

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals

import numpy as np


cdef cnp.ndarray as_doubles(values):
    """Return the values as a C-contiguous float64 array, copied only if need be."""
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)


def centre_sums(weight, about_centres, squares, floor):
    """Return (shifts, squares about the means, largest squared shift relative to a variance).

    `weight` has shape (k,), or (k, d) if each column has its own. `about_centres` is Σ w z, of
    shape (k, d). `squares` is Σ w z² of shape (k, d), or Σ w z zᵀ of shape (k, d, d), or (1, d, d)
    if it is pooled. Only a matrix's lower triangle is read, and the whole is returned.

    `floor` is a number, or has shape (d,). The last result is the largest shift² / (variance +
    floor), or NaN if the squares are not finite.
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
    cdef const double* floor_values = weights_of(floors, d if floors.ndim else 1)
    cdef double* shift = <double*>cnp.PyArray_DATA(shifts)
    cdef double* all_squares = <double*>cnp.PyArray_DATA(centred)
    cdef double* out  # one component's squares
    cdef double* row
    cdef double* diagonal
    cdef Py_ssize_t stride = 0 if is_pooled else d * d if full else d
    cdef double total, variance, squared_shift, pooled_weight = 0, largest_shift = 0
    cdef double probe = 0  # Σ 0 · square, which is NaN if any square is not finite

    # Find the shifts, and move the squares to the means.
    for c in range(k):
        out = all_squares + c * stride
        pooled_weight += totals[c]
        for i in range(d):
            total = totals[c * d + i if is_by_cell else c]
            shift[c * d + i] = sums[c * d + i] / total if total > 0 else 0
            row = out + (i * d if full else 0)
            for j in range(0 if full else i, i + 1):
                row[j] -= shift[c * d + i] * sums[c * d + j]

    # Mirror each matrix once, clip the diagonal at 0, and measure the shifts.
    for c in range(k):
        out = all_squares + c * stride
        for i in range(d):
            for j in range(i if full and (stride or not c) else 0):
                out[j * d + i] = out[i * d + j]
                probe += out[i * d + j] * 0
            diagonal = out + (i * d + i if full else i)
            probe += diagonal[0] * 0
            diagonal[0] = max(diagonal[0], 0)
            if shift[c * d + i]:
                total = pooled_weight if is_pooled else totals[c * d + i if is_by_cell else c]
                variance = diagonal[0] / total + floor_values[i if floors.ndim else 0]
                squared_shift = shift[c * d + i] * shift[c * d + i]
                largest_shift = max(
                    largest_shift, squared_shift / variance if variance else INFINITE
                )
        PyErr_CheckSignals()
    return shifts, centred, largest_shift + probe
