# The two halves of a step of mini-batch k-means (Sculley, 2010): sum the rows' offsets from their
# centres (`Pulls`), and move the centres by a multiple of those sums (`blend`).
#
# For a row x of weight w, let g = x - centre. Two sums are taken over each centre's rows:
#
#     pull = Σ w g          the direction in which the centre should move
#     turn = Σ w g (g·u)    the cluster's scatter matrix times u
#
# Here u is the centre's axis, scaled to length 1. So the turn is one step of the power iteration
# toward the cluster's first principal axis, along which the cluster may later be split.
#
# Every table has shape (k, stride): a row for each centre, padded to whole vectors.
#
# Needs rows/matrix, rows/memory, scoring/scorer, searches/nearest.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t

import numpy as np

# While an axis is still zero, each row takes its own direction as u, at this length. It is a
# heuristic: small, so that the result only starts the power iteration, and later turns outweigh it.
cdef real FIRST_TURN = 1e-3


cdef inline real dot(const real* a, const real* b, real factor, Py_ssize_t stride) noexcept nogil:
    """Return a · (factor b). The factor comes first because a · b itself may overflow."""
    cdef Vec total = splat(0)
    cdef Py_ssize_t j
    for j in strided(0, stride, LANES):
        total = mul_add(load(a + j), load(b + j) * splat(factor), total)
    return sum_lanes(total)


cdef inline void add_multiple(
    real* sums, const real* x, real factor, Py_ssize_t stride
) noexcept nogil:
    """Add factor · x to `sums`."""
    cdef Py_ssize_t j
    for j in strided(0, stride, LANES):
        store(sums + j, mul_add(load(x + j), splat(factor), load(sums + j)))


cdef real* centre_table_of(cnp.ndarray table, Py_ssize_t k, Py_ssize_t stride) except? NULL:
    """Return the data of a (k, stride) table after checking it, or NULL for None."""
    if stride % LANES:
        raise ValueError("A table's lines must be whole vectors.")
    return <real*>items_of(table, REAL_TYPE, k * stride)


