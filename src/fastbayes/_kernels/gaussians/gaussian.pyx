# Gaussian log-densities of dense rows, with diagonal, full or tied covariances.
#
# Each is a constant less a squared distance:
#
#     diagonal:    Σ_j ((x_j - mean_j) · scale_j)²,   scale_j = 1 / √(2 · variance_j)
#     full, tied:  ‖factor · (x - mean)‖²,            factorᵀ factor = covariance⁻¹ / 2
#
# Values are centred before they are squared, since x² - 2 x · mean + mean² would cancel far from
# the origin. The factor is lower-triangular, so entry j of the whitened row needs only the columns
# up to j. That lets scoring/pruning.pyx take all three kinds in stages.
#
# Needs rows/faults, rows/matrix, rows/memory, rows/tiles, scoring/density, scoring/pruning.

import numpy as np

at_compile_time(GROUP <= 4)  # whiten is written out


cdef inline void subtract_scaled_squares(
    real* scores, const real* tile, Py_ssize_t width, const real* means, const real* scales,
    const real* log_norms, Py_ssize_t stride, Fetch fetch, int n, bint has_missing,
) noexcept nogil:
    """Subtract Σ_j ((x_j - mean) · scale)² from the scores of `n` components.

    With `has_missing`, a NaN instead subtracts its column's `log_norm`, which the density's offset
    will add back. So the column is marginalised out.
    """
    cdef Vec sums[GROUP * UNROLL]
    cdef Vec x[UNROLL]
    cdef Vec z, before, after
    cdef Py_ssize_t j, cell
    cdef int c, u
    load_sums(sums, scores, n)
    for j in range(width):
        prefetch(fetch.start + j * fetch.step)
        load_sums(x, tile + j * ROWS, 1)
        for c in range(n):
            cell = c * stride + j
            for u in range(UNROLL):
                z = (x[u] - splat(means[cell])) * splat(scales[cell])
                before = sums[c * UNROLL + u]
                after = mul_sub(z, z, before)
                if has_missing:
                    after = select(is_nan(x[u]), before - splat(log_norms[cell]), after)
                sums[c * UNROLL + u] = after
    store_sums(scores, sums, n)


cdef inline void subtract_distances(
    real* scores, const real* tile, Py_ssize_t width, const real* centres, Py_ssize_t stride, int n
) noexcept nogil:
    """Subtract the squared distances to `n` centres from their scores. `n` is a constant."""
    cdef Vec sums[GROUP * UNROLL]
    load_sums(sums, scores, n)
    subtract_squares(sums, tile, width, centres, stride, n, UNROLL)
    store_sums(scores, sums, n)


cdef void subtract_all_distances(
    real* scores, const real* tile, Py_ssize_t width,
    const real* centres, Py_ssize_t stride, Py_ssize_t k,
) noexcept nogil:
    """Subtract the squared distances to `k` centres from their scores, a group at a time."""
    cdef Py_ssize_t c, grouped = k // GROUP * GROUP
    for c in strided(0, grouped, GROUP):
        subtract_distances(scores + c * ROWS, tile, width, centres + c * stride, stride, GROUP)
    for c in range(grouped, k):
        subtract_distances(scores + c * ROWS, tile, width, centres + c * stride, stride, 1)


cdef inline void add_diagonal_column(
    Vec* sums, const real* tile, const real* mean, real* centred, const real* factor,
    Py_ssize_t d, Py_ssize_t j, int n,
) noexcept nogil:
    """Centre column j, and add factor[j + c, j] times it to sums[c], for each c below `n`."""
    cdef Vec x[UNROLL]
    cdef Vec weight
    cdef int c, u
    if n <= 0:
        return
    for u in range(UNROLL):
        x[u] = load(tile + j * ROWS + u * LANES) - splat(mean[j])
    for c in range(n):
        weight = splat(factor[(j + c) * d + j])
        for u in range(UNROLL):
            sums[c * UNROLL + u] = mul_add(weight, x[u], sums[c * UNROLL + u])
    store_sums(centred + j * ROWS, x, 1)


cdef inline void whiten(
    Vec* sums, const real* tile, const real* mean, real* centred, const real* factor,
    Py_ssize_t d, Py_ssize_t first, int n,
) noexcept nogil:
    """Compute entries [first, first + n) of factor · (x - mean), into `sums`.

    `centred` must hold x - mean for the earlier columns. These `n` columns are centred and added to
    it on the way, while the multipliers are busy.
    """
    fill_sums(sums, splat(0), n)
    add_products(sums, centred, first, factor + first * d, d, 1, n)
    # Written out, because compilers leave a loop this long rolled, and its sums in memory.
    add_diagonal_column(sums, tile, mean, centred, factor, d, first, n)
    add_diagonal_column(sums + UNROLL, tile, mean, centred, factor, d, first + 1, n - 1)
    add_diagonal_column(sums + 2 * UNROLL, tile, mean, centred, factor, d, first + 2, n - 2)
    add_diagonal_column(sums + 3 * UNROLL, tile, mean, centred, factor, d, first + 3, n - 3)


