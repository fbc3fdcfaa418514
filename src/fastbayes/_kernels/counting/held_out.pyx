# What each training text's terms say of the classes, once its own counts are taken out.
#
# Needs rows/lookup, rows/matrix, rows/memory.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

import numpy as np

cdef enum Variant:
    MULTINOMIAL, COMPLEMENT, BERNOULLI

VARIANTS = {"multinomial": MULTINOMIAL, "complement": COMPLEMENT, "bernoulli": BERNOULLI}


@cython.final
cdef class HeldOutTerms:
    """For the Bernoulli variant, `class_sizes` has those with and without a text of their own."""

    cdef Lines counts
    cdef Buffer totals, positions, class_sizes
    cdef Py_ssize_t k, n_terms, stride
    cdef double alpha
    cdef Variant variant

    def __init__(self, counts, double alpha, str variant, class_sizes):
        self.k, self.n_terms = np.shape(counts)
        self.stride, self.alpha, self.variant = round_up(self.k, LANES), alpha, VARIANTS[variant]
        self.counts = Lines(counts, (self.k, self.n_terms))
        self.totals = new_table(np.sum(counts, axis=0), (self.n_terms,))
        self.positions = new_table(np.arange(self.k), (self.k,))
        self.class_sizes = new_table(class_sizes, (2, self.k))

    def sums(self, values, cnp.ndarray labels not None, cnp.ndarray weights):
        """By text and class, the sum over its terms, without the normalisers. And for each text:
        Σ x over all its terms; Σ x and Σ x² over those that other texts have too; and the number of
        the rest, which a model without it would not know."""
        cdef Matrix X = new_matrix(values, self.n_terms, True)
        cdef const int32_t* row_labels = labels_of(labels, X.n_rows, self.k)
        cdef const double* row_weights = weights_of(weights, X.n_rows)
        if not X.sparse:
            raise TypeError("This kernel needs sparse rows.")
        sums, sizes = np.zeros((X.n_rows, self.stride)), np.zeros((X.n_rows, 4))
        cdef real* row_sums = table_of(sums, X.n_rows * self.stride)
        cdef real* row_sizes = table_of(sizes, X.n_rows * 4)
        cdef Py_ssize_t row
        with nogil:
            for row in range(X.n_rows):
                self.add_text(
                    X, X.read_entries(row, False), row_labels[row],
                    row_weights[row] if row_weights else 1, row_sums + row * self.stride,
                    row_sizes + row * 4,
                )
        X.check(0)
        return sums[:, :self.k], sizes

    cdef void add_text(
        self, Matrix X, Py_ssize_t n, int32_t label, double weight, real* sums, real* sizes
    ) noexcept nogil:
        cdef Py_ssize_t i, c, ahead
        cdef double x, total, known
        cdef const real* line
        cdef Vec counts, left, size, term, zero = splat(0), alpha = splat(self.alpha)
        cdef Mask is_other
        for i in range(n):
            ahead = X.columns[min(i + 8, n - 1)]
            prefetch(self.totals.data + ahead)
            for c in strided(0, self.k, LANES):
                prefetch(self.counts.data + ahead * self.counts.stride + c)
            x = 1 if self.variant == BERNOULLI else X.entries.data[i]
            total = self.totals.data[X.columns[i]]
            known = x if total - weight * x > 1e-9 * total else 0
            sizes[0], sizes[1], sizes[2] = sizes[0] + x, sizes[1] + known, sizes[2] + known * known
            sizes[3] += known == 0
            line = self.counts.data + X.columns[i] * self.counts.stride
            for c in strided(0, self.k, LANES):
                is_other = differs(load(self.positions.data + c), splat(label))
                counts = load(line + c)
                left = select(is_other, counts, maximum(counts - splat(weight * x), zero))
                if self.variant == COMPLEMENT:
                    left = maximum(splat(total - weight * x) - left, zero)
                if self.variant == BERNOULLI:  # it takes the place of the term's absence
                    size = load(self.class_sizes.data + self.k + c)
                    size = select(is_other, load(self.class_sizes.data + c), size)
                    term = left + alpha if known else splat(1)
                    term = logarithm(term / (maximum(size - counts, zero) + alpha))
                else:
                    term = splat(known) * logarithm(left + alpha)
                store(sums + c, load(sums + c) + term)
