# The distances behind the silhouette (Rousseeuw, 1987): from each row to the rows of its own
# cluster, and to those of the nearest other cluster.
#
# The rows are sorted by cluster, and each row "meets" all rows in that order, so it needs just one
# running sum. The distances between two tiles serve both: the second takes them transposed. Two
# tiles are skipped if neither needs a cluster of the other.
#
# A set of clusters is a 64-bit word, with the bit of each label modulo 64. Labels that share a bit
# only cause extra work.
#
# Needs rows/memory, rows/tiles, silhouettes/pairs, silhouettes/sparse_pairs.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t

import numpy as np


@cython.final
cdef class Silhouettes:
    """Accumulates each row's distances by cluster. Calls to `meet` on other rows may run at once.

    `order` lists the rows by cluster. In that order, `labels` has each row's cluster, and `rivals`
    has a set of clusters that includes its nearest other one.
    """

    cdef object values
    cdef Py_ssize_t n, d
    cdef Py_ssize_t size  # n, rounded up to whole tiles
    cdef cnp.ndarray order
    cdef cnp.ndarray label_array, table, sets  # own the memory of the pointers below
    # By row, in sorted order.
    cdef const int32_t* labels
    cdef double* running  # the summed distance to the cluster that is being met
    cdef double* own  # the summed distance to the row's own cluster
    cdef double* other  # the least mean distance to another cluster so far
    cdef double* shares  # at a cluster's last row, one over its size; elsewhere 0
    # Sets of clusters, by tile.
    cdef uint64_t* needs  # those that are some row's own, or may be its nearest other
    cdef uint64_t* owns  # those that its rows belong to

    def __init__(
        self, values, cnp.ndarray order not None, cnp.ndarray labels not None,
        cnp.ndarray rivals not None,
    ):
        self.values, self.order, self.label_array = values, order, labels
        self.n, self.d = values.shape
        self.size = round_up(self.n, ROWS)
        cdef const Py_ssize_t* rows = <const Py_ssize_t*>items_of(order, cnp.NPY_INTP, self.n)
        self.labels = <const int32_t*>items_of(labels, cnp.NPY_INT32, self.n)
        self.table = np.zeros((4, self.size))
        self.table[2] = np.inf
        self.running = <double*>cnp.PyArray_DATA(self.table)
        self.own, self.other = self.running + self.size, self.running + 2 * self.size
        self.shares = self.running + 3 * self.size
        cdef const uint64_t* row_rivals = <uint64_t*>items_of(rivals, cnp.NPY_UINT64, self.n)
        self.sets = np.zeros((2, self.size // ROWS), np.uint64)
        self.needs = <uint64_t*>cnp.PyArray_DATA(self.sets)
        self.owns = self.needs + self.size // ROWS
        cdef Py_ssize_t i, start = 0
        for i in range(self.n):
            if not 0 <= rows[i] < self.n:
                raise ValueError("A listed row is out of range.")
            if i + 1 == self.n or self.labels[i + 1] != self.labels[i]:
                self.shares[i] = 1.0 / (i + 1 - start)
                start = i + 1
            self.owns[i // ROWS] |= bit_of(self.labels[i])
            self.needs[i // ROWS] |= bit_of(self.labels[i]) | row_rivals[i]

    def totals(self):
        """Return two arrays, with an entry for each row in sorted order.

        They are its summed distance to its own cluster, and its least mean distance to another.
        """
        return self.table[1, :self.n], self.table[2, :self.n]

    def meet(self, Py_ssize_t first, Py_ssize_t second, Py_ssize_t length):
        """Add the distances between two runs of `length` sorted rows to the sums of both.

        The runs start at `first` <= `second`, which are multiples of ROWS. Each run must already
        have met all the rows that come before the other.
        """
        if not (0 <= first <= second < self.n and first % ROWS == second % ROWS == 0 < length):
            raise ValueError("Expected runs of whole tiles, in order.")
        cdef Py_ssize_t stop = min(first + length, self.n), end = min(second + length, self.n)
        cdef const Py_ssize_t* rows = <const Py_ssize_t*>cnp.PyArray_DATA(self.order)
        cdef Pairs pairs = (SparsePairs if hasattr(self.values, "indptr") else DensePairs)(
            self.values, self.order[first:stop]
        )
        cdef Buffer work = new_buffer(2 * ROWS * ROWS)
        cdef Py_ssize_t tile, start
        cdef bint is_held, forth, back
        with nogil:
            for tile in strided(second, end, ROWS):
                is_held = False
                for start in strided(first, min(stop, tile + 1), ROWS):
                    forth = self.wants(tile, start)
                    back = start < tile and self.wants(start, tile)
                    if not (forth or back):
                        continue
                    if not is_held:
                        pairs.hold(rows + tile, min(<Py_ssize_t>ROWS, self.n - tile))
                        is_held = True
                    pairs.write_distances(start - first, work.data)
                    if forth:
                        self.add(tile, start, work.data)
                    if back:
                        transpose_tile(work.data, ROWS, work.data + ROWS * ROWS)
                        self.add(start, tile, work.data + ROWS * ROWS)
        pairs.X.check(0)

    cdef inline bint wants(self, Py_ssize_t tile, Py_ssize_t met) noexcept nogil:
        """Return whether the tile at row `tile` needs any cluster of the tile at row `met`."""
        return self.needs[tile // ROWS] & self.owns[met // ROWS] != 0

    cdef void add(self, Py_ssize_t tile, Py_ssize_t met, const real* distances) noexcept nogil:
        """Add to a tile's running sums its distances to the tile that starts at row `met`.

        `distances` has ROWS values for each row of the latter.
        """
        cdef Py_ssize_t j, count = min(<Py_ssize_t>ROWS, self.n - met)
        cdef Vec sums[UNROLL]
        cdef int u
        fill_sums(sums, splat(0), 1)
        for j in range(count):
            for u in range(UNROLL):
                sums[u] = sums[u] + load(distances + j * ROWS + u * LANES)
            # The sums stay in registers until a cluster or the tile ends.
            if not (self.shares[met + j] or j + 1 == count):
                continue
            if self.needs[tile // ROWS] & bit_of(self.labels[met + j]):
                for u in range(UNROLL):
                    add_to(self.running + tile + u * LANES, sums[u])
                if self.shares[met + j]:
                    self.finish_cluster(tile, self.labels[met + j], self.shares[met + j])
            fill_sums(sums, splat(0), 1)

    cdef inline void finish_cluster(
        self, Py_ssize_t tile, int32_t label, double share
    ) noexcept nogil:
        """Finish one cluster for a tile: move the running sums into `own` or `other`."""
        cdef Py_ssize_t i, count = min(<Py_ssize_t>ROWS, self.n - tile)
        cdef double* running = self.running + tile
        cdef double* other = self.other + tile
        if self.labels[tile] <= label <= self.labels[tile + count - 1]:
            for i in range(count):
                if self.labels[tile + i] == label:
                    # Infinity keeps a row's own cluster out of the minimum below.
                    self.own[tile + i], running[i] = running[i], INFINITE
        for i in range(ROWS):
            other[i] = min(other[i], running[i] * share)
            running[i] = 0


cdef inline uint64_t bit_of(int32_t label) noexcept nogil:
    """Return the set of clusters that has just this label."""
    return <uint64_t>1 << (label & 63)
