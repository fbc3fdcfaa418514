"""Starting centres. A seed draws the same random numbers, and so the same rows, as it does in
scikit-learn."""

from math import log
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._data.arrays import float_dtype, read_new_rows
from ..._data.batches import in_memory
from ..._data.overflow import without_overflow
from ..._data.weights import read_weights
from ..._estimator.arguments import Count, Numbers, Seed, check_arguments, generator_for
from ..._families.centroids import Centroids
from ..._parallel import Block, Source, joined
from ..._types import Array
from .._exact.choice import potentials_for
from .._exact.lloyd import clustering
from .._survey import kernels_for

_SAMPLED_ROWS = 20_000


def kmeans_plusplus(
    X: Any,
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
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), default=None
        A row of weight 0 is never chosen.
    x_squared_norms : array-like of shape (n_samples,), default=None
        Only its length is checked: distances are computed directly, which does not cancel.
    random_state : int or RandomState, default=None
    n_local_trials : int, default=None
        The candidates for each centre, of which the best is kept. By default 2 + ln(n_clusters).
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        The rows of X that they are.
    """
    check_arguments(kmeans_plusplus, locals())
    X, _, sample_weight = in_memory(X, None, sample_weight)
    rows, _ = read_new_rows(X, "kmeans_plusplus", takes_sparse=True)
    source = Block(rows, read_weights(sample_weight, rows.shape[0]), n_threads=n_threads)
    check_enough_rows(source, n_clusters, "n_clusters")
    if x_squared_norms is not None and np.shape(x_squared_norms) != (source.n_rows,):
        raise ValueError(
            f"The length of x_squared_norms {np.size(x_squared_norms)} should be equal to the "
            f"length of n_samples {source.n_rows}."
        )

    def draw(block: Any) -> Array:
        return spread_rows(block, n_clusters, generator_for(random_state), n_local_trials)

    indices = without_overflow(draw, source)
    return source.take(indices).astype(float_dtype(rows)), indices


def check_enough_rows(source: Source, least: int, name: str, drops_zeros: bool = False) -> None:
    n = source.n_weighted_rows
    if n < least:
        idle = "Zero rows" if drops_zeros else "Rows of weight 0"
        hint = "" if n == source.n_rows else f" {idle} do not count."
        raise ValueError(f"n_samples={n} should be >= {name}={least}.{hint}")


def random_centres(source: Source, count: int, random: np.random.RandomState) -> Array:
    """Distinct rows, drawn in proportion to their weights."""
    rows = source.if_whole(lambda it: it) or source.sample(_SAMPLED_ROWS + 10 * count, random)
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    return rows.take(random.choice(rows.n_rows, count, False, weights / weights.sum()))


def spread_centres(source: Source, count: int, random: np.random.RandomState) -> Array:
    """By k-means++; on other machines' rows, in three passes and not in `count`."""
    rows = source.if_whole(lambda it: it) or _importance_sample(source, count, random)
    return rows.take(spread_rows(rows, count, random))


def _importance_sample(source: Source, count: int, random: np.random.RandomState) -> Block:
    """Half is drawn by weight, and half by weight times squared distance from rough centres.

    So small, far clusters are in it, as they would not be in a uniform sample.
    """
    size = min(_SAMPLED_ROWS, 2**22 // source.n_columns) + 20 * count
    uniform = source.sample(size, random)
    if uniform.n_rows == source.n_weighted_rows:
        return uniform
    rough = Centroids(spread_centres(uniform, count, random).astype(float_dtype(source)))
    totals = source.total_weight, clustering(source, rough, 0).inertia or np.inf
    rates = size / 2 / np.array(totals)
    drawn = source.apply(_draw_by_importance, rough, rates, random.randint(2**31))
    return joined(drawn, source.n_threads)


def _draw_by_importance(part: Block, rough: Centroids, rates: Array, seed: int) -> list[Block]:
    weights = np.ones(part.n_rows) if part.weights is None else part.weights
    errors = np.empty(part.n_rows)
    part.fill(
        lambda X, out: np.copyto(out, rough.squared_errors(X, rough.nearest(X, 1))),
        errors,
        cost=rough.cost(part.X),
    )
    chances = np.minimum(weights * (rates[0] + rates[1] * errors), 1)
    draws = np.random.default_rng([seed, part.position]).random(part.n_rows)
    (rows,) = (draws < chances).nonzero()
    return [Block(part.X[rows], weights[rows] / chances[rows])]


def spread_rows(
    source: Block, count: int, random: np.random.RandomState, n_trials: int | None = None
) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007).

    Candidates are drawn in proportion to weight times squared distance from the centres so far.
    The one that lowers the sum of those, the potential, most becomes the next centre.
    """
    n_trials = n_trials or 2 + int(log(count))
    first = _first_row(source.with_unit_weights()[0], random)
    kernels, draws = kernels_for(source), random.random_sample((count - 1, n_trials))
    return potentials_for(source, kernels, count, n_trials).spread(source, kernels, first, draws)


def _first_row(source: Block, random: np.random.RandomState) -> int:
    draw = random.random_sample()
    if source.weights is None:
        return int(draw * source.n_rows)
    running = np.cumsum(source.weights)
    return int(np.searchsorted(running / running[-1], draw, side="right"))
