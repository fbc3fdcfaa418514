# Copy a rectangle of any stored type and strides into contiguous lines of reals.
#
# A line is a row or a column of the source, whichever the caller wants to be contiguous. If its
# items are not adjacent in the source, squares of LANES × LANES values are transposed in registers.
#
# Each copy returns a probe, which is a vector that summarises what was read. Some lane is NaN if a
# value was not finite, and some lane has its sign bit set if a value had. So values are validated
# without a pass of their own.
#
# Needs rows/memory.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

ctypedef fused stored:
    float
    double
    half
    int64_t
    int32_t
    int8_t
    uint8_t


cdef struct Rectangle:
    # The shape of the source. Strides and `ahead` are in items, not bytes.
    Py_ssize_t n_lines, n_items
    Py_ssize_t line_stride, item_stride
    Py_ssize_t ahead  # the offset of the rectangle that will be read next, for prefetching


cdef inline Vec probed(Vec probe, Vec values) noexcept nogil:
    """Return the probe, updated with `values`.

    0 · x is NaN if x is not finite, and otherwise has the sign of x. A bitwise OR keeps both facts.
    """
    return either_bits(probe, values * splat(0))


cdef inline Vec copy_lines(
    const stored* source, Rectangle shape, real* target, Py_ssize_t stride
) noexcept nogil:
    """Copy lines whose items are adjacent in the source, and return the probe."""
    cdef Vec values, probe = splat(0)
    cdef Py_ssize_t _, item, whole = shape.n_items // LANES * LANES
    for _ in range(shape.n_lines):
        for item in strided(0, whole, LANES):
            prefetch(source + item + shape.ahead)
            values = load(source + item)
            probe = probed(probe, values)
            store(target + item, values)
        if whole < shape.n_items:
            prefetch(source + whole + shape.ahead)
            values = load_first(source + whole, shape.n_items - whole)
            probe = probed(probe, values)
            store(target + whole, values)
        source += shape.line_stride
        target += stride
    return probe


cdef inline Vec copy_column(const real* source, real* tile) noexcept nogil:
    """Copy ROWS adjacent values into a tile of one column, and return the probe."""
    cdef Vec probe = splat(0)
    cdef Py_ssize_t i
    for i in strided(0, ROWS, LANES):
        prefetch(source + i + 512)
        probe = probed(probe, load(source + i))
        store(tile + i, load(source + i))
    return probe


cdef inline Vec transpose_square(
    const stored* source, Rectangle shape, int n_lines, int max_lines, real* target,
    Py_ssize_t stride, Vec probe,
) noexcept nogil:
    """Copy LANES items of up to LANES adjacent lines, and return the updated probe.

    `max_lines` is a constant bound on `n_lines`, which lets the compiler drop unused shuffles.
    """
    cdef Vec square[LANES]
    cdef int i
    for i in range(LANES):
        prefetch(source + shape.ahead)
        square[i] = load(source) if n_lines == LANES else load_first(source, n_lines)
        source += shape.item_stride
    transpose(square)
    for i in range(max_lines):
        if i < n_lines:
            probe = probed(probe, square[i])
            store(target + i * stride, square[i])
    return probe


