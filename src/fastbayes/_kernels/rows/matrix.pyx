# The one reader of users' values: dense or CSR, of any dtype and strides. It notes faults as
# it reads, so validation costs no pass of its own.
#
# Needs rows/copying, rows/faults, rows/indices, rows/memory.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

import numpy as np

cdef enum:
    PANEL = 96  # columns that are read at a time, where columns are independent
    LINES_AHEAD = 32  # `columns` may be read so far past a sparse row, to fetch a table's lines
    FAR_AHEAD = 8192  # bytes
    WIDEST_FETCHED = 1024  # columns, of which three tiles stay in a core's own cache
    SHORT_ROWS = 2048  # entries that are read at a time, where sparse rows are short

at_compile_time(PANEL % LANES == 0)  # panels are whole vectors

cdef enum Storage:
    CONVERTED, FLOAT64, INT64, INT32, FLOAT32, FLOAT16, INT8, UINT8  # float32 holds the last four

cdef struct Fetch:
    # Column j fetches `start + j * step`.
    const char* start
    Py_ssize_t step

cdef Storage NATIVE = FLOAT32 if IS_FLOAT32 else FLOAT64


cdef bint is_readable(cnp.ndarray array) noexcept:
    """Dense rows of the usual types may start at any byte, as they do after a network transfer."""
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    return cnp.PyArray_ISBEHAVED_RO(array) or (
        cnp.PyArray_NDIM(array) == 2
        and cnp.PyArray_ISNOTSWAPPED(array)
        and (size == 8 or cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT32)
        and cnp.PyArray_STRIDE(array, 0) % size == cnp.PyArray_STRIDE(array, 1) % size == 0
    )


cdef Storage storage_of(cnp.ndarray array) noexcept:
    cdef int item_type = cnp.PyArray_TYPE(array)
    if not is_readable(array):
        return CONVERTED
    if item_type == cnp.NPY_FLOAT32:
        return FLOAT32
    if item_type == cnp.NPY_FLOAT64:
        return FLOAT64
    if item_type == cnp.NPY_FLOAT16:
        return FLOAT16
    if item_type == cnp.NPY_INT8:
        return INT8
    if item_type == cnp.NPY_UINT8 or item_type == cnp.NPY_BOOL:
        return UINT8
    if cnp.PyArray_ISSIGNED(array) and cnp.PyArray_ITEMSIZE(array) >= 4:
        return INT64 if cnp.PyArray_ITEMSIZE(array) == 8 else INT32
    return CONVERTED


