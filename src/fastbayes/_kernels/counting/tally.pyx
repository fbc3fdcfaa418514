# The sufficient statistics of rows whose labels are known, for naive Bayes and k-means.
#
# Each method adds to tables that the caller makes with `new_padded_table`. They have a row for
# each label from `lowest` on, whose index is called the label's slot. Rows with other labels are
# skipped, so threads can share a large table by label. Columns go in lanes.
#
# Needs counting/by_label, counting/readings, lloyd/means, rows/faults, rows/indices, rows/matrix.
# Needs rows/memory, rows/tiles, searches/nearest.

cimport cython
cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int32_t

import numpy as np

cdef enum:
    # How many covered sparse rows ahead to prefetch. It is a heuristic, to hide memory's latency.
    ROWS_AHEAD = 4


def new_padded_table(Py_ssize_t n_lines, Py_ssize_t n_columns):
    """Return a table of zeros, `n_columns` wide and then padded to whole cache lines."""
    cdef Py_ssize_t stride = round_up(n_columns, LINE)
    cdef Buffer zeros = new_zeros(n_lines * stride)
    cdef Py_ssize_t start = zeros.data - <real*>cnp.PyArray_DATA(zeros.owner)
    return zeros.owner[start:start + n_lines * stride].reshape(n_lines, stride)


