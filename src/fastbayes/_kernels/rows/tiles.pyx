# Arithmetic on tiles, the unit in which most kernels read dense rows.
#
# A tile holds ROWS consecutive rows, transposed: column j of row i is at `tile[j * ROWS + i]`. A
# column is thus UNROLL vectors of LANES values, and each lane works on its own row. Comments call
# this "rows in lanes". Scores have the same layout, with components in place of columns.
#
# `sums` is a block of registers, with UNROLL vectors for each of `n` components. Callers pass a
# constant `n`, so that the loops unroll once they are inlined. Every sum runs over the columns in
# order, so a row's answer does not depend on its neighbours or on the blocking.

at_compile_time(UNROLL == 4)  # sums over a tile are written out
at_compile_time(ROWS % GROUP == 0)  # a tile's rows are whole groups


cdef inline void fill_sums(Vec* sums, Vec value, int n) noexcept nogil:
    """Set the sums of `n` components to `value`."""
    cdef int i
    for i in range(n * UNROLL):
        sums[i] = value


cdef inline void load_sums(Vec* sums, const real* scores, int n) noexcept nogil:
    """Load the scores of `n` components, or `n` columns of a tile, into `sums`."""
    cdef int i
    for i in range(n * UNROLL):
        sums[i] = load_once(scores + i * LANES)


cdef inline void store_sums(real* scores, const Vec* sums, int n) noexcept nogil:
    """Store `sums` as the scores of `n` components, or as `n` columns of a tile."""
    cdef int i
    for i in range(n * UNROLL):
        store(scores + i * LANES, sums[i])


cdef inline void clear_scores(real* scores, Py_ssize_t k) noexcept nogil:
    """Set the scores of `k` components to 0.

    For a few kilobytes, memset takes longer to start than this loop takes to finish.
    """
    cdef Vec zeros[UNROLL]
    cdef Py_ssize_t c
    fill_sums(zeros, splat(0), 1)
    for c in range(k):
        store_sums(scores + c * ROWS, zeros, 1)


cdef inline real sum_tile(const Vec* sums) noexcept nogil:
    """Return the total of one component's sums over the rows of a tile."""
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline void add_products(
    Vec* sums, const real* tile, Py_ssize_t width,
    const real* weights, Py_ssize_t component_stride, Py_ssize_t column_stride, int n,
) noexcept nogil:
    """Add Σ_j weights[c, j] · x_j to sums[c], for `n` components."""
    cdef Vec x[UNROLL]
    cdef Vec weight
    cdef Py_ssize_t j
    cdef int c, u
    for j in range(width):
        load_sums(x, tile + j * ROWS, 1)
        for c in range(n):
            weight = splat(weights[c * component_stride + j * column_stride])
            for u in range(UNROLL):
                sums[c * UNROLL + u] = mul_add(weight, x[u], sums[c * UNROLL + u])


cdef inline void subtract_squares(
    Vec* sums, const real* tile, Py_ssize_t width,
    const real* centres, Py_ssize_t stride, int n, int vectors,
) noexcept nogil:
    """Subtract Σ_j (x_j - centres[c, j])² from sums[c], in the first `vectors` vectors."""
    cdef Vec x[UNROLL]
    cdef Vec centre, delta
    cdef Py_ssize_t j
    cdef int c, u
    for j in range(width):
        load_sums(x, tile + j * ROWS, 1)
        for c in range(n):
            centre = splat(centres[c * stride + j])
            for u in range(vectors):
                delta = x[u] - centre
                sums[c * UNROLL + u] = mul_sub(delta, delta, sums[c * UNROLL + u])


cdef inline void centre_tile(
    real* centred, const real* tile, Py_ssize_t width, const real* centre
) noexcept nogil:
    """Write x_j - centre[j] into `centred`, for the first `width` columns of a tile."""
    cdef Vec value
    cdef Py_ssize_t j
    cdef int u
    for j in range(width):
        value = splat(centre[j])
        for u in range(UNROLL):
            store(centred + j * ROWS + u * LANES, load(tile + j * ROWS + u * LANES) - value)


cdef inline void read_weights(
    real* target, const double* weights, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Write a tile's row weights, which are 1 if `weights` is NULL and 0 past the last row."""
    cdef Py_ssize_t i
    if weights == NULL:
        for i in range(ROWS):
            target[i] = 1
    else:
        for i in range(count):
            target[i] = <real>weights[first + i]
    for i in range(count, ROWS):
        target[i] = 0


cdef inline real squared_distance(const real* a, const real* b, Py_ssize_t d) noexcept nogil:
    """Return ‖a - b‖² for one pair of points, with columns in lanes.

    It adds in another order than `subtract_squares`, so the two may round differently.
    """
    cdef Vec sums[UNROLL]
    cdef Vec delta
    cdef Py_ssize_t j, unrolled = d // ROWS * ROWS, whole = d // LANES * LANES
    cdef int u
    fill_sums(sums, splat(0), 1)
    for j in strided(0, unrolled, ROWS):
        for u in range(UNROLL):
            delta = load(a + j + u * LANES) - load(b + j + u * LANES)
            sums[u] = mul_add(delta, delta, sums[u])
    for j in strided(unrolled, whole, LANES):
        delta = load(a + j) - load(b + j)
        sums[0] = mul_add(delta, delta, sums[0])
    delta = load_first(a + whole, d - whole) - load_first(b + whole, d - whole)
    return sum_lanes(mul_add(delta, delta, (sums[0] + sums[1]) + (sums[2] + sums[3])))


cdef inline real absolute_sum(const real* values, Py_ssize_t size) noexcept nogil:
    """Return Σ |values[i]|."""
    cdef Py_ssize_t i, whole = size // LANES * LANES
    cdef Vec rest = load_first(values + whole, size - whole)
    cdef Vec total = maximum(rest, splat(0) - rest)
    for i in strided(0, whole, LANES):
        total = total + maximum(load(values + i), splat(0) - load(values + i))
    return sum_lanes(total)
