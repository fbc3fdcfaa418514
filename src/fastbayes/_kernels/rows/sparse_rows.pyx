# Read the rows of a CSR matrix into small buffers, and check their column indices on the way.
#
# This is the middle layer of the reader that rows/matrix.pyx completes. Its methods are inline or
# final, so that Cython calls them directly.
#
# Needs rows/faults, rows/indices, rows/memory, rows/storage.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

cdef enum:
    # How many entries ahead a kernel prefetches a parameter table's rows. `columns` is padded by
    # as many. It is a heuristic: far enough to hide the wait for memory.
    ENTRIES_AHEAD = 32
    # The entries that the buffers hold even if all rows are short, so that many such rows can be
    # read at once. It is a heuristic: larger buffers would need more cache.
    MIN_CAPACITY = 2048


cdef class SparseRowReader(StoredValues):
    """Reads sparse rows into `columns` and `entries`, which the next read overwrites."""

    cdef bint sparse  # if this is false, the fields below are unused
    cdef bint may_repeat  # whether a row may name a column twice
    cdef cnp.ndarray indices, indptr
    cdef Buffer entries  # the values that were read last
    cdef int64_t* columns  # the columns of those values
    cdef Py_ssize_t capacity  # the most entries that can be read at once
    cdef Py_ssize_t* marks  # one for each column, to find repeats
    cdef Py_ssize_t n_marked  # the rows that have been searched for repeats

    def __dealloc__(self):
        free(self.columns)
        free(self.marks)

    @cython.final
    cdef int hold_sparse(self, X) except -1:
        """Keep the arrays of a CSR matrix, check its index pointer, and allocate the buffers."""
        self.sparse = True
        self.may_repeat = getattr(X, "may_repeat", True)
        self.n_rows, self.n_columns = X.shape
        self.indices, self.indptr = index_array(X.indices), index_array(X.indptr)
        self.hold(X.data, 1)
        cdef const void* starts = cnp.PyArray_DATA(self.indptr)
        cdef Py_ssize_t longest = -1
        if cnp.PyArray_SIZE(self.indptr) == self.n_rows + 1 > 0:
            if is_int32(self.indptr):
                longest = longest_row(<const int32_t*>starts, self.n_rows)
            else:
                longest = longest_row(<const int64_t*>starts, self.n_rows)
        n_stored = min(cnp.PyArray_SIZE(self.indices), cnp.PyArray_SIZE(self.array))
        if longest < 0 or index_at(self.indptr, self.n_rows) > n_stored:
            raise ValueError("The sparse matrix X has an index pointer that is out of range.")
        longest = max(longest, min(MIN_CAPACITY, index_at(self.indptr, self.n_rows)))
        self.capacity = longest
        self.entries = new_buffer(2 * round_up(longest, LANES))
        self.columns = <int64_t*>calloc(longest + ENTRIES_AHEAD, sizeof(int64_t))
        if self.columns == NULL:
            raise MemoryError()
        return 0

    @cython.final
    cdef Py_ssize_t read_entries(self, Py_ssize_t row, bint distinct) noexcept nogil:
        """Read a sparse row into `columns` and `entries`, and return its number of entries.

        With `distinct`, entries that share a column are added up, as SciPy defines them.
        """
        cdef Py_ssize_t starts[2]
        self.read_run(row, 1, row + 3, distinct, starts)
        return starts[1]

    cdef inline Py_ssize_t read_run(
        self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t later, bint distinct,
        Py_ssize_t* starts,
    ) noexcept nogil:
        """Read up to `count` consecutive sparse rows, and return how many fitted the buffers.

        The entries of the i-th row are those from `starts[i]` up to `starts[i + 1]`. As many
        entries are prefetched from row `later` on, unless that is -1. `distinct` is as in
        `read_entries`. If a column index is out of range, all the rows come out empty.
        """
        cdef Py_ssize_t i, start = index_at(self.indptr, first)
        starts[0] = 0
        for i in range(count):
            starts[i + 1] = index_at(self.indptr, first + i + 1) - start
            if starts[i + 1] > self.capacity:
                count = i
                break
        later = first if later < 0 else min(max(later, first + count), self.n_rows)
        if not self.read_stored(start, starts[count], index_at(self.indptr, later) - start):
            memset(starts, 0, (count + 1) * sizeof(Py_ssize_t))
        if distinct and self.may_repeat and not is_ascending(self.columns, starts, count):
            self.add_up_duplicates(starts, count)
        return count

    cdef inline void fetch_stored(self, Py_ssize_t entry) noexcept nogil:
        """Prefetch the column index and the value of one stored entry."""
        prefetch(cnp.PyArray_BYTES(self.indices) + entry * cnp.PyArray_STRIDE(self.indices, 0))
        prefetch(cnp.PyArray_BYTES(self.array) + entry * cnp.PyArray_STRIDE(self.array, 0))

    @cython.final
    cdef bint read_stored(
        self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t ahead
    ) noexcept nogil:
        """Copy `count` entries from entry `start` on. Returns whether their columns are valid."""
        cdef const void* indices = cnp.PyArray_DATA(self.indices)
        cdef bint valid
        if is_int32(self.indices):
            valid = copy_indices(
                <const int32_t*>indices + start, count, ahead, self.n_columns, self.columns
            )
        else:
            valid = copy_indices(
                <const int64_t*>indices + start, count, ahead, self.n_columns, self.columns
            )
        if not valid:
            self.faults |= BAD_INDEX
        self.copy_line(start * self.row_stride, count, self.row_stride, ahead, self.entries.data)
        return valid

    @cython.final
    cdef Py_ssize_t read_slotted(self, Py_ssize_t row, const int32_t* slots) noexcept nogil:
        """Read the entries of a sparse row that `keep_slotted` keeps, and return their number.

        The values may go unchecked, so the row must have been read in full before.
        """
        cdef Py_ssize_t start = index_at(self.indptr, row)
        cdef Py_ssize_t count = index_at(self.indptr, row + 1) - start
        cdef const void* indices = cnp.PyArray_DATA(self.indices)
        cdef const real* values = <const real*>cnp.PyArray_DATA(self.array) + start
        cdef real* copied = self.entries.data + round_up(count, LANES)
        if self.storage != NATIVE or self.row_stride != 1:
            values = copied
            self.copy_line(start * self.row_stride, count, self.row_stride, count, copied)
        if is_int32(self.indices):
            count = keep_slotted(
                <const int32_t*>indices + start, values, count, self.n_columns, slots,
                self.columns, self.entries.data,
            )
        else:
            count = keep_slotted(
                <const int64_t*>indices + start, values, count, self.n_columns, slots,
                self.columns, self.entries.data,
            )
        self.faults |= BAD_INDEX if count < 0 else 0
        return max(count, 0)

    @cython.final
    cdef void add_up_duplicates(self, Py_ssize_t* starts, Py_ssize_t count) noexcept nogil:
        """Merge the entries that share a column in the rows just read, and update `starts`."""
        if self.marks == NULL:
            self.marks = <Py_ssize_t*>calloc(self.n_columns, sizeof(Py_ssize_t))
        if self.marks == NULL:
            self.faults |= NO_MEMORY
            return
        # Each row gets a new mark, which is above any position that `merge_repeats` leaves. So
        # `marks` never needs to be cleared.
        self.n_marked += count
        if has_repeats(self.columns, starts, count, self.marks, self.capacity + self.n_marked):
            merge_repeats(self.columns, self.entries.data, starts, count, self.marks)
