import warnings
from collections.abc import Callable
from dataclasses import replace
from math import inf, log
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state

from .._arguments import (
    ARRAY,
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    SEED,
    VERBOSITY,
    Rule,
    check_arguments,
    finite_array,
    integer,
    one_of,
)
from .._data.arrays import read_new_rows, read_rows
from .._data.weights import read_weights
from .._estimator import Estimator, FittedAttribute
from .._families.covariances import COVARIANCE_TYPES
from .._families.model import Model
from .._families.multivariate import Gaussians
from .._parallel import Source
from .._progress import progress_bar
from .._types import Array, Rows, Seed
from ..cluster._seeding import check_enough_rows
from ._em import Run, expectation_maximisation
from ._gaussian_state import GaussianMixtureState, spread_from
from ._gaussian_steps import GaussianSteps, Mixed


def _parameter(name: str, field: str) -> FittedAttribute[Array]:
    return FittedAttribute(
        lambda state: state.shown(getattr(state, field)),
        lambda model, new: model._draft().with_parameter(name, new, model.covariance_type),
    )


def _report(field: str, convert: Callable[[Any], Any]) -> FittedAttribute[Any]:
    """An attribute that describes the fit. No prediction depends on it."""
    return FittedAttribute(
        field, lambda model, new: replace(model._draft(), **{field: convert(new)})
    )


