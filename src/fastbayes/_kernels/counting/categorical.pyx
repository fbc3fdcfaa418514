# Columns of category codes. A table has a line for each level of each column in turn, and one
# last line for all that is skipped: gaps, and codes past a column's levels.
#
# Needs counting/coded_rows, counting/readings, rows/faults, rows/lookup, rows/matrix, rows/memory.
# Needs rows/tiles, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

import numpy as np

cdef enum:
    MOST_UNTILED = 12 * LANES  # components. For more, a tile's places repay their making.


@cython.final
cdef class Levels:
    """Finds the lines of a tile of codes, as places in a table whose lines are `stride` long."""

    cdef Buffer sizes, starts
    cdef Py_ssize_t n_columns, stride, skipped, scratch_size

    def __init__(self, sizes, Py_ssize_t stride):
        cdef Py_ssize_t j, d = len(sizes)
        self.n_columns, self.stride, self.scratch_size = d, stride, 2 * min(d, PANEL) * ROWS
        self.sizes, self.starts = new_table(sizes, (d,)), new_buffer(d)
        for j in range(d):
            if not (0 <= self.sizes.data[j] < 2.0**31 / stride - self.skipped - 1):
                raise ValueError("The number of levels is out of range.")
            self.starts.data[j] = self.skipped * stride
            self.skipped += <Py_ssize_t>self.sizes.data[j]
            self.sizes.data[j] = <Py_ssize_t>self.sizes.data[j]

    cdef inline void write_places(
        self, Py_ssize_t column, const real* codes, int32_t* places
    ) noexcept nogil:
        cdef Vec size = splat(self.sizes.data[column]), start = splat(self.starts.data[column])
        cdef Vec code, stride = splat(self.stride), skipped = splat(self.skipped * self.stride)
        cdef Py_ssize_t i
        for i in strided(0, ROWS, LANES):
            code = maximum(splat(0), load(codes + i))
            store(places + i, select(less(code, size), mul_add(code, stride, start), skipped))

    cdef const int32_t* read_places(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column, Py_ssize_t width,
        real* tile,
    ) noexcept nogil:
        """ROWS places for each of at most PANEL columns."""
        cdef int32_t* places = <int32_t*>(tile + width * ROWS)
        cdef Py_ssize_t j
        X.read_tile(first, count, column, width, tile)
        check_codes(X, tile, width * ROWS)
        for j in range(width):
            self.write_places(column + j, tile + j * ROWS, places + j * ROWS)
        return places


cdef inline void check_codes(Matrix X, const real* codes, Py_ssize_t size) noexcept nogil:
    """`size` is a multiple of ROWS."""
    cdef Vec fraction[UNROLL]
    cdef Vec code, part, rounder = splat(ROUNDER)
    cdef Py_ssize_t i
    cdef int u
    note_negatives(X, codes, size)
    fill_sums(fraction, splat(0), 1)
    for i in strided(0, size if X.storage in (FLOAT16, FLOAT32, FLOAT64) else 0, ROWS):
        for u in range(UNROLL):
            code = minimum(splat(ROUNDER / 4), load(codes + i + u * LANES))
            part = (code + rounder - rounder) - code
            fraction[u] = maximum(part * part, fraction[u])
    for u in range(UNROLL):
        X.faults |= FRACTION if any_lane(less(splat(0), fraction[u])) else 0


cdef inline void add_places(
    real* sums, Py_ssize_t stride, const real* table, const int32_t* places, Py_ssize_t width,
    Fetch fetch, int vectors,
) noexcept nogil:
    """Some vectors of each line, for ROWS_AT_ONCE rows."""
    cdef Vec total[ROWS_AT_ONCE][VECTORS_AT_ONCE]
    cdef const real* line
    cdef Py_ssize_t j
    cdef int i, u
    for i in range(ROWS_AT_ONCE):
        for u in range(vectors):
            total[i][u] = load(sums + i * stride + u * LANES)
    for j in range(width):
        prefetch(fetch.start + j * fetch.step)
        for i in range(ROWS_AT_ONCE):
            line = table + places[j * ROWS + i]
            for u in range(vectors):
                total[i][u] = total[i][u] + load(line + u * LANES)
    for i in range(ROWS_AT_ONCE):
        for u in range(vectors):
            store(sums + i * stride + u * LANES, total[i][u])


