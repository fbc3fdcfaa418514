# One-column stumps: find the best by Gini impurity, and add up the votes of many.
#
# Needs rows/faults, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef struct Split:
    double purity, threshold, gaps_go_left


cdef struct Scan:
    # By class, the weight of all rows, of the gaps, and of the rows passed so far.
    const double* totals
    double* gaps
    double* passed
    Py_ssize_t k
    bint has_missing
    Split best


cdef inline double purity(Scan* scan, double with_missing, double* excess) noexcept nogil:
    """Σ_sides Σ_classes weight² / the side's weight, which is highest where Gini is lowest.

    `excess` is how much more the passed side weighs than the other.
    """
    cdef double part, rest, weight = 0, squares = 0, other_weight = 0, other_squares = 0
    cdef Py_ssize_t c
    for c in range(scan.k):
        part = scan.passed[c] + with_missing * scan.gaps[c]
        rest = scan.totals[c] - part
        weight, squares = weight + part, squares + part * part
        other_weight, other_squares = other_weight + rest, other_squares + rest * rest
    excess[0] = weight - other_weight
    if not (weight > 0 and other_weight > 1e-13 * weight):
        return 0
    return (squares * other_weight + other_squares * weight) / (weight * other_weight)


cdef inline void try_split(Scan* scan, double low, double high, bint leftward) noexcept nogil:
    """Between two values. With no gaps to learn from, gaps go to the heavier side."""
    cdef double found, excess, middle
    cdef int with_missing
    cdef bint joins_passed
    for with_missing in range(1 + scan.has_missing):
        found = purity(scan, with_missing, &excess)
        if found > scan.best.purity or (leftward and found == scan.best.purity):
            middle = low / 2 + high / 2
            scan.best.purity, scan.best.threshold = found, middle if middle < high else low
            joins_passed = with_missing > 0 if scan.has_missing else excess > 0
            scan.best.gaps_go_left = 0 if joins_passed == leftward else 1


@cython.final
cdef class SortedColumns:
    """Each column's values other than 0, ascending and then NaN, with their rows."""

    cdef object owners
    cdef const double* values
    cdef const int32_t* rows
    cdef const int32_t* labels
    cdef const int64_t* starts
    cdef Py_ssize_t n_rows, n_columns, k

    def __init__(self, values, rows, starts, labels, Py_ssize_t k):
        self.owners = values, rows, starts, labels
        self.n_rows, self.n_columns, self.k = len(labels), len(starts) - 1, k
        self.values = <const double*>items_of(values, cnp.NPY_FLOAT64, len(rows))
        self.rows = labels_of(rows, len(values), self.n_rows)
        self.labels = labels_of(labels, self.n_rows, k)
        self.starts = <const int64_t*>items_of(starts, cnp.NPY_INT64, self.n_columns + 1)
        if np.diff(starts, prepend=0, append=len(rows)).min() < 0:
            raise ValueError("The columns' starts are out of order.")

    def best_splits(self, weights not None, totals not None, Py_ssize_t first, Py_ssize_t stop):
        """For each of some columns: the purity, the threshold, and whether gaps go left."""
        if not 0 <= first <= stop <= self.n_columns:
            raise ValueError("There are no such columns.")
        cdef const double* row_weights = weights_of(weights, self.n_rows)
        cdef cnp.ndarray splits = np.empty((stop - first, 3))
        cdef Buffer sums = new_buffer(2 * self.k)
        cdef Py_ssize_t column
        cdef Scan scan
        scan.totals, scan.k = weights_of(totals, self.k), self.k
        scan.gaps = <double*>sums.data
        scan.passed = scan.gaps + self.k
        with nogil:
            for column in range(first, stop):
                clear(sums.data, 2 * self.k)
                self.search(&scan, row_weights, self.starts[column], self.starts[column + 1])
                (<Split*>cnp.PyArray_DATA(splits))[column - first] = scan.best
        return splits

    cdef void search(
        self, Scan* scan, const double* weights, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        """From each end toward 0, so that the zeros are never visited."""
        cdef const double* x = self.values
        cdef Py_ssize_t i, middle = start, stop = end
        cdef bint has_zeros = end - start < self.n_rows
        cdef double following, excess
        while stop > start and x[stop - 1] != x[stop - 1]:
            stop -= 1
            scan.gaps[self.labels[self.rows[stop]]] += weights[self.rows[stop]]
        scan.has_missing = stop < end
        scan.best = Split(purity(scan, 1, &excess), INFINITE, 0)  # gaps against values
        while middle < stop and x[middle] < 0:
            scan.passed[self.labels[self.rows[middle]]] += weights[self.rows[middle]]
            middle += 1
            following = x[middle] if middle < stop else INFINITE
            following = min(following, 0) if has_zeros else following
            if x[middle - 1] < following < INFINITE:
                try_split(scan, x[middle - 1], following, False)
        clear(<real*>scan.passed, self.k)
        for i in range(stop - 1, middle - has_zeros, -1):
            scan.passed[self.labels[self.rows[i]]] += weights[self.rows[i]]
            following = x[i - 1] if i > middle else 0
            if following < x[i]:
                try_split(scan, following, x[i], True)


@cython.final
cdef class StumpVotes(Density):
    """Σ weight, over the stumps that vote for a class. A value up to the threshold goes left."""

    cdef Buffer thresholds, weights
    cdef cnp.ndarray table  # for each stump, by column: that, whether gaps go left, and the votes

    def __init__(self, tuple shape, columns, thresholds, gaps_go_left, votes, weights):
        self.describe(shape, 0, min(shape[1], PANEL) * ROWS)
        order, count = np.argsort(columns, kind="stable"), len(columns)
        self.table = np.column_stack([columns, gaps_go_left, votes]).astype(np.int64)[order]
        limits = [shape[1], 2, shape[0], shape[0]]
        if np.shape(self.table) != (count, 4) or ((self.table < 0) | (self.table >= limits)).any():
            raise ValueError("A stump names a column or a class that does not exist.")
        self.table = np.ascontiguousarray(self.table)
        self.thresholds = new_table(thresholds[order], (count,))
        self.weights = new_table(weights[order], (count,))
        self.tolerated = MISSING

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* tile
    ) noexcept nogil:
        cdef const int64_t* stump = <const int64_t*>cnp.PyArray_DATA(self.table)
        cdef Py_ssize_t j, i, at = 0, n_stumps = cnp.PyArray_DIM(self.table, 0)
        cdef Vec x, weight, right
        cdef real* sums
        for j in strided(0, self.n_columns, PANEL):
            X.read_tile(first, count, j, min(<Py_ssize_t>PANEL, self.n_columns - j), tile)
            while at < n_stumps and stump[0] < j + PANEL:
                weight = splat(self.weights.data[at])
                for i in strided(0, ROWS, LANES):
                    x = load(tile + (stump[0] - j) * ROWS + i)
                    right = select(less(splat(self.thresholds.data[at]), x), weight, splat(0))
                    if not stump[1]:
                        right = select(is_nan(x), weight, right)
                    sums = scores + stump[2] * ROWS + i
                    store(sums, load(sums) + (weight - right))
                    sums = scores + stump[3] * ROWS + i
                    store(sums, load(sums) + right)
                at, stump = at + 1, stump + 4
