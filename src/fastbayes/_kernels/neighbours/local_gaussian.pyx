# What of a row its neighbours' own spread does not explain. With g the row less their mean, and Z
# their deviations, that is
#
#     λ gᵀ (ZᵀZ + λ I)⁻¹ g = ‖g‖² - bᵀ (Z Zᵀ + λ I)⁻¹ b,    b = Z g,
#
# so it takes one small system however many columns there are. Neighbours are in lanes.
#
# Needs rows/memory.

cimport numpy as cnp
from libc.stdint cimport int32_t

import numpy as np

cdef enum:
    N_LOCAL = 16
    LINES_AT_ONCE = 4

cdef extern from *:
    enum:
        ACROSS "(16 / simd::LANES)"  # Cython cannot divide in a constant

at_compile_time(ACROSS * LANES == N_LOCAL)  # the neighbours are whole vectors
n_local = N_LOCAL


cdef inline Py_ssize_t gather_deviations(
    const real* row, const real* points, Py_ssize_t d, const int32_t* numbers, real* deviations
) noexcept nogil:
    """For each column that the row has, the neighbours' differences from it. Returns how many."""
    cdef const real* sources[N_LOCAL]
    cdef Py_ssize_t j, n_columns = 0
    cdef int i
    for i in range(N_LOCAL):
        sources[i] = row if numbers[i] < 0 else points + numbers[i] * d
    for j in range(d):
        for i in range(N_LOCAL):
            deviations[n_columns * N_LOCAL + i] = sources[i][j] - row[j]
        n_columns += row[j] == row[j]
    return n_columns


cdef inline void fill_gram(const real* deviations, Py_ssize_t d, real* gram) noexcept nogil:
    cdef Vec sums[LINES_AT_ONCE * ACROSS]
    cdef Py_ssize_t first, j
    cdef const real* line
    cdef int i, u
    for first in strided(0, N_LOCAL, LINES_AT_ONCE):
        for i in range(LINES_AT_ONCE * ACROSS):
            sums[i] = splat(0)
        for j in range(d):
            line = deviations + j * N_LOCAL
            for i in range(LINES_AT_ONCE):
                for u in range(ACROSS):
                    sums[i * ACROSS + u] = mul_add(
                        splat(line[first + i]), load(line + u * LANES), sums[i * ACROSS + u]
                    )
        for i in range(LINES_AT_ONCE * ACROSS):
            store(gram + first * N_LOCAL + i * LANES, sums[i])


cdef inline real unexplained(
    real* deviations, Py_ssize_t d, const int32_t* numbers, real ridge
) noexcept nogil:
    cdef real system[(N_LOCAL + 1) * N_LOCAL]  # Z Zᵀ, and then b
    cdef real is_there[N_LOCAL]
    cdef real* b = &system[N_LOCAL * N_LOCAL]
    cdef real mean, inverse, count = 0, trace = 0, rest = 0
    cdef Vec total, value, factor
    cdef Py_ssize_t j
    cdef int i, u, pivot
    for i in range(N_LOCAL):
        is_there[i], b[i] = numbers[i] >= 0, 0
        count += is_there[i]
    for j in range(d):
        total = splat(0)
        for u in range(ACROSS):
            total = total + load(deviations + j * N_LOCAL + u * LANES)
        mean = sum_lanes(total) / max(count, 1)
        rest += mean * mean
        for u in range(ACROSS):
            value = load(deviations + j * N_LOCAL + u * LANES) - splat(mean)
            value = value * load(&is_there[u * LANES])
            store(deviations + j * N_LOCAL + u * LANES, value)
            store(b + u * LANES, mul_add(value, splat(mean), load(b + u * LANES)))
    fill_gram(deviations, d, system)
    for i in range(N_LOCAL):
        trace += system[i * N_LOCAL + i]
    for pivot in range(N_LOCAL):
        inverse = 1 / (system[pivot * N_LOCAL + pivot] + ridge * trace / max(count, 1) + 1e-12)
        rest -= b[pivot] * b[pivot] * inverse
        for i in range(pivot + 1, N_LOCAL + 1):
            factor = splat(system[i * N_LOCAL + pivot] * inverse)
            for u in range(ACROSS):
                value = load(&system[i * N_LOCAL + u * LANES])
                value = mul_sub(factor, load(&system[pivot * N_LOCAL + u * LANES]), value)
                store(&system[i * N_LOCAL + u * LANES], value)
    return max(rest, 0)


def local_residuals(
    cnp.ndarray rows not None, cnp.ndarray points not None, cnp.ndarray numbers not None,
    double ridge,
):
    """`numbers` has N_LOCAL points for each row, or -1. λ is `ridge` times their mean squared
    radius. A row's NaN hides that column."""
    cdef Py_ssize_t i, n_columns, n = len(rows), d = np.size(points, 1)
    cdef const real* values = weights_of(rows, n * d)
    cdef const real* known = weights_of(points, len(points) * d)
    cdef const int32_t* own = <const int32_t*>items_of(numbers, cnp.NPY_INT32, n * N_LOCAL)
    if numbers.max(initial=-1) >= len(points):
        raise ValueError("A neighbour is out of range.")
    cdef Buffer deviations = new_buffer(d * N_LOCAL)
    residuals = np.empty(n)
    cdef real* out = table_of(residuals, n)
    with nogil:
        for i in range(n):
            n_columns = gather_deviations(values + i * d, known, d, own, deviations.data)
            out[i] = unexplained(deviations.data, n_columns, own, ridge)
            own += N_LOCAL
    return residuals
