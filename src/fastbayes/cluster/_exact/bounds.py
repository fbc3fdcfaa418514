"""Strategies that skip the rows whose labels the triangle inequality settles.

Each row keeps an upper bound on the distance to its own centre, and lower bounds on the distances
to the other centres. When a centre moves by δ, its drift, no row's distance to it can change by
more than δ. So the bounds are kept true without reading the row:

    upper += the drift of the row's own centre
    lower -= the largest drift among the centres that the bound covers

While upper < lower, the row's own centre is still the nearest, and the row is skipped. Otherwise
it is searched, which also makes its bounds tight again. Late in a run the centres hardly move, so
few rows are searched.

The two strategies differ in how many lower bounds a row has. The loops over the rows are kernels.
This module measures the drifts, and decides whether the bounds are worth their upkeep.
"""

from functools import partial
from math import ceil

import numpy as np

from ..._families.centroids import Centroids, search_cost
from ..._families.quantisation import frame_around, quantised_centres, quantised_search_cost
from ..._kernels import float32
from ..._parallel import Block
from ..._types import Array, Rows
from .strategy import Handover, Strategy, is_in_memory

# Bounds are paused once a pass does more than this share of a plain pass's work. A heuristic: the
# saving must also pay for the upkeep of the bounds.
_MAX_WORK_SHARE = 0.8
# The first pause lasts so many passes. Bounds prune better as the centres settle. A heuristic.
_FIRST_PAUSE = 2
# Each pause is so many times as long as the last, so that useless bounds are seldom tried.
_PAUSE_GROWTH = 3
# The number of groups where memory is scarce. The kernel needs it to divide a vector's lanes.
_FEW_GROUPS = 4
# `GroupBounds` steps aside if 8 bits leave more than this share of the rows in doubt, because each
# of those is searched twice. A heuristic.
_MAX_DOUBTFUL_SHARE = 0.25


class Bounds(Strategy):
    """The base of the strategies with bounds, which pauses them while they prune too little."""

    def __init__(self, source: Block, centroids: Centroids, handover: Handover) -> None:
        super().__init__(source, centroids, handover)
        self.bounded_centroids: Centroids | None = None  # the centres that the bounds hold for
        self.work_share = 1.0  # the last pass's work, as a share of a plain pass's
        self.pause_left = 0  # the plain passes to make before the bounds are tried again
        self.next_pause = _FIRST_PAUSE

    def relabel(self, centroids: Centroids) -> bool:
        if self.pause_left:
            self.pause_left -= 1
            self.bounded_centroids = None  # a plain pass does not keep the bounds true
            return super().relabel(centroids)

        previous = self.bounded_centroids
        cost = search_cost(self.source.X, self.k)
        if previous is not None:
            cost = cost * self.work_share + 1  # expect to prune as much as last time
        work = self._update_bounds(previous, centroids, cost)
        if work is None:
            return False
        self.bounded_centroids = centroids
        self.work_share = work / self.source.n_rows
        if previous is not None and self.work_share > _MAX_WORK_SHARE:
            self.pause_left = self.next_pause
            self.next_pause *= _PAUSE_GROWTH
        return True

    def _update_bounds(
        self, previous: Centroids | None, current: Centroids, cost: float
    ) -> float | None:
        """Make the labels and the bounds true for the `current` centres.

        The bounds hold for the `previous` centres. If those are None, there are no bounds yet, and
        every row is searched. `cost` is the expected cost of a row, which sizes the blocks.

        Returns the work done, in full searches of a row, or None if this strategy cannot serve.
        """
        raise NotImplementedError


class NeighbourhoodBounds(Bounds):
    """Keep one lower bound for each row, on its distance to all other centres (Hamerly, 2010).

    Only the drifts of the centres near the row's own lower that bound. The distant ones are ruled
    out by their distance from the row's own centre (after Ryšavý and Hamerly, 2016).
    """

    def __init__(self, source: Block, centroids: Centroids, handover: Handover) -> None:
        super().__init__(source, centroids, handover)
        self.kernels = centroids.kernels(source.X)
        self.upper, self.lower = np.empty((2, source.n_rows), self.kernels.dtype)

    def _update_bounds(
        self, previous: Centroids | None, current: Centroids, cost: float
    ) -> float | None:
        source, kernels = self.source, self.kernels
        search = current.dense_search(source.X)
        if current.kernels(source.X) is not kernels:  # the centres now need another precision
            return None
        if previous is None:
            search_all = partial(kernels.bound_rows, search)
            return source.fill(search_all, self.labels, self.upper, self.lower, cost=cost)
        neighbourhoods = kernels.Neighbourhoods(search, current.centres, _drifts(previous, current))
        return source.fill(neighbourhoods.relabel, self.labels, self.upper, self.lower, cost=cost)