cdef inline void subtract_whitened_squares(
    Vec* score, const real* tile, const real* mean, real* centred, const real* factor,
    Py_ssize_t d, Py_ssize_t first, int n,
) noexcept nogil:
    """Subtract from `score` the squares of entries [first, first + n) of factor · (x - mean)."""
    cdef Vec z[GROUP * UNROLL]
    cdef int i
    whiten(z, tile, mean, centred, factor, d, first, n)
    for i in range(n * UNROLL):
        score[i % UNROLL] = mul_sub(z[i], z[i], score[i % UNROLL])


cdef class SquaredDistance(Density):
    """Scores a row by -‖x - centre‖². `centres` has shape (k, d)."""

    cdef Buffer centres

    def __init__(self, centres):
        self.describe(centres.shape, 0, min(centres.shape[1], PANEL) * ROWS)
        self.centres = new_table(centres, centres.shape)

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* tile
    ) noexcept nogil:
        cdef Py_ssize_t d = self.n_columns, j, width
        for j in strided(0, d, PANEL):
            width = min(<Py_ssize_t>PANEL, d - j)
            X.read_tile(first, count, j, width, tile)
            subtract_all_distances(scores, tile, width, self.centres.data + j, d, self.n_components)


cdef class DiagonalGaussian(StagedDensity):
    """Scores a row by Σ_j log_norm_j - ((x_j - mean_j) · scale_j)².

    All three parameters have shape (k, d). The scale is 1 / √(2 · variance). With `skip_missing`, a
    NaN is left out of the sum, and otherwise it is an error.
    """

    cdef Buffer means, scales, log_norms

    def __init__(self, means, scales, log_norms, bint skip_missing):
        k, d = means.shape
        width = d if k >= FEWEST_PRUNED else min(d, PANEL)  # pruning needs all columns at once
        self.describe((k, d), log_norms.sum(axis=1), width * ROWS)
        self.means = new_table(means, (k, d))
        self.scales = new_table(scales, (k, d))
        self.log_norms = new_table(log_norms, (k, d))
        self.tolerated = MISSING if skip_missing else 0

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* tile
    ) noexcept nogil:
        cdef Py_ssize_t c, j, width, k = self.n_components, d = self.n_columns
        cdef bint is_complete
        cdef Fetch fetch
        for j in strided(0, d, PANEL):
            width = min(<Py_ssize_t>PANEL, d - j)
            is_complete = X.read_tile(first, count, j, width, tile)
            for c in range(0, k, 2):
                fetch = X.upcoming(first, j, c // 2)
                if is_complete:
                    subtract_pair(self, scores, c, k - c, tile, j, width, fetch, False)
                else:
                    subtract_pair(self, scores, c, k - c, tile, j, width, fetch, True)

    cdef bint read_stages(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* tile
    ) noexcept nogil:
        # A missing value can raise a score, so only a complete tile may be taken in stages.
        return X.read_tile(first, count, 0, self.n_columns, tile)

    cdef void subtract_stages(
        self, real* scores, Py_ssize_t lowest, Py_ssize_t n, Py_ssize_t start, Py_ssize_t stop,
        real* tile,
    ) noexcept nogil:
        cdef Py_ssize_t c, width = stop - start
        cdef Fetch no_fetch = Fetch(<const char*>tile, 0)
        tile += start * ROWS
        for c in range(lowest, lowest + n, 2):
            subtract_pair(self, scores, c, lowest + n - c, tile, start, width, no_fetch, False)


cdef inline void subtract_pair(
    DiagonalGaussian density, real* scores, Py_ssize_t c, Py_ssize_t n_left, const real* tile,
    Py_ssize_t column, Py_ssize_t width, Fetch fetch, bint has_missing,
) noexcept nogil:
    """Subtract a panel's terms from components c and c + 1, or from c alone if `n_left` is 1.

    With three operations to a sum, two components are enough to hide the latency.
    """
    cdef Py_ssize_t d = density.n_columns
    cdef const real* means = density.means.data + c * d + column
    cdef const real* scales = density.scales.data + c * d + column
    cdef const real* log_norms = density.log_norms.data + c * d + column
    scores += c * ROWS
    if n_left > 1:
        subtract_scaled_squares(
            scores, tile, width, means, scales, log_norms, d, fetch, 2, has_missing
        )
    else:
        subtract_scaled_squares(
            scores, tile, width, means, scales, log_norms, d, fetch, 1, has_missing
        )


cdef class FullGaussian(StagedDensity):
    """Scores a row by offset - ‖factor · (x - mean)‖², with a factor for each component.

    `means` has shape (k, d), and `factors` has shape (k, d, d) and is lower-triangular.
    """

    cdef Buffer means, factors
    cdef Py_ssize_t centred_at

    def __init__(self, means, factors, offset):
        k, d = means.shape
        self.describe((k, d), offset, d * ROWS)
        self.centred_at = self.reserve(d * ROWS)
        self.means = new_table(means, (k, d))
        self.factors = new_table(factors, (k, d, d))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* tile
    ) noexcept nogil:
        cdef Py_ssize_t c, k = self.n_components, d = self.n_columns
        cdef Py_ssize_t n = k if d <= PANEL else 1  # components between two checks for Ctrl-C
        X.read_tile(first, count, 0, d, tile)
        for c in strided(0, k, n):
            if d > PANEL and X.stops_before(ROWS * d * d // 2):
                return
            self.subtract_stages(scores, c, n, 0, d, tile)

    cdef bint read_stages(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* tile
    ) noexcept nogil:
        cdef Py_ssize_t d = self.n_columns
        cdef double work = <double>ROWS * self.n_components * d * d / 2
        if work > 8 * SIGNAL_INTERVAL or X.stops_before(work):  # stages do not check for Ctrl-C
            return False
        return X.read_tile(first, count, 0, d, tile)

    cdef void subtract_stages(
        self, real* scores, Py_ssize_t lowest, Py_ssize_t n, Py_ssize_t start, Py_ssize_t stop,
        real* tile,
    ) noexcept nogil:
        cdef Py_ssize_t c, j, d = self.n_columns, spare = d % GROUP
        cdef real* centred = tile + self.centred_at
        cdef const real* factor
        cdef const real* mean
        cdef Vec score[UNROLL]
        for c in range(lowest, lowest + n):
            factor = self.factors.data + c * d * d
            mean = self.means.data + c * d
            centre_tile(centred, tile, start, mean)
            load_sums(score, scores + c * ROWS, 1)
            # The columns that fill no group come first, where the factor's rows are shortest.
            for j in range(start, spare):
                subtract_whitened_squares(score, tile, mean, centred, factor, d, j, 1)
            for j in strided(max(start, spare), stop, GROUP):
                subtract_whitened_squares(score, tile, mean, centred, factor, d, j, GROUP)
            store_sums(scores + c * ROWS, score, 1)


cdef class TiedGaussian(StagedDensity):
    """Scores a row by offset - ‖factor · (x - mean)‖², with one factor for all components.

    That norm is the distance between factor · (x - origin) and factor · (mean - origin). So a row
    is whitened only once. The origin lies among the means, so that the difference cancels little.
    """

    cdef Buffer origin, factor, whitened_means
    cdef Py_ssize_t centred_at

    def __init__(self, means, factor, offset):
        k, d = means.shape
        self.describe((k, d), offset, d * ROWS)
        self.centred_at = self.reserve(d * ROWS)
        origin = middle_of(means)
        self.origin = new_table(origin, (d,))
        self.factor = new_table(factor, (d, d))
        centred = means.astype(np.float64) - origin
        self.whitened_means = new_table(np.einsum("ij,cj->ci", factor, centred), (k, d))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* tile
    ) noexcept nogil:
        if self.read_stages(X, first, count, tile):
            self.subtract_stages(scores, 0, self.n_components, 0, self.n_columns, tile)

    cdef bint read_stages(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* tile
    ) noexcept nogil:
        """Read a tile and whiten it in place. Returns False only after an interruption."""
        cdef Py_ssize_t j, d = self.n_columns, spare = d % GROUP
        cdef real* centred = tile + self.centred_at
        cdef Vec z[GROUP * UNROLL]
        if X.stops_before(ROWS * d * d // 2):
            return False
        X.read_tile(first, count, 0, d, tile)
        for j in range(spare):
            whiten(z, tile, self.origin.data, centred, self.factor.data, d, j, 1)
            store_sums(tile + j * ROWS, z, 1)
        for j in strided(spare, d, GROUP):
            whiten(z, tile, self.origin.data, centred, self.factor.data, d, j, GROUP)
            store_sums(tile + j * ROWS, z, GROUP)
        return True

    cdef void subtract_stages(
        self, real* scores, Py_ssize_t lowest, Py_ssize_t n, Py_ssize_t start, Py_ssize_t stop,
        real* tile,
    ) noexcept nogil:
        cdef Py_ssize_t d = self.n_columns
        subtract_all_distances(
            scores + lowest * ROWS, tile + start * ROWS, stop - start,
            self.whitened_means.data + lowest * d + start, d, n,
        )


cdef middle_of(points):
    """Return the column medians of up to 16 evenly spaced points. An outlier hardly moves them."""
    sample = np.sort(points[:: 1 + len(points) // 16], axis=0)
    return sample[len(sample) // 2].astype(dtype)
