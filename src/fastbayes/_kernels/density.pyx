# The two halves of a family, as the scorer sees them. Both work on `scores`: ROWS values for
# each component in turn.

import numpy as np

cdef enum:
    CHUNK = 256  # rows whose responsibilities are held at a time


cdef class Density:
    """Immutable parameters of some components over some columns."""

    cdef readonly Py_ssize_t n_components, n_columns
    cdef object offset  # the part of each log-density that no row changes
    cdef Py_ssize_t scratch_size
    cdef bint takes_sparse
    cdef int tolerated  # the faults in X that are no error

    cdef int describe(self, tuple shape, offset, Py_ssize_t scratch_size) except -1:
        self.n_components, self.n_columns = shape
        if self.n_components < 1 or self.n_columns < 1:
            raise ValueError("A density needs at least one component and one column.")
        self.offset = np.zeros(self.n_components) + offset
        self.scratch_size = scratch_size
        return 0

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        """Add the log-densities, less `offset`, of at most ROWS rows."""


cdef class Accumulator:
    """Statistics that one call adds to. It is not shared between threads."""

    cdef readonly Py_ssize_t n_components, n_columns
    cdef Py_ssize_t scratch_size
    cdef int tolerated

    cdef void accumulate(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, const real* weights, real* scratch
    ) noexcept nogil:
        """Add at most CHUNK rows. `weights` has the layout of `scores`, tile after tile."""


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
        for i in steps(0, self.n_components * ROWS, LANES):
            store(scores + i, load(scores + i) + load(scratch + i))


cdef class KnownLabels(Density):
    """Rules out every component but the one that X, a column of labels, names."""

    def __init__(self, Py_ssize_t n_components):
        self.describe((n_components, 1), 0, ROWS)

    cdef void add_log_density(
        self, Matrix X, Py_ssize_t first, Py_ssize_t count, real* scores, real* scratch
    ) noexcept nogil:
        cdef Py_ssize_t c, i
        cdef Mask other
        X.read_tile(first, count, 0, 1, scratch)
        for c in range(self.n_components):
            for i in steps(0, ROWS, LANES):
                other = differs(load(scratch + i), splat(c))
                store(scores + i, select(other, splat(-INFINITE), load(scores + i)))
            scores += ROWS
