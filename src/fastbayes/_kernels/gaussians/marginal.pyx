# Gaussians with full covariances, on rows with gaps. Components go in lanes, because each row
# has its own gaps.
#
# With precision Λ, the gaps M, and z = x - mean set to 0 on M: the gaps have the conditional
# covariance Λ_MM⁻¹ and the conditional mean ẑ_M = -Λ_MM⁻¹ (Λ z)_M. The density of the rest is
# that of the completed row, divided by the conditional density at its peak. So a row costs a
# factorisation of the size of its gaps, not of its values.
#
# Needs counting/by_label, rows/faults, rows/lookup, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport M_PI, log

import numpy as np


cdef Buffer in_lanes(values):
    """By group of LANES components, then cell, then lane. The last component fills spare lanes."""
    k = len(values)
    padded = np.reshape(values, (k, -1))[np.minimum(np.arange(round_up(k, LANES)), k - 1)]
    grouped = padded.reshape(-1, LANES, padded.shape[1]).mT
    return new_table(grouped, grouped.shape)


cdef precisions_from(roots):
    """U Uᵀ, a few lines at a time so that Ctrl-C is prompt."""
    precisions, d = np.empty(roots.shape), roots.shape[1]
    height = 1 + WORK_UNHEEDED // 4 // roots.size
    for top in range(0, d, height):
        lines = slice(top, top + height)
        np.einsum("cim,cjm->cij", roots[:, lines], roots, out=precisions[:, lines])
        PyErr_CheckSignals()
    return precisions


cdef inline Vec cell(const real* table, Py_ssize_t index) noexcept nogil:
    return load(table + index * LANES)


cdef inline void set_cell(real* table, Py_ssize_t index, Vec value) noexcept nogil:
    store(table + index * LANES, value)


cdef struct Completion:
    Py_ssize_t n_missing
    Py_ssize_t* gaps
    real* x
    real* z  # the completed row, less the mean
    real* factor  # Λ_MM = L D Lᵀ: L below the diagonal, 1 / D on it, and D Lᵀ above
    real* vector  # one value for each gap


cdef struct Layout:
    Py_ssize_t gaps, x, z, factor, vector  # a completion's places in the scratch


cdef Layout lay_out_completion(TileKernel owner) noexcept:
    cdef Py_ssize_t d = owner.n_columns, line = d * LANES
    return Layout(
        owner.reserve(line), owner.reserve(line), owner.reserve(line), owner.reserve(d * line),
        owner.reserve(line),
    )


cdef inline Completion start_completion(
    Matrix X, Py_ssize_t row, real* scratch, Layout at
) noexcept nogil:
    cdef Py_ssize_t j, d = X.n_columns
    cdef Completion it = Completion(
        0, <Py_ssize_t*>(scratch + at.gaps), scratch + at.x, scratch + at.z, scratch + at.factor,
        scratch + at.vector,
    )
    X.read_span(row, 0, d, it.x)
    for j in range(d):
        it.gaps[it.n_missing] = j
        it.n_missing += it.x[j] != it.x[j]
    return it


cdef inline double work_of(Completion it, double d) noexcept nogil:
    """For one group of components. Sums that wait on one another count several times."""
    return LANES * (d * d + 2.0 * it.n_missing * it.n_missing * it.n_missing)


