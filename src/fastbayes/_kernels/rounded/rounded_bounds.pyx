# Relabel wide rows after the centres have moved, skipping the centres that bounds rule out.
#
# Each row keeps an upper bound on the distance to its own centre, and a lower bound for each group
# of centres. That is Yinyang k-means (Ding and others, 2015), or with a group for every centre, the
# algorithm of Elkan (2003). Centre c is in group c mod n_groups. A row's "rivals" are the centres
# of the groups whose lower bounds are under its upper bound. Only those can take it.
#
# A lower bound is a whole number of the frame's units, in 16 bits. Each iteration should reduce it
# by the largest move in its group. To save those writes, `travelled` sums the largest moves, and
#
#     stored = bound + travelled when it was set
#     bound now = stored - travelled now.
#
# So the lower bounds of a row that has no rivals are only read.
#
# Needs rounded/rounded_products, rounded/rounded_search, rounded/rounding, rows/matrix.
# Needs rows/memory, scoring/density, scoring/scorer.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint16_t, uint64_t

import numpy as np


cdef inline void fetch_third(Matrix X, Py_ssize_t row, int part) noexcept nogil:
    """Prefetch one third of a row, where `part` is 0, 1 or 2.

    A processor queues only so many fetches, so a row's are spread through the work.
    """
    cdef Py_ssize_t i, size = X.n_columns * cnp.PyArray_ITEMSIZE(X.array) // 3 + CACHE_LINE // 2
    cdef const char* start = X.address(row) + part * size
    for i in strided(0, size if X.column_stride == 1 else 0, CACHE_LINE):
        prefetch(start + i)


