# Measures how much of a row the spread of its neighbours leaves unexplained.
#
# Let g be the row less its neighbours' mean, and let the rows of Z be their deviations from that
# mean. The residual is a regularised Mahalanobis distance, and by Woodbury's identity
#
#     λ gᵀ (ZᵀZ + λ I)⁻¹ g = ‖g‖² - bᵀ (Z Zᵀ + λ I)⁻¹ b,    b = Z g.
#
# So it takes one N_LOCAL × N_LOCAL system, however many columns there are. Neighbours are in lanes.
#
# Needs rows/memory.

cimport numpy as cnp
from libc.stdint cimport int32_t

import numpy as np

cdef enum:
    N_LOCAL = 16  # the neighbours of each row: whole vectors on any processor
    GRAM_ROWS = 4  # the rows of Z Zᵀ that are summed in registers together

cdef extern from *:
    enum:
        ACROSS "(16 / simd::LANES)"  # N_LOCAL / LANES; Cython cannot divide in a constant

at_compile_time(ACROSS * LANES == N_LOCAL)  # the neighbours are whole vectors
n_local = N_LOCAL


cdef inline Py_ssize_t gather_deviations(
    const real* row, const real* points, Py_ssize_t d, const int32_t* numbers, real* deviations
) noexcept nogil:
    """Write the neighbours less the row, as N_LOCAL values for each column that is not missing.

    Returns the number of those columns. An absent neighbour, whose index is -1, gets zeros.
    """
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
    """Write Z Zᵀ, where `deviations` has N_LOCAL values of Z for each of d columns."""
    cdef Vec sums[GRAM_ROWS * ACROSS]
    cdef Py_ssize_t first, j
    cdef const real* column
    cdef int i, u
    for first in strided(0, N_LOCAL, GRAM_ROWS):
        for i in range(GRAM_ROWS * ACROSS):
            sums[i] = splat(0)
        for j in range(d):
            column = deviations + j * N_LOCAL
            for i in range(GRAM_ROWS):
                for u in range(ACROSS):
                    sums[i * ACROSS + u] = mul_add(
                        splat(column[first + i]), load(column + u * LANES), sums[i * ACROSS + u]
                    )
        for i in range(GRAM_ROWS * ACROSS):
            store(gram + first * N_LOCAL + i * LANES, sums[i])


cdef inline real unexplained(
    real* deviations, Py_ssize_t d, const int32_t* numbers, real ridge
) noexcept nogil:
    """Return one row's residual from the output of `gather_deviations`, which it overwrites."""
    cdef real system[(N_LOCAL + 1) * N_LOCAL]  # Z Zᵀ, and then b
    cdef real is_there[N_LOCAL]
    cdef real* b = &system[N_LOCAL * N_LOCAL]
    cdef real mean, inverse, count = 0, trace = 0, residual = 0
    cdef Vec total, value, factor
    cdef Py_ssize_t j
    cdef int i, u, pivot
    for i in range(N_LOCAL):
        is_there[i], b[i] = numbers[i] >= 0, 0
        count += is_there[i]
    # Centre the neighbours, which gives Z. Their mean is -g, whose sign cancels in the result.
    for j in range(d):
        total = splat(0)
        for u in range(ACROSS):
            total = total + load(deviations + j * N_LOCAL + u * LANES)
        mean = sum_lanes(total) / max(count, 1)
        residual += mean * mean
        for u in range(ACROSS):
            value = load(deviations + j * N_LOCAL + u * LANES) - splat(mean)
            value = value * load(&is_there[u * LANES])
            store(deviations + j * N_LOCAL + u * LANES, value)
            store(b + u * LANES, mul_add(value, splat(mean), load(b + u * LANES)))
    fill_gram(deviations, d, system)
    for i in range(N_LOCAL):
        trace += system[i * N_LOCAL + i]
    # Gaussian elimination, with b as one more row, subtracts bᵀ (Z Zᵀ + λ I)⁻¹ b term by term.
    for pivot in range(N_LOCAL):
        inverse = 1 / (system[pivot * N_LOCAL + pivot] + ridge * trace / max(count, 1) + 1e-12)
        residual -= b[pivot] * b[pivot] * inverse
        for i in range(pivot + 1, N_LOCAL + 1):
            factor = splat(system[i * N_LOCAL + pivot] * inverse)
            for u in range(ACROSS):
                value = load(&system[i * N_LOCAL + u * LANES])
                value = mul_sub(factor, load(&system[pivot * N_LOCAL + u * LANES]), value)
                store(&system[i * N_LOCAL + u * LANES], value)
    return max(residual, 0)


def local_residuals(
    cnp.ndarray rows not None, cnp.ndarray points not None, cnp.ndarray numbers not None,
    double ridge,
):
    """Return each row's residual, with shape (n_rows,).

    `numbers` has the indices in `points` of N_LOCAL neighbours for each row, or -1 for none. λ is
    `ridge` times the neighbours' mean squared distance from their mean. A column in which a row has
    a missing value (NaN) is left out for that row.
    """
    cdef Py_ssize_t i, n_columns, n = len(rows), d = np.size(points, 1)
    cdef const real* values = weights_of(rows, n * d)
    cdef const real* known = weights_of(points, len(points) * d)
    cdef const int32_t* indices = <const int32_t*>items_of(numbers, cnp.NPY_INT32, n * N_LOCAL)
    if numbers.max(initial=-1) >= len(points):
        raise ValueError("A neighbour is out of range.")
    cdef Buffer deviations = new_buffer(d * N_LOCAL)
    residuals = np.empty(n)
    cdef real* out = table_of(residuals, n)
    with nogil:
        for i in range(n):
            n_columns = gather_deviations(values + i * d, known, d, indices, deviations.data)
            out[i] = unexplained(deviations.data, n_columns, indices, ridge)
            indices += N_LOCAL
    return residuals
