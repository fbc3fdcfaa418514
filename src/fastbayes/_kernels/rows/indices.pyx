# Read and check the index arrays of a CSR matrix, which may be int32 or int64.
#
# Several functions take consecutive rows that were read together. The entries of row i are then
# those from `starts[i]` up to `starts[i + 1]`, and `starts[0]` is 0.
#
# Needs rows/memory.

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

import numpy as np

ctypedef fused index:
    int32_t
    int64_t


cdef cnp.ndarray index_array(indices):
    """Return the indices as an aligned, contiguous array of int32 or int64."""
    cdef cnp.ndarray array = np.ascontiguousarray(indices)
    if is_int32(array) and cnp.PyArray_ISCARRAY_RO(array):
        return array
    return np.require(array, np.int64, ["C", "ALIGNED"])


cdef inline int64_t index_at(cnp.ndarray indices, Py_ssize_t i) noexcept nogil:
    """Return item i of an array that came from `index_array`."""
    if is_int32(indices):
        return (<const int32_t*>cnp.PyArray_DATA(indices))[i]
    return (<const int64_t*>cnp.PyArray_DATA(indices))[i]


cdef Py_ssize_t longest_row(const index* starts, Py_ssize_t n_rows) noexcept nogil:
    """Return the most entries in any row, or -1 if `starts` decreases or is negative."""
    cdef index longest = 0, signs = starts[0], size
    cdef Py_ssize_t i
    for i in range(n_rows):
        size = <index>(<size_t>starts[i + 1] - <size_t>starts[i])
        longest = max(longest, size)
        signs = signs | size | starts[i + 1]
    return longest if signs >= 0 else -1


cdef inline bint copy_indices(
    const index* source, Py_ssize_t count, Py_ssize_t ahead, Py_ssize_t limit, int64_t* target
) noexcept nogil:
    """Copy column indices as int64, and return whether all are in [0, limit).

    The indices that lie `ahead` items further on are prefetched.
    """
    # Some sign bit is set just when an index is outside [0, limit).
    cdef Py_ssize_t i, signs = 0
    for i in strided(0, count, CACHE_LINE // sizeof(index)):
        prefetch(source + i + ahead)
    for i in range(count):
        target[i] = source[i]
        signs |= target[i] | <Py_ssize_t>(<size_t>limit - 1 - <size_t>target[i])
    return signs >= 0


cdef inline bint is_ascending(
    const int64_t* columns, const Py_ssize_t* starts, Py_ssize_t n_rows
) noexcept nogil:
    """Return whether the columns strictly increase within each row.

    It counts all descents, and then subtracts those that are at the start of a row.
    """
    cdef Py_ssize_t i, descents = 0
    for i in range(1, starts[n_rows]):
        descents += columns[i] <= columns[i - 1]
    for i in range(1, n_rows):
        if 0 < starts[i] < starts[i + 1]:
            descents -= columns[starts[i]] <= columns[starts[i] - 1]
    return not descents


cdef bint has_repeats(
    const int64_t* columns, const Py_ssize_t* starts, Py_ssize_t n_rows, Py_ssize_t* marks,
    Py_ssize_t last_mark,
) noexcept nogil:
    """Return whether any row names a column twice.

    Row i writes `last_mark - i` into `marks` at each of its columns. No earlier call may have used
    those values.
    """
    cdef Py_ssize_t row, i, repeats = 0
    for row in range(n_rows):
        for i in range(starts[row], starts[row + 1]):
            repeats += marks[columns[i]] == last_mark - row
            marks[columns[i]] = last_mark - row
    return repeats != 0


cdef void merge_repeats(
    int64_t* columns, real* entries, Py_ssize_t* starts, Py_ssize_t n_rows, Py_ssize_t* positions
) noexcept nogil:
    """Add up each row's entries that share a column, in place, and update `starts`.

    `positions` is scratch with an item for each column, and need not be cleared.
    """
    cdef Py_ssize_t row, i, position, start = 0, kept = 0
    for row in range(n_rows):
        for i in range(start, starts[row + 1]):
            position = positions[columns[i]]  # one that an earlier row left fails this test
            if starts[row] <= position < kept and columns[position] == columns[i]:
                entries[position] += entries[i]
            else:
                positions[columns[i]] = kept
                columns[kept], entries[kept] = columns[i], entries[i]
                kept += 1
        start, starts[row + 1] = starts[row + 1], kept


cdef inline Py_ssize_t keep_slotted(
    const index* indices, const real* values, Py_ssize_t count, Py_ssize_t limit,
    const int32_t* slots, int64_t* columns, real* entries,
) noexcept nogil:
    """Copy the entries whose column has a slot other than 0, with that slot as their column.

    Returns how many were kept, or -1 if an index is outside [0, limit).
    """
    cdef Py_ssize_t i, column, kept = 0
    for i in strided(0, count, CACHE_LINE // sizeof(real)):
        prefetch(indices + i + 256)
        prefetch(values + i + 256)
    for i in range(count):
        column = indices[i]
        if <size_t>column >= <size_t>limit:
            return -1
        column = slots[column]
        columns[kept], entries[kept] = column, values[i]
        kept += column != 0
    return kept
