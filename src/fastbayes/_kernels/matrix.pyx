# The one reader of users' values: dense or CSR, of any dtype and strides. It notes faults as
# it reads, so validation costs no pass of its own.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free

import numpy as np

from fastbayes._kernels.errors import GapError

cdef enum Fault:
    GAP = 1
    UNBOUNDED = 2
    NEGATIVE = 4
    FRACTION = 8
    BAD_INDEX = 16
    TOO_LARGE = 32
    NO_MEMORY = 64

cdef enum:
    PANEL = 96  # columns that are read at a time, where columns are independent

cdef enum Storage:
    CONVERTED, FLOAT32, FLOAT64, INT64, INT32, UINT8

ctypedef fused index:
    int32_t
    int64_t

FAULT_MESSAGES = {
    BAD_INDEX: "The sparse matrix X has a column index that is out of range.",
    UNBOUNDED: "Input X contains infinity.",
    GAP: "Input X contains NaN, and this model does not take missing values.",
    NEGATIVE: "Negative values in data: X must hold counts or codes, which are at least 0.",
    FRACTION: (
        "Input X contains fractions, but category codes are whole numbers. "
        "Use MixedNB for numeric columns, or for categories that are not codes."
    ),
    TOO_LARGE: "Input X has values so large that their squares overflow. Rescale it.",
}


cdef Storage storage_of(cnp.ndarray array) noexcept:
    cdef int item_type = cnp.PyArray_TYPE(array)
    if not cnp.PyArray_ISBEHAVED_RO(array):
        return CONVERTED
    if item_type == cnp.NPY_FLOAT32:
        return FLOAT32
    if SINGLE:
        return CONVERTED
    if item_type == cnp.NPY_FLOAT64:
        return FLOAT64
    if item_type == cnp.NPY_UINT8 or item_type == cnp.NPY_BOOL:
        return UINT8
    if cnp.PyArray_ISSIGNED(array) and cnp.PyArray_ITEMSIZE(array) >= 4:
        return INT64 if cnp.PyArray_ITEMSIZE(array) == 8 else INT32
    return CONVERTED


cdef cnp.ndarray index_array(indices):
    cdef cnp.ndarray array = np.ascontiguousarray(indices)
    if cnp.PyArray_TYPE(array) == cnp.NPY_INT32 and cnp.PyArray_ISCARRAY_RO(array):
        return array
    return np.require(array, np.int64, "CA")


cdef inline int64_t index_at(cnp.ndarray indices, Py_ssize_t i) noexcept nogil:
    if cnp.PyArray_TYPE(indices) == cnp.NPY_INT32:
        return (<const int32_t*>cnp.PyArray_DATA(indices))[i]
    return (<const int64_t*>cnp.PyArray_DATA(indices))[i]


cdef inline bint copy_indices(
    const index* source, Py_ssize_t count, Py_ssize_t limit, int64_t* target
) noexcept nogil:
    # Some sign bit is set just when an index is outside [0, limit).
    cdef Py_ssize_t i, signs = 0
    for i in range(count):
        target[i] = source[i]
        signs |= target[i] | <Py_ssize_t>(<size_t>limit - 1 - <size_t>target[i])
    return signs >= 0


