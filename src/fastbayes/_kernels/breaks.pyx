# Exact k-means in one dimension, where every cluster is a run of the sorted values.
#
# Let F(m) be the lowest cost of m clusters. If each cluster pays a penalty, the best partition into
# any number of clusters takes one sweep, and is also the best for its own number. F is convex, so
# some penalty gives k. A few sweeps find it, however large k is (Grønlund and others, 2017).
#
# The cost of a run obeys the quadrangle inequality: once a later start beats an earlier one for a
# cluster's end, it does so for all later ends. So a sweep keeps a queue of starts, each with the
# first end from which it is the best (Hirschberg and Larmore, 1987).

cimport cython
from libc.math cimport fabs, frexp, ldexp
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

cdef enum:
    # Values are scaled to under 2 to this power, so that squares neither overflow nor vanish.
    PEAK_EXPONENT = 400
    # After so many sweeps, every other one takes the safe penalty. Smooth data needs 2 to 4.
    GUESSED_SWEEPS = 4
    # The most points in a summary. Up to half of its runs end by count, and a third by width.
    SUMMARY_SIZE = 16384


cdef struct Prefix:
    # Sums over the points before one position, and the lowest penalised cost of those points.
    double weight, total, squares, cost


cdef struct Start:
    Py_ssize_t position  # of a cluster's first point
    Py_ssize_t first_end  # from this end on, it beats the starts before it in the queue


cdef inline double cost_through(const Prefix* start, const Prefix* end) noexcept nogil:
    """Return the lowest cost up to `end`, with a last cluster from `start`, before its penalty."""
    cdef double weight = end.weight - start.weight, total = end.total - start.total
    if not weight > 0:  # these points are too light to show in the sums
        return start.cost
    return start.cost + ((end.squares - start.squares) - total * total / weight)


cdef inline bint beats(
    const Prefix* later, const Prefix* earlier, const Prefix* end
) noexcept nogil:
    return cost_through(later, end) <= cost_through(earlier, end)


cdef inline Py_ssize_t first_win(
    const Prefix* prefixes, Py_ssize_t later, Py_ssize_t earlier, Py_ssize_t lost, Py_ssize_t stop
) noexcept nogil:
    """Return the first end after `lost` at which the later start wins, or stop + 1 if none does.

    That end is usually near, so the steps double before they halve.
    """
    cdef Py_ssize_t middle, step = 1, won = lost + 1
    if lost == stop or not beats(prefixes + later, prefixes + earlier, prefixes + stop):
        return stop + 1
    while won < stop and not beats(prefixes + later, prefixes + earlier, prefixes + won):
        lost = won
        step *= 2
        won = min(lost + step, stop)
    while won - lost > 1:
        middle = (lost + won) // 2
        if beats(prefixes + later, prefixes + earlier, prefixes + middle):
            won = middle
        else:
            lost = middle
    return won


