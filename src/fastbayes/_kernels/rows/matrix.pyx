# The one reader of users' values, which may be dense or CSR, and of any dtype and strides.
#
# `Matrix` copies a few rows at a time into a kernel's scratch, as reals. It records NaN, infinity
# and bad indices as it reads, so validation costs no pass of its own. Dense rows are read as:
#
# - a tile: up to ROWS rows, transposed, so that each lane has a row (see rows/tiles.pyx);
# - a strip: rows one after another, each padded to whole vectors, so that each lane has a column;
# - a single row, or a span of one.
#
# The methods for sparse rows are inherited from rows/sparse_rows.pyx.
#
# Needs rows/copying, rows/memory, rows/sparse_rows.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

cdef enum:
    # The columns in one tile, where a kernel can treat columns independently. It is a heuristic:
    # a wider panel has less overhead, but its tile needs more cache.
    PANEL = 96
    # How many bytes ahead to prefetch rows that are read in order. It is a heuristic too.
    FAR_AHEAD = 8192
    # The most columns for which whole tiles are prefetched. Three tiles of this width stay in a
    # core's own cache.
    WIDEST_FETCHED = 1024

at_compile_time(PANEL % LANES == 0)  # panels are whole vectors

cdef struct Fetch:
    # What a loop over columns prefetches: at column j, the address `start + j * step`.
    const char* start
    Py_ssize_t step


@cython.final
cdef class Matrix(SparseRowReader):
    """Reads a block of rows during one call to a kernel. Threads must not share it."""

    cdef const double* factors  # NULL, or a number by which to multiply each dense row
    cdef const Py_ssize_t* listed  # NULL, or the indices of selected rows: see new_listed_matrix
    cdef cnp.ndarray factor_array, listed_array  # these keep the two pointers valid

    cdef bint read_tile(
        self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column, Py_ssize_t width, real* tile
    ) noexcept nogil:
        """Read `width` columns of `count` rows as a tile, and return whether all are finite.

        The tile begins at row `first` and at `column`. Its rows past `count` are zeros.
        """
        if count < ROWS:
            clear(tile, width * ROWS)
        elif self.n_columns == self.row_stride == 1 and self.storage == NATIVE and not self.factors:
            # A single column is already laid out as a tile, so it skips the dispatch of `copy`.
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
        """Copy and scale rows, each padded to whole vectors. Returns whether all is finite."""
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
        """Read part of one row, padded to whole vectors, and return whether it is finite."""
        return self.copy_rows(row, column, Rectangle(1, width, 0, self.column_stride, 0), target)

    cdef void read_row(self, Py_ssize_t row, Py_ssize_t next_row, real* target) noexcept nogil:
        """Read one dense row, padded to whole vectors, and prefetch `next_row`."""
        if self.listed:
            row, next_row = self.listed[row], self.listed[min(next_row, self.n_rows - 1)]
        cdef Py_ssize_t ahead = (next_row - row) * self.row_stride
        cdef Py_ssize_t d = self.n_columns
        if self.factors:
            self.copy_rows(row, 0, Rectangle(1, d, 0, self.column_stride, ahead), target)
        else:
            self.copy_line(row * self.row_stride, d, self.column_stride, ahead, target)

    cdef inline const char* address(self, Py_ssize_t row) noexcept nogil:
        """Return the address at which a dense row is stored."""
        row = self.listed[row] if self.listed else row
        return <const char*>cnp.PyArray_DATA(self.array) + row * cnp.PyArray_STRIDE(self.array, 0)

    cdef inline Py_ssize_t stream_ahead(self) noexcept nogil:
        """Return how many items ahead to prefetch, when dense rows are read in order."""
        cdef Py_ssize_t d = self.n_columns, items = FAR_AHEAD // cnp.PyArray_ITEMSIZE(self.array)
        return items if self.row_stride == d else (items + d - 1) // d * self.row_stride

    cdef inline Fetch upcoming(
        self, Py_ssize_t first, Py_ssize_t column, Py_ssize_t turn
    ) noexcept nogil:
        """Return what one pass over a tile's columns should prefetch of the tile after next.

        Reading a tile prefetches the next one, but all at once, so memory would be idle during the
        arithmetic. Hence each of the first few passes, which `turn` numbers, prefetches one cache
        line for each column. Later passes get a harmless address that is in cache.
        """
        cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(self.array)
        cdef Py_ssize_t step = size * (self.column_stride if self.row_stride == 1 else ROWS)
        if turn * CACHE_LINE >= ROWS * size or self.n_columns > WIDEST_FETCHED:
            return Fetch(<const char*>&self.faults, 0)
        return Fetch(self.address(first + 2 * ROWS) + column * step + turn * CACHE_LINE, step)

    cdef inline void fetch_rows(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        """Prefetch the first 256 bytes of each of some dense rows that will be read soon."""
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
        """Read all columns of the `count` given rows as a tile. The last row fills spare lanes."""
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
        """Read `count` rows as a strip, and return whether all their values are finite."""
        cdef Py_ssize_t ahead = count * self.row_stride
        return self.copy_rows(
            first, 0, Rectangle(count, self.n_columns, self.row_stride, self.column_stride, ahead),
            strip,
        )


cdef Matrix new_matrix(X, Py_ssize_t n_columns, bint takes_sparse):
    """Return a reader of X, after checking that it has `n_columns` columns.

    X is a 2-D array; or an object with dense `values` and a scale for each row in `factors`; or, if
    `takes_sparse`, a CSR matrix.
    """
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
    """Return a reader as `new_matrix` does, where X may also be a selection of dense rows.

    A selection has the attributes `rows` and `listed`, which holds the indices of the chosen rows.
    Only `read_row`, `address` and `fetch_rows` follow those indices.
    """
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
    """Return whether one row can be read without touching its neighbours."""
    return X.listed != NULL or X.column_stride == 1


cdef inline Py_ssize_t strip_height(Matrix X) noexcept nogil:
    """Return how many rows a strip should have, to stay in the first-level cache.

    That is about 1,024 values, rounded up to whole squares for the transposition.
    """
    return max(1, min(X.n_rows, round_up(1 + 1024 // round_up(X.n_columns, LANES), LANES)))
