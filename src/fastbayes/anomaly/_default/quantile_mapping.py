"""Map the score of a row with missing values to the score that is as rare among complete rows.

Some training rows serve as probes. They are scored twice, once complete and once with those values
hidden, and the quantiles of the two sets of scores are matched.
"""

from functools import lru_cache
from math import comb
from typing import NamedTuple

import numpy as np

from ..._types import Array

# These heuristics trade the accuracy of a map's tail against the time that a new pattern costs.
# All patterns with the same number of missing values share this many probes.
_PROBE_BUDGET = 2**16
# Each pattern gets at least this many probes.
_MIN_PROBES = 112
# With n probes, the lowest quantile is at this number divided by n.
_MIN_TAIL_PROBES = 4


class QuantileMap(NamedTuple):
    """Matching quantiles of the probes' scores, with missing values and without."""

    with_missing: Array
    complete: Array

    def transform(self, scores: Array) -> Array:
        """Interpolate between the quantiles, and extend the map linearly under the lowest."""
        source = self.with_missing
        target = self.complete
        # The slope is measured from the lowest quantile to the median, which is third from last.
        slope = (target[-3] - target[0] + 0.01) / (source[-3] - source[0] + 0.01)
        shortfall = np.minimum(scores - source[0], 0)
        return np.interp(scores, source, target) + min(max(slope, 0.2), 2) * shortfall


class ProbeRows(NamedTuple):
    """A stratified sample of the training rows, which is denser toward the most unusual."""

    ranks: Array  # among the training rows, from the lowest score up
    weights: Array  # the share of the training rows that each probe stands for
    probabilities: Array  # of the quantiles that this many probes can estimate

    @staticmethod
    def for_pattern(is_missing: Array, n_training: int) -> "ProbeRows":
        """Choose the probes for a pattern. There are fewer if many such patterns are possible."""
        n_columns = len(is_missing)
        n_missing = int(is_missing.sum())
        n_patterns = comb(n_columns, min(n_missing, n_columns - n_missing, 20))
        n_probes = min(max(_PROBE_BUDGET // n_patterns, _MIN_PROBES), n_training)
        return _choose_probes(n_probes, n_training)

    def quantile_map(self, with_missing: Array, complete: Array) -> QuantileMap:
        """Build the map from the probes' two sets of scores."""
        # The shift puts tied scores above their quantile, so that they take the tie's highest rank.
        return QuantileMap(self._quantiles(with_missing) - 1e-6, self._quantiles(complete))

    def _quantiles(self, scores: Array) -> Array:
        """Return the weighted quantiles of the probes' scores."""
        order = np.argsort(scores, kind="stable")
        weights = self.weights[order]
        return np.interp(self.probabilities, np.cumsum(weights) - weights / 2, scores[order])


@lru_cache(64)
def _choose_probes(n_probes: int, n_training: int) -> ProbeRows:
    """Cut the ranks into strata whose edges grow as squares, and take the middle of each."""
    power = 1 if n_probes == n_training else 2
    shares = np.linspace(0, 1, n_probes + 1) ** power
    edges = np.unique((shares * n_training).round().astype(np.intp))
    lowest = min(_MIN_TAIL_PROBES / n_probes, 0.25)
    return ProbeRows(
        ranks=(edges[:-1] + edges[1:]) // 2,
        weights=np.diff(edges) / n_training,
        probabilities=np.r_[np.geomspace(lowest, 0.5, 8), 0.75, 0.9],
    )
