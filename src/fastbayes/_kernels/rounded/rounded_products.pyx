# Scores rounded rows against rounded centres, by 8-bit dot products.
#
# A score is ‖x‖² + ‖c‖² - 2 x·c for the rounded row and centre, with the squares shrunk by what
# cancellation may cost. So it is at most their squared distance, and lower means nearer.
#
# Centres are in lanes and a row's codes are broadcast, so no row is transposed. The work is blocked
# as in a matrix product: `score_rows` loops over panels of centres, `score_panel` over blocks of
# rows, and `score_block` over the columns.
#
# Needs rounded/rounding, rows/matrix, rows/memory.

from libc.stdint cimport int32_t, uint8_t

cdef enum:
    TALL = 8  # the rows in a block that has only a single vector of centres

at_compile_time(DOT_ROWS <= TALL)  # the sums and the spare rows are sized for TALL

cdef extern from *:
    enum:
        STRIP "(8 * simd::DOT_ROWS)"  # rows that meet a panel of centres while it is in cache


cdef struct RoundedRow:
    # One row during a search. Lane i of each vector covers the centres i, i + LANES, and so on.
    Vec best  # the lowest score so far
    Vec second  # the second lowest
    Vec first_centre  # the centre with the lowest score, less the lane's index
    const uint8_t* codes
    real* scores  # where all its scores go, if they are kept
    Rounded rounded


cdef enum Keeping:
    # Flags for which fields of a RoundedRow are written.
    SCORES = 1
    BEST = 2
    SECOND = 4


cdef struct RowsAhead:
    # Rows to fetch during the arithmetic, because they will be read next.
    const char* starts[STRIP]
    Py_ssize_t count, item_size


