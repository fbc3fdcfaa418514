"""Fit a Gaussian mixture by maximum likelihood.

A fit has three steps. `training_for` examines the rows. `best_run` runs EM from each start, or
hands over to the search of `choice.py`. `finish_fit` gives any warnings and builds the state.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, log

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._data.arrays import Columns
from ..._em.loop import Limits, Run, best_of, expectation_maximisation
from ..._em.steps import expect, maximise
from ..._estimator.arguments import finite_array, generator_for
from ..._families.covariances import CHOICES, SPHERICAL, CovarianceModel
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._families.noise import NoisyModel
from ..._feedback import progress_bar, warn
from ..._parallel import Source
from ..._types import Array
from .._selection import Choice, sizes_to_try
from .._settings import CommonGaussianSettings, GaussianSettings
from .choice import choose_size_and_type
from .far_rows import HANDFUL
from .starts import GaussianStarts, Scaling
from .state import GaussianMixtureState, covariances_and_roots
from .training import Training, with_parameters, with_parameters_of
from .trials import best_trial


def fit_gaussians(
    settings: GaussianSettings,
    source: Source,
    columns: Columns,
    warm: GaussianMixtureState | None = None,
) -> GaussianMixtureState:
    """Fit a mixture to the rows, going on from the `warm` state if there is one."""
    data = training_for(settings, source, warm)
    return finish_fit(best_run(settings, data, warm), data, columns)


def training_for(
    settings: GaussianSettings, source: Source, warm: GaussianMixtureState | None = None
) -> Training:
    """Examine the rows for the largest mixture that the settings ask for."""
    k = sizes_to_try(settings, source)[-1]
    known_means = None
    if warm and warm.model.family.means.shape[1] == source.n_columns:
        known_means = warm.means
    elif settings.means_init is not None and settings.n_components != "auto":
        known_means = finite_array(settings.means_init, "means_init", (k, source.n_columns))
    return Training.of(
        settings, source, k, known_means, noise=settings.noise, standardize=settings.standardize
    )


def best_run(
    settings: GaussianSettings, data: Training, warm: GaussianMixtureState | None = None
) -> Choice[Gaussians]:
    """Return the best run of several starts, or of several sizes and types.

    If the size is given and a few far rows form a group, the mixture is fitted with them and
    without. The group stays only if the other rows can spare it a component.
    """
    sizes = sizes_to_try(settings, data.source)
    random = generator_for(settings.random_state)
    if warm:
        bound = -inf if warm.lower_bound is None else warm.lower_bound
        run = _run_em(settings, data, _warm_start(settings, data, warm), "EM", bound)
        return Choice(run, tabulate=lambda: warm.selection)

    def fit(data: Training) -> Choice[Gaussians]:
        if settings.n_components == "auto" or settings.covariance_type in CHOICES:
            return choose_size_and_type(settings, data, sizes, random)
        runs = (
            _run_em(settings, data, start, f"EM, start {number} of {settings.n_init}")
            for number, start in enumerate(_starts(settings, data, sizes[0], random), 1)
        )
        return Choice(best_of(runs, Run.beats))

    with_groups = fit(data)
    if data.without_far_groups is None or settings.n_components == "auto":
        return with_groups
    without_groups = fit(data._replace(source=data.without_far_groups))
    can_spare = _can_spare_a_component(
        data.without_far_groups, with_groups.run.model, without_groups.run.model
    )
    return with_groups if can_spare else without_groups


def _can_spare_a_component(
    ordinary_rows: Source, with_groups: Model[Gaussians], without_groups: Model[Gaussians]
) -> bool:
    """Return whether the ordinary rows, by BIC, do as well when a far group has a component."""
    n = ordinary_rows.n_weighted_rows
    fit_alone = expect(ordinary_rows, without_groups).log_likelihood
    fit_shared = expect(ordinary_rows, with_groups).log_likelihood
    loss = (fit_alone - fit_shared) * n / ordinary_rows.total_weight
    price_of_a_component = without_groups.n_parameters / len(without_groups.prior) * log(n) / 2
    # The rows lose about this much merely because the group's component takes some of the prior.
    group_size = n * with_groups.prior.min()
    return bool(loss < price_of_a_component + min(group_size, 2 * HANDFUL))


def _run_em(
    settings: GaussianSettings,
    data: Training,
    start: Model[Gaussians],
    title: str,
    previous_bound: float = -inf,
) -> Run[Gaussians]:
    """Run EM from one start, to the user's limits, with a progress bar of this title."""
    n_rows = max(data.weight, data.source.n_weighted_rows)
    limits = Limits.of(settings.max_iter, settings.tol, n_rows)
    accelerate = settings.tol == "auto" if settings.accelerate == "auto" else settings.accelerate
    interval = settings.verbose_interval
    bar = progress_bar(settings.verbose, title, limits.max_iter, "log-likelihood", interval)
    with bar as report:
        return expectation_maximisation(
            data.source, start, limits, report, previous_bound, accelerate=accelerate
        )


