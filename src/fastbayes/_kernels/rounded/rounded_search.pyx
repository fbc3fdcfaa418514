# Finds the nearest centre of each row exactly, with 8-bit products as a filter.
#
# The centre with a row's lowest score is its provisional label. Its "rivals" are the other centres
# that rounding leaves a chance of being nearer, and those few are compared in float32. A row that
# is still too close to call is "doubtful". The caller passes it to the direct search of
# searches/nearest.pyx, which defines the answer.
#
# Needs rounded/rounded_products, rounded/rounding, rows/matrix, rows/memory, rows/tiles.
# Needs scoring/scorer.

cimport cython
cimport numpy as cnp
from libc.math cimport fabsf, sqrtf
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t

import numpy as np

cdef enum:
    HIGHEST_BOUND = 65535  # the largest uint16
    # If more than one centre in this many is a rival, the direct search is quicker. A heuristic.
    RIVAL_SHARE = 8


cdef struct YinyangState:
    # The bounds that a search renews, in the frame's units. rounded_bounds.pyx explains them.
    real* upper  # (n_rows,)
    uint16_t* lower  # (n_rows, n_groups)
    Py_ssize_t n_groups
    const int32_t* group_of  # each centre's group
    const real* travelled  # by group: what is added to a lower bound when it is stored
    const real* errors  # by group: the furthest that rounding moved any of its centres


