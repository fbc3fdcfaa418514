# Rounds rows and centres to 8-bit codes times a scale, so that integer products can filter a
# search.
#
# A rounded vector is a point too, and integer products give the distance between two such points.
# By the triangle inequality, the true distance differs from that by at most the sum of the two
# points' `error`, which is how far rounding moved them. All of this is in float32, whatever the
# rows' own type, and the margins cover what float32 loses.
#
# Needs rows/matrix, rows/memory.

cimport cython
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

import numpy as np

from fastbayes._kernels import cpu

cdef enum:
    ROW_LEVELS = 127  # the largest magnitude of a code, which is a signed byte
    MOST_COLUMNS = 65536  # for 255 · 127 · d to fit in 32 bits

most_rounded_columns = MOST_COLUMNS

# Whether this processor has an instruction for 8-bit dot products.
cdef bint CAN_FUSE = cpu.fuses_dots({4: "baseline", 8: "avx2", 16: "avx512"}[lanes])
cdef real LONGEST = 1e12  # the longest point in a frame: its square is far from overflow
cdef real SHORTEST = 1e-3  # a floor on lengths and errors: its square is far from underflow


cdef struct Rounded:
    # What is known of a point besides its codes.
    real scale  # the rounded point is scale · codes
    real squares  # the rounded point's squared length
    real error  # at least the distance between the point and the rounded one


cdef struct Placed:
    # What is known of a point once it is in a frame's coordinates.
    real peak  # the largest magnitude of a coordinate
    real margin  # the most that float32 adds to a distance; infinite if it is too far out


cdef inline real float32_margin(real length, real read_error) noexcept nogil:
    """Return the most that float32 adds to a distance from a point of this length.

    A centre is no longer than the row plus their distance. So the row's margin, together with a
    frame's `rounding`, covers the centre's error too.
    """
    return <real>8 * EPSILON * length + read_error if length < LONGEST else INFINITE


