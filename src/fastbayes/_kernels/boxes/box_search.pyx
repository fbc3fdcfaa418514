# The assignment step of Lloyd's algorithm on a tree of boxes: the filtering algorithm of Kanungo
# and others (2002).
#
# Going down the tree, each box keeps only the candidate centres that may be nearest somewhere in
# it. A box that keeps a single centre is "owned" by it, and is not opened if it had the same owner
# in the last pass. So the work follows the borders between clusters.
#
# Labels are stored as reals, so that they can be compared and selected in lanes.
#
# Needs boxes/box_tree, boxes/curve, lloyd/means, rows/memory, scoring/scorer, searches/nearest.

cimport cython
cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint64_t

import numpy as np


cdef struct BoxFilter:
    # The result of filtering the candidates for all of one node's children.
    int32_t* kept  # for each candidate, a bit for each child that keeps it
    uint64_t contested  # a bit for each child that keeps several
    real nearest[FAN]  # the candidate that is nearest to the middle of each child's box


@cython.final
cdef class BoxLabels:
    """The labels of a tree's points, which are kept from one pass to the next.

    It starts from the rows' `labels`, or with every point unlabelled (-1) if that is None.
    """

    cdef BoxTree tree
    cdef Py_ssize_t k
    cdef Buffer labels  # by point
    cdef Buffer owners  # by node and child: the label that all its points have, or -1
    cdef cnp.ndarray lists  # a stack with each level's candidates, and their `kept` bits
    # The rest are valid only during a call to `relabel`.
    cdef Centres centres
    cdef double* sums
    cdef Flow* flows
    cdef Py_ssize_t stride, work

    def __init__(self, BoxTree tree not None, Py_ssize_t k, cnp.ndarray labels):
        cdef const int32_t* given = <const int32_t*>items_of(labels, cnp.NPY_INT32, tree.n_rows)
        cdef Py_ssize_t i
        cdef int32_t label
        if not 0 < k < 2**24:
            raise ValueError("The number of centres is out of range.")
        self.tree = tree
        self.k = k
        self.lists = np.empty((2 * tree.top + 3) * (k + 1), np.int32)
        self.labels, self.owners = new_buffer(tree.n_leaves * FAN), new_buffer(tree.n_nodes * FAN)
        with nogil:
            for i in range(tree.n_leaves * FAN):
                label = given[tree.rows[tree.starts[min(i, tree.n_points - 1)]]] if given else -1
                self.labels.data[i] = label if 0 <= label < k else -1
            for i in range(tree.n_nodes * FAN):
                self.owners.data[i] = -1

    def write(self, cnp.ndarray out not None):
        """Write the label of each of the tree's rows into `out`."""
        cdef BoxTree tree = self.tree
        check_output(out, tree.n_rows)
        cdef int32_t* labels = <int32_t*>items_of(out, cnp.NPY_INT32, tree.n_rows)
        cdef const real* point_labels = self.labels.data
        cdef const Py_ssize_t* rows = tree.rows
        cdef const int32_t* starts = tree.starts
        cdef Py_ssize_t i, point = 0, size = starts[tree.n_points]
        with nogil:
            if size == tree.n_points:  # no rows were merged, so row i is point i
                for i in range(size):
                    labels[rows[i]] = <int32_t>point_labels[i]
            else:
                for i in range(size):
                    point += i == starts[point + 1]
                    labels[rows[i]] = <int32_t>point_labels[point]

    def relabel(
        self, Centres centres not None, cnp.ndarray sums not None, cnp.ndarray flows not None
    ):
        """Relabel the points, and return the work as a number of distances.

        The points that change cluster are added to `sums` and `flows`, which lloyd/means.pyx
        describes.
        """
        if centres.k != self.k or centres.d != self.tree.d:
            raise ValueError("The centres do not match the tree.")
        self.centres, self.work = centres, 0
        self.stride = round_up(centres.d, LINE)
        self.sums, self.flows = table_of(sums, self.k * self.stride), flows_of(flows, self.k)
        cdef int32_t* candidates = <int32_t*>cnp.PyArray_DATA(self.lists)
        cdef Py_ssize_t c
        with nogil:
            for c in range(self.k):
                candidates[c] = c
            self.visit(self.tree.top, 0, candidates, self.k)
        return self.work * FAN

    cdef void visit(
        self, int level, Py_ssize_t node, int32_t* candidates, Py_ssize_t count
    ) noexcept nogil:
        """Label all points under a node, whose nearest centres are among `count` candidates."""
        cdef BoxFilter sieve
        cdef Py_ssize_t d = self.tree.d
        sieve.kept = candidates + count
        # With a constant width, a box stays in registers.
        if d == 1:
            self.filter_node(level, node, candidates, count, &sieve, 1)
        elif d == 2:
            self.filter_node(level, node, candidates, count, &sieve, 2)
        elif d == 3:
            self.filter_node(level, node, candidates, count, &sieve, 3)
        else:
            self.filter_node(level, node, candidates, count, &sieve, d)
        cdef int32_t* survivors = sieve.kept + count
        cdef Py_ssize_t c, n_survivors
        cdef int child
        while level and sieve.contested:
            child = lowest_bit(sieve.contested)
            n_survivors = 0
            sieve.contested &= sieve.contested - 1
            for c in range(count):
                survivors[n_survivors] = candidates[c]
                n_survivors += sieve.kept[c] >> child & 1
            self.visit(level - 1, node * FAN + child, survivors, n_survivors)

    cdef inline void filter_node(
        self, int level, Py_ssize_t node, const int32_t* candidates, Py_ssize_t count,
        BoxFilter* sieve, Py_ssize_t d,
    ) noexcept nogil:
        """Filter the candidates for a node's children, and label the children that keep only one.

        At level 0, the contested children are leaves, and they are searched too.
        """
        cdef uint64_t children = self.tree.children_of(level, node), claimed = 0
        cdef real* owners = self.owners.data + (self.tree.first_node[level] + node) * FAN
        cdef Py_ssize_t i
        filter_candidates(self.centres, self.tree.box_at(level, node), candidates, count, sieve, d)
        # Filtering a candidate is counted as five distances for each child.
        self.work += 5 * count
        sieve.contested &= children
        for i in strided(0, FAN, LANES):
            claimed |= lane_bits(differs(load(&sieve.nearest[i]), load(owners + i))) << i
        claimed &= children & ~sieve.contested
        while claimed:
            i = lowest_bit(claimed)
            claimed &= claimed - 1
            self.claim(level, node * FAN + i, sieve.nearest[i])
        for i in range(FAN):
            owners[i] = -1 if sieve.contested >> i & 1 else sieve.nearest[i]
        if level == 0:
            self.search_leaves(node * FAN, candidates, count, sieve, d)

    cdef inline void search_leaves(
        self, Py_ssize_t first, const int32_t* candidates, Py_ssize_t count, const BoxFilter* sieve,
        Py_ssize_t d,
    ) noexcept nogil:
        """Label a node's contested leaves point by point. `first` is the node's first leaf."""
        cdef real best[FAN * FAN]
        cdef real labels[FAN * FAN]
        cdef const real* leaves = self.tree.points.data + first * d * FAN
        cdef const real* centre
        cdef Py_ssize_t c, i, at, work = 0
        cdef uint64_t left
        cdef Vec score, label
        for i in strided(0, FAN * FAN, LANES):
            store(&best[i], splat(-INFINITE))
            store(&labels[i], splat(0))
        for c in range(count):
            centre = self.centres.centres.data + candidates[c] * d
            label = splat(candidates[c])
            left = sieve.kept[c] & sieve.contested
            while left:
                at = lowest_bit(left) * FAN
                left &= left - 1
                work += 1
                for i in strided(0, FAN, LANES):
                    score = score_of(leaves + at * d + i, centre, d)
                    store(
                        &labels[at + i],
                        select(less(load(&best[at + i]), score), label, load(&labels[at + i])),
                    )
                    store(&best[at + i], maximum(score, load(&best[at + i])))
        self.work += work
        left = sieve.contested
        while left:
            at = lowest_bit(left)
            left &= left - 1
            self.relabel_leaf(first + at, &labels[at * FAN], d)

    cdef void claim(self, int level, Py_ssize_t child, real label) noexcept nogil:
        """Give one label to all points under a child of a node at that level."""
        cdef real labels[FAN]
        cdef Py_ssize_t i
        self.owners.data[self.tree.first_node[level] * FAN + child] = label
        if level == 0:
            for i in range(FAN):
                labels[i] = label
            if not self.move_leaf(child, label):
                self.relabel_leaf(child, labels, self.tree.d)
            return
        for i in range(child * FAN, min((child + 1) * FAN, self.tree.n_children[level - 1])):
            if self.owners.data[self.tree.first_node[level - 1] * FAN + i] != label:
                self.claim(level - 1, i, label)

    cdef inline bint move_leaf(self, Py_ssize_t leaf, real label) noexcept nogil:
        """Move a whole leaf to another cluster as if it were one point, and return True.

        It does nothing and returns False if the points' labels differ, or are `label` already.
        """
        cdef real* before = self.labels.data + leaf * FAN
        cdef double weights[FAN]
        cdef const real* values
        cdef double moments[BOXED_WIDTH]
        cdef double terms[FAN]
        cdef Py_ssize_t i, j
        if before[0] == label or least_of(before, 1) != -least_of(before, -1):
            return False
        for i in range(FAN):
            weights[i] = self.tree.weight_of(leaf * FAN + i)
        for j in range(self.tree.d):
            values = self.tree.points.data + (leaf * self.tree.d + j) * FAN
            for i in range(FAN):
                terms[i] = weights[i] * values[i]
            moments[j] = sum_of_fan(terms)
        for i in range(FAN):
            terms[i] = self.tree.count_of(leaf * FAN + i)
        self.move(before[0], label, moments, sum_of_fan(weights), sum_of_fan(terms), self.tree.d)
        for i in range(FAN):
            before[i] = label
        return True

    cdef inline void relabel_leaf(
        self, Py_ssize_t leaf, const real* labels, Py_ssize_t d
    ) noexcept nogil:
        """Give a leaf's points their new labels, and record the move of each that changes."""
        cdef real* before = self.labels.data + leaf * FAN
        cdef const real* points = self.tree.points.data + leaf * d * FAN
        cdef double moments[BOXED_WIDTH]
        cdef Py_ssize_t i, j
        cdef uint64_t moved = 0
        cdef double weight
        for i in strided(0, FAN, LANES):
            moved |= lane_bits(differs(load(labels + i), load(before + i))) << i
        while moved:
            i = lowest_bit(moved)
            moved &= moved - 1
            weight = self.tree.weight_of(leaf * FAN + i)
            for j in range(d):
                moments[j] = weight * points[j * FAN + i]
            self.move(before[i], labels[i], moments, weight, self.tree.count_of(leaf * FAN + i), d)
            before[i] = labels[i]

    cdef inline void move(
        self, real before, real after, const double* moments, double weight, double count,
        Py_ssize_t d,
    ) noexcept nogil:
        """Record that some points left cluster `before`, unless that is -1, and joined `after`.

        `moments` is their Σ weight · x, and `count` is their number of rows.
        """
        cdef Py_ssize_t side, cluster, j
        cdef double mass = 0
        for j in range(d):
            mass += fabs(moments[j])
        for side in range(2 if before >= 0 else 1):
            cluster = <Py_ssize_t>(before if side else after)
            note_move(self.flows + cluster, side, weight, count, mass)
            for j in range(d):
                self.sums[cluster * self.stride + j] += (1 - 2 * side) * moments[j]


