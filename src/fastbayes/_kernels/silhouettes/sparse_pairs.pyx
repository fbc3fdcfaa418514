# Distances between sparse rows, by ‖x‖² + ‖y‖² - 2 x·y, and directly where that cancels.
#
# The columns that many of the run's rows use are multiplied as dense ones. The others form an
# inverted index: each has "postings", a list of the run's rows that use it, with their values.
#
# Needs rows/indices, rows/memory, rows/tiles, silhouettes/pairs.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t

import numpy as np

cdef enum:
    # A column is treated as dense if more than one row in this many uses it. It is a heuristic:
    # dense products fill all lanes, but multiply zeros too.
    COMMON = 8


cdef struct Posting:
    Py_ssize_t row
    real value


cdef struct RunColumn:
    # One of the columns that the run's rows use.
    Py_ssize_t dense_index  # its position among the dense columns, or -1 if it has postings
    Py_ssize_t start, count  # its range of postings
    real value  # scratch for `distance`, and 0 at all other times


@cython.final
@cython.internal
cdef class SparsePairs(Pairs):
    """Distances between sparse rows, from a dense part and an inverted index of the run."""

    cdef cnp.ndarray slot_array  # owns the memory of `slots`
    cdef int32_t* slots  # each column's index in `run_columns`, or 0 if the run does not use it
    cdef RunColumn* run_columns
    cdef Posting* postings
    cdef Buffer column_buffer, posting_buffer  # own the memory of the last two
    cdef Buffer dense  # (padded, n_dense): the run's values in the dense columns
    cdef Buffer tile  # (n_dense, ROWS): the tile's values in the dense columns
    cdef Buffer norms, tile_norms  # the squared lengths of the run's rows, and of the tile's
    cdef Buffer dots  # (ROWS, padded + LANES): the products over the columns with postings
    cdef const Py_ssize_t* held  # the indices of the tile's rows
    cdef Py_ssize_t n_held, n_dense
    cdef Py_ssize_t padded  # the run's size, rounded up to whole tiles

    def __init__(self, values, cnp.ndarray run not None):
        Pairs.__init__(self, values, run)
        cdef Py_ssize_t row, n_postings, n_entries = 0
        for row in range(self.size):
            row = self.run[row]
            n_entries += index_at(self.X.indptr, row + 1) - index_at(self.X.indptr, row)
        self.slot_array = np.zeros(self.d, np.int32)
        self.padded = round_up(self.size, ROWS)
        cdef Py_ssize_t most_columns = min(n_entries, self.d) + 1
        self.column_buffer = new_buffer(most_columns * sizeof(RunColumn) // sizeof(real))
        self.slots = <int32_t*>cnp.PyArray_DATA(self.slot_array)
        self.run_columns = <RunColumn*>self.column_buffer.data
        with nogil:
            n_postings = self.list_columns()
        self.posting_buffer = new_buffer(n_postings * sizeof(Posting) // sizeof(real))
        self.postings = <Posting*>self.posting_buffer.data
        self.dense = new_zeros(self.padded * self.n_dense)
        self.norms = new_zeros(self.padded)
        self.tile = new_buffer(self.n_dense * ROWS)
        self.tile_norms = new_zeros(ROWS)
        self.dots = new_zeros(ROWS * (self.padded + LANES))
        with nogil:
            self.post_rows()

    cdef Py_ssize_t list_columns(self) noexcept nogil:
        """List the run's columns, choose the dense ones, and return the number of postings."""
        cdef Py_ssize_t row, i, n_postings = 0
        cdef int32_t n_columns_used = 1
        cdef int32_t* slot
        cdef RunColumn* column
        self.run_columns[0] = RunColumn(-1, 0, 0, 0)
        for row in range(self.size):
            for i in range(self.X.read_entries(self.run[row], True)):
                slot = self.slots + self.X.columns[i]
                if not slot[0]:
                    slot[0] = n_columns_used
                    self.run_columns[n_columns_used] = RunColumn(-1, 0, 0, 0)
                    n_columns_used += 1
                self.run_columns[slot[0]].count += 1
        for i in range(n_columns_used):
            column = self.run_columns + i
            if column.count * COMMON > self.padded:
                column.dense_index = self.n_dense
                self.n_dense += 1
            else:
                column.start = n_postings
                n_postings += column.count
            column.count = 0
        return n_postings

    cdef void post_rows(self) noexcept nogil:
        """Fill in the run's dense values, postings and squared lengths."""
        cdef Py_ssize_t row, i
        cdef RunColumn* column
        cdef real value
        cdef real* norms = self.norms.data
        for row in range(self.size):
            for i in range(self.X.read_entries(self.run[row], True)):
                column, value = self.column(i), self.X.entries.data[i]
                norms[row] += value * value
                if column.dense_index >= 0:
                    self.dense.data[row * self.n_dense + column.dense_index] = value
                else:
                    self.postings[column.start + column.count] = Posting(row, value)
                    column.count += 1

    cdef inline RunColumn* column(self, Py_ssize_t entry) noexcept nogil:
        """Return the RunColumn of one entry of the row that was read last."""
        return self.run_columns + self.slots[self.X.columns[entry]]

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        """Make the listed rows the tile, and sum their products over the columns with postings."""
        cdef Py_ssize_t lane, i, j, size
        cdef const RunColumn* column
        cdef const Posting* postings
        cdef real* dots
        cdef real value, norm
        self.held, self.n_held = rows, count
        clear(self.tile.data, self.n_dense * ROWS)
        for lane in range(count):
            dots = self.dots.data + lane * (self.padded + LANES)
            norm = 0
            clear(dots, self.padded)
            size = self.X.read_entries(rows[lane], True)
            for i in range(size):  # apart from the branches below, so that the misses overlap
                prefetch(self.postings + self.column(i).start)
            for i in range(size):
                column, value = self.column(i), self.X.entries.data[i]
                norm = norm + value * value
                postings = self.postings + column.start
                if column.dense_index >= 0:
                    self.tile.data[column.dense_index * ROWS + lane] = value
                for j in range(column.count):
                    dots[postings[j].row] += value * postings[j].value
            self.tile_norms.data[lane] = norm

    cdef void write_distances(self, Py_ssize_t first, real* out) noexcept nogil:
        """Add the dense columns' products to the others, and turn the sums into distances."""
        cdef Vec sums[GROUP * UNROLL]
        cdef Py_ssize_t row, width = self.n_dense
        cdef const real* dense = self.dense.data + first * width
        transpose_tile(self.dots.data + first, self.padded + LANES, out)
        for row in strided(0, ROWS, GROUP):
            load_sums(sums, out + row * ROWS, GROUP)
            add_products(sums, self.tile.data, width, dense + row * width, width, 1, GROUP)
            store_sums(out + row * ROWS, sums, GROUP)
        for row in range(min(<Py_ssize_t>ROWS, self.size - first)):
            self.from_dots(first + row, out + row * ROWS)

    cdef inline void from_dots(self, Py_ssize_t row, real* out) noexcept nogil:
        """Turn one row's dot products with the tile into distances, in place."""
        cdef Vec norms, squares
        cdef uint64_t doubtful = 0
        cdef Py_ssize_t i
        for i in strided(0, ROWS, LANES):
            norms = load(self.tile_norms.data + i) + splat(self.norms.data[row])
            squares = mul_sub(splat(2), load(out + i), norms)
            doubtful |= lane_bits(less(squares, norms * splat(CANCELLED))) << i
            store(out + i, square_root(squares))
        while doubtful:
            i = lowest_bit(doubtful)
            doubtful &= doubtful - 1
            out[i] = self.distance(self.run[row], self.held[i]) if i < self.n_held else 0

    cdef real distance(self, Py_ssize_t row, Py_ssize_t other) noexcept nogil:
        """Return √Σ (x - y)² between a row of the run and any other row.

        It scatters the first row's values, and sums over the other's columns and then over the
        rest.
        """
        cdef real delta, total = 0
        cdef Py_ssize_t i
        for i in range(self.X.read_entries(row, True)):
            self.column(i).value = self.X.entries.data[i]
        for i in range(self.X.read_entries(other, True)):
            delta = self.column(i).value - self.X.entries.data[i]
            self.column(i).value = 0
            total += delta * delta
        for i in range(self.X.read_entries(row, True)):
            delta = self.column(i).value
            self.column(i).value = 0
            total += delta * delta
        return sqrt(total)
