"""Fit a Gaussian mixture with priors, by variational inference (Bishop, 2006, section 10.2).

The iteration is the ordinary EM loop, on a family whose estimate adds the priors. Its objective is
the lower bound on the log-evidence. The starts are those of `GaussianMixture`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf

import numpy as np

from ..._data.arrays import Columns
from ..._em.loop import Limits, Run, best_of, expectation_maximisation, warn_unless_converged
from ..._em.steps import Expectation, expect
from ..._estimator.arguments import finite_array, generator_for
from ..._families.covariances import COVARIANCE_MODELS
from ..._families.gaussians.variational import Posterior, Priors, VariationalModel
from ..._families.model import Model
from ..._feedback import Report, progress_bar
from ..._parallel import Block, Source
from ..._record import derived, saved
from ..._types import Array
from ...cluster._seeding.plusplus import check_enough_rows
from .._settings import VariationalSettings
from .bayesian_merges import run_with_merges
from .fit import check_warm_start, draw_starts, warn_of_raised_floor
from .starts import GaussianStarts
from .state import BaseGaussianState
from .training import Training, with_parameters

# A floor that stands for none. A start's covariances must have Cholesky factors, though the prior
# will mend them, and only a positive floor may be raised until they do.
_TOKEN_FLOOR = 1e-200
# The run of EM that finds the overall covariance where values are missing. A heuristic: it only
# sets a prior.
_OVERALL_LIMITS = Limits(max_iter=100, tol=1e-6)


class BayesianMixtureState(BaseGaussianState):
    """The fitted state of `BayesianGaussianMixture`."""

    columns: Columns = saved()
    posterior: Posterior = saved()
    is_float32: bool = saved("answers_in_float32")
    converged: bool = saved("converged")
    n_iter: int = saved("n_iter")
    lower_bound: float = saved("lower_bound")
    lower_bounds: tuple[float, ...] = saved("lower_bounds")

    def is_sound(self) -> bool:
        """Return whether loaded fields make a model that can be evaluated."""
        return bool(self.model.is_sound() and np.isfinite(self.posterior.weights).all())

    @derived
    def model(self) -> VariationalModel:
        """The mixture that predictions evaluate."""
        return VariationalModel(self.posterior, self.posterior.weights, self.is_float32)


def fit_posterior(
    settings: VariationalSettings,
    source: Source,
    columns: Columns,
    warm: BayesianMixtureState | None,
    refit_limits: Limits | None = None,
) -> BayesianMixtureState:
    """Fit the posterior to the rows, going on from the `warm` state if there is one.

    With `refit_limits`, a warm run goes to those limits, and merges no components.
    """
    k = settings.n_components
    check_enough_rows(source, k, "n_components")
    known_means = None
    if warm and warm.columns.count == source.n_columns:
        known_means = warm.posterior.means
    data = Training.of(settings, source, k, known_means)
    # The rows are weighed against the priors, so their weights must count observations.
    data = data._replace(weight_unit=data.n_observations() / data.source.total_weight)
    plain = data.blank(settings.covariance_type)
    priors = _priors(settings, data)
    inference = _Inference(settings, data, plain.is_float32)

    def for_this_fit(posterior: Posterior) -> Posterior:
        return replace(
            posterior,
            priors=priors,
            floor=plain.family.floor,
            has_missing=data.has_missing,
            grid=data.grid,
            weight_unit=data.weight_unit,
        )

    if warm:
        check_warm_start(warm.posterior, settings.covariance_type, (k, source.n_columns))
        start = for_this_fit(warm.posterior)
        if refit_limits:
            best = inference.run_em(start, refit_limits, None)
        else:
            best = inference.run(start, "EM", warm.lower_bound)
    else:
        blank = for_this_fit(Posterior(settings.covariance_type))
        runs = (
            inference.run(start, f"EM, start {number} of {settings.n_init}")
            for number, start in enumerate(_starts(settings, data, blank), 1)
        )
        best = best_of(runs, Run.beats)
    warn_unless_converged(best)
    warn_of_raised_floor(best.model.family, data)
    return BayesianMixtureState(
        columns=columns,
        posterior=best.model.family,
        is_float32=plain.is_float32,
        converged=best.converged,
        n_iter=len(best.lower_bounds),
        lower_bound=best.lower_bound,
        lower_bounds=best.lower_bounds,
    )


@dataclass(frozen=True)
class _Inference:
    """Variational EM on the rows of one fit."""

    settings: VariationalSettings
    data: Training
    is_float32: bool

    def run(self, start: Posterior, title: str, previous_bound: float = -inf) -> Run[Posterior]:
        """Run from one start to the user's limits. With `tol="auto"`, merge spare components."""
        settings = self.settings
        limits = Limits.of(settings.max_iter, settings.tol, 1)  # the bound is a sum, not a mean
        interval = settings.verbose_interval
        bar = progress_bar(settings.verbose, title, limits.max_iter, "lower bound", interval)
        with bar as report:
            if settings.tol == "auto" and settings.n_components > 1 and limits.max_iter:
                run_em = partial(self.run_em, report=report)
                return run_with_merges(self.data, start, run_em, limits)
            return self.run_em(start, limits, report, previous_bound)

    def run_em(
        self, start: Posterior, limits: Limits, report: Report | None, previous_bound: float = -inf
    ) -> Run[Posterior]:
        """Run EM once, and with acceleration if `tol` is "auto"."""
        model: Model[Posterior] = VariationalModel(start, start.weights, self.is_float32)
        return expectation_maximisation(
            self.data.source,
            model,
            limits,
            report,
            previous_bound,
            accelerate=self.settings.tol == "auto",
            objective=self._lower_bound,
        )

    def _lower_bound(self, expectation: Expectation[Posterior]) -> float:
        """Return the bound on the log-evidence after an E-step, less its constants."""
        family = expectation.model.family
        expected_log_joint = family.expected_log_joint(expectation.weight, expectation.statistics)
        label_entropy = expectation.log_likelihood - expected_log_joint
        return label_entropy * self.data.weight_unit + expectation.estimate.log_normaliser


