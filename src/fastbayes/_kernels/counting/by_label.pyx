# Add dense rows to their labels' lines, straight from where they lie. Nothing is copied, so the
# arithmetic hides in the wait for memory.
#
# Needs counting/readings.

from libc.stdint cimport int32_t, int64_t

ctypedef fused unconverted:
    float
    double
    int64_t


cdef struct Labelled:
    # Some rows. `row_stride` and `ahead` count their items, and `stride` is that of the tables.
    const int32_t* labels
    const double* weights
    Py_ssize_t count, n_columns, row_stride, ahead, lowest, n_labels, stride


cdef struct Cells:
    double* weight
    double* mean
    double* squares


cdef inline Vec add_count(
    double* sums, Vec x, Vec weight, Reading reading, Vec threshold
) noexcept nogil:
    """Returns 0 in each lane, unless x may be at fault."""
    cdef Vec value = read_as(x, reading, threshold)
    store(sums, mul_add(weight, value, load(sums)))
    return x - (value if reading == COUNTS else x)


cdef inline bint count_rows(
    const unconverted* x, Labelled rows, double* table, Reading reading, Vec threshold
) noexcept nogil:
    cdef Py_ssize_t i, j, line, whole = rows.n_columns // LANES * LANES
    cdef int rest = rows.n_columns % LANES
    cdef Vec weight, row_probe, probe = splat(0)
    cdef double* sums
    for i in range(rows.count):
        line = rows.labels[i] - rows.lowest
        if <size_t>line < <size_t>rows.n_labels:
            sums, row_probe = table + line * rows.stride, splat(0)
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
    const unconverted* x, Labelled rows, double* table, Reading reading, Vec threshold
) noexcept nogil:
    """True if no value is at fault."""
    if reading == COUNTS:
        return count_rows(x, rows, table, COUNTS, threshold)
    return count_rows(x, rows, table, reading, threshold)


cdef inline void absorb(Cells cells, Py_ssize_t cell, Vec x, Vec share, Vec gain) noexcept nogil:
    """West's update, where share = w / (before + w) and gain = before · share.

    A constant column stays exactly constant.
    """
    cdef Vec mean = load(cells.mean + cell)
    cdef Vec delta = x - mean
    store(cells.mean + cell, mul_add(delta, share, mean))
    store(cells.squares + cell, mul_add(delta * gain, delta, load(cells.squares + cell)))


cdef inline void absorb_one(Cells cells, Py_ssize_t cell, double x, double weight) noexcept nogil:
    if weight <= 0:
        return
    cdef double before = cells.weight[cell], delta = x - cells.mean[cell]
    cdef double step = delta * (weight / (before + weight))
    cells.weight[cell] = before + weight
    cells.mean[cell] += step
    cells.squares[cell] += before * step * delta


cdef void absorb_complete_rows(
    const unconverted* x, Labelled rows, Cells cells, double* totals
) noexcept nogil:
    """The cells of a label share one weight, and so one division. A value that is not finite
    spoils its cell's mean, even at a weight of 0."""
    cdef Py_ssize_t i, j, line, cell, whole = rows.n_columns // LANES * LANES
    cdef int rest = rows.n_columns % LANES
    cdef double weight, before
    cdef Vec share, gain
    for i in range(rows.count):
        line = rows.labels[i] - rows.lowest
        if <size_t>line < <size_t>rows.n_labels:
            weight, before = rows.weights[i] if rows.weights else 1, totals[line]
            totals[line], cell = before + weight, line * rows.stride
            share = splat(weight / (before + weight) if weight > 0 else 0)
            gain = splat(before) * share
            for j in strided(0, whole, LANES):
                prefetch(x + j + rows.ahead)
                absorb(cells, cell + j, load(x + j), share, gain)
            if rest:
                prefetch(x + whole + rows.ahead)
                absorb(cells, cell + whole, load_first(x + whole, rest), share, gain)
        x += rows.row_stride


cdef void absorb_incomplete_rows(const real* strip, Labelled rows, Cells cells) noexcept nogil:
    """Of rows that are padded to whole vectors."""
    cdef Py_ssize_t i, j, line, cell
    cdef double weight
    cdef Vec x, before, share
    for i in range(rows.count):
        line, weight = rows.labels[i] - rows.lowest, rows.weights[i] if rows.weights else 1
        for j in strided(0, rows.n_columns if 0 <= line < rows.n_labels and weight else 0, LANES):
            cell, x = line * rows.stride + j, load(strip + i * rows.row_stride + j)
            before = load(cells.weight + cell)
            store(cells.weight + cell, before + select(is_nan(x), splat(0), splat(weight)))
            x = select(is_nan(x), load(cells.mean + cell), x)
            share = splat(weight) / (before + splat(weight))
            absorb(cells, cell, x, share, before * share)