@cython.final
cdef class Frame:
    """The coordinates (x - origin) · stretch, in which points are rounded.

    The caller puts the origin amid the rows, and chooses a stretch that gives a typical row a
    length of a few thousand.
    """

    cdef readonly Py_ssize_t d
    cdef readonly real stretch
    cdef Py_ssize_t stride  # a point's reals, padded to whole vectors
    cdef Py_ssize_t width  # a point's codes, padded to whole vectors
    cdef Buffer origin
    cdef real origin_length  # stretch · ‖origin‖
    cdef real cancelling  # the error of a squared distance from products, over ‖x‖² + ‖c‖²
    cdef real rounding  # a distance's relative error, here and in the direct search together
    cdef real growth, shrinkage  # 1 ± rounding

    def __init__(self, origin, real stretch):
        self.d, self.stretch = len(origin), stretch
        if not 0 < self.d <= MOST_COLUMNS:
            raise ValueError(f"Rounded rows have 1 to {MOST_COLUMNS} columns.")
        self.stride, self.width = round_up(self.d, LANES), round_up(self.d, ROWS)
        self.origin = new_table(origin, (self.d,))
        self.origin_length = stretch * sqrtf(np.square(origin, dtype=float).sum())
        self.cancelling = (self.d // LANES + 16) * EPSILON
        self.rounding = (self.d // 3 + 16) * EPSILON
        self.growth, self.shrinkage = 1 + self.rounding, 1 - self.rounding

    def __reduce__(self):
        return Frame, ([self.origin.data[j] for j in range(self.d)], self.stretch)

    cdef real read_error(self, Matrix X) noexcept nogil:
        """Return the error in reading a row as float32 that centring does not shrink."""
        cdef bint is_exact = X.storage >= FLOAT32 and X.factors == NULL
        return SHORTEST + (0 if is_exact else 2 * EPSILON * self.origin_length)

    cdef inline Placed place(self, real* x, real read_error) noexcept nogil:
        """Convert x to these coordinates in place, and return its peak and its margin."""
        cdef Vec value, squares = splat(0), lowest = splat(-SHORTEST), stretch = splat(self.stretch)
        cdef const real* origin = self.origin.data
        cdef Py_ssize_t j
        for j in strided(0, self.stride, LANES):
            value = (load(x + j) - load(origin + j)) * stretch
            squares = mul_add(value, value, squares)
            lowest = minimum(minimum(value, splat(0) - value), lowest)
            store(x + j, value)
        return Placed(-least_lane(lowest), float32_margin(sqrtf(sum_lanes(squares)), read_error))

    cdef inline real place_beside(self, real* x, const real* centre) noexcept nogil:
        """Convert x to these coordinates in place, and return its distance from a centre."""
        cdef Vec value, delta, squares = splat(0), stretch = splat(self.stretch)
        cdef const real* origin = self.origin.data
        cdef Py_ssize_t j
        for j in strided(0, self.stride, LANES):
            value = (load(x + j) - load(origin + j)) * stretch
            delta = value - load(centre + j)
            squares = mul_add(delta, delta, squares)
            store(x + j, value)
        return sqrtf(sum_lanes(squares))

    cdef inline real peak_of(self, const real* x) noexcept nogil:
        """Return the largest magnitude among x's coordinates, or SHORTEST if that is larger."""
        cdef Vec lowest = splat(-SHORTEST)
        cdef Py_ssize_t j
        for j in strided(0, self.stride, LANES):
            lowest = minimum(minimum(load(x + j), splat(0) - load(x + j)), lowest)
        return -least_lane(lowest)

    cdef inline Rounded round(
        self, const real* x, real peak, int levels, int zero, uint8_t* codes
    ) noexcept nogil:
        """Write the codes round(x · levels / peak) + zero, and return their scale and error."""
        cdef real scale = peak / levels
        cdef Vec shifted, whole, lost, squares = splat(0), losses = splat(0)
        cdef Vec inverse = splat(levels / peak), rounder = splat(ROUNDER + zero)
        cdef Py_ssize_t j
        for j in strided(0, self.stride, LANES):
            # Adding ROUNDER rounds to a whole number, which is then in the sum's lowest bits.
            shifted = mul_add(load(x + j), inverse, rounder)
            whole = shifted - rounder
            lost = mul_sub(whole, splat(scale), load(x + j))
            squares = mul_add(whole, whole, squares)
            losses = mul_add(lost, lost, losses)
            store_rounded(codes + j, shifted)
        cdef real error = sqrtf(sum_lanes(losses)) * (1 + self.cancelling)
        return Rounded(scale, sum_lanes(squares) * scale * scale, error)

    cdef inline Rounded round_row(
        self, const real* x, Placed placed, uint8_t* codes
    ) noexcept nogil:
        """Round a row, with the margins that make its scores lower bounds."""
        cdef Rounded row = self.round(x, placed.peak, ROW_LEVELS, ROW_ZERO, codes)
        row.squares *= 1 - self.cancelling
        row.error += placed.margin
        return row


cdef void read_placed(
    Frame frame, Matrix X, Py_ssize_t first, Py_ssize_t count, real* points, Placed* placed,
    real read_error,
) noexcept nogil:
    """Read `count` rows into `points` in the frame's coordinates, and fill in `placed`."""
    cdef Py_ssize_t i
    if not reads_by_row(X):
        X.read_strip(first, count, points)
    for i in range(count):
        if reads_by_row(X):
            X.read_row(first + i, first + i + 1, points + i * frame.stride)
        placed[i] = frame.place(points + i * frame.stride, read_error)


cdef void put_in_lanes(
    const real* codes, Py_ssize_t length, Py_ssize_t n_words, real* target, Py_ssize_t stride
) noexcept nogil:
    """Transpose the codes of LANES points, so that each point has one lane.

    Four codes make a word, which moves as if it were a real. Points start `length` words apart in
    `codes`, and word j of all points goes to target + j · stride.
    """
    cdef Vec square[LANES]
    cdef Py_ssize_t j
    cdef int i
    for j in strided(0, n_words, LANES):
        for i in range(LANES):
            square[i] = load(codes + i * length + j)
        transpose(square)
        for i in range(LANES):
            if j + i < n_words:
                store(target + (j + i) * stride, square[i])


@cython.final
cdef class RoundedCentres:
    """Immutable centres in a frame, as float32 points and as 8-bit codes.

    `fused` asks for the dot-product instruction, where the processor has it. `factors` and `order`
    serve only a rough search: each centre's squared distances are multiplied by its factor, and the
    centres are stored in the given order.
    """

    cdef readonly Frame frame
    cdef readonly Py_ssize_t k
    cdef readonly bint fused
    cdef readonly bint is_sound  # False if a centre is too far out for the frame
    cdef Py_ssize_t padded  # k, in whole vectors. The centres past k are infinitely far.
    cdef bint is_rough  # whether they serve a rough search, for which the points are not kept
    cdef real read_error
    cdef Buffer points  # (k, frame.stride), not rounded
    cdef Buffer codes_by_centre  # (padded, frame.width) bytes
    cdef Buffer panels  # the same codes, with each LANES centres transposed into lanes
    cdef Buffer offsets  # int32: -ROW_ZERO · Σ codes, which cancels the zero of the rows' codes
    cdef Buffer scales  # -2 · scale · factor
    cdef Buffer squares  # the rounded centre's squared length, less a margin, times its factor
    cdef Buffer errors  # how far rounding moved each centre
    cdef Buffer margins  # each centre's `Placed.margin`
    cdef Buffer factors

    def __init__(self, Frame frame not None, centres, bint fused, factors=None, order=None):
        cdef Matrix X = new_matrix(centres, frame.d, False)
        if X.n_rows < 1:
            raise ValueError("There must be at least one centre.")
        self.frame = frame
        self.k = X.n_rows
        self.padded = round_up(X.n_rows, LANES)
        self.fused = fused and CAN_FUSE
        self.read_error = frame.read_error(X)
        self.is_sound = True
        self.is_rough = factors is not None or order is not None
        self.points = new_buffer(frame.stride * (1 if self.is_rough else self.k))
        self.codes_by_centre = new_buffer(self.padded * frame.width // 4)
        self.panels = new_buffer(self.padded * frame.width // 4)
        self.offsets, self.scales = new_buffer(self.padded), new_buffer(self.padded)
        self.squares, self.errors = new_buffer(self.padded), new_buffer(self.padded)
        self.margins = new_buffer(self.k)
        order = np.arange(self.k, dtype=np.int32) if order is None else order
        cdef const int32_t* listed = labels_of(order, self.k, self.k)
        factors = np.ones(self.k) if factors is None else np.asarray(factors)[order]
        self.factors = new_table(factors, (self.k,))
        cdef Py_ssize_t c
        with nogil:
            for c in range(self.padded):
                self.round_centre(X, listed, c)
                if c % LANES == LANES - 1:
                    self.pack(c + 1 - LANES)

    cdef inline uint8_t* codes_of(self, Py_ssize_t c) noexcept nogil:
        """Return a pointer to centre c's codes."""
        return <uint8_t*>self.codes_by_centre.data + c * self.frame.width

    cdef void round_centre(self, Matrix X, const int32_t* listed, Py_ssize_t c) noexcept nogil:
        """Round row listed[c] of X as centre c. Past k, write an infinitely distant centre."""
        cdef real* point = self.points.data
        cdef int levels = ROW_LEVELS if self.fused else PLAIN_CENTRE_LEVELS
        cdef Rounded centre = Rounded(0, INFINITE, 0)
        cdef Placed placed
        memset(self.codes_of(c), 0, self.frame.width)
        if c < self.k:
            point += 0 if self.is_rough else c * self.frame.stride
            X.read_row(listed[c], listed[min(c + 1, self.k - 1)], point)
            placed = self.frame.place(point, 0)
            self.is_sound &= placed.margin < INFINITE
            self.margins.data[c] = placed.margin
            centre = self.frame.round(point, placed.peak, levels, 0, self.codes_of(c))
        else:
            self.factors.data[c] = 1
        self.scales.data[c] = -2 * centre.scale * self.factors.data[c]
        self.squares.data[c] = centre.squares * (1 - self.frame.cancelling) * self.factors.data[c]
        self.errors.data[c] = centre.error

    cdef void pack(self, Py_ssize_t first) noexcept nogil:
        """Transpose the codes of LANES centres into their panel, and compute their offsets."""
        cdef Py_ssize_t j, n_words = self.frame.width // 4
        cdef real* panel = self.panels.data + first * n_words
        cdef int32_t* offsets = <int32_t*>self.offsets.data + first
        cdef uint8_t zeros[4]
        cdef int i
        put_in_lanes(self.codes_by_centre.data + first * n_words, n_words, n_words, panel, LANES)
        memset(zeros, ROW_ZERO, 4)
        memset(offsets, 0, LANES * sizeof(int32_t))
        cdef Words sums = load_words(offsets)
        for j in range(n_words):
            sums = dot_codes(sums, splat_codes(zeros), load_words(panel + j * LANES), self.fused)
        memcpy(offsets, &sums, sizeof(sums))
        for i in range(LANES):
            offsets[i] = -offsets[i]