@cython.final
cdef class Matrix:
    """One call's view of a block of rows. It is not shared between threads."""

    cdef cnp.ndarray array, indices, indptr
    cdef Storage storage
    cdef bint sparse
    cdef int faults
    cdef Py_ssize_t n_rows, n_columns, row_stride, column_stride
    # The row that read_entries read last.
    cdef Buffer entries
    cdef int64_t* columns
    cdef Py_ssize_t* position_of_column

    def __dealloc__(self):
        free(self.columns)
        free(self.position_of_column)

    cdef int hold(self, cnp.ndarray array, int ndim) except -1:
        if array is None or cnp.PyArray_NDIM(array) != ndim:
            raise ValueError(f"Expected an array with {ndim} dimensions.")
        self.array = array if storage_of(array) != CONVERTED else array.astype(dtype)
        self.storage = storage_of(self.array)
        cdef Py_ssize_t item_size = cnp.PyArray_ITEMSIZE(self.array)
        self.row_stride = cnp.PyArray_STRIDE(self.array, 0) // item_size
        self.column_stride = cnp.PyArray_STRIDE(self.array, ndim - 1) // item_size
        return 0

    cdef int hold_sparse(self, X) except -1:
        self.sparse = True
        self.n_rows, self.n_columns = X.shape
        self.indices, self.indptr = index_array(X.indices), index_array(X.indptr)
        self.hold(X.data, 1)
        cdef Py_ssize_t i, longest = 0
        cdef int64_t end = 0
        cdef bint valid = cnp.PyArray_SIZE(self.indptr) == self.n_rows + 1 > 0
        for i in range(self.n_rows + 1 if valid else 0):
            valid &= index_at(self.indptr, i) >= end
            longest = max(longest, index_at(self.indptr, i) - end if i and valid else 0)
            end = index_at(self.indptr, i)
        if not valid or end > min(cnp.PyArray_SIZE(self.indices), cnp.PyArray_SIZE(self.array)):
            raise ValueError("The sparse matrix X has an index pointer that is out of range.")
        self.entries = new_buffer(longest)
        self.columns = <int64_t*>calloc(longest + 1, sizeof(int64_t))
        if self.columns == NULL:
            raise MemoryError()
        return 0

    cdef int check(self, int tolerated) except -1:
        """Raise the first fault that was noted and is not tolerated."""
        if self.faults & NO_MEMORY:
            raise MemoryError()
        if self.faults & ~tolerated:
            for fault, message in FAULT_MESSAGES.items():
                if self.faults & ~tolerated & fault:
                    raise (GapError if fault == GAP else ValueError)(message)
        return 0

    cdef bint copy(
        self, Py_ssize_t start, Rectangle shape, real* target, Py_ssize_t stride
    ) noexcept nogil:
        cdef const void* items = cnp.PyArray_DATA(self.array)
        cdef bint finite
        if SINGLE or self.storage == FLOAT32:
            finite = copy_rectangle(<const float*>items + start, shape, target, stride)
        elif self.storage == FLOAT64:
            finite = copy_rectangle(<const double*>items + start, shape, target, stride)
        elif self.storage == INT64:
            finite = copy_rectangle(<const int64_t*>items + start, shape, target, stride)
        elif self.storage == INT32:
            finite = copy_rectangle(<const int32_t*>items + start, shape, target, stride)
        else:
            finite = copy_rectangle(<const uint8_t*>items + start, shape, target, stride)
        if not finite:
            self.note_gaps(shape, target, stride)
        return finite

    cdef void note_gaps(
        self, Rectangle shape, const real* lines, Py_ssize_t stride
    ) noexcept nogil:
        cdef Vec values, largest = splat(0)
        cdef Py_ssize_t line, item
        for line in range(shape.n_lines):
            for item in steps(0, shape.n_items, LANES):
                values = load(lines + line * stride + item)
                largest = maximum(maximum(values, splat(0) - values), largest)
        self.faults |= UNBOUNDED if any_lane(is_nan(largest * splat(0))) else GAP

    cdef bint read_tile(
        self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column, Py_ssize_t width, real* tile
    ) noexcept nogil:
        """Rows in lanes: `width` columns of ROWS values each. True if all are finite."""
        if count < ROWS:
            clear(tile, width * ROWS)
        return self.copy(
            first * self.row_stride + column * self.column_stride,
            Rectangle(width, count, self.column_stride, self.row_stride, ROWS * self.row_stride),
            tile,
            ROWS,
        )

    cdef bint read_span(
        self, Py_ssize_t row, Py_ssize_t column, Py_ssize_t width, real* target
    ) noexcept nogil:
        """Part of one row, padded to whole vectors. True if all of it is finite."""
        cdef Py_ssize_t start = row * self.row_stride + column * self.column_stride
        return self.copy(start, Rectangle(1, width, 0, self.column_stride, 0), target, 0)

    cdef void read_row(self, Py_ssize_t row, Py_ssize_t next_row, real* target) noexcept nogil:
        """One row, padded to whole vectors, while the next one to be read is fetched."""
        cdef Py_ssize_t ahead = (next_row - row) * self.row_stride
        cdef Rectangle shape = Rectangle(1, self.n_columns, 0, self.column_stride, ahead)
        self.copy(row * self.row_stride, shape, target, 0)

    cdef void gather_tile(
        self, const Py_ssize_t* rows, Py_ssize_t count, real* tile
    ) noexcept nogil:
        """A tile of all columns, from the listed rows."""
        cdef const void* items = cnp.PyArray_DATA(self.array)
        cdef Py_ssize_t d = self.n_columns, i
        cdef Py_ssize_t starts[ROWS]
        cdef bint finite
        for i in range(ROWS):
            starts[i] = rows[min(i, count - 1)] * self.row_stride
        if SINGLE or self.storage == FLOAT32:
            finite = gather_rows(<const float*>items, starts, d, self.column_stride, tile)
        elif self.storage == FLOAT64:
            finite = gather_rows(<const double*>items, starts, d, self.column_stride, tile)
        elif self.storage == INT64:
            finite = gather_rows(<const int64_t*>items, starts, d, self.column_stride, tile)
        elif self.storage == INT32:
            finite = gather_rows(<const int32_t*>items, starts, d, self.column_stride, tile)
        else:
            finite = gather_rows(<const uint8_t*>items, starts, d, self.column_stride, tile)
        if not finite:
            self.note_gaps(Rectangle(d, ROWS, 0, 0, 0), tile, ROWS)

    cdef bint read_strip(self, Py_ssize_t first, Py_ssize_t count, real* strip) noexcept nogil:
        """Columns in lanes: `count` rows, each padded to whole vectors. True if all is finite."""
        cdef Py_ssize_t ahead = count * self.row_stride
        return self.copy(
            first * self.row_stride,
            Rectangle(count, self.n_columns, self.row_stride, self.column_stride, ahead),
            strip,
            round_up(self.n_columns, LANES),
        )

    cdef Py_ssize_t read_entries(self, Py_ssize_t row, bint distinct) noexcept nogil:
        """Read a sparse row into `columns` and `entries`, and return how many there are.

        With `distinct`, entries that share a column are added up, as SciPy defines them.
        """
        cdef Py_ssize_t start = index_at(self.indptr, row)
        cdef Py_ssize_t count = index_at(self.indptr, row + 1) - start
        cdef const void* indices = cnp.PyArray_DATA(self.indices)
        cdef bint valid
        if cnp.PyArray_TYPE(self.indices) == cnp.NPY_INT32:
            valid = copy_indices(
                <const int32_t*>indices + start, count, self.n_columns, self.columns
            )
        else:
            valid = copy_indices(
                <const int64_t*>indices + start, count, self.n_columns, self.columns
            )
        if not valid:
            self.faults |= BAD_INDEX
            return 0
        cdef Rectangle shape = Rectangle(1, count, 0, self.row_stride, count)
        self.copy(start * self.row_stride, shape, self.entries.data, 0)
        return self.add_up_duplicates(count) if distinct else count

    cdef Py_ssize_t add_up_duplicates(self, Py_ssize_t count) noexcept nogil:
        cdef int64_t* columns = self.columns
        cdef real* entries = self.entries.data
        cdef Py_ssize_t i, position, descents = 0, kept = 0
        for i in range(1, count):
            descents += columns[i] <= columns[i - 1]
        if not descents:
            return count
        if self.position_of_column == NULL:
            self.position_of_column = <Py_ssize_t*>calloc(self.n_columns, sizeof(Py_ssize_t))
        if self.position_of_column == NULL:
            self.faults |= NO_MEMORY
            return 0
        for i in range(count):
            # A position left by an earlier row fails this test, so none is ever cleared.
            position = self.position_of_column[columns[i]]
            if (position < kept) & (columns[position] == columns[i]):
                entries[position] += entries[i]
            else:
                self.position_of_column[columns[i]] = kept
                columns[kept], entries[kept] = columns[i], entries[i]
                kept += 1
        return kept


cdef Matrix new_matrix(X, Py_ssize_t n_columns, bint takes_sparse):
    cdef Matrix matrix = Matrix.__new__(Matrix)
    if cnp.PyArray_Check(X):
        matrix.hold(X, 2)
        matrix.n_rows, matrix.n_columns = cnp.PyArray_DIM(X, 0), cnp.PyArray_DIM(X, 1)
    elif takes_sparse:
        matrix.hold_sparse(X)
    else:
        raise TypeError("This kernel needs a dense array.")
    if matrix.n_columns != n_columns or n_columns < 1:
        raise ValueError(f"Expected {n_columns} columns, got {matrix.n_columns}.")
    return matrix


cdef inline Py_ssize_t strip_height(Matrix X) noexcept nogil:
    """As many rows as stay in the first-level cache, in whole squares for the transposer."""
    return max(1, min(X.n_rows, round_up(1 + 1024 // round_up(X.n_columns, LANES), LANES)))
