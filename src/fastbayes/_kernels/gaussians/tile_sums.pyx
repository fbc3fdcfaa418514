# One component's sums over a chunk of tiles, with z = x - centre: Σ w z, and Σ w z² or Σ w z zᵀ.
#
# A run of a few columns shares each load of the weights. Only its w z is stored, and z is found
# anew for each product, so that the chunk stays in the first-level cache.
#
# Needs scoring/density.

cdef enum:
    RUN = 4  # the most columns in one
    N_SUMS = RUN * RUN
    SPACING = CHUNK + LANES  # of a run's stored columns, which would else compete for cache sets

at_compile_time(N_SUMS % LANES == 0)  # sums are finished a vector at a time
at_compile_time(RUN % GROUP == 0)  # earlier columns are whole runs, and perhaps one group


cdef struct Totals:
    # One component's, from some column on.
    double* sums
    double* squares
    double* observed  # the weight of the values that are there, in chunks with gaps


cdef struct WeightedTiles:
    const real* tiles
    const real* weights
    const real* centre
    real* weighted  # scratch for a run
    Py_ssize_t width, size, n_components


cdef inline void add_square_terms(Vec* sums, Vec* z, Vec* weight, bint gaps) noexcept nogil:
    """To Σ w z, Σ w z² and Σ w, which are RUN apart. The weight becomes w z."""
    if gaps:
        sums[2 * RUN] = sums[2 * RUN] + select(is_nan(z[0]), splat(0), weight[0])
        z[0] = select(is_nan(z[0]), splat(0), z[0])
    weight[0] = z[0] * weight[0]
    sums[0] = sums[0] + weight[0]
    sums[RUN] = mul_add(weight[0], z[0], sums[RUN])


cdef inline void start_sums(Vec* sums) noexcept nogil:
    cdef int i
    for i in range(N_SUMS):
        sums[i] = splat(0)


cdef inline void finish_sums(real* results, Vec* sums, int count) noexcept nogil:
    cdef int i
    for i in range((count + LANES - 1) // LANES):
        store(results + i * LANES, sum_each(sums + i * LANES))


cdef inline void add_run(
    WeightedTiles chunk, Py_ssize_t column, Totals totals, Py_ssize_t stride, int n, bint full,
    bint gaps,
) noexcept nogil:
    """Of n columns, and if `full` their products with one another. Lines of those are `stride`
    apart."""
    cdef Vec sums[N_SUMS]
    cdef Vec centre[RUN]
    cdef Vec z[RUN]
    cdef real results[N_SUMS]
    cdef Vec weight, weighted
    cdef const real* x
    cdef Py_ssize_t first, lane
    cdef int i, j
    start_sums(sums)
    for i in range(n):
        centre[i] = splat(chunk.centre[column + i])
    for first in strided(0, chunk.size, ROWS):
        # With a constant bound, GCC would mix the rounds, and run out of registers.
        for lane in strided(0, min(<Py_ssize_t>ROWS, chunk.size - first), LANES):
            x = chunk.tiles + first * chunk.width + column * ROWS + lane
            weight = load_once(chunk.weights + first * chunk.n_components + lane)
            for i in range(n):
                z[i], weighted = load(x + i * ROWS) - centre[i], weight
                add_square_terms(&sums[i], &z[i], &weighted, gaps)
                for j in range(i if full else 0):
                    sums[pair_at(i, j)] = mul_add(weighted, z[j], sums[pair_at(i, j)])
                if full and column:
                    store(chunk.weighted + i * SPACING + first + lane, weighted)
    finish_sums(results, sums, pair_at(n, 0) if full else 2 * RUN + n * gaps)
    for i in range(n):
        totals.sums[column + i] += results[i]
        totals.squares[(column + i) * (stride + 1)] += results[RUN + i]
        for j in range(i if full else 0):
            totals.squares[(column + i) * stride + column + j] += results[pair_at(i, j)]
        if gaps:
            totals.observed[column + i] += results[2 * RUN + i]


cdef inline int pair_at(int i, int j) noexcept nogil:
    """The products of a run follow its sums and squares."""
    return 2 * RUN + i * (i - 1) // 2 + j


cdef inline void add_earlier_products(
    WeightedTiles chunk, Py_ssize_t earlier, double* squares, Py_ssize_t stride, int n, int m
) noexcept nogil:
    """Those of the stored run's n columns with m earlier ones."""
    cdef Vec sums[N_SUMS]
    cdef Vec centre[RUN]
    cdef Vec weighted[RUN]
    cdef real results[N_SUMS]
    cdef const real* x
    cdef Py_ssize_t first, lane
    cdef Vec z
    cdef int i, j
    start_sums(sums)
    for j in range(m):
        centre[j] = splat(chunk.centre[earlier + j])
    for first in strided(0, chunk.size, ROWS):
        for lane in strided(0, ROWS, LANES):
            x = chunk.tiles + first * chunk.width + earlier * ROWS + lane
            for i in range(n):
                weighted[i] = load_once(chunk.weighted + i * SPACING + first + lane)
            for j in range(m):
                z = load(x + j * ROWS) - centre[j]
                for i in range(n):
                    sums[i * m + j] = mul_add(weighted[i], z, sums[i * m + j])
    finish_sums(results, sums, n * m)
    for i in range(n):
        for j in range(m):
            squares[i * stride + earlier + j] += results[i * m + j]


cdef inline void add_run_products(
    WeightedTiles chunk, Py_ssize_t column, Totals totals, Py_ssize_t stride, int n
) noexcept nogil:
    cdef Py_ssize_t earlier, in_runs = column - column % RUN
    cdef double* squares = totals.squares + column * stride
    add_run(chunk, column, totals, stride, n, True, False)
    for earlier in strided(0, in_runs, RUN):
        add_earlier_products(chunk, earlier, squares, stride, n, RUN)
    if GROUP < RUN and in_runs < column:
        add_earlier_products(chunk, in_runs, squares, stride, n, GROUP)


cdef void add_tile_products(WeightedTiles chunk, Totals totals, Py_ssize_t stride) noexcept nogil:
    """The lower triangle. Its sums need more registers, so its runs are groups."""
    cdef Py_ssize_t column, grouped = chunk.width // GROUP * GROUP
    for column in strided(0, grouped, GROUP):
        add_run_products(chunk, column, totals, stride, GROUP)
    if chunk.width % GROUP == 3:
        add_run_products(chunk, grouped, totals, stride, 3)
    elif chunk.width % GROUP == 2:
        add_run_products(chunk, grouped, totals, stride, 2)
    elif chunk.width % GROUP:
        add_run_products(chunk, grouped, totals, stride, 1)


cdef inline void add_tile_squares(WeightedTiles chunk, Totals totals, bint gaps) noexcept nogil:
    cdef Py_ssize_t column, in_runs = chunk.width // RUN * RUN
    for column in strided(0, in_runs, RUN):
        add_run(chunk, column, totals, 0, RUN, False, gaps)
    if chunk.width - in_runs >= 2:
        add_run(chunk, in_runs, totals, 0, 2, False, gaps)
    if chunk.width % 2:
        add_run(chunk, chunk.width - 1, totals, 0, 1, False, gaps)
