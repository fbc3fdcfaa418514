"""Draw the starts of a Gaussian mixture, by each method of `init_params`.

With a number for `reg_covar`, on plain input, they are scikit-learn's, draw for draw.
"""

from dataclasses import replace
from typing import Literal, NamedTuple, cast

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
from .._base import row_weights
from .._settings import InitParams
from .scales import standard_units
from .training import Training, with_parameters, with_parameters_of

# The coordinates in which a start measures distances:
# - "given": X's own;
# - "standard": each column in its standard deviations;
# - "local": in the deviations within a group, so that a column with several peaks weighs more;
# - "whitened": without correlations, so that one factor such as size does not decide alone.
Scaling = Literal["given", "standard", "local", "whitened"]

# The most iterations of k-means for an ordinary start. It is scikit-learn's default.
_K_MEANS_ITER = 300
# The same for one of many starts that are compared. A heuristic: EM finishes the work.
BRIEF_K_MEANS_ITER = 25
# The tolerance of k-means, as a share of the mean variance. It is scikit-learn's default.
_K_MEANS_TOL = 1e-4
# The size of a sample that stands in for the rows: 16 MB of float64.
_SAMPLED_VALUES = 2**21
# However wide the rows are, the sample has this many for each component. A heuristic.
_SAMPLED_ROWS_PER_COMPONENT = 50
# Incomplete rows are left out of the sample if that leaves a fifth of it, and this many rows for
# each component. A heuristic: filled values distort a start, but so do too few rows.
_COMPLETE_ROWS_PER_COMPONENT = 20
# A short run without the noise component, which would take every row from a start's narrow ones.
_BEFORE_NOISE = Limits(max_iter=10, tol=1e-3)
# Whitening stretches no direction further than one of this variance, in standard units. A heuristic
# that keeps collinear columns from blowing up their rounding errors.
_MIN_WHITENED_VARIANCE = 1e-4
# Among more columns than this, whitening drowns the groups in noise. A heuristic.
_MAX_WHITENED_COLUMNS = 32


def unit_free_scalings(data: Training) -> list[Scaling]:
    """List the scalings that are worth a try on these rows, of those that ignore their units."""
    n_columns = data.source.n_columns
    scalings: list[Scaling] = ["standard"]
    if data.scales is not None and n_columns > 1:
        scalings.append("local")
    if 1 < n_columns <= _MAX_WHITENED_COLUMNS and data.common_columns is None:
        scalings.append("whitened")
    return scalings


class StartClusters(NamedTuple):
    """A k-means clustering of the rows of a `GaussianStarts`."""

    labels: Array  # (rows,)
    origins: Array  # (clusters, columns): a point in or near each cluster, in X's own units


