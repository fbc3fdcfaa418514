"""Label rows again and again as the centres move, with bounds wherever they save work."""

from math import ceil
from typing import Any

import numpy as np

from .._data.chunked import is_resident
from .._families.centroids import Centroids
from .._kernels import Kernels
from .._parallel import Source
from .._parallel.source import ONE_BLOCK_COST
from .._types import Array

_LEAST_ROW_COST = 4  # under this, a row's search takes no longer than the test of its bounds
_GROUPED_WIDTH, _GROUPED_CENTRES, _LONGEST_SPAN = 64, 16, 8
_MOST_WORK = 0.8  # as a share of the plain pass. Beyond it the bounds rest, ever longer.


class Labeller:
    """Gives the labels of the plain search, exactly."""

    def __init__(self, source: Source) -> None:
        self.labels = np.zeros(source.n_rows, np.int32)
        self.bounds: dict[str, Array] = {}
        self.bounded: Centroids | None = None  # the centres that the bounds hold for
        self.travelled = np.zeros(0)
        self.share = 1.0  # of the plain pass's work, last time
        self.rest, self.next_rest = 1, 2  # the first move of the centres is too long for bounds

    def relabel(self, source: Source, centroids: Centroids) -> None:
        cost, k = centroids.cost(source.X), len(centroids.centres)
        if self.rest or not _are_worthwhile(source, k, cost):
            self.rest, self.bounded = max(self.rest - 1, 0), None
            self.labels = centroids.nearest(source.X, source.n_threads)
            return
        kernels, search = centroids.kernels(source.X), centroids.search(source.X)
        span = _span(source, k, kernels)
        if self.bounded is None or self.bounded.kernels(source.X) is not kernels:
            self._allocate(source.n_rows, k, span, kernels)
            self._run(source, lambda *rows: kernels.bound_rows(search, *rows, span) or 0, cost)
        else:
            drifts = _drifts(self.bounded, centroids, source, kernels)
            if span:
                self.travelled += np.maximum.reduceat(drifts, np.arange(0, k, span))
                self.travelled *= 1 + 1e-15
                pruner = kernels.Groups(search, drifts, self.travelled, span)
            else:
                pruner = kernels.Neighbourhoods(search, centroids.centres, drifts)
            self.share = self._run(source, pruner.relabel, cost * self.share + 1) / source.n_rows
            if self.share > _MOST_WORK:
                self.rest, self.next_rest = self.next_rest, 3 * self.next_rest
        self.bounded = centroids

    def _allocate(self, n: int, k: int, span: int, kernels: Kernels) -> None:
        self.travelled = np.zeros(ceil(k / span) if span else 1)
        width = ceil(len(self.travelled) / kernels.lanes) * kernels.lanes if span else 1
        if not self.bounds or self.bounds["upper"].dtype != kernels.dtype:
            self.bounds.clear()
            self.bounds["upper"] = np.empty(n, kernels.dtype)
            self.bounds["lower"] = np.empty((n, width), kernels.dtype)

    def _run(self, source: Source, kernel: Any, cost: float) -> float:
        def run(block: Source) -> float:
            return kernel(block.X, *(block.state[name] for name in ("labels", "upper", "lower")))

        return source.with_state(labels=self.labels, **self.bounds).map_reduce(
            run, cost=cost, exact=True
        )


def _are_worthwhile(source: Source, k: int, cost: float) -> bool:
    """With few centres, a pass costs little more than reading the rows, best done in order."""
    X, is_brief = source.X, source.n_rows * cost < 10 * ONE_BLOCK_COST
    is_scattered = isinstance(X, np.ndarray) and X.shape[1] > 4 and X.strides[1] != X.itemsize
    if source.sparse or (k < _GROUPED_CENTRES and is_brief) or (k < 64 and is_scattered):
        return False
    return cost > _LEAST_ROW_COST and source.n_rows > max(ONE_BLOCK_COST / cost, 4 * k)


def _span(source: Source, k: int, kernels: Kernels) -> int:
    """The centres under each lower bound, for the bounds to take no more memory than the rows.

    0 stands for one bound under all centres.
    """
    room = source.n_columns * source.X.dtype.itemsize // kernels.dtype.itemsize - 1
    span = ceil(k / max(room - room % kernels.lanes, 1))
    suits = source.n_columns >= _GROUPED_WIDTH and k >= _GROUPED_CENTRES and room >= kernels.lanes
    has_room = is_resident(source.X) and "lean" not in source.memo
    return span if suits and span <= _LONGEST_SPAN and has_room else 0


def _drifts(before: Centroids, after: Centroids, source: Source, kernels: Kernels) -> Array:
    """How far each centre moved, rounded up."""
    numbers = np.arange(len(after.centres), dtype=np.int32)
    squares = after.search(source.X).squared_distances(before.centres, numbers)
    precision = np.finfo(kernels.dtype)
    squares += source.n_columns * float(precision.tiny)
    return np.sqrt(squares) * (1 + (source.n_columns + 4) * float(precision.eps))
