# The E-step of several mixtures at once, each of which weighs the same rows in its own way.
#
# Needs rows/matrix, rows/memory, rows/tiles, scoring/density, scoring/normaliser.
# Needs scoring/pruning, scoring/scorer.

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t


@cython.final
cdef class StackedScorer(Scorer):
    """Scores rows under `n_mixtures` mixtures that have equally many components.

    The components are in order: all of the first mixture's, then all of the second's, and so on.
    `expect` takes weights of shape (n_rows, n_mixtures), and finds each mixture's posteriors among
    its own components. Of the outputs of `evaluate`, only "joint" is of use.
    """

    def __init__(self, densities, log_prior, Py_ssize_t n_mixtures):
        super().__init__(densities, log_prior)
        if n_mixtures < 1 or self.n_components % n_mixtures:
            raise ValueError("The components cannot be shared equally among the mixtures.")
        self.n_mixtures = n_mixtures

    cdef double weigh_chunk(
        self, tuple matrices, Py_ssize_t start, Py_ssize_t size, const double* row_weights,
        Pruning* pruning, real* chunk, real* scratch, real* totals, Py_ssize_t* n_impossible,
    ) noexcept nogil:
        cdef Py_ssize_t first, count, mixture, i
        cdef real tile_weights[ROWS]
        cdef real* scores
        cdef double log_likelihood = 0
        clear(totals, self.n_components)
        for first in strided(0, size, ROWS):
            count = min(<Py_ssize_t>ROWS, size - first)
            scores = chunk + first * self.n_components
            clear_scores(scores, self.n_components)
            for i in range(self.n_densities):
                (<Density>item_of(<PyObject*>self.densities, i)).add_log_density(
                    <Matrix>item_of(<PyObject*>matrices, i), start + first, count, scores, scratch
                )
            read_weights(tile_weights, NULL, 0, count)
            for mixture in range(self.n_mixtures):
                for i in range(count if row_weights else 0):
                    tile_weights[i] = row_weights[(start + first + i) * self.n_mixtures + mixture]
                log_likelihood += self.weigh_tile(
                    mixture, tile_weights, pruning, scores, totals, n_impossible
                )
        return log_likelihood

    cdef inline double weigh_tile(
        self, Py_ssize_t mixture, const real* weights, Pruning* pruning, real* all_scores,
        real* totals, Py_ssize_t* n_impossible,
    ) noexcept nogil:
        """Turn one mixture's scores into responsibilities, and return Σ weight · log-density."""
        cdef Py_ssize_t c, k = self.n_components // self.n_mixtures, first = mixture * k
        cdef real* scores = all_scores + first * ROWS
        cdef Vec peak[UNROLL]
        add_offsets(scores, self.offsets.data + first, k, peak)
        cdef uint64_t impossible = rows_without_peak(peak, ROWS)
        if impossible:
            fall_back_on_prior(scores, self.log_prior.data + first, k, peak)
            n_impossible[0] += count_weighted(impossible, weights)
        for c in range(k):
            pruning.candidates.components[c] = c
        pruning.candidates.count = k
        return to_responsibilities(
            scores, pruning.candidates, peak, weights, pruning.negligible, totals + first
        )
