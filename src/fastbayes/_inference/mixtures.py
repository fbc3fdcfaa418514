"""The refitters of the mixtures that are fitted by maximum likelihood."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator

from .._data.batches import in_memory
from .._data.columns import ArrayColumn
from .._em.loop import Run, best_of
from .._estimator.base import own_arguments, with_state
from .._families.gaussians.flat import FlatDirections
from .._families.gaussians.multivariate import Gaussians
from .._families.gaussians.student import Students
from .._families.model import Model
from .._families.noise import NoisyModel
from .._feedback import warn
from .._parallel import Block
from .._tables.distribution import TableDistribution
from .._tables.encoding import EncodedTable
from .._tables.kinds.categorical import CategoricalColumns
from .._tables.patterns import distinct_rows
from .._types import Array, Data, Rows
from ..cluster._base import BaseKMeans
from ..mixture import BayesianGaussianMixture, GaussianMixture, Mixture, StudentMixture
from ..mixture._gaussians.base import draw_rows
from ..mixture._gaussians.fit import draw_starts
from ..mixture._gaussians.outliers import sample_without_outliers
from ..mixture._gaussians.training import Training, with_parameters_of
from ..mixture._selection import no_report
from ..mixture._student_mixture import gaussian_settings
from ..mixture._tables.fit import weighted_as_observations
from ..mixture._tables.search import search_for_start
from ..mixture._tables.starts import TINY, TableStarts
from .parameters import Parameters, gaussian_parameters, table_parameters
from .refitters import EMRefitter, EstimatorRefitter, Search, column_names, weighted_rows
from .stacks import StackedModel, stack_size

# A short search of a table has at most so many random starts. On two surveys, the default 10
# changed no stability by over 0.01, and the time is in proportion.
_SHORT_TABLE_STARTS = 4


class GaussianRefitter(EMRefitter[Gaussians]):
    """The refitter of `GaussianMixture` and `StudentMixture`.

    All refits have the floors on the variances that the original X gives.
    """

    def __init__(
        self, mixture: GaussianMixture | StudentMixture, X: Data, sample_weight: Data | None
    ) -> None:
        model = mixture._fitted().model
        family = model.family
        self.n_components = k = len(model.prior)
        self.names = column_names(mixture)
        self.settings = gaussian_settings(mixture)
        self.settings.set_params(covariance_type=family.kind.argument, tol="auto", max_iter="auto")

        rows = weighted_rows(mixture._read(mixture._fitted(), X), sample_weight)  # type: ignore[arg-type]
        rows = replace(rows, X=np.asarray(rows.X[:], np.float64))
        dof = None
        if isinstance(family, Students):
            dof = "auto" if family.learns_dofs else float(family.component_dofs[0])
        self.data = Training.of(
            self.settings,
            rows,
            k,
            family.means,
            noise=isinstance(model, NoisyModel),
            standardize=self.settings.standardize,
            dof=dof,  # type: ignore[arg-type]
        )
        # Drop the outliers that the model's own fit left out.
        ordinary = cast(Block, self.data.without_far_groups or self.data.source)
        self.rows = rows.subset(ordinary.weighted_rows(np.arange(ordinary.n_weighted_rows)))

        start = with_parameters_of(self.data.blank(family.kind.argument), model)
        if isinstance(family, Students):
            start = replace(start, family=replace(start.family, dofs=family.dofs))  # type: ignore[call-arg]
        if isinstance(model, NoisyModel):
            start = replace(start, noise=model.noise)  # type: ignore[call-arg]
        self.original = start

    @cached_property
    def flat(self) -> FlatDirections:
        """The directions in which the rows do not vary. Only simulations need them."""
        return FlatDirections.of(self.rows, self.original.family.kind.has_products)

    def start(
        self, rows: Block, k: int, random: np.random.RandomState, search: Search
    ) -> Model[Gaussians]:
        data = self.data._replace(source=rows, weight_unit=1, without_far_groups=None, ranges=None)
        if data.inliers:
            inliers = sample_without_outliers(rows, k, is_rough=data.noise_box is None)
            data = data._replace(inliers=inliers)
        starts = draw_starts(self.settings, data, k, random, allow_trials=search != "quick")
        if search != "full" or self.settings.n_init == 1:
            return next(starts)
        return best_of((self.run(rows, start) for start in starts), Run.beats).model

    @property
    def batch_size(self) -> int:
        return stack_size(self.original, self.pass_cost)

    def warm_start(self, rows: Block) -> Model[Gaussians]:
        """Return the fitted model, or for a batch of resamples a stack with a copy for each."""
        if rows.weights is None or rows.weights.ndim == 1:
            return self.original
        return StackedModel.of(self.original, n_copies=rows.weights.shape[1])

    def labels(self, fit: Model[Gaussians], X: Rows) -> Array:
        return fit.labels(X) if isinstance(fit, StackedModel) else super().labels(fit, X)

    def simulated(self, model: Model[Gaussians], random: np.random.RandomState) -> Block:
        observations = self.each_observation()
        X, _ = draw_rows(model, len(observations), random)
        if self.flat.n_floored_by(model.family.kind.argument):
            X = self.flat.flattened(X)  # or else a further component could fit the floor's noise
        if self.data.has_missing:  # the drawn rows are in the order of their components
            X[np.isnan(np.asarray(self.rows.X))[random.permutation(observations)]] = np.nan
        return Block(X, n_threads=1)

    def parameters(self, fit: Model[Gaussians]) -> Parameters:
        return gaussian_parameters(fit, self.names)

    @property
    def pass_cost(self) -> float:
        return 2 * self.rows.n_rows * self.original.cost(self.rows)


class TableRefitter(EMRefitter[TableDistribution]):
    """The refitter of `Mixture`. All refits have its kinds, levels and bins."""

    def __init__(self, mixture: Mixture, X: Data, sample_weight: Data | None) -> None:
        state = mixture._fitted()
        self.original = replace(state.model, least_prior=TINY)
        self.n_components = len(state.model.prior)
        self.settings = Mixture(**own_arguments(mixture))
        rows = weighted_rows(mixture._read(state, X), sample_weight)
        self.rows = cast(Block, weighted_as_observations(replace(rows, X=rows.X[:])))

    def compacted(self, rows: Block) -> Block:
        """Return equal rows as one, if all columns have levels. A survey then has far fewer."""
        has_levels = all(group.has_levels for group in self.original.family.groups)
        return distinct_rows(rows) if has_levels else rows

    def start(
        self, rows: Block, k: int, random: np.random.RandomState, search: Search
    ) -> Model[TableDistribution]:
        family = self.original.family
        starts = TableStarts(rows, family.schema, family.smoothing, random)
        most_starts = {"quick": 1, "short": _SHORT_TABLE_STARTS, "full": self.settings.n_init}
        settings = copy(self.settings)
        settings.n_init = min(settings.n_init, most_starts[search])
        return search_for_start(settings, rows, starts, k, no_report)

    def simulated(self, model: Model[TableDistribution], random: np.random.RandomState) -> Block:
        observed = cast(EncodedTable, self.rows.X)[self.each_observation()]
        shares = model.prior / model.prior.sum()
        components = random.choice(len(shares), observed.shape[0], p=shares)
        matrices = []
        for group, given in model.family.with_matrices(observed):
            drawn = np.empty(given.shape, given.dtype, order="F")
            if isinstance(group, CategoricalColumns):
                for index in range(len(group.keys)):
                    drawn[:, index] = group.draw_codes(index, components, random)
                matrices.append(np.where(given < group.sizes, drawn, given))
                continue
            for index, values in enumerate(group.draw(components, random).T):
                column = ArrayColumn(group.keys[index], values)
                group.encode(index, column, drawn[:, index], "learning")
            matrices.append(np.where(np.isnan(given), given, drawn))
        return self.compacted(Block(EncodedTable(tuple(matrices), observed.shape), n_threads=1))

    def parameters(self, fit: Model[TableDistribution]) -> Parameters:
        return table_parameters(fit)


def refitter_for(
    model: BaseEstimator, X: Data, sample_weight: Data | None
) -> GaussianRefitter | TableRefitter | EstimatorRefitter:
    """Return the refitter of a fitted mixture or k-means. A Dask collection is read into memory."""
    mixtures = GaussianMixture, StudentMixture, BayesianGaussianMixture, Mixture
    if not isinstance(model, (*mixtures, BaseKMeans)):
        raise TypeError(
            f"Expected a mixture or a k-means of fastbayes, other than MixtureRegressor; got "
            f"{type(model).__module__}.{type(model).__name__}. In a pipeline, pass the last step "
            "and the transformed rows."
        )
    model = with_state(model, model._fitted())  # which no other thread can refit meanwhile
    X, _, sample_weight = in_memory(X, None, sample_weight)
    refitter: GaussianRefitter | TableRefitter | EstimatorRefitter
    if isinstance(model, Mixture):
        refitter = TableRefitter(model, X, sample_weight)
    elif isinstance(model, GaussianMixture | StudentMixture):
        refitter = GaussianRefitter(model, X, sample_weight)
    else:
        refitter = EstimatorRefitter(model, X, sample_weight)
    if refitter.is_far_from_optimum():
        warn(
            "The model is far from the best fit to these rows, so the result is not about it. Pass "
            "the rows that it was fitted on, in the same units and with the same sample_weight."
        )
    return refitter
