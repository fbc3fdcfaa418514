# The two halves of a family, as the scorer sees them. Both work on `scores`: ROWS values for
# each component in turn.
#
# Needs rows/faults, rows/matrix, rows/memory.

cimport cython

import numpy as np

cdef enum:
    CHUNK = 256  # the most rows whose responsibilities are held at a time

at_compile_time(CHUNK // 4 % ROWS == 0)  # a chunk is whole tiles


cdef inline Py_ssize_t chunk_height(Py_ssize_t k) noexcept:
    """Fewer where the components are so many that a chunk would leave a core's own cache."""
    return CHUNK if k <= 192 else CHUNK // 2 if k <= 384 else CHUNK // 4


cdef class TileKernel:
    """Some components over some columns. Each call gets scratch, of which it reserves parts."""

    cdef readonly Py_ssize_t n_components, n_columns
    cdef Py_ssize_t scratch_size
    cdef bint takes_sparse
    cdef int tolerated  # the faults in X that are no error

    cdef Py_ssize_t reserve(self, Py_ssize_t size) noexcept:
        """Returns the place of the new part. The first is at 0."""
        self.scratch_size += round_up(size, LANES)
        return self.scratch_size - round_up(size, LANES)


cdef class Density(TileKernel):
    """Immutable parameters."""

    cdef object offset  # the part of each log-density that no row changes

    cdef int describe(self, tuple shape, offset, Py_ssize_t scratch_size) except -1:
        """Reserves the first part of the scratch."""
        self.n_components, self.n_columns = shape
        if self.n_components < 1 or self.n_columns < 1:
            raise ValueError("A density needs at least one component and one column.")
        self.offset = np.zeros(self.n_components) + offset
        self.reserve(scratch_size)
        return 0

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        """Add the log-densities, less `offset`, of at most ROWS rows."""


cdef class Accumulator(TileKernel):
    """Statistics that one call adds to. It is not shared between threads."""

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights,
        const real* totals, real* scratch,
    ) noexcept nogil:
        """Add at most CHUNK rows. `weights` has the layout of `scores`, tile after tile, and
        `totals` has each component's sum of them."""


cdef class GivenScores(Density):
    """Log-densities that were computed elsewhere: X has a column for each component."""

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
    """Rules out every component but the one that X, a column of labels, names. -1 is none."""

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
