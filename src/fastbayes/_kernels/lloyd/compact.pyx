# The nearest centre of each row, from a 16-bit copy of the rows.
#
# With few centres, a pass is limited by the speed of memory. So the rows are kept as tiles of
# 16-bit codes, and the caller reads only those rows whose labels the codes leave in doubt.
#
# A point is put in a Frame's coordinates, scaled to the length CODE_LENGTH, and rounded. Its true
# length is kept beside it. Each 32-bit word has the codes of two columns.
#
# Needs rounded/rounded_seeding, rounded/rounding, rows/matrix, rows/memory, searches/ranking.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint32_t, uint64_t

import numpy as np

cdef enum:
    # Just under 2¹⁵, so that a code fits in 16 bits, and a dot product of two points in 32.
    CODE_LENGTH = 32000


cdef void round_tile(Frame frame, real* tile, uint32_t* words, real* lengths) noexcept nogil:
    """Write a tile's codes into `words`, and its rows' lengths in the frame into `lengths`.

    `tile` is overwritten, and must have room for one more column. A row that is too far from the
    origin gets an infinite length.
    """
    cdef Vec x, squares, length, stretch = splat(frame.stretch)
    cdef Py_ssize_t i, j, d = frame.d
    cdef uint32_t pair[2][LANES]
    cdef int side
    clear(tile + d * ROWS, ROWS)
    for i in strided(0, ROWS, LANES):
        squares = splat(SHORTEST * SHORTEST)
        for j in range(d):
            x = (load(tile + j * ROWS + i) - splat(frame.origin.data[j])) * stretch
            squares = mul_add(x, x, squares)
            store(tile + j * ROWS + i, x)
        length = square_root(squares)
        store(lengths + i, select(less(length, splat(LONGEST)), length, splat(INFINITE)))
        x = splat(CODE_LENGTH) / length
        for j in strided(0, d, 2):
            for side in range(2):
                store_rounded(
                    &pair[side][0], mul_add(load(tile + (j + side) * ROWS + i), x, splat(ROUNDER))
                )
            for side in range(LANES):
                words[j // 2 * ROWS + i + side] = pair[0][side] & 0xffff | pair[1][side] << 16


def compact_rows(
    Frame frame not None, values, cnp.ndarray codes not None, cnp.ndarray lengths not None
):
    """Write the rows' codes and lengths, both padded to a multiple of KEPT_MULTIPLE rows.

    Returns the part of each row's error that does not grow with its length (`Frame.read_error`).
    """
    cdef Matrix X = new_matrix(values, frame.d, False)
    cdef Py_ssize_t width = (frame.d + 1) // 2, size = round_up(X.n_rows, KEPT_MULTIPLE), first
    cdef uint32_t* words = <uint32_t*>writable_items(codes, cnp.NPY_INT32, size * width)
    cdef real* all_lengths = <real*>writable_items(lengths, REAL_TYPE, size)
    cdef Buffer tile = new_buffer((frame.d + 1) * ROWS)
    with nogil:
        for first in strided(0, X.n_rows, ROWS):
            X.read_tile(first, min(<Py_ssize_t>ROWS, X.n_rows - first), 0, frame.d, tile.data)
            round_tile(frame, tile.data, words + first * width, all_lengths + first)
    return frame.read_error(X)


@cython.final
cdef class CompactCentres:
    """Immutable centres, in tiles of codes as the rows are."""

    cdef readonly bint is_sound  # whether they fit the frame
    cdef Frame frame
    cdef Py_ssize_t k
    cdef Py_ssize_t width  # words per point
    cdef cnp.ndarray codes
    cdef Buffer scales  # 2 ‖c‖ / CODE_LENGTH², which with ‖x‖ turns a product of codes into 2 x·c
    cdef Buffer negated_norms  # -‖c‖², or -infinity for padding
    cdef Buffer labels  # each centre's index, as a real
    cdef real shortest, longest  # the least and the greatest ‖c‖

    def __init__(self, Frame frame not None, centres):
        cdef Py_ssize_t c, size = round_up(len(centres), KEPT_MULTIPLE)
        self.frame, self.k, self.width = frame, len(centres), (frame.d + 1) // 2
        self.codes, lengths = np.zeros(size * self.width, np.int32), np.zeros(size, dtype)
        compact_rows(frame, centres, self.codes, lengths)
        self.shortest, self.longest = lengths[:self.k].min(), lengths[:self.k].max()
        self.is_sound = self.longest < INFINITE
        self.scales = new_table(lengths * (2.0 / CODE_LENGTH / CODE_LENGTH), (size,))
        self.negated_norms, self.labels = new_table(lengths, (size,)), new_buffer(size)
        cdef real* norms = self.negated_norms.data
        for c in range(size):
            self.labels.data[c] = min(c, self.k - 1)
            norms[c] = -norms[c] * norms[c] if c < self.k else -INFINITE

    def label(
        self, cnp.ndarray codes not None, cnp.ndarray lengths not None, real blur,
        cnp.ndarray labels not None,
    ):
        """Write each row's label, and return the indices of the rows whose label is in doubt.

        `codes`, `lengths` and `blur` are what `compact_rows` wrote and returned.
        """
        cdef Py_ssize_t n = len(labels), size = round_up(n, KEPT_MULTIPLE), first, n_doubtful = 0
        cdef const int32_t* words = <int32_t*>items_of(codes, cnp.NPY_INT32, size * self.width)
        cdef const real* all_lengths = <real*>items_of(lengths, REAL_TYPE, size)
        cdef int32_t* out = <int32_t*>writable_items(labels, cnp.NPY_INT32, n)
        cdef cnp.ndarray doubtful = np.empty(n, np.intp)
        cdef Py_ssize_t* listed = <Py_ssize_t*>cnp.PyArray_DATA(doubtful)
        cdef uint64_t unsure
        cdef Ranking ranking
        cdef Tile rows
        with nogil:
            for first in strided(0, n, ROWS):
                self.rank_tile(&ranking, words + first * self.width, all_lengths + first)
                rows = Tile(NULL, first, min(<Py_ssize_t>ROWS, n - first))
                write_lanes(ranking.label, rows, out)
                unsure = ~self.sure_rows(&ranking, all_lengths + first, blur)
                unsure &= ~<uint64_t>0 >> (64 - rows.count)
                while unsure:
                    listed[n_doubtful] = first + lowest_bit(unsure)
                    n_doubtful += 1
                    unsure &= unsure - 1
        return doubtful[:n_doubtful]

    cdef inline void rank_tile(
        self, Ranking* ranking, const int32_t* tile, const real* lengths
    ) noexcept nogil:
        """Find each row's two highest scores 2 x·c - ‖c‖², and the centre with the highest."""
        cdef Words sums[GROUP * UNROLL]
        cdef Vec scores[GROUP * UNROLL]
        cdef const int32_t* centres
        cdef const int32_t* ahead = tile + max(self.width * ROWS, 1024)
        cdef Py_ssize_t c, j
        cdef int32_t zero = 0
        cdef Words pairs
        cdef int i, u
        start_ranking(ranking)
        for c in strided(0, self.k, GROUP):
            centres = <int32_t*>cnp.PyArray_DATA(self.codes) + c // ROWS * ROWS * self.width
            for i in range(GROUP * UNROLL):
                sums[i] = splat_codes(&zero)
            for j in strided(0, self.width * ROWS, ROWS):
                # Only the first group of centres prefetches later rows.
                for i in strided(0, 0 if c else ROWS, CACHE_LINE // 4):
                    prefetch(ahead + j + i)
                for u in range(UNROLL):
                    pairs = load_words_once(tile + j + u * LANES)
                    for i in range(GROUP):
                        sums[i * UNROLL + u] = dot_pairs(
                            sums[i * UNROLL + u], pairs, splat_codes(centres + j + c % ROWS + i)
                        )
            for i in range(GROUP * UNROLL):
                scores[i] = mul_add(
                    as_reals(sums[i]) * load(lengths + i % UNROLL * LANES),
                    splat(self.scales.data[c + i // UNROLL]),
                    splat(self.negated_norms.data[c + i // UNROLL]),
                )
            rank(ranking, scores, self.labels.data + c, GROUP, UNROLL)

    cdef inline uint64_t sure_rows(
        self, const Ranking* ranking, const real* lengths, real read_error
    ) noexcept nogil:
        """Return a bit for each row whose best score leads by more than twice the possible error.

        A centre that can win is no further from x than the shortest centre is, so it has ‖c‖ <= 2
        ‖x‖ + shortest. Rounding moves each point by at most `share` of its length, and so moves a
        score by a little over 4 share ‖x‖ ‖c‖. The frame's errors in a distance of up to ‖x‖ + ‖c‖
        come on top.
        """
        cdef real share = 0.5 * sqrtf(self.frame.d) / CODE_LENGTH
        cdef real rounding = 2 * self.frame.rounding + (self.frame.d + 24) * EPSILON
        cdef Vec length, centre_length, far, error
        cdef uint64_t sure = 0
        cdef int u
        for u in range(UNROLL):
            length = load(lengths + u * LANES)
            centre_length = mul_add(length, splat(2.2), splat(1.1 * self.shortest))
            centre_length = minimum(centre_length, splat(self.longest))
            far = length + centre_length
            error = far * mul_add(far, splat(rounding), splat(4 * read_error))
            error = mul_add(length * centre_length, splat(4.1 * share), error)
            sure |= lane_bits(less(error + error, ranking.best[u] - ranking.second[u])) << u * LANES
        return sure
