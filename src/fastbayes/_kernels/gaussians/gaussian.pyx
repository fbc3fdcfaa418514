# Gaussian log-densities of dense rows. Each centres a value before it squares it.
#
# Needs rows/faults, rows/matrix, rows/memory, rows/tiles, scoring/density.

import numpy as np


cdef inline void subtract_scaled_squares(
    real* scores, const real* tile, Py_ssize_t width, const real* means, const real* scales,
    const real* log_norms, Py_ssize_t stride, int n, bint gaps,
) noexcept nogil:
    """scores[c] -= Σ_j ((x_j - mean) · scale)². A gap takes back its share of the offset."""
    cdef Vec sums[GROUP * UNROLL]
    cdef Vec x[UNROLL]
    cdef Vec z, before, after
    cdef Py_ssize_t j, cell
    cdef int c, u
    load_sums(sums, scores, n)
    for j in range(width):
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


cdef inline void whiten(
    Vec* sums, const real* centred, const real* factor, Py_ssize_t d, Py_ssize_t first, int n
) noexcept nogil:
    """Entries `first` to `first + n` of factor · centred, for a lower-triangular factor."""
    cdef int i
    factor += first * d
    fill_sums(sums, splat(0), n)
    add_products(sums, centred, first, factor, d, 1, n)
    for i in range(n):
        add_products(
            sums + i * UNROLL, centred + (first + i) * ROWS, 1, factor + i * d + first + i,
            d, 1, n - i,
        )


cdef inline void subtract_whitened_squares(
    Vec* score, const real* centred, const real* factor, Py_ssize_t d, Py_ssize_t first, int n
) noexcept nogil:
    cdef Vec z[GROUP * UNROLL]
    cdef int i
    whiten(z, centred, factor, d, first, n)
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


cdef class DiagonalGaussian(Density):
    """Σ_j log_norm - ((x_j - mean) · scale)², where scale is 1 / √(2 · variance)."""

    cdef Buffer means, scales, log_norms

    def __init__(self, means, scales, log_norms, bint skip_gaps):
        self.describe(means.shape, log_norms.sum(axis=1), min(means.shape[1], PANEL) * ROWS)
        self.means = new_table(means, means.shape)
        self.scales = new_table(scales, means.shape)
        self.log_norms = new_table(log_norms, means.shape)
        self.tolerated = GAP if skip_gaps else 0

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* tile
    ) noexcept nogil:
        cdef Py_ssize_t d = self.n_columns, j, width
        for j in strided(0, d, PANEL):
            width = min(<Py_ssize_t>PANEL, d - j)
            if X.read_tile(first, count, j, width, tile):
                add_diagonal_panel(self, scores, tile, j, width, False)
            else:
                add_diagonal_panel(self, scores, tile, j, width, True)


cdef inline void add_diagonal_panel(
    DiagonalGaussian density, real* scores, const real* tile,
    Py_ssize_t column, Py_ssize_t width, bint gaps,
) noexcept nogil:
    cdef Py_ssize_t c, k = density.n_components, d = density.n_columns, paired = k // 2 * 2
    cdef const real* means = density.means.data + column
    cdef const real* scales = density.scales.data + column
    cdef const real* log_norms = density.log_norms.data + column
    # With three operations to a sum, two components are enough to hide the latency.
    for c in range(0, paired, 2):
        subtract_scaled_squares(
            scores + c * ROWS, tile, width, means + c * d, scales + c * d, log_norms + c * d,
            d, 2, gaps,
        )
    for c in range(paired, k):
        subtract_scaled_squares(
            scores + c * ROWS, tile, width, means + c * d, scales + c * d, log_norms + c * d,
            d, 1, gaps,
        )


cdef class FullGaussian(Density):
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
        cdef Py_ssize_t c, j, d = self.n_columns, spare = d % GROUP
        cdef real* centred = tile + self.centred_at
        cdef const real* factor
        cdef Vec score[UNROLL]
        X.read_tile(first, count, 0, d, tile)
        for c in range(self.n_components):
            if d > PANEL and X.stops_before(ROWS * d * d // 2):
                return
            factor = self.factors.data + c * d * d
            centre_tile(centred, tile, d, self.means.data + c * d)
            load_sums(score, scores + c * ROWS, 1)
            for j in range(spare):
                subtract_whitened_squares(score, centred, factor, d, j, 1)
            for j in strided(spare, d, GROUP):
                subtract_whitened_squares(score, centred, factor, d, j, GROUP)
            store_sums(scores + c * ROWS, score, 1)


cdef class TiedGaussian(Density):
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
        cdef Py_ssize_t j, d = self.n_columns, spare = d % GROUP
        cdef real* centred = tile + self.centred_at
        cdef Vec z[GROUP * UNROLL]
        if X.stops_before(ROWS * d * d // 2):
            return
        X.read_tile(first, count, 0, d, tile)
        centre_tile(centred, tile, d, self.origin.data)
        for j in range(spare):
            whiten(z, centred, self.factor.data, d, j, 1)
            store_sums(tile + j * ROWS, z, 1)
        for j in strided(spare, d, GROUP):
            whiten(z, centred, self.factor.data, d, j, GROUP)
            store_sums(tile + j * ROWS, z, GROUP)
        subtract_all_distances(scores, tile, d, self.whitened_means.data, d, self.n_components)


cdef middle_of(points):
    """A point among the given ones that a stray does not move: the median of a few of them."""
    few = np.sort(points[:: 1 + len(points) // 16], axis=0)
    return few[len(few) // 2].astype(dtype)
