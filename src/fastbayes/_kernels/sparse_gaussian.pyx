# Squared distances from sparse rows, in time that follows the stored entries.
#
# Σ_j (s (x - m))² = Σ_stored (s (x - m))² + (Σ_all (s m)² - Σ_stored (s m)²).
# The bracket cancels when a stored column is far from the origin, so it carries its own
# rounding error along and is good to twice the working precision.

cimport cython


cdef struct Remainder:
    Vec value, error


cdef inline void take_square(Remainder* rest, Vec root) noexcept nogil:
    # Dekker's exact subtraction, valid because the remainder is the larger.
    cdef Vec square = root * root
    cdef Vec value = rest.value - square
    rest.error = rest.error + ((rest.value - value) - square)
    rest.value = value


@cython.final
cdef class SparseGaussian(Density):
    """DiagonalGaussian for sparse rows; or, given only means, SquaredDistance."""

    cdef Lines means, scales, log_norms
    cdef Buffer totals, total_errors

    def __init__(self, means, scales=None, log_norms=None):
        k, d = means.shape
        offset = 0 if scales is None else log_norms.sum(axis=1)
        self.describe((k, d), offset, row_scores_size(k))
        self.takes_sparse = True
        self.means = Lines(means, (k, d))
        if scales is not None:
            self.scales, self.log_norms = Lines(scales, (k, d)), Lines(log_norms, (k, d))
            self.tolerated = GAP
        self.totals = new_buffer(round_up(k, LANES))
        self.total_errors = new_buffer(round_up(k, LANES))
        with nogil:
            self.sum_all_columns()

    cdef inline Vec root_at(self, Py_ssize_t cell) noexcept nogil:
        if self.scales is None:
            return load(self.means.data + cell)
        return load(self.means.data + cell) * load(self.scales.data + cell)

    cdef void sum_all_columns(self) noexcept nogil:
        cdef Py_ssize_t c, j, stride = self.means.stride, size = round_up(self.n_components, LANES)
        cdef real* totals = self.totals.data
        cdef real* errors = self.total_errors.data
        cdef Vec root, larger, smaller, total
        clear(totals, size)
        clear(errors, size)
        for j in range(self.n_columns):
            for c in steps(0, size, LANES):
                root = self.root_at(j * stride + c)
                larger = maximum(root * root, load(totals + c))
                smaller = minimum(root * root, load(totals + c))
                total = larger + smaller
                store(totals + c, total)
                store(errors + c, load(errors + c) + (smaller - (total - larger)))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        cdef Py_ssize_t i, c, size, k = self.n_components, stride = round_up(k, LANES)
        if not X.sparse:
            X.faults |= BAD_INDEX
            return
        for i in range(count):
            size = X.read_entries(first + i, True)
            for c in steps(0, k, LANES):
                if self.scales is None:
                    store(sums + i * stride + c, score_entries(self, X, size, c, False))
                else:
                    store(sums + i * stride + c, score_entries(self, X, size, c, True))
        add_row_scores(scores, sums, k, count)


cdef inline Vec score_entries(
    SparseGaussian density, Matrix X, Py_ssize_t size, Py_ssize_t c, bint scaled
) noexcept nogil:
    cdef Remainder unstored
    cdef Vec mean, gap, scale, score = splat(0)
    cdef Py_ssize_t i, cell
    cdef real x
    unstored.value = load(density.totals.data + c)
    unstored.error = load(density.total_errors.data + c)
    for i in range(size):
        x, cell = X.entries.data[i], X.columns[i] * density.means.stride + c
        mean = load(density.means.data + cell)
        gap = splat(x) - mean
        if scaled:
            scale = load(density.scales.data + cell)
            mean, gap = mean * scale, gap * scale
        take_square(&unstored, mean)
        if scaled and x != x:
            score = score - load(density.log_norms.data + cell)
        else:
            score = mul_sub(gap, gap, score)
    return score - maximum(splat(0), unstored.value + unstored.error)
