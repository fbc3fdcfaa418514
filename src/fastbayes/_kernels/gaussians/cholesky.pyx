# Factorise covariance matrices by Cholesky's method, and invert the factors.
#
# It uses no BLAS, whose threads would compete with the library's own and could change bits. The
# "root" of a covariance is the upper-triangular U with U Uᵀ = covariance⁻¹, which scikit-learn
# calls `precisions_cholesky_`.
#
# Needs rows/faults, rows/memory, rows/tiles.

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport M_PI, log, sqrt
from libc.string cimport memcpy

import numpy as np


cdef inline void subtract_rows(
    real* target, const real* rows, Py_ssize_t stride, const real* factors,
    Py_ssize_t factor_stride, Py_ssize_t first, Py_ssize_t last,
) noexcept nogil:
    """Subtract Σ_i factors[i] · rows[i], for i in [first, last), from ROWS values of `target`."""
    cdef Vec sums[UNROLL]
    cdef Vec factor
    cdef Py_ssize_t i
    cdef int u
    load_sums(sums, target, 1)
    for i in range(first, last):
        factor = splat(factors[i * factor_stride])
        for u in range(UNROLL):
            sums[u] = mul_sub(factor, load(rows + i * stride + u * LANES), sums[u])
    store_sums(target, sums, 1)


cdef bint invert_root(
    const double* matrix, Py_ssize_t d, double tolerance, double* out, real* upper, real* inverse,
    Faults faults,
) noexcept nogil:
    """Write R⁻¹ into `out`, where matrix = RᵀR and R is upper-triangular.

    Returns False if a pivot is too small, or after an interruption. `upper` and `inverse` are
    scratch for R and R⁻ᵀ, whose rows are padded to a multiple of ROWS.

    Row i of both is (start - Σ_{m<i} R[m, i] · row m) / R[i, i], where the start is row i of the
    matrix for R, and of the identity for R⁻ᵀ. A panel of ROWS rows first takes the terms from the
    rows above it, ROWS columns at a time while those are in cache, and then its own.
    """
    cdef Py_ssize_t top, bottom, i, j, stride = round_up(d, ROWS)
    cdef real* rows
    cdef real* row
    cdef real scale
    for top in strided(0, d, ROWS):
        bottom = min(top + ROWS, d)
        clear(upper + top * stride, (bottom - top) * stride)
        clear(inverse + top * stride, (bottom - top) * stride)
        for i in range(top, bottom):
            memcpy(upper + i * stride + i, matrix + i * d + i, (d - i) * sizeof(real))
        # Subtract the terms of earlier panels: from R⁻ᵀ left of the panel, and from R after that.
        for j in strided(0, d if top else 0, ROWS):
            if faults.stops_before(4 * ROWS * ROWS * top):
                return False
            rows = (inverse if j < top else upper) + j
            for i in range(top, bottom):
                subtract_rows(
                    rows + i * stride, rows, stride, upper + i, stride, j if j < top else 0, top
                )
        for i in range(top, bottom):
            # Finish row i of R.
            row = upper + i * stride
            for j in strided(top, d, ROWS):
                subtract_rows(row + j, upper + j, stride, upper + i, stride, top, i)
            if not tolerance * matrix[i * d + i] < row[i] < INFINITE or row[i] <= 0:
                return False
            scale = 1 / sqrt(row[i])
            for j in range(top, d):
                row[j] = row[j] * scale if j >= i else 0

            # Finish row i of R⁻ᵀ, which is column i of the result.
            row = inverse + i * stride
            row[i] = 1
            for j in strided(0, i, ROWS):
                subtract_rows(row + j, inverse + j, stride, upper + i, stride, top, i)
            for j in range(i + 1):
                row[j] *= scale
                out[j * d + i] = row[j]
    return True


def inverse_roots(matrices, double tolerance):
    """Return the root of each symmetric matrix, and whether each root is valid.

    `matrices` and the roots have shape (k, d, d). A root is valid if every pivot keeps more than
    `tolerance` of its diagonal entry.
    """
    cdef cnp.ndarray source = cnp.PyArray_FROM_OTF(
        matrices, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY
    )
    cdef Py_ssize_t c, k = len(source), d = (<object>source).shape[1]
    cdef const double* entries = <const double*>items_of(source, cnp.NPY_FLOAT64, k * d * d)
    cdef cnp.ndarray roots = np.zeros((k, d, d)), is_valid = np.empty(k, bool)
    cdef Py_ssize_t size = d * round_up(d, ROWS)
    cdef Buffer scratch = new_buffer(2 * size)
    cdef Faults faults = Faults()
    with nogil:
        for c in range(k):
            if faults.stops_before(64 * d * d):
                break
            (<cnp.npy_bool*>cnp.PyArray_DATA(is_valid))[c] = invert_root(
                entries + c * d * d, d, tolerance, <double*>cnp.PyArray_DATA(roots) + c * d * d,
                scratch.data, scratch.data + size, faults,
            )
    faults.check(0)
    return roots, is_valid


def whitening(roots):
    """Return the factors and the offsets that `FullGaussian` takes, for roots of shape (..., d, d).

    For a root U, the factor is Uᵀ / √2 and the offset is Σ_i log U[i, i] - (d / 2) log 2π.
    """
    cdef cnp.ndarray given = cnp.PyArray_FROM_OTF(roots, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)
    cdef cnp.ndarray factors = np.empty(roots.shape)
    cdef cnp.ndarray offsets = np.zeros(roots.shape[:given.ndim - 2])
    cdef Py_ssize_t c, i, j, k = cnp.PyArray_SIZE(offsets), d = roots.shape[given.ndim - 1]
    cdef const double* root = weights_of(given, k * d * d)
    cdef double* factor = <double*>cnp.PyArray_DATA(factors)
    cdef double* offset = <double*>cnp.PyArray_DATA(offsets)
    for c in range(k):
        for i in range(d):
            offset[c] += log(root[i * d + i]) - 0.5 * log(2 * M_PI)
            for j in range(d):
                factor[i * d + j] = root[j * d + i] * sqrt(0.5)
        root += d * d
        factor += d * d
        PyErr_CheckSignals()
    return factors, offsets
