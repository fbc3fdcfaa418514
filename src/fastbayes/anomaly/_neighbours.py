"""Find a point's nearest training points, and score it by how well they account for it.

Every search is done twice in one pass: among all training points, and among the core. The core
leaves out the suspects, which are the training points that may be faults.
"""

from collections.abc import Callable
from math import log
from typing import NamedTuple

import numpy as np

from .._kernels import float32, float64
from .._parallel import Block
from .._types import Array

# The two searches' positions along the first axis of a result. They are also the first two views.
ALL = 0
CORE = 1

# The ridge of the neighbours' Gaussian, as a share of their mean squared radius. It is a heuristic:
# a smaller one follows thin shapes more closely, and makes the score noisier.
RIDGE = 0.3
# This is added to squared distances, so that their logarithms are finite.
_DISTANCE_FLOOR = 1e-8
# The score of a point that coincides with all its neighbours.
BEST_SCORE = -log(_DISTANCE_FLOOR)
# A point is a copy of another under this squared distance, which is a tenth of the floor.
_COPY_DISTANCE = 1e-9
# With fewer suspects among a point's 16 neighbours, the core's Gaussian is much the same.
_MIN_SUSPECTS = 4


class NearestPoints(NamedTuple):
    """The neighbours of n points. An axis of length 2 is indexed by `ALL` and `CORE`."""

    indices: Array  # (2, n, 16): the nearest training points, padded with -1
    distances: Array  # (2, n): the squared distance to the first of them
    copy_of: Array  # (n,): the only training point that the point is a copy of, or -1


class NeighbourIndex:
    """Training points, prepared for the search. Their missing coordinates count as 0."""

    def __init__(self, points: Array, is_core: Array | bool = True) -> None:
        self.points = np.nan_to_num(points)
        self.search = float32.NeighbourSearch(self.points, is_core)
        self._is_suspect = np.zeros(len(points) + 1, np.uint8)  # the last entry is for index -1
        self._is_suspect[:-1] = np.logical_not(is_core)
        self.cost = 1000 + len(points) * (points.shape[1] + 4) / 50  # the rough work of one query

    def neighbours(self, points: Array, left_out: Array | None = None) -> NearestPoints:
        """Find each point's nearest training points.

        `left_out` has, for each point, the index of a training point to skip, or -1. One copy of
        the point is skipped too, so that a training row is scored by the other rows.
        """
        # The kernel finds two more neighbours than are needed, to allow for both.
        candidates, distances = self.search.nearest(points)
        if left_out is not None and len(self.points) > 1:
            is_left_out = candidates == left_out[:, None]
            moves_up = np.logical_or.accumulate(is_left_out, axis=2)[:, :, :-1]
            candidates = np.where(moves_up, candidates[:, :, 1:], candidates[:, :, :-1])
            distances = np.where(moves_up[:, :, :2], distances[:, :, 1:3], distances[:, :, :2])

        indices = candidates[:, :, : float64.n_local].copy()
        nearest = distances[:, :, 0]
        copy_of = np.full(len(points), -1)
        is_copy = (nearest < _COPY_DISTANCE) & (candidates[:, :, 1] >= 0)
        if is_copy.any():
            indices[is_copy] = candidates[is_copy, 1 : 1 + float64.n_local]
            nearest = np.where(is_copy, distances[:, :, 1], nearest)
            has_one_copy = is_copy[ALL] & (nearest[ALL] >= _COPY_DISTANCE)
            copy_of = np.where(has_one_copy, candidates[ALL, :, 0], -1)
        return NearestPoints(indices, nearest, copy_of)

    def scores(self, points: Array, near: NearestPoints) -> Array:
        """Return the points' scores among `ALL` and among the `CORE`, in the shape (2, n).

        A score is -(2 log r + log d) / 3. Here r is the squared residual that the neighbours'
        Gaussian leaves unexplained, and d is the squared distance to the nearest neighbour. Only
        points with the same missing coordinates have comparable scores.
        """
        residuals = np.empty((2, len(points)))
        residuals[:] = float64.local_residuals(points, self.points, near.indices[ALL], RIDGE)
        n_suspects = np.einsum("ij->i", self._is_suspect.take(near.indices[ALL]))
        (affected,) = (n_suspects >= _MIN_SUSPECTS).nonzero()
        if len(affected):
            residuals[CORE, affected] = float64.local_residuals(
                points[affected], self.points, near.indices[CORE, affected], RIDGE
            )
        residuals += _DISTANCE_FLOOR
        return np.log(residuals * residuals * (near.distances + _DISTANCE_FLOOR)) / -3

    def map_blocks(
        self, function: Callable[[Array], Array], rows: Array, n_threads: int | None
    ) -> Array:
        """Apply a function that searches this index to blocks of rows, and join its results."""
        results = Block(rows, n_threads=n_threads).map_reduce(
            lambda block: [function(np.asarray(block.X))], cost=self.cost, exact=True
        )
        return np.concatenate(results)
