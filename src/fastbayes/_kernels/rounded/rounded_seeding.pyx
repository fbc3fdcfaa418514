# An 8-bit filter for k-means++: it marks the rows that a candidate centre may be nearer to than
# their nearest centre so far. Only those rows' true distances are then needed.
#
# Seeding takes a pass for each centre and is limited by the speed of memory, so the rows are
# rounded once and kept. The candidates are few, so here the rows are in lanes. For each tile,
# `codes` has words of four columns, and `notes` has ROWS scales, then ROWS squared lengths, and
# then ROWS errors: the fields of Rounded.
#
# Needs rounded/rounding, rows/matrix, rows/memory, rows/tiles, scoring/scorer.

cimport numpy as cnp
from libc.stdint cimport uint8_t, uint64_t

import numpy as np

cdef enum:
    KEPT_MULTIPLE = 64  # arrays of rounded rows are padded to a multiple of this, the largest tile

at_compile_time(KEPT_MULTIPLE % ROWS == 0)  # so they hold whole tiles


def round_rows(
    Frame frame not None, values, cnp.ndarray codes not None, cnp.ndarray notes not None
):
    """Write the rows' `codes` and `notes`, and return how many are not finite or too far out."""
    cdef Matrix X = new_matrix(values, frame.d, False)
    cdef Py_ssize_t size = round_up(X.n_rows, KEPT_MULTIPLE), n_words = (frame.d + 3) // 4
    check_output(codes, size * n_words)
    check_output(notes, size * 3)
    cdef real* words = <real*>items_of(codes, cnp.NPY_INT32, size * n_words)
    cdef real* figures = <real*>items_of(notes, REAL_TYPE, size * 3)
    cdef Buffer points = new_buffer(LANES * frame.stride)
    cdef Buffer staged = new_buffer(LANES * frame.width // 4)
    cdef real read_error = frame.read_error(X)
    cdef Py_ssize_t row, tile, lane, slot, n_unsound = 0
    cdef uint8_t* row_codes
    cdef Rounded rounded
    cdef Placed placed[LANES]
    with nogil:
        clear(staged.data, LANES * frame.width // 4)
        for row in range(size):
            tile = row - row % ROWS
            lane = row % ROWS
            rounded = Rounded(0, INFINITE, 0)  # padding is infinitely far away
            slot = row % LANES
            row_codes = <uint8_t*>staged.data + slot * frame.width
            if slot == 0 and row < X.n_rows:
                read_placed(
                    frame, X, row, min(X.n_rows - row, LANES), points.data, placed, read_error
                )
            if row < X.n_rows:
                n_unsound += not placed[slot].margin < INFINITE
                rounded = frame.round_row(
                    points.data + slot * frame.stride, placed[slot], row_codes
                )
            figures[3 * tile + lane] = rounded.scale
            figures[3 * tile + ROWS + lane] = rounded.squares
            figures[3 * tile + 2 * ROWS + lane] = rounded.error
            if slot == LANES - 1:
                put_in_lanes(
                    staged.data, frame.width // 4, n_words,
                    words + tile * n_words + lane + 1 - LANES, ROWS,
                )
    return n_unsound


def mark_rows(
    RoundedCentres candidates not None, cnp.ndarray codes not None, cnp.ndarray notes not None,
    cnp.ndarray reaches not None, cnp.ndarray weights,
):
    """Mark the rows that each candidate may take, and bound what it may gain.

    `reaches` has each row's distance to its nearest centre so far, in the frame's units. Returns
    (marks, gains). `marks` has a bit for each candidate and row, packed with the lowest bit first
    into shape (k, padded rows / 8). `gains` has the most by which each candidate can lower Σ weight
    · reach².
    """
    cdef Py_ssize_t n = len(reaches), size = round_up(n, KEPT_MULTIPLE), k = candidates.k
    cdef Py_ssize_t n_words = (candidates.frame.d + 3) // 4, first, c, i
    if not candidates.is_sound:
        raise ValueError("A centre is too far out to be rounded.")
    cdef const real* words = <real*>items_of(codes, cnp.NPY_INT32, size * n_words)
    cdef const real* figures = <real*>items_of(notes, REAL_TYPE, size * 3)
    cdef const real* row_reaches = <real*>items_of(reaches, REAL_TYPE, n)
    cdef const double* row_weights = weights_of(weights, n)
    cdef cnp.ndarray marks = np.zeros((k, size // 8), np.uint8), gains = np.zeros((k, LANES))
    cdef uint8_t* bits = <uint8_t*>cnp.PyArray_DATA(marks)
    cdef Buffer scores = new_buffer(candidates.padded * ROWS)
    cdef real tile_weights[ROWS]
    cdef real reach[ROWS]
    cdef uint64_t near
    with nogil:
        for first in strided(0, n, ROWS):
            score_tile(candidates, words + first * n_words, figures + 3 * first, scores.data)
            read_weights(tile_weights, row_weights, first, min(<Py_ssize_t>ROWS, n - first))
            clear(reach, ROWS)
            memcpy(reach, row_reaches + first, min(<Py_ssize_t>ROWS, n - first) * sizeof(real))
            for c in range(k):
                near = mark_tile(
                    candidates, c, scores.data + c * ROWS, figures + 3 * first + 2 * ROWS, reach,
                    tile_weights, <double*>cnp.PyArray_DATA(gains) + c * LANES,
                )
                for i in range(ROWS // 8):
                    bits[(c * size + first) // 8 + i] = <uint8_t>(near >> 8 * i)
    return marks, gains.sum(axis=1)


cdef void score_tile(
    RoundedCentres centres, const real* words, const real* notes, real* scores
) noexcept nogil:
    """Write the scores of one tile of rounded rows: ROWS values for each centre."""
    cdef Py_ssize_t c
    for c in strided(0, centres.k, GROUP):
        if centres.fused:
            score_group(centres, c, words, notes, scores + c * ROWS, True)
        else:
            score_group(centres, c, words, notes, scores + c * ROWS, False)


cdef inline void score_group(
    RoundedCentres centres, Py_ssize_t first, const real* words, const real* notes, real* scores,
    bint fused,
) noexcept nogil:
    """Write a tile's scores ‖x‖² + ‖c‖² - 2 x·c for GROUP centres, from `first` on."""
    cdef Words sums[GROUP * UNROLL]
    cdef Words rows[UNROLL]
    cdef Words codes
    cdef Py_ssize_t j, width = centres.frame.width, n_words = (centres.frame.d + 3) // 4
    cdef const uint8_t* centre_codes = centres.codes_of(first)
    # Each group of centres fetches half of a tile that lies ahead.
    cdef const real* ahead = words + (2 + first // GROUP) * n_words * ROWS // 2
    cdef Vec product
    cdef int c, u
    for c in range(GROUP):
        for u in range(UNROLL):
            sums[c * UNROLL + u] = splat_codes(centres.offsets.data + first + c)
    for j in range(n_words):
        for u in range(UNROLL):
            rows[u] = load_words(words + j * ROWS + u * LANES)
        for u in range(0, ROWS // 2, 16):
            prefetch(ahead + j * (ROWS // 2) + u)
        for c in range(GROUP):
            codes = splat_codes(centre_codes + c * width + 4 * j)
            for u in range(UNROLL):
                sums[c * UNROLL + u] = dot_codes(sums[c * UNROLL + u], rows[u], codes, fused)
    for c in range(GROUP):
        for u in range(UNROLL):
            product = as_reals(sums[c * UNROLL + u]) * splat(centres.scales.data[first + c])
            store(scores + c * ROWS + u * LANES, mul_add(
                product, load(notes + u * LANES),
                load(notes + ROWS + u * LANES) + splat(centres.squares.data[first + c]),
            ))


cdef inline uint64_t mark_tile(
    RoundedCentres candidates, Py_ssize_t c, const real* scores, const real* errors,
    const real* reaches, const real* weights, double* gains,
) noexcept nogil:
    """Return a bit for each row of a tile that candidate c may take, and add to its `gains`.

    A row's gain is at most weight · (reach² - least²), where `least` bounds its distance from the
    candidate from below. `gains` has one sum for each lane.
    """
    cdef real growth = 1 + 2 * candidates.frame.rounding
    cdef Vec slack, edge, least, reach
    cdef Vec centre_error = splat(candidates.errors.data[c] + candidates.read_error)
    cdef uint64_t near = 0
    cdef Py_ssize_t i
    for i in strided(0, ROWS, LANES):
        edge = (load(reaches + i) + load(errors + i) + centre_error) * splat(growth)
        near |= lane_bits(less(load(scores + i), edge * edge)) << i
    for i in strided(0, ROWS if near else 0, LANES):
        reach, slack = load(reaches + i), load(errors + i) + centre_error
        least = square_root(maximum(load(scores + i), splat(0))) * splat(2 - growth) - slack
        least = minimum(maximum(least, splat(0)), reach)
        add_to(gains, (reach - least) * (reach + least) * load(weights + i))
    return near
