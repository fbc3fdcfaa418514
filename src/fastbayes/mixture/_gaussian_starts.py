"""The ways to start a Gaussian mixture. On plain input they are scikit-learn's, draw for draw."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.arrays import float_dtype
from .._em import expectation_maximisation
from .._expectation import Expectation, expect, maximise
from .._families.model import Model
from .._families.moments import Moments
from .._families.multivariate import Gaussians, rows_with_gaps
from .._parallel import Block
from .._types import Array
from ..cluster._course import Clustering
from ..cluster._lloyd import lloyd
from ..cluster._seeding import spread_rows
from ..cluster._survey import mean_variance
from ._gaussian_training import Training, units_of, with_parameters

_SAMPLED_VALUES = 2**21
_COMPLETE_ROWS_PER_COMPONENT = 20
_STEPS_BEFORE_NOISE = 10


class Starts:
    """Rows that have gaps, outliers or no place in memory, or that need scaling, are stood in for
    by a sample."""

    def __init__(self, data: Training, k: int, scaled: bool, random: np.random.RandomState) -> None:
        self.data, self.random = data, random
        whole = (
            None if data.has_gaps or data.core or scaled else data.source.if_whole(lambda it: it)
        )
        self.rows = whole or self._sample(k, scaled)

    def _sample(self, k: int, scaled: bool) -> Block:
        source = self.data.core or self.data.source
        overall = self.data.overall or Moments.of(source, 1, skip_gaps=True)
        if not overall.weight.all():
            raise ValueError(f"Column {overall.weight.argmin()} of X has only NaN. Drop it.")
        rows = source.sample(max(_SAMPLED_VALUES // source.n_columns, 50 * k), self.random)
        complete = ~rows_with_gaps(rows.X)
        if complete.sum() >= max(_COMPLETE_ROWS_PER_COMPONENT * k, rows.n_rows / 5):
            rows = rows.subset(complete)
        self.origin = overall.mean[0]
        self.units = units_of(overall) if scaled else np.ones(rows.n_columns)
        X = np.subtract(np.asarray(rows.X), self.origin, dtype=np.float64)
        X /= self.units
        return replace(rows, X=np.nan_to_num(X, copy=False))

    def clusters(self, k: int, max_iter: int = 300) -> Clustering:
        rows, common = self.rows, self.data.common
        if common is not None:
            is_common = np.isin(range(rows.n_columns), common)
            rows = replace(rows, X=np.where(is_common, 0, np.asarray(rows.X[:])))
        centres = rows.take(spread_rows(rows, k, self.random))
        tolerance = 1e-4 * mean_variance(rows)
        return lloyd(rows, centres.astype(float_dtype(rows)), max_iter, tolerance)

    def draw(self, method: str, k: int, covariance_type: str, reg_covar: float) -> Model[Gaussians]:
        rows, blank = self.rows, Training(self.rows).blank(covariance_type, reg_covar)
        if method == "kmeans":
            return self.from_clusters(self.clusters(k), covariance_type, reg_covar)
        if method == "random":
            first = rows.take(rows.weighted_rows(np.zeros(k, np.intp)))
            shares: Any = _RandomShares(rows, k, self.random)
            start = maximise(_by_labels(replace(rows, labels=shares, n_threads=1), blank, first))
        elif method == "k-means++":
            start = self._from_rows(spread_rows(rows, k, self.random), blank)
        else:
            ranks = self.random.choice(rows.n_weighted_rows, k, replace=False)
            start = self._from_rows(rows.weighted_rows(ranks), blank)
        if self.data.core:  # or the noise would take every row from such narrow components
            start = expectation_maximisation(rows, start, _STEPS_BEFORE_NOISE, 1e-3).model
        return self._in_users_units(start, reg_covar)

    def from_clusters(
        self, clusters: Clustering, covariance_type: str, reg_covar: float
    ) -> Model[Gaussians]:
        blank = Training(self.rows, common=self.data.common).blank(covariance_type, reg_covar)
        labelled = replace(self.rows, labels=clusters.labels)
        start = maximise(_by_labels(labelled, blank, clusters.centroids.centres))
        return self._in_users_units(start, reg_covar)

    def _from_rows(self, chosen: Array, blank: Model[Gaussians]) -> Model[Gaussians]:
        """Each component holds one row, so its covariance is just `reg_covar`."""
        rows, family, n = self.rows, blank.family, self.rows.n_weighted_rows
        means = rows.take(chosen).astype(np.float64)
        if not np.isfinite(means).all():
            raise ValueError("Input X contains infinity.")
        covariances = np.zeros(family.kind.shape(*means.shape))
        if family.kind.is_shared:
            # scikit-learn's tied start counts every other row's squares, about the origin.
            others = np.ones(rows.n_rows) * (1 if rows.weights is None else rows.weights)
            others *= n / rows.total_weight
            others[chosen] = 0
            rest = replace(rows, weights=others, labels=np.zeros(rows.n_rows, np.int32))
            found = _by_labels(rest, replace(blank, is_float32=False), means[:1])
            mean, squares = found.statistics
            covariances = (squares[0] + found.weight * np.outer(mean, mean)) / len(chosen)
        family = family.floored(means, covariances, family.floor, np.ones(len(means)))
        return replace(blank, family=family, prior=np.full(len(chosen), 1 / n))

    def _in_users_units(self, start: Model[Gaussians], reg_covar: float) -> Model[Gaussians]:
        if self.rows is self.data.source:
            return start
        own, blank = start.family, self.data.blank(start.family.kind.argument, reg_covar)
        squares = own.squares * own.kind.products(self.units[None], self.units[None])
        covariances = blank.family.kind.estimate(np.ones(len(squares)), squares, None)
        means = own.means * self.units + self.origin
        family = blank.family.floored(means, covariances, blank.family.floor * 1e-9, start.prior)
        return replace(blank, family=family, prior=start.prior)


def _by_labels(rows: Block, blank: Model[Gaussians], origins: Array) -> Expectation[Gaussians]:
    return expect(rows, with_parameters(blank, np.ones(len(origins)), origins), labels_alone=True)


class _RandomShares:
    """The logarithms of uniform draws, made as the rows are read. A second pass gets the same."""

    def __init__(self, rows: Block, k: int, random: np.random.RandomState) -> None:
        self.rows, self.k, self.random, self.before = rows, k, random, random.get_state()

    @np.errstate(divide="ignore")
    def __getitem__(self, run: slice) -> Array:
        if not run.start:
            self.random.set_state(self.before)
        n, weights = len(range(self.rows.n_rows)[run]), self.rows.weights
        drawn = np.ones(n, bool) if weights is None else weights[run] > 0
        shares = np.zeros((n, self.k))
        shares[drawn] = np.log(self.random.uniform(size=(np.count_nonzero(drawn), self.k)))
        return shares
