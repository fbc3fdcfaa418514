# The two passes over a block that every model shares: evaluate it, or take an E-step on it.
#
# Needs rows/matrix, rows/memory, rows/tiles, scoring/density, scoring/normaliser, scoring/pruning.

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.math cimport log
from libc.stdint cimport uint64_t

import numpy as np

cdef extern from "Python.h" nogil:
    PyObject* item_of "PyTuple_GET_ITEM"(PyObject*, Py_ssize_t)

cdef enum Output:
    # The first three have one value for each row, the others one for each component as well.
    LABEL, PEAK, LOG_DENSITY, JOINT, PROBABILITY, LOG_PROBABILITY, DISTANCE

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
    """Transpose scores into rows of k values, with up to a vector of waste after the last."""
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
    cdef int item_type = cnp.PyArray_TYPE(out)
    if item_type not in (cnp.NPY_FLOAT64, cnp.NPY_FLOAT32):
        item_type = cnp.NPY_INT32 if is_int32(out) else cnp.NPY_INTP
    items_of(out, item_type, size)
    if not cnp.PyArray_ISWRITEABLE(out):
        raise ValueError("The output array is read-only.")
    return 0


cdef inline bint any_stops_before(tuple matrices, Py_ssize_t count, double work) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if (<Matrix>item_of(<PyObject*>matrices, i)).stops_before(0 if i else work):
            return True
    return False


