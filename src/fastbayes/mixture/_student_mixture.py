"""`StudentMixture`: its arguments, its attributes and its state.

It is fitted by the code of `GaussianMixture`, with the family of `_families/gaussians/student.py`.
"""

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Annotated, Any, Literal, Self

from numpy.typing import ArrayLike

from .._data.arrays import Columns
from .._estimator.arguments import Auto, Count, Natural, NonNegative, Seed, number
from .._estimator.base import FittedAttribute, estimator, own_arguments
from .._families.covariances import PlainType
from .._families.gaussians.student import LARGEST_DOF, Students
from .._families.model import Model
from .._parallel import Source
from .._record import AMOUNT, derived, saved
from .._types import Array, Data
from ._base import MaximumLikelihoodMixture
from ._gaussian_mixture import GaussianMixture
from ._gaussians.base import BaseGaussianMixture
from ._gaussians.fit import best_run, warn_of_raised_floor
from ._gaussians.state import BaseGaussianState, in_shown_dtype
from ._gaussians.training import Training
from ._selection import sizes_to_try
from ._settings import Criterion

_Dof = Annotated[
    float, number(f"a number from 0.01 to {LARGEST_DOF:g}", lambda it: 0.01 <= it <= LARGEST_DOF)
]


class StudentMixtureState(BaseGaussianState):
    """The fitted state of `StudentMixture`."""

    columns: Columns = saved()
    students: Students = saved()
    weights: Array = saved("weights", "k", within=AMOUNT)
    is_float32: bool = saved("answers_in_float32")
    converged: bool = saved("converged")
    n_iter: int = saved("n_iter")
    lower_bound: float = saved("lower_bound")
    selection: Array | None = saved("selection", kinds="")

    def is_sound(self) -> bool:
        return self.model.is_sound()

    @derived
    def model(self) -> Model[Students]:
        """The mixture that predictions evaluate."""
        return Model(self.students, self.weights, self.is_float32)


def _parameter(view: Callable[[StudentMixtureState], Array]) -> FittedAttribute[Array]:
    """Return an attribute that shows a parameter in the dtype of the training rows."""
    return FittedAttribute(lambda state: in_shown_dtype(view(state), state.is_float32))


@estimator
class StudentMixture(
    BaseGaussianMixture[StudentMixtureState], MaximumLikelihoodMixture[StudentMixtureState]
):
    """A mixture of multivariate t distributions, for groups that have heavy tails or outliers.

    A Gaussian mixture spends extra components on such tails. Here each component learns how heavy
    its own are. NaN is a missing value, and is marginalised exactly.

    Parameters
    ----------
    n_components : int or "auto", default=1
        The number of components. "auto" chooses it as `GaussianMixture` does.
    covariance_type : {"full", "tied", "diag", "spherical", "auto"}, default="full"
        The form of the scale matrices, as for `GaussianMixture`. "auto" chooses among the four.
    dof : float, default=None
        The degrees of freedom of every component. By default each learns its own, from 0.5 to 200.
    tol : float or "auto", default="auto"
        "auto" runs accelerated EM to the optimum. With a number, a run ends once the mean
        log-likelihood changes by less than it.
    reg_covar : float or "auto", default="auto"
        What is added to the diagonals of the scales. "auto" gives each column a floor of its own.
    max_iter : int or "auto", default="auto"
        The most iterations of a run. "auto" is 5,000.
    n_init : int, default=1
        The number of starts, of which the most likely is kept.
    max_components : int or "auto", default="auto"
        The most components that `n_components="auto"` tries, as for `GaussianMixture`.
    criterion : {"bic", "icl"}, default="bic"
        The criterion by which the number of components and the covariance type are chosen.
    random_state : int or RandomState, default=None
        The seed of the starts. An integer makes the fit repeatable.
    verbose : int, default=0
        If positive, a progress bar is shown.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The prior probability of each component.
    means_ : ndarray of shape (n_components, n_features)
        The centre of each component.
    scales_ : ndarray
        The scale matrices, in the shape of a `GaussianMixture`'s `covariances_`. A component's
        covariance is its scale times dof / (dof - 2), if it has over 2 degrees of freedom.
    dofs_ : ndarray of shape (n_components,)
        The degrees of freedom. At 200, a component is as good as Gaussian.
    n_components_ : int
        The number of components, as given or chosen.
    covariance_type_ : str
        The covariance type, as given or chosen.
    selection_ : structured ndarray
        After a search, a row for each size and type, as for `GaussianMixture`.
    converged_ : bool
        Whether the run that was kept met its tolerance.
    n_iter_ : int
        The number of iterations of that run.
    lower_bound_ : float
        The mean log-likelihood before the last M-step.

    References
    ----------
    Peel and McLachlan (2000). Robust mixture modelling using the t distribution.

    Lange, Little and Taylor (1989). Robust statistical modeling using the t distribution.

    Examples
    --------
    These two groups have 3 degrees of freedom.

    >>> import numpy as np
    >>> from fastbayes import StudentMixture
    >>> X = np.random.RandomState(0).standard_t(3, size=(4000, 1))
    >>> X[:1000] += 20
    >>> mixture = StudentMixture("auto", max_components=4, random_state=0).fit(X)
    >>> mixture.dofs_.round()
    array([3., 3.])
    >>> np.sort(mixture.weights_).round(2)
    array([0.25, 0.75])
    """

    n_components: Count | Auto = field(default=1, kw_only=False)
    covariance_type: Literal[PlainType, "auto"] = "full"
    dof: _Dof | None = None
    tol: NonNegative | Auto = "auto"
    reg_covar: NonNegative | Auto = "auto"
    max_iter: Count | Auto = "auto"
    n_init: Count = 1
    max_components: Count | Auto = "auto"
    criterion: Criterion = "bic"
    random_state: Seed = None
    verbose: Natural | bool = 0
    n_threads: Count | None = None

    _state_type = StudentMixtureState

    weights_ = _parameter(lambda state: state.weights)
    means_ = _parameter(lambda state: state.students.means)
    scales_ = _parameter(lambda state: state.students.covariances)
    dofs_ = _parameter(lambda state: state.students.component_dofs)
    n_components_ = FittedAttribute[int](lambda state: len(state.weights))
    covariance_type_ = FittedAttribute[str]("students.kind.argument")
    converged_ = FittedAttribute[bool]("converged")
    n_iter_ = FittedAttribute[int]("n_iter")
    lower_bound_ = FittedAttribute[float]("lower_bound")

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
            self._learn(partial(fit_students, self, columns=columns), source)
        return self

    _fit = fit


def gaussian_settings(mixture: BaseGaussianMixture[Any]) -> GaussianMixture:
    """Return a copy of the arguments that steer the shared fit, with defaults for any others."""
    arguments = own_arguments(mixture)
    arguments.pop("dof", None)
    return GaussianMixture(**arguments)


def fit_students(mixture: StudentMixture, source: Source, columns: Columns) -> StudentMixtureState:
    """Fit a mixture of t distributions to the rows."""
    settings = gaussian_settings(mixture)
    k = sizes_to_try(settings, source)[-1]
    data = Training.of(settings, source, k, known_means=None, dof=mixture.dof or "auto")
    choice = best_run(settings, data)
    choice.warn()
    run = choice.run
    assert isinstance(run.model.family, Students)
    warn_of_raised_floor(run.model.family, data)
    return StudentMixtureState(
        columns=columns,
        students=run.model.family,
        weights=run.model.prior,
        is_float32=run.model.is_float32,
        converged=run.converged,
        n_iter=len(run.lower_bounds),
        lower_bound=run.lower_bound,
        selection=choice.selection,
    )
