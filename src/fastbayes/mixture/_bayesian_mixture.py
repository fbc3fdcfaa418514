from dataclasses import field
from functools import partial
from typing import Any, Literal, Self

from numpy.typing import ArrayLike

from .._estimator.arguments import Auto, Count, Natural, NonNegative, Numbers, Positive, Seed
from .._estimator.base import FittedAttribute, estimator
from .._families.covariances import PlainType
from .._types import Array
from ._base import training_rows
from ._gaussians.base import BaseGaussianMixture, InitParams
from ._gaussians.bayesian_fit import BayesianMixtureState, fit_posterior
from ._gaussians.state import shown


def _parameter(name: str) -> FittedAttribute[Array]:
    return FittedAttribute(lambda state: shown(getattr(state.posterior, name), state.is_float32))


def _concentrations(state: BayesianMixtureState) -> Any:
    values = state.posterior.concentrations
    return tuple(values) if values.ndim == 2 else values


@estimator
class BayesianGaussianMixture(BaseGaussianMixture[BayesianMixtureState]):
    """A Gaussian mixture with priors, fitted by variational inference.

    Components that the data does not need fade away, so `n_components` is only an upper limit.
    With `tol=1e-3, reg_covar=1e-6, max_iter=100` it is scikit-learn's fit, seed for seed. NaN is a
    gap, and is marginalised exactly.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    tol : float or "auto", default="auto"
        "auto" runs to the optimum, and merges components while that raises the lower bound. With a
        number, a run ends once the bound, which is a sum over all rows, changes by less than it.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
        The default breaks a stick, and so favours the earlier components. The other treats all
        alike.
    weight_concentration_prior : float, default=1 / n_components
        The lower it is, the fewer components stay.
    mean_prior : array-like of shape (n_features,), default=X's mean
    mean_precision_prior : float, default=1
        How many rows `mean_prior` counts as.
    covariance_prior : array-like or float, default=X's covariance
        Added to a component's sums of squares. It is a matrix for "full" and "tied", a row for
        "diag", and a number for "spherical".
    degrees_of_freedom_prior : float, default=n_features
        Added to the number of rows that those sums are divided by. It must exceed n_features - 1.
    reg_covar, max_iter, n_init, init_params, random_state, warm_start, verbose, verbose_interval
        As for `GaussianMixture`, and so is `n_threads`.

    Attributes
    ----------
    weights_, means_, precisions_ : ndarray
        The posterior's means.
    covariances_, precisions_cholesky_ : ndarray
        They follow from `precisions_`.
    weight_concentration_ : ndarray, or a pair of them for the process
    mean_precision_, degrees_of_freedom_ : ndarray of shape (n_components,)
        With "tied", the second is one number.
    weight_concentration_prior_, mean_prior_, mean_precision_prior_, covariance_prior_
        The priors that were used, with `degrees_of_freedom_prior_`.
    converged_ : bool
    n_iter_ : int
    lower_bound_, lower_bounds_ : float, list of float
        The bound on the log-evidence, less its constants: at the end, and after each iteration.
    """

    n_components: Count = field(default=1, kw_only=False)
    covariance_type: PlainType = "full"
    tol: NonNegative | Auto = "auto"
    reg_covar: NonNegative | Auto = "auto"
    max_iter: Natural | Auto = "auto"
    n_init: Count = 1
    init_params: InitParams = "kmeans"
    weight_concentration_prior_type: Literal["dirichlet_process", "dirichlet_distribution"] = (
        "dirichlet_process"
    )
    weight_concentration_prior: Positive | None = None
    mean_precision_prior: Positive | None = None
    mean_prior: Numbers | None = None
    degrees_of_freedom_prior: Positive | None = None
    covariance_prior: Positive | Numbers | None = None
    random_state: Seed = None
    warm_start: bool = False
    verbose: Natural | bool = 0
    verbose_interval: Count = 10
    n_threads: Count | None = None

    _state_type = BayesianMixtureState

    weights_ = FittedAttribute[Array]("posterior.weights")
    means_ = _parameter("means")
    covariances_ = _parameter("covariances")
    precisions_ = _parameter("precisions")
    precisions_cholesky_ = _parameter("roots")
    weight_concentration_ = FittedAttribute[Any](_concentrations)
    mean_precision_ = FittedAttribute[Array]("posterior.mean_precisions")
    degrees_of_freedom_ = FittedAttribute[Any](
        lambda state: state.posterior.freedoms[0 if state.posterior.kind.is_shared else ...]
    )
    weight_concentration_prior_ = FittedAttribute[float]("posterior.priors.concentration")
    mean_precision_prior_ = FittedAttribute[float]("posterior.priors.mean_precision")
    mean_prior_ = FittedAttribute[Array]("posterior.priors.mean")
    degrees_of_freedom_prior_ = FittedAttribute[float]("posterior.priors.freedom")
    covariance_prior_ = FittedAttribute[Any](lambda state: state.posterior.priors.covariance[()])
    converged_ = FittedAttribute[bool]("converged")
    n_iter_ = FittedAttribute[int]("n_iter")
    lower_bound_ = FittedAttribute[float]("lower_bound")
    lower_bounds_ = FittedAttribute[list[float]](lambda state: list(state.lower_bounds))

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture to the rows of X. A row of weight 2 counts as two. `y` is ignored."""
        with self._learning():
            source, columns, _ = training_rows(self._reader(), X, sample_weight, self.n_threads)
            warm = self._state if self.warm_start else None
            self._learn(partial(fit_posterior, self, columns=columns, warm=warm), source)
        return self

    _fit = fit
