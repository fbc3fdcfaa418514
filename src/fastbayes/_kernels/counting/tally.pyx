# Statistics of rows whose labels are known. Columns go in lanes.
#
# Each kernel adds to tables that the caller gives, with a line for each label from `lowest` on.
# It passes over rows with other labels, so threads can share a large table by label.
# A line is padded to a multiple of LINE_MULTIPLE.
#
# Needs counting/linear, lloyd/means, rows/faults, rows/matrix, rows/memory, rows/tiles.
# Needs searches/nearest.

cimport cython
cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int32_t

import numpy as np

LINE_MULTIPLE = LINE


@cython.final
cdef class Tally:
    """A block of weighted, labelled rows, and the labels that this call is to cover."""

    cdef Matrix X
    cdef Buffer strip
    cdef object owners
    cdef const int32_t* labels
    cdef const double* weights
    cdef Py_ssize_t lowest, n_labels, stride, width, height
    cdef Py_ssize_t held  # the first row in the strip, while rows are moved
    cdef bint is_crowded  # whether so many of them move that whole strips are read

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

    cdef double* table(self, cnp.ndarray table, Py_ssize_t stride) except NULL:
        return table_of(table, self.n_labels * stride)

    cdef inline Py_ssize_t line_of(self, int32_t label) noexcept nogil:
        """A label's line in the tables, or -1 if another call covers it."""
        return label - self.lowest if <size_t>(label - self.lowest) < <size_t>self.n_labels else -1

    cdef inline double weight_of(self, Py_ssize_t row) noexcept nogil:
        return self.weights[row] if self.weights else 1

    cdef inline void add_dense(self, double* sums, const real* x, double weight) noexcept nogil:
        cdef Py_ssize_t j
        for j in strided(0, self.width, LANES):
            store(sums + j, mul_add(splat(weight), load(x + j), load(sums + j)))

    cdef inline void add_sparse(self, double* sums, Py_ssize_t size, double weight) noexcept nogil:
        cdef const int64_t* columns = self.X.columns
        cdef const real* entries = self.X.entries.data
        cdef Py_ssize_t i
        for i in range(size):
            sums[columns[i]] += weight * entries[i]

    def add_counts(self, cnp.ndarray sums, threshold=None, bint gaps=False):
        """sums[label] += weight · x, where x is read as Linear reads it, or marks the gaps.

        Returns whether there were gaps.
        """
        cdef double* table = self.table(sums, self.stride)
        cdef Reading reading = GAPS if gaps else COUNTS if threshold is None else PRESENCE
        cdef real limit = threshold or 0
        cdef Py_ssize_t first, count, row, line, size
        with nogil:
            for first in strided(0, self.X.n_rows, self.height):
                count = min(self.height, self.X.n_rows - first)
                if not self.X.sparse:
                    self.X.read_strip(first, count, self.strip.data)
                    reinterpret(self.X, self.strip.data, count * self.width, reading, limit)
                for row in range(first, first + count):
                    line = self.line_of(self.labels[row])
                    if line >= 0 and self.X.sparse:
                        size = self.X.read_entries(row, reading != COUNTS)
                        reinterpret(self.X, self.X.entries.data, size, reading, limit)
                        self.add_sparse(table + line * self.stride, size, self.weight_of(row))
                    elif line >= 0:
                        self.add_dense(
                            table + line * self.stride,
                            self.strip.data + (row - first) * self.width,
                            self.weight_of(row),
                        )
        self.X.check(GAP)
        return self.X.faults & GAP != 0

    def move_rows(self, cnp.ndarray previous not None, cnp.ndarray sums, cnp.ndarray flows):
        """Move each row whose label changed from the previous label's sums to the new one's.

        `flows` has a Flow for each line. A previous label of -1 is none.
        """
        cdef const int32_t* before = <const int32_t*>items_of(
            previous, cnp.NPY_INT32, self.X.n_rows
        )
        cdef double* table = self.table(sums, self.stride)
        cdef Flow* flow = flows_of(flows, self.n_labels)
        cdef Py_ssize_t listed[2 * ROWS]  # one batch is fetched while the other is moved
        cdef Py_ssize_t row = 0, count = 0, n_next = 1
        with nogil:
            self.held = -self.height
            while count or n_next:
                n_next, row = 0, next_moved(self.labels, before, row, self.X.n_rows)
                while row < self.X.n_rows and n_next < ROWS:
                    listed[ROWS + n_next] = row
                    n_next += self.weight_of(row) != 0 and (
                        self.line_of(self.labels[row]) >= 0 or self.line_of(before[row]) >= 0
                    )
                    row = next_moved(self.labels, before, row + 1, self.X.n_rows)
                if not self.X.sparse:
                    self.X.fetch_rows(&listed[ROWS], n_next)
                self.move_batch(listed, count, before, table, flow)
                memcpy(listed, &listed[ROWS], n_next * sizeof(Py_ssize_t))
                count = n_next
        self.X.check(0)

    cdef void move_batch(
        self, const Py_ssize_t* rows, Py_ssize_t count, const int32_t* before, double* table,
        Flow* flows,
    ) noexcept nogil:
        cdef Py_ssize_t i, j, row, line, side, size = 0, d = self.X.n_columns
        cdef bint is_narrow = d <= DIRECT_WIDTH and not self.X.sparse
        cdef real tile[DIRECT_WIDTH * ROWS]
        cdef const real* x = NULL
        cdef double weight, length = 0
        self.is_crowded = count and rows[count - 1] - rows[0] < 3 * count
        if is_narrow and count:
            self.X.gather_tile(rows, count, tile)
        for i in range(count):
            row = rows[i]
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
            for side in range(2):
                line = self.line_of(before[row] if side else self.labels[row])
                if line < 0:
                    continue
                weight = self.weight_of(row)
                note_move(flows + line, side, weight, 1, weight * length)
                weight *= 1 - 2 * side
                if is_narrow:
                    for j in range(d):
                        table[line * self.stride + j] += weight * tile[j * ROWS + i]
                elif self.X.sparse:
                    self.add_sparse(table + line * self.stride, size, weight)
                else:
                    self.add_dense(table + line * self.stride, x, weight)

    cdef inline const real* read_row(self, Py_ssize_t row, Py_ssize_t following) noexcept nogil:
        cdef bint is_held = row < self.held + self.height
        if self.X.column_stride == 1 or not (is_held or self.is_crowded):
            self.X.read_row(row, following, self.strip.data)
            return self.strip.data
        if not is_held:  # its neighbours share its cache lines
            self.held = row
            self.X.read_strip(row, min(self.height, self.X.n_rows - row), self.strip.data)
        return self.strip.data + (row - self.held) * self.width

    def add_moments(
        self, cnp.ndarray weight, cnp.ndarray mean, cnp.ndarray squares, bint skip_gaps
    ):
        """Fill zeroed tables with each cell's weight, mean and centred squares."""
        cdef Cells cells = Cells(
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
        self.X.check(GAP if skip_gaps else 0)

    cdef void dense_moments(self, Cells cells, double* totals) noexcept nogil:
        # Until a gap turns up, the cells of a label share one weight, and so one division.
        cdef Py_ssize_t first, count, i, j, line, cell, width = self.width
        cdef bint complete = True
        cdef double weight
        cdef Vec x, before, added, share
        cdef const real* row
        for first in strided(0, self.X.n_rows, self.height):
            count = min(self.height, self.X.n_rows - first)
            if not self.X.read_strip(first, count, self.strip.data) and complete:
                self.spread(totals, cells.weight)
                complete = False
            for i in range(count):
                line, weight = self.line_of(self.labels[first + i]), self.weight_of(first + i)
                if line < 0 or weight == 0:
                    continue
                row, cell = self.strip.data + i * width, line * self.stride
                if complete:
                    before = splat(totals[line])
                    totals[line] += weight
                    share = splat(weight / totals[line])
                    for j in strided(0, width, LANES):
                        absorb(cells, cell + j, load(row + j), before, share)
                    continue
                for j in strided(0, width, LANES):
                    x, before = load(row + j), load(cells.weight + cell + j)
                    added = select(is_nan(x), splat(0), splat(weight))
                    store(cells.weight + cell + j, before + added)
                    x = select(is_nan(x), load(cells.mean + cell + j), x)
                    absorb(cells, cell + j, x, before, splat(weight) / (before + splat(weight)))
        if complete:
            self.spread(totals, cells.weight)

    cdef void spread(self, const double* totals, double* table) noexcept nogil:
        cdef Py_ssize_t line, j
        for line in range(self.n_labels):
            for j in range(self.stride):
                table[line * self.stride + j] = totals[line]

    cdef void sparse_moments(self, Cells cells, double* totals, double* stored) noexcept nogil:
        cdef Py_ssize_t row, line, i, cell, size
        cdef double weight, x
        for row in range(self.X.n_rows):
            line, weight = self.line_of(self.labels[row]), self.weight_of(row)
            if line < 0:
                continue
            size = self.X.read_entries(row, True)
            totals[line] += weight
            for i in range(size):
                x, cell = self.X.entries.data[i], line * self.stride + self.X.columns[i]
                stored[cell] += weight
                if x == x:
                    absorb_one(cells, cell, x, weight)
        # The zeros join as one heavy row. Both weights were summed in the same order, so a
        # column that every row stores is left with exactly none.
        for line in range(self.n_labels):
            for cell in range(line * self.stride, (line + 1) * self.stride):
                absorb_one(cells, cell, 0, totals[line] - stored[cell])


cdef struct Cells:
    double* weight
    double* mean
    double* squares


cdef inline void absorb(Cells cells, Py_ssize_t cell, Vec x, Vec before, Vec share) noexcept nogil:
    """West's update, where share = w / (before + w). A constant column stays exactly constant."""
    cdef Vec mean = load(cells.mean + cell)
    cdef Vec delta = x - mean
    cdef Vec step = delta * share
    store(cells.mean + cell, mean + step)
    store(cells.squares + cell, mul_add(before * step, delta, load(cells.squares + cell)))


cdef inline void absorb_one(Cells cells, Py_ssize_t cell, double x, double weight) noexcept nogil:
    if weight <= 0:
        return
    cdef double before = cells.weight[cell], delta = x - cells.mean[cell]
    cdef double step = delta * (weight / (before + weight))
    cells.weight[cell] = before + weight
    cells.mean[cell] += step
    cells.squares[cell] += before * step * delta