class GaussianStarts:
    """A supply of starts with up to k components.

    They are drawn from all the rows if those are complete, in memory and need no noise component or
    tails. Otherwise, or if some start `rescales` the columns, a sample stands in for the rows.
    """

    def __init__(
        self, data: Training, k: int, random: np.random.RandomState, *, rescales: bool
    ) -> None:
        self.data = data
        self.random = random
        needs_sample = data.has_missing or data.inliers or rescales
        all_rows = None if needs_sample else data.source.if_whole(lambda block: block)
        self.rows = all_rows or self._sample(k)
        self.data_on_rows = data._replace(
            source=self.rows, has_missing=False, noise_box=None, dof=None
        )
        self.scaled_copies: dict[Scaling, Block] = {}

    def draw(
        self, method: InitParams, k: int, covariance_type: str, scaling: Scaling
    ) -> Model[Gaussians]:
        """Draw one start. The scaling matters to "kmeans" and "k-means++"."""
        if method == "kmeans":
            return self.from_clusters(self.k_means(k, scaling), covariance_type)
        rows = self.rows
        blank = self.data_on_rows.blank(covariance_type)
        if method == "random":
            origins = rows.take(rows.weighted_rows(np.zeros(k, np.intp)))  # the first row, k times
            log_responsibilities = cast("Array", _RandomLogResponsibilities(rows, k, self.random))
            labelled = replace(rows, labels=log_responsibilities, n_threads=1)
            start = maximise(_expect_by_labels(labelled, blank, origins))
        elif method == "k-means++":
            start = self._from_rows(spread_rows(self._scaled(scaling), k, self.random), blank)
        else:
            ranks = self.random.choice(rows.n_weighted_rows, k, replace=False)
            start = self._from_rows(rows.weighted_rows(ranks), blank)
        if self.data.inliers:
            start = expectation_maximisation(rows, start, _BEFORE_NOISE).model
        return self._for_all_rows(start, covariance_type)

    def k_means(self, k: int, scaling: Scaling, max_iter: int = _K_MEANS_ITER) -> StartClusters:
        """Cluster the rows in some scaling, by Lloyd's algorithm from k-means++ seeds."""
        rows = self._scaled(scaling)
        seeds = spread_rows(rows, k, self.random)
        centres = rows.take(seeds).astype(float_dtype(rows))
        clustering = lloyd(rows, centres, max_iter, _K_MEANS_TOL * mean_variance(rows))
        assert clustering.labels is not None
        origins = clustering.centroids.centres if rows is self.rows else self.rows.take(seeds)
        return StartClusters(clustering.labels, origins)

    def from_clusters(self, clusters: StartClusters, covariance_type: str) -> Model[Gaussians]:
        """Return the start that has one component fitted to each cluster."""
        labelled = replace(self.rows, labels=clusters.labels)
        blank = self.data_on_rows.blank(covariance_type)
        start = maximise(_expect_by_labels(labelled, blank, clusters.origins))
        return self._for_all_rows(start, covariance_type)

    def _from_rows(self, chosen: Array, blank: Model[Gaussians]) -> Model[Gaussians]:
        """Return a start with a component on each chosen row, whose covariance is the floor."""
        rows, family = self.rows, blank.family
        n_rows = rows.n_weighted_rows
        means = rows.take(chosen).astype(np.float64)
        if not np.isfinite(means).all():
            raise ValueError("Input X contains infinity.")
        covariances = np.zeros(family.kind.shape(*means.shape))
        if family.kind.is_shared:
            # scikit-learn's tied start counts every other row's squares, about the origin.
            weights = row_weights(rows).astype(np.float64)
            weights *= n_rows / rows.total_weight
            weights[chosen] = 0
            others = replace(rows, weights=weights, labels=np.zeros(rows.n_rows, np.int32))
            expectation = _expect_by_labels(others, replace(blank, is_float32=False), means[:1])
            mean, squares = expectation.statistics
            # A sample's squares stay about its mean, so that the start is free of units.
            offset = mean if rows is self.data.source else 0 * mean
            covariances = (squares[0] + expectation.weight * np.outer(offset, offset)) / len(chosen)
        family = family.floored(means, covariances, family.floor, np.ones(len(means)))
        return replace(blank, family=family, prior=np.full(len(chosen), 1 / n_rows))

    def _for_all_rows(self, start: Model[Gaussians], covariance_type: str) -> Model[Gaussians]:
        """Give a start from the sample the whole fit's settings, such as its noise or tails."""
        if self.rows is self.data.source:
            return start
        return with_parameters_of(self.data.blank(covariance_type), start)

    def _sample(self, k: int) -> Block:
        """Return a float64 sample with no missing values, and note the columns' moments."""
        data = self.data
        source = data.inliers or data.source
        if data.scales:
            self.overall = data.scales.overall
        else:
            self.overall = data.overall or Moments.of(source, 1, skip_missing=True)
        if not self.overall.weight.all():
            raise ValueError(f"Column {self.overall.weight.argmin()} of X has only NaN. Drop it.")
        n_rows = max(_SAMPLED_VALUES // source.n_columns, _SAMPLED_ROWS_PER_COMPONENT * k)
        rows = source.sample(n_rows, self.random)
        if not data.has_missing:
            return replace(rows, X=np.asarray(rows.X, np.float64))
        is_complete = ~incomplete_rows(rows.X)
        if is_complete.sum() >= max(_COMPLETE_ROWS_PER_COMPONENT * k, rows.n_rows / 5):
            rows = rows.subset(is_complete)
        X = np.asarray(rows.X, np.float64)
        return replace(rows, X=np.where(np.isnan(X), self.overall.mean, X))

    def _scaled(self, scaling: Scaling) -> Block:
        """Return the rows in some scaling, with 0 in the columns that all components share."""
        if scaling not in self.scaled_copies:
            rows = self.rows
            X = rows.X if scaling == "given" else self._rescale(scaling)
            if self.data.common_columns is not None:
                is_common = np.isin(range(X.shape[1]), self.data.common_columns)
                X = np.where(is_common, 0, np.asarray(X[:]))
            if X is not rows.X:
                rows = Block(X, rows.weights, n_threads=rows.n_threads)
            self.scaled_copies[scaling] = rows
        return self.scaled_copies[scaling]

    def _rescale(self, scaling: Scaling) -> Array:
        """Return the sample's values, centred, in any scaling but "given"."""
        scales = self.data.scales
        X = np.asarray(self.rows.X) - self.overall.mean
        if scaling == "local" and scales:
            X /= scales.local_deviations
        else:
            X /= standard_units(self.overall)
        if scaling != "whitened":
            return X
        # Whiten by the symmetric root, which unlike the eigenvectors has no arbitrary signs.
        variances, axes = np.linalg.eigh(np.einsum("ij,ik->jk", X, X) / len(X))
        stretches = np.maximum(variances, _MIN_WHITENED_VARIANCE) ** -0.5
        return np.einsum("ij,jk->ik", X, (axes * stretches) @ axes.T)


def _expect_by_labels(
    rows: Block, blank: Model[Gaussians], origins: Array
) -> Expectation[Gaussians]:
    """Sum the rows' statistics by their labels, about an origin for each component."""
    return expect(rows, with_parameters(blank, np.ones(len(origins)), origins), labels_alone=True)


class _RandomLogResponsibilities:
    """A (rows, k) array of the logarithms of uniform draws, which are made as it is read.

    It must be read in order. A second pass gets the same draws.
    """

    def __init__(self, rows: Block, k: int, random: np.random.RandomState) -> None:
        self.rows = rows
        self.k = k
        self.random = random
        self.first_state = random.get_state()

    @np.errstate(divide="ignore")
    def __getitem__(self, span: slice) -> Array:
        if not span.start:
            self.random.set_state(self.first_state)
        n_rows = len(range(self.rows.n_rows)[span])
        weights = self.rows.weights
        has_weight = np.ones(n_rows, bool) if weights is None else weights[span] > 0
        logs = np.zeros((n_rows, self.k))
        logs[has_weight] = np.log(self.random.uniform(size=(np.count_nonzero(has_weight), self.k)))
        return logs