@cython.final
cdef class Pulls:
    """Sums the pulls and turns that a batch gives to the k centres from label `lowest` on.

    Rows with other labels are skipped, so threads can share a batch by label. `centres`, `axes` and
    `axis_lengths` cover just those k centres. The last two are None if no turns are wanted.
    """

    cdef Matrix X
    cdef object owners  # keeps alive the arrays that the pointers below refer to
    cdef const int32_t* labels
    cdef const double* weights  # NULL if every row weighs 1
    cdef const double* axis_lengths
    cdef const real* centres
    cdef const real* axes  # NULL if no turns are wanted
    # The outputs of the present call to `write`.
    cdef real* pulls
    cdef real* turns
    cdef double* errors
    cdef Py_ssize_t k, stride, lowest

    def __init__(
        self, values, cnp.ndarray labels not None, cnp.ndarray weights, Py_ssize_t lowest,
        cnp.ndarray centres not None, cnp.ndarray axes, cnp.ndarray axis_lengths,
    ):
        self.X = new_listed_matrix(values, values.shape[1], True)
        self.lowest = lowest
        self.owners = labels, weights, centres, axes, axis_lengths
        self.k, self.stride = (<object>centres).shape
        if self.stride < self.X.n_columns or (axes is None) != (axis_lengths is None):
            raise ValueError("The centres do not match the rows, or the axes their lengths.")
        self.labels = <const int32_t*>items_of(labels, cnp.NPY_INT32, self.X.n_rows)
        self.weights = weights_of(weights, self.X.n_rows)
        self.centres = centre_table_of(centres, self.k, self.stride)
        self.axes = centre_table_of(axes, self.k, self.stride)
        self.axis_lengths = weights_of(axis_lengths, self.k)

    def write(self, cnp.ndarray sums not None, cnp.ndarray turns, cnp.ndarray errors not None):
        """Write the pulls into `sums`, and the turns if there are axes.

        `errors` has an entry for every row of the batch. The rows of these centres get their ‖g‖².
        """
        if (turns is None) != (self.axes == NULL):
            raise ValueError("Turns go with axes.")
        check_output(errors, self.X.n_rows)
        self.errors = <double*>items_of(errors, cnp.NPY_FLOAT64, self.X.n_rows)
        for table in (sums,) if turns is None else (sums, turns):
            check_output(table, self.k * self.stride)
        self.pulls = centre_table_of(sums, self.k, self.stride)
        self.turns = centre_table_of(turns, self.k, self.stride)
        cdef Buffer work = new_buffer(0 if self.X.sparse else strip_height(self.X) * self.stride)
        cdef cnp.ndarray links = np.empty(self.k + self.X.n_rows, np.intp)
        cdef Py_ssize_t c
        with nogil:
            if self.X.sparse or self.X.listed or (self.stride >= PANEL and reads_by_row(self.X)):
                self.add_by_centre(<Py_ssize_t*>cnp.PyArray_DATA(links), work.data)
            else:
                for c in range(self.k):
                    self.clear_sums(c)
                self.add_by_row(work.data)
        self.X.check(0)

    cdef inline bint owns_row(self, Py_ssize_t row) noexcept nogil:
        """Return whether lowest <= the row's label < lowest + k."""
        return <size_t>(self.labels[row] - self.lowest) < <size_t>self.k

    cdef inline real weight_of(self, Py_ssize_t row) noexcept nogil:
        return <real>self.weights[row] if self.weights else 1

    cdef inline void clear_sums(self, Py_ssize_t c) noexcept nogil:
        clear(self.pulls + c * self.stride, self.stride)
        if self.turns:
            clear(self.turns + c * self.stride, self.stride)

    cdef inline real inverse_length(self, Py_ssize_t c) noexcept nogil:
        """Return the factor that scales centre c's axis to length 1, or 0 if it has no axis."""
        return 1 / self.axis_lengths[c] if self.axes and self.axis_lengths[c] else 0

    cdef inline real along_axis(self, Py_ssize_t c, real product, real error) noexcept nogil:
        """Return a row's g·u: `product`, or for a zero axis a small multiple of ‖g‖ = √error."""
        return product if self.axis_lengths[c] else FIRST_TURN * sqrt(error)

    cdef void add_by_row(self, real* strip) noexcept nogil:
        """Add dense rows in their own order, reading a strip of them at a time."""
        cdef Py_ssize_t width = round_up(self.X.n_columns, LANES), height = strip_height(self.X)
        cdef Py_ssize_t first, row, count
        for first in strided(0, self.X.n_rows, height):
            count = min(height, self.X.n_rows - first)
            self.X.read_strip(first, count, strip)
            for row in range(first, first + count):
                if self.owns_row(row):
                    self.add_dense(row, strip + (row - first) * width)

    cdef void add_by_centre(self, Py_ssize_t* firsts, real* x) noexcept nogil:
        """Add the rows centre by centre, because wide tables outgrow the cache.

        Each centre's rows form a linked list. `firsts[c]` is its first row, `following[row]` is the
        next, and -1 ends the list. `firsts` must have room for both: k + n_rows entries.
        """
        cdef Py_ssize_t* following = firsts + self.k
        cdef Py_ssize_t c, row, ahead
        for c in range(self.k):
            firsts[c] = -1
        for row in reversed(range(self.X.n_rows)):
            if self.owns_row(row):
                c = self.labels[row] - self.lowest
                following[row] = firsts[c]
                firsts[c] = row
        for c in range(self.k):
            self.clear_sums(c)
            row = firsts[c]
            if self.X.sparse and row >= 0:
                self.add_sparse(c, row, following)
            while row >= 0 and not self.X.sparse:
                # The row that will be read next is prefetched.
                ahead = following[row] if following[row] >= 0 else firsts[min(c + 1, self.k - 1)]
                self.X.read_row(row, max(ahead, 0), x)
                self.add_dense(row, x)
                row = following[row]

    cdef inline void add_dense(self, Py_ssize_t row, real* delta) noexcept nogil:
        """Add one dense row to its centre's sums. `delta` comes in as x, and is left as g."""
        cdef Py_ssize_t c = self.labels[row] - self.lowest
        cdef Py_ssize_t start = c * self.stride, j
        cdef Py_ssize_t width = round_up(self.X.n_columns, LANES)
        cdef const real* centre = self.centres + start
        cdef const real* axis = self.axes + start if self.axes else centre
        cdef real* pull = self.pulls + start
        cdef Vec g, weight = splat(self.weight_of(row)), squares = splat(0), product = splat(0)
        cdef Vec inverse = splat(self.inverse_length(c))
        for j in strided(0, width, LANES):
            g = load(delta + j) - load(centre + j)
            squares = mul_add(g, g, squares)
            product = mul_add(g, load(axis + j) * inverse, product)
            store(pull + j, mul_add(g, weight, load(pull + j)))
            store(delta + j, g)
        self.errors[row] = sum_lanes(squares)
        cdef real turn
        if self.turns:
            turn = self.along_axis(c, sum_lanes(product), self.errors[row])
            add_multiple(self.turns + start, delta, turn * self.weight_of(row), width)

    cdef void add_sparse(
        self, Py_ssize_t c, Py_ssize_t row, const Py_ssize_t* following
    ) noexcept nogil:
        """Add all the sparse rows of centre c, whose linked list starts at `row`.

        g is dense, so it is never formed. The loop touches only the stored entries, by

            ‖g‖² = ‖c‖² + Σ x (x - 2 c),    g·u = x·u - c·u,    Σ w g = Σ w x - (Σ w) c,

        and likewise for the turn. The multiples of the centre are subtracted once, at the end.
        """
        cdef Py_ssize_t i, cell, size, start = c * self.stride
        cdef const real* x = self.X.entries.data
        cdef const real* centre = self.centres + start
        cdef real squared_norm = dot(centre, centre, 1, self.stride)
        cdef real total_weight = 0, total_turn = 0
        cdef real weight, error, product, turn, centre_product = 0
        cdef real inverse = self.inverse_length(c)
        if self.axes:
            centre_product = dot(centre, self.axes + start, inverse, self.stride)
        while row >= 0:
            size = self.X.read_entries(row, True)
            weight = self.weight_of(row)
            error, product = squared_norm, -centre_product
            for i in range(size):
                cell = start + self.X.columns[i]
                error += x[i] * (x[i] - 2 * self.centres[cell])
                product += x[i] * (self.axes[cell] * inverse) if self.turns else 0
                self.pulls[cell] += weight * x[i]
            self.errors[row] = error = max(error, 0)
            turn = weight * self.along_axis(c, product, error) if self.turns else 0
            for i in range(size if self.turns else 0):
                self.turns[start + self.X.columns[i]] += turn * x[i]
            total_weight = total_weight + weight
            total_turn = total_turn + turn
            row = following[row]
        add_multiple(self.pulls + start, centre, -total_weight, self.stride)
        if self.turns:
            add_multiple(self.turns + start, centre, -total_turn, self.stride)


