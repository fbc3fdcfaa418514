# The passes of greedy k-means++ (Arthur and Vassilvitskii, 2007): draw candidate rows, and find
# which of them would lower the potential most.
#
# `closest` is each row's squared distance to the nearest centre so far, and the potential is Σ
# weight · closest. It is kept as one sum for each tile of rows, so a draw first finds the tile, and
# then reads only that tile's rows.
#
# The winning candidate is known only after a pass has ended. So it is the next pass that lowers
# `closest` for it ("folds it in"). Scores are negated squared distances.
#
# Needs gaussians/gaussian, rows/matrix, rows/memory, rows/tiles, scoring/density, scoring/scorer.
# Needs searches/nearest.

cimport numpy as cnp
from libc.string cimport memcpy

import numpy as np


cdef inline void fold_in(
    const real* scores, const real* weights, Py_ssize_t count, real* closest, real* nearest
) noexcept nogil:
    """Lower one tile's `closest` to the distances from the first centre in `scores`.

    A row of weight 0 gets 0. `nearest` receives a copy of the result, padded to a whole tile.
    """
    cdef Py_ssize_t i
    cdef Vec lowered
    cdef real* whole = closest if count == ROWS else nearest
    if count < ROWS:
        memcpy(nearest, closest, count * sizeof(real))
    for i in strided(0, ROWS, LANES):
        lowered = minimum(splat(0) - load(scores + i), load(whole + i))
        lowered = select(less(splat(0), load(weights + i)), lowered, splat(0))
        store(nearest + i, lowered)
        store(whole + i, lowered)
    if count < ROWS:
        memcpy(closest, nearest, count * sizeof(real))


cdef inline void add_potentials(
    const real* scores, Py_ssize_t k, const real* weights, const real* nearest,
    cnp.ndarray potentials, Py_ssize_t tile,
) noexcept nogil:
    """Write into potentials[c, tile] what the tile's potential would be if centre c were added."""
    cdef Py_ssize_t c, i, n_tiles = cnp.PyArray_DIM(potentials, 1)
    cdef real lowered[ROWS]
    for c in range(k):
        for i in strided(0, ROWS, LANES):
            store(&lowered[i], minimum(splat(0) - load(scores + c * ROWS + i), load(nearest + i)))
        (<double*>cnp.PyArray_DATA(potentials))[c * n_tiles + tile] = potential_of(lowered, weights)


