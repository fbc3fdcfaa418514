"""Fit a variational mixture. `settings` has the arguments of `BayesianGaussianMixture`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

from ..._data.arrays import Columns
from ..._em.loop import Limits, Run, best_of, expectation_maximisation, warn_unless_converged
from ..._em.steps import Expectation, expect
from ..._estimator.arguments import finite_array, generator_for
from ..._families.covariances import COVARIANCE_MODELS
from ..._families.gaussians.variational import Posterior, Priors, VariationalModel
from ..._families.model import Model
from ..._feedback import Report, progress_bar
from ..._parallel import Source
from ..._record import Record, derived, saved
from ...cluster._seeding.plusplus import check_enough_rows
from .bayesian_merges import with_spares_merged
from .fit import check_warm_start, drawn_starts, warn_of_raised_floor
from .starts import Starts
from .training import Training, with_parameters

_NO_FLOOR = 1e-200  # a start's covariances must have roots, though the prior will mend them


class BayesianMixtureState(Record):
    columns: Columns = saved()
    posterior: Posterior = saved()
    is_float32: bool = saved("answers_in_float32")
    converged: bool = saved("converged")
    n_iter: int = saved("n_iter")
    lower_bound: float = saved("lower_bound")
    lower_bounds: tuple[float, ...] = saved("lower_bounds")

    def is_sound(self) -> Any:
        return self.model.is_sound() and np.isfinite(self.posterior.weights).all()

    @derived
    def model(self) -> VariationalModel:
        return VariationalModel(self.posterior, self.posterior.weights, self.is_float32)


def fit_posterior(
    settings: Any, source: Source, columns: Columns, warm: BayesianMixtureState | None
) -> BayesianMixtureState:
    check_enough_rows(source, settings.n_components, "n_components")
    k, same_width = settings.n_components, warm and warm.columns.count == source.n_columns
    data = Training.of(settings, source, k, warm.posterior.means if warm and same_width else None)
    data = data._replace(weight_unit=data.n_observations() / data.source.total_weight)
    plain = data.blank(settings.covariance_type)
    own: Any = {"floor": plain.family.floor, "has_missing": data.has_missing, "grid": data.grid}
    own["weight_unit"] = data.weight_unit
    blank = Posterior(settings.covariance_type, priors=_priors(settings, data), **own)
    to_optimum, limits = (
        isinstance(settings.tol, str),
        Limits.of(settings.max_iter, settings.tol, 1),
    )

    def bound(it: Expectation[Posterior]) -> float:
        entropy = it.log_likelihood - it.model.family.expected_log_joint(it.weight, it.statistics)
        return entropy * data.weight_unit + it.estimate.log_normaliser

    def climb(
        start: Posterior, limits: Limits, report: Report | None = None, last: float = -inf
    ) -> Run[Posterior]:
        model: Model[Posterior] = VariationalModel(start, start.weights, plain.is_float32)
        return expectation_maximisation(
            data.source, model, limits, report, last, accelerate=to_optimum, objective=bound
        )

    def run(start: Posterior, title: str, last: float = -inf) -> Run[Posterior]:
        interval = settings.verbose_interval
        with progress_bar(
            settings.verbose, title, limits.max_iter, "lower bound", interval
        ) as report:
            if to_optimum and k > 1 and limits.max_iter:
                return with_spares_merged(data, start, partial(climb, report=report), limits)
            return climb(start, limits, report, last)

    if warm:
        shape = settings.n_components, source.n_columns
        check_warm_start(warm.posterior, settings.covariance_type, shape)
        best = run(replace(warm.posterior, priors=blank.priors, **own), "EM", warm.lower_bound)
    else:
        titles = (f"EM, start {at + 1} of {settings.n_init}" for at in range(settings.n_init))
        best = best_of(map(run, _starts(settings, data, blank), titles), Run.beats)
    warn_unless_converged(best)
    warn_of_raised_floor(best.model.family, data)
    report = best.converged, len(best.lower_bounds), best.lower_bound, best.lower_bounds
    return BayesianMixtureState(columns, best.model.family, plain.is_float32, *report)


def _starts(settings: Any, data: Training, blank: Posterior) -> Iterator[Posterior]:
    floored = data._replace(floor=np.maximum(data.floor, _NO_FLOOR))
    for it in drawn_starts(settings, floored, generator_for(settings.random_state)):
        counts = np.maximum(it.prior - (it.least_prior or 0), 0) * data.weight
        yield blank.given(counts, it.family.means, it.family.covariances)


def _priors(settings: Any, data: Training) -> Priors:
    d, kind = data.source.n_columns, COVARIANCE_MODELS[settings.covariance_type]
    freedom = settings.degrees_of_freedom_prior or d
    if freedom <= d - 1:
        raise ValueError(
            f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, but got "
            f"{freedom:.3f}."
        )
    mean, covariance = _overall(settings, data)
    if settings.mean_prior is not None:
        mean = finite_array(settings.mean_prior, "mean_prior", (d,))
    if settings.covariance_prior is not None:
        covariance = finite_array(settings.covariance_prior, "covariance_prior", covariance.shape)
        kind.inverse(covariance, "covariance_prior")
    is_process = settings.weight_concentration_prior_type == "dirichlet_process"
    concentration = float(settings.weight_concentration_prior or 1 / settings.n_components)
    mean_precision = float(settings.mean_precision_prior or 1)
    return Priors(is_process, concentration, mean_precision, mean, float(freedom), covariance)


def _overall(settings: Any, data: Training) -> tuple[Any, Any]:
    """The mean and the unbiased covariance of all rows. With gaps, they are found by EM."""
    data = data._replace(source=data.without_far_groups or data.source)
    source, name = data.source, settings.covariance_type.replace("tied", "full")
    data = data._replace(floor=_NO_FLOOR, grid=None, needs_float64=True)
    blank = data.blank(name)
    if data.has_missing:
        start = Starts(data, 1, False, generator_for(0)).draw("kmeans", 1, name, "given")
        model = expectation_maximisation(source, start, Limits(100, 1e-6)).model
    else:
        first = source.pick(np.zeros(1, np.intp)).take(np.zeros(1, np.intp)).astype(np.float64)
        model = with_parameters(blank, np.ones(1), first)
        source = source.mapped(lambda it: replace(it, labels=np.zeros(it.n_rows, np.int32)))
    found = expect(source, model, labels_alone=not data.has_missing)
    (means, squares), n = found.statistics, max(data.weight, source.n_weighted_rows, 2)
    covariances = blank.family.kind.estimate(found.weight * (1 - 1 / n), squares, None)
    return means[0], covariances[0, ...]
