# Leave-one-out log-likelihoods of training texts under naive Bayes, without refitting.
#
# The model is only counts, so leaving a text out means subtracting its counts from those of its own
# class. Terms that no other text has then drop out of the vocabulary, and are called lone. With
# N_ct the remaining count of term t in class c, N_c their total and V the remaining vocabulary's
# size, the multinomial log-likelihood is
#
#     Σ_t x_t · log(N_ct + alpha)  -  (Σ_t x_t) · log(N_c + V · alpha).
#
# `add_terms` computes the first part, and `add_normalisers` the second. The complement variant
# (Rennie et al., 2003) uses the counts of all other classes, and negates the result. The Bernoulli
# variant counts texts, and has a term for each absence too. Classes go in lanes.
#
# Needs rows/lookup, rows/matrix, rows/memory.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t

import numpy as np

cdef enum Variant:
    MULTINOMIAL, COMPLEMENT, BERNOULLI

VARIANTS = {"multinomial": MULTINOMIAL, "complement": COMPLEMENT, "bernoulli": BERNOULLI}

# Most terms occur once in a text, and Σ log(a) = log(Π a) lets them share one logarithm. A product
# of so many factors, each from 1e-30 to 1e30, stays within float64's range.
cdef enum:
    FACTORS_IN_A_PRODUCT = 10

cdef double LARGEST_EVIDENCE = 1e9  # results are clipped to this, so that float32 holds its square


cdef struct HeldOutText:
    int32_t label
    double weight
    double whole  # Σ x over all its terms
    double known, known_squares  # Σ x and Σ x² over those that other texts have too
    double n_lone  # the number of its terms that no other text has


