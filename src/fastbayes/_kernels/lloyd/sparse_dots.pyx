# Lloyd's assignment step for sparse rows, from cached dot products.
#
# The caller keeps `dots`: each row's dot product with each cluster's sum, with shape (n_rows, k
# rounded up to a multiple of LINE). When some rows move, the sums change only in those rows'
# columns and clusters. So a small table (`SumChanges`) brings all the products up to date, and
# `label_by_dots` turns them into labels.
#
# Needs lloyd/means, rows/lookup, rows/matrix, rows/memory, searches/nearest.
# Needs searches/sparse_nearest.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint64_t

import numpy as np


@cython.final
cdef class SumChanges:
    """The changes to the clusters' sums when the listed rows go from `previous` to `labels`.

    Both arrays have a label for every row of `values`. A previous label of -1 means none.
    """

    cdef Py_ssize_t d, k, n_changed
    cdef Lines table  # the changes, for only the columns and clusters that have any
    cdef cnp.ndarray slots  # each column's row in `table`; row 0 is zeros, for unchanged columns
    cdef cnp.ndarray changed  # the clusters that changed, in the table's order

    def __init__(
        self, values, cnp.ndarray weights, cnp.ndarray rows not None, cnp.ndarray labels not None,
        cnp.ndarray previous not None, Py_ssize_t k,
    ):
        cdef Matrix X = new_sparse_matrix(values, values.shape[1])
        cdef Py_ssize_t move, i, size, count = len(rows)
        cdef const Py_ssize_t* listed = <const Py_ssize_t*>items_of(rows, cnp.NPY_INTP, count)
        cdef const double* row_weights = weights_of(weights, X.n_rows)
        for move in range(count):
            if not 0 <= listed[move] < X.n_rows:
                raise ValueError("A listed row is out of range.")
        changed, places = np.unique([labels[rows], previous[rows]], return_inverse=True)
        cdef bint has_none = count and changed[0] < 0
        self.changed = changed[has_none:].astype(np.int32)
        self.d, self.k, self.n_changed = X.n_columns, k, len(self.changed)
        labels_of(self.changed, self.n_changed, k)
        # Each listed row's position in `changed`: first all new labels, then all previous ones.
        places = places - has_none
        cdef const Py_ssize_t* positions = <Py_ssize_t*>items_of(places, cnp.NPY_INTP, 2 * count)
        self.slots = np.zeros(self.d, np.int32)
        cdef int32_t* slots = <int32_t*>cnp.PyArray_DATA(self.slots)
        cdef int32_t n_slots = 1
        with nogil:
            for move in range(count):
                for i in range(X.read_entries(listed[move], False)):
                    slots[X.columns[i]] = 1
            # Number the marked columns from 1.
            for i in range(self.d):
                slots[i], n_slots = slots[i] * n_slots, n_slots + slots[i]
        self.table = Lines(None, (max(self.n_changed, 1), n_slots))
        cdef double* cells
        cdef double weight
        with nogil:
            for move in range(2 * count):
                if positions[move] >= 0:
                    weight = row_weights[listed[move % count]] if row_weights else 1
                    weight = weight if move < count else -weight
                    cells = self.table.data + positions[move]
                    size = X.read_entries(listed[move % count], False)
                    for i in range(size):
                        cells[slots[X.columns[i]] * self.table.stride] += weight * X.entries.data[i]
        X.check(0)

    def add_to(self, values, cnp.ndarray dots not None):
        """Add each row's dot products with the changes to its row of `dots`, in place."""
        cdef Matrix X = new_sparse_matrix(values, self.d)
        cdef Py_ssize_t row, i, size, stride = round_up(self.k, LINE)
        cdef double* products = table_of(dots, X.n_rows * stride)
        cdef const int32_t* changed = <const int32_t*>cnp.PyArray_DATA(self.changed)
        cdef Buffer sums = new_buffer(self.n_changed)
        with nogil:
            for row in range(X.n_rows if self.n_changed else 0):
                size = X.read_slotted(row, <const int32_t*>cnp.PyArray_DATA(self.slots))
                clear(sums.data, round_up(self.n_changed, LANES))
                add_table_rows(sums.data, self.table, X.columns, X.entries.data, size, False)
                for i in range(self.n_changed):
                    products[row * stride + changed[i]] += sums.data[i]
        X.check(0)