class GroupBounds(Bounds):
    """Keep a lower bound for each row and each group of centres, which pays on wide rows.

    This is Yinyang k-means (Ding and others, 2015), or with one centre in each group, Elkan's
    method (2003). Centre c is in group c mod n_groups. A row is only compared with its rivals,
    which are the centres of the groups whose bounds fail. They are compared in float32, after an
    8-bit filter if they are many. A row that this leaves in doubt goes to the direct search.

    A lower bound takes 16 bits, and is stored plus its group's `total_drifts` at the time. The
    kernel subtracts the current total as it reads the bound, so the lower bounds of a skipped row
    are never written. The bounds are in the frame's units, and the drifts in those of the data.
    """

    def __init__(self, source: Block, centroids: Centroids, handover: Handover) -> None:
        super().__init__(source, centroids, handover)
        n_groups = _count_groups(source, self.k)
        self.frame = frame_around(source.X)
        self.total_drifts = np.zeros(n_groups)  # each group's largest drift, summed over passes
        self.upper = np.empty(source.n_rows, np.float32)
        self.lower = np.empty((source.n_rows, n_groups), np.uint16)

    def _update_bounds(
        self, previous: Centroids | None, current: Centroids, cost: float
    ) -> float | None:
        source, k, d = self.source, self.k, self.source.n_columns
        quantised = quantised_centres(self.frame, current.centres)
        if quantised is None:
            return None
        drifts = self._record_drifts(previous, current)

        # These are rough nanoseconds for the three kinds of work that the kernel counts.
        reading_cost = 70 + d / 3
        rival_cost = 8 + d / 32
        full_search_cost = quantised_search_cost(d, k) - 50  # less a rough share for the reading
        unit_costs = np.array([reading_cost, rival_cost, full_search_cost])
        max_rivals = int(full_search_cost / rival_cost)  # with more, a full search is cheaper

        groups = float32.Groups(quantised, drifts, self.total_drifts, max_rivals)
        kernel = groups.bound_all if previous is None else groups.relabel

        def relabel_block(X: Rows, labels: Array, upper: Array, lower: Array) -> Array:
            doubtful_rows, candidates, work_counts = kernel(X, labels, upper, lower)
            current.resolve_doubts(X, doubtful_rows, candidates, labels)
            return np.array([(unit_costs * work_counts).sum(), len(doubtful_rows)])

        total_cost, n_doubtful = source.fill(
            relabel_block, self.labels, self.upper, self.lower, cost=cost
        )
        if n_doubtful > _MAX_DOUBTFUL_SHARE * source.n_rows:
            return None
        return total_cost / search_cost(source.X, k)

    def _record_drifts(self, previous: Centroids | None, current: Centroids) -> Array:
        """Return each centre's drift, and add each group's largest one to `total_drifts`."""
        k, n_groups = self.k, len(self.total_drifts)
        if previous is None:
            self.total_drifts[:] = 0
            return np.zeros(k)
        padded = np.zeros(ceil(k / n_groups) * n_groups)
        padded[:k] = _drifts(previous, current)
        self.total_drifts += padded.reshape(-1, n_groups).max(axis=0)  # a column is a group
        return padded[:k]


def _count_groups(source: Block, k: int) -> int:
    """Return the number of groups of centres.

    Smaller groups prune more, but a row's bounds may take no more memory than the row would in
    float32. So this finds the smallest size of group that fits, and the fewest whole vectors of
    such groups. If not one vector fits, or the rows are not in memory, there are `_FEW_GROUPS`.
    """
    lanes = float32.lanes
    row_bytes = source.n_columns * min(source.X.dtype.itemsize, 4)
    n_lower_bounds = (row_bytes - 4) // 2  # the upper bound takes 4 bytes, and a lower one 2
    max_groups = n_lower_bounds // lanes * lanes
    if not max_groups or not is_in_memory(source):
        return _FEW_GROUPS
    group_size = ceil(k / max_groups)
    return ceil(k / group_size / lanes) * lanes


@np.errstate(over="ignore")
def _drifts(previous: Centroids, current: Centroids) -> Array:
    """Return how far each centre has moved, rounded up so that the bounds stay true."""
    dtype = current.kernels(current.centres).dtype
    precision = np.finfo(dtype)
    moves = np.subtract(current.centres, previous.centres, dtype=dtype)
    n_columns = moves.shape[1]
    underflow_margin = np.float64(n_columns * precision.tiny)  # each square may have become 0
    rounding_factor = 1 + (n_columns + 4) * float(precision.eps)
    squares = np.einsum("ij,ij->i", moves, moves) + underflow_margin
    return np.sqrt(squares) * rounding_factor
