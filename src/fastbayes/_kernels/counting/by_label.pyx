# Add dense rows to the statistics of their labels, straight from the user's array.
#
# These are the inner loops of counting/tally.pyx. Nothing is copied, so the arithmetic hides in the
# wait for memory. Columns go in lanes. Means and centred squares are updated a row at a time, by
# the weighted form of Welford's method (West, 1979).
#
# Needs counting/readings.

from libc.stdint cimport int32_t, int64_t

# The dtypes that are read in place.
ctypedef fused unconverted:
    float
    double
    int64_t


cdef struct LabelledRows:
    # Consecutive rows, and the labels [lowest, lowest + n_labels) that the tables cover.
    const int32_t* labels
    const double* weights  # NULL if all are 1
    Py_ssize_t count, n_columns
    Py_ssize_t row_stride, ahead  # in items of X: to the next row, and to the values to prefetch
    Py_ssize_t lowest, n_labels
    Py_ssize_t stride  # from one label's table row to the next


cdef struct MomentTables:
    # Three tables of the same shape. A cell is one label's entry for one column.
    double* weight
    double* mean
    double* squares  # Σ w (x - mean)²


cdef inline Vec add_count(
    double* sums, Vec x, Vec weight, Reading reading, Vec threshold
) noexcept nogil:
    """Add weight · x, as `reading` interprets x, to a vector of sums.

    Returns a probe that is 0 in each lane, unless x is not finite or is a negative count.
    """
    cdef Vec value = read_as(x, reading, threshold)
    store(sums, mul_add(weight, value, load(sums)))
    return x - (value if reading == COUNTS else x)


cdef inline bint count_rows(
    const unconverted* x, LabelledRows rows, double* table, Reading reading, Vec threshold
) noexcept nogil:
    """Add each row of a covered label to that label's sums. Returns whether all were valid."""
    cdef Py_ssize_t i, j, slot, whole = rows.n_columns // LANES * LANES
    cdef int rest = rows.n_columns % LANES
    cdef Vec weight, row_probe, probe = splat(0)
    cdef double* sums
    for i in range(rows.count):
        slot = rows.labels[i] - rows.lowest
        if <size_t>slot < <size_t>rows.n_labels:
            sums = table + slot * rows.stride
            row_probe = splat(0)
            weight = splat(rows.weights[i] if rows.weights else 1)
            for j in strided(0, whole, LANES):
                prefetch(x + j + rows.ahead)
                row_probe = row_probe + add_count(sums + j, load(x + j), weight, reading, threshold)
            if rest:
                prefetch(x + whole + rows.ahead)
                row_probe = row_probe + add_count(
                    sums + whole, load_first(x + whole, rest), weight, reading, threshold
                )
            probe = probe + row_probe
        x += rows.row_stride
    return not any_lane(differs(probe, splat(0)))


cdef bint add_row_counts(
    const unconverted* x, LabelledRows rows, double* table, Reading reading, Vec threshold
) noexcept nogil:
    """Call `count_rows`, of which COUNTS gets its own compiled copy."""
    if reading == COUNTS:
        return count_rows(x, rows, table, COUNTS, threshold)
    return count_rows(x, rows, table, reading, threshold)


cdef inline void absorb(
    MomentTables cells, Py_ssize_t cell, Vec x, Vec share, Vec gain
) noexcept nogil:
    """Update a vector of means and centred squares with the values x, of weight w.

    With `before` the weight so far, share = w / (before + w) and gain = before · share. A constant
    column stays exactly constant.
    """
    cdef Vec mean = load(cells.mean + cell)
    cdef Vec delta = x - mean
    store(cells.mean + cell, mul_add(delta, share, mean))
    store(cells.squares + cell, mul_add(delta * gain, delta, load(cells.squares + cell)))


cdef inline void absorb_one(
    MomentTables cells, Py_ssize_t cell, double x, double weight
) noexcept nogil:
    """Update the weight, the mean and the centred squares of one cell with a value x."""
    if weight <= 0:
        return
    cdef double before = cells.weight[cell], delta = x - cells.mean[cell]
    cdef double step = delta * (weight / (before + weight))
    cells.weight[cell] = before + weight
    cells.mean[cell] += step
    cells.squares[cell] += before * step * delta


cdef void absorb_complete_rows(
    const unconverted* x, LabelledRows rows, MomentTables cells, double* totals
) noexcept nogil:
    """Update the means and the centred squares with rows in which no value is missing.

    The cells of a label share one weight, in `totals`, and so need one division. A value that is
    not finite spoils its cell's mean even at a weight of 0, which is how the caller detects it.
    """
    cdef Py_ssize_t i, j, slot, cell, whole = rows.n_columns // LANES * LANES
    cdef int rest = rows.n_columns % LANES
    cdef double weight, before
    cdef Vec share, gain
    for i in range(rows.count):
        slot = rows.labels[i] - rows.lowest
        if <size_t>slot < <size_t>rows.n_labels:
            weight = rows.weights[i] if rows.weights else 1
            before = totals[slot]
            totals[slot] = before + weight
            cell = slot * rows.stride
            share = splat(weight / (before + weight) if weight > 0 else 0)
            gain = splat(before) * share
            for j in strided(0, whole, LANES):
                prefetch(x + j + rows.ahead)
                absorb(cells, cell + j, load(x + j), share, gain)
            if rest:
                prefetch(x + whole + rows.ahead)
                absorb(cells, cell + whole, load_first(x + whole, rest), share, gain)
        x += rows.row_stride


cdef void absorb_incomplete_rows(
    const real* strip, LabelledRows rows, MomentTables cells
) noexcept nogil:
    """Update all three tables with a strip of rows, leaving out the missing values."""
    cdef Py_ssize_t i, j, slot, cell
    cdef double weight
    cdef Vec x, before, share
    for i in range(rows.count):
        slot = rows.labels[i] - rows.lowest
        weight = rows.weights[i] if rows.weights else 1
        for j in strided(0, rows.n_columns if 0 <= slot < rows.n_labels and weight else 0, LANES):
            cell = slot * rows.stride + j
            x = load(strip + i * rows.row_stride + j)
            before = load(cells.weight + cell)
            store(cells.weight + cell, before + select(is_nan(x), splat(0), splat(weight)))
            x = select(is_nan(x), load(cells.mean + cell), x)  # a value at the mean changes nothing
            share = splat(weight) / (before + splat(weight))
            absorb(cells, cell, x, share, before * share)
