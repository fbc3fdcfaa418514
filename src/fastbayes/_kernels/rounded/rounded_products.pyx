# Scores from 8-bit products. A score is at most the squared distance between the rounded row and
# the rounded centre: ‖x‖² + ‖c‖² - 2 x·c, with the squares shrunk by what cancelling may cost.
#
# Centres are in lanes and a row's codes are broadcast, so no row is transposed.
#
# Needs rounded/rounding, rows/matrix, rows/memory.

from libc.stdint cimport int32_t, uint8_t

cdef enum:
    TALL = 8  # rows that meet a single vector of centres at a time

at_compile_time(DOT_ROWS <= TALL)  # the sums and the spare rows are sized for TALL

cdef extern from *:
    enum:
        STRIP "(8 * simd::DOT_ROWS)"  # rows that meet a panel of centres while it is in cache


cdef struct Row:
    # In each lane, the two lowest scores so far, and the first centre of the lowest's vector.
    Vec best, second, first_centre
    const uint8_t* codes
    real* scores
    Rounded rounded


cdef enum Keeping:
    SCORES = 1
    BEST = 2
    SECOND = 4


cdef struct Ahead:
    # Rows to fetch during the arithmetic, because they will be read next.
    const char* starts[STRIP]
    Py_ssize_t count, item_size


cdef Buffer new_rows(Py_ssize_t count):
    return new_buffer(count * sizeof(Row) // sizeof(real))


cdef inline void start_row(Row* row, const uint8_t* codes, Rounded rounded) noexcept nogil:
    row.codes, row.rounded = codes, rounded
    row.best, row.second, row.first_centre = splat(INFINITE), splat(INFINITE), splat(0)


cdef inline Py_ssize_t best_centre(const Row* row, real lowest) noexcept nogil:
    cdef real firsts[LANES]
    cdef int lane = lowest_bit(~lane_bits(less(splat(lowest), row.best)))
    store(&firsts[0], row.first_centre)
    return <Py_ssize_t>firsts[lane] + lane


cdef inline void score_block(
    RoundedCentres centres, Row** rows, int n_rows, Py_ssize_t first, int n_vectors,
    const char* ahead, Py_ssize_t item_size, int keeping, bint fused,
) noexcept nogil:
    """The sums of this block of rows and centres stay in registers."""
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
    cdef Tables tables = Tables(centres.scales.data, centres.squares.data, centres.factors.data)
    for i in range(n_rows):
        keep_scores(tables, rows[i], sums + i * n_vectors, first, n_vectors, keeping)


cdef struct Tables:
    const real* scales
    const real* squares
    const real* factors


cdef inline void keep_scores(
    Tables centres, Row* row, const Words* sums, Py_ssize_t first, int n_vectors, int keeping
) noexcept nogil:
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
        second, best = minimum(maximum(score, best), second), minimum(score, best)
    if keeping & BEST:
        row.best, row.first_centre = best, first_centre
    if keeping & SECOND:
        row.second = second


cdef inline void score_panel(
    RoundedCentres centres, Row** rows, Py_ssize_t count, int n_rows, Py_ssize_t first,
    int n_vectors, Ahead* ahead, int keeping,
) noexcept nogil:
    """Each block fetches one row."""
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
    RoundedCentres centres, Row** rows, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
    Ahead* ahead, int keeping,
) noexcept nogil:
    """Against the centres from `start` to `stop`. The list must have room for TALL more rows:
    copies of the first, which make every block whole, and which write the same scores again."""
    cdef Py_ssize_t c, i, whole = stop - (stop - start) % (DOT_VECTORS * LANES)
    cdef Row spare = rows[0][0]
    for i in range(count, count + TALL):
        rows[i] = &spare
    for c in strided(start, whole, DOT_VECTORS * LANES):
        score_panel(centres, rows, count, DOT_ROWS, c, DOT_VECTORS, ahead, keeping)
    for c in strided(whole, stop, LANES):
        score_panel(centres, rows, count, TALL, c, 1, ahead, keeping)


cdef void score_all(
    RoundedCentres centres, Row* rows, Py_ssize_t count, Ahead ahead
) noexcept nogil:
    """Fill in the scores and the best of up to STRIP rows."""
    cdef Row* listed[STRIP + TALL]
    cdef Py_ssize_t i
    for i in range(count):
        listed[i] = rows + i
    score_rows(centres, listed, count, 0, centres.padded, &ahead, SCORES | BEST)


cdef inline void score_pairs(
    RoundedCentres centres, const Row* row, const int32_t* listed, Py_ssize_t count, real* scores,
    bint fused,
) noexcept nogil:
    """With columns in lanes, for a list of centres that is padded to a multiple of UNROLL."""
    cdef Words sums[UNROLL]
    cdef Words codes
    cdef const uint8_t* lines[UNROLL]
    cdef Py_ssize_t first, j, c
    cdef int32_t zero = 0
    cdef real product
    cdef int u
    for first in strided(0, count, UNROLL):
        for u in range(UNROLL):
            sums[u], lines[u] = splat_codes(&zero), centres.line(listed[first + u])
        for j in strided(0, centres.frame.width, ROWS):
            codes = load_words(row.codes + j)
            for u in range(UNROLL):
                sums[u] = dot_codes(sums[u], codes, load_words(lines[u] + j), fused)
        for u in range(UNROLL):
            c = listed[first + u]
            product = sum_words(sums[u]) + (<const int32_t*>centres.offsets.data)[c]
            product *= centres.scales.data[c] * row.rounded.scale
            scores[first + u] = row.rounded.squares + centres.squares.data[c] + product


cdef inline Ahead rows_ahead(Matrix X, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Ahead ahead
    cdef Py_ssize_t i
    ahead.count = max(min(count, X.n_rows - first), 0) if X.column_stride == 1 else 0
    ahead.item_size = cnp.PyArray_ITEMSIZE(X.array) if ahead.count else 0
    for i in range(ahead.count):
        ahead.starts[ahead.count - 1 - i] = X.address(first + i)
    return ahead