cdef struct ShortColumns:
    # Those of a panel that have few levels: a tile of codes for look_up, and each one's start.
    real* codes
    Py_ssize_t* starts
    Py_ssize_t width


cdef inline void add_looked_up(
    real* scores, const real* table, Py_ssize_t stride, ShortColumns columns, Fetch fetch, int n
) noexcept nogil:
    cdef Vec sums[GROUP * UNROLL]
    cdef Vec codes[UNROLL]
    cdef const real* entries
    cdef Py_ssize_t j
    cdef int c, u
    load_sums(sums, scores, n)
    for j in range(columns.width):
        prefetch(fetch.start + j * fetch.step)
        load_sums(codes, columns.codes + j * ROWS, 1)
        for c in range(n):
            entries = table + c * stride + columns.starts[j]
            for u in range(UNROLL):
                sums[c * UNROLL + u] = sums[c * UNROLL + u] + look_up(entries, codes[u])
    store_sums(scores, sums, n)


cdef Buffer padded_entries(lines, sizes, Py_ssize_t* stride):
    """Each component's entries for the columns of few levels, with zeros after each column's up
    to a whole vector."""
    starts, is_short = sizes.cumsum() - sizes, sizes < SHORT_TABLE
    lengths = (sizes // LANES + 1) * LANES * is_short
    code = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
    line = np.where(code < sizes.repeat(lengths), starts.repeat(lengths) + code, -1)
    stride[0] = len(line)
    return new_table(lines[:, line], (len(lines), len(line)))


@cython.final
cdef class Categorical(Density):
    """Σ_j log_probabilities[c, line of x_j]

    Where two vectors hold a column's entries for a component, rows go in lanes and a shuffle picks
    among them. For other columns, components go in lanes.
    """

    cdef Levels levels
    cdef Lines table
    cdef Buffer short_table
    cdef cnp.ndarray sizes
    cdef CodedLines coded  # its lines are NULL where tiles are always quicker
    cdef Py_ssize_t tile_at, short_stride

    def __init__(self, sizes, log_probabilities):
        k, is_short = len(log_probabilities), np.less(sizes, SHORT_TABLE)
        lines = np.concatenate([log_probabilities, np.zeros((k, 1))], axis=1)
        self.table = None if is_short.all() else Lines(lines, lines.shape)
        self.levels = Levels(sizes, 1 if self.table is None else self.table.stride)
        if lines.shape != (k, self.levels.skipped + 1):
            raise ValueError(f"Expected parameters for {self.levels.skipped} levels.")
        self.sizes = np.array(sizes, np.intp)
        self.describe((k, len(sizes)), 0, row_scores_size(k))
        if is_short.any():
            self.short_table = padded_entries(lines, self.sizes, &self.short_stride)
        elif k <= MOST_UNTILED:
            self.coded = CodedLines(
                self.table.data, <Py_ssize_t*>items_of(self.sizes, cnp.NPY_INTP, len(sizes)),
                len(sizes), self.table.stride,
            )
        self.tile_at = self.reserve(max(self.levels.scratch_size, coded_scratch_size(len(sizes))))
        self.tolerated = MISSING

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        # Both ways sum a row from zero in column order, so they give the same bits.
        cdef bint may_skip_tile = self.coded.lines != NULL and count == ROWS and not X.faults
        if not (may_skip_tile and sum_coded_rows(X, first, self.coded, sums, sums + self.tile_at)):
            self.add_tile(X, first, count, scores, sums)
        if self.table is not None:
            add_row_scores(scores, sums, self.n_components, count)

    cdef void add_tile(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        cdef Py_ssize_t starts[PANEL]
        cdef Py_ssize_t column, i, j, width, n_long, start = 0, k = self.n_components
        cdef ShortColumns few = ShortColumns(sums + self.tile_at, &starts[0], 0)
        cdef int32_t* places
        cdef const real* codes
        cdef real size
        if self.table is not None:
            clear(sums, round_up(count, ROWS_AT_ONCE) * round_up(k, LANES))
        for column in strided(0, self.n_columns, PANEL):
            width, few.width, n_long = min(<Py_ssize_t>PANEL, self.n_columns - column), 0, 0
            places = <int32_t*>(few.codes + width * ROWS)
            X.read_tile(first, count, column, width, few.codes)
            check_codes(X, few.codes, width * ROWS)
            for j in range(width):
                size, codes = self.levels.sizes.data[column + j], few.codes + j * ROWS
                if size >= SHORT_TABLE:
                    self.levels.write_places(column + j, codes, places + n_long * ROWS)
                    n_long += 1
                    continue
                for i in strided(0, ROWS, LANES):
                    store(
                        few.codes + few.width * ROWS + i,
                        minimum(load(codes + i), splat(size)) + splat(ROUNDER),
                    )
                starts[few.width], start = start, start + round_up(<Py_ssize_t>size + 1, LANES)
                few.width += 1
            if few.width:
                self.add_short(X, first, column, few, scores)
            if n_long:
                self.add_long(X, first, count, column, places, n_long, sums)

    cdef void add_short(
        self, Matrix X, Py_ssize_t first, Py_ssize_t column, ShortColumns few, real* scores
    ) noexcept nogil:
        cdef Py_ssize_t c, k = self.n_components, stride = self.short_stride
        cdef Py_ssize_t grouped = k // GROUP * GROUP
        cdef const real* table = self.short_table.data
        cdef Fetch fetch
        for c in strided(0, grouped, GROUP):
            fetch = X.upcoming(first, column, c // GROUP)
            add_looked_up(scores + c * ROWS, table + c * stride, stride, few, fetch, GROUP)
        for c in range(grouped, k, 2):
            fetch = X.upcoming(first, column, (c + 2) // GROUP)
            if c + 1 < k:
                add_looked_up(scores + c * ROWS, table + c * stride, stride, few, fetch, 2)
            else:
                add_looked_up(scores + c * ROWS, table + c * stride, stride, few, fetch, 1)

    cdef void add_long(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column,
        const int32_t* places, Py_ssize_t width, real* sums,
    ) noexcept nogil:
        cdef Py_ssize_t i, c, stride = round_up(self.n_components, LANES)
        cdef const real* table = self.table.data
        cdef real* own
        cdef Fetch fetch
        for i in strided(0, count, ROWS_AT_ONCE):
            fetch = X.upcoming(first, column, i // ROWS_AT_ONCE)
            for c in strided(0, stride, VECTORS_AT_ONCE * LANES):
                own = sums + i * stride + c
                if c + LANES == stride:
                    add_places(own, stride, table + c, places + i, width, fetch, 1)
                elif c + 2 * LANES == stride:
                    add_places(own, stride, table + c, places + i, width, fetch, 2)
                else:
                    add_places(own, stride, table + c, places + i, width, fetch, VECTORS_AT_ONCE)


cdef class LevelSums(Accumulator):
    """Each component's weight on each line."""

    cdef Levels levels
    cdef Buffer table
    cdef Py_ssize_t tile_at

    def __init__(self, sizes, Py_ssize_t k):
        self.levels = Levels(sizes, round_up(k, LANES))
        self.n_components, self.n_columns, self.tolerated = k, len(sizes), MISSING
        self.reserve(row_scores_size(k))
        self.tile_at = self.reserve(self.levels.scratch_size)
        self.table = new_zeros((self.levels.skipped + 1) * self.levels.stride)

    def totals(self):
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = self.levels.skipped, self.levels.stride
        lines = cnp.PyArray_SimpleNewFromData(2, shape, REAL_TYPE, self.table.data)
        return (lines[:, :self.n_components].T.copy(),)

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* shares,
    ) noexcept nogil:
        cdef Py_ssize_t start, height, j, width, k = self.n_components
        cdef const int32_t* places
        for start in strided(0, count, ROWS):
            height = min(<Py_ssize_t>ROWS, count - start)
            by_row(weights + start * k, k, shares)
            for j in strided(0, self.n_columns, PANEL):
                width = min(<Py_ssize_t>PANEL, self.n_columns - j)
                places = self.levels.read_places(
                    X, first + start, height, j, width, shares + self.tile_at
                )
                add_shares(self.table.data, places, height, width, shares, self.levels.stride)


cdef inline void add_shares(
    real* table, const int32_t* places, Py_ssize_t height, Py_ssize_t width, const real* shares,
    Py_ssize_t stride,
) noexcept nogil:
    """Row by row, because the next row's code in a column is often the same, and would wait."""
    cdef Py_ssize_t i, c, j
    cdef real* target
    cdef Vec share
    for c in strided(0, stride, LANES):
        for i in range(height):
            share = load(shares + i * stride + c)
            for j in range(width):
                target = table + c + places[j * ROWS + i]
                store(target, load(target) + share)


def count_levels(values, cnp.ndarray weights):
    """One more than each column's highest code, among the rows of positive weight."""
    cdef Matrix X = new_matrix(values, values.shape[1], False)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef Py_ssize_t first, count, i, j
    cdef Py_ssize_t stride = round_up(X.n_columns, LANES), height = strip_height(X)
    cdef Buffer strip = new_zeros(round_up(height * stride, ROWS))
    cdef cnp.ndarray highest = np.full(stride, -1.0)
    cdef real* codes = <real*>cnp.PyArray_DATA(highest)
    cdef Vec most
    with nogil:
        for first in strided(0, X.n_rows, height):
            count = min(height, X.n_rows - first)
            X.read_strip(first, count, strip.data)
            check_codes(X, strip.data, round_up(count * stride, ROWS))
            for j in strided(0, stride, LANES):
                most = load(codes + j)
                for i in range(count):
                    if row_weights == NULL or row_weights[first + i] > 0:
                        most = maximum(load(strip.data + i * stride + j), most)
                store(codes + j, most)
    X.check(MISSING)
    return highest[:X.n_columns] + 1


def count_codes(values, sizes, cnp.ndarray labels not None, cnp.ndarray weights, Py_ssize_t k):
    """The weight of each label on each line. The last line is what was skipped."""
    cdef Levels levels = Levels(sizes, 1)
    cdef Matrix X = new_matrix(values, levels.n_columns, False)
    cdef const int32_t* row_labels = labels_of(labels, X.n_rows, k)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef Py_ssize_t first, count, column, width, i, j, n_lines = levels.skipped + 1
    cdef Buffer tile = new_buffer(levels.scratch_size)
    cdef cnp.ndarray counts = np.zeros((k, n_lines))
    cdef const int32_t* places
    cdef double* own
    cdef double weight
    with nogil:
        for first in strided(0, X.n_rows, ROWS):
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            for column in strided(0, X.n_columns, PANEL):
                width = min(<Py_ssize_t>PANEL, X.n_columns - column)
                places = levels.read_places(X, first, count, column, width, tile.data)
                for i in range(count):
                    weight = row_weights[first + i] if row_weights else 1
                    own = <double*>cnp.PyArray_DATA(counts) + row_labels[first + i] * n_lines
                    for j in range(width):
                        own[places[j * ROWS + i]] += weight
    X.check(MISSING)
    return counts
