"""Screen out gross outliers, so that they sway neither a start nor the standard units."""

import numpy as np

from ..._estimator.arguments import generator_for
from ..._families.centroids import Centroids
from ..._parallel import Block, Source
from ..._types import Array

_SAMPLED_ROWS, _SAMPLED_VALUES, _REFERENCES, _PROBES = 10_000, 2**21, 500, 100
_SMALLEST_CLUSTER = 0.05  # as a share of the mean size
_MOST_ROUNDS = 5


def without_outliers(source: Source, k: int) -> Block:
    """A sample, less the rows that are about as far from others as a random point of their box.

    The box then shrinks, and so one huge outlier cannot hide the lesser ones.
    """
    random, n_rows = generator_for(0), min(_SAMPLED_ROWS, _SAMPLED_VALUES // source.n_columns)
    rows = source.sample(max(n_rows, 50 * k), random)
    X = _in_robust_units(np.asarray(rows.X, np.float64))
    references = Centroids(X[random.permutation(len(X))[:_REFERENCES]])
    n = len(references.centres)
    rank = min(max(3, int(n * _SMALLEST_CLUSTER / k)), n - 1)

    def remoteness(points: Array) -> Array:
        return np.partition(references.distances(points, rows.n_threads), rank, axis=1)[:, rank]

    own, kept = remoteness(X), np.ones(len(X), bool)
    usual = np.median(own[own > 0]) if own.any() else 0
    for _ in range(_MOST_ROUNDS):
        probes = random.uniform(X[kept].min(axis=0), X[kept].max(axis=0), (_PROBES, X.shape[1]))
        fewer = kept & (own <= max(np.sqrt(usual * np.median(remoteness(probes))), 2 * usual))
        if fewer.sum() == kept.sum() or fewer.sum() < max(len(X) / 2, 2 * k):
            break
        kept = fewer
    return rows.subset(kept)


def _in_robust_units(X: Array) -> Array:
    """A gap stands at its column's median."""
    if np.isinf(X).any():
        raise ValueError("Input X contains infinity.")
    X = np.where(np.isnan(X).all(axis=0), 0, X)
    low, middle, high = np.nanquantile(X, [0.1, 0.5, 0.9], axis=0)
    spread = np.where(high > low, high - low, np.nanmax(np.abs(X - middle), axis=0))
    return np.nan_to_num((X - middle) / np.where(spread > 0, spread, 1)).clip(-1e100, 1e100)
