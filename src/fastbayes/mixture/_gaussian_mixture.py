"""`GaussianMixture`: its arguments, its attributes and the methods that fit it.

The algorithms are in `_gaussians/`, where `fit.py` is the place to start.
"""

from collections.abc import Callable
from dataclasses import field, replace
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from .._data.batches import read_batch
from .._data.overflow import without_overflow
from .._estimator.arguments import Auto, Count, Natural, NonNegative, Numbers, Positive, Seed
from .._estimator.base import FittedAttribute, T, estimator
from .._families.covariances import CHOICES, CovarianceType
from .._types import Array, Data
from ._base import MaximumLikelihoodMixture
from ._gaussians.base import BaseGaussianMixture
from ._gaussians.fit import fit_gaussians
from ._gaussians.state import GaussianMixtureState, in_shown_dtype
from ._gaussians.stream import learn_first_batch, learn_later_batch
from ._settings import Criterion, InitParams


def _parameter(name: str, state_field: str) -> FittedAttribute[Array]:
    """Return the assignable attribute of this name, which shows one parameter of the state."""

    def view(state: GaussianMixtureState) -> Array | None:
        return in_shown_dtype(getattr(state, state_field), state.is_float32)

    def assign(mixture: "GaussianMixture", value: ArrayLike) -> GaussianMixtureState:
        # A stream's early rows are dropped, or their next refit would undo the assignment.
        state = replace(mixture._state_to_assign(), early_rows=None, early_weights=None)
        return state.with_parameter(name, value, mixture.covariance_type)

    return FittedAttribute(view, assign)


def _diagnostic(state_field: str, convert: Callable[[Any], T]) -> FittedAttribute[T]:
    """Return an assignable attribute that describes the fit. No prediction depends on it."""
    return FittedAttribute(
        state_field,
        lambda mixture, new: replace(mixture._state_to_assign(), **{state_field: convert(new)}),
    )