cdef inline double sum_of_fan(const double* terms) noexcept nogil:
    """Return the sum of FAN values, added pairwise in a fixed order."""
    cdef double fourths[4]
    cdef int i
    for i in range(4):
        fourths[i] = (terms[i] + terms[i + 4]) + (terms[i + 8] + terms[i + 12])
    return (fourths[0] + fourths[2]) + (fourths[1] + fourths[3])


cdef inline void filter_candidates(
    Centres centres, const real* boxes, const int32_t* candidates, Py_ssize_t count,
    BoxFilter* sieve, Py_ssize_t d,
) noexcept nogil:
    """Find the candidates that each of a node's children keeps, and fill in `sieve`.

    Let z be the candidate nearest to a box's middle. Another candidate is dropped if it is further
    than z even from the corner that favours it most, by more than any point's sums can round.
    """
    cdef Vec low[BOXED_WIDTH]
    cdef Vec high[BOXED_WIDTH]
    cdef Vec z[BOXED_WIDTH]
    cdef Vec delta, squares, least, label, margin, corner, to_z, value
    cdef const real* centre
    cdef Py_ssize_t i, c, j
    cdef uint64_t kept, kept_before = 0
    cdef Mask is_nearer
    sieve.contested = 0
    for i in strided(0, FAN, LANES):
        # Find z for a vector of boxes.
        least, label = splat(INFINITE), splat(candidates[0])
        for j in range(d):
            low[j], high[j] = load(boxes + j * FAN + i), load(boxes + (d + j) * FAN + i)
            z[j] = splat(centres.centres.data[candidates[0] * d + j])
        for c in range(count):
            centre = centres.centres.data + candidates[c] * d
            squares = splat(0)
            for j in range(d):
                delta = mul_sub(low[j] + high[j], splat(0.5), splat(centre[j]))
                squares = mul_add(delta, delta, squares)
            is_nearer = less(squares, least)
            least = minimum(squares, least)
            label = select(is_nearer, splat(candidates[c]), label)
            for j in range(d):
                z[j] = select(is_nearer, splat(centre[j]), z[j])
        store(&sieve.nearest[i], label)
        # The margin for rounding grows with the squared distance from z to its furthest corner.
        margin = splat(0)
        for j in range(d):
            delta = maximum(high[j] - z[j], z[j] - low[j])
            margin = mul_add(delta, delta, margin)
        margin = mul_add(margin, splat(4 * centres.rounding), splat(SMALLEST_ROOT * SMALLEST_ROOT))
        for c in range(count):
            centre = centres.centres.data + candidates[c] * d
            squares = splat(0)
            to_z = margin
            for j in range(d):
                value = splat(centre[j])
                corner = select(less(z[j], value), high[j], low[j])
                squares = mul_add(corner - value, corner - value, squares)
                to_z = mul_add(corner - z[j], corner - z[j], to_z)
            kept = (lane_bits(less(to_z, squares)) ^ ((1 << LANES) - 1)) << i
            sieve.kept[c] = kept | (sieve.kept[c] if i else 0)
            sieve.contested |= kept_before & kept
            kept_before |= kept
