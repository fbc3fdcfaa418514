"""Skip the rows whose labels the triangle inequality settles."""

from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from ..._families.centroids import Centroids, search_cost
from ..._families.quantisation import frame_around, rounded, rounded_cost
from ..._kernels import float32
from ..._parallel import Block
from ..._types import Array, Rows
from .strategy import Assignment, Ledger, has_room

_LEAN_GROUPS = 4
_MOST_WORK = 0.8  # as a share of the plain pass. Beyond it the bounds rest, ever longer.


class RowBounds(NamedTuple):
    labels: Array
    upper: Array  # on the distance to the row's own centre
    lower: Array  # on those to the others


class Bounds(Assignment):
    def __init__(
        self, source: Block, centroids: Centroids, ledger: Ledger, upper: Array, lower: Array
    ) -> None:
        super().__init__(source, centroids, ledger)
        self.rows = RowBounds(self.labels, upper, lower)
        self.bounded: Centroids | None = None  # the centres that the bounds hold for
        self.share = 1.0  # of the plain pass's work, last time
        self.rest, self.next_rest = 0, 2

    def relabel(self, centroids: Centroids) -> bool:
        if self.rest:
            self.rest, self.bounded = self.rest - 1, None
            return super().relabel(centroids)
        before, cost = self.bounded, search_cost(self.source.X, self.k)
        work = self._renew(before, centroids, cost * self.share + 1 if before else cost)
        if work is None:
            return False
        self.bounded, self.share = centroids, work / self.source.n_rows
        if before and self.share > _MOST_WORK:
            self.rest, self.next_rest = self.next_rest, 3 * self.next_rest
        return True

    def _renew(self, before: Centroids | None, after: Centroids, cost: float) -> float | None:
        """Returns the work, in rows searched in full, or None if this kind cannot serve."""
        raise NotImplementedError


class NeighbourhoodBounds(Bounds):
    """One lower bound for all other centres."""

    def __init__(self, source: Block, centroids: Centroids, ledger: Ledger) -> None:
        self.kernels = centroids.kernels(source.X)
        upper, lower = np.empty((2, source.n_rows), self.kernels.dtype)
        super().__init__(source, centroids, ledger, upper, lower)

    def _renew(self, before: Centroids | None, after: Centroids, cost: float) -> float | None:
        kernels, search = self.kernels, after.search(self.source.X)
        if after.kernels(self.source.X) is not kernels:
            return None
        if before is None:
            return self.source.fill(partial(kernels.bound_rows, search), *self.rows, cost=cost)
        pruner = kernels.Neighbourhoods(search, after.centres, _drifts(before, after))
        return self.source.fill(pruner.relabel, *self.rows, cost=cost)


class GroupBounds(Bounds):
    """A lower bound for each group of centres, on wide rows."""

    def __init__(self, source: Block, centroids: Centroids, ledger: Ledger) -> None:
        self.frame = frame_around(source.X)
        self.travelled = np.zeros(_group_count(source, len(centroids.centres)))
        upper = np.empty(source.n_rows, np.float32)
        lower = np.empty((source.n_rows, len(self.travelled)), np.uint16)
        super().__init__(source, centroids, ledger, upper, lower)

    def _renew(self, before: Centroids | None, after: Centroids, cost: float) -> float | None:
        table, (k, d) = rounded(self.frame, after.centres), after.centres.shape
        n, n_groups = self.source.n_rows, len(self.travelled)
        if table is None:
            return None
        drifts = np.zeros(ceil(k / n_groups) * n_groups)
        if before is None:
            self.travelled[:] = 0
        else:
            drifts[:k] = _drifts(before, after)
            self.travelled += drifts.reshape(-1, n_groups).max(axis=0)
        # Of reading a row, of trying a rival, and of searching a row in full.
        costs = np.array([70 + d / 3, 8 + d / 32, rounded_cost(d, k) - 50])
        groups = float32.Groups(table, drifts[:k], self.travelled, int(costs[2] / costs[1]))
        kernel = groups.bound_all if before is None else groups.relabel

        def run(X: Rows, labels: Array, upper: Array, lower: Array) -> Array:
            doubtful, contested, work = kernel(X, labels, upper, lower)
            after.decide(X, doubtful, contested, labels)
            return np.array([(costs * work).sum(), len(doubtful)])

        work, n_doubtful = self.source.fill(run, *self.rows, cost=cost)
        return None if 4 * n_doubtful > n else work / search_cost(self.source.X, k)


def _group_count(source: Block, k: int) -> int:
    """As few as make the groups as small as there is room for, in whole vectors."""
    lanes = float32.lanes
    room = (source.n_columns * min(source.X.dtype.itemsize, 4) - 4) // 2 // lanes * lanes
    if not room or not has_room(source):
        return _LEAN_GROUPS
    return ceil(k / ceil(k / room) / lanes) * lanes


@np.errstate(over="ignore")
def _drifts(before: Centroids, after: Centroids) -> Array:
    """How far each centre moved, rounded up."""
    dtype = after.kernels(after.centres).dtype
    moves, precision = np.subtract(after.centres, before.centres, dtype=dtype), np.finfo(dtype)
    squares = np.einsum("ij,ij->i", moves, moves) + np.float64(moves.shape[1] * precision.tiny)
    return np.sqrt(squares) * (1 + (moves.shape[1] + 4) * float(precision.eps))
