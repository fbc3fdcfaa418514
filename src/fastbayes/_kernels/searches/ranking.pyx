# The two nearest centres of each row in a tile, and the way from its lanes back to its rows.
#
# Needs rows/tiles.

from libc.stdint cimport int32_t


cdef struct Ranking:
    # Higher scores are nearer.
    Vec best[UNROLL]
    Vec second[UNROLL]
    Vec label[UNROLL]


cdef inline void start_ranking(Ranking* ranking) noexcept nogil:
    fill_sums(ranking.best, splat(-INFINITE), 1)
    fill_sums(ranking.second, splat(-INFINITE), 1)
    fill_sums(ranking.label, splat(0), 1)


cdef inline void rank(
    Ranking* ranking, const Vec* scores, const real* labels, int n, int vectors
) noexcept nogil:
    cdef Vec score, best
    cdef int c, u
    for c in range(n):
        for u in range(vectors):
            score, best = scores[c * UNROLL + u], ranking.best[u]
            ranking.label[u] = select(less(best, score), splat(labels[c]), ranking.label[u])
            ranking.second[u] = maximum(minimum(score, best), ranking.second[u])
            ranking.best[u] = maximum(score, best)


cdef struct Tile:
    # The rows in a tile: those listed, or else those from `first` on.
    const Py_ssize_t* listed
    Py_ssize_t first, count


ctypedef fused result:
    int32_t
    real


cdef inline Py_ssize_t row_at(Tile rows, Py_ssize_t lane) noexcept nogil:
    return rows.listed[lane] if rows.listed else rows.first + lane


cdef inline void write_lanes(const Vec* values, Tile rows, result* out) noexcept nogil:
    cdef real found[ROWS]
    cdef Py_ssize_t i
    store_sums(found, values, 1)
    if rows.listed:
        for i in range(rows.count):
            out[rows.listed[i]] = <result>found[i]
    else:
        for i in range(rows.count):
            out[rows.first + i] = <result>found[i]
