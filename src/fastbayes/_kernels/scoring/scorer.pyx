# The two passes over a block of rows that every model shares: prediction, and the E-step.
#
# For each tile of rows, `Scorer` adds up the log prior and the log-densities of its densities, and
# normalises the result. `evaluate` then writes an output. `expect` instead hands the
# responsibilities to accumulators, a chunk of tiles at a time, while they are in cache. So EM
# (Dempster, Laird and Rubin, 1977) never builds an array of shape (rows, components).
#
# Needs rows/matrix, rows/memory, rows/tiles, scoring/density, scoring/normaliser, scoring/pruning.

cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.math cimport log
from libc.stdint cimport uint64_t

import numpy as np

cdef extern from "Python.h" nogil:
    # Borrows an item of a tuple. It changes no reference count, and so needs no GIL.
    PyObject* item_of "PyTuple_GET_ITEM"(PyObject*, Py_ssize_t)

cdef enum Output:
    # One value for each row:
    LABEL  # the component with the highest joint log-probability
    PEAK  # that highest joint log-probability
    LOG_DENSITY  # log Σ_c exp(joint_c)
    # One value for each row and component:
    JOINT  # log prior + log-density
    PROBABILITY  # the posterior
    LOG_PROBABILITY  # the logarithm of the posterior
    DISTANCE  # √(-joint), for scores that are negated squared distances

OUTPUTS = {
    "label": LABEL,
    "peak": PEAK,
    "log_density": LOG_DENSITY,
    "joint": JOINT,
    "probability": PROBABILITY,
    "log_probability": LOG_PROBABILITY,
    "distance": DISTANCE,
}

cdef enum:
    # Below this many multiply-adds, waiting to take the GIL back could cost more than the work.
    BRIEF = 20000