@cython.final
cdef class Matrix(Faults):
    """One call's view of a block of rows. It is not shared between threads."""

    cdef cnp.ndarray array, indices, indptr, factor_array, listed_array
    cdef const double* factors  # if dense rows have them, each is multiplied as it is read
    cdef const Py_ssize_t* listed  # see new_listed_matrix
    cdef Storage storage
    cdef bint sparse, may_repeat  # a column within a row
    cdef bint may_be_negative  # a value that was read so far
    cdef Py_ssize_t n_rows, n_columns, row_stride, column_stride
    # The sparse entries that were read last.
    cdef Buffer entries
    cdef Py_ssize_t room  # for so many
    cdef int64_t* columns
    cdef Py_ssize_t* marks  # one for each column, to find repeats
    cdef Py_ssize_t n_marked

    def __dealloc__(self):
        free(self.columns)
        free(self.marks)

    cdef int hold(self, cnp.ndarray array, int ndim) except -1:
        if array is None or cnp.PyArray_NDIM(array) != ndim:
            raise ValueError(f"Expected an array with {ndim} dimensions.")
        self.array = array if storage_of(array) != CONVERTED else array.astype(np.float64)
        self.storage = storage_of(self.array)
        cdef Py_ssize_t item_size = cnp.PyArray_ITEMSIZE(self.array)
        self.row_stride = cnp.PyArray_STRIDE(self.array, 0) // item_size
        self.column_stride = cnp.PyArray_STRIDE(self.array, ndim - 1) // item_size
        return 0

    cdef int hold_sparse(self, X) except -1:
        self.sparse, self.may_repeat = True, getattr(X, "may_repeat", True)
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
        self.room = longest = max(longest, min(SHORT_ROWS, index_at(self.indptr, self.n_rows)))
        self.entries = new_buffer(2 * round_up(longest, LANES))
        self.columns = <int64_t*>calloc(longest + LINES_AHEAD, sizeof(int64_t))
        if self.columns == NULL:
            raise MemoryError()
        return 0

    cdef bint copy(
        self, Py_ssize_t start, Rectangle shape, real* target, Py_ssize_t stride
    ) noexcept nogil:
        cdef const void* items = cnp.PyArray_DATA(self.array)
        cdef Vec probe
        if self.storage == FLOAT32:
            probe = copy_rectangle(<const float*>items + start, shape, target, stride)
        elif self.storage == FLOAT64:
            probe = copy_rectangle(<const double*>items + start, shape, target, stride)
        elif self.storage == FLOAT16:
            probe = copy_rectangle(<const half*>items + start, shape, target, stride)
        elif self.storage == INT8:
            probe = copy_rectangle(<const int8_t*>items + start, shape, target, stride)
        elif self.storage == INT64:
            probe = copy_rectangle(<const int64_t*>items + start, shape, target, stride)
        elif self.storage == INT32:
            probe = copy_rectangle(<const int32_t*>items + start, shape, target, stride)
        else:
            probe = copy_rectangle(<const uint8_t*>items + start, shape, target, stride)
            self.clip_booleans(shape, target, stride)
        if self.is_finite(probe):
            return True
        self.note_missing(shape, target, stride)
        return False

    cdef inline bint is_finite(self, Vec probe) noexcept nogil:
        self.may_be_negative |= any_sign(probe)
        return not any_lane(is_nan(probe))

    cdef inline void copy_line(
        self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t step, Py_ssize_t ahead, real* target
    ) noexcept nogil:
        """For a short line of the usual kinds, choosing a way to copy would cost more than it."""
        cdef const void* items = cnp.PyArray_DATA(self.array)
        cdef Rectangle shape = Rectangle(1, count, 0, step, ahead)
        cdef bint is_done = False
        if step == 1 and self.storage == FLOAT64:
            is_done = self.is_finite(copy_lines(<const double*>items + start, shape, target, 0))
        elif step == 1 and self.storage == FLOAT32:
            is_done = self.is_finite(copy_lines(<const float*>items + start, shape, target, 0))
        if not is_done:
            self.copy(start, shape, target, 0)

    cdef void clip_booleans(self, Rectangle shape, real* lines, Py_ssize_t stride) noexcept nogil:
        """Any byte but 0 is true. Pillow's is 255."""
        cdef Py_ssize_t line, item
        for line in range(shape.n_lines if cnp.PyArray_TYPE(self.array) == cnp.NPY_BOOL else 0):
            for item in strided(line * stride, line * stride + shape.n_items, LANES):
                store(lines + item, minimum(load(lines + item), splat(1)))

    cdef void note_missing(
        self, Rectangle shape, const real* lines, Py_ssize_t stride
    ) noexcept nogil:
        cdef Vec values, largest = splat(0)
        cdef Py_ssize_t line, item
        for line in range(shape.n_lines):
            for item in strided(0, shape.n_items, LANES):
                values = load(lines + line * stride + item)
                largest = maximum(maximum(values, splat(0) - values), largest)
        self.faults |= UNBOUNDED if any_lane(is_nan(largest * splat(0))) else MISSING

    cdef bint read_tile(
        self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column, Py_ssize_t width, real* tile
    ) noexcept nogil:
        """Rows in lanes: `width` columns of ROWS values each. True if all are finite."""
        if count < ROWS:
            clear(tile, width * ROWS)
        elif self.n_columns == self.row_stride == 1 and self.storage == NATIVE and not self.factors:
            # A single column is a tile as it lies, and finding a way to copy it would cost more.
            if self.is_finite(copy_column(<const real*>cnp.PyArray_DATA(self.array) + first, tile)):
                return True
        cdef Py_ssize_t ahead = ROWS * self.row_stride
        if self.n_columns > max(width, <Py_ssize_t>WIDEST_FETCHED):
            ahead = width * self.column_stride
        cdef bint finite = self.copy(
            first * self.row_stride + column * self.column_stride,
            Rectangle(width, count, self.column_stride, self.row_stride, ahead),
            tile,
            ROWS,
        )
        if self.factors:
            scale_tile(tile, width, self.factors + first, count)
        return finite

    cdef bint copy_rows(
        self, Py_ssize_t first, Py_ssize_t column, Rectangle shape, real* target
    ) noexcept nogil:
        cdef Py_ssize_t i, j, stride = round_up(shape.n_items, LANES)
        cdef bint finite = self.copy(
            first * self.row_stride + column * self.column_stride, shape, target, stride
        )
        cdef Vec factor
        for i in range(shape.n_lines if self.factors else 0):
            factor = splat(<real>self.factors[first + i])
            for j in strided(i * stride, (i + 1) * stride, LANES):
                store(target + j, load(target + j) * factor)
        return finite

    cdef bint read_span(
        self, Py_ssize_t row, Py_ssize_t column, Py_ssize_t width, real* target
    ) noexcept nogil:
        """Part of one row, padded to whole vectors. True if all of it is finite."""
        return self.copy_rows(row, column, Rectangle(1, width, 0, self.column_stride, 0), target)

    cdef void read_row(self, Py_ssize_t row, Py_ssize_t next_row, real* target) noexcept nogil:
        """One row, padded to whole vectors, while the next one to be read is fetched."""
        if self.listed:
            row, next_row = self.listed[row], self.listed[min(next_row, self.n_rows - 1)]
        cdef Py_ssize_t ahead = (next_row - row) * self.row_stride
        cdef Py_ssize_t d = self.n_columns
        if self.factors:
            self.copy_rows(row, 0, Rectangle(1, d, 0, self.column_stride, ahead), target)
        else:
            self.copy_line(row * self.row_stride, d, self.column_stride, ahead, target)

    cdef inline const char* address(self, Py_ssize_t row) noexcept nogil:
        row = self.listed[row] if self.listed else row
        return <const char*>cnp.PyArray_DATA(self.array) + row * cnp.PyArray_STRIDE(self.array, 0)

    cdef inline Py_ssize_t stream_ahead(self) noexcept nogil:
        """How many items ahead to fetch, when dense rows are read in order."""
        cdef Py_ssize_t d = self.n_columns, items = FAR_AHEAD // cnp.PyArray_ITEMSIZE(self.array)
        return items if self.row_stride == d else (items + d - 1) // d * self.row_stride

    cdef inline Fetch upcoming(
        self, Py_ssize_t first, Py_ssize_t column, Py_ssize_t turn
    ) noexcept nogil:
        """What a pass over a tile's columns is to fetch of the tile after the next.

        Reading a tile fetches the next, but all at once, and then memory would rest during the
        arithmetic. So each of the first few passes takes one cache line for each column.
        """
        cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(self.array)
        cdef Py_ssize_t step = size * (self.column_stride if self.row_stride == 1 else ROWS)
        if turn * CACHE_LINE >= ROWS * size or self.n_columns > WIDEST_FETCHED:
            return Fetch(<const char*>&self.faults, 0)
        return Fetch(self.address(first + 2 * ROWS) + column * step + turn * CACHE_LINE, step)

    cdef inline void fetch_rows(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        """Start on the first few cache lines of dense rows that are to be read soon."""
        # A masked load waits even for the cache line of lanes that it leaves out.
        cdef Py_ssize_t i, j, width = round_up(self.n_columns, LANES)
        cdef Py_ssize_t size = min(width * cnp.PyArray_ITEMSIZE(self.array), 256)
        for i in range(count if self.column_stride == 1 else 0):
            for j in strided(0, size - 1, CACHE_LINE):
                prefetch(self.address(rows[i]) + j)
            prefetch(self.address(rows[i]) + size - 1)

    cdef void gather_tile(
        self, const Py_ssize_t* rows, Py_ssize_t count, real* tile
    ) noexcept nogil:
        """A tile of all columns, from the listed rows."""
        cdef const void* items = cnp.PyArray_DATA(self.array)
        cdef Py_ssize_t d = self.n_columns, i
        cdef Py_ssize_t starts[ROWS]
        cdef Vec probe
        for i in range(ROWS):
            starts[i] = rows[min(i, count - 1)] * self.row_stride
        if self.storage == FLOAT32:
            probe = gather_rows(<const float*>items, starts, d, self.column_stride, tile)
        elif self.storage == FLOAT64:
            probe = gather_rows(<const double*>items, starts, d, self.column_stride, tile)
        elif self.storage == FLOAT16:
            probe = gather_rows(<const half*>items, starts, d, self.column_stride, tile)
        elif self.storage == INT8:
            probe = gather_rows(<const int8_t*>items, starts, d, self.column_stride, tile)
        elif self.storage == INT64:
            probe = gather_rows(<const int64_t*>items, starts, d, self.column_stride, tile)
        elif self.storage == INT32:
            probe = gather_rows(<const int32_t*>items, starts, d, self.column_stride, tile)
        else:
            probe = gather_rows(<const uint8_t*>items, starts, d, self.column_stride, tile)
            self.clip_booleans(Rectangle(d, ROWS, 0, 0, 0), tile, ROWS)
        if not self.is_finite(probe):
            self.note_missing(Rectangle(d, ROWS, 0, 0, 0), tile, ROWS)
        cdef double factors[ROWS]
        if self.factors:
            for i in range(count):
                factors[i] = self.factors[rows[i]]
            scale_tile(tile, d, factors, count)

    cdef bint read_strip(self, Py_ssize_t first, Py_ssize_t count, real* strip) noexcept nogil:
        """Columns in lanes: `count` rows, each padded to whole vectors. True if all is finite."""
        cdef Py_ssize_t ahead = count * self.row_stride
        return self.copy_rows(
            first, 0, Rectangle(count, self.n_columns, self.row_stride, self.column_stride, ahead),
            strip,
        )

    cdef Py_ssize_t read_entries(self, Py_ssize_t row, bint distinct) noexcept nogil:
        """Read a sparse row into `columns` and `entries`, and return how many there are.

        With `distinct`, entries that share a column are added up, as SciPy defines them.
        """
        cdef Py_ssize_t starts[2]
        self.read_run(row, 1, row + 3, distinct, starts)
        return starts[1]

    cdef inline Py_ssize_t read_run(
        self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t later, bint distinct,
        Py_ssize_t* starts,
    ) noexcept nogil:
        """The same for as many of `count` rows as there is room for, while as much is fetched from
        a later row on, unless that is -1. Returns how many. `starts` gets the place of each, and
        of their end."""
        cdef Py_ssize_t i, start = index_at(self.indptr, first)
        starts[0] = 0
        for i in range(count):
            starts[i + 1] = index_at(self.indptr, first + i + 1) - start
            if starts[i + 1] > self.room:
                count = i
                break
        later = first if later < 0 else min(max(later, first + count), self.n_rows)
        if not self.read_stored(start, starts[count], index_at(self.indptr, later) - start):
            memset(starts, 0, (count + 1) * sizeof(Py_ssize_t))
        if distinct and self.may_repeat and not is_ascending(self.columns, starts, count):
            self.add_up_duplicates(starts, count)
        return count

    cdef inline void fetch_stored(self, Py_ssize_t at) noexcept nogil:
        prefetch(cnp.PyArray_BYTES(self.indices) + at * cnp.PyArray_STRIDE(self.indices, 0))
        prefetch(cnp.PyArray_BYTES(self.array) + at * cnp.PyArray_STRIDE(self.array, 0))

    cdef bint read_stored(
        self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t ahead
    ) noexcept nogil:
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

    cdef Py_ssize_t read_slotted(self, Py_ssize_t row, const int32_t* slots) noexcept nogil:
        """The same for the entries that `keep_slotted` keeps, of rows that were read before."""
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

    cdef void add_up_duplicates(self, Py_ssize_t* starts, Py_ssize_t count) noexcept nogil:
        """In the rows that were just read, which close up."""
        if self.marks == NULL:
            self.marks = <Py_ssize_t*>calloc(self.n_columns, sizeof(Py_ssize_t))
        if self.marks == NULL:
            self.faults |= NO_MEMORY
            return
        # Each row's mark is new, and is no position, so that none is ever cleared.
        self.n_marked += count
        if has_repeats(self.columns, starts, count, self.marks, self.room + self.n_marked):
            merge_repeats(self.columns, self.entries.data, starts, count, self.marks)


cdef Matrix new_matrix(X, Py_ssize_t n_columns, bint takes_sparse):
    cdef Matrix matrix = Matrix.__new__(Matrix)
    if not cnp.PyArray_Check(X) and hasattr(X, "factors"):
        X, matrix.factor_array = X.values, X.factors
    if cnp.PyArray_Check(X):
        matrix.hold(X, 2)
        matrix.n_rows, matrix.n_columns = cnp.PyArray_DIM(X, 0), cnp.PyArray_DIM(X, 1)
        matrix.factors = weights_of(matrix.factor_array, matrix.n_rows)
    elif takes_sparse:
        matrix.hold_sparse(X)
    else:
        raise TypeError("This kernel needs a dense array.")
    if matrix.n_columns != n_columns or n_columns < 1:
        raise ValueError(f"Expected {n_columns} columns, got {matrix.n_columns}.")
    return matrix


cdef Matrix new_listed_matrix(X, Py_ssize_t n_columns, bint takes_sparse):
    """X may also be some `listed` ones of dense `rows`. Only read_row reads those."""
    if not hasattr(X, "listed"):
        return new_matrix(X, n_columns, takes_sparse)
    cdef Matrix matrix = new_matrix(X.rows, n_columns, False)
    cdef Py_ssize_t i, size = len(X.listed)
    matrix.listed_array = X.listed
    matrix.listed = <const Py_ssize_t*>items_of(matrix.listed_array, cnp.NPY_INTP, size)
    for i in range(size):
        if not 0 <= matrix.listed[i] < matrix.n_rows:
            raise ValueError("A listed row is out of range.")
    matrix.n_rows = size
    return matrix


cdef inline bint reads_by_row(Matrix X) noexcept nogil:
    """Whether one row can be read without touching its neighbours."""
    return X.listed != NULL or X.column_stride == 1


cdef inline Py_ssize_t strip_height(Matrix X) noexcept nogil:
    """As many rows as stay in the first-level cache, in whole squares for the transposer."""
    return max(1, min(X.n_rows, round_up(1 + 1024 // round_up(X.n_columns, LANES), LANES)))
