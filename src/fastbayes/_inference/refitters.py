"""Refit a model to other rows: onward from its own parameters, or afresh.

A refitter reads X once. It then works on encoded rows, below the estimators' checks of their input.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Generic, Literal, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._data.sparse import SparseRows
from .._data.weights import read_weights
from .._em.loop import MOST_ITERATIONS, Limits, Run, expectation_maximisation
from .._estimator.base import with_state
from .._families.model import F, Model
from .._parallel import Block, row_cost
from .._types import Array, Data, Rows
from ..cluster import KMeans
from ..cluster._base import BaseKMeans
from ..mixture import BayesianGaussianMixture
from ..mixture._gaussians.bayesian_fit import fit_posterior
from .parameters import Parameter, Parameters, gaussian_parameters
from .resampling import count_observations

Fit = TypeVar("Fit")
# How a start is found: by no search, by a search that may be cut short, or as the estimator does.
Search = Literal["quick", "short", "full"]

# A refit for the standard errors ends once a step gains under _ESTIMATE_GAIN / n nats, over all n
# observations. The limit shrinks with n because, where components overlap, a step may cover only
# 1 / n of the way that is left. A refit that stopped near its start would understate the errors.
# On 18 problems of up to 200,000 rows, a limit 1,000 times lower changed the weights' largest
# standard error by under 1%.
_ESTIMATE_GAIN = 0.01
_LABEL_GAIN = 0.05  # in nats, where only the labels matter. It is a heuristic.
# A model is taken to be of other rows if a refit gains this many nats a row, or for k-means this
# share of its cost. Both are heuristics, well above what a loose `tol` or mini-batches leave.
_GAIN_ON_OTHER_ROWS = 0.2


class Refitter(Generic[Fit]):
    """The ways to refit one fitted model, whose own fit is `original`."""

    rows: Block  # those of X that have weight
    original: Fit
    n_components: int

    def continued(self, rows: Block) -> Fit:
        """Fit the rows, starting from the model's parameters.

        `rows.weights` may have a column for each of up to `batch_size` resamples. The fit then has
        the components of the first resample's refit, then those of the second, and so on.
        """
        raise NotImplementedError

    def afresh(self, rows: Block, random: np.random.RandomState) -> Fit:
        """Fit the rows from a new start, as the estimator would."""
        raise NotImplementedError

    def labels(self, fit: Fit, X: Rows) -> Array:
        """Return each row's component, or -1 for noise. A batch has a column for each resample."""
        raise NotImplementedError

    def parameters(self, fit: Fit) -> Parameters:
        raise NotImplementedError

    def is_far_from_optimum(self) -> bool:
        """Return whether a refit to `rows` is much better, which suggests they are other rows."""
        raise NotImplementedError

    def compacted(self, rows: Block) -> Block:
        """Return the same observations in as few rows as is worth while."""
        return rows

    @cached_property
    def n_observations(self) -> float:
        """The number of independent observations in `rows`, whatever the scale of their weights."""
        return count_observations(self.rows)

    @property
    def estimate_gain(self) -> float:
        """The gain in nats under which a step ends a refit for the standard errors."""
        return _ESTIMATE_GAIN / self.n_observations

    @property
    def batch_size(self) -> int:
        """The number of resamples that `continued` should be given at a time."""
        return 1

    @property
    def pass_cost(self) -> float:
        """The rough cost of an iteration."""
        return self.rows.n_rows * row_cost(self.rows, self.n_components, 4)


def weighted_rows(rows: Rows, sample_weight: Data | None) -> Block:
    """Return the rows of positive weight, in memory, for one thread."""
    block = Block(rows, read_weights(sample_weight, rows.shape[0]), n_threads=1)
    if block.n_weighted_rows < 2:
        raise ValueError("X needs at least 2 rows of positive weight to be resampled.")
    return block.pick(np.arange(block.n_weighted_rows))


def column_names(model: BaseEstimator) -> list[Hashable]:
    """Return the names or the positions of the columns of a model of arrays."""
    names = getattr(model, "feature_names_in_", None)
    return list(range(model.n_features_in_) if names is None else names)


