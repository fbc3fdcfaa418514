# Decision stumps for AdaBoost: find the best split of each column, and add up many stumps' votes.
#
# Splits are judged by weighted Gini impurity, as in CART (Breiman et al., 1984). Columns are sorted
# once, so each round of boosting is one scan of each. The zeros are not stored: a scan goes up
# through the negative values and down through the positive ones, and the other side of a split is
# the total less the side that was passed. Missing values are tried on both sides.
#
# Needs rows/faults, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef struct Split:
    # All are doubles, so that a Split is one row of a float64 array.
    double purity, threshold, missing_go_left


cdef struct Scan:
    # The state of the search in one column. Each pointer has a weight for each of k classes.
    const double* totals  # of all rows
    double* missing  # of the rows whose value is missing
    double* passed  # of the rows that the scan has passed
    Py_ssize_t k
    bint has_missing
    Split best


cdef inline double purity(Scan* scan, double with_missing, double* excess) noexcept nogil:
    """Return Σ_sides Σ_classes weight² / (the side's weight), which rises as Gini falls.

    One side is the rows passed, and the missing ones too if `with_missing` is 1. `excess` gets how
    much more that side weighs than the other. A split with an empty side has a purity of 0.
    """
    cdef double part, rest, weight = 0, squares = 0, other_weight = 0, other_squares = 0
    cdef Py_ssize_t c
    for c in range(scan.k):
        part = scan.passed[c] + with_missing * scan.missing[c]
        rest = scan.totals[c] - part
        weight += part
        squares += part * part
        other_weight += rest
        other_squares += rest * rest
    excess[0] = weight - other_weight
    # The other side comes from a subtraction, so rounding may leave it a trace of weight.
    if not (weight > 0 and other_weight > 1e-13 * weight):
        return 0
    return (squares * other_weight + other_squares * weight) / (weight * other_weight)


cdef inline void try_split(Scan* scan, double low, double high, bint descending) noexcept nogil:
    """Keep the split between the values `low` and `high`, if it is the best so far.

    `descending` says that the rows passed are those on the right. It also wins ties, so that the
    lower of two such thresholds is kept. If no value is missing, later missing ones go to the
    heavier side.
    """
    cdef double found, excess, middle
    cdef int with_missing
    cdef bint joins_passed
    for with_missing in range(1 + scan.has_missing):
        found = purity(scan, with_missing, &excess)
        if found > scan.best.purity or (descending and found == scan.best.purity):
            middle = low / 2 + high / 2
            scan.best.purity = found
            scan.best.threshold = middle if middle < high else low
            joins_passed = with_missing > 0 if scan.has_missing else excess > 0
            scan.best.missing_go_left = 0 if joins_passed == descending else 1


@cython.final
cdef class SortedColumns:
    """Holds each column's values other than 0, in ascending order with NaN last.

    The layout is that of a CSC matrix: column j has `values[starts[j]:starts[j + 1]]`, and `rows`
    has the row of each value. `labels` has each row's class, from 0 to k - 1.
    """

    cdef object owners  # the arrays behind the pointers, which this keeps alive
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
        """Return the best split of each column in [first, stop), as an array of 3 columns.

        They are the purity, the threshold, and 1 if missing values go left or else 0. `weights` has
        the weight of each row, and `totals` that of each class.
        """
        if not 0 <= first <= stop <= self.n_columns:
            raise ValueError("There are no such columns.")
        cdef const double* row_weights = weights_of(weights, self.n_rows)
        cdef cnp.ndarray splits = np.empty((stop - first, 3))
        cdef Buffer sums = new_buffer(2 * self.k)
        cdef Py_ssize_t column
        cdef Scan scan
        scan.totals, scan.k = weights_of(totals, self.k), self.k
        scan.missing = <double*>sums.data
        scan.passed = scan.missing + self.k
        with nogil:
            for column in range(first, stop):
                clear(sums.data, 2 * self.k)
                self.search(&scan, row_weights, self.starts[column], self.starts[column + 1])
                (<Split*>cnp.PyArray_DATA(splits))[column - first] = scan.best
        return splits

    cdef void search(
        self, Scan* scan, const double* weights, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        """Find the best split of the column stored in [start, end), and leave it in `scan.best`."""
        cdef const double* x = self.values
        cdef Py_ssize_t i, middle = start, stop = end
        cdef bint has_zeros = end - start < self.n_rows
        cdef double following, excess
        while stop > start and x[stop - 1] != x[stop - 1]:
            stop -= 1
            scan.missing[self.labels[self.rows[stop]]] += weights[self.rows[stop]]
        scan.has_missing = stop < end
        # The first candidate separates the missing values from all others.
        scan.best = Split(purity(scan, 1, &excess), INFINITE, 0)
        # Scan up through the negative values.
        while middle < stop and x[middle] < 0:
            scan.passed[self.labels[self.rows[middle]]] += weights[self.rows[middle]]
            middle += 1
            following = x[middle] if middle < stop else INFINITE
            following = min(following, 0) if has_zeros else following
            if x[middle - 1] < following < INFINITE:
                try_split(scan, x[middle - 1], following, False)
        # Scan down through the positive values.
        clear(<real*>scan.passed, self.k)
        for i in range(stop - 1, middle - has_zeros, -1):
            scan.passed[self.labels[self.rows[i]]] += weights[self.rows[i]]
            following = x[i - 1] if i > middle else 0
            if following < x[i]:
                try_split(scan, following, x[i], True)


@cython.final
cdef class StumpVotes(Density):
    """Scores each class by the total weight of the stumps that vote for it.

    `shape` is (n_classes, n_columns). The other arguments have an item for each stump, and `votes`
    has its left and its right class. A value up to the threshold goes left.
    """

    cdef Buffer thresholds, weights
    # A row for each stump, sorted by column: (column, NaN goes left, left vote, right vote).
    cdef cnp.ndarray table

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
        cdef Py_ssize_t j, i, s = 0, n_stumps = cnp.PyArray_DIM(self.table, 0)
        cdef Vec x, weight, right
        cdef real* sums
        for j in strided(0, self.n_columns, PANEL):
            X.read_tile(first, count, j, min(<Py_ssize_t>PANEL, self.n_columns - j), tile)
            while s < n_stumps and stump[0] < j + PANEL:
                weight = splat(self.weights.data[s])
                for i in strided(0, ROWS, LANES):
                    x = load(tile + (stump[0] - j) * ROWS + i)
                    right = select(less(splat(self.thresholds.data[s]), x), weight, splat(0))
                    if not stump[1]:
                        right = select(is_nan(x), weight, right)
                    sums = scores + stump[2] * ROWS + i
                    store(sums, load(sums) + (weight - right))
                    sums = scores + stump[3] * ROWS + i
                    store(sums, load(sums) + right)
                s += 1
                stump += 4
