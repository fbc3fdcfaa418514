# Among many separate components, most of a tile's scores cannot matter.
#
# A staged density takes something off a score for each column, so a score on the first few is an
# upper bound. Each row's best component by those is finished, which gives a lower bound on its
# peak. Then only the components that may come near some row's peak are finished. The others would
# count for nothing anyway, so no bit of an answer depends on what was skipped.
#
# Needs rows/matrix, rows/tiles, scoring/density, scoring/normaliser.

from libc.string cimport memset

cdef enum:
    STAGE = 4  # columns. Stages end at the last column, and at multiples of this before it.
    FEWEST_PRUNED = 3 * ROWS  # components, since every row's own must be finished
    LEADER_ROUNDS = 3
    DETOUR = 4 * STAGE  # in columns: what it costs to finish a component apart from the others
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
    real blank  # in place of the scores that are dropped
    Py_ssize_t depth  # the columns that every component gets, or 0 for no pruning
    Py_ssize_t resting, next_rest, calm  # in tiles
    Contenders contenders
    unsigned char* is_finished


cdef inline Py_ssize_t least_depth(Py_ssize_t d) noexcept nogil:
    return STAGE + d % STAGE


cdef bint add_pruned(
    StagedDensity density, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* offsets,
    Pruning* pruning, real* scores, Vec* peak, real* scratch,
) noexcept nogil:
    """In place of add_log_density and add_offsets, unless it returns False."""
    cdef Py_ssize_t c, k = density.n_components, d = density.n_columns, depth = pruning.depth
    cdef Py_ssize_t n_others = 0, n_contenders = 0
    cdef Vec blanks[UNROLL]
    pruning.resting -= 1
    if pruning.resting >= 0 or not density.read_stages(X, first, count, scratch):
        return False
    density.subtract_stages(scores, 0, k, 0, depth, scratch)
    finish_leaders(density, offsets, pruning, scores, peak, scratch)
    if rows_without_peak(peak, ROWS):  # such a row may fall back on any component
        clear_scores(scores, k)
        return False
    fill_sums(blanks, splat(pruning.blank), 1)
    for c in range(k):
        if not exceeds(scores + c * ROWS, offsets[c], peak, pruning.negligible):
            store_sums(scores + c * ROWS, blanks, 1)
            continue
        if not pruning.is_finished[c]:
            density.subtract_stages(scores, c, 1, depth, d, scratch)
            n_others += 1
        add_offset(scores + c * ROWS, offsets[c], peak)
        pruning.contenders.components[n_contenders] = c
        n_contenders += 1
    pruning.contenders.count = n_contenders
    adapt_depth(pruning, <double>n_others / k, d)
    return True


cdef inline void finish_leaders(
    StagedDensity density, const real* offsets, Pruning* pruning, real* scores, Vec* peak,
    real* scratch,
) noexcept nogil:
    """A row's own component loses about ½ for each column. A leader that loses far more was a
    false one, and would leave a peak so low that nothing is pruned. So the search is repeated,
    unless finishing a component costs little more than searching it."""
    cdef Py_ssize_t c, i, k = density.n_components, d = density.n_columns
    cdef real leaders[ROWS]
    cdef Vec best[UNROLL]
    cdef int _round
    fill_sums(peak, splat(-INFINITE), 1)
    memset(pruning.is_finished, 0, k)
    for _round in range(LEADER_ROUNDS if d >= pruning.depth + 2 * STAGE else 1):
        find_leaders(scores, offsets, k, leaders, best)
        for i in range(ROWS):
            c = <Py_ssize_t>leaders[i]
            if not pruning.is_finished[c]:
                pruning.is_finished[c] = True
                density.subtract_stages(scores, c, 1, pruning.depth, d, scratch)
                raise_peak(peak, scores + c * ROWS, offsets[c])
        if not exceeds(<real*>best, 0, peak, d + 8):
            break


cdef inline void find_leaders(
    const real* scores, const real* offsets, Py_ssize_t k, real* leaders, Vec* best
) noexcept nogil:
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


cdef inline bint exceeds(
    const real* scores, real offset, const Vec* peak, real margin
) noexcept nogil:
    """Whether some row's score is above peak + margin, rounded as the normaliser does. A score of
    -inf or NaN never is, and cannot rise."""
    cdef Vec highest = splat(-INFINITE)
    cdef int u
    for u in range(UNROLL):
        highest = maximum(load(scores + u * LANES) + splat(offset) - peak[u], highest)
    return any_lane(less(splat(margin), highest))


cdef inline void adapt_depth(Pruning* pruning, double survivors, Py_ssize_t d) noexcept nogil:
    """Deeper while the survivors' other columns cost more than another stage for all would."""
    cdef double stages = survivors * (d - pruning.depth + DETOUR) / STAGE
    cdef bint is_last = pruning.depth + STAGE >= d
    if stages > 1 and is_last or survivors > 0.5 and 8 * (pruning.depth + STAGE) > 5 * d:
        pruning.resting, pruning.next_rest = pruning.next_rest, 2 * pruning.next_rest + 1
        pruning.next_rest = min(pruning.next_rest, <Py_ssize_t>LONGEST_REST)
    elif stages > 1:
        pruning.depth += STAGE * (1 + (pruning.depth // (4 * STAGE) if survivors > 0.5 else 0))
    elif pruning.calm > CALM_TILES and pruning.depth > least_depth(d):
        pruning.depth, pruning.calm = pruning.depth - STAGE, 0
    pruning.calm = pruning.calm + 1 if stages < 0.25 else 0
