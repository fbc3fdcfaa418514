# Sorts rows of a few columns along a Hilbert curve, so that any run of them has a tight bounding
# box.
#
# Each row falls in a cell of a grid. Its 64-bit key has the cell's position on the curve above the
# row's own index, and a radix sort orders the keys.
#
# Needs rows/matrix, rows/memory.

cimport numpy as cnp
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

import numpy as np

cdef enum:
    BOXED_WIDTH = 8  # the most columns that a curve or a tree takes; it sizes arrays on the stack
    DIGIT = 11  # the bits that one pass of the radix sort takes
    ROW_BITS = 30  # the lowest bits of a key hold the row's index; with 3 digits, that makes 63


cdef inline void to_hilbert_order(uint32_t* cells, Py_ssize_t d, int bits) noexcept nogil:
    """Change a tile's cell coordinates so that interleaving their bits follows Hilbert's curve.

    The method is that of Skilling (2004): reflect or swap the lower bits according to each higher
    one, and then apply a Gray code.
    """
    cdef uint32_t flips[ROWS]
    cdef uint32_t first[ROWS]
    cdef uint32_t low, is_set, swapped
    cdef Py_ssize_t i, j
    cdef int bit
    for i in range(ROWS):
        first[i] = cells[i]
    for bit in range(bits - 1, 0, -1):
        low = (<uint32_t>1 << bit) - 1
        for i in range(ROWS):
            first[i] ^= low & (0 - (first[i] >> bit & 1))
        for j in strided(ROWS, d * ROWS, ROWS):
            for i in range(ROWS):
                is_set = 0 - (cells[j + i] >> bit & 1)
                swapped = (first[i] ^ cells[j + i]) & low & ~is_set
                first[i] ^= (low & is_set) | swapped
                cells[j + i] ^= swapped
    for i in range(ROWS):
        cells[i] = first[i]
    for i in range(ROWS, d * ROWS):
        cells[i] ^= cells[i - ROWS]
    for i in range(ROWS):
        flips[i] = cells[(d - 1) * ROWS + i] >> 1
    for bit in range(5):
        for i in range(ROWS):
            flips[i] ^= flips[i] >> (1 << bit)
    for j in strided(0, d * ROWS, ROWS):
        for i in range(ROWS):
            cells[j + i] ^= flips[i]


cdef void write_keys(
    Matrix X, const real* corner, double side, int bits, uint64_t* keys
) noexcept nogil:
    """Write each row's key, for a grid of 2^bits cells a side over the cube at `corner`."""
    cdef Py_ssize_t d = X.n_columns, first, count, i, j
    cdef Vec cell, last = splat((1 << bits) - 1), scale = splat(<real>((1 << bits) / side))
    cdef real tile[BOXED_WIDTH * ROWS]
    cdef uint32_t cells[BOXED_WIDTH * ROWS]
    cdef uint64_t places[ROWS]
    cdef uint64_t spread[256]  # a byte, with its bits d apart
    cdef int bit
    for i in range(256):
        spread[i] = 0
        for bit in range(8):
            spread[i] |= <uint64_t>(i >> bit & 1) << bit * d
    for first in strided(0, X.n_rows, ROWS):
        count = min(<Py_ssize_t>ROWS, X.n_rows - first)
        X.read_tile(first, count, 0, d, tile)
        for i in strided(0, d * ROWS, LANES):
            cell = (load(&tile[i]) - splat(corner[i // ROWS])) * scale
            store(<int32_t*>&cells[i], minimum(maximum(cell, splat(0)), last))
        for i in range(ROWS):
            places[i] = cells[i] if d == 1 else 0
        if d > 1:
            to_hilbert_order(cells, d, bits)
            # Interleave the coordinates' bits, a byte at a time.
            for j in range(d):
                for bit in strided(0, bits, 8):
                    for i in range(ROWS):
                        places[i] |= spread[cells[j * ROWS + i] >> bit & 255] << bit * d + d - 1 - j
        for i in range(count):
            keys[first + i] = places[i] << ROW_BITS | first + i


cdef inline void sort_by_digit(
    const uint64_t* keys, Py_ssize_t n, int shift, uint64_t kept, uint64_t* out
) noexcept nogil:
    """Sort keys into `out` by the digit at bit `shift`, with a stable counting sort.

    Only the bits in the mask `kept` are written.
    """
    cdef uint32_t places[1 << DIGIT]
    cdef uint32_t total = 0
    cdef Py_ssize_t i, digit
    memset(places, 0, sizeof(places))
    for i in range(n):
        places[keys[i] >> shift & (1 << DIGIT) - 1] += 1
    for i in range(1 << DIGIT):
        places[i], total = total, total + places[i]
    for i in range(n):
        digit = keys[i] >> shift & (1 << DIGIT) - 1
        out[places[digit]] = keys[i] & kept
        places[digit] += 1


def order_on_curve(values, corner, double side):
    """Return the rows' indices in their order along a curve that fills a cube.

    The cube has its lowest corner at `corner`. A row outside it takes the nearest cell.
    """
    cdef Py_ssize_t d = len(corner)
    cdef Matrix X = new_matrix(values, d, False)
    if d > BOXED_WIDTH or X.n_rows >> ROW_BITS:
        raise ValueError("There are too many columns or rows for a curve.")
    cdef Buffer lowest = new_table(corner, (d,))
    cdef int digit, n_digits = 2 if d == 1 else 3
    arrays = np.empty(X.n_rows, np.int64), np.empty(X.n_rows, np.int64)
    cdef uint64_t* keys = <uint64_t*>cnp.PyArray_DATA(arrays[0])
    cdef uint64_t* spare = <uint64_t*>cnp.PyArray_DATA(arrays[1])
    cdef uint64_t kept
    with nogil:
        write_keys(X, lowest.data, side, n_digits * DIGIT // d, keys)
        for digit in range(n_digits):
            # The last pass keeps only the rows' indices.
            kept = ~<uint64_t>0 if digit + 1 < n_digits else (1 << ROW_BITS) - 1
            sort_by_digit(keys, X.n_rows, ROW_BITS + digit * DIGIT, kept, spare)
            keys, spare = spare, keys
    X.check(0)
    return arrays[n_digits % 2]
