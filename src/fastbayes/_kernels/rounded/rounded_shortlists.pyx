# Lists the centres that may be among a row's n nearest, from the 8-bit scores.
#
# Let s be a score, and e how far rounding moved the row and the centre together. The true distance
# is within √s ± e, so its square is within s ± 2 e √s + e². No root need be taken, because
# 2 √s <= s / t + t for any t > 0, and that is tight where t is near √s.
#
# At least n centres lie under the n-th lowest upper bound. So only a centre whose lower bound is
# under it can be among the n nearest. searches/several_nearest.pyx then measures those.
#
# Needs rounded/rounded_products, rounded/rounding, rows/matrix, rows/memory.
# Needs searches/selection, searches/several_nearest.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint8_t, uint64_t

import numpy as np


@cython.final
cdef class Shortlister:
    """The scratch for listing the centres of one row at a time."""

    cdef RoundedCentres centres
    cdef Py_ssize_t n, capacity
    cdef Buffer prices  # in the frame's units
    cdef Buffer uppers, scratch

    cdef void bound(self, RoundedRow* row) noexcept nogil:
        """Replace a row's scores by lower bounds, and fill in `uppers`. Both include the prices."""
        cdef real slack = 4 * self.centres.frame.rounding
        cdef real typical = sqrtf(min(max(sum_lanes(row.best) / LANES, 1), LONGEST))  # t
        cdef Vec t = splat(typical), inverse = splat(1 / typical)
        cdef Vec cancelling = splat(3 * self.centres.frame.cancelling)
        cdef Vec squares = splat(row.rounded.squares)
        cdef Vec growth = splat(1 + slack), shrinkage = splat(1 - slack)
        cdef Vec low, high, error, cross, price
        cdef Py_ssize_t c
        for c in strided(0, self.centres.padded, LANES):
            low = maximum(load(row.scores + c), splat(0))
            high = mul_add(squares + load(self.centres.squares.data + c), cancelling, low)
            error = load(self.centres.errors.data + c) + splat(row.rounded.error)
            cross = error * mul_add(high, inverse, t)  # at least 2 e √s
            price = load(self.prices.data + c)
            store(self.uppers.data + c, (mul_add(error, error, high) + cross + price) * growth)
            # This is NaN for the padding, which is then under no limit.
            store(row.scores + c, (low + price) * shrinkage - cross)

    cdef int32_t list_centres(self, RoundedRow* row, int32_t* listed, real* bounds) noexcept nogil:
        """List a row's centres with their lower bounds, and return their number, or 0 if too many.

        Those whose upper bounds set the limit come first, with a lower bound of -infinity.
        """
        cdef real stretch = self.centres.frame.stretch
        cdef Py_ssize_t first, c, length = 0, n_leading = 0
        cdef uint64_t near
        self.bound(row)
        cdef real limit = threshold_of_n(
            self.uppers.data, self.centres.padded, self.n, self.scratch.data
        )
        for first in strided(0, self.centres.padded, LANES):
            near = lane_bits(less(load(row.scores + first), splat(limit)))
            while near:
                if length == self.capacity:
                    return 0
                c = first + lowest_bit(near)
                near &= near - 1
                listed[length], bounds[length] = c, row.scores[c] / stretch / stretch
                if self.uppers.data[c] <= limit:
                    listed[length], bounds[length] = listed[n_leading], bounds[n_leading]
                    listed[n_leading], bounds[n_leading] = c, -INFINITE
                    n_leading += 1
                length += 1
        return length if n_leading >= self.n else 0


def rounded_shortlists(
    RoundedCentres centres not None, values, Py_ssize_t n, cnp.ndarray prices, Py_ssize_t capacity
):
    """Return (lengths, listed, bounds): each row's list of centres, with a lower bound for each.

    The bounds are on ‖x - c‖² + price. A list has up to `capacity` centres. Its length is 0 if the
    8-bit scores rule out too few.
    """
    if centres.is_rough or not centres.is_sound or not 0 < n <= capacity <= centres.k:
        raise ValueError("These centres do not serve such a search.")
    cdef Frame frame = centres.frame
    cdef Matrix X = new_matrix(values, frame.d, False)
    cdef Shortlister lister = Shortlister.__new__(Shortlister)
    lister.centres, lister.n, lister.capacity = centres, n, capacity
    lister.prices = new_prices(
        weights_of(prices, centres.k), centres.k, <double>frame.stretch * frame.stretch
    )
    lister.uppers, lister.scratch = new_buffer(centres.padded), new_buffer(centres.padded)

    cdef cnp.ndarray lengths = np.zeros(X.n_rows, np.int32)
    cdef cnp.ndarray listed = np.empty((X.n_rows, capacity), np.int32)
    cdef cnp.ndarray bounds = np.empty((X.n_rows, capacity), dtype)
    cdef Py_ssize_t first, count, i, height = min(<Py_ssize_t>STRIP, X.n_rows)
    cdef Buffer points = new_buffer(height * frame.stride)
    cdef Buffer code_buffer = new_buffer(height * frame.width // 4)
    cdef Buffer scores = new_buffer(height * centres.padded), row_buffer = new_rows(height)
    cdef RoundedRow* rows = <RoundedRow*>row_buffer.data
    cdef real read_error = frame.read_error(X) + centres.read_error
    cdef Placed placed[STRIP]
    cdef uint8_t* codes
    with nogil:
        clear(code_buffer.data, height * frame.width // 4)
        for first in strided(0, X.n_rows, STRIP):
            count = min(<Py_ssize_t>STRIP, X.n_rows - first)
            read_placed(frame, X, first, count, points.data, placed, read_error)
            for i in range(count):
                codes = <uint8_t*>code_buffer.data + i * frame.width
                rows[i].scores = scores.data + i * centres.padded
                start_row(
                    rows + i, codes,
                    frame.round_row(points.data + i * frame.stride, placed[i], codes),
                )
            score_all(centres, rows, count, rows_ahead(X, first + STRIP, STRIP))
            for i in range(count):
                if placed[i].margin < INFINITE:
                    (<int32_t*>cnp.PyArray_DATA(lengths))[first + i] = lister.list_centres(
                        rows + i,
                        <int32_t*>cnp.PyArray_DATA(listed) + (first + i) * capacity,
                        <real*>cnp.PyArray_DATA(bounds) + (first + i) * capacity,
                    )
    return lengths, listed, bounds
