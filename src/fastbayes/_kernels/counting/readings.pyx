# How the counting families interpret a value: as a count, as present or absent, or as missing.
#
# Needs rows/faults, rows/matrix, rows/memory, rows/tiles.

cdef enum Reading:
    COUNTS  # the value itself, which must not be negative, or 0 if it is missing
    PRESENCE  # 1 above a threshold, and 0 otherwise or if it is missing
    MISSING_VALUES  # 1 if the value is missing, and 0 otherwise


cdef inline Vec read_as(Vec x, Reading reading, Vec threshold) noexcept nogil:
    """Return x as the reading interprets it. A negative count becomes 0."""
    if reading == COUNTS:
        return maximum(x, splat(0))
    if reading == PRESENCE:
        return select(less(threshold, x), splat(1), splat(0))
    return select(is_nan(x), splat(1), splat(0))


cdef inline Vec threshold_for(Matrix X, real threshold) noexcept nogil:
    """Return the threshold, rounded to float32 if X is stored as that.

    NumPy compares in the same way, so that float32(0.1) is not above 0.1.
    """
    return splat(<float>threshold if X.storage == FLOAT32 else threshold)


cdef inline void note_negatives(Matrix X, const real* values, Py_ssize_t size) noexcept nogil:
    """Record the fault NEGATIVE in X if any of `size` values that were read from it is below 0."""
    cdef Vec lowest[UNROLL]
    cdef Py_ssize_t i, unrolled = size // ROWS * ROWS
    cdef int u
    if not X.may_be_negative:
        return
    fill_sums(lowest, splat(0), 1)
    for i in strided(0, unrolled, ROWS):
        for u in range(UNROLL):
            lowest[u] = minimum(load(values + i + u * LANES), lowest[u])
    for i in strided(unrolled, size, LANES):
        lowest[0] = minimum(load_first(values + i, min(<Py_ssize_t>LANES, size - i)), lowest[0])
    for u in range(UNROLL):
        X.faults |= NEGATIVE if any_lane(less(lowest[u], splat(0))) else 0


cdef void reinterpret(
    Matrix X, real* values, Py_ssize_t size, Reading reading, real threshold
) noexcept nogil:
    """Replace values that were read from X by what the reading makes of them.

    Negative counts are recorded as a fault. Counts need no change while X has no fault.
    """
    cdef Vec limit = threshold_for(X, threshold)
    cdef Py_ssize_t i
    if reading == COUNTS:
        note_negatives(X, values, size)
    for i in strided(0, size if reading != COUNTS or X.faults else 0, LANES):
        store(values + i, read_as(load(values + i), reading, limit))
