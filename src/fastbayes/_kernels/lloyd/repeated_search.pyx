# The nearest-centre search that `TiledRows` repeats in every iteration on the same tiles.
#
# Late in a fit most centres stand still. So for wide rows the scores 2 x·c - ‖c‖² are cached, and
# recomputed only for the centres that moved.
#
# Needs rows/matrix, rows/memory, rows/tiles, searches/nearest, searches/ranking.

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy


@cython.final
cdef class RepeatedSearch:
    """Labels the same tiles of rows again after each move of the centres."""

    cdef Centres centres
    cdef Matrix X
    cdef const real* tiles
    cdef real* centred  # each tile about the centres' origin, with one more column
    cdef Buffer scores  # the cache, by tile, centre and row; None if scores are not cached
    cdef Buffer stale  # the indices, as reals, of the centres whose scores are out of date
    cdef Buffer doubled  # those centres' rows of `centres.doubled`, packed together
    cdef Py_ssize_t n_stale

    cdef int start(self, centres, Matrix X, real* tiles, real* centred) except -1:
        """Take the first centres, and fill `centred` from `tiles`. The caller owns both."""
        self.centres = Centres(centres)
        self.X = X
        self.tiles = tiles
        cdef Py_ssize_t first, c, k = self.centres.k, d = X.n_columns
        cdef Py_ssize_t size = round_up(X.n_rows, ROWS)
        if self.centres.d != d:
            raise ValueError(f"Expected centres of {d} columns.")
        self.centred = centred
        self.stale = new_buffer(k)
        self.doubled = new_buffer(k * d)
        # With d >= k, the cache is no larger than the rows.
        self.scores = new_buffer(size * k) if d >= max(k, 16) else None
        for c in range(k):
            self.stale.data[c] = c
        self.n_stale = k
        for first in strided(0, size if d > DIRECT_WIDTH else 0, ROWS):
            self.centres.centre(tiles + first * d, self.centred + first * (d + 1))
        return 0

    cdef void move_to(self, const real* means) noexcept nogil:
        """Replace the centres with `means`, and list as stale those that changed."""
        cdef Py_ssize_t c, d = self.centres.d
        self.n_stale = 0
        for c in range(self.centres.k):
            self.stale.data[self.n_stale] = c
            self.n_stale += 0 != memcmp(
                means + c * d, self.centres.centres.data + c * d, d * sizeof(real)
            )
        self.centres.move_to(means)

    cdef void label(self, int32_t* labels) noexcept nogil:
        """Write the index of each row's nearest centre."""
        cdef Py_ssize_t first, i, d = self.centres.d
        cdef const real* centred
        cdef bint is_unsure = True
        cdef Tile rows
        for i in range(0 if self.scores is None else self.n_stale):
            first = <Py_ssize_t>self.stale.data[i] * d
            memcpy(self.doubled.data + i * d, self.centres.doubled.data + first, d * sizeof(real))
        for first in strided(0, self.X.n_rows, ROWS):
            rows = Tile(NULL, first, min(<Py_ssize_t>ROWS, self.X.n_rows - first))
            centred = self.centred + first * (d + 1)
            if self.scores is not None:
                is_unsure = self.filter(centred, rows, labels)
            elif d > DIRECT_WIDTH:
                is_unsure = self.centres.filter(centred, rows, labels, NULL) != 0
            if is_unsure:
                self.centres.search_directly(self.X, self.tiles + first * d, rows, labels, NULL)

    cdef bint filter(self, const real* centred, Tile rows, int32_t* labels) noexcept nogil:
        """Label a tile from its cached scores, and return whether any row is too close to call."""
        cdef Py_ssize_t c, n = self.n_stale
        cdef real* scores = self.scores.data + rows.first * self.centres.k
        cdef Vec sums[UNROLL]
        cdef Ranking ranking
        for c in strided(0, n - n % GROUP, GROUP):
            self.renew(centred, scores, c, GROUP)
        if n % GROUP > 1:
            self.renew(centred, scores, n - n % GROUP, 2)
        if n % 2:
            self.renew(centred, scores, n - 1, 1)
        start_ranking(&ranking)
        for c in range(self.centres.k):
            load_sums(sums, scores + c * ROWS, 1)
            rank(&ranking, sums, self.centres.labels.data + c, 1, UNROLL)
        return self.centres.doubts(&ranking, centred, rows, labels, NULL) != 0

    cdef inline void renew(
        self, const real* centred, real* scores, Py_ssize_t first, int n
    ) noexcept nogil:
        """Recompute a tile's scores for n of the stale centres, from position `first` on."""
        cdef Vec sums[GROUP * UNROLL]
        cdef const real* stale = self.stale.data + first
        cdef const real* norms = self.centres.negated_norms.data
        cdef Py_ssize_t d = self.centres.d
        cdef int i
        for i in range(n):
            fill_sums(sums + i * UNROLL, splat(norms[<Py_ssize_t>stale[i]]), 1)
        add_products(sums, centred, d, self.doubled.data + first * d, d, 1, n)
        for i in range(n):
            store_sums(scores + <Py_ssize_t>stale[i] * ROWS, sums + i * UNROLL, 1)
