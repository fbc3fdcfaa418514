# Multivariate t distributions, on top of the Gaussians' kernels (Peel and McLachlan, 2000).
#
# Take a row with p observed values, at the squared Mahalanobis distance δ from a component that has
# ν degrees of freedom. Its log-density is
#
#     the Gaussian's log-density at its peak + constant(ν, p) - (ν + p) / 2 · log(1 + δ / ν).
#
# Directions in which the training rows were flat are taken off p.
#
# In EM it counts as a Gaussian row of weight u = (ν + p) / (ν + δ). `StudentDensity` keeps u and
# the logarithm for a chunk of rows, so that `StudentScatter` need not compute δ again.
#
# Needs gaussians/marginal, rows/matrix, rows/memory, rows/tiles, scoring/density.

cimport cython
cimport numpy as cnp

import numpy as np

# Heavy tails leave no responsibility at 0, so no accumulator could skip a row. One under this share
# of its component's mean is dropped. As u δ is bounded, that changes no sum by a larger share.
cdef double NEGLIGIBLE_SHARE = 1e-11


@cython.final
cdef class StudentDensity(Density):
    """Scores a row by t distributions.

    `distances` scores -δ / 2, and `dofs` has shape (k,). `constants` has shape (k, d + 1), and is
    by the number of observed values, of which `n_flat` do not count in p. For complete rows, the
    offset of `distances` is the Gaussians' peak. If values may be missing, `peaks` scores that for
    each row.

    With `remembers`, it belongs to one E-step on one thread, and may not be shared.
    """

    cdef Density distances, peaks
    cdef Buffer dofs, constants
    cdef Py_ssize_t half_distances_at, n_observed_at, tile_at  # after the others' scratch
    cdef real n_flat
    cdef bint remembers
    cdef Py_ssize_t height  # of a chunk
    # For the rows of the present chunk: u and log(1 + δ / ν) in the layout of scores, and the
    # numbers of observed values.
    cdef Buffer row_weights, logarithms, n_observed

    def __init__(
        self, Density distances not None, Density peaks, dofs, constants, real n_flat,
        bint remembers,
    ):
        k, d = distances.n_components, distances.n_columns
        if peaks is None:
            self.describe((k, d), distances.offset + constants[:, d], distances.scratch_size)
        elif (peaks.n_components, peaks.n_columns) == (k, d):
            self.describe((k, d), peaks.offset, max(distances.scratch_size, peaks.scratch_size))
            self.tile_at = self.reserve(ROWS)
        else:
            raise ValueError("The distances and the peaks differ in shape.")
        self.half_distances_at = self.reserve(k * ROWS)
        self.n_observed_at = self.reserve(ROWS)
        self.tolerated = distances.tolerated
        self.distances = distances
        self.peaks = peaks
        self.dofs = new_table(dofs, (k,))
        self.constants = new_table(constants, (k, d + 1))
        self.n_flat = n_flat
        self.remembers = remembers
        self.height = chunk_height(k)
        if remembers:
            self.row_weights = new_buffer(k * self.height)
            self.logarithms = new_buffer(k * self.height)
            self.n_observed = new_buffer(self.height)

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        cdef Py_ssize_t c, i, at, k = self.n_components, place = first % self.height
        cdef real* half_distances = scratch + self.half_distances_at
        cdef real* n_observed = scratch + self.n_observed_at
        cdef Vec dof, inverse_dof, stretch, p, total_dof, score
        cdef Vec row_weights[UNROLL]
        cdef Vec logarithms[UNROLL]
        cdef int u
        if self.remembers:
            n_observed = self.n_observed.data + place
        for i in strided(0, ROWS, LANES):
            store(n_observed + i, splat(self.n_columns))
        if self.peaks is not None:
            self.add_peaks(X, first, count, scores, n_observed, scratch)
        clear_scores(half_distances, k)
        self.distances.add_log_density(X, first, count, half_distances, scratch)

        for c in range(k):
            dof = splat(self.dofs.data[c])
            inverse_dof = splat(1 / self.dofs.data[c])
            for u in range(UNROLL):
                at = c * ROWS + u * LANES
                stretch = mul_sub(load(half_distances + at), inverse_dof + inverse_dof, splat(1))
                # 0 · stretch is NaN if δ has overflowed, which makes the row impossible.
                logarithms[u] = mul_add(splat(0), stretch, logarithm(stretch))
                p = maximum(load(n_observed + u * LANES) - splat(self.n_flat), splat(0))
                total_dof = dof + p
                row_weights[u] = total_dof * inverse_dof / stretch
                score = mul_sub(total_dof * splat(0.5), logarithms[u], load(scores + at))
                store(scores + at, score)
            if self.remembers:
                store_sums(self.row_weights.data + place * k + c * ROWS, row_weights, 1)
                store_sums(self.logarithms.data + place * k + c * ROWS, logarithms, 1)

    cdef void add_peaks(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* n_observed,
        real* scratch,
    ) noexcept nogil:
        """Take each row's missing values off `n_observed`, and add its peaks and constants."""
        cdef Py_ssize_t c, i, j, d = self.n_columns
        cdef real* column = scratch + self.tile_at
        for j in range(d):
            if not X.read_tile(first, count, j, 1, column):
                for i in range(count):
                    n_observed[i] -= column[i] != column[i]
        self.peaks.add_log_density(X, first, count, scores, scratch)
        for c in range(self.n_components):
            for i in range(count):
                scores[c * ROWS + i] += self.constants.data[c * (d + 1) + <Py_ssize_t>n_observed[i]]