@cython.final
cdef class Groups:
    """Updates the rows' labels and group bounds for one move of the centres.

    `drifts` has how far each centre just moved, and `travelled` has each group's largest drifts,
    summed over the iterations. The number of groups must be a multiple of LANES, or divide it. A
    row with over `most_rivals` rivals is scored against all centres.
    """

    cdef RoundedCentres centres
    cdef Buffer drifts  # by centre; this and the next three are in the frame's units
    # By group, repeated to fill a vector if there are fewer groups than lanes.
    cdef Buffer travelled  # rounded down, for storing a bound
    cdef Buffer travelled_high  # rounded up, for reading one
    cdef Buffer errors  # the furthest that rounding moved any of the group's centres
    cdef cnp.ndarray group_of  # each centre's group
    cdef Py_ssize_t n_groups, most_rivals
    cdef Py_ssize_t few_rivals  # up to this many, rounding the row saves nothing (a heuristic)

    def __init__(self, RoundedCentres centres not None, drifts, travelled, Py_ssize_t most_rivals):
        cdef Py_ssize_t n_groups = len(travelled), k = centres.k, c
        if not 0 < n_groups <= centres.padded or (n_groups % LANES and LANES % n_groups):
            raise ValueError("The groups do not match the lanes.")
        cdef Py_ssize_t period = max(n_groups, <Py_ssize_t>LANES)
        cdef double stretch = centres.frame.stretch
        self.centres, self.n_groups = centres, n_groups
        self.group_of = np.arange(period + k, dtype=np.int32) % np.int32(n_groups)
        travelled = np.minimum(stretch * travelled[self.group_of[:period]], 2 * HIGHEST_BOUND)
        self.drifts = new_table(np.minimum(drifts * stretch, LONGEST) * (1 + EPSILON), (k,))
        # An eighth of a unit exceeds the rounding of any sum that is compared with a bound.
        self.travelled = new_table(travelled - 0.125, (period,))
        self.travelled_high = new_table(travelled + 0.125, (period,))
        self.errors = new_table(np.zeros(period), (period,))
        for c in range(k):
            self.errors.data[c % period] = max(self.errors.data[c % period], centres.errors.data[c])
        self.most_rivals = min(most_rivals, k - 1)
        self.few_rivals = min(self.most_rivals, 3 + 48 * LANES // centres.frame.d, LANES)

    cdef RoundedSearch new_search(self, values, labels, upper, lower, YinyangState* bounds):
        """Check the arrays, point `bounds` at them, and return a search that renews them."""
        cdef RoundedSearch search = RoundedSearch(self.centres, values, labels)
        cdef Py_ssize_t n = search.X.n_rows
        check_output(upper, n)
        bounds.upper = <real*>items_of(upper, REAL_TYPE, n)
        bounds.lower = <uint16_t*>items_of(lower, cnp.NPY_UINT16, n * self.n_groups)
        if not cnp.PyArray_ISWRITEABLE(lower):
            raise ValueError("The bounds are read-only.")
        bounds.n_groups = self.n_groups
        bounds.group_of = <int32_t*>cnp.PyArray_DATA(self.group_of)
        bounds.travelled, bounds.errors = self.travelled.data, self.errors.data
        search.bounds = bounds
        return search

    def bound_all(self, values, labels, cnp.ndarray upper not None, cnp.ndarray lower not None):
        """Write every row's label and bounds from scratch. The result is like that of `relabel`."""
        cdef YinyangState bounds
        cdef RoundedSearch search = self.new_search(values, labels, upper, lower, &bounds)
        doubtful, contested = search.label_all()
        return doubtful, contested, (0, 0, len(labels))

    def relabel(self, values, labels, cnp.ndarray upper not None, cnp.ndarray lower not None):
        """Update the labels, `upper` (n_rows,) and `lower` (n_rows, n_groups) in place.

        Returns (doubtful, contested, work). The first two are as in `RoundedSearch.label_all`.
        `work` counts the rows that were read, the rivals that were tried one by one, and the rows
        that were scored against all centres.
        """
        cdef YinyangState bounds
        cdef RoundedSearch search = self.new_search(values, labels, upper, lower, &bounds)
        cdef Py_ssize_t listed[CHUNK + 1]
        cdef Py_ssize_t first, row, i, n_listed, n = search.X.n_rows
        cdef Py_ssize_t n_read = 0, n_pairs = 0
        labels_of(labels, n, self.centres.k)
        with nogil:
            for first in strided(0, n, CHUNK):
                # First list the rows that have rivals, so that each can prefetch the next.
                n_listed = 0
                for row in range(first, min(first + CHUNK, n)):
                    bounds.upper[row] += self.drifts.data[search.labels[row]]
                    bounds.upper[row] *= 1 + 2 * EPSILON
                    listed[n_listed] = row
                    n_listed += self.has_rivals(&bounds, row)
                listed[n_listed] = first  # a valid row for the last one to prefetch
                n_read += n_listed
                for i in range(n_listed):
                    n_pairs += self.try_rivals(search, listed[i], listed[i + 1])
                    if search.n_waiting == STRIP:
                        search.search_waiting(rows_ahead(search.X, 0, 0))
            if search.n_waiting:
                search.search_waiting(rows_ahead(search.X, 0, 0))
        doubtful, contested = search.doubts()
        return doubtful, contested, (n_read, n_pairs, search.n_searched)

    cdef inline Vec bounds_at(self, const uint16_t* lower, Py_ssize_t group) noexcept nogil:
        """Return a row's present lower bounds for LANES groups, from `group` on.

        If there are fewer groups than lanes, their bounds are repeated.
        """
        cdef uint16_t repeated[LANES]
        cdef int i
        if self.n_groups >= LANES:
            return load(lower + group) - load(self.travelled_high.data + group)
        for i in range(LANES):
            repeated[i] = lower[i & (self.n_groups - 1)]
        return load(&repeated[0]) - load(self.travelled_high.data)

    cdef inline bint has_rivals(self, const YinyangState* bounds, Py_ssize_t row) noexcept nogil:
        """Return whether any of a row's lower bounds is under its upper bound."""
        cdef const uint16_t* lower = bounds.lower + row * self.n_groups
        cdef Vec least = splat(INFINITE)
        cdef Py_ssize_t group
        for group in strided(0, self.n_groups, LANES):
            prefetch(lower + group + 2048)
            least = minimum(self.bounds_at(lower, group), least)
        return any_lane(less(least, splat(bounds.upper[row])))

    cdef Py_ssize_t try_rivals(
        self, RoundedSearch search, Py_ssize_t row, Py_ssize_t next_row
    ) noexcept nogil:
        """Compare a row with its rivals one by one, and return how many there were.

        If there are too many, the row is queued for a search of all centres, and the result is 0.
        """
        cdef Py_ssize_t slot = search.n_waiting, n_rivals
        cdef RoundedRow* rounded = search.rows + slot
        fetch_third(search.X, next_row, 0)
        search.X.read_row(row, row, search.point(slot))
        cdef Py_ssize_t label = search.labels[row]
        cdef const real* centre = self.centres.points.data + label * search.frame.stride
        fetch_third(search.X, next_row, 1)
        cdef real distance = search.frame.place_beside(search.point(slot), centre)
        cdef real margin = float32_margin(
            distance, search.read_error + self.centres.margins.data[label]
        )
        if not margin < INFINITE:
            search.give_up(row)
            return 0
        # Tighten the upper bound to the actual distance, which may leave no rivals.
        search.bounds.upper[row] = search.above(distance, margin)
        search.numbers[slot] = row
        search.placed[slot].margin = margin
        n_rivals = self.list_rivals(search, row)
        fetch_third(search.X, next_row, 2)
        if not n_rivals:
            return 0
        if n_rivals <= self.few_rivals:
            # Lower bounds of 0 make `compare` measure every rival in float32.
            store(search.least, splat(0))
        else:
            # Round the row, so that 8-bit scores can rule out most of the rivals.
            search.placed[slot].peak = search.frame.peak_of(search.point(slot))
            search.round(slot)
            if n_rivals > self.most_rivals:
                search.n_waiting += 1
                return 0
            memset(search.rivals + n_rivals, 0, UNROLL * sizeof(int32_t))
            if self.centres.fused:
                score_pairs(self.centres, rounded, search.rivals, n_rivals, search.least, True)
            else:
                score_pairs(self.centres, rounded, search.rivals, n_rivals, search.least, False)
            search.bound_rivals(rounded, n_rivals)
        search.compare(slot, distance, n_rivals)
        return n_rivals

    cdef Py_ssize_t list_rivals(self, RoundedSearch search, Py_ssize_t row) noexcept nogil:
        """Write a row's rivals into `search.rivals`, and return their number, or k if too many.

        The bounds of their groups are raised to HIGHEST_BOUND, for `RoundedSearch.compare` to lower
        them again to the rivals' distances.
        """
        cdef uint16_t* lower = search.bounds.lower + row * self.n_groups
        cdef int32_t* failed = <int32_t*>search.least  # borrowed to list the groups with rivals
        cdef int32_t* rivals = search.rivals
        cdef Vec upper = splat(search.bounds.upper[row])
        cdef Py_ssize_t first, i, n_failed = 0, count = 0, k = self.centres.k
        cdef Py_ssize_t n_groups = self.n_groups, label = search.labels[row]
        cdef uint64_t failing
        for first in strided(0, n_groups, 64):
            failing = 0
            for i in strided(0, min(n_groups - first, 64), LANES):
                failing |= lane_bits(less(self.bounds_at(lower, first + i), upper)) << i
            failing &= ~<uint64_t>0 >> (64 - min(n_groups - first, 64))
            while failing:
                failed[n_failed] = first + lowest_bit(failing)
                n_failed += 1
                failing &= failing - 1
        if not n_failed:
            return 0
        if n_failed * k > self.most_rivals * n_groups:
            return k
        for i in range(n_failed):
            lower[failed[i]] = HIGHEST_BOUND
        for first in strided(0, k, n_groups):
            for i in range(n_failed):
                rivals[count] = first + failed[i]
                count += (rivals[count] != label) & (rivals[count] < k)
        return count
