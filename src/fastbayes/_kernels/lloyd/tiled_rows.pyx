# k-means++ and Lloyd's algorithm, each in one call, for small inputs.
#
# With few rows, Python's share of an iteration would outweigh the arithmetic. So the rows are
# copied once into tiles, and the whole loop runs here. It uses the same functions as the general
# passes over blocks.
#
# Needs gaussians/gaussian, lloyd/repeated_search, lloyd/means, lloyd/seeding, rows/lookup.
# Needs rows/matrix, rows/memory, rows/tiles, searches/nearest.

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

import numpy as np

cdef enum:
    STEPS_PER_SIGNAL_CHECK = 64  # a heuristic: each check for Ctrl-C takes the GIL


@cython.final
cdef class TiledRows:
    """A copy of all rows as tiles, on which seeding and Lloyd's iterations run to the end.

    A method returns None if it meets a case that only the general code in Python handles.
    """

    cdef Matrix X
    cdef Py_ssize_t n, d, n_tiles
    cdef Buffer tiles
    cdef real* centred  # room for the search's centred tiles, which have one more column
    cdef cnp.ndarray weight_array  # owns the memory of `weights`
    cdef const double* weights

    def __init__(self, values, cnp.ndarray weights):
        self.X = new_matrix(values, values.shape[1], False)
        self.weight_array = weights
        self.n, self.d = self.X.n_rows, self.X.n_columns
        self.n_tiles = round_up(self.n, ROWS) // ROWS
        self.weights = weights_of(weights, self.n)
        # One allocation has the centred tiles too. glibc would unmap two after each fit.
        self.tiles = new_buffer(self.n_tiles * ROWS * (2 * self.d + 1))
        self.centred = self.tiles.data + self.n_tiles * ROWS * self.d
        cdef Py_ssize_t first
        with nogil:
            for first in strided(0, self.n, ROWS):
                self.X.read_tile(first, self.count_at(first), 0, self.d, self.tile_at(first))
        self.X.check(0)

    cdef inline real* tile_at(self, Py_ssize_t first) noexcept nogil:
        return self.tiles.data + first * self.d

    cdef inline Py_ssize_t count_at(self, Py_ssize_t first) noexcept nogil:
        """Return the number of rows in the tile that starts at row `first`."""
        return min(<Py_ssize_t>ROWS, self.n - first)

    cdef inline void read_row(self, Py_ssize_t row, real* x) noexcept nogil:
        """Copy one row into x, from the input if it is wide and stored by row, or else its tile."""
        cdef const real* values = self.tile_at(row // ROWS * ROWS) + row % ROWS
        cdef Py_ssize_t j
        if self.d > 2 * LANES and reads_by_row(self.X):
            self.X.read_row(row, row, x)
        else:
            for j in range(self.d):
                x[j] = values[j * ROWS]

    cdef inline const real* next_row(self, Py_ssize_t row, real* rows) noexcept nogil:
        """Return a pointer to a row's values, for a caller that asks for all rows in order.

        `rows` is scratch with room for a tile of padded rows, which may be transposed all at once.
        """
        if self.d <= 2 * LANES or reads_by_row(self.X):
            self.read_row(row, rows)
            return rows
        if row % ROWS == 0:
            by_row(self.tile_at(row), self.d, rows)
        return rows + row % ROWS * round_up(self.d, LANES)

    def spread_rows(self, cnp.ndarray weights, Py_ssize_t first_row, cnp.ndarray draws not None):
        """Choose rows as centres by greedy k-means++, starting from `first_row`.

        `draws` has uniform random numbers, with shape (k - 1, n_trials). Returns the k rows'
        indices, or None if the potential became 0 or was not finite.
        """
        cdef Py_ssize_t n_steps = len(draws), n_trials = np.shape(draws)[1], step, trial, winner = 0
        cdef const double* fractions = weights_of(draws, n_steps * n_trials)
        if not (0 <= first_row < self.n and n_trials > 0):
            raise ValueError("Expected a row to start from, and a trial for each centre.")
        cdef const double* row_weights = weights_of(weights, self.n)
        cdef Py_ssize_t size = self.n_tiles * ROWS, stride = round_up(self.d, LANES)
        cdef Buffer work = new_buffer((n_trials + 1) * size)
        cdef Buffer centres = new_buffer(n_trials * stride), scores = new_buffer(n_trials * ROWS)
        # `work` has what `closest` would become under each trial, and then `closest` itself.
        cdef real* closest = work.data + n_trials * size
        cdef cnp.ndarray table = np.empty((n_trials, self.n_tiles))
        cdef cnp.ndarray listed = np.empty(n_steps + 1 + n_trials, np.intp)
        cdef double* potentials = <double*>cnp.PyArray_DATA(table)
        cdef Py_ssize_t* chosen = <Py_ssize_t*>cnp.PyArray_DATA(listed)
        cdef Py_ssize_t* trials = chosen + n_steps + 1
        trials[0] = first_row
        with nogil:
            for trial in range(size):
                closest[trial] = INFINITE
            for step in range(n_steps + 1):
                self.try_rows(
                    trials, n_trials if step else 1, row_weights, closest, work.data, potentials,
                    centres.data, scores.data,
                )
                winner = self.least_total(potentials, n_trials) if step else 0
                if winner < 0:  # NumPy's order of adding decides, as it does for larger input
                    with gil:
                        winner = table.sum(axis=1).argmin()
                chosen[step] = trials[winner]
                memcpy(closest, work.data + winner * size, size * sizeof(real))
                for trial in range(n_trials if step < n_steps else 0):
                    trials[trial] = self.draw(
                        potentials + winner * self.n_tiles, closest, row_weights,
                        fractions[step * n_trials + trial],
                    )
                if trials[0] < 0:
                    break
                if step % STEPS_PER_SIGNAL_CHECK == STEPS_PER_SIGNAL_CHECK - 1:
                    with gil:
                        PyErr_CheckSignals()
        return listed[:n_steps + 1] if trials[0] >= 0 else None

    cdef void try_rows(
        self, const Py_ssize_t* trials, Py_ssize_t k, const double* weights, real* closest,
        real* lowered, double* potentials, real* centres, real* scores,
    ) noexcept nogil:
        """Try each of k rows as the next centre.

        For trial c, lowered[c] gets what `closest` would become, and potentials[c] gets each tile's
        potential. `centres` and `scores` are scratch.
        """
        cdef Py_ssize_t first, c, i, size = self.n_tiles * ROWS, stride = round_up(self.d, LANES)
        cdef real tile_weights[ROWS]
        cdef Vec nearest
        for c in range(k):
            self.read_row(trials[c], centres + c * stride)
        for first in strided(0, self.n, ROWS):
            clear(scores, k * ROWS)
            subtract_all_distances(scores, self.tile_at(first), self.d, centres, stride, k)
            read_weights(tile_weights, weights, first, self.count_at(first))
            for c in range(k):
                for i in strided(0, ROWS, LANES):
                    nearest = splat(0) - load(scores + c * ROWS + i)
                    nearest = minimum(nearest, load(closest + first + i))
                    nearest = select(less(splat(0), load(&tile_weights[i])), nearest, splat(0))
                    store(lowered + c * size + first + i, nearest)
                potentials[c * self.n_tiles + first // ROWS] = potential_of(
                    lowered + c * size + first, tile_weights
                )

    cdef Py_ssize_t least_total(self, const double* potentials, Py_ssize_t k) noexcept nogil:
        """Return the trial with the least potential, or -1 if the best two nearly tie."""
        cdef Py_ssize_t c, tile, winner = 0
        cdef double total, least = INFINITE, second = INFINITE
        for c in range(k):
            total = 0
            for tile in range(self.n_tiles):
                total += potentials[c * self.n_tiles + tile]
            second = min(second, max(total, least))
            if total < least:
                least, winner = total, c
        return winner if least * (1 + 1e-11) < second else -1

    cdef Py_ssize_t draw(
        self, const double* potentials, const real* closest, const double* weights, double fraction
    ) noexcept nogil:
        """Return the row at which the running potential reaches a fraction of the total.

        The result is -1 if the total is 0 or is not finite.
        """
        cdef Py_ssize_t tile, first
        cdef double target, running = 0
        for tile in range(self.n_tiles):
            running += potentials[tile]
        if not 0 < running < INFINITE:
            return -1
        target = fraction * running
        running = 0
        tile = 0
        while tile + 1 < self.n_tiles and running + potentials[tile] < target:
            running = running + potentials[tile]
            tile = tile + 1
        first = tile * ROWS
        return first + row_reaching(
            closest + first, weights + first if weights else NULL, self.count_at(first),
            target - running,
        )

    def lloyd(self, start, Py_ssize_t max_iter, double tolerance):
        """Run Lloyd's iterations from the centres `start`.

        Returns (centres, labels, each cluster's squared error, each cluster's weight, n_iter).
        Returns None if a cluster became empty, the sums lost accuracy, or a value overflowed.
        """
        cdef RepeatedSearch search = RepeatedSearch()
        search.start(start, self.X, self.tiles.data, self.centred)
        cdef Py_ssize_t k = len(start), d = self.d, stride = round_up(d, LINE), n_iter = 0
        cdef cnp.ndarray means = np.empty((k, d), dtype)
        cdef cnp.ndarray both = np.empty((2, self.n), np.int32)  # the labels, and the previous ones
        # In order: the total sums, one pass's changes to them, the total flows, and their changes.
        cdef cnp.ndarray tables = np.zeros(2 * k * (stride + N_FLOWS))
        cdef cnp.ndarray totals = np.zeros((2, k))
        cdef double* sums = <double*>cnp.PyArray_DATA(tables)
        cdef double* moves = sums + k * stride
        cdef Flow* flows = <Flow*>(moves + k * stride)
        cdef int32_t* labels = <int32_t*>cnp.PyArray_DATA(both)
        cdef real* centres = <real*>cnp.PyArray_DATA(means)
        cdef Buffer work = new_buffer(row_scores_size(d))
        cdef bint moved, is_sound = True, goes_on = True
        cdef double shift
        cdef Py_ssize_t c
        with nogil:
            memset(labels + self.n, -1, self.n * sizeof(int32_t))
            search.label(labels)
            while goes_on and is_sound:
                memset(moves, 0, k * stride * sizeof(double))
                memset(flows + k, 0, k * sizeof(Flow))
                moved = self.move_rows(labels, labels + self.n, moves, flows + k, work.data)
                is_sound = absorb_moves(sums, flows, moves, flows + k, k, stride)
                shift = write_means(sums, flows, search.centres.centres.data, centres, k, d)
                for c in range(k):
                    is_sound &= flows[c].n_rows > 0 and shift == shift
                n_iter += 1
                goes_on = moved and shift > tolerance and n_iter != max_iter
                if moved:
                    search.move_to(centres)
                    search.label(labels)
                if n_iter % STEPS_PER_SIGNAL_CHECK == 0:
                    with gil:
                        PyErr_CheckSignals()
            self.add_errors(labels, search.centres, <double*>cnp.PyArray_DATA(totals), work.data)
        is_sound &= not self.X.faults
        self.X.faults = 0
        return (means, both[0].copy(), totals[0], totals[1], n_iter) if is_sound else None

    cdef bint move_rows(
        self, const int32_t* labels, int32_t* before, double* sums, Flow* flows, real* work
    ) noexcept nogil:
        """Add the rows whose labels changed to `sums` and `flows`, and update `before`.

        Returns whether any row with weight moved. A previous label of -1 means none.
        """
        cdef Py_ssize_t row, j, side, c, d = self.d
        cdef double weight, mass
        cdef bint moved = False, is_first = before[0] < 0
        cdef const real* x = work
        row = next_moved(labels, before, 0, self.n)
        while row < self.n:
            weight = self.weights[row] if self.weights else 1
            if is_first:
                x = self.next_row(row, work)
            else:
                self.read_row(row, work)
            mass = weight * absolute_sum(x, d)
            # Side 0 joins the new cluster, and side 1 leaves the old one, if there was one.
            for side in range(0 if weight == 0 else 2 if before[row] >= 0 else 1):
                c = before[row] if side else labels[row]
                moved = True
                note_move(flows + c, side, weight, 1, mass)
                for j in range(d):
                    sums[c * round_up(d, LINE) + j] += (-weight if side else weight) * x[j]
            before[row] = labels[row]
            row = next_moved(labels, before, row + 1, self.n)
        return moved

    cdef void add_errors(
        self, const int32_t* labels, Centres centres, double* totals, real* x
    ) noexcept nogil:
        """Add each cluster's weighted squared error, and its weight, to the (2, k) `totals`."""
        cdef Py_ssize_t row
        cdef double weight
        for row in range(self.n):
            weight = self.weights[row] if self.weights else 1
            totals[labels[row]] += weight * centres.error_of(self.next_row(row, x), 1, labels[row])
            totals[centres.k + labels[row]] += weight