@cython.final
cdef class HeldOutTerms:
    """Scores each training text under the model of all other texts, for several smoothings.

    `counts` has shape (k, n_columns), and holds the model's counts for the texts' columns. `alphas`
    has shape (n_alphas, k). `n_terms` is the size of the model's vocabulary.

    `class_totals` has shape (2, k). Its first row is each class's size, in terms, or in texts for
    the Bernoulli variant. Only that variant uses the second row, which is the size without one text
    of the class, and `log_absences`. That has shape (2, n_alphas, k), and holds Σ_terms log(texts
    without the term + alpha) at each of the two sizes.
    """

    cdef Lines counts, alphas
    cdef Buffer totals  # each term's count over all classes
    cdef Buffer positions  # 0, 1, ..., k - 1, to find the lane of a text's class
    cdef Buffer class_totals, log_absences
    cdef Py_ssize_t k, n_columns, n_alphas, stride
    cdef double n_terms, mean_length, grand_total
    cdef Variant variant
    cdef bint may_multiply  # whether all factors are in range for FACTORS_IN_A_PRODUCT
    cdef bint has_unit_norms, has_equal_lengths  # how the weighting normalised each text

    def __init__(
        self, counts, alphas, str variant, class_totals, log_absences, double n_terms,
        str weighting, double mean_length,
    ):
        self.k, self.n_columns = np.shape(counts)
        self.n_alphas, self.variant = len(alphas), VARIANTS[variant]
        self.stride = round_up(self.k, LANES)
        self.n_terms = n_terms
        self.mean_length = mean_length
        self.has_unit_norms = weighting == "tfidf"
        self.has_equal_lengths = weighting == "length"
        self.counts = Lines(counts, (self.k, self.n_columns))
        self.alphas = Lines(np.transpose(alphas), (self.k, self.n_alphas))
        totals = np.sum(counts, axis=0)
        self.totals = new_table(totals, (self.n_columns,))
        self.positions = new_table(np.arange(self.k), (self.k,))
        self.class_totals = new_table(class_totals, (2, self.k))
        self.log_absences = new_table(log_absences, (2, self.n_alphas, self.k))
        self.grand_total = np.sum(class_totals[0])
        largest_factor = totals.max(initial=0) + np.max(alphas)
        self.may_multiply = np.min(alphas) > 1e-30 and largest_factor < 1e30

    def score(
        self, values, cnp.ndarray labels not None, cnp.ndarray weights, cnp.ndarray evidence,
        cnp.ndarray lengths,
    ):
        """Write the held-out evidence and length of each sparse row of `values`.

        `evidence` is float32, of shape (n_rows, n_alphas, k). It gets each class's log-likelihood
        less that of the text's own class. `lengths` gets Σ x over the terms that are not lone.
        """
        cdef Matrix X = new_matrix(values, self.n_columns, True)
        cdef const int32_t* row_labels = labels_of(labels, X.n_rows, self.k)
        cdef const double* row_weights = weights_of(weights, X.n_rows)
        if not X.sparse:
            raise TypeError("This kernel needs sparse rows.")
        cdef Py_ssize_t row, width = self.n_alphas * self.stride, size = self.n_alphas * self.k
        cdef float* out = <float*>writable_items(evidence, cnp.NPY_FLOAT32, X.n_rows * size)
        cdef double* row_lengths = table_of(lengths, X.n_rows)
        cdef Buffer sums = new_buffer(width), products = new_table(np.ones(width), (width,))
        cdef HeldOutText text
        cdef double weight, rescaling
        with nogil:
            for row in range(X.n_rows):
                weight = row_weights[row] if row_weights else 1
                text = HeldOutText(row_labels[row], weight, 0, 0, 0, 0)
                clear(sums.data, width)
                self.add_terms(X, X.read_entries(row, False), &text, sums.data, products.data)
                self.add_normalisers(&text, sums.data)
                rescaling = self.rescaling(&text)
                row_lengths[row] = text.known * rescaling
                self.write_margins(text.label, sums.data, rescaling, out + row * size)
        X.check(0)

    cdef void add_terms(
        self, Matrix X, Py_ssize_t n, HeldOutText* text, real* sums, real* products
    ) noexcept nogil:
        """Add the part of the log-likelihoods that comes from a text's `n` stored terms.

        It also fills in the totals of `text`. `products` holds ones before and after the call.
        """
        cdef Py_ssize_t i, c, ahead, term, n_factors = 0
        cdef double x, total, known
        for i in range(n):
            ahead = X.columns[min(i + 8, n - 1)]
            prefetch(self.totals.data + ahead)
            for c in strided(0, self.k, LANES):
                prefetch(self.counts.data + ahead * self.counts.stride + c)
            term = X.columns[i]
            x = 1 if self.variant == BERNOULLI else X.entries.data[i]
            total = self.totals.data[term]
            # A term is lone if only rounding error is left once this text's count is taken out.
            known = x if total - text.weight * x > 1e-9 * total else 0
            text.whole += x
            text.known += known
            text.known_squares += known * known
            text.n_lone += known == 0
            if self.variant == BERNOULLI:
                self.add_presence(term, text.label, text.weight, known != 0, sums)
            elif known == 1 and self.may_multiply:
                self.multiply_by_count(term, text.label, text.weight, products)
                n_factors += 1
            elif known:
                self.add_log_count(term, text.label, text.weight, x, sums)
            if n_factors == FACTORS_IN_A_PRODUCT or (n_factors and i == n - 1):
                for c in strided(0, self.n_alphas * self.stride, LANES):
                    store(sums + c, load(sums + c) + logarithm(load(products + c)))
                    store(products + c, splat(1))
                n_factors = 0

    cdef void add_normalisers(self, const HeldOutText* text, real* sums) noexcept nogil:
        """Add the part of the log-likelihoods that depends on the classes' remaining sizes."""
        cdef double n_terms = max(self.n_terms - text.n_lone, 1)
        cdef double taken = text.weight * text.whole
        cdef Py_ssize_t a, c
        cdef const real* absences
        cdef Vec size, term, zero = splat(0)
        cdef Mask is_other
        for c in strided(0, self.k, LANES):
            is_other = differs(load(self.positions.data + c), splat(text.label))
            size = load(self.class_totals.data + c)
            if self.variant == BERNOULLI:
                size = select(is_other, size, load(self.class_totals.data + self.k + c))
            else:
                size = select(is_other, size, maximum(size - splat(taken), zero))
            if self.variant == COMPLEMENT:
                size = maximum(splat(self.grand_total - taken) - size, zero)
            for a in range(self.n_alphas):
                if self.variant == BERNOULLI:
                    absences = self.log_absences.data + a * self.k + c
                    term = select(is_other, load(absences), load(absences + self.n_alphas * self.k))
                    term = term - splat(n_terms) * logarithm(size + splat(2) * self.alpha_at(a, c))
                else:
                    term = logarithm(size + splat(n_terms) * self.alpha_at(a, c))
                    term = splat(-text.known) * term
                store(sums + a * self.stride + c, load(sums + a * self.stride + c) + term)

    cdef inline double rescaling(self, const HeldOutText* text) noexcept nogil:
        """Return the factor that normalises a text again, once its lone terms are dropped."""
        if self.variant == BERNOULLI or not text.known:
            return 1
        if self.has_unit_norms:
            return 1 / sqrt(text.known_squares)
        return self.mean_length / text.known if self.has_equal_lengths else 1

    cdef void write_margins(
        self, int32_t label, const real* sums, double rescaling, float* out
    ) noexcept nogil:
        """Write the rescaled log-likelihoods less that of class `label`, for each smoothing."""
        cdef double margin, factor = -rescaling if self.variant == COMPLEMENT else rescaling
        cdef Py_ssize_t a, c
        for a in range(self.n_alphas):
            for c in range(self.k):
                margin = factor * (sums[a * self.stride + c] - sums[a * self.stride + label])
                out[a * self.k + c] = <float>min(max(margin, -LARGEST_EVIDENCE), LARGEST_EVIDENCE)

    cdef inline Vec counts_left(
        self, Py_ssize_t term, Py_ssize_t c, int32_t label, double taken
    ) noexcept nogil:
        """Return a term's counts in LANES classes from c on, with `taken` removed from `label`.

        For the complement variant, they are the counts in each class's complement.
        """
        cdef Vec counts = load(self.counts.data + term * self.counts.stride + c), zero = splat(0)
        cdef Mask is_other = differs(load(self.positions.data + c), splat(label))
        counts = select(is_other, counts, maximum(counts - splat(taken), zero))
        if self.variant == COMPLEMENT:
            return maximum(splat(self.totals.data[term] - taken) - counts, zero)
        return counts

    cdef inline Vec alpha_at(self, Py_ssize_t a, Py_ssize_t c) noexcept nogil:
        """Return smoothing `a` for LANES classes from c on."""
        return load(self.alphas.data + a * self.alphas.stride + c)

    cdef inline void multiply_by_count(
        self, Py_ssize_t term, int32_t label, double weight, real* products
    ) noexcept nogil:
        """Multiply `products` by N_ct + alpha, for a term that the text has exactly once."""
        cdef Py_ssize_t a, c
        cdef real* product
        cdef Vec left
        for c in strided(0, self.k, LANES):
            left = self.counts_left(term, c, label, weight)
            for a in range(self.n_alphas):
                product = products + a * self.stride + c
                store(product, load(product) * (left + self.alpha_at(a, c)))

    cdef inline void add_log_count(
        self, Py_ssize_t term, int32_t label, double weight, double x, real* sums
    ) noexcept nogil:
        """Add x · log(N_ct + alpha) to `sums`."""
        cdef Py_ssize_t a, c
        cdef real* total
        cdef Vec left
        for c in strided(0, self.k, LANES):
            left = self.counts_left(term, c, label, weight * x)
            for a in range(self.n_alphas):
                total = sums + a * self.stride + c
                store(total, load(total) + splat(x) * logarithm(left + self.alpha_at(a, c)))

    cdef inline void add_presence(
        self, Py_ssize_t term, int32_t label, double weight, bint is_known, real* sums
    ) noexcept nogil:
        """Add log((present + alpha) / (absent + alpha)) for a term, in the Bernoulli variant.

        The normaliser counts every term as absent, and this puts the term's presence in place of
        that. For a lone term, it only cancels the absence.
        """
        cdef Py_ssize_t a, c
        cdef real* total
        cdef Vec left, size, absent, present, alpha
        cdef Mask is_other
        for c in strided(0, self.k, LANES):
            left = self.counts_left(term, c, label, weight)
            is_other = differs(load(self.positions.data + c), splat(label))
            size = load(self.class_totals.data + self.k + c)
            size = select(is_other, load(self.class_totals.data + c), size)
            absent = size - load(self.counts.data + term * self.counts.stride + c)
            absent = maximum(absent, splat(0))
            for a in range(self.n_alphas):
                total, alpha = sums + a * self.stride + c, self.alpha_at(a, c)
                present = left + alpha if is_known else splat(1)
                store(total, load(total) + logarithm(present / (absent + alpha)))
