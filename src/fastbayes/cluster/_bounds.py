"""Label rows again and again as the centres move, with bounds wherever they save work."""

from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.chunked import is_resident
from .._data.views import stored
from .._families.centroids import Centroids, search_cost, suits_rounding
from .._families.rounding import can_round, frame_around, rounded, rounded_cost
from .._kernels import float32
from .._parallel import Source
from .._parallel.source import ONE_BLOCK_COST
from .._types import Array

if TYPE_CHECKING:
    from .._kernels.vector import Frame

_LEAST_ROW_COST = 4  # under this, a row's search takes no longer than the test of its bounds
_GROUPED_WIDTH, _FEW_CENTRES, _LEAN_GROUPS = 64, 16, 4
_MOST_WORK = 0.8  # as a share of the plain pass. Beyond it the bounds rest, ever longer.


class Bounds:
    """What one kind of bounds keeps for some rows."""

    def __init__(self, source: Source, labels: Array, **arrays: Array) -> None:
        self.source = source.with_state(labels=labels, **arrays)

    def relabel(self, before: Centroids | None, after: Centroids, cost: float) -> float | None:
        """From the centres that the bounds hold for, if any. Returns the work, in rows searched
        in full, or None if this kind cannot serve, and then the labels are void."""
        raise NotImplementedError

    @staticmethod
    def of(block: Source) -> tuple[Any, ...]:
        return block.X, block.state["labels"], block.state["upper"], block.state["lower"]


class NeighbourhoodBounds(Bounds):
    """One lower bound for all other centres."""

    def __init__(self, source: Source, labels: Array, centroids: Centroids) -> None:
        self.kernels = centroids.kernels(source.X)
        upper, lower = np.empty((2, source.n_rows), self.kernels.dtype)
        super().__init__(source, labels, upper=upper, lower=lower)

    def relabel(self, before: Centroids | None, after: Centroids, cost: float) -> float | None:
        kernels, search = self.kernels, after.search(self.source.X)
        if after.kernels(self.source.X) is not kernels:
            return None
        if before is None:
            return self.source.map_reduce(
                lambda block: kernels.bound_rows(search, *self.of(block)), cost=cost, exact=True
            )
        pruner = kernels.Neighbourhoods(search, after.centres, _drifts(before, after))
        return self.source.map_reduce(
            lambda block: pruner.relabel(*self.of(block)), cost=cost, exact=True
        )


class GroupBounds(Bounds):
    """A lower bound for each group of centres, on wide rows."""

    def __init__(self, source: Source, labels: Array, k: int, frame: "Frame") -> None:
        self.frame, self.travelled = frame, np.zeros(_group_count(source, k))
        upper = np.empty(source.n_rows, np.float32)
        lower = np.empty((source.n_rows, len(self.travelled)), np.uint16)
        super().__init__(source, labels, upper=upper, lower=lower)

    def relabel(self, before: Centroids | None, after: Centroids, cost: float) -> float | None:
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

        def run(block: Source) -> Array:
            doubtful, contested, work = kernel(*self.of(block))
            after.decide(block.X, doubtful, contested, block.state["labels"])
            return np.array([(costs * work).sum(), len(doubtful)])

        work, n_doubtful = self.source.map_reduce(run, cost=cost, exact=True)
        return None if 4 * n_doubtful > n else work / search_cost(self.source.X, k)


class Labeller:
    """Gives the labels of the plain search, exactly."""

    def __init__(self, source: Source) -> None:
        self.labels = np.zeros(source.n_rows, np.int32)
        self.bounds: Bounds | None = None
        self.bounded: Centroids | None = None  # the centres that the bounds hold for
        self.may_round = True
        self.share = 1.0  # of the plain pass's work, last time
        self.rest, self.next_rest = 1, 2  # the first move of the centres is too long for bounds

    def relabel(self, source: Source, centroids: Centroids) -> None:
        before, cost = self.bounded, search_cost(source.X, len(centroids.centres))
        if self.rest or not _are_worthwhile(source, len(centroids.centres), cost):
            self.rest, self.bounded = max(self.rest - 1, 0), None
            self.labels[:] = centroids.nearest(source.X, source.n_threads)
            return
        self.bounds = self.bounds or self._new_bounds(source, centroids)
        work = self.bounds.relabel(before, centroids, cost * self.share + 1 if before else cost)
        if work is None:
            self.bounds, self.bounded, self.may_round = None, None, False
            return self.relabel(source, centroids)
        self.bounded, self.share = centroids, work / source.n_rows
        if before and self.share > _MOST_WORK:
            self.rest, self.next_rest = self.next_rest, 3 * self.next_rest

    def _new_bounds(self, source: Source, centroids: Centroids) -> Bounds:
        X, k = source.X, len(centroids.centres)
        is_wide = X.shape[1] >= _GROUPED_WIDTH and k >= _FEW_CENTRES and has_room(source)
        suits = (is_wide and can_round(X, k)) or suits_rounding(X, k)
        if self.may_round and suits and (frame := frame_around(X)):
            return GroupBounds(source, self.labels, k, frame)
        return NeighbourhoodBounds(source, self.labels, centroids)


def has_room(source: Source) -> bool:
    """Whether an algorithm may keep as many bytes as the rows take."""
    return is_resident(stored(source.X)) and "lean" not in source.memo


def _are_worthwhile(source: Source, k: int, cost: float) -> bool:
    """With few centres, a pass costs little more than reading the rows, best done in order."""
    X, is_brief = stored(source.X), source.n_rows * cost < 10 * ONE_BLOCK_COST
    is_scattered = isinstance(X, np.ndarray) and X.shape[1] > 4 and X.strides[1] != X.itemsize
    if source.sparse or (k < _FEW_CENTRES and is_brief) or (k < 64 and is_scattered):
        return False
    return cost > _LEAST_ROW_COST and source.n_rows > max(ONE_BLOCK_COST / cost, 4 * k)


def _group_count(source: Source, k: int) -> int:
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