@estimator
class GaussianMixture(
    BaseGaussianMixture[GaussianMixtureState], MaximumLikelihoodMixture[GaussianMixtureState]
):
    """A density that is a weighted sum of Gaussians, fitted by expectation-maximisation.

    By default the fit runs to its optimum, does not depend on the columns' units, and leaves out
    a handful of gross outliers. With `tol=1e-3, reg_covar=1e-6, max_iter=100` it is scikit-learn's
    fit, seed for seed. NaN is a missing value, and is marginalised exactly.

    Parameters
    ----------
    n_components : int or "auto", default=1
        The number of Gaussians. "auto" takes the number with the lowest `criterion`, among fits
        that did not collapse, and after penalties for fitting rounded values or tiny clumps.
    covariance_type : str, default="full"
        "full" has a matrix for each component, "tied" one for all, "diag" a variance for each
        component and column, and "spherical" one for each component. "auto" chooses among those
        four. It also takes mclust's fourteen names, "EII" to "VVV", and "mclust" chooses among
        those.
    tol : float or "auto", default="auto"
        "auto" runs accelerated EM until a step gains next to nothing over all the rows. With a
        number, a run ends once the mean log-likelihood changes by less than it.
    reg_covar : float or "auto", default="auto"
        "auto" gives each column a floor of its own: a tiny share of its variance, and at least
        step² / 12 if its values lie on a grid. The start is then free of units too, and gross
        outliers are left out. A number is added to every variance. If it is positive but too small
        to make a covariance positive-definite, more is added, with a warning.
    max_iter : int or "auto", default="auto"
        The most iterations of a run. "auto" is 5,000, which is far more than fits need.
    n_init : int, default=1
        The number of starts, of which the most likely is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from a k-means clustering, from well-spread rows, from random posteriors, or from
        random rows.
    weights_init, means_init, precisions_init : array-like, default=None
        Starting values that override those of `init_params`.
    random_state : int or RandomState, default=None
        The seed of the starts. An integer makes the fit repeatable.
    warm_start : bool, default=False
        Whether a fit goes on from the present parameters, if there are any.
    verbose : int, default=0
        If positive, a progress bar is shown.
    verbose_interval : int, default=10
        The iterations between updates of the log-likelihood beside the bar.
    max_components : int or "auto", default="auto"
        The most components that `n_components="auto"` tries. "auto" is 9, or up to 32 while more
        groups turn up.
    criterion : {"bic", "icl"}, default="bic"
        The criterion by which the number of components and the covariance type are chosen. ICL also
        asks that the components be well apart.
    noise : bool, default=False
        Whether one more component, uniform over the box of the rows, takes the outliers. Their
        label is -1, and `predict_proba` has a last column for them.
    accelerate : bool or "auto", default="auto"
        Whether EM's steps are extrapolated, as they always are in a search among sizes or types.
        The likelihood never falls, and the optimum takes far fewer passes. "auto" does so unless
        `tol` is a number.
    standardize : bool, default=False
        Whether "spherical", mclust's constraints and a number for `reg_covar` are in units of each
        column's standard deviation. Results are in X's units, so spherical covariances then have
        the diagonal shape.
    half_life : float, default=None
        In `partial_fit`, what has been learned loses half its weight for every so many new rows.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The prior probability of each component.
    means_ : ndarray of shape (n_components, n_features)
        The mean of each component.
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Their shape depends on `covariance_type`. Assign `weights_`, `means_` and any one of
        these three to load a mixture; the other two follow.
    noise_weight_ : float
        The prior probability of noise. With `weights_`, it adds up to 1.
    n_components_ : int
        The number of components, as given or chosen.
    covariance_type_ : str
        The covariance type, as given or chosen.
    selection_ : structured ndarray
        After a search, a row for each size and type: n_components, covariance_type, bic,
        log_likelihood, n_parameters, collapsed, icl, aic and relative_entropy. "collapsed" also
        marks a fit that failed, or that lost only through the penalties.
    converged_ : bool
        Whether the run that was kept met its tolerance.
    n_iter_ : int
        The number of iterations of that run.
    lower_bound_, lower_bounds_ : float, list of float
        The mean log-likelihood before the last M-step, and before each.

    References
    ----------
    Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.

    Celeux and Govaert (1995). Gaussian parsimonious clustering models.

    Fraley and Raftery (2002). Model-based clustering, discriminant analysis, and density
    estimation.

    Ueda, Nakano, Ghahramani and Hinton (2000). SMEM algorithm for mixture models.

    Examples
    --------
    A quarter of these rows lie about (10, 10), and the others about the origin.

    >>> import numpy as np
    >>> from fastbayes import GaussianMixture
    >>> X = np.random.RandomState(0).normal(size=(400, 2))
    >>> X[:100] += 10
    >>> mixture = GaussianMixture("auto", max_components=4, random_state=0).fit(X)
    >>> mixture.n_components_
    2
    >>> np.sort(mixture.weights_).round(2)
    array([0.25, 0.75])
    >>> mixture.impute([[10, np.nan]]).round()
    array([[10., 10.]])
    """

    n_components: Count | Auto = field(default=1, kw_only=False)
    covariance_type: CovarianceType = "full"
    tol: NonNegative | Auto = "auto"
    reg_covar: NonNegative | Auto = "auto"
    max_iter: Natural | Auto = "auto"
    n_init: Count = 1
    init_params: InitParams = "kmeans"
    weights_init: Numbers | None = None
    means_init: Numbers | None = None
    precisions_init: Numbers | None = None
    random_state: Seed = None
    warm_start: bool = False
    verbose: Natural | bool = 0
    verbose_interval: Count = 10
    max_components: Count | Auto = "auto"
    criterion: Criterion = "bic"
    noise: bool = False
    accelerate: bool | Auto = "auto"
    standardize: bool = False
    half_life: Positive | None = None
    n_threads: Count | None = None

    _state_type = GaussianMixtureState

    n_components_ = FittedAttribute[int](
        lambda state: None if state.weights is None else len(state.weights)
    )
    covariance_type_ = FittedAttribute[str]("kind.argument")
    noise_weight_ = FittedAttribute[float](lambda state: state.noise.share if state.noise else 0.0)
    weights_ = _parameter("weights_", "weights")
    means_ = _parameter("means_", "means")
    covariances_ = _parameter("covariances_", "covariances")
    precisions_ = _parameter("precisions_", "precisions")
    precisions_cholesky_ = _parameter("precisions_cholesky_", "roots")
    converged_ = _diagnostic("converged", bool)
    n_iter_ = _diagnostic("n_iter", int)
    lower_bound_ = _diagnostic("lower_bound", float)
    lower_bounds_ = FittedAttribute[list[float]](
        lambda state: None if state.lower_bounds is None else list(state.lower_bounds),
        lambda mixture, new: replace(
            mixture._state_to_assign(), lower_bounds=tuple(map(float, new))
        ),
    )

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
            warm = self._state if self.warm_start and self.__sklearn_is_fitted__() else None
            self._learn(partial(fit_gaussians, self, columns=columns, warm=warm), source)
        return self

    _fit = fit

    def partial_fit(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from one more batch, by online EM.

        The first 50 or so rows for each component are kept, and fitted as by `fit`, so they should
        be of every component. Each later batch gets one E-step, and its statistics are merged with
        those of all before.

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
            state = self._state
            if state is None or state.unassigned:
                source, columns, _ = read_batch(self._reader(), X, sample_weight, self.n_threads)
                self._learn(partial(learn_first_batch, self, columns=columns), source)
                return self
            reader = replace(self._reader(), expected=state.columns)
            batch = read_batch(reader, X, sample_weight, self.n_threads, may_be_weightless=True)
            if batch.source.n_weighted_rows:
                learn = partial(learn_later_batch, self, state=state)
                self._state = without_overflow(learn, batch.source)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        state = self._state
        return state is not None and not state.unassigned

    def _fitted(self) -> GaussianMixtureState:
        """Return the state, which must have all its parameters."""
        state = super()._fitted()
        if state.unassigned:
            raise NotFittedError(f"Call 'fit', or also assign {' and '.join(state.unassigned)}.")
        return state

    def _state_to_assign(self) -> GaussianMixtureState:
        """Return the state that an assignment changes, which is empty if there is none yet."""
        self._check_arguments()
        covariance_type = "full" if self.covariance_type in CHOICES else self.covariance_type
        return self._state or GaussianMixtureState(covariance_type)
