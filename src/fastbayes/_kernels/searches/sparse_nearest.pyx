# Finds the nearest centre of each sparse row.
#
# The answer is defined by the "direct search", which uses SparseGaussian's sums. The score x·c -
# ‖c‖² / 2 takes a sixth of their arithmetic, but is only a filter: a row whose two best scores are
# within its rounding error is searched again directly.
#
# Needs gaussians/sparse_gaussian, rows/faults, rows/indices, rows/lookup, rows/matrix.
# Needs rows/memory, rows/tiles, searches/nearest, searches/ranking.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

import numpy as np

cdef enum:
    # Rows with at most this many entries on average share one loop in `write_dots`. A heuristic.
    FEW_ENTRIES = 6


cdef Matrix new_sparse_matrix(values, Py_ssize_t n_columns):
    """Return a reader of `values`, or raise TypeError if they are dense."""
    cdef Matrix X = new_matrix(values, n_columns, True)
    if not X.sparse:
        raise TypeError("This kernel needs sparse rows.")
    return X


def repeats_a_column(values):
    """Return whether any sparse row stores the same column twice."""
    cdef Matrix X = new_sparse_matrix(values, values.shape[1])
    cdef Py_ssize_t row, n_distinct = 0
    with nogil:
        for row in range(X.n_rows):
            n_distinct += X.read_entries(row, True)
    X.check(0)
    return n_distinct < index_at(X.indptr, X.n_rows) - index_at(X.indptr, 0)


@cython.final
cdef class SparseCentres:
    """Immutable centres, laid out for sparse rows."""

    cdef readonly SparseGaussian density
    cdef Py_ssize_t k, d

    def __init__(self, centres):
        self.density = SparseGaussian(centres)
        self.k, self.d = centres.shape

    def nearest(self, values, cnp.ndarray out not None):
        """Write each row's label into `out`. Ties go to the first centre."""
        cdef Matrix X = new_sparse_matrix(values, self.d)
        cdef int32_t* labels = <int32_t*>writable_items(out, cnp.NPY_INT32, X.n_rows)
        cdef Buffer work = new_buffer(row_scores_size(self.k))
        cdef Py_ssize_t starts[ROWS + 1]
        cdef Tile rows = Tile(NULL, 0, 0)
        cdef Py_ssize_t row
        cdef uint64_t unsure
        with nogil:
            while rows.first < X.n_rows:
                rows.count = min(<Py_ssize_t>ROWS, X.n_rows - rows.first)
                rows.count = X.read_run(rows.first, rows.count, 0, False, starts)
                write_dots(self.density.means, self.k, X, starts, rows.count, work.data)
                unsure = self.filter(X, starts[rows.count], work.data, rows, labels)
                while unsure:
                    row = rows.first + lowest_bit(unsure)
                    unsure &= unsure - 1
                    labels[row] = self.search_directly(X, row, work.data)
                rows.first += rows.count
        X.check(0)

    cdef uint64_t filter(
        self, Matrix X, Py_ssize_t n_entries, const real* dots, Tile rows, int32_t* labels
    ) noexcept nogil:
        """Label a tile from its dot products, and return a bit for each row too close to call."""
        cdef const real* norms = self.density.totals.data
        cdef const real* norm_errors = self.density.total_errors.data
        cdef Py_ssize_t c, u, stride = round_up(self.k, LANES)
        cdef Vec square[LANES]
        cdef Vec best, second, label, score, error
        cdef Vec found[UNROLL]
        cdef uint64_t sure = 0
        cdef int i
        # The error bound is that of `Centres.doubts`. Σ |x| over all entries is at least any ‖x‖.
        cdef real length = absolute_sum(X.entries.data, n_entries)
        cdef real rounding = (n_entries + 8) * EPSILON
        for u in range(round_up(rows.count, LANES) // LANES):
            best = second = splat(-INFINITE)
            label = splat(0)
            for c in strided(0, self.k, LANES):
                for i in range(LANES):
                    square[i] = load(dots + (u * LANES + i) * stride + c)
                transpose(square)
                for i in range(LANES):
                    if c + i < self.k:
                        score = square[i] - splat(0.5 * (norms[c + i] + norm_errors[c + i]))
                        label = select(less(best, score), splat(c + i), label)
                        second, best = maximum(minimum(score, best), second), maximum(score, best)
            error = mul_sub(splat(8), best, splat(9 * length * length)) * splat(rounding)
            error = maximum(splat(0) - error, error) + splat(SMALLEST_ROOT * SMALLEST_ROOT)
            sure = sure | lane_bits(less(error, best - second)) << u * LANES
            found[u] = label
        write_lanes(found, rows, labels)
        return ~sure & (~<uint64_t>0 >> (64 - rows.count))

    cdef int32_t search_directly(self, Matrix X, Py_ssize_t row, real* scores) noexcept nogil:
        """Return one row's nearest centre. An overflow is noted in X's faults."""
        cdef Py_ssize_t c, label = 0, size = X.read_entries(row, True)
        cdef real best = -INFINITE
        for c in strided(0, self.k, LANES):
            store(scores + c, score_entries(self.density, X, size, c, False))
        for c in range(self.k):
            if scores[c] > best:
                best, label = scores[c], c
        if best == -INFINITE:
            X.faults |= TOO_LARGE
        return label

    def squared_distances(self, values, cnp.ndarray labels not None):
        """Return each row's squared distance to the centre that its label names."""
        cdef Matrix X = new_sparse_matrix(values, self.d)
        cdef const int32_t* codes = labels_of(labels, X.n_rows, self.k)
        cdef cnp.ndarray out = np.empty(X.n_rows)
        cdef real scores[LANES]
        cdef Py_ssize_t row, size, lane
        with nogil:
            for row in range(X.n_rows):
                size = X.read_entries(row, True)
                lane = codes[row] % LANES
                store(&scores[0], score_entries(self.density, X, size, codes[row] - lane, False))
                (<double*>cnp.PyArray_DATA(out))[row] = 0 - scores[lane]
        X.check(0)
        return out


cdef void write_dots(
    Lines table, Py_ssize_t k, Matrix X, const Py_ssize_t* starts, Py_ssize_t count, real* dots
) noexcept nogil:
    """Write the dot products of the k centres with the `count` rows that X read last.

    Row i has the entries starts[i]:starts[i + 1]. `dots` has shape (count, k), both rounded up to
    whole vectors.
    """
    cdef Py_ssize_t i, c, row = 0, stride = round_up(k, LANES), size = starts[count]
    cdef const int64_t* columns = X.columns
    cdef const real* entries = X.entries.data
    cdef const real* centre_values
    cdef real* sums
    cdef uint8_t new_rows[FEW_ENTRIES * ROWS + 1]
    clear(dots, round_up(count, LANES) * stride)
    if size > FEW_ENTRIES * count:
        for i in range(count):
            add_table_rows(
                dots + i * stride, table, columns + starts[i], entries + starts[i],
                starts[i + 1] - starts[i], False,
            )
        return
    # One loop takes all entries, because a loop for each short row would end unpredictably.
    memset(new_rows, 0, size + 1)
    for i in range(1, count):
        new_rows[starts[i]] += 1
    for i in range(size):
        row += new_rows[i]
        sums = dots + row * stride
        centre_values = table.data + columns[i] * table.stride
        for c in strided(0, stride, LANES):
            store(sums + c, mul_add(splat(entries[i]), load(centre_values + c), load(sums + c)))
