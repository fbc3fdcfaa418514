"""Sample the rows that are no outliers, for a mixture that has a noise component or heavy tails.

Its starts and its standard units come from that sample, so that far rows sway neither. A row's
*remoteness* is its distance to one of its nearest neighbours. A row is dropped if that is nearer,
on a logarithmic scale, to the remoteness of a random point of the rows' box than to a usual row's.
"""

import numpy as np

from ..._estimator.arguments import generator_for
from ..._families.centroids import Centroids
from ..._parallel import Block, Source
from ..._types import Array

# The sizes below are heuristics that trade time and memory against the noise of sampling.
_SAMPLED_ROWS = 10_000  # the rows that are screened
_SAMPLED_VALUES = 2**21  # wide rows are fewer, to fit in 16 MB of float64
_ROWS_PER_COMPONENT = 50  # but each component gets at least this many
_ROUGH_ROWS = 1500  # the fewest that a rough sample asks for
_N_REFERENCES = 500  # the rows among which neighbours are sought
_N_PROBES = 100  # the random points of the box, in each round
_MAX_ROUNDS = 5  # the times that the box may shrink

# The smallest cluster that is not taken for outliers, as a share of the mean size. A heuristic that
# sets which neighbour measures remoteness.
_SMALLEST_CLUSTER = 0.05


def sample_without_outliers(source: Source, k: int, is_rough: bool = False) -> Block:
    """Return a sample, less the rows that are about as remote as a random point of their box.

    The box shrinks after each round, so that one huge outlier cannot hide the lesser ones. No round
    may leave fewer than half the rows, or fewer than two for each of the k components. A rough
    sample is smaller, which is enough for components that can bear a few outliers.
    """
    random = generator_for(0)
    n_rows = min(_SAMPLED_ROWS, _SAMPLED_VALUES // source.n_columns)
    n_references = _N_REFERENCES
    if is_rough:
        n_rows = min(n_rows, max(_ROUGH_ROWS, _ROWS_PER_COMPONENT * k * source.n_columns // 10))
        n_references = min(n_references, _ROWS_PER_COMPONENT * max(k, 2))
    rows = source.sample(max(n_rows, _ROWS_PER_COMPONENT * k), random)
    X = _in_robust_units(np.asarray(rows.X, np.float64))
    references = Centroids(X[random.permutation(len(X))[:n_references]])
    n_references = len(references.centres)
    rank = min(max(3, int(n_references * _SMALLEST_CLUSTER / k)), n_references - 1)

    def remoteness(points: Array) -> Array:
        return np.partition(references.distances(points, rows.n_threads), rank, axis=1)[:, rank]

    of_rows = remoteness(X)
    usual = np.median(of_rows[of_rows > 0]) if of_rows.any() else 0
    is_kept = np.ones(len(X), bool)
    for _ in range(_MAX_ROUNDS):
        kept = X[is_kept]
        probes = random.uniform(kept.min(axis=0), kept.max(axis=0), (_N_PROBES, X.shape[1]))
        limit = max(np.sqrt(usual * np.median(remoteness(probes))), 2 * usual)
        is_still_kept = is_kept & (of_rows <= limit)
        n_left = is_still_kept.sum()
        if n_left == len(kept) or n_left < max(len(X) / 2, 2 * k):
            break
        is_kept = is_still_kept
    return rows.subset(is_kept)


def _in_robust_units(X: Array) -> Array:
    """Centre each column on its median, and divide it by the range of its middle 80%.

    A missing value is put at the median.
    """
    if np.isinf(X).any():
        raise ValueError("Input X contains infinity.")
    X = np.where(np.isnan(X).all(axis=0), 0, X)
    low, median, high = np.nanquantile(X, [0.1, 0.5, 0.9], axis=0)
    spread = np.where(high > low, high - low, np.nanmax(np.abs(X - median), axis=0))
    scaled = (X - median) / np.where(spread > 0, spread, 1)
    return np.nan_to_num(scaled).clip(-1e100, 1e100)  # so that no square overflows