@cython.final
cdef class RoundedSearch:
    """An exact search of one block of rows, which writes into `labels`.

    Up to STRIP rows wait in numbered slots, and are then scored together.
    """

    cdef RoundedCentres centres
    cdef Frame frame
    cdef Matrix X
    cdef YinyangState* bounds  # NULL if there are none to renew
    cdef int32_t* labels
    cdef real read_error
    cdef Buffer points, codes, scores  # by slot: the row in the frame, its codes, and its scores
    cdef Buffer row_buffer, rival_buffer, least_buffer  # own the memory of the next three
    cdef RoundedRow* rows  # by slot
    cdef int32_t* rivals  # the rivals of the row that is being decided
    cdef real* least  # a lower bound on the distance to each of those
    cdef Py_ssize_t numbers[STRIP]  # by slot: the row's index
    cdef Placed placed[STRIP]
    cdef Py_ssize_t n_waiting, n_searched, n_doubtful
    cdef Py_ssize_t n_hopeless  # the doubtful rows for which no centre is ruled out
    cdef cnp.ndarray doubtful  # the indices of the doubtful rows
    cdef cnp.ndarray contested  # a mask of the centres that may be nearest to one of those

    def __init__(self, RoundedCentres centres not None, values, cnp.ndarray labels not None):
        if centres.is_rough or not centres.is_sound:
            raise ValueError("These centres do not serve an exact search.")
        self.centres, self.frame = centres, centres.frame
        self.X = new_matrix(values, self.frame.d, False)
        self.read_error = self.frame.read_error(self.X) + centres.read_error
        check_output(labels, self.X.n_rows)
        self.labels = <int32_t*>items_of(labels, cnp.NPY_INT32, self.X.n_rows)
        cdef Py_ssize_t i, height = min(<Py_ssize_t>STRIP, self.X.n_rows)
        self.points = new_buffer(height * self.frame.stride)
        self.codes = new_buffer(height * self.frame.width // 4)
        self.scores = new_buffer(height * centres.padded)
        self.row_buffer, self.rival_buffer = new_rows(height), new_buffer(centres.padded + UNROLL)
        self.least_buffer = new_buffer(centres.padded + UNROLL)
        self.rows, self.rivals = <RoundedRow*>self.row_buffer.data, <int32_t*>self.rival_buffer.data
        self.least = self.least_buffer.data
        clear(self.codes.data, height * self.frame.width // 4)
        for i in range(height):
            self.rows[i].scores = self.scores.data + i * centres.padded
        self.doubtful = np.empty(self.X.n_rows, np.intp)
        self.contested = np.zeros(centres.k, bool)

    def label_all(self):
        """Label every row, and return (doubtful, contested).

        `doubtful` has the indices of the rows that the caller must search directly. `contested` has
        the indices of the centres that may be nearest to them, or is None if any may be.
        """
        cdef Py_ssize_t first, count, i
        with nogil:
            for first in strided(0, self.X.n_rows, STRIP):
                count = min(<Py_ssize_t>STRIP, self.X.n_rows - first)
                if self.prunes_nothing():
                    for i in range(count):
                        self.give_up(first + i)
                    continue
                read_placed(
                    self.frame, self.X, first, count, self.point(0), self.placed, self.read_error
                )
                for i in range(count):
                    self.numbers[i] = first + i
                    self.round(i)
                self.n_waiting = count
                self.search_waiting(rows_ahead(self.X, first + STRIP, STRIP))
        return self.doubts()

    cdef tuple doubts(self):
        """Return (doubtful, contested), as `label_all` describes them."""
        contested = None if self.n_hopeless else self.contested.nonzero()[0]
        return self.doubtful[:self.n_doubtful], contested

    cdef inline bint prunes_nothing(self) noexcept nogil:
        """Return whether the filter has failed on over half of the rows so far."""
        return 2 * self.n_hopeless > self.n_searched

    cdef inline real* point(self, Py_ssize_t slot) noexcept nogil:
        return self.points.data + slot * self.frame.stride

    cdef inline void round(self, Py_ssize_t slot) noexcept nogil:
        """Round the point in a slot, and prepare it for scoring."""
        cdef uint8_t* codes = <uint8_t*>self.codes.data + slot * self.frame.width
        cdef Rounded rounded = self.frame.round_row(self.point(slot), self.placed[slot], codes)
        start_row(self.rows + slot, codes, rounded)

    cdef void search_waiting(self, RowsAhead ahead) noexcept nogil:
        """Score and label the rows in the slots, and empty the slots.

        It goes stage by stage, so that the processor overlaps the rows' chains of slow operations.
        """
        cdef real reaches[STRIP]
        cdef Py_ssize_t slot
        score_all(self.centres, self.rows, self.n_waiting, ahead)
        for slot in range(self.n_waiting):
            reaches[slot] = self.take_lowest(slot)
        for slot in range(self.n_waiting):
            if self.placed[slot].margin < INFINITE:
                self.decide(slot, reaches[slot])
            else:
                self.give_up(self.numbers[slot])
        self.n_searched += self.n_waiting
        self.n_waiting = 0

    cdef inline real take_lowest(self, Py_ssize_t slot) noexcept nogil:
        """Label a row by its lowest score, and return an upper bound on that centre's distance."""
        cdef RoundedRow* row = self.rows + slot
        cdef real lowest = least_lane(row.best)
        cdef Py_ssize_t leader = min(best_centre(row, lowest), self.centres.k - 1)
        cdef real squares = row.rounded.squares + self.centres.squares.data[leader]
        self.labels[self.numbers[slot]] = leader
        row.scores[leader] = INFINITE  # so that it is not listed as its own rival
        cdef real rounded = sqrtf(fabsf(lowest) + 3 * self.frame.cancelling * squares)
        return self.above(rounded + self.centres.errors.data[leader], row.rounded.error)

    cdef void decide(self, Py_ssize_t slot, real reach) noexcept nogil:
        """Settle the label and bounds of a row whose provisional centre is within `reach`."""
        cdef RoundedRow* row = self.rows + slot
        cdef Py_ssize_t number = self.numbers[slot], n_rivals = self.list_rivals(row, reach)
        if RIVAL_SHARE * (n_rivals - 2) > self.centres.k:
            self.give_up(number)
        elif n_rivals or self.bounds:
            self.bound_rivals(row, n_rivals)
            if self.bounds:
                self.write_bounds(row, self.bounds.lower + number * self.bounds.n_groups)
            self.compare(slot, self.distance(slot, self.labels[number]), n_rivals)

    cdef inline real above(self, real distance, real slack) noexcept nogil:
        """Return an upper bound on a distance that was computed with an error of `slack`."""
        return (distance + slack) * self.frame.growth

    cdef inline real below(self, real distance, real slack) noexcept nogil:
        """Return a lower bound on a distance that was computed with an error of `slack`."""
        return distance * self.frame.shrinkage - slack

    cdef inline real distance(self, Py_ssize_t slot, Py_ssize_t c) noexcept nogil:
        """Return the float32 distance from the row in a slot to centre c."""
        cdef Py_ssize_t stride = self.frame.stride
        return sqrtf(
            squared_distance(self.point(slot), self.centres.points.data + c * stride, stride)
        )

    cdef inline void bound_rivals(self, const RoundedRow* row, Py_ssize_t count) noexcept nogil:
        """Turn the rivals' scores, which are in `least`, into lower bounds on their distances."""
        cdef Py_ssize_t i
        cdef Vec root, shrinkage = splat(self.frame.shrinkage)
        for i in strided(0, count, LANES):
            root = square_root(maximum(load(self.least + i), splat(0)))
            store(self.least + i, root * shrinkage - splat(row.rounded.error))
        for i in range(count):
            self.least[i] -= self.centres.errors.data[self.rivals[i]]

    cdef inline Py_ssize_t list_rivals(self, RoundedRow* row, real most) noexcept nogil:
        """List the centres that may be within `most` of a row, and return their number.

        Their scores move to `least`, and become infinite in the row's own scores.
        """
        cdef Vec reach, base = splat((most + row.rounded.error) * (1 + 2 * self.frame.rounding))
        cdef Vec growth = splat(1 + 2 * self.frame.rounding)
        cdef const real* errors = self.centres.errors.data
        cdef Py_ssize_t first, c, count = 0
        cdef uint64_t near
        for first in strided(0, self.centres.padded, LANES):
            reach = mul_add(load(errors + first), growth, base)
            near = lane_bits(less(load(row.scores + first), reach * reach))
            while near:
                c = first + lowest_bit(near)
                near &= near - 1
                self.rivals[count] = c
                self.least[count] = row.scores[c]
                row.scores[c] = INFINITE
                count += 1
        return count

    cdef void compare(self, Py_ssize_t slot, real best, Py_ssize_t n_rivals) noexcept nogil:
        """Give a row the nearest of its rivals and its present centre, which is `best` away.

        Only the rivals whose lower bounds allow it are measured. The row's bounds are renewed, and
        it is marked as doubtful if the winner's lead is within the margins.
        """
        cdef Py_ssize_t i, number = self.numbers[slot]
        cdef int32_t label = self.labels[number]
        cdef int32_t* rivals = self.rivals
        cdef real* least = self.least
        cdef real distance, margin = self.placed[slot].margin, nearest_loser = INFINITE
        for i in range(n_rivals):
            if least[i] <= self.above(best, margin):
                distance = self.distance(slot, rivals[i])
                if distance < best:
                    # The rival wins, and the former winner takes its place in the list.
                    label, rivals[i] = rivals[i], label
                    best, distance = distance, best
                least[i] = self.below(distance, margin)
                nearest_loser = min(nearest_loser, least[i])
        self.labels[number] = label
        if self.bounds:
            self.bounds.upper[number] = self.above(best, margin)
        if not self.above(best, margin) < nearest_loser:
            # The direct search may choose another centre, so the winner counts as a rival too.
            rivals[n_rivals], least[n_rivals] = label, self.below(best, margin)
            n_rivals += 1
            self.doubt(number)
            for i in range(n_rivals):
                if least[i] <= self.above(best, margin):
                    (<cnp.npy_bool*>cnp.PyArray_DATA(self.contested))[rivals[i]] = True
        if self.bounds:
            self.bound_losers(self.bounds.lower + number * self.bounds.n_groups, n_rivals)

    cdef inline void doubt(self, Py_ssize_t number) noexcept nogil:
        """List a row as doubtful, and make its upper bound infinite."""
        (<Py_ssize_t*>cnp.PyArray_DATA(self.doubtful))[self.n_doubtful] = number
        self.n_doubtful += 1
        if self.bounds:
            self.bounds.upper[number] = INFINITE

    cdef void give_up(self, Py_ssize_t number) noexcept nogil:
        """List a row as doubtful among all centres, and reset its bounds to say nothing."""
        self.doubt(number)
        self.labels[number] = 0
        self.n_hopeless += 1
        if self.bounds:
            memset(self.bounds.lower + number * self.bounds.n_groups, 0, 2 * self.bounds.n_groups)

    cdef inline void bound_losers(self, uint16_t* lower, Py_ssize_t n_losers) noexcept nogil:
        """Lower the bounds of the groups of the losing rivals to those rivals' distances."""
        cdef Py_ssize_t i
        cdef int32_t group, bound
        cdef Vec least
        for i in strided(0, n_losers, LANES):
            least = maximum(load(self.least + i), splat(0))
            store(self.least + i, minimum(least, splat(HIGHEST_BOUND)))
        for i in range(n_losers):
            group = self.bounds.group_of[self.rivals[i]]
            bound = <int32_t>(self.least[i] + self.bounds.travelled[group])
            lower[group] = min(bound, <int32_t>lower[group])

    cdef void write_bounds(self, const RoundedRow* row, uint16_t* lower) noexcept nogil:
        """Set a row's lower bounds from the scores of the centres that are not rivals.

        All scores that one lane sees here belong to the same group.
        """
        cdef Py_ssize_t group, c, n_groups = self.bounds.n_groups
        cdef Py_ssize_t period = max(n_groups, <Py_ssize_t>LANES)
        cdef Vec least, shrink = splat(self.frame.shrinkage)
        cdef Vec slack = splat(row.rounded.error + 0.5)  # so that rounding to nearest rounds down
        cdef uint16_t narrow[LANES]
        for group in strided(0, period, LANES):
            least = splat(INFINITE)
            for c in strided(group, self.centres.padded, period):
                least = minimum(load(row.scores + c), least)
            least = square_root(maximum(least, splat(0))) * shrink - slack
            least = least - load(self.bounds.errors + group) + load(self.bounds.travelled + group)
            least = minimum(maximum(least, splat(0)), splat(HIGHEST_BOUND)) + splat(ROUNDER)
            store_rounded(lower + group if n_groups >= LANES else &narrow[0], least)
        # With fewer groups than lanes, several lanes share a group.
        for group in range(n_groups if n_groups < LANES else 0):
            lower[group] = HIGHEST_BOUND
            for c in strided(group, LANES, n_groups):
                lower[group] = min(lower[group], narrow[c])
