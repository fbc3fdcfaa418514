# Log-densities and counts for columns of category codes.
#
# A table has a row for each level, column after column. One last row stands for all that is
# skipped: missing values, and codes past a column's levels. A code's "place" is the offset of its
# table row. `sizes` is always the number of levels in each column.
#
# A column is "short" if a component's entries for it fit in two vectors, on processors that can
# pick among those with one shuffle. Short columns put rows in lanes. The "long" ones put components
# in lanes, and add a table row for each code.
#
# Needs counting/coded_rows, counting/readings, rows/faults, rows/lookup, rows/matrix, rows/memory.
# Needs rows/tiles, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

import numpy as np

cdef enum:
    # The most components for the fast path of counting/coded_rows.pyx. It is a heuristic: with
    # more, a tile's places are used often enough to repay the cost of finding them.
    MOST_UNTILED = 12 * LANES


@cython.final
cdef class LevelIndex:
    """Turns a tile of codes into places, in a table whose rows are `stride` long."""

    cdef Buffer sizes, starts  # by column: its number of levels, and the place of its first
    cdef Py_ssize_t skipped  # the index of the last table row, and so the total number of levels
    cdef Py_ssize_t n_columns, stride, scratch_size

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
        """Write the places of ROWS codes of one column."""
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
        """Read and check up to PANEL columns, and return their places, of shape (width, ROWS)."""
        cdef int32_t* places = <int32_t*>(tile + width * ROWS)
        cdef Py_ssize_t j
        X.read_tile(first, count, column, width, tile)
        check_codes(X, tile, width * ROWS)
        for j in range(width):
            self.write_places(column + j, tile + j * ROWS, places + j * ROWS)
        return places


cdef inline void check_codes(Matrix X, const real* codes, Py_ssize_t size) noexcept nogil:
    """Record a fault in X if a code is negative or a fraction. `size` is a multiple of ROWS."""
    cdef Vec fraction[UNROLL]
    cdef Vec code, part, rounder = splat(ROUNDER)
    cdef Py_ssize_t i
    cdef int u
    note_negatives(X, codes, size)
    fill_sums(fraction, splat(0), 1)
    for i in strided(0, size if X.storage in (FLOAT16, FLOAT32, FLOAT64) else 0, ROWS):
        for u in range(UNROLL):
            code = minimum(splat(ROUNDER / 4), load(codes + i + u * LANES))
            part = (code + rounder - rounder) - code  # the distance to the nearest whole number
            fraction[u] = maximum(part * part, fraction[u])
    for u in range(UNROLL):
        X.faults |= FRACTION if any_lane(less(splat(0), fraction[u])) else 0


cdef inline void add_places(
    real* sums, Py_ssize_t stride, const real* table, const int32_t* places, Py_ssize_t width,
    Fetch fetch, int vectors,
) noexcept nogil:
    """Add `vectors` vectors of the table row at each place, to the sums of ROWS_AT_ONCE rows."""
    cdef Vec total[ROWS_AT_ONCE][VECTORS_AT_ONCE]
    cdef const real* table_row
    cdef Py_ssize_t j
    cdef int i, u
    for i in range(ROWS_AT_ONCE):
        for u in range(vectors):
            total[i][u] = load(sums + i * stride + u * LANES)
    for j in range(width):
        prefetch(fetch.start + j * fetch.step)
        for i in range(ROWS_AT_ONCE):
            table_row = table + places[j * ROWS + i]
            for u in range(vectors):
                total[i][u] = total[i][u] + load(table_row + u * LANES)
    for i in range(ROWS_AT_ONCE):
        for u in range(vectors):
            store(sums + i * stride + u * LANES, total[i][u])


cdef struct ShortColumns:
    # The short columns of a panel.
    real* codes  # a tile of them, with ROUNDER added as `look_up` needs
    Py_ssize_t* starts  # where each column begins among a component's entries
    Py_ssize_t width


cdef inline void add_looked_up(
    real* scores, const real* table, Py_ssize_t stride, ShortColumns columns, Fetch fetch, int n
) noexcept nogil:
    """Add the short columns' entries to the scores of `n` components, with rows in lanes."""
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


