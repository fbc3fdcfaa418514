# The nearest centre of each dense row.
#
# The answer is defined by the direct sum Σ (x - c)², and ties go to the first centre. On wide
# rows, 2 x·c - ‖c‖² takes half the arithmetic but cancels. So it only filters: a row whose two
# best centres are within its rounding error is searched again directly.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t

import numpy as np

cdef enum:
    DIRECT_WIDTH = 4  # up to this many columns, the filter saves nothing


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


@cython.final
cdef class Centres:
    """Immutable centres, laid out for the search."""

    cdef Py_ssize_t k, d
    # The centres are padded to whole groups with copies of the last, which never win a tie.
    cdef Buffer centres, labels
    cdef Buffer origin, doubled, negated_norms  # the filter works about a point amid the centres
    cdef real rounding

    def __init__(self, centres):
        self.k, self.d = centres.shape
        if self.k < 1:
            raise ValueError("There must be at least one centre.")
        labels = np.minimum(np.arange(round_up(self.k, GROUP)), self.k - 1)
        padded = centres[labels].astype(dtype, copy=False)
        self.labels = new_table(labels, labels.shape)
        self.centres = new_table(padded, padded.shape)
        if self.d <= DIRECT_WIDTH:
            return
        origin = middle_of(centres)
        with np.errstate(over="ignore"):
            padded -= origin
            negated_norms = -np.einsum("cj,cj->c", padded, padded, dtype=np.float64)
            negated_norms[self.k:] = -np.inf
            self.origin = new_table(origin, origin.shape)
            self.doubled = new_table(2 * padded, padded.shape)
            self.negated_norms = new_table(negated_norms, labels.shape)
        # The error of a sum of d terms is at most d roundings, and in practice under √d.
        self.rounding = (min(self.d, 4 * np.sqrt(self.d)) + 4) * EPSILON

    def nearest(self, values, cnp.ndarray out not None):
        """Write each row's label into `out`."""
        cdef Matrix X = new_matrix(values, self.d, False)
        check_output(out, X.n_rows)
        cdef Buffer work = new_buffer((self.d + 1) * ROWS)
        cdef int32_t* labels = <int32_t*>items_of(out, cnp.NPY_INT32, X.n_rows)
        if X.n_rows * self.k * self.d < BRIEF:
            self.search(X, labels, work.data)
        else:
            with nogil:
                self.search(X, labels, work.data)
        X.check(0)

    cdef void search(self, Matrix X, int32_t* labels, real* tile) noexcept nogil:
        cdef Py_ssize_t doubtful[2 * ROWS]
        cdef Py_ssize_t first, count, i, n_doubtful = 0
        cdef real found[ROWS]
        cdef uint64_t unsure = 0
        cdef bint direct = self.d <= DIRECT_WIDTH or X.n_rows <= LANES
        for first in steps(0, X.n_rows, ROWS):
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            X.read_tile(first, count, 0, self.d, tile)
            if direct:
                self.search_directly(X, tile, count, found)
            else:
                unsure = self.filter(tile, found) & (~<uint64_t>0 >> (64 - count))
            for i in range(count):
                labels[first + i] = <int32_t>found[i]
            while unsure:
                doubtful[n_doubtful] = first + lowest_bit(unsure)
                n_doubtful += 1
                unsure &= unsure - 1
            if n_doubtful >= ROWS:
                n_doubtful -= ROWS
                self.settle(X, doubtful + n_doubtful, ROWS, labels, tile)
        if n_doubtful:
            self.settle(X, doubtful, n_doubtful, labels, tile)

    cdef void settle(
        self, Matrix X, const Py_ssize_t* rows, Py_ssize_t count, int32_t* labels, real* tile
    ) noexcept nogil:
        cdef real found[ROWS]
        cdef Py_ssize_t i
        X.gather_tile(rows, count, tile)
        self.search_directly(X, tile, count, found)
        for i in range(count):
            labels[rows[i]] = <int32_t>found[i]

    cdef void search_directly(
        self, Matrix X, const real* tile, Py_ssize_t count, real* labels
    ) noexcept nogil:
        cdef Ranking ranking
        start_ranking(&ranking)
        if count <= LANES:
            rank_by_distance(self, &ranking, tile, 1)
        else:
            rank_by_distance(self, &ranking, tile, UNROLL)
        store_sums(labels, ranking.label, 1)
        if rows_without_peak(ranking.best, count):
            X.faults |= TOO_LARGE

    cdef uint64_t filter(self, real* tile, real* labels) noexcept nogil:
        """Label a tile by 2 x·c - ‖c‖². Returns a bit for each row that is too close to call."""
        cdef Vec sums[GROUP * UNROLL]
        cdef Vec norm[UNROLL]
        cdef Vec x, error
        cdef Ranking ranking
        cdef Py_ssize_t c, j, d = self.d
        cdef uint64_t sure = 0
        cdef int u
        fill_sums(norm, splat(0), 1)
        for j in range(d):
            for u in range(UNROLL):
                x = load(tile + j * ROWS + u * LANES) - splat(self.origin.data[j])
                norm[u] = mul_add(x, x, norm[u])
                store(tile + j * ROWS + u * LANES, x)
        start_ranking(&ranking)
        for c in steps(0, self.k, GROUP):
            for u in range(GROUP):
                fill_sums(sums + u * UNROLL, splat(self.negated_norms.data[c + u]), 1)
            add_products(sums, tile, d, self.doubled.data + c * d, d, 1, GROUP)
            rank(&ranking, sums, self.labels.data + c, GROUP, UNROLL)
        store_sums(labels, ranking.label, 1)
        for u in range(UNROLL):
            # A rival at squared distance D = ‖x‖² - best has ‖c‖ <= ‖x‖ + √D. So the terms
            # of its filtered and direct sums come to at most 5 ‖x‖² + 4 D.
            error = (splat(9) * norm[u] - splat(4) * ranking.best[u]) * splat(self.rounding)
            error = maximum(splat(0) - error, error)
            sure |= lane_bits(less(error, ranking.best[u] - ranking.second[u])) << (u * LANES)
        return ~sure

    def squared_distances(self, values, cnp.ndarray labels not None):
        """From each row to the centre that its label names, in float64."""
        cdef Matrix X = new_matrix(values, self.d, False)
        cdef const int32_t* codes = labels_of(labels, X.n_rows, self.k)
        cdef cnp.ndarray out = np.empty(X.n_rows)
        cdef Py_ssize_t d = self.d, stride = round_up(d, LANES), height = strip_height(X)
        cdef Buffer strip = new_buffer(height * stride)
        cdef Py_ssize_t row, j
        cdef const real* x = strip.data
        cdef const real* centre
        cdef Vec gap, total
        with nogil:
            for row in range(X.n_rows):
                if row % height == 0:
                    X.read_strip(row, min(height, X.n_rows - row), strip.data)
                    x = strip.data
                centre = self.centres.data + codes[row] * d
                j = stride - LANES
                gap = load(x + j) - load_first(centre + j, d - j)
                total = gap * gap
                for j in steps(0, stride - LANES, LANES):
                    gap = load(x + j) - load(centre + j)
                    total = mul_add(gap, gap, total)
                (<double*>cnp.PyArray_DATA(out))[row] = sum_lanes(total)
                x += stride
        X.check(0)
        return out


cdef inline void rank_by_distance(
    Centres centres, Ranking* ranking, const real* tile, int vectors
) noexcept nogil:
    cdef Vec sums[GROUP * UNROLL]
    cdef Py_ssize_t c, d = centres.d
    for c in steps(0, centres.k, GROUP):
        fill_sums(sums, splat(0), GROUP)
        subtract_squares(sums, tile, d, centres.centres.data + c * d, d, GROUP, vectors)
        rank(ranking, sums, centres.labels.data + c, GROUP, vectors)
