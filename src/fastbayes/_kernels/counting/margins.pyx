# Trains linear classifiers on sparse rows, with columns scaled by naive Bayes' log-count ratios.
#
# Each lane has one problem: a class against the others, perhaps without one fold of the rows. So
# one pass over a row's entries serves LANES problems. A problem is a support vector machine with
# the squared hinge loss, solved by dual coordinate descent (Hsieh and others, 2008).
#
# Column j is scaled by s_j, where s_j² is the size of its log-count ratio (after Wang and Manning,
# 2012). The weights are kept for the unscaled columns, as v_j = s_j² Σ_i α_i y_i x_ij. So a score
# is just v · x plus the intercept, and the scale enters only the updates.
#
# Needs rows/faults, rows/memory, rows/sparse_rows.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

import numpy as np


# A visit is skipped unless it changes some α by this share of its usual size, 2 C w. That spares
# the second pass over the row.
cdef real LEAST_CHANGE = 0.01


@cython.final
cdef class MarginProblems(Faults):
    """Up to LANES problems on the same CSR rows, which have no column twice.

    Problem p sets `classes[p]` against the other labels, without the rows of `held_out_folds[p]`.
    `weights` multiply the rows' losses and counts.
    """

    cdef object owners  # keeps alive the arrays that the pointers below refer to
    cdef const int64_t* starts
    cdef const int32_t* columns
    cdef const real* values
    cdef const int32_t* labels
    cdef const int32_t* folds
    cdef const double* weights
    cdef Py_ssize_t n_rows, n_columns, n_entries, n_problems
    cdef Buffer classes, held_out_folds
    # These have a vector for each column, and the weights one more for the intercept.
    cdef Buffer scales  # s²
    cdef Buffer coefficients  # v
    # These have a vector for each row.
    cdef Buffer duals  # α
    cdef Buffer squares  # the scaled row's squared length

    def __init__(
        self, rows, cnp.ndarray labels not None, cnp.ndarray folds not None,
        cnp.ndarray weights not None, classes, held_out_folds,
    ):
        self.owners = rows.indptr, rows.indices, rows.data, labels, folds, weights
        self.n_rows, self.n_columns = rows.shape
        self.n_entries, self.n_problems = len(rows.data), len(classes)
        self.starts = <const int64_t*>items_of(rows.indptr, cnp.NPY_INT64, self.n_rows + 1)
        self.columns = labels_of(rows.indices, self.n_entries, max(self.n_columns, 1))
        self.values = <const real*>items_of(rows.data, REAL_TYPE, self.n_entries)
        self.labels = <const int32_t*>items_of(labels, cnp.NPY_INT32, self.n_rows)
        self.folds = <const int32_t*>items_of(folds, cnp.NPY_INT32, self.n_rows)
        self.weights = weights_of(weights, self.n_rows)
        if (np.diff(rows.indptr, prepend=0, append=self.n_entries) < 0).any():
            raise ValueError("The sparse rows have an index pointer that is out of range.")
        if not 0 < self.n_problems <= LANES:
            raise ValueError(f"Expected from 1 to {LANES} problems.")
        self.classes = new_table(np.resize(classes, LANES), (LANES,))
        self.held_out_folds = new_table(np.resize(held_out_folds, LANES), (LANES,))
        self.scales = new_zeros((self.n_columns + 1) * LANES)
        self.coefficients = new_zeros((self.n_columns + 1) * LANES)
        self.duals, self.squares = new_zeros(self.n_rows * LANES), new_zeros(self.n_rows * LANES)

    cdef inline Vec signs(self, Py_ssize_t row) noexcept nogil:
        """Return 1 where the row is in the class, -1 where it is not, and 0 if it is held out."""
        cdef Mask is_other = differs(splat(self.labels[row]), load(self.classes.data))
        cdef Mask is_used = differs(splat(self.folds[row]), load(self.held_out_folds.data))
        return select(is_used, select(is_other, splat(-1), splat(1)), splat(0))

    cdef inline real* lanes_of(self, real* table, Py_ssize_t entry) noexcept nogil:
        """Return the vector of an entry's column in a table, and prefetch that of a later entry."""
        cdef Py_ssize_t later = min(entry + ENTRIES_AHEAD, self.n_entries - 1)
        prefetch(table + <Py_ssize_t>self.columns[later] * LANES)
        return table + <Py_ssize_t>self.columns[entry] * LANES

    cdef void find_scales(self, real smoothing) noexcept nogil:
        """Set s² to |log P(column | class) - log P(column | others)|, by the columns' presence."""
        cdef real* inside = self.scales.data
        cdef real* outside = self.coefficients.data  # which is not needed yet
        cdef Vec signs, weight, in_class, in_others, ratio
        cdef Vec total_inside = splat(1), total_outside = splat(1), zero = splat(0)
        cdef real* cell
        cdef Py_ssize_t row, entry, j
        for row in range(self.n_rows):
            signs, weight = self.signs(row), splat(<real>self.weights[row])
            in_class = maximum(signs, zero) * weight
            in_others = maximum(zero - signs, zero) * weight
            weight = splat(self.starts[row + 1] - self.starts[row])
            total_inside = mul_add(in_class, weight, total_inside)
            total_outside = mul_add(in_others, weight, total_outside)
            for entry in range(self.starts[row], self.starts[row + 1]):
                cell = self.lanes_of(inside, entry)
                store(cell, load(cell) + in_class)
                cell = self.lanes_of(outside, entry)
                store(cell, load(cell) + in_others)
        # Each side is smoothed in proportion to its size, so an unseen column has a ratio of 1.
        cdef Vec pseudo_share = splat(smoothing) / (total_inside + total_outside)
        for j in strided(0, self.n_columns * LANES, LANES):
            in_class = load(inside + j) / total_inside + pseudo_share
            in_others = load(outside + j) / total_outside + pseudo_share
            ratio = logarithm(in_class / in_others)
            store(inside + j, maximum(ratio, zero - ratio))
            store(outside + j, zero)

    cdef void normalise_scales(self) noexcept nogil:
        """Fill in `squares`, and rescale s so that those have a mean of 1."""
        cdef Vec square, weight, total = splat(1e-20), total_weight = splat(0)
        cdef Py_ssize_t row, entry, j
        for row in range(self.n_rows):
            square = splat(0)
            for entry in range(self.starts[row], self.starts[row + 1]):
                square = mul_add(
                    splat(self.values[entry] * self.values[entry]),
                    load(self.lanes_of(self.scales.data, entry)), square,
                )
            store(self.squares.data + row * LANES, square)
            weight = self.signs(row) * self.signs(row) * splat(<real>self.weights[row])
            total, total_weight = mul_add(weight, square, total), total_weight + weight
        cdef Vec factor = minimum(total_weight / total, splat(1e6))
        for j in strided(0, self.n_columns * LANES, LANES):
            store(self.scales.data + j, load(self.scales.data + j) * factor)
        for j in strided(0, self.n_rows * LANES, LANES):
            store(self.squares.data + j, load(self.squares.data + j) * factor)

    cdef inline Vec score(self, Py_ssize_t row) noexcept nogil:
        """Return v · x plus the intercept. Two sums take turns, so that their additions overlap."""
        cdef real* table = self.coefficients.data
        cdef Py_ssize_t entry, start = self.starts[row], stop = self.starts[row + 1]
        cdef Vec even = load(table + self.n_columns * LANES), odd = splat(0)
        for entry in strided(start, stop - 1, 2):
            even = mul_add(splat(self.values[entry]), load(self.lanes_of(table, entry)), even)
            odd = mul_add(splat(self.values[entry + 1]), load(self.lanes_of(table, entry + 1)), odd)
        if (stop - start) % 2:
            even = mul_add(splat(self.values[stop - 1]), load(self.lanes_of(table, stop - 1)), even)
        return even + odd

    cdef void visit(self, Py_ssize_t row, real cost) noexcept nogil:
        """Minimise the dual over one row's α, and bring the weights up to date."""
        cdef Vec signs = self.signs(row), dual = load(self.duals.data + row * LANES)
        cdef Vec ridge = splat(<real>(0.5 / max(cost * self.weights[row], 1e-20)))
        cdef Vec slope = mul_add(signs, self.score(row), mul_add(ridge, dual, splat(-1)))
        # The 1 is the square of the intercept's constant column.
        cdef Vec curvature = load(self.squares.data + row * LANES) + splat(1) + ridge
        cdef Vec new_dual = maximum(dual - slope / curvature, splat(0)) * signs * signs
        cdef Vec change = (new_dual - dual) * signs
        if not any_lane(less(splat(LEAST_CHANGE) / ridge, maximum(change, splat(0) - change))):
            return
        store(self.duals.data + row * LANES, new_dual)
        cdef real* cell = self.coefficients.data + self.n_columns * LANES
        cdef Vec scale
        cdef Py_ssize_t entry
        store(cell, load(cell) + change)
        for entry in range(self.starts[row], self.starts[row + 1]):
            scale = load(self.lanes_of(self.scales.data, entry))
            cell = self.coefficients.data + <Py_ssize_t>self.columns[entry] * LANES
            store(cell, mul_add(splat(self.values[entry]) * scale, change, load(cell)))

    def solve(self, cnp.ndarray visits not None, real cost, real smoothing):
        """Visit the rows in the given order, and return (coefficients, held-out scores).

        `cost` is the machine's C, and `smoothing` the pseudo-count of a column. The coefficients
        have the shape (n_columns + 1, n_problems), with the intercepts last. The scores have the
        shape (n_rows, n_problems), and are 0 where no problem holds the row out.
        """
        cdef Py_ssize_t i, row, n_visits = len(visits)
        cdef const int32_t* order = labels_of(visits, n_visits, self.n_rows)
        cdef cnp.ndarray scores = np.zeros((self.n_rows, LANES), dtype)
        cdef real* row_scores = <real*>cnp.PyArray_DATA(scores)
        with nogil:
            self.find_scales(smoothing)
            self.normalise_scales()
            for i in range(n_visits):
                row = order[i]
                if self.stops_before(20.0 * (self.starts[row + 1] - self.starts[row] + 1)):
                    break
                self.visit(row, cost)
            for row in range(self.n_rows):
                if any_lane(less(self.signs(row) * self.signs(row), splat(1))):
                    store(row_scores + row * LANES, self.score(row))
        self.check(0)
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = self.n_columns + 1, LANES
        table = cnp.PyArray_SimpleNewFromData(2, shape, REAL_TYPE, self.coefficients.data)
        return table[:, :self.n_problems].copy(), scores[:, :self.n_problems]