cdef Buffer padded_entries(table, sizes, Py_ssize_t* stride):
    """Return each component's entries for the short columns, and write their number into `stride`.

    `table` has shape (k, levels + 1), and ends in zeros. Each column's entries are followed by at
    least one zero, for skipped codes, and by more up to a whole vector.
    """
    starts = sizes.cumsum() - sizes
    is_short = sizes < SHORT_TABLE
    lengths = (sizes // LANES + 1) * LANES * is_short
    padded_starts = lengths.cumsum() - lengths
    codes = np.arange(lengths.sum()) - padded_starts.repeat(lengths)
    levels = np.where(codes < sizes.repeat(lengths), starts.repeat(lengths) + codes, -1)
    stride[0] = len(levels)
    return new_table(table[:, levels], (len(table), len(levels)))


@cython.final
cdef class CategoricalDensity(Density):
    """Scores a row by Σ_j log_probabilities[c, level of x_j], leaving out skipped codes.

    `log_probabilities` has shape (k, sum(sizes)).
    """

    cdef LevelIndex levels
    cdef Lines table  # None if all columns are short
    cdef Buffer short_table
    cdef cnp.ndarray sizes
    cdef LevelTable coded  # for the fast path. Its entries are NULL where tiles are quicker.
    cdef Py_ssize_t tile_at, short_stride

    def __init__(self, sizes, log_probabilities):
        k = len(log_probabilities)
        is_short = np.less(sizes, SHORT_TABLE)
        padded = np.concatenate([log_probabilities, np.zeros((k, 1))], axis=1)
        self.table = None if is_short.all() else Lines(padded, padded.shape)
        self.levels = LevelIndex(sizes, 1 if self.table is None else self.table.stride)
        if padded.shape != (k, self.levels.skipped + 1):
            raise ValueError(f"Expected parameters for {self.levels.skipped} levels.")
        self.sizes = np.array(sizes, np.intp)
        self.describe((k, len(sizes)), 0, row_scores_size(k))
        if is_short.any():
            self.short_table = padded_entries(padded, self.sizes, &self.short_stride)
        elif k <= MOST_UNTILED:
            self.coded = LevelTable(
                self.table.data, <Py_ssize_t*>items_of(self.sizes, cnp.NPY_INTP, len(sizes)),
                len(sizes), self.table.stride,
            )
        self.tile_at = self.reserve(max(self.levels.scratch_size, coded_scratch_size(len(sizes))))
        self.tolerated = MISSING

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        # Both paths sum a row from zero in column order, so they give the same bits.
        cdef bint may_skip_tile = self.coded.entries != NULL and count == ROWS and not X.faults
        if not (may_skip_tile and sum_coded_rows(X, first, self.coded, sums, sums + self.tile_at)):
            self.add_tile(X, first, count, scores, sums)
        if self.table is not None:
            add_row_scores(scores, sums, self.n_components, count)

    cdef void add_tile(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        """Add the short columns to `scores`, and write the long ones' row scores into `sums`."""
        cdef Py_ssize_t starts[PANEL]
        cdef Py_ssize_t column, i, j, width, n_long, start = 0, k = self.n_components
        cdef ShortColumns shorts = ShortColumns(sums + self.tile_at, &starts[0], 0)
        cdef int32_t* places
        cdef const real* codes
        cdef real size
        if self.table is not None:
            clear(sums, round_up(count, ROWS_AT_ONCE) * round_up(k, LANES))
        for column in strided(0, self.n_columns, PANEL):
            width = min(<Py_ssize_t>PANEL, self.n_columns - column)
            shorts.width = 0
            n_long = 0
            places = <int32_t*>(shorts.codes + width * ROWS)
            X.read_tile(first, count, column, width, shorts.codes)
            check_codes(X, shorts.codes, width * ROWS)
            # Long columns become places, and short ones move to the front of the tile.
            for j in range(width):
                size = self.levels.sizes.data[column + j]
                codes = shorts.codes + j * ROWS
                if size >= SHORT_TABLE:
                    self.levels.write_places(column + j, codes, places + n_long * ROWS)
                    n_long += 1
                    continue
                for i in strided(0, ROWS, LANES):
                    store(
                        shorts.codes + shorts.width * ROWS + i,
                        minimum(load(codes + i), splat(size)) + splat(ROUNDER),
                    )
                starts[shorts.width] = start
                start += round_up(<Py_ssize_t>size + 1, LANES)
                shorts.width += 1
            if shorts.width:
                self.add_short(X, first, column, shorts, scores)
            if n_long:
                self.add_long(X, first, count, column, places, n_long, sums)

    cdef void add_short(
        self, Matrix X, Py_ssize_t first, Py_ssize_t column, ShortColumns shorts, real* scores
    ) noexcept nogil:
        """Add a panel's short columns to the scores of all components."""
        cdef Py_ssize_t c, k = self.n_components, stride = self.short_stride
        cdef Py_ssize_t grouped = k // GROUP * GROUP
        cdef const real* table = self.short_table.data
        cdef Fetch fetch
        for c in strided(0, grouped, GROUP):
            fetch = X.upcoming(first, column, c // GROUP)
            add_looked_up(scores + c * ROWS, table + c * stride, stride, shorts, fetch, GROUP)
        for c in range(grouped, k, 2):
            fetch = X.upcoming(first, column, (c + 2) // GROUP)
            if c + 1 < k:
                add_looked_up(scores + c * ROWS, table + c * stride, stride, shorts, fetch, 2)
            else:
                add_looked_up(scores + c * ROWS, table + c * stride, stride, shorts, fetch, 1)

    cdef void add_long(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column,
        const int32_t* places, Py_ssize_t width, real* sums,
    ) noexcept nogil:
        """Add a panel's `width` long columns to the row scores, `sums`."""
        cdef Py_ssize_t i, c, stride = round_up(self.n_components, LANES)
        cdef const real* table = self.table.data
        cdef real* target
        cdef Fetch fetch
        for i in strided(0, count, ROWS_AT_ONCE):
            fetch = X.upcoming(first, column, i // ROWS_AT_ONCE)
            for c in strided(0, stride, VECTORS_AT_ONCE * LANES):
                target = sums + i * stride + c
                if c + LANES == stride:
                    add_places(target, stride, table + c, places + i, width, fetch, 1)
                elif c + 2 * LANES == stride:
                    add_places(target, stride, table + c, places + i, width, fetch, 2)
                else:
                    add_places(target, stride, table + c, places + i, width, fetch, VECTORS_AT_ONCE)


cdef class LevelSums(Accumulator):
    """Accumulates each component's responsibility for each level."""

    cdef LevelIndex levels
    cdef Buffer table
    cdef Py_ssize_t tile_at

    def __init__(self, sizes, Py_ssize_t k):
        self.levels = LevelIndex(sizes, round_up(k, LANES))
        self.n_components, self.n_columns, self.tolerated = k, len(sizes), MISSING
        self.reserve(row_scores_size(k))
        self.tile_at = self.reserve(self.levels.scratch_size)
        self.table = new_zeros((self.levels.skipped + 1) * self.levels.stride)

    def totals(self):
        """Return a tuple of one table, of shape (k, sum(sizes))."""
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = self.levels.skipped, self.levels.stride
        table = cnp.PyArray_SimpleNewFromData(2, shape, REAL_TYPE, self.table.data)
        return (table[:, :self.n_components].T.copy(),)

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
    """Add each row's responsibilities to the table rows at its places.

    It goes row by row, because the next row's code in a column is often the same, and that addition
    would have to wait for this one.
    """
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
    """Return one more than each column's highest code, among the rows of positive weight."""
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
    """Return each label's weight on each level, as an array of shape (k, sum(sizes) + 1).

    The last column is the weight of the values that were skipped.
    """
    cdef LevelIndex levels = LevelIndex(sizes, 1)
    cdef Matrix X = new_matrix(values, levels.n_columns, False)
    cdef const int32_t* row_labels = labels_of(labels, X.n_rows, k)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef Py_ssize_t first, count, column, width, i, j, stride = levels.skipped + 1
    cdef Buffer tile = new_buffer(levels.scratch_size)
    cdef cnp.ndarray counts = np.zeros((k, stride))
    cdef const int32_t* places
    cdef double* table_row
    cdef double weight
    with nogil:
        for first in strided(0, X.n_rows, ROWS):
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            for column in strided(0, X.n_columns, PANEL):
                width = min(<Py_ssize_t>PANEL, X.n_columns - column)
                places = levels.read_places(X, first, count, column, width, tile.data)
                for i in range(count):
                    weight = row_weights[first + i] if row_weights else 1
                    table_row = <double*>cnp.PyArray_DATA(counts) + row_labels[first + i] * stride
                    for j in range(width):
                        table_row[places[j * ROWS + i]] += weight
    X.check(MISSING)
    return counts