cdef inline void write_rows(
    const real* scores, Py_ssize_t k, Py_ssize_t count, real* rows
) noexcept nogil:
    """Transpose a tile's scores into `count` contiguous rows of `k` values.

    It overwrites values after the last row too, so `rows` needs room for a tile and a vector.
    """
    cdef Vec square[LANES]
    cdef Py_ssize_t square_index, first, c
    cdef int i
    # Backwards, because the last vector of a row spills into the start of the next.
    for square_index in reversed(range(round_up(k, LANES) // LANES)):
        c = square_index * LANES
        for first in strided(0, count, LANES):
            for i in range(LANES):
                square[i] = load(scores + min(c + i, k - 1) * ROWS + first)
            transpose(square)
            for i in range(LANES):
                store(rows + (first + i) * k + c, square[i])


cdef inline void write_values(
    const real* values, Py_ssize_t count, cnp.ndarray out, Py_ssize_t start
) noexcept nogil:
    """Write `count` values into `out` from its item `start` on, converted to its dtype."""
    cdef void* items = cnp.PyArray_DATA(out)
    cdef Py_ssize_t i
    if cnp.PyArray_TYPE(out) == cnp.NPY_FLOAT64:
        for i in range(count):
            (<double*>items)[start + i] = values[i]
    elif cnp.PyArray_TYPE(out) == cnp.NPY_FLOAT32:
        for i in range(count):
            (<float*>items)[start + i] = <float>values[i]
    elif is_int32(out):
        for i in range(count):
            (<int32_t*>items)[start + i] = <int32_t>values[i]
    else:
        for i in range(count):
            (<Py_ssize_t*>items)[start + i] = <int32_t>values[i]


cdef int check_output(cnp.ndarray out, Py_ssize_t size) except -1:
    """Raise unless `out` is `size` contiguous, writable float64, float32, int32 or intp values."""
    cdef int item_type = cnp.PyArray_TYPE(out)
    if item_type not in (cnp.NPY_FLOAT64, cnp.NPY_FLOAT32):
        item_type = cnp.NPY_INT32 if is_int32(out) else cnp.NPY_INTP
    items_of(out, item_type, size)
    if not cnp.PyArray_ISWRITEABLE(out):
        raise ValueError("The output array is read-only.")
    return 0


cdef inline bint any_stops_before(tuple matrices, Py_ssize_t count, double work) noexcept nogil:
    """Return whether any of `count` matrices was interrupted. The first is charged the `work`."""
    cdef Py_ssize_t i
    for i in range(count):
        if (<Matrix>item_of(<PyObject*>matrices, i)).stops_before(0 if i else work):
            return True
    return False


cdef class Scorer:
    """Scores rows under a prior over components, times densities that are independent given one.

    Each method takes `inputs`, which is one matrix for all densities, or a tuple with one for each.
    A `background` is an extra, last component, such as a mixture's noise. It reads the first input,
    and no accumulator sees it. Without `add_prior`, the prior serves only impossible rows.
    """

    cdef tuple densities
    cdef bint ends_in_labels  # whether the last density is KnownLabels
    cdef bint may_prune
    cdef Buffer log_prior
    cdef Buffer offsets  # by component: the densities' constant terms, and perhaps the log prior
    cdef readonly Py_ssize_t n_components  # including the background
    cdef readonly object prior  # the log prior, as it was given
    cdef readonly Density background
    cdef Py_ssize_t n_modelled  # the components other than the background
    cdef Py_ssize_t n_densities
    cdef Py_ssize_t n_mixtures  # 1, except in a StackedScorer. Each has a weight for every row.
    cdef Py_ssize_t n_columns  # summed over the densities
    cdef Py_ssize_t scratch_size  # the most that any density needs

    def __init__(self, densities, log_prior, bint add_prior=True, Density background=None):
        cdef Density density
        self.densities = tuple(densities)
        self.n_densities = len(self.densities)
        self.n_components = len(log_prior)
        self.n_modelled = len(log_prior) - (background is not None)
        self.n_mixtures = 1
        self.prior = log_prior
        self.background = background
        if not self.densities:
            raise ValueError("A scorer needs a density.")
        self.ends_in_labels = isinstance(self.densities[self.n_densities - 1], KnownLabels)
        offsets = np.zeros(self.n_components)
        for density in self.densities:
            if density is None or density.n_components != self.n_modelled:
                raise ValueError("The prior and the densities disagree on the components.")
            offsets[:self.n_modelled] += density.offset
            self.n_columns += density.n_columns
            self.scratch_size = max(self.scratch_size, density.scratch_size)
        if background is not None:
            density = self.densities[0]
            shape = background.n_components, background.n_columns
            if shape != (1, density.n_columns) or density.takes_sparse:
                raise ValueError("A background is one component over the first dense input.")
            offsets[self.n_modelled:] = background.offset
            self.scratch_size = max(self.scratch_size, background.scratch_size)
        density = self.densities[0]
        self.may_prune = (
            self.n_densities == 1 and isinstance(density, StagedDensity)
            and self.n_modelled >= FEWEST_PRUNED and density.n_columns >= 2 * STAGE
        )
        self.log_prior = new_table(log_prior, (self.n_components,))
        self.offsets = new_table(offsets + log_prior if add_prior else offsets, offsets.shape)

    cdef list open(self, inputs):
        """Return a Matrix for each density, after checking that all have as many rows."""
        cdef Density density
        cdef Matrix X
        cdef list matrices = []
        for density in self.densities:
            part = inputs[len(matrices)] if type(inputs) is tuple else inputs
            X = new_matrix(part, density.n_columns, density.takes_sparse)
            matrices.append(X)
            if X.n_rows != (<Matrix>matrices[0]).n_rows:
                raise ValueError("The inputs differ in their number of rows.")
        return matrices

    cdef int check(self, tuple matrices) except -1:
        """Raise an error for any fault in a matrix that its density does not tolerate."""
        cdef Py_ssize_t i
        for i in range(self.n_densities):
            (<Matrix>matrices[i]).check((<Density>self.densities[i]).tolerated)
        return 0

    cdef inline Pruning new_pruning(
        self, real negligible, real blank, real* storage
    ) noexcept nogil:
        """Return the initial state of pruning. `storage` has two reals for each component."""
        cdef bint prunes = self.may_prune and negligible > -INFINITE
        return Pruning(
            negligible=negligible, blank=blank,
            depth=least_depth(self.n_columns) if prunes else 0,
            pause_left=0, next_pause=1, calm=0,
            candidates=Candidates(<int*>storage, 0),
            is_finished=<unsigned char*>(storage + self.n_components),
        )

    cdef uint64_t score_tile(
        self, tuple matrices, Py_ssize_t first, Py_ssize_t count, bint fall_back,
        Pruning* pruning, real* scores, Vec* peak, real* scratch,
    ) noexcept nogil:
        """Write a tile's joint log-probabilities into `scores`, and each row's highest into `peak`.

        It also lists the candidates in `pruning`. Returns a mask with a bit for each impossible
        row. With `fall_back`, such a row gets the scores of its label if it has one, or else the
        prior.
        """
        cdef Py_ssize_t i
        pruning.candidates.count = 0
        clear_scores(scores, self.n_components)
        cdef bint is_pruned = pruning.depth and add_pruned(
            <StagedDensity>item_of(<PyObject*>self.densities, 0),
            <Matrix>item_of(<PyObject*>matrices, 0), first, count, self.offsets.data, pruning,
            scores, peak, scratch,
        )
        for i in range(0 if is_pruned else self.n_densities):
            (<Density>item_of(<PyObject*>self.densities, i)).add_log_density(
                <Matrix>item_of(<PyObject*>matrices, i), first, count, scores, scratch
            )
        if self.background is not None:
            self.background.add_log_density(
                <Matrix>item_of(<PyObject*>matrices, 0), first, count,
                scores + self.n_modelled * ROWS, scratch,
            )
        if not is_pruned:
            add_offsets(scores, self.offsets.data, self.n_components, peak)
        elif self.background is not None:
            add_offset(scores + self.n_modelled * ROWS, self.offsets.data[self.n_modelled], peak)
        for i in range(self.n_modelled if is_pruned else 0, self.n_components):
            pruning.candidates.components[pruning.candidates.count] = i
            pruning.candidates.count += 1
        cdef uint64_t impossible = rows_without_peak(peak, count)
        if fall_back and rows_without_peak(peak, ROWS):
            fall_back_on_prior(scores, self.log_prior.data, self.n_components, peak)
        if fall_back and impossible and self.ends_in_labels:
            (<Matrix>item_of(<PyObject*>matrices, self.n_densities - 1)).read_tile(
                first, count, 0, 1, scratch
            )
            fall_back_on_labels(scores, scratch, impossible, self.n_components, peak)
        return impossible

    cdef Py_ssize_t evaluate_rows(
        self, tuple matrices, Py_ssize_t n_rows, Output output, cnp.ndarray out, real* scores,
        real* scratch,
    ) noexcept nogil:
        """Write `output` for all rows, a tile at a time. Returns the number of impossible rows."""
        cdef Py_ssize_t k = self.n_components, first, count, i, n_impossible = 0
        cdef Vec peak[UNROLL]
        cdef uint64_t impossible
        cdef bint fall_back = output not in (PEAK, JOINT, DISTANCE)
        # Only the outputs that need nothing but the best component can be pruned.
        cdef Pruning pruning = self.new_pruning(
            -1 if output in (LABEL, PEAK) else -INFINITE, -INFINITE, scores + k * ROWS
        )
        for first in strided(0, n_rows, ROWS):
            if any_stops_before(matrices, self.n_densities, ROWS * k * self.n_columns):
                break
            count = min(<Py_ssize_t>ROWS, n_rows - first)
            impossible = self.score_tile(
                matrices, first, count, fall_back, &pruning, scores, peak, scratch
            )
            if output == LABEL:
                find_labels(scores, k, peak, scratch)
            elif output == PEAK:
                store_sums(scratch, peak, 1)
            elif output == PROBABILITY:
                to_probabilities(scores, k, peak)
            elif output == DISTANCE:
                for i in strided(0, k * ROWS, LANES):
                    store(scores + i, square_root(maximum(splat(0) - load(scores + i), splat(0))))
            elif output != JOINT:
                to_log_probabilities(scores, k, peak, scratch)
            while impossible:
                if output == LOG_DENSITY:
                    scratch[lowest_bit(impossible)] = -INFINITE
                n_impossible += 1
                impossible &= impossible - 1  # clear the lowest bit
            if output <= LOG_DENSITY:
                write_values(scratch, count, out, first)
            else:
                write_rows(scores, k, count, scratch)
                write_values(scratch, count * k, out, first * k)
        return n_impossible

    def evaluate(self, inputs, str name, cnp.ndarray out not None):
        """Write the named output into `out`, and return the number of impossible rows.

        `name` is a key of OUTPUTS. `out` has shape (n_rows,) or (n_rows, n_components), as `Output`
        says. A row that is impossible under every component gets the prior as its posterior.
        """
        cdef Output output = OUTPUTS[name]
        cdef tuple matrices = tuple(self.open(inputs))
        cdef Py_ssize_t n_impossible, k = self.n_components, n_rows = (<Matrix>matrices[0]).n_rows
        check_output(out, n_rows if output <= LOG_DENSITY else n_rows * k)
        cdef Buffer scores = new_buffer(k * ROWS + 2 * k)  # and storage for the pruning
        cdef Buffer scratch = new_buffer(max(k * ROWS, self.scratch_size))
        if n_rows * k * self.n_columns < BRIEF:
            n_impossible = self.evaluate_rows(
                matrices, n_rows, output, out, scores.data, scratch.data
            )
        else:
            with nogil:
                n_impossible = self.evaluate_rows(
                    matrices, n_rows, output, out, scores.data, scratch.data
                )
        self.check(matrices)
        return n_impossible

    def expect(self, inputs, cnp.ndarray weights, accumulators, values):
        """Take an E-step: add each matrix of `values` to its accumulator, under the posteriors.

        `weights` has shape (n_rows,), or is None. Returns Σ weight · log-density, each component's
        total responsibility, and the number of impossible rows of positive weight. Those rows fall
        back on their label, or else on the prior.
        """
        cdef tuple matrices = tuple(self.open(inputs))
        cdef tuple sums = tuple(accumulators)
        cdef tuple summed = ()  # the Matrix that each accumulator reads
        cdef Py_ssize_t k = self.n_modelled, n_rows = (<Matrix>matrices[0]).n_rows
        cdef Py_ssize_t scratch_size = self.scratch_size, n_sums = len(sums)
        cdef Accumulator accumulator
        cdef Matrix X
        for accumulator, part in zip(sums, values, strict=True):
            if accumulator is None:
                raise ValueError("An accumulator is missing.")
            X = new_matrix(part, accumulator.n_columns, accumulator.takes_sparse)
            shapes_match = X.n_rows == n_rows and accumulator.n_components == k
            if not shapes_match or X.sparse != accumulator.takes_sparse:
                raise ValueError("An accumulator does not match the scorer and its input.")
            summed += (X,)
            scratch_size = max(scratch_size, accumulator.scratch_size)
        cdef const double* row_weights = weights_of(weights, n_rows * self.n_mixtures)
        cdef Py_ssize_t height = chunk_height(k)
        # The responsibilities, then the last tile's background, then storage for the pruning.
        cdef Buffer chunk = new_buffer(k * height + ROWS + 2 * self.n_components)
        cdef Buffer scratch = new_buffer(scratch_size)
        cdef Buffer chunk_totals = new_buffer(self.n_components)
        cdef cnp.ndarray totals = np.zeros(self.n_components)
        cdef double* component_weights = <double*>cnp.PyArray_DATA(totals)
        cdef Py_ssize_t start, count, i, n_impossible = 0
        cdef double log_likelihood = 0, work = 2 * height * k * self.n_columns
        cdef tuple all_matrices = matrices + summed
        # A posterior under EPSILON / 1024 changes no sum. With known labels the cut-off is at least
        # 1e-12, because an unsmoothed class takes any weight at all as having seen a value.
        cdef real negligible = log(max(EPSILON / 1024, 1e-12 * self.ends_in_labels))
        cdef Pruning pruning = self.new_pruning(negligible, 0, chunk.data + k * height + ROWS)
        with nogil:
            for start in strided(0, n_rows, height):
                if any_stops_before(all_matrices, self.n_densities + n_sums, work):
                    break
                count = min(height, n_rows - start)
                log_likelihood += self.weigh_chunk(
                    matrices, start, count, row_weights, &pruning, chunk.data, scratch.data,
                    chunk_totals.data, &n_impossible,
                )
                for i in range(self.n_components):
                    component_weights[i] += chunk_totals.data[i]
                if any_stops_before(matrices, self.n_densities, 0):
                    break
                for i in range(n_sums):
                    (<Accumulator>item_of(<PyObject*>sums, i)).accumulate(
                        <Matrix>item_of(<PyObject*>summed, i), start, count, chunk.data,
                        chunk_totals.data, scratch.data,
                    )
        self.check(matrices)
        for accumulator, X in zip(sums, summed):
            X.check(accumulator.tolerated)
        return log_likelihood, totals, n_impossible

    cdef double weigh_chunk(
        self, tuple matrices, Py_ssize_t start, Py_ssize_t size, const double* row_weights,
        Pruning* pruning, real* chunk, real* scratch, real* totals, Py_ssize_t* n_impossible,
    ) noexcept nogil:
        """Write the responsibilities of `size` rows into `chunk`. Returns Σ weight · log-density.

        `totals` gets each component's sum of them, and `n_impossible` is increased by the
        impossible rows of positive weight. A background's part of a tile is overwritten by the next
        tile.
        """
        cdef Py_ssize_t first, count, k = self.n_modelled
        cdef real tile_weights[ROWS]
        cdef Vec peak[UNROLL]
        cdef uint64_t impossible
        cdef double log_likelihood = 0
        clear(totals, self.n_components)
        for first in strided(0, size, ROWS):
            count = min(<Py_ssize_t>ROWS, size - first)
            impossible = self.score_tile(
                matrices, start + first, count, True, pruning, chunk + first * k, peak, scratch
            )
            read_weights(tile_weights, row_weights, start + first, count)
            log_likelihood += to_responsibilities(
                chunk + first * k, pruning.candidates, peak, tile_weights, pruning.negligible,
                totals,
            )
            n_impossible[0] += count_weighted(impossible, tile_weights)
        return log_likelihood
