# A tree of bounding boxes over rows of a few columns, which come in the order of a Hilbert curve.
#
# Consecutive equal rows are merged into one weighted "point". A leaf has FAN points, and a node has
# FAN children, so the tree needs no pointers: child i of node n is number n · FAN + i of the level
# below. Level 0 has the nodes whose children are leaves.
#
# Points and children are in lanes. A leaf holds FAN values for each column in turn. A node holds
# its children's lowest values in each column, and then their highest.
#
# Needs boxes/curve, rows/matrix, rows/memory.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t

import numpy as np

cdef enum:
    FAN = 16  # the lanes of the widest vector, so a node is whole vectors on any processor
    MOST_LEVELS = 8  # FAN⁸ = 2³² exceeds the 2³⁰ rows that a tree may have

cdef real WIDEST_BOX = 1e15 if IS_FLOAT32 else 1e100  # so that no squared distance overflows


cdef inline Py_ssize_t cell_of(Py_ssize_t point, Py_ssize_t width) noexcept nogil:
    """Return the offset of a point's first value, if each point has `width` values."""
    return point // FAN * FAN * width + point % FAN


@cython.final
cdef class BoxTree:
    """An immutable tree over a copy of the listed rows, which should be in the order of a curve."""

    cdef readonly Py_ssize_t n_points
    cdef readonly bint is_sound  # whether all values are within ±WIDEST_BOX
    cdef Py_ssize_t d, n_rows, n_leaves, n_nodes
    cdef int top  # the root's level
    cdef Py_ssize_t n_children[MOST_LEVELS]  # by level: the children of all its nodes together
    cdef Py_ssize_t first_node[MOST_LEVELS]  # by level: the number of nodes at lower levels
    cdef Buffer points  # (n_leaves, d, FAN)
    cdef Buffer boxes  # (n_nodes, 2, d, FAN)
    cdef tuple arrays  # owns the memory of the pointers below
    cdef const Py_ssize_t* rows
    cdef int32_t* starts  # point p stands for rows[starts[p]:starts[p + 1]]
    cdef double* weights  # each point's total weight; NULL if every row weighs 1
    cdef double* counts  # each point's number of rows of positive weight; NULL likewise

    def __init__(self, values, cnp.ndarray weights, cnp.ndarray rows not None):
        cdef Matrix X = new_matrix(values, values.shape[1], False)
        cdef Py_ssize_t i, size = len(rows), room = round_up(size, FAN)
        self.d, self.n_rows = X.n_columns, X.n_rows
        if not (0 < size < 2**30 and self.d <= BOXED_WIDTH):
            raise ValueError("A tree has no room for so many rows or columns.")
        self.rows = <const Py_ssize_t*>items_of(rows, cnp.NPY_INTP, size)
        for i in range(size):
            if not 0 <= self.rows[i] < X.n_rows:
                raise ValueError("A listed row is out of range.")
        n_sums = 0 if weights is None else 2 * room
        self.arrays = np.empty(room + 1, np.int32), np.zeros(n_sums), rows
        self.starts = <int32_t*>cnp.PyArray_DATA(self.arrays[0])
        if weights is not None:
            self.weights = <double*>cnp.PyArray_DATA(self.arrays[1])
            self.counts = self.weights + room
        self.points = new_buffer(room * self.d)
        cdef const double* row_weights = weights_of(weights, X.n_rows)
        with nogil:
            self.merge_rows(X, row_weights, size)
        X.check(0)
        self.count_nodes()
        self.boxes = new_buffer(self.n_nodes * 2 * self.d * FAN)
        with nogil:
            self.compute_boxes()

    cdef void merge_rows(self, Matrix X, const double* weights, Py_ssize_t size) noexcept nogil:
        """Copy the listed rows into the leaves, merging consecutive equal rows into one point."""
        cdef real tile[BOXED_WIDTH * ROWS]
        cdef real last[BOXED_WIDTH]
        cdef real* points = self.points.data
        cdef Py_ssize_t first, count, i, j, point = -1, d = self.d
        cdef bint is_new
        for j in range(d):
            last[j] = INFINITE
        for first in strided(0, size, ROWS):
            count = min(<Py_ssize_t>ROWS, size - first)
            X.gather_tile(self.rows + first, count, tile)
            for i in range(count):
                is_new = point < 0
                for j in range(d):
                    is_new |= tile[j * ROWS + i] != last[j]
                    last[j] = tile[j * ROWS + i]
                point += is_new
                for j in range(d):
                    points[cell_of(point, d) + j * FAN] = last[j]
                if weights:
                    self.weights[point] += weights[self.rows[first + i]]
                    self.counts[point] += weights[self.rows[first + i]] > 0
                self.starts[point + 1] = first + i + 1
        self.starts[0], self.n_points = 0, point + 1
        # The last leaf is padded with weightless copies.
        for point in range(self.n_points, round_up(self.n_points, FAN)):
            self.starts[point + 1] = size
            for j in range(d):
                points[cell_of(point, d) + j * FAN] = last[j]

    cdef inline double count_of(self, Py_ssize_t point) noexcept nogil:
        """Return the number of rows of positive weight that a point stands for."""
        return self.counts[point] if self.counts else self.starts[point + 1] - self.starts[point]

    cdef inline double weight_of(self, Py_ssize_t point) noexcept nogil:
        return self.weights[point] if self.weights else self.count_of(point)

    cdef void count_nodes(self) noexcept nogil:
        """Work out the number of leaves, of levels, and of nodes at each level."""
        cdef Py_ssize_t count = round_up(self.n_points, FAN) // FAN
        self.n_leaves, self.top = count, -1
        while self.top < 0 or count > 1:
            self.top += 1
            self.n_children[self.top], self.first_node[self.top] = count, self.n_nodes
            count = round_up(count, FAN) // FAN
            self.n_nodes += count

    cdef inline real* box_at(self, int level, Py_ssize_t node) noexcept nogil:
        """Return the boxes of a node's children, with shape (2, d, FAN)."""
        return self.boxes.data + (self.first_node[level] + node) * 2 * self.d * FAN

    cdef inline uint64_t children_of(self, int level, Py_ssize_t node) noexcept nogil:
        """Return a bit for each child that a node has. Only a level's last may have under FAN."""
        return (<uint64_t>1 << min(<Py_ssize_t>FAN, self.n_children[level] - node * FAN)) - 1

    cdef void compute_boxes(self) noexcept nogil:
        """Compute all boxes from the leaves up. Absent children repeat the last one's box."""
        cdef Py_ssize_t child, source, j, d = self.d
        cdef const real* lows
        cdef real* box
        cdef int level
        self.is_sound = True
        for level in range(self.top + 1):
            for child in range(round_up(self.n_children[level], FAN)):
                source = min(child, self.n_children[level] - 1)
                lows = self.box_at(level - 1, source) if level else (
                    self.points.data + source * d * FAN
                )
                box = self.box_at(level, child // FAN) + child % FAN
                for j in strided(0, d * FAN, FAN):
                    box[j] = least_of(lows + j, 1)
                    box[d * FAN + j] = -least_of(lows + j + (d * FAN if level else 0), -1)
                    self.is_sound &= -WIDEST_BOX < box[j] and box[d * FAN + j] < WIDEST_BOX


cdef inline real least_of(const real* values, real sign) noexcept nogil:
    """Return the least of sign · value over FAN values. With a sign of -1, that is -maximum."""
    cdef Vec least = splat(INFINITE)
    cdef Py_ssize_t i
    for i in strided(0, FAN, LANES):
        least = minimum(load(values + i) * splat(sign), least)
    return least_lane(least)


cdef inline Vec score_of(const real* leaf, const real* centre, Py_ssize_t d) noexcept nogil:
    """Return -‖x - centre‖² for LANES of a leaf's points, to the same bits as the direct search."""
    cdef Vec delta, score = splat(0)
    cdef Py_ssize_t j
    for j in range(d):
        delta = load(leaf + j * FAN) - splat(centre[j])
        score = mul_sub(delta, delta, score)
    return score