def blend(
    cnp.ndarray table not None, real kept, cnp.ndarray added not None, cnp.ndarray rates not None,
    cnp.ndarray lengths=None,
):
    """Set table[c] = kept · table[c] + rates[c] · added[c] for every centre c, in place.

    If `lengths` is given, it receives the Euclidean length of each new row of the table.
    """
    cdef Py_ssize_t k, stride, c, j
    k, stride = (<object>table).shape
    check_output(table, k * stride)
    if lengths is not None:
        check_output(lengths, k)
    cdef real* target = centre_table_of(table, k, stride)
    cdef const real* source = centre_table_of(added, k, stride)
    cdef const double* row_rates = weights_of(rates, k)
    cdef double* out = <double*>weights_of(lengths, k)
    cdef Vec rate
    with nogil:
        for c in range(k):
            rate = splat(<real>row_rates[c])
            for j in strided(c * stride, (c + 1) * stride, LANES):
                store(target + j, mul_add(load(source + j), rate, load(target + j) * splat(kept)))
            if out:
                out[c] = length_of(target + c * stride, stride)


cdef inline double length_of(const real* values, Py_ssize_t stride) noexcept nogil:
    """Return a vector's Euclidean length, scaling it first so that no square overflows.

    The result is 0 if the vector is too short for its length to be inverted, or is not finite.
    """
    cdef Vec value, lowest = splat(0), squares = splat(0)
    cdef Py_ssize_t j
    for j in strided(0, stride, LANES):
        lowest = minimum(minimum(load(values + j), splat(0) - load(values + j)), lowest)
    cdef real peak = -least_lane(lowest)
    if not SMALLEST_ROOT * SMALLEST_ROOT < peak < INFINITE:
        return 0
    for j in strided(0, stride, LANES):
        value = load(values + j) * splat(1 / peak)
        squares = mul_add(value, value, squares)
    return peak * sqrt(sum_lanes(squares))