cdef inline void factorise(Completion it, const real* precision, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t a, b, i, m = it.n_missing
    cdef Vec whole, rest
    for a in range(m):
        for b in range(a + 1):
            whole = rest = cell(precision, it.gaps[a] * d + it.gaps[b])
            for i in range(b):
                rest = mul_sub(cell(it.factor, b * m + i), cell(it.factor, i * m + a), rest)
            if b < a:
                set_cell(it.factor, b * m + a, rest)
                set_cell(it.factor, a * m + b, rest * cell(it.factor, b * m + b))
            else:
                set_cell(it.factor, a * m + a, splat(1) / maximum(rest, whole * splat(EPSILON)))


cdef inline void solve(Completion it, Py_ssize_t first) noexcept nogil:
    """vector = Λ_MM⁻¹ vector, from entry `first` on. The entries before it count as 0."""
    cdef Py_ssize_t a, b, m = it.n_missing
    cdef Vec rest
    for a in range(first, m):
        rest = cell(it.vector, a)
        for b in range(first, a):
            rest = mul_sub(cell(it.factor, a * m + b), cell(it.vector, b), rest)
        set_cell(it.vector, a, rest)
    for a in range(m - 1, first - 1, -1):
        rest = cell(it.vector, a) * cell(it.factor, a * m + a)
        for b in range(a + 1, m):
            rest = mul_sub(cell(it.factor, b * m + a), cell(it.vector, b), rest)
        set_cell(it.vector, a, rest)


cdef inline void conditional_covariances(Completion it, Py_ssize_t a) noexcept nogil:
    """Put those of gap `a` with itself and each later gap into `vector`."""
    clear(it.vector, it.n_missing * LANES)
    set_cell(it.vector, a, splat(1))
    solve(it, a)


cdef inline Vec lane_dot(const real* a, const real* b, Py_ssize_t size) noexcept nogil:
    cdef Vec even = splat(0), odd = cell(a, size - 1) * cell(b, size - 1) if size & 1 else splat(0)
    cdef Py_ssize_t j
    for j in range(0, size - 1, 2):
        even = mul_add(cell(a, j), cell(b, j), even)
        odd = mul_add(cell(a, j + 1), cell(b, j + 1), odd)
    return even + odd


@cython.final
cdef class MarginalGaussian(Density):
    """The log-density of the values that a row has.

    A root U is upper-triangular, with Λ = U Uᵀ. There is one for each component, or one for all.
    """

    cdef Buffer means, whiteners, precisions
    cdef Py_ssize_t root_stride  # 0 if there is one for all
    cdef Layout layout

    def __init__(self, means, roots):
        k, d = means.shape
        self.root_stride = d * d if len(roots) == k else 0
        if roots.shape not in ((k, d, d), (1, d, d)):
            raise ValueError(f"Expected roots of shape {(k, d, d)}, got {roots.shape}.")
        offset = (np.log(np.einsum("cii->ci", roots)) - np.log(2 * np.pi) / 2).sum(axis=1)
        self.describe((k, d), offset, row_scores_size(k))
        self.layout, self.tolerated = lay_out_completion(self), MISSING
        self.means, self.whiteners = in_lanes(means), in_lanes(roots.mT)
        self.precisions = in_lanes(precisions_from(roots))

    cdef inline void complete(self, Completion it, Py_ssize_t c) noexcept nogil:
        """Fill in `z` and `factor`, for the components from c on."""
        cdef Py_ssize_t a, j, d = self.n_columns
        cdef const real* precision = self.precisions.data + c * self.root_stride
        for j in range(d):
            set_cell(it.z, j, splat(it.x[j]) - cell(self.means.data + c * d, j))
        for a in range(it.n_missing):
            set_cell(it.z, it.gaps[a], splat(0))
        for a in range(it.n_missing):
            set_cell(it.vector, a, lane_dot(precision + it.gaps[a] * d * LANES, it.z, d))
        factorise(it, precision, d)
        solve(it, 0)
        for a in range(it.n_missing):
            set_cell(it.z, it.gaps[a], splat(0) - cell(it.vector, a))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* sums
    ) noexcept nogil:
        cdef Py_ssize_t i, c, j, k = self.n_components, d = self.n_columns
        cdef Completion it
        cdef Vec twice, white
        cdef const real* whitener
        for i in range(count):
            it = start_completion(X, first + i, sums, self.layout)
            for c in strided(0, k, LANES):
                if X.stops_before(work_of(it, d)):
                    return
                self.complete(it, c)
                whitener = self.whiteners.data + c * self.root_stride
                twice = splat(it.n_missing * log(2 * M_PI))
                for j in range(it.n_missing):
                    twice = twice + logarithm(cell(it.factor, j * it.n_missing + j))
                for j in range(d):
                    white = lane_dot(whitener + j * LANES * d, it.z, j + 1)
                    twice = mul_sub(white, white, twice)
                store(sums + i * round_up(k, LANES) + c, twice * splat(0.5))
        add_row_scores(scores, sums, k, count)

    def impute(self, values, cnp.ndarray posteriors not None):
        """The mean and the variance of each gap under the mixture, row by row."""
        cdef Matrix X = new_matrix(values, self.n_columns, False)
        cdef Py_ssize_t row, c, a, lane, k = self.n_components, d = self.n_columns
        cdef const real* shares = <const real*>items_of(posteriors, REAL_TYPE, X.n_rows * k)
        cdef cnp.ndarray moments = np.zeros((3, X.n_rows, d))
        cdef Py_ssize_t size = X.n_rows * d
        cdef double* first = <double*>cnp.PyArray_DATA(moments)
        cdef Cells cells = Cells(first, first + size, first + 2 * size)
        cdef Buffer work = new_buffer(self.scratch_size)
        cdef Completion it
        cdef Py_ssize_t j
        cdef double share, mean
        with nogil:
            for row in range(X.n_rows):
                it = start_completion(X, row, work.data, self.layout)
                for c in strided(0, k, LANES):
                    if X.stops_before(work_of(it, d)):
                        break
                    self.complete(it, c)
                    for a in range(it.n_missing):
                        conditional_covariances(it, a)
                        j = it.gaps[a]
                        for lane in range(min(<Py_ssize_t>LANES, k - c)):
                            share = shares[row * k + c + lane]
                            mean = self.means.data[c * d + j * LANES + lane]
                            mean += it.z[j * LANES + lane]
                            absorb_one(cells, row * d + j, mean, share)
                            cells.squares[row * d + j] += share * it.vector[a * LANES + lane]
        X.check(MISSING)
        return moments[1], moments[2]


