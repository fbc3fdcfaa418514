# Finds the nearest centre of each dense row.
#
# The answer is defined by the "direct search", which sums Σ (x - c)². Ties go to the first centre.
# On wide rows, the score 2 x·c - ‖c‖² takes half the arithmetic, but loses digits to cancellation.
# So it is only a filter: a row whose two best scores are within its rounding error is searched
# again directly.
#
# Needs rows/faults, rows/matrix, rows/memory, rows/tiles, scoring/normaliser, scoring/scorer.
# Needs searches/ranking.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    DIRECT_WIDTH = 4  # up to this many columns, the filter saves nothing
    # From this many columns, a few rows or centres are compared pair by pair, with columns in
    # lanes, which saves transposing a tile. It is a heuristic, as is the next.
    PAIRED_WIDTH = 64
    FEW_CENTRES = 6  # the most centres that count as few

# A distance under this may have lost digits, because its square is near underflow.
cdef real SMALLEST_ROOT = 1e-17 if IS_FLOAT32 else 1e-150


cdef struct HamerlyState:
    # Bounds that a search leaves for the next (see lloyd/bounds.pyx): distances, not their squares.
    real* upper  # for each row, at least the distance to its own centre
    real* lower  # and at most the distance to any other


@cython.final
cdef class Centres:
    """The (k, d) centres, laid out for the search.

    They are immutable from Python. Only a kernel that made its own instance may call `move_to`.
    """

    cdef Py_ssize_t k, d
    # The centres are padded to whole groups with copies of the last. A copy's score starts at
    # -infinity, so that it is neither the nearest centre nor the second nearest.
    cdef Buffer centres
    cdef Buffer labels  # each centre's index, as a real
    cdef Buffer first_scores  # 0, or -infinity for a copy
    cdef Buffer origin  # the filter works about this point amid the centres, to limit cancellation
    cdef Buffer doubled  # 2 (c - origin)
    cdef Buffer negated_norms  # -‖c - origin‖²
    cdef real rounding  # the relative error of a sum over the columns

    def __init__(self, centres):
        self.k, self.d = centres.shape
        if self.k < 1:
            raise ValueError("There must be at least one centre.")
        cdef Matrix given = new_matrix(centres, self.d, False)
        cdef Py_ssize_t c, d = self.d, padded = round_up(self.k, GROUP)
        self.labels, self.centres = new_buffer(padded), new_buffer(padded * d)
        self.first_scores = new_buffer(padded)
        for c in range(padded):
            self.labels.data[c] = min(c, self.k - 1)
            self.first_scores.data[c] = 0 if c < self.k else -INFINITE
            given.read_span(min(c, self.k - 1), 0, d, self.centres.data + c * d)
        # The error of a sum of d terms is at most d roundings, and in practice under √d.
        self.rounding = (min(<double>d, 4 * sqrt(d)) + 4) * EPSILON
        if d > DIRECT_WIDTH:
            self.choose_origin()
            self.doubled, self.negated_norms = new_buffer(padded * d), new_buffer(padded)
            for c in range(padded):
                self.prepare_filter(c)

    cdef void move_to(self, const real* centres) noexcept nogil:
        """Replace the centres with new (k, d) values. The origin stays."""
        cdef Py_ssize_t c, d = self.d
        for c in range(round_up(self.k, GROUP)):
            memcpy(self.centres.data + c * d, centres + min(c, self.k - 1) * d, d * sizeof(real))
            if d > DIRECT_WIDTH:
                self.prepare_filter(c)

    cdef int choose_origin(self) except -1:
        """Set the origin to the median of three centres, which one outlier cannot move far."""
        cdef const real* first = self.centres.data
        cdef Py_ssize_t j
        cdef Vec a, b, c
        self.origin = new_buffer(self.d)
        for j in strided(0, self.d, LANES):
            a, b = load(first + j), load(first + self.k // 2 * self.d + j)
            c = load(first + (self.k - 1) * self.d + j)
            store(self.origin.data + j, maximum(minimum(a, b), minimum(maximum(a, b), c)))
        return 0

    cdef void prepare_filter(self, Py_ssize_t c) noexcept nogil:
        """Fill in centre c's entries of `doubled` and `negated_norms`."""
        cdef const real* centre = self.centres.data + c * self.d
        cdef Py_ssize_t j
        cdef Vec delta
        for j in strided(0, self.d, LANES):
            delta = load(centre + j) - load(self.origin.data + j)
            store(self.doubled.data + c * self.d + j, delta + delta)
        self.negated_norms.data[c] = (
            -squared_distance(centre, self.origin.data, self.d) if c < self.k else -INFINITE
        )

    cdef inline Vec above(self, Vec squares) noexcept nogil:
        """Return an upper bound on distances, given their squares as computed."""
        return mul_add(square_root(squares), splat(1 + 2 * self.rounding), splat(SMALLEST_ROOT))

    cdef inline Vec below(self, Vec squares) noexcept nogil:
        """Return a finite lower bound on distances, given their squares as computed."""
        squares = minimum(maximum(squares, splat(0)), splat(1 / SMALLEST_ROOT / SMALLEST_ROOT))
        return mul_add(square_root(squares), splat(1 - 2 * self.rounding), splat(-SMALLEST_ROOT))

    cdef Buffer new_scratch(self):
        """Return the scratch that `search` needs: a tile with one more column."""
        return new_buffer((self.d + 1) * ROWS)

    def nearest(self, values, cnp.ndarray out not None):
        """Write the index of each row's nearest centre into the int32 array `out`."""
        cdef Matrix X = new_matrix(values, self.d, False)
        check_output(out, X.n_rows)
        cdef Buffer work = self.new_scratch()
        cdef int32_t* labels = <int32_t*>items_of(out, cnp.NPY_INT32, X.n_rows)
        if X.n_rows * self.k * self.d < BRIEF:
            self.search(X, NULL, X.n_rows, labels, NULL, work.data)
        else:
            with nogil:
                self.search(X, NULL, X.n_rows, labels, NULL, work.data)
        X.check(0)

    cdef void search(
        self, Matrix X, const Py_ssize_t* listed, Py_ssize_t size, int32_t* labels,
        HamerlyState* bounds, real* tile,
    ) noexcept nogil:
        """Label `size` rows, which are those listed, or the first ones if `listed` is NULL.

        Their bounds are renewed too, unless `bounds` is NULL.
        """
        cdef Py_ssize_t doubtful[2 * ROWS]
        cdef Py_ssize_t first, n_doubtful = 0
        cdef Tile rows
        cdef uint64_t unsure = 0
        cdef bint direct = self.d <= DIRECT_WIDTH or (size <= LANES and bounds == NULL)
        cdef bint paired = bounds == NULL and listed == NULL and self.d >= PAIRED_WIDTH and (
            size <= LANES // 2 or (self.k <= FEW_CENTRES and X.column_stride == 1)
        )
        for first in strided(0, size, ROWS):
            rows = Tile(NULL, first, min(<Py_ssize_t>ROWS, size - first))
            if listed:
                rows.listed = listed + first
                X.fetch_rows(listed + first + ROWS, min(<Py_ssize_t>ROWS, size - first - ROWS))
                X.gather_tile(rows.listed, rows.count, tile)
            elif not paired:
                X.read_tile(first, rows.count, 0, self.d, tile)
            if paired:
                unsure = self.compare_pairs(X, rows, labels, tile)
            elif direct:
                self.search_directly(X, tile, rows, labels, bounds)
            else:
                self.centre(tile, tile)
                unsure = self.filter(tile, rows, labels, bounds)
            while unsure:
                doubtful[n_doubtful] = row_at(rows, lowest_bit(unsure))
                n_doubtful += 1
                unsure &= unsure - 1
            # Doubtful rows are searched directly once they fill a tile, and at the end.
            while n_doubtful >= ROWS or (n_doubtful and first + ROWS >= size):
                rows.count = min(<Py_ssize_t>ROWS, n_doubtful)
                n_doubtful -= rows.count
                rows.listed = doubtful + n_doubtful
                X.gather_tile(rows.listed, rows.count, tile)
                self.search_directly(X, tile, rows, labels, bounds)

    cdef uint64_t compare_pairs(self, Matrix X, Tile rows, int32_t* labels, real* x) noexcept nogil:
        """Label rows with columns in lanes, and return a bit for each that is too close to call."""
        cdef uint64_t unsure = 0
        cdef Py_ssize_t row, c
        cdef real squares, best, second
        for row in range(rows.first, rows.first + rows.count):
            X.read_row(row, row + 1, x)
            best = second = INFINITE
            for c in range(self.k):
                squares = squared_distance(x, self.centres.data + c * self.d, self.d)
                second = min(second, max(squares, best))
                if squares < best:
                    best, labels[row] = squares, c
            if not best * (1 + 4 * self.rounding) + SMALLEST_ROOT * SMALLEST_ROOT < second:
                unsure |= <uint64_t>1 << (row - rows.first)
        return unsure

    cdef void search_directly(
        self, Matrix X, const real* tile, Tile rows, int32_t* labels, HamerlyState* bounds
    ) noexcept nogil:
        """Label a tile by Σ (x - c)², and renew any bounds. An overflow is noted in X's faults."""
        cdef Ranking ranking
        cdef int u
        start_ranking(&ranking)
        if rows.count <= LANES:
            rank_by_distance(self, &ranking, tile, 1)
        else:
            rank_by_distance(self, &ranking, tile, UNROLL)
        if rows_without_peak(ranking.best, rows.count):
            X.faults |= TOO_LARGE
        write_lanes(ranking.label, rows, labels)
        if bounds:
            for u in range(UNROLL):
                ranking.best[u] = self.above(splat(0) - ranking.best[u])
                ranking.second[u] = self.below(splat(0) - ranking.second[u])
            write_lanes(ranking.best, rows, bounds.upper)
            write_lanes(ranking.second, rows, bounds.lower)

    cdef inline void centre(self, const real* tile, real* centred) noexcept nogil:
        """Write a tile less the origin, with the rows' squared lengths as one more column."""
        cdef Vec norm[UNROLL]
        cdef Vec x
        cdef Py_ssize_t j
        cdef int u
        fill_sums(norm, splat(0), 1)
        for j in range(self.d):
            for u in range(UNROLL):
                x = load(tile + j * ROWS + u * LANES) - splat(self.origin.data[j])
                norm[u] = mul_add(x, x, norm[u])
                store(centred + j * ROWS + u * LANES, x)
        store_sums(centred + self.d * ROWS, norm, 1)

    cdef inline void rank_by_products(
        self, Ranking* ranking, const real* centred, Py_ssize_t c, int n
    ) noexcept nogil:
        """Update a ranking with the scores 2 x·c - ‖c‖² of n centres, from c on."""
        cdef Vec sums[GROUP * UNROLL]
        cdef int i
        for i in range(n):
            fill_sums(sums + i * UNROLL, splat(self.negated_norms.data[c + i]), 1)
        add_products(sums, centred, self.d, self.doubled.data + c * self.d, self.d, 1, n)
        rank(ranking, sums, self.labels.data + c, n, UNROLL)

    cdef uint64_t filter(
        self, const real* centred, Tile rows, int32_t* labels, HamerlyState* bounds
    ) noexcept nogil:
        """Label a tile by 2 x·c - ‖c‖², and return a bit for each row that is too close to call."""
        cdef Ranking ranking
        cdef Py_ssize_t c, grouped = round_up(self.k - GROUP // 2, GROUP)
        start_ranking(&ranking)
        for c in strided(0, grouped, GROUP):
            self.rank_by_products(&ranking, centred, c, GROUP)
        if grouped < self.k:
            self.rank_by_products(&ranking, centred, grouped, GROUP // 2)
        return self.doubts(&ranking, centred, rows, labels, bounds)

    cdef inline uint64_t doubts(
        self, Ranking* ranking, const real* centred, Tile rows, int32_t* labels,
        HamerlyState* bounds,
    ) noexcept nogil:
        """Write a filtered tile's labels and bounds, and return a bit for each doubtful row."""
        cdef Vec norm[UNROLL]
        cdef Vec error
        cdef uint64_t sure = 0
        cdef int u
        load_sums(norm, centred + self.d * ROWS, 1)
        write_lanes(ranking.label, rows, labels)
        for u in range(UNROLL):
            # A rival at squared distance D = ‖x‖² - best has ‖c‖ <= ‖x‖ + √D. So the terms
            # of its filtered and direct sums come to at most 5 ‖x‖² + 4 D.
            error = (splat(9) * norm[u] - splat(4) * ranking.best[u]) * splat(self.rounding)
            error = maximum(splat(0) - error, error) + splat(SMALLEST_ROOT * SMALLEST_ROOT)
            sure |= lane_bits(less(error, ranking.best[u] - ranking.second[u])) << (u * LANES)
            if bounds:
                ranking.best[u] = self.above(norm[u] - ranking.best[u] + error)
                ranking.second[u] = self.below_score(norm[u], ranking.second[u])
        if bounds:
            write_lanes(ranking.best, rows, bounds.upper)
            write_lanes(ranking.second, rows, bounds.lower)
        return ~sure & (~<uint64_t>0 >> (64 - rows.count))

    cdef inline Vec below_score(self, Vec norm, Vec score) noexcept nogil:
        """Return a lower bound on distances from ‖x‖² and the filter's scores.

        The score's error is the one derived in `doubts`.
        """
        return self.below(
            (norm - score) * splat(1 - 4 * self.rounding) - norm * splat(5 * self.rounding)
        )

    def squared_distances(self, values, cnp.ndarray labels not None):
        """Return each row's squared distance to the centre that its label names, as float64."""
        cdef Matrix X = new_matrix(values, self.d, False)
        cdef const int32_t* codes = labels_of(labels, X.n_rows, self.k)
        cdef cnp.ndarray out = np.empty(X.n_rows)
        cdef Py_ssize_t d = self.d, stride = round_up(d, LANES), height = strip_height(X)
        cdef Buffer strip = new_buffer(max(height * stride, DIRECT_WIDTH * ROWS))
        cdef double* errors = <double*>cnp.PyArray_DATA(out)
        cdef Py_ssize_t first, count, i
        cdef bint is_narrow = d <= DIRECT_WIDTH
        height = ROWS if is_narrow else height
        with nogil:
            for first in strided(0, X.n_rows, height):
                count = min(height, X.n_rows - first)
                if is_narrow:
                    X.read_tile(first, count, 0, d, strip.data)
                    for i in range(count):
                        errors[first + i] = self.error_of(strip.data + i, ROWS, codes[first + i])
                    continue
                X.read_strip(first, count, strip.data)
                for i in range(count):
                    errors[first + i] = self.error_of(strip.data + i * stride, 1, codes[first + i])
        X.check(0)
        return out

    cdef inline real error_of(self, const real* x, Py_ssize_t step, Py_ssize_t c) noexcept nogil:
        """Return the squared distance from x to centre c.

        x's values are `step` apart, which must be 1 if it has over DIRECT_WIDTH columns.
        """
        cdef const real* centre = self.centres.data + c * self.d
        cdef real total = 0
        cdef Py_ssize_t j
        if self.d > DIRECT_WIDTH:
            return squared_distance(x, centre, self.d)
        for j in range(self.d):
            total += (x[j * step] - centre[j]) * (x[j * step] - centre[j])
        return total


cdef inline void rank_by_distance(
    Centres centres, Ranking* ranking, const real* tile, int vectors
) noexcept nogil:
    """Rank all centres by -Σ (x - c)², for the rows in a tile's first `vectors` vectors."""
    cdef Vec sums[GROUP * UNROLL]
    cdef Py_ssize_t c, d = centres.d
    cdef int i
    for c in strided(0, centres.k, GROUP):
        for i in range(GROUP):
            fill_sums(sums + i * UNROLL, splat(centres.first_scores.data[c + i]), 1)
        subtract_squares(sums, tile, d, centres.centres.data + c * d, d, GROUP, vectors)
        rank(ranking, sums, centres.labels.data + c, GROUP, vectors)
