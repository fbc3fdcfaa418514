# Turn a tile's joint log-probabilities into labels, posteriors and log-densities.
#
# All families share this step. With s_c the score of component c, and peak = max_c s_c:
#
#     log-density = peak + log Σ_c exp(s_c - peak)
#     posterior_c = exp(s_c - peak) / Σ_c exp(s_c - peak)
#
# Subtracting the peak keeps `exp` from overflowing. `peak` is always UNROLL vectors, with a lane
# for each row of the tile. A row whose peak is not finite is called impossible.
#
# Needs rows/tiles.

cdef struct Candidates:
    # The components that may have a posterior above 0 in some row of a tile, in ascending order.
    int* components
    Py_ssize_t count


cdef inline void add_offset(real* scores, real offset, Vec* peak) noexcept nogil:
    """Add a constant to one component's scores, and update `peak`. NaN scores become -inf."""
    cdef Vec score
    cdef int u
    for u in range(UNROLL):
        score = maximum(load(scores + u * LANES) + splat(offset), splat(-INFINITE))
        peak[u] = maximum(score, peak[u])
        store(scores + u * LANES, score)


cdef inline void add_offsets(
    real* scores, const real* offsets, Py_ssize_t k, Vec* peak
) noexcept nogil:
    """Add each component's constant to its scores, and write each row's highest into `peak`."""
    cdef Vec highest[UNROLL]  # being local, it can stay in registers
    cdef Py_ssize_t c
    fill_sums(highest, splat(-INFINITE), 1)
    for c in range(k):
        add_offset(scores + c * ROWS, offsets[c], highest)
    store_sums(<real*>peak, highest, 1)  # a loop would become a memcpy, in pieces that stall loads


cdef inline uint64_t rows_without_peak(const Vec* peak, Py_ssize_t count) noexcept nogil:
    """Return a mask with a bit set for each impossible row among the first `count`."""
    cdef uint64_t rows = 0
    cdef int u
    for u in range(UNROLL):
        # 0 · x is NaN exactly when x is not finite.
        rows |= lane_bits(is_nan(peak[u] * splat(0))) << (u * LANES)
    return rows & (~<uint64_t>0 >> (64 - count))


cdef inline Py_ssize_t count_weighted(uint64_t rows, const real* weights) noexcept nogil:
    """Return the number of rows in a mask that have a positive weight."""
    cdef Py_ssize_t count = 0
    while rows:
        count += weights[lowest_bit(rows)] > 0
        rows &= rows - 1  # clear the lowest bit
    return count


cdef void fall_back_on_prior(
    real* scores, const real* log_prior, Py_ssize_t k, Vec* peak
) noexcept nogil:
    """Replace the scores of impossible rows by the log prior, and recompute `peak`."""
    cdef Vec score
    cdef Mask impossible
    cdef Py_ssize_t c
    cdef int u
    for u in range(UNROLL):
        impossible = is_nan(peak[u] * splat(0))
        peak[u] = splat(-INFINITE)
        for c in range(k):
            score = select(impossible, splat(log_prior[c]), load(scores + c * ROWS + u * LANES))
            peak[u] = maximum(score, peak[u])
            store(scores + c * ROWS + u * LANES, score)


cdef void fall_back_on_labels(
    real* scores, const real* labels, uint64_t rows, Py_ssize_t k, Vec* peak
) noexcept nogil:
    """Give all the probability to the label, in each row of the mask `rows` that has one."""
    cdef real peaks[ROWS]
    cdef Py_ssize_t i, c
    store_sums(peaks, peak, 1)
    for i in range(ROWS):
        if rows >> i & 1 and 0 <= labels[i] < k:
            peaks[i] = 0
            for c in range(k):
                scores[c * ROWS + i] = 0 if c == labels[i] else -INFINITE
    load_sums(peak, peaks, 1)


cdef inline void find_labels(
    const real* scores, Py_ssize_t k, const Vec* peak, real* labels
) noexcept nogil:
    """Write the index of the first component that reaches each row's peak."""
    cdef Vec label[UNROLL]
    cdef Py_ssize_t c
    cdef int u
    fill_sums(label, splat(0), 1)
    for c in range(k - 1, -1, -1):
        for u in range(UNROLL):
            label[u] = select(
                less(load(scores + c * ROWS + u * LANES), peak[u]), label[u], splat(c)
            )
    store_sums(labels, label, 1)


