"""Turn the score of a row with gaps into the one that is as rare among complete rows.

Some kept rows are scored as trials, with those gaps and without, and the quantiles are matched.
"""

from functools import lru_cache
from math import comb
from typing import NamedTuple

import numpy as np

from ..._types import Array

# The rows that are scored for a pattern of gaps, and for all patterns with as many gaps together.
_FEWEST_TRIALS, _TRIALS_FOR_ALL, _FEWEST_BEYOND = 112, 2**16, 4


class Translation(NamedTuple):
    """Quantiles of the same rows' scores."""

    with_missing: Array
    complete: Array

    def __call__(self, scores: Array) -> Array:
        own, complete = self.with_missing, self.complete
        slope = (complete[-3] - complete[0] + 0.01) / (own[-3] - own[0] + 0.01)
        beyond = np.minimum(scores - own[0], 0)
        return np.interp(scores, own, complete) + min(max(slope, 0.2), 2) * beyond


class Trials(NamedTuple):
    ranks: Array  # among the kept rows, and closer together toward the most unusual
    weights: Array  # the share of the rows that each stands for
    levels: Array  # of the quantiles that so many can tell

    @staticmethod
    def for_pattern(gaps: Array, n_kept: int) -> "Trials":
        n_missing = int(gaps.sum())
        n_patterns = comb(len(gaps), min(n_missing, len(gaps) - n_missing, 20))
        return _trials(min(max(_TRIALS_FOR_ALL // n_patterns, _FEWEST_TRIALS), n_kept), n_kept)

    def translation(self, with_missing: Array, complete: Array) -> Translation:
        """From the trials' scores. The rows of a tie are above it, and take its highest rank."""
        return Translation(self._quantiles(with_missing) - 1e-6, self._quantiles(complete))

    def _quantiles(self, scores: Array) -> Array:
        order = np.argsort(scores, kind="stable")
        weights = self.weights[order]
        return np.interp(self.levels, np.cumsum(weights) - weights / 2, scores[order])


@lru_cache(64)
def _trials(n: int, n_kept: int) -> Trials:
    power = 1 if n == n_kept else 2
    edges = np.unique((np.linspace(0, 1, n + 1) ** power * n_kept).round().astype(np.intp))
    levels = np.r_[np.geomspace(min(_FEWEST_BEYOND / n, 0.25), 0.5, 8), 0.75, 0.9]
    return Trials((edges[:-1] + edges[1:]) // 2, np.diff(edges) / n_kept, levels)