@cython.final
cdef class SparseFilter:
    """Picks a row's nearest centre by the scores scale · dot - ‖c‖² / 2, where that is safe.

    All arguments have shape (k,). `scales` turns a product with a cluster's sum into one with its
    centre, and `norms` is ‖c‖². Besides the direct search's rounding, a centre's score may be off
    by slope · ‖x‖ + slack.
    """

    cdef Py_ssize_t k
    cdef Buffer scales, norms, slopes, slacks

    def __init__(self, scales, norms, slopes, slacks):
        self.k = len(norms)
        self.scales, self.norms = new_table(scales, (self.k,)), new_table(norms, (self.k,))
        self.slopes, self.slacks = new_table(slopes, (self.k,)), new_table(slacks, (self.k,))
        # The spare lanes score so low that they never count.
        store(self.norms.data + self.k, splat(1 / SMALLEST_ROOT / SMALLEST_ROOT))

    cdef inline Vec bound(
        self, const real* dots, Py_ssize_t c, real length, real rounding, real side
    ) noexcept nogil:
        """Bound the scores of LANES centres from c on: from below for side -1, above for 1."""
        cdef Vec error = load(self.slopes.data + c) * splat(length) + load(self.slacks.data + c)
        cdef Vec rest = load(self.norms.data + c) * splat(side * rounding - 0.5)
        rest = mul_add(error, splat(side), rest)
        return mul_add(load(dots + c), load(self.scales.data + c), rest)

    cdef inline int32_t label(
        self, const real* dots, real length, real rounding, uint8_t* contested
    ) noexcept nogil:
        """Return a row's nearest centre, or -1 if it is too close to call.

        In that case the centres that may be nearest are marked in `contested`.
        """
        cdef Vec floor = splat(-INFINITE)
        cdef Py_ssize_t c, i, label = -1, count = 0
        cdef uint64_t rivals
        for c in strided(0, self.k, LANES):
            floor = maximum(self.bound(dots, c, length, rounding, -1), floor)
        # The nearest centre scores at least the highest lower bound, less a margin for rounding.
        floor = splat(
            -least_lane(splat(0) - floor) - 2 * rounding * length * length
            - SMALLEST_ROOT * SMALLEST_ROOT
        )
        for c in strided(0, self.k, LANES):
            rivals = self.rivals(dots, c, length, rounding, floor)
            # Without branches: count up to two rivals in each vector, and remember the last found.
            count += (rivals != 0) + (rivals & (rivals - 1) != 0)
            label = max(label, (c + lowest_bit(rivals | 1 << LANES) + 1) * (rivals != 0) - 1)
        if count == 1 and label < self.k and -INFINITE < least_lane(floor) < INFINITE:
            return label
        for c in strided(0, self.k, LANES):
            rivals = self.rivals(dots, c, length, rounding, floor)
            for i in range(LANES):
                contested[c + i] |= rivals >> i & 1
        return -1

    cdef inline uint64_t rivals(
        self, const real* dots, Py_ssize_t c, real length, real rounding, Vec floor
    ) noexcept nogil:
        """Return a bit for each of LANES centres from c on whose score may reach `floor`."""
        return lane_bits(less(self.bound(dots, c, length, rounding, 1), floor)) ^ (1 << LANES) - 1


def label_by_dots(
    SparseFilter sieve not None, cnp.ndarray dots not None, cnp.ndarray lengths not None,
    double rounding, cnp.ndarray out not None,
):
    """Write each row's label into `out`, or -1 where it is too close to call.

    `lengths` has each row's ‖x‖, and `rounding` is the direct search's relative error. Returns a
    mask of shape (k,) of the centres that may be nearest to any row that got -1.
    """
    cdef Py_ssize_t row, n = len(lengths), stride = round_up(sieve.k, LINE)
    cdef const double* products = weights_of(dots, n * stride)
    cdef const double* row_lengths = weights_of(lengths, n)
    cdef int32_t* labels = <int32_t*>writable_items(out, cnp.NPY_INT32, n)
    cdef cnp.ndarray contested = np.zeros(round_up(sieve.k, LINE), bool)
    with nogil:
        for row in range(n):
            labels[row] = sieve.label(
                products + row * stride, row_lengths[row], rounding,
                <uint8_t*>cnp.PyArray_DATA(contested),
            )
    return contested[:sieve.k]
