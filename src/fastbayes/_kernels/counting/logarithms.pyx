# Take the logarithms of a whole table with vector instructions.
#
# Without AVX-512, NumPy takes them one at a time.
#
# Needs rows/memory.

cimport numpy as cnp
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport log
from libc.string cimport memcpy


cdef inline void take_vector_logarithms(double* values) noexcept nogil:
    """Replace LANES values by their logarithms.

    The vector routine takes only positive, normal, finite numbers. Others go to the C library.
    """
    cdef Vec x = load(values)
    cdef Vec normal = minimum(maximum(x, splat(DBL_MIN)), splat(DBL_MAX))
    cdef uint64_t others = lane_bits(differs(x, normal))
    cdef double given[LANES]
    store(&given[0], x)
    store(values, logarithm(normal))
    while others:
        values[lowest_bit(others)] = log(given[lowest_bit(others)])
        others &= others - 1


def take_logarithms(cnp.ndarray table not None):
    """Replace a float64 array in C or Fortran order by its logarithms, and return it."""
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(table), whole = size // LANES * LANES
    cdef double* values = table_of(table if cnp.PyArray_IS_C_CONTIGUOUS(table) else table.T, size)
    cdef double rest[LANES]
    with nogil:
        for i in strided(0, whole, LANES):
            take_vector_logarithms(values + i)
        store(&rest[0], splat(1))
        memcpy(rest, values + whole, (size - whole) * sizeof(double))
        take_vector_logarithms(rest)
        memcpy(values + whole, rest, (size - whole) * sizeof(double))
    return table
