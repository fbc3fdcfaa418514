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
from .._em import Run, best_of, expectation_maximisation, warn_unless_converged
from .._expectation import expect, maximise
from .._families.covariances import CovarianceType
from .._families.model import Model
from .._families.multivariate import Gaussians
from .._feedback import progress_bar, warn
from .._parallel import Source
from ._gaussian_starts import Starts
from ._gaussian_state import GaussianMixtureState, spread_from
from ._gaussian_training import Training, with_parameters
from ._selection import Candidate, select, sizes_to_try

_ROWS_FOR_MORE_STARTS = 2000  # below this, optima are many and starts are cheap


def fit_gaussians(
    settings: Any, source: Source, columns: Columns, warm: GaussianMixtureState | None = None
) -> GaussianMixtureState:
    """The best of several starts, or of several sizes and types."""
    sizes, data = sizes_to_try(settings, source), Training.of(source, settings.standardize)
    random, selection = generator_for(settings.random_state), None

    def run(start: Model[Gaussians], title: str, bound: float = -inf) -> Run[Gaussians]:
        limit, interval = settings.max_iter, settings.verbose_interval
        with progress_bar(settings.verbose, title, limit, "log-likelihood", interval) as report:
            return expectation_maximisation(data.source, start, limit, settings.tol, report, bound)

    if "auto" in (settings.n_components, settings.covariance_type):
        candidates = list(_candidates(settings, data, sizes, random))
        with progress_bar(settings.verbose, "Choosing by BIC", len(candidates), "best BIC") as bar:
            best, selection = select(candidates, data.weight, settings.tol, bar)
    elif warm:
        bound = -inf if warm.lower_bound is None else warm.lower_bound
        best = run(_warm_start(settings, data, warm), "EM", bound)
    else:
        titles = [f"EM, start {at + 1} of {settings.n_init}" for at in range(settings.n_init)]
        best = best_of(map(run, _starts(settings, data, random), titles), Run.beats)
    if not best.lower_bounds:  # nothing else has read every value
        maximise(expect(data.source, best.model))
    warn_unless_converged(best)
    return replace(_state_of(best, columns, data.weight, data), selection=selection)


def fit_batch(settings: Any, source: Source, state: GaussianMixtureState) -> GaussianMixtureState:
    """One E-step, whose statistics are merged with those that the parameters stand for."""
    data = Training.of(source, state.overall is not None)
    kept = 1 if settings.half_life is None else 0.5 ** (data.weight / settings.half_life)
    if state.overall is not None and data.overall is not None:
        data = data._replace(overall=state.overall.faded(kept) + data.overall)
    blank = data.blank(state.kind.argument, settings.reg_covar)
    if blank.family.kind is not state.kind:
        raise ValueError(
            "A standardized model's spherical covariances have a row for each component."
        )
    model = with_parameters(replace(blank, is_float32=False), *state.parameters)
    batch = expect(data.source, model)
    past = model.prior / model.prior.sum() * state.weight * kept / data.weight_unit
    family, weight = model.family.merged(past, batch.weight, batch.statistics), past + batch.weight
    merged = Model(family, weight / weight.sum() + (blank.least_prior or 0), state.is_float32)
    run = Run(merged, (batch.log_likelihood / data.source.total_weight,), bool(state.converged))
    after = _state_of(run, state.columns, state.weight * kept + data.weight, data)
    return replace(after, selection=state.selection)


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
    blank = data.blank(settings.covariance_type, settings.reg_covar)
    had = state.covariance_type, state.model.family.means.shape
    if had != (blank.family.covariance_type, (settings.n_components, data.source.n_columns)):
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
                yield Candidate.started(data.source, name, k, start)


def _state_of(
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
