# Skip the scores that cannot matter, where there are many well-separated components.
#
# A staged density subtracts a non-negative term from a score for each column. So a partial score,
# on the first few columns, is an upper bound on the full one. For each tile:
#
#   1. Score every component on the first `depth` columns.
#   2. Finish the score of each row's leader, which is its best component so far. That gives a
#      lower bound on the row's peak.
#   3. Finish only the components whose upper bound comes near some row's peak.
#
# The normaliser would count the others as 0 anyway, so no bit of an answer depends on what was
# skipped. `depth` adapts from tile to tile, and pruning pauses while it saves too little.
#
# Needs rows/matrix, rows/tiles, scoring/density, scoring/normaliser.

from libc.string cimport memset

cdef enum:
    # These are heuristics, which change the speed but no answer.
    #
    # Columns by which the depth changes. Stages are counted back from the last column.
    STAGE = 4
    # The fewest components worth pruning. Up to ROWS of them are leaders, which must be finished.
    FEWEST_PRUNED = 3 * ROWS
    # The most searches for leaders in one tile.
    LEADER_ROUNDS = 3
    # What it costs, in columns, to finish a component apart from the others.
    FINISH_OVERHEAD = 4 * STAGE
    # The most tiles for which pruning pauses before it is tried again.
    LONGEST_PAUSE = 64
    # After so many tiles in a row with few survivors, one stage less is tried.
    CALM_TILES = 16

at_compile_time(STAGE % GROUP == 0)  # a stage is whole groups


cdef class StagedDensity(Density):
    """A density whose scores only fall as columns are added, so that it can be pruned."""

    cdef bint read_stages(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scratch
    ) noexcept nogil:
        """Read a tile into the scratch, and return whether it can be scored in stages."""

    cdef void subtract_stages(
        self, real* scores, Py_ssize_t lowest, Py_ssize_t n, Py_ssize_t start, Py_ssize_t stop,
        real* scratch,
    ) noexcept nogil:
        """Subtract the terms of columns [start, stop) from components [lowest, lowest + n)."""


cdef struct Pruning:
    # The settings and the adaptive state of pruning, in one call to the scorer.
    real negligible  # a score counts only if score - peak is above this
    real blank  # the value that is stored in place of a skipped score
    Py_ssize_t depth  # the columns on which every component is scored, or 0 for no pruning
    Py_ssize_t pause_left  # tiles until pruning is tried again
    Py_ssize_t next_pause  # the length of the next pause, in tiles
    Py_ssize_t calm  # the number of tiles in a row that had few survivors
    Candidates candidates
    unsigned char* is_finished  # by component: whether it was finished as a leader in this tile


cdef inline Py_ssize_t least_depth(Py_ssize_t d) noexcept nogil:
    """Return the smallest depth that leaves whole stages of the `d` columns."""
    return STAGE + d % STAGE


cdef bint add_pruned(
    StagedDensity density, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* offsets,
    Pruning* pruning, real* scores, Vec* peak, real* scratch,
) noexcept nogil:
    """Score a tile with pruning, in place of `add_log_density` and `add_offsets`.

    `scores` must be zeros. On success it fills in `scores`, `peak` and the candidates, and returns
    True. Otherwise it leaves the scores at zero, and the caller must score the tile in full.
    """
    cdef Py_ssize_t c, k = density.n_components, d = density.n_columns, depth = pruning.depth
    cdef Py_ssize_t n_survivors = 0, n_candidates = 0
    cdef Vec blanks[UNROLL]
    pruning.pause_left -= 1
    if pruning.pause_left >= 0 or not density.read_stages(X, first, count, scratch):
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
            n_survivors += 1
        add_offset(scores + c * ROWS, offsets[c], peak)
        pruning.candidates.components[n_candidates] = c
        n_candidates += 1
    pruning.candidates.count = n_candidates
    adapt_depth(pruning, <double>n_survivors / k, d)
    return True


cdef inline void finish_leaders(
    StagedDensity density, const real* offsets, Pruning* pruning, real* scores, Vec* peak,
    real* scratch,
) noexcept nogil:
    """Finish the score of each row's leader, and write the highest finished scores into `peak`.

    A row's true component loses about ½ for each column. A leader that loses far more was a false
    one, and would leave a peak so low that nothing is pruned. So the search is repeated, unless
    finishing a component costs little more than searching it.
    """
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
    """Write each row's best component so far into `leaders`, and its score into `best`."""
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
    """Raise each row's peak to one component's score plus its offset, where that is higher."""
    cdef int u
    for u in range(UNROLL):
        peak[u] = maximum(load(scores + u * LANES) + splat(offset), peak[u])


cdef inline bint exceeds(
    const real* scores, real offset, const Vec* peak, real margin
) noexcept nogil:
    """Return whether score + offset - peak is above `margin` in any row.

    It rounds as the normaliser does. A score of -inf or NaN never exceeds, and cannot rise.
    """
    cdef Vec highest = splat(-INFINITE)
    cdef int u
    for u in range(UNROLL):
        highest = maximum(load(scores + u * LANES) + splat(offset) - peak[u], highest)
    return any_lane(less(splat(margin), highest))


cdef inline void adapt_depth(Pruning* pruning, double survivors, Py_ssize_t d) noexcept nogil:
    """Choose the depth for the next tile, or start a pause.

    `survivors` is the share of components that had to be finished though they led no row. The depth
    grows while finishing those costs more than another stage for all components would.
    """
    # The cost of finishing the survivors, in units of one stage for all components.
    cdef double cost = survivors * (d - pruning.depth + FINISH_OVERHEAD) / STAGE
    cdef bint is_last = pruning.depth + STAGE >= d
    if (cost > 1 and is_last) or (survivors > 0.5 and 8 * (pruning.depth + STAGE) > 5 * d):
        # Pruning does not pay: no stage is left, or most survive at nearly 5/8 of the columns.
        pruning.pause_left = pruning.next_pause
        pruning.next_pause = min(2 * pruning.next_pause + 1, <Py_ssize_t>LONGEST_PAUSE)
    elif cost > 1:
        # Go one stage deeper, and a quarter of the depth more if most components survive.
        pruning.depth += STAGE * (1 + (pruning.depth // (4 * STAGE) if survivors > 0.5 else 0))
    elif pruning.calm > CALM_TILES and pruning.depth > least_depth(d):
        pruning.depth -= STAGE
        pruning.calm = 0
    pruning.calm = pruning.calm + 1 if cost < 0.25 else 0
