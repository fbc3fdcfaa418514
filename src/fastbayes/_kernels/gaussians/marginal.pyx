# Gaussians with full covariances, on rows with missing values (Ghahramani and Jordan, 1994).
#
# Take the precision matrix Λ, a row's missing columns M, and z = x - mean, set to 0 on M. Given the
# observed values, the missing ones have
#
#     covariance Λ_MM⁻¹   and   mean ẑ_M = -Λ_MM⁻¹ (Λ z)_M.
#
# The density of the observed values is that of the row completed with ẑ_M, divided by the
# conditional density at its peak. So a row needs a factorisation only of the size of M.
#
# Components go in lanes, because each row has its own M. A "cell" is one entry of a vector or a
# matrix, for a group of LANES components.
#
# Needs counting/by_label, rows/faults, rows/lookup, rows/matrix, rows/memory, scoring/density.

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport M_PI, log

import numpy as np


cdef Buffer in_lanes(values):
    """Return a copy of `values`, whose shape is (k, ...), laid out as (groups, cells, LANES).

    The last component fills the spare lanes.
    """
    k = len(values)
    components = np.minimum(np.arange(round_up(k, LANES)), k - 1)
    padded = np.reshape(values, (k, -1))[components]
    grouped = padded.reshape(-1, LANES, padded.shape[1]).mT
    return new_table(grouped, grouped.shape)


cdef precisions_from(roots):
    """Return U Uᵀ for each root U, computed a few rows at a time so that Ctrl-C is prompt."""
    precisions, d = np.empty(roots.shape), roots.shape[1]
    height = 1 + SIGNAL_INTERVAL // 4 // roots.size
    for top in range(0, d, height):
        rows = slice(top, top + height)
        np.einsum("cim,cjm->cij", roots[:, rows], roots, out=precisions[:, rows])
        PyErr_CheckSignals()
    return precisions


cdef inline Vec cell(const real* table, Py_ssize_t index) noexcept nogil:
    return load(table + index * LANES)


cdef inline void set_cell(real* table, Py_ssize_t index, Vec value) noexcept nogil:
    store(table + index * LANES, value)


cdef struct Completion:
    # One row, and its completion under one group of components. All pointers are into scratch.
    Py_ssize_t n_missing
    Py_ssize_t* missing  # the columns M, in ascending order
    real* x  # the row as it was read
    real* z  # the completed row, less the mean
    real* factor  # Λ_MM = L D Lᵀ: L below the diagonal, 1 / D on it, and D Lᵀ above
    real* vector  # a cell for each missing value: the input and the output of `solve`


cdef struct CompletionLayout:
    Py_ssize_t missing, x, z, factor, vector  # offsets in the scratch


cdef CompletionLayout lay_out_completion(TileKernel owner) noexcept:
    """Reserve the parts of a Completion in the owner's scratch, and return their offsets."""
    cdef Py_ssize_t d = owner.n_columns, size = d * LANES
    return CompletionLayout(
        owner.reserve(size), owner.reserve(size), owner.reserve(size), owner.reserve(d * size),
        owner.reserve(size),
    )


cdef inline Completion start_completion(
    Matrix X, Py_ssize_t i, real* scratch, CompletionLayout layout
) noexcept nogil:
    """Read a row and list its missing columns. `MarginalGaussian.complete` does the rest."""
    cdef Py_ssize_t j, d = X.n_columns
    cdef Completion row = Completion(
        0, <Py_ssize_t*>(scratch + layout.missing), scratch + layout.x, scratch + layout.z,
        scratch + layout.factor, scratch + layout.vector,
    )
    X.read_span(i, 0, d, row.x)
    for j in range(d):
        row.missing[row.n_missing] = j
        row.n_missing += row.x[j] != row.x[j]
    return row


cdef inline double work_of(Completion row, double d) noexcept nogil:
    """Estimate the multiply-adds of completing a row for one group, to pace checks for Ctrl-C.

    Sums that wait on one another count several times.
    """
    return LANES * (d * d + 2.0 * row.n_missing * row.n_missing * row.n_missing)


