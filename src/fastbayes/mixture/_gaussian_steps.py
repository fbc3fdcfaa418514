"""One EM step of a Gaussian mixture, and the ways to start."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.arrays import float_dtype
from .._families.covariances import COVARIANCE_TYPES, diagonal
from .._families.model import Model
from .._families.moments import TOO_LARGE, ratio
from .._families.multivariate import Gaussians, Scatter
from .._kernels import Kernels, float32, float64
from .._parallel import Source, row_cost
from .._types import FLOAT32, Array
from ..cluster._lloyd import lloyd, shift_tolerance
from ..cluster._seeding import kernels_for, spread_rows

Mixed = Model[Gaussians]
Gather = Callable[[Kernels, Array], Scatter]  # the sums in some precision, about some centres

_LEAST_WEIGHT = 10 * np.finfo(np.float64).eps  # in rows, so that no component is impossible


class GaussianSteps:
    """The data and the settings of one fit."""

    def __init__(self, source: Source, k: int, covariance_type: str, reg_covar: float) -> None:
        if source.weights is not None:  # only their ratios matter, and float32 has a narrow range
            source = replace(source, weights=source.weights / source.weights.max())
        self.source, self.k = source, k
        self.covariance_type, self.kind = covariance_type, COVARIANCE_TYPES[covariance_type]
        self.reg_covar = reg_covar
        self.single = float_dtype(source.X) == FLOAT32
        self.total_weight = source.total_weight
        self.n_rows = source.n_weighted_rows

    def step(self, model: Mixed) -> tuple[Mixed, float]:
        """The next parameters, and the mean log-likelihood of these."""

        def gather(kernels: Kernels, centres: Array) -> Scatter:
            model.scorer(kernels, False)  # built before threads race to
            return self._sum(self.source, partial(_block_posteriors, model), kernels, centres)

        kernels = model.plan(self.source.X).kernels
        better, log_likelihood = self._maximise(gather, kernels, model.family.means)
        if not np.isfinite(log_likelihood):
            raise ValueError(TOO_LARGE)
        return better, log_likelihood / self.total_weight

    def start(self, method: str, random: np.random.RandomState) -> Mixed:
        """As scikit-learn starts, draw for draw."""
        source = self.source
        if method == "random":
            return self._from_random_posteriors(random)
        if method == "random_from_data":
            rows = random.choice(self.n_rows, self.k, replace=False)
            return self._from_rows(
                rows if source.weights is None else np.flatnonzero(source.weights)[rows]
            )
        rows = spread_rows(source, self.k, random)
        if method == "k-means++":
            return self._from_rows(rows)
        centres = source.take(rows).astype(float_dtype(source.X))
        clusters = lloyd(source, centres, 300, shift_tolerance(source, 1e-4))
        gather = partial(self._sum, replace(source, labels=clusters.labels), _block_labels)
        return self._maximise(gather, kernels_for(source), clusters.centroids.centres)[0]

    def _from_random_posteriors(self, random: np.random.RandomState) -> Mixed:
        before = random.get_state()
        in_order = replace(self.source, n_threads=1)

        def gather(kernels: Kernels, centres: Array) -> Scatter:
            random.set_state(before)  # a second pass makes the same draws
            return self._sum(in_order, partial(_block_random, random), kernels, centres)

        first = 0 if in_order.weights is None else np.argmax(in_order.weights > 0)
        return self._maximise(gather, kernels_for(in_order), in_order.take(np.full(self.k, first)))[
            0
        ]

    def _from_rows(self, rows: Array) -> Mixed:
        """Each component holds one row, so its covariance is just `reg_covar`."""
        means = self.source.take(rows).astype(np.float64)
        if not np.isfinite(means).all():
            raise ValueError("Input X contains NaN or infinity.")
        covariances = np.zeros(self.kind.shape(*means.shape))
        if self.covariance_type == "tied":
            # scikit-learn's tied start counts every other row's squares, about the origin.
            others = np.ones(self.source.n_rows)
            if self.source.weights is not None:
                others = self.source.weights * (self.n_rows / self.total_weight)
            others[rows] = 0
            labels = np.zeros(len(others), np.int32)
            source = replace(self.source, weights=others, labels=labels)
            squares = self._sum(source, _block_labels, float64, np.zeros_like(means[:1])).squares[0]
            covariances = (np.tril(squares) + np.tril(squares, -1).T) / self.k
        family = Gaussians.regularised(self.covariance_type, means, covariances, self.reg_covar)
        return Model(family, np.full(self.k, 1 / self.n_rows), self.single)

    def _sum(
        self, source: Source, function: Callable[..., Scatter], kernels: Kernels, centres: Array
    ) -> Scatter:
        k, d = centres.shape
        return source.map_reduce(
            function,
            kernels is float32,
            centres,
            self.kind.has_products,
            cost=2 * row_cost(source.X, k, 2 + self.kind.has_products * d / 2),
            result_size=k * d * (d if self.kind.has_products else 2),
            merge=Scatter.merge,
        )

    def _maximise(self, gather: Gather, kernels: Kernels, centres: Array) -> tuple[Mixed, float]:
        """The M-step. Its sums are taken again where the first ones would lose digits."""
        for last_try in (False, False, False, True):
            centres = centres.astype(kernels.dtype)
            scatter = gather(kernels, centres)
            shift, squares = scatter.centred()
            means = centres + shift
            # Moving the squares from the centre to the mean cancels if the two are far apart.
            variances = diagonal(squares) if self.kind.has_products else squares
            variances = ratio(variances, scatter.weight[:, None]) + self.reg_covar
            cancels = (shift**2 * np.finfo(kernels.dtype).eps ** (1 / 3) > variances).any()
            if cancels and not last_try:
                centres, kernels = means, float64
                continue
            covariances = self.kind.estimate(scatter.weight, squares)
            if (
                kernels is float32
                and not self.reg_covar
                and not self.kind.roots(covariances)[1].all()
            ):
                centres, kernels = means, float64
                continue
            family = Gaussians.regularised(self.covariance_type, means, covariances, self.reg_covar)
            if kernels is float64 or family.suits_float32:
                break
            centres, kernels = means, float64
        weights = scatter.weight / scatter.weight.sum() + _LEAST_WEIGHT / self.n_rows
        return Model(family, weights, self.single), scatter.log_likelihood


def _block_posteriors(
    model: Mixed, block: Source, narrow: bool, centres: Array, has_products: bool
) -> Scatter:
    kernels = float32 if narrow else float64
    scorer = model.scorer(kernels, False)
    return Scatter.of(kernels, scorer, block.X, block.X, block.weights, centres, has_products)


def _block_labels(block: Source, narrow: bool, centres: Array, has_products: bool) -> Scatter:
    assert block.labels is not None
    kernels = float32 if narrow else float64
    scorer = kernels.Scorer([kernels.KnownLabels(len(centres))], np.zeros(len(centres)))
    labels = block.labels[:, None]
    return Scatter.of(kernels, scorer, labels, block.X, block.weights, centres, has_products)


def _block_random(
    random: np.random.RandomState, block: Source, narrow: bool, centres: Array, has_products: bool
) -> Scatter:
    kernels, k = float32 if narrow else float64, len(centres)
    scores = np.zeros((block.n_rows, k))
    drawn = slice(None) if block.weights is None else block.weights > 0
    with np.errstate(divide="ignore"):
        scores[drawn] = np.log(random.uniform(size=(block.n_weighted_rows, k)))
    scorer = kernels.Scorer([kernels.GivenScores(k)], np.zeros(k))
    return Scatter.of(kernels, scorer, scores, block.X, block.weights, centres, has_products)
