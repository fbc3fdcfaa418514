"""Fit a Gaussian mixture. `settings` has the arguments of `GaussianMixture` as its attributes."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, log
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._data.arrays import Columns
from ..._em.loop import Limits, Run, best_of, expectation_maximisation
from ..._em.steps import expect, maximise
from ..._estimator.arguments import finite_array, generator_for
from ..._families.covariances import CHOICES, SPHERICAL
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._families.noise import NoisyModel
from ..._feedback import progress_bar, warn
from ..._parallel import Source
from .._selection import Choice, sizes_to_try
from .choice import chosen
from .far_rows import HANDFUL
from .starts import Starts, View
from .state import GaussianMixtureState, spread_from
from .training import Training, parameters_of, with_parameters
from .trials import best_trial


def fit_gaussians(
    settings: Any, source: Source, columns: Columns, warm: GaussianMixtureState | None = None
) -> GaussianMixtureState:
    data = training_for(settings, source, warm)
    return fitted_state(best_run(settings, data, warm), data, columns)


def training_for(
    settings: Any, source: Source, warm: GaussianMixtureState | None = None
) -> Training:
    k, means = sizes_to_try(settings, source)[-1], None
    if warm and warm.model.family.means.shape[1] == source.n_columns:
        means = warm.means
    elif settings.means_init is not None and settings.n_components != "auto":
        means = finite_array(settings.means_init, "means_init", (k, source.n_columns))
    return Training.of(settings, source, k, means)


def best_run(settings: Any, data: Training, warm: GaussianMixtureState | None = None) -> Choice:
    """Of several starts, or of several sizes and types."""
    sizes, random = sizes_to_try(settings, data.source), generator_for(settings.random_state)
    if warm:
        bound = -inf if warm.lower_bound is None else warm.lower_bound
        run = _run(settings, data, _warm_start(settings, data, warm), "EM", bound)
        return Choice(run, warm.selection)

    def fit(data: Training) -> Choice:
        if settings.n_components == "auto" or settings.covariance_type in CHOICES:
            return chosen(settings, data, sizes, random)
        runs = (
            _run(settings, data, start, f"EM, start {at + 1} of {settings.n_init}")
            for at, start in enumerate(_starts(settings, data, random))
        )
        return Choice(best_of(runs, Run.beats))

    with_groups = fit(data)
    if data.without_far_groups is None or settings.n_components == "auto":
        return with_groups
    others = data._replace(source=data.without_far_groups)
    without_groups = fit(others)
    is_spared = _can_spare_a_component(others, with_groups.run.model, without_groups.run.model)
    return with_groups if is_spared else without_groups


def _can_spare_a_component(
    others: Training, shared: Model[Gaussians], own: Model[Gaussians]
) -> bool:
    """Whether the other rows, by BIC, do as well with a model that they share with a far group."""
    source, n = others.source, others.source.n_weighted_rows
    loss = expect(source, own).log_likelihood - expect(source, shared).log_likelihood
    group_size = n * shared.prior.min()  # what the others lose by that component's weight alone
    price = own.n_parameters / len(own.prior) * log(n) / 2
    return bool(loss * n / source.total_weight < price + min(group_size, 2 * HANDFUL))


def _run(
    settings: Any, data: Training, start: Model[Gaussians], title: str, bound: float = -inf
) -> Run[Gaussians]:
    n_rows = max(data.weight, data.source.n_weighted_rows)
    limits = Limits.of(settings.max_iter, settings.tol, n_rows)
    accelerate = settings.tol == "auto" if settings.accelerate == "auto" else settings.accelerate
    interval = settings.verbose_interval
    with progress_bar(
        settings.verbose, title, limits.max_iter, "log-likelihood", interval
    ) as report:
        return expectation_maximisation(
            data.source, start, limits, report, bound, accelerate=accelerate
        )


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
    blank = data.blank(settings.covariance_type)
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
    drawn = drawn_starts(settings, data, random, is_brief=any(part is not None for part in given))
    for start in drawn:
        own = parameters_of(start)
        parts = (it if part is None else part for part, it in zip(given, own, strict=True))
        yield with_parameters(start, *parts)


def drawn_starts(
    settings: Any, data: Training, random: np.random.RandomState, is_brief: bool = False
) -> Iterator[Model[Gaussians]]:
    """`n_init` starts by `init_params`. With `is_brief`, none is chosen by trial runs."""
    k, kind, method = settings.n_components, settings.covariance_type, settings.init_params
    if (
        data.scales is not None
        and method == "kmeans"
        and k > 1
        and settings.max_iter
        and not is_brief
    ):
        yield from (best_trial(data, k, kind, random) for _ in range(settings.n_init))
        return
    is_scaled = data.overall is not None or (data.scales is not None and kind not in SPHERICAL)
    view: View = "standard" if is_scaled and k > 1 else "given"
    starts = Starts(data, k, view != "given", random)
    yield from (starts.draw(method, k, kind, view) for _ in range(settings.n_init))


def _warm_start(settings: Any, data: Training, state: GaussianMixtureState) -> Model[Gaussians]:
    kind, k = settings.covariance_type, settings.n_components
    blank = data.blank(state.kind.argument if kind in CHOICES else kind)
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


def warn_of_raised_floor(family: Gaussians, data: Training) -> None:
    """The automatic floor is whatever the rows need."""
    if family.raised_floor and not data.has_automatic_floor:
        warn(
            "reg_covar is too small for the scale of X, whose columns are collinear. The floor "
            "under some variances was raised.",
            ConvergenceWarning,
        )


def state_of(
    run: Run[Gaussians], columns: Columns | None, weight: float, data: Training
) -> GaussianMixtureState:
    model, family, bounds = run.model, run.model.family, run.lower_bounds
    warn_of_raised_floor(family, data)
    parameters = model.shares[: len(model.prior)], family.means, family.covariances, family.roots
    report = run.converged, len(bounds), run.lower_bound, bounds
    kind, history = family.covariance_type, (None, weight, data.overall)
    state = GaussianMixtureState(kind, columns, model.is_float32, *parameters, *report, *history)
    if data.has_automatic_floor:
        state = replace(state, floor=np.asarray(data.floor), grid=data.grid)
    return replace(state, noise=model.noise) if isinstance(model, NoisyModel) else state
