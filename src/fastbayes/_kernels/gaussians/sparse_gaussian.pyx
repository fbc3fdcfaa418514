# Diagonal Gaussians and squared distances on sparse rows, in time that follows the stored entries.
#
# With mean m and scale s, a column that a row does not store adds (s m)². So
#
#     Σ_j (s (x - m))² = Σ_stored (s (x - m))² + [Σ_all (s m)² - Σ_stored (s m)²],
#
# where Σ_all is computed once. The bracket cancels when a stored column is far from the origin. So
# it carries its own rounding error along (Dekker, 1971), and is good to twice the working
# precision. Components go in lanes.
#
# Needs rows/faults, rows/lookup, rows/matrix, rows/memory, scoring/density.

cimport cython


cdef struct CompensatedSum:
    # A sum that is represented as value + error, where `error` is what rounding lost.
    Vec value, error


cdef inline void remove_square(CompensatedSum* rest, Vec root) noexcept nogil:
    """Subtract root² from a sum. The error is exact, because the sum is the larger of the two."""
    cdef Vec square = root * root
    cdef Vec value = rest.value - square
    rest.error = rest.error + ((rest.value - value) - square)
    rest.value = value


cdef inline void add_square(CompensatedSum* total, Vec root) noexcept nogil:
    """Add root² to a sum, and keep the rounding error."""
    cdef Vec larger = maximum(root * root, total.value), smaller = minimum(root * root, total.value)
    total.value = larger + smaller
    total.error = total.error + (smaller - (total.value - larger))


@cython.final
cdef class SparseGaussian(Density):
    """Scores sparse rows as DiagonalGaussian does, or given only means, as SquaredDistance does.

    With `slots`, column j of a row is compared with column slots[j] of the means. Columns in which
    all means are 0 may share one slot, so that a few sparse means make a small table.
    """

    cdef Lines means, scales, log_norms
    cdef Buffer totals, total_errors  # by component: Σ_all (s m)², and its rounding error
    cdef cnp.ndarray slots

    def __init__(self, means, scales=None, log_norms=None, cnp.ndarray slots=None):
        k, d = means.shape
        offset = 0 if scales is None else log_norms.sum(axis=1)
        self.describe((k, d if slots is None else len(slots)), offset, row_scores_size(k))
        self.takes_sparse = True
        self.means = Lines(means, (k, d))
        self.slots = slots
        labels_of(slots, self.n_columns, d)  # this only checks that the slots are in range
        if scales is not None:
            self.scales, self.log_norms = Lines(scales, (k, d)), Lines(log_norms, (k, d))
            self.tolerated = MISSING
        self.totals, self.total_errors = new_zeros(k), new_zeros(k)
        cdef Py_ssize_t width = d
        with nogil:
            self.sum_all_columns(width)

    cdef inline Vec root_at(self, Py_ssize_t cell) noexcept nogil:
        """Return s m, for a vector of components at offset `cell` of the tables."""
        if self.scales is None:
            return load(self.means.data + cell)
        return load(self.means.data + cell) * load(self.scales.data + cell)

    cdef void sum_all_columns(self, Py_ssize_t width) noexcept nogil:
        """Compute `totals` and `total_errors`."""
        cdef Py_ssize_t c, j, stride = self.means.stride, size = round_up(self.n_components, LANES)
        cdef real* totals = self.totals.data
        cdef real* errors = self.total_errors.data
        cdef CompensatedSum total
        for j in range(width):
            for c in strided(0, size, LANES):
                total.value, total.error = load(totals + c), load(errors + c)
                add_square(&total, self.root_at(j * stride + c))
                store(totals + c, total.value)
                store(errors + c, total.error)

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        cdef Py_ssize_t i, c, size, k = self.n_components, stride = round_up(k, LANES)
        if not X.sparse:
            X.faults |= BAD_INDEX
            return
        for i in range(count):
            size = X.read_entries(first + i, True)
            for c in range(0 if self.slots is None else size):
                X.columns[c] = (<const int32_t*>cnp.PyArray_DATA(self.slots))[X.columns[c]]
            for c in strided(0, k, LANES):
                if self.scales is None:
                    store(sums + i * stride + c, score_entries(self, X, size, c, False))
                else:
                    store(sums + i * stride + c, score_entries(self, X, size, c, True))
        add_row_scores(scores, sums, k, count)


cdef inline Vec score_entries(
    SparseGaussian density, Matrix X, Py_ssize_t size, Py_ssize_t c, bint scaled
) noexcept nogil:
    """Return the scores of the sparse row that X read last, for LANES components from c on.

    The row has `size` entries. If `scaled`, a NaN takes its column's term out of the offset.
    """
    cdef CompensatedSum unstored
    cdef Vec mean, delta, scale, score = splat(0)
    cdef Py_ssize_t i, cell
    cdef real x
    unstored.value = load(density.totals.data + c)
    unstored.error = load(density.total_errors.data + c)
    for i in range(size):
        x = X.entries.data[i]
        cell = X.columns[i] * density.means.stride + c
        mean = load(density.means.data + cell)
        delta = splat(x) - mean
        if scaled:
            scale = load(density.scales.data + cell)
            mean, delta = mean * scale, delta * scale
        remove_square(&unstored, mean)
        if scaled and x != x:
            score = score - load(density.log_norms.data + cell)
        else:
            score = mul_sub(delta, delta, score)
    return score - maximum(splat(0), unstored.value + unstored.error)
