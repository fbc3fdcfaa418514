# The interfaces through which the scorer sees a family of distributions.
#
# A `Density` adds log-densities to the scores of one tile of rows. An `Accumulator` adds rows to
# sufficient statistics, under their responsibilities (row weight × posterior). Scores and
# responsibilities share a layout: component c of a tile's row i is at `c * ROWS + i`.
#
# The file also has two densities that belong to no family, `GivenScores` and `KnownLabels`.
#
# Needs rows/faults, rows/matrix, rows/memory.

cimport cython

import numpy as np

cdef enum:
    # The most rows whose responsibilities are held at a time. It is a heuristic: a longer chunk
    # spreads an accumulator's fixed costs over more rows, but needs more cache.
    CHUNK = 256

at_compile_time(CHUNK // 4 % ROWS == 0)  # a chunk is whole tiles


cdef inline Py_ssize_t chunk_height(Py_ssize_t k) noexcept:
    """Return the number of rows in a chunk, for `k` components.

    It is lower where the components are so many that a chunk would leave a core's own cache.
    """
    return CHUNK if k <= 192 else CHUNK // 2 if k <= 384 else CHUNK // 4


cdef class TileKernel:
    """Base class of kernels that cover some components and some columns.

    The caller allocates `scratch_size` reals and passes them to each call. A subclass reserves
    parts of that scratch in its constructor, and keeps their offsets in fields that end in `_at`.
    """

    cdef readonly Py_ssize_t n_components, n_columns
    cdef Py_ssize_t scratch_size
    cdef bint takes_sparse  # whether X may be a CSR matrix
    cdef int tolerated  # the Fault bits that X may have without an error

    cdef Py_ssize_t reserve(self, Py_ssize_t size) noexcept:
        """Reserve `size` reals of scratch, and return their offset. The first part is at 0."""
        self.scratch_size += round_up(size, LANES)
        return self.scratch_size - round_up(size, LANES)


cdef class Density(TileKernel):
    """Computes the log-density of each row under each component.

    Its parameters never change, so threads may share it.
    """

    cdef object offset  # shape (n_components,): the constant term of each log-density

    cdef int describe(self, tuple shape, offset, Py_ssize_t scratch_size) except -1:
        """Set (n_components, n_columns) and the offset, and reserve the first part of scratch."""
        self.n_components, self.n_columns = shape
        if self.n_components < 1 or self.n_columns < 1:
            raise ValueError("A density needs at least one component and one column.")
        self.offset = np.zeros(self.n_components) + offset
        self.reserve(scratch_size)
        return 0

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        """Add to `scores` the log-densities, less `offset`, of up to ROWS rows from `first` on."""


cdef class Accumulator(TileKernel):
    """Collects the sufficient statistics of an E-step. Threads must not share it.

    Python reads the result from `totals()`, which each subclass defines.
    """

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* scratch,
    ) noexcept nogil:
        """Add up to CHUNK rows, from row `first` on, to the statistics.

        `weights` holds their responsibilities, tile after tile, each tile in the layout of scores.
        `totals[c]` is the sum of those of component c.
        """


cdef class GivenScores(Density):
    """Passes on log-densities that were computed elsewhere. X has a column for each component."""

    def __init__(self, Py_ssize_t n_components):
        self.describe((n_components, n_components), 0, n_components * ROWS)
        self.tolerated = UNBOUNDED

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        cdef Py_ssize_t i
        X.read_tile(first, count, 0, self.n_columns, scratch)
        for i in strided(0, self.n_components * ROWS, LANES):
            store(scores + i, load(scores + i) + load(scratch + i))


@cython.final
cdef class KnownLabels(Density):
    """Rules out every component but a row's label. X is one column of labels, with -1 for none."""

    def __init__(self, Py_ssize_t n_components):
        self.describe((n_components, 1), 0, ROWS)

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        cdef Py_ssize_t c, i
        cdef Vec label, penalty, term
        X.read_tile(first, count, 0, 1, scratch)
        for i in strided(0, ROWS, LANES):
            label = load(scratch + i)
            penalty = select(less(label, splat(0)), splat(0), splat(-INFINITE))
            for c in range(self.n_components):
                term = select(differs(label, splat(c)), penalty, splat(0))
                store(scores + c * ROWS + i, load(scores + c * ROWS + i) + term)