class GaussianMixture(DensityMixin, Estimator[GaussianMixtureState]):
    """A density that is a weighted sum of Gaussians, fitted by expectation-maximisation.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a variance for each component and
        column, or one variance for each component.
    tol : float, default=1e-3
        A run ends once the mean log-likelihood changes by less than this.
    reg_covar : float, default=1e-6
        Added to every variance. If it is positive but too small to make a covariance
        positive-definite, more is added, with a warning.
    max_iter : int, default=100
    n_init : int, default=1
        The number of starts, of which the most likely is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from a k-means clustering, from well-spread rows, from random posteriors, or from
        random rows.
    weights_init, means_init, precisions_init : array-like, default=None
        Starting values that override those of `init_params`.
    random_state : int or RandomState, default=None
    warm_start : bool, default=False
        Whether a fit goes on from the present parameters, if there are any.
    verbose : int, default=0
        If positive, a progress bar is shown.
    verbose_interval : int, default=10
        The iterations between updates of the log-likelihood beside the bar.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Their shape depends on `covariance_type`. Assign `weights_`, `means_` and any one of
        these three to load a mixture; the other two follow.
    converged_ : bool
    n_iter_ : int
    lower_bound_, lower_bounds_ : float, list of float
        The mean log-likelihood before the last M-step, and before each.
    """

    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "n_components": integer(1),
        "covariance_type": one_of(*COVARIANCE_TYPES),
        "tol": NON_NEGATIVE,
        "reg_covar": NON_NEGATIVE,
        "max_iter": integer(0),
        "n_init": integer(1),
        "init_params": one_of("kmeans", "k-means++", "random", "random_from_data"),
        "weights_init": NONE | ARRAY,
        "means_init": NONE | ARRAY,
        "precisions_init": NONE | ARRAY,
        "random_state": SEED,
        "warm_start": BOOLEAN,
        "verbose": VERBOSITY,
        "verbose_interval": integer(1),
    }

    weights_ = _parameter("weights_", "weights")
    means_ = _parameter("means_", "means")
    covariances_ = _parameter("covariances_", "covariances")
    precisions_ = _parameter("precisions_", "precisions")
    precisions_cholesky_ = _parameter("precisions_cholesky_", "roots")
    converged_: FittedAttribute[bool] = _report("converged", bool)
    n_iter_: FittedAttribute[int] = _report("n_iter", int)
    lower_bound_: FittedAttribute[float] = _report("lower_bound", float)
    lower_bounds_ = FittedAttribute[list[float]](
        lambda state: None if state.lower_bounds is None else list(state.lower_bounds),
        lambda model, new: replace(model._draft(), lower_bounds=tuple(map(float, new))),
    )

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_threads = n_threads

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture to the rows of X. A row of weight 2 counts as two. `y` is ignored."""
        self._fit(X, sample_weight)
        return self

    def fit_predict(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Array:
        """Fit, and return each row's most probable component."""
        rows, state = self._fit(X, sample_weight)
        return state.model.evaluate(rows, "label", self.n_threads)

    def predict(self, X: Any) -> Array:
        """The most probable component of each row."""
        return self._evaluate(self._fitted(), X, "label")

    def predict_proba(self, X: Any) -> Array:
        """P(component | row)"""
        return self._evaluate(self._fitted(), X, "probability")

    def score_samples(self, X: Any) -> Array:
        """The log-density of each row."""
        return self._evaluate(self._fitted(), X, "log_density")

    def score(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-density of the rows."""
        log_likelihood, n, _ = self._evidence(X, sample_weight)
        return log_likelihood / n

    def bic(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion on X. Lower is better."""
        log_likelihood, n, n_parameters = self._evidence(X, sample_weight)
        return n_parameters * log(n) - 2 * log_likelihood

    def aic(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion on X. Lower is better."""
        log_likelihood, _, n_parameters = self._evidence(X, sample_weight)
        return 2 * n_parameters - 2 * log_likelihood

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows from the mixture. Returns them, by component, and their components."""
        model = self._fitted().model
        check_arguments("sample", {"n_samples": integer(1)}, {"n_samples": n_samples})
        random, family = check_random_state(self.random_state), model.family
        counts = random.multinomial(n_samples, model.prior / model.prior.sum())
        rows = [
            family.kind.draw(mean, family.covariances, component, counts[component], random)
            for component, mean in enumerate(family.means)
        ]
        return np.concatenate(rows), np.repeat(np.arange(len(counts)), counts)

    def __sklearn_is_fitted__(self) -> bool:
        state = self._state
        return state is not None and not state.missing

    def _fitted(self) -> GaussianMixtureState:
        state = super()._fitted()
        if state.missing:
            raise NotFittedError(f"Call 'fit', or also assign {' and '.join(state.missing)}.")
        return state

    def _draft(self) -> GaussianMixtureState:
        """The state that an assignment changes."""
        self._check_arguments()
        return self._state or GaussianMixtureState(self.covariance_type)

    def _evaluate(self, state: GaussianMixtureState, X: Any, output: str) -> Array:
        assert state.columns is not None
        rows = read_rows(X, state.columns, type(self).__name__, False)
        return state.model.evaluate(rows, output, self.n_threads)

    def _evidence(self, X: Any, sample_weight: Any) -> tuple[float, float, int]:
        """The log-likelihood, the rows' weight and the number of free parameters."""
        state = self._fitted()
        scores = self._evaluate(state, X, "log_density")
        weights = read_weights(sample_weight, len(scores))
        if weights is not None:
            scores = scores[weights > 0] * weights[weights > 0]
        n = len(scores) if weights is None else float(weights.sum())
        n_parameters = state.model.family.n_parameters + len(state.model.prior) - 1
        return float(scores.sum(dtype=np.float64)), n, n_parameters

    def _fit(self, X: Any, sample_weight: Any) -> tuple[Rows, GaussianMixtureState]:
        with self._write_lock():
            self._check_arguments()
            rows, columns = read_new_rows(X, type(self).__name__, takes_sparse=False)
            source = Source(rows, read_weights(sample_weight, rows.shape[0]), None, self.n_threads)
            if source.n_rows < 2:
                raise ValueError("X has 1 sample, but a mixture needs at least 2.")
            check_enough_rows(source, self.n_components, "n_components")
            steps = GaussianSteps(source, self.n_components, self.covariance_type, self.reg_covar)
            best = self._best_run(steps)
            model, family = best.parameters, best.parameters.family
            if not self.max_iter:  # nothing else has read every value
                model.evaluate(rows, "log_density", self.n_threads)
            self._warn_about(best)
            self._state = state = GaussianMixtureState(
                self.covariance_type,
                columns,
                model.single,
                model.prior,
                family.means,
                family.covariances,
                family.roots,
                best.converged,
                len(best.lower_bounds),
                best.lower_bound,
                best.lower_bounds,
            )
        return rows, state

    def _best_run(self, steps: GaussianSteps) -> Run[Mixed]:
        def run(start: Mixed, title: str, bound: float = -inf) -> Run[Mixed]:
            with progress_bar(
                self.verbose, title, self.max_iter, "log-likelihood", self.verbose_interval
            ) as report:
                return expectation_maximisation(
                    steps.step, start, self.max_iter, self.tol, report, bound
                )

        state = self._state
        if self.warm_start and state is not None and not state.missing:
            had = state.covariance_type, state.model.family.means.shape
            if had != (self.covariance_type, (self.n_components, steps.source.n_columns)):
                raise ValueError(
                    "warm_start needs the same covariance_type, n_components and number of "
                    f"features as the present parameters, which have {had}."
                )
            bound = -inf if state.lower_bound is None else state.lower_bound
            return run(replace(state.model, single=steps.single), "EM", bound)
        random = check_random_state(self.random_state)
        runs = (
            run(self._start(steps, random), f"EM, start {start + 1} of {self.n_init}")
            for start in range(self.n_init)
        )
        if not self.max_iter:  # with nothing to compare, scikit-learn keeps the last start
            return list(runs)[-1]
        return max(runs, key=lambda run: run.lower_bound)

    def _start(self, steps: GaussianSteps, random: np.random.RandomState) -> Mixed:
        k, d = self.n_components, steps.source.n_columns
        weights = means = spread = None
        if self.weights_init is not None:
            weights = finite_array(self.weights_init, "weights_init", (k,))
            if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
                raise ValueError(f"'weights_init' should be at least 0 and sum to 1: {weights}.")
        if self.means_init is not None:
            means = finite_array(self.means_init, "means_init", (k, d))
        if self.precisions_init is not None:
            given = finite_array(self.precisions_init, "precisions_init", steps.kind.shape(k, d))
            spread = spread_from(steps.kind, "precisions_init", given)
        if weights is None or means is None or spread is None:
            drawn = steps.start(self.init_params, random)
            weights = drawn.prior if weights is None else weights
            means = drawn.family.means if means is None else means
            spread = spread or (drawn.family.covariances, drawn.family.roots)
        return Model(Gaussians(self.covariance_type, means, *spread), weights, steps.single)

    def _warn_about(self, run: Run[Mixed]) -> None:
        if self.max_iter and not run.converged:
            warnings.warn(
                f"EM did not converge in {self.max_iter} iterations. Raise max_iter or tol, or "
                "try another start.",
                ConvergenceWarning,
                stacklevel=4,
            )
        if run.parameters.family.raised_floor:
            warnings.warn(
                f"reg_covar={self.reg_covar} is too small for the scale of X, whose columns are "
                "collinear. The floor under some variances was raised.",
                ConvergenceWarning,
                stacklevel=4,
            )
