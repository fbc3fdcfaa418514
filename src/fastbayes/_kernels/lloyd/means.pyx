# The update step of Lloyd's algorithm: each centre moves to the mean of its rows.
#
# The clusters' sums are not recomputed in every iteration. A pass adds up only the rows that
# changed cluster, and those changes are added to running totals. Two tables hold either:
#
#     sums     Σ w x for each cluster, with shape (k, d rounded up to a multiple of LINE)
#     flows    a Flow for each cluster, which Python sees as shape (k, N_FLOWS)
#
# Needs rows/memory.

cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

cdef enum:
    LINE = 8  # rows of `sums` are padded to a multiple of this: the doubles in the widest vector
    # Subtracting the rows that leave a cluster leaves their rounding errors behind. To bound those,
    # the sums are recomputed once the weight that has left is this many times what remains.
    MOST_TURNOVER = 256
    # The same limit for the mass (see Flow), which catches the departure of one huge row. Both are
    # heuristics, which trade lost digits against extra passes.
    MOST_MASS_TURNOVER = 16384

at_compile_time(LINE * sizeof(double) % (LANES * sizeof(real)) == 0)  # so they are whole vectors


cdef struct Flow:
    # What has joined and left one cluster. Index 0 is what joined, and index 1 is what left.
    double weight[2]  # Σ w
    double n_rows  # the rows that joined, less those that left
    double mass[2]  # Σ w ‖x‖₁


N_FLOWS = sizeof(Flow) // sizeof(double)


