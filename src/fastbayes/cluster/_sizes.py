"""k-means with limits on the clusters' sizes (Bradley, Bennett and Demiriz, 2000).

It is Lloyd's algorithm, with the cheapest assignment that meets the limits in place of the nearest
centres. That assignment gives each cluster a price, and each row the centre with the lowest squared
distance + price. `_kernels/transport.pyx` finds the prices, among a few options for each row. Rows
that the new prices may have given a better option are searched again, until none has one.
"""

from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from .._families.centroids import Centroids, search_cost
from .._feedback import Report
from .._kernels.transport import Transport
from .._parallel import Block
from .._types import Array
from ._exact.passes import row_errors
from ._exact.state import Clustering
from ._exact.sums import ClusterSums

# The options that a row gets at first. Fewer are quicker to list and to choose among, but more rows
# must then be searched again. So rows get more where a search costs over so many nanoseconds.
_FEW_OPTIONS = 4
_MANY_OPTIONS = 12
_DEAR_SEARCH = 1000
# Poor prices are first mended on one row in this many, if that leaves each cluster enough rows.
_SAMPLE_STRIDE = 4
_MIN_SAMPLED_SIZE = 16


class SizeLimits(NamedTuple):
    """The fewest and the most rows that a cluster may have."""

    least: int
    most: int

    @staticmethod
    def checked(size_min: int | None, size_max: int | None, n_rows: int, k: int) -> "SizeLimits":
        """Return the limits that the arguments ask for, or raise an error if none can be met."""
        least = size_min or 0
        most = n_rows if size_max is None else min(size_max, n_rows)
        if least * k > n_rows:
            raise ValueError(
                f"{k} clusters of size_min={least} need {least * k} rows, but X has {n_rows}. "
                f"size_min can be at most {n_rows // k}."
            )
        if most * k < n_rows:
            raise ValueError(
                f"{k} clusters of size_max={most} hold {most * k} rows, but X has {n_rows}. "
                f"size_max must be at least {ceil(n_rows / k)}."
            )
        return SizeLimits(least, most)


class LimitedStop(NamedTuple):
    """When a run under limits ends. Any one of these is enough."""

    max_iter: int
    tolerance: float  # for the sum of the centres' squared shifts
    min_gain: float = 0  # the share of the inertia that a step must gain
    low_enough: float = 0  # an inertia that needs no further step


def limited_lloyd(
    source: Block,
    centres: Array,
    limits: SizeLimits,
    stop: LimitedStop,
    spherical: bool,
    report: Report,
) -> Clustering:
    """Run Lloyd's algorithm under the limits, and end with the best assignment."""
    k = len(centres)
    centroids = Centroids(centres)
    assignment = best_assignment(source, centroids, limits, np.zeros(k))
    clustering = _clustering_of(source, centroids, assignment.labels, n_iter=0)
    for n_iter in range(1, stop.max_iter + 1):
        if clustering.inertia < stop.low_enough:
            break
        sums = ClusterSums.of_rows(source, assignment.labels, k)
        centroids, shift = sums.next_centres(centroids.centres, spherical)
        report(shift)
        old_inertia = clustering.inertia
        assignment = best_assignment(source, centroids, limits, assignment.prices)
        clustering = _clustering_of(source, centroids, assignment.labels, n_iter)
        if shift <= stop.tolerance or clustering.inertia >= (1 - stop.min_gain) * old_inertia:
            break
    return clustering


def _clustering_of(source: Block, centroids: Centroids, labels: Array, n_iter: int) -> Clustering:
    """Return the clustering that has these labels."""
    k = len(centroids.centres)
    errors = row_errors(source, centroids, labels)
    if source.weights is not None:  # under the cosine metric, a zero row has a weight of 0
        errors *= source.weights
    weights = np.bincount(labels, source.weights, k)
    return Clustering(centroids, labels, np.bincount(labels, errors, k), weights, n_iter)


class PricedAssignment(NamedTuple):
    """Each row's cluster, and the clusters' prices under which no row would choose another."""

    labels: Array
    prices: Array


class _Options(NamedTuple):
    """Row `rows[i]` may join `clusters[i]`, whose centre is at a squared distance of `costs[i]`."""

    rows: Array
    clusters: Array
    costs: Array

    @staticmethod
    def of(rows: Array, costs: Array, clusters: Array) -> "_Options":
        """Return the options in two tables, which have a line for each of the `rows`."""
        return _Options(np.repeat(rows, clusters.shape[1]), clusters.ravel(), costs.ravel())

    def extended(self, more: "_Options") -> "_Options":
        return _Options._make(map(np.concatenate, zip(self, more, strict=True)))


