# Log-densities that are linear in the values: the multinomial and Bernoulli families.
#
# The scores are a matrix product, X · weightsᵀ. A tile of dense rows puts rows in lanes. Sparse
# rows, and dense ones too few to fill a vector, put components in lanes and skip their zeros.
#
# Needs counting/readings, rows/faults, rows/lookup, rows/matrix, rows/memory, rows/tiles.
# Needs scoring/density.

cimport cython

cdef enum:
    # The most components that one pass over a tile scores. Two only just hide the latency of a
    # multiply-add, and each needs UNROLL registers for its sums.
    MOST_AT_ONCE = GROUP // 2 + 2

at_compile_time(MOST_AT_ONCE <= 4)  # add_tile writes out each case


cdef struct WeightedPanel:
    # Up to PANEL columns of a tile, with their weights.
    const real* tile
    const real* weights  # a table row for each column, `stride` apart
    Py_ssize_t width, stride
    real* carried  # the sums of earlier panels
    bint is_first, is_last


cdef inline void add_weighted_columns(
    real* scores, WeightedPanel panel, Py_ssize_t c, Fetch fetch, int n
) noexcept nogil:
    """Add a panel's Σ_j weights[j, c] · x_j, for `n` components from c on.

    The sums are carried from panel to panel, and join `scores` only after the last.
    """
    cdef Vec sums[MOST_AT_ONCE * UNROLL]
    cdef Vec weights[MOST_AT_ONCE]
    cdef Vec x
    cdef Py_ssize_t j
    cdef int i, u
    if panel.is_first:
        fill_sums(sums, splat(0), n)
    else:
        load_sums(sums, panel.carried + c * ROWS, n)
    for j in range(panel.width):
        prefetch(fetch.start + j * fetch.step)
        for i in range(n):
            weights[i] = splat(panel.weights[j * panel.stride + c + i])
        for u in range(UNROLL):
            x = load_once(panel.tile + j * ROWS + u * LANES)
            for i in range(n):
                sums[i * UNROLL + u] = mul_add(weights[i], x, sums[i * UNROLL + u])
    if panel.is_last:
        for i in range(n * UNROLL):
            sums[i] = load(scores + c * ROWS + i * LANES) + sums[i]
    store_sums((scores if panel.is_last else panel.carried) + c * ROWS, sums, n)


