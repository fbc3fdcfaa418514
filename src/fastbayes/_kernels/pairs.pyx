# Euclidean distances between a run of rows and one tile after another. The tile is in lanes.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

import numpy as np

# ‖x‖² + ‖y‖² - 2 x·y has lost too many digits if it is under this share of ‖x‖² + ‖y‖².
cdef real CANCELLED = 1e-1 if SINGLE else 1e-4


cdef class Pairs:
    cdef Matrix X
    cdef cnp.ndarray listed
    cdef const Py_ssize_t* run
    cdef Py_ssize_t size, d

    def __init__(self, values, cnp.ndarray run not None):
        self.X, self.listed, self.size = new_matrix(values, values.shape[1], True), run, len(run)
        self.run, self.d = <Py_ssize_t*>items_of(run, cnp.NPY_INTP, self.size), self.X.n_columns

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        """Take some rows as the tile."""

    cdef void write_distances(self, Py_ssize_t first, real* out) noexcept nogil:
        """ROWS values for each of ROWS rows of the run. Its last row fills in for missing ones."""


@cython.final
@cython.internal
cdef class DensePairs(Pairs):
    """Wide rows go by products about the run's first row, and directly where those cancel."""

    cdef Buffer lines, tile, centred_lines, centred_tile, norms
    cdef Centres origin

    def __init__(self, values, cnp.ndarray run not None):
        Pairs.__init__(self, values, run)
        cdef Py_ssize_t i, j, d = self.d, last = self.size - 1, padded = round_up(self.size, ROWS)
        self.lines, self.centred_lines = new_buffer(padded * d), new_buffer(padded * d)
        self.tile, self.centred_tile = new_buffer(d * ROWS), new_buffer((d + 1) * ROWS)
        self.origin, self.norms = Centres(values[run[:1]]), new_buffer(padded)
        cdef real* lines = self.lines.data
        with nogil:
            for i in range(padded):
                self.X.read_row(self.run[min(i, last)], self.run[min(i + 1, last)], lines + i * d)
                self.norms.data[i] = squared_distance(lines + i * d, lines, d)
                for j in range(d):
                    self.centred_lines.data[i * d + j] = 2 * (lines[j] - lines[i * d + j])

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        self.X.gather_tile(rows, count, self.tile.data)
        if self.d > 2 * DIRECT_WIDTH:
            self.origin.centre(self.tile.data, self.centred_tile.data)

    cdef void write_distances(self, Py_ssize_t first, real* out) noexcept nogil:
        cdef Vec sums[GROUP * UNROLL]
        cdef Py_ssize_t row, d = self.d
        cdef int i
        for row in steps(first, first + ROWS, GROUP):
            if d <= 2 * DIRECT_WIDTH or not self.by_products(row, out):
                fill_sums(sums, splat(0), GROUP)
                subtract_squares(
                    sums, self.tile.data, d, self.lines.data + row * d, d, GROUP, UNROLL
                )
                for i in range(GROUP * UNROLL):
                    store(out + i * LANES, square_root(splat(0) - sums[i]))
            out += GROUP * ROWS

    cdef inline bint by_products(self, Py_ssize_t row, real* out) noexcept nogil:
        """For GROUP rows. Returns whether nothing cancelled."""
        cdef Vec sums[GROUP * UNROLL]
        cdef Vec norms, least = splat(INFINITE)
        cdef const real* tile = self.centred_tile.data
        cdef Py_ssize_t d = self.d
        cdef int i
        fill_sums(sums, splat(0), GROUP)
        add_products(sums, tile, d, self.centred_lines.data + row * d, d, 1, GROUP)
        for i in range(GROUP * UNROLL):
            norms = load(tile + d * ROWS + i % UNROLL * LANES)
            norms = norms + splat(self.norms.data[row + i // UNROLL])
            least = minimum(mul_sub(norms, splat(CANCELLED), sums[i] + norms), least)
            store(out + i * LANES, square_root(sums[i] + norms))
        return not any_lane(less(least, splat(0)))


@cython.final
@cython.internal
cdef class SparsePairs(Pairs):
    """By ‖x‖² + ‖y‖² - 2 x·y, and directly where that cancels.

    The run's columns are numbered afresh, as slots. The tile has a line for each slot that it uses.
    """

    cdef cnp.ndarray starts, slots, slot_of_column, line_of_slot
    cdef Buffer entries, norms, tile, tile_norms
    cdef Py_ssize_t held[ROWS]
    cdef Py_ssize_t n_held, n_lines

    def __init__(self, values, cnp.ndarray run not None):
        Pairs.__init__(self, values, run)
        cdef Py_ssize_t row, i, size, n_entries = 0
        cdef int32_t n_slots = 1  # the first takes the columns that the run has not
        for row in range(self.size):
            row = self.run[row]
            n_entries += index_at(self.X.indptr, row + 1) - index_at(self.X.indptr, row)
        self.starts, self.slots = np.zeros(self.size + 1, np.intp), np.empty(n_entries, np.int32)
        self.slot_of_column = np.zeros(self.d, np.int32)
        self.entries, self.norms = new_buffer(n_entries), new_zeros(self.size)
        cdef Py_ssize_t* starts = <Py_ssize_t*>cnp.PyArray_DATA(self.starts)
        cdef int32_t* slots = <int32_t*>cnp.PyArray_DATA(self.slots)
        cdef int32_t* slot_of = <int32_t*>cnp.PyArray_DATA(self.slot_of_column)
        cdef real* norms = self.norms.data
        with nogil:
            for row in range(self.size):
                size = self.X.read_entries(self.run[row], True)
                for i in range(size):
                    if not slot_of[self.X.columns[i]]:
                        slot_of[self.X.columns[i]], n_slots = n_slots, n_slots + 1
                    slots[starts[row] + i] = slot_of[self.X.columns[i]]
                    self.entries.data[starts[row] + i] = self.X.entries.data[i]
                    norms[row] += self.X.entries.data[i] * self.X.entries.data[i]
                starts[row + 1] = starts[row] + size
        self.tile, self.tile_norms = new_zeros(n_slots * ROWS), new_zeros(ROWS)
        self.line_of_slot = np.zeros(n_slots, np.int32)

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        cdef const int32_t* slot_of = <int32_t*>cnp.PyArray_DATA(self.slot_of_column)
        cdef int32_t* line_of = <int32_t*>cnp.PyArray_DATA(self.line_of_slot)
        cdef real* norms = self.tile_norms.data
        cdef Py_ssize_t lane, i, slot
        memset(line_of, 0, cnp.PyArray_NBYTES(self.line_of_slot))
        clear(self.tile.data, self.n_lines * ROWS)
        clear(norms, ROWS)
        self.n_held, self.n_lines = count, 1
        for lane in range(count):
            self.held[lane] = rows[lane]
            for i in range(self.X.read_entries(rows[lane], True)):
                norms[lane] += self.X.entries.data[i] * self.X.entries.data[i]
                slot = slot_of[self.X.columns[i]]
                if slot and not line_of[slot]:
                    line_of[slot], self.n_lines = self.n_lines, self.n_lines + 1
                self.tile.data[line_of[slot] * ROWS + lane] = self.X.entries.data[i]
        clear(self.tile.data, ROWS)

    cdef void write_distances(self, Py_ssize_t first, real* out) noexcept nogil:
        cdef const Py_ssize_t* starts = <Py_ssize_t*>cnp.PyArray_DATA(self.starts)
        cdef Py_ssize_t at, row, i, size
        cdef Vec norms, squares
        cdef uint64_t doubtful
        for at in range(ROWS):
            row, doubtful = min(first + at, self.size - 1), 0
            clear(out, ROWS)
            size = keep_slotted(
                <int32_t*>cnp.PyArray_DATA(self.slots) + starts[row],
                self.entries.data + starts[row], starts[row + 1] - starts[row], self.d + 1,
                <int32_t*>cnp.PyArray_DATA(self.line_of_slot), self.X.columns, self.X.entries.data,
            )
            add_line_vectors(
                out, self.tile.data, ROWS, self.X.columns, self.X.entries.data, size, UNROLL
            )
            for i in steps(0, ROWS, LANES):
                norms = load(self.tile_norms.data + i) + splat(self.norms.data[row])
                squares = mul_sub(splat(2), load(out + i), norms)
                doubtful |= lane_bits(less(squares, norms * splat(CANCELLED))) << i
                store(out + i, square_root(squares))
            while doubtful:
                i = lowest_bit(doubtful)
                doubtful &= doubtful - 1
                out[i] = self.distance(row, i) if i < self.n_held else 0
            out += ROWS

    cdef real distance(self, Py_ssize_t row, Py_ssize_t lane) noexcept nogil:
        """Over the columns of the run's row, and then the others of the tile's."""
        cdef const Py_ssize_t* starts = <Py_ssize_t*>cnp.PyArray_DATA(self.starts)
        cdef const int32_t* slots = <int32_t*>cnp.PyArray_DATA(self.slots)
        cdef const int32_t* slot_of = <int32_t*>cnp.PyArray_DATA(self.slot_of_column)
        cdef const int32_t* line_of = <int32_t*>cnp.PyArray_DATA(self.line_of_slot)
        cdef real* cell
        cdef real gap, total = 0
        cdef Py_ssize_t i, line
        for i in range(starts[row], starts[row + 1]):
            cell = self.tile.data + line_of[slots[i]] * ROWS + lane
            gap = self.entries.data[i] - cell[0]
            total, cell[0] = total + gap * gap, 0  # so that the next loop passes over it
        for i in range(self.X.read_entries(self.held[lane], True)):
            line, gap = line_of[slot_of[self.X.columns[i]]], self.X.entries.data[i]
            cell = self.tile.data + line * ROWS + lane
            total += gap * gap if line == 0 or cell[0] else 0
            cell[0] = gap if line else 0
        return sqrt(total)
