# A fast path for scoring category codes, which reads them in place and makes no tile.
#
# It serves the usual rows, in which every value is a known level. At any other value it gives up,
# and counting/categorical.pyx scores the tile again by its general path. Components go in lanes.
#
# Needs rows/matrix, rows/memory.

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t

cdef enum:
    # The rows that are summed together, so that their sums hide the latency of an addition.
    ROWS_AT_ONCE = 4
    # The vectors of components that are summed together. That makes 12 sums, which fit in even
    # 16 registers.
    VECTORS_AT_ONCE = 3

at_compile_time(ROWS % ROWS_AT_ONCE == 0)

ctypedef fused integer_code:
    int64_t
    int32_t
    uint8_t

ctypedef fused float_code:
    double
    float


cdef struct LevelTable:
    # A table with a row for each level, column after column. Its rows are `stride` apart.
    const real* entries
    const Py_ssize_t* sizes  # the number of levels in each column
    Py_ssize_t n_columns, stride


cdef inline bint sum_level_vectors(
    const integer_code* codes, Py_ssize_t row_stride, LevelTable table, Py_ssize_t c, Fetch fetch,
    real* sums, int vectors,
) noexcept nogil:
    """Write the scores of ROWS_AT_ONCE rows, for `vectors` vectors of components from c on.

    Returns False if a code is not a known level.
    """
    cdef Vec total[ROWS_AT_ONCE][VECTORS_AT_ONCE]
    cdef const real* entries = table.entries + c
    cdef Py_ssize_t j
    cdef uint64_t code
    cdef int i, u
    for i in range(ROWS_AT_ONCE):
        for u in range(vectors):
            total[i][u] = splat(0)
    for j in range(table.n_columns):
        prefetch(fetch.start + j * fetch.step)
        for i in range(ROWS_AT_ONCE):
            code = <uint64_t>item_at(codes + i * row_stride + j)
            if code >= <uint64_t>table.sizes[j]:
                return False
            for u in range(vectors):
                total[i][u] = total[i][u] + load(entries + code * table.stride + u * LANES)
        entries += table.sizes[j] * table.stride
    for i in range(ROWS_AT_ONCE):
        for u in range(vectors):
            store(sums + i * round_up(table.stride, LANES) + c + u * LANES, total[i][u])
    return True


cdef bint sum_levels(
    const integer_code* codes, Py_ssize_t row_stride, LevelTable table, Fetch fetch, real* sums
) noexcept nogil:
    """Write the row scores of ROWS_AT_ONCE rows, and return whether all their codes are known."""
    cdef Py_ssize_t c
    cdef bint are_known
    for c in strided(0, table.stride, VECTORS_AT_ONCE * LANES):
        if table.stride - c <= LANES:
            are_known = sum_level_vectors(codes, row_stride, table, c, fetch, sums, 1)
        elif table.stride - c <= 2 * LANES:
            are_known = sum_level_vectors(codes, row_stride, table, c, fetch, sums, 2)
        else:
            are_known = sum_level_vectors(codes, row_stride, table, c, fetch, sums, VECTORS_AT_ONCE)
        if not are_known:
            return False
        fetch.step = 0  # only the first pass needs to prefetch
    return True


cdef inline Vec round_codes(Vec values, int32_t* codes) noexcept nogil:
    """Store the values as int32 codes of at least 0, and return how much that changed each."""
    store(codes, maximum(minimum(values, splat(INT32_MAX)), splat(0)))
    return values - load(codes)


cdef bint sum_levels_of_floats(
    const float_code* values, Py_ssize_t row_stride, LevelTable table, Fetch fetch, real* sums,
    int32_t* codes,
) noexcept nogil:
    """Convert ROWS_AT_ONCE rows of floats into `codes`, and then do as `sum_levels` does.

    Returns False also if a value is missing, negative or not a whole number.
    """
    cdef Py_ssize_t i, j, d = table.n_columns, whole = d // LANES * LANES
    cdef Vec change, changes = splat(0)
    for i in range(ROWS_AT_ONCE):
        for j in strided(0, whole, LANES):
            changes = either_bits(changes, round_codes(load(values + j), codes + i * d + j))
        if whole < d:
            change = round_codes(load_first(values + whole, d - whole), codes + i * d + whole)
            changes = either_bits(changes, change)
        values += row_stride
    return not any_lane(differs(changes, splat(0))) and sum_levels(codes, d, table, fetch, sums)


cdef inline Py_ssize_t coded_scratch_size(Py_ssize_t d) noexcept nogil:
    """Return the number of reals of scratch that `sum_coded_rows` needs for `d` columns."""
    return (ROWS_AT_ONCE * d + LANES) * sizeof(int32_t) // sizeof(real)


cdef bint sum_coded_rows(
    Matrix X, Py_ssize_t first, LevelTable table, real* sums, real* scratch
) noexcept nogil:
    """Write the row scores of ROWS rows from `first` on. Returns False if it gave up."""
    cdef Py_ssize_t row, step = X.row_stride
    cdef int32_t* codes = <int32_t*>scratch
    cdef bint is_done = X.column_stride == 1 and not X.factors
    cdef const void* x
    cdef Fetch fetch = Fetch(NULL, ROWS_AT_ONCE * cnp.PyArray_ITEMSIZE(X.array))
    for row in strided(first, first + ROWS * is_done, ROWS_AT_ONCE):
        x = X.address(row)
        fetch.start = X.address(row + ROWS_AT_ONCE) + FAR_AHEAD
        if X.storage == INT64:
            is_done = sum_levels(<const int64_t*>x, step, table, fetch, sums)
        elif X.storage == INT32:
            is_done = sum_levels(<const int32_t*>x, step, table, fetch, sums)
        elif X.storage == FLOAT64:
            is_done = sum_levels_of_floats(<const double*>x, step, table, fetch, sums, codes)
        elif X.storage == FLOAT32:
            is_done = sum_levels_of_floats(<const float*>x, step, table, fetch, sums, codes)
        elif cnp.PyArray_TYPE(X.array) == cnp.NPY_UINT8:
            is_done = sum_levels(<const uint8_t*>x, step, table, fetch, sums)
        else:
            return False
        if not is_done:
            break
        sums += ROWS_AT_ONCE * round_up(table.stride, LANES)
    return is_done
