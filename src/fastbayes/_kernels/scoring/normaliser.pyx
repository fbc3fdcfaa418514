# From a tile's joint log-probabilities to labels and posteriors, for every family alike.
#
# Needs rows/tiles.

cdef struct Contenders:
    # The components that may have weight in a tile, in rising order.
    int* components
    Py_ssize_t count


cdef inline void add_offset(real* scores, real offset, Vec* peak) noexcept nogil:
    """Add one component's constant, and raise each row's highest score. NaN becomes -inf."""
    cdef Vec score
    cdef int u
    for u in range(UNROLL):
        score = maximum(load(scores + u * LANES) + splat(offset), splat(-INFINITE))
        peak[u] = maximum(score, peak[u])
        store(scores + u * LANES, score)


cdef inline void add_offsets(
    real* scores, const real* offsets, Py_ssize_t k, Vec* peak
) noexcept nogil:
    cdef Vec highest[UNROLL]  # being local, it can stay in registers
    cdef Py_ssize_t c
    fill_sums(highest, splat(-INFINITE), 1)
    for c in range(k):
        add_offset(scores + c * ROWS, offsets[c], highest)
    store_sums(<real*>peak, highest, 1)  # a loop would become a memcpy, in pieces that stall loads


cdef inline uint64_t rows_without_peak(const Vec* peak, Py_ssize_t count) noexcept nogil:
    """A bit for each row that no component can explain."""
    cdef uint64_t rows = 0
    cdef int u
    for u in range(UNROLL):
        rows |= lane_bits(is_nan(peak[u] * splat(0))) << (u * LANES)
    return rows & (~<uint64_t>0 >> (64 - count))


cdef void fall_back_on_prior(
    real* scores, const real* log_prior, Py_ssize_t k, Vec* peak
) noexcept nogil:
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
    """Of the marked rows, those that have a label get that component alone."""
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
    """The first component that reaches each row's peak."""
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
    """total = Σ_c exp(score_c - peak). Scores become those terms, or their logarithms."""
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
    cdef Vec share[UNROLL]
    cdef Py_ssize_t c
    cdef int u
    exponentiate(scores, k, peak, share, False)
    for u in range(UNROLL):
        share[u] = splat(1) / share[u]
    for c in range(k):
        for u in range(UNROLL):
            store(scores + c * ROWS + u * LANES, load(scores + c * ROWS + u * LANES) * share[u])


cdef inline void to_log_probabilities(
    real* scores, Py_ssize_t k, const Vec* peak, real* log_density
) noexcept nogil:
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
    """One component's terms, or 0 for negligible ones. False if there is no other."""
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
    real* scores, Contenders contenders, const Vec* peak, const real* weights, real negligible,
    real* totals,
) noexcept nogil:
    """The contenders' scores become weight · posterior, and add to their `totals`. Returns
    Σ weight · log-density.

    A score that is `negligible` beside its peak gives 0, so that accumulators can skip the row.
    """
    cdef Vec share[UNROLL]
    cdef Vec weighted[UNROLL]
    cdef Vec weight, log_likelihood = splat(0)
    cdef Py_ssize_t i, c, n_left = 0
    cdef int u
    fill_sums(share, splat(0), 1)
    for i in range(contenders.count):
        c = contenders.components[i]
        contenders.components[n_left] = c
        n_left += exponentiate_above(scores + c * ROWS, peak, splat(negligible), share)
    for u in range(UNROLL):
        weight = load(weights + u * LANES)
        log_likelihood = mul_add(weight, peak[u] + logarithm(share[u]), log_likelihood)
        share[u] = weight / share[u]
    for i in range(n_left):
        c = contenders.components[i]
        for u in range(UNROLL):
            weighted[u] = load(scores + c * ROWS + u * LANES) * share[u]
        store_sums(scores + c * ROWS, weighted, 1)
        totals[c] += sum_tile(weighted)
    return sum_lanes(log_likelihood)