cdef inline void try_narrow_rows(
    Matrix X, Py_ssize_t n_rows, Py_ssize_t d, const real* centres, Py_ssize_t k,
    const double* weights, real* closest, cnp.ndarray potentials, real* totals,
) noexcept nogil:
    """Do the work of `fold_in` and `add_potentials` for rows of up to DIRECT_WIDTH columns.

    The distances stay in registers, because storing them would cost more than computing them.
    `n_rows` must be a multiple of LANES tiles, whose totals are summed across lanes together.
    """
    cdef Py_ssize_t start, first, c, j, n_tiles = cnp.PyArray_DIM(potentials, 1)
    cdef double* out = <double*>cnp.PyArray_DATA(potentials)
    cdef real tile[DIRECT_WIDTH * ROWS]
    cdef Vec nearest[UNROLL]
    cdef Vec row_weights[UNROLL]
    cdef Vec square[LANES]
    cdef Vec delta, lowered, total
    cdef int u
    for start in strided(0, n_rows, LANES * ROWS):
        for first in strided(start, start + LANES * ROWS, ROWS):
            X.read_tile(first, ROWS, 0, d, tile)
            for u in range(UNROLL):
                row_weights[u] = load(weights + first + u * LANES) if weights else splat(1)
                prefetch(closest + first + u * LANES + 512)
                nearest[u] = load(closest + first + u * LANES)
                nearest[u] = select(less(splat(0), row_weights[u]), nearest[u], splat(0))
            for c in range(k):
                total = splat(0)
                for u in range(UNROLL):
                    lowered = splat(0)
                    for j in range(d):
                        delta = load(&tile[j * ROWS + u * LANES]) - splat(centres[c * d + j])
                        lowered = mul_add(delta, delta, lowered)
                    lowered = minimum(lowered, nearest[u])
                    total = mul_add(row_weights[u], lowered, total)
                    if c == 0:
                        nearest[u] = lowered
                store(totals + (c * LANES + (first - start) // ROWS) * LANES, total)
            store_sums(closest + first, nearest, 1)
        for c in range(k):
            for u in range(LANES):
                square[u] = load(totals + (c * LANES + u) * LANES)
            store(out + c * n_tiles + start // ROWS, sum_each(square))


def trial_potentials(
    Density distances not None, values, cnp.ndarray weights, cnp.ndarray closest not None
):
    """Fold the first centre of `distances` into `closest`, and then try each centre in turn.

    Returns the potential that each would leave, with shape (n_centres, n_tiles).
    """
    cdef Matrix X = new_matrix(values, distances.n_columns, distances.takes_sparse)
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    check_output(closest, X.n_rows)
    cdef real* row_closest = <real*>items_of(closest, REAL_TYPE, X.n_rows)
    cdef Py_ssize_t k = distances.n_components, n_tiles = round_up(X.n_rows, ROWS) // ROWS
    cdef cnp.ndarray potentials = np.empty((k, n_tiles))
    cdef Buffer work = new_buffer(k * max(ROWS, LANES * LANES))
    cdef Buffer scratch = new_buffer(distances.scratch_size)
    cdef real* scores = work.data
    cdef real tile_weights[ROWS]
    cdef real nearest[ROWS]
    cdef Py_ssize_t first, count, whole, d = X.n_columns
    cdef const real* centres = NULL
    if type(distances) is SquaredDistance and d <= DIRECT_WIDTH:
        centres = (<SquaredDistance>distances).centres.data
    with nogil:
        whole = X.n_rows // (LANES * ROWS) * LANES * ROWS if centres else 0
        # The constant width lets the compiler remove the loop over columns.
        if d == 1:
            try_narrow_rows(X, whole, 1, centres, k, row_weights, row_closest, potentials, scores)
        else:
            try_narrow_rows(X, whole, d, centres, k, row_weights, row_closest, potentials, scores)
        for first in strided(whole, X.n_rows, ROWS):
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            clear(scores, k * ROWS)
            distances.add_log_density(X, first, count, scores, scratch.data)
            read_weights(tile_weights, row_weights, first, count)
            fold_in(scores, tile_weights, count, row_closest + first, nearest)
            add_potentials(scores, k, tile_weights, nearest, potentials, first // ROWS)
    X.check(0)
    return potentials


def try_on_rows(
    cnp.ndarray centre not None, values, cnp.ndarray rows not None, cnp.ndarray weights,
    cnp.ndarray closest not None, cnp.ndarray potentials not None,
):
    """Try a centre that can lower `closest` only in the listed rows, which must be ascending.

    Updates the `potentials` of their tiles, to the same bits as `trial_potentials` gives. Returns
    what `closest` would become in the listed rows, and leaves `closest` itself unchanged.
    """
    cdef Py_ssize_t d = len(centre), size = len(rows), first, count, i
    cdef Matrix X = new_matrix(values, d, False)
    cdef const Py_ssize_t* listed = <Py_ssize_t*>items_of(rows, cnp.NPY_INTP, size)
    for i in range(size):
        if not (listed[i - 1] if i else -1) < listed[i] < X.n_rows:
            raise ValueError("The rows are out of range, or out of order.")
    cdef const double* row_weights = weights_of(weights, X.n_rows)
    cdef const real* before = <real*>items_of(closest, REAL_TYPE, X.n_rows)
    check_output(potentials, round_up(X.n_rows, ROWS) // ROWS)
    cdef double* totals = <double*>items_of(potentials, cnp.NPY_FLOAT64, len(potentials))
    cdef Buffer point = new_table(centre, (d,)), tile = new_buffer(d * ROWS)
    cdef cnp.ndarray lowered = np.empty(size, dtype)
    cdef real* after = <real*>cnp.PyArray_DATA(lowered)
    cdef real scores[ROWS]
    cdef real tile_weights[ROWS]
    with nogil:
        for first in strided(0, size, ROWS):
            count = min(<Py_ssize_t>ROWS, size - first)
            X.gather_tile(listed + first, count, tile.data)
            clear(scores, ROWS)
            subtract_distances(scores, tile.data, d, point.data, d, 1)
            for i in range(count):
                after[first + i] = min(0 - scores[i], before[listed[first + i]])
        # Sum again each tile that has a listed row.
        i = 0
        while i < size:
            first = listed[i] // ROWS * ROWS
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            clear(scores, ROWS)
            memcpy(scores, before + first, count * sizeof(real))
            while i < size and listed[i] < first + ROWS:
                scores[listed[i] - first] = after[i]
                i += 1
            read_weights(tile_weights, row_weights, first, count)
            totals[first // ROWS] = potential_of(scores, tile_weights)
    X.check(0)
    return lowered


cdef inline real potential_of(const real* nearest, const real* weights) noexcept nogil:
    """Return Σ weight · nearest over one whole tile."""
    cdef Vec total = splat(0)
    cdef Py_ssize_t i
    for i in strided(0, ROWS, LANES):
        total = mul_add(load(weights + i), load(nearest + i), total)
    return sum_lanes(total)


def tiles_reaching(cnp.ndarray potentials not None, cnp.ndarray fractions not None):
    """Find the tiles in which the running potential reaches some fractions of the total.

    Returns the total, and a list with (tile, potential still to cover in that tile) for each
    fraction. The list is empty if the total is not finite.
    """
    cdef Py_ssize_t n = len(potentials), tile
    cdef const double* tiles = weights_of(potentials, n)
    cdef cnp.ndarray running = np.empty(n + 1)
    cdef double* sums = <double*>cnp.PyArray_DATA(running)
    cdef double total = 0
    for tile in range(n + 1):
        sums[tile] = total
        total += tiles[tile] if tile < n else 0
    targets = fractions * total if total < INFINITE else fractions[:0]
    reached = running[1:].searchsorted(targets)
    return total, list(zip(reached.tolist(), (targets - running[reached]).tolist()))


def draw_row(
    Density distances, Py_ssize_t winner, values, cnp.ndarray weights,
    cnp.ndarray closest not None, double target,
):
    """Return the index, within one tile, of the row at which the potential reaches `target`.

    Unless `distances` is None, its centre number `winner` has yet to be folded into `closest`, and
    is taken into account here.
    """
    cdef Py_ssize_t i, n = len(closest)
    cdef const real* row_closest = <const real*>items_of(closest, REAL_TYPE, n)
    if distances is None:
        return row_reaching(row_closest, weights_of(weights, n), n, target)
    cdef Matrix X = new_matrix(values, distances.n_columns, distances.takes_sparse)
    if not (0 < X.n_rows == n <= ROWS and 0 <= winner < distances.n_components):
        raise ValueError("Expected one tile of rows, and one of the centres.")
    cdef Buffer work = new_buffer(distances.n_components * ROWS)
    cdef Buffer scratch = new_buffer(distances.scratch_size)
    clear(work.data, distances.n_components * ROWS)
    distances.add_log_density(X, 0, n, work.data, scratch.data)
    X.check(0)
    for i in range(n):
        work.data[i] = min(row_closest[i], -work.data[winner * ROWS + i])
    return row_reaching(work.data, weights_of(weights, n), n, target)


cdef Py_ssize_t row_reaching(
    const real* closest, const double* weights, Py_ssize_t n, double target
) noexcept nogil:
    """Return the first row at which the running Σ weight · closest reaches `target`.

    If rounding leaves the target just out of reach, it is the last row that adds anything.
    """
    cdef Py_ssize_t i, drawn = 0
    cdef double share
    for i in range(n):
        share = closest[i] * (weights[i] if weights else 1)
        if share > 0:
            drawn, target = i, target - share
            if target <= 0:
                break
    return drawn