@cython.final
cdef class BreakSearch:
    """The scratch for problems of up to `size` values, one at a time.

    A partition into m clusters is a list of m + 1 positions among the points, from 0 to n.
    """

    cdef Py_ssize_t n
    cdef vector[double] points, weights  # the distinct values of positive weight, scaled
    cdef vector[Prefix] prefixes
    cdef vector[Start] queue
    cdef vector[Py_ssize_t] last_start  # by end: where the best partition's last cluster starts
    cdef vector[Py_ssize_t] fewer, more, found  # partitions with under k, over k, and the latest
    cdef double penalty  # of the latest sweep
    cdef BreakSearch summary  # None unless the problems are large

    def __init__(self, Py_ssize_t size):
        self.points.resize(size)
        self.weights.resize(size)
        self.prefixes.resize(size + 1)
        self.queue.resize(size + 1)
        self.last_start.resize(size + 1)
        if size > 4 * SUMMARY_SIZE:
            self.summary = BreakSearch(SUMMARY_SIZE)

    cdef double read(
        self, const double* values, const double* weights, Py_ssize_t size
    ) noexcept nogil:
        """Merge equal sorted values into weighted points, and return their scale factor."""
        cdef Py_ssize_t i
        cdef double weight
        cdef int exponent
        self.n = 0
        for i in range(size):
            weight = weights[i] if weights else 1
            if weight > 0 and self.n and values[i] == self.points[self.n - 1]:
                self.weights[self.n - 1] += weight
            elif weight > 0:
                self.points[self.n], self.weights[self.n] = values[i], weight
                self.n += 1
        frexp(max(fabs(self.points[0]), fabs(self.points[max(self.n - 1, 0)])), &exponent)
        cdef double factor = ldexp(1, min(PEAK_EXPONENT - exponent, 1000))
        for i in range(self.n):
            self.points[i] *= factor
        return factor

    cdef double mean(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        """Return the weighted mean of a run of points."""
        cdef double origin = self.points[(start + end) // 2], weight = 0, total = 0
        cdef Py_ssize_t i
        for i in range(start, end):
            weight += self.weights[i]
            total += self.weights[i] * (self.points[i] - origin)
        return origin + total / weight

    cdef double cost(self, const vector[Py_ssize_t]& partition) noexcept nogil:
        """Return a partition's sum of squared errors, computed without cancellation."""
        cdef double centre, total = 0
        cdef Py_ssize_t c, i
        for c in range(<Py_ssize_t>partition.size() - 1):
            centre = self.mean(partition[c], partition[c + 1])
            for i in range(partition[c], partition[c + 1]):
                total += self.weights[i] * (self.points[i] - centre) * (self.points[i] - centre)
        return total

    cdef void sweep_run(self, Py_ssize_t first, Py_ssize_t stop, double penalty) noexcept nogil:
        """Fill in `last_start` for the points from `first` to `stop`, as a problem of their own."""
        cdef Prefix* prefixes = self.prefixes.data()
        cdef Start* queue = self.queue.data()
        cdef Prefix sums = Prefix(0, 0, 0, 0)
        cdef double offset, origin = self.points[(first + stop) // 2]
        cdef Py_ssize_t end, won, lost = 0, head = 0, tail = 0
        prefixes[first] = sums
        for end in range(first, stop):
            offset = self.points[end] - origin
            sums.weight += self.weights[end]
            sums.total += self.weights[end] * offset
            sums.squares += self.weights[end] * offset * offset
            prefixes[end + 1] = sums

        queue[0] = Start(first, first + 1)
        for end in range(first + 1, stop + 1):
            while head < tail and queue[head + 1].first_end <= end:
                head += 1
            self.last_start[end] = queue[head].position
            prefixes[end].cost = cost_through(prefixes + queue[head].position, prefixes + end)
            prefixes[end].cost += penalty
            if end == stop:
                break
            # This end is a start for later clusters. It replaces those that it beats throughout.
            while tail >= head:
                lost = max(queue[tail].first_end, end + 1)
                if not beats(prefixes + end, prefixes + queue[tail].position, prefixes + lost):
                    break
                tail -= 1
            won = end + 1
            if tail >= head:
                won = first_win(prefixes, end, queue[tail].position, lost, stop)
            if won <= stop:
                tail += 1
                queue[tail] = Start(end, won)

    cdef Py_ssize_t sweep(self, double penalty) except -1 nogil:
        """Put the best partition under a penalty into `found`, and return its number of clusters.

        No cluster joins two neighbours whose cost alone exceeds the penalty. So the points are cut
        there into runs. Each run has its own origin, and far groups cancel none of its digits.
        """
        cdef Py_ssize_t i, first = 0, count = 0, end = self.n
        cdef double step, lighter
        for i in range(1, self.n):
            step = self.points[i] - self.points[i - 1]
            lighter = min(self.weights[i], self.weights[i - 1])
            if lighter * step * step > 2 * penalty:  # the pair costs at least half of the left side
                self.sweep_run(first, i, penalty)
                first = i
        self.sweep_run(first, self.n, penalty)

        while end:
            end = self.last_start[end]
            count += 1
        self.found.resize(count + 1)
        self.found[count] = self.n
        for i in reversed(range(count)):
            self.found[i] = self.last_start[self.found[i + 1]]
        return count

    cdef void summarise(self, BreakSearch fine) noexcept nogil:
        """Take as points the means of short runs of another search's points."""
        cdef Py_ssize_t end, start = 0, longest = 1 + 2 * fine.n // SUMMARY_SIZE
        cdef double weight = 0
        cdef double widest = (fine.points[fine.n - 1] - fine.points[0]) * 3 / SUMMARY_SIZE
        cdef bint is_full
        self.n = 0
        for end in range(1, fine.n + 1):
            weight += fine.weights[end - 1]
            is_full = end == fine.n or end - start == longest
            if is_full or fine.points[end] - fine.points[start] > widest:
                self.points[self.n], self.weights[self.n] = fine.mean(start, end), weight
                self.n += 1
                start, weight = end, 0

    cdef double first_penalty(self, Py_ssize_t k, double cost_of_one) except -1 nogil:
        """Guess the penalty for k clusters. For many points, it is the one that suits a summary."""
        if self.summary is not None and self.n > 4 * SUMMARY_SIZE and 16 * k < SUMMARY_SIZE:
            self.summary.summarise(self)
            self.summary.search(k)
            return self.summary.penalty
        # For a smooth density F(m) goes with 1 / m², and so its slope, the penalty, with 1 / m³.
        # For a Gaussian, F(m) is about 2.5 F(1) / m².
        return 5 * cost_of_one / k / k / k

    cdef int search(self, Py_ssize_t k) except -1 nogil:
        """Put the best partition into k clusters into `found`, given that 1 < k < n."""
        cdef Py_ssize_t i, count, n_fewer = 1, n_more = self.n, n_sweeps = 0
        self.fewer.assign(2, 0)
        self.fewer[1] = self.n
        self.more.resize(self.n + 1)
        for i in range(self.n + 1):
            self.more[i] = i
        cdef double cost, ratio, cost_of_fewer = self.cost(self.fewer), cost_of_more = 0
        cdef double penalty = self.first_penalty(k, cost_of_fewer)
        cdef bint is_safe = False
        while True:
            if is_safe:  # the chord's slope must give a number between the two, unless F is linear
                penalty = (cost_of_fewer - cost_of_more) / (n_more - n_fewer)
            count = self.sweep(penalty)
            self.penalty = penalty
            n_sweeps += 1
            if count == k:
                return 0
            if not n_fewer < count < n_more:
                if is_safe:
                    return self.splice(k)
                is_safe = True
                continue
            cost, ratio = self.cost(self.found), <double>count / k
            if count < k:
                self.fewer.swap(self.found)
                n_fewer, cost_of_fewer = count, cost
            else:
                self.more.swap(self.found)
                n_more, cost_of_more = count, cost
            if ratio < 0.5:  # outliers may have made the penalty far too high, so go by the cost
                penalty = min(penalty, 2 * cost / count)
            penalty *= ratio * ratio * ratio
            is_safe = n_sweeps >= GUESSED_SWEEPS and not is_safe

    cdef int splice(self, Py_ssize_t k) except -1 nogil:
        """Join the head of `more` and the tail of `fewer` into k clusters, in `found`.

        Both are best under one penalty. Where a cluster of `more` lies inside one of `fewer`, the
        quadrangle inequality says that to cross over costs nothing.
        """
        cdef Py_ssize_t i = 0, extra = k + 1 - <Py_ssize_t>self.fewer.size()
        while self.more[i + extra + 1] > self.fewer[i + 1]:
            i += 1
        self.found.assign(self.more.begin(), self.more.begin() + i + extra + 1)
        self.found.insert(self.found.end(), self.fewer.begin() + i + 1, self.fewer.end())
        return 0

    cdef int solve(
        self, const double* values, const double* weights, Py_ssize_t size, double* centres,
        Py_ssize_t k,
    ) except -1 nogil:
        """Write one problem's k centres. With fewer distinct values, the highest is repeated."""
        cdef double factor = self.read(values, weights, size)
        cdef Py_ssize_t c
        if not self.n:
            with gil:
                raise ValueError("sample_weight is all zero for one of the problems.")
        if k >= self.n:
            for c in range(k):
                centres[c] = self.points[min(c, self.n - 1)] / factor
        elif k == 1:
            centres[0] = self.mean(0, self.n) / factor
        else:
            self.search(k)
            for c in range(k):
                centres[c] = self.mean(self.found[c], self.found[c + 1]) / factor
        return 0


def best_centres(
    const double[:, ::1] values not None, const double[:, ::1] weights,
    double[:, ::1] centres not None,
):
    """Write the sorted centres that are best for each row of sorted, finite values.

    `weights` is None, or has the shape of `values` and lies between 0 and 1.
    """
    cdef Py_ssize_t row, n_rows = values.shape[0], size = values.shape[1], k = centres.shape[1]
    cdef bint is_weighted = weights is not None
    if is_weighted and (weights.shape[0] != n_rows or weights.shape[1] != size):
        raise ValueError("Expected a weight for each value.")
    if centres.shape[0] != n_rows or size < 1 or k < 1:
        raise ValueError("Expected some values and centres for each problem.")
    cdef BreakSearch search = BreakSearch(size)
    with nogil:
        for row in range(n_rows):
            search.solve(
                &values[row, 0], &weights[row, 0] if is_weighted else NULL, size,
                &centres[row, 0], k,
            )


def label_values(
    const double[:, ::1] values not None, const double[:, ::1] borders not None,
    int32_t[:, ::1] labels not None,
):
    """Write how many of its row's sorted `borders` lie under each value."""
    cdef Py_ssize_t row, i, low, left, half
    cdef Py_ssize_t n_rows = values.shape[0], size = values.shape[1]
    if not (labels.shape[0] == borders.shape[0] == n_rows and labels.shape[1] == size):
        raise ValueError("Expected borders for each row, and a label for each value.")
    if borders.shape[1] < 1:
        raise ValueError("Expected at least one border.")
    with nogil:
        for row in range(n_rows):
            for i in range(size):
                low, left = 0, borders.shape[1]
                while left > 1:  # a binary search without branches
                    half = left >> 1
                    low += half & -<Py_ssize_t>(borders[row, low + half - 1] < values[row, i])
                    left -= half
                labels[row, i] = <int32_t>(low + (borders[row, low] < values[row, i]))
