# Assigns rows to clusters at the lowest cost, under limits on the clusters' sizes.
#
# This is a minimum-cost flow (Bradley, Bennett and Demiriz, 2000), solved by successive shortest
# paths over the k clusters alone. Each cluster has a price, and a row is always in the cluster with
# the lowest cost + price among its options. Each cluster also has a quota of rows, within the
# limits. One more node, the "pool", has a price too, and trades quota with the clusters: one
# that is dearer than the pool has the highest quota, and a cheaper one the lowest. Once every
# cluster holds its quota, those conditions prove the assignment optimal.
#
# A path from a cluster with too many rows moves one row over each arc. Raising the prices by the
# paths' lengths keeps every row at its best option, and no arc's length negative.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

import numpy as np

cdef enum:
    SIGNAL_INTERVAL = 5000000  # arcs between two checks for Ctrl-C: some tens of milliseconds

# The standard heap has the highest on top, so both of these hold a negated key.
ctypedef pair[double, Py_ssize_t] Move  # minus the rise in a row's cost, and that row
ctypedef pair[double, Py_ssize_t] Reached  # minus a path's length, and the node at its end

cdef extern from *:
    """
    #include <queue>
    struct Arc {
        Py_ssize_t target;
        double least_rise;
        std::priority_queue<std::pair<double, Py_ssize_t>> moves;
    };
    """
    # The rows of one cluster that could go to `target`. Some may have left the cluster since.
    cppclass Arc:
        Py_ssize_t target
        double least_rise  # no move has a lower one. It saves most looks at the heap.
        priority_queue[Move] moves


cdef struct Option:
    double cost
    Py_ssize_t cluster


cdef struct Node:
    double price
    Py_ssize_t quota
    Py_ssize_t excess  # a cluster's rows less its quota; for the pool, all quotas less all rows
    double length  # of the shortest path to it in the current search, or infinity
    Py_ssize_t previous  # the node before it on that path
    Py_ssize_t row  # the row that moves from there, or -1 if quota is traded
    Py_ssize_t arc  # scratch: its place among the arcs of the cluster that is being filled, or -1
    bint is_settled  # whether its length is final
    bint is_trapped  # whether a search from it could reach no room


