# Log-densities that are linear in counts: the multinomial and Bernoulli families.
#
# Needs rows/faults, rows/lookup, rows/matrix, rows/memory, rows/tiles, scoring/density.

cimport cython

cdef enum Reading:
    COUNTS  # the value itself, which must not be negative; a gap is 0
    PRESENCE  # 1 above a threshold, else 0; a gap is 0
    GAPS  # 1 for a gap, else 0


cdef void reinterpret(
    Matrix X, real* values, Py_ssize_t size, Reading reading, real threshold
) noexcept nogil:
    """Turn values that were read from X into what the reading makes of them."""
    cdef Vec x, lowest = splat(0), zero = splat(0), one = splat(1)
    cdef Py_ssize_t i
    if X.storage == FLOAT32:  # as NumPy compares, so that float32(0.1) is not above 0.1
        threshold = <float>threshold
    for i in range(size, round_up(size, LANES)):
        values[i] = 0
    for i in strided(0, size, LANES):
        x = load(values + i)
        if reading == COUNTS:
            lowest = minimum(x, lowest)
            store(values + i, maximum(x, zero))
        elif reading == PRESENCE:
            store(values + i, select(less(splat(threshold), x), one, zero))
        else:
            store(values + i, select(is_nan(x), one, zero))
    if any_lane(less(lowest, zero)):
        X.faults |= NEGATIVE


cdef inline void add_weighted_columns(
    real* scores, const real* tile, Py_ssize_t width, const real* weights, Py_ssize_t stride, int n
) noexcept nogil:
    cdef Vec sums[GROUP * UNROLL]
    load_sums(sums, scores, n)
    add_products(sums, tile, width, weights, 1, stride, n)
    store_sums(scores, sums, n)


@cython.final
cdef class Linear(Density):
    """offset + Σ_j weights[c, j] · x_j + Σ_{gaps j} gap_weights[c, j]

    With a threshold, x_j is 1 above it and 0 otherwise. The weights are finite.
    """

    cdef Lines weights, gap_weights
    cdef Reading reading
    cdef real threshold
    cdef Py_ssize_t values_at

    def __init__(self, weights, offset, threshold=None, gap_weights=None):
        k, d = weights.shape
        self.describe((k, d), offset, row_scores_size(k))
        self.values_at = self.reserve(PANEL * ROWS)
        self.takes_sparse, self.tolerated = True, GAP
        self.weights = Lines(weights, (k, d))
        self.gap_weights = None if gap_weights is None else Lines(gap_weights, (k, d))
        self.reading = COUNTS if threshold is None else PRESENCE
        self.threshold = threshold or 0

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        self.add_reading(X, first, count, self.weights, self.reading, scores, scratch)
        if X.faults & GAP and self.gap_weights is not None:
            self.add_reading(X, first, count, self.gap_weights, GAPS, scores, scratch)

    cdef void add_reading(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Lines table, Reading reading,
        real* scores, real* sums,
    ) noexcept nogil:
        # Each way sums a row from zero in column order, so all three give the same bits.
        cdef Py_ssize_t i, k = self.n_components, stride = round_up(k, LANES)
        cdef real* scratch = sums + self.values_at
        if X.sparse or count < LANES:
            clear(sums, count * stride)
            for i in range(count):
                if X.sparse:
                    self.add_sparse_row(X, first + i, table, reading, sums + i * stride)
                else:
                    self.add_dense_row(X, first + i, table, reading, sums + i * stride, scratch)
            add_row_scores(scores, sums, k, count)
        else:
            clear(sums, k * ROWS)
            self.add_tile(X, first, count, table, reading, sums, scratch)
            for i in strided(0, k * ROWS, LANES):
                store(scores + i, load(scores + i) + load(sums + i))

    cdef void add_sparse_row(
        self, Matrix X, Py_ssize_t row, Lines table, Reading reading, real* sums
    ) noexcept nogil:
        cdef Py_ssize_t size = X.read_entries(row, reading != COUNTS)
        reinterpret(X, X.entries.data, size, reading, self.threshold)
        add_lines(sums, table, X.columns, X.entries.data, size)

    cdef void add_dense_row(
        self, Matrix X, Py_ssize_t row, Lines table, Reading reading, real* sums, real* values
    ) noexcept nogil:
        cdef int64_t columns[PANEL]
        cdef Py_ssize_t start, width, j, size
        for start in strided(0, self.n_columns, PANEL):
            width, size = min(<Py_ssize_t>PANEL, self.n_columns - start), 0
            X.read_span(row, start, width, values)
            reinterpret(X, values, width, reading, self.threshold)
            for j in range(width):
                columns[size], values[size] = start + j, values[j]
                size += values[j] != 0
            add_lines(sums, table, &columns[0], values, size)

    cdef void add_tile(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Lines table, Reading reading,
        real* sums, real* tile,
    ) noexcept nogil:
        cdef Py_ssize_t c, j, width, k = self.n_components, stride = table.stride
        cdef const real* weights
        for j in strided(0, self.n_columns, PANEL):
            width, weights = min(<Py_ssize_t>PANEL, self.n_columns - j), table.data + j * stride
            X.read_tile(first, count, j, width, tile)
            reinterpret(X, tile, width * ROWS, reading, self.threshold)
            c = 0
            while c + GROUP <= k:
                add_weighted_columns(sums + c * ROWS, tile, width, weights + c, stride, GROUP)
                c += GROUP
            if c + 2 <= k:
                add_weighted_columns(sums + c * ROWS, tile, width, weights + c, stride, 2)
                c += 2
            if c < k:
                add_weighted_columns(sums + c * ROWS, tile, width, weights + c, stride, 1)


cdef class ZeroProbability(Density):
    """-inf where `objections` is positive, else 0.

    Probabilities of 0 are counted here, apart from the finite terms, so that 0 · log 0 is 0.
    """

    cdef Density objections
    cdef Buffer standing
    cdef Py_ssize_t inner_at

    def __init__(self, Density objections not None):
        k, d = objections.n_components, objections.n_columns
        self.describe((k, d), 0, k * ROWS)
        self.inner_at = self.reserve(objections.scratch_size)
        self.takes_sparse, self.tolerated = objections.takes_sparse, objections.tolerated
        self.objections = objections
        self.standing = new_table(objections.offset, (k,))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        cdef Py_ssize_t i, size = self.n_components * ROWS
        cdef Mask vetoed
        clear(scratch, size)
        self.objections.add_log_density(X, first, count, scratch, scratch + self.inner_at)
        for i in strided(0, size, LANES):
            vetoed = less(splat(-self.standing.data[i // ROWS]), load(scratch + i))
            store(scores + i, select(vetoed, splat(-INFINITE), load(scores + i)))