def best_assignment(
    source: Block, centroids: Centroids, limits: SizeLimits, prices: Array
) -> PricedAssignment:
    """Return the best assignment under the limits, starting from a guess at the prices."""
    n_rows, k = source.n_rows, len(prices)
    is_dear = search_cost(source.X, k) > _DEAR_SEARCH
    n_options = min(_MANY_OPTIONS if is_dear else _FEW_OPTIONS, k)

    def search(rows: Block) -> tuple[Array, Array]:
        return centroids.several_nearest(rows.X, n_options, rows.n_threads, prices - prices.min())

    def floors_of(costs: Array, clusters: Array) -> Array:
        """Return a bound under the cost + price of each centre that a search has left out."""
        if clusters.shape[1] == k:
            return np.full(len(costs), np.inf)
        return costs[:, -1] + prices[clusters[:, -1]]

    costs, clusters = search(source)
    if _sample_would_help(clusters[:, 0], prices, limits):
        prices = _prices_from_sample(source, centroids, limits, prices)
        costs, clusters = search(source)
    options = _Options.of(np.arange(n_rows), costs, clusters)
    floors = floors_of(costs, clusters)

    while True:
        transport = Transport(*options, prices, n_rows, limits.least, limits.most)
        labels, new_prices, lowest, is_trapped = transport.solve()
        floors += (new_prices - prices).min()
        prices = new_prices
        if is_trapped.any():
            exits = _exits(source, centroids, prices, labels, is_trapped, n_options)
            options = options.extended(exits)
            n_options = min(2 * n_options, k)
            continue
        (suspects,) = (lowest > floors).nonzero()
        if not len(suspects):
            return PricedAssignment(labels, prices)
        costs, clusters = search(source.subset(suspects))
        has_better = costs[:, 0] + prices[clusters[:, 0]] < lowest[suspects]
        if not has_better.any():
            return PricedAssignment(labels, prices)
        options = options.extended(_Options.of(suspects, costs, clusters))
        floors[suspects] = floors_of(costs, clusters)


def _exits(
    source: Block,
    centroids: Centroids,
    prices: Array,
    labels: Array,
    is_trapped: Array,
    n_options: int,
) -> _Options:
    """Return the best options outside the trapped clusters, for the rows that are in those."""
    (rows,) = is_trapped[labels].nonzero()
    outside_prices = np.where(is_trapped, np.inf, prices - prices.min())
    n_options = min(n_options, int(np.count_nonzero(~is_trapped)))
    costs, clusters = centroids.several_nearest(
        source.subset(rows).X, n_options, source.n_threads, outside_prices
    )
    return _Options.of(rows, costs, clusters)


def _sample_would_help(labels: Array, prices: Array, limits: SizeLimits) -> bool:
    """Return whether the prices of a sample would leave far fewer rows to move than these do."""
    k = len(prices)
    mean_size = len(labels) / k
    if mean_size < _SAMPLE_STRIDE * _MIN_SAMPLED_SIZE:
        return False
    sizes = np.bincount(labels, minlength=k)
    quotas = np.select([prices > 0, prices < 0], [limits.most, limits.least], sizes.clip(*limits))
    # A size that is estimated from one row in s errs by about √(s · size).
    return bool(np.abs(sizes - quotas).mean() > 2 * sqrt(_SAMPLE_STRIDE * mean_size))


def _prices_from_sample(
    source: Block, centroids: Centroids, limits: SizeLimits, prices: Array
) -> Array:
    """Return the prices for a sample of the rows, under limits that are scaled to it."""
    starts = np.arange(0, source.n_rows - _SAMPLE_STRIDE + 1, _SAMPLE_STRIDE)
    # The sample only saves time, and so needs no seed of the user's.
    sample = source.subset(
        starts + np.random.default_rng(0).integers(_SAMPLE_STRIDE, size=len(starts))
    )
    share = sample.n_rows / source.n_rows
    scaled = SizeLimits(int(limits.least * share), min(int(limits.most * share) + 1, sample.n_rows))
    return best_assignment(sample, centroids, scaled, prices).prices