cdef inline void factorise(Completion row, const real* precision, Py_ssize_t d) noexcept nogil:
    """Write the L D Lᵀ factorisation of Λ_MM into `row.factor`.

    A pivot is kept at no less than EPSILON times its diagonal entry, so that it stays positive.
    """
    cdef Py_ssize_t a, b, i, m = row.n_missing
    cdef Vec entry, rest
    for a in range(m):
        for b in range(a + 1):
            entry = rest = cell(precision, row.missing[a] * d + row.missing[b])
            for i in range(b):
                rest = mul_sub(cell(row.factor, b * m + i), cell(row.factor, i * m + a), rest)
            if b < a:
                set_cell(row.factor, b * m + a, rest)
                set_cell(row.factor, a * m + b, rest * cell(row.factor, b * m + b))
            else:
                set_cell(row.factor, a * m + a, splat(1) / maximum(rest, entry * splat(EPSILON)))


cdef inline void solve(Completion row, Py_ssize_t first) noexcept nogil:
    """Multiply `row.vector` by Λ_MM⁻¹, from entry `first` on. Earlier entries count as 0."""
    cdef Py_ssize_t a, b, m = row.n_missing
    cdef Vec rest
    for a in range(first, m):
        rest = cell(row.vector, a)
        for b in range(first, a):
            rest = mul_sub(cell(row.factor, a * m + b), cell(row.vector, b), rest)
        set_cell(row.vector, a, rest)
    for a in range(m - 1, first - 1, -1):
        rest = cell(row.vector, a) * cell(row.factor, a * m + a)
        for b in range(a + 1, m):
            rest = mul_sub(cell(row.factor, b * m + a), cell(row.vector, b), rest)
        set_cell(row.vector, a, rest)


cdef inline void conditional_covariances(Completion row, Py_ssize_t a) noexcept nogil:
    """Put into `row.vector` the covariances of missing value `a` with itself and each later one."""
    clear(row.vector, row.n_missing * LANES)
    set_cell(row.vector, a, splat(1))
    solve(row, a)


cdef inline Vec lane_dot(const real* a, const real* b, Py_ssize_t size) noexcept nogil:
    """Return the dot product of two vectors of `size` cells, separately in each lane."""
    cdef Vec even = splat(0), odd = cell(a, size - 1) * cell(b, size - 1) if size & 1 else splat(0)
    cdef Py_ssize_t j
    for j in range(0, size - 1, 2):
        even = mul_add(cell(a, j), cell(b, j), even)
        odd = mul_add(cell(a, j + 1), cell(b, j + 1), odd)
    return even + odd