@cython.final
cdef class Transport:
    """One assignment. Row `rows[i]` has the option to join `clusters[i]` at `costs[i]`.

    `prices` are a first guess, relative to the pool's. Any guess leads to the lowest cost, but a
    good one leaves few rows to move.
    """

    cdef Py_ssize_t n_rows, k, size_min, size_max, unchecked_arcs
    cdef vector[Option] options  # by row
    cdef vector[Py_ssize_t] starts  # where each row's options begin
    cdef vector[Py_ssize_t] labels
    cdef vector[Node] nodes  # the clusters, and at k the pool
    cdef vector[vector[Py_ssize_t]] members  # by cluster: rows that are not yet on its arcs
    cdef vector[vector[Arc]] arcs  # by cluster
    cdef priority_queue[Reached] frontier
    cdef vector[Py_ssize_t] touched  # the nodes that the current search has reached
    cdef vector[Py_ssize_t] targets  # those of them at which its paths may end
    cdef bint wants_one  # whether the search ends at its first target
    cdef double horizon  # then, the length of the shortest path to any target so far

    def __init__(
        self, const Py_ssize_t[::1] rows not None, const int32_t[::1] clusters not None,
        const double[::1] costs not None, const double[::1] prices not None, Py_ssize_t n_rows,
        Py_ssize_t size_min, Py_ssize_t size_max,
    ):
        cdef Py_ssize_t i, k = len(prices), n_options = len(rows)
        if not (len(clusters) == len(costs) == n_options and np.isfinite(prices).all()):
            raise ValueError("Expected a row, a cluster and a cost for each option.")
        if not (k and 0 <= size_min * k <= n_rows <= size_max * k and size_max <= n_rows):
            raise ValueError("The limits on size cannot be met.")
        self.n_rows, self.k, self.size_min, self.size_max = n_rows, k, size_min, size_max
        self.starts.resize(n_rows + 2)
        self.options.resize(n_options)
        self.labels.resize(n_rows)
        self.members.resize(k)
        self.arcs.resize(k)
        self.nodes.resize(k + 1, Node(0, 0, 0, INFINITY, -1, -1, -1, False, False))
        with nogil:
            # A counting sort by row. Each start is counted two places on, and ends at its own.
            for i in range(n_options):
                if not (0 <= rows[i] < n_rows and 0 <= clusters[i] < k and isfinite(costs[i])):
                    with gil:
                        raise ValueError("An option is out of range.")
                self.starts[rows[i] + 2] += 1
            for i in range(n_rows):
                self.starts[i + 2] += self.starts[i + 1]
            for i in range(n_options):
                self.options[self.starts[rows[i] + 1]] = Option(costs[i], clusters[i])
                self.starts[rows[i] + 1] += 1
            for i in range(k):
                self.nodes[i].price = prices[i]
            self.place_rows()

    cdef inline double priced(self, Py_ssize_t option) noexcept nogil:
        return self.options[option].cost + self.nodes[self.options[option].cluster].price

    cdef inline Py_ssize_t best_option(self, Py_ssize_t row) noexcept nogil:
        """Return the index of the row's option with the lowest cost + price."""
        cdef Py_ssize_t option, best = self.starts[row]
        for option in range(best + 1, self.starts[row + 1]):
            if self.priced(option) < self.priced(best):
                best = option
        return best

    cdef int place_rows(self) except -1 nogil:
        """Give each row its best option, and each cluster the quota that its price implies."""
        cdef Py_ssize_t row, c, size
        cdef Node* node
        for row in range(self.n_rows):
            if self.starts[row] == self.starts[row + 1]:
                with gil:
                    raise ValueError("A row has no option.")
            self.labels[row] = self.options[self.best_option(row)].cluster
            self.members[self.labels[row]].push_back(row)
        for c in range(self.k):
            node, size = &self.nodes[c], self.members[c].size()
            node.quota = min(max(size, self.size_min), self.size_max)
            if node.price:
                node.quota = self.size_max if node.price > 0 else self.size_min
            node.excess = size - node.quota
            self.nodes[self.k].excess -= node.excess
        return 0

    cdef int add_members(self, Py_ssize_t c) except -1 nogil:
        """Turn the options of a cluster's waiting members into moves on its arcs."""
        cdef vector[Arc]* arcs = &self.arcs[c]
        cdef Py_ssize_t i, row, option, target
        cdef double rise, own_cost = 0
        cdef Arc* arc
        for i in range(<Py_ssize_t>arcs.size()):
            self.nodes[arcs[0][i].target].arc = i
        for row in self.members[c]:
            if self.labels[row] != c:
                continue
            for option in range(self.starts[row], self.starts[row + 1]):
                if self.options[option].cluster == c:
                    own_cost = self.options[option].cost
            for option in range(self.starts[row], self.starts[row + 1]):
                target = self.options[option].cluster
                if target == c:
                    continue
                if self.nodes[target].arc < 0:
                    self.nodes[target].arc = arcs.size()
                    arcs.resize(arcs.size() + 1)
                    arcs.back().target, arcs.back().least_rise = target, INFINITY
                arc = &arcs[0][self.nodes[target].arc]
                rise = self.options[option].cost - own_cost
                arc.least_rise = min(rise, arc.least_rise)
                arc.moves.push(Move(-rise, row))
        for i in range(<Py_ssize_t>arcs.size()):
            self.nodes[arcs[0][i].target].arc = -1
        self.members[c].clear()
        return 0

    cdef inline double length_by(
        self, Py_ssize_t source, Py_ssize_t target, double cost
    ) noexcept nogil:
        """Return the length of the path to `source` and one more arc, or infinity if useless."""
        cdef Node* start = &self.nodes[source]
        cdef Node* end = &self.nodes[target]
        cdef double length = start.length + max(cost + (end.price - start.price), 0)
        return length if length < min(end.length, self.horizon) else INFINITY

    cdef int reach(
        self, Py_ssize_t source, Py_ssize_t target, double cost, Py_ssize_t row
    ) except -1 nogil:
        """Extend the path to `source` by one arc, if that is the shortest to `target` so far."""
        cdef Node* end = &self.nodes[target]
        cdef double length = self.length_by(source, target, cost)
        if length == INFINITY:
            return 0
        if end.length == INFINITY:
            self.touched.push_back(target)
        end.length, end.previous, end.row = length, source, row
        self.frontier.push(Reached(-length, target))
        if self.wants_one and (target == self.k or end.excess < 0):
            self.horizon = length
        elif self.wants_one and end.quota < self.size_max:
            self.reach(target, self.k, 0, -1)  # at once, so that the horizon closes in
        return 0

    cdef int follow_arcs(self, Py_ssize_t source) except -1 nogil:
        """Extend the path to a node by each arc that leaves it."""
        cdef Py_ssize_t i
        cdef Arc* arc
        if source == self.k:
            for i in range(self.k):
                if self.nodes[i].quota > self.size_min:
                    self.reach(source, i, 0, -1)
            return 0
        if self.nodes[source].quota < self.size_max:
            self.reach(source, self.k, 0, -1)
        if not self.members[source].empty():
            self.add_members(source)
        for i in range(<Py_ssize_t>self.arcs[source].size()):
            arc = &self.arcs[source][i]
            if self.length_by(source, arc.target, arc.least_rise) == INFINITY:
                continue
            while not arc.moves.empty() and self.labels[arc.moves.top().second] != source:
                arc.moves.pop()
            arc.least_rise = INFINITY
            if not arc.moves.empty():
                arc.least_rise = -arc.moves.top().first
                self.reach(source, arc.target, arc.least_rise, arc.moves.top().second)
        self.unchecked_arcs += self.arcs[source].size() + 1
        return 0

    cdef int search(self, Py_ssize_t source, Py_ssize_t n_wanted) except -1 nogil:
        """Run Dijkstra's algorithm until it has settled `n_wanted` targets, and raise the prices.

        A target is a cluster with too few rows, or the pool. Without any, the prices stay.
        """
        cdef Py_ssize_t node
        cdef double longest = 0
        for node in self.touched:
            self.nodes[node].length, self.nodes[node].is_settled = INFINITY, False
        self.touched.assign(1, source)
        self.targets.clear()
        self.wants_one, self.horizon = source != self.k, INFINITY
        self.frontier = priority_queue[Reached]()
        self.nodes[source].length = 0
        self.frontier.push(Reached(0, source))
        while not self.frontier.empty():
            node = self.frontier.top().second
            self.frontier.pop()
            if self.nodes[node].is_settled:
                continue
            self.nodes[node].is_settled = True
            if node != source and (node == self.k or self.nodes[node].excess < 0):
                longest = self.nodes[node].length
                self.targets.push_back(node)
                if <Py_ssize_t>self.targets.size() == n_wanted:
                    break
            self.follow_arcs(node)
        for node in self.touched:
            self.nodes[node].price += max(longest - self.nodes[node].length, 0)
        if self.unchecked_arcs > SIGNAL_INTERVAL:
            self.unchecked_arcs = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef bint is_open(self, Py_ssize_t source, Py_ssize_t node) noexcept nogil:
        """Return whether the path to a node is as the search found it. Paths may share arcs."""
        cdef Node* end
        while node != source:
            end = &self.nodes[node]
            if end.previous == self.k and end.quota == self.size_min:
                return False
            if end.row >= 0 and self.labels[end.row] != end.previous:
                return False
            node = end.previous
        return True

    cdef int augment(self, Py_ssize_t source, Py_ssize_t node) except -1 nogil:
        """Move one unit of excess along the path from the source to a node."""
        cdef Node* end
        self.nodes[source].excess -= 1
        self.nodes[node].excess += 1
        while node != source:
            end = &self.nodes[node]
            if node == self.k:
                self.nodes[end.previous].quota += 1
            elif end.previous == self.k:
                end.quota -= 1
            else:
                self.labels[end.row] = node
                self.members[node].push_back(end.row)
            node = end.previous
        return 0

    cdef bint drain(self, Py_ssize_t source) except -1 nogil:
        """Move all of a node's excess away, or mark the nodes that it is trapped among."""
        cdef Py_ssize_t node, n_wanted = 1
        while self.nodes[source].excess > 0:
            if source == self.k:  # its search covers most clusters, so it serves all that it can
                n_wanted = 0
                for node in range(self.k):
                    n_wanted += self.nodes[node].excess < 0
            self.search(source, n_wanted)
            if self.targets.empty():
                for node in self.touched:
                    self.nodes[node].is_trapped = True
                return False
            for node in self.targets:
                if self.is_open(source, node):
                    self.augment(source, node)
        return True

    def solve(self):
        """Return (labels, prices, lowest, is_trapped).

        `lowest` is each row's cost + price. If any cluster `is_trapped`, the limits are not met,
        and the rows of those clusters need options among the others.
        """
        cdef Py_ssize_t i
        cdef bint is_met = True
        cdef Node* node
        cdef int32_t[::1] labels = np.empty(self.n_rows, np.int32)
        cdef double[::1] lowest = np.empty(self.n_rows), prices = np.empty(self.k)
        with nogil:
            for i in range(self.k):
                if not self.nodes[i].is_trapped:
                    is_met &= self.drain(i)
            if is_met:
                self.drain(self.k)
            # Measure prices from the pool's, and undo any rounding that gave one the wrong sign.
            for i in range(self.k):
                node = &self.nodes[i]
                node.price -= self.nodes[self.k].price
                if node.quota < self.size_max:
                    node.price = min(node.price, 0)
                if node.quota > self.size_min:
                    node.price = max(node.price, 0)
                prices[i] = node.price
            for i in range(self.n_rows):
                labels[i] = <int32_t>self.labels[i]
                lowest[i] = self.priced(self.best_option(i))
        is_trapped = np.array([self.nodes[i].is_trapped for i in range(self.k)])
        return labels.base, prices.base, lowest.base, is_trapped