class EMRefitter(Refitter[Model[F]]):
    """The refitter of a mixture that is fitted by maximum likelihood."""

    def start(self, rows: Block, k: int, random: np.random.RandomState, search: Search) -> Model[F]:
        """Return a start with k components."""
        raise NotImplementedError

    def simulated(self, model: Model[F], random: np.random.RandomState) -> Block:
        """Draw as many observations as `rows` hold from a model, with the same values missing."""
        raise NotImplementedError

    def run(
        self,
        rows: Block,
        start: Model[F],
        least_gain: float | None = None,
        *,
        accelerate: bool = True,
    ) -> Run[F]:
        """Run EM until a step gains fewer nats than `least_gain`, or else as `tol="auto"` does."""
        n_data_sets = rows.total_weight / self.rows.total_weight  # over 1 for a batch of resamples
        n = self.n_observations * n_data_sets
        limits = Limits.of("auto", "auto", n)
        if least_gain is not None:
            limits = Limits(MOST_ITERATIONS, least_gain / n)
        accelerate = accelerate and getattr(start.family, "extrapolates", True)
        return expectation_maximisation(rows, start, limits, accelerate=accelerate)

    def continued(self, rows: Block) -> Model[F]:
        return self.run(rows, self.warm_start(rows), self.estimate_gain).model

    def warm_start(self, rows: Block) -> Model[F]:
        """Return the fitted model, from which a refit to these rows starts."""
        return self.original

    def afresh(self, rows: Block, random: np.random.RandomState) -> Model[F]:
        start = self.start(rows, self.n_components, random, "short")
        return self.run(rows, start, _LABEL_GAIN).model

    def labels(self, fit: Model[F], X: Rows) -> Array:
        return fit.evaluate(X, "label", 1)

    def is_far_from_optimum(self) -> bool:
        rows = self.compacted(self.rows)
        bounds = self.run(rows, self.original, _LABEL_GAIN).lower_bounds
        return bounds[-1] - bounds[0] > _GAIN_ON_OTHER_ROWS

    def each_observation(self) -> Array:
        """Return the index in `rows` of each observation, for weights that are counts."""
        counts = 1 if self.rows.weights is None else np.rint(self.rows.weights).astype(np.intp)
        return np.repeat(np.arange(self.rows.n_rows), counts)


class EstimatorRefitter(Refitter[BaseEstimator]):
    """The refitter of k-means and of the variational mixture, which calls their own fits."""

    def __init__(
        self, model: BaseKMeans | BayesianGaussianMixture, X: Data, sample_weight: Data | None
    ) -> None:
        state = model._fitted()
        self.names = column_names(model)
        if isinstance(model, BaseKMeans):
            rows = model._read_rows(model._fitted(), X)
            self.n_components = len(model.cluster_centers_)
        else:
            rows = model._read(model._fitted(), X)
            self.n_components = len(model.weights_)
        self.rows = weighted_rows(rows, sample_weight)
        nameless = replace(state, columns=replace(state.columns, names=None))
        self.original = with_state(model, nameless).set_params(n_threads=1, verbose=0)

    def continued(self, rows: Block) -> BaseEstimator:
        model = self.original
        if isinstance(model, BayesianGaussianMixture):
            state = model._fitted()
            accelerated = with_state(model, state).set_params(tol="auto")
            limits = Limits(MOST_ITERATIONS, self.estimate_gain)  # its objective is a sum
            return with_state(model, fit_posterior(accelerated, rows, state.columns, state, limits))
        refit = clone(model).set_params(init=model.cluster_centers_, n_init=1, random_state=0)
        if isinstance(refit, KMeans):  # a tolerance would hold the centres near their start
            refit.set_params(tol=0, algorithm="lloyd")
        if "refine" in refit.get_params():
            refit.set_params(refine=False)
        return self._fitted(refit, rows)

    def afresh(self, rows: Block, random: np.random.RandomState) -> BaseEstimator:
        refit = clone(self.original).set_params(random_state=random)
        if isinstance(refit, BaseKMeans) and not isinstance(refit.init, str):
            refit.set_params(init="k-means++")
        return self._fitted(refit, rows)

    def is_far_from_optimum(self) -> bool:
        rows = self.rows
        if rows.weights is None:
            rows = replace(rows, weights=np.ones(rows.n_rows))
        X = _as_given(rows.X)
        before = self.original.score(X, sample_weight=rows.weights)
        after = self.continued(rows).score(X, sample_weight=rows.weights)
        unit = abs(before) if isinstance(self.original, BaseKMeans) else 1
        return after - before > _GAIN_ON_OTHER_ROWS * unit

    @staticmethod
    def _fitted(refit: BaseEstimator, rows: Block) -> BaseEstimator:
        assert rows.weights is not None
        if isinstance(refit, KMeans) and refit._limits_sizes:  # which counts rows, not weights
            copies = np.repeat(np.arange(rows.n_rows), rows.weights.astype(np.intp))
            return refit.fit(_as_given(rows.X[copies]))
        return refit.fit(_as_given(rows.X), sample_weight=rows.weights)

    def labels(self, fit: BaseEstimator, X: Rows) -> Array:
        return fit.predict(_as_given(X))

    def parameters(self, fit: BaseEstimator) -> Parameters:
        if isinstance(fit, BaseKMeans):
            return {("cluster_centers_", None): Parameter(fit.cluster_centers_, [self.names])}
        return gaussian_parameters(fit._fitted().model, self.names)


def _as_given(X: Rows) -> Data:
    """Return rows in a form that an estimator's methods take."""
    return X.to_scipy() if isinstance(X, SparseRows) else np.asarray(X[:])