@cython.final
cdef class MarginalGaussian(Density):
    """Scores a row by the marginal log-density of its observed values.

    `means` has shape (k, d). `roots` has shape (k, d, d), or (1, d, d) for a tied covariance. A
    root U is upper-triangular, with Λ = U Uᵀ. The log-density is that at the peak, less half the
    squared Mahalanobis distance. Either part can be left out.
    """

    cdef Buffer means, whiteners, precisions
    cdef Py_ssize_t root_stride  # 0 if the covariance is tied
    cdef CompletionLayout layout
    cdef bint with_peak, with_distance

    def __init__(self, means, roots, bint with_peak=True, bint with_distance=True):
        k, d = means.shape
        self.root_stride = d * d if len(roots) == k else 0
        if roots.shape not in ((k, d, d), (1, d, d)):
            raise ValueError(f"Expected roots of shape {(k, d, d)}, got {roots.shape}.")
        offset = (np.log(np.einsum("cii->ci", roots)) - np.log(2 * np.pi) / 2).sum(axis=1)
        self.describe((k, d), offset * with_peak, row_scores_size(k))
        self.with_peak = with_peak
        self.with_distance = with_distance
        self.layout = lay_out_completion(self)
        self.tolerated = MISSING
        self.means = in_lanes(means)
        self.whiteners = in_lanes(roots.mT)
        self.precisions = in_lanes(precisions_from(roots))

    cdef inline void complete(self, Completion row, Py_ssize_t c) noexcept nogil:
        """Fill in `row.z` and `row.factor`, for the group of components from c on."""
        cdef Py_ssize_t a, j, d = self.n_columns
        cdef const real* precision = self.precisions.data + c * self.root_stride
        for j in range(d):
            set_cell(row.z, j, splat(row.x[j]) - cell(self.means.data + c * d, j))
        for a in range(row.n_missing):
            set_cell(row.z, row.missing[a], splat(0))
        for a in range(row.n_missing):
            set_cell(row.vector, a, lane_dot(precision + row.missing[a] * d * LANES, row.z, d))
        factorise(row, precision, d)
        solve(row, 0)
        for a in range(row.n_missing):
            set_cell(row.z, row.missing[a], splat(0) - cell(row.vector, a))

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* row_scores
    ) noexcept nogil:
        cdef Py_ssize_t i, c, j, k = self.n_components, d = self.n_columns
        cdef Completion row
        cdef Vec twice_score, whitened
        cdef const real* whitener
        for i in range(count):
            row = start_completion(X, first + i, row_scores, self.layout)
            for c in strided(0, k, LANES):
                if X.stops_before(work_of(row, d)):
                    return
                self.complete(row, c)
                whitener = self.whiteners.data + c * self.root_stride
                # Twice the score is |M| log 2π - log det Λ_MM - ‖Uᵀ z‖².
                twice_score = splat(self.with_peak * row.n_missing * log(2 * M_PI))
                for j in range(row.n_missing if self.with_peak else 0):
                    twice_score = twice_score + logarithm(cell(row.factor, j * row.n_missing + j))
                for j in range(d if self.with_distance else 0):
                    whitened = lane_dot(whitener + j * LANES * d, row.z, j + 1)
                    twice_score = mul_sub(whitened, whitened, twice_score)
                store(row_scores + i * round_up(k, LANES) + c, twice_score * splat(0.5))
        add_row_scores(scores, row_scores, k, count)

    def impute(self, values, cnp.ndarray posteriors not None):
        """Return the mean and the variance of each missing value under the mixture.

        `posteriors` has shape (n_rows, k). Both results have shape (n_rows, d), and are 0 where a
        value is observed. A variance adds those between and within the components.
        """
        cdef Matrix X = new_matrix(values, self.n_columns, False)
        cdef Py_ssize_t i, c, a, lane, k = self.n_components, d = self.n_columns
        cdef const real* shares = <const real*>items_of(posteriors, REAL_TYPE, X.n_rows * k)
        cdef cnp.ndarray moments = np.zeros((3, X.n_rows, d))
        cdef Py_ssize_t size = X.n_rows * d
        cdef double* first = <double*>cnp.PyArray_DATA(moments)
        cdef MomentTables cells = MomentTables(first, first + size, first + 2 * size)
        cdef Buffer work = new_buffer(self.scratch_size)
        cdef Completion row
        cdef Py_ssize_t j
        cdef double share, mean
        with nogil:
            for i in range(X.n_rows):
                row = start_completion(X, i, work.data, self.layout)
                for c in strided(0, k, LANES):
                    if X.stops_before(work_of(row, d)):
                        break
                    self.complete(row, c)
                    for a in range(row.n_missing):
                        conditional_covariances(row, a)
                        j = row.missing[a]
                        for lane in range(min(<Py_ssize_t>LANES, k - c)):
                            share = shares[i * k + c + lane]
                            mean = self.means.data[c * d + j * LANES + lane]
                            mean += row.z[j * LANES + lane]
                            absorb_one(cells, i * d + j, mean, share)
                            cells.squares[i * d + j] += share * row.vector[a * LANES + lane]
        X.check(MISSING)
        return moments[1], moments[2]


