# The two halves of a mini-batch step: sum how the rows pull on their centres, and move those.
#
# With g = x - centre, a centre's pull is Σ w g. Its turn is Σ w g (g·u), where u is its axis at
# length 1: one step of the power iteration toward the cluster's longest axis. A table has a line
# for each centre, padded to whole vectors.
#
# Needs rows/matrix, rows/memory, scoring/scorer, searches/nearest.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t

import numpy as np

cdef real FIRST_TURN = 1e-3  # a zero axis takes each row's own direction, but only as a hint


cdef inline real dot(const real* a, const real* b, real factor, Py_ssize_t stride) noexcept nogil:
    """a · (factor b), where a · b itself may overflow."""
    cdef Vec total = splat(0)
    cdef Py_ssize_t j
    for j in strided(0, stride, LANES):
        total = mul_add(load(a + j), load(b + j) * splat(factor), total)
    return sum_lanes(total)


cdef inline void add_multiple(
    real* sums, const real* x, real factor, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t j
    for j in strided(0, stride, LANES):
        store(sums + j, mul_add(load(x + j), splat(factor), load(sums + j)))


cdef real* lines_of(cnp.ndarray table, Py_ssize_t k, Py_ssize_t stride) except? NULL:
    if stride % LANES:
        raise ValueError("A table's lines must be whole vectors.")
    return <real*>items_of(table, REAL_TYPE, k * stride)


@cython.final
cdef class Pulls:
    """What a batch gives to some centres: those from `lowest` on.

    It passes over other rows, so threads can share a batch by label.
    """

    cdef Matrix X
    cdef object owners
    cdef const int32_t* labels
    cdef const double* weights
    cdef const double* axis_lengths
    cdef const real* centres
    cdef const real* axes
    cdef real* pulls
    cdef real* turns
    cdef double* errors
    cdef Py_ssize_t k, stride, lowest

    def __init__(
        self, values, cnp.ndarray labels not None, cnp.ndarray weights, Py_ssize_t lowest,
        cnp.ndarray centres not None, cnp.ndarray axes, cnp.ndarray axis_lengths,
    ):
        self.X, self.lowest = new_listed_matrix(values, values.shape[1], True), lowest
        self.owners = labels, weights, centres, axes, axis_lengths
        self.k, self.stride = (<object>centres).shape
        if self.stride < self.X.n_columns or (axes is None) != (axis_lengths is None):
            raise ValueError("The centres do not match the rows, or the axes their lengths.")
        self.labels = <const int32_t*>items_of(labels, cnp.NPY_INT32, self.X.n_rows)
        self.weights = weights_of(weights, self.X.n_rows)
        self.centres = lines_of(centres, self.k, self.stride)
        self.axes = lines_of(axes, self.k, self.stride)
        self.axis_lengths = weights_of(axis_lengths, self.k)

    def write(self, cnp.ndarray sums not None, cnp.ndarray turns, cnp.ndarray errors not None):
        """Fill in the pulls, the turns if there are axes, and each of those rows' ‖g‖²."""
        if (turns is None) != (self.axes == NULL):
            raise ValueError("Turns go with axes.")
        check_output(errors, self.X.n_rows)
        self.errors = <double*>items_of(errors, cnp.NPY_FLOAT64, self.X.n_rows)
        for table in (sums,) if turns is None else (sums, turns):
            check_output(table, self.k * self.stride)
        self.pulls = lines_of(sums, self.k, self.stride)
        self.turns = lines_of(turns, self.k, self.stride)
        cdef Buffer work = new_buffer(0 if self.X.sparse else strip_height(self.X) * self.stride)
        cdef cnp.ndarray links = np.empty(self.k + self.X.n_rows, np.intp)
        cdef Py_ssize_t c
        with nogil:
            if self.X.sparse or self.X.listed or (self.stride >= PANEL and reads_by_row(self.X)):
                self.add_by_centre(<Py_ssize_t*>cnp.PyArray_DATA(links), work.data)
            else:
                for c in range(self.k):
                    self.clear_lines(c)
                self.add_by_row(work.data)
        self.X.check(0)

    cdef inline bint is_own(self, Py_ssize_t row) noexcept nogil:
        return <size_t>(self.labels[row] - self.lowest) < <size_t>self.k

    cdef inline real weight_of(self, Py_ssize_t row) noexcept nogil:
        return <real>self.weights[row] if self.weights else 1

    cdef inline void clear_lines(self, Py_ssize_t c) noexcept nogil:
        clear(self.pulls + c * self.stride, self.stride)
        if self.turns:
            clear(self.turns + c * self.stride, self.stride)

    cdef inline real inverse_length(self, Py_ssize_t c) noexcept nogil:
        return 1 / self.axis_lengths[c] if self.axes and self.axis_lengths[c] else 0

    cdef inline real along_axis(self, Py_ssize_t c, real product, real error) noexcept nogil:
        return product if self.axis_lengths[c] else FIRST_TURN * sqrt(error)

    cdef void add_by_row(self, real* strip) noexcept nogil:
        cdef Py_ssize_t width = round_up(self.X.n_columns, LANES), height = strip_height(self.X)
        cdef Py_ssize_t first, row, count
        for first in strided(0, self.X.n_rows, height):
            count = min(height, self.X.n_rows - first)
            self.X.read_strip(first, count, strip)
            for row in range(first, first + count):
                if self.is_own(row):
                    self.add_dense(row, strip + (row - first) * width)

    cdef void add_by_centre(self, Py_ssize_t* firsts, real* x) noexcept nogil:
        """Wide tables outgrow the cache, so each centre's rows are linked and taken together."""
        cdef Py_ssize_t* following = firsts + self.k
        cdef Py_ssize_t c, row, ahead
        for c in range(self.k):
            firsts[c] = -1
        for row in reversed(range(self.X.n_rows)):
            if self.is_own(row):
                c = self.labels[row] - self.lowest
                following[row], firsts[c] = firsts[c], row
        for c in range(self.k):
            self.clear_lines(c)
            row = firsts[c]
            if self.X.sparse and row >= 0:
                self.add_sparse(c, row, following)
            while row >= 0 and not self.X.sparse:
                ahead = following[row] if following[row] >= 0 else firsts[min(c + 1, self.k - 1)]
                self.X.read_row(row, max(ahead, 0), x)
                self.add_dense(row, x)
                row = following[row]

    cdef inline void add_dense(self, Py_ssize_t row, real* delta) noexcept nogil:
        cdef Py_ssize_t c = self.labels[row] - self.lowest, at = c * self.stride, j
        cdef Py_ssize_t width = round_up(self.X.n_columns, LANES)
        cdef const real* centre = self.centres + at
        cdef const real* axis = self.axes + at if self.axes else centre
        cdef real* pull = self.pulls + at
        cdef Vec g, weight = splat(self.weight_of(row)), squares = splat(0), product = splat(0)
        cdef Vec inverse = splat(self.inverse_length(c))
        for j in strided(0, width, LANES):
            g = load(delta + j) - load(centre + j)
            squares, product = mul_add(g, g, squares), mul_add(g, load(axis + j) * inverse, product)
            store(pull + j, mul_add(g, weight, load(pull + j)))
            store(delta + j, g)
        self.errors[row] = sum_lanes(squares)
        cdef real turn
        if self.turns:
            turn = self.along_axis(c, sum_lanes(product), self.errors[row])
            add_multiple(self.turns + at, delta, turn * self.weight_of(row), width)

    cdef void add_sparse(
        self, Py_ssize_t c, Py_ssize_t row, const Py_ssize_t* following
    ) noexcept nogil:
        """Sums a centre's rows themselves, and takes its own share away at the end."""
        cdef Py_ssize_t i, cell, size, at = c * self.stride
        cdef const real* x = self.X.entries.data
        cdef const real* centre = self.centres + at
        cdef real norm = dot(centre, centre, 1, self.stride), pulled = 0, turned = 0
        cdef real weight, error, product, turn, offset = 0, inverse = self.inverse_length(c)
        if self.axes:
            offset = dot(centre, self.axes + at, inverse, self.stride)
        while row >= 0:
            size, weight = self.X.read_entries(row, True), self.weight_of(row)
            error, product = norm, -offset
            for i in range(size):
                cell = at + self.X.columns[i]
                error += x[i] * (x[i] - 2 * self.centres[cell])
                product += x[i] * (self.axes[cell] * inverse) if self.turns else 0
                self.pulls[cell] += weight * x[i]
            self.errors[row] = error = max(error, 0)
            turn = weight * self.along_axis(c, product, error) if self.turns else 0
            for i in range(size if self.turns else 0):
                self.turns[at + self.X.columns[i]] += turn * x[i]
            pulled, turned, row = pulled + weight, turned + turn, following[row]
        add_multiple(self.pulls + at, centre, -pulled, self.stride)
        if self.turns:
            add_multiple(self.turns + at, centre, -turned, self.stride)


def blend(
    cnp.ndarray table not None, real kept, cnp.ndarray added not None, cnp.ndarray rates not None,
    cnp.ndarray lengths=None,
):
    """table = kept · table + rate · added, line by line. Writes the lines' lengths if asked."""
    cdef Py_ssize_t k, stride, c, j
    k, stride = (<object>table).shape
    check_output(table, k * stride)
    if lengths is not None:
        check_output(lengths, k)
    cdef real* lines = lines_of(table, k, stride)
    cdef const real* more = lines_of(added, k, stride)
    cdef const double* line_rates = weights_of(rates, k)
    cdef double* out = <double*>weights_of(lengths, k)
    cdef Vec rate
    with nogil:
        for c in range(k):
            rate = splat(<real>line_rates[c])
            for j in strided(c * stride, (c + 1) * stride, LANES):
                store(lines + j, mul_add(load(more + j), rate, load(lines + j) * splat(kept)))
            if out:
                out[c] = length_of(lines + c * stride, stride)


cdef inline double length_of(const real* line, Py_ssize_t stride) noexcept nogil:
    """Even if its square would overflow. A line too short to invert has none."""
    cdef Vec value, lowest = splat(0), squares = splat(0)
    cdef Py_ssize_t j
    for j in strided(0, stride, LANES):
        lowest = minimum(minimum(load(line + j), splat(0) - load(line + j)), lowest)
    cdef real peak = -least_lane(lowest)
    if not SMALLEST_ROOT * SMALLEST_ROOT < peak < INFINITE:
        return 0
    for j in strided(0, stride, LANES):
        value = load(line + j) * splat(1 / peak)
        squares = mul_add(value, value, squares)
    return peak * sqrt(sum_lanes(squares))