cdef inline void exponentiate(
    real* scores, Py_ssize_t k, const Vec* peak, Vec* total, bint keep_logs
) noexcept nogil:
    """Compute total = Σ_c exp(score_c - peak).

    The scores are overwritten with the terms of that sum, or with their logarithms if `keep_logs`.
    """
    cdef Vec shifted, term
    cdef Py_ssize_t c
    cdef int u
    fill_sums(total, splat(0), 1)
    for c in range(k):
        for u in range(UNROLL):
            shifted = load(scores + c * ROWS + u * LANES) - peak[u]
            term = exponential(shifted)
            total[u] = total[u] + term
            store(scores + c * ROWS + u * LANES, shifted if keep_logs else term)


cdef inline void to_probabilities(real* scores, Py_ssize_t k, const Vec* peak) noexcept nogil:
    """Replace the scores by posterior probabilities."""
    cdef Vec scale[UNROLL]
    cdef Py_ssize_t c
    cdef int u
    exponentiate(scores, k, peak, scale, False)  # this leaves the total, which is then inverted
    for u in range(UNROLL):
        scale[u] = splat(1) / scale[u]
    for c in range(k):
        for u in range(UNROLL):
            store(scores + c * ROWS + u * LANES, load(scores + c * ROWS + u * LANES) * scale[u])


cdef inline void to_log_probabilities(
    real* scores, Py_ssize_t k, const Vec* peak, real* log_density
) noexcept nogil:
    """Replace the scores by log-posteriors, and write each row's log-density."""
    cdef Vec total[UNROLL]
    cdef Py_ssize_t c
    cdef int u
    exponentiate(scores, k, peak, total, True)
    for u in range(UNROLL):
        total[u] = logarithm(total[u])
        store(log_density + u * LANES, peak[u] + total[u])
    for c in range(k):
        for u in range(UNROLL):
            store(scores + c * ROWS + u * LANES, load(scores + c * ROWS + u * LANES) - total[u])


cdef inline bint exponentiate_above(
    real* scores, const Vec* peak, Vec negligible, Vec* total
) noexcept nogil:
    """Replace one component's scores by exp(score - peak), and add those to `total`.

    A term becomes 0 unless score - peak is above `negligible`. Returns False if all became 0.
    """
    cdef Vec shifted[UNROLL]
    cdef Vec term, highest = splat(-INFINITE)
    cdef int u
    for u in range(UNROLL):
        shifted[u] = load(scores + u * LANES) - peak[u]
        highest = maximum(shifted[u], highest)
    if not any_lane(less(negligible, highest)):
        clear_scores(scores, 1)
        return False
    for u in range(UNROLL):
        term = select(less(negligible, shifted[u]), exponential(shifted[u]), splat(0))
        total[u] = total[u] + term
        store(scores + u * LANES, term)
    return True


cdef inline double to_responsibilities(
    real* scores, Candidates candidates, const Vec* peak, const real* weights, real negligible,
    real* totals,
) noexcept nogil:
    """Replace the candidates' scores by weight · posterior, and return Σ weight · log-density.

    Each component's responsibilities are also added to its item of `totals`. A score that is
    `negligible` beside its peak gives exactly 0, so that accumulators can skip the row. The list of
    candidates is overwritten.
    """
    cdef Vec scale[UNROLL]  # first Σ_c exp(score_c - peak), and then the weight over that sum
    cdef Vec weighted[UNROLL]
    cdef Vec weight, log_likelihood = splat(0)
    cdef Py_ssize_t i, c, n_kept = 0
    cdef int u
    fill_sums(scale, splat(0), 1)
    for i in range(candidates.count):
        c = candidates.components[i]
        candidates.components[n_kept] = c
        n_kept += exponentiate_above(scores + c * ROWS, peak, splat(negligible), scale)
    for u in range(UNROLL):
        weight = load(weights + u * LANES)
        log_likelihood = mul_add(weight, peak[u] + logarithm(scale[u]), log_likelihood)
        scale[u] = weight / scale[u]
    for i in range(n_kept):
        c = candidates.components[i]
        for u in range(UNROLL):
            weighted[u] = load(scores + c * ROWS + u * LANES) * scale[u]
        store_sums(scores + c * ROWS, weighted, 1)
        totals[c] += sum_tile(weighted)
    return sum_lanes(log_likelihood)