cdef class CompletedScatter(Accumulator):
    """Accumulates the expected Σ w z and Σ w z zᵀ of rows with missing values.

    Here z = x - centre. Missing values are replaced by their conditional means under `gaussian`,
    and their conditional covariance is added to the products. If the covariance is tied, the
    products of all components are pooled.
    """

    cdef MarginalGaussian gaussian
    cdef Buffer shifts
    cdef Py_ssize_t variance_shares_at
    cdef CompletionLayout layout
    cdef cnp.ndarray sums, squares

    def __init__(self, MarginalGaussian gaussian not None, shifts):
        """Start from zero. `shifts` are the means less the centres of the sums."""
        k, d = self.n_components, self.n_columns = gaussian.n_components, gaussian.n_columns
        self.reserve(row_scores_size(k))
        self.variance_shares_at = self.reserve(row_scores_size(k))
        self.layout = lay_out_completion(self)
        self.tolerated = MISSING
        self.gaussian = gaussian
        self.shifts = in_lanes(np.broadcast_to(shifts, (k, d)))
        groups = round_up(k, LANES) // LANES
        self.sums = np.zeros((groups, d, LANES))
        self.squares = np.zeros((groups if gaussian.root_stride else 1, d * d, LANES))

    def totals(self):
        """Return the sums, of shape (k, d), and the products' lower triangles, (k or 1, d, d)."""
        k, d = self.n_components, self.n_columns
        squares = self.squares.mT if self.gaussian.root_stride else self.squares.sum(axis=2)
        return self.sums.mT.reshape(-1, d)[:k], squares.reshape(-1, d, d)[:k]

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* scratch,
    ) noexcept nogil:
        self.add_rows(X, first, count, weights, weights, scratch)

    cdef void add_rows(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* variance_weights, real* shares,
    ) noexcept nogil:
        """Do the work of `accumulate`, with separate weights for the conditional covariances."""
        cdef Py_ssize_t i, c, at, k = self.n_components
        cdef real* variance_shares = shares + self.variance_shares_at
        cdef Completion row
        cdef Vec share
        for i in range(count):
            if i % ROWS == 0:
                by_row(weights + i * k, k, shares)
                by_row(variance_weights + i * k, k, variance_shares)
            row = start_completion(X, first + i, shares, self.layout)
            for c in strided(0, k, LANES):
                at = i % ROWS * round_up(k, LANES) + c
                share = load(shares + at)
                if X.stops_before(work_of(row, self.n_columns)):
                    return
                if any_lane(less(splat(0), share)):
                    self.gaussian.complete(row, c)
                    self.add_row(row, c, share, load(variance_shares + at))

    cdef inline void add_row(
        self, Completion row, Py_ssize_t c, Vec share, Vec variance_share
    ) noexcept nogil:
        """Add a completed row to the group from c on, whose responsibilities are `share`."""
        cdef Py_ssize_t i, j, entry, d = self.n_columns
        cdef real* sums = <real*>cnp.PyArray_DATA(self.sums) + c * d
        cdef real* squares = <real*>cnp.PyArray_DATA(self.squares) + c * self.gaussian.root_stride
        cdef Vec weighted
        for i in range(d):
            set_cell(row.z, i, cell(row.z, i) + cell(self.shifts.data + c * d, i))
            weighted = share * cell(row.z, i)
            set_cell(sums, i, cell(sums, i) + weighted)
            for j in range(i + 1):
                entry = i * d + j
                set_cell(squares, entry, mul_add(weighted, cell(row.z, j), cell(squares, entry)))
        for j in range(row.n_missing):
            conditional_covariances(row, j)
            for i in range(j, row.n_missing):
                entry = row.missing[i] * d + row.missing[j]
                weighted = mul_add(variance_share, cell(row.vector, i), cell(squares, entry))
                set_cell(squares, entry, weighted)