@cython.final
cdef class Linear(Density):
    """Scores a row by offset + Σ_j weights[c, j] · x_j + Σ_{missing j} missing_weights[c, j].

    Both tables have shape (k, d), and must be finite. With a threshold, x_j is 1 above it and 0
    otherwise. A missing x_j counts as 0 in the first sum.
    """

    cdef Lines weights, missing_weights
    cdef Reading reading
    cdef real threshold
    cdef Py_ssize_t values_at

    def __init__(self, weights, offset, threshold=None, missing_weights=None):
        k, d = weights.shape
        self.describe((k, d), offset, row_scores_size(k))
        self.values_at = self.reserve(PANEL * ROWS)
        self.takes_sparse, self.tolerated = True, MISSING
        self.weights = Lines(weights, (k, d))
        self.missing_weights = None if missing_weights is None else Lines(missing_weights, (k, d))
        self.reading = COUNTS if threshold is None else PRESENCE
        self.threshold = threshold or 0

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        self.add_reading(X, first, count, self.weights, self.reading, scores, scratch)
        if X.faults & MISSING and self.missing_weights is not None:
            self.add_reading(X, first, count, self.missing_weights, MISSING_VALUES, scores, scratch)

    cdef void add_reading(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Lines table, Reading reading,
        real* scores, real* sums,
    ) noexcept nogil:
        """Add the product of `table` with the rows, as `reading` interprets them, to `scores`.

        All three strategies sum a row from zero in column order, so they give the same bits.
        """
        cdef Py_ssize_t i, k = self.n_components, stride = round_up(k, LANES)
        cdef real* scratch = sums + self.values_at
        if X.sparse or count < LANES:
            clear(sums, count * stride)
            if X.sparse:
                self.add_sparse_rows(X, first, count, table, reading, sums)
            for i in range(0 if X.sparse else count):
                self.add_dense_row(X, first + i, table, reading, sums + i * stride, scratch)
            add_row_scores(scores, sums, k, count)
        else:
            self.add_tile(X, first, count, table, reading, scores, sums)

    cdef void add_sparse_rows(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Lines table, Reading reading, real* sums
    ) noexcept nogil:
        """Add the products of `count` sparse rows to their row scores, `sums`."""
        cdef Py_ssize_t starts[ROWS + 1]
        cdef Py_ssize_t i, n_read, stop = first + count, stride = round_up(self.n_components, LANES)
        while first < stop:
            n_read = X.read_run(first, stop - first, 0, reading != COUNTS, starts)
            reinterpret(X, X.entries.data, starts[n_read], reading, self.threshold)
            for i in range(n_read):
                add_table_rows(
                    sums + i * stride, table, X.columns + starts[i], X.entries.data + starts[i],
                    starts[i + 1] - starts[i], table.is_large,
                )
            first += n_read
            sums += n_read * stride

    cdef void add_dense_row(
        self, Matrix X, Py_ssize_t row, Lines table, Reading reading, real* sums, real* values
    ) noexcept nogil:
        """Add the products of one dense row's values other than 0 to `sums`."""
        cdef int64_t columns[PANEL]
        cdef Py_ssize_t start, width, j, size
        for start in strided(0, self.n_columns, PANEL):
            width, size = min(<Py_ssize_t>PANEL, self.n_columns - start), 0
            X.read_span(row, start, width, values)
            reinterpret(X, values, width, reading, self.threshold)
            for j in range(width):
                columns[size], values[size] = start + j, values[j]
                size += values[j] != 0
            add_table_rows(sums, table, &columns[0], values, size, False)

    cdef void add_tile(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, Lines table, Reading reading,
        real* scores, real* sums,
    ) noexcept nogil:
        """Add the products of a tile of dense rows to `scores`, a panel of columns at a time."""
        cdef Py_ssize_t c, j, n, turn, width, k = self.n_components
        cdef Py_ssize_t n_turns = (k + MOST_AT_ONCE - 1) // MOST_AT_ONCE
        cdef real* tile = sums + self.values_at
        cdef WeightedPanel panel
        cdef Fetch fetch
        for j in strided(0, self.n_columns, PANEL):
            width = min(<Py_ssize_t>PANEL, self.n_columns - j)
            panel = WeightedPanel(
                tile, table.data + j * table.stride, width, table.stride, sums, j == 0,
                j + width == self.n_columns,
            )
            X.read_tile(first, count, j, width, tile)
            reinterpret(X, tile, width * ROWS, reading, self.threshold)
            c = 0
            for turn in range(n_turns):
                n = (k - c) // (n_turns - turn)  # even shares, so that no component is left alone
                fetch = X.upcoming(first, j, turn)
                if n >= MOST_AT_ONCE:
                    add_weighted_columns(scores, panel, c, fetch, MOST_AT_ONCE)
                elif n == 3:
                    add_weighted_columns(scores, panel, c, fetch, 3)
                elif n == 2:
                    add_weighted_columns(scores, panel, c, fetch, 2)
                else:
                    add_weighted_columns(scores, panel, c, fetch, 1)
                c += n


cdef class ZeroProbability(Density):
    """Scores a row by -inf where it has an event of probability 0, and otherwise by 0.

    `objections` is a density that counts such events, for each component. They are kept apart from
    the finite terms so that 0 · log 0 is 0, not NaN.
    """

    cdef Density objections
    cdef Buffer base_counts  # the constant term of each component's count
    cdef Py_ssize_t inner_at

    def __init__(self, Density objections not None):
        k, d = objections.n_components, objections.n_columns
        self.describe((k, d), 0, k * ROWS)
        self.inner_at = self.reserve(objections.scratch_size)
        self.takes_sparse, self.tolerated = objections.takes_sparse, objections.tolerated
        self.objections = objections
        self.base_counts = new_table(objections.offset, (k,))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        cdef Py_ssize_t i, size = self.n_components * ROWS
        cdef Mask is_impossible
        clear(scratch, size)
        self.objections.add_log_density(X, first, count, scratch, scratch + self.inner_at)
        for i in strided(0, size, LANES):
            is_impossible = less(splat(-self.base_counts.data[i // ROWS]), load(scratch + i))
            store(scores + i, select(is_impossible, splat(-INFINITE), load(scores + i)))