def _starts(
    settings: GaussianSettings, data: Training, k: int, random: np.random.RandomState
) -> Iterator[Model[Gaussians]]:
    """Yield `n_init` starts, in which whatever the user gives overrides what is drawn."""
    blank = data.blank(settings.covariance_type)
    given = _given_parameters(settings, blank.family.kind, k, data.source.n_columns)
    if given.keys() == {"prior", "means", "covariances", "roots"}:
        yield from [with_parameters(blank, **given)] * settings.n_init
        return
    for start in draw_starts(settings, data, k, random, allow_trials=not given):
        family = start.family
        yield with_parameters(
            start,
            prior=given.get("prior", start.prior),
            means=given.get("means", family.means),
            covariances=given.get("covariances", family.covariances),
            roots=given.get("roots", family.roots),
        )


def _given_parameters(
    settings: GaussianSettings, kind: CovarianceModel, k: int, n_columns: int
) -> dict[str, Array]:
    """Check the user's starting values, and return them as arguments for `with_parameters`."""
    given = {}
    if settings.weights_init is not None:
        weights = finite_array(settings.weights_init, "weights_init", (k,))
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            raise ValueError(f"'weights_init' should be at least 0 and sum to 1: {weights}.")
        given["prior"] = weights
    if settings.means_init is not None:
        given["means"] = finite_array(settings.means_init, "means_init", (k, n_columns))
    if settings.precisions_init is not None:
        precisions = np.asarray(settings.precisions_init)
        # A standardised spherical covariance has the diagonal shape, but may be given as a number.
        if kind.name != kind.argument and precisions.shape == (k,):
            precisions = np.outer(precisions, np.ones(n_columns))
        precisions = finite_array(precisions, "precisions_init", kind.shape(k, n_columns))
        covariances, roots = covariances_and_roots(kind, "precisions_init", precisions)
        given.update(covariances=covariances, roots=roots)
    return given


def draw_starts(
    settings: CommonGaussianSettings,
    data: Training,
    k: int,
    random: np.random.RandomState,
    allow_trials: bool = True,
) -> Iterator[Model[Gaussians]]:
    """Yield `n_init` starts by `init_params`. By default each is the best of some trial runs."""
    covariance_type, method = settings.covariance_type, settings.init_params
    is_unit_free = data.scales is not None or data.dof is not None
    if allow_trials and is_unit_free and method == "kmeans" and k > 1 and settings.max_iter:
        for _ in range(settings.n_init):
            yield best_trial(data, k, covariance_type, random)
        return
    is_scaled = data.overall is not None or (is_unit_free and covariance_type not in SPHERICAL)
    scaling: Scaling = "standard" if is_scaled and k > 1 else "given"
    starts = GaussianStarts(data, k, random, rescales=scaling != "given")
    for _ in range(settings.n_init):
        yield starts.draw(method, k, covariance_type, scaling)


def _warm_start(
    settings: GaussianSettings, data: Training, state: GaussianMixtureState
) -> Model[Gaussians]:
    """Return a start with the state's parameters. A size or type that was chosen is kept."""
    covariance_type = settings.covariance_type
    blank = data.blank(state.kind.argument if covariance_type in CHOICES else covariance_type)
    k = len(state.model.prior) if settings.n_components == "auto" else settings.n_components
    check_warm_start(state.model.family, blank.family.covariance_type, (k, data.source.n_columns))
    if state.noise and isinstance(blank, NoisyModel):
        blank = replace(blank, noise=replace(blank.noise, share=state.noise.share))
    return with_parameters_of(blank, state.model)


def check_warm_start(present: Gaussians, covariance_type: str, shape: tuple[int, int]) -> None:
    """Raise a ValueError unless the present components have this type and shape of means."""
    found = present.covariance_type, present.means.shape
    if found != (covariance_type, shape):
        raise ValueError(
            "warm_start needs the same covariance_type, n_components and number of features as "
            f"the present parameters, which have {found}."
        )


def warn_of_raised_floor(family: Gaussians, data: Training) -> None:
    """Warn if the user's `reg_covar` had to be raised. The automatic one may be raised freely."""
    if family.raised_floor and not data.has_automatic_floor:
        warn(
            "reg_covar is too small for the scale of X, whose columns are collinear. The floor "
            "under some variances was raised.",
            ConvergenceWarning,
        )


def finish_fit(
    choice: Choice[Gaussians], data: Training, columns: Columns | None
) -> GaussianMixtureState:
    """Give the warnings that are due, and return the state of the chosen run."""
    if not choice.run.lower_bounds:  # with `max_iter=0`, nothing has checked every value yet
        maximise(expect(data.source, choice.run.model))
    choice.warn()
    state = state_from_run(choice.run, data, columns, data.weight)
    return replace(state, selection=choice.selection)


def state_from_run(
    run: Run[Gaussians], data: Training, columns: Columns | None, total_weight: float
) -> GaussianMixtureState:
    """Return the state that a run ends in, and warn if its floor had to be raised."""
    model = run.model
    family = model.family
    warn_of_raised_floor(family, data)
    return GaussianMixtureState(
        covariance_type=family.covariance_type,
        columns=columns,
        is_float32=model.is_float32,
        weights=model.shares[: len(model.prior)],
        means=family.means,
        covariances=family.covariances,
        roots=family.roots,
        converged=run.converged,
        n_iter=len(run.lower_bounds),
        lower_bound=run.lower_bound,
        lower_bounds=run.lower_bounds,
        weight=total_weight,
        overall=data.overall,
        noise=model.noise if isinstance(model, NoisyModel) else None,
        floor=np.asarray(data.floor) if data.has_automatic_floor else None,
        grid=data.grid if data.has_automatic_floor else None,
    )
