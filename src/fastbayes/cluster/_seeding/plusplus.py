"""Choose starting centres among the rows, at random or by greedy k-means++.

On rows in this process, a seed draws the same random numbers as it does in scikit-learn, and so
the same rows. Rows on other machines are sampled first.
"""

from math import log

import numpy as np
from numpy.typing import ArrayLike

from ..._data.arrays import float_dtype, read_new_rows
from ..._data.batches import in_memory
from ..._data.overflow import without_overflow
from ..._data.weights import read_weights
from ..._estimator.arguments import Count, Numbers, Seed, check_arguments, generator_for
from ..._families.centroids import Centroids
from ..._parallel import Block, Source, joined
from ..._types import Array, Data, Rows
from .._exact.choice import potentials_for
from .._exact.lloyd import assign_rows
from .._survey import kernels_for

# A sample of rows on other machines has so many, and some more for each centre. A heuristic, which
# trades the quality of the start against the rows that must travel.
_SAMPLED_ROWS = 20_000
# Wide rows are sampled up to so many values instead, which take 32 MB in float64.
_SAMPLED_VALUES = 2**22


def kmeans_plusplus(
    X: Data,
    n_clusters: Count,
    *,
    sample_weight: ArrayLike | None = None,
    x_squared_norms: Numbers | None = None,
    random_state: Seed = None,
    n_local_trials: Count | None = None,
    n_threads: Count | None = None,
) -> tuple[Array, Array]:
    """Choose well-spread rows as starting centres, by greedy k-means++.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows to choose from.
    n_clusters : int
        The number of centres.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row. A row of weight 0 is never chosen.
    x_squared_norms : array-like of shape (n_samples,), default=None
        Only its length is checked: distances are computed directly, which does not cancel.
    random_state : int or RandomState, default=None
        The seed of the draws.
    n_local_trials : int, default=None
        The candidates for each centre, of which the best is kept. By default 2 + ln(n_clusters).
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The chosen rows.
    indices : ndarray of shape (n_clusters,)
        Their indices in X.

    References
    ----------
    Arthur, D. and Vassilvitskii, S. (2007). k-means++: the advantages of careful seeding.
    Proceedings of the 18th ACM-SIAM Symposium on Discrete Algorithms.

    Examples
    --------
    A copy of a centre has no chance of being drawn, so each of the three values is chosen once.

    >>> from fastbayes import kmeans_plusplus
    >>> X = [[0], [0], [0], [5], [5], [9]]
    >>> centers, indices = kmeans_plusplus(X, 3, random_state=0)
    >>> sorted(centers.ravel().tolist())
    [0.0, 5.0, 9.0]
    """
    check_arguments(kmeans_plusplus, locals())
    X, _, weights = in_memory(X, None, sample_weight)
    rows, _ = read_new_rows(X, "kmeans_plusplus", takes_sparse=True)
    source = Block(rows, read_weights(weights, rows.shape[0]), n_threads=n_threads)
    check_enough_rows(source, n_clusters, "n_clusters")
    if x_squared_norms is not None and np.shape(x_squared_norms) != (source.n_rows,):
        raise ValueError(
            f"The length of x_squared_norms {np.size(x_squared_norms)} should be equal to the "
            f"length of n_samples {source.n_rows}."
        )

    def choose_rows(block: Source) -> Array:
        assert isinstance(block, Block)
        return spread_rows(block, n_clusters, generator_for(random_state), n_local_trials)

    indices = without_overflow(choose_rows, source)
    return source.take(indices).astype(float_dtype(rows)), indices


def check_enough_rows(source: Source, least: int, name: str, drops_zeros: bool = False) -> None:
    """Raise a ValueError if fewer than `least` rows have a positive weight.

    `name` is the argument that asks for so many. `drops_zeros` says that rows of zeros have lost
    their weight, as they do under the cosine metric.
    """
    n = source.n_weighted_rows
    if n < least:
        ignored = "Zero rows" if drops_zeros else "Rows of weight 0"
        hint = "" if n == source.n_rows else f" {ignored} do not count."
        raise ValueError(f"n_samples={n} should be >= {name}={least}.{hint}")


def random_centres(source: Source, count: int, random: np.random.RandomState) -> Array:
    """Return rows that are drawn without replacement, in proportion to their weights."""
    rows = source.if_whole(lambda block: block) or source.sample(_SAMPLED_ROWS + 10 * count, random)
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    return rows.take(random.choice(rows.n_rows, count, replace=False, p=weights / weights.sum()))


def spread_centres(source: Source, count: int, random: np.random.RandomState) -> Array:
    """Return the centres that k-means++ chooses.

    Rows on other machines are sampled, which takes three passes in place of one for each centre.
    """
    rows = source.if_whole(lambda block: block) or _importance_sample(source, count, random)
    return rows.take(spread_rows(rows, count, random))


def _importance_sample(source: Source, count: int, random: np.random.RandomState) -> Block:
    """Return a weighted sample that has the small, far clusters which a uniform one would miss.

    Half of it is drawn by weight, and half by weight times squared distance from pilot centres.
    """
    size = min(_SAMPLED_ROWS, _SAMPLED_VALUES // source.n_columns) + 20 * count
    uniform = source.sample(size, random)
    if uniform.n_rows == source.n_weighted_rows:
        return uniform
    pilot = Centroids(spread_centres(uniform, count, random).astype(float_dtype(source)))
    weight_rate = size / 2 / source.total_weight
    error_rate = size / 2 / (assign_rows(source, pilot).inertia or np.inf)
    seed = random.randint(2**31)
    samples = source.apply(_draw_by_importance, pilot, weight_rate, error_rate, seed)
    return joined(samples, source.n_threads)


def _draw_by_importance(
    part: Block, pilot: Centroids, weight_rate: float, error_rate: float, seed: int
) -> list[Block]:
    """Draw each row of a partition by its own chance, and divide its weight by that chance."""

    def measure_block(X: Rows, errors: Array) -> None:
        errors[:] = pilot.squared_errors(X, pilot.nearest(X, 1))

    errors = np.empty(part.n_rows)
    part.fill(measure_block, errors, cost=pilot.cost(part.X))
    weights = np.ones(part.n_rows) if part.weights is None else part.weights
    chances = np.minimum(weights * (weight_rate + error_rate * errors), 1)
    draws = np.random.default_rng([seed, part.position]).random(part.n_rows)
    (rows,) = (draws < chances).nonzero()
    return [Block(part.X[rows], weights[rows] / chances[rows])]


def spread_rows(
    source: Block, count: int, random: np.random.RandomState, n_trials: int | None = None
) -> Array:
    """Return the indices of the rows that greedy k-means++ (Arthur and Vassilvitskii, 2007) picks.

    For each centre, `n_trials` candidates are drawn in proportion to weight times squared distance
    from the centres so far. The one that most lowers the sum of those products is kept.
    """
    n_trials = n_trials or 2 + int(log(count))  # as in scikit-learn
    scaled, _ = source.with_unit_weights()
    first_row = _draw_first_row(scaled, random)
    draws = random.random_sample((count - 1, n_trials))
    kernels = kernels_for(source)
    strategy = potentials_for(source, kernels, count, n_trials)
    return strategy.choose_rows(source, kernels, first_row, draws)


def _draw_first_row(source: Block, random: np.random.RandomState) -> int:
    """Return the index of one row, drawn in proportion to the weights."""
    draw = random.random_sample()
    if source.weights is None:
        return int(draw * source.n_rows)
    cumulative = np.cumsum(source.weights)
    return int(np.searchsorted(cumulative / cumulative[-1], draw, side="right"))
