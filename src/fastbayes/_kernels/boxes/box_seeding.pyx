# The passes of k-means++ on a tree of boxes.
#
# A box's "reach" is the largest squared distance from any of its points to that point's nearest
# centre so far. A candidate that is at least that far from the box can take none of its points, so
# the box is skipped. Rounding is monotonic, so that test needs no margin.
#
# Needs boxes/box_tree, lloyd/seeding, rows/memory, rows/tiles.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t, uint64_t

import numpy as np


@cython.final
cdef class BoxSeeds:
    """Tracks each point's squared distance to its nearest centre as centres are added.

    It starts from `closest`, which has those distances for the rows. Weights are divided by `unit`.
    """

    cdef BoxTree tree
    cdef Buffer closest, weights  # by point
    cdef Buffer reaches  # the largest `closest` under each child of each node
    # These two are valid only during a call to `take`.
    cdef real* row_closest
    cdef uint8_t* is_stale  # for each tile of rows, whether its potential must be summed again

    def __init__(self, BoxTree tree not None, cnp.ndarray closest not None, double unit):
        cdef const real* given = <const real*>items_of(closest, REAL_TYPE, tree.n_rows)
        cdef Py_ssize_t i, point = 0, size = tree.n_leaves * FAN
        cdef int level
        self.tree, self.closest, self.weights = tree, new_buffer(size), new_buffer(size)
        self.reaches = new_buffer(tree.n_nodes * FAN)
        with nogil:
            clear(self.closest.data, size)
            clear(self.reaches.data, tree.n_nodes * FAN)
            for i in range(size):
                self.weights.data[i] = <real>(tree.weight_of(i) / unit)
            for i in range(tree.starts[tree.n_points]):
                # A point takes the largest value of its rows, because a row of weight 0 has 0.
                point += i == tree.starts[point + 1]
                self.closest.data[point] = max(self.closest.data[point], given[tree.rows[i]])
            for level in range(tree.top + 1):
                for i in range(tree.n_children[level]):
                    self.renew_reach(level, i)

    cdef inline real* reaches_at(self, int level) noexcept nogil:
        return self.reaches.data + self.tree.first_node[level] * FAN

    cdef inline void renew_reach(self, int level, Py_ssize_t child) noexcept nogil:
        """Recompute one child's reach, as the largest of its own children's or its points'."""
        cdef const real* below = self.reaches_at(level - 1) if level else self.closest.data
        self.reaches_at(level)[child] = -least_of(below + child * FAN, -1)

    cdef inline uint64_t in_reach(
        self, int level, Py_ssize_t node, const real* centre
    ) noexcept nogil:
        """Return a bit for each of a node's children whose box is within its reach of a centre."""
        cdef const real* boxes = self.tree.box_at(level, node)
        cdef const real* reaches = self.reaches_at(level) + node * FAN
        cdef Py_ssize_t i, j, d = self.tree.d
        cdef Vec delta, squares, value
        cdef uint64_t found = 0
        for i in strided(0, FAN, LANES):
            squares = splat(0)
            for j in range(d):
                value = splat(centre[j])
                delta = maximum(load(boxes + j * FAN + i) - value, splat(0))
                delta = maximum(value - load(boxes + (d + j) * FAN + i), delta)
                squares = mul_add(delta, delta, squares)
            found |= lane_bits(less(squares, load(reaches + i))) << i
        return found

    def gains(self, candidates):
        """Return how much each of the (k, d) candidates would lower Σ weight · closest."""
        cdef Py_ssize_t c, k = len(candidates), d = self.tree.d
        cdef Buffer centres = new_table(candidates, (k, d))
        cdef cnp.ndarray found = np.empty(k)
        with nogil:
            for c in range(k):
                (<double*>cnp.PyArray_DATA(found))[c] = self.gain(
                    self.tree.top, 0, centres.data + c * d
                )
        return found

    cdef double gain(self, int level, Py_ssize_t node, const real* centre) noexcept nogil:
        """Return how much a centre would lower Σ weight · closest over the points under a node."""
        cdef uint64_t remaining = self.in_reach(level, node, centre)
        cdef Py_ssize_t child, i, point, d = self.tree.d
        cdef Vec score, gains = splat(0)
        cdef double total = 0
        while remaining:
            child = node * FAN + lowest_bit(remaining)
            remaining &= remaining - 1
            if level:
                total += self.gain(level - 1, child, centre)
                continue
            for i in strided(0, FAN, LANES):
                point = child * FAN + i
                score = score_of(self.tree.points.data + child * d * FAN + i, centre, d)
                score = maximum(load(self.closest.data + point) + score, splat(0))
                gains = mul_add(load(self.weights.data + point), score, gains)
        return total + sum_lanes(gains)

    def take(
        self, centre, cnp.ndarray closest not None, cnp.ndarray weights,
        cnp.ndarray potentials not None,
    ):
        """Add a centre: lower the rows' `closest`, and update their tiles' `potentials`."""
        cdef Buffer point = new_table(centre, (self.tree.d,))
        cdef Py_ssize_t n = self.tree.n_rows, n_tiles = round_up(n, ROWS) // ROWS, tile, count
        cdef cnp.ndarray marks = np.zeros(n_tiles, np.uint8)
        self.row_closest = <real*>writable_items(closest, REAL_TYPE, n)
        self.is_stale = <uint8_t*>cnp.PyArray_DATA(marks)
        cdef const double* row_weights = weights_of(weights, n)
        cdef double* totals = table_of(potentials, n_tiles)
        cdef real tile_weights[ROWS]
        cdef real last[ROWS]
        with nogil:
            self.lower(self.tree.top, 0, point.data)
            clear(last, ROWS)
            memcpy(last, self.row_closest + n // ROWS * ROWS, n % ROWS * sizeof(real))
            for tile in range(n_tiles):
                if self.is_stale[tile]:
                    count = min(<Py_ssize_t>ROWS, n - tile * ROWS)
                    read_weights(tile_weights, row_weights, tile * ROWS, count)
                    totals[tile] = potential_of(
                        self.row_closest + tile * ROWS if count == ROWS else &last[0], tile_weights
                    )

    cdef void lower(self, int level, Py_ssize_t node, const real* centre) noexcept nogil:
        """Lower `closest` for a new centre under one node, and update the reaches."""
        cdef uint64_t remaining = self.in_reach(level, node, centre)
        cdef Py_ssize_t child
        while remaining:
            child = node * FAN + lowest_bit(remaining)
            remaining &= remaining - 1
            if level:
                self.lower(level - 1, child, centre)
            else:
                self.lower_leaf(child, centre)
            self.renew_reach(level, child)

    cdef inline void lower_leaf(self, Py_ssize_t leaf, const real* centre) noexcept nogil:
        """Lower `closest` for one leaf's points and their rows, and mark those rows' tiles."""
        cdef real* closest = self.closest.data + leaf * FAN
        cdef const int32_t* starts = self.tree.starts + leaf * FAN
        cdef const Py_ssize_t* rows = self.tree.rows
        cdef real* row_closest = self.row_closest
        cdef uint8_t* is_stale = self.is_stale
        cdef Py_ssize_t i, position, d = self.tree.d
        cdef uint64_t lowered = 0
        cdef Vec squares
        for i in strided(0, FAN, LANES):
            squares = splat(0) - score_of(self.tree.points.data + leaf * d * FAN + i, centre, d)
            lowered |= lane_bits(less(squares, load(closest + i))) << i
            store(closest + i, minimum(squares, load(closest + i)))
        while lowered:
            i = lowest_bit(lowered)
            lowered &= lowered - 1
            for position in range(starts[i], starts[i + 1]):
                row_closest[rows[position]] = closest[i]
                is_stale[<size_t>rows[position] // ROWS] = True