@cython.final
cdef class Scorer:
    """A prior over components, times densities that are independent given the component.

    Each method takes `inputs`: one matrix for all densities, or a tuple with one for each. A
    `background` is one last component, which reads the first input and which no accumulator sees.
    """

    cdef tuple densities
    cdef bint ends_in_labels, may_prune
    cdef Buffer log_prior, offsets
    cdef readonly Py_ssize_t n_components
    cdef readonly object prior  # as given: its logarithms
    cdef readonly Density background
    cdef Py_ssize_t n_modelled, n_densities, n_columns, scratch_size

    def __init__(self, densities, log_prior, bint add_prior=True, Density background=None):
        cdef Density density
        self.densities = tuple(densities)
        self.n_densities = len(self.densities)
        self.n_components, self.prior = len(log_prior), log_prior
        self.n_modelled, self.background = len(log_prior) - (background is not None), background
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
        cdef Py_ssize_t i
        for i in range(self.n_densities):
            (<Matrix>matrices[i]).check((<Density>self.densities[i]).tolerated)
        return 0

    cdef inline Pruning new_pruning(self, real negligible, real blank, real* room) noexcept nogil:
        """`room` is two values for each component."""
        cdef bint prunes = self.may_prune and negligible > -INFINITE
        return Pruning(
            negligible, blank, least_depth(self.n_columns) if prunes else 0, 0, 1, 0,
            Contenders(<int*>room, 0), <unsigned char*>(room + self.n_components),
        )

    cdef uint64_t score_tile(
        self, tuple matrices, Py_ssize_t first, Py_ssize_t count, bint fall_back,
        Pruning* pruning, real* scores, Vec* peak, real* scratch,
    ) noexcept nogil:
        """Fill in joint log-probabilities and their peaks. Returns a bit per impossible row."""
        cdef Py_ssize_t i
        pruning.contenders.count = 0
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
            pruning.contenders.components[pruning.contenders.count] = i
            pruning.contenders.count += 1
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
        cdef Py_ssize_t k = self.n_components, first, count, i, n_impossible = 0
        cdef Vec peak[UNROLL]
        cdef uint64_t impossible
        cdef bint fall_back = output not in (PEAK, JOINT, DISTANCE)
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
                impossible &= impossible - 1
            if output <= LOG_DENSITY:
                write_values(scratch, count, out, first)
            else:
                write_rows(scores, k, count, scratch)
                write_values(scratch, count * k, out, first * k)
        return n_impossible

    def evaluate(self, inputs, str name, cnp.ndarray out not None):
        """Write one of OUTPUTS into `out`, and return the number of impossible rows.

        Those get the prior as their posterior. "peak" is the highest joint log-probability,
        and "distance" is √(-joint).
        """
        cdef Output output = OUTPUTS[name]
        cdef tuple matrices = tuple(self.open(inputs))
        cdef Py_ssize_t k = self.n_components, n_rows = (<Matrix>matrices[0]).n_rows, count
        check_output(out, n_rows if output <= LOG_DENSITY else n_rows * k)
        cdef Buffer tile = new_buffer(k * ROWS + 2 * k)
        cdef Buffer work = new_buffer(max(k * ROWS, self.scratch_size))
        if n_rows * k * self.n_columns < BRIEF:
            count = self.evaluate_rows(matrices, n_rows, output, out, tile.data, work.data)
        else:
            with nogil:
                count = self.evaluate_rows(matrices, n_rows, output, out, tile.data, work.data)
        self.check(matrices)
        return count

    def expect(self, inputs, cnp.ndarray weights, accumulators, values):
        """Add each matrix of `values` to its accumulator, under the posteriors.

        Returns Σ weight · log-density, each component's weight, and the number of impossible rows
        that have weight. Those fall back on their label, or else on the prior.
        """
        cdef tuple matrices = tuple(self.open(inputs)), sums = tuple(accumulators), summed = ()
        cdef Py_ssize_t k = self.n_modelled, n_rows = (<Matrix>matrices[0]).n_rows
        cdef Py_ssize_t scratch_size = self.scratch_size, n_sums = len(sums)
        cdef Accumulator accumulator
        cdef Matrix X
        for accumulator, part in zip(sums, values, strict=True):
            if accumulator is None:
                raise ValueError("An accumulator is missing.")
            X = new_matrix(part, accumulator.n_columns, accumulator.takes_sparse)
            is_alike = X.n_rows == n_rows and accumulator.n_components == k
            if not is_alike or X.sparse != accumulator.takes_sparse:
                raise ValueError("An accumulator does not match the scorer and its input.")
            summed += (X,)
            scratch_size = max(scratch_size, accumulator.scratch_size)
        cdef const double* row_weights = weights_of(weights, n_rows)
        cdef Py_ssize_t height = chunk_height(k)
        cdef Buffer chunk = new_buffer(k * height + ROWS + 2 * self.n_components)
        cdef Buffer scratch = new_buffer(scratch_size), chunk_totals = new_buffer(self.n_components)
        cdef cnp.ndarray totals = np.zeros(self.n_components)
        cdef double* weight = <double*>cnp.PyArray_DATA(totals)
        cdef Py_ssize_t start, count, i, n_impossible = 0
        cdef double log_likelihood = 0, work = 2 * height * k * self.n_columns
        cdef tuple read = matrices + summed
        # The first changes no sum. Unsmoothed classes take any weight for a sighting, so need more.
        cdef real negligible = log(max(EPSILON / 1024, 1e-12 * self.ends_in_labels))
        cdef Pruning pruning = self.new_pruning(negligible, 0, chunk.data + k * height + ROWS)
        with nogil:
            for start in strided(0, n_rows, height):
                if any_stops_before(read, self.n_densities + n_sums, work):
                    break
                count = min(height, n_rows - start)
                log_likelihood += self.weigh_chunk(
                    matrices, start, count, row_weights, &pruning, chunk.data, scratch.data,
                    chunk_totals.data, &n_impossible,
                )
                for i in range(self.n_components):
                    weight[i] += chunk_totals.data[i]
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
        """Fill in weight · posterior, tile after tile, and add up each component's. Returns
        Σ weight · log-density. A background's part of a tile is overwritten by the next tile."""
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
                chunk + first * k, pruning.contenders, peak, tile_weights, pruning.negligible,
                totals,
            )
            while impossible:
                n_impossible[0] += tile_weights[lowest_bit(impossible)] > 0
                impossible &= impossible - 1
        return log_likelihood
