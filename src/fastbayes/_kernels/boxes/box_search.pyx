# Lloyd's pass on a tree of boxes: the filtering algorithm (Kanungo and others, 2002).
#
# A box keeps only the centres that may be nearest somewhere in it. One that keeps a single centre,
# and had that one before, is not opened. So the work follows the borders between clusters.
#
# Needs boxes/box_tree, boxes/curve, lloyd/means, rows/memory, scoring/scorer, searches/nearest.

cimport cython
cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint64_t

import numpy as np


cdef struct Sieve:
    # The centres that a node's children keep: a bit for each child, by candidate.
    int32_t* kept
    uint64_t contested  # the children that keep several
    real nearest[FAN]  # to each child's middle


@cython.final
cdef class BoxLabels:
    """The labels of a tree's points. It starts from its rows' labels, if they have any."""

    cdef BoxTree tree
    cdef Py_ssize_t k
    cdef Buffer labels, owners  # a node's child has an owner if all its points have that label
    cdef cnp.ndarray lists
    # Of the present pass.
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
        self.tree, self.k, self.lists = tree, k, np.empty((2 * tree.top + 3) * (k + 1), np.int32)
        self.labels, self.owners = new_buffer(tree.n_leaves * FAN), new_buffer(tree.n_nodes * FAN)
        with nogil:
            for i in range(tree.n_leaves * FAN):
                label = given[tree.rows[tree.starts[min(i, tree.n_points - 1)]]] if given else -1
                self.labels.data[i] = label if 0 <= label < k else -1
            for i in range(tree.n_nodes * FAN):
                self.owners.data[i] = -1

    def write(self, cnp.ndarray out not None):
        """Give the tree's rows their labels."""
        cdef BoxTree tree = self.tree
        check_output(out, tree.n_rows)
        cdef int32_t* labels = <int32_t*>items_of(out, cnp.NPY_INT32, tree.n_rows)
        cdef const real* own = self.labels.data
        cdef const Py_ssize_t* rows = tree.rows
        cdef const int32_t* starts = tree.starts
        cdef Py_ssize_t i, point = 0, size = starts[tree.n_points]
        with nogil:
            if size == tree.n_points:  # no row then waits to learn its point
                for i in range(size):
                    labels[rows[i]] = <int32_t>own[i]
            else:
                for i in range(size):
                    point += i == starts[point + 1]
                    labels[rows[i]] = <int32_t>own[point]

    def relabel(
        self, Centres centres not None, cnp.ndarray sums not None, cnp.ndarray flows not None
    ):
        """Add the moves to the tables, as `Tally.move_rows` does. Returns the work, in
        distances."""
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
        cdef Sieve sieve
        cdef Py_ssize_t d = self.tree.d
        sieve.kept = candidates + count
        # With a constant width, a box stays in registers.
        if d == 1:
            self.open(level, node, candidates, count, &sieve, 1)
        elif d == 2:
            self.open(level, node, candidates, count, &sieve, 2)
        elif d == 3:
            self.open(level, node, candidates, count, &sieve, 3)
        else:
            self.open(level, node, candidates, count, &sieve, d)
        cdef int32_t* survivors = sieve.kept + count
        cdef Py_ssize_t c, n_survivors
        cdef int child
        while level and sieve.contested:
            child, n_survivors = lowest_bit(sieve.contested), 0
            sieve.contested &= sieve.contested - 1
            for c in range(count):
                survivors[n_survivors] = candidates[c]
                n_survivors += sieve.kept[c] >> child & 1
            self.visit(level - 1, node * FAN + child, survivors, n_survivors)

    cdef inline void open(
        self, int level, Py_ssize_t node, const int32_t* candidates, Py_ssize_t count,
        Sieve* sieve, Py_ssize_t d,
    ) noexcept nogil:
        cdef uint64_t children = self.tree.children_of(level, node), claimed = 0
        cdef real* owners = self.owners.data + (self.tree.first_node[level] + node) * FAN
        cdef Py_ssize_t i
        sift(self.centres, self.tree.box_at(level, node), candidates, count, sieve, d)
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
        self, Py_ssize_t first, const int32_t* candidates, Py_ssize_t count, const Sieve* sieve,
        Py_ssize_t d,
    ) noexcept nogil:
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
            centre, label = self.centres.centres.data + candidates[c] * d, splat(candidates[c])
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
        """Give one label to all points under a child of that level."""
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
        """As one point, if all of its points have the same label."""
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
        cdef Py_ssize_t side, line, j
        cdef double mass = 0
        for j in range(d):
            mass += fabs(moments[j])
        for side in range(2 if before >= 0 else 1):
            line = <Py_ssize_t>(before if side else after)
            note_move(self.flows + line, side, weight, count, mass)
            for j in range(d):
                self.sums[line * self.stride + j] += (1 - 2 * side) * moments[j]


cdef inline double sum_of_fan(const double* terms) noexcept nogil:
    cdef double fourths[4]
    cdef int i
    for i in range(4):
        fourths[i] = (terms[i] + terms[i + 4]) + (terms[i + 8] + terms[i + 12])
    return (fourths[0] + fourths[2]) + (fourths[1] + fourths[3])


cdef inline void sift(
    Centres centres, const real* boxes, const int32_t* candidates, Py_ssize_t count, Sieve* sieve,
    Py_ssize_t d,
) noexcept nogil:
    """Let z be the candidate nearest a box's middle. Another is dropped if it is further than z
    even from the corner that favours it most, by more than any point's sums can round."""
    cdef Vec low[BOXED_WIDTH]
    cdef Vec high[BOXED_WIDTH]
    cdef Vec z[BOXED_WIDTH]
    cdef Vec delta, squares, least, label, margin, corner, own, value
    cdef const real* centre
    cdef Py_ssize_t i, c, j
    cdef uint64_t kept, once = 0
    cdef Mask is_nearer
    sieve.contested = 0
    for i in strided(0, FAN, LANES):
        least, label = splat(INFINITE), splat(candidates[0])
        for j in range(d):
            low[j], high[j] = load(boxes + j * FAN + i), load(boxes + (d + j) * FAN + i)
            z[j] = splat(centres.centres.data[candidates[0] * d + j])
        for c in range(count):
            centre, squares = centres.centres.data + candidates[c] * d, splat(0)
            for j in range(d):
                delta = mul_sub(low[j] + high[j], splat(0.5), splat(centre[j]))
                squares = mul_add(delta, delta, squares)
            is_nearer, least = less(squares, least), minimum(squares, least)
            label = select(is_nearer, splat(candidates[c]), label)
            for j in range(d):
                z[j] = select(is_nearer, splat(centre[j]), z[j])
        store(&sieve.nearest[i], label)
        margin = splat(0)
        for j in range(d):
            delta = maximum(high[j] - z[j], z[j] - low[j])
            margin = mul_add(delta, delta, margin)
        margin = mul_add(margin, splat(4 * centres.rounding), splat(SMALLEST_ROOT * SMALLEST_ROOT))
        for c in range(count):
            centre, squares, own = centres.centres.data + candidates[c] * d, splat(0), margin
            for j in range(d):
                value = splat(centre[j])
                corner = select(less(z[j], value), high[j], low[j])
                squares = mul_add(corner - value, corner - value, squares)
                own = mul_add(corner - z[j], corner - z[j], own)
            kept = (lane_bits(less(own, squares)) ^ ((1 << LANES) - 1)) << i
            sieve.kept[c] = kept | (sieve.kept[c] if i else 0)
            sieve.contested |= once & kept
            once |= kept
