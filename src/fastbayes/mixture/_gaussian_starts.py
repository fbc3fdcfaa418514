"""The ways to start a Gaussian mixture. On plain input they are scikit-learn's, draw for draw."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._data.arrays import float_dtype
from .._families.model import Model
from .._families.moments import Moments
from .._families.multivariate import Gaussians, rows_with_gaps
from .._families.scatter import Scatter
from .._kernels import Kernels, float32, float64
from .._parallel import Block
from .._types import Array
from ..cluster._course import Clustering
from ..cluster._lloyd import lloyd
from ..cluster._seeding import spread_rows
from ..cluster._survey import kernels_for, mean_variance
from ._gaussian_steps import Data, GaussianSteps, Mixed, units_of

_SAMPLED_VALUES = 2**21
_COMPLETE_ROWS_PER_COMPONENT = 20


class Starts:
    """Rows that have gaps, need scaling or are not in memory are stood in for by a sample."""

    def __init__(self, data: Data, k: int, scaled: bool, random: np.random.RandomState) -> None:
        self.random = random
        self.origin: Array | float = 0
        self.units = np.ones(data.source.n_columns)
        source = data.source
        if data.has_gaps or scaled or not source.if_whole(bool):
            overall = data.overall or Moments.of(source, 1, skip_gaps=True)
            if not overall.weight.all():
                raise ValueError(f"Column {overall.weight.argmin()} of X has only NaN. Drop it.")
            source = source.sample(max(_SAMPLED_VALUES // source.n_columns, 50 * k), random)
            complete = ~rows_with_gaps(source.X)
            if complete.sum() >= max(_COMPLETE_ROWS_PER_COMPONENT * k, source.n_rows / 5):
                source = source.subset(complete)
            self.origin, self.units = overall.mean[0], units_of(overall) if scaled else self.units
            rows = np.subtract(np.asarray(source.X), self.origin, dtype=np.float64)
            rows /= self.units
            source = replace(source, X=np.nan_to_num(rows, copy=False))
        self.data = Data(source, 1, False, None)

    def clusters(self, k: int, max_iter: int = 300) -> Clustering:
        source = self.data.source
        centres = source.take(spread_rows(source, k, self.random)).astype(float_dtype(source.X))
        return lloyd(source, centres, max_iter, 1e-4 * mean_variance(source))

    def draw(self, method: str, k: int, steps: GaussianSteps) -> Mixed:
        source = self.data.source
        if method == "kmeans":
            return self.from_clusters(self.clusters(k), steps)
        if method == "random":
            start = self._from_random_posteriors(k, self._own(steps))
        elif method == "k-means++":
            start = self._from_rows(spread_rows(source, k, self.random), self._own(steps))
        else:
            rows = self.random.choice(source.n_weighted_rows, k, replace=False)
            start = self._from_rows(source.weighted_rows(rows), self._own(steps))
        return self._in_users_units(start, steps)

    def from_clusters(self, clusters: Clustering, steps: GaussianSteps) -> Mixed:
        own, source = self._own(steps), replace(self.data.source, labels=clusters.labels)
        gather = partial(own.sum, source, _block_labels)
        start, _ = own.maximise(gather, kernels_for(source), clusters.centroids.centres)
        return self._in_users_units(start, steps)

    def _own(self, steps: GaussianSteps) -> GaussianSteps:
        return GaussianSteps(self.data, steps.covariance_type, steps.reg_covar)

    def _in_users_units(self, start: Mixed, steps: GaussianSteps) -> Mixed:
        if self.data.source is steps.source:
            return start
        covariances = start.family.covariances
        if steps.kind.has_products:
            covariances = covariances * np.outer(self.units, self.units)
        else:
            covariances = start.family.kind.variances(covariances) * self.units**2
        if steps.stored_type == "spherical":
            covariances = covariances.mean(axis=1)
        means = start.family.means * self.units + self.origin
        family = Gaussians.regularised(steps.stored_type, means, covariances, steps.floor * 1e-9)
        return Model(family, start.prior, steps.single)

    def _from_random_posteriors(self, k: int, steps: GaussianSteps) -> Mixed:
        before = self.random.get_state()
        in_order = replace(steps.source, n_threads=1)

        def gather(kernels: Kernels, centres: Array) -> Scatter:
            self.random.set_state(before)  # a second pass makes the same draws
            return steps.sum(in_order, partial(_block_random, self.random), kernels, centres)

        first = 0 if in_order.weights is None else np.argmax(in_order.weights > 0)
        return steps.maximise(gather, kernels_for(in_order), in_order.take(np.full(k, first)))[0]

    def _from_rows(self, rows: Array, steps: GaussianSteps) -> Mixed:
        """Each component holds one row, so its covariance is just `reg_covar`."""
        source = steps.source
        means = source.take(rows).astype(np.float64)
        if not np.isfinite(means).all():
            raise ValueError("Input X contains infinity.")
        covariances = np.zeros(steps.kind.shape(*means.shape))
        if steps.covariance_type == "tied":
            # scikit-learn's tied start counts every other row's squares, about the origin.
            others = np.ones(source.n_rows)
            if source.weights is not None:
                others = source.weights * (steps.n_rows / steps.total_weight)
            others[rows] = 0
            source = replace(source, weights=others, labels=np.zeros(len(others), np.int32))
            squares = steps.sum(source, _block_labels, float64, np.zeros_like(means[:1])).squares[0]
            covariances = (np.tril(squares) + np.tril(squares, -1).T) / len(rows)
        family = Gaussians.regularised(steps.covariance_type, means, covariances, steps.reg_covar)
        return Model(family, np.full(len(rows), 1 / steps.n_rows), steps.single)


def _block_labels(block: Block, narrow: bool, centres: Array, has_products: bool) -> Scatter:
    assert block.labels is not None
    kernels = float32 if narrow else float64
    scorer = kernels.Scorer([kernels.KnownLabels(len(centres))], np.zeros(len(centres)))
    labels = block.labels[:, None]
    return Scatter.of(kernels, scorer, labels, block.X, block.weights, centres, has_products)


def _block_random(
    random: np.random.RandomState, block: Block, narrow: bool, centres: Array, has_products: bool
) -> Scatter:
    kernels, k = float32 if narrow else float64, len(centres)
    scores = np.zeros((block.n_rows, k))
    drawn = slice(None) if block.weights is None else block.weights > 0
    with np.errstate(divide="ignore"):
        scores[drawn] = np.log(random.uniform(size=(block.n_weighted_rows, k)))
    scorer = kernels.Scorer([kernels.GivenScores(k)], np.zeros(k))
    return Scatter.of(kernels, scorer, scores, block.X, block.weights, centres, has_products)
