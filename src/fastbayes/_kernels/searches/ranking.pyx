# Tracks the two nearest centres of each row in a tile, and writes results from lanes back to rows.
#
# Needs rows/tiles.

from libc.stdint cimport int32_t


cdef struct Ranking:
    # For each row of a tile, in lanes. A higher score means a nearer centre.
    Vec best[UNROLL]  # the highest score so far
    Vec second[UNROLL]  # the second highest
    Vec label[UNROLL]  # the index, as a real, of the centre with the highest


cdef inline void start_ranking(Ranking* ranking) noexcept nogil:
    """Reset a ranking to one that has seen no centre."""
    fill_sums(ranking.best, splat(-INFINITE), 1)
    fill_sums(ranking.second, splat(-INFINITE), 1)
    fill_sums(ranking.label, splat(0), 1)


cdef inline void rank(
    Ranking* ranking, const Vec* scores, const real* labels, int n, int vectors
) noexcept nogil:
    """Update a ranking with the scores of n centres. Ties go to the earlier centre.

    `scores` has UNROLL vectors for each centre, of which the first `vectors` are used.
    """
    cdef Vec score, best
    cdef int c, u
    for c in range(n):
        for u in range(vectors):
            score, best = scores[c * UNROLL + u], ranking.best[u]
            ranking.label[u] = select(less(best, score), splat(labels[c]), ranking.label[u])
            ranking.second[u] = maximum(minimum(score, best), ranking.second[u])
            ranking.best[u] = maximum(score, best)


cdef struct Tile:
    # Which rows a tile holds: `count` that are listed, or if the list is NULL, those from `first`.
    const Py_ssize_t* listed
    Py_ssize_t first, count


ctypedef fused result:
    int32_t
    real


cdef inline Py_ssize_t row_at(Tile rows, Py_ssize_t lane) noexcept nogil:
    """Return the index of the row at one position of a tile."""
    return rows.listed[lane] if rows.listed else rows.first + lane


cdef inline void write_lanes(const Vec* values, Tile rows, result* out) noexcept nogil:
    """Write each of a tile's values into `out`, at the index of its row."""
    cdef real found[ROWS]
    cdef Py_ssize_t i
    store_sums(found, values, 1)
    if rows.listed:
        for i in range(rows.count):
            out[rows.listed[i]] = <result>found[i]
    else:
        for i in range(rows.count):
            out[rows.first + i] = <result>found[i]