cdef Buffer new_rows(Py_ssize_t count):
    """Return room for `count` RoundedRow structs."""
    return new_buffer(count * sizeof(RoundedRow) // sizeof(real))


cdef inline void start_row(RoundedRow* row, const uint8_t* codes, Rounded rounded) noexcept nogil:
    """Give a row its codes, and reset its lowest scores."""
    row.codes, row.rounded = codes, rounded
    row.best, row.second, row.first_centre = splat(INFINITE), splat(INFINITE), splat(0)


cdef inline Py_ssize_t best_centre(const RoundedRow* row, real lowest) noexcept nogil:
    """Return the centre that has the score `lowest`, which is the least lane of `row.best`."""
    cdef real firsts[LANES]
    cdef int lane = lowest_bit(~lane_bits(less(splat(lowest), row.best)))
    store(&firsts[0], row.first_centre)
    return <Py_ssize_t>firsts[lane] + lane


cdef inline void score_block(
    RoundedCentres centres, RoundedRow** rows, int n_rows, Py_ssize_t first, int n_vectors,
    const char* ahead, Py_ssize_t item_size, int keeping, bint fused,
) noexcept nogil:
    """Score n_rows rows against n_vectors vectors of centres, from centre `first` on.

    The block's sums stay in registers. The row at `ahead` is prefetched meanwhile.
    """
    cdef Words sums[TALL * DOT_VECTORS]
    cdef Words lanes[DOT_VECTORS]
    cdef Words codes
    cdef Py_ssize_t j, width = centres.frame.width
    cdef const uint8_t* panel = <const uint8_t*>centres.panels.data + first * width
    cdef int i, v
    for i in range(n_rows):
        for v in range(n_vectors):
            sums[i * n_vectors + v] = load_words(centres.offsets.data + first + v * LANES)
    for j in range(0, centres.frame.d, 4):
        prefetch(ahead + item_size * j)
        for v in range(n_vectors):
            lanes[v] = load_words(panel + (v * width + j) * LANES)
        for i in range(n_rows):
            codes = splat_codes(rows[i].codes + j)
            for v in range(n_vectors):
                sums[i * n_vectors + v] = dot_codes(sums[i * n_vectors + v], codes, lanes[v], fused)
    cdef CentreTables tables = CentreTables(
        centres.scales.data, centres.squares.data, centres.factors.data
    )
    for i in range(n_rows):
        keep_scores(tables, rows[i], sums + i * n_vectors, first, n_vectors, keeping)


cdef struct CentreTables:
    # Pointers to the arrays of these names in RoundedCentres.
    const real* scales
    const real* squares
    const real* factors


cdef inline void keep_scores(
    CentreTables centres, RoundedRow* row, const Words* sums, Py_ssize_t first, int n_vectors,
    int keeping,
) noexcept nogil:
    """Turn one row's integer products into scores, and store what `keeping` asks for."""
    cdef Vec score, best = row.best, second = row.second, first_centre = row.first_centre
    cdef Vec scale = splat(row.rounded.scale), squares = splat(row.rounded.squares)
    cdef real* scores = row.scores
    cdef Py_ssize_t c
    cdef int v
    for v in range(n_vectors):
        c = first + v * LANES
        score = mul_add(squares, load(centres.factors + c), load(centres.squares + c))
        score = mul_add(as_reals(sums[v]) * load(centres.scales + c), scale, score)
        if keeping & SCORES:
            store(scores + c, score)
        first_centre = select(less(score, best), splat(<real>c), first_centre)
        second = minimum(maximum(score, best), second)
        best = minimum(score, best)
    if keeping & BEST:
        row.best, row.first_centre = best, first_centre
    if keeping & SECOND:
        row.second = second


cdef inline void score_panel(
    RoundedCentres centres, RoundedRow** rows, Py_ssize_t count, int n_rows, Py_ssize_t first,
    int n_vectors, RowsAhead* ahead, int keeping,
) noexcept nogil:
    """Score `count` rows against one panel of centres, in blocks of n_rows rows.

    Each block prefetches one of the rows in `ahead`.
    """
    cdef Py_ssize_t i, size = ahead.item_size
    cdef const char* row = <const char*>rows[0].codes
    for i in strided(0, count, n_rows):
        if ahead.count:
            ahead.count -= 1
            row = ahead.starts[ahead.count]
        if centres.fused:
            score_block(centres, rows + i, n_rows, first, n_vectors, row, size, keeping, True)
        else:
            score_block(centres, rows + i, n_rows, first, n_vectors, row, size, keeping, False)


cdef inline void score_rows(
    RoundedCentres centres, RoundedRow** rows, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
    RowsAhead* ahead, int keeping,
) noexcept nogil:
    """Score `count` rows against the centres from `start` to `stop`.

    `rows` must have room for TALL more pointers. They are set to a copy of the first row, which
    makes every block whole, and only writes the same scores again.
    """
    cdef Py_ssize_t c, i, whole = stop - (stop - start) % (DOT_VECTORS * LANES)
    cdef RoundedRow spare = rows[0][0]
    for i in range(count, count + TALL):
        rows[i] = &spare
    for c in strided(start, whole, DOT_VECTORS * LANES):
        score_panel(centres, rows, count, DOT_ROWS, c, DOT_VECTORS, ahead, keeping)
    for c in strided(whole, stop, LANES):
        score_panel(centres, rows, count, TALL, c, 1, ahead, keeping)


cdef void score_all(
    RoundedCentres centres, RoundedRow* rows, Py_ssize_t count, RowsAhead ahead
) noexcept nogil:
    """Fill in `scores` and `best` of up to STRIP rows, against all centres."""
    cdef RoundedRow* listed[STRIP + TALL]
    cdef Py_ssize_t i
    for i in range(count):
        listed[i] = rows + i
    score_rows(centres, listed, count, 0, centres.padded, &ahead, SCORES | BEST)


cdef inline void score_pairs(
    RoundedCentres centres, const RoundedRow* row, const int32_t* listed, Py_ssize_t count,
    real* scores, bint fused,
) noexcept nogil:
    """Score one row against the listed centres, with columns in lanes.

    `listed` must be padded with valid indices to a multiple of UNROLL.
    """
    cdef Words sums[UNROLL]
    cdef Words codes
    cdef const uint8_t* centre_codes[UNROLL]
    cdef Py_ssize_t first, j, c
    cdef int32_t zero = 0
    cdef real product
    cdef int u
    for first in strided(0, count, UNROLL):
        for u in range(UNROLL):
            sums[u] = splat_codes(&zero)
            centre_codes[u] = centres.codes_of(listed[first + u])
        for j in strided(0, centres.frame.width, ROWS):
            codes = load_words(row.codes + j)
            for u in range(UNROLL):
                sums[u] = dot_codes(sums[u], codes, load_words(centre_codes[u] + j), fused)
        for u in range(UNROLL):
            c = listed[first + u]
            product = sum_words(sums[u]) + (<const int32_t*>centres.offsets.data)[c]
            product *= centres.scales.data[c] * row.rounded.scale
            scores[first + u] = row.rounded.squares + centres.squares.data[c] + product


cdef inline RowsAhead rows_ahead(Matrix X, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Return up to `count` rows to prefetch, from `first` on, or none if they are strided."""
    cdef RowsAhead ahead
    cdef Py_ssize_t i
    ahead.count = max(min(count, X.n_rows - first), 0) if X.column_stride == 1 else 0
    ahead.item_size = cnp.PyArray_ITEMSIZE(X.array) if ahead.count else 0
    for i in range(ahead.count):
        ahead.starts[ahead.count - 1 - i] = X.address(first + i)
    return ahead