def _starts(settings: VariationalSettings, data: Training, blank: Posterior) -> Iterator[Posterior]:
    """Yield `n_init` posteriors, each after the rows that a plain mixture's start stands for."""
    floored = data._replace(floor=np.maximum(data.floor, _TOKEN_FLOOR))
    random = generator_for(settings.random_state)
    for start in draw_starts(settings, floored, settings.n_components, random):
        counts = np.maximum(start.prior - (start.least_prior or 0), 0) * data.weight
        yield blank.given(counts, start.family.means, start.family.covariances)


def _priors(settings: VariationalSettings, data: Training) -> Priors:
    """Check the user's priors, and take the others from the rows as scikit-learn does."""
    n_columns = data.source.n_columns
    freedom = settings.degrees_of_freedom_prior or n_columns
    if freedom <= n_columns - 1:
        raise ValueError(
            f"The parameter 'degrees_of_freedom_prior' should be greater than {n_columns - 1}, but "
            f"got {freedom:.3f}."
        )
    mean, covariance = _overall_moments(data, settings.covariance_type)
    if settings.mean_prior is not None:
        mean = finite_array(settings.mean_prior, "mean_prior", (n_columns,))
    if settings.covariance_prior is not None:
        covariance = finite_array(settings.covariance_prior, "covariance_prior", covariance.shape)
        kind = COVARIANCE_MODELS[settings.covariance_type]
        kind.inverse(covariance, "covariance_prior")  # it raises unless that is positive-definite
    return Priors(
        is_process=settings.weight_concentration_prior_type == "dirichlet_process",
        concentration=float(settings.weight_concentration_prior or 1 / settings.n_components),
        mean_precision=float(settings.mean_precision_prior or 1),
        mean=mean,
        freedom=float(freedom),
        covariance=covariance,
    )


def _overall_moments(data: Training, covariance_type: str) -> tuple[Array, Array]:
    """Return the mean and the unbiased covariance of all the rows but far ones.

    The covariance has the shape of one component's. Where values are missing, EM finds both.
    """
    source = data.without_far_groups or data.source
    data = data._replace(source=source, floor=_TOKEN_FLOOR, grid=None, needs_float64=True)
    covariance_type = covariance_type.replace("tied", "full")
    blank = data.blank(covariance_type)
    if data.has_missing:
        starts = GaussianStarts(data, 1, generator_for(0), rescales=False)
        start = starts.draw("kmeans", 1, covariance_type, "given")
        model = expectation_maximisation(source, start, _OVERALL_LIMITS).model
    else:
        first = np.zeros(1, np.intp)
        origin = source.pick(first).take(first).astype(np.float64)
        model = with_parameters(blank, np.ones(1), origin)
        source = source.mapped(_with_one_label)
    expectation = expect(source, model, labels_alone=not data.has_missing)
    means, squares = expectation.statistics
    n = max(data.weight, source.n_weighted_rows, 2)
    covariances = blank.family.kind.estimate(expectation.weight * (1 - 1 / n), squares, None)
    return means[0], covariances[0, ...]


def _with_one_label(block: Block) -> Block:
    return replace(block, labels=np.zeros(block.n_rows, np.int32))
