# The log loss of texts under a calibration, and its derivatives. A text's scores are
#
#     log_prior[c] + shift_share · shift[c] + margin[c],    margin[c] = factor · evidence[c]
#
# and its evidence is measured from that of its own class.
#
# Needs rows/memory.

cimport cython
from libc.math cimport log

import numpy as np

cdef double NO_RIVAL = -1e300  # the log prior of a class that a text does not meet


@cython.final
cdef class CalibrationLoss:
    """`evidence` and `log_priors` are texts × classes. One line of the second may serve all."""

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
        """Three results, each times the texts' weights:

        - Σ log Σ_c exp(score), over the texts;
        - by text, the mean and the variance of its margins under its probabilities p;
        - by class, Σ shift_share · p and Σ shift_share² · p (1 - p), over the texts.
        """
        cdef Buffer text_factors = new_table(factors, (self.n,))
        cdef Buffer class_shifts = new_table(shifts, (self.k,)), chances = new_buffer(self.stride)
        by_text, by_class = np.empty((2, self.n)), np.zeros((2, self.stride))
        cdef real* moments = table_of(by_text, 2 * self.n)
        cdef real* class_sums = table_of(by_class, 2 * self.stride)
        cdef double total = 0
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n):
                total += self.add_text(
                    i, text_factors.data[i], class_shifts.data, chances.data, moments, class_sums
                )
        return total, by_text, by_class[:, :self.k]

    cdef inline double add_text(
        self, Py_ssize_t i, double factor, const real* shifts, real* chances, real* moments,
        real* class_sums,
    ) noexcept nogil:
        # A load may run into the next text's evidence, in lanes whose log prior is NO_RIVAL.
        cdef const real* evidence = self.evidence.data + i * self.k
        cdef const real* log_priors = self.log_priors.data + i * self.prior_stride
        cdef double share = self.shift_shares.data[i], weight = self.weights.data[i]
        cdef Vec score, chance, margin, weighted
        cdef Vec peaks = splat(NO_RIVAL), totals = splat(0), firsts = splat(0), seconds = splat(0)
        cdef Py_ssize_t c
        for c in strided(0, self.k, LANES):
            score = mul_add(load(shifts + c), splat(share), load(log_priors + c))
            score = mul_add(load(evidence + c), splat(factor), score)
            peaks = maximum(score, peaks)
            store(chances + c, score)
        cdef double peak = -least_lane(splat(0) - peaks)

        for c in strided(0, self.k, LANES):
            score = load(chances + c) - splat(peak)
            chance = exponential(maximum(score, splat(-50)))
            chance = select(less(score, splat(-50)), splat(0), chance)
            margin = load(evidence + c) * splat(factor)
            totals = totals + chance
            firsts = mul_add(chance, margin, firsts)
            seconds = mul_add(chance * margin, margin, seconds)
            store(chances + c, chance)
        cdef double total = sum_lanes(totals), mean = sum_lanes(firsts) / total
        moments[i] = weight * mean
        moments[self.n + i] = weight * max(sum_lanes(seconds) / total - mean * mean, 0)

        cdef real* bends = class_sums + self.stride
        for c in strided(0, self.k, LANES):
            chance = load(chances + c) * splat(1 / total)
            weighted = chance * splat(weight * share)
            store(class_sums + c, load(class_sums + c) + weighted)
            store(bends + c, mul_add(weighted * splat(share), splat(1) - chance, load(bends + c)))
        return weight * (peak + log(total))
