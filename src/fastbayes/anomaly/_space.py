"""Some normal rows as points, and how near other points are to them."""

from collections.abc import Callable
from functools import lru_cache
from math import comb, log
from typing import Any

import numpy as np

from .._kernels import float32, float64
from .._parallel import Block
from .._record import derived
from .._types import Array
from ._cells import rows_by_gaps

RIDGE = 0.3
_BLUR, _SAME = 1e-8, 1e-9  # squared distances that count for nothing, and that make a row a copy
BEST_SCORE = -log(_BLUR)
# The rows that are scored for a pattern of gaps, and for all patterns with as many gaps together.
_FEWEST_TRIALS, _TRIALS_FOR_ALL, _FEWEST_BEYOND = 112, 2**16, 4
_MOST_PATTERNS = 2**14


class Space:
    def __init__(self, points: Array, columns: Array) -> None:
        """`columns` has that of each coordinate."""
        self.points, self.columns = np.nan_to_num(points), columns
        self.search = float32.NeighbourSearch(self.points)
        self.cost = 1000 + len(points) * (points.shape[1] + 4) / 50
        self._translations: dict[bytes, tuple[Array, Array, float]] = {}

    def neighbours(self, points: Array, n_own: int = 0) -> tuple[Array, Array]:
        """Their numbers, and the nearest one's squared distance. One copy of a row is passed over,
        so that a training row is judged by the others. So are the `n_own` nearest."""
        numbers, distances = self.search.nearest(points)
        first = min(n_own, len(self.points) - 1)
        found, nearest = numbers[:, first : first + float64.n_local].copy(), distances[:, first]
        if first + 1 < len(self.points) and (is_copy := nearest < _SAME).any():
            found[is_copy] = numbers[is_copy, first + 1 : first + 1 + float64.n_local]
            nearest = np.where(is_copy, distances[:, first + 1], nearest)
        return found, nearest

    def raw_scores(self, points: Array, n_own: int = 0) -> Array:
        """Those of rows with different gaps cannot be compared."""
        numbers, nearest = self.neighbours(points, n_own)
        residuals = float64.local_residuals(points, self.points, numbers, RIDGE) + _BLUR
        return np.log(residuals * residuals * (nearest + _BLUR)) / -3

    def scores(self, points: Array) -> Array:
        """A row with gaps gets the score that is as rare among complete rows."""
        scores = self.raw_scores(points)
        for rows, gaps in rows_by_gaps(points):
            if gaps.all():
                scores[rows] = BEST_SCORE
            elif gaps.any():
                own, complete, slope = self._translation(gaps)
                beyond = np.minimum(scores[rows] - own[0], 0)
                scores[rows] = np.interp(scores[rows], own, complete) + slope * beyond
        return scores

    def in_blocks(self, function: Callable[[Array], Any], rows: Array, threads: Any) -> Array:
        parts = Block(rows, n_threads=threads).map_reduce(
            lambda block: [function(block.X)], cost=self.cost, exact=True
        )
        return np.concatenate(parts)

    @derived
    def _complete(self) -> tuple[Array, Array]:
        """The points' own scores, sorted, and the points' numbers in that order."""
        scores = self.raw_scores(self.points, 1)
        return np.sort(scores), np.argsort(scores, kind="stable")

    def _translation(self, gaps: Array) -> tuple[Array, Array, float]:
        """Quantiles of the same rows' scores, with the gaps and without; and the slope beyond."""
        if found := self._translations.get(gaps.tobytes()):
            return found
        n_columns, n_gaps = len(set(self.columns.tolist())), len(set(self.columns[gaps].tolist()))
        n = max(
            _TRIALS_FOR_ALL // comb(n_columns, min(n_gaps, n_columns - n_gaps, 20)), _FEWEST_TRIALS
        )
        ranks, weights, levels = _trials(min(n, len(self.points)), len(self.points))
        trials = self.points[self._complete[1][ranks]]
        trials[:, gaps] = np.nan
        own, complete = (
            _quantiles(scores, weights, levels)
            for scores in (self.raw_scores(trials, 1), self._complete[0][ranks])
        )
        own -= 1e-6  # so that the rows of a tie are all above it, and take its highest rank
        slope = (complete[-3] - complete[0] + 0.01) / (own[-3] - own[0] + 0.01)
        found = own, complete, min(max(slope, 0.2), 2)
        if len(self._translations) < _MOST_PATTERNS:
            self._translations[gaps.tobytes()] = found
        return found


@lru_cache(64)
def _trials(n: int, n_points: int) -> tuple[Array, Array, Array]:
    """About n ranks, closer together toward the worst; the share that each stands for; and levels
    that so many can tell."""
    power = 1 if n == n_points else 2
    edges = np.unique((np.linspace(0, 1, n + 1) ** power * n_points).round().astype(np.intp))
    levels = np.r_[np.geomspace(min(_FEWEST_BEYOND / n, 0.25), 0.5, 8), 0.75, 0.9]
    return (edges[:-1] + edges[1:]) // 2, np.diff(edges) / n_points, levels


def _quantiles(scores: Array, weights: Array, levels: Array) -> Array:
    order = np.argsort(scores, kind="stable")
    return np.interp(levels, np.cumsum(weights[order]) - weights[order] / 2, scores[order])