@cython.final
cdef class Tally:
    """Sums a block of weighted rows by label, for the labels [lowest, lowest + n_labels)."""

    cdef Matrix X
    cdef Buffer strip
    cdef object owners  # the arrays behind the pointers, which this keeps alive
    cdef const int32_t* labels
    cdef const double* weights
    cdef Py_ssize_t lowest, n_labels
    cdef Py_ssize_t stride  # of the tables
    cdef Py_ssize_t width, height  # of the strip
    cdef Py_ssize_t run  # the dense rows that are summed at a time
    cdef Storage in_place  # the type of dense rows that are summed with no copy, or CONVERTED
    cdef Py_ssize_t strip_start  # the first row in the strip, while rows are moved
    cdef bint is_crowded  # whether so many rows move that whole strips are read

    def __init__(
        self, values, cnp.ndarray labels not None, cnp.ndarray weights,
        Py_ssize_t lowest, Py_ssize_t n_labels,
    ):
        self.X = new_matrix(values, values.shape[1], True)
        self.owners = labels, weights
        self.labels = <const int32_t*>items_of(labels, cnp.NPY_INT32, self.X.n_rows)
        self.weights = weights_of(weights, self.X.n_rows)
        self.lowest, self.n_labels = lowest, n_labels
        self.stride = round_up(self.X.n_columns, LINE)
        self.width, self.height = round_up(self.X.n_columns, LANES), strip_height(self.X)
        self.strip = new_buffer(0 if self.X.sparse else self.height * self.width)
        is_plain = self.X.column_stride == 1 and not self.X.factors
        is_plain = is_plain and self.X.storage in (FLOAT64, FLOAT32, INT64)
        self.in_place = self.X.storage if is_plain else CONVERTED
        self.run = self.height * (16 if is_plain else 1)

    cdef double* table(self, cnp.ndarray table, Py_ssize_t stride) except NULL:
        return table_of(table, self.n_labels * stride)

    cdef inline Py_ssize_t slot_of(self, int32_t label) noexcept nogil:
        """Return a label's slot in the tables, or -1 if this call does not cover it."""
        return label - self.lowest if <size_t>(label - self.lowest) < <size_t>self.n_labels else -1

    cdef inline double weight_of(self, Py_ssize_t row) noexcept nogil:
        return self.weights[row] if self.weights else 1

    cdef inline void add_dense(self, double* sums, const real* x, double weight) noexcept nogil:
        cdef Py_ssize_t j
        for j in strided(0, self.width, LANES):
            store(sums + j, mul_add(splat(weight), load(x + j), load(sums + j)))

    cdef inline void add_sparse(
        self, double* sums, Py_ssize_t start, Py_ssize_t size, double weight
    ) noexcept nogil:
        """Add weight · x to `sums`, for `size` of the entries that X read last."""
        cdef const int64_t* columns = self.X.columns + start
        cdef const real* entries = self.X.entries.data + start
        cdef Py_ssize_t i
        for i in range(size):
            sums[columns[i]] += weight * entries[i]

    cdef inline LabelledRows dense_rows(self, Py_ssize_t first, bint in_place) noexcept nogil:
        """Describe the rows from `first` on: a run in X if `in_place`, and otherwise a strip."""
        cdef Py_ssize_t row_stride = self.X.row_stride if in_place else self.width
        cdef Py_ssize_t count = min(self.run if in_place else self.height, self.X.n_rows - first)
        cdef const double* weights = NULL
        if self.weights:
            weights = self.weights + first
        return LabelledRows(
            self.labels + first, weights, count, self.X.n_columns, row_stride,
            self.X.stream_ahead() if in_place else 0, self.lowest, self.n_labels, self.stride,
        )

    def add_counts(self, cnp.ndarray sums, threshold=None, bint missing=False):
        """Add weight · x to sums[label], and return whether any value was missing.

        x is interpreted as in `Linear`. With `missing`, it is instead 1 where a value is missing.
        """
        cdef double* table = self.table(sums, self.stride)
        cdef Reading reading = COUNTS if threshold is None else PRESENCE
        if missing:
            reading = MISSING_VALUES
        cdef real limit = threshold or 0
        with nogil:
            if self.X.sparse:
                self.sparse_counts(table, reading, limit)
            else:
                self.dense_counts(table, reading, threshold_for(self.X, limit))
        self.X.check(MISSING)
        return self.X.faults & MISSING != 0

    cdef void dense_counts(self, double* table, Reading reading, Vec limit) noexcept nogil:
        """Do the work of `add_counts` for dense rows."""
        cdef Py_ssize_t first
        cdef LabelledRows rows
        cdef const void* x
        cdef bint is_valid
        for first in strided(0, self.X.n_rows, self.run):
            rows, x = self.dense_rows(first, self.in_place != CONVERTED), self.X.address(first)
            if self.in_place == FLOAT64:
                is_valid = add_row_counts(<const double*>x, rows, table, reading, limit)
            elif self.in_place == FLOAT32:
                is_valid = add_row_counts(<const float*>x, rows, table, reading, limit)
            elif self.in_place == INT64:
                is_valid = add_row_counts(<const int64_t*>x, rows, table, reading, limit)
            else:
                self.X.read_strip(first, rows.count, self.strip.data)
                is_valid = add_row_counts(<double*>self.strip.data, rows, table, reading, limit)
            if not is_valid:
                self.record_faults(first, first + rows.count, reading)

    cdef void record_faults(
        self, Py_ssize_t start, Py_ssize_t stop, Reading reading
    ) noexcept nogil:
        """Record which faults the rows [start, stop) have, once a probe has shown some."""
        cdef Py_ssize_t first, count
        for first in strided(start, stop, self.height):
            count = min(self.height, stop - first)
            if self.in_place != CONVERTED:
                self.X.read_strip(first, count, self.strip.data)
            note_negatives(self.X, self.strip.data, count * self.width * (reading == COUNTS))

    cdef void sparse_counts(self, double* table, Reading reading, real limit) noexcept nogil:
        """Do the work of `add_counts` for sparse rows, reading covered neighbours together."""
        cdef Py_ssize_t starts[ROWS + 1]
        cdef Py_ssize_t _, i, count, size, n = self.X.n_rows
        cdef Py_ssize_t first = self.next_covered(0), later = first
        cdef bint are_apart, distinct = reading != COUNTS
        cdef double* sums
        for _ in range(ROWS_AHEAD):
            later = self.next_covered(later + 1)
        while first < n:
            count = 1
            while count < min(<Py_ssize_t>ROWS, n - first) and self.covers(first + count):
                count += 1
            are_apart = later - first > ROWS_AHEAD
            count = self.X.read_run(first, count, -1 if are_apart else later, distinct, starts)
            reinterpret(self.X, self.X.entries.data, starts[count], reading, limit)
            for i in range(count):
                sums = table + self.slot_of(self.labels[first + i]) * self.stride
                size = starts[i + 1] - starts[i]
                if are_apart:
                    self.add_and_fetch(sums, starts[i], size, self.weight_of(first + i), later)
                else:
                    self.add_sparse(sums, starts[i], size, self.weight_of(first + i))
                later = self.next_covered(later + 1)
            first = self.next_covered(first + count)

    cdef inline void add_and_fetch(
        self, double* sums, Py_ssize_t start, Py_ssize_t size, double weight, Py_ssize_t later
    ) noexcept nogil:
        """Do `add_sparse`, and prefetch row `later` meanwhile, since scattered rows load slowly."""
        cdef Py_ssize_t i, fetched = index_at(self.X.indptr, later), whole = size // LINE * LINE
        for i in strided(0, whole, LINE):
            self.X.fetch_stored(fetched + i)
            self.add_sparse(sums, start + i, LINE, weight)
        self.X.fetch_stored(fetched + whole)
        self.X.fetch_stored(fetched + size)
        self.add_sparse(sums, start + whole, size - whole, weight)

    cdef inline bint covers(self, Py_ssize_t row) noexcept nogil:
        return self.slot_of(self.labels[row]) >= 0

    cdef inline Py_ssize_t next_covered(self, Py_ssize_t row) noexcept nogil:
        """Return the first covered row from `row` on, or the number of rows."""
        while row < self.X.n_rows and not self.covers(row):
            row += 1
        return min(row, self.X.n_rows)

    def move_rows(self, cnp.ndarray previous not None, cnp.ndarray sums, cnp.ndarray flows):
        """Move each row whose label changed from its previous label's sums to its new one's.

        `flows` has a Flow for each slot. A previous label of -1 means that the row had none.
        """
        cdef const int32_t* before = <const int32_t*>items_of(
            previous, cnp.NPY_INT32, self.X.n_rows
        )
        cdef double* table = self.table(sums, self.stride)
        cdef Flow* flow = flows_of(flows, self.n_labels)
        cdef Py_ssize_t listed[2 * ROWS]  # one batch is fetched while the other is moved
        cdef Py_ssize_t row, first = -64, count = 0, n_next = 1, n = self.X.n_rows
        cdef uint64_t moved = 0  # a bit for each row from `first` on that is yet to be listed
        with nogil:
            self.strip_start = -self.height
            while count or n_next:
                n_next = 0
                while n_next < ROWS and (moved or first + 64 < n):
                    if not moved:
                        first += 64
                        moved = moved_bits(self.labels + first, before + first, n - first)
                        continue
                    row = listed[ROWS + n_next] = first + lowest_bit(moved)
                    moved &= moved - 1
                    n_next += self.weight_of(row) != 0 and (
                        self.covers(row) or self.slot_of(before[row]) >= 0
                    )
                self.move_batch(listed, count, n_next, before, table, flow)
                memcpy(listed, &listed[ROWS], n_next * sizeof(Py_ssize_t))
                count = n_next
        self.X.check(0)

    cdef void move_batch(
        self, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t n_next, const int32_t* before,
        double* table, Flow* flows,
    ) noexcept nogil:
        """Move `count` listed rows, and prefetch the `n_next` listed from rows[ROWS] on."""
        cdef Py_ssize_t i, j, row, slot, side, size = 0, d = self.X.n_columns
        cdef bint is_narrow = d <= DIRECT_WIDTH and not self.X.sparse
        cdef real tile[DIRECT_WIDTH * ROWS]
        cdef const real* x = NULL
        cdef double weight, length = 0
        self.is_crowded = count and rows[count - 1] - rows[0] < 3 * count
        if is_narrow and count:
            self.X.gather_tile(rows, count, tile)
        for i in range(count):
            row = rows[i]
            self.X.fetch_rows(rows + ROWS + i, i < n_next and not self.X.sparse)
            if self.X.sparse:
                size = self.X.read_entries(row, False)
                length = absolute_sum(self.X.entries.data, size)
            elif is_narrow:
                length = 0
                for j in range(d):
                    length += fabs(tile[j * ROWS + i])
            else:
                x = self.read_row(row, rows[min(i + 1, count - 1)])
                length = absolute_sum(x, self.width)
            for side in range(2):  # side 0 adds the row to its new label, and 1 removes it
                slot = self.slot_of(before[row] if side else self.labels[row])
                if slot < 0:
                    continue
                weight = self.weight_of(row)
                note_move(flows + slot, side, weight, 1, weight * length)
                weight *= 1 - 2 * side
                if is_narrow:
                    for j in range(d):
                        table[slot * self.stride + j] += weight * tile[j * ROWS + i]
                elif self.X.sparse:
                    self.add_sparse(table + slot * self.stride, 0, size, weight)
                else:
                    self.add_dense(table + slot * self.stride, x, weight)

    cdef inline const real* read_row(self, Py_ssize_t row, Py_ssize_t following) noexcept nogil:
        """Return a dense row in the strip. If columns are strided, neighbours may come with it."""
        cdef bint is_in_strip = row < self.strip_start + self.height
        if self.X.column_stride == 1 or not (is_in_strip or self.is_crowded):
            self.X.read_row(row, following, self.strip.data)
            return self.strip.data
        if not is_in_strip:  # its neighbours share its cache lines
            self.strip_start = row
            self.X.read_strip(row, min(self.height, self.X.n_rows - row), self.strip.data)
        return self.strip.data + (row - self.strip_start) * self.width

    def add_moments(
        self, cnp.ndarray weight, cnp.ndarray mean, cnp.ndarray squares, bint skip_missing
    ):
        """Fill three zeroed tables with each label's weight, mean and Σ w (x - mean)² by column."""
        cdef MomentTables cells = MomentTables(
            self.table(weight, self.stride),
            self.table(mean, self.stride),
            self.table(squares, self.stride),
        )
        cdef cnp.ndarray totals = np.zeros(self.n_labels), stored
        if self.X.sparse:
            stored = np.zeros((self.n_labels, self.stride))
            with nogil:
                self.sparse_moments(
                    cells, <double*>cnp.PyArray_DATA(totals), <double*>cnp.PyArray_DATA(stored)
                )
        else:
            with nogil:
                self.dense_moments(cells, <double*>cnp.PyArray_DATA(totals))
        self.X.check(MISSING if skip_missing else 0)

    cdef void dense_moments(self, MomentTables cells, double* totals) noexcept nogil:
        """Sum as if no value were missing, and start again the slower way if one is."""
        cdef Py_ssize_t first, slot, cell, size = self.n_labels * self.stride
        cdef LabelledRows rows
        if self.complete_moments(cells, totals):
            for slot in range(self.n_labels):
                for cell in range(slot * self.stride, (slot + 1) * self.stride):
                    cells.weight[cell] = totals[slot]
            return
        clear(cells.mean, size)
        clear(cells.squares, size)
        for first in strided(0, self.X.n_rows, self.height):
            rows = self.dense_rows(first, False)
            self.X.read_strip(first, rows.count, self.strip.data)
            absorb_incomplete_rows(self.strip.data, rows, cells)

    cdef bint complete_moments(self, MomentTables cells, double* totals) noexcept nogil:
        """Sum rows that are assumed to be complete, and return False if a value is not finite.

        Such a value spoils a mean. The means are checked at growing intervals, and at the end.
        """
        cdef Py_ssize_t first, next_check = 0, size = self.n_labels * self.stride
        cdef LabelledRows rows
        cdef const void* x
        for first in strided(0, self.X.n_rows, self.run):
            rows, x = self.dense_rows(first, self.in_place != CONVERTED), self.X.address(first)
            if self.in_place == FLOAT64:
                absorb_complete_rows(<const double*>x, rows, cells, totals)
            elif self.in_place == FLOAT32:
                absorb_complete_rows(<const float*>x, rows, cells, totals)
            elif self.in_place == INT64:
                absorb_complete_rows(<const int64_t*>x, rows, cells, totals)
            else:
                self.X.read_strip(first, rows.count, self.strip.data)
                absorb_complete_rows(<double*>self.strip.data, rows, cells, totals)
            if first >= next_check or first + rows.count == self.X.n_rows:
                if absolute_sum(cells.mean, size) * 0 != 0:
                    return False
                next_check = 8 * (first + rows.count)
        return True

    cdef void sparse_moments(
        self, MomentTables cells, double* totals, double* stored
    ) noexcept nogil:
        """Sum the stored entries and then the zeros. `stored` gets each cell's stored weight."""
        cdef Py_ssize_t row, slot, i, cell, size
        cdef double weight, x
        for row in range(self.X.n_rows):
            slot, weight = self.slot_of(self.labels[row]), self.weight_of(row)
            if slot < 0:
                continue
            size = self.X.read_entries(row, True)
            totals[slot] += weight
            for i in range(size):
                x, cell = self.X.entries.data[i], slot * self.stride + self.X.columns[i]
                stored[cell] += weight
                if x == x:
                    absorb_one(cells, cell, x, weight)
        # The zeros join as one value with all their weight. Both weights were summed in the same
        # order, so in a column that every row stores, the difference is exactly 0.
        for slot in range(self.n_labels):
            for cell in range(slot * self.stride, (slot + 1) * self.stride):
                absorb_one(cells, cell, 0, totals[slot] - stored[cell])