cdef inline Flow* flows_of(cnp.ndarray flows, Py_ssize_t k) except NULL:
    """Return the data of a writable table of k Flows, after checking it."""
    return <Flow*>table_of(flows, k * (sizeof(Flow) // sizeof(double)))


cdef inline void note_move(
    Flow* flow, bint has_left, double weight, double n_rows, double mass
) noexcept nogil:
    """Record in a cluster's Flow that some rows joined it, or left it if `has_left`."""
    flow.weight[has_left] += weight
    flow.n_rows += -n_rows if has_left else n_rows
    flow.mass[has_left] += mass


cdef inline uint64_t moved_bits(
    const int32_t* labels, const int32_t* before, Py_ssize_t count
) noexcept nogil:
    """Return a bit for each of the first min(count, 64) rows whose label has changed."""
    cdef Py_ssize_t i
    cdef uint64_t moved = 0
    if count >= 64:
        for i in strided(0, 64, LANES):
            moved |= lane_bits(differs(load(labels + i), load(before + i))) << i
    else:
        for i in range(count):
            moved |= <uint64_t>(labels[i] != before[i]) << i
    return moved


cdef inline Py_ssize_t next_moved(
    const int32_t* labels, const int32_t* before, Py_ssize_t row, Py_ssize_t n_rows
) noexcept nogil:
    """Return the first row from `row` on whose label has changed, or `n_rows` if none has."""
    cdef uint64_t moved
    if row < n_rows and labels[row] != before[row]:
        return row
    while row + LANES <= n_rows:
        moved = lane_bits(differs(load(labels + row), load(before + row)))
        if moved:
            return row + lowest_bit(moved)
        row += LANES
    while row < n_rows and labels[row] == before[row]:
        row += 1
    return row


cdef bint absorb_moves(
    double* sums, Flow* flows, const double* more_sums, const Flow* more_flows,
    Py_ssize_t k, Py_ssize_t stride,
) noexcept nogil:
    """Add one pass's changes to the totals, and return whether those are still accurate.

    A cluster that has become empty is reset to exact zeros.
    """
    cdef Py_ssize_t c, j
    cdef bint is_sound = True
    cdef Flow* flow
    cdef const Flow* more
    for c in range(k):
        flow, more = flows + c, more_flows + c
        note_move(flow, False, more.weight[0], more.n_rows, more.mass[0])
        note_move(flow, True, more.weight[1], 0, more.mass[1])
        if flow.n_rows == 0:
            memset(flow, 0, sizeof(Flow))
            memset(sums + c * stride, 0, stride * sizeof(double))
            continue
        for j in range(c * stride, (c + 1) * stride):
            sums[j] += more_sums[j]
        is_sound &= flow.weight[1] <= MOST_TURNOVER * (flow.weight[0] - flow.weight[1])
        is_sound &= flow.mass[1] <= MOST_MASS_TURNOVER * (flow.mass[0] - flow.mass[1])
    return is_sound


cdef double write_means(
    const double* sums, const Flow* flows, const real* centres, real* means,
    Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    """Write each cluster's mean, and return Σ ‖mean - centre‖², or NaN if a mean is not finite.

    A cluster with no weight keeps its centre. `centres` and `means` are (k, d), with no padding.
    """
    cdef Py_ssize_t c, j
    cdef double weight, delta
    cdef double shifts[LINE]
    cdef real probes[LINE]  # sums of mean · 0, which are NaN if a mean is not finite
    cdef const double* cluster_sum
    cdef int i
    for i in range(LINE):
        shifts[i] = probes[i] = 0
    for c in range(k):
        weight = flows[c].weight[0] - flows[c].weight[1]
        cluster_sum = sums + c * round_up(d, LINE)
        if flows[c].n_rows > 0 and weight > 0:
            for j in range(d):
                means[j] = <real>(cluster_sum[j] / weight)
        else:
            memcpy(means, centres, d * sizeof(real))
        for j in strided(0, d, LINE):
            for i in range(min(<Py_ssize_t>LINE, d - j)):
                delta = <double>means[j + i] - centres[j + i]
                shifts[i] += delta * delta
                probes[i] += means[j + i] * 0
        means, centres = means + d, centres + d
    delta = 0
    for i in range(LINE):
        delta += shifts[i] + probes[i]
    return delta


def add_moves(
    cnp.ndarray sums not None, cnp.ndarray flows not None,
    cnp.ndarray more_sums not None, cnp.ndarray more_flows not None,
):
    """Add one pass's changes to the totals `sums` and `flows`, in place.

    Returns True if the totals are still accurate, and False if they must be recomputed.
    """
    cdef Py_ssize_t k = len(sums), stride = np.shape(sums)[1]
    return absorb_moves(
        table_of(sums, k * stride), flows_of(flows, k),
        table_of(more_sums, k * stride), flows_of(more_flows, k), k, stride,
    )


def cluster_means(cnp.ndarray sums not None, cnp.ndarray flows not None, centres):
    """Return the next centres, of shape (k, d), and the sum of their squared shifts.

    A cluster with no weight keeps its centre. The shift is NaN if a mean is not finite.
    """
    cdef cnp.ndarray before = np.ascontiguousarray(centres, dtype), means = np.empty_like(before)
    cdef Py_ssize_t k, d
    k, d = centres.shape
    cdef const double* table = table_of(sums, k * round_up(d, LINE))
    cdef const Flow* flow = flows_of(flows, k)
    cdef double shift
    with nogil:
        shift = write_means(
            table, flow, <real*>cnp.PyArray_DATA(before), <real*>cnp.PyArray_DATA(means), k, d
        )
    return means, shift


def cluster_errors(
    cnp.ndarray errors not None, cnp.ndarray weights, cnp.ndarray labels not None, Py_ssize_t k
):
    """Return a (2, k) array: each cluster's Σ weight · error, and its Σ weight."""
    cdef Py_ssize_t row, n = len(errors)
    cdef const int32_t* codes = labels_of(labels, n, k)
    cdef const double* row_errors = weights_of(errors, n)
    cdef const double* row_weights = weights_of(weights, n)
    cdef cnp.ndarray found = np.zeros((2, k))
    cdef double* totals = <double*>cnp.PyArray_DATA(found)
    cdef double weight
    with nogil:
        for row in range(n):
            weight = row_weights[row] if row_weights else 1
            totals[codes[row]] += weight * row_errors[row]
            totals[k + codes[row]] += weight
    return found
