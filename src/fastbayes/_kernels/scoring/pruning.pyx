# Among many separate components, most of a tile's scores cannot matter.
#
# A staged density takes something off a score for each column, so a score on the first few is an
# upper bound. Each row's best component by those is finished, which gives a lower bound on its
# peak. Then only the components that may come near some row's peak are finished. The others keep
# their upper bounds, which are negligible too, so no bit of an answer depends on what was skipped.
#
# Needs rows/matrix, rows/tiles, scoring/density.

from libc.string cimport memset

cdef enum:
    STAGE = 4  # columns. Stages end at the last column, and at multiples of this before it.
    FEWEST_PRUNED = 3 * ROWS  # components, since every row's own must be finished
    LONGEST_REST = 64  # tiles
    CALM_TILES = 16  # after so many with few survivors, a stage less is tried

at_compile_time(STAGE % GROUP == 0)  # a stage is whole groups


cdef class StagedDensity(Density):
    cdef bint read_stages(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scratch
    ) noexcept nogil:
        """Put a tile in the scratch. False if it cannot be taken in stages."""

    cdef void subtract_stages(
        self, real* scores, Py_ssize_t lowest, Py_ssize_t n, Py_ssize_t start, Py_ssize_t stop,
        real* scratch,
    ) noexcept nogil:
        """For n components from `lowest` on, and for the columns from `start` to `stop`."""


cdef struct Pruning:
    # What one call has learned.
    real negligible  # a score less its row's peak
    Py_ssize_t depth  # the columns that every component gets, or 0 for no pruning
    Py_ssize_t resting, next_rest, calm  # in tiles
    unsigned char* is_finished


cdef inline Py_ssize_t least_depth(Py_ssize_t d) noexcept nogil:
    return STAGE + d % STAGE


cdef bint add_pruned(
    StagedDensity density, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* offsets,
    Pruning* pruning, real* scores, real* scratch,
) noexcept nogil:
    """In place of add_log_density, unless it returns False."""
    cdef Py_ssize_t c, i, k = density.n_components, d = density.n_columns, depth = pruning.depth
    cdef Py_ssize_t n_others = 0
    cdef real leaders[ROWS]
    cdef Vec peak[UNROLL]
    pruning.resting -= 1
    if pruning.resting >= 0 or not density.read_stages(X, first, count, scratch):
        return False
    density.subtract_stages(scores, 0, k, 0, depth, scratch)
    find_leaders(scores, offsets, k, leaders)
    fill_sums(peak, splat(-INFINITE), 1)
    memset(pruning.is_finished, 0, k)
    for i in range(ROWS):
        c = <Py_ssize_t>leaders[i]
        if not pruning.is_finished[c]:
            pruning.is_finished[c] = True
            density.subtract_stages(scores, c, 1, depth, d, scratch)
            raise_peak(peak, scores + c * ROWS, offsets[c])
    for c in range(k):
        if may_matter(scores + c * ROWS, offsets[c], peak, pruning.negligible):
            if not pruning.is_finished[c]:
                density.subtract_stages(scores, c, 1, depth, d, scratch)
                raise_peak(peak, scores + c * ROWS, offsets[c])
                n_others += 1
    adapt_depth(pruning, <double>n_others / k, d)
    return True


cdef inline void find_leaders(
    const real* scores, const real* offsets, Py_ssize_t k, real* leaders
) noexcept nogil:
    cdef Vec best[UNROLL]
    cdef Vec leader[UNROLL]
    cdef Vec score
    cdef Py_ssize_t c
    cdef int u
    fill_sums(best, splat(-INFINITE), 1)
    fill_sums(leader, splat(0), 1)
    for c in range(k):
        for u in range(UNROLL):
            score = load(scores + c * ROWS + u * LANES) + splat(offsets[c])
            leader[u] = select(less(best[u], score), splat(c), leader[u])
            best[u] = maximum(score, best[u])
    store_sums(leaders, leader, 1)


cdef inline void raise_peak(Vec* peak, const real* scores, real offset) noexcept nogil:
    cdef int u
    for u in range(UNROLL):
        peak[u] = maximum(load(scores + u * LANES) + splat(offset), peak[u])


cdef inline bint may_matter(
    const real* scores, real offset, const Vec* peak, real negligible
) noexcept nogil:
    """It rounds as the normaliser does. A score of -inf or NaN cannot rise, and never matters."""
    cdef Vec highest = splat(-INFINITE)
    cdef int u
    for u in range(UNROLL):
        highest = maximum(load(scores + u * LANES) + splat(offset) - peak[u], highest)
    return any_lane(less(splat(negligible), highest))


cdef inline void adapt_depth(Pruning* pruning, double survivors, Py_ssize_t d) noexcept nogil:
    """Deeper while the survivors' other columns cost more than another stage for all would."""
    cdef double stages = survivors * (d - pruning.depth) / STAGE
    if survivors > 0.5 and 8 * (pruning.depth + STAGE) > 5 * d:
        pruning.resting, pruning.next_rest = pruning.next_rest, 2 * pruning.next_rest + 1
        pruning.next_rest = min(pruning.next_rest, <Py_ssize_t>LONGEST_REST)
    elif stages > 1 and pruning.depth + STAGE < d:
        pruning.depth += STAGE * (1 + (pruning.depth // (4 * STAGE) if survivors > 0.5 else 0))
    elif pruning.calm > CALM_TILES and pruning.depth > least_depth(d):
        pruning.depth, pruning.calm = pruning.depth - STAGE, 0
    pruning.calm = pruning.calm + 1 if stages < 0.25 else 0
