"""Some normal rows as points, and how near other points are to them."""

from collections.abc import Callable
from math import log
from typing import NamedTuple

import numpy as np

from .._kernels import float32, float64
from .._parallel import Block
from .._types import Array

RIDGE = 0.3
_BLUR, _SAME = 1e-8, 1e-9  # squared distances that count for nothing, and that make a row a copy
BEST_SCORE = -log(_BLUR)
# With fewer suspects among a row's 16 neighbours, the core's Gaussian is much the same.
_FEWEST_SUSPECTS = 4
ALL, CORE = 0, 1  # the places of the neighbours among all points, and among those of the core


class Neighbourhoods(NamedTuple):
    """The first two have a line for `ALL` and one for `CORE`."""

    numbers: Array  # of each row's nearest points, or -1
    nearest: Array  # the squared distance to the first of them
    twins: Array  # the one point that a row is a copy of, or -1


class Space:
    def __init__(self, points: Array, is_core: Array | bool = True) -> None:
        self.points = np.nan_to_num(points)
        self.search = float32.NeighbourSearch(self.points, is_core)
        self._is_suspect = np.zeros(len(points) + 1, np.uint8)  # with a place for -1
        self._is_suspect[:-1] = np.logical_not(is_core)
        self.cost = 1000 + len(points) * (points.shape[1] + 4) / 50

    def neighbours(self, points: Array, own: Array | None = None) -> Neighbourhoods:
        """One copy of a row is passed over, so that a training row is judged by the others. So is
        the point that `own` names for it, if any."""
        numbers, distances = self.search.nearest(points)
        if own is not None and len(self.points) > 1:
            is_past_own = np.logical_or.accumulate(numbers == own[:, None], axis=2)[:, :, :-1]
            numbers = np.where(is_past_own, numbers[:, :, 1:], numbers[:, :, :-1])
            distances = np.where(is_past_own[:, :, :2], distances[:, :, 1:3], distances[:, :, :2])
        found, nearest = numbers[:, :, : float64.n_local].copy(), distances[:, :, 0]
        twins = np.full(len(points), -1)
        is_copy = (nearest < _SAME) & (numbers[:, :, 1] >= 0)
        if is_copy.any():
            found[is_copy] = numbers[is_copy, 1 : 1 + float64.n_local]
            nearest = np.where(is_copy, distances[:, :, 1], nearest)
            twins = np.where(is_copy[ALL] & (nearest[ALL] >= _SAME), numbers[ALL, :, 0], -1)
        return Neighbourhoods(found, nearest, twins)

    def scores(self, points: Array, near: Neighbourhoods) -> Array:
        """A line for `ALL` and one for `CORE`. Only rows with the same gaps can be compared.

        A score is -log of what the neighbours' Gaussian leaves unexplained, and with half the
        weight, of the squared distance to the nearest.
        """
        residuals = np.empty((2, len(points)))
        residuals[:] = float64.local_residuals(points, self.points, near.numbers[ALL], RIDGE)
        n_suspects = np.einsum("ij->i", self._is_suspect.take(near.numbers[ALL]))
        (differ,) = (n_suspects >= _FEWEST_SUSPECTS).nonzero()
        if len(differ):
            rows, numbers = points[differ], near.numbers[CORE, differ]
            residuals[CORE, differ] = float64.local_residuals(rows, self.points, numbers, RIDGE)
        residuals += _BLUR
        return np.log(residuals * residuals * (near.nearest + _BLUR)) / -3

    def in_blocks(
        self, function: Callable[[Array], Array], rows: Array, n_threads: int | None
    ) -> Array:
        """The function's results for runs of the rows, on all threads, joined in order."""
        parts = Block(rows, n_threads=n_threads).map_reduce(
            lambda block: [function(np.asarray(block.X))], cost=self.cost, exact=True
        )
        return np.concatenate(parts)
