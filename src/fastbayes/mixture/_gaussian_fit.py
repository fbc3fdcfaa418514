"""Fit a Gaussian mixture. `settings` has the arguments of `GaussianMixture` as its attributes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, get_args

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._arguments import finite_array, generator_for
from .._data.arrays import Columns
from .._em import Run, best_of, expectation_maximisation
from .._expectation import expect, maximise
from .._families.covariances import COVARIANCE_MODELS, CovarianceType
from .._families.model import Model
from .._families.multivariate import Gaussians
from .._feedback import progress_bar, warn
from .._parallel import Source
from ._gaussian_starts import Starts
from ._gaussian_state import GaussianMixtureState, spread_from
from ._gaussian_training import Training, with_parameters
from ._selection import Candidate, Choice, Limits, select, sizes_to_try

_ROWS_FOR_MORE_STARTS = 2000  # below this, optima are many and starts are cheap


def fit_gaussians(
    settings: Any, source: Source, columns: Columns, warm: GaussianMixtureState | None = None
) -> GaussianMixtureState:
    data = Training.of(source, settings.standardize)
    return fitted_state(best_run(settings, data, warm), data, columns)


def best_run(settings: Any, data: Training, warm: GaussianMixtureState | None = None) -> Choice:
    """Of several starts, or of several sizes and types."""
    sizes, random = sizes_to_try(settings, data.source), generator_for(settings.random_state)

    def run(start: Model[Gaussians], title: str, bound: float = -inf) -> Run[Gaussians]:
        limit, interval = settings.max_iter, settings.verbose_interval
        with progress_bar(settings.verbose, title, limit, "log-likelihood", interval) as report:
            return expectation_maximisation(data.source, start, limit, settings.tol, report, bound)

    if warm:
        bound = -inf if warm.lower_bound is None else warm.lower_bound
        return Choice(run(_warm_start(settings, data, warm), "EM", bound), warm.selection)
    if "auto" in (settings.n_components, settings.covariance_type):
        candidates = list(_candidates(settings, data, sizes, random))
        most = settings.max_components if settings.n_components == "auto" else 0
        with progress_bar(settings.verbose, "Choosing by BIC", len(candidates), "best BIC") as bar:
            return select(candidates, data.weight, most, bar)
    titles = [f"EM, start {at + 1} of {settings.n_init}" for at in range(settings.n_init)]
    return Choice(best_of(map(run, _starts(settings, data, random), titles), Run.beats))


def fitted_state(choice: Choice, data: Training, columns: Columns | None) -> GaussianMixtureState:
    """It gives the warnings that are due."""
    if not choice.run.lower_bounds:  # nothing else has read every value
        maximise(expect(data.source, choice.run.model))
    choice.warn()
    return replace(state_of(choice.run, columns, data.weight, data), selection=choice.selection)


def _starts(
    settings: Any, data: Training, random: np.random.RandomState
) -> Iterator[Model[Gaussians]]:
    """Whatever the user gives overrides what is drawn."""
    blank = data.blank(settings.covariance_type, settings.reg_covar)
    k, d, kind = settings.n_components, data.source.n_columns, blank.family.kind
    given: list[Any] = [None] * 4
    if settings.weights_init is not None:
        given[0] = weights = finite_array(settings.weights_init, "weights_init", (k,))
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            raise ValueError(f"'weights_init' should be at least 0 and sum to 1: {weights}.")
    if settings.means_init is not None:
        given[1] = finite_array(settings.means_init, "means_init", (k, d))
    if settings.precisions_init is not None:
        precisions = np.asarray(settings.precisions_init)
        if kind.name != kind.argument and precisions.shape == (k,):
            precisions = np.outer(precisions, np.ones(d))
        precisions = finite_array(precisions, "precisions_init", kind.shape(k, d))
        given[2:] = spread_from(kind, "precisions_init", precisions)
    if all(part is not None for part in given):
        yield from [with_parameters(blank, *given)] * settings.n_init
        return
    starts = Starts(data, k, settings.standardize, random)
    for _ in range(settings.n_init):
        it = starts.draw(settings.init_params, k, settings.covariance_type, settings.reg_covar)
        drawn = it.prior, it.family.means, it.family.covariances, it.family.roots
        parts = (own if part is None else part for part, own in zip(given, drawn, strict=True))
        yield with_parameters(blank, *parts)


def _warm_start(settings: Any, data: Training, state: GaussianMixtureState) -> Model[Gaussians]:
    kind, k = settings.covariance_type, settings.n_components
    blank = data.blank(state.kind.argument if kind == "auto" else kind, settings.reg_covar)
    had = state.covariance_type, state.model.family.means.shape
    shape = had[1][0] if k == "auto" else k, data.source.n_columns
    if had != (blank.family.covariance_type, shape):
        raise ValueError(
            "warm_start needs the same covariance_type, n_components and number of features as "
            f"the present parameters, which have {had}."
        )
    return with_parameters(blank, *state.parameters)


def _candidates(
    settings: Any, data: Training, sizes: range, random: np.random.RandomState
) -> Iterator[Candidate]:
    given = settings.weights_init, settings.means_init, settings.precisions_init
    if any(part is not None for part in given):
        raise ValueError("weights_init, means_init and precisions_init do not go with 'auto'.")
    names = [it for it in get_args(CovarianceType) if settings.covariance_type in (it, "auto")]
    if data.common is not None:  # only matrices have slopes
        names = [name for name in names if COVARIANCE_MODELS[name].has_products]
    n_starts = max(settings.n_init, 4 if data.source.n_weighted_rows < _ROWS_FOR_MORE_STARTS else 1)
    # Neither the user's units nor standard ones suit all data, so starts take turns.
    scalings = sorted({bool(settings.standardize), bool(settings.standardize or n_starts > 1)})
    views = [Starts(data, sizes[-1], scaled, random) for scaled in scalings]
    for k in sizes:
        for at in range(n_starts if k > 1 else 1):
            starts = views[at % len(views)]
            draw = partial(starts.draw, settings.init_params, k)
            if settings.init_params == "kmeans":  # one clustering serves every type
                draw = partial(starts.from_clusters, starts.clusters(k, max_iter=25))
            for name in names:
                start = partial(draw, name, settings.reg_covar)
                yield Candidate(data.source, name, k, Limits.of(settings)).start(start)


def state_of(
    run: Run[Gaussians], columns: Columns | None, weight: float, data: Training
) -> GaussianMixtureState:
    model, family, bounds = run.model, run.model.family, run.lower_bounds
    if family.raised_floor:
        warn(
            "reg_covar is too small for the scale of X, whose columns are collinear. The floor "
            "under some variances was raised.",
            ConvergenceWarning,
        )
    parameters = model.prior, family.means, family.covariances, family.roots
    report = run.converged, len(bounds), run.lower_bound, bounds
    kind, history = family.covariance_type, (None, weight, data.overall)
    return GaussianMixtureState(kind, columns, model.is_float32, *parameters, *report, *history)
