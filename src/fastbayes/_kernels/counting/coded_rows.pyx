# Add up the lines that rows of category codes name, without making a tile of them. This is only
# for the usual rows, in which every value is a known level. It gives up at any other.
#
# Needs rows/matrix, rows/memory.

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t

cdef enum:
    ROWS_AT_ONCE = 4  # whose sums of lines hide the latency of an addition
    VECTORS_AT_ONCE = 3  # of each line

at_compile_time(ROWS % ROWS_AT_ONCE == 0)

ctypedef fused integer_code:
    int64_t
    int32_t
    uint8_t

ctypedef fused float_code:
    double
    float


cdef struct CodedLines:
    # Each column has so many lines, in turn.
    const real* lines
    const Py_ssize_t* sizes
    Py_ssize_t n_columns, stride


cdef inline bint sum_line_vectors(
    const integer_code* codes, Py_ssize_t row_stride, CodedLines table, Py_ssize_t c, Fetch fetch,
    real* sums, int vectors,
) noexcept nogil:
    cdef Vec total[ROWS_AT_ONCE][VECTORS_AT_ONCE]
    cdef const real* lines = table.lines + c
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
                total[i][u] = total[i][u] + load(lines + code * table.stride + u * LANES)
        lines += table.sizes[j] * table.stride
    for i in range(ROWS_AT_ONCE):
        for u in range(vectors):
            store(sums + i * round_up(table.stride, LANES) + c + u * LANES, total[i][u])
    return True


cdef bint sum_lines(
    const integer_code* codes, Py_ssize_t row_stride, CodedLines table, Fetch fetch, real* sums
) noexcept nogil:
    """For ROWS_AT_ONCE rows."""
    cdef Py_ssize_t c
    cdef bint are_known
    for c in strided(0, table.stride, VECTORS_AT_ONCE * LANES):
        if table.stride - c <= LANES:
            are_known = sum_line_vectors(codes, row_stride, table, c, fetch, sums, 1)
        elif table.stride - c <= 2 * LANES:
            are_known = sum_line_vectors(codes, row_stride, table, c, fetch, sums, 2)
        else:
            are_known = sum_line_vectors(codes, row_stride, table, c, fetch, sums, VECTORS_AT_ONCE)
        if not are_known:
            return False
        fetch.step = 0
    return True


cdef inline Vec round_codes(Vec values, int32_t* codes) noexcept nogil:
    """Returns what that changed."""
    store(codes, maximum(minimum(values, splat(INT32_MAX)), splat(0)))
    return values - load(codes)


cdef bint sum_lines_of_floats(
    const float_code* values, Py_ssize_t row_stride, CodedLines table, Fetch fetch, real* sums,
    int32_t* codes,
) noexcept nogil:
    cdef Py_ssize_t i, j, d = table.n_columns, whole = d // LANES * LANES
    cdef Vec change, changes = splat(0)
    for i in range(ROWS_AT_ONCE):
        for j in strided(0, whole, LANES):
            changes = either_bits(changes, round_codes(load(values + j), codes + i * d + j))
        if whole < d:
            change = round_codes(load_first(values + whole, d - whole), codes + i * d + whole)
            changes = either_bits(changes, change)
        values += row_stride
    return not any_lane(differs(changes, splat(0))) and sum_lines(codes, d, table, fetch, sums)


cdef inline Py_ssize_t coded_scratch_size(Py_ssize_t d) noexcept nogil:
    return (ROWS_AT_ONCE * d + LANES) * sizeof(int32_t) // sizeof(real)


cdef bint sum_coded_rows(
    Matrix X, Py_ssize_t first, CodedLines table, real* sums, real* scratch
) noexcept nogil:
    """Write the sums of ROWS rows, each padded to whole vectors. False if it gave up."""
    cdef Py_ssize_t row, step = X.row_stride
    cdef int32_t* codes = <int32_t*>scratch
    cdef bint is_done = X.column_stride == 1 and not X.factors
    cdef const void* x
    cdef Fetch fetch = Fetch(NULL, ROWS_AT_ONCE * cnp.PyArray_ITEMSIZE(X.array))
    for row in strided(first, first + ROWS * is_done, ROWS_AT_ONCE):
        x, fetch.start = X.address(row), X.address(row + ROWS_AT_ONCE) + FAR_AHEAD
        if X.storage == INT64:
            is_done = sum_lines(<const int64_t*>x, step, table, fetch, sums)
        elif X.storage == INT32:
            is_done = sum_lines(<const int32_t*>x, step, table, fetch, sums)
        elif X.storage == FLOAT64:
            is_done = sum_lines_of_floats(<const double*>x, step, table, fetch, sums, codes)
        elif X.storage == FLOAT32:
            is_done = sum_lines_of_floats(<const float*>x, step, table, fetch, sums, codes)
        elif cnp.PyArray_TYPE(X.array) == cnp.NPY_UINT8:
            is_done = sum_lines(<const uint8_t*>x, step, table, fetch, sums)
        else:
            return False
        if not is_done:
            break
        sums += ROWS_AT_ONCE * round_up(table.stride, LANES)
    return is_done
