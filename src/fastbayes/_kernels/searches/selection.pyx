# Finds a threshold that a few of many values are under, without sorting them.
#
# The values are dealt into hands, and the lowest of each hand is noted. At least n values are no
# higher than the n-th lowest of those, and with several times n hands, few more are.
#
# Needs rows/memory.

from libc.string cimport memcpy
from libcpp.algorithm cimport nth_element

cdef enum:
    N_HANDS = 64  # the most hands; more would tighten the threshold, but cost more to rank

at_compile_time(N_HANDS % ROWS == 0)


cdef inline real nth_lowest_of(const real* values, Py_ssize_t size, Py_ssize_t n) noexcept nogil:
    """Return the n-th lowest of a few values, which fill whole vectors.

    That is the lowest value that at least n are no higher than. Counting so takes no branches.
    """
    cdef Vec value, n_as_low, lowest = splat(INFINITE)
    cdef Py_ssize_t i, j
    for i in strided(0, size, LANES):
        value, n_as_low = load(values + i), splat(0)
        for j in range(size):
            n_as_low = select(less(value, splat(values[j])), n_as_low, n_as_low + splat(1))
        lowest = select(less(n_as_low, splat(<real>n)), lowest, minimum(value, lowest))
    return least_lane(lowest)


cdef real threshold_of_n(
    const real* values, Py_ssize_t size, Py_ssize_t n, real* scratch
) noexcept nogil:
    """Return a threshold that at least n of the values are no higher than.

    The values fill whole vectors, and none is NaN. `scratch` has room for as many.
    """
    if 2 * n > N_HANDS:
        memcpy(scratch, values, size * sizeof(real))
        nth_element(scratch, scratch + n - 1, scratch + size)
        return scratch[n - 1]
    cdef Py_ssize_t hand, i
    cdef Py_ssize_t n_hands = min(size, <Py_ssize_t>N_HANDS, round_up(4 * n, LANES))
    cdef Vec lowest
    for hand in strided(0, n_hands, LANES):
        lowest = splat(INFINITE)
        for i in strided(hand, size, n_hands):
            lowest = minimum(load(values + i), lowest)
        store(scratch + hand, lowest)
    return nth_lowest_of(scratch, n_hands, n)
