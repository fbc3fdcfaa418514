"""The ways to start a Gaussian mixture. With a number for `reg_covar`, on plain input, they are
scikit-learn's, draw for draw."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..._data.arrays import float_dtype
from ..._em.loop import Limits, expectation_maximisation
from ..._em.steps import Expectation, expect, maximise
from ..._families.gaussians.multivariate import Gaussians, incomplete_rows
from ..._families.model import Model
from ..._families.moments import Moments
from ..._parallel import Block
from ..._types import Array
from ...cluster._exact.lloyd import lloyd
from ...cluster._seeding.plusplus import spread_rows
from ...cluster._survey import mean_variance
from .scales import units_of
from .training import Training, parameters_of, with_parameters

# The coordinates in which a start measures distances:
# - "given": X's own;
# - "standard": each column in its standard deviations;
# - "local": in those within a group, so that a column with several peaks weighs more;
# - "whitened": without correlations, so that one factor such as size does not decide alone.
View = Literal["given", "standard", "local", "whitened"]

_SAMPLED_VALUES = 2**21
_COMPLETE_ROWS_PER_COMPONENT = 20
_BEFORE_NOISE = Limits(max_iter=10, tol=1e-3)
_LEAST_WHITENED_VARIANCE = 1e-4  # in standard units. A thinner direction is not stretched further.
_MOST_WHITENED_COLUMNS = 32  # among more, whitening drowns the groups in noise


def unit_free_views(data: Training) -> list[View]:
    """Those that are worth a try on these rows."""
    views: list[View] = ["standard"]
    if data.scales is not None and data.source.n_columns > 1:
        views.append("local")
    if 1 < data.source.n_columns <= _MOST_WHITENED_COLUMNS and data.common is None:
        views.append("whitened")
    return views


class Starts:
    """Rows that have gaps, outliers or no place in memory, or that need scaling, are stood in for
    by a sample."""

    def __init__(self, data: Training, k: int, scaled: bool, random: np.random.RandomState) -> None:
        self.data, self.random = data, random
        is_plain = not (data.has_missing or data.core or scaled)
        whole = data.source.if_whole(lambda it: it) if is_plain else None
        self.rows = whole or self._sample(k)
        self.on_rows = data._replace(source=self.rows, has_missing=False, box=None)
        self.views: dict[View, Block] = {}

    def _sample(self, k: int) -> Block:
        data, source = self.data, self.data.core or self.data.source
        self.overall = (
            data.scales.overall if data.scales else data.overall or Moments.of(source, 1, True)
        )
        if not self.overall.weight.all():
            raise ValueError(f"Column {self.overall.weight.argmin()} of X has only NaN. Drop it.")
        rows = source.sample(max(_SAMPLED_VALUES // source.n_columns, 50 * k), self.random)
        if not data.has_missing:
            return replace(rows, X=np.asarray(rows.X, np.float64))
        complete = ~incomplete_rows(rows.X)
        if complete.sum() >= max(_COMPLETE_ROWS_PER_COMPONENT * k, rows.n_rows / 5):
            rows = rows.subset(complete)
        X = np.asarray(rows.X, np.float64)
        return replace(rows, X=np.where(np.isnan(X), self.overall.mean, X))

    def seen(self, view: View) -> Block:
        """The rows in some coordinates."""
        if view not in self.views:
            X = self.rows.X if view == "given" else self._rescaled(view)
            if self.data.common is not None:
                X = np.where(np.isin(range(X.shape[1]), self.data.common), 0, np.asarray(X[:]))
            self.views[view] = (
                self.rows
                if X is self.rows.X
                else Block(X, self.rows.weights, None, self.rows.n_threads)
            )
        return self.views[view]

    def _rescaled(self, view: View) -> Array:
        scales = self.data.scales
        units = scales.local_deviations if view == "local" and scales else units_of(self.overall)
        X = np.asarray(self.rows.X) - self.overall.mean
        X /= units
        if view != "whitened":
            return X
        # By the symmetric root, which unlike the eigenvectors has no arbitrary signs.
        variances, axes = np.linalg.eigh(np.einsum("ij,ik->jk", X, X) / len(X))
        stretches = np.maximum(variances, _LEAST_WHITENED_VARIANCE) ** -0.5
        return np.einsum("ij,jk->ik", X, (axes * stretches) @ axes.T)

    def clusters(self, k: int, view: View, max_iter: int = 300) -> tuple[Array, Array]:
        """The labels of a k-means clustering, and a point in or near each cluster."""
        rows = self.seen(view)
        seeds = spread_rows(rows, k, self.random)
        centres = rows.take(seeds).astype(float_dtype(rows))
        found = lloyd(rows, centres, max_iter, 1e-4 * mean_variance(rows))
        assert found.labels is not None
        return found.labels, found.centroids.centres if rows is self.rows else self.rows.take(seeds)

    def draw(self, method: str, k: int, covariance_type: str, view: View) -> Model[Gaussians]:
        rows, blank = self.rows, self.on_rows.blank(covariance_type)
        if method == "kmeans":
            return self.from_clusters(self.clusters(k, view), covariance_type)
        if method == "random":
            first = rows.take(rows.weighted_rows(np.zeros(k, np.intp)))
            shares: Any = _RandomShares(rows, k, self.random)
            start = maximise(_by_labels(replace(rows, labels=shares, n_threads=1), blank, first))
        elif method == "k-means++":
            start = self._from_rows(spread_rows(self.seen(view), k, self.random), blank)
        else:
            ranks = self.random.choice(rows.n_weighted_rows, k, replace=False)
            start = self._from_rows(rows.weighted_rows(ranks), blank)
        if self.data.core:  # or the noise would take every row from such narrow components
            start = expectation_maximisation(rows, start, _BEFORE_NOISE).model
        return self._for_all_rows(start, covariance_type)

    def from_clusters(
        self, clusters: tuple[Array, Array], covariance_type: str
    ) -> Model[Gaussians]:
        labelled, blank = (
            replace(self.rows, labels=clusters[0]),
            self.on_rows.blank(covariance_type),
        )
        return self._for_all_rows(
            maximise(_by_labels(labelled, blank, clusters[1])), covariance_type
        )

    def _from_rows(self, chosen: Array, blank: Model[Gaussians]) -> Model[Gaussians]:
        """Each component holds one row, so its covariance is just the floor."""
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
            offset = mean if rows is self.data.source else 0 * mean  # a sample's is free of units
            covariances = (squares[0] + found.weight * np.outer(offset, offset)) / len(chosen)
        family = family.floored(means, covariances, family.floor, np.ones(len(means)))
        return replace(blank, family=family, prior=np.full(len(chosen), 1 / n))

    def _for_all_rows(self, start: Model[Gaussians], covariance_type: str) -> Model[Gaussians]:
        if self.rows is self.data.source:
            return start
        return with_parameters(self.data.blank(covariance_type), *parameters_of(start))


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