cdef class CompletedScatter(Accumulator):
    """Scatter's full sums, as they are expected under a MarginalGaussian. Where that has one
    root for all, the products are pooled."""

    cdef MarginalGaussian gaussian
    cdef Buffer shifts
    cdef Layout layout
    cdef cnp.ndarray sums, squares

    def __init__(self, MarginalGaussian gaussian not None, shifts):
        """`shifts` are the means less the centres about which the sums are taken."""
        k, d = self.n_components, self.n_columns = gaussian.n_components, gaussian.n_columns
        self.reserve(row_scores_size(k))
        self.layout, self.tolerated = lay_out_completion(self), MISSING
        self.gaussian, self.shifts = gaussian, in_lanes(np.broadcast_to(shifts, (k, d)))
        groups = round_up(k, LANES) // LANES
        self.sums = np.zeros((groups, d, LANES))
        self.squares = np.zeros((groups if gaussian.root_stride else 1, d * d, LANES))

    def totals(self):
        k, d = self.n_components, self.n_columns
        squares = self.squares.mT if self.gaussian.root_stride else self.squares.sum(axis=2)
        return self.sums.mT.reshape(-1, d)[:k], squares.reshape(-1, d, d)[:k]

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* shares,
    ) noexcept nogil:
        cdef Py_ssize_t i, c, k = self.n_components
        cdef Completion it
        cdef Vec share
        for i in range(count):
            if i % ROWS == 0:
                by_row(weights + i * k, k, shares)
            it = start_completion(X, first + i, shares, self.layout)
            for c in strided(0, k, LANES):
                share = load(shares + i % ROWS * round_up(k, LANES) + c)
                if X.stops_before(work_of(it, self.n_columns)):
                    return
                if any_lane(less(splat(0), share)):
                    self.gaussian.complete(it, c)
                    self.add_row(it, c, share)

    cdef inline void add_row(self, Completion it, Py_ssize_t c, Vec share) noexcept nogil:
        cdef Py_ssize_t i, j, at, d = self.n_columns
        cdef real* sums = <real*>cnp.PyArray_DATA(self.sums) + c * d
        cdef real* squares = <real*>cnp.PyArray_DATA(self.squares) + c * self.gaussian.root_stride
        cdef Vec weighted
        for i in range(d):
            set_cell(it.z, i, cell(it.z, i) + cell(self.shifts.data + c * d, i))
            weighted = share * cell(it.z, i)
            set_cell(sums, i, cell(sums, i) + weighted)
            for j in range(i + 1):
                at = i * d + j
                set_cell(squares, at, mul_add(weighted, cell(it.z, j), cell(squares, at)))
        for j in range(it.n_missing):
            conditional_covariances(it, j)
            for i in range(j, it.n_missing):
                at = it.gaps[i] * d + it.gaps[j]
                set_cell(squares, at, mul_add(share, cell(it.vector, i), cell(squares, at)))