cdef inline Vec transpose_lines(
    const stored* source, Rectangle shape, real* target, Py_ssize_t stride, Vec probe
) noexcept nogil:
    """Copy LANES items of every line, where `line_stride` is 1. Returns the updated probe."""
    cdef Py_ssize_t line, whole = shape.n_lines // LANES * LANES
    cdef int rest = shape.n_lines % LANES
    for line in strided(0, whole, LANES):
        probe = transpose_square(
            source + line, shape, LANES, LANES, target + line * stride, stride, probe
        )
    source += whole
    target += whole * stride
    if rest > LANES // 4:
        probe = transpose_square(source, shape, rest, LANES, target, stride, probe)
    elif rest:
        probe = transpose_square(source, shape, rest, LANES // 4, target, stride, probe)
    return probe


cdef inline Vec deal_tile(const stored* source, int width, real* tile) noexcept nogil:
    """Transpose ROWS adjacent rows of up to 4 columns into a tile, and return the probe.

    `width` must be a constant, so that the compiler can turn the loops into shuffles.
    """
    cdef real columns[4 * ROWS]  # being local, it cannot overlap the source
    cdef Vec probe = splat(0)
    cdef int i, j
    for i in range(ROWS):
        for j in range(width):
            columns[j * ROWS + i] = load_one(source + i * width + j)
    for i in range(width * UNROLL):
        probe = probed(probe, load(&columns[i * LANES]))
        store(tile + i * LANES, load(&columns[i * LANES]))
    return probe


cdef Vec copy_rectangle(
    const stored* source, Rectangle shape, real* target, Py_ssize_t stride
) noexcept nogil:
    """Copy a rectangle into lines that are `stride` apart, and return the probe.

    Each line is padded with zeros to whole vectors.
    """
    if shape.item_stride == 1:
        return copy_lines(source, shape, target, stride)

    cdef Vec probe = splat(0)
    cdef Py_ssize_t line, item, done = 0
    if shape.n_items == stride == ROWS and shape.line_stride == 1:
        if shape.n_lines == shape.item_stride == 2:
            return deal_tile(source, 2, target)
        if shape.n_lines == shape.item_stride == 3:
            return deal_tile(source, 3, target)
        if shape.n_lines == shape.item_stride == 4:
            return deal_tile(source, 4, target)
    while shape.line_stride == 1 and done + LANES <= shape.n_items:
        probe = transpose_lines(
            source + done * shape.item_stride, shape, target + done, stride, probe
        )
        done += LANES

    # Whatever could not be transposed is copied one value at a time.
    cdef real value
    for line in range(shape.n_lines if done < shape.n_items else 0):
        store(target + line * stride + round_up(shape.n_items, LANES) - LANES, splat(0))
        for item in range(done, shape.n_items):
            value = load_one(source + line * shape.line_stride + item * shape.item_stride)
            probe = probed(probe, splat(value))
            target[line * stride + item] = value
    return probe


cdef Vec gather_rows(
    const stored* source, const Py_ssize_t* starts, Py_ssize_t d, Py_ssize_t stride, real* tile
) noexcept nogil:
    """Fill a tile with the `d` columns of ROWS scattered rows, and return the probe.

    Row i begins at `source + starts[i]`, and its columns are `stride` apart.
    """
    cdef Vec square[LANES]
    cdef Vec probe = splat(0)
    cdef Py_ssize_t first, j, done = 0
    cdef const stored* row
    cdef int i, width
    if stride == 1 and d > LANES // 4:
        for first in strided(0, ROWS, LANES):
            for j in strided(0, d, LANES):
                width = min(<Py_ssize_t>LANES, d - j)
                for i in range(LANES):
                    row = source + starts[first + i] + j
                    square[i] = load(row) if width == LANES else load_first(row, width)
                transpose(square)
                for i in range(LANES):
                    if i < width:
                        store(tile + (j + i) * ROWS + first, square[i])
        done = d
    for j in range(done, d):
        for i in range(ROWS):
            tile[j * ROWS + i] = load_one(source + starts[i] + j * stride)
    for j in strided(0, d * ROWS, LANES):
        probe = probed(probe, load(tile + j))
    return probe


cdef void scale_tile(
    real* tile, Py_ssize_t width, const double* factors, Py_ssize_t count
) noexcept nogil:
    """Multiply each of the tile's `count` rows by its factor."""
    cdef real lanes[ROWS]
    cdef Py_ssize_t i, j
    for i in range(ROWS):
        lanes[i] = <real>factors[min(i, count - 1)]
    for j in strided(0, width * ROWS, ROWS):
        for i in strided(0, ROWS, LANES):
            store(tile + j + i, load(tile + j + i) * load(&lanes[i]))
