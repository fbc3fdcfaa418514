# Finds each row's two nearest centres approximately, by the 8-bit scores alone.
#
# Nothing is compared again in floating point, because a mini-batch step does not need exact labels.
#
# With many centres, the search works like an inverted-file index. The caller orders the centres so
# that each run of CENTRES_PER_CELL consecutive ones, a "cell", lies close together. A row is first
# scored against the cells' means, and then only against the centres of the nearest cells. Python
# knows the size of a cell as `centres_per_cell`.
#
# Needs rounded/rounded_products, rounded/rounding, rows/matrix, rows/memory.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t

import numpy as np

cdef enum:
    # A multiple of every vector width. Smaller cells would prune more, but have more means to
    # score.
    CENTRES_PER_CELL = 64
    # The rows that are sorted into cells at a time. It is a heuristic: more rows fill each cell's
    # blocks better, but their codes take more of the cache. Their indices must fit in 16 bits.
    ROWS_PER_CHUNK = 1024

at_compile_time(CENTRES_PER_CELL % LANES == 0)  # a cell is whole vectors

centres_per_cell = CENTRES_PER_CELL


@cython.final
cdef class ApproximateKernel:
    """An approximate search of one block of rows.

    `means` has the mean of each cell of centres, and a row is scored against the centres of at
    least `n_visits` cells. If `means` is None, every row is scored against all centres.
    """

    cdef RoundedCentres centres, means
    cdef Matrix X
    cdef Py_ssize_t n_visits
    cdef Py_ssize_t height  # the rows in a chunk, which are rounded and searched together
    cdef Frame frame
    cdef real read_error
    cdef Buffer points  # TALL rows in the frame's coordinates, before they are rounded
    cdef Buffer codes  # the chunk's rows, rounded
    cdef Buffer scores  # STRIP rows' scores against the means
    cdef Buffer row_buffer  # owns the memory of `rows`
    cdef RoundedRow* rows
    cdef cnp.ndarray visitors  # for each cell, the chunk's rows that are to be scored against it
    cdef cnp.ndarray n_visitors  # the length of each of those lists

    def __init__(
        self, RoundedCentres centres not None, values, RoundedCentres means, Py_ssize_t n_visits
    ):
        cdef Frame frame = centres.frame
        cdef Py_ssize_t n_cells
        self.centres, self.means, self.n_visits = centres, means, n_visits
        self.X = new_listed_matrix(values, frame.d, False)
        self.height = STRIP if means is None else max(min(ROWS_PER_CHUNK, self.X.n_rows), 1)
        self.frame = frame
        self.read_error = frame.read_error(self.X)
        self.points = new_buffer(TALL * frame.stride)
        self.row_buffer = new_rows(self.height)
        self.codes = new_buffer(self.height * frame.width // 4)
        self.rows = <RoundedRow*>self.row_buffer.data
        if means is not None:
            n_cells = round_up(centres.k, CENTRES_PER_CELL) // CENTRES_PER_CELL
            if means.frame is not frame or means.k != n_cells:
                raise ValueError("The means do not match the cells.")
            self.scores = new_buffer(STRIP * means.padded)
            self.visitors = np.empty((means.padded, self.height), np.uint16)
            self.n_visitors = np.empty(means.padded, np.int32)

    def two_nearest(self):
        """Return four arrays of shape (n_rows,): labels, lowest scores, second lowest, and slack.

        Scores are squared distances in the frame's units, times the centres' factors. The slack is
        the most by which rounding changed the row's distance to its centre.
        """
        cdef Py_ssize_t first, count, i, n = self.X.n_rows
        cdef cnp.ndarray labels = np.empty(n, np.int32)
        cdef cnp.ndarray figures = np.empty((3, n), dtype)
        cdef real* best = <real*>cnp.PyArray_DATA(figures)
        cdef real* second = best + n
        cdef real* slack = best + 2 * n
        cdef int32_t* label = <int32_t*>cnp.PyArray_DATA(labels)
        cdef RoundedRow* row
        with nogil:
            for first in strided(0, n, self.height):
                count = min(self.height, n - first)
                self.read_chunk(first, count)
                if self.means is None:
                    self.visit(NULL, count, 0, self.centres.padded, first + count)
                else:
                    self.visit_cells(count)
                for i in range(first, first + count):
                    row = self.rows + i - first
                    best[i] = least_lane(row.best)
                    label[i] = min(best_centre(row, best[i]), self.centres.k - 1)
                    second[i] = runner_up(row, label[i] % LANES)
                    slack[i] = row.rounded.error + self.centres.errors.data[label[i]]
        return labels, *figures

    cdef void read_chunk(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """Read and round the chunk of `count` rows that starts at row `first`."""
        cdef Placed placed[TALL]
        cdef Py_ssize_t i, slot, size
        cdef real* x
        cdef uint8_t* codes
        for i in range(count):
            slot = i % TALL
            size = min(<Py_ssize_t>TALL, count - i)
            if slot == 0:
                read_placed(
                    self.frame, self.X, first + i, size, self.points.data, placed, self.read_error
                )
            x = self.points.data + slot * self.frame.stride
            codes = <uint8_t*>self.codes.data + i * self.frame.width
            start_row(self.rows + i, codes, self.frame.round_row(x, placed[slot], codes))

    cdef void visit(
        self, const uint16_t* visitors, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        Py_ssize_t next_row,
    ) noexcept nogil:
        """Score `count` of the chunk's rows against the centres from `start` to `stop`.

        They are those in `visitors`, or the first ones if that is NULL. The input's rows from
        `next_row` on are prefetched.
        """
        cdef RoundedRow* listed[ROWS_PER_CHUNK + TALL]
        cdef Py_ssize_t i
        for i in range(count):
            listed[i] = self.rows + (visitors[i] if visitors else i)
        cdef RowsAhead ahead = rows_ahead(self.X, next_row, STRIP)
        if count:
            stop = min(stop, self.centres.padded)
            score_rows(self.centres, listed, count, start, stop, &ahead, BEST | SECOND)

    cdef void visit_cells(self, Py_ssize_t count) noexcept nogil:
        """Score each of the chunk's rows against the centres of its nearest cells."""
        cdef uint16_t* visitors = <uint16_t*>cnp.PyArray_DATA(self.visitors)
        cdef int32_t* sizes = <int32_t*>cnp.PyArray_DATA(self.n_visitors)
        cdef Py_ssize_t i, first, cell, size, padded = self.means.padded
        cdef RoundedRow* row
        cdef Vec limit
        cdef uint64_t near
        memset(sizes, 0, padded * sizeof(int32_t))
        for i in range(count):
            self.rows[i].scores = self.scores.data + i % STRIP * padded
        for i in range(count):
            row = self.rows + i
            if i % STRIP == 0:
                size = min(<Py_ssize_t>STRIP, count - i)
                score_all(self.means, row, size, rows_ahead(self.X, 0, 0))
            limit = splat(limit_of(row.scores, self.means.k, least_lane(row.best), self.n_visits))
            for first in strided(0, padded, LANES):
                near = lane_bits(less(load(row.scores + first), limit))
                while near:
                    cell = first + lowest_bit(near)
                    near &= near - 1
                    visitors[cell * self.height + sizes[cell]] = i
                    sizes[cell] += 1
            # Forget the means' scores before the centres are scored.
            start_row(row, row.codes, row.rounded)
        # Cell by cell, so that a cell's codes stay in cache for all of its rows.
        for cell in range(self.means.k):
            first = cell * CENTRES_PER_CELL
            self.visit(
                visitors + cell * self.height, sizes[cell], first, first + CENTRES_PER_CELL,
                self.X.n_rows,
            )


cdef inline real runner_up(const RoundedRow* row, int winning_lane) noexcept nogil:
    """Return a row's second lowest score, given the lane that has the lowest."""
    cdef real others[LANES]
    store(&others[0], row.best)
    others[winning_lane] = INFINITE
    return least_lane(minimum(load(&others[0]), row.second))


cdef real limit_of(
    const real* scores, Py_ssize_t size, real lowest, Py_ssize_t count
) noexcept nogil:
    """Return a threshold that at least `count` of the scores are under, and few more.

    It steps up from the `lowest` score by doubling, and then bisects, until at most an eighth too
    many are under. After 24 trials it settles for the lowest threshold that had enough, which may
    be infinite.
    """
    cdef real low = lowest, high = INFINITE, step = max(lowest, 0) / 8 + 1, trial, found
    cdef Py_ssize_t c, _
    cdef Vec under
    for _ in range(24):
        trial = low + min(step, (high - low) / 2)
        under = splat(0)
        for c in strided(0, size, LANES):
            under = under + select(less(load(scores + c), splat(trial)), splat(1), splat(0))
        found = sum_lanes(under)
        if found < count:
            low, step = trial, 2 * step
        elif found > count + count // 8:
            high = trial
        else:
            return trial
    return high
