# One component's Gaussian sums over a chunk of tiles, with rows in lanes.
#
# With z = x - centre, they are Σ w z, and either Σ w z² or the lower triangle of Σ w z zᵀ.
# gaussians/scatter.pyx uses them for components that have weight in many of a chunk's rows.
#
# Columns are taken in runs of a few, which share each load of the weights. Only a run's w z is
# stored, and z is computed again for each product, so that the chunk stays in the first-level
# cache.
#
# Needs scoring/density.

cdef enum:
    # The most columns in a run. More would need more registers for their sums.
    RUN = 4
    # The vectors of sums that a loop keeps: enough for the products of two runs.
    N_SUMS = RUN * RUN
    # The distance between a run's stored columns. At CHUNK they would compete for cache sets.
    SPACING = CHUNK + LANES

at_compile_time(N_SUMS % LANES == 0)  # sums are finished a vector at a time
at_compile_time(RUN % GROUP == 0)  # earlier columns are whole runs, and perhaps one group


cdef struct Totals:
    # Pointers into one component's float64 statistics, from some column on.
    double* sums
    double* squares
    double* observed  # each column's weight of values that are not missing


cdef struct WeightedTiles:
    # A chunk of rows, as one component sees it.
    const real* tiles  # one after another, each of `width` columns
    const real* weights  # its responsibilities, whose tiles are n_components · ROWS apart
    const real* centre
    real* weighted  # scratch for the w z of a run
    Py_ssize_t width
    Py_ssize_t size  # the number of rows, rounded up to whole tiles
    Py_ssize_t n_components


cdef inline void add_square_terms(Vec* sums, Vec* z, Vec* weight, bint has_missing) noexcept nogil:
    """Add w z to sums[0] and w z² to sums[RUN], and replace the weight by w z.

    With `has_missing`, a NaN in z becomes 0, and the weight of the rest is added to sums[2 · RUN].
    """
    if has_missing:
        sums[2 * RUN] = sums[2 * RUN] + select(is_nan(z[0]), splat(0), weight[0])
        z[0] = select(is_nan(z[0]), splat(0), z[0])
    weight[0] = z[0] * weight[0]
    sums[0] = sums[0] + weight[0]
    sums[RUN] = mul_add(weight[0], z[0], sums[RUN])


cdef inline void start_sums(Vec* sums) noexcept nogil:
    """Set N_SUMS vectors to 0."""
    cdef int i
    for i in range(N_SUMS):
        sums[i] = splat(0)


cdef inline void finish_sums(real* results, Vec* sums, int count) noexcept nogil:
    """Add up the lanes of each of the first `count` vectors, into `results`."""
    cdef int i
    for i in range((count + LANES - 1) // LANES):
        store(results + i * LANES, sum_each(sums + i * LANES))


cdef inline void add_run(
    WeightedTiles chunk, Py_ssize_t column, Totals totals, Py_ssize_t stride, int n, bint full,
    bint has_missing,
) noexcept nogil:
    """Add the sums and squares of `n` columns to `totals`, and if `full` their mutual products.

    `stride` is the row length of the matrix of products, or 0 where there are only squares. If
    `full`, it also stores w z for `add_earlier_products`, except in the first run.
    """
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
                add_square_terms(&sums[i], &z[i], &weighted, has_missing)
                for j in range(i if full else 0):
                    sums[pair_at(i, j)] = mul_add(weighted, z[j], sums[pair_at(i, j)])
                if full and column:
                    store(chunk.weighted + i * SPACING + first + lane, weighted)
    finish_sums(results, sums, pair_at(n, 0) if full else 2 * RUN + n * has_missing)
    for i in range(n):
        totals.sums[column + i] += results[i]
        totals.squares[(column + i) * (stride + 1)] += results[RUN + i]
        for j in range(i if full else 0):
            totals.squares[(column + i) * stride + column + j] += results[pair_at(i, j)]
        if has_missing:
            totals.observed[column + i] += results[2 * RUN + i]


cdef inline int pair_at(int i, int j) noexcept nogil:
    """Return the index in `sums` of the product of a run's columns i and j, where j < i.

    The products follow the run's sums and squares.
    """
    return 2 * RUN + i * (i - 1) // 2 + j


cdef inline void add_earlier_products(
    WeightedTiles chunk, Py_ssize_t earlier, double* squares, Py_ssize_t stride, int n, int m
) noexcept nogil:
    """Add the products of the stored run's `n` columns with `m` columns from `earlier` on."""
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
    """Add the sums of `n` columns, and their rows of the lower triangle of products."""
    cdef Py_ssize_t earlier, in_runs = column - column % RUN
    cdef double* squares = totals.squares + column * stride
    add_run(chunk, column, totals, stride, n, True, False)
    for earlier in strided(0, in_runs, RUN):
        add_earlier_products(chunk, earlier, squares, stride, n, RUN)
    if GROUP < RUN and in_runs < column:
        add_earlier_products(chunk, in_runs, squares, stride, n, GROUP)


cdef void add_tile_products(WeightedTiles chunk, Totals totals, Py_ssize_t stride) noexcept nogil:
    """Add a chunk's Σ w z and the lower triangle of its Σ w z zᵀ to `totals`.

    Products need more registers than squares do, so their runs have only GROUP columns.
    """
    cdef Py_ssize_t column, grouped = chunk.width // GROUP * GROUP
    for column in strided(0, grouped, GROUP):
        add_run_products(chunk, column, totals, stride, GROUP)
    if chunk.width % GROUP == 3:
        add_run_products(chunk, grouped, totals, stride, 3)
    elif chunk.width % GROUP == 2:
        add_run_products(chunk, grouped, totals, stride, 2)
    elif chunk.width % GROUP:
        add_run_products(chunk, grouped, totals, stride, 1)


cdef inline void add_tile_squares(
    WeightedTiles chunk, Totals totals, bint has_missing
) noexcept nogil:
    """Add a chunk's Σ w z and Σ w z² to `totals`."""
    cdef Py_ssize_t column, in_runs = chunk.width // RUN * RUN
    for column in strided(0, in_runs, RUN):
        add_run(chunk, column, totals, 0, RUN, False, has_missing)
    if chunk.width - in_runs >= 2:
        add_run(chunk, in_runs, totals, 0, 2, False, has_missing)
    if chunk.width % 2:
        add_run(chunk, chunk.width - 1, totals, 0, 1, False, has_missing)
