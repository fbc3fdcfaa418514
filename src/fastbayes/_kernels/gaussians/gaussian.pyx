# Gaussian log-densities of dense rows. Each centres a value before it squares it.
#
# Needs rows/faults, rows/matrix, rows/memory, rows/tiles, scoring/density, scoring/pruning.

import numpy as np

at_compile_time(GROUP <= 4)  # whiten is written out


cdef inline void subtract_scaled_squares(
    real* scores, const real* tile, Py_ssize_t width, const real* means, const real* scales,
    const real* log_norms, Py_ssize_t stride, Fetch fetch, int n, bint gaps,
) noexcept nogil:
    """scores[c] -= Σ_j ((x_j - mean) · scale)². A gap takes back its share of the offset."""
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
                if gaps:
                    after = select(is_nan(x[u]), before - splat(log_norms[cell]), after)
                sums[c * UNROLL + u] = after
    store_sums(scores, sums, n)


cdef inline void subtract_distances(
    real* scores, const real* tile, Py_ssize_t width, const real* centres, Py_ssize_t stride, int n
) noexcept nogil:
    cdef Vec sums[GROUP * UNROLL]
    load_sums(sums, scores, n)
    subtract_squares(sums, tile, width, centres, stride, n, UNROLL)
    store_sums(scores, sums, n)


cdef void subtract_all_distances(
    real* scores, const real* tile, Py_ssize_t width,
    const real* centres, Py_ssize_t stride, Py_ssize_t k,
) noexcept nogil:
    cdef Py_ssize_t c, grouped = k // GROUP * GROUP
    for c in strided(0, grouped, GROUP):
        subtract_distances(scores + c * ROWS, tile, width, centres + c * stride, stride, GROUP)
    for c in range(grouped, k):
        subtract_distances(scores + c * ROWS, tile, width, centres + c * stride, stride, 1)


cdef inline void add_diagonal_column(
    Vec* sums, const real* tile, const real* mean, real* centred, const real* factor,
    Py_ssize_t d, Py_ssize_t j, int n,
) noexcept nogil:
    """Centre column j, and add it to the n entries from j on."""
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
    """Entries `first` to `first + n` of factor · (x - mean), for a lower-triangular factor.

    `centred` has the earlier columns, and gets these while the multipliers are busy.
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
    cdef Vec z[GROUP * UNROLL]
    cdef int i
    whiten(z, tile, mean, centred, factor, d, first, n)
    for i in range(n * UNROLL):
        score[i % UNROLL] = mul_sub(z[i], z[i], score[i % UNROLL])


cdef class SquaredDistance(Density):
    """-‖x - centre‖²"""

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
    """Σ_j log_norm - ((x_j - mean) · scale)², where scale is 1 / √(2 · variance)."""

    cdef Buffer means, scales, log_norms

    def __init__(self, means, scales, log_norms, bint skip_missing):
        k, d = means.shape
        width = d if k >= FEWEST_PRUNED else min(d, PANEL)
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
        return X.read_tile(first, count, 0, self.n_columns, tile)  # a gap can raise a score

    cdef void subtract_stages(
        self, real* scores, Py_ssize_t lowest, Py_ssize_t n, Py_ssize_t start, Py_ssize_t stop,
        real* tile,
    ) noexcept nogil:
        cdef Py_ssize_t c, width = stop - start
        cdef Fetch nothing = Fetch(<const char*>tile, 0)
        tile += start * ROWS
        for c in range(lowest, lowest + n, 2):
            subtract_pair(self, scores, c, lowest + n - c, tile, start, width, nothing, False)


cdef inline void subtract_pair(
    DiagonalGaussian density, real* scores, Py_ssize_t c, Py_ssize_t n_left, const real* tile,
    Py_ssize_t column, Py_ssize_t width, Fetch fetch, bint gaps,
) noexcept nogil:
    """With three operations to a sum, two components are enough to hide the latency."""
    cdef Py_ssize_t d = density.n_columns
    cdef const real* means = density.means.data + c * d + column
    cdef const real* scales = density.scales.data + c * d + column
    cdef const real* log_norms = density.log_norms.data + c * d + column
    scores += c * ROWS
    if n_left > 1:
        subtract_scaled_squares(scores, tile, width, means, scales, log_norms, d, fetch, 2, gaps)
    else:
        subtract_scaled_squares(scores, tile, width, means, scales, log_norms, d, fetch, 1, gaps)


cdef class FullGaussian(StagedDensity):
    """offset - ‖factor · (x - mean)‖², with a lower-triangular factor for each component."""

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
        cdef Py_ssize_t c, k = self.n_components, d = self.n_columns, n = k if d <= PANEL else 1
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
        if work > 8 * WORK_UNHEEDED or X.stops_before(work):  # stages do not look for Ctrl-C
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
            factor, mean = self.factors.data + c * d * d, self.means.data + c * d
            centre_tile(centred, tile, start, mean)
            load_sums(score, scores + c * ROWS, 1)
            for j in range(start, spare):
                subtract_whitened_squares(score, tile, mean, centred, factor, d, j, 1)
            for j in strided(max(start, spare), stop, GROUP):
                subtract_whitened_squares(score, tile, mean, centred, factor, d, j, GROUP)
            store_sums(scores + c * ROWS, score, 1)


cdef class TiedGaussian(StagedDensity):
    """offset - ‖factor · (x - mean)‖², with one factor. So a row is whitened only once."""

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
    """A point among the given ones that a stray does not move: the median of a few of them."""
    few = np.sort(points[:: 1 + len(points) // 16], axis=0)
    return few[len(few) // 2].astype(dtype)
