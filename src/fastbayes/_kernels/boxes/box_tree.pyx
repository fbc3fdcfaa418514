# Narrow rows in the order of a space-filling curve, under a tree of bounding boxes.
#
# Equal neighbours fold into one point. A leaf has FAN points, and a node has FAN children. Both
# put those in lanes: a leaf holds its columns in turn, and a node its children's lowest values in
# each column, then their highest. Nodes are numbered level by level, from those over the leaves.
#
# Needs boxes/curve, rows/matrix, rows/memory.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t

import numpy as np

cdef enum:
    FAN = 16
    MOST_LEVELS = 8

cdef real WIDEST_BOX = 1e15 if IS_FLOAT32 else 1e100  # so that no squared distance overflows


cdef inline Py_ssize_t cell_of(Py_ssize_t point, Py_ssize_t width) noexcept nogil:
    """Where a point's or a child's first value is, if each has `width` values."""
    return point // FAN * FAN * width + point % FAN


@cython.final
cdef class BoxTree:
    """Immutable. It copies the listed rows, which should be in the order of a curve."""

    cdef readonly Py_ssize_t n_points
    cdef readonly bint is_sound  # whether the values are of a size that it can serve
    cdef Py_ssize_t d, n_rows, n_leaves, n_nodes
    cdef int top  # the root's level
    cdef Py_ssize_t n_children[MOST_LEVELS]  # of all nodes at a level
    cdef Py_ssize_t first_node[MOST_LEVELS]
    cdef Buffer points, boxes
    cdef tuple arrays
    cdef const Py_ssize_t* rows
    cdef int32_t* starts  # point p stands for rows[starts[p]:starts[p + 1]]
    cdef double* weights  # each point's, and how many rows have it; NULL if every row weighs 1
    cdef double* counts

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
        self.arrays = np.empty(room + 1, np.int32), np.zeros(2 * room * (weights is not None)), rows
        self.starts = <int32_t*>cnp.PyArray_DATA(self.arrays[0])
        if weights is not None:
            self.weights = <double*>cnp.PyArray_DATA(self.arrays[1])
            self.counts = self.weights + room
        self.points = new_buffer(room * self.d)
        cdef const double* row_weights = weights_of(weights, X.n_rows)
        with nogil:
            self.fold_rows(X, row_weights, size)
        X.check(0)
        self.count_nodes()
        self.boxes = new_buffer(self.n_nodes * 2 * self.d * FAN)
        with nogil:
            self.draw_boxes()

    cdef void fold_rows(self, Matrix X, const double* weights, Py_ssize_t size) noexcept nogil:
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
        return self.counts[point] if self.counts else self.starts[point + 1] - self.starts[point]

    cdef inline double weight_of(self, Py_ssize_t point) noexcept nogil:
        return self.weights[point] if self.weights else self.count_of(point)

    cdef void count_nodes(self) noexcept nogil:
        cdef Py_ssize_t count = round_up(self.n_points, FAN) // FAN
        self.n_leaves, self.top = count, -1
        while self.top < 0 or count > 1:
            self.top += 1
            self.n_children[self.top], self.first_node[self.top] = count, self.n_nodes
            count = round_up(count, FAN) // FAN
            self.n_nodes += count

    cdef inline real* box_at(self, int level, Py_ssize_t node) noexcept nogil:
        return self.boxes.data + (self.first_node[level] + node) * 2 * self.d * FAN

    cdef inline uint64_t children_of(self, int level, Py_ssize_t node) noexcept nogil:
        """A bit for each that exists."""
        return (<uint64_t>1 << min(<Py_ssize_t>FAN, self.n_children[level] - node * FAN)) - 1

    cdef void draw_boxes(self) noexcept nogil:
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
    """Of sign · value, over FAN values."""
    cdef Vec least = splat(INFINITE)
    cdef Py_ssize_t i
    for i in strided(0, FAN, LANES):
        least = minimum(load(values + i) * splat(sign), least)
    return least_lane(least)


cdef inline Vec score_of(const real* leaf, const real* centre, Py_ssize_t d) noexcept nogil:
    """-‖x - centre‖² for a vector of a leaf's points, to the bits of the direct search."""
    cdef Vec delta, score = splat(0)
    cdef Py_ssize_t j
    for j in range(d):
        delta = load(leaf + j * FAN) - splat(centre[j])
        score = mul_sub(delta, delta, score)
    return score
