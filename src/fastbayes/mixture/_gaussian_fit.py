"""Fit a Gaussian mixture. `settings` has the arguments of `GaussianMixture` as its attributes."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._arguments import finite_array, generator_for
from .._data.arrays import Columns
from .._em import Run, best_of, expectation_maximisation
from .._expectation import expect, maximise
from .._families.covariances import CHOICES
from .._families.model import Model
from .._families.multivariate import Gaussians
from .._families.noise import NoisyModel
from .._feedback import progress_bar, warn
from .._parallel import Source
from ._gaussian_choice import chosen
from ._gaussian_starts import Starts
from ._gaussian_state import GaussianMixtureState, spread_from
from ._gaussian_training import Training, with_parameters
from ._selection import Choice, sizes_to_try


def fit_gaussians(
    settings: Any, source: Source, columns: Columns, warm: GaussianMixtureState | None = None
) -> GaussianMixtureState:
    data = training_for(settings, source, settings.standardize)
    return fitted_state(best_run(settings, data, warm), data, columns)


def training_for(settings: Any, source: Source, standardize: bool) -> Training:
    if settings.noise:
        return Training.with_noise(source, standardize, sizes_to_try(settings, source)[-1])
    return Training.of(source, standardize)


def best_run(settings: Any, data: Training, warm: GaussianMixtureState | None = None) -> Choice:
    """Of several starts, or of several sizes and types."""
    sizes, random = sizes_to_try(settings, data.source), generator_for(settings.random_state)

    def run(start: Model[Gaussians], title: str, bound: float = -inf) -> Run[Gaussians]:
        limit, interval = settings.max_iter, settings.verbose_interval
        with progress_bar(settings.verbose, title, limit, "log-likelihood", interval) as report:
            how = data.source, start, limit, settings.tol, report, bound
            return expectation_maximisation(*how, accelerate=settings.accelerate)

    if warm:
        bound = -inf if warm.lower_bound is None else warm.lower_bound
        return Choice(run(_warm_start(settings, data, warm), "EM", bound), warm.selection)
    if settings.n_components == "auto" or settings.covariance_type in CHOICES:
        return chosen(settings, data, sizes, random)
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
    blank = data.blank(state.kind.argument if kind in CHOICES else kind, settings.reg_covar)
    shape = len(state.model.prior) if k == "auto" else k, data.source.n_columns
    check_warm_start(state.model.family, blank.family.covariance_type, shape)
    if state.noise and isinstance(blank, NoisyModel):
        blank = replace(blank, noise=replace(blank.noise, share=state.noise.share))
    return with_parameters(blank, *state.parameters)


def check_warm_start(present: Gaussians, covariance_type: str, shape: tuple[int, int]) -> None:
    if (had := (present.covariance_type, present.means.shape)) != (covariance_type, shape):
        raise ValueError(
            "warm_start needs the same covariance_type, n_components and number of features as "
            f"the present parameters, which have {had}."
        )


def warn_of_raised_floor(family: Gaussians) -> None:
    if family.raised_floor:
        warn(
            "reg_covar is too small for the scale of X, whose columns are collinear. The floor "
            "under some variances was raised.",
            ConvergenceWarning,
        )


def state_of(
    run: Run[Gaussians], columns: Columns | None, weight: float, data: Training
) -> GaussianMixtureState:
    model, family, bounds = run.model, run.model.family, run.lower_bounds
    warn_of_raised_floor(family)
    parameters = model.shares[: len(model.prior)], family.means, family.covariances, family.roots
    report = run.converged, len(bounds), run.lower_bound, bounds
    kind, history = family.covariance_type, (None, weight, data.overall)
    state = GaussianMixtureState(kind, columns, model.is_float32, *parameters, *report, *history)
    return replace(state, noise=model.noise) if isinstance(model, NoisyModel) else state
