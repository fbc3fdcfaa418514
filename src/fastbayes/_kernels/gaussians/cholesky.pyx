# Factor covariances without BLAS, whose threads spin against ours and can change bits.
#
# Needs rows/faults, rows/memory, rows/tiles.

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport M_PI, log, sqrt
from libc.string cimport memcpy

import numpy as np


cdef inline void subtract_lines(
    real* target, const real* lines, Py_ssize_t stride, const real* factors,
    Py_ssize_t factor_stride, Py_ssize_t first, Py_ssize_t last,
) noexcept nogil:
    """target -= Σ_i factors[i] · lines[i], over ROWS values."""
    cdef Vec sums[UNROLL]
    cdef Vec factor
    cdef Py_ssize_t i
    cdef int u
    load_sums(sums, target, 1)
    for i in range(first, last):
        factor = splat(factors[i * factor_stride])
        for u in range(UNROLL):
            sums[u] = mul_sub(factor, load(lines + i * stride + u * LANES), sums[u])
    store_sums(target, sums, 1)


cdef bint invert_root(
    const double* matrix, Py_ssize_t d, double tolerance, double* out, real* upper, real* inverse,
    Faults call,
) noexcept nogil:
    """With matrix = RᵀR for an upper-triangular R, write R⁻¹. False if a pivot is too small.

    Line i of R, and line i of R⁻ᵀ, are both: (start - Σ_{m<i} R[m, i] · line m) / R[i, i]. A panel
    of ROWS lines first takes the terms from above it, a strip at a time, while that is in cache.
    """
    cdef Py_ssize_t top, bottom, i, j, stride = round_up(d, ROWS)
    cdef real* lines
    cdef real* line
    cdef real scale
    for top in strided(0, d, ROWS):
        bottom = min(top + ROWS, d)
        clear(upper + top * stride, (bottom - top) * stride)
        clear(inverse + top * stride, (bottom - top) * stride)
        for i in range(top, bottom):
            memcpy(upper + i * stride + i, matrix + i * d + i, (d - i) * sizeof(real))
        for j in strided(0, d if top else 0, ROWS):
            if call.stops_before(4 * ROWS * ROWS * top):
                return False
            lines = (inverse if j < top else upper) + j
            for i in range(top, bottom):
                subtract_lines(
                    lines + i * stride, lines, stride, upper + i, stride, j if j < top else 0, top
                )
        for i in range(top, bottom):
            line = upper + i * stride
            for j in strided(top, d, ROWS):
                subtract_lines(line + j, upper + j, stride, upper + i, stride, top, i)
            if not tolerance * matrix[i * d + i] < line[i] < INFINITE or line[i] <= 0:
                return False
            scale = 1 / sqrt(line[i])
            for j in range(top, d):
                line[j] = line[j] * scale if j >= i else 0

            line = inverse + i * stride
            line[i] = 1
            for j in strided(0, i, ROWS):
                subtract_lines(line + j, inverse + j, stride, upper + i, stride, top, i)
            for j in range(i + 1):
                line[j] *= scale
                out[j * d + i] = line[j]
    return True


def inverse_roots(matrices, double tolerance):
    """For each symmetric matrix, the upper-triangular U with U Uᵀ = matrix⁻¹.

    Also returns which are sound: those whose every pivot keeps more than `tolerance` of its
    diagonal entry.
    """
    cdef cnp.ndarray source = cnp.PyArray_FROM_OTF(
        matrices, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY
    )
    cdef Py_ssize_t c, k = len(source), d = (<object>source).shape[1]
    cdef const double* entries = <const double*>items_of(source, cnp.NPY_FLOAT64, k * d * d)
    cdef cnp.ndarray roots = np.zeros((k, d, d)), sound = np.empty(k, bool)
    cdef Py_ssize_t size = d * round_up(d, ROWS)
    cdef Buffer work = new_buffer(2 * size)
    cdef Faults call = Faults()
    with nogil:
        for c in range(k):
            if call.stops_before(64 * d * d):
                break
            (<cnp.npy_bool*>cnp.PyArray_DATA(sound))[c] = invert_root(
                entries + c * d * d, d, tolerance,
                <double*>cnp.PyArray_DATA(roots) + c * d * d, work.data, work.data + size, call,
            )
    call.check(0)
    return roots, sound


def whitening(roots):
    """For each root U, the factor Uᵀ / √2 and the offset that `FullGaussian` takes."""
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
        root, factor = root + d * d, factor + d * d
        PyErr_CheckSignals()
    return factors, offsets
