"""`BayesianGaussianMixture`: its arguments and its attributes.

The algorithm is in `_gaussians/bayesian_fit.py`.
"""

from dataclasses import field
from functools import partial
from typing import Literal, Self

from numpy.typing import ArrayLike

from .._estimator.arguments import Auto, Count, Natural, NonNegative, Numbers, Positive, Seed
from .._estimator.base import FittedAttribute, estimator
from .._families.covariances import PlainType
from .._types import Array, Data
from ._gaussians.base import BaseGaussianMixture
from ._gaussians.bayesian_fit import BayesianMixtureState, fit_posterior
from ._gaussians.state import in_shown_dtype
from ._settings import InitParams


def _parameter(name: str) -> FittedAttribute[Array]:
    """Return a read-only attribute that shows one parameter of the posterior."""
    return FittedAttribute(
        lambda state: in_shown_dtype(getattr(state.posterior, name), state.is_float32)
    )


def _concentrations(state: BayesianMixtureState) -> Array | tuple[Array, ...]:
    """Return the weights' concentrations as scikit-learn does: a pair for a Dirichlet process."""
    values = state.posterior.concentrations
    return tuple(values) if values.ndim == 2 else values


@estimator
class BayesianGaussianMixture(BaseGaussianMixture[BayesianMixtureState]):
    """A Gaussian mixture with priors, fitted by variational inference.

    Components that the data does not need fade away, so `n_components` is only an upper limit.
    With `tol=1e-3, reg_covar=1e-6, max_iter=100` it is scikit-learn's fit, seed for seed. NaN is a
    missing value, and is marginalised exactly.

    Parameters
    ----------
    n_components : int, default=1
        The most components that the mixture may use.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        "full" has a matrix for each component, "tied" one for all, "diag" a variance for each
        component and column, and "spherical" one for each component.
    tol : float or "auto", default="auto"
        "auto" runs to the optimum, and merges components while that raises the lower bound. With a
        number, a run ends once the bound, which is a sum over all rows, changes by less than it.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
        The default breaks a stick, and so favours the earlier components. The other treats all
        alike.
    weight_concentration_prior : float, default=1 / n_components
        The lower it is, the fewer components stay.
    mean_prior : array-like of shape (n_features,), default=X's mean
        The point toward which the components' means are drawn.
    mean_precision_prior : float, default=1
        How many rows `mean_prior` counts as.
    covariance_prior : array-like or float, default=X's covariance
        Added to a component's sums of squares. It is a matrix for "full" and "tied", a row for
        "diag", and a number for "spherical".
    degrees_of_freedom_prior : float, default=n_features
        Added to the number of rows that those sums are divided by. It must exceed n_features - 1.
    reg_covar : float or "auto", default="auto"
        The floor under the variances, as for `GaussianMixture`. A number is added to every one.
    max_iter : int or "auto", default="auto"
        The most iterations of a run. "auto" is 5,000.
    n_init : int, default=1
        The number of starts, of which the one with the highest lower bound is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        How a start is drawn, as for `GaussianMixture`.
    random_state : int or RandomState, default=None
        The seed of the starts. An integer makes the fit repeatable.
    warm_start : bool, default=False
        Whether a fit goes on from the present posterior, if there is one.
    verbose : int, default=0
        If positive, a progress bar is shown.
    verbose_interval : int, default=10
        The iterations between updates of the lower bound beside the bar.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    weights_, means_, precisions_ : ndarray
        The posterior's means.
    covariances_, precisions_cholesky_ : ndarray
        The inverses and the Cholesky factors of `precisions_`.
    weight_concentration_ : ndarray, or a pair of them for the process
        The parameters of the posterior over the weights.
    mean_precision_, degrees_of_freedom_ : ndarray of shape (n_components,)
        The posterior's counterparts of the two priors. With "tied", the second is one number.
    weight_concentration_prior_, mean_prior_, mean_precision_prior_, covariance_prior_
        The priors that were used, with `degrees_of_freedom_prior_`.
    converged_ : bool
        Whether the run that was kept met its tolerance.
    n_iter_ : int
        The number of iterations of that run.
    lower_bound_, lower_bounds_ : float, list of float
        The bound on the log-evidence, less its constants: at the end, and after each iteration.

    References
    ----------
    Bishop (2006). Pattern Recognition and Machine Learning, section 10.2.

    Blei and Jordan (2006). Variational inference for Dirichlet process mixtures.

    Hughes and Sudderth (2013). Memoized online variational inference for Dirichlet process mixture
    models.

    Examples
    --------
    These rows form two groups, of 100 and 300, so three of five components fade away.

    >>> import numpy as np
    >>> from fastbayes import BayesianGaussianMixture
    >>> X = np.random.RandomState(0).normal(size=(400, 2))
    >>> X[:100] += 10
    >>> mixture = BayesianGaussianMixture(5, random_state=0).fit(X)
    >>> np.sort(mixture.weights_).round(2)
    array([0.  , 0.  , 0.  , 0.25, 0.75])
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
    weight_concentration_ = FittedAttribute[Array | tuple[Array, ...]](_concentrations)
    mean_precision_ = FittedAttribute[Array]("posterior.mean_precisions")
    degrees_of_freedom_ = FittedAttribute[Array | float](
        lambda state: state.posterior.freedoms[0 if state.posterior.kind.is_shared else ...]
    )
    weight_concentration_prior_ = FittedAttribute[float]("posterior.priors.concentration")
    mean_precision_prior_ = FittedAttribute[float]("posterior.priors.mean_precision")
    mean_prior_ = FittedAttribute[Array]("posterior.priors.mean")
    degrees_of_freedom_prior_ = FittedAttribute[float]("posterior.priors.freedom")
    covariance_prior_ = FittedAttribute[Array | float](
        lambda state: state.posterior.priors.covariance[()]
    )
    converged_ = FittedAttribute[bool]("converged")
    n_iter_ = FittedAttribute[int]("n_iter")
    lower_bound_ = FittedAttribute[float]("lower_bound")
    lower_bounds_ = FittedAttribute[list[float]](lambda state: list(state.lower_bounds))

    def fit(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture to the rows of X.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A row of weight 2 counts as two.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._learning():
            source, columns, _ = self._read_for_fit(X, sample_weight)
            warm = self._state if self.warm_start else None
            self._learn(partial(fit_posterior, self, columns=columns, warm=warm), source)
        return self

    _fit = fit
