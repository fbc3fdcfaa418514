# Distances between sparse rows, by ‖x‖² + ‖y‖² - 2 x·y, and directly where that cancels.
#
# The columns that many of the run's rows use are multiplied as dense ones. Each of the others has
# postings: a list of the rows that use it, with their values.
#
# Needs rows/indices, rows/memory, rows/tiles, silhouettes/pairs.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t

import numpy as np

cdef enum:
    COMMON = 8  # a column is dense if more than one row in so many uses it


cdef struct Posting:
    Py_ssize_t row
    real value


cdef struct Term:
    # One of the run's columns. Its line among the dense ones, or else -1 and its postings.
    Py_ssize_t line, start, count
    real value  # 0, except during a direct distance


@cython.final
@cython.internal
cdef class SparsePairs(Pairs):
    cdef cnp.ndarray slot_array
    cdef int32_t* slots  # each column's term. The first term stands for all that the run has not.
    cdef Term* terms
    cdef Posting* postings
    cdef Buffer term_buffer, posting_buffer, lines, norms, tile, tile_norms, dots
    cdef const Py_ssize_t* held
    cdef Py_ssize_t n_held, n_lines, padded

    def __init__(self, values, cnp.ndarray run not None):
        Pairs.__init__(self, values, run)
        cdef Py_ssize_t row, n_postings, n_entries = 0
        for row in range(self.size):
            row = self.run[row]
            n_entries += index_at(self.X.indptr, row + 1) - index_at(self.X.indptr, row)
        self.slot_array, self.padded = np.zeros(self.d, np.int32), round_up(self.size, ROWS)
        self.term_buffer = new_buffer((min(n_entries, self.d) + 1) * sizeof(Term) // sizeof(real))
        self.slots = <int32_t*>cnp.PyArray_DATA(self.slot_array)
        self.terms = <Term*>self.term_buffer.data
        with nogil:
            n_postings = self.list_terms()
        self.posting_buffer = new_buffer(n_postings * sizeof(Posting) // sizeof(real))
        self.postings = <Posting*>self.posting_buffer.data
        self.lines, self.norms = new_zeros(self.padded * self.n_lines), new_zeros(self.padded)
        self.tile, self.tile_norms = new_buffer(self.n_lines * ROWS), new_zeros(ROWS)
        self.dots = new_zeros(ROWS * (self.padded + LANES))
        with nogil:
            self.post_rows()

    cdef Py_ssize_t list_terms(self) noexcept nogil:
        """Returns the number of postings."""
        cdef Py_ssize_t row, i, n_postings = 0
        cdef int32_t n_terms = 1
        cdef int32_t* slot
        cdef Term* term
        self.terms[0] = Term(-1, 0, 0, 0)
        for row in range(self.size):
            for i in range(self.X.read_entries(self.run[row], True)):
                slot = self.slots + self.X.columns[i]
                if not slot[0]:
                    slot[0], self.terms[n_terms], n_terms = n_terms, Term(-1, 0, 0, 0), n_terms + 1
                self.terms[slot[0]].count += 1
        for i in range(n_terms):
            term = self.terms + i
            if term.count * COMMON > self.padded:
                term.line, self.n_lines = self.n_lines, self.n_lines + 1
            else:
                term.start, n_postings = n_postings, n_postings + term.count
            term.count = 0
        return n_postings

    cdef void post_rows(self) noexcept nogil:
        cdef Py_ssize_t row, i
        cdef Term* term
        cdef real value
        cdef real* norms = self.norms.data
        for row in range(self.size):
            for i in range(self.X.read_entries(self.run[row], True)):
                term, value = self.term(i), self.X.entries.data[i]
                norms[row] += value * value
                if term.line >= 0:
                    self.lines.data[row * self.n_lines + term.line] = value
                else:
                    self.postings[term.start + term.count] = Posting(row, value)
                    term.count += 1

    cdef inline Term* term(self, Py_ssize_t entry) noexcept nogil:
        """For one of the entries that were read last."""
        return self.terms + self.slots[self.X.columns[entry]]

    cdef void hold(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t lane, i, j, size
        cdef const Term* term
        cdef const Posting* postings
        cdef real* dots
        cdef real value, norm
        self.held, self.n_held = rows, count
        clear(self.tile.data, self.n_lines * ROWS)
        for lane in range(count):
            dots, norm = self.dots.data + lane * (self.padded + LANES), 0
            clear(dots, self.padded)
            size = self.X.read_entries(rows[lane], True)
            for i in range(size):  # apart from the branches below, so that the misses overlap
                prefetch(self.postings + self.term(i).start)
            for i in range(size):
                term, value = self.term(i), self.X.entries.data[i]
                norm, postings = norm + value * value, self.postings + term.start
                if term.line >= 0:
                    self.tile.data[term.line * ROWS + lane] = value
                for j in range(term.count):
                    dots[postings[j].row] += value * postings[j].value
            self.tile_norms.data[lane] = norm

    cdef void write_distances(self, Py_ssize_t first, real* out) noexcept nogil:
        cdef Vec sums[GROUP * UNROLL]
        cdef Py_ssize_t at, width = self.n_lines
        cdef const real* lines = self.lines.data + first * width
        transpose_tile(self.dots.data + first, self.padded + LANES, out)
        for at in strided(0, ROWS, GROUP):
            load_sums(sums, out + at * ROWS, GROUP)
            add_products(sums, self.tile.data, width, lines + at * width, width, 1, GROUP)
            store_sums(out + at * ROWS, sums, GROUP)
        for at in range(min(<Py_ssize_t>ROWS, self.size - first)):
            self.from_dots(first + at, out + at * ROWS)

    cdef inline void from_dots(self, Py_ssize_t row, real* out) noexcept nogil:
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

    cdef real distance(self, Py_ssize_t own, Py_ssize_t other) noexcept nogil:
        """From one of the run's rows: over the other's columns, and then over the rest."""
        cdef real delta, total = 0
        cdef Py_ssize_t i
        for i in range(self.X.read_entries(own, True)):
            self.term(i).value = self.X.entries.data[i]
        for i in range(self.X.read_entries(other, True)):
            delta, self.term(i).value = self.term(i).value - self.X.entries.data[i], 0
            total += delta * delta
        for i in range(self.X.read_entries(own, True)):
            delta, self.term(i).value = self.term(i).value, 0
            total += delta * delta
        return sqrt(total)
