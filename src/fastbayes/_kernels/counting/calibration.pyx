# The log loss of a calibrated text classifier, and the sums that its derivatives need.
#
# A text's calibrated score for class c is
#
#     log_prior[c] + shift_share · shift[c] + margin[c],    margin[c] = factor · evidence[c]
#
# where the evidence is a held-out log-likelihood, less that of the text's own class. Each text has
# a factor and a shift_share, and each class has a shift. Classes go in lanes.
#
# Needs rows/memory.

cimport cython
from libc.math cimport log

import numpy as np

# The log prior of padding, and of a class that does not compete for a text. It stands for -inf,
# but stays finite in arithmetic.
cdef double NO_RIVAL = -1e300


@cython.final
cdef class CalibrationLoss:
    """Holds the texts' evidence, and evaluates the loss for given factors and shifts.

    `evidence` has shape (n_texts, k). `log_priors` has that shape too, or (1, k) to serve all
    texts. `shift_shares` and `weights` have shape (n_texts,).
    """

    cdef Buffer evidence, log_priors, shift_shares, weights
    cdef Py_ssize_t n, k, stride, prior_stride

    def __init__(self, evidence, log_priors, shift_shares, weights):
        self.n, self.k = np.shape(evidence)
        self.stride = round_up(self.k, LANES)
        self.prior_stride = self.stride if len(log_priors) > 1 else 0
        self.evidence = new_table(evidence, (self.n, self.k))
        padded = np.full((self.n if self.prior_stride else 1, self.stride), NO_RIVAL)
        padded[:, :self.k] = np.maximum(log_priors, NO_RIVAL)
        self.log_priors = new_table(padded, padded.shape)
        self.shift_shares = new_table(shift_shares, (self.n,))
        self.weights = new_table(weights, (self.n,))

    def sums(self, factors, shifts):
        """Return (total, by_text, by_class), for a factor for each text and a shift for each class.

        With p = softmax(score), and every term multiplied by its text's weight:

        - `total` is Σ log Σ_c exp(score) over the texts;
        - `by_text`, of shape (2, n_texts), has the mean and the variance of the margins under p;
        - `by_class`, of shape (2, k), has Σ shift_share · p and Σ shift_share² · p (1 - p).
        """
        cdef Buffer text_factors = new_table(factors, (self.n,))
        cdef Buffer class_shifts = new_table(shifts, (self.k,))
        cdef Buffer scratch = new_buffer(self.stride)
        by_text, by_class = np.empty((2, self.n)), np.zeros((2, self.stride))
        cdef real* moments = table_of(by_text, 2 * self.n)
        cdef real* class_sums = table_of(by_class, 2 * self.stride)
        cdef double total = 0
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n):
                total += self.add_text(
                    i, text_factors.data[i], class_shifts.data, scratch.data, moments, class_sums
                )
        return total, by_text, by_class[:, :self.k]

    cdef inline double add_text(
        self, Py_ssize_t i, double factor, const real* shifts, real* scratch, real* moments,
        real* class_sums,
    ) noexcept nogil:
        """Add text i to `moments` and `class_sums`, and return weight · log Σ_c exp(score)."""
        # A load may run into the next text's evidence, in lanes whose log prior is NO_RIVAL.
        cdef const real* evidence = self.evidence.data + i * self.k
        cdef const real* log_priors = self.log_priors.data + i * self.prior_stride
        cdef double share = self.shift_shares.data[i], weight = self.weights.data[i]
        cdef Vec score, p, margin, weighted
        cdef Vec peaks = splat(NO_RIVAL), totals = splat(0)
        cdef Vec margin_sums = splat(0), margin_squares = splat(0)
        cdef Py_ssize_t c
        for c in strided(0, self.k, LANES):
            score = mul_add(load(shifts + c), splat(share), load(log_priors + c))
            score = mul_add(load(evidence + c), splat(factor), score)
            peaks = maximum(score, peaks)
            store(scratch + c, score)
        cdef double peak = -least_lane(splat(0) - peaks)

        for c in strided(0, self.k, LANES):
            score = load(scratch + c) - splat(peak)
            # A class that is more than 50 below the peak gets a probability of exactly 0.
            p = exponential(maximum(score, splat(-50)))
            p = select(less(score, splat(-50)), splat(0), p)
            margin = load(evidence + c) * splat(factor)
            totals = totals + p
            margin_sums = mul_add(p, margin, margin_sums)
            margin_squares = mul_add(p * margin, margin, margin_squares)
            store(scratch + c, p)
        cdef double total = sum_lanes(totals), mean = sum_lanes(margin_sums) / total
        moments[i] = weight * mean
        moments[self.n + i] = weight * max(sum_lanes(margin_squares) / total - mean * mean, 0)

        cdef real* curvatures = class_sums + self.stride
        for c in strided(0, self.k, LANES):
            p = load(scratch + c) * splat(1 / total)
            weighted = p * splat(weight * share)
            store(class_sums + c, load(class_sums + c) + weighted)
            store(
                curvatures + c,
                mul_add(weighted * splat(share), splat(1) - p, load(curvatures + c)),
            )
        return weight * (peak + log(total))