@cython.final
cdef class StudentScatter(Accumulator):
    """Hands a Gaussian accumulator the responsibilities w times the weights u of `density`.

    It also sums what the update of the degrees of freedom needs.
    """

    cdef StudentDensity density
    cdef readonly Accumulator gaussian
    cdef bint completes_rows  # whether that is a CompletedScatter
    cdef Py_ssize_t weights_at, totals_at  # after the Gaussian accumulator's scratch
    cdef cnp.ndarray sums, weight_by_n_observed

    def __init__(self, StudentDensity density not None, Accumulator gaussian not None):
        k, d = self.n_components, self.n_columns = density.n_components, density.n_columns
        if not density.remembers or (gaussian.n_components, gaussian.n_columns) != (k, d):
            raise ValueError("The accumulator needs a density that remembers, of its own shape.")
        self.reserve(gaussian.scratch_size)
        self.weights_at = self.reserve(k * density.height)
        self.totals_at = self.reserve(k)
        self.tolerated = gaussian.tolerated
        self.density = density
        self.gaussian = gaussian
        self.completes_rows = isinstance(gaussian, CompletedScatter)
        self.sums = np.zeros((3, k))
        self.weight_by_n_observed = np.zeros((k, d + 1))

    def totals(self):
        """Return Σ w u, Σ w u² and Σ w log(1 + δ / ν) as (3, k), and Σ w as (k, d + 1).

        The last is by the number of observed values.
        """
        return self.sums, self.weight_by_n_observed

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t c, k = self.n_components
        cdef real* scaled = scratch + self.weights_at
        cdef real least
        for c in range(k):
            least = NEGLIGIBLE_SHARE * totals[c] / count
            scratch[self.totals_at + c] = self.scale_weights(c, count, weights, least, scaled)
            self.count_observed(c, count, weights, totals[c])
        if self.completes_rows:
            # A missing value's conditional variance is 1 / u times a Gaussian's, which cancels u.
            (<CompletedScatter>self.gaussian).add_rows(X, first, count, scaled, weights, scratch)
        else:
            self.gaussian.accumulate(X, first, count, scaled, scratch + self.totals_at, scratch)

    cdef inline real scale_weights(
        self, Py_ssize_t c, Py_ssize_t count, const real* weights, real least, real* scaled
    ) noexcept nogil:
        """Write component c's w u into `scaled`, add to its three sums, and return Σ w u."""
        cdef Py_ssize_t tile, at, k = self.n_components
        cdef double* sums = <double*>cnp.PyArray_DATA(self.sums)
        cdef Vec weight, u, logarithm_of_stretch
        cdef Vec total = splat(0), squares = splat(0), logarithms = splat(0)
        cdef Mask counts
        for tile in strided(0, count, ROWS):
            for at in strided(tile * k + c * ROWS, tile * k + (c + 1) * ROWS, LANES):
                weight = load(weights + at)
                counts = less(splat(least), weight)  # a row of weight 0 may have overflowed
                u = select(counts, load(self.density.row_weights.data + at), splat(0))
                logarithm_of_stretch = load(self.density.logarithms.data + at)
                logarithms = select(
                    counts, mul_add(weight, logarithm_of_stretch, logarithms), logarithms
                )
                store(scaled + at, weight * u)
                total = total + weight * u
                squares = mul_add(weight * u, u, squares)
        sums[c] += sum_lanes(total)
        sums[k + c] += sum_lanes(squares)
        sums[2 * k + c] += sum_lanes(logarithms)
        return sum_lanes(total)

    cdef inline void count_observed(
        self, Py_ssize_t c, Py_ssize_t count, const real* weights, real total
    ) noexcept nogil:
        """Add component c's responsibilities to its weights by the number of observed values."""
        cdef Py_ssize_t i, k = self.n_components, d = self.n_columns
        cdef double* by_p = <double*>cnp.PyArray_DATA(self.weight_by_n_observed) + c * (d + 1)
        if self.density.peaks is None:
            by_p[d] += total
            return
        for i in range(count):
            by_p[<Py_ssize_t>self.density.n_observed.data[i]] += (
                weights[i // ROWS * ROWS * k + c * ROWS + i % ROWS]
            )
